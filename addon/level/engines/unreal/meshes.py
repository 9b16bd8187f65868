"""Group the level's nodes into static meshes, with their LODs and collision hulls."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from ...description import Level, Node
from .fbx import FbxNode
from .materials import MaterialLibrary
from .model import Geometry, Model
from .names import NameTable, sanitize_name
from .plan import Limitations, MeshAsset, Plan
from .space import Doubles, remove_shear, to_array

#: The script imports the file under this name, and Unreal prepends it to the name of each node.
_ASSET_PREFIX = "SM_"
_MAX_LOD_COUNT = 8
_COLLISION_NAME = re.compile(r"U(?:CX|BX|SP|CP)_(.+?)(?:\.\d+)?", re.IGNORECASE)


@dataclass
class _StaticMesh:
    #: Node indices. The first is the actor's.
    lods: list[int]
    hulls: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class MeshSet:
    fbx_nodes: list[FbxNode]
    #: By the index of each node that becomes an actor.
    asset_names: dict[int, str]


def add_meshes(
    plan: Plan, level: Level, model: Model, materials: MaterialLibrary, limitations: Limitations
) -> MeshSet:
    """With atlases, each actor has its own mesh, because its UVs address its own cell."""
    result, names = MeshSet([], {}), NameTable()
    shared_assets: dict[object, str] = {}
    pending_hulls: list[tuple[str, Doubles, Geometry]] = []
    for mesh in _group_nodes(level, model, limitations):
        index, node = mesh.lods[0], level.nodes[mesh.lods[0]]
        matrix = remove_shear(to_array(node.matrix))
        slot_names = [materials.get_slot_names(lod) for lod in mesh.lods]
        key: object = index
        is_plain = len(mesh.lods) == 1 and not mesh.hulls and "skin" not in model.nodes[index]
        if plan.unreal_bake and is_plain and _is_same_matrix(matrix, node):
            key = (model.nodes[index]["mesh"], *slot_names[0])
        if key not in shared_assets:
            name = names.allocate_name(sanitize_name(node.lod.group if node.lod else node.name, "Mesh"))
            parts = [
                FbxNode(name, matrix, _read_part(level, model, lod, matrix), slots)
                for lod, slots in zip(mesh.lods, slot_names, strict=True)
            ]
            if len(parts) > 1:
                parts = [
                    replace(part, name=names.allocate_name(f"{name}_LOD{number}"), matrix=np.eye(4))
                    for number, part in enumerate(parts)
                ]
            result.fbx_nodes.append(FbxNode(name, matrix, children=parts) if len(parts) > 1 else parts[0])
            pending_hulls += [
                (parts[0].name, matrix, _read_part(level, model, hull, matrix)) for hull in mesh.hulls
            ]
            shared_assets[key] = _ASSET_PREFIX + parts[0].name
            # The resolution is each component's, and only Unreal's own bake uses it.
            properties = {"light_map_coordinate_index": int(bool(node.lightmap))}
            screen_sizes = _compute_screen_sizes([level.nodes[lod] for lod in mesh.lods])
            plan.meshes.append(MeshAsset(shared_assets[key], properties, bool(mesh.hulls), screen_sizes))
        result.asset_names[index] = shared_assets[key]
    # Numbered last: Unreal would also give UCX_Wall_01 to a mesh named Wall_01.
    for name, matrix, geometry in pending_hulls:
        result.fbx_nodes.append(FbxNode("UCX_" + names.allocate_numbered_name(name), matrix, geometry))
    return result


def _group_nodes(level: Level, model: Model, limitations: Limitations) -> list[_StaticMesh]:
    groups: defaultdict[object, list[int]] = defaultdict(list)
    for index, node in enumerate(level.nodes):
        if node.kind == "MESH" and model.get_primitives(index):
            groups[(node.lod.group, node.back_of is None) if node.lod else index].append(index)
            if "skin" in model.nodes[index]:
                limitations.add_entry("Skinned meshes are static meshes in their current pose", node.name)
            if "targets" in model.get_primitives(index)[0]:
                limitations.add_entry("Shape keys are not applied", node.name)
    meshes = []
    for indices in groups.values():
        indices.sort(key=lambda index: lod.level if (lod := level.nodes[index].lod) else 0)
        meshes.append(_StaticMesh(indices[:_MAX_LOD_COUNT]))
        for index in indices[_MAX_LOD_COUNT:]:
            limitations.add_entry(f"A mesh has at most {_MAX_LOD_COUNT} LODs", level.nodes[index].name)
    by_index = {index: mesh for mesh in meshes for index in mesh.lods}
    by_name = {lod.group: mesh for mesh in reversed(meshes) if (lod := level.nodes[mesh.lods[0]].lod)}
    by_name |= {level.nodes[index].name: mesh for index, mesh in by_index.items()}
    for index, node in enumerate(level.nodes):
        if node.kind != "COLLISION" or not model.get_primitives(index):
            continue
        match = _COLLISION_NAME.fullmatch(node.name)
        owner_names = (node.name[4:], match[1], re.sub(r"_\d+$", "", match[1])) if match else ()
        owner = next(filter(None, map(by_name.get, owner_names)), None)
        owner = owner or (None if node.parent is None else by_index.get(node.parent))
        if node.collision_shape == "TRIANGLES":
            meshes.append(_StaticMesh([index]))
        elif owner:
            owner.hulls.append(index)
        else:
            meshes.append(_StaticMesh([index], [index]))
    return meshes


def _read_part(level: Level, model: Model, index: int, actor_matrix: Doubles) -> Geometry:
    """Return the geometry of node `index` in its actor's space, with UV set 1 in the atlas."""
    node, geometry = level.nodes[index], model.read_geometry(index)
    if cell := node.lightmap:
        geometry.uvs[:, 1] = geometry.uvs[:, 1] * cell.scale + cell.offset
    if _is_same_matrix(actor_matrix, node):
        return geometry
    return geometry.apply_matrix(np.linalg.pinv(actor_matrix) @ to_array(node.matrix))


def _is_same_matrix(matrix: Doubles, node: Node) -> bool:
    return bool(np.abs(matrix - to_array(node.matrix)).max() <= 1e-5 * np.abs(matrix[:3, :3]).max())


def _compute_screen_sizes(lods: list[Node]) -> list[float]:
    """A screen size is the bounding sphere's diameter over the frame's width, here at Unreal's 90° view."""
    bounds = lods[0].bounds
    radius = math.dist(bounds.minimum, bounds.maximum) / 2 if bounds else 1.0
    # At 16:9, Unreal scales by the larger of the two projection factors.
    sizes = [16 / 9 * radius / max(node.lod.distance, 1e-3) for node in lods[1:] if node.lod]
    return [max([1.0, *(2 * size for size in sizes)]), *sizes]
