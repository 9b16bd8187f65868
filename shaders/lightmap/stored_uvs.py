"""Geometry nodes that assign a stored UV to each face corner that the previous modifiers output."""

import bpy

from ..graph.builder import Socket, add_node_by_idname, create_geometry_group, set_input
from ..graph.roles import Role

ROLE = Role.LIGHTMAP_UVS


def create_stored_uvs_group(
    table: bpy.types.Object, name: str, placeholder_names: list[str]
) -> bpy.types.NodeTree:
    """Return a group that adds zero maps `fillers`, then sets UV `name` of corner i to `table` vertex i."""

    def store_uvs(geometry: Socket) -> Socket:
        tree = geometry.tree
        lookup = {
            "Geometry": add_node_by_idname(tree, "GeometryNodeObjectInfo", {"Object": table})["Geometry"],
            "Value": add_node_by_idname(tree, "GeometryNodeInputPosition")[0],
            "Index": add_node_by_idname(tree, "GeometryNodeInputIndex")[0],
        }
        uv = add_node_by_idname(tree, "GeometryNodeSampleIndex", lookup, data_type="FLOAT_VECTOR")[0]
        # Instances pass through: they have lightmap UVs of their own.
        components = add_node_by_idname(tree, "GeometryNodeSeparateComponents", {"Geometry": geometry})
        mesh, *other_components = map(Socket, components.node.outputs)
        for layer in [*placeholder_names, name]:
            inputs = {"Geometry": mesh, "Name": layer} | ({"Value": uv} if layer == name else {})
            mesh = add_node_by_idname(
                tree, "GeometryNodeStoreNamedAttribute", inputs, data_type="FLOAT2", domain="CORNER"
            )[0]
        join = add_node_by_idname(tree, "GeometryNodeJoinGeometry", {"Geometry": mesh})
        for component in other_components:
            set_input(join.node.inputs[0], component)
        return join[0]

    return create_geometry_group("Lightmap UVs", ROLE, store_uvs)
