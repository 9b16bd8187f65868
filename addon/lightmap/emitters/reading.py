"""Read the evaluated meshes that have emission textures, with the attributes that their shaders use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass

import bpy
import numpy as np

from ...core.arrays import Floats, Indices
from ...geometry.mesh import Geometry
from ...scene.evaluation import read_render_depsgraph
from ...scene.traversal import InstanceGroup, SceneGeometry, collect_instances, read_geometry, read_uvs
from .dependencies import filter_replaceable_objects


@dataclass(frozen=True)
class CornerAttributes:
    """What shaders read of a mesh, by name: (corners, 2) UVs and (corners, 4) linear colors."""

    uvs: dict[str, Floats]
    colors: dict[str, Floats]
    #: The names of those that a node without a name reads, or empty.
    default_uv_name: str
    default_color_name: str


@dataclass(frozen=True, eq=False)
class EmissiveMesh:
    #: These share one mesh and its materials.
    instance_groups: list[InstanceGroup]
    #: Those of their objects that can get a temporary mesh.
    replaceable_objects: set[bpy.types.Object]
    attributes: CornerAttributes
    #: The material slot of each triangle, and those of the slots whose material has an emission texture.
    triangle_slots: Indices
    textured_slots: list[int]

    @property
    def geometry(self) -> Geometry:
        return self.instance_groups[0].geometry

    def get_triangle_uvs(self, name: str, triangles: Indices) -> Floats:
        """Return (triangles, 3, 2). An empty `name` is the default map, and a missing map is zero."""
        if (uvs := self.attributes.uvs.get(name or self.attributes.default_uv_name)) is None:
            return np.zeros((len(triangles), 3, 2), np.float32)
        return uvs.take(self.geometry.triangle_corners.take(triangles, axis=0), axis=0)


def read_emissive_meshes(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    scene_geometry: SceneGeometry,
    materials: Set[bpy.types.Material],
) -> list[EmissiveMesh]:
    """Return the static meshes that have a face with one of `materials`."""

    def select_groups(source: SceneGeometry) -> list[InstanceGroup]:
        return [
            group
            for group in source.instance_groups
            if group.static and not materials.isdisjoint(group.materials)
        ]

    objects = {group.object for group in select_groups(scene_geometry)}
    datablocks, attributes = {obj.data for obj in objects}, dict[Geometry, CornerAttributes]()

    def read_mesh(evaluated: bpy.types.Object, uv_channel: int) -> Geometry | None:
        geometry = (
            read_geometry(evaluated, uv_channel, True) if evaluated.original.data in datablocks else None
        )
        if geometry:
            attributes[geometry] = _read_corner_attributes(evaluated.data, geometry)
        return geometry

    def read_depsgraph(depsgraph: bpy.types.Depsgraph) -> tuple[SceneGeometry, set[bpy.types.Object]]:
        return collect_instances(depsgraph, read_mesh=read_mesh), filter_replaceable_objects(
            depsgraph, objects
        )

    emitter_geometry, replaceable_objects = read_render_depsgraph(scene, view_layer, read_depsgraph)
    users, meshes = defaultdict(list), []
    for group in select_groups(emitter_geometry):
        users[group.geometry, *group.materials].append(group)
    for groups in users.values():
        geometry, slot_materials = groups[0].geometry, groups[0].materials
        assert geometry.triangle_materials is not None
        slots = geometry.triangle_materials.clip(0, len(slot_materials) - 1)
        if textured_slots := [
            slot for slot in np.unique(slots).tolist() if slot_materials[slot] in materials
        ]:
            replaceable = replaceable_objects.intersection(group.object for group in groups)
            meshes.append(EmissiveMesh(groups, replaceable, attributes[geometry], slots, textured_slots))
    return meshes


def _read_corner_attributes(mesh: bpy.types.Mesh, geometry: Geometry) -> CornerAttributes:
    colors = {}
    for attribute in mesh.color_attributes:
        values = np.empty((len(attribute.data), 4), np.float32)
        attribute.data.foreach_get("color", values.ravel())
        colors[attribute.name] = values[geometry.corner_vertices] if attribute.domain == "POINT" else values
    return CornerAttributes(
        {name: read_uvs(mesh, name) for name in geometry.uv_names},
        colors,
        next((layer.name for layer in mesh.uv_layers if layer.active_render), ""),
        mesh.color_attributes.default_color_name,
    )
