"""A render in a scratch scene neither changes the user's state nor depends on it."""

import tempfile

import bpy
import numpy as np
import pytest

from cubelight.addon import jobs
from cubelight.addon.blender.images import read_raw_pixels
from cubelight.addon.capture.capturing import capture_frames, capture_probes
from cubelight.addon.capture.probes import add_probe, create_viewpoint, stored_cubemap
from cubelight.addon.capture.settings import CaptureSettings
from cubelight.addon.mirror.capturing import capture_mirrors
from cubelight.addon.mirror.editing import add_mirror
from cubelight.addon.reflections.baking import bake_reflections
from support.lightmaps import create_bake_job, run_bake
from support.scenes import (
    add_camera,
    add_primitive,
    create_diffuse_material,
    create_emission_material,
    set_up_render,
    set_world,
)
from support.unkeyed import add_unkeyed_edits


@pytest.fixture
def probe(scene):
    set_world(1)
    scene.cubelight_check.resolution = 8
    add_primitive("plane", create_diffuse_material((0.6, 0.1, 0.1)), size=20).name = "Floor"
    return add_probe(scene.collection, (0, 0, 1), CaptureSettings(size=4, samples=1, denoise=False))


def add_ceiling_mirror():
    add_camera((0, 0, 1), (0, 0.1, 5))
    set_up_render(size=(4, 4), samples=1)
    return add_mirror(
        add_primitive("plane", create_emission_material(0), location=(0, 0, 2), rotation=(np.pi, 0, 0))
    )


@pytest.mark.parametrize("is_canceled", [False, True])
@pytest.mark.parametrize("kind", ["probe", "frames", "chrome", "mirror", "bake"])
def test_job_preserves_unkeyed_edits(scene, probe, tmp_path, kind, is_canceled):
    view_layer, mirror = bpy.context.view_layer, add_ceiling_mirror()
    if kind == "chrome":
        add_primitive("cube", location=(9, 0, 5))
        bpy.ops.cubelight.add_dynamic_chrome(size=4, samples=1, denoise=False)
    add_primitive("cube", location=(0, 9, 5))
    bpy.ops.rigidbody.object_add()
    assert_edits_are_present = add_unkeyed_edits()
    job = {
        "probe": lambda: capture_probes(scene, view_layer, [probe]),
        "frames": lambda: capture_frames(
            scene, view_layer, create_viewpoint(probe, scene), [2, 3], lambda *_: None
        ),
        "chrome": lambda: bake_reflections(scene, view_layer, range(1, 3)),
        "mirror": lambda: capture_mirrors(scene, view_layer, [mirror], range(2, 4)),
        "bake": lambda: create_bake_job(tmp_path, samples=1),
    }[kind]()
    if is_canceled:
        next(step for step in job if step.task).task.invoke_operator("EXEC_DEFAULT")
        job.close()
    else:
        jobs.run(job)
    assert_edits_are_present()


def test_captures_do_not_depend_on_the_lightmap_view(scene, probe, tmp_path):
    view_layer, mirror = bpy.context.view_layer, add_ceiling_mirror()
    run_bake(samples=1)
    set_world(2)  # So that the Baked view differs from Lit too.
    results = []
    for view in ("lit", "baked", "lighting"):
        scene.cubelight_lightmaps.view = view
        jobs.run(capture_probes(scene, view_layer, [probe]))
        jobs.run(capture_mirrors(scene, view_layer, [mirror], out=tmp_path / "mirror.exr", samples=8))
        results.append(
            [
                stored_cubemap(probe).faces[3].mean(axis=(0, 1)),
                read_raw_pixels(tmp_path / "mirror.exr").mean(axis=(0, 1)),
            ]
        )
        assert scene.cubelight_lightmaps.view == view
    assert all(color[0] > 4 * color[1] > 0 for color in results[0])
    assert np.allclose(results, results[0], rtol=0.01)


def test_capture_accepts_template_characters_in_the_temporary_directory(scene, probe, tmp_path, monkeypatch):
    (directory := tmp_path / "{3F25-04E0} ##[a]{{b}").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    jobs.run(capture_probes(scene, bpy.context.view_layer, [probe]))
    assert stored_cubemap(probe).faces[2] == pytest.approx(1)
    assert list(tmp_path.rglob("*")) == [directory]
