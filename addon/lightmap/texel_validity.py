"""Keep light on the correct side of the geometry that cuts or encloses texels.

A sample that is deep inside a solid is invalid, and is filled by dilation.
"""

from __future__ import annotations

import numpy as np

from ..core.arrays import Floats, Mask, sum_components
from ..geometry.topology import weld_points
from .coverage import Coverage
from .texel_occlusion import TexelOcclusion
from .triangles import AtlasTriangles, compute_texel_taps

#: The brightness ratio above which a texel beyond an occluder counts as a leak: for a texel behind a
#: one-sided face, for one inside a solid, and for one that may itself be visible.
_BEHIND_CONTRAST, _INSIDE_CONTRAST, _VISIBLE_CONTRAST = 1.5, 4.0, 16.0
#: A larger chart that is entirely invalid may be the floor of a closed room, and stays dark.
_MAX_FILLED_CHART_TEXELS = 12


def find_unlit_interior(occlusion: TexelOcclusion, radiance: Floats) -> Mask:
    """Return the enclosed samples that need no more paths, as neither they nor their neighbors have light."""
    is_dark = sum_components(radiance) == 0
    occlusion.hemisphere.complete_samples(is_dark & occlusion.is_enclosed)
    is_dark &= occlusion.is_enclosed
    for _ in range(2):
        is_dark &= ~occlusion.find_connected_samples(~is_dark, is_dark)
    return is_dark


def find_invalid_samples(occlusion: TexelOcclusion, radiance: Floats) -> Mask:
    """An enclosed sample with light is valid: it is under a sky dome, or in a room whose walls face out."""
    hemisphere, is_dark = occlusion.hemisphere, sum_components(radiance) == 0
    # Where solids intersect, front faces show inside them. Such a pocket is too narrow to be a dark room.
    is_narrow = occlusion.is_blocked.any(axis=0)
    is_narrow &= ~occlusion.find_connected_samples(~is_narrow, is_narrow & is_dark)
    is_pocket = is_dark & (occlusion.is_behind | is_narrow)
    hemisphere.screen_samples(is_dark & ~hemisphere.sees_sky)
    hemisphere.complete_samples(is_pocket & ~hemisphere.sees_sky)
    fractions, is_sealed = hemisphere.back_face_fractions, is_dark & ~hemisphere.sees_sky
    is_inside = is_sealed & ((fractions > 0.5) | ((fractions > 0) & is_pocket))
    for _ in range(2):  # The same cavity, under a front face that hides the solid's back faces.
        is_inside |= occlusion.find_connected_samples(is_inside, is_sealed & ~is_inside)
    # A strip one texel deep behind a face, such as the foot of a wall below a floor, is never visible.
    is_behind = occlusion.is_behind & ~occlusion.is_relocated
    has_open_side = occlusion.find_connected_samples(~occlusion.is_behind, is_behind)
    has_front_side = (occlusion.is_blocked & (occlusion.neighbors >= 0)).any(axis=0)
    is_hidden_strip = is_behind & has_front_side & ~has_open_side
    return is_inside | is_hidden_strip | (hemisphere.is_covered & occlusion.is_enclosed)


def remove_light_leaks(radiance: Floats, occlusion: TexelOcclusion, is_invalid: Mask) -> Mask:
    """Darken the samples that filtering reads from the dark side of an occluder, in place. Returns them."""
    is_inside = is_invalid | occlusion.is_relocated
    is_read = (occlusion.is_blocked | is_invalid.take(occlusion.neighbors)) & (occlusion.neighbors >= 0)
    links = np.flatnonzero(is_read & ~is_inside)
    readers, targets = links % len(radiance), occlusion.neighbors.take(links)
    limits = np.select(
        [occlusion.is_behind[readers], is_inside[targets], occlusion.is_behind[targets]],
        [_VISIBLE_CONTRAST, _INSIDE_CONTRAST, _BEHIND_CONTRAST],
        _VISIBLE_CONTRAST,
    )
    brightness = sum_components(radiance)
    leaks = np.flatnonzero(brightness[targets] > limits * brightness[readers])
    leaks = leaks[np.argsort(-brightness[readers[leaks]])]  # The last write wins: the darkest reader.
    radiance[targets[leaks]] = radiance[readers[leaks]]
    return np.bincount(targets[leaks], minlength=len(radiance)) > 0


def fill_invalid_charts(atlas: Floats, surface: AtlasTriangles, coverage: Coverage, is_unlit: Mask) -> None:
    """Give each small chart without a valid sample the minimum light at its vertices, in place.

    A sliver of such a chart may be visible. `is_unlit` marks the samples that are invalid and black.
    """
    chart_count = int(surface.chart_ids.max()) + 1
    sample_charts = surface.chart_ids[coverage.samples.triangles]
    sizes = np.bincount(sample_charts, minlength=chart_count)
    needs_fill = np.bincount(sample_charts[is_unlit], minlength=chart_count) == sizes
    needs_fill &= sizes <= _MAX_FILLED_CHART_TEXELS
    if not needs_fill.any():
        return
    corners, channel_count = surface.boundary_edges, atlas.shape[2]
    charts, vertices = surface.chart_ids[corners // 3], weld_points(surface.positions.reshape(-1, 3)[corners])
    taps, weights = compute_texel_taps(surface.uvs.reshape(-1, 2)[corners], atlas.shape)
    colors = np.einsum("pt,ptc->pc", weights, atlas.reshape(-1, channel_count).take(taps, axis=0))
    vertex_minima = np.full((vertices.max() + 1, channel_count), np.inf, np.float32)
    is_lit = colors.any(axis=1)
    np.minimum.at(vertex_minima, vertices[is_lit], colors[is_lit])
    chart_minima = np.full((chart_count + 1, channel_count), np.inf, np.float32)
    np.minimum.at(chart_minima, charts[needs_fill[charts]], vertex_minima[vertices[needs_fill[charts]]])
    fill_mask = np.isfinite(chart_minima[:, 0])[coverage.chart_ids]
    atlas[fill_mask] = chart_minima[coverage.chart_ids[fill_mask]]
