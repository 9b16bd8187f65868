"""Build, install and run the extension zip and the pip package."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import bpy
import numpy as np
import pytest

from support.checkout import ROOT
from support.files import save_blend
from support.room import assert_shows_room, build_room

pytestmark = pytest.mark.render

IS_EXECUTABLE = bool(bpy.app.binary_path)
SOURCE_FILES = {"__init__.py", "blender_manifest.toml"} | {
    file.relative_to(ROOT).as_posix()
    for package_name in ("addon", "docs", "operators", "panels", "shaders")
    for file in (ROOT / package_name).rglob("*")
    if file.is_file() and file.suffix != ".pyc"
}


def run_command(*command, expected_status=0, **variables):
    process = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | variables, cwd=Path(os.sep)
    )
    assert process.returncode == expected_status, process.stdout + process.stderr
    return process.stdout + process.stderr


@pytest.fixture
def capture_arguments(scene, tmp_path):
    """Arguments that capture a room. The teardown verifies the output file."""
    build_room()
    output_path = tmp_path / "room.dds"
    quality_options = ["--size", "32", "--samples", "1", "--no-denoise"]
    yield [
        "capture",
        str(save_blend(tmp_path / "room.blend")),
        "--at",
        "0",
        "0",
        "0",
        "--out",
        str(output_path),
        *quality_options,
    ]
    assert_shows_room(np.fromfile(output_path, "<f2", offset=128).reshape(6, 32, 32, 4))


def test_extension_zip_installs_into_clean_profile_and_captures(tmp_path, capture_arguments):
    archive, profile = tmp_path / "cubelight.zip", {"BLENDER_USER_RESOURCES": str(tmp_path / "profile")}
    (tmp_path / "profile").mkdir()
    if IS_EXECUTABLE:
        extension = [bpy.app.binary_path, "--command", "extension"]
    else:
        extension = [sys.executable, next(Path(bpy.utils.system_resource("SCRIPTS")).rglob("blender_ext.py"))]
    run_command(*extension, "build", "--source-dir", ROOT, "--output-filepath", archive, **profile)
    run_command(*extension, "validate", archive, **profile)
    files = {name for name in zipfile.ZipFile(archive).namelist() if not name.endswith("/")}
    assert files - {"LICENSE", "README.md", "CHANGELOG.md"} == SOURCE_FILES

    script = tmp_path / "script.py"
    capture_code = (
        "bpy.ops.cubelight.add_probe(size=4, samples=1, denoise=False); bpy.ops.cubelight.capture()\n"
    )
    capture_code += "assert bpy.context.object.cubelight_probe.image.size[:] == (12, 8)\n"
    if IS_EXECUTABLE:
        blender = bpy.app.binary_path
        run_command(*extension, "install-file", "--repo", "user_default", "--enable", archive, **profile)
        script.write_text("import bpy\n" + capture_code)
        run_command(blender, "--background", "--python-exit-code", "1", "--python", script, **profile)
        run_command(blender, "--command", "cubelight", *capture_arguments, **profile)
        error_output = run_command(
            blender, "--command", "cubelight", *capture_arguments, "--size", "0", expected_status=2, **profile
        )
        assert "at least 1" in error_output
    else:
        script.write_text(
            "import bpy\n"
            f"bpy.ops.extensions.package_install_files(filepath={str(archive)!r}, repo='user_default')\n"
            f"{capture_code}"
            "from bl_ext.user_default.cubelight.addon.cli.main import main\n"
            f"assert main({capture_arguments!r}) == 0\n"
        )
        run_command(sys.executable, script, **profile)


@pytest.mark.skipif(IS_EXECUTABLE, reason="the pip package requires the bpy wheel")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_package_installs_and_runs_outside_checkout(tmp_path, capture_arguments, source):
    pip, site = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "site"
    copy = shutil.copytree(
        ROOT, tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info")
    )
    if source == "wheel":
        run_command(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, copy)
        package = next(tmp_path.glob("cubelight-*.whl"))
    else:
        git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for command in (["init"], ["add", "."], ["commit", "--message", "All"]):
            run_command(*git, *command)
        package = f"git+{copy.as_uri()}"
    run_command(*pip, "install", "--no-deps", "--no-compile", "--target", site, package)
    installed = (site / "cubelight").rglob("*")
    assert {
        file.relative_to(site / "cubelight").as_posix() for file in installed if file.is_file()
    } == SOURCE_FILES
    run_command(site / "bin" / "cubelight", *capture_arguments, PYTHONPATH=str(site))
