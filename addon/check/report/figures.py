"""Report figures: the density legend, UV layouts and the density histogram."""

import numpy as np

from ...core.arrays import Pixels
from ...geometry.uv_validation import MULTIPLE_TRIANGLES, UvValidator
from ...scene.traversal import InstanceGroup, SceneGeometry
from ...texture.bitmap_font import rasterize_text
from ...uv.allocation import allocate_texels
from ...uv.settings import CheckSettings
from ..density import (
    MOVABLE_COLOR,
    NO_UVS_COLOR,
    OVERLAP_COLOR,
    compute_overlap_stripes,
    compute_triangle_densities,
    evaluate_ramp,
)
from ..overlay.batches import create_batches

#: Bin edges, as multiples of the ideal density.
HISTOGRAM_EDGES = 2.0 ** np.arange(-5.25, 5.3, 0.5)
_MAX_SAMPLED_INSTANCES = 64


def append_legend(image: Pixels, settings: CheckSettings) -> Pixels:
    """Return `image` with a color legend appended below it."""
    strip = np.zeros((48, max(image.shape[1], 800), 4), np.float32)
    stops = [settings.min_density, settings.ideal_density, settings.max_density]
    strip[8:22, 16:336, :3] = evaluate_ramp(np.interp(np.linspace(0, 2, 320), range(3), stops), settings)
    for index, density in enumerate(stops):
        text = f"{density:f}".rstrip("0").rstrip(".")
        _draw_text(strip, text, 16 + index * (160 - 6 * len(text)), 28)
    _draw_text(strip, "TEXELS/M", 346, 10)
    for index, (text, color) in enumerate(
        {"OVERLAP": OVERLAP_COLOR, "MOVABLE": MOVABLE_COLOR, "NO UVS": NO_UVS_COLOR}.items()
    ):
        left = 460 + 120 * index
        strip[8:22, left : left + 14, :3] = color
        _draw_text(strip, text, left + 20, 10)
    strip[8:22, 460:474, :3] = compute_overlap_stripes(*np.indices((14, 14)))
    strip[..., 3] = 1
    return np.concatenate([image, strip[:, : image.shape[1]]])


def _draw_text(pixels: Pixels, text: str, left: int, top: int) -> None:
    mask = rasterize_text(text, scale=2)
    pixels[top : top + len(mask), left : left + mask.shape[1]][mask] = 0.8


def render_uv_layout(
    instance_group: InstanceGroup, resolution: int, settings: CheckSettings, meters_per_unit: float, size: int
) -> Pixels:
    """Render the lightmap UVs, colored by the density of the first instance of `instance_group`."""
    triangles = UvValidator(instance_group.geometry).compute_triangle_map(size, size)
    densities = compute_triangle_densities(
        instance_group.geometry, instance_group.matrices[0], resolution, meters_per_unit
    )
    pixels = np.full((size, size, 4), (0.012, 0.012, 0.012, 1), np.float32)
    pixels[triangles >= 0, :3] = evaluate_ramp(densities[triangles[triangles >= 0]], settings)
    is_overlap = triangles == MULTIPLE_TRIANGLES
    pixels[is_overlap, :3] = compute_overlap_stripes(*np.nonzero(is_overlap))
    return pixels[::-1]


def compute_histogram(scene_geometry: SceneGeometry, settings: CheckSettings) -> list[float]:
    """Return the lightmapped area in m² per bin of `HISTOGRAM_EDGES`. The outer bins are unbounded."""
    areas = np.zeros(len(HISTOGRAM_EDGES) - 1)
    for batch in create_batches(scene_geometry.instance_groups, allocate_texels(scene_geometry, settings)):
        if batch.flat_color:
            continue
        # Sample a large scatter at evenly spaced quantiles of instance area.
        totals = batch.geometry.get_surface_areas(batch.matrices) * scene_geometry.meters_per_unit**2
        for group in np.array_split(totals.argsort(), min(len(totals), _MAX_SAMPLED_INSTANCES)):
            matrix = batch.matrices[group[len(group) // 2]]
            densities = compute_triangle_densities(
                batch.geometry, matrix, batch.resolution, scene_geometry.meters_per_unit
            )
            bin_indices = np.searchsorted(HISTOGRAM_EDGES[1:-1] * settings.ideal_density, densities)
            bin_areas = np.bincount(bin_indices, batch.geometry.compute_triangle_areas(matrix), len(areas))
            areas += bin_areas * totals[group].sum() / (bin_areas.sum() or 1)
    return areas.tolist()
