import bpy

from ...addon.blender.preconditions import get_object_mode_error
from ...addon.blender.properties import add_operator_arguments
from ...addon.materials import slots
from ...addon.reflections import chrome
from ...addon.reflections.sources import Source
from ...shaders.chrome import PARAMETERS, ROLE
from ..base import Operator
from .source import CubemapSourceOperator

#: The arguments of both operators that add chrome.
COMMON_ARGUMENTS = {name: spec for name, spec in PARAMETERS.items() if not name.startswith("box_")}
_STATIC_ARGUMENTS = COMMON_ARGUMENTS | {"box_projection": PARAMETERS["box_projection"]}


def get_selected_surfaces(context: bpy.types.Context) -> list[bpy.types.Object]:
    return list(filter(chrome.supports_chrome, context.view_layer.objects.selected))


def get_selection_error(context: bpy.types.Context) -> str | None:
    if error := get_object_mode_error(context):
        return error
    return None if get_selected_surfaces(context) else "Select an object that has a surface"


@add_operator_arguments(_STATIC_ARGUMENTS)
class CUBELIGHT_OT_add_chrome(CubemapSourceOperator):
    """Make the selected objects reflect a cubemap"""

    bl_idname = "cubelight.add_chrome"
    bl_label = "Add Chrome"
    needs_material_preview = True

    use_file_browser: bpy.props.BoolProperty(default=True, options={"SKIP_SAVE", "HIDDEN"})

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        return super().invoke(context, event) if self.use_file_browser else self.execute(context)

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        return get_selection_error(context)

    def apply_source(self, context: bpy.types.Context, source: "Source | None", name: str) -> None:
        settings = self.get_explicit_values(_STATIC_ARGUMENTS)
        chrome.add_chrome(get_selected_surfaces(context), source or context.scene, name, **settings)


class CUBELIGHT_OT_remove_chrome(Operator):
    """Remove chrome from the selected objects and restore their original materials"""

    bl_idname = "cubelight.remove_chrome"
    bl_label = "Remove Chrome"

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        has_any = any(slots.get_overridden_slots(obj, ROLE) for obj in context.view_layer.objects.selected)
        return get_selection_error(context) if has_any else "Select an object that has chrome"

    def run(self, context: bpy.types.Context) -> None:
        chrome.remove_chrome(
            [obj for obj in context.selected_objects if slots.get_overridden_slots(obj, ROLE)]
        )


class CUBELIGHT_OT_fit_chrome_box(Operator):
    """Fit the projection box to the walls around the active object"""

    bl_idname = "cubelight.fit_chrome_box"
    bl_label = "Fit to Room"

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        return None if chrome.has_chrome(context.object) else "Select an object that has chrome"

    def run(self, context: bpy.types.Context) -> None:
        chrome.fit_box(context.object, context.evaluated_depsgraph_get())


CLASSES = [CUBELIGHT_OT_add_chrome, CUBELIGHT_OT_remove_chrome, CUBELIGHT_OT_fit_chrome_box]
