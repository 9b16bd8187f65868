"""Sample the motion of a level's movable nodes over the scene's frame range."""

from dataclasses import dataclass, field

import bpy
import numpy as np

from ..blender.cleanup import CleanupStack
from ..blender.handlers import suspend_handlers
from ..core.arrays import Floats
from ..jobs import Job
from ..render.frame_range import scan_frames
from ..scene.motion import is_animated
from ..scene.timeline import fill_simulation_caches
from .hierarchy import SourceHierarchy, SourceNode, read_pose, reveal_objects


@dataclass
class Motion:
    """Arrays of (frames, 4, 4) in Blender's axes and units, for the nodes that move."""

    #: In seconds from the first frame.
    times: Floats
    world_matrices: dict[SourceNode, Floats] = field(default_factory=dict)
    #: By armature and bone name, in the armature's space.
    bone_matrices: dict[tuple[bpy.types.Object, str], Floats] = field(default_factory=dict)


def get_frame_rate(scene: bpy.types.Scene) -> float:
    return scene.render.fps / scene.render.fps_base


def sample_motion(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, hierarchy: SourceHierarchy
) -> Job[Motion]:
    frames = range(scene.frame_start, scene.frame_end + 1)
    motion = Motion(np.arange(len(frames)) / get_frame_rate(scene))
    movable_nodes = [node for node in hierarchy.nodes if node.mobility == "MOVABLE"]
    candidates = {obj for node in movable_nodes for obj in (node.object, node.instancer) if obj}
    if len(frames) < 2 or not (objects := list(filter(is_animated, candidates))):
        return motion
    armatures = [obj for obj in objects if obj in hierarchy.poses]

    def read_frame(depsgraph: bpy.types.Depsgraph) -> tuple[Floats, list[dict[str, Floats]]]:
        matrices = np.array([obj.evaluated_get(depsgraph).matrix_world for obj in objects])
        return matrices, [read_pose(armature.evaluated_get(depsgraph)) for armature in armatures]

    with CleanupStack() as cleanup:
        cleanup.enter_context(suspend_handlers())
        reveal_objects(cleanup, scene, {node.instancer or node.object for node in movable_nodes} & {*objects})
        yield from fill_simulation_caches(cleanup, scene, frames[-1])
        samples = yield from scan_frames(
            scene, view_layer, [*frames, scene.frame_current], read_frame, "Sampling the animation"
        )
    tracks = dict(zip(objects, np.stack([matrices for matrices, _ in samples], axis=1), strict=True))
    for node in movable_nodes:
        if (matrices := _compute_node_matrices(node, tracks)) is not None:
            motion.world_matrices[node] = matrices
    for index, armature in enumerate(armatures):
        for name in hierarchy.poses[armature]:
            motion.bone_matrices[armature, name] = np.array([poses[index][name] for _, poses in samples[:-1]])
    return motion


def _compute_node_matrices(node: SourceNode, tracks: dict[bpy.types.Object, Floats]) -> Floats | None:
    """`tracks` has the world matrices of each animated object: for all frames, then for the current one."""
    own_track, instancer_track = tracks.get(node.object), tracks.get(node.instancer)
    if not node.instancer:
        return None if own_track is None else own_track[:-1]
    matrices = node.model_node.matrix
    if own_track is not None and node.instancer.instance_type == "COLLECTION":
        matrices = matrices @ np.linalg.pinv(own_track[-1]) @ own_track[:-1]
    if instancer_track is not None:
        matrices = instancer_track[:-1] @ np.linalg.pinv(instancer_track[-1]) @ matrices
    return matrices if matrices.ndim == 3 else None
