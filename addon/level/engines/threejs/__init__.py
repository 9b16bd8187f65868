"""The three.js engine: a page, and the loader modules of `cubelight/`."""

import html
import json
import shutil
from pathlib import Path
from string import Template

from ...description import Level
from .. import EngineWriter, WriteContext
from .limitations import list_limitations

#: The loader patches this release's shaders. package.json has the same version.
THREE_VERSION = "0.188.0"
DEFAULT_THREE_URL = f"https://cdn.jsdelivr.net/npm/three@{THREE_VERSION}/"
PAGE_FILE = "index.html"
LOADER_DIRECTORY = "cubelight"
_PACKAGE_DIRECTORY = Path(__file__).parent


def write_files(level: Level, context: WriteContext) -> list[str]:
    directory, settings = context.staging_directory, context.settings
    (directory / LOADER_DIRECTORY).mkdir(exist_ok=True)
    for source in (_PACKAGE_DIRECTORY / LOADER_DIRECTORY).glob("*.[jt]s"):
        shutil.copyfile(source, directory / LOADER_DIRECTORY / source.name)
    template = Template((_PACKAGE_DIRECTORY / PAGE_FILE).read_text(encoding="utf-8"))
    page = template.substitute(
        title=html.escape(level.name), import_map=_format_import_map(settings.three_url or DEFAULT_THREE_URL)
    )
    (directory / PAGE_FILE).write_text(page, encoding="utf-8")
    return list_limitations(level)


def _format_import_map(three_url: str) -> str:
    base_url = three_url.strip().rstrip("/")
    # An import map ignores a relative URL that starts with a name.
    if base_url and not base_url.startswith(("/", "./", "../")) and "://" not in base_url:
        base_url = f"./{base_url}"
    imports = {"three": f"{base_url}/build/three.module.js", "three/addons/": f"{base_url}/examples/jsm/"}
    return json.dumps({"imports": imports}).replace("<", "\\u003c")


WRITER = EngineWriter(write_files, PAGE_FILE)
