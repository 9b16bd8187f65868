"""The files that the three.js writer adds, and the server of Preview in Browser."""

import json
import re
import webbrowser
from dataclasses import fields, replace
from html.parser import HTMLParser
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote, urlsplit

import bpy
import pytest

import cubelight
from cubelight.addon.errors import CubelightError
from cubelight.addon.level import description
from cubelight.addon.level.engines import WriteContext, threejs
from cubelight.addon.level.engines.threejs import limitations, preview
from cubelight.addon.level.settings import ExportSettings
from support.card_level import CardLevel, create_matrix
from support.checkout import ROOT

LOADER_DIRECTORY = Path(threejs.__file__).with_name("cubelight")
CAMERA = description.Camera("Camera", None, create_matrix(), "PERSPECTIVE", 1, 1, 1, True, (0, 0), 0.1, 100)


def export_level(directory, three_url="", **members):
    """Return the description and the writer's warnings."""
    level = CardLevel(directory).write_level(CAMERA, **members)
    return level, threejs.WRITER.write(
        level, WriteContext(directory, directory, ExportSettings(three_url=three_url))
    )


def read_imports(directory):
    class ImportMapParser(HTMLParser):
        is_import_map = False

        def handle_starttag(self, tag, attributes):
            self.is_import_map = ("type", "importmap") in attributes

        def handle_data(self, text):
            if self.is_import_map and text.strip():
                self.imports = json.loads(text)["imports"]

    parser = ImportMapParser()
    parser.feed((directory / "index.html").read_text(encoding="utf-8"))
    return parser.imports


@pytest.mark.parametrize(
    ("three_url", "base_url"),
    [
        ("", "https://cdn.jsdelivr.net/npm/three@0.188.0"),
        ("/three/", "/three"),
        ("node_modules/three", "./node_modules/three"),
        ("../three", "../three"),
        ('/a "b" $c</script><!--', '/a "b" $c</script><!--'),
    ],
)
def test_import_map_has_three_url_as_text(tmp_path, three_url, base_url):
    export_level(tmp_path, three_url)
    assert read_imports(tmp_path) == {
        "three": f"{base_url}/build/three.module.js",
        "three/addons/": f"{base_url}/examples/jsm/",
    }


def test_default_three_version_is_the_tested_one():
    packages = json.loads((ROOT / "package.json").read_bytes())["devDependencies"]
    assert packages["three"] == f"~{threejs.THREE_VERSION}"


def test_type_declarations_name_only_fields_of_the_description():
    source = (LOADER_DIRECTORY / "description.d.ts").read_text(encoding="utf-8")
    interfaces = dict(re.findall(r"interface (\w+) \{(.*?)\}", source, re.DOTALL))
    assert "Level" in interfaces
    for name, body in interfaces.items():
        field_names = {field.name for field in fields(getattr(description, name))}
        assert set(re.findall(r"(\w+):", body)) - {"schema"} <= field_names, name


@pytest.mark.parametrize("name", ["MAX_FOG_VOLUME_COUNT", "MAX_MIRROR_COUNT"])
def test_writer_reports_the_limits_that_the_loader_has(name):
    source = "".join(path.read_text(encoding="utf-8") for path in LOADER_DIRECTORY.glob("*.js"))
    assert f"const {name} = {getattr(limitations, name)};" in source


def test_writer_names_lights_beyond_the_typical_shadow_count(tmp_path):
    limit = limitations.TYPICAL_SHADOW_COUNT
    lamp = description.Light("Lamp", "POINT", "MOVABLE", False, 0, create_matrix(), (1, 1, 1), 5)
    lights = [lamp] * (limit - 1) + [replace(lamp, name="Sun", type="SUN", intensity=1)]
    assert export_level(tmp_path, lights=[*lights, replace(lamp, type="AREA", is_baked=True)])[1] == []
    (warning,) = export_level(tmp_path, lights=[replace(lamp, name="Candle", intensity=2), *lights])[1]
    assert warning.endswith("has texture units left: Candle")


@pytest.fixture
def stop_server():
    yield
    preview.stop_preview()


def request_file(page_url, path):
    """Return the status, content type and body for `path`, which is relative to the page or absolute."""
    url = urlsplit(page_url)
    connection = HTTPConnection(url.hostname, url.port, timeout=30)
    try:
        connection.request(
            "GET", path if path.startswith("/") else url.path.replace("index.html", quote(path))
        )
        response = connection.getresponse()
        return response.status, response.getheader("Content-Type"), response.read()
    finally:
        connection.close()


@pytest.mark.usefixtures("stop_server")
def test_preview_serves_only_the_export_on_loopback(tmp_path):
    level, _ = export_level(directory := tmp_path / "my level é", "three")
    private_files = ["notes.txt", "game.js", "../outside.js", "cubelight/../../outside.js"]
    for name in ["three/build/three.core.js", *private_files]:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("text")
    assert preview.get_preview_url() is None
    url = preview.start_preview(directory)
    assert urlsplit(url).hostname == "127.0.0.1"
    for name in (
        "index.html",
        "level.json",
        "level.glb",
        level.display.lut_file,
        "three/build/three.core.js",
    ):
        assert request_file(url, name)[::2] == (200, (directory / name).read_bytes())
    assert request_file(url, "cubelight/level.js")[:2] == (200, "text/javascript")
    for name in (*private_files, "", "cubelight/", "missing.exr", "/level.json"):
        assert request_file(url, name)[0] == 404, name
    assert preview.start_preview(directory) == url


@pytest.mark.usefixtures("stop_server")
@pytest.mark.parametrize("stop", ["operator", "unregister"])
def test_preview_operator_opens_page_and_listens_until_stopped(scene, tmp_path, monkeypatch, stop):
    monkeypatch.setattr(webbrowser, "open", (opened_urls := []).append)
    scene.cubelight_level.directory = str(tmp_path)
    with pytest.raises(RuntimeError, match=r"Export the level for three\.js first"):
        bpy.ops.cubelight.preview_level()
    export_level(tmp_path)
    assert bpy.ops.cubelight.preview_level() == {"FINISHED"}
    (url,) = opened_urls
    assert request_file(url, "index.html")[0] == 200
    server = preview._PreviewServer.current
    if stop == "operator":
        bpy.ops.cubelight.stop_preview()
    else:
        cubelight.unregister()
        cubelight.register()
    assert (preview.get_preview_url(), server.socket.fileno()) == (None, -1)


def test_preview_refuses_directory_without_page(tmp_path):
    CardLevel(tmp_path).write_level(CAMERA)
    with pytest.raises(CubelightError, match=r"Export the level for three\.js first"):
        preview.start_preview(tmp_path)
    assert preview.get_preview_url() is None
