"""Gather a baked level for export: one node per instance, with its lightmap UVs as the second channel."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import bpy
import numpy as np

from ..blender.cleanup import CleanupStack
from ..export.back_faces import MeshSide, split_sides
from ..export.datablocks import get_user_properties
from ..export.model import ModelNode, write_model
from ..geometry.mesh import Geometry
from ..scene.evaluation import read_render_depsgraph
from ..scene.motion import get_mobility
from ..scene.traversal import InstanceGroup, SceneGeometry, collect_instances, read_geometry, read_uvs
from .instance_table import compute_random_values
from .layout import generate_instance_names
from .metadata import AtlasTransform, BakeMetadata, decode_face_mask

_MAX_UV_MAPS = 8


@dataclass(frozen=True)
class MeshInstance:
    node: ModelNode
    instance_group: InstanceGroup
    transform: AtlasTransform | None
    #: The name of the node whose back faces this one has.
    back_of: str | None = None


def export_model(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, metadata: BakeMetadata, path: Path
) -> list[str]:
    """Write the level as it renders at the current frame to `path`, and return warnings."""
    with CleanupStack() as cleanup:
        instances, scene_geometry = read_render_depsgraph(
            scene, view_layer, lambda depsgraph: gather_mesh_instances(cleanup, depsgraph, metadata)
        )
        nodes = [
            # FBX users read the index.
            add_lightmap_extras(instance) if path.suffix == ".glb" else instance.node
            for instance in split_back_faces(cleanup, instances)
        ]
        objects = [
            (light, matrix)
            for light, is_static, matrix in scene_geometry.lights
            if not metadata.has_direct_light(get_mobility(light, is_static))
        ]
        if scene.camera and scene.camera.type == "CAMERA":
            objects.append((scene.camera, np.array(scene.camera.matrix_world)))
        nodes += [ModelNode(obj.name, obj.data, matrix, get_user_properties(obj)) for obj, matrix in objects]
        return write_model(path, nodes, scene, scene_geometry.meters_per_unit).warnings


def gather_mesh_instances(
    cleanup: CleanupStack, depsgraph: bpy.types.Depsgraph, metadata: BakeMetadata
) -> tuple[list[MeshInstance], SceneGeometry]:
    """Return the instances of `depsgraph`, with copies of their meshes that `cleanup` removes."""
    meshes: dict[Geometry, bpy.types.Mesh] = {}
    cleanup.callback(lambda: bpy.data.batch_remove(list(meshes.values())))

    def copy_mesh(evaluated: bpy.types.Object, channel: int) -> Geometry | None:
        if geometry := read_geometry(evaluated, channel):
            meshes[geometry] = mesh = bpy.data.meshes.new_from_object(evaluated)
            if source := evaluated.original.data:
                mesh.id_properties_ensure().update(get_user_properties(source))
            if geometry.uvs is not None and channel != 1:
                _move_uv_map_to_second(mesh, geometry.uv_names[channel])
        return geometry

    scene_geometry = collect_instances(depsgraph, include_shading=True, read_mesh=copy_mesh)
    transforms = {transform.name: transform for transform in metadata.transforms}
    instances = []
    for instance_group, names in generate_instance_names(scene_geometry.instance_groups).items():
        properties = get_user_properties(instance_group.object) | get_user_properties(instance_group.owner)
        color, pass_index = instance_group.owner.color[:], instance_group.object.pass_index
        random_values = compute_random_values(instance_group)
        for name, matrix, random in zip(names, instance_group.matrices, random_values, strict=True):
            node = ModelNode(
                name,
                meshes[instance_group.geometry],
                matrix,
                properties,
                instance_group.materials,
                color=color,
                pass_index=pass_index,
                random=random,
            )
            instances.append(MeshInstance(node, instance_group, transforms.get(name)))
    return instances, scene_geometry


def split_back_faces(cleanup: CleanupStack, instances: list[MeshInstance]) -> list[MeshInstance]:
    """Return `instances`, each followed by one for its lit back faces if it has any."""
    side_meshes: list[bpy.types.Mesh] = []
    cleanup.callback(bpy.data.batch_remove, side_meshes)

    @cache
    def get_sides(mesh: bpy.types.Mesh, faces: str, slot_count: int) -> tuple[MeshSide, MeshSide] | None:
        if len(mask := decode_face_mask(faces)) != len(mesh.polygons):  # Edited since the bake.
            return None
        sides = split_sides(mesh, mask, slot_count)
        side_meshes.extend(side.mesh for side in sides)
        return sides

    results = []
    for instance in instances:
        node, transform = instance.node, instance.transform
        back = transform.back if transform else None
        if transform and back and (sides := get_sides(node.data, back.faces, len(node.materials))):
            back_node = _select_side(replace(node, name=back.name, properties={}), sides[1])
            results += [
                replace(instance, node=_select_side(node, sides[0])),
                MeshInstance(back_node, instance.instance_group, transform.back_transform, node.name),
            ]
        else:
            results.append(instance)
    return results


def add_lightmap_extras(instance: MeshInstance) -> ModelNode:
    """Return the node of `instance` with its cell as properties. The offset is for glTF's top-down v axis."""
    if not (transform := instance.transform):
        return instance.node
    extras = {
        "lightmap_atlas": transform.atlas,
        "lightmap_scale": transform.scale,
        "lightmap_offset": transform.gltf_offset,
    }
    return replace(instance.node, properties={**instance.node.properties, **extras})


def _select_side(node: ModelNode, side: MeshSide) -> ModelNode:
    materials = [(node.materials or [None])[slot] for slot in side.source_slots]
    return replace(node, data=side.mesh, materials=materials, single_sided_slots=side.single_sided_slots)


def _move_uv_map_to_second(mesh: bpy.types.Mesh, lightmap_name: str) -> None:
    """Exporters number UV maps by their order, which only recreating them can change."""
    layers = mesh.uv_layers
    uvs_by_name = {name: read_uvs(mesh, name) for name in layers.keys()}  # noqa: SIM118
    first_name, *other_names = uvs_by_name
    render_name = next((layer.name for layer in layers if layer.active_render), first_name)
    ordered_names = [first_name, lightmap_name, *(name for name in other_names if name != lightmap_name)]
    while layers:
        layers.remove(layers[0])
    for name in ordered_names[:_MAX_UV_MAPS]:
        layer = layers.new(name=name, do_init=False)
        layer.uv.foreach_set("vector", uvs_by_name[name].ravel())
        if layer.name == render_name:
            layer.active_render = True
