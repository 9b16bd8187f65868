"""Collect the public names, and add new ones to tests/public_names.json. Only an edit by hand removes one.

The file is a tree of names. Each leaf is a space-separated set of facts, such as a type or an enum's items.
"""

import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path

import bpy

PINNED_NAMES_FILE = Path(__file__).resolve().parents[1] / "tests" / "public_names.json"
_BOOKKEEPING_PROPERTIES = {"digest", "frame_digests", "is_owned", "seconds"}

Names = dict[str, "Names | str"]


def read_pinned_names() -> Names:
    return json.loads(PINNED_NAMES_FILE.read_text(encoding="utf-8"))


def get_properties(struct: bpy.types.Struct) -> list[bpy.types.Property]:
    """A property without a tooltip is internal, but for the file browser's."""
    return [
        prop
        for prop in struct.properties
        if prop.is_runtime
        and prop.identifier not in _BOOKKEEPING_PROPERTIES
        and (prop.identifier in ("filepath", "directory") or (prop.description and prop.identifier != "name"))
    ]


def get_public_operators() -> dict[str, bpy.types.Struct]:
    operators = {name: getattr(bpy.ops.cubelight, name) for name in dir(bpy.ops.cubelight)}
    return {
        name: operator.get_rna_type()
        for name, operator in operators.items()
        if "INTERNAL" not in operator.bl_options
    }


def get_library_member(module: str, name: str) -> object:
    return getattr(importlib.import_module(f"cubelight.addon.{module}"), name)


def describe_signature(member: object) -> str:
    """Return the required parameters as one fact, and each parameter with its index if it is positional."""
    if not (inspect.isfunction(member) or dataclasses.is_dataclass(member)):
        return ""
    required_names, facts = [], []
    for index, (name, parameter) in enumerate(inspect.signature(member).parameters.items()):
        if parameter.kind == parameter.VAR_KEYWORD:
            facts.append("**")
            continue
        facts.append(name if parameter.kind == parameter.KEYWORD_ONLY else f"{name}={index}")
        if parameter.default is parameter.empty:
            required_names.append(name)
    return " ".join([f"({','.join(required_names)})", *facts])


def _iterate_stored_properties(path: str, prop: bpy.types.Property) -> Iterator[tuple[str, str]]:
    """Blender stores an enum item as its number, so that is a fact too."""
    items = [f"{item.identifier}={item.value}" for item in getattr(prop, "enum_items", ())]
    yield path, " ".join([prop.type, *items])
    if prop.type in ("POINTER", "COLLECTION"):
        for member in prop.fixed_type.properties:
            if member.is_runtime and member.identifier != "name" and not _is_datablock_type(prop.fixed_type):
                yield from _iterate_stored_properties(f"{path}.{member.identifier}", member)


def _is_datablock_type(struct: bpy.types.Struct | None) -> bool:
    return struct is not None and (struct.identifier == "ID" or _is_datablock_type(struct.base))


def _collect_options(command: str) -> Names:
    with contextlib.redirect_stdout(io.StringIO()) as help_text:
        get_library_member("cli.main", "main")([command, "--help"])
    options = re.findall(r"(?:^  |, )(--[\w-]+)(?: \{(.*?)\})?", help_text.getvalue(), re.MULTILINE)
    return {option: choices.replace(",", " ") for option, choices in options}


def collect_names() -> Names:
    """Return the code's names. The pinned file alone decides which of the library's members are public."""
    return {
        "operators": {
            name: {
                prop.identifier: " ".join([prop.type, *getattr(prop, "enum_items", {}).keys()])
                for prop in get_properties(definition)
            }
            for name, definition in get_public_operators().items()
        },
        "properties": {
            path: facts
            for owner in (bpy.types.Scene, bpy.types.Object, bpy.types.WindowManager)
            for name, prop in owner.bl_rna.properties.items()
            # The window manager's others are the sidebar's state.
            if name.startswith("cubelight_density" if owner is bpy.types.WindowManager else "cubelight")
            for path, facts in _iterate_stored_properties(f"{owner.__name__}.{name}", prop)
        },
        "commands": {
            command: _collect_options(command) for command in get_library_member("cli.main", "COMMANDS")
        },
        "library": {
            module: {name: describe_signature(get_library_member(module, name)) for name in members}
            for module, members in read_pinned_names()["library"].items()
        },
    }


def merge_names(pinned: Names | str, current: Names | str) -> Names | str:
    """Return the union of two trees, or of two leaves."""
    if isinstance(pinned, str):
        return " ".join(dict.fromkeys([*pinned.split(), *current.split()]))
    return pinned | {
        name: merge_names(pinned[name], value) if name in pinned else value for name, value in current.items()
    }


def pin_new_names() -> None:
    names = merge_names(read_pinned_names(), collect_names())
    PINNED_NAMES_FILE.write_text(json.dumps(names, indent=1) + "\n", encoding="utf-8")
