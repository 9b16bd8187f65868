"""Hash objects and collections as a render evaluates them, without evaluating a render."""

from collections.abc import Callable, Collection, Iterator
from functools import cached_property

import bpy

from ...shaders.graph.animation import get_animated_paths
from ...shaders.graph.roles import Role
from ..core.hashing import hash_json
from .datablock_hash import DatablockHasher, has_animated_path
from .geometry_hash import (
    hash_column,
    hash_edges,
    hash_geometry,
    hash_matrices,
    hash_vertex_weights,
    read_column,
)
from .motion import has_time_input
from .viewport import collect_viewport_objects, has_render_detail, is_modifier_render_equivalent
from .visibility import get_light_link_states

_ATTRIBUTE_GEOMETRY = (bpy.types.Mesh, bpy.types.Curves, bpy.types.PointCloud)
#: Objects of these types render only through their instances.
INVISIBLE_TYPES = {"CAMERA", "EMPTY", "ARMATURE", "LATTICE", "SPEAKER"}
_NO_NAMES = frozenset[str]()


class ObjectHasher(DatablockHasher):
    """Where the viewport's geometry is not the render's, the inputs of the render's are hashed too."""

    def __init__(
        self,
        depsgraph: bpy.types.Depsgraph,
        bypassed_roles: Collection[Role] = (),
        is_included: Callable[[bpy.types.Object], bool] = lambda obj: True,
        get_extra_values: Callable[[bpy.types.Object], object] = lambda obj: None,
    ) -> None:
        super().__init__(depsgraph, bypassed_roles)
        #: The objects that were reached and that have instances.
        self.instancers: list[bpy.types.Object] = []
        self._is_included, self._get_extra_values = is_included, get_extra_values
        self._viewport_objects = collect_viewport_objects(depsgraph)
        self._object_digests: dict[bpy.types.Object, str | None] = {}
        self._is_simplified = depsgraph.scene.render.use_simplify

    def may_render(self, obj: bpy.types.Object) -> bool:
        """Return whether `obj`, an original in a rendered collection, can be in the render."""
        if obj.type in INVISIBLE_TYPES and obj.instance_type == "NONE" and not obj.modifiers:
            return False
        if obj in self._viewport_objects:
            is_hidden = obj.evaluated_get(self.depsgraph).hide_render
        else:
            is_hidden = obj.hide_render and "hide_render" not in get_animated_paths(obj)
        return not is_hidden and self._is_included(obj)

    def hash_object(self, original: bpy.types.Object) -> str | None:
        """Return the cached digest of `original`. Inlines `hash_once`, which is too slow per object."""
        digests = self._object_digests
        if original not in digests:
            digests[original] = None
            digests[original] = hash_json(self._read_object(original))
        return digests[original]

    def hash_reference(self, datablock: bpy.types.ID) -> object:
        original = datablock.original
        if isinstance(original, bpy.types.Object):
            return self.hash_object(original)
        if isinstance(original, bpy.types.Collection):
            return self._hash_collection(original, is_instanced=False)
        if isinstance(original, _ATTRIBUTE_GEOMETRY):
            return self._hash_data(original.evaluated_get(self.depsgraph))
        return super().hash_reference(datablock)

    def read_instance(self, instance: bpy.types.Object) -> list[object]:
        """Return the geometry and materials of an object from `object_instances`."""
        geometry = self._read_evaluated_geometry(instance)
        return [self.hash_reference(instance), geometry, self._read_materials(instance, is_evaluated=True)]

    def _read_object(self, original: bpy.types.Object) -> list[object]:
        is_evaluated = original in self._viewport_objects
        obj = original.evaluated_get(self.depsgraph) if is_evaluated else original
        linking = original.light_linking
        collections = linking.receiver_collection, linking.blocker_collection
        values = [
            original.name_full,
            self.read_struct(obj if original.animation_data else original),
            hash_matrices(obj.matrix_world) if is_evaluated else self.read_transform_inputs(original),
            self._read_materials(obj, is_evaluated=is_evaluated),
            list(map(self._hash_light_links, collections)) if any(collections) else None,
            self._get_extra_values(original),
            self._read_data(obj, is_evaluated=is_evaluated),
        ]
        instance_type = obj.instance_type
        if instance_type == "COLLECTION" and obj.instance_collection:
            values.append(self._hash_collection(original.instance_collection, is_instanced=True))
        elif instance_type != "NONE":
            values += map(self.hash_object, self._children.get(original, ()))
        if instance_type != "NONE" or (obj.modifiers and has_procedural_instances(obj)):
            self.instancers.append(original)
        return values

    def read_transform_inputs(self, obj: bpy.types.Object) -> list[object]:
        """Return what determines the world matrix of `obj`, for an object that is not evaluated."""
        return [
            hash_matrices(obj.matrix_basis),
            obj.parent
            and [
                self.hash_reference(obj.parent),
                hash_matrices(obj.matrix_parent_inverse),
                (obj.parent_type, obj.parent_bone, obj.parent_vertices[:]),
            ],
            self.read_value(obj.constraints),
            self.read_value(obj.pose),
            self.read_animation(obj),
        ]

    def _read_materials(self, obj: bpy.types.Object, *, is_evaluated: bool) -> list[object]:
        names, attribute_names = [], _NO_NAMES
        for slot in obj.material_slots.values():
            name, used_names = self.register_material(slot.material, is_evaluated=is_evaluated)
            names.append(name)
            attribute_names |= used_names
        if obj.type == "LIGHT":
            attribute_names |= self.hash_shader(obj.data, is_evaluated=is_evaluated).attribute_names
        attributes = attribute_names and [
            (name, self.read_attribute(obj.original, name), self.read_attribute(obj.original.data, name))
            for name in sorted(attribute_names)
        ]
        return [names if any(names) else None, attributes or None]  # An empty slot renders like no slot.

    def _read_data(self, obj: bpy.types.Object, *, is_evaluated: bool) -> list[object]:
        if is_evaluated and obj.type == "MESH" and not obj.modifiers and not (mesh := obj.data).is_editmode:
            return [self._hash_data(mesh)]
        if obj.type == "LIGHT":
            return [self.hash_shader(obj.data, is_evaluated=is_evaluated).digest]
        if obj.type == "ARMATURE" and is_evaluated:
            poses = read_column(obj.pose.bones, "matrix", 16, "float32")
            return [hash_matrices(poses), hash_column(obj.data.bones, "matrix_local", 16, "float32")]
        has_geometry = is_evaluated and isinstance(obj.data, _ATTRIBUTE_GEOMETRY)
        values: list[object] = [self._read_evaluated_geometry(obj) if has_geometry else None]
        if hasattr(obj.data, "layers"):  # Grease Pencil has effects, and a drawing per frame.
            values += [self.read_value(obj.shader_effects), self.frame]
        if has_geometry and not obj.modifiers:
            return values
        owner = obj if has_animated_path(obj.original, "modifiers[") else obj.original
        modifiers = [modifier for modifier in owner.modifiers if modifier.show_render or not is_evaluated]
        values += map(self._read_modifier, modifiers)
        is_listed = self._viewport_objects.get(obj.original) or not has_procedural_instances(obj)
        runs_in_viewport = (
            has_geometry
            and is_listed
            and all(is_modifier_render_equivalent(obj, modifier) for modifier in obj.modifiers)
        )
        has_detail = not self._is_simplified and all(map(has_render_detail, modifiers))
        # Geometry nodes can turn the source into instance attributes, which Python cannot read.
        if obj.data and not (runs_in_viewport and has_detail and not has_procedural_instances(obj)):
            values.append(self._read_source_data(obj.original, is_evaluated=is_evaluated))
        if not runs_in_viewport:
            values += self._read_modifier_inputs(obj.original)
        if not (runs_in_viewport and has_detail) and has_time_input(obj):
            values.append(self.frame)
            if obj.particle_systems or not runs_in_viewport:
                values.append(self.hash_once("physics", self._read_physics))
        for modifier in modifiers:
            if modifier.type == "MULTIRES" and self._has_unreadable_multires_level(modifier, has_geometry):
                self.unverifiable_labels.add(f"Multires of {obj.original.name_full}")
        return values

    def _has_unreadable_multires_level(
        self, modifier: bpy.types.MultiresModifier, is_evaluated: bool
    ) -> bool:
        viewport_level = modifier.levels if is_evaluated and modifier.show_viewport else 0
        if self._is_simplified:
            viewport_level = min(viewport_level, self.depsgraph.scene.render.simplify_subdivision)
        return modifier.show_render and viewport_level < modifier.render_levels

    def _read_evaluated_geometry(self, obj: bpy.types.Object) -> object:
        if not isinstance(obj.data, _ATTRIBUTE_GEOMETRY):
            return None
        if getattr(obj.data, "is_editmode", False):
            try:
                return self.hash_once((obj.data, "edit"), lambda: self._read_geometry(obj.to_mesh(), True))
            finally:
                obj.to_mesh_clear()
        if any(modifier.type == "BEVEL" for modifier in obj.modifiers):
            # A bevel rounds its UVs differently on each evaluation, so the source UVs are hashed instead.
            source = self._read_source_data(obj.original, is_evaluated=True)
            return self._hash_data(obj.data, include_uvs=False), source
        return self._hash_data(obj.data)

    def _hash_data(self, geometry: bpy.types.ID, *, include_uvs: bool = True) -> str | None:
        key = geometry, include_uvs, "geometry"
        return self._digests.get(key) or self.hash_once(
            key, lambda: self._read_geometry(geometry, include_uvs)
        )

    def _read_geometry(self, geometry: bpy.types.ID, include_uvs: bool) -> list[object]:
        return [self.read_struct(geometry), hash_geometry(geometry, include_uvs=include_uvs)]

    def _read_source_data(self, original: bpy.types.Object, *, is_evaluated: bool) -> object:
        """Return the data of `original` before its modifiers."""
        data = original.data

        def read_values() -> list[object]:
            if getattr(data, "is_editmode", False) and isinstance(data, bpy.types.Mesh):
                return []  # Its arrays are outdated or empty.
            shape_keys = getattr(data, "shape_keys", None)
            return [
                self.read_datablock(data, is_evaluated=is_evaluated),
                isinstance(data, _ATTRIBUTE_GEOMETRY) and self.hash_reference(data),
                isinstance(data, bpy.types.Mesh) and hash_edges(data),
                shape_keys and self.read_datablock(shape_keys, is_evaluated=is_evaluated),
            ]

        return self.hash_once((data, "source", is_evaluated), read_values)

    def _read_modifier(self, modifier: bpy.types.Modifier) -> list[object]:
        values = [modifier.type, self.read_struct(modifier)]
        if modifier.type == "NODES":
            values += [(name, self.read_value(value)) for name, value in _list_group_inputs(modifier)]
        return values

    def _read_modifier_inputs(self, original: bpy.types.Object) -> Iterator[object]:
        """Yield the data that only modifiers read."""
        data = original.data
        if original.vertex_groups and original.type in ("MESH", "LATTICE"):
            points = data.vertices if original.type == "MESH" else data.points
            yield original.vertex_groups.keys()
            yield self.hash_once((data, "weights"), lambda: hash_vertex_weights(points))
        for layer in getattr(data, "skin_vertices", ()):
            yield self.read_value(layer.data)
        for system in original.particle_systems:
            if system.is_edited:
                yield [hash_column(hair.hair_keys, "co_local", 3, "float32") for hair in system.particles]

    def _read_physics(self) -> list[object]:
        scene = self.depsgraph.scene
        effectors = [
            (self.hash_reference(obj), self.read_value(obj.field), self.read_value(obj.collision))
            for obj in scene.objects
            if (obj.field and obj.field.type != "NONE")
            or any(modifier.type in ("COLLISION", "FLUID", "DYNAMIC_PAINT") for modifier in obj.modifiers)
        ]
        return [scene.use_gravity, scene.gravity[:], scene.render.fps, scene.render.fps_base, effectors]

    def _hash_collection(self, collection: bpy.types.Collection, *, is_instanced: bool) -> str | None:
        """A modifier reads every member of a collection, and an instance only those that render."""

        def read_values() -> list[object]:
            if is_instanced and collection.hide_render:
                return []
            objects = filter(self.may_render, collection.objects) if is_instanced else collection.objects
            return [
                (collection.instance_offset[:], collection.hide_render),
                list(map(self.hash_reference, objects)),
                [self._hash_collection(child, is_instanced=is_instanced) for child in collection.children],
            ]

        return self.hash_once((collection, is_instanced), read_values)

    def _hash_light_links(self, collection: bpy.types.Collection | None) -> str | None:
        return collection and self.hash_once(
            (collection, "links"),
            lambda: sorted(
                (obj.name_full, state) for obj, state in get_light_link_states(collection).items()
            ),
        )

    @cached_property
    def _children(self) -> dict[bpy.types.Object, list[bpy.types.Object]]:
        """`Object.children` scans all objects on each access."""
        children: dict[bpy.types.Object, list[bpy.types.Object]] = {}
        for obj in bpy.data.objects:
            if obj.parent and self._is_included(obj):
                children.setdefault(obj.parent, []).append(obj)
        return children


def has_procedural_instances(obj: bpy.types.Object) -> bool:
    """Return whether `obj` may have instances that only `object_instances` lists."""
    return obj.instance_type in ("VERTS", "FACES") or any(
        modifier.type in ("NODES", "PARTICLE_SYSTEM") for modifier in obj.modifiers
    )


def _list_group_inputs(modifier: bpy.types.NodesModifier) -> Iterator[tuple[str, object]]:
    """Yield the input values and output attribute names of a Geometry Nodes modifier."""
    if not hasattr(modifier, "properties"):  # Older versions of Blender use custom properties.
        yield from sorted(modifier.items(), key=lambda entry: entry[0])
        return
    for direction in ("inputs", "outputs"):
        sockets = getattr(modifier.properties, direction, None)
        for socket_name in _list_runtime_names(sockets):
            socket = getattr(sockets, socket_name)
            yield from (
                (f"{socket_name}.{name}", getattr(socket, name)) for name in _list_runtime_names(socket)
            )


def _list_runtime_names(struct: bpy.types.bpy_struct | None) -> list[str]:
    return [prop.identifier for prop in struct.bl_rna.properties if prop.is_runtime] if struct else []
