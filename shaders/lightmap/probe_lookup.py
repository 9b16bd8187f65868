"""Sample the light volume: a trilinear lookup of spherical harmonics in the image of the probe grids."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import bpy

from ..cube_lookup import get_or_create_unfiltered_group
from ..graph.builder import (
    Input,
    Node,
    Socket,
    Value,
    add_group_node,
    add_math_node,
    add_node,
    combine_xyz,
    create_group,
    dot,
    lerp,
    maximum,
    minimum,
)
from ..graph.node_batch import run_in_batch
from ..graph.roles import Role

ROLE = Role.PROBE_LOOKUP
#: Reflections use the constant and linear harmonics only, as EEVEE does for the world's diffuse light.
_LINEAR_COEFFICIENT_COUNT = 4


@dataclass(frozen=True)
class GridTexels:
    """The box of a probe grid, and its first row in each band of the image."""

    minimum: Sequence[float]
    spacing: Sequence[float]
    counts: Sequence[float]
    row: int


def create_probe_lookup(
    image: bpy.types.Image,
    grids: Sequence[GridTexels],
    sky: Sequence[Sequence[float]],
    factors: Sequence[float],
) -> bpy.types.NodeTree:
    """Return a group whose outputs are irradiance ÷ π: Light around Normal, the others around Reflection.

    Light is sampled Offset cells from the surface.
    Environment excludes the direct light of lamps, and Sky is the unoccluded `sky`. `image` has a band for
    each coefficient of all light, then for each of the direct light. `factors` convert these from radiance.
    """
    count = len(factors)

    def evaluate_harmonics(coefficients: Sequence[Socket], direction: Socket) -> Socket:
        x, y, z = direction.xyz()
        polynomials: list[Value] = [1.0, y, z, x]
        if len(coefficients) > _LINEAR_COEFFICIENT_COUNT:
            polynomials += [x * y, y * z, z * z * 3.0 - 1.0, x * z, x * x - y * y]
        terms = (
            coefficient * (polynomial * factor)  # type: ignore[operator]
            for coefficient, polynomial, factor in zip(coefficients, polynomials, factors, strict=False)
        )
        return maximum(reduce(add, terms), 0.0)

    def build_outputs(inputs: Node) -> dict[str, Socket]:
        geometry = add_node(inputs.node.id_data, "NewGeometry")
        surface = _BandSampler(image, 2 * count, grids, geometry["Position"], inputs["Offset"])
        # Reflections come from in front of the surface, so the probes behind a wall must have no weight.
        front = _BandSampler(image, 2 * count, grids, geometry["Position"], geometry["Normal"])
        # The samplers have group nodes, which a batch cannot link. The rest is hundreds of plain nodes.
        return run_in_batch(lambda: build_light(inputs, surface, front))

    def build_light(inputs: Node, surface: "_BandSampler", front: "_BandSampler") -> dict[str, Socket]:
        indirect = [
            front.sample_band(band) - front.sample_band(count + band)
            for band in range(_LINEAR_COEFFICIENT_COUNT)
        ]
        sky_coefficients = [
            add_node(inputs.node.id_data, "CombineXYZ", dict(enumerate(color)))[0]
            for color in sky[:_LINEAR_COEFFICIENT_COUNT]
        ]
        return {
            "Sky": evaluate_harmonics(sky_coefficients, inputs["Reflection"]),
            "Light": evaluate_harmonics(list(map(surface.sample_band, range(count))), inputs["Normal"]),
            "Environment": evaluate_harmonics(indirect, inputs["Reflection"]),
        }

    sockets = dict.fromkeys(("Normal", "Reflection", "Offset"), Input("Vector"))
    return create_group("Light Volume", ROLE, sockets, build_outputs)


class _BandSampler:
    """Interpolates at `position` + `cell_offset` cells, in the last grid that contains `position`."""

    def __init__(
        self,
        image: bpy.types.Image,
        band_count: int,
        grids: Sequence[GridTexels],
        position: Socket,
        cell_offset: Socket,
    ) -> None:
        self._image, self._band_count = image, band_count
        cell, counts, row = _select_grid(grids, position)
        last_cell = counts - 1.0
        x, y, z = minimum(maximum(cell + cell_offset - 0.5, 0.0), last_cell).xyz()
        lower_z = minimum(add_math_node("FLOOR", z), last_cell.xyz()[2] - 1.0)
        self._upper_weight, x_count = z - lower_z, counts.xyz()[0]
        width, height = image.size
        self._slices = [
            add_group_node(
                position.tree,
                get_or_create_unfiltered_group(),
                {"UV": combine_xyz((slice_z * x_count + x + 0.5) / width, (y + row + 0.5) / height, 0.0)},
            )[0]
            for slice_z in (lower_z, lower_z + 1.0)
        ]

    def sample_band(self, band: int) -> Socket:
        lower, upper = (
            add_node(
                coordinates.tree,
                "TexImage",
                {"Vector": add_math_node("ADD", coordinates, (0.0, 0.0, band / self._band_count))},
                image=self._image,
                projection="TUBE",
                extension="EXTEND",
            )["Color"]
            for coordinates in self._slices
        )
        return lerp(lower, upper, self._upper_weight)


def _select_grid(grids: Sequence[GridTexels], position: Socket) -> tuple[Socket, Socket, Socket]:
    """Return `position` in cells from the grid's minimum, the grid's cell counts, and its row."""
    tree, first = position.tree, grids[0]
    cell = (position - first.minimum) / first.spacing
    counts = add_node(tree, "CombineXYZ", dict(enumerate(first.counts)))[0]
    row = add_node(tree, "Math", {0: first.row, 1: 0.0})[0]
    for grid in grids[1:]:
        grid_cell = (position - grid.minimum) / grid.spacing
        excess = maximum(abs(grid_cell / grid.counts - 0.5) - 0.5, 0.0)
        is_inside = 1.0 - (dot(excess, (1.0, 1.0, 1.0)) > 0.0)
        cell, counts = lerp(cell, grid_cell, is_inside), lerp(counts, grid.counts, is_inside)
        row = lerp(row, grid.row, is_inside)
    return cell, counts, row
