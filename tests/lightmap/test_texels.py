"""Atlas packing, compaction, dilation and hemisphere rays, which need no renderer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubelight.addon.geometry.atlas_packing import pack_cells
from cubelight.addon.lightmap.compaction import compact_charts
from cubelight.addon.lightmap.coverage import compute_coverage
from cubelight.addon.lightmap.dilation import dilate_charts, fill_push_pull
from cubelight.addon.lightmap.hemisphere import HemisphereSampler
from cubelight.addon.lightmap.triangles import AtlasTriangles


@given(st.lists(st.tuples(*[st.integers(1, 40)] * 2), min_size=1, max_size=60), st.sampled_from([32, 512]))
def test_pack_cells_gives_every_cell_its_own_rectangle(blocks, max_side):
    sizes = 4 * np.array(blocks)
    atlases = list(pack_cells(sizes, max_side))
    assert sorted(np.concatenate([atlas.indices for atlas in atlases])) == list(range(len(sizes)))
    for atlas in atlases:
        assert atlas.width.bit_count() == atlas.height.bit_count() == 1
        assert max(atlas.width, atlas.height) <= max(max_side, 2 * sizes.max())
        assert (atlas.sizes == sizes[atlas.indices]).all()
        occupied = np.zeros((atlas.height, atlas.width), bool)
        for (x, y), (width, height) in zip(atlas.positions, atlas.sizes, strict=True):
            occupied[y : y + height, x : x + width] = True
        assert occupied.sum() == atlas.sizes.prod(axis=1).sum()


def test_pack_cells_fills_atlas_with_power_of_two_cells():
    (atlas,) = pack_cells(np.outer([128] + [64] * 8 + [32] * 16, (1, 1)), 1024)
    assert (atlas.width, atlas.height) == (256, 256)


@given(st.integers(0, 2**32 - 1))
def test_dilation_does_not_mix_charts(seed):
    random = np.random.default_rng(seed)
    chart_ids, valid_mask = random.integers(-1, 3, (8, 16)), random.random((8, 16)) < 0.3
    valid_mask &= chart_ids >= 0
    radiance = np.eye(3, dtype=np.float32)[chart_ids] * valid_mask[..., None]
    dilated_mask = dilate_charts(radiance, chart_ids, valid_mask, 3)
    assert np.array_equal(radiance, np.eye(3)[chart_ids] * dilated_mask[..., None])
    assert dilated_mask[valid_mask].all()
    filled = fill_push_pull(radiance, dilated_mask)
    assert np.array_equal(filled[dilated_mask], radiance[dilated_mask])
    assert np.allclose(filled.sum(axis=2), 1)


def create_scattered_charts(rng, count, size):
    """Return random triangles in `count` of the 64 squares of an atlas. Their positions are their UVs."""
    corners = np.stack(np.divmod(rng.permutation(64)[:count], 8), axis=1) * (size // 8)
    uvs = (corners[:, None] + rng.integers(16, size - 16, (count, 3, 2)) / 8).astype(np.float32)
    normals = np.tile(np.float32([0, 0, 1]), (count, 3, 1))
    positions, offsets = np.pad(uvs, ((0, 0), (0, 0), (0, 1))), np.full(count, 1e-4, np.float32)
    return AtlasTriangles(
        positions, normals, uvs, 3 * rng.permutation(count), offsets, np.ones((count, 3), bool)
    )


@given(st.integers(0, 2**32 - 1), st.integers(1, 12))
def test_compaction_moves_each_sample_with_its_triangle(seed, count):
    surface = create_scattered_charts(np.random.default_rng(seed), count, 256)
    coverage = compute_coverage(surface, 256, 256)
    compact_surface, compact_coverage = compact_charts(surface, coverage)
    assert compact_coverage.chart_ids.size <= 256**2 / 2
    triangles, texels = coverage.samples.triangles, compact_coverage.samples.texels
    old_positions = np.stack(np.divmod(coverage.samples.texels, 256)[::-1], axis=1)
    new_positions = np.stack(np.divmod(texels, compact_coverage.chart_ids.shape[1])[::-1], axis=1)
    shifts = (compact_surface.uvs - surface.uvs)[triangles]
    assert (shifts == (new_positions - old_positions)[:, None]).all()
    assert len(set(texels.tolist())) == len(texels)
    assert np.array_equal(compact_coverage.chart_ids.ravel()[texels], surface.chart_ids[triangles])


def create_triangle_chart(uvs):
    """Return one upward-facing triangle, whose positions are its `uvs`."""
    uvs = np.float32([uvs])
    positions, normals = np.pad(uvs, ((0, 0), (0, 0), (0, 1))), np.tile(np.float32([0, 0, 1]), (1, 3, 1))
    return AtlasTriangles(positions, normals, uvs, np.array([0]), np.float32([1e-4]), np.ones((1, 3), bool))


@pytest.mark.parametrize(
    ("uvs", "size"),
    [
        pytest.param([(1, 1), (255, 1), (1, 255)], 256, id="dense"),
        pytest.param([(2, 2), (254, 250), (250, 254)], 256, id="diagonal"),
        pytest.param([(2, 2), (9, 2), (2, 9)], 64, id="small"),
    ],
)
def test_compaction_keeps_an_atlas_that_it_cannot_halve(uvs, size):
    surface = create_triangle_chart(uvs)
    coverage = compute_coverage(surface, size, size)
    compact_surface, compact_coverage = compact_charts(surface, coverage)
    assert compact_surface is surface
    assert compact_coverage is coverage


def create_ceiling_sampler(height, normal_z):
    """Return a sampler under an infinite plane, and the list to which it appends each batch of rays."""
    samples, batches = compute_coverage(create_triangle_chart([(1, 1), (15, 1), (1, 15)]), 16, 16).samples, []

    def cast_rays(origins, vectors):
        batches.append(np.hstack([origins, vectors]))
        fractions = (height - origins[:, 2]) / vectors[:, 2]
        return np.where(fractions < 1, fractions, np.inf), np.outer(fractions < 1, (0, 0, normal_z))

    return HemisphereSampler(samples, cast_rays, 100), batches


@pytest.mark.parametrize(
    ("height", "normal_z", "back_face_fraction", "is_covered", "sees_sky"),
    [(0.1, 1, 1, True, False), (5, 1, 1, False, False), (5, -1, 0, False, False), (200, 1, 0, False, True)],
)
def test_hemisphere_classifies_a_ceiling(height, normal_z, back_face_fraction, is_covered, sees_sky):
    sampler, _ = create_ceiling_sampler(height, normal_z)
    sampler.complete_samples(np.ones_like(sampler.sees_sky))
    assert (sampler.back_face_fractions == back_face_fraction).all()
    assert (sampler.is_covered == is_covered).all()
    assert (sampler.sees_sky == sees_sky).all()


@given(st.integers(0, 2**32 - 1))
def test_hemisphere_casts_each_ray_once_in_any_order_of_requests(seed):
    (sampler, batches), (reference, reference_batches) = (create_ceiling_sampler(60, 1) for _ in range(2))
    is_screened, is_completed = np.random.default_rng(seed).random((2, len(sampler.sees_sky))) < 0.4
    sampler.screen_samples(is_screened)
    sampler.complete_samples(is_completed)
    for target in (sampler, reference):
        target.complete_samples(np.ones_like(is_completed))
    rays = np.concatenate(batches)
    assert len(np.unique(rays, axis=0)) == len(rays) == len(np.concatenate(reference_batches))
    # Cosine-weighted rays of length 100 reach a height of 60 with a probability of 1 − 0.6².
    assert sampler.back_face_fractions == pytest.approx(0.64, abs=1 / 32)
