"""The Baked view's lookup table, for instances that cannot store an atlas transform in custom properties."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import bpy
import numpy as np
from numpy.typing import NDArray

from ..materials.slots import is_editable
from ..scene.traversal import InstanceGroup
from .metadata import AtlasTransform

_TABLE_WIDTH = 1024
_UINT32_MASK = 0xFFFFFFFF


def collect_table_transforms(
    transforms: Sequence[AtlasTransform],
    objects: Mapping[str, list[bpy.types.Object]],
    depsgraph: bpy.types.Depsgraph,
) -> list[AtlasTransform]:
    """Return the transforms of instances, linked objects and overrides, with their current random IDs."""
    instanced = [transform for transform in transforms if transform.instancer]
    return _update_random_ids(instanced, objects, depsgraph) + [
        replace(transform, random_id=compute_object_random_id(obj.name))
        for transform in transforms
        if not transform.instancer
        for obj in objects.get(transform.object, ())
        if not is_editable(obj)
    ]


def compute_table_pixels(
    transforms: Sequence[AtlasTransform], vectors: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Return the bands that the lookup shader searches, top row first. `vectors` is (count, n, 3)."""
    count = len(transforms)
    random_ids = np.array([transform.random_id & _UINT32_MASK for transform in transforms], np.uint32)
    randoms, location_hashes = random_ids.astype(np.float32) / np.float32(2**32), vectors[:, 1, 2]
    order = np.lexsort((location_hashes, randoms))
    size = 1 << (count - 1).bit_length()
    bands = np.ones((1 + vectors.shape[1], size, 4), np.float32)
    bands[0, count:, 0] = 2  # Greater than every Random value.
    bands[0, :count, :2] = np.stack([randoms, location_hashes], axis=1)[order]
    bands[1:, :count, :3] = vectors[order].swapaxes(0, 1)
    return bands.reshape(-1, min(size, _TABLE_WIDTH), 4)[::-1]


def compute_random_values(instance_group: InstanceGroup) -> list[float]:
    """Return Object Info's Random for each instance of `instance_group`."""
    if instance_group.instancer is None:
        return [compute_object_random_id(instance_group.object.name) / 2**32]
    assert instance_group.random_ids is not None
    return (instance_group.random_ids.astype(np.uint32) / 2**32).tolist()


def compute_object_random_id(name: str) -> int:
    """Return the ID behind Object Info's Random for a non-instanced object, which the API does not expose.

    It is the final mix of Jenkins' lookup3 on a polynomial hash of the name's bytes.
    """
    name_hash = 0
    for byte in name.encode():
        name_hash = name_hash * 37 + byte
    seed = 0xDEADBEEF + (2 << 2) + 13
    state_a, state_b, state_c = seed, (seed + name_hash) & _UINT32_MASK, seed
    for shift in (14, 11, 25, 16, 4, 14, 24):
        rotated = (state_c << shift | state_c >> (32 - shift)) & _UINT32_MASK
        state_a, state_b, state_c = state_b, state_c, ((state_a ^ state_c) - rotated) & _UINT32_MASK
    return state_c


def _update_random_ids(
    transforms: list[AtlasTransform],
    objects: Mapping[str, list[bpy.types.Object]],
    depsgraph: bpy.types.Depsgraph,
) -> list[AtlasTransform]:
    """An instance's ID depends on object names, so a renamed one is matched by its source and location."""
    baked_ids = {transform.random_id & _UINT32_MASK for transform in transforms}
    baked_names = {obj: name for name, matches in objects.items() for obj in matches}
    current_ids, new_ids = set(), defaultdict(list)
    for instance in depsgraph.object_instances if transforms else ():
        if instance.is_instance:
            current_ids.add(random_id := instance.random_id & _UINT32_MASK)
            if random_id not in baked_ids:
                location = _round_location(instance.matrix_world.translation)
                new_ids[baked_names.get(instance.object.original), location].append(random_id)
    updated = []
    for transform in transforms:
        is_missing = new_ids and transform.random_id & _UINT32_MASK not in current_ids
        candidates = is_missing and new_ids.get((transform.object, _round_location(transform.location)))
        updated.append(replace(transform, random_id=candidates.pop(0)) if candidates else transform)
    return updated


def _round_location(location: Sequence[float]) -> tuple[float, ...]:
    return tuple(round(component, 3) for component in location)
