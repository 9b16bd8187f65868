"""Carry the values of Python drivers to a process that runs no scripts, where each would evaluate to 0."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress

import bpy

DriverValue = bool | int | float | str


def read_driver_values() -> dict[str, DriverValue]:
    """Return the current value of each property that a Python driver sets, for `freeze_drivers`."""
    values = {}
    for key, owner, curve in _iterate_python_drivers():
        with suppress(ValueError, IndexError):  # The driven property was removed.
            value = owner.path_resolve(curve.data_path)
            values[key] = value if isinstance(value, DriverValue) else value[curve.array_index]
    return values


def freeze_drivers(values: Mapping[str, DriverValue]) -> None:
    """In a copy of the file, stop the Python drivers and set their properties to `values`."""
    for key, owner, curve in _iterate_python_drivers():
        if key not in values:
            continue
        curve.driver.is_valid = False  # Unlike `mute`, this is in no fingerprint.
        path = curve.data_path
        if not isinstance(current := owner.path_resolve(path), DriverValue):
            current[curve.array_index] = values[key]
        elif path.endswith('"]'):
            struct_path, _, name = path.removesuffix('"]').rpartition('["')
            _resolve_struct(owner, struct_path)[bpy.utils.unescape_identifier(name)] = values[key]
        else:
            struct_path, _, name = path.rpartition(".")
            setattr(_resolve_struct(owner, struct_path), name, values[key])
        owner.update_tag()


def _resolve_struct(owner: bpy.types.ID, path: str) -> bpy.types.bpy_struct:
    return owner.path_resolve(path) if path else owner


def _iterate_python_drivers() -> Iterator[tuple[str, bpy.types.ID, bpy.types.FCurve]]:
    """Yield a key that is equal in a copy of the file, the datablock and the curve of each driver."""
    names = (prop.identifier for prop in bpy.data.bl_rna.properties if prop.type == "COLLECTION")
    for datablock in {datablock for name in names for datablock in getattr(bpy.data, name)}:
        for owner in (datablock, getattr(datablock, "node_tree", None)):
            animation = getattr(owner, "animation_data", None)
            for index, curve in enumerate(animation.drivers if animation else ()):
                if curve.driver.type == "SCRIPTED" and not curve.driver.is_simple_expression:
                    yield (
                        json.dumps([datablock.id_type, datablock.name_full, owner == datablock, index]),
                        owner,
                        curve,
                    )
