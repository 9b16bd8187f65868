"""Store lightmap UVs on a mesh or in a modifier. Every change registers its inverse on `rollback`."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import bpy
import numpy as np

from ...shaders.graph.builder import iter_nested_nodes
from ...shaders.graph.roles import SCHEMA, get_role, set_role
from ...shaders.lightmap.lookup import ROLE as LOOKUP_ROLE
from ...shaders.lightmap.stored_uvs import ROLE, create_stored_uvs_group
from ..blender.cleanup import CleanupStack
from ..core.arrays import Floats
from ..errors import CubelightError
from ..scene.traversal import read_uvs

_MAX_UV_MAPS = 8
#: The custom properties that mark UVs as generated: at the user's request, or implicitly by a bake.
STAMP_KEY, BAKE_STAMP_KEY = "cubelight_lightmap_uvs", "cubelight_bake_uvs"
_MODIFIER_NAME = "Lightmap UVs"


@dataclass(frozen=True)
class LayoutStamp:
    """The parameters of a generated layout. Release 0.1 stored only `texel_count`."""

    texel_count: float
    size: tuple[int, int] | None = None
    island_count: int = 1
    #: The checksum of the level's occluders, if any chart was shrunk because it was hidden or distant.
    level_checksum: str = ""
    #: Whether the islands are the user's, and were only repacked.
    keeps_islands: bool = False

    def to_json(self) -> dict[str, float | str | list[int]]:
        return {
            "texels": float(self.texel_count),
            "size": list(self.size or ()),
            "islands": self.island_count,
            "level": self.level_checksum,
            "keeps_islands": self.keeps_islands,
        }

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        size = values.get("size")
        return cls(
            values["texels"],
            (size[0], size[1]) if size else None,
            values.get("islands", 1),
            values.get("level", ""),
            bool(values.get("keeps_islands")),
        )


def store_on_mesh(rollback: CleanupStack, mesh: bpy.types.Mesh, channel: int, uvs: Floats) -> None:
    """Add maps up to `channel`, or overwrite it. Get `channel` from `find_writable_channel`."""
    names = mesh.uv_layers.keys()
    if channel < len(names):
        rollback.callback(_write_uvs, mesh, names[channel], read_uvs(mesh, names[channel]))
        _write_uvs(mesh, names[channel], uvs)
        return
    placeholder_names, name = _generate_uv_map_names(names, channel)
    for placeholder_name in placeholder_names:  # Zero UVs, which is what textures read from a missing map.
        _add_uv_map(rollback, mesh, placeholder_name, np.zeros_like(uvs))
    _add_uv_map(rollback, mesh, name, uvs)


def write_layout_stamp(
    rollback: CleanupStack, storage: bpy.types.ID, key: str, channel: int, stamp: LayoutStamp
) -> None:
    """Mark the UVs of a mesh or node group as generated. An existing `STAMP_KEY` overrides `key`."""
    values: dict[str, object] = {"schema": SCHEMA, "checksum": "", **stamp.to_json()}
    if isinstance(storage, bpy.types.Mesh):
        name = storage.uv_layers[channel].name
        values |= {
            "checksum": f"{compute_uv_checksum(storage, name):08x}",
            "map": name,
            "point_checksum": _compute_point_checksum(read_uvs(storage, name)),
        }
    set_stamp_values(rollback, storage, STAMP_KEY if STAMP_KEY in storage else key, values)


def set_stamp_values(
    rollback: CleanupStack, storage: bpy.types.ID, key: str, values: Mapping[str, object]
) -> None:
    if key in storage:
        rollback.callback(storage.__setitem__, key, storage[key].to_dict())
    else:
        rollback.callback(storage.__delitem__, key)
    storage[key] = values


def read_layout_stamp(storage: bpy.types.ID, channel: int) -> LayoutStamp | None:
    """Return None unless the UVs in `channel` are generated, and unedited since."""
    if not (stamps := _get_stored_stamps(storage)):
        return None
    checksum = ""
    if isinstance(storage, bpy.types.Mesh):
        if channel >= len(storage.uv_layers):
            return None
        checksum = f"{compute_uv_checksum(storage, storage.uv_layers[channel].name):08x}"
    return next((LayoutStamp.from_json(stamp) for stamp in stamps if stamp["checksum"] == checksum), None)


@contextmanager
def keep_layout_stamps(mesh: bpy.types.Mesh) -> Iterator[None]:
    """Generated maps still count as unedited after the block, which may reorder the mesh's corners."""
    names = {f"{compute_uv_checksum(mesh, name):08x}": name for name in mesh.uv_layers.keys()}  # noqa: SIM118
    yield
    for key in (STAMP_KEY, BAKE_STAMP_KEY):
        if key in mesh and (name := names.get(mesh[key]["checksum"])):
            mesh[key]["checksum"] = f"{compute_uv_checksum(mesh, name):08x}"


def compute_uv_checksum(mesh: bpy.types.Mesh, name: str) -> int:
    return zlib.crc32(read_uvs(mesh, name).data)


def _compute_point_checksum(uvs: Floats) -> str:
    """Hash the distinct nonzero `uvs`, which triangulating and duplicating faces leave unchanged."""
    points = np.sort(np.ascontiguousarray(uvs, np.float32).view(np.uint64), axis=None)
    return f"{zlib.crc32(points[np.diff(points, prepend=np.uint64(0)) > 0].data):08x}"


def _get_stored_stamps(storage: bpy.types.ID) -> list[Mapping[str, Any]]:
    return [storage[key] for key in (STAMP_KEY, BAKE_STAMP_KEY) if key in storage]


def find_writable_channel(
    data: bpy.types.ID, names: list[str], channel: int, users: list[bpy.types.Object]
) -> int:
    """Return the channel for new lightmap UVs among the maps `names`, which come from `data`.

    That is `channel` if it is empty, or else a generated map that `users` do not read, or else a new one.
    Any other map is the user's: an engine may read it even if nothing in the .blend does.
    """
    if channel >= len(names):
        return channel
    if isinstance(data, bpy.types.Mesh):
        for index, name in enumerate(data.uv_layers.keys()):
            if (
                index
                and name in names
                and _is_generated(data, index)
                and not is_uv_map_referenced(data, index, users)
            ):
                return names.index(name)
    if len(names) >= _MAX_UV_MAPS:
        raise CubelightError(f"it has Blender's maximum of {_MAX_UV_MAPS} UV maps, so remove one")
    return len(names)


def _is_generated(mesh: bpy.types.Mesh, channel: int) -> bool:
    """Return whether the map is generated, and has either the same distinct UVs as then or only zeros."""
    if read_layout_stamp(mesh, channel):
        return True
    name = mesh.uv_layers[channel].name
    uvs = read_uvs(mesh, name)
    return any(
        not uvs.any() or stamp.get("point_checksum") == _compute_point_checksum(uvs)
        for stamp in _get_stored_stamps(mesh)
        if stamp.get("map") == name
    )


def get_uv_storage(obj: bpy.types.Object) -> bpy.types.ID:
    """Return the datablock that stores the lightmap UVs: the UV modifier's node group, else `obj.data`."""
    return next((modifier.node_group for modifier in get_uv_modifiers(obj) if modifier.show_render), obj.data)


def can_generate_instances(obj: bpy.types.Object) -> bool:
    """Return whether `obj` has a geometry nodes modifier that is not Cubelight's."""
    return any(modifier.type == "NODES" and not get_role(modifier.node_group) for modifier in obj.modifiers)


def is_uv_map_referenced(mesh: bpy.types.Mesh, channel: int, objects: list[bpy.types.Object]) -> bool:
    """Return whether a material or modifier of `objects` reads the UV map `channel`."""
    if channel >= len(mesh.uv_layers):
        return False
    layer = mesh.uv_layers[channel]
    return layer.active_render or layer.name in _collect_referenced_names(objects)


def _collect_referenced_names(objects: list[bpy.types.Object]) -> set[object]:
    """Return every name by which the materials and modifiers of `objects` may reference a UV map."""
    readers = [modifier for obj in objects for modifier in obj.modifiers]
    inputs: list[object] = [slot.material for obj in objects for slot in obj.material_slots]
    for modifier in readers:
        if modifier.type == "NODES" and not get_role(modifier.node_group):
            inputs += _get_modifier_inputs(modifier)
            for node in iter_nested_nodes(modifier.node_group):
                inputs.append(getattr(node, "material", None))
                inputs.append(getattr(node, "string", None))
                inputs += [
                    socket.default_value for socket in node.inputs if socket.type in ("STRING", "MATERIAL")
                ]
    for material in {value for value in inputs if isinstance(value, bpy.types.Material)}:
        # The Baked view reads the lightmap UVs too, but it is rebuilt when they change.
        readers += [
            node for node in iter_nested_nodes(material.node_tree) if get_role(node.id_data) != LOOKUP_ROLE
        ]
    keys = ("uv_map", "attribute_name", "uv_layer")
    names: set[object] = {value for value in inputs if isinstance(value, str)}
    return names | {getattr(reader, key, None) for reader in readers for key in keys}


def _get_modifier_inputs(modifier: bpy.types.NodesModifier) -> Iterable[object]:
    if "properties" not in modifier.bl_rna.properties:  # Before Blender 5.2.
        return modifier.values()
    inputs = modifier.properties.inputs if modifier.node_group else None
    sockets = (
        [getattr(inputs, rna_property.identifier) for rna_property in inputs.bl_rna.properties]
        if inputs
        else []
    )
    return [getattr(socket, key, None) for socket in sockets for key in ("value", "attribute_name")]


def get_uv_modifiers(obj: bpy.types.Object) -> list[bpy.types.Modifier]:
    return [
        modifier
        for modifier in obj.modifiers
        if modifier.type == "NODES" and get_role(modifier.node_group) == ROLE
    ]


def get_trailing_subdivision(obj: bpy.types.Object) -> list[bpy.types.Modifier]:
    """Return the trailing subdivision modifiers. UVs stored before them are valid at every level."""
    stack = [modifier for modifier in obj.modifiers if not get_role(getattr(modifier, "node_group", None))]
    modifier_types = [modifier.type for modifier in stack]
    if "SUBSURF" not in modifier_types:
        return []
    uv_preserving_types = ("SUBSURF", "WEIGHTED_NORMAL", "DISPLACE", "SMOOTH")
    start = max(
        (
            index + 1
            for index, modifier_type in enumerate(modifier_types)
            if modifier_type not in uv_preserving_types
        ),
        default=0,
    )
    return stack[start:]


def store_in_modifier(
    rollback: CleanupStack, obj: bpy.types.Object, names: list[str], channel: int, uvs: Floats
) -> bpy.types.Modifier:
    """Add a modifier that writes `uvs` to `channel`. `names` are the UV maps of its input mesh."""
    placeholder_names, name = _generate_uv_map_names(names, channel)
    return add_uv_modifier(
        rollback, obj, uvs, [*placeholder_names, names[channel] if channel < len(names) else name]
    )


def add_uv_modifier(
    rollback: CleanupStack, obj: bpy.types.Object, uvs: Floats, names: list[str]
) -> bpy.types.Modifier:
    """Add a modifier that writes `uvs` to the last of the maps `names`, and zeros to the others."""
    points = rollback.register_temporary(set_role(bpy.data.meshes.new(f"{obj.name} lightmap UVs"), ROLE))
    points.vertices.add(len(uvs))
    points.attributes["position"].data.foreach_set("vector", np.pad(uvs, ((0, 0), (0, 1))).ravel())
    table = rollback.register_temporary(set_role(bpy.data.objects.new(points.name, points), ROLE))
    group = rollback.register_temporary(create_stored_uvs_group(table, names[-1], names[:-1]))
    trailing_modifiers, active_modifier = get_trailing_subdivision(obj), obj.modifiers.active
    modifier = obj.modifiers.new(_MODIFIER_NAME, "NODES")
    if not modifier:
        raise CubelightError("its type does not support modifiers: convert it to a mesh")
    rollback.callback(obj.modifiers.remove, modifier)
    modifier.node_group, modifier.show_expanded = group, False
    if trailing_modifiers:
        obj.modifiers.move(obj.modifiers.find(modifier.name), obj.modifiers.find(trailing_modifiers[0].name))
    if active_modifier:
        obj.modifiers.active = active_modifier
    return modifier


def read_uv_modifier(modifier: bpy.types.Modifier) -> tuple[Floats, list[str]]:
    """Return the arguments with which `add_uv_modifier` created `modifier`."""
    nodes = modifier.node_group.nodes
    (points,) = (node.inputs["Object"].default_value.data for node in nodes if node.type == "OBJECT_INFO")
    positions = np.empty((len(points.vertices), 3), np.float32)
    points.attributes["position"].data.foreach_get("vector", positions.ravel())
    writers = [node for node in nodes if node.type == "STORE_NAMED_ATTRIBUTE"]
    return positions[:, :2], [node.inputs["Name"].default_value for node in writers]


def remove_replaced_modifiers(owners: Iterable[bpy.types.ID]) -> None:
    """Remove superseded UV modifiers. They are only disabled at first, as removal has no rollback."""
    for obj in owners:
        if isinstance(obj, bpy.types.Object):
            for modifier in get_uv_modifiers(obj):
                if not modifier.show_render:
                    remove_uv_modifier(obj, modifier)
            get_uv_modifiers(obj)[0].name = _MODIFIER_NAME


def remove_uv_modifier(obj: bpy.types.Object, modifier: bpy.types.Modifier) -> None:
    """Also remove its node group and table, unless a duplicate of `obj` still uses them."""
    group = modifier.node_group
    obj.modifiers.remove(modifier)
    if not group.users:
        tables = [node.inputs["Object"].default_value for node in group.nodes if node.type == "OBJECT_INFO"]
        table_datablocks = [
            datablock
            for table in tables
            if get_role(table) == ROLE and table.users == 1
            for datablock in (table, table.data)
        ]
        bpy.data.batch_remove([group, *table_datablocks])


def _generate_uv_map_names(names: list[str], channel: int) -> tuple[list[str], str]:
    """Return unused names for the missing maps before `channel`, and one for the lightmap UV map."""

    def list_unused_names(stem: str) -> list[str]:
        return [
            name for name in (stem, *(f"{stem}.{number:03}" for number in range(1, 17))) if name not in names
        ]

    return list_unused_names("UVMap")[: max(0, channel - len(names))], list_unused_names("Lightmap")[0]


def _add_uv_map(rollback: CleanupStack, mesh: bpy.types.Mesh, name: str, uvs: Floats) -> None:
    name = mesh.uv_layers.new(name=name, do_init=False).name
    rollback.callback(lambda: mesh.uv_layers.remove(mesh.uv_layers[name]))
    _write_uvs(mesh, name, uvs)


def _write_uvs(mesh: bpy.types.Mesh, name: str, uvs: Floats) -> None:
    mesh.attributes[name].data.foreach_set("vector", uvs.ravel())
    mesh.update_tag()
