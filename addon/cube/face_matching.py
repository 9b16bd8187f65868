"""Assign six images to cube faces, by the continuity of the cube's 12 edges."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations, product
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Pixels
from .faces import FACE_AXES

_EDGE_SAMPLE_COUNT = 64
# A difference of about one 8-bit value is not a seam.
_NOISE_FLOOR = 0.004
_SRGB_SLOPE = 2.4 / 1.055
_MAX_ERROR_STEPS = 0.5
# Skies often have a blank bottom face, which leaves 8 continuous edges.
_MIN_CONTINUOUS_EDGES = 7
_MIN_ERROR_RATIO = 1.2


@dataclass(frozen=True)
class FaceMapping:
    name: str
    #: For each face, +X first: the index of its image, and the counterclockwise quarter turns to apply.
    image_indices: tuple[int, ...] = (0, 1, 2, 3, 4, 5)
    turns: tuple[int, ...] = (0, 0, 0, 0, 0, 0)

    def arrange_faces(self, images: Sequence[Pixels]) -> list[Pixels]:
        return [
            np.rot90(images[index], turn) for index, turn in zip(self.image_indices, self.turns, strict=True)
        ]


@dataclass(frozen=True)
class MatchResult:
    mapping: FaceMapping
    #: Only this mapping has continuous edges; another is equally continuous; or its edges have seams.
    edges: Literal["unique", "ambiguous", "discontinuous"]
    #: Whether it is the first of the conventions.
    is_default: bool


def match_faces(
    images: Sequence[Pixels], conventions: Sequence[FaceMapping], *, is_8_bit: bool = False
) -> MatchResult:
    """Return the first of `conventions`, unless another, or else any mapping, is clearly more continuous."""
    differences, is_continuous = _compute_edge_tables(images, is_8_bit)

    def score_seams(order: Sequence, turns: Sequence) -> tuple[Floats, Floats]:
        sides = (np.asarray(order)[:, _EDGES[0]] * 4) + (_EDGES[1] + np.asarray(turns)[:, _EDGES[0]]) % 4
        side_pairs = (sides[..., 0], sides[..., 1])
        # The geometric mean keeps detailed ground from outweighing a wrongly rotated smooth sky.
        return np.exp(np.log(differences[side_pairs] + _NOISE_FLOOR).mean(axis=-1)), is_continuous[
            side_pairs
        ].sum(axis=-1)

    errors, continuous_counts = score_seams(
        [convention.image_indices for convention in conventions],
        [convention.turns for convention in conventions],
    )
    near_best = errors <= errors.min() * _MIN_ERROR_RATIO
    index = int(near_best.argmax())
    if continuous_counts[index] < _MIN_CONTINUOUS_EDGES:
        index = 0
    selected = conventions[index]
    if continuous_counts[index] < 11:
        order, turns = _list_upright_mappings(selected)
        other_errors, other_counts = score_seams(order, turns)
        best_index = int((other_errors <= other_errors.min() * 1.001).argmax())
        is_more_continuous = other_counts[best_index] >= max(
            continuous_counts[index] + 3, _MIN_CONTINUOUS_EDGES + 1
        )
        if is_more_continuous and other_errors[best_index] * _MIN_ERROR_RATIO < errors[index]:
            mapping = FaceMapping("no common convention", tuple(order[best_index]), tuple(turns[best_index]))
            return MatchResult(mapping, "unique", is_default=False)
    if continuous_counts[index] < _MIN_CONTINUOUS_EDGES:
        for candidate in conventions[1:]:
            if candidate.image_indices == selected.image_indices and _is_more_upright(
                images, candidate, selected
            ):
                return MatchResult(candidate, "discontinuous", is_default=False)
        return MatchResult(selected, "discontinuous", is_default=True)
    return MatchResult(selected, "unique" if near_best.sum() == 1 else "ambiguous", is_default=index == 0)


def _is_more_upright(images: Sequence[Pixels], candidate: FaceMapping, default: FaceMapping) -> bool:
    """Labeled cubes have no continuous edges, but their four side faces correlate when all are upright."""

    def compute_correlation(mapping: FaceMapping) -> float:
        step = max(len(images[0]) // _EDGE_SAMPLE_COUNT, 1)
        sides = np.array([face[::step, ::step, :3] for face in mapping.arrange_faces(images)])[[0, 1, 4, 5]]
        features = np.abs(sides - np.median(sides, axis=(1, 2), keepdims=True)).sum(axis=-1, dtype=float)
        features = (features - features.mean(axis=(1, 2), keepdims=True)).reshape(4, -1)
        features /= np.linalg.norm(features, axis=1, keepdims=True) + 1e-12
        return float(((features @ features.T).sum() - 4) / 12)

    return len(images[0]) >= 32 and compute_correlation(candidate) > max(
        compute_correlation(default) + 0.05, 0.3
    )


def _list_upright_mappings(default: FaceMapping) -> tuple[list[list[int]], list[list[int]]]:
    """Return the orders and turns that keep the side faces upright, those closest to `default` first."""
    orders = np.array(list(permutations(default.image_indices)))
    distances = (orders != default.image_indices) @ [
        1,
        1,
        4,
        4,
        2,
        1,
    ]  # Keep up and down if possible, then the front.
    turns = [[0, 0, top, bottom, 0, 0] for top, bottom in product(range(4), repeat=2)]
    return orders[distances.argsort(kind="stable")].repeat(len(turns), axis=0).tolist(), turns * len(orders)


def _compute_edge_tables(images: Sequence[Pixels], is_8_bit: bool) -> tuple[Floats, NDArray[np.bool_]]:
    """Return, for each pair of image sides, the mean difference and whether the pair is continuous."""
    size = len(images[0])
    # Sides run clockwise from the top, so two adjoining sides run in opposite directions.
    borders = np.array([np.rot90(image, side)[:2, :, :3] for image in images for side in range(4)])
    borders = np.abs(borders)
    exposure = borders.mean() or 1
    # Tone mapping brightens a dark image, and with it the error of 8-bit rounding and JPEG compression.
    next_values = borders + np.maximum(_SRGB_SLOPE * borders ** (1 - 1 / 2.4), 1 / 12.92) / 255
    borders, next_values = (np.sqrt(values / (values + exposure)) for values in (borders, next_values))
    noise = (
        max(_NOISE_FLOOR, _MAX_ERROR_STEPS * float((next_values - borders).mean()))
        if is_8_bit
        else _NOISE_FLOOR
    )
    bin_width = max(size // _EDGE_SAMPLE_COUNT, 1)
    margin = size % bin_width // 2
    borders = (
        borders[:, :, margin : margin + size // bin_width * bin_width]
        .reshape(len(borders), min(size, 2), -1, bin_width, 3)
        .mean(axis=3)
    )
    outer = borders[:, 0]
    differences = np.abs(outer[:, None] - outer[None, :, ::-1]).mean(axis=(2, 3))
    interior_differences = np.abs(outer - borders[:, -1]).mean(axis=(1, 2))
    median_differences = np.median(differences, axis=1)
    is_smooth = differences <= 1.5 * (interior_differences + interior_differences[:, None]) + 2 * noise
    is_significant = differences <= 0.25 * (median_differences + median_differences[:, None]) + _NOISE_FLOOR
    return differences, is_smooth & is_significant


def _find_adjacent_sides() -> np.ndarray:
    """Return the face indices and side indices that adjoin at each edge: (2, 12, 2)."""
    by_midpoint: dict[tuple[float, ...], list[tuple[int, int]]] = {}
    for face, (forward, right, up) in enumerate(FACE_AXES):
        for side, outward in enumerate((up, right, -up, -right)):
            by_midpoint.setdefault(tuple(forward + outward), []).append((face, side))
    return np.moveaxis(np.array(list(by_midpoint.values())), -1, 0)


_EDGES = _find_adjacent_sides()
