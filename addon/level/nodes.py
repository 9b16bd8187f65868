"""Describe the nodes of an exported model."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from ...shaders.fog.groups import NO_FOG_KEY
from ..core.arrays import Floats
from ..export.glb import GltfDocument
from ..lightmap.metadata import AtlasTransform
from .description import Bounds, CollisionShape, LightmapCell, Lod, Node, ReflectionProbe
from .hierarchy import SourceNode
from .model import ExportedModel
from .space import compute_bounds, list_corners, to_matrix

_COLLISION_SHAPES: dict[str, CollisionShape] = {
    "^UBX_": "BOX",
    "^USP_": "SPHERE",
    "^UCP_": "CAPSULE",
    "^UCX_|convcolonly": "CONVEX",
}
#: Level 1 starts at this multiple of the bounds' diagonal, and each further level at twice the distance.
_LOD_DISTANCE_FACTOR = 8


def describe_nodes(model: ExportedModel) -> list[Node]:
    """Return the nodes without their `probe`."""
    nodes, lod_counts = [], Counter[tuple[str, int]]()
    meshes = [_read_mesh(model, mesh) for mesh in model.document.get("meshes", ())]
    for entry, exported in zip(model.document["nodes"], model.nodes, strict=True):
        source, matrix = exported.source, exported.matrix
        kind, mobility = (source.kind, source.mobility) if source else ("EMPTY", "MOVABLE")
        node = Node(entry["name"], kind, exported.parent, to_matrix(matrix), mobility)
        if source and source.instance and "mesh" in entry:
            materials, corners = meshes[entry["mesh"]]
            if source.armature:
                matrix = next(other.matrix for other in model.nodes if other.source is source.armature)
            bounds = compute_bounds(corners @ matrix[:3, :3].T + matrix[:3, 3])
            node = _describe_mesh(replace(node, materials=materials, bounds=bounds), source, lod_counts)
        nodes.append(node)
    return _assign_lod_distances(nodes)


def compute_level_bounds(nodes: list[Node]) -> Bounds:
    meshes = (node.bounds for node in nodes if node.bounds and node.kind == "MESH")
    return compute_bounds(np.array([(bounds.minimum, bounds.maximum) for bounds in meshes]).reshape(-1, 3))


def assign_probes(nodes: list[Node], probes: list[ReflectionProbe]) -> list[Node]:
    """Give each mesh the smallest probe whose box holds its center, else the nearest."""
    limits = [
        (node.bounds.minimum, node.bounds.maximum) if node.bounds else np.zeros((2, 3)) for node in nodes
    ]
    centers = np.array(limits).mean(axis=1)[:, None]
    sizes = np.array([probe.box.size for probe in probes])
    is_inside = (np.abs(centers - [probe.box.center for probe in probes]) <= sizes / 2 + 0.01).all(axis=2)
    distances = np.linalg.norm(centers - [probe.position for probe in probes], axis=2)
    volumes = np.where(is_inside, sizes.prod(axis=1).round(1), np.inf)
    indices = np.lexsort((distances, volumes))[:, 0].tolist()
    return [
        replace(node, probe=index) if node.kind == "MESH" else node
        for node, index in zip(nodes, indices, strict=True)
    ]


def _read_mesh(model: ExportedModel, mesh: GltfDocument) -> tuple[list[int], Floats]:
    """Return the material of each primitive of `mesh`, and the corners of its bounds."""
    primitives = mesh["primitives"]
    accessors = [model.document["accessors"][primitive["attributes"]["POSITION"]] for primitive in primitives]
    limits = np.array([accessor[key] for accessor in accessors for key in ("min", "max")])
    return [primitive["material"] for primitive in primitives], list_corners([limits.min(0), limits.max(0)])


def _describe_mesh(node: Node, source: SourceNode, lod_counts: Counter[tuple[str, int]]) -> Node:
    assert source.instance
    transform, role = source.instance.transform, source.instance.instance_group.bake_role
    objects = [source.object, *filter(None, [source.instancer])]
    is_drawn, lod = node.kind == "MESH", None
    if role.lod_group and not source.instance.back_of:
        group = f"{source.instancer.name} / {role.lod_group}" if source.instancer else role.lod_group
        lod_counts[group, role.lod_level] += 1
        number = lod_counts[group, role.lod_level]
        lod = Lod(group if number == 1 else f"{group} #{number}", role.lod_level, 0.0)
    shapes = (
        shape for pattern, shape in _COLLISION_SHAPES.items() if re.search(pattern, source.object.name, re.I)
    )
    return replace(
        node,
        lightmap=_describe_cell(transform) if transform else None,
        back_of=node.parent if source.instance.back_of else None,
        lod=lod,
        collision_shape=None if is_drawn else next(shapes, "TRIANGLES"),
        is_fogged=not any(obj.get(NO_FOG_KEY) for obj in objects),
        is_visible=is_drawn and all(obj.visible_camera for obj in objects),
        casts_shadow=is_drawn and all(obj.visible_shadow for obj in objects),
    )


def _describe_cell(transform: AtlasTransform) -> LightmapCell:
    (width, height), (left, top) = transform.scale, transform.gltf_offset
    return LightmapCell(transform.atlas, (width, height), (left, top), transform.resolution)


def _assign_lod_distances(nodes: list[Node]) -> list[Node]:
    """All levels of a group use the size of its largest, and back faces the level of their front."""
    diagonals: dict[str, float] = {}
    for node in nodes:
        if node.lod and node.bounds:
            diagonal = float(np.linalg.norm(np.subtract(node.bounds.maximum, node.bounds.minimum)))
            diagonals[node.lod.group] = max(diagonal, diagonals.get(node.lod.group, 0))

    def assign_distance(node: Node) -> Node:
        if not (lod := node.lod if node.back_of is None else nodes[node.back_of].lod):
            return node
        distance = _LOD_DISTANCE_FACTOR * diagonals[lod.group] * 2.0 ** (min(lod.level, 32) - 1)
        return replace(node, lod=replace(lod, distance=distance if lod.level else 0.0))

    return list(map(assign_distance, nodes))
