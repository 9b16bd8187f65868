import atexit
import os
import sys
import tempfile
from importlib import import_module

import pytest

from support.checkout import load_cubelight

# Set before Blender starts, so that no test modifies the user's profile.
_PROFILE_DIRECTORY = tempfile.TemporaryDirectory(prefix="cubelight-profile-")
os.environ["BLENDER_USER_RESOURCES"] = _PROFILE_DIRECTORY.name
# Also before Blender starts: the same GPU backend as the command's workers use.
os.environ |= import_module(".addon.blender.process", load_cubelight().__name__).get_gpu_variables(os.environ)
# Mesa's software driver takes longer to optimize EEVEE's shaders than to render the tests' few pixels.
os.environ.setdefault("GALLIVM_PERF", "nopt")


def pytest_sessionstart(session):
    from hypothesis import settings

    from support.tiers import register_tiers

    # Collection hooks of this file do not reach the root, which pytest would import as a package.
    session.config.pluginmanager.register(_DirectoryCollector())
    settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
    settings.load_profile("seeded")
    load_cubelight().register()
    register_tiers(session.config)
    if "OCIO" not in os.environ:
        os.unsetenv("OCIO")  # Importing bpy exports it, and a child of another version cannot read it.


def pytest_sessionfinish(exitstatus):
    import bpy

    load_cubelight().unregister()  # An executable does this only for the add-ons that it enabled itself.
    # Blender 4's wheels crash on exit after any glTF export, with or without Cubelight.
    if not bpy.app.binary_path and bpy.app.version < (5, 0):
        atexit.register(_exit_immediately, exitstatus)


def _exit_immediately(status):
    _PROFILE_DIRECTORY.cleanup()
    sys.stdout.flush()
    os._exit(status)


class _DirectoryCollector:
    def pytest_collect_directory(self, path, parent):
        return pytest.Dir.from_parent(parent, path=path)


@pytest.fixture
def scene():
    """The scene of a new, empty file."""
    from cubelight.addon.scene.file_io import load_empty_scene

    scene = load_empty_scene()
    scene.eevee.use_shadows = False  # Until `add_light`. Even unused, they cost a software render 2 s.
    return scene


@pytest.fixture
def cli(cli_with_workers, monkeypatch):
    """`status, out, err = cli("capture", ...)`. Runs in this process, to avoid a worker's startup time."""
    from cubelight.addon.batch import worker, worker_main

    monkeypatch.setattr(
        worker.Worker, "run_task", lambda self, task, progress: worker_main.run_task(task, progress)
    )
    return cli_with_workers


@pytest.fixture
def cli_with_workers(capfd):
    from cubelight.addon.cli.main import main

    def run_cli(*arguments):
        capfd.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capfd.readouterr()

    return run_cli
