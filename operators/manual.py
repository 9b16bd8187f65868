"""Open the manual, which is installed with the extension: from a button, or by Blender's Online Manual."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import bpy

from ..addon.blender.registration import Registration

MANUAL_DIRECTORY = Path(__file__).parents[1] / "docs"
#: `tools/run.py zip` adds the HTML pages. A checkout and the pip package have only their Markdown.
_PAGE_SUFFIX = ".html" if (MANUAL_DIRECTORY / "walk-through.html").is_file() else ".md"
#: Patterns for the names of operators and of property groups, by page. The first match counts.
_PATTERNS_BY_PAGE = {
    "fog-volumes": "*fog_volume",
    "fog": "*fog*",
    "skybox": "*skybox",
    "dynamic-cubemaps": "*dynamic* *reflections *_frames",
    "chrome": "*chrome*",
    "mirror": "*mirror*",
    "blending": "*blend",
    "lit-material": "*phong",
    "cubemaps": "*cubemap *test_cube convert",
    "capture": "*probe* *capture",
    "light-volumes": "*light_volume*",
    "baked-view": "set_view_mode",
    "lightmap-uvs": "make_lightmap_uvs set_lightmap_resolution object_lightmap",
    "lightmap-files": "write_lightmaps",
    "lightmaps": "*lightmaps bake_selected cancel_bake show_atlases",
    "check": "check* fix_* flip_faces set_up_baking",
    "threejs": "*preview*",
    "export": "*level",
    "walk-through": "*",
}


class CUBELIGHT_OT_open_manual(bpy.types.Operator):
    """Open this page of the manual"""

    bl_idname = "cubelight.open_manual"
    bl_label = "Manual"

    page: bpy.props.StringProperty(
        name="Page",
        description="The file name of the page, without its extension",
        default="walk-through",
        options={"SKIP_SAVE"},
    )

    def execute(self, context: bpy.types.Context) -> set[str]:
        path = MANUAL_DIRECTORY / f"{self.page}{_PAGE_SUFFIX}"
        if not path.is_file():
            self.report({"ERROR"}, f"The manual has no page {path}")
            return {"CANCELLED"}
        # `url_open` reports no error if the system has no browser.
        self.report({"INFO"}, f"The manual page is {path}")
        return bpy.ops.wm.url_open(url=path.as_uri())


def get_manual_map() -> tuple[str, list[tuple[str, str]]]:
    """Return the URL prefix and the (RNA pattern, page) pairs for `bpy.utils.register_manual_map`."""
    return f"{MANUAL_DIRECTORY.as_uri()}/", [
        (rna_pattern, page + _PAGE_SUFFIX)
        for page, patterns in _PATTERNS_BY_PAGE.items()
        for pattern in patterns.split()
        for rna_pattern in (
            f"bpy.ops.cubelight.{pattern}",
            f"bpy.types.cubelight*{pattern}.*",
            f"bpy.types.scene.cubelight_{pattern}",
            f"bpy.types.object.cubelight_{pattern}",
        )
    ]


@contextmanager
def _register_manual_map() -> Iterator[None]:
    bpy.utils.register_manual_map(get_manual_map)
    yield
    bpy.utils.unregister_manual_map(get_manual_map)


REGISTRATION = Registration(classes=[CUBELIGHT_OT_open_manual], contexts=[_register_manual_map])
