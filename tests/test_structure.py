"""The package layout, and registration."""

import ast
import subprocess
import sys
import tomllib
from functools import partial
from graphlib import TopologicalSorter
from typing import get_args

import bpy
import pytest

import cubelight
from cubelight.addon.blender import accessors
from cubelight.addon.blender.modal_job import ModalJobRunner
from support.checkout import ROOT
from support.snapshot import create_snapshot

FOUNDATION = {"errors", "core", "jobs"}
WITHOUT_BPY = FOUNDATION | {"texture", "geometry", "cube"}
BLENDER = WITHOUT_BPY | {"shaders", "blender"}
SERVICES = BLENDER | {"scene", "render", "materials"}
INDEPENDENT_FEATURES = {"convert", "capture", "mirror", "fog", "blend", "phong", "uv", "export"}
FEATURES = INDEPENDENT_FEATURES | {"reflections", "check", "light_volume", "lightmap"}
LIBRARY = SERVICES | FEATURES | {"status", "level"}

#: The packages that each package may import. docs/architecture.md draws the same table.
ALLOWED_IMPORTS = {
    "errors": set(),
    "jobs": {"errors"},
    "core": {"errors", "jobs"},
    "texture": FOUNDATION,
    "geometry": FOUNDATION,
    "cube": FOUNDATION | {"texture"},
    "shaders": {"core"},
    "blender": BLENDER,
    "scene": BLENDER,
    "render": BLENDER | {"scene"},
    "materials": BLENDER | {"scene"},
    **dict.fromkeys(INDEPENDENT_FEATURES, SERVICES),
    "reflections": SERVICES | {"capture", "convert"},
    "check": SERVICES | {"uv"},
    "light_volume": SERVICES | {"uv"},
    "lightmap": SERVICES | {"uv", "check", "export", "light_volume"},
    "status": SERVICES | FEATURES,
    "level": SERVICES | FEATURES | {"status"},
    "batch": BLENDER,
    "demo": LIBRARY,
    "cli": LIBRARY | {"batch", "demo"},
    "operators": LIBRARY,
    "panels": LIBRARY | {"operators"},
}
SOURCE_FILES = [
    path
    for directory in ("addon", "shaders", "operators", "panels")
    for path in (ROOT / directory).rglob("*.py")
]


def get_package(parts):
    return parts[1] if parts[0] == "addon" else parts[0]


def iterate_imports(path, *, at_import_time=False):
    """Yield the name parts of each imported name, from the project root, and whether it is relative."""
    tree, package = ast.parse(path.read_text(encoding="utf-8")), path.relative_to(ROOT).parent.parts
    for statement in tree.body if at_import_time else ast.walk(tree):
        if isinstance(statement, ast.Import):
            yield from ((alias.name.split("."), False) for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            base = package[: len(package) - statement.level + 1] if statement.level else ()
            module = statement.module.split(".") if statement.module else []
            yield from (([*base, *module, alias.name], statement.level > 0) for alias in statement.names)


def get_module_parts(path):
    return path.relative_to(ROOT).with_suffix("").parts


def test_imports_are_relative_and_follow_the_layer_table():
    violations = []
    for path in SOURCE_FILES:
        package = get_package(get_module_parts(path))
        for parts, is_relative in iterate_imports(path):
            is_allowed = not is_relative or get_package(parts) in {package, *ALLOWED_IMPORTS[package]}
            if parts[0] == "cubelight" or not is_allowed:
                violations.append(f"{path.relative_to(ROOT)} imports {'.'.join(parts)}")
    assert violations == []


def test_layer_table_and_modules_have_no_import_cycle():
    layers = {package: allowed - {package} for package, allowed in ALLOWED_IMPORTS.items()}
    assert set(TopologicalSorter(layers).static_order()) == set(layers)
    modules = {get_module_parts(path): path for path in SOURCE_FILES}
    graph = {
        module: {
            candidate
            for parts, _ in iterate_imports(path, at_import_time=True)
            for candidate in (tuple(parts), tuple(parts[:-1]))
            if candidate in modules
        }
        for module, path in modules.items()
    }
    assert set(TopologicalSorter(graph).static_order()) == set(modules)


def test_addon_has_at_most_six_loose_modules():
    assert len(list((ROOT / "addon").glob("*.py"))) <= 6


def test_lower_layers_work_with_bpy_blocked():
    modules = [
        ".".join(parts).removesuffix(".__init__")
        for parts in map(get_module_parts, SOURCE_FILES)
        if get_package(parts) in WITHOUT_BPY
    ]
    script = f"""
import importlib, sys
sys.path[:] = {[str(ROOT / "tests"), *sys.path]!r}
sys.modules.update(dict.fromkeys(["bpy", "bmesh", "mathutils"]))
from support.checkout import load_cubelight
load_cubelight()
for name in {modules!r}:
    importlib.import_module("cubelight." + name)
from cubelight.addon.cube.cubemap import Cubemap
import numpy
print(Cubemap(numpy.zeros((6, 4, 4, 4))).size)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (process.stdout.strip(), process.returncode) == ("4", 0), process.stderr


@pytest.mark.parametrize("accessor", [name for name in vars(accessors) if name.startswith("get_")])
def test_accessor_protocol_lists_the_registered_properties(scene, accessor):
    function = getattr(accessors, accessor)
    annotations = function.__annotations__
    group = function(scene if "scene" in annotations else bpy.data.objects.new("Empty", None))
    protocol = annotations["return"]
    if protocol is accessors.MirrorCollection:
        group, protocol = group.add(), accessors.MirrorProperties
    properties = {prop.identifier: prop for prop in group.bl_rna.properties if prop.is_runtime}
    assert set(protocol.__annotations__) - {"name"} == set(properties) - {"name"}
    for name, prop in properties.items():
        if prop.type == "ENUM":
            assert list(get_args(protocol.__annotations__[name])) == prop.enum_items.keys()


def test_manifest_and_package_versions_match():
    manifest, package = (
        tomllib.loads((ROOT / name).read_text()) for name in ("blender_manifest.toml", "pyproject.toml")
    )
    assert manifest["version"] == package["project"]["version"]


def test_unregister_removes_all_classes_and_register_changes_no_data(scene):
    before = create_snapshot()
    cubelight.unregister()
    try:
        assert not [name for name in dir(bpy.types) if name.startswith("CUBELIGHT_")]
        assert not [name for name in dir(scene) if name.startswith("cubelight")]
    finally:
        cubelight.register()
    assert create_snapshot() == before


def test_operators_and_their_properties_have_tooltips():
    for name in dir(bpy.ops.cubelight):
        definition = getattr(bpy.ops.cubelight, name).get_rna_type()
        assert definition.description, name
        for prop in definition.properties:
            assert prop.description or prop.is_hidden or prop.identifier == "rna_type", (name, prop.name)


def test_no_poll_accesses_files_during_a_job(scene, tmp_path):
    """File access releases the GIL. If a render thread starts then, Blender's data stays read-only."""
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "level.blend"))
    polls, calls = [getattr(bpy.ops.cubelight, name).poll for name in dir(bpy.ops.cubelight)], []
    panels = [getattr(bpy.types, name) for name in dir(bpy.types) if name.startswith("CUBELIGHT_PT_")]
    polls += [partial(panel.poll, bpy.context) for panel in panels if hasattr(panel, "poll")]

    def record_call(frame, event, function):
        if event == "c_call" and function.__name__ in ("stat", "lstat", "open", "scandir", "listdir"):
            calls.append((function.__name__, frame.f_back.f_code.co_filename))

    runner = ModalJobRunner(step for step in ())
    sys.setprofile(record_call)
    try:
        results = [poll() for poll in polls]
    finally:
        sys.setprofile(None)
        runner.close()
    assert any(results)
    assert calls == []
