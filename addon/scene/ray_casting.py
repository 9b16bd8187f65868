"""Cast arrays of rays with the Raycast geometry node, the only batch ray query that Blender exposes."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import bpy
import numpy as np

from ...shaders.graph.builder import add_node_by_idname, set_input
from ..blender.cleanup import CleanupStack
from ..core.arrays import Floats
from ..geometry.mesh import compute_lengths, transform_points
from .traversal import InstanceGroup

_BATCH_SIZE = 1 << 20


class RayHits(NamedTuple):
    #: (rays,): the hit position as a multiple of the ray vector; infinite for a miss.
    fractions: Floats
    #: (rays, 3): the unit face normal at the hit; zero for a miss.
    normals: Floats


class RayCaster:
    """Intersects rays with (triangles, 3, 3) world-space positions until `cleanup` is closed."""

    def __init__(self, cleanup: CleanupStack, triangles: Floats) -> None:
        #: A ray of this length, from among the triangles, passes all of them.
        self.ray_length = 2 * float(sum(map(np.ptp, triangles.reshape(-1, 3).T))) if len(triangles) else 1.0
        name = "Cubelight ray casting"
        self._ray_mesh, target_mesh = (
            cleanup.register_temporary(bpy.data.meshes.new(name)) for _ in range(2)
        )
        fill_triangle_mesh(target_mesh, triangles)
        target = cleanup.register_temporary(bpy.data.objects.new(name, target_mesh))
        self._ray_object = cleanup.register_temporary(bpy.data.objects.new(name, self._ray_mesh))
        tree = cleanup.register_temporary(bpy.data.node_groups.new(name, "GeometryNodeTree"))
        _build_raycast_tree(tree, target)
        self._ray_object.modifiers.new(name, "NODES").node_group = tree
        self._scene = cleanup.register_temporary(bpy.data.scenes.new(name))
        self._scene.collection.objects.link(self._ray_object)
        self._scene.frame_set(0)  # Creates the depsgraph.

    def cast_rays(self, origins: Floats, vectors: Floats) -> RayHits:
        """Find the first hit on each segment from `origins` to `origins + vectors`, both (rays, 3)."""
        hits = RayHits(np.empty(len(origins), np.float32), np.empty((len(origins), 3), np.float32))
        for start in range(0, len(origins), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            attributes = self._evaluate_batch(origins[batch], vectors[batch]).attributes
            attributes["fraction"].data.foreach_get("value", hits.fractions[batch])
            attributes["hit_normal"].data.foreach_get("vector", hits.normals[batch].ravel())
        hits.fractions[compute_lengths(hits.normals) == 0] = np.inf
        return hits

    def _evaluate_batch(self, origins: Floats, vectors: Floats) -> bpy.types.Mesh:
        mesh = self._ray_mesh
        mesh.clear_geometry()
        mesh.vertices.add(len(origins))
        mesh.attributes.new("vector", "FLOAT_VECTOR", "POINT")
        for name, values in (("position", origins), ("vector", vectors)):
            mesh.attributes[name].data.foreach_set("vector", np.ascontiguousarray(values, np.float32).ravel())
        mesh.update_tag()
        depsgraph = self._scene.view_layers[0].depsgraph
        depsgraph.update()
        return self._ray_object.evaluated_get(depsgraph).data


def gather_occluders(instance_groups: Iterable[InstanceGroup]) -> Floats:
    """Return (triangles, 3, 3) in world space, counterclockwise from the front, of the parts that cast."""
    batches = (compute_world_triangles(group) for group in instance_groups if group.object.visible_shadow)
    return np.concatenate([np.empty((0, 3, 3), np.float32), *batches])


def compute_world_triangles(instance_group: InstanceGroup) -> Floats:
    """Return (instances × triangles, 3, 3), counterclockwise from the front."""
    geometry = instance_group.geometry
    return transform_triangles(
        geometry.positions.take(geometry.triangle_vertices, axis=0), instance_group.matrices
    )


def transform_triangles(corners: Floats, matrices: Floats) -> Floats:
    """Return (instances × triangles, 3, 3) for (triangles, 3, 3) `corners`. A mirror keeps their front."""
    triangles = transform_points(corners.reshape(-1, 3), matrices).reshape(len(matrices), -1, 3, 3)
    is_mirrored = np.linalg.det(matrices[:, :3, :3].astype(np.float64)) < 0
    triangles[is_mirrored] = triangles[is_mirrored][:, :, ::-1]
    return triangles.reshape(-1, 3, 3)


def fill_triangle_mesh(mesh: bpy.types.Mesh, triangles: Floats) -> None:
    """Add (triangles, 3, 3) positions to an empty `mesh` as disconnected faces."""
    corners = np.arange(3 * len(triangles), dtype=np.int32)
    for elements in (mesh.vertices, mesh.edges, mesh.loops):
        elements.add(len(corners))
    mesh.polygons.add(len(triangles))
    if not len(triangles):
        return
    mesh.polygons.foreach_set("loop_start", corners[::3].copy())
    attributes = mesh.attributes
    attributes["position"].data.foreach_set("vector", np.ascontiguousarray(triangles, np.float32).ravel())
    attributes[".edge_verts"].data.foreach_set("value", corners.reshape(-1, 3)[:, [0, 1, 1, 2, 2, 0]].ravel())
    attributes[".corner_vert"].data.foreach_set("value", corners)
    attributes[".corner_edge"].data.foreach_set("value", corners)


def _build_raycast_tree(tree: bpy.types.NodeTree, target: bpy.types.Object) -> None:
    add_node = partial(add_node_by_idname, tree)
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    vector = add_node("GeometryNodeInputNamedAttribute", {"Name": "vector"}, data_type="FLOAT_VECTOR")[0]
    length = add_node("ShaderNodeVectorMath", {0: vector}, operation="LENGTH")["Value"]
    geometry = add_node("GeometryNodeObjectInfo", {"Object": target})["Geometry"]
    hit = add_node("GeometryNodeRaycast", {0: geometry, "Ray Direction": vector, "Ray Length": length})
    fraction = add_node("ShaderNodeMath", {0: hit["Hit Distance"], 1: length}, operation="DIVIDE")[0]
    # One capture node evaluates both outputs with a single ray; two Store nodes would cast it twice.
    points = add_node("NodeGroupInput", {})[0]
    capture = add_node("GeometryNodeCaptureAttribute", {0: points})
    points = capture[0]
    fields = (
        ("fraction", "FLOAT", "FLOAT", fraction),
        ("hit_normal", "VECTOR", "FLOAT_VECTOR", hit["Hit Normal"]),
    )
    for name, socket_type, data_type, field in fields:
        capture.node.capture_items.new(socket_type, name)
        set_input(capture.node.inputs[name], field)
        inputs = {0: points, "Name": name, "Value": capture[name]}
        points = add_node("GeometryNodeStoreNamedAttribute", inputs, data_type=data_type)[0]
    add_node("NodeGroupOutput", {0: points})
