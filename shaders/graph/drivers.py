"""Socket drivers without Python expressions, which evaluate with auto-run scripts disabled."""

from collections.abc import Collection

import bpy

from .builder import Socket, add_node

#: Column indices of an object's `matrix_world`.
Z_AXIS, POSITION = 2, 3


def add_driver(socket: bpy.types.NodeSocket, source: bpy.types.ID, path: str) -> None:
    """Drive `socket` with the property `path` of `source`, which must have as many components."""
    is_scalar = socket.type == "VALUE"
    for index in [-1] if is_scalar else range(3):
        driver = socket.driver_add("default_value", index).driver
        driver.type = "AVERAGE"
        target = (driver.variables[0] if driver.variables else driver.variables.new()).targets[0]
        target.id_type, target.id = source.id_type, source
        target.data_path = path if is_scalar else f"{path}[{index}]"


def copy_drivers(source: bpy.types.NodeSocket, socket: bpy.types.NodeSocket) -> bool:
    """Copy the drivers of `source` to `socket`. Return whether `source` has any."""
    path, animation = source.path_from_id("default_value"), source.id_data.animation_data
    curves = [curve for curve in animation.drivers if curve.data_path == path]
    for curve in curves:
        copy = socket.id_data.animation_data_create().drivers.from_existing(src_driver=curve)
        copy.data_path = socket.path_from_id("default_value")
    return bool(curves)


def read_matrix_column(tree: bpy.types.NodeTree, key: str, column: int) -> Socket:
    """Return a `matrix_world` column of the object in the rendered scene's property `key`, or zero.

    A driver that targeted the object directly would be a dependency, appended together with `tree`.
    """
    driven_node = add_node(tree, "VectorMath", operation="ADD", label=f"{key}: column {column}")
    for index, curve in enumerate(driven_node.node.inputs[0].driver_add("default_value")):
        curve.driver.type = "AVERAGE"
        variable = curve.driver.variables.new()
        variable.type = "CONTEXT_PROP"
        target = variable.targets[0]
        target.context_property, target.use_fallback_value = "ACTIVE_SCENE", True
        target.data_path = f'["{key}"].matrix_world[{column}][{index}]'
    return driven_node[0]


def set_scene_dependencies(scene: bpy.types.Scene, key: str, objects: Collection[bpy.types.Object]) -> None:
    """Put `objects` into every depsgraph of `scene`, through a muted driver on its property `key`.

    A render first builds a depsgraph of only the camera and what it follows. Blender logs a failed relation
    if that has a driver of `read_matrix_column`, but not its object.
    """
    if key in scene:
        scene.driver_remove(f'["{key}"]')
        del scene[key]
        _clear_empty_animation(scene)
    if objects:
        scene[key] = 0.0
        curve = scene.driver_add(f'["{key}"]')
        curve.driver.type, curve.mute = "AVERAGE", True
        for obj in objects:
            target = curve.driver.variables.new().targets[0]
            target.id, target.data_path = obj, "pass_index"  # Its transform could depend on the scene.


def get_driver_targets(tree: bpy.types.NodeTree) -> set[bpy.types.ID | None]:
    """Return the datablocks that the drivers of `tree` read, with None for a deleted target."""
    curves = tree.animation_data.drivers if tree.animation_data else ()
    return {variable.targets[0].id for curve in curves for variable in curve.driver.variables}


def remove_nodes(tree: bpy.types.NodeTree, nodes: list[bpy.types.Node]) -> None:
    """Remove `nodes` with their drivers, and clear the animation data if it becomes empty."""
    animation = tree.animation_data
    path_prefixes = tuple(node.path_from_id() for node in nodes) if animation else ()
    curves = (
        [curve for curve in animation.drivers if curve.data_path.startswith(path_prefixes)]
        if path_prefixes
        else []
    )
    for curve in curves:
        animation.drivers.remove(curve)
    if curves:
        _clear_empty_animation(tree)
    for node in nodes:
        tree.nodes.remove(node)


def _clear_empty_animation(datablock: bpy.types.ID) -> None:
    animation = datablock.animation_data
    if animation and not (animation.drivers or animation.action or animation.nla_tracks):
        datablock.animation_data_clear()
