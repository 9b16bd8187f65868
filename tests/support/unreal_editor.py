"""A strict stand-in for Unreal's `unreal` module, generated from the API stub of Unreal 5.6.

It raises for a class, method, argument, enum member or editor property that the stub lacks, for a value
of the wrong type, and for a write to a read-only property. It models only the editor's bookkeeping.
"""

import ast
import inspect
import re
import runpy
import sys
from collections import defaultdict
from functools import cache
from importlib.metadata import distribution
from itertools import count
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

import numpy as np

from .fbx import read_fbx

_PROPERTY = re.compile(
    r"^    - ``(\w+)`` \((.+?)\):  \[(Read-Write|Read-Only)\](.*(?:\n      .*)*)", re.MULTILINE
)
_SCALAR_TYPES = {
    **dict.fromkeys(("str", "Name", "Text"), (str,)),
    **dict.fromkeys(("int", "int32", "uint8", "uint32"), (int,)),
    **dict.fromkeys(("float", "double"), (float, int)),
    "bool": (bool,),
}
_SCALAR_RESULTS = {"None": None, "bool": True, "int": 1, "float": 0.0, "str": "", "Name": ""}


@cache
def _index_stub():
    """Return the source of each top-level class and function. Parsing all 25 MB would take many seconds."""
    text = distribution("unreal-stub").locate_file("unreal/unreal.py").read_text(encoding="utf-8")
    matches = list(re.finditer(r"\n(?:class|def) (\w+)", text))
    ends = [*(match.start() for match in matches[1:]), len(text)]
    return {match[1]: text[match.start() + 1 : end] for match, end in zip(matches, ends, strict=True)}


@cache
def _find_function(class_name, name):
    """Return the definition of a method, or of a module function if `class_name` is None."""
    source = _index_stub()[class_name or name]
    if not (match := re.search(rf"^ *(def {name}\(.*:)$", source, re.MULTILINE)):
        return None
    assert "deprecated:" not in source[match.end() :].partition("\n        ...")[0], f"{name} is deprecated"
    return ast.parse(match[1] + " ...").body[0]


@cache
def _list_properties(class_name):
    return {name: rest for name, *rest in _PROPERTY.findall(_index_stub()[class_name])}


class _Instance:
    editor = None

    def __init__(self, *arguments, **keywords):
        self.values, self.calls, self.name = {}, [], f"{type(self).__name__}_{next(self.editor.ids)}"
        if arguments or keywords:
            self.values = self.editor.bind_arguments(
                _find_method(type(self), "__init__"), arguments, keywords
            )

    def __getattr__(self, name):
        if name in self.values:
            return self.values[name]
        return self.editor.create_function(_find_method(type(self), name), self)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        return False

    def get_editor_property(self, name):
        if name not in self.values:
            self.values[name] = self.editor.create_default(self._describe_property(name)[0])
        return self.values[name]

    def set_editor_property(self, name, value):
        type_name, access, description = self._describe_property(name)
        assert access == "Read-Write", f"{type(self).__name__}.{name} is read-only"
        assert "deprecated:" not in description, f"{type(self).__name__}.{name} is deprecated"
        self.editor.check_type(name, value, type_name)
        self.values[name] = value

    def set_editor_properties(self, properties):
        for name, value in properties.items():
            self.set_editor_property(name, value)

    def _describe_property(self, name):
        return _list_properties(type(self).__name__)[name]


class _Class(type):
    def __getattr__(cls, name):
        if not name.isupper():
            return cls.editor.create_function(_find_method(cls, name), cls)
        if not re.search(rf"^    {name}: ", _index_stub()[cls.__name__], re.MULTILINE):
            raise AttributeError(f"{cls.__name__} has no member {name}")
        member = cls()
        member.name = name
        setattr(cls, name, member)
        return member


def _find_method(cls, name):
    for base in cls.__mro__:
        if base.__name__ in _index_stub() and (definition := _find_function(base.__name__, name)):
            return definition
    raise AttributeError(f"{cls.__name__} has no method {name}")


class UnrealEditor:
    """One project. A method named `_call_<name>` models the API function of that name."""

    def __init__(self, config_directory):
        self.ids, self._config_directory = count(), config_directory
        self.assets, self.actors, self.metadata, self.warnings = {}, [], {}, []
        self.variables = defaultdict(float, {"Interchange.FeatureFlags.Import.FBX": 1.0})
        self.dirty_maps, self.answers_yes, self.call_counts = [], False, defaultdict(int)
        self._subsystems = {}
        self.module = ModuleType("unreal")
        self.module.__getattr__ = self._create_member
        self._base = _Class("Base", (_Instance,), {"editor": self})
        self.world_settings = self.module.WorldSettings()

    def run_script(self, path):
        with patch.dict(sys.modules, unreal=self.module):
            runpy.run_path(str(path), run_name="__main__")

    def find_actor(self, label, class_name):
        (actor,) = (a for a in self.actors if (a.values["label"], type(a).__name__) == (label, class_name))
        return actor

    def _create_member(self, name):
        if name not in _index_stub():
            raise AttributeError(f"unreal has no {name}")
        if base_match := re.match(r"class \w+\((\w+)", _index_stub()[name]):
            base = getattr(self.module, base_match[1]) if base_match[1] in _index_stub() else self._base
            member = _Class(name, (base,), {})
        else:
            member = self.create_function(_find_function(None, name), None)
        setattr(self.module, name, member)
        return member

    def create_function(self, definition, owner):
        def call_function(*arguments, **keywords):
            values = self.bind_arguments(definition, arguments, keywords)
            self.call_counts[definition.name] += 1
            if isinstance(owner, _Instance):
                owner.calls.append((definition.name, *values.values()))
            if model := getattr(self, f"_call_{definition.name}", None):
                return model(owner, *values.values())
            return self.create_default(ast.unparse(definition.returns))

        return call_function

    def bind_arguments(self, definition, arguments, keywords):
        declared = [argument for argument in definition.args.args if argument.arg not in ("self", "cls")]
        required_count = len(declared) - len(definition.args.defaults)
        parameters = [
            inspect.Parameter(
                argument.arg,
                inspect.Parameter.POSITIONAL_OR_KEYWORD,
                default=inspect.Parameter.empty if index < required_count else None,
            )
            for index, argument in enumerate(declared)
        ]
        values = inspect.Signature(parameters).bind(*arguments, **keywords).arguments
        for argument in declared:
            if argument.arg in values:
                self.check_type(argument.arg, values[argument.arg], ast.unparse(argument.annotation))
        return values

    def check_type(self, name, value, type_name):
        if type_name.startswith("Array["):
            assert isinstance(value, list), f"{name} must be a list, not {value!r}"
            for element in value:
                self.check_type(name, element, type_name[6:-1])
        elif type_name in _SCALAR_TYPES:
            assert type(value) in _SCALAR_TYPES[type_name], f"{name} must be {type_name}, not {value!r}"
        elif type_name == "Class":
            assert isinstance(value, _Class), f"{name} must be a class, not {value!r}"
        elif not type_name.startswith(("Union[", "Any")) and not (value is None and type_name == "Object"):
            assert isinstance(value, getattr(self.module, type_name)), (
                f"{name} must be {type_name}, not {value!r}"
            )

    def create_default(self, type_name):
        if type_name.startswith("Optional["):
            return None
        if type_name.startswith("Array["):
            return [self.create_default(type_name[6:-1])]
        return (
            _SCALAR_RESULTS[type_name] if type_name in _SCALAR_RESULTS else getattr(self.module, type_name)()
        )

    def _call_get_editor_subsystem(self, _, cls):
        return self._subsystems.setdefault(cls, cls())

    def _call_does_asset_exist(self, _, path):
        return path in self.assets

    def _call_load_asset(self, _, path):
        return self.module.StaticMesh() if path.startswith("/Engine/BasicShapes/") else self.assets.get(path)

    def _call_get_metadata_tag(self, _, asset, tag):
        return self.metadata.get((asset, tag), "")

    def _call_set_metadata_tag(self, _, asset, tag, value):
        self.metadata[asset, tag] = value

    def _call_get_dirty_map_packages(self, _):
        return self.dirty_maps

    def _call_new_level(self, _, path):
        self.assets[path] = self.module.World()
        return True

    def _call_create_asset(self, _, name, folder, cls, factory):
        assert f"{folder}/{name}" not in self.assets
        self.assets[f"{folder}/{name}"] = cls()

    def _call_import_asset_tasks(self, _, tasks):
        for task in tasks:
            file, path = Path(task.filename), f"{task.destination_path}/{task.destination_name}"
            if file.suffix != ".fbx":
                cls = self.module.TextureCube if file.suffix == ".dds" else self.module.Texture2D
                self.assets.setdefault(path, cls())
                continue
            assert not self.variables["Interchange.FeatureFlags.Import.FBX"]
            nodes = [
                node
                for node in read_fbx(file).values()
                if not node.name.startswith("UCX_") and not node.lod_index
            ]
            for node in nodes:
                mesh = self.assets.setdefault(
                    f"{path}_{node.name}" if nodes[1:] else path, self.module.StaticMesh()
                )
                slots = mesh.values["static_materials"] = [
                    self.module.StaticMaterial() for _ in node.slot_names
                ]
                for slot, name in zip(slots, node.slot_names, strict=True):
                    slot.values["imported_material_slot_name"] = name
                mesh.values["fbx_node"] = node

    def _call_create_material_expression(self, _, material, cls):
        assert issubclass(cls, self.module.MaterialExpression)
        return cls()

    def _call_spawn_actor_from_class(self, _, cls, location):
        assert issubclass(cls, self.module.Actor)
        self.actors.append(cls())
        return self.actors[-1]

    def _call_get_all_level_actors(self, _):
        return list(self.actors)

    def _call_destroy_actor(self, _, actor):
        self.actors.remove(actor)

    def _call_get_component_by_class(self, actor, cls):
        declared = [type_name for type_name, *_ in _list_properties(type(actor).__name__).values()]
        owned = [getattr(self.module, name) for name in declared if name.endswith("Component")]
        assert any(issubclass(cls, other) and other is not self.module.SceneComponent for other in owned), cls
        return actor.values.setdefault("component", cls())

    def _call_get_name(self, instance):
        return instance.name

    def _call_set_actor_label(self, actor, label):
        actor.values["label"] = label

    def _call_actor_has_tag(self, actor, tag):
        return tag in actor.values.get("tags", ())

    def _call_get_all_channels(self, section):
        return [self.module.MovieSceneScriptingDoubleChannel() for _ in range(10)]

    def _call_get_world_settings(self, _):
        return self.world_settings

    def _call_get_console_variable_float_value(self, _, name):
        return self.variables[name]

    _call_get_console_variable_bool_value = _call_get_console_variable_float_value

    def _call_execute_console_command(self, _, world, command):
        name, value = command.split()
        self.variables[name] = float(value)

    def _call_convert_relative_path_to_full(self, _, path):
        return str(self._config_directory)

    def _call_show_message(self, *_):
        return self.module.AppReturnType.YES if self.answers_yes else self.module.AppReturnType.NO

    def _call_log_warning(self, _, message):
        self.warnings.append(message)


def compute_actor_axes(roll, pitch, yaw):
    """Return an actor's X, Y and Z as rows. Yaw turns X toward Y, pitch raises X, and roll lowers Y."""

    def rotate_toward(axes, source, target, degrees):
        cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        axes[[source, target]] = [[cosine, sine], [-sine, cosine]] @ axes[[source, target]]

    axes = np.eye(3)
    for source, target, degrees in ((0, 1, yaw), (0, 2, pitch), (2, 1, roll)):
        rotate_toward(axes, source, target, degrees)
    return axes


def read_actor_pose(actor):
    """Return the location, the axes and the scale that the script gave `actor`."""
    calls = {name: arguments for name, *arguments in actor.calls}
    location, rotation, *_ = calls["set_actor_location_and_rotation"]
    location, scale = (
        np.array([vector.x, vector.y, vector.z]) for vector in (location, *calls["set_actor_scale3d"])
    )
    return location, compute_actor_axes(rotation.roll, rotation.pitch, rotation.yaw), scale


def read_actor_corners(actor):
    """Return the triangle corners of a static mesh actor in world space. Unreal's importer negates Y."""
    location, axes, scale = read_actor_pose(actor)
    return actor.component.static_mesh.fbx_node.positions * (1, -1, 1) * scale @ axes + location
