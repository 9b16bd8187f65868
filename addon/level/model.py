"""Write the model of a level. Its nodes are built flat, and get their transforms afterwards."""

from dataclasses import dataclass, replace
from pathlib import Path

import bpy
import numpy as np
from mathutils import Matrix

from ..blender.cleanup import CleanupStack
from ..core.arrays import Floats
from ..export.glb import GltfDocument, write_glb
from ..export.gltf_model import build_gltf_model, index_nodes_by_name
from ..export.texture_baking import replace_unportable_materials
from ..export.transforms import add_animation, remove_shear, set_hierarchy
from ..jobs import Job, Step, scale_progress
from ..lightmap.model import add_lightmap_extras, split_back_faces
from .animation import Motion
from .hierarchy import SourceHierarchy, SourceNode, UniqueNames
from .space import AXES_4X4, LevelSpace

ANIMATION_NAME = "Scene"


@dataclass
class ExportedNode:
    #: None for a bone.
    source: SourceNode | None
    parent: int | None
    #: To world space, in the axes and units of the description.
    matrix: Floats
    #: `matrix` for each frame, if it changes.
    track: Floats | None = None


@dataclass(frozen=True)
class ExportedModel:
    document: GltfDocument
    #: For each node of `document`.
    nodes: list[ExportedNode]
    #: For each material of `document`: the scene's, with its effects.
    materials: list[bpy.types.Material | None]
    warnings: list[str]


def write_level_model(
    cleanup: CleanupStack,
    scene: bpy.types.Scene,
    hierarchy: SourceHierarchy,
    motion: Motion,
    path: Path,
    texture_density: float,
) -> Job[ExportedModel]:
    space = LevelSpace(hierarchy.scene_geometry.meters_per_unit)
    mesh_nodes = [node for node in hierarchy.nodes if node.instance]
    baking = replace_unportable_materials(
        cleanup,
        scene,
        [node.model_node for node in mesh_nodes if node.kind == "MESH"],
        texture_density * space.meters_per_unit,
    )
    originals, warnings = yield from scale_progress(baking, 0, 0.5)
    yield Step("Writing the model", 0.5)
    sources = [*hierarchy.nodes, *_split_back_nodes(cleanup, mesh_nodes)]
    matrices = _compute_matrices(cleanup, sources, space)
    model_nodes = [
        replace(
            add_lightmap_extras(replace(node.instance, node=node.model_node))
            if node.instance
            else node.model_node,
            armature_name=node.armature.model_node.name if node.armature else None,
        )
        for node in sources
    ]
    model = build_gltf_model(model_nodes, scene, path)
    document, materials = model.document, model.materials
    nodes = _match_nodes(document, dict(zip(sources, matrices, strict=True)), hierarchy, motion, space)
    set_hierarchy(document, np.array([node.matrix for node in nodes]), [node.parent for node in nodes])
    add_animation(document, model.binary, ANIMATION_NAME, motion.times, _compute_local_tracks(nodes))
    _scale_cameras(document, space.meters_per_unit)
    names = UniqueNames(entry["name"] for entry in document.get("materials", ()))
    for entry, material in zip(document.get("materials", ()), materials, strict=True):
        if material in originals:
            entry["name"] = names.reserve_name(originals[material].name)
    write_glb(path, document, model.binary)
    materials = [originals.get(material, material) for material in materials]
    return ExportedModel(document, nodes, materials, warnings)


def _split_back_nodes(cleanup: CleanupStack, nodes: list[SourceNode]) -> list[SourceNode]:
    """Reduce each of `nodes` to its front faces, and return the new nodes of the back faces."""
    nodes_by_name, back_nodes = {node.model_node.name: node for node in nodes}, []
    for instance in split_back_faces(cleanup, [node.instance for node in nodes if node.instance]):
        node = nodes_by_name[instance.back_of or instance.node.name]
        if instance.back_of:
            back_nodes.append(
                replace(node, model_node=instance.node, instance=instance, parent=node, parent_bone="")
            )
        else:
            node.model_node = instance.node
    return back_nodes


def _convert_matrices(node: SourceNode, matrices: Floats, space: LevelSpace) -> Floats:
    return space.convert_poses(matrices) if node.kind == "CAMERA" else space.convert_matrices(matrices)


def _compute_matrices(cleanup: CleanupStack, nodes: list[SourceNode], space: LevelSpace) -> Floats:
    """Return the world matrices of `nodes`, and apply to copies of their meshes what those cannot hold."""
    indices = {node: index for index, node in enumerate(nodes)}
    matrices, residuals = remove_shear(
        np.array([_convert_matrices(node, node.model_node.matrix, space) for node in nodes]),
        [indices[node.parent] if node.parent else None for node in nodes],
    )
    copies: list[bpy.types.Mesh] = []
    cleanup.callback(bpy.data.batch_remove, copies)
    for index, node in enumerate(nodes):
        if node.armature:  # glTF ignores the transform of a skinned mesh.
            residual = np.linalg.pinv(node.armature.model_node.matrix) @ node.model_node.matrix
        elif node.instance and index in residuals:
            residual = AXES_4X4.T @ residuals[index] @ AXES_4X4
        else:
            continue
        copies.append(mesh := node.model_node.data.copy())
        mesh.transform(Matrix(residual.tolist()))
        if np.linalg.det(residual) < 0:
            mesh.flip_normals()
        node.model_node.data = mesh
    return matrices


def _match_nodes(
    document: GltfDocument,
    matrices: dict[SourceNode, Floats],
    hierarchy: SourceHierarchy,
    motion: Motion,
    space: LevelSpace,
) -> list[ExportedNode]:
    """Return the source, parent and matrices of each node of `document`, and make bone names unique."""
    entries = document["nodes"]
    written_parents = {
        child: index for index, entry in enumerate(entries) for child in entry.get("children", ())
    }
    indices_by_name = index_nodes_by_name(document)
    indices = {source: indices_by_name[source.model_node.name] for source in matrices}
    nodes: dict[int, ExportedNode] = {}
    for source, index in indices.items():
        track = motion.world_matrices.get(source)
        nodes[index] = ExportedNode(
            source,
            indices[source.parent] if source.parent else None,
            matrices[source],
            None if track is None else _convert_matrices(source, track, space),
        )
    names, bone_indices = UniqueNames(source.model_node.name for source in matrices), {}
    for index in sorted(set(range(len(entries))) - nodes.keys()):
        root = index
        while root in written_parents:
            root = written_parents[root]
        armature, name = nodes[root].source, entries[index]["name"]
        assert armature
        # The exporter adds a joint for the vertices that have no weight.
        pose = hierarchy.poses[armature.object].get(name, np.eye(4))
        armature_track = motion.world_matrices.get(armature, armature.model_node.matrix)
        track = armature_track @ motion.bone_matrices.get((armature.object, name), pose)
        nodes[index] = ExportedNode(
            None,
            written_parents[index],
            space.convert_frames(armature.model_node.matrix @ pose),
            space.convert_frames(track) if track.ndim == 3 else None,
        )
        bone_indices[armature, name], entries[index]["name"] = index, names.reserve_name(name)
    for source, index in indices.items():
        if source.armature:
            nodes[index] = ExportedNode(source, None, np.eye(4))
        elif source.parent and source.parent_bone:
            nodes[index].parent = bone_indices.get((source.parent, source.parent_bone), nodes[index].parent)
    return [nodes[index] for index in range(len(entries))]


def _compute_local_tracks(nodes: list[ExportedNode]) -> dict[int, Floats]:
    tracks = {}
    for index, node in enumerate(nodes):
        if node.track is None:
            continue
        if node.parent is None:
            tracks[index] = node.track
        else:
            parent = nodes[node.parent]
            tracks[index] = (
                np.linalg.pinv(parent.matrix if parent.track is None else parent.track) @ node.track
            )
    return tracks


def _scale_cameras(document: GltfDocument, meters_per_unit: float) -> None:
    for camera in document.get("cameras", ()):
        projection = camera[camera["type"]]
        for key in projection.keys() & {"znear", "zfar", "xmag", "ymag"}:
            projection[key] *= meters_per_unit
