"""The world-space triangles of one atlas, and sampling along their chart boundaries."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..core.arrays import Floats, Indices, Mask, compute_bilinear_taps
from ..geometry.mesh import compute_lengths, compute_signed_areas, normalize_vectors
from ..geometry.rasterizer import expand_ranges
from ..geometry.topology import list_edge_corners

#: Below 0, as a light has an angular size.
_MIN_FACING_COSINE = -0.05


@dataclass(frozen=True)
class AtlasTriangles:
    #: (triangles, 3, 3) in world space, counterclockwise as seen from the front.
    positions: Floats
    #: (triangles, 3, 3), unit shading normals.
    normals: Floats
    #: (triangles, 3, 2), in texels of the atlas.
    uvs: Floats
    #: (triangles,), unique across the atlas.
    chart_ids: Indices
    #: (triangles,): the distance along the normal that keeps a rounded point in front of the triangle.
    normal_offsets: Floats
    #: (triangles, 3): whether the edge from each corner to the next is on a chart boundary.
    boundary_mask: Mask

    @classmethod
    def concatenate(cls, batches: list[Self]) -> Self:
        return cls(
            *(np.concatenate([getattr(batch, field.name) for batch in batches]) for field in fields(cls))
        )

    def select(self, selection: Indices | Mask) -> "AtlasTriangles":
        return AtlasTriangles(*(getattr(self, field.name)[selection] for field in fields(self)))

    def reverse_faces(self) -> "AtlasTriangles":
        """Return the back sides: the opposite winding and normals, at the same UVs."""
        corners = [0, 2, 1]
        return replace(
            self,
            positions=self.positions[:, corners],
            normals=-self.normals[:, corners],
            uvs=self.uvs[:, corners],
            boundary_mask=self.boundary_mask[:, ::-1],
        )

    def compute_offset_positions(self) -> Floats:
        """Return `positions` moved along the face normals by `normal_offsets`."""
        return self.positions + (self.face_normals * self.normal_offsets[:, None])[:, None]

    def compute_texel_area(self) -> float:
        return float(np.abs(compute_signed_areas(self.uvs)).sum())

    @cached_property
    def face_normals(self) -> Floats:
        corners = self.positions.astype(np.float64)
        return normalize_vectors(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))

    def find_facing_triangles(self, directions: Floats) -> Mask:
        """Return the triangles whose face or a corner is turned toward any of (n, 3) unit `directions`."""
        normals = np.concatenate([self.normals, self.face_normals[:, None]], axis=1)
        return (np.einsum("tck,dk->cdt", normals, directions) > _MIN_FACING_COSINE).any(axis=(0, 1))

    @property
    def boundary_edges(self) -> Indices:
        """The chart boundary edges, each as 3 × triangle index + its first corner."""
        return np.flatnonzero(self.boundary_mask)


def get_edge_endpoints(corners: Floats, edges: Indices) -> Floats:
    """Return the per-corner values `corners` at both endpoints of `edges`, as (edges, 2, n)."""
    return corners.reshape(-1, corners.shape[2]).take(list_edge_corners(edges), axis=0)


def compute_texel_lengths(uv_endpoints: Floats) -> Floats:
    return compute_lengths(uv_endpoints[:, 1] - uv_endpoints[:, 0])


def sample_edges(texel_lengths: Floats) -> tuple[Indices, Floats]:
    """Return the edge index and the fraction along it, for samples at most half a texel apart."""
    counts = np.ceil(texel_lengths * 2).astype(np.int64) + 1
    edge_indices, sample_indices = expand_ranges(np.zeros_like(counts), counts)
    return edge_indices, (sample_indices + 0.5) / counts[edge_indices]


def interpolate_edges(endpoints: Floats, fractions: Floats) -> Floats:
    return endpoints[:, 0] + (endpoints[:, 1] - endpoints[:, 0]) * fractions[:, None]


def compute_texel_taps(uvs: Floats, shape: tuple[int, ...]) -> tuple[Indices, Floats]:
    """Return the bilinear taps at `uvs`, which are in texels from the corner of the atlas."""
    return compute_bilinear_taps(uvs[:, 0] - 0.5, uvs[:, 1] - 0.5, shape)
