"""Read objects, materials, lights and worlds as release 0.1 did. Any change invalidates its digests."""

import zlib
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import bpy

from ...shaders.graph.roles import Role, get_role
from ..scene.datablock_hash import DERIVED_KEY
from ..scene.geometry_hash import hash_column
from ..scene.image_hash import hash_packed_file
from ..scene.visibility import get_light_link_states

_read_visibility = attrgetter(
    *("visible_camera", "visible_diffuse", "visible_glossy", "visible_transmission", "visible_shadow"),
    *("visible_volume_scatter", "is_holdout", "is_shadow_catcher", "pass_index", "hide_render"),
)
_INTERFACE_STATE = ("show_expanded", "is_active", "execution_time", "node_tree", "animation_data")
_ATTRIBUTE_LAYOUTS = {
    "FLOAT": ("value", 1, "float32"),
    "INT": ("value", 1, "int32"),
    "BOOLEAN": ("value", 1, "bool"),
    "FLOAT2": ("vector", 2, "float32"),
    "FLOAT_VECTOR": ("vector", 3, "float32"),
    "FLOAT_COLOR": ("color", 4, "float32"),
    "BYTE_COLOR": ("color", 4, "float32"),
    "INT16_2D": ("value", 2, "int32"),
}


def hash_repr(value: object) -> str:
    return f"{zlib.crc32(repr(value).encode()):08x}"


def round_matrix(matrix: Iterable[Iterable[float]]) -> list[float]:
    return [round(value, 5) + 0.0 for row in matrix for value in row]


def _read_numbers(value: object) -> list[float] | None:
    if isinstance(value, int | float):
        return [value]
    return value.to_list() if hasattr(value, "to_list") else None


def _read_light_links(collection: bpy.types.Collection) -> list[tuple[str, str]]:
    return sorted((obj.name_full, state) for obj, state in get_light_link_states(collection).items())


class LegacyReader:
    def __init__(
        self,
        depsgraph: bpy.types.Depsgraph,
        ignored_roles: Collection[Role],
        get_extra_values: Callable[[bpy.types.Object], object],
        frame: int | None,
    ) -> None:
        self._depsgraph, self._ignored_roles, self._get_extra_values = (
            depsgraph,
            ignored_roles,
            get_extra_values,
        )
        self._frame = frame
        self._digests: dict[int, str] = {}
        self._objects: dict[tuple[bpy.types.ID, bpy.types.ID], str] = {}
        self.materials: dict[str, str | None] = {}

    def hash_object(self, obj: bpy.types.Object) -> str:
        if (key := (obj.original, obj.data)) not in self._objects:
            materials = [slot.material for slot in obj.material_slots]
            for material in filter(None, materials):
                self.materials[material.name_full] = self.hash_shader(material)
            has_render_only_modifier = any(
                modifier.show_render and not modifier.show_viewport for modifier in obj.modifiers
            )
            self._objects[key] = hash_repr(
                (
                    self.read_settings(obj),
                    [material and material.name_full for material in materials],
                    [self._read_struct(modifier) for modifier in obj.modifiers],
                    self._hash_once(obj.data, lambda data: self._read_data(data, obj)),
                    self._frame if has_render_only_modifier or obj.particle_systems else None,
                )
            )
        return self._objects[key]

    def read_settings(self, obj: bpy.types.Object) -> object:
        linking = obj.original.light_linking
        return (
            _read_visibility(obj),
            obj.color[:],
            sorted((key, numbers) for key, value in obj.items() if (numbers := _read_numbers(value))),
            [
                self._hash_once(owner, _read_light_links)
                for owner in (linking.receiver_collection, linking.blocker_collection)
            ],
            self._get_extra_values(obj.original),
        )

    def read_hidden_object(self, obj: bpy.types.Object) -> object:
        evaluated = obj.evaluated_get(self._depsgraph)
        may_instance = obj.is_instancer or any(
            modifier.type == "NODES" and not get_role(modifier.node_group) for modifier in obj.modifiers
        )
        if evaluated.is_evaluated and not (evaluated.hide_viewport or may_instance):
            return round_matrix(evaluated.matrix_world), self.hash_object(evaluated)
        may_move = (
            obj.animation_data or obj.parent or obj.constraints or obj.modifiers or obj.instance_collection
        )
        return round_matrix(obj.matrix_basis), self.hash_object(obj), self._frame if may_move else None

    def hash_shader(self, owner: bpy.types.ID | None) -> Any:
        return self._hash_once(
            owner, lambda owner: (self._read_struct(owner), self._hash_once(owner.node_tree, self._read_tree))
        )

    def _hash_once(
        self, datablock: bpy.types.ID | None, read: Callable[[bpy.types.ID], object]
    ) -> str | None:
        if datablock is None:
            return None
        key = datablock.as_pointer()
        if key not in self._digests:
            self._digests[key] = hash_repr(read(datablock))
        return self._digests[key]

    def _read_data(self, data: bpy.types.ID, obj: bpy.types.Object) -> object:
        if isinstance(data, bpy.types.Light):
            return self.hash_shader(data)
        if isinstance(data, bpy.types.Mesh | bpy.types.PointCloud | bpy.types.Curves):
            return sorted(map(_hash_attribute, _list_stable_attributes(data, obj)))
        if isinstance(data, bpy.types.Curve | bpy.types.MetaBall | bpy.types.LightProbe):
            return self._read_struct(data)  # Curves and metaballs are also listed as meshes.
        return self._frame

    def _read_tree(self, tree: bpy.types.NodeTree) -> object:
        if tree.get(DERIVED_KEY) or get_role(tree) in self._ignored_roles:
            return None
        nodes = [
            (
                node.name,
                node.mute,
                self._read_struct(node),
                self._hash_once(getattr(node, "node_tree", None), self._read_tree),
                node.type == "ATTRIBUTE" and self._read_scene_property(node),
                [
                    self._read_value(getattr(socket, "default_value", None))
                    for socket in (*node.inputs, *node.outputs)
                ],
            )
            for node in tree.nodes
        ]
        links = [
            (link.from_node.name, link.from_socket.identifier, link.to_node.name, link.to_socket.identifier)
            for link in tree.links
            if not link.is_muted
        ]
        return sorted(nodes, key=lambda node: node[0]), sorted(links)

    def _read_scene_property(self, node: bpy.types.Node) -> object:
        owners = (self._depsgraph.view_layer_eval, self._depsgraph.scene_eval)
        return node.attribute_type == "VIEW_LAYER" and [
            _read_numbers(owner.get(node.attribute_name)) for owner in owners
        ]

    def _read_image(self, image: bpy.types.Image) -> object:
        if image.get(DERIVED_KEY):
            return None
        if image.source in ("SEQUENCE", "MOVIE"):
            return image.name_full, self._frame
        file = Path(bpy.path.abspath(image.filepath, library=image.library))
        if packed := image.packed_file:
            content = packed.size if get_role(image) else hash_packed_file(packed, image)
        else:
            content = _compute_file_crc(file, file.stat().st_mtime_ns) if file.is_file() else 0
        generated = image.generated_type, image.generated_color[:]
        return image.name_full, content, image.colorspace_settings.name, image.alpha_mode, generated

    def _read_struct(self, struct: bpy.types.bpy_struct, depth: int = 0) -> list[object]:
        return [
            self._read_value(getattr(struct, name), depth + 1) for name in _list_render_properties(struct)
        ]

    def _read_value(self, value: Any, depth: int = 0) -> object:
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, set):
            return sorted(value)
        if isinstance(value, bpy.types.Image):
            return self._hash_once(value.original, self._read_image)
        if isinstance(value, bpy.types.Object):
            return round_matrix(value.matrix_world)
        if isinstance(value, bpy.types.ID):
            return value.name_full
        if depth > 5:  # Deep enough for the points of a curve mapping.
            return None
        if isinstance(value, bpy.types.bpy_struct):
            return self._read_struct(value, depth)
        return [self._read_value(element, depth) for element in value]


@lru_cache(maxsize=4096)
def _compute_file_crc(file: Path, mtime_ns: int) -> int:
    return zlib.crc32(file.read_bytes())


def _list_stable_attributes(data: bpy.types.ID, obj: bpy.types.Object) -> list[bpy.types.Attribute]:
    attributes = [
        attribute
        for attribute in data.attributes
        if attribute.name[0] != "." or attribute.name == ".corner_vert"
    ]
    if not any(modifier.type == "BEVEL" for modifier in obj.modifiers):
        return attributes
    # A bevel rounds its UVs differently on each evaluation, so the source UVs are hashed instead.
    uvs = [
        attribute
        for attribute in getattr(obj.original.data, "attributes", ())
        if attribute.data_type == "FLOAT2"
    ]
    return uvs + [attribute for attribute in attributes if attribute.data_type != "FLOAT2"]


def _hash_attribute(attribute: bpy.types.Attribute) -> tuple[str, int]:
    if attribute.data_type not in _ATTRIBUTE_LAYOUTS:
        return attribute.name, len(attribute.data)
    return attribute.name, hash_column(attribute.data, *_ATTRIBUTE_LAYOUTS[attribute.data_type])


_PROPERTY_NAMES: dict[type, list[str]] = {}


def _list_render_properties(struct: bpy.types.bpy_struct) -> list[str]:
    if type(struct) not in _PROPERTY_NAMES:
        base_type = next((base for base in (bpy.types.Node, bpy.types.ID) if isinstance(struct, base)), None)
        skipped_names = {
            "rna_type",
            "select",
            *_INTERFACE_STATE,
            *(base_type.bl_rna.properties.keys() if base_type else ()),
        }
        _PROPERTY_NAMES[type(struct)] = [
            prop.identifier
            for prop in struct.bl_rna.properties
            if prop.identifier not in skipped_names
            and not prop.is_runtime
            and not prop.identifier.startswith(
                ("texture_paint", "paint_", "preview_", "use_preview", "open_")
            )
            and (not prop.is_readonly or prop.type in ("POINTER", "COLLECTION"))
        ]
    return _PROPERTY_NAMES[type(struct)]
