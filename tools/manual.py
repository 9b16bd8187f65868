"""Add an HTML copy of each Markdown page to the extension's zip, so that a browser can show the manual."""

import html
import re
import sys
import zipfile
from pathlib import Path, PurePosixPath
from string import Template

from markdown_it import MarkdownIt
from mdit_py_plugins.anchors import anchors_plugin

_PAGE = Template("""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>$title</title>
<style>
  :root { color-scheme: light dark; font: 16px/1.55 system-ui, sans-serif }
  body { max-width: 54em; margin: 1.5em auto; padding: 0 1em }
  img { max-width: 100% }
  pre, code { background: #8882; border-radius: 4px; font: .9rem/1.4 ui-monospace, monospace }
  pre { padding: .8em; overflow-x: auto }
  pre code { background: none }
  table { display: block; border-collapse: collapse; overflow-x: auto }
  th, td { padding: .3em .7em; border-bottom: 1px solid #8885; text-align: left; vertical-align: top }
</style>
<nav><a href="${root}README.html#manual">Cubelight manual: all pages</a></nav>
$body</html>
""")
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").use(anchors_plugin, max_level=6)
_RELATIVE_PAGE_LINK = re.compile(r'(<a href="[^":#]+)\.md(?=["#])')


def render_page(path: PurePosixPath, source: str) -> str:
    """Return the HTML of the page at `path` in the zip. Its links lead to the HTML of other pages."""
    return _PAGE.substitute(
        title=html.escape(source.partition("\n")[0].lstrip("# ")),
        root="../" * len(path.parent.parts),
        body=_RELATIVE_PAGE_LINK.sub(r"\1.html", _MARKDOWN.render(source)),
    )


def add_pages(archive_path: Path) -> None:
    with zipfile.ZipFile(archive_path, "a", zipfile.ZIP_DEFLATED) as archive:
        for path in [PurePosixPath(name) for name in archive.namelist() if name.endswith(".md")]:
            page = render_page(path, archive.read(str(path)).decode())
            archive.writestr(str(path.with_suffix(".html")), page)


if __name__ == "__main__":
    add_pages(Path(sys.argv[1]))
