"""The View Mode list: the scene's lightmap view, the density overlay and the viewport shading as one."""

import bpy

from ..addon.blender.accessors import get_bake_properties
from ..addon.blender.compat import EEVEE_ENGINE
from ..addon.blender.registration import Registration
from ..addon.check.overlay.cache import VIEWPORT_CACHE, redraw_viewports
from ..addon.errors import CubelightError
from ..addon.jobs import Result
from ..addon.lightmap.metadata import has_bake
from ..addon.lightmap.settings import VIEWS
from .base import Operator
from .viewport import enable_material_preview, has_material_preview, list_shadings

#: mode: (label, description)
VIEW_MODES: dict[str, tuple[str, str]] = {
    **{str(view): texts for view, texts in VIEWS.items()},
    "density": ("Lightmap Density", "Color by texels per meter: blue is coarse, green ideal and red fine"),
}


def get_view_mode(scene: bpy.types.Scene, shading: bpy.types.View3DShading) -> str | None:
    """Return the mode that a 3D view with `shading` shows, or None if it shows none, as in Solid shading."""
    if VIEWPORT_CACHE.is_overlay_enabled:
        return "density"
    if shading.type == "RENDERED" and has_material_preview(scene):
        uses_scene_lighting = shading.use_scene_lights_render and shading.use_scene_world_render
    else:
        uses_scene_lighting = (
            shading.type == "MATERIAL" and shading.use_scene_lights and shading.use_scene_world
        )
    return (
        get_bake_properties(scene).view if uses_scene_lighting and shading.render_pass == "COMBINED" else None
    )


def _is_mode_available(scene: bpy.types.Scene, mode: str) -> bool:
    return mode in ("lit", "density") or has_bake(scene)


class CUBELIGHT_OT_set_view_mode(Operator):
    """Choose what the 3D view shows, and switch to the shading that shows it"""

    bl_idname = "cubelight.set_view_mode"
    bl_label = "View Mode"
    bl_options = {"UNDO"}

    mode: bpy.props.EnumProperty(
        name="View Mode",
        description="What the 3D view shows",
        items=[(mode, *texts) for mode, texts in VIEW_MODES.items()],
        options={"SKIP_SAVE"},
    )

    @classmethod
    def description(cls, context: bpy.types.Context, properties: bpy.types.OperatorProperties) -> str:
        description = VIEW_MODES[properties.mode][1]
        if not _is_mode_available(context.scene, properties.mode):
            return f"{description}. Bake first"
        if properties.mode != "density" and not has_material_preview(context.scene):
            return f"{description}. Changes the Render Engine from Workbench to EEVEE"
        return description

    def run(self, context: bpy.types.Context) -> Result | None:
        if not _is_mode_available(context.scene, self.mode):
            raise CubelightError(
                f"The view mode {VIEW_MODES[self.mode][0]} needs lightmaps: press Lighting > Bake Lightmaps"
            )
        if self.mode == "density":
            VIEWPORT_CACHE.is_overlay_enabled = True
            for shading in list_shadings(context):
                shading.type = "SOLID"
            redraw_viewports()
            return None
        result = None
        if not has_material_preview(context.scene):
            context.scene.render.engine = EEVEE_ENGINE
            result = Result("Set the Render Engine to EEVEE, because Workbench draws no materials")
        if (settings := get_bake_properties(context.scene)).view != self.mode:
            settings.view = self.mode
        enable_material_preview(context, from_shading_types=("SOLID", "WIREFRAME"))
        return result


REGISTRATION = Registration(classes=[CUBELIGHT_OT_set_view_mode])
