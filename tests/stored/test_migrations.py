"""`cubelight_schema` on load, append, link and enable."""

import shutil
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import bpy
import pytest

import cubelight
from cubelight.addon.blender.migrations import (
    Migration,
    get_file_error,
    register_migration,
    require_supported_file,
)
from cubelight.addon.blender.shared_groups import GROUP_BUILDERS, replace_node_group
from cubelight.addon.errors import CubelightError
from cubelight.addon.jobs import run
from cubelight.addon.scene.file_io import open_scene, save_scene
from cubelight.shaders.graph.animation import get_animated_paths
from cubelight.shaders.graph.builder import (
    Input,
    add_group_node,
    add_node,
    create_group,
    get_or_create_node_tree,
)
from cubelight.shaders.graph.roles import SCHEMA, get_role
from support.snapshot import create_snapshot

FIXTURE = Path(__file__).with_name("effects_1.blend")


@pytest.fixture
def blend_path(tmp_path):
    return Path(shutil.copy(FIXTURE, tmp_path))


@pytest.fixture
def events():
    """The calls of two migrations to schema 2, and of a third that no stored file needs."""
    calls = []

    @contextmanager
    def record_wrap_events(data):
        calls.append("enter")
        yield
        calls.append("exit")

    with (
        register_migration(Migration(2, lambda data: calls.append("first")))(),
        register_migration(Migration(1, lambda data: calls.append("obsolete")))(),
        register_migration(Migration(2, lambda data: calls.append("second"), record_wrap_events))(),
    ):
        yield calls


def get_stored_schemas(is_linked=False):
    datablocks = (datablock for datablock in bpy.data.user_map() if bool(datablock.library) == is_linked)
    return {datablock["cubelight_schema"] for datablock in datablocks if "cubelight_schema" in datablock}


def load_object(path, name, link=False):
    with bpy.data.libraries.load(str(path), link=link) as (_, target):
        target.objects = [name]
    bpy.context.scene.collection.objects.link(target.objects[0])
    bpy.context.view_layer.update()
    return target.objects[0]


def test_load_runs_migrations_in_order_and_once(blend_path, events):
    open_scene(blend_path)
    assert get_stored_schemas() == {SCHEMA}
    bpy.context.view_layer.update()
    save_scene(blend_path)
    open_scene(blend_path)
    assert events == ["enter", "first", "second", "exit"]


def test_append_migrates_only_the_appended_data(scene, blend_path):
    bpy.ops.cubelight.add_probe()
    received = []
    with register_migration(Migration(2, lambda data: received.extend(data.datablocks)))():
        probe = load_object(blend_path, "Probe")
    assert set(received) == {probe, probe.cubelight_probe.image}
    assert get_stored_schemas() == {SCHEMA}


def test_append_merges_shared_groups_and_keeps_their_values(blend_path, tmp_path):
    open_scene(Path(shutil.copy(blend_path, tmp_path / "target.blend")))
    materials = [bpy.data.objects["Lit"].active_material, load_object(blend_path, "Lit").active_material]
    layers = [
        next(
            node for node in material.node_tree.nodes if get_role(getattr(node, "node_tree", None)) == "phong"
        )
        for material in materials
    ]
    assert layers[0].node_tree == layers[1].node_tree
    assert (
        layers[0].inputs["Ambient Intensity"].default_value
        == layers[1].inputs["Ambient Intensity"].default_value
    )
    assert get_stored_schemas() == {SCHEMA}


def test_linked_data_is_migrated_only_once_it_is_local(scene, blend_path, events):
    probe = load_object(blend_path, "Probe", link=True)
    assert (events, get_stored_schemas(is_linked=True)) == ([], {1})
    probe.make_local()
    bpy.context.view_layer.update()
    assert get_stored_schemas() == {SCHEMA}


def test_register_migrates_the_open_file(blend_path):
    cubelight.unregister()
    try:
        bpy.ops.wm.open_mainfile(filepath=str(blend_path))
        assert get_stored_schemas() == {1}
    finally:
        cubelight.register()
    assert get_stored_schemas() == {SCHEMA}


def test_enabling_defers_the_migration_until_data_is_accessible(blend_path):
    name = "_bpy_restrict_state" if find_spec("_bpy_restrict_state") else "bpy_restrict_state"
    cubelight.unregister()
    try:
        bpy.ops.wm.open_mainfile(filepath=str(blend_path))
    finally:
        with import_module(name).RestrictBlend():  # As in `addon_utils.enable`.
            cubelight.register()
    assert get_stored_schemas() == {1}
    bpy.ops.cubelight.add_probe()
    assert get_stored_schemas() == {SCHEMA}


def test_migration_rebuilds_shared_groups(blend_path):
    def count_nodes():
        groups = (group for group in bpy.data.node_groups if get_role(group) in GROUP_BUILDERS)
        return {group.name: len(group.nodes) for group in groups}

    open_scene(blend_path)
    bpy.data.objects[0].update_tag()
    bpy.context.view_layer.update()  # A handler adapts the fog formula to the mirror's probe.
    expected = count_nodes()
    assert {get_role(bpy.data.node_groups[name]) for name in expected} == set(GROUP_BUILDERS)
    for name in expected:
        bpy.data.node_groups[name].nodes.new("ShaderNodeValue")
        bpy.data.node_groups[name]["cubelight_schema"] = 1
    save_scene(blend_path)
    open_scene(blend_path)
    assert count_nodes() == expected


def test_replace_node_group_matches_values_links_and_keys_by_socket_name(scene):
    def create_sum_group(*names):
        inputs = {name: Input("Float", 9.0) for name in names}
        return create_group("Group", "test", inputs, lambda sockets: {"Sum": sockets["A"] + sockets["B"]})

    old_group, new = (
        create_sum_group("Removed", "A", "B", "C"),
        create_sum_group("C", "Added", "B", "Also Added", "A"),
    )
    tree = get_or_create_node_tree(bpy.data.materials.new("Material"))
    group_node = add_group_node(tree, old_group, {"A": 1.0, "B": 2.0, "C": add_node(tree, "Value")[0]})
    target = add_node(tree, "Emission", {"Strength": group_node["Sum"]}).node
    inputs = group_node.node.inputs
    for name in ("A", "Removed"):
        inputs[name].keyframe_insert("default_value")
    replace_node_group(old_group, new)
    assert [inputs[name].default_value for name in ("A", "B", "Added")] == [1, 2, 9]
    assert [socket.name for socket in inputs if socket.is_linked] == ["C"]
    assert target.inputs["Strength"].links[0].from_socket.name == "Sum"
    assert get_animated_paths(tree) == {inputs["A"].path_from_id("default_value")}
    assert bpy.data.node_groups.keys() == ["Group"]


def test_failed_migration_is_reported_and_not_retried(blend_path, events):
    with register_migration(Migration(2, lambda data: 1 / 0))():
        with pytest.raises(CubelightError, match=r"Cannot migrate .*division by zero"):
            open_scene(blend_path)
        bpy.ops.mesh.primitive_cube_add()
    assert events.count("first") == 1


@pytest.fixture
def newer_blend_path(scene, tmp_path):
    bpy.ops.cubelight.add_probe()
    bpy.context.object["cubelight_schema"] = SCHEMA + 1
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "newer.blend"))
    return tmp_path / "newer.blend"


def test_library_functions_reject_newer_file(newer_blend_path):
    bpy.ops.mesh.primitive_plane_add()
    bpy.ops.wm.save_mainfile()
    bpy.ops.wm.open_mainfile(filepath=str(newer_blend_path))
    scene, view_layer, obj = bpy.context.scene, bpy.context.view_layer, bpy.context.object
    calls = {
        "blend:set_blend": (scene, [obj], "ADDITIVE"),
        "check.checklist:check_scene": (scene, view_layer),
        "check.fixes:fix_all": (scene, view_layer),
        "fog.fog:add_fog": (scene,),
        "fog.volumes:add_fog_volume": (scene, "BOX"),
        "lightmap.bake:bake": (scene, view_layer),
        "mirror.capturing:capture_mirrors": (scene, view_layer, []),
        "mirror.editing:add_mirror": (obj,),
        "phong:add_phong": ([obj], obj),
        "reflections.baking:bake_reflections": (scene, view_layer),
        "reflections.chrome:add_chrome": ([obj], scene),
        "reflections.dynamic:add_dynamic_chrome": (scene, view_layer, [obj]),
        "reflections.skybox:add_skybox": (scene, Path("sky.dds")),
        "reflections.skybox:adjust": (scene,),
    }
    expected = create_snapshot()
    for path, arguments in calls.items():
        module_name, name = path.split(":")
        with pytest.raises(CubelightError, match="saved by a newer Cubelight"):
            run(getattr(import_module(f"cubelight.addon.{module_name}"), name)(*arguments))
    assert create_snapshot() == expected


def test_library_function_migrates_data_appended_without_a_depsgraph_update(scene, blend_path):
    with bpy.data.libraries.load(str(blend_path)) as (_, target):
        target.objects = ["Lit"]
    require_supported_file()
    assert get_stored_schemas() == {SCHEMA}


def test_operators_and_commands_reject_newer_file(newer_blend_path, cli):
    content = newer_blend_path.read_bytes()
    status, out, err = cli("check", newer_blend_path, "--fix", "--save", newer_blend_path)
    assert status != 0
    assert "saved by a newer Cubelight" in out + err
    assert newer_blend_path.read_bytes() == content
    bpy.ops.wm.open_mainfile(filepath=str(newer_blend_path))
    with pytest.raises(RuntimeError, match="saved by a newer Cubelight"):
        bpy.ops.cubelight.add_fog()
    assert get_stored_schemas() == {SCHEMA + 1}
    bpy.ops.wm.read_homefile(use_empty=True)
    assert get_file_error() is None
