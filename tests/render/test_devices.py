import json

import bpy
import pytest

from cubelight.addon.blender.cleanup import CleanupStack
from cubelight.addon.blender.preferences import CubelightPreferences, get_preferences
from cubelight.addon.errors import CubelightError
from cubelight.addon.jobs import Result, Step, run
from cubelight.addon.render import devices
from cubelight.addon.render.cycles_devices import list_processors, override_device, read_device_request
from cubelight.addon.render.device_selection import (
    GPU_BACKENDS,
    Device,
    DeviceRequest,
    Processor,
    rank_devices,
)
from cubelight.addon.scene.file_io import save_scene
from support.snapshot import create_snapshot

CPU = Processor("cpu", "Ryzen", "CPU", can_denoise=True)
RTX = [Processor("cuda", "RTX", "cuda_0", True), Processor("optix", "RTX", "optix_0", True)]
RADEONS = [Processor("hip", "Radeon A", "hip_0"), Processor("hip", "Radeon B", "hip_1")]
PROCESSORS = [CPU, *RADEONS, *RTX]


@pytest.fixture
def absent_backend(scene):
    present = {processor.backend for processor in list_processors(DeviceRequest())}
    return next(backend for backend in GPU_BACKENDS if backend not in present)


@pytest.fixture
def addon_preferences():
    addons = bpy.context.preferences.addons
    addon = addons.new()
    addon.module = CubelightPreferences.bl_idname
    yield addon.preferences
    addons.remove(addon)


def read_cycles_preferences():
    preferences = bpy.context.preferences.addons["cycles"].preferences
    return (
        preferences.compute_device_type,
        preferences.is_property_set("compute_device_type"),
        [(entry.id, entry.use) for entry in preferences.devices],
        bpy.context.preferences.is_dirty,
    )


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        ({}, "OptiX (RTX)"),
        ({"scene_selects_cpu": True}, "OptiX (RTX)"),
        ({"preferred_backend": "metal"}, "OptiX (RTX)"),
        ({"preferred_backend": "cuda"}, "CUDA (RTX)"),
        ({"preferred_backend": "cuda", "includes_cpu": True}, "CUDA (RTX, Ryzen)"),
        ({"preferred_backend": "cpu"}, "CPU (Ryzen, selected in Preferences > System)"),
        (
            {"preferred_backend": "cuda", "disabled_identifiers": ["cuda_0"]},
            "CPU (Ryzen, selected in Preferences > System)",
        ),
        (
            {"preferred_backend": "cuda", "scene_selects_cpu": True},
            "CPU (Ryzen, selected in Render Properties)",
        ),
        (
            {"preferred_backend": "hip", "disabled_identifiers": ["hip_0"]},
            "HIP (Radeon B, denoising on the CPU)",
        ),
        ({"device": "hip"}, "HIP (Radeon A, Radeon B, denoising on the CPU)"),
        ({"device": "cuda", "preferred_backend": "cpu", "scene_selects_cpu": True}, "CUDA (RTX)"),
        ({"device": "cuda", "disabled_identifiers": ["cuda_0"]}, "CUDA (RTX)"),
        ({"device": "cpu", "preferred_backend": "optix"}, "CPU (Ryzen)"),
    ],
)
def test_rank_devices_puts_the_users_choice_or_the_best_device_first(choices, expected):
    assert rank_devices(DeviceRequest(**choices), PROCESSORS)[0].label == expected


def test_rank_devices_falls_back_to_other_backends_only_for_auto():
    def list_ranking(device):
        ranking = rank_devices(DeviceRequest(device), PROCESSORS)
        return [(entry.backend, entry.denoises_on_gpu) for entry in ranking]

    assert list_ranking("cuda") == [("cuda", True), ("cuda", False)]
    assert list_ranking("auto") == [
        *list_ranking("optix"),
        *list_ranking("cuda"),
        ("hip", False),
        ("cpu", False),
    ]


def test_rank_devices_keeps_open_shading_language_off_backends_that_ignore_it():
    assert rank_devices(DeviceRequest(), PROCESSORS, uses_osl=True)[0].backend == "cpu"
    ranking = rank_devices(DeviceRequest(preferred_backend="optix"), PROCESSORS, uses_osl=True)
    assert [device.backend for device in ranking] == ["optix", "optix", "cpu"]
    with pytest.raises(CubelightError, match="Open Shading Language"):
        rank_devices(DeviceRequest("cuda"), PROCESSORS, uses_osl=True)


def test_default_scene_device_is_not_a_choice(scene):
    scene.render.engine = "CYCLES"
    assert not read_device_request().scene_selects_cpu
    scene.cycles.device = "CPU"
    assert read_device_request().scene_selects_cpu


def test_override_device_restores_the_preferences_and_the_scene(scene):
    backend = bpy.context.preferences.addons["cycles"].preferences.get_device_types(bpy.context)[-1][0]
    if backend == "NONE":
        pytest.skip("this build has no GPU backend")
    before = read_cycles_preferences()
    with CleanupStack() as cleanup:
        override_device(
            cleanup, scene, Device(backend.lower(), (Processor(backend.lower(), "GPU", "0"),), True)
        )
        active_backend, _, entries, _ = read_cycles_preferences()
        assert (active_backend, [identifier for identifier, use in entries if use]) == (backend, ["0"])
        assert (scene.cycles.device, scene.cycles.denoising_use_gpu) == ("GPU", True)
    assert read_cycles_preferences() == before
    assert not scene.cycles.is_property_set("device")


def test_verify_device_accepts_the_cpu_and_leaves_no_data(scene):
    before = create_snapshot()
    devices.verify_device(Device("cpu", (CPU,)))
    assert create_snapshot() == before


def test_auto_skips_a_gpu_whose_test_image_is_black_and_a_named_one_is_an_error(scene, monkeypatch):
    create_test_scene = devices._create_test_scene

    def create_black_scene(cleanup):
        test_scene = create_test_scene(cleanup)
        test_scene.cycles.film_exposure = 0
        return test_scene

    monkeypatch.setattr(devices, "list_processors", lambda request: [CPU, Processor("cuda", "RTX", "0")])
    monkeypatch.setattr(devices, "override_device", lambda *_: None)
    monkeypatch.setattr(devices, "_create_test_scene", create_black_scene)

    def create_job():
        with CleanupStack() as cleanup:
            devices.activate_device(cleanup, scene)
            yield Step("Rendering", 0.0)
        return Result("Done")

    steps = []
    result = run(devices.run_on_device(create_job()), steps.append)
    assert [step.label.split(" (")[0] for step in steps] == ["Starting CUDA", "Rendering"]
    assert result.summary == "Done. Device: CPU (Ryzen)"
    assert ["radiance of 0 " in warning for warning in result.warnings] == [True]
    with pytest.raises(CubelightError, match=r"CUDA .* does not work"):
        run(devices.run_on_device(create_job(), "cuda"))


def test_command_refuses_an_absent_device_before_it_opens_the_scene(cli, tmp_path, absent_backend):
    (tmp_path / "damaged.blend").write_text("not a scene")
    for arguments in (["lightmap", tmp_path / "damaged.blend"], ["demo"]):
        status, _, error = cli(*arguments, "--out", tmp_path / "out", "--device", absent_backend)
        assert (status, f"Device {absent_backend} was not found" in error) == (2, True)
    assert not (tmp_path / "out").exists()


def test_project_names_the_device_and_stays_up_to_date_on_another(cli, scene, tmp_path, absent_backend):
    save_scene(tmp_path / "empty.blend")
    (tmp_path / "cubelight.toml").write_text(
        f'[[capture]]\nscenes = "empty.blend"\nout = "sky.exr"\nat = [0, 0, 0]\nsize = 8\nsamples = 1\n'
        f'renderer = "cycles"\ndenoise = false\ndevice = "{absent_backend}"'
    )
    before = read_cycles_preferences()
    assert cli("build", tmp_path)[0] == 1
    for arguments, expected_status in ((["--device", "cpu"], "done"), ([], "up to date")):
        assert cli("build", tmp_path, *arguments)[0] == 0
        (job,) = json.loads((tmp_path / "build/result.json").read_text())["jobs"]
        assert (job["status"], job["device"][:5]) == (expected_status, "CPU (")
        assert job["summary"].endswith(job["device"])
    assert read_cycles_preferences() == before


def test_preferences_have_defaults_without_an_addon_entry():
    assert get_preferences().to_json() == {"device": "auto", "engine": "threejs"}


def test_operator_uses_its_argument_or_else_the_preference(scene, addon_preferences, absent_backend):
    bpy.ops.cubelight.add_probe(size=8, samples=1, denoise=False, renderer="cycles")
    addon_preferences.device = absent_backend
    with pytest.raises(RuntimeError, match=f"{absent_backend} was not found"):
        bpy.ops.cubelight.capture()
    assert bpy.ops.cubelight.capture(device="cpu") == {"FINISHED"}
