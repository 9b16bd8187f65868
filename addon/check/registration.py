import bpy

from ..blender.registration import Registration
from ..blender.selection import select_only
from ..uv.properties import CUBELIGHT_PG_check, CUBELIGHT_PG_object_lightmap
from .overlay.cache import VIEWPORT_CACHE, redraw_viewports
from .overlay.draw import register_draw_handlers


def _set_overlay_enabled(manager: bpy.types.WindowManager, is_enabled: bool) -> None:
    VIEWPORT_CACHE.is_overlay_enabled = is_enabled
    redraw_viewports()


def _get_active_row(manager: bpy.types.WindowManager) -> int:
    active = bpy.context.view_layer.objects.active
    return bpy.context.scene.objects.find(active.name) if active else -1


def _select_row(manager: bpy.types.WindowManager, index: int) -> None:
    if 0 <= index < len(objects := bpy.context.scene.objects):
        select_only(objects[index], bpy.context.view_layer)


# `bpy.app.handlers.persistent` does not accept bound methods.
def _on_update(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    VIEWPORT_CACHE.on_update(scene, depsgraph)


def _on_undo(*_: object) -> None:
    VIEWPORT_CACHE.clear_meshes()


def _on_load(*_: object) -> None:
    VIEWPORT_CACHE.clear_all()


_OVERRIDABLE = {"LIBRARY_OVERRIDABLE"}

REGISTRATION = Registration(
    classes=[CUBELIGHT_PG_object_lightmap, CUBELIGHT_PG_check],
    properties=[
        (
            bpy.types.Object,
            "cubelight_lightmap",
            bpy.props.PointerProperty(type=CUBELIGHT_PG_object_lightmap, override=_OVERRIDABLE),
        ),
        (bpy.types.Scene, "cubelight_check", bpy.props.PointerProperty(type=CUBELIGHT_PG_check)),
        # These two have a getter and a setter, so they are not stored.
        (
            bpy.types.WindowManager,
            "cubelight_density_view",
            bpy.props.BoolProperty(
                name="Lightmap Density",
                description="Color the viewport by texels per meter, with one grid cell per texel",
                get=lambda _: VIEWPORT_CACHE.is_overlay_enabled,
                set=_set_overlay_enabled,
            ),
        ),
        (
            bpy.types.WindowManager,
            "cubelight_object_row",
            bpy.props.IntProperty(
                name="Object", description="Click to select the object", get=_get_active_row, set=_select_row
            ),
        ),
    ],
    handlers=[
        ("depsgraph_update_post", _on_update),
        ("frame_change_post", _on_update),
        ("undo_post", _on_undo),
        ("redo_post", _on_undo),
        ("load_post", _on_load),
    ],
    contexts=[register_draw_handlers],
)
