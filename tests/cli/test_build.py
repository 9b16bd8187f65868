import json
import os
import shutil
import signal

import bpy
import pytest
from PIL import Image

from cubelight.addon.batch import cache
from cubelight.addon.scene.file_io import open_scene
from support.files import save_blend, save_sky_scene, start_cubelight
from support.scenes import add_primitive, create_diffuse_material

PROJECT = """
[[capture]]
scenes = ["levels/*.blend"]
out = "build/sky.dds"
at = [0, -1.5, 1]
size = 4
samples = 1
denoise = false
"""


@pytest.fixture
def project(tmp_path):
    directory = tmp_path / "my gäme"
    library = save_sky_scene(directory / "props.blend")
    save_sky_scene(directory / "levels" / "plain.blend")
    save_sky_scene(directory / "levels" / "rich.blend")
    Image.new("RGB", (2, 2)).save(directory / "brick.png")
    nodes = add_primitive(
        "cube", create_diffuse_material(1), location=(5, 0, 0)
    ).active_material.node_tree.nodes
    nodes.new("ShaderNodeTexImage").image = bpy.data.images.load(str(directory / "brick.png"))
    with bpy.data.libraries.load(str(library), link=True) as (available, requested):
        requested.objects = available.objects
    bpy.context.scene.collection.objects.link(requested.objects[0])
    bpy.ops.file.make_paths_relative()
    save_blend(directory / "levels" / "rich.blend")
    (directory / "cubelight.toml").write_text(PROJECT)
    return directory


@pytest.fixture
def build(cli):
    def run_build(directory, *arguments):
        """Build the project, and return the reason of each job that ran, by name."""
        status, out, err = cli("build", directory, *arguments)
        assert status == 0, err
        jobs = json.loads((directory / "build" / "result.json").read_text())["jobs"]
        reasons = {job["name"]: job["reason"] for job in jobs if job["status"] == "done"}
        assert all(reason in out for reason in reasons.values())
        return reasons

    return run_build


def create_expected_reasons(reason):
    return {"plain": reason, "rich": reason}


def test_build_runs_only_stale_jobs_and_prints_reasons(build, project, monkeypatch):
    assert build(project) == create_expected_reasons("not built before")
    assert build(project) == {}
    assert (project / "build" / "index.html").read_text(encoding="utf-8").count("<img") == 2

    Image.new("RGB", (2, 2), "red").save(project / "brick.png")
    assert build(project) == {"rich": "input brick.png changed"}
    save_sky_scene(project / "props.blend", 3)
    assert build(project) == {"rich": "input props.blend changed"}
    (project / "brick.png").rename(project / "away.png")
    assert build(project) == {"rich": "input brick.png is missing"}
    (project / "away.png").rename(project / "brick.png")
    assert build(project) == {"rich": "input brick.png has appeared"}
    save_sky_scene(project / "levels" / "plain.blend", 2)
    assert build(project) == {"plain": "input levels/plain.blend changed"}
    (project / "build" / "plain" / "sky.dds").write_bytes(b"DDS ")
    assert build(project) == {"plain": "output build/plain/sky.dds changed"}
    (project / "cubelight.toml").write_text(PROJECT.replace("size = 4", "size = 8"))
    assert build(project) == create_expected_reasons("settings changed: size")
    assert build(project, "--force") == create_expected_reasons("forced")
    previous_version = cache.VERSION
    monkeypatch.setattr(cache, "VERSION", "99.0.0")
    assert build(project) == create_expected_reasons(f"built by Cubelight {previous_version}")


def test_copied_project_is_up_to_date(build, project, tmp_path):
    build(project)
    copy = shutil.copytree(project, tmp_path / "copy", copy_function=shutil.copyfile)
    shutil.rmtree(project)
    assert build(copy) == {}


def test_build_tracks_gltf_buffer(build, scene, tmp_path):
    add_primitive("cube", location=(5, 0, 0))
    bpy.ops.export_scene.gltf(filepath=str(tmp_path / "a b.gltf"), export_format="GLTF_SEPARATE")
    (tmp_path / "cubelight.toml").write_text(PROJECT.replace("levels/*.blend", "."))
    build(tmp_path)
    with (tmp_path / "a b.bin").open("ab") as buffer:
        buffer.write(bytes(4))
    assert build(tmp_path) == {"a b": "input a b.bin changed"}


@pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")
def test_build_resumes_after_sigkill(build, project):
    bpy.ops.cubelight.add_probe(size=2048, samples=65536)
    save_blend(project / "levels" / "rich.blend")
    (project / "cubelight.toml").write_text('[capture]\nscenes = "levels"\nout = "build"\n')
    save_sky_scene(project / "levels" / "plain.blend")
    bpy.ops.cubelight.add_probe(size=4, denoise=False)
    save_blend(project / "levels" / "plain.blend")
    with start_cubelight("build", project) as command:
        assert any("rich: Capturing" in line for line in command.stdout)
        os.killpg(command.pid, signal.SIGKILL)
    shutil.copy(project / "levels" / "plain.blend", project / "levels" / "rich.blend")
    assert build(project) == {"rich": "not built before"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            PROJECT.replace("samples", "sampels"),
            "[[capture]] number 1: unknown key 'sampels': did you mean 'samples'?",
        ),
        (PROJECT.replace("capture", "captures"), "unknown key 'captures': did you mean 'capture'?"),
        (PROJECT.replace("size = 4", 'size = "big"'), "size"),
        (PROJECT.replace("size = 4", "size = 9999"), "at most 4096"),
        (PROJECT.replace("denoise = false", 'denoise = "no"'), "denoise must be true or false"),
        (PROJECT.replace('out = "build/sky.dds"', ""), "required: out"),
        (PROJECT + PROJECT, "would both write"),
        ("[[capture]\n", "line 1"),
        ("", "has no jobs"),
    ],
)
def test_build_rejects_invalid_project_with_cause(cli, project, text, cause):
    (project / "cubelight.toml").write_text(text)
    status, _, err = cli("build", project)
    assert (status, err.count("\n")) == (2, 1)
    assert cause in err
    assert not (project / "build").exists()


def test_build_accepts_bom_and_crlf(build, project):
    (project / "cubelight.toml").write_bytes(PROJECT.replace("\n", "\r\n").encode("utf-8-sig"))
    assert build(project) == create_expected_reasons("not built before")


def test_status_table_reports_a_probe_that_an_edit_outdates(cli, scene, tmp_path):
    add_primitive("cube", create_diffuse_material(1), location=(5, 0, 0))
    bpy.ops.cubelight.add_probe(size=4, samples=1, denoise=False)
    bpy.ops.cubelight.capture(which="ALL")
    (tmp_path / "cubelight.toml").write_text('[[status]]\nscenes = ["a.blend"]\njson = "build/status.json"\n')

    def run_status_build():
        exit_status = cli("build", tmp_path)[0]
        (report,) = json.loads((tmp_path / "build" / "status.json").read_text())["scenes"]
        return exit_status, [entry["status"] for entry in report["entries"]]

    save_blend(tmp_path / "a.blend")
    assert run_status_build() == (0, ["up to date"])
    open_scene(tmp_path / "a.blend").objects["Cube"].location.x = 4
    save_blend(tmp_path / "a.blend")
    assert run_status_build() == run_status_build() == (1, ["out of date"])  # The second is cached.
