"""Shade objects with the Phong model, using the color and alpha of their own materials."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import bpy

from ..shaders.graph.analysis import read_surface
from ..shaders.graph.drivers import POSITION, Z_AXIS, add_driver, get_driver_targets
from ..shaders.graph.expression_nodes import LayerExpressions, invalidate_layer_inputs
from ..shaders.graph.layers import get_layers
from ..shaders.phong import PARAMETERS, ROLE, get_or_create_phong_group
from .blender.debounce import create_new_scene_handler
from .blender.handlers import Phase
from .blender.migrations import require_supported_file
from .blender.registration import Registration
from .blender.socket_parameters import check_values, set_values
from .core.formatting import format_count
from .errors import CubelightError
from .jobs import Result
from .materials import effects, slots


def add_phong(objects: Sequence[bpy.types.Object], light: bpy.types.Object, **values: Any) -> Result:
    """Light every slot of `objects` with `light`. For an existing layer, update the light and `values`."""
    require_supported_file()
    if light.type != "LIGHT":
        raise CubelightError(f"{light.name} is not a light")
    check_values(PARAMETERS, values)
    for obj in objects:
        slots.check_effect_visible(obj)

    def configure_layer(layer: bpy.types.Node) -> None:
        set_values(layer, PARAMETERS, values)
        _bind_light(layer, light)

    effects.add_effect_to_objects(objects, get_or_create_phong_group(), configure_layer)
    return Result(f"Lit {format_count(len(objects), 'object')} by {light.name}")


def remove_phong(objects: Sequence[bpy.types.Object]) -> Result:
    require_supported_file()
    effects.remove_effect(ROLE, objects)
    return Result("The lit material is removed")


def _read_expressions(material: bpy.types.Material) -> LayerExpressions:
    """Return the layer inputs from the upstream shader, and update the drivers if the light type changed."""
    if light := find_light(material):
        for layer in get_layers(material.node_tree, ROLE):
            if layer.inputs["Is Point"].default_value != (light.data.type != "SUN"):
                _bind_light(layer, light)
    surfaces = [(layer, read_surface(layer.inputs[0])) for layer in get_layers(material.node_tree, ROLE)]
    return [
        (layer, {"Color": surface.texture or 0.0, "Alpha": surface.texture_alpha})
        for layer, surface in surfaces
    ]


def update_copied_lights(scene: bpy.types.Scene) -> None:
    """After a full copy of a scene, retarget the layers to the copied lights, matched by transform."""
    lights = [obj for obj in scene.objects if obj.type == "LIGHT"]
    for obj in [obj for obj in scene.objects if not obj.library]:
        for index in slots.get_overridden_slots(obj, ROLE):
            previous_light = find_light(obj.material_slots[index].material)
            if (
                previous_light
                and previous_light not in lights
                and not set(previous_light.users_scene) & set(obj.users_scene)
            ):
                matches = (
                    light
                    for light in lights
                    if (light.matrix_basis, light.data.type)
                    == (previous_light.matrix_basis, previous_light.data.type)
                )
                if copy := next(matches, None):
                    add_phong([obj], copy)


def _bind_light(layer: bpy.types.Node, light: bpy.types.Object) -> None:
    is_point = layer.inputs["Is Point"].default_value = light.data.type != "SUN"
    add_driver(layer.inputs["Light"], light, f"matrix_world[{POSITION if is_point else Z_AXIS}]")
    add_driver(layer.inputs["Light Color"], light.data, "color")
    invalidate_layer_inputs(layer.id_data)


def find_light(material: bpy.types.Material) -> bpy.types.Object | None:
    return next(
        (
            target
            for target in get_driver_targets(material.node_tree)
            if getattr(target, "type", "") == "LIGHT"
        ),
        None,
    )


def choose_default_light(scene: bpy.types.Scene, selected: Sequence[bpy.types.Object]) -> bpy.types.Object:
    """Return a light of `scene`, preferring one in `selected`, then a sun."""
    lights = [obj for obj in scene.objects if obj.type == "LIGHT"]
    if not lights:
        raise CubelightError("The scene has no light: add a sun or a point light first")
    return min(lights, key=lambda obj: (obj not in selected, obj.data.type != "SUN", obj.name))


REGISTRATION = Registration(
    handlers=[("frame_change_post", create_new_scene_handler(update_copied_lights), Phase.REPAIR_OBJECTS)],
    contexts=[
        effects.register_effect(
            effects.Effect(
                ROLE, partial(effects.update_layer_inputs, ROLE, read_expressions=_read_expressions)
            )
        )
    ],
)
