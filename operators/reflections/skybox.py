import bpy
from bpy.props import BoolProperty

from ...addon.blender.properties import add_operator_arguments
from ...addon.errors import CubelightError
from ...addon.reflections import skybox
from ...addon.reflections.properties import FIXED_PROPERTY_OPTIONS
from ...addon.reflections.sources import Source
from ...shaders.skybox import PARAMETERS
from ..base import Operator
from .source import SKIP_SAVE, CubemapSourceOperator


@add_operator_arguments(PARAMETERS)
class CUBELIGHT_OT_add_skybox(CubemapSourceOperator):
    """Surround the scene with a cubemap, or replace the skybox's cubemap"""

    bl_idname = "cubelight.add_skybox"
    bl_label = "Add Skybox"
    needs_material_preview = True

    fixed: BoolProperty(**FIXED_PROPERTY_OPTIONS, **SKIP_SAVE)

    def apply_source(self, context: bpy.types.Context, source: "Source | None", name: str) -> None:
        if not source:
            raise CubelightError("A skybox needs a source: specify a cubemap file or a probe")
        settings = self.get_explicit_values((*PARAMETERS, "fixed"))
        skybox.add_skybox(context.scene, source, name, **settings)
        self.copy_socket_values(skybox.controls(context.scene), PARAMETERS)


class CUBELIGHT_OT_remove_skybox(Operator):
    """Remove the skybox and restore the previous world"""

    bl_idname = "cubelight.remove_skybox"
    bl_label = "Remove Skybox"

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        return (
            None
            if skybox.find_sky_group(context.scene) or skybox.find_cube_object(context.scene)
            else "There is no skybox"
        )

    def run(self, context: bpy.types.Context) -> None:
        skybox.remove_skybox(context.scene)


CLASSES = [CUBELIGHT_OT_add_skybox, CUBELIGHT_OT_remove_skybox]
