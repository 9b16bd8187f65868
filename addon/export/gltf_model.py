"""Build the glTF document of many nodes in linear time.

Blender's exporter takes quadratic time, so it gets only skins, cameras, vertex colors, and enough meshes to
cover every material. The other meshes and nodes are appended here.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import bpy
import numpy as np

from ..core.arrays import find_unique_rows
from ..materials.slots import read_face_slot_indices
from ..scene.traversal import read_mesh_geometry, read_uvs
from .datablocks import get_user_properties
from .glb import GltfDocument, read_glb
from .gltf_buffer import add_accessor
from .model import ModelNode, write_model


@dataclass(frozen=True)
class GltfModel:
    document: GltfDocument
    binary: bytearray
    #: For each material of `document`: the one that it was made from.
    materials: list[bpy.types.Material | None]


def build_gltf_model(nodes: Sequence[ModelNode], scene: bpy.types.Scene, scratch_path: Path) -> GltfModel:
    """Return a document with a node of the same name for each of `nodes`, and the joints of armatures.

    The caller sets all transforms and the hierarchy. A node without data is an empty; none may be a light.
    """
    get_used_slots = cache(
        lambda mesh, slot_count: np.unique(read_face_slot_indices(mesh, slot_count)).tolist()
    )

    def get_material_keys(node: ModelNode) -> dict[int, Hashable]:
        """By used slot. The exporter writes a material once for each arrangement of UV maps."""
        variants, uv_maps = node.material_variants, _describe_uv_maps(node.data)
        return {slot: (variants[slot], uv_maps) for slot in get_used_slots(node.data, len(variants))}

    def get_mesh_key(node: ModelNode) -> Hashable:
        return node.data, tuple(node.material_variants), node.armature_name and node.name

    mesh_nodes = {get_mesh_key(node): node for node in nodes if isinstance(node.data, bpy.types.Mesh)}
    material_keys = {key: get_material_keys(node) for key, node in mesh_nodes.items()}
    delegated = [node for node in nodes if node.data and not isinstance(node.data, bpy.types.Mesh)]
    covered_keys: set[Hashable] = set()
    for key, node in sorted(mesh_nodes.items(), key=lambda item: len(item[1].data.loops)):
        if node.armature_name or node.data.color_attributes:
            delegated.append(node)
        elif not covered_keys.issuperset(material_keys[key].values()):
            delegated.append(node)
            covered_keys.update(material_keys[key].values())
    written = write_model(
        scratch_path, [replace(node, matrix=np.eye(4), properties={}) for node in delegated], scene, 1.0
    )
    document, data = read_glb(scratch_path)
    variants = [written.variants[entry["name"]] for entry in document.get("materials", ())]
    model = GltfModel(document, bytearray(data), [material for material, _ in variants])

    entries, mesh_indices = index_nodes_by_name(document), {}
    material_indices: dict[Hashable, int] = {}
    for key, node in mesh_nodes.items():
        if node.name in entries and (index := document["nodes"][entries[node.name]].get("mesh")) is not None:
            mesh_indices[key] = index
            for primitive in () if node.data.color_attributes else document["meshes"][index]["primitives"]:
                material_indices[variants[primitive["material"]], _describe_uv_maps(node.data)] = primitive[
                    "material"
                ]
    for key, node in mesh_nodes.items():
        if key not in mesh_indices and material_keys[key]:
            materials = {
                slot: material_indices[material_key] for slot, material_key in material_keys[key].items()
            }
            mesh_indices[key] = _add_mesh(model, node.data, len(node.material_variants), materials)
    for node in nodes:
        if node.name not in entries:
            entries[node.name] = len(document.setdefault("nodes", []))
            document["nodes"].append({"name": node.name})
        entry = document["nodes"][entries[node.name]]
        entry |= _format_extras(node.properties)
        if (
            isinstance(node.data, bpy.types.Mesh)
            and (index := mesh_indices.get(get_mesh_key(node))) is not None
        ):
            entry["mesh"] = index
    return model


def index_nodes_by_name(document: GltfDocument) -> dict[str, int]:
    """Leaves out the joints, whose names are unique only in their armature."""
    joints = {joint for skin in document.get("skins", ()) for joint in skin["joints"]}
    return {
        entry["name"]: index for index, entry in enumerate(document.get("nodes", ())) if index not in joints
    }


def _describe_uv_maps(mesh: bpy.types.Mesh) -> Hashable:
    return tuple((layer.name, layer.active_render) for layer in mesh.uv_layers)


def _add_mesh(model: GltfModel, mesh: bpy.types.Mesh, slot_count: int, materials: Mapping[int, int]) -> int:
    """Append `mesh`, and return its index. `materials` has the material index of each used slot."""
    geometry = read_mesh_geometry(mesh, len(mesh.uv_layers), include_shading=True)
    assert geometry
    assert geometry.corner_normals is not None
    normals = np.nan_to_num(geometry.corner_normals).round(4)
    normals[~normals.any(axis=1), 2] = 1
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    uv_maps = [read_uvs(mesh, name) for name in geometry.uv_names]
    corners = np.hstack(
        [
            geometry.positions[:, (0, 2, 1)].take(geometry.corner_vertices, axis=0),
            normals[:, (0, 2, 1)],
            *uv_maps,
        ]
    )
    corners[:, (2, 5)] *= -1
    corners[:, 7::2] = 1 - corners[:, 7::2]
    columns = {"POSITION": slice(0, 3), "NORMAL": slice(3, 6)} | {
        f"TEXCOORD_{index}": slice(6 + 2 * index, 8 + 2 * index) for index in range(len(uv_maps))
    }
    triangle_slots, primitives = read_face_slot_indices(mesh, slot_count)[geometry.triangle_faces], []
    for slot, material in materials.items():
        slot_corners = corners.take(geometry.triangle_corners[triangle_slots == slot].ravel(), axis=0)
        first_indices, indices = find_unique_rows(slot_corners)
        vertices = slot_corners.take(first_indices, axis=0)
        attributes = {
            name: add_accessor(
                model.document, model.binary, vertices[:, column], "VERTICES", has_limits=name == "POSITION"
            )
            for name, column in columns.items()
        }
        index_type = "<u2" if len(vertices) < 2**16 - 1 else "<u4"
        accessor = add_accessor(
            model.document, model.binary, indices.astype(index_type).reshape(-1, 1), "INDICES"
        )
        primitives.append({"attributes": attributes, "indices": accessor, "material": material})
    model.document["meshes"].append(
        {"name": mesh.name, "primitives": primitives, **_format_extras(get_user_properties(mesh))}
    )
    return len(model.document["meshes"]) - 1


def _format_extras(properties: Mapping[str, object]) -> dict[str, object]:
    return {"extras": _convert_property(properties)} if properties else {}


def _convert_property(value: object) -> object:
    if isinstance(value, bpy.types.ID):
        return {"name": value.name, "type": type(value).__name__}
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if hasattr(value, "items"):
        return {key: _convert_property(member) for key, member in value.items()}
    is_sequence = hasattr(value, "__len__") and not isinstance(value, str)
    return list(map(_convert_property, value)) if is_sequence else value  # type: ignore[call-overload]
