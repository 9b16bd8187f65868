"""Find the emissive patches whose back lights nothing, such as those on a solid or on a wall."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Floats, Mask
from ...geometry.topology import label_instance_parts
from ...scene.ray_casting import RayCaster, transform_triangles
from ..sheet_detection import estimate_back_visibility

#: A connected part has a hidden back if less than this fraction of the paths from it reach other surfaces.
_MAX_HIDDEN_FRACTION = 0.1
#: If the instances of a mesh have more triangles, an evenly spaced subset of them is tested.
_MAX_TESTED_TRIANGLES = 50_000


def find_hidden_backs(
    meshes: Sequence[tuple[Floats, Floats]], caster: RayCaster, meters_per_unit: float
) -> list[Mask]:
    """Return for each of `meshes` which triangles have a hidden back in all of its instances.

    A mesh is (triangles, 3, 3) corners and (instances, 4, 4) matrices. `caster` intersects the result of
    `inflate_triangles`.
    """
    triangles, part_ids, first_id = [], [], 0
    for corners, all_matrices in meshes:
        matrices = all_matrices[:: 1 + len(all_matrices) * len(corners) // _MAX_TESTED_TRIANGLES]
        triangles.append(transform_triangles(corners, matrices))
        part_ids.append(first_id + label_instance_parts(corners, len(matrices)))
        first_id = part_ids[-1].max() + 1
    open_fractions, _, front_hit_fractions = estimate_back_visibility(
        np.concatenate(triangles),
        np.concatenate(part_ids),
        caster.cast_rays,
        caster.ray_length,
        meters_per_unit,
    ).T
    masks = np.split(
        np.maximum(open_fractions, front_hit_fractions) < _MAX_HIDDEN_FRACTION,
        np.cumsum(list(map(len, part_ids)))[:-1],
    )
    return [
        mask.reshape(-1, len(corners)).all(axis=0) for mask, (corners, _) in zip(masks, meshes, strict=True)
    ]
