import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubelight.addon.core.arrays import find_unique_rows, put_rows, sort_indices, sum_components
from cubelight.addon.geometry.topology import compact_labels


@pytest.mark.parametrize("row_count", [0, 1, 5000])
def test_find_unique_rows_equals_numpy_in_order_of_first_occurrence(row_count):
    values = np.array([-1, -0.0, 0.0, 0.5, 1], np.float32)
    rows = np.random.default_rng(0).choice(values, (row_count, 5))
    first_indices, inverse = find_unique_rows(rows)
    assert first_indices.tolist() == sorted(np.unique(rows, axis=0, return_index=True)[1].tolist())
    assert np.array_equal(rows[first_indices][inverse], rows)


# The last keys differ only in the low bits, which have no room beside their index.
@given(st.sampled_from([(0, 5), (0, 2**40), (0, 2**64 - 1), (2**64 - 9, 2**64 - 1)]), st.integers(0, 300))
def test_sorting_and_labeling_equal_numpy(limits, count):
    keys = np.random.default_rng(count).integers(*limits, count, np.uint64, endpoint=True).repeat(2)
    np.random.default_rng(0).shuffle(keys)
    assert np.array_equal(sort_indices(keys), np.argsort(keys, kind="stable"))
    assert np.array_equal(compact_labels(keys), np.unique(keys, return_inverse=True)[1])


@given(st.integers(1, 7), st.integers(0, 20), st.sampled_from([np.float32, np.float64]))
def test_row_operations_equal_numpy(channel_count, row_count, dtype):
    rng = np.random.default_rng(row_count)
    actual, rows = rng.random((4, 5, channel_count), dtype), rng.random((channel_count, row_count)).T
    expected, indices = actual.copy(), rng.permutation(20)[:row_count]
    expected.reshape(20, -1)[indices] = rows
    put_rows(actual, indices, rows)
    assert np.array_equal(actual, expected)
    assert sum_components(actual) == pytest.approx(actual.sum(axis=2), rel=1e-6)
