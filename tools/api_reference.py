"""Write docs/api.md from the registered operators and properties, and the library's pinned names."""

import ast
import dataclasses
import importlib
import inspect
import json
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

import bpy
from public_names import (
    get_library_member,
    get_properties,
    get_public_operators,
    pin_new_names,
    read_pinned_names,
)

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "api.md"
INTRODUCTION = """# API reference

These are the public names. A release changes one only with an upgrade step in the
[changelog](../CHANGELOG.md). [Commands and Python](reference.md) shows how to call them, and what else is
public. `python tools/run.py api` writes this page.
"""
_MAX_LISTED_CHOICES = 8


def format_default(prop: bpy.types.Property) -> str:
    if prop.type in ("POINTER", "COLLECTION"):
        return "None" if prop.type == "POINTER" else "[]"
    if prop.type == "ENUM":
        choices = prop.enum_items.keys()
        if 0 < len(choices) <= _MAX_LISTED_CHOICES and not prop.is_enum_flag:
            return "|".join(map(json.dumps, dict.fromkeys([prop.default, *choices])))
        return f"{json.dumps(prop.default)}|..." if choices else "..."
    if prop.type == "STRING":
        return json.dumps(prop.default)
    values = prop.default_array if prop.is_array else [prop.default]
    text = ", ".join(f"{value:g}" if prop.type == "FLOAT" else str(value) for value in values)
    return f"({text})" if prop.is_array else text


def format_entry(signature: str, description: str = "") -> list[str]:
    lines = textwrap.wrap(signature, 110, subsequent_indent=" " * 8, break_long_words=False)
    return lines + textwrap.wrap(description, 110, initial_indent="    ", subsequent_indent="    ")


def format_arguments(struct: bpy.types.Struct) -> str:
    return ", ".join(f"{prop.identifier}={format_default(prop)}" for prop in get_properties(struct))


def iterate_operators() -> Iterator[str]:
    for name, definition in get_public_operators().items():
        yield from format_entry(f"{name}({format_arguments(definition)})", definition.description)


def iterate_properties() -> Iterator[str]:
    for owner in (bpy.types.Scene, bpy.types.Object):
        for prop in sorted(owner.bl_rna.properties, key=lambda prop: prop.identifier):
            if prop.identifier.startswith("cubelight"):
                path = f"{owner.__name__}.{prop.identifier}{'[]' * (prop.type == 'COLLECTION')}"
                is_group = prop.type in ("POINTER", "COLLECTION")
                if text := format_arguments(prop.fixed_type) if is_group else prop.description:
                    yield from format_entry(f"{path}: {text}")


def format_signature(member: object, definition: ast.stmt) -> str:
    if isinstance(definition, ast.FunctionDef):
        return f"{definition.name}({ast.unparse(definition.args)}) -> {ast.unparse(definition.returns)}"
    arguments = ", ".join(
        field.name + f"={field.default!r}" * (field.default is not dataclasses.MISSING)
        for field in (dataclasses.fields(member) if dataclasses.is_dataclass(member) else ())
    )
    return f"class {definition.name}" + f"({arguments})" * bool(arguments)


def iterate_library() -> Iterator[str]:
    for module, names in read_pinned_names()["library"].items():
        yield f"# {module}"
        for name in names:
            member = get_library_member(module, name)
            (definition,) = ast.parse(inspect.getsource(member)).body
            description = " ".join((ast.get_docstring(definition) or "").split())
            yield from format_entry(format_signature(member, definition), description)


def format_page() -> str:
    sections = {
        "Operators": (
            "In `bpy.ops.cubelight`, with their defaults. The first of several choices is the default.",
            iterate_operators(),
        ),
        "Properties": ("Their names and defaults. Each has a tooltip in the sidebar.", iterate_properties()),
        "Library": (
            "By module of `cubelight.addon`. A `Job` does nothing until it is run.",
            iterate_library(),
        ),
    }
    return INTRODUCTION + "".join(
        f"\n## {title}\n\n{text}\n\n```text\n" + "\n".join(lines) + "\n```\n"
        for title, (text, lines) in sections.items()
    )


if __name__ == "__main__":
    sys.path.insert(0, str(ROOT / "tests"))
    importlib.import_module("support.checkout").load_cubelight().register()
    pin_new_names()
    PAGE.write_text(format_page(), encoding="utf-8")
