"""Trace the cells of a layout, and write its atlases as tiles.

A new atlas whose cells can share one trace is traced as it is. Other cells are packed into scratch atlases
and then copied, so that the time follows the texels that are traced, not the atlases that they lie in.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import bpy
import numpy as np

from ..core.arrays import Floats, Indices, Pixels
from ..geometry.atlas_packing import BORDER, Atlas
from ..jobs import Job, Step
from ..uv.allocation import measure_level_size
from ..uv.quality import format_bake_cost
from .back_cells import BackCells, iterate_cells
from .dilation import fill_push_pull
from .direction import NEUTRAL_DIRECTION, count_texel_paths
from .emitters.analysis import TexturedEmitter
from .layout import BakeInstance, collect_atlas_triangles
from .light_linking import LightLinks
from .lod_batches import LodBatch, assign_lod_batches
from .metadata import read_tile, write_tile
from .pipeline import AtlasInput, bake_atlases
from .placement import BakeLayout, pack_instances
from .preparation import BakePreparation
from .settings import BakeSettings

_MAX_PREVIEWS, _PREVIEW_WIDTH = 4, 256


@dataclass
class TraceResult:
    #: Thumbnails of the first `_MAX_PREVIEWS` atlases that were written.
    previews: list[Pixels] = field(default_factory=list)
    #: The instance groups that are wholly black.
    unlit_names: list[str] = field(default_factory=list)
    device: str = ""


@dataclass(frozen=True)
class _Trace:
    atlas: Atlas
    is_back: bool
    #: The index of `atlas` in the layout, or None for a scratch atlas.
    atlas_index: int | None


def trace_layout(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    preparation: BakePreparation,
    layout: BakeLayout,
    settings: BakeSettings,
    emitters: Sequence[TexturedEmitter],
    directory: Path,
) -> Job[TraceResult]:
    """Write the tiles to `directory`, which has those of the layout's stored atlases."""
    instances, result = preparation.instances, TraceResult()
    batches = assign_lod_batches(instance.instance_group for instance in instances)
    unlit_groups, back_cells = set(batches), BackCells(instances, layout.sheet_masks)
    compositor = _CellCompositor(layout, directory, settings.directional)

    def get_key(instance: BakeInstance) -> tuple[LightLinks, int, LodBatch]:
        return instance.links, instance.instance_group.bake_role.lod_level, batches[instance.instance_group]

    def write_atlas(index: int, texels: Floats) -> None:
        write_tile(directory, index, texels)
        if len(result.previews) < _MAX_PREVIEWS:
            step = max(1, texels.shape[1] // _PREVIEW_WIDTH)
            result.previews.append(np.insert(texels[::-step, ::step, :3], 3, 1, axis=2).astype(np.float32))

    def store_trace(trace_index: int, texels: Floats, chart_ids: Indices) -> None:
        trace = traces[trace_index]
        if trace.is_back:
            back_cells.copy_front_charts(trace.atlas, texels)
        else:
            back_cells.store_front_cells(trace.atlas, inputs[trace_index].surface, texels, chart_ids)
        unlit_groups.difference_update(
            instances[index].instance_group
            for index, region in iterate_cells(trace.atlas)
            if texels[region][BORDER:-BORDER, BORDER:-BORDER, :3].any()
        )
        if trace.atlas_index is None:
            compositor.add_cells(trace, texels)
        else:
            write_atlas(trace.atlas_index, texels)

    traces = []
    for is_back, atlases in ((False, layout.front_atlases), (True, layout.back_atlases)):
        repacked_indices = []
        for atlas_index, atlas in atlases.items():
            indices = atlas.indices.tolist()
            if (
                atlas_index >= layout.stored_count
                and len({get_key(instances[index]) for index in indices}) == 1
            ):
                traces.append(_Trace(atlas, is_back, atlas_index))
            else:
                repacked_indices += indices
        scratch_atlases = pack_instances(instances, repacked_indices, get_key, settings.atlas_size)
        traces += [_Trace(atlas, is_back, None) for atlas in scratch_atlases]

    inputs: list[AtlasInput] = []
    for trace in traces:
        if trace.is_back:
            surface = back_cells.collect_triangles(trace.atlas)
        elif trace.atlas_index is None:
            surface = collect_atlas_triangles(trace.atlas, instances)
        else:
            surface = layout.front_surfaces[trace.atlas_index]
        key = get_key(instances[trace.atlas.indices[0]])
        inputs.append(AtlasInput(surface, trace.atlas.width, trace.atlas.height, *key, is_back=trace.is_back))
    surface_texel_count = sum(atlas.surface.compute_texel_area() for atlas in inputs)
    cost = format_bake_cost(
        sum(width * height for width, height in layout.sizes),
        1 + settings.directional,
        surface_texel_count,
        surface_texel_count * count_texel_paths(settings.samples, is_directional=settings.directional),
        measure_level_size(preparation.scene_geometry.instance_groups).triangle_count,
    )
    yield Step(f"Baking {cost}", 0.0)
    result.device = yield from bake_atlases(
        scene, view_layer, preparation.scene_geometry, inputs, settings, emitters, store_trace
    )
    for atlas_index in sorted(compositor.atlas_indices):
        yield Step("Updating atlases", 1.0)
        write_atlas(atlas_index, compositor.compose_atlas(atlas_index))
    result.unlit_names = sorted({instance_group.name for instance_group in unlit_groups})
    return result


class _CellCompositor:
    """Collects the cells of scratch atlases on disk, so that only one atlas is in memory at a time."""

    def __init__(self, layout: BakeLayout, directory: Path, is_directional: bool) -> None:
        self._layout, self._directory, self._is_directional = layout, directory, is_directional
        #: The atlases that have received cells.
        self.atlas_indices: set[int] = set()

    def add_cells(self, trace: _Trace, texels: Floats) -> None:
        sources = dict(iterate_cells(trace.atlas))
        atlases = self._layout.back_atlases if trace.is_back else self._layout.front_atlases
        for atlas_index, atlas in atlases.items():
            if not np.isin(atlas.indices, trace.atlas.indices).any():
                continue
            mode = "r+" if atlas_index in self.atlas_indices else "w+"
            shape = (atlas.height, atlas.width, texels.shape[2])
            target = np.lib.format.open_memmap(self._get_path(atlas_index), mode, np.float32, shape)
            self.atlas_indices.add(atlas_index)
            for index, region in iterate_cells(atlas):
                if index in sources:
                    target[region] = texels[sources[index]]
            target.flush()

    def compose_atlas(self, atlas_index: int) -> Floats:
        """Return the collected cells, with the stored atlas or else filler around them."""
        texels = np.load(self._get_path(atlas_index))
        is_traced = np.zeros(texels.shape[:2], bool)
        for _, region in iterate_cells((self._layout.front_atlases | self._layout.back_atlases)[atlas_index]):
            is_traced[region] = True
        if atlas_index < self._layout.stored_count:
            stored = read_tile(self._directory, atlas_index, is_directional=self._is_directional)
            return np.where(is_traced[..., None], texels, stored)
        texels[..., :3] = fill_push_pull(texels[..., :3], is_traced)
        if self._is_directional:
            texels[~is_traced, 3:] = NEUTRAL_DIRECTION
        return texels

    def _get_path(self, atlas_index: int) -> Path:
        return self._directory / f"cells_{atlas_index}.npy"
