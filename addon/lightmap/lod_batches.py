"""A level of detail is lit among the finest levels of all other models, so neighbors are traced apart."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import product

import numpy as np

from ..core.arrays import Floats
from ..geometry.mesh import compute_lengths, transform_points
from ..scene.traversal import InstanceGroup

#: The LOD groups that show a coarse level in one trace. All others show their finest.
LodBatch = frozenset[str | None]

#: For each level. Each batch synchronizes the scene with Cycles again.
_MAX_BATCH_COUNT = 6


def assign_lod_batches(instance_groups: Iterable[InstanceGroup]) -> dict[InstanceGroup, LodBatch]:
    """Return the batch of each of `instance_groups`. That of level 0 is empty."""
    batches: dict[InstanceGroup, LodBatch] = dict.fromkeys(instance_groups, frozenset())
    levels: dict[int, dict[str | None, list[InstanceGroup]]] = defaultdict(lambda: defaultdict(list))
    for instance_group in batches:
        if (role := instance_group.bake_role).lod_level:
            levels[role.lod_level][role.lod_group].append(instance_group)
    for members in levels.values():
        batch_indices = _separate_neighbors(np.array([_compute_bounds(parts) for parts in members.values()]))
        for batch_index in set(batch_indices):
            batch = frozenset(
                name for name, index in zip(members, batch_indices, strict=True) if index == batch_index
            )
            batches |= {instance_group: batch for name in batch for instance_group in members[name]}
    return batches


def _compute_bounds(instance_groups: list[InstanceGroup]) -> Floats:
    """Return the world-space minimum and maximum of all instances."""
    corners = np.concatenate(
        [
            transform_points(
                np.array(list(product(*np.transpose(group.geometry.bounds)))), group.matrices
            ).reshape(-1, 3)
            for group in instance_groups
        ]
    )
    return np.stack([corners.min(axis=0), corners.max(axis=0)])


def _separate_neighbors(boxes: Floats) -> list[int]:
    """Return a batch index for each of (n, 2, 3) `boxes`: that in which it subtends the least solid angle."""
    sizes, batch_indices = compute_lengths(boxes[:, 1] - boxes[:, 0]) + 1e-20, np.zeros(len(boxes), np.int64)
    for index, (minimum, maximum) in enumerate(boxes):
        gaps = compute_lengths(
            np.maximum(np.maximum(boxes[:index, 0] - maximum, minimum - boxes[:index, 1]), 0)
        )
        conflicts = (1 + 4 * gaps / np.maximum(sizes[:index], sizes[index])) ** -2.0
        batch_indices[index] = np.bincount(batch_indices[:index], conflicts, _MAX_BATCH_COUNT).argmin()
    return batch_indices.tolist()
