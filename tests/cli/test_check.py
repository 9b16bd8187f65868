import json

import bpy
import numpy as np
import pytest
from PIL import Image

from support.browser import run_script
from support.levels import add_tiles
from support.scenes import add_light, add_primitive


def save_blend(path):
    bpy.ops.wm.save_as_mainfile(filepath=str(path))
    return path


def test_check_combines_scene_reports_and_exits_1_on_errors(scene, cli, tmp_path):
    add_light("SUN", 1)
    add_tiles("Floor", size=2)
    clean = save_blend(tmp_path / "clean é.blend")
    add_primitive("cube").name = "Crate\x1b[2J"
    broken = save_blend(tmp_path / "broken.blend")
    (damaged := tmp_path / "damaged.blend").write_text("no scene")
    status, out, _ = cli("check", clean, broken, damaged, "--resolution", 30, "--json", tmp_path / "out.json")
    assert status == 1
    assert "error: uv-missing: Crate?[2J" in out
    first, second, third = json.loads((tmp_path / "out.json").read_text())["scenes"]
    assert (first["file"], first["findings"]) == (str(clean), [])
    assert [(row["name"], row["resolution"], row["texels_per_metre"]) for row in first["objects"]] == [
        ("Floor", 32, 16)
    ]
    assert [(finding["code"], finding["severity"]) for finding in second["findings"]] == [
        ("uv-missing", "error")
    ]
    assert third["findings"][0]["code"] == "not-checked"


def test_fix_option_saves_fixed_scene_and_keeps_input(scene, cli, tmp_path):
    add_light("SUN", 1)
    add_primitive("cube")
    bpy.ops.object.mode_set(mode="EDIT")
    expected_bytes = save_blend(source := tmp_path / "in.blend").read_bytes()
    status, out, _ = cli(
        "check", source, "--fix", "--save", tmp_path / "out.blend", "--picture", tmp_path / "p.png"
    )
    assert status == 0
    assert "% of the map" in out
    assert "ready to bake" in out
    assert source.read_bytes() == expected_bytes
    red, green, blue = np.median(
        Image.open(tmp_path / "p.png").convert("RGB").crop((500, 300, 700, 500)), axis=(0, 1)
    )
    assert green > 180 > max(red, blue)
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "out.blend"))
    assert len(bpy.data.objects["Cube"].data.uv_layers) == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--fix"], "must be used together"),
        (["--resolution", "5000"], "at most 4096"),
        (["--json", "scene.blend"], "must end in .json"),
        (["--fix", "--save", "out.glb"], "must end in .blend"),
    ],
)
def test_check_rejects_invalid_options_before_opening_scene(cli, tmp_path, options, cause):
    (source := tmp_path / "scene.blend").touch()
    status, _, err = cli("check", source, *options)
    assert status == 2
    assert cause in err


def test_html_report_is_self_contained_sortable_and_escaped(scene, cli, tmp_path):
    name = '<script>window.ran=1</script>"$x'
    add_tiles(name, boxes=[(0, 0, 1, 1)] * 2, size=0.5)
    add_tiles("Floor", size=8)
    cli("check", save_blend(tmp_path / "a&amp;b.blend"), "--report", tmp_path / "page" / "report.html")
    script = """
        const frame = Object.assign(document.createElement("iframe"), {src: "report.html"});
        await new Promise((loaded) => { frame.onload = loaded; document.body.append(frame); });
        const page = frame.contentDocument;
        const texts = (selector) => [...page.querySelectorAll(selector)].map((item) => item.textContent);
        const orders = [1, 2].map(() => {
          page.querySelectorAll(".objects button")[3].click();
          return texts(".objects td:first-child");
        });
        return {
          orders, title: texts("h2"), ran: frame.contentWindow.ran ?? 0, scripts: page.scripts.length,
          widths: [...page.images].map((image) => image.naturalWidth),
          fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
          bars: [...page.querySelectorAll(".bars i")].filter((bar) => bar.offsetHeight > 100).length,
        };
    """
    assert run_script(tmp_path / "page", script) == {
        "orders": [["Floor", name], [name, "Floor"]],
        "title": ["a&amp;b.blend"],
        "ran": 0,
        "scripts": 1,
        "widths": [1200, 256, 256],
        "fetched": 0,
        "bars": 1,
    }
