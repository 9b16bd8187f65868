"""Frames from Godot itself, against answers known from geometry. Needs GODOT_EXECUTABLE."""

from functools import partial

import numpy as np
import pytest

from cubelight.addon.texture.color import encode_srgb
from support import godot_cases as cases
from support.godot import import_project, render_scenes, require_godot
from support.quad_levels import CAMERA_DISTANCE, FRAME_SIZE, QuadLevel

IMAGE_SIZE = 64
#: Of 255.
TOLERANCE = 3
BUILDERS = {
    "baked_light": cases.build_baked_light,
    "directional_light": cases.build_directional_light,
    "highlights": cases.build_highlights,
    "lamps": cases.build_lamps,
    **{
        kind.lower() + "_fog": partial(cases.build_fog, kind=kind)
        for kind in ("DISTANCE", "EXPONENTIAL", "EXPONENTIAL_SQUARED", "HEIGHT")
    },
    "fog_volumes": cases.build_fog_volumes,
    "blending": cases.build_blending,
    "chrome_and_phong": cases.build_chrome_and_phong,
    "mirror": cases.build_mirror,
    "reflection_probe": cases.build_reflection_probe,
    "view_transform": cases.build_view_transform,
    "textures": cases.build_textures,
    "model": cases.build_model,
}
#: That renderer averages overlapping probes, and clips light at 1 before the LUT.
FORWARD_ONLY_NAMES = {"reflection_probe", "view_transform"}
COMPATIBILITY_NAMES = [name for name in BUILDERS if name not in FORWARD_ONLY_NAMES]
#: These states mix a lit color, which a shader cannot read, so it cannot correct the blending of sRGB values.
LIT_MIX_SAMPLES = slice(1, 3)
MODEL_QUERIES = {
    "time": 0.5,
    "rays": [[(3.9, 3, 5), (3.9, 3, -5)], [(3, 3.6, 5), (3, 3.6, -5)]],
    "expressions": [
        'get_node("Model/AnimationPlayer").is_playing()',
        'get_node("Model/AnimationPlayer").get_animation(get_node("Model/AnimationPlayer").autoplay).loop_mode',
    ],
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A user's project with each level in a subdirectory. Returns its directory, and the samples by name."""
    require_godot()
    directory = tmp_path_factory.mktemp("godot")
    (directory / "project.godot").write_text(
        "config_version=5\n[rendering]\nlightmapping/lightmap_gi/use_bicubic_filter=false\n"
    )
    samples = {}
    for name, build_level in BUILDERS.items():
        level = QuadLevel(directory / "my levels é" / name)
        samples[name] = build_level(level)
        level.export_level("godot")
    import_project(directory)
    return directory, samples


def render_levels(directory, names, renderer):
    requests = [
        {"scene": f"my levels é/{name}/level.tscn", "size": [IMAGE_SIZE] * 2}
        | (MODEL_QUERIES if name == "model" else {})
        for name in names
    ]
    return dict(zip(names, render_scenes(directory, requests, renderer), strict=True))


@pytest.fixture(scope="module")
def forward_results(project):
    return render_levels(project[0], list(BUILDERS), "forward_plus")


@pytest.fixture(scope="module")
def compatibility_results(project):
    return render_levels(project[0], COMPATIBILITY_NAMES, "gl_compatibility")


def assert_samples(pixels, samples):
    points, colors = zip(*samples, strict=True)
    x, y, z = np.array(points, float).T
    scales = CAMERA_DISTANCE / (CAMERA_DISTANCE - z) / FRAME_SIZE
    rows, columns = (((0.5 + offsets * scales) * IMAGE_SIZE).astype(int) for offsets in (-y, x))
    expected = 255 * encode_srgb(np.array([np.broadcast_to(color, 3) for color in colors], float))
    assert np.abs(pixels[rows, columns] - expected).max() <= TOLERANCE, np.hstack(
        [pixels[rows, columns], expected.round()]
    )


@pytest.mark.parametrize("name", BUILDERS)
def test_forward_plus_shows_the_expected_light(project, forward_results, name):
    assert_samples(forward_results[name]["pixels"], project[1][name])


@pytest.mark.parametrize("name", COMPATIBILITY_NAMES)
def test_compatibility_shows_the_expected_light(project, compatibility_results, name):
    samples = list(project[1][name])
    if name == "blending":
        del samples[LIT_MIX_SAMPLES]
    assert_samples(compatibility_results[name]["pixels"], samples)


def test_collision_shape_has_the_scale_of_its_node(forward_results):
    assert forward_results["model"]["hits"] == [pytest.approx([3.9, 3, 1]), None]


def test_animation_plays_in_a_loop(forward_results):
    assert forward_results["model"]["values"] == [True, 1]
