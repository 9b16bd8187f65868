"""Direct3D's blend states, rewritten as A + B × destination."""

from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any, Literal, NamedTuple, TypeAlias

#: The order is that of the operator's enum items.
BlendFactor: TypeAlias = Literal[
    "ZERO",
    "ONE",
    "SRC_COLOR",
    "INV_SRC_COLOR",
    "SRC_ALPHA",
    "INV_SRC_ALPHA",
    "DEST_ALPHA",
    "INV_DEST_ALPHA",
    "DEST_COLOR",
    "INV_DEST_COLOR",
    "SRC_ALPHA_SAT",
    "BLEND_FACTOR",
    "INV_BLEND_FACTOR",
    "SRC1_COLOR",
    "INV_SRC1_COLOR",
    "SRC1_ALPHA",
    "INV_SRC1_ALPHA",
]
BlendOperator: TypeAlias = Literal["ADD", "SUBTRACT", "REV_SUBTRACT", "MIN", "MAX"]


class BlendInputs(NamedTuple):
    """The operands of a blend factor other than the destination, as numbers or sockets."""

    color: Any
    alpha: Any
    blend_factor: Any
    second_color: Any
    second_alpha: Any


_SIGNS = {"ADD": (1.0, 1.0), "SUBTRACT": (1.0, -1.0), "REV_SUBTRACT": (-1.0, 1.0)}
_SCALAR_FACTORS = ("ZERO", "ONE", "SRC_ALPHA", "INV_SRC_ALPHA", "SRC1_ALPHA", "INV_SRC1_ALPHA")


def evaluate_factor(name: str, inputs: BlendInputs) -> Any:
    if name.startswith("INV_"):
        return 1.0 - evaluate_factor(name.removeprefix("INV_"), inputs)
    return {
        "ZERO": 0.0,
        "ONE": 1.0,
        "SRC_COLOR": inputs.color,
        "SRC_ALPHA": inputs.alpha,
        "BLEND_FACTOR": inputs.blend_factor,
        "SRC1_COLOR": inputs.second_color,
        "SRC1_ALPHA": inputs.second_alpha,
    }[name]


def format_factor(name: str) -> str:
    if name.startswith("INV_"):
        return f"(1 − {format_factor(name.removeprefix('INV_'))})"
    return {
        "ZERO": "0",
        "ONE": "1",
        "SRC_COLOR": "source",
        "SRC_ALPHA": "alpha",
        "DEST_COLOR": "destination",
        "DEST_ALPHA": "destination alpha",
        "SRC_ALPHA_SAT": "min(alpha, 1 − destination alpha)",
        "BLEND_FACTOR": "blend factor",
        "SRC1_COLOR": "second color",
        "SRC1_ALPHA": "second alpha",
    }[name]


@dataclass(frozen=True)
class BlendState:
    """result = source × source factor (operator) destination × destination factor"""

    source: BlendFactor
    destination: BlendFactor
    operator: BlendOperator = "ADD"
    #: Whether alpha is first thresholded to 0 or 1 at the clip value.
    is_masked: bool = False

    def get_unsupported_reason(self) -> str | None:
        """Return why no Blender renderer can express this state, or None if one can."""
        if self.operator not in _SIGNS:
            return (
                f"{self.operator} compares with the destination, which a material can only scale and add to"
            )
        for name in (self.source, self.destination):
            if name.endswith(("DEST_ALPHA", "_SAT")):
                return f"{name} needs the destination's alpha, which a material cannot read"
        if self.destination.endswith("DEST_COLOR"):
            return f"{self.destination} as the destination factor squares it, which a material cannot do"
        return None

    def compute_terms(self, inputs: BlendInputs) -> tuple[Any, Any]:
        """Return A and B of A + B × destination."""
        source_sign, destination_sign = _SIGNS[self.operator]
        source = inputs.color * source_sign
        destination_weight = evaluate_factor(self.destination, inputs) * destination_sign
        if self.source == "DEST_COLOR":
            return 0.0, destination_weight + source
        if self.source == "INV_DEST_COLOR":
            return source, destination_weight - source
        return source * evaluate_factor(self.source, inputs), destination_weight

    @property
    def needs_color(self) -> bool:
        """Whether the source must be a color. Otherwise it can be any shader, including a lit one."""
        is_weighted = self.source in _SCALAR_FACTORS and self.operator != "REV_SUBTRACT"
        return not is_weighted or self.destination.endswith("SRC_COLOR")

    @property
    def is_opaque(self) -> bool:
        return not any(destination_weight for _, destination_weight in _sample_terms(self))

    @property
    def has_negative_term(self) -> bool:
        return min(map(min, _sample_terms(self))) < 0

    @property
    def is_filter(self) -> bool:
        """Whether it modifies the background without occluding it: it fades in fog and casts no shadow."""
        has_color_factor = self.source.endswith("DEST_COLOR") or self.destination.endswith("_COLOR")
        return not self.is_opaque and (
            has_color_factor or self.destination == "ONE" or self.has_negative_term
        )


@cache
def _sample_terms(state: BlendState) -> set[tuple[float, float]]:
    """Return the values of `state.compute_terms` for inputs from 0 to 1."""
    return {state.compute_terms(BlendInputs(*values)) for values in product((0.0, 0.5, 1.0), repeat=5)}
