import os
import signal
import sys
from pathlib import Path
from subprocess import DEVNULL

import bpy
import pytest

from cubelight.addon.blender.process import create_child_environment
from support.checkout import ROOT, run_without_addon
from support.files import save_sky_scene, start_cubelight
from support.processes import find_child_pids, is_running, kill_process_group, needs_procfs, wait_until


@needs_procfs
@pytest.mark.parametrize(("name", "expected_status"), [("SIGTERM", 143), ("SIGKILL", -9)])
def test_signal_to_the_command_stops_the_worker_and_keeps_outputs(tmp_path, name, expected_status):
    scene = save_sky_scene(tmp_path / "a.blend")
    (tmp_path / "a.dds").write_text("previous")
    (temp_directory := tmp_path / "tmp").mkdir()
    arguments = ("capture", scene, "--out", tmp_path / "a.dds", "--size", 512, "--samples", 65536)
    with start_cubelight(*arguments, env=os.environ | {"TMPDIR": str(temp_directory)}) as command:
        try:
            assert any("Capturing" in line for line in command.stdout)
            (worker_pid,) = find_child_pids(command.pid)
            command.send_signal(signal.Signals[name])
            assert command.wait(timeout=60) == expected_status
            wait_until(lambda: not is_running(worker_pid), timeout=60)
        finally:
            kill_process_group(command)
    assert (tmp_path / "a.dds").read_text() == "previous"
    assert not list(tmp_path.rglob("*cubelight-*"))


@needs_procfs
def test_worker_of_a_killed_command_removes_its_staged_files(tmp_path):
    scene, output = save_sky_scene(tmp_path / "a.blend"), tmp_path / "out"
    options = ("--size", 4, "--samples", 1, "--no-denoise", "--frames", "1-500")
    # The output is not read, and a full pipe would block the command.
    with start_cubelight("capture", scene, "--out", output / "a.dds", *options, stdout=DEVNULL) as command:
        try:
            wait_until(lambda: any(output.glob(".cubelight-*/*/a_0001.dds")))
            (worker_pid,) = find_child_pids(command.pid)
            command.kill()
            wait_until(lambda: not is_running(worker_pid), timeout=60)
        finally:
            kill_process_group(command)
    assert not output.exists()


def test_child_environment_drops_only_a_bundled_ocio_config():
    bundled = Path(bpy.utils.system_resource("DATAFILES", path="colormanagement"), "config.ocio")
    assert "OCIO" not in create_child_environment({"OCIO": str(bundled)})
    for path in ("/studio/aces/config.ocio", "ocio://default"):
        assert create_child_environment({"OCIO": path})["OCIO"] == path


def test_child_environment_keeps_the_drivers_that_the_user_disabled():
    environment = create_child_environment({"VK_LOADER_DRIVERS_DISABLE": "intel*"})
    assert create_child_environment(environment)["VK_LOADER_DRIVERS_DISABLE"] == "intel*,lvp_icd*"


@pytest.mark.skipif(sys.platform != "linux" or bpy.app.version < (5, 3), reason="Vulkan is not the default")
def test_child_environment_selects_a_backend_other_than_software_vulkan(monkeypatch):
    monkeypatch.delenv("VK_LOADER_DRIVERS_DISABLE")
    for name, value in create_child_environment(os.environ).items():
        monkeypatch.setenv(name, value)
    run_without_addon(
        "import bpy, gpu; gpu.init(); "
        "assert gpu.platform.backend_type_get() != 'VULKAN' or 'llvmpipe' not in gpu.platform.renderer_get()"
    )


def test_script_that_registers_the_addon_exits_with_status_0():
    output = run_without_addon(
        f"import sys; sys.path.insert(0, {str(ROOT / 'tests')!r}); import bpy, support.checkout as checkout; "
        "checkout.load_cubelight().register(); print(bpy.ops.cubelight.add_fog())"
    )
    assert "FINISHED" in output
