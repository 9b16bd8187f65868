import json
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from cubelight.addon.batch.discovery import OutputPattern, discover_scenes
from cubelight.addon.cli.console import Console
from support.files import save_sky_scene, start_cubelight
from support.processes import find_child_pids, needs_procfs

QUICK_OPTIONS = ("--size", 4, "--samples", 1, "--no-denoise", "--format", "rgba32f")
SLOW_OPTIONS = ("--size", 2048, "--samples", 65536)


def read_brightness(dds):
    return np.fromfile(dds, "<f4", offset=128)[0]


def test_scenes_with_same_name_get_separate_outputs(cli, tmp_path):
    levels = {"a/level": 1, "b/level": 2, "b/Level": 3, "Höhle 1": 4}
    for name, value in levels.items():
        save_sky_scene(tmp_path / "in" / f"{name}.blend", value)
    assert cli("capture", tmp_path / "in", "--out", tmp_path / "out" / "sky.dds", *QUICK_OPTIONS)[0] == 0
    files = list((tmp_path / "out").rglob("*.dds"))
    assert sorted(map(read_brightness, files)) == [1, 2, 3, 4]
    assert len({str(file).casefold() for file in files}) == 4
    assert read_brightness(tmp_path / "out" / "a" / "level" / "sky.dds") == 1


def test_discover_scenes_skips_hidden_files_and_outputs(tmp_path):
    for name in (
        "a.blend",
        "a.GLB",
        "a.blend1",
        "._a.blend",
        ".git/b.blend",
        "out/a/a_lightmap.glb",
        "out/c_lightmap.obj",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).touch()
    (tmp_path / "out" / "loop").symlink_to(tmp_path)
    output_patterns = [OutputPattern(tmp_path / "out", "*_lightmap.*")]
    assert list(discover_scenes([tmp_path], output_patterns)) == ["a_GLB", "a_blend", "out/c_lightmap"]
    assert list(discover_scenes([tmp_path / "a.b*"], output_patterns)) == ["a"]


def test_shards_partition_scenes(cli, tmp_path):
    for index in range(3):
        save_sky_scene(tmp_path / "in" / f"{index}.blend", index + 1)
    shard_outputs = []
    for shard in ("1/2", "2/2"):
        out = tmp_path / f"out{shard[0]}"
        assert cli("capture", tmp_path / "in", "--out", out, "--shard", shard, *QUICK_OPTIONS)[0] == 0
        shard_outputs.append(sorted(map(read_brightness, out.rglob("*.dds"))))
    assert shard_outputs == [[1, 3], [2]]


@needs_procfs
def test_batch_continues_after_damaged_scene_and_worker_crash(cli_with_workers, tmp_path, monkeypatch):
    for name in ("1 crashes", "3 <script>"):
        save_sky_scene(tmp_path / "in" / f"{name}.blend")
    (tmp_path / "in" / "2 damaged.blend").write_text("not a scene")

    def kill_worker(console, label, progress, elapsed):
        if "crashes" in label:
            for worker in find_child_pids(os.getpid()):
                if b"process_main" in Path(f"/proc/{worker}/cmdline").read_bytes():
                    os.kill(worker, signal.SIGKILL)

    monkeypatch.setattr(Console, "show_progress", kill_worker)
    result, sheet = tmp_path / "result.json", tmp_path / "sheet.html"
    arguments = ("--out", tmp_path / "out", "--result", result, "--sheet", sheet, *QUICK_OPTIONS)
    status, out, err = cli_with_workers("capture", tmp_path / "in", *arguments)
    assert status == 1
    assert "2 failed, 1 done" in out
    assert "1 crashes: Blender crashed" in err
    assert "Saved" not in out + err
    jobs = json.loads(result.read_text())["jobs"]
    assert [job["status"] for job in jobs] == ["failed", "failed", "done"]
    assert [str(file) for file in (tmp_path / "out").rglob("*") if file.is_file()] == jobs[2]["files"]
    page = sheet.read_text(encoding="utf-8")
    assert "<script>" not in page
    assert "3 &lt;script&gt;" in page
    assert page.count('<img src="data:image/') == 1


@pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")
def test_sigint_stops_render_and_removes_temp_files(tmp_path):
    level = save_sky_scene(tmp_path / "a.blend")
    (tmp_path / "a.dds").write_text("earlier")
    (temp_directory := tmp_path / "tmp").mkdir()
    environment = os.environ | {"TMPDIR": str(temp_directory)}
    with start_cubelight(
        "capture", level, "--out", tmp_path / "a.dds", *SLOW_OPTIONS, env=environment
    ) as command:
        assert any("Capturing" in line for line in command.stdout)
        time.sleep(0.5)
        os.killpg(command.pid, signal.SIGINT)
        assert command.wait(timeout=30) == 130
        assert "Traceback" not in command.stdout.read()
    with pytest.raises(ProcessLookupError):
        os.killpg(command.pid, 0)
    assert (tmp_path / "a.dds").read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.blend", "a.dds", "tmp"]
