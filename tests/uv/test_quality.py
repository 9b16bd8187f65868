import pytest

from cubelight.addon.uv.quality import QUALITY_PRESETS, LevelSize


@pytest.mark.parametrize(
    ("texel_count", "triangle_count", "expected"),
    [
        (0, 0, 48),
        (100_000, 1000, 48),
        (10**6, 1000, 28),
        (800_000, 300_000, 25),
        (10**8, 1000, 12),
        (10**8, 300_000, 20),
    ],
)
def test_medium_quality_shares_its_paths_within_its_sample_range(texel_count, triangle_count, expected):
    assert QUALITY_PRESETS["medium"].get_sample_count(texel_count, LevelSize(100, triangle_count)) == expected


@pytest.mark.parametrize(
    ("texel_count", "triangle_count", "expected"),
    [(10_000, 100, 16), (400_000, 39_999, 6), (400_000, 40_000, 8)],
)
def test_preview_takes_more_samples_in_a_detailed_level(texel_count, triangle_count, expected):
    assert (
        QUALITY_PRESETS["preview"].get_sample_count(texel_count, LevelSize(100, triangle_count)) == expected
    )


@pytest.mark.parametrize(("instance_count", "expected"), [(32, 6), (33, 12)])
def test_preview_takes_half_the_paths_in_a_sparse_level(instance_count, expected):
    assert QUALITY_PRESETS["preview"].get_sample_count(125_000, LevelSize(instance_count, 100)) == expected
