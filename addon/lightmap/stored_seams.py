"""Stitch the cells of a partial bake to the stored cells that they adjoin, which do not change."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.arrays import Floats, Mask
from ..geometry.atlas_packing import Atlas
from ..geometry.mesh import transform_bounds
from ..jobs import Job, Step
from .layout import BakeInstance, collect_atlas_triangles, generate_instance_names
from .metadata import BakeMetadata, read_tile, write_tile
from .placement import BakeLayout, is_at_location, locate_cell
from .preparation import BakePreparation
from .seams import find_seams, split_texels
from .stitching import stitch_texels
from .triangles import AtlasTriangles

#: Sides that differ by more than this factor are not stitched: the stored one has outdated light.
_MAX_CONTRAST = 1.2
#: The distance within which surfaces touch, relative to their largest coordinate.
_CONTACT_TOLERANCE = 1e-4


def stitch_to_stored_cells(
    preparation: BakePreparation, layout: BakeLayout, stored: BakeMetadata, directory: Path
) -> Job[None]:
    """Rewrite the tiles in `directory` that have the front cells of `layout`."""
    yield Step("Stitching seams", 0.98)
    traced = list(layout.front_surfaces.items())
    corners = np.concatenate([surface.positions.reshape(-1, 3) for _, surface in traced])
    margin = _CONTACT_TOLERANCE * np.abs(corners).max()
    bounds = np.array([corners.min(axis=0) - margin, corners.max(axis=0) + margin])
    if not (neighbors := _collect_neighbors(preparation, stored, bounds)):
        return
    # An atlas with both kinds of cells is listed twice.
    atlas_indices, surfaces = zip(*traced, *neighbors.items(), strict=True)
    shapes = [(layout.sizes[index][1], layout.sizes[index][0]) for index in atlas_indices]
    seams = find_seams(surfaces, shapes)
    if not len(seams.texels):
        return
    seam_texels = split_texels(seams, shapes)
    counts = list(map(len, seam_texels))
    is_fixed = np.repeat(np.arange(len(counts)) >= len(traced), counts)

    def read_texels(atlas_index: int) -> Floats:
        return np.ascontiguousarray(read_tile(directory, atlas_index, is_directional=stored.directional))

    values = np.concatenate(
        [
            read_texels(index)[np.unravel_index(texels, shape)]
            for index, texels, shape in zip(atlas_indices, seam_texels, shapes, strict=True)
            if len(texels)
        ]
    )
    sides = (values[:, :3].sum(axis=1)[seams.taps] * seams.weights).reshape(-1, 2, 4).sum(axis=2)
    is_stitched = is_fixed[seams.taps[:, 0]] != is_fixed[seams.taps[:, 4]]
    is_stitched &= sides.max(axis=1) < _MAX_CONTRAST * sides.min(axis=1)
    if not is_stitched.any():
        return
    seams = replace(seams, taps=seams.taps[is_stitched], weights=seams.weights[is_stitched])
    stitch_texels(seams, values, ~is_fixed, np.zeros_like(is_fixed), is_fixed)
    for (index, _), texels, stitched in zip(
        traced, seam_texels, np.split(values, np.cumsum(counts)), strict=False
    ):
        atlas = read_texels(index)
        atlas.reshape(-1, values.shape[1])[texels] = stitched
        write_tile(directory, index, atlas)


def _collect_neighbors(
    preparation: BakePreparation, stored: BakeMetadata, bounds: Floats
) -> dict[int, AtlasTriangles]:
    """Return by atlas index the triangles within `bounds` of the stored instances that are not traced."""
    all_groups = preparation.scene_geometry.instance_groups
    traced_groups = {instance.instance_group for instance in preparation.instances}
    names, transforms = (
        generate_instance_names(all_groups),
        {transform.name: transform for transform in stored.transforms},
    )
    cells = defaultdict(list)
    for group in all_groups:
        if (
            group in traced_groups
            or not group.receives_lightmap
            or group.bake_role.lod_level
            or group.geometry.uvs is None
        ):
            continue
        boxes = transform_bounds(group.geometry.bounds, group.matrices)
        for index in np.flatnonzero(_overlaps_bounds(boxes, bounds)).tolist():
            transform = transforms.get(names[group][index])
            if transform and is_at_location(transform, group.matrices[index]):
                (_, *position), size, border = locate_cell(transform, stored.sizes)
                cells[transform.atlas].append(
                    (BakeInstance(group, index, size, frozenset(), border), position)
                )
    surfaces = {}
    for atlas_index, members in cells.items():
        instances, positions = zip(*members, strict=True)
        (width, height), sizes = stored.sizes[atlas_index], [instance.size for instance in instances]
        atlas = Atlas(width, height, np.arange(len(members)), np.array(positions), np.array(sizes))
        surface = collect_atlas_triangles(atlas, instances)
        if (is_near := _overlaps_bounds(surface.positions, bounds)).any():
            surfaces[atlas_index] = surface.select(is_near)
    return surfaces


def _overlaps_bounds(corners: Floats, bounds: Floats) -> Mask:
    """Return whether the box around each row of (n, corners, 3) `corners` overlaps (2, 3) `bounds`."""
    return ((corners.max(axis=1) >= bounds[0]) & (corners.min(axis=1) <= bounds[1])).all(axis=1)
