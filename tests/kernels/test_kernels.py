import os
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from llvmlite.binding import get_host_cpu_features, get_process_triple
from sklearn.metrics.pairwise import linear_kernel, polynomial_kernel, rbf_kernel

from fera_dist.errors import InputError
from fera_dist.kernels import (
    BinTables,
    Kernel,
    PackedRows,
    compute_pairwise,
    compute_squared_norms,
    intersection_kernel,
)
from fera_dist.kernels.tile import get_compilation_target


def compute_reference_kernel(x, y):
    """Return the intersection kernel of `x` and `y` by NumPy, with 64-bit sums."""
    dtype = float if x.dtype.kind == "f" else np.int64
    return np.array([np.minimum(row, y).sum(1, dtype=dtype) for row in x]).reshape(len(x), len(y))


def generate_counts(rng, row_count, max_counts):
    """Return `row_count` random uint16 histograms, whose bins are bounded by `max_counts`."""
    return (rng.random((row_count, len(max_counts))) * (max_counts + 1)).astype(np.uint16)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 110),
    st.integers(0, 110),
    st.sampled_from([0, 1, 31, 65, 1000, 9000]),
    st.lists(st.sampled_from([0, 3, 255, 256, 3072, 65535]), min_size=1, max_size=3),
)
def test_intersection_kernel_random_counts_is_exact(x_count, y_count, bin_count, max_counts):
    rng = np.random.default_rng([x_count, y_count, bin_count])
    x = generate_counts(rng, x_count, rng.choice(max_counts, bin_count))
    y = generate_counts(rng, y_count, rng.choice(max_counts, bin_count))
    expected = compute_reference_kernel(x, y)
    np.testing.assert_array_equal(intersection_kernel(x, y), expected)
    np.testing.assert_array_equal(intersection_kernel(x), compute_reference_kernel(x, x))
    np.testing.assert_array_equal(PackedRows(y, "intersection").compute_pairwise(x), expected)


@pytest.mark.parametrize("value", [255, 511, 512, 513, 32768, 65535])
def test_intersection_kernel_large_counts_does_not_overflow(value):
    x = np.full((50, 70000), value, np.uint16)
    assert (intersection_kernel(x, x) == value * 70000).all()
    assert (intersection_kernel(x[:1], x) == value * 70000).all()


def test_intersection_kernel_above_packing_limit_is_exact(monkeypatch):
    monkeypatch.setattr("fera_dist.kernels.packing.MAX_PACKED_VALUES", 1)
    monkeypatch.setattr("fera_dist.kernels.panels.MAX_PACKED_VALUES", 1)
    x = generate_counts(np.random.default_rng(0), 2100, np.array([9, 900] * 20))
    expected = compute_reference_kernel(x, x[:1100])
    np.testing.assert_array_equal(intersection_kernel(x, x[:1100]), expected)


@pytest.mark.parametrize("last_value", [7, 7.5, -7, 2**16])
def test_intersection_kernel_float_counts_with_one_outlier_is_exact(last_value):
    x = generate_counts(np.random.default_rng(0), 100, np.full(90, 300)).astype(np.float32)
    x[-1, -1] = last_value
    np.testing.assert_array_equal(intersection_kernel(x), compute_reference_kernel(x, x))


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("u1", 0, 256), ("u4", 0, 2**32), ("i8", 0, 500), ("i2", -900, 900), ("?", 0, 2)],
)
def test_intersection_kernel_strided_integer_dtypes_is_exact(dtype, low, high):
    x = np.random.default_rng(1).integers(low, high, (700, 14)).astype(dtype).T[::2]
    np.testing.assert_array_equal(intersection_kernel(x), compute_reference_kernel(x, x))


@pytest.mark.parametrize("base", ["intersection", "dot"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_compute_pairwise_floats_is_accurate_and_independent_of_tiling(base, dtype):
    x = np.random.default_rng(2).random((23, 5003)).astype(dtype)
    if base == "intersection":
        expected = compute_reference_kernel(x, x)
    else:
        expected = x.astype(float) @ x.T.astype(float)
    full_matrix = compute_pairwise(x, None, base)
    np.testing.assert_allclose(full_matrix, expected, rtol=5e-7 if dtype == "f4" else 1e-13)
    submatrix = PackedRows(x[5:18], base).compute_pairwise(x[1:8])
    np.testing.assert_array_equal(submatrix, full_matrix[1:8, 5:18])


@pytest.mark.parametrize(
    ("kernel", "reference_kernel"),
    [
        (Kernel("linear"), linear_kernel),
        (Kernel("rbf", 1e-5), partial(rbf_kernel, gamma=1e-5)),
        (Kernel("polynomial", 1e-5, 3), partial(polynomial_kernel, degree=3, gamma=1e-5)),
    ],
)
def test_evaluate_dot_product_kernels_matches_scikit_learn(kernel, reference_kernel):
    x, y = np.split(generate_counts(np.random.default_rng(3), 20, np.full(300, 50)), [7])
    dot_products = compute_pairwise(x, y, "dot")
    actual = kernel.evaluate(dot_products, compute_squared_norms(x), compute_squared_norms(y))
    expected = reference_kernel(x.astype(float), y.astype(float))
    np.testing.assert_allclose(actual, expected, rtol=1e-12)


@pytest.mark.parametrize("svm_count", [1, 12, 19])
def test_compute_scores_bin_tables_matches_kernel_expansion(svm_count):
    rng = np.random.default_rng(svm_count)
    max_counts = rng.choice([0, 1, 40, 700], 4501)
    train_samples = generate_counts(rng, 30, max_counts)
    test_samples = generate_counts(rng, 9, max_counts * 2)
    coefficients = rng.normal(size=(30, svm_count))
    tables = BinTables(train_samples, coefficients)
    scores = tables.compute_scores(test_samples)
    expected = compute_reference_kernel(test_samples, train_samples) @ coefficients
    np.testing.assert_allclose(scores, expected, atol=1e-6 * abs(expected).max())
    np.testing.assert_array_equal(tables.compute_scores(test_samples[4:5]), scores[4:5])


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([1, 2], None, "shape"),
        ([[1, 2]], [[1]], "shape"),
        ([[np.nan]], None, "NaN"),
        ([["a"]], None, "real numbers"),
        ([[2**60]], None, "inexact"),
    ],
)
def test_intersection_kernel_invalid_input_raises_input_error(x, y, message):
    with pytest.raises(InputError, match=message):
        intersection_kernel(x, y)


@pytest.mark.skipif("NUMBA_CPU_FEATURES" in os.environ, reason="numba does not target the host")
def test_get_compilation_target_default_settings_describes_host():
    triple, features = get_compilation_target()
    assert triple == get_process_triple()
    host_features = get_host_cpu_features().flatten().split(",")
    assert set(features.split(",")) == set(host_features)
