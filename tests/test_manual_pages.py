"""The manual as Blender opens it: the zip's HTML pages, and the links to them."""

import posixpath
import re
import runpy
import zipfile
from urllib.parse import urldefrag

import bpy
import pytest
from bl_operators.wm import WM_OT_doc_view_manual

from cubelight.operators.manual import MANUAL_DIRECTORY, get_manual_map
from support.checkout import ROOT


@pytest.mark.parametrize(
    ("rna_id", "expected_page"),
    [
        ("bpy.ops.cubelight.add_fog_volume", "fog-volumes"),
        ("bpy.ops.cubelight.capture_mirror", "mirror"),
        ("bpy.ops.cubelight.preview_level", "threejs"),
        ("bpy.types.CUBELIGHT_PG_level.engine", "export"),
        ("bpy.types.CUBELIGHT_PG_object_lightmap.scale", "lightmap-uvs"),
        ("bpy.types.CubelightProbe.size", "capture"),
        ("bpy.types.Scene.cubelight_fog_kind", "fog"),
    ],
)
def test_online_manual_opens_the_page_of_the_control(rna_id, expected_page):
    url = WM_OT_doc_view_manual._lookup_rna_url(rna_id, verbose=False)
    assert url == (MANUAL_DIRECTORY / f"{expected_page}.md").as_uri()


def test_online_manual_has_a_page_for_every_public_operator():
    assert all((MANUAL_DIRECTORY / page).is_file() for _, page in get_manual_map()[1])
    assert [
        name
        for name in dir(bpy.ops.cubelight)
        if "INTERNAL" not in getattr(bpy.ops.cubelight, name).bl_options
        and "walk-through"
        in WM_OT_doc_view_manual._lookup_rna_url(f"bpy.ops.cubelight.{name}", verbose=False)
    ] == ["open_manual"]


def test_html_pages_link_only_to_existing_pages_headings_and_pictures(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "cubelight.zip", "w") as archive:
        for file in (*ROOT.glob("*.md"), ROOT / "LICENSE", *MANUAL_DIRECTORY.rglob("*.*")):
            archive.write(file, file.relative_to(ROOT))
    runpy.run_path(str(ROOT / "tools" / "manual.py"))["add_pages"](path)
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        pages = {name: archive.read(name).decode() for name in names if name.endswith(".html")}
    assert "<td>UV Sphere</td>" in pages["docs/walk-through.html"]
    broken_links = []
    for name, page in pages.items():
        for link in re.findall(r'<(?:a href|img src)="([^":]+)"', page):
            url, heading = urldefrag(link)
            target = posixpath.normpath(posixpath.join(posixpath.dirname(name), url)) if url else name
            if (
                url.endswith(".md")
                or target not in names
                or (heading and f'id="{heading}"' not in pages[target])
            ):
                broken_links.append((name, link))
    assert broken_links == []
