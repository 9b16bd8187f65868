"""Move the charts of a sparse atlas together, as empty texels also cost time in Cycles and the denoiser."""

from dataclasses import replace

import numpy as np

from ..geometry.atlas_packing import pack_cells
from ..geometry.charts import compute_label_bounds
from ..geometry.topology import compact_labels
from .coverage import PADDING_RING_COUNT, Coverage
from .dilation import dilate_labels
from .triangles import AtlasTriangles

#: In texels. Below this width or height, set-up dominates the time of a pass.
_MIN_SIDE = 64


def compact_charts(surface: AtlasTriangles, coverage: Coverage) -> tuple[AtlasTriangles, Coverage]:
    """Return the same triangles and samples in an image of at most half the area, or else the arguments."""
    (height, width), samples = coverage.chart_ids.shape, coverage.samples
    if not 0 < 2 * np.count_nonzero(coverage.chart_ids >= 0) <= height * width:
        return surface, coverage
    labels = compact_labels(surface.chart_ids)
    minimums, maximums = compute_label_bounds(labels.repeat(3), surface.uvs.reshape(-1, 2))
    corners = np.floor(minimums).astype(int) - 1
    sizes = np.ceil(maximums).astype(int) + 1 - corners
    atlas = next(pack_cells(sizes, max(height, width)))
    shape = max(atlas.height, _MIN_SIDE), max(atlas.width, _MIN_SIDE)
    if len(atlas.indices) < len(sizes) or 2 * shape[0] * shape[1] > height * width:
        return surface, coverage
    shifts = (atlas.positions - corners).take(labels, axis=0)
    rows, columns = np.divmod(samples.texels, width)
    texels = rows * shape[1] + columns + (shifts @ (1, shape[1])).take(samples.triangles)
    chart_ids = np.full(shape, -1, np.int32)
    chart_ids.put(texels, surface.chart_ids.take(samples.triangles))
    dilate_labels(chart_ids, PADDING_RING_COUNT)
    moved_surface = replace(surface, uvs=surface.uvs + shifts[:, None].astype(np.float32))
    return moved_surface, Coverage(chart_ids, replace(samples, texels=texels))
