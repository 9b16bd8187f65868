import bpy
import pytest

from cubelight.addon.errors import CubelightError
from cubelight.addon.reflections.chrome import add_chrome
from cubelight.addon.reflections.skybox import add_skybox
from support.checkout import ROOT, run_without_addon
from support.scenes import add_primitive
from support.snapshot import create_snapshot

# In another process, as disabling Cycles leaves dangling RNA behind.
_WITHOUT_CYCLES = """
import sys, bpy, addon_utils
sys.path.insert(0, {tests!r})
from support.checkout import load_cubelight
load_cubelight().register()
operators = bpy.ops.cubelight
operators.add_mirror(new=True)
operators.add_probe(size=4)
addon_utils.disable("cycles", default_set=True)
bpy.data.objects["Cube"].select_set(True)
for call in (
    lambda: operators.add_skybox(filepath={path!r}),
    lambda: operators.capture(which="ALL"),
    lambda: operators.capture_mirror(everything=True),
    operators.add_dynamic_chrome,
    operators.add_fog_volume,
    operators.bake_lightmaps,
):
    try:
        print(call())
    except RuntimeError as error:
        print("refused:", error, flush=True)

bpy.ops.object.select_all(action="DESELECT")
bpy.ops.mesh.primitive_plane_add()
plane = bpy.context.object
plane.data.materials.append(bpy.data.materials["Material"])
operators.add_phong()
operators.add_chrome(filepath={path!r})
operators.add_mirror()
operators.set_blend(mode="MULTIPLY")
operators.add_fog()
nodes = plane.active_material.node_tree.nodes
print("layers:", sum(node.type == "GROUP" and not node.hide for node in nodes))
for role in ("phong", "chrome", "mirror", "blend", "fog"):
    getattr(operators, "remove_" + role)()
print("restored:", plane.active_material.name, flush=True)

from cubelight.addon.blender.migrations import get_file_error
for name in ("effects_1.blend", "release_0_1/captures_1.blend"):
    bpy.ops.wm.open_mainfile(filepath={tests!r} + "/stored/" + name)
    print("file error:", get_file_error(), flush=True)
"""


@pytest.fixture
def cubemap_path(scene, tmp_path):
    add_primitive("cube")
    bpy.ops.cubelight.export_test_cube(filepath=str(path := tmp_path / "sky.dds"), size=8)
    return path


def test_disabled_cycles_is_reported_only_by_operators_that_need_it(cubemap_path):
    output = run_without_addon(_WITHOUT_CYCLES.format(tests=str(ROOT / "tests"), path=str(cubemap_path)))
    assert output.count("refused: Error: Cycles is disabled") == 6, output
    assert "layers: 5\n" in output, output
    assert "restored: Material\n" in output, output
    assert output.count("file error: None") == 2, output
    assert "Traceback" not in output, output


def test_add_chrome_and_add_skybox_reject_invalid_values_before_any_change(scene, cubemap_path):
    expected = create_snapshot()
    with pytest.raises(CubelightError, match="roughness must be at most 1"):
        add_chrome([bpy.context.object], cubemap_path, roughness=2)
    with pytest.raises(CubelightError, match="tint must be three numbers"):
        add_skybox(scene, cubemap_path, tint="red")
    assert create_snapshot() == expected
