"""Group the samples that are near each other in world space and face the same way, in any chart."""

from functools import reduce

import numpy as np

from ..core.arrays import Floats, Indices
from ..core.parallel import map_in_threads
from ..geometry.neighbor_search import label_clusters
from .coverage import TexelSamples
from .sample_graph import SampleGraph, compute_label_means, replace_samples

_GRID_COUNT = 4
#: Rejection sampling always accepts a sample with this multiple of its cluster's mean weight.
_MAX_WEIGHT_RATIO = 4


class SampleClusters:
    """The valid samples, in the cells of several shifted grids. Values have shape (channels, samples)."""

    def __init__(
        self, samples: TexelSamples, graph: SampleGraph, cell_texels: int, *, bins_per_unit: int
    ) -> None:
        """A cell is `cell_texels` wide, and each component of a normal is binned in 1 / `bins_per_unit`."""
        self._graph, self._valid = graph, np.flatnonzero(graph.is_valid)
        positions = np.ascontiguousarray(samples.positions.take(self._valid, axis=0).T)
        directions = np.multiply(
            samples.shading_normals.take(self._valid, axis=0).T, bins_per_unit, order="C"
        )
        cell_sizes = samples.texel_sizes[self._valid] * cell_texels
        self._grid_labels = map_in_threads(
            lambda index: label_clusters(positions, directions, cell_sizes, (index + 0.5) / _GRID_COUNT),
            range(_GRID_COUNT),
        )

    def average_values(self, values: Floats) -> Floats:
        """Return the mean of each sample's clusters. An invalid sample keeps its value."""
        valid_values = values.take(self._valid, axis=1)
        means = map_in_threads(lambda labels: compute_label_means(labels, valid_values), self._grid_labels)
        return self._graph.blur_values(
            replace_samples(values, self._valid, reduce(np.add, means) / _GRID_COUNT), 1
        )

    def draw_members(self, rows: Indices, weights: Floats) -> Indices:
        """Return (grids, rows): a sample of each cluster of the valid samples `rows`, or -1.

        Samples are drawn about in proportion to their `weights`.
        """
        valid_weights, queries = weights.take(self._valid), np.searchsorted(self._valid, rows)

        def draw_grid_members(index: int) -> Indices:
            labels, rng = self._grid_labels[index], np.random.default_rng(index)
            means = np.bincount(labels, valid_weights) / np.bincount(labels)
            limits = _MAX_WEIGHT_RATIO * means.take(labels) * rng.random(len(labels), np.float32)
            accepted = rng.permutation(np.flatnonzero(valid_weights > limits))
            members = np.full(len(means), -1)
            members[labels.take(accepted)] = self._valid.take(accepted)
            return members.take(labels.take(queries))

        return np.stack(map_in_threads(draw_grid_members, range(_GRID_COUNT)))
