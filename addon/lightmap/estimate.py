"""The estimated cost of baking the open scene, for the panel."""

import bpy
import numpy as np

from ..blender.accessors import get_bake_properties
from ..blender.debounce import DebouncedValue
from ..check.overlay.cache import VIEWPORT_CACHE
from ..errors import CubelightError
from ..geometry.cell_fitting import count_atlas_texels
from ..jobs import PAUSE, Job
from ..uv.allocation import TYPICAL_UV_AREA, measure_level_size
from ..uv.properties import get_check_settings
from ..uv.quality import format_bake_cost
from .direction import count_texel_paths
from .metadata import peek_metadata
from .probe_baker import estimate_probe_paths
from .settings import BakeSettings


def estimate_bake_cost() -> Job[str]:
    """Return texels, memory and time, or an empty string if no bake is possible."""
    scene = bpy.context.scene
    try:
        settings, bake_settings = (
            get_check_settings(scene),
            BakeSettings.from_properties(get_bake_properties(scene)),
        )
    except CubelightError:
        return ""
    VIEWPORT_CACHE.refresh_hidden_objects()
    yield PAUSE
    allocation = yield from VIEWPORT_CACHE.scan_allocation(bpy.context.evaluated_depsgraph_get(), settings)
    yield PAUSE
    sizes = {
        instance_group: group_sizes[allocation.areas[instance_group] > 0]
        for instance_group, group_sizes in allocation.sizes.items()
        if instance_group.receives_lightmap
    }
    yield PAUSE
    surface_texels = sum(
        int(group_sizes.prod(axis=1).sum())
        * (instance_group.geometry.uv_area if 0 < instance_group.geometry.uv_area <= 1 else TYPICAL_UV_AREA)
        for instance_group, group_sizes in sizes.items()
    )
    if not surface_texels:
        return ""
    yield PAUSE
    cell_sizes = np.concatenate(list(sizes.values()))
    atlas_texels = count_atlas_texels(cell_sizes, settings.atlas_size)
    level_size = measure_level_size(allocation.sizes)
    sample_count = bake_settings.get_sample_count(surface_texels, level_size)
    yield PAUSE
    back_ratio = _get_back_ratio(bpy.context.scene)
    yield PAUSE
    surface_texels *= 1 + back_ratio
    path_count = surface_texels * count_texel_paths(sample_count, is_directional=bake_settings.directional)
    path_count += estimate_probe_paths(
        bpy.context.scene,
        bpy.context.view_layer,
        bake_settings,
        cell_sizes.prod(axis=1).sum(),
        level_size,
    )
    return format_bake_cost(
        round(atlas_texels * (1 + back_ratio)),
        1 + bake_settings.directional,
        surface_texels,
        path_count,
        level_size.triangle_count,
    )


def _get_back_ratio(scene: bpy.types.Scene) -> float:
    """Return the texels of the stored back atlases for each front texel. Finding sheets is too slow here."""
    try:
        metadata = peek_metadata(scene)
    except CubelightError:
        return 0
    if not (metadata and metadata.has_back_cells):
        return 0
    texel_counts = np.prod(metadata.sizes, axis=1)
    back_count = texel_counts[
        list({transform.back.atlas for transform in metadata.transforms if transform.back})
    ].sum()
    return float(back_count / (texel_counts.sum() - back_count))


BAKE_COST = DebouncedValue(estimate_bake_cost)
