"""Which objects can get a temporary mesh of equal shape, with no other change to the level or the file."""

from collections.abc import Iterable
from functools import cache

import bpy

from ....shaders.graph.roles import get_role
from ...scene.lights import has_volume, list_connected_nodes
from ...scene.traversal import list_slot_materials

#: Other modifiers keep data that depends on the object's mesh.
_STATELESS_MODIFIERS = {
    *("ARRAY", "BEVEL", "BOOLEAN", "DECIMATE", "DISPLACE", "EDGE_SPLIT", "MIRROR", "NODES"),
    *("SOLIDIFY", "SUBSURF", "TRIANGULATE", "WEIGHTED_NORMAL", "WELD"),
}
#: The temporary mesh has only positions, normals, UVs and colors, and its faces are not connected.
_MESH_NODE_TYPES = {"ATTRIBUTE", "SCRIPT", "WIREFRAME"}
_MESH_OUTPUT_NAMES = {"Generated", "Parametric", "Pointiness", "Random Per Island"}


def filter_replaceable_objects(
    depsgraph: bpy.types.Depsgraph, objects: Iterable[bpy.types.Object]
) -> set[bpy.types.Object]:
    reads_mesh_data = cache(_reads_mesh_data)
    candidates = {
        obj
        for obj in objects
        if obj.type == "MESH"
        and not (obj.is_instancer or obj.data.shape_keys)
        and not (obj.modifiers and obj.animation_data)  # A driver could enable a modifier again.
        and all(modifier.type in _STATELESS_MODIFIERS for modifier in obj.modifiers)
        and not any(map(reads_mesh_data, filter(None, list_slot_materials(obj.evaluated_get(depsgraph)))))
    }
    if any(modifier.type == "NODES" for obj in candidates for modifier in obj.modifiers):
        candidates -= {
            instance.parent.original for instance in depsgraph.object_instances if instance.is_instance
        }
    return candidates - _find_geometry_sources()


def _reads_mesh_data(material: bpy.types.Material) -> bool:
    # A ray must leave a volume through the material that it entered it by, and not through a copy.
    return has_volume(material) or any(
        _is_mesh_node(node) and not get_role(node.id_data) for node in list_connected_nodes(material)
    )


def _is_mesh_node(node: bpy.types.Node) -> bool:
    if node.type in _MESH_NODE_TYPES:
        return getattr(node, "attribute_type", "GEOMETRY") != "VIEW_LAYER"
    if node.type.startswith("TEX_") and node.type != "TEX_IMAGE" and "Vector" in node.inputs:
        return not node.inputs["Vector"].is_linked  # It defaults to generated coordinates.
    return any(output.is_linked and output.name in _MESH_OUTPUT_NAMES for output in node.outputs)


def _find_geometry_sources() -> set[bpy.types.Object]:
    """Return the objects whose mesh other objects may depend on."""
    sources: set[bpy.types.Object] = set()
    user_map = bpy.data.user_map(key_types={"OBJECT", "COLLECTION"}, value_types={"OBJECT", "NODETREE"})
    for datablock, users in user_map.items():
        if any(map(_can_read_geometry, users)):
            sources.update(getattr(datablock, "all_objects", [datablock]))
    return sources


def _can_read_geometry(user: bpy.types.Object | bpy.types.NodeTree) -> bool:
    if isinstance(user, bpy.types.NodeTree):
        return True
    return bool(user.modifiers or user.constraints or user.parent_type != "OBJECT")
