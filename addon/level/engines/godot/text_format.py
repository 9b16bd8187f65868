"""Godot's text formats: values, `.tscn` scenes and INI files. All strings are escaped here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\0": ""})


@dataclass(frozen=True)
class Expression:
    """Text that is already in Godot's syntax."""

    text: str


Value: TypeAlias = "bool | int | float | str | Expression | Sequence[Value] | Mapping[str, Value]"
Properties: TypeAlias = dict[str, Value]


def format_value(value: Value) -> str:
    if isinstance(value, Expression):
        return value.text
    if isinstance(value, str):
        return f'"{value.translate(_ESCAPES)}"'
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float):
        return repr(float(f"{value:.8g}"))
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{format_value(key)}: {format_value(value[key])}" for key in value) + "}"
    return "[" + ", ".join(map(format_value, value)) + "]"


def pack_numbers(type_name: str, numbers: ArrayLike, *, digit_count: int = 8) -> Expression:
    """Return a constructor such as `Vector3(1, 2, 3)`. Floats keep `digit_count` significant digits."""
    array = np.ravel(numbers)
    item_format = "%d" if array.dtype.kind in "iu" else f"%.{digit_count}g"
    return Expression(f"{type_name}({', '.join([item_format] * array.size) % tuple(array.tolist())})")


def pack_transform(matrix: ArrayLike) -> Expression:
    array = np.asarray(matrix, np.float64)
    return pack_numbers("Transform3D", [*array[:3, :3].ravel(), *array[:3, 3]])


def pack_node_path(path: str) -> Expression:
    return Expression(f"NodePath({format_value(path)})")


def format_ini(sections: Mapping[str, Properties]) -> str:
    """Return an `.import` file or `project.godot`. The section "" has no header."""
    return "\n".join(
        _format_section(f"[{name}]\n" if name else "", properties, "=")
        for name, properties in sections.items()
    )


def _format_section(header: str, properties: Properties, separator: str = " = ") -> str:
    return header + "".join(f"{key}{separator}{format_value(value)}\n" for key, value in properties.items())


def _format_header(tag: str, attributes: Properties) -> str:
    return f"[{tag}{''.join(f' {key}={format_value(value)}' for key, value in attributes.items())}]\n"


@dataclass
class _Node:
    attributes: Properties
    properties: Properties = field(default_factory=dict)


class TextScene:
    """A `.tscn` file. Node paths are relative to the root, which is ".". Equal resources are shared."""

    def __init__(self, root_name: str) -> None:
        self._external_ids: dict[tuple[str, str], str] = {}
        self._embedded_ids: dict[tuple[str, str], str] = {}
        self._nodes = {".": _Node({"name": root_name, "type": "Node3D"})}

    def add_external_resource(self, type_name: str, relative_path: str) -> Expression:
        resource_id = self._external_ids.setdefault(
            (type_name, relative_path), str(len(self._external_ids) + 1)
        )
        return Expression(f'ExtResource("{resource_id}")')

    def add_resource(self, type_name: str, properties: Properties) -> Expression:
        key = type_name, _format_section("", properties)
        resource_id = self._embedded_ids.setdefault(key, f"{type_name}_{len(self._embedded_ids) + 1}")
        return Expression(f'SubResource("{resource_id}")')

    def add_node(self, parent: str, name: str, source: str | Expression, properties: Properties) -> str:
        """Return the path of a new node. `source` is a type name, or a PackedScene to instance."""
        unique_name, number = name, len(self._nodes)
        while (path := f"{parent}/{unique_name}".removeprefix("./")) in self._nodes:
            unique_name, number = f"{name}_{number}", number + 1
        attributes: Properties = {"name": unique_name, "type": source, "parent": parent}
        if isinstance(source, Expression):
            attributes["instance"] = attributes.pop("type")
        self._nodes[path] = _Node(attributes, dict(properties))
        return path

    def set_properties(self, path: str, properties: Properties) -> None:
        """Set `properties` on a node of this scene or of an instanced one."""
        parent, _, name = path.rpartition("/")
        self._nodes.setdefault(path, _Node({"name": name, "parent": parent})).properties |= properties

    def format_text(self) -> str:
        sections = ["[gd_scene format=3]\n"]
        for (type_name, path), resource_id in self._external_ids.items():
            sections.append(
                _format_header("ext_resource", {"type": type_name, "path": path, "id": resource_id})
            )
        for (type_name, body), resource_id in self._embedded_ids.items():
            sections.append(_format_header("sub_resource", {"type": type_name, "id": resource_id}) + body)
        for node in self._nodes.values():
            sections.append(_format_section(_format_header("node", node.attributes), node.properties))
        # The editor drops the properties of an instance's nodes on saving, unless the instance is editable.
        instance_paths = [path for path, node in self._nodes.items() if "instance" in node.attributes]
        return "\n".join(
            [*sections, *(_format_header("editable", {"path": path}) for path in instance_paths)]
        )
