"""Filters along the surface of a chart, which stop at occluders. Values have shape ([channels,] samples)."""

from functools import partial

import numpy as np

from ..core.arrays import Floats, Indices, Mask
from ..core.parallel import map_in_threads
from ..geometry.charts import sum_by_label
from ..geometry.topology import label_graph_components
from .texel_occlusion import TexelOcclusion


class SampleGraph:
    """The valid samples of an atlas, joined to their four edge neighbors where no occluder is between."""

    def __init__(self, occlusion: TexelOcclusion, is_valid: Mask) -> None:
        self.is_valid, count = is_valid, len(is_valid)
        neighbors = occlusion.neighbors[:4]
        is_linked = occlusion.is_connected[:4] & is_valid & is_valid.take(neighbors)
        self._padded_links = np.full((4, count + 1), count)
        #: (4, samples). A missing link points past the last sample.
        self.links = self._padded_links[:, :-1]
        np.copyto(self.links, neighbors, where=is_linked)
        # Samples are mostly in row order, so a run of them in one row is a single node.
        runs = np.cumsum(self.links[0] != np.arange(-1, count - 1)) - 1
        edges = []
        for index in (1, 3):
            starts = np.flatnonzero(is_linked[index])
            pairs = np.stack([runs.take(starts), runs.take(neighbors[index].take(starts))])
            is_new = (pairs[0] != pairs[1]) & np.diff(pairs, prepend=-1).any(axis=0)
            edges.append(pairs.compress(is_new, axis=1))
        #: (samples,): connected components.
        self.region_ids = label_graph_components(int(runs.max(initial=-1)) + 1, *np.hstack(edges)).take(runs)
        self._window_sizes: dict[int, Floats] = {}

    def sum_window(self, values: Floats, radius: int) -> Floats:
        """Sum `values` over the linked samples within `radius` rows and columns."""
        if values.ndim > 1:
            return np.stack(map_in_threads(partial(self.sum_window, radius=radius), values))
        totals = np.append(values, values.dtype.type(0))
        for links in (self._padded_links[:2], self._padded_links[2:]):
            source, totals = totals, totals.copy()
            for step in links:
                shifted = source
                for _ in range(radius):
                    shifted = shifted.take(step, mode="clip")  # This mode skips the test of each index.
                    totals += shifted
        return totals[:-1]

    def count_window(self, radius: int) -> Floats:
        """Return the number of samples that `sum_window` adds."""
        if radius not in self._window_sizes:
            self._window_sizes[radius] = self.sum_window(np.ones(len(self.is_valid), np.float32), radius)
        return self._window_sizes[radius]

    def blur_values(self, values: Floats, radius: int) -> Floats:
        return self.sum_window(values, radius) / self.count_window(radius)


def compute_label_means(labels: Indices, values: Floats) -> Floats:
    """Return for each of (channels, samples) `values` the mean over the samples with its label."""
    means = sum_by_label(labels, values.T).T / np.bincount(labels)
    return means.astype(np.float32).take(labels, axis=1)


def replace_samples(radiance: Floats, indices: Indices, channels: Floats | list[Floats]) -> Floats:
    radiance = radiance.copy()
    for target, values in zip(radiance, channels, strict=True):
        target[indices] = values
    return radiance
