"""Test objects with known lightmap UVs, instancing helpers and checklist shortcuts."""

from dataclasses import replace

import bpy
import numpy as np

from cubelight.addon.check.checklist import check_scene
from cubelight.addon.jobs import run
from cubelight.addon.scene.traversal import read_scene_geometry
from cubelight.addon.uv.properties import get_check_settings

SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float)


def link_object(name, data=None, collection=None, **values):
    obj = bpy.data.objects.new(name, data)
    (collection or bpy.context.scene.collection).objects.link(obj)
    for key, value in values.items():
        setattr(obj, key, value)
    return obj


def add_mesh_object(name, vertices, faces, uvs=None, **values):
    """`uvs`, one per corner, become the second UV map."""
    mesh = bpy.data.meshes.new(name)
    mesh.from_pydata(np.asarray(vertices, float).tolist(), [], faces)
    mesh.uv_layers.new(name="UVMap")
    if uvs is not None:
        mesh.uv_layers.new(name="Lightmap").uv.foreach_set("vector", np.ravel(uvs).astype(np.float32))
    return link_object(name, mesh, **values)


def add_tiles(name="Tiles", boxes=((0, 0, 1, 1),), size=1.0, **values):
    """Add one separate upward-facing square for each UV box (left, bottom, width, height) in `boxes`."""
    vertices = [((x + 2 * index) * size, y * size, 0) for index in range(len(boxes)) for x, y in SQUARE]
    faces = np.arange(len(vertices)).reshape(-1, 4).tolist()
    return add_mesh_object(name, vertices, faces, [SQUARE * box[2:] + box[:2] for box in boxes], **values)


def move_to_collection(obj):
    """Move `obj` from the scene into a new collection for instancing."""
    collection = bpy.data.collections.new(obj.name)
    bpy.context.scene.collection.objects.unlink(obj)
    collection.objects.link(obj)
    return collection


def add_collection_instance(name, collection, **values):
    return link_object(name, instance_type="COLLECTION", instance_collection=collection, **values)


def add_scatter(count, source=None):
    """Add geometry nodes that instance `source`, or a generated cube, on `count` points in a line."""
    tree = bpy.data.node_groups.new("Scatter", "GeometryNodeTree")
    tree.interface.new_socket("Geometry", in_out="OUTPUT", socket_type="NodeSocketGeometry")
    line, instancer = (tree.nodes.new("GeometryNode" + kind) for kind in ("MeshLine", "InstanceOnPoints"))
    line.inputs["Count"].default_value = count
    shape = tree.nodes.new("GeometryNodeObjectInfo" if source else "GeometryNodeMeshCube")
    if source:
        shape.inputs["Object"].default_value = source
        shape.inputs["As Instance"].default_value = True
    tree.links.new(line.outputs[0], instancer.inputs["Points"])
    tree.links.new(shape.outputs["Geometry" if source else "Mesh"], instancer.inputs["Instance"])
    tree.links.new(instancer.outputs[0], tree.nodes.new("NodeGroupOutput").inputs[0])
    obj = link_object("Scatter", bpy.data.meshes.new("Scatter"))
    obj.modifiers.new("Scatter", "NODES").node_group = tree
    return obj


def read_instance_groups(**options):
    scene_geometry = read_scene_geometry(bpy.context.scene, bpy.context.view_layer, **options)
    return {instance_group.name: instance_group for instance_group in scene_geometry.instance_groups}


def run_check(**overrides):
    settings = replace(get_check_settings(bpy.context.scene), **overrides)
    return run(check_scene(bpy.context.scene, bpy.context.view_layer, settings))


def get_finding_codes(prefix="", **settings):
    return sorted(
        finding.code for finding in run_check(**settings).findings if finding.code.startswith(prefix)
    )


def run_fix(create_job, **options):
    return run(create_job(bpy.context.scene, bpy.context.view_layer, **options))


def read_uv_map(obj, key):
    return np.array([corner.vector for corner in obj.data.uv_layers[key].uv])
