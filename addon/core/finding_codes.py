"""Codes and severities of checklist findings. The values are public: reports and operators use them."""

from enum import StrEnum


class FindingCode(StrEnum):
    UV_MISSING = "uv-missing"
    UV_OVERLAP = "uv-overlap"
    UV_OUT_OF_RANGE = "uv-out-of-range"
    UV_DEGENERATE = "uv-degenerate"
    UV_PADDING = "uv-padding"
    NORMALS_FLIPPED = "normals-flipped"
    DENSITY_LOW = "density-low"
    DENSITY_HIGH = "density-high"
    NO_LIGHT = "no-light"
    TEXTURE_MISSING = "texture-missing"
    LIBRARY_MISSING = "library-missing"
    NOT_CHECKED = "not-checked"
    LIGHTS_MOVABLE = "lights-movable"
    NOTHING_STATIC = "nothing-static"
    CYCLES_DISABLED = "cycles-disabled"
    REALTIME_GI = "realtime-gi"
    LAYER_OVERRIDE = "layer-override"
    NO_BOUNCES = "no-bounces"
    FLOOR_UNLIT = "floor-unlit"


class Severity(StrEnum):
    #: The bake would be incorrect.
    ERROR = "error"
    #: The bake would have low quality, or differ from the user's intent.
    WARNING = "warning"
