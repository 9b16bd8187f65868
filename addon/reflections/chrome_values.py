"""Chrome's values. The inputs of its layer node hold them, so they can be keyed and need no add-on.

An object with several slots has several layers. The first is the primary one; the others copy its changes.
"""

from collections.abc import Sequence
from typing import TypeAlias, cast

import bpy

from ...shaders.chrome import PARAMETERS, ROLE, SOCKET_NAMES
from ...shaders.graph.analysis import read_value
from ...shaders.graph.animation import get_animated_paths
from ...shaders.graph.builder import set_input
from ...shaders.graph.drivers import add_driver
from ...shaders.graph.layers import get_layers
from ..materials import slots

Value: TypeAlias = float | bool | Sequence[float]

#: On a primary layer: its values at the last sync, which distinguish an edit from a joined slot.
_SYNCED_KEY = "cubelight_synced"
#: On a layer whose `box_size` was given, so that box projection does not fit it.
_HAS_BOX_KEY = "cubelight_has_box"


def get_chrome_layers(obj: bpy.types.Object) -> list[bpy.types.Node]:
    """Return the chrome layer nodes of all slots, the primary one first."""
    trees = (obj.material_slots[index].material.node_tree for index in slots.get_overridden_slots(obj, ROLE))
    return [layer for tree in trees for layer in get_layers(tree, ROLE)]


def get_value(obj: bpy.types.Object, name: str) -> Value:
    chrome_layers = get_chrome_layers(obj)
    return (
        read_layer_value(chrome_layers[0], name) if chrome_layers else cast(Value, PARAMETERS[name].default)
    )


def read_layer_value(layer: bpy.types.Node, name: str) -> Value:
    value, *alpha = (_read_socket(layer.inputs[socket_name]) for socket_name in SOCKET_NAMES[name])
    return (*value[:3], *cast(list[float], alpha)) if isinstance(value, list) else value


def write_layer_value(layer: bpy.types.Node, name: str, value: Value) -> None:
    if name == "box_size" and _HAS_BOX_KEY not in layer:
        layer[_HAS_BOX_KEY] = True
    _write_sockets(layer, name, value)


def initialize_layer(layer: bpy.types.Node, template: bpy.types.Node | None) -> None:
    """Give a new layer the values of `template`, or the defaults."""
    for name, spec in PARAMETERS.items():
        _write_sockets(
            layer, name, read_layer_value(template, name) if template else cast(Value, spec.default)
        )


def has_box(layer: bpy.types.Node) -> bool:
    return _HAS_BOX_KEY in layer or read_layer_value(layer, "box_size") != PARAMETERS["box_size"].default


def is_layer_rough(layer: bpy.types.Node) -> bool:
    """Return whether its roughness is above 0, or can be: by keys, a driver or a link."""
    return read_value(layer.inputs["Roughness"]) != 0.0


def sync_layers(obj: bpy.types.Object) -> None:
    """Copy the primary layer's edits to the other layers, and drive these from its animated inputs."""
    if len(chrome_layers := get_chrome_layers(obj)) < 2 or not all(
        slots.is_editable(layer.id_data) for layer in chrome_layers
    ):
        return
    primary, *secondaries = chrome_layers
    material = obj.material_slots[slots.get_overridden_slots(obj, ROLE)[0]].material
    previous = primary[_SYNCED_KEY].to_dict() if _SYNCED_KEY in primary else {}
    current, primary_paths = {}, get_animated_paths(primary.id_data)
    for socket_name in (socket_name for names in SOCKET_NAMES.values() for socket_name in names):
        source = primary.inputs[socket_name]
        path = source.path_from_id("default_value")
        if path not in primary_paths:
            current[socket_name] = _read_socket(source)
        for layer in secondaries:
            target = layer.inputs[socket_name]
            if path in primary_paths and layer.id_data != primary.id_data:
                _drive_socket(target, material, f"node_tree.{path}")
            elif socket_name in current and (
                _remove_driver(target)
                or previous.get(socket_name, current[socket_name]) != current[socket_name]
            ):
                target.default_value = source.default_value
    if current != previous:
        primary[_SYNCED_KEY] = current


def _read_socket(socket: bpy.types.NodeSocket) -> float | bool | list[float]:
    value = socket.default_value
    return value if isinstance(value, float | bool) else list(value)


def _write_sockets(layer: bpy.types.Node, name: str, value: Value) -> None:
    socket_values = [value]
    if not isinstance(value, int | float):
        socket_values = [list(value[:3]), (*value, 1.0)[3]]
    for socket_name, socket_value in zip(SOCKET_NAMES[name], socket_values, strict=False):
        current = _read_socket(socket := layer.inputs[socket_name])
        if (
            current[:3] if isinstance(current, list) else current
        ) != socket_value:  # Each write updates the tree.
            set_input(socket, socket_value)


def _find_driver_target(socket: bpy.types.NodeSocket) -> bpy.types.DriverTarget | None:
    """Return the target of a driver that `_drive_socket` added."""
    animation = socket.id_data.animation_data
    curve = animation and animation.drivers.find(socket.path_from_id("default_value"))
    if not curve or curve.driver.type != "AVERAGE" or len(curve.driver.variables) != 1:
        return None
    target = curve.driver.variables[0].targets[0]
    return (
        target
        if target.id_type == "MATERIAL" and (not target.id or slots.get_effect_roles(target.id))
        else None
    )


def _drive_socket(socket: bpy.types.NodeSocket, material: bpy.types.Material, path: str) -> None:
    """Drive `socket` from `path` of `material`, unless it has the user's keyframes or driver."""
    if target := _find_driver_target(socket):
        if target.id != material:
            add_driver(socket, material, path)
    elif socket.path_from_id("default_value") not in get_animated_paths(socket.id_data):
        add_driver(socket, material, path)


def _remove_driver(socket: bpy.types.NodeSocket) -> bool:
    return bool(_find_driver_target(socket)) and socket.driver_remove("default_value")
