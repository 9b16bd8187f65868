"""Chrome node groups and their source probes. All chrome with the same source shares one group."""

from collections.abc import Sequence

import bpy
import numpy as np

from ...shaders import chrome as shader
from ...shaders.graph.roles import filter_by_role
from ..blender.accessors import get_dynamic_properties
from ..blender.cleanup import CleanupStack
from ..capture.probes import stored_cubemap
from ..cube.cubemap import Cubemap
from ..materials.slots import remove_unused_datablocks
from ..scene.datablock_hash import DERIVED_KEY
from .chrome_values import get_chrome_layers, is_layer_rough
from .lookups import (
    create_lookup,
    get_atlas_images,
    get_or_create_lookup,
    get_source_node,
    replace_source,
    resolve_lookup,
)

_BLACK_CUBEMAP = Cubemap(np.zeros((6, 1, 1, 4), np.float32))


def get_or_create_source_group(source: bpy.types.NodeTree) -> bpy.types.NodeTree:
    """Return the chrome group that samples `source`, a cube lookup or a sky group."""
    for group in get_groups():
        if shader.PROBE not in group.nodes and get_source_node(group).node_tree == source:
            return group
    return shader.create_chrome_group(f"Chrome ({source.name})", source)


def get_or_create_probe_group(probe: bpy.types.Object) -> bpy.types.NodeTree:
    """Return the chrome group of `probe`. It renders as diffuse until `probe` has a capture."""
    if group := find_probe_group(probe):
        return group
    cube = stored_cubemap(probe)
    group = shader.create_chrome_group(
        f"Chrome ({probe.name})", get_or_create_lookup(cube or _BLACK_CUBEMAP, probe.name), probe
    )
    group[DERIVED_KEY] = True
    _get_ready_socket(group).default_value = cube is not None
    _set_origin(group, probe.matrix_world.translation)
    return group


def find_probe_group(probe: bpy.types.Object) -> bpy.types.NodeTree | None:
    return next((group for group in get_groups() if find_group_probe(group) == probe), None)


def find_object_group(obj: bpy.types.Object | None) -> bpy.types.NodeTree | None:
    """Return the group of the primary chrome layer of `obj`, or None."""
    return next((layer.node_tree for layer in get_chrome_layers(obj)), None) if obj else None


def find_group_probe(group: bpy.types.NodeTree | None) -> bpy.types.Object | None:
    probe_node = group.nodes.get(shader.PROBE) if group else None
    return probe_node.object if probe_node else None


def find_group_users(groups: Sequence[bpy.types.NodeTree]) -> list[bpy.types.Object]:
    group_set = set(groups)
    return [
        obj
        for obj in bpy.data.objects
        if any(layer.node_tree in group_set for layer in get_chrome_layers(obj))
    ]


def is_rough(group: bpy.types.NodeTree) -> bool:
    chrome_layers = (layer for obj in find_group_users([group]) for layer in get_chrome_layers(obj))
    return any(is_layer_rough(layer) for layer in chrome_layers if layer.node_tree == group)


def find_sequence_image(group: bpy.types.NodeTree) -> bpy.types.Image | None:
    """Return the sharp atlas of `group` if it is an image sequence."""
    return next(
        (image for image in get_atlas_images(resolve_lookup(group)) if image.source == "SEQUENCE"), None
    )


def on_capture(probe: bpy.types.Object, cube: Cubemap) -> None:
    """Assign `cube` to the chrome of `probe`, unless that would discard a baked sequence."""
    group = find_probe_group(probe)
    if group and not (get_dynamic_properties(probe).update == "FRAMES" and find_sequence_image(group)):
        set_lookup(group, get_or_create_lookup(cube, probe.name, is_rough=is_rough(group)))
        _set_origin(group, probe.matrix_world.translation)


def set_lookup(group: bpy.types.NodeTree, lookup: bpy.types.NodeTree) -> None:
    replace_source(group, lookup)
    _get_ready_socket(group).default_value = 1


def add_origin_drivers(group: bpy.types.NodeTree) -> None:
    """Drive the capture origin by the probe's location, from which each baked frame was captured."""
    for socket, axis in zip(group.nodes[shader.ORIGIN].inputs, "XYZ", strict=True):
        socket.driver_remove("default_value")
        driver = socket.driver_add("default_value").driver
        driver.type = "AVERAGE"
        variable = driver.variables.new()
        variable.type = "TRANSFORMS"
        variable.targets[0].id, variable.targets[0].transform_type = find_group_probe(group), f"LOC_{axis}"


def override_as_diffuse(cleanup: CleanupStack, group: bpy.types.NodeTree) -> None:
    cleanup.override_attributes(_get_ready_socket(group), default_value=0.0)


def override_cubemap(
    cleanup: CleanupStack, group: bpy.types.NodeTree, cube: Cubemap, origin: Sequence[float]
) -> None:
    lookup = create_lookup(cube, "Cubelight bounce", is_rough=is_rough(group))
    cleanup.callback(remove_unused_datablocks, [lookup])
    cleanup.override_attributes(get_source_node(group), node_tree=lookup)
    cleanup.override_attributes(_get_ready_socket(group), default_value=1.0)
    for socket, value in zip(group.nodes[shader.ORIGIN].inputs, origin, strict=True):
        cleanup.override_attributes(socket, default_value=value)


def get_groups() -> list[bpy.types.NodeTree]:
    return [group for group in filter_by_role(bpy.data.node_groups, shader.ROLE) if not group.library]


def _get_ready_socket(group: bpy.types.NodeTree) -> bpy.types.NodeSocket:
    return group.nodes[shader.READY].outputs[0]


def _set_origin(group: bpy.types.NodeTree, origin: Sequence[float]) -> None:
    group.animation_data_clear()
    for socket, value in zip(group.nodes[shader.ORIGIN].inputs, origin, strict=True):
        socket.default_value = value
