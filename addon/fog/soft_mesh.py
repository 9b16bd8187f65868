"""Soft edges for a fog volume of any shape: a modifier stores the depth below its surface in voxels."""

import bpy

from ...shaders.graph.builder import Socket, add_node, add_node_by_idname, create_geometry_group, minimum
from ...shaders.graph.drivers import add_driver
from ...shaders.graph.roles import Role, get_role

ROLE = Role.FOG_VOLUME_EDGE
_VOXEL_RESOLUTION = 96


def add_soft_edge(
    obj: bpy.types.Object, material: bpy.types.Material, softness: bpy.types.NodeSocket
) -> None:
    """Add a modifier that is driven by `softness`, and passes the mesh through while it is zero."""

    def convert_to_voxels(mesh: Socket) -> Socket:
        tree = mesh.tree
        fraction = add_node(tree, "Value")[0]
        add_driver(fraction.output, material, "node_tree." + softness.path_from_id("default_value"))
        # Renderers reduce the density of scaled voxels, so voxelize at world scale, then invert the scale.
        self_object = add_node_by_idname(tree, "GeometryNodeSelfObject")[0]
        scale = add_node_by_idname(tree, "GeometryNodeObjectInfo", {"Object": self_object})["Scale"]
        scaled_mesh = add_node_by_idname(tree, "GeometryNodeTransform", {"Geometry": mesh, "Scale": scale})[0]
        bounds = add_node_by_idname(tree, "GeometryNodeBoundBox", {0: scaled_mesh})
        x, y, z = (bounds["Max"] - bounds["Min"]).xyz()
        band_width = fraction * minimum(minimum(x, y), z) * 0.5
        voxel_inputs = {0: scaled_mesh, "Voxel Amount": _VOXEL_RESOLUTION, "Interior Band Width": band_width}
        voxels = add_node_by_idname(tree, "GeometryNodeMeshToVolume", voxel_inputs)[0]
        shaded = add_node_by_idname(tree, "GeometryNodeSetMaterial", {0: voxels, "Material": material})[0]
        instance = add_node_by_idname(tree, "GeometryNodeGeometryToInstance", {0: shaded})[0]
        soft_volume = add_node_by_idname(
            tree, "GeometryNodeScaleInstances", {0: instance, "Scale": 1.0 / scale}
        )[0]
        switch_inputs = {"Switch": fraction > 0.0, "False": mesh, "True": soft_volume}
        return add_node_by_idname(tree, "GeometryNodeSwitch", switch_inputs, input_type="GEOMETRY")[0]

    group = create_geometry_group("Cubelight Soft Edge", ROLE, convert_to_voxels)
    obj.modifiers.new("Cubelight Soft Edge", "NODES").node_group = group


def remove_soft_edge(obj: bpy.types.Object) -> list[bpy.types.NodeTree]:
    """Remove the modifier, and return its node group, which a duplicate may still use."""
    groups = []
    for modifier in list(obj.modifiers):
        if modifier.type == "NODES" and get_role(modifier.node_group) == ROLE:
            groups.append(modifier.node_group)
            obj.modifiers.remove(modifier)
    return groups
