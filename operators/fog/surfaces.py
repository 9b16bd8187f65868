"""Operators that blend or light the selected objects."""

import bpy
from bpy.props import EnumProperty, StringProperty

from ...addon import blend, phong
from ...addon.blender.properties import add_operator_arguments
from ...addon.errors import CubelightError
from ...addon.jobs import Result
from ...addon.materials import slots
from ...shaders import blend as blend_shader
from ...shaders import phong as phong_shader
from ...shaders.blend_states import BlendState, format_factor
from ...shaders.fog import volume
from ...shaders.graph.layers import get_layers
from ...shaders.graph.roles import Role, get_role
from ..base import Operator

_FACTORS = [(name, name, f"Multiply by {format_factor(name)}") for name in blend.FACTORS]
_STATE_PROPERTIES = ("source_factor", "destination_factor", "operation")


def _get_selected_surfaces(context: bpy.types.Context) -> list[bpy.types.Object]:
    selected = filter(slots.supports_materials, context.selected_objects)
    return [obj for obj in selected if get_role(obj) != volume.ROLE]


def find_active_layer(context: bpy.types.Context, role: Role) -> bpy.types.Node | None:
    material = context.object and context.object.active_material
    return next(iter(get_layers(material.node_tree, role)), None) if material and material.node_tree else None


class _SurfaceOperator(Operator):
    #: The role of the effect that the selection must have, if any, and its name for the poll message.
    required_effect: tuple[Role, str] | None = None

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        surfaces = _get_selected_surfaces(context)
        if cls.required_effect and not any(
            slots.get_overridden_slots(obj, cls.required_effect[0]) for obj in surfaces
        ):
            return f"Select an object with {cls.required_effect[1]}"
        return None if surfaces else "Select an object with a surface"


@add_operator_arguments(blend_shader.PARAMETERS)
class CUBELIGHT_OT_set_blend(_SurfaceOperator):
    """Set how the selected objects blend with their background"""

    bl_idname = "cubelight.set_blend"
    bl_label = "Set Blend Mode"
    needs_material_preview = True

    mode: EnumProperty(
        name="Mode",
        description="A preset, or Direct3D's factors and operator",
        items=[
            *((name, label, formula) for name, (label, formula, _) in blend.PRESETS.items()),
            ("CUSTOM", "Custom…", "Choose Direct3D's factors and operator"),
        ],
        default="TRANSLUCENT",
        options={"SKIP_SAVE"},
    )
    source_factor: EnumProperty(
        name="Source Factor", description="What multiplies the surface's color", items=_FACTORS, default="ONE"
    )
    operation: EnumProperty(
        name="Operator",
        description="How the two terms combine",
        items=[(name, name, formula) for name, formula in blend.OPERATORS.items()],
    )
    destination_factor: EnumProperty(
        name="Destination Factor", description="What multiplies the color behind the surface", items=_FACTORS
    )

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if self.mode != "CUSTOM":
            return self.execute(context)
        self._copy_active_state(context)
        return context.window_manager.invoke_props_dialog(self, width=420, title="Custom Blending")

    def draw(self, context: bpy.types.Context) -> None:
        state = self._get_state()
        factor_names = ("source_factor", "operation", "destination_factor") if self.mode == "CUSTOM" else ()
        self.draw_arguments(("mode", *factor_names, *blend_shader.list_used_parameters(state)))
        self.layout.label(text=blend.format_blend_formula(state), translate=False)
        if reason := state.get_unsupported_reason():
            self.layout.label(text=reason.partition(", which")[0], icon="ERROR")

    def run(self, context: bpy.types.Context) -> Result:
        explicit_values = self.get_explicit_values(["mode", *_STATE_PROPERTIES])
        self.mode = "CUSTOM" if explicit_values and "mode" not in explicit_values else self.mode
        values = self.get_explicit_values(blend_shader.PARAMETERS)
        result = blend.set_blend(context.scene, _get_selected_surfaces(context), self._get_state(), **values)
        self._copy_active_state(context)
        return result

    def _get_state(self) -> BlendState:
        if self.mode == "CUSTOM":
            return BlendState(self.source_factor, self.destination_factor, self.operation)
        return blend.PRESETS[self.mode][2]

    def _copy_active_state(self, context: bpy.types.Context) -> None:
        if layer := find_active_layer(context, blend_shader.ROLE):
            state = blend_shader.get_blend_state(layer.node_tree)
            self.source_factor, self.destination_factor = state.source, state.destination
            self.operation = state.operator
            self.copy_socket_values(layer.inputs, blend_shader.PARAMETERS)


class CUBELIGHT_OT_remove_blend(_SurfaceOperator):
    """Remove the blend mode from the selected objects"""

    bl_idname = "cubelight.remove_blend"
    bl_label = "Remove Blending"
    required_effect = (blend_shader.ROLE, "a blend mode")

    def run(self, context: bpy.types.Context) -> Result:
        return blend.remove_blend(_get_selected_surfaces(context))


@add_operator_arguments(phong_shader.PARAMETERS)
class CUBELIGHT_OT_add_phong(_SurfaceOperator):
    """Shade the selected objects with ambient, diffuse and Phong specular terms, from one light"""

    bl_idname = "cubelight.add_phong"
    bl_label = "Add Lit Material"
    needs_material_preview = True

    light: StringProperty(
        name="Light",
        description="The light object's name. If empty: a selected light, else the sun, else any",
        options={"SKIP_SAVE"},
    )

    def draw(self, context: bpy.types.Context) -> None:
        self.draw_arguments(phong_shader.PARAMETERS)

    def run(self, context: bpy.types.Context) -> Result:
        light = context.scene.objects.get(self.light)
        if self.light and not light:
            raise CubelightError(f"The scene has no light named {self.light!r}")
        light = light or phong.choose_default_light(context.scene, context.selected_objects)
        result = phong.add_phong(
            _get_selected_surfaces(context), light, **self.get_explicit_values(phong_shader.PARAMETERS)
        )
        if layer := find_active_layer(context, phong_shader.ROLE):
            self.copy_socket_values(layer.inputs, phong_shader.PARAMETERS)
        return result


class CUBELIGHT_OT_remove_phong(_SurfaceOperator):
    """Remove the lit material from the selected objects"""

    bl_idname = "cubelight.remove_phong"
    bl_label = "Remove Lit Material"
    required_effect = (phong_shader.ROLE, "the lit material")

    def run(self, context: bpy.types.Context) -> Result:
        return phong.remove_phong(_get_selected_surfaces(context))


CLASSES = [
    CUBELIGHT_OT_set_blend,
    CUBELIGHT_OT_remove_blend,
    CUBELIGHT_OT_add_phong,
    CUBELIGHT_OT_remove_phong,
]
