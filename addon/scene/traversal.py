"""Collect the rendered instances of a depsgraph, reading each mesh once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from operator import attrgetter
from typing import Any, cast

import bpy
import numpy as np
from numpy.typing import NDArray

from ...shaders.graph.builder import find_cycles_output
from ...shaders.graph.roles import get_role
from ..blender.accessors import get_lightmap_properties
from ..core.arrays import Floats, Indices, Mask, sort_indices
from ..geometry.mesh import Geometry
from ..geometry.resolution import round_resolution
from ..jobs import Job, run
from .bake_roles import BakeRole, classify_object
from .evaluation import read_render_depsgraph
from .instance_listing import InstanceListing, get_instanced_collection, scan_listing
from .instance_table import InstanceTable
from .motion import MotionAnalyzer, has_moving_particles, is_static

#: A larger coordinate would overflow float32 triangle areas.
_MAX_COORDINATE = 1e9
_ID_PADDING = np.iinfo(np.int32).max
_NO_MATRICES = np.empty((0, 4, 4), np.float32)

MeshReader = Callable[[bpy.types.Object, int], Geometry | None]


@dataclass(eq=False, slots=True, weakref_slot=True)
class InstanceGroup:
    """The instances of one object's mesh that one instancer creates, or the object itself."""

    object: bpy.types.Object
    #: The collection instance, geometry-nodes object or emitter. None for the object itself.
    instancer: bpy.types.Object | None
    #: (instances, 4, 4), to world space in Blender units.
    matrices: Floats
    geometry: Geometry
    static: bool
    #: The lightmap resolution of the object or its instancer. 0 if neither sets one.
    explicit_resolution: int
    uv_channel: int
    #: Indexed by material slot. Duplicates share one list.
    materials: list[bpy.types.Material | None]
    #: The object's role. It is also cast-only if its collection instance is.
    bake_role: BakeRole
    #: Scale in Lightmap of the object, times that of its collection instance.
    lightmap_scale: float
    #: With `include_shading`: each instance's `persistent_id` and `random_id`.
    persistent_ids: Indices | None = None
    random_ids: Indices | None = None

    @property
    def receives_lightmap(self) -> bool:
        return self.static and self.bake_role.receives_lightmap

    @property
    def owner(self) -> bpy.types.Object:
        """The selectable scene object: the instancer if there is one, otherwise the object."""
        return self.instancer or self.object

    @property
    def is_generated(self) -> bool:
        """Whether these are instances that the geometry nodes of `object` generate, not its own mesh."""
        return self.instancer == self.object and self.object.type == "MESH"

    @property
    def name(self) -> str:
        if self.instancer is None:
            return self.object.name
        if self.is_generated:
            return f"{self.object.name} / Instance"
        if self.instancer == self.object:
            return self.object.name
        return f"{self.owner.name} / {self.object.name}"

    def get_resolution(self, default: int) -> int:
        return round_resolution(self.explicit_resolution or default)


#: The fields of `InstanceGroup` that duplicates share, in their order.
_read_shared_fields = attrgetter(
    "geometry", "static", "explicit_resolution", "uv_channel", "materials", "bake_role", "lightmap_scale"
)


@dataclass(slots=True)
class _Light:
    static: bool


#: A mesh's template, which has no matrices, or a light.
_Description = InstanceGroup | _Light


@dataclass
class SceneGeometry:
    table: InstanceTable[InstanceGroup]
    #: For each rendered light instance: the object, whether it is static, and its world matrix.
    lights: list[tuple[bpy.types.Object, bool, Floats]]
    meters_per_unit: float

    @property
    def instance_groups(self) -> list[InstanceGroup]:
        return self.table.groups

    def replace_groups(self, groups: list[InstanceGroup]) -> "SceneGeometry":
        """Return a copy that has `groups` as its `instance_groups`."""
        matrices = [group.matrices for group in groups]
        counts = np.array(list(map(len, matrices)), np.int64)
        table = InstanceTable(
            groups,
            np.arange(len(groups)),
            counts,
            np.concatenate(matrices or [_NO_MATRICES]),
            lambda _: groups,
        )
        return replace(self, table=table)

    def list_materials(self) -> list[bpy.types.Material]:
        slots = (material for group in self.instance_groups for material in group.materials)
        return list(filter(None, dict.fromkeys(slots)))


def read_scene_geometry(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, *, include_shading: bool = False
) -> SceneGeometry:
    """Read meshes, curves and text in render mode. `include_shading` adds normals, slots and instance IDs."""
    return read_render_depsgraph(
        scene, view_layer, lambda depsgraph: collect_instances(depsgraph, include_shading=include_shading)
    )


def collect_instances(
    depsgraph: bpy.types.Depsgraph, *, include_shading: bool = False, read_mesh: MeshReader | None = None
) -> SceneGeometry:
    return run(scan_instances(depsgraph, read_mesh, include_shading=include_shading))


def scan_instances(
    depsgraph: bpy.types.Depsgraph, read_mesh: MeshReader | None, *, include_shading: bool = False
) -> Job[SceneGeometry]:
    """Group the instances of `depsgraph`. `read_mesh` replaces `read_geometry`, to allow caching."""
    geometries: dict[tuple[bpy.types.ID, int], Geometry | None] = {}
    has_only_volume, motion = cache(is_only_volume), MotionAnalyzer()

    @cache
    def get_object_settings(obj: bpy.types.Object) -> tuple[bool, int, int, float, str | None, BakeRole]:
        settings = get_lightmap_properties(obj)
        return (
            not motion.is_moving(obj, settings),
            settings.resolution,
            settings.uv_channel,
            settings.scale,
            get_role(obj),
            classify_object(obj, settings),
        )

    def describe_instance(
        evaluated: bpy.types.Object, instance: bpy.types.DepsgraphObjectInstance | None = None
    ) -> _Description | None:
        # Curves, text and metaballs are listed a second time, as an instance of their evaluated mesh.
        if (object_type := evaluated.type) not in ("MESH", "LIGHT"):
            return None
        obj = evaluated.original
        instancer = instance.parent.original if instance else None
        static, resolution, uv_channel, scale, role, bake_role = get_object_settings(obj)
        if instance and instancer:
            (
                is_instancer_static,
                instancer_resolution,
                _,
                instancer_scale,
                instancer_role,
                instancer_bake_role,
            ) = get_object_settings(instancer)
            static = (
                static
                and is_instancer_static
                and not has_moving_particles(instance.particle_system, instancer)
            )
            role = role or instancer_role
            if instancer_resolution and (not resolution or should_override_resolution(instancer, obj)):
                resolution = instancer_resolution
        if object_type == "LIGHT":
            return _Light(static)
        materials = list_slot_materials(evaluated)
        if role or (materials and all(map(has_only_volume, materials))):
            return None
        key = (evaluated.data, uv_channel)
        if not (geometry := geometries.get(key)) and key not in geometries:
            geometry = geometries[key] = (
                read_mesh(evaluated, uv_channel)
                if read_mesh
                else read_geometry(evaluated, uv_channel, include_shading)
            )
        if not geometry:
            return None
        if instancer and instancer != obj and should_override_resolution(instancer, obj):
            scale *= instancer_scale
            if instancer_bake_role.is_cast_only:
                bake_role = replace(bake_role, is_cast_only=True)
        return InstanceGroup(
            obj,
            instancer,
            _NO_MATRICES,
            geometry,
            static,
            resolution,
            uv_channel,
            materials,
            bake_role,
            scale,
        )

    listing = yield from scan_listing(depsgraph, describe_instance)
    return _create_scene_geometry(depsgraph, listing, include_shading)


def _create_scene_geometry(
    depsgraph: bpy.types.Depsgraph, listing: InstanceListing[_Description], include_shading: bool
) -> SceneGeometry:
    @cache
    def read_column(name: str, *shape: int, dtype: type = np.int32) -> NDArray[Any]:
        return _read_array(depsgraph.object_instances, name, (len(listing.labels), *shape), dtype)

    @cache
    def list_movable_paths(collection: bpy.types.Collection) -> list[tuple[int, ...]]:
        """Return the `persistent_id` of each movable collection instance nested in `collection`."""
        paths: list[tuple[int, ...]] = []
        for index, obj in enumerate(collection.all_objects):
            if nested := get_instanced_collection(obj):
                paths += [(*path, index) for path in (list_movable_paths(nested) if is_static(obj) else [()])]
        return paths

    labels, descriptions = np.array(listing.labels, np.int64), list(listing.descriptions)
    indices = np.array(listing.description_indices, np.int64)[labels]
    group_keys = 2 * labels
    # Blender names only the outermost instancer, so nested movable ones are found by `persistent_id`.
    for index, collection in listing.collections.items():
        description = descriptions[index]
        if description and description.static and (paths := list_movable_paths(collection)):
            rows: Indices = np.flatnonzero(indices == index)
            rows = rows[_match_id_suffixes(read_column("persistent_id", 8)[rows], paths)]
            group_keys[rows] += 1
            indices[rows] = len(descriptions)
            descriptions.append(replace(description, static=False))
    order = sort_indices(group_keys)

    def find_rows(kind: type) -> Indices:
        return order[
            np.array([isinstance(description, kind) for description in descriptions])[indices[order]]
        ]

    def read_matrices(rows: Indices) -> Floats:
        return read_column("matrix_world", 4, 4, dtype=np.float32).take(rows, axis=0).transpose(0, 2, 1)

    rows = find_rows(_Light)
    lights = [
        (listing.objects[label], cast(_Light, descriptions[index]).static, matrix)
        for label, index, matrix in zip(labels[rows], indices[rows], read_matrices(rows), strict=True)
    ]
    rows = find_rows(InstanceGroup)
    starts = np.flatnonzero(np.diff(group_keys[rows], prepend=-1))
    used_indices, template_indices = np.unique(indices[rows[starts]], return_inverse=True)
    table = InstanceTable(
        [cast(InstanceGroup, descriptions[index]) for index in used_indices],
        template_indices,
        np.diff(starts, append=len(rows)),
        read_matrices(rows),
        partial(
            _create_groups,
            listing,
            labels[rows[starts]],
            (read_column("persistent_id", 8)[rows], read_column("random_id")[rows])
            if include_shading
            else None,
        ),
    )
    units = depsgraph.scene.unit_settings
    return SceneGeometry(table, lights, 1.0 if units.system == "NONE" else units.scale_length)


def _create_groups(
    listing: InstanceListing[_Description],
    labels: Indices,
    ids: tuple[Indices, Indices] | None,
    table: InstanceTable[InstanceGroup],
) -> list[InstanceGroup]:
    """`ids` are the `persistent_id` and `random_id` of each row of `table`."""
    fields = list(map(_read_shared_fields, table.templates))
    groups = [
        InstanceGroup(listing.objects[label], listing.instancers.get(label), matrices, *fields[index])
        for label, index, matrices in zip(
            labels.tolist(), table.template_indices.tolist(), table.split_rows(table.matrices), strict=True
        )
    ]
    if ids:
        for group, *group_ids in zip(groups, *map(table.split_rows, ids), strict=True):
            group.persistent_ids, group.random_ids = group_ids
    return groups


def list_slot_materials(evaluated: bpy.types.Object) -> list[bpy.types.Material | None]:
    """Return the original of each slot's material."""
    slots = evaluated.material_slots[:]
    return [(material := slot.material) and material.original for slot in slots]


def _match_id_suffixes(persistent_ids: Indices, suffixes: list[tuple[int, ...]]) -> Mask:
    """Return which rows end in one of `suffixes`. A row has an index per level, outermost last."""
    lengths = (persistent_ids != _ID_PADDING).sum(axis=1, keepdims=True)
    is_match = np.zeros(len(persistent_ids), bool)
    for suffix in suffixes:
        columns = lengths + np.arange(-len(suffix), 0)
        endings = np.take_along_axis(persistent_ids, columns.clip(0), axis=1)
        is_match |= (endings == suffix).all(axis=1) & (columns[:, 0] >= 0)
    return is_match


def is_only_volume(material: bpy.types.Material | None) -> bool:
    output = material and find_cycles_output(material)
    return bool(output and output.inputs["Volume"].is_linked and not output.inputs["Surface"].is_linked)


def should_override_resolution(instancer: bpy.types.Object, source: bpy.types.Object) -> bool:
    """Return whether the resolution of `instancer` takes precedence over that of `source`.

    A mesh instancer's resolution is for its own surface, so it does so only if `source` is read-only.
    """
    return instancer.type == "EMPTY" or bool(source.library)


def read_geometry(
    evaluated: bpy.types.Object, uv_channel: int, include_shading: bool = False
) -> Geometry | None:
    """Return the mesh of the object `evaluated`, or None if it has no faces."""
    if not (evaluated.data.is_editmode or getattr(evaluated.original.data, "is_editmode", False)):
        return read_mesh_geometry(evaluated.data, uv_channel, include_shading)
    try:
        return read_mesh_geometry(evaluated.to_mesh(), uv_channel, include_shading)
    finally:
        evaluated.to_mesh_clear()


def read_mesh_geometry(
    mesh: bpy.types.Mesh, uv_channel: int, include_shading: bool = False
) -> Geometry | None:
    triangle_count, corner_count = len(mesh.loop_triangles), len(mesh.loops)
    if not triangle_count:
        return None
    # Blender copies only these properties and dtypes as a block. Others are about 100 times slower.
    attributes = mesh.attributes
    positions = _read_array(attributes["position"].data, "vector", (len(mesh.vertices), 3), np.float32)
    if not np.abs(positions).max() <= _MAX_COORDINATE:  # Also true for NaN.
        positions = np.nan_to_num(positions, posinf=0, neginf=0).clip(-_MAX_COORDINATE, _MAX_COORDINATE)
    uv_map_names = mesh.uv_layers.keys()
    geometry = Geometry(
        positions,
        _read_array(attributes[".corner_vert"].data, "value", (corner_count,), np.int32),
        _read_array(mesh.loop_triangles, "loops", (triangle_count, 3), np.uint32).view(np.int32),
        _read_array(mesh.loop_triangle_polygons, "value", (triangle_count,), np.int32),
        uv_map_names,
        read_uvs(mesh, uv_map_names[uv_channel]) if uv_channel < len(uv_map_names) else None,
    )
    if include_shading:
        geometry.corner_normals = _read_array(mesh.corner_normals, "vector", (corner_count, 3), np.float32)
        slot_indices = _read_array(mesh.polygons, "material_index", (len(mesh.polygons),), np.int32)
        geometry.triangle_materials = slot_indices[geometry.triangle_faces]
    return geometry


def read_uvs(mesh: bpy.types.Mesh, name: str) -> Floats:
    """Return UV map `name` with shape (corner count, 2), clamped to ±1e6. NaN becomes -1e6."""
    uvs = _read_array(mesh.attributes[name].data, "vector", (len(mesh.loops), 2), np.float32)
    return uvs if np.abs(uvs).max(initial=0) <= 1e6 else np.fmin(np.fmax(uvs, -1e6), 1e6)


def _read_array(
    elements: bpy.types.bpy_prop_collection, name: str, shape: tuple[int, ...], dtype: type
) -> NDArray[Any]:
    values: NDArray[Any] = np.empty(shape, dtype)
    elements.foreach_get(name, values.ravel())
    return values
