import json

from support.files import save_sky_scene


def test_negative_numbers_with_exponents_are_values(cli, tmp_path):
    scene, result = save_sky_scene(tmp_path / "a.blend"), tmp_path / "result.json"
    options = ("--size", 1, "--samples", 1, "--no-denoise", "--out", tmp_path / "a.dds", "--result", result)
    assert cli("capture", scene, "--at", "-1e-3", "-.5", "-2.", *options)[0] == 0
    assert json.loads(result.read_text())["ok"]
