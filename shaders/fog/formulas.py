"""The formula of each fog kind. Each returns the fog amount on the last segment of a ray path."""

from collections.abc import Callable
from functools import partial
from math import e, log, radians
from typing import Literal, TypeAlias

from ...addon.core.parameters import ParameterSpec
from ..graph.builder import Socket, Value, add_math_node, add_node, dot, lerp, maximum, minimum
from ..graph.parameters import GroupParameters, read_meters_per_unit
from .path import RayPath

FogKind: TypeAlias = Literal["DISTANCE", "EXPONENTIAL", "EXPONENTIAL_SQUARED", "HEIGHT"]

_MAX_DISTANCE = 1e9
PARAMETERS = {
    "color": ParameterSpec("Color", (0.447, 0.638, 1.0), "Color of the fog. Unreal's Fog Inscattering Color"),
    "start": ParameterSpec(
        "Start Distance", 0.0, "Distance from the camera where fog begins", subtype="DISTANCE"
    ),
    "range": ParameterSpec(
        "Range", 50.0, "Distance past the start at which fog is complete", subtype="DISTANCE"
    ),
    "density": ParameterSpec(
        "Fog Density", 0.02, "Exponential fog: extinction per meter. Height fog: as Unreal"
    ),
    "height": ParameterSpec(
        "Height",
        0.0,
        "Base height of height fog: the Z of Unreal's actor",
        -_MAX_DISTANCE,
        subtype="DISTANCE",
    ),
    "height_falloff": ParameterSpec(
        "Fog Height Falloff", 0.2, "The density halves every (10 ÷ falloff) meters of height"
    ),
    "max_opacity": ParameterSpec("Fog Max Opacity", 1.0, "Maximum opacity of height fog", 0, 1, "FACTOR"),
    "cutoff_distance": ParameterSpec(
        "Fog Cutoff Distance",
        0.0,
        "Surfaces beyond this are not fogged. Zero disables it",
        subtype="DISTANCE",
    ),
    "second_density": ParameterSpec("Second Fog Density", 0.0, "Density of a second layer of height fog"),
    "second_height_falloff": ParameterSpec("Second Fog Height Falloff", 0.2, "Falloff of the second layer"),
    "second_height_offset": ParameterSpec(
        "Second Fog Height Offset",
        0.0,
        "The second layer's height over the first",
        -_MAX_DISTANCE,
        subtype="DISTANCE",
    ),
    "directional_color": ParameterSpec(
        "Directional Inscattering Color", (0.0, 0.0, 0.0), "Inscattering of height fog around the sun"
    ),
    "directional_exponent": ParameterSpec(
        "Directional Inscattering Exponent", 4.0, "Higher values narrow the inscattering cone"
    ),
    "directional_start": ParameterSpec(
        "Directional Inscattering Start Distance",
        100.0,
        "Distance where inscattering begins",
        subtype="DISTANCE",
    ),
    "horizon": ParameterSpec(
        "Horizon", radians(15), "Elevation at which the sky is clear again", 0, radians(90), "ANGLE"
    ),
}
_LN2 = log(2)
#: Limit of base-2 exponents: opaque in practice, and products of such powers still fit a float32.
_MAX_EXPONENT = 60.0


def compute_linear_fog(parameters: GroupParameters, path: RayPath) -> Socket:
    """Return (|V| − start) / range, excluding the fog already applied up to a mirror.

    Cycles evaluates each node at every hit, so this is one unclamped node: the Mix Shader saturates it.
    """
    start, end = (
        maximum(parameters.start, path.segment_start),
        parameters.start + maximum(parameters.range, 1e-3),
    )
    return add_node(
        parameters.tree,
        "MapRange",
        {0: path.total_length, 1: start, 2: end, 4: path.is_view_ray},
        clamp=False,
    )[0]


def compute_exponential_fog(parameters: GroupParameters, path: RayPath, power: float) -> Socket:
    def compute_optical_depth(distance: Socket) -> Socket:
        return (
            maximum(distance - parameters.start, 0.0)
            * (parameters.density * read_meters_per_unit(parameters.tree))
        ) ** power

    return (
        1.0
        - e
        ** minimum(compute_optical_depth(path.segment_start) - compute_optical_depth(path.total_length), 0.0)
    ) * path.is_view_ray


DISTANCE_FORMULAS: dict[str, Callable[[GroupParameters, RayPath], Socket]] = {
    "DISTANCE": compute_linear_fog,
    "EXPONENTIAL": partial(compute_exponential_fog, power=1.0),
    "EXPONENTIAL_SQUARED": partial(compute_exponential_fog, power=2.0),
}


def compute_horizon_fog(parameters: GroupParameters, path: RayPath) -> tuple[Socket, Socket]:
    map_inputs = {
        0: -path.incoming.xyz()[2],
        2: maximum(add_math_node("SINE", parameters.horizon), 1e-4),
        3: path.is_view_ray,
        4: 0.0,
    }
    return add_node(parameters.tree, "MapRange", map_inputs, interpolation_type="SMOOTHSTEP")[
        0
    ], parameters.color


def compute_height_fog(parameters: GroupParameters, path: RayPath, to_sun: Value) -> tuple[Socket, Socket]:
    """Unreal's exponential height fog, whose densities and falloffs are per 1000 cm."""
    scale = read_meters_per_unit(parameters.tree) / 10.0
    fogged_length = maximum(path.total_length - maximum(path.segment_start, parameters.start), 0.0)
    end_height = path.position.xyz()[2] - parameters.height
    height_delta = -path.incoming.xyz()[2] * fogged_length

    def compute_mean_density(density: Socket, falloff: Socket, height: Socket) -> Socket:
        exponent_delta = height_delta * (falloff * scale)
        last = height * (falloff * scale)
        first, last = (2.0 ** minimum(-exponent, _MAX_EXPONENT) for exponent in (last - exponent_delta, last))
        taylor_approximation = first * (_LN2 - exponent_delta * (_LN2**2 / 2))
        return density * lerp(
            taylor_approximation, (first - last) / exponent_delta, abs(exponent_delta) > 0.01
        )

    depth_per_unit = scale * (
        compute_mean_density(parameters.density, parameters.height_falloff, end_height)
        + compute_mean_density(
            parameters.second_density,
            parameters.second_height_falloff,
            end_height - parameters.second_height_offset,
        )
    )

    def compute_opacity(distance: Socket) -> Socket:
        return 1.0 - 2.0 ** -minimum(depth_per_unit * distance, _MAX_EXPONENT)

    amount = minimum(compute_opacity(fogged_length), parameters.max_opacity)
    inscattering = maximum(-dot(path.incoming, to_sun), 0.0) ** parameters.directional_exponent
    inscattering = inscattering * compute_opacity(
        maximum(fogged_length - maximum(parameters.directional_start - path.segment_start, 0.0), 0.0)
    )
    is_beyond_cutoff = (parameters.cutoff_distance > 0.0) * (path.total_length > parameters.cutoff_distance)
    return amount * (
        1.0 - is_beyond_cutoff
    ) * path.is_view_ray, parameters.color + parameters.directional_color * (inscattering / amount)
