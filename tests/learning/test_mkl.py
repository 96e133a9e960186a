"""The multiple-kernel solvers, against one another, libsvm and certified optima."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from sklearn.svm import SVC

from fera_dist.errors import InputError
from fera_dist.learning import SOLVERS, ConvergenceError, Dual, level, solve, solve_mkl
from tests.support.mkl_problems import (
    UCI_DATASETS,
    load_uci_problem,
    load_uci_reference,
    make_rbf_problem,
)

KERNELS, Y = make_rbf_problem(90)
KERNEL_PAIR = KERNELS[::2]


def compute_dual_objective(kernel, coef):
    """Return the dual objective of a classifier with the signed `coef` on `kernel`."""
    return abs(coef).sum() - coef @ kernel @ coef / 2


def compute_libsvm_objective(first_weight):
    """Return libsvm's optimum on KERNEL_PAIR when the first kernel has `first_weight`."""
    kernel = first_weight * KERNEL_PAIR[0] + (1 - first_weight) * KERNEL_PAIR[1]
    svm = SVC(kernel="precomputed", tol=1e-8).fit(kernel, Y)
    return compute_dual_objective(kernel[np.ix_(svm.support_, svm.support_)], svm.dual_coef_[0])


@cache
def minimize_libsvm_objective(floor):
    """Return the minimum of `compute_libsvm_objective` over the weights that `floor` allows."""
    bounds = (floor / 2, 1 - floor / 2)
    return minimize_scalar(compute_libsvm_objective, bounds=bounds, options={"xatol": 1e-9}).fun


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("tol", [0.1, 1e-2, 1e-4])
@pytest.mark.parametrize("floor", [0, 0.8])
def test_solve_two_kernels_gap_bounds_distance_to_libsvm_optimum(solver, tol, floor):
    optimum = minimize_libsvm_objective(floor)
    solution = solve(KERNEL_PAIR, Dual.classification(Y, 1), solver=solver, tol=tol, floor=floor)
    assert solution.gap <= tol
    assert solution.weights.min() >= floor / 2
    assert solution.weights.sum() == pytest.approx(1)
    libsvm_objective = compute_libsvm_objective(solution.weights[0])
    for objective in (solution.objective, libsvm_objective):
        assert abs(objective - optimum) <= (solution.gap + 1e-7) * libsvm_objective / (1 - tol)
    combined_kernel = np.tensordot(solution.weights, KERNEL_PAIR, 1)
    dual_objective = compute_dual_objective(combined_kernel, solution.dual_coef)
    assert dual_objective == pytest.approx(solution.objective)


@pytest.mark.parametrize("kernel_count", [3, 120])
@pytest.mark.parametrize("is_regression", [False, True])
def test_solve_iterative_solvers_match_qcqp(kernel_count, is_regression):
    kernels, y = make_rbf_problem(40, kernel_count)
    if is_regression:
        dual = Dual.regression(y + kernels[1, 0], 2, 0.1)
    else:
        dual = Dual.classification(y, 2)
    expected = solve(kernels, dual, solver="qcqp", tol=1e-5)
    for solver in ("level", "simplemkl"):
        solution = solve(kernels, dual, solver=solver, tol=1e-4)
        assert solution.objective == pytest.approx(expected.objective, rel=1e-4)
        assert solution.weights == pytest.approx(expected.weights, abs=0.02)


@pytest.mark.parametrize("seed", range(12))
def test_solve_mkl_degenerate_kernels_level_matches_qcqp(seed):
    """Ties, rank one, a zero kernel and a duplicate kernel make the objective non-smooth."""
    rng = np.random.default_rng(seed)
    y = np.repeat([1.0, -1.0], [8, 32])
    features = (rng.normal(size=(5, 40)) + y / 2).round()
    kernels = [np.outer(feature, feature) for feature in (*features, features[0], 0 * features[0])]
    C = 10.0 ** (seed % 6 - 3)
    expected = solve_mkl(kernels, y, C, "qcqp", 1e-4)
    actual = solve_mkl(kernels, y, C, "level", 1e-4)
    assert actual.objective == pytest.approx(expected.objective, rel=2e-4)


@pytest.mark.parametrize("dataset_name", UCI_DATASETS)
def test_solve_mkl_uci_dataset_reaches_certified_optimum(real_data_directory, dataset_name):
    kernels, y = load_uci_problem(real_data_directory / "uci", dataset_name)
    optimum = load_uci_reference(real_data_directory / "uci")[dataset_name]["optimum"]
    for solver, tol in (("level", 1e-3), ("simplemkl", 1e-2)):
        solution = solve_mkl(kernels, y, 100, solver, tol)
        assert solution.gap <= tol
        assert solution.objective == pytest.approx(optimum, rel=solution.gap)


def test_solve_mkl_level_converges_in_five_steps_and_raises_at_step_limit(monkeypatch):
    kernels, y = make_rbf_problem(1000)
    monkeypatch.setattr(level, "MAX_STEPS", 5)
    solution = solve_mkl(kernels, y)
    monkeypatch.setattr(level, "MAX_STEPS", 1)
    with pytest.raises(ConvergenceError, match="level solver stopped"):
        solve_mkl(kernels, y)
    # A warm start at the optimum needs no step.
    warm_solution = solve(kernels, Dual.classification(y, 1), tol=3e-2, start=solution)
    assert warm_solution.weights == pytest.approx(solution.weights)


def test_solve_warm_start_from_other_kernels_reaches_same_optimum():
    dual = Dual.classification(Y, 1)
    start = solve(KERNELS[::-1] ** 3, dual)
    warm_solution = solve(KERNELS, dual, tol=1e-5, start=start)
    cold_solution = solve(KERNELS, dual, tol=1e-5)
    assert warm_solution.objective == pytest.approx(cold_solution.objective, rel=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
def test_solve_nan_outside_training_rows_is_bit_identical(solver):
    rows = np.flatnonzero(np.arange(135) % 3)
    kernels = KERNELS.astype("f4")
    padded_kernels = [np.full((135, 135), np.nan, dtype) for dtype in ("f4", "f8", "f4")]
    for padded_kernel, kernel in zip(padded_kernels, kernels, strict=True):
        padded_kernel[np.ix_(rows, rows)] = kernel
    actual = solve(padded_kernels, Dual.classification(Y, 1, rows), solver=solver)
    expected = solve(kernels, Dual.classification(Y, 1), solver=solver)
    assert np.array_equal(actual.dual_coef[rows], expected.dual_coef)
    assert np.array_equal(actual.weights, expected.weights)
    assert actual.intercept == expected.intercept


def test_solve_mkl_concurrent_or_reordered_calls_are_bit_identical():
    def compute_weights(C):
        return solve_mkl(KERNELS, Y, C).weights

    c_values = [0.3, 1, 3, 10] * 3
    with ThreadPoolExecutor(4) as pool:
        concurrent_weights = list(pool.map(compute_weights, c_values))
    reversed_weights = [compute_weights(C) for C in reversed(c_values)]
    assert np.array_equal(concurrent_weights, reversed_weights[::-1])


def test_solve_row_subset_does_not_copy_kernels():
    kernels, y = make_rbf_problem(1500, kernel_count=2)
    kernels = kernels.astype(np.float32)
    dual = Dual.classification(y[::5], 1, range(0, 1500, 5))
    solve(kernels, dual)  # excludes imports and compilation from the measurement
    tracemalloc.start()
    solve(kernels, dual)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < kernels[0].nbytes / 4


def replace_kernel_entry(value):
    """Return a copy of KERNELS with `value` in one off-diagonal entry of kernel 1."""
    kernels = KERNELS.copy()
    kernels[1, 3, 4] = value
    return kernels


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"kernels": KERNELS[0]}, "single kernel goes in a list"),
        ({"kernels": KERNELS[:, :5]}, "square"),
        ({"kernels": []}, "no kernels"),
        ({"kernels": None}, "must be numbers"),
        ({"kernels": replace_kernel_entry(np.nan)}, "Kernel 1 contains NaN"),
        ({"kernels": replace_kernel_entry(0.99)}, "Kernel 1 is not symmetric"),
        ({"kernels": 1 - KERNELS}, "not distances"),
        ({"kernels": 1.1 * np.eye(90) - KERNELS / 60 - np.outer(Y, Y) / 2}, "semi-definite"),
        ({"y": Y[1:]}, "y has 89"),
        ({"y": Y > 0}, "-1 and 1"),
        ({"y": abs(Y)}, "both classes"),
        ({"y": Y * np.nan}, "NaN"),
        ({"y": ["yes"] * 90}, "must contain numbers"),
        ({"C": 0}, "C is 0"),
        ({"tol": 0}, "tol is 0"),
        ({"solver": "smo"}, "choose from level"),
        ({"class_weight": {0: 1, 1: 2}}, "class_weight"),
        ({"kernels": [np.eye(2002)], "y": [1, -1] * 1001, "solver": "qcqp"}, "up to 2000"),
    ],
)
def test_solve_mkl_invalid_argument_raises(overrides, message):
    arguments = {"kernels": KERNELS, "y": Y} | overrides
    with pytest.raises(InputError, match=message):
        solve_mkl(**arguments)
