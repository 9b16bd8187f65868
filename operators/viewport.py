"""Switch viewport shading, and frame objects. Solid shading draws no materials, so it shows no effect."""

import bpy

from ..addon.check.overlay.cache import VIEWPORT_CACHE, redraw_viewports


def enable_material_preview(
    context: bpy.types.Context, from_shading_types: tuple[str, ...] = ("SOLID",)
) -> None:
    """Show the scene's materials, lights and world, without the density overlay.

    The 3D views in `from_shading_types` switch to Material Preview.
    """
    VIEWPORT_CACHE.is_overlay_enabled = False
    for shading in list_shadings(context) if has_material_preview(context.scene) else ():
        if shading.type in from_shading_types:
            shading.type = "MATERIAL"
        if shading.type == "RENDERED":
            shading.use_scene_lights_render = shading.use_scene_world_render = True
        else:
            shading.use_scene_lights = shading.use_scene_world = True
        shading.render_pass = "COMBINED"
    redraw_viewports()


def has_material_preview(scene: bpy.types.Scene) -> bool:
    return scene.render.engine != "BLENDER_WORKBENCH"


def list_shadings(context: bpy.types.Context) -> list[bpy.types.View3DShading]:
    """Return the shading of the context's 3D view or, outside one, of each 3D view of the window."""
    areas = context.window.screen.areas if context.window else ()
    if context.area and context.area.type == "VIEW_3D":
        areas = [context.area]
    return [area.spaces.active.shading for area in areas if area.type == "VIEW_3D"]


def frame_selection(context: bpy.types.Context) -> None:
    """Frame the selected objects in the context's 3D view, if it has one."""
    if context.area and context.area.type == "VIEW_3D":
        region = next(region for region in context.area.regions if region.type == "WINDOW")
        with context.temp_override(region=region):
            bpy.ops.view3d.view_selected()
