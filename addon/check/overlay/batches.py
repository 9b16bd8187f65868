"""Draw batches of the density view, shared by the viewport overlay and the software renderer."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Floats, Mask
from ...geometry.mesh import Geometry
from ...geometry.rect_packing import Size
from ...geometry.uv_validation import MULTIPLE_TRIANGLES, UvValidator
from ...scene.traversal import InstanceGroup
from ...uv.allocation import Allocation
from ..density import MOVABLE_COLOR, NO_UVS_COLOR


@dataclass(frozen=True)
class DrawBatch:
    """Instances with the same mesh, lightmap size and coloring."""

    geometry: Geometry
    size: Size
    #: The uniform color of instances without a lightmap.
    flat_color: tuple[float, float, float] | None
    matrices: Floats

    @property
    def resolution(self) -> float:
        return math.sqrt(math.prod(self.size))


def create_batches(instance_groups: Iterable[InstanceGroup], allocation: Allocation) -> list[DrawBatch]:
    matrices_by_key = defaultdict(list)
    for instance_group in instance_groups:
        flat_color = (
            MOVABLE_COLOR
            if not instance_group.receives_lightmap
            else NO_UVS_COLOR
            if instance_group.geometry.uvs is None
            else None
        )
        sizes = allocation.sizes[instance_group]
        for width, height in (np.unique(sizes, axis=0) if len(sizes) > 1 else sizes).tolist():
            matrices = (
                instance_group.matrices[(sizes == (width, height)).all(axis=1)]
                if len(sizes) > 1
                else instance_group.matrices
            )
            matrices_by_key[instance_group.geometry, (width, height), flat_color].append(matrices)
    return [DrawBatch(*key, np.concatenate(matrices)) for key, matrices in matrices_by_key.items()]


def compute_overlap_mask(geometry: Geometry, size: Size) -> Mask | None:
    """Return a (height, width) mask of texels covered more than once, or None if there are none."""
    validator = UvValidator(geometry)
    return (
        validator.compute_triangle_map(*size) == MULTIPLE_TRIANGLES
        if validator.measure_overlap(size)
        else None
    )
