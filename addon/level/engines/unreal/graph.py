"""Build material graphs as data. Graphs that differ only in parameter values share one material."""

import textwrap
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from ....core.serialization import format_json
from .names import NameTable
from .plan import (
    MaterialAsset,
    MaterialInstanceAsset,
    Plan,
    Value,
    encode_asset,
    encode_color,
    encode_enum,
    encode_struct,
)

SamplerType: TypeAlias = Literal["COLOR", "LINEAR_COLOR", "NORMAL"]


class Pin(NamedTuple):
    expression: int
    #: Empty for the first output.
    output: str = ""

    def select_output(self, name: str) -> "Pin":
        return Pin(self.expression, name)


class Graph:
    def __init__(self) -> None:
        self.properties: dict[str, Value] = {}
        #: By member of `MaterialProperty`.
        self.outputs: dict[str, Pin] = {}
        self.parameters: dict[str, Value] = {}
        self._expressions: list[tuple[str, dict[str, Value], dict[str, Pin]]] = []

    def add_expression(self, name: str, inputs: dict[str, Pin] | None = None, /, **properties: Value) -> Pin:
        """Return the expression `MaterialExpression<name>`. An equal one is reused."""
        expression = (f"MaterialExpression{name}", properties, inputs or {})
        if expression not in self._expressions:
            self._expressions.append(expression)
        return Pin(self._expressions.index(expression))

    def add_parameter(self, name: str, value: float | Sequence[float]) -> Pin:
        """A vector has three components."""
        is_vector = isinstance(value, Sequence)
        self.parameters[name] = encode_color(value[:3]) if isinstance(value, Sequence) else float(value)
        return self.add_expression("VectorParameter" if is_vector else "ScalarParameter", parameter_name=name)

    def add_texture(self, name: str, asset: str, sampler: SamplerType, uvs: Pin | None = None) -> Pin:
        """Return the texel at `uvs`, or without them the texture object, for a Custom expression."""
        self.parameters[name] = encode_asset(asset)
        return self.add_expression(
            "TextureSampleParameter2D" if uvs else "TextureObjectParameter",
            {"UVs": uvs} if uvs else None,
            parameter_name=name,
            sampler_type=encode_enum("MaterialSamplerType", f"SAMPLERTYPE_{sampler}"),
        )

    def add_code(self, title: str, size: int, code: str, **inputs: Pin | float | Sequence[float]) -> Pin:
        """Return a Custom expression of `size` components. An input that is no `Pin` becomes a parameter.

        `code` is an HLSL expression, or statements that return.
        """
        pins = {
            name: value if isinstance(value, Pin) else self.add_parameter(name, value)
            for name, value in inputs.items()
        }
        return self.add_expression(
            "Custom",
            pins,
            description=title,
            code=textwrap.dedent(code).strip() if "return " in code else f"return {code};",
            output_type=encode_enum("CustomMaterialOutputType", f"CMOT_FLOAT{size}"),
            inputs=[encode_struct("CustomInput", input_name=name) for name in pins],
        )

    def format_structure(self) -> str:
        return format_json([self.properties, self._expressions, self.outputs])

    def create_asset(self, name: str) -> MaterialAsset:
        """The current parameter values become the defaults."""
        expressions = []
        for class_name, properties, inputs in self._expressions:
            if "parameter_name" in properties:
                key = "texture" if "sampler_type" in properties else "default_value"
                properties = {key: self.parameters[str(properties["parameter_name"])], **properties}
            expressions.append({"class": class_name, "properties": properties, "inputs": inputs})
        return MaterialAsset(name, self.properties, expressions, self.outputs)


class GraphLibrary:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._names = plan, NameTable()
        self._parents: dict[str, str] = {}

    def add_instance(self, graph: Graph, name: str, parent_name: str) -> str:
        """Return the name of a new material instance. `parent_name` is used if no material fits yet."""
        if (structure := graph.format_structure()) not in self._parents:
            self._parents[structure] = self._names.allocate_name(f"M_{parent_name}")
            self._plan.materials.append(graph.create_asset(self._parents[structure]))
        name = self._names.allocate_name(f"MI_{name}")
        self._plan.material_instances.append(
            MaterialInstanceAsset(name, self._parents[structure], graph.parameters)
        )
        return name
