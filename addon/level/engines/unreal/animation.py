"""Sample the model's node animation for a Level Sequence."""

from collections import defaultdict

import numpy as np

from ...description import Animation
from .model import Model
from .space import Doubles, decompose_matrices

_DEFAULTS = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}


def count_frames(animation: Animation) -> int:
    return round(animation.duration * animation.frames_per_second) + 1


def sample_animation(model: Model, animation: Animation) -> dict[int, list[list[tuple[int, float]]]]:
    """Return `Track.channels` by the index of each node that moves relative to its parent."""
    times = np.arange(count_frames(animation)) / animation.frames_per_second
    curves: defaultdict[int, dict[str, Doubles]] = defaultdict(dict)
    for clip in model.document.get("animations", ()):
        for channel in clip["channels"]:
            target, sampler = channel["target"], clip["samplers"][channel["sampler"]]
            if target["path"] not in _DEFAULTS:
                continue
            key_times, values = model.read_accessor(sampler["input"]), model.read_accessor(sampler["output"])
            if np.ptp(
                values, axis=0
            ).any():  # Blender has sampled every frame, so any interpolation is exact.
                columns = [np.interp(times, key_times[:, 0], column) for column in values.T]
                curves[target["node"]][target["path"]] = np.stack(columns, axis=1)
    channels = {}
    for index, paths in curves.items():
        translations, quaternions, scales = (
            paths.get(path, np.tile(model.nodes[index].get(path, default), (len(times), 1)))
            for path, default in _DEFAULTS.items()
        )
        matrices = np.tile(np.eye(4), (len(times), 1, 1))
        matrices[:, :3, :3], matrices[:, :3, 3] = _to_matrices(quaternions) * scales[:, None], translations
        locations, rotations, scales = decompose_matrices(matrices)
        values = np.hstack([locations, _make_continuous(rotations), scales])
        channels[index] = [
            list(enumerate(row.tolist() if np.ptp(row) > 1e-5 else [row[0]])) for row in values.T
        ]
    return channels


def _to_matrices(quaternions: Doubles) -> Doubles:
    unit = quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True)
    cross = np.cross(np.eye(3), unit[:, None, :3])
    return np.eye(3) + 2 * (unit[:, 3, None, None] * cross + cross @ cross)


def _make_continuous(rotations: Doubles) -> Doubles:
    """Remove the jumps at ±180°, and those of roll and yaw where the pitch passes ±90°."""
    steps = np.abs((np.diff(rotations, axis=0, prepend=rotations[:1]) + 180) % 360 - 180)
    is_flipped = np.cumsum(steps[:, 0] + steps[:, 2] > 180) % 2 == 1
    equivalent = rotations * (1, -1, 1) + 180
    return np.unwrap(np.where(is_flipped[:, None], equivalent, rotations), period=360, axis=0)
