"""A real scheduler and workers, on the loopback interface only."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import bpy
import pytest

from cubelight.addon.batch.dask_runner import WORKER_TIMEOUT_VARIABLE
from support.checkout import ROOT
from support.files import save_sky_scene, start_cubelight
from support.processes import find_child_pids, kill_process_group, needs_procfs, wait_until

pytest.importorskip("distributed")
pytestmark = [pytest.mark.skipif(bool(bpy.app.binary_path), reason="Dask is a pip extra"), needs_procfs]

QUICK_OPTIONS = ("--size", 8, "--samples", 1, "--no-denoise")
SLOW_OPTIONS = ("--size", 512, "--samples", 65536)


def start_dask(cleanup, directory, role, *arguments, **variables):
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    process = subprocess.Popen(
        [sys.executable, "-m", "dask", role, *loopback, *arguments],
        env=os.environ | {"TMPDIR": str(directory)} | variables,
        cwd=directory,
        start_new_session=True,
    )
    cleanup.callback(kill_process_group, process)
    return process


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scheduler")
    file = directory / "scheduler.json"
    with ExitStack() as stack:
        start_dask(stack, directory, "scheduler", "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text())
        yield json.loads(file.read_text())["address"]


@pytest.fixture
def start_worker(address, cleanup, tmp_path):
    def start_process(package=ROOT):
        site = tmp_path / f"site-{package.name}"
        if not site.exists():
            site.mkdir()
            (site / "cubelight").symlink_to(package)
        options = ("--nthreads", "1", "--no-nanny")
        return start_dask(cleanup, tmp_path, "worker", address, *options, PYTHONPATH=str(site))

    return start_process


def read_outputs(directory):
    return {file.relative_to(directory): file.read_bytes() for file in directory.rglob("*") if file.is_file()}


def test_scheduler_without_workers_is_reported(cli, address, tmp_path, monkeypatch):
    monkeypatch.setenv(WORKER_TIMEOUT_VARIABLE, "1")
    scene = save_sky_scene(tmp_path / "a.blend")
    status, _, error = cli("capture", scene, "--out", tmp_path / "a.dds", "--scheduler", address)
    assert status == 2
    assert "no workers for 1 s" in error


def test_worker_with_another_version_is_reported(cli, address, start_worker, tmp_path):
    (package := tmp_path / "other").mkdir()
    (package / "__init__.py").touch()
    (package / "blender_manifest.toml").write_text('version = "0.0.7"')
    start_worker(package)
    scene = save_sky_scene(tmp_path / "a.blend")
    status, _, error = cli("capture", scene, "--out", tmp_path / "a.dds", "--scheduler", address)
    assert status == 2
    assert "has Cubelight 0.0.7" in error


def test_canceled_and_lost_tasks_stop_and_a_retry_matches_a_local_run(
    cli, address, start_worker, cleanup, tmp_path
):
    def start_capture(scenes, output, options):
        command = start_cubelight("capture", scenes, "--out", output, "--scheduler", address, *options)
        cleanup.callback(kill_process_group, command)
        return command

    def find_busy_worker():
        return next((worker for worker in workers if find_child_pids(worker.pid)), None)

    scenes = [save_sky_scene(tmp_path / "in" / f"{index}.blend", index + 2) for index in range(2)]
    workers = [start_worker(), start_worker()]
    (output := tmp_path / "a.dds").write_text("previous")
    for signal_number, expected_status in ((signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)):
        command = start_capture(scenes[0], output, SLOW_OPTIONS)
        wait_until(find_busy_worker)
        command.send_signal(signal_number)
        assert command.wait(timeout=60) == expected_status
        wait_until(lambda: not find_busy_worker())
        assert output.read_text() == "previous"

    command = start_capture(tmp_path / "in", tmp_path / "remote", QUICK_OPTIONS)
    kill_process_group(wait_until(find_busy_worker))
    log, _ = command.communicate(timeout=200)
    assert command.returncode == 0, log
    assert cli("capture", tmp_path / "in", "--out", tmp_path / "local", *QUICK_OPTIONS)[0] == 0
    assert len(read_outputs(tmp_path / "local")) == 2
    assert read_outputs(tmp_path / "remote") == read_outputs(tmp_path / "local")
