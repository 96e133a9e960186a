"""The SVM solver on a single kernel, against libsvm."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.svm import SVC, SVR

from fera_dist.errors import InputError
from fera_dist.learning import ConvergenceError, Dual, decision, smo, solve, solve_mkl, svm
from tests.support.mkl_problems import make_rbf_problem

KERNELS, Y = make_rbf_problem(203, kernel_count=1)
ALL_ROWS = np.arange(203)
TRAIN_ROWS = np.random.default_rng(0).permutation(203)[:141]
Y_TRAIN = Y[TRAIN_ROWS]
TRAIN_KERNEL = KERNELS[0][np.ix_(TRAIN_ROWS, TRAIN_ROWS)]


def compute_libsvm_scores(estimator, y_train):
    """Fit the SVC or SVR `estimator` to `y_train` on TRAIN_ROWS, and score every row."""
    estimator.set_params(kernel="precomputed", tol=1e-8).fit(TRAIN_KERNEL, y_train)
    compute_scores = getattr(estimator, "decision_function", estimator.predict)
    return compute_scores(KERNELS[0][:, TRAIN_ROWS])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("C", [0.01, 1, 5000])
def test_solve_classification_matches_libsvm(C, balanced, dtype):
    kernels = KERNELS.astype(dtype)
    solution = solve(kernels, Dual.classification(Y_TRAIN, C, TRAIN_ROWS, balanced), tol=1e-7)
    class_weight = "balanced" if balanced else None
    expected = compute_libsvm_scores(SVC(C=C, class_weight=class_weight), Y_TRAIN)
    assert decision(kernels, solution, ALL_ROWS) == pytest.approx(expected, abs=2e-4)
    assert not np.delete(solution.dual_coef, TRAIN_ROWS).any()


@pytest.mark.parametrize(("C", "epsilon"), [(0.1, 0.1), (10, 0.3), (1, 0), (1, 50)])
def test_solve_regression_matches_libsvm(C, epsilon):
    targets = 5 * KERNELS[0, 0, TRAIN_ROWS] + Y_TRAIN
    solution = solve(KERNELS, Dual.regression(targets, C, epsilon, TRAIN_ROWS), tol=1e-7)
    expected = compute_libsvm_scores(SVR(C=C, epsilon=epsilon), targets)
    assert decision(KERNELS, solution, ALL_ROWS) == pytest.approx(expected, abs=2e-4)


def test_solve_mkl_class_weight_mapping_matches_libsvm():
    class_weight = {-1: 0.5, 1: 4}
    kernels = KERNELS[:, TRAIN_ROWS][:, :, TRAIN_ROWS]  # not C-contiguous
    solution = solve_mkl(kernels, Y_TRAIN, tol=1e-7, class_weight=class_weight)
    scores = KERNELS[0][:, TRAIN_ROWS] @ solution.dual_coef + solution.intercept
    expected = compute_libsvm_scores(SVC(class_weight=class_weight), Y_TRAIN)
    assert scores == pytest.approx(expected, abs=2e-4)


def test_solve_warm_start_with_larger_and_smaller_c_matches_libsvm():
    solution = None
    for C in (0.01, 0.3, 100, 1, 0.02):
        dual = Dual.classification(Y_TRAIN, C, TRAIN_ROWS, balanced=True)
        solution = solve(KERNELS, dual, tol=1e-7, start=solution)
        expected = compute_libsvm_scores(SVC(C=C, class_weight="balanced"), Y_TRAIN)
        assert decision(KERNELS, solution, ALL_ROWS) == pytest.approx(expected, abs=2e-4)


def test_solve_mkl_two_row_cache_is_bit_identical(monkeypatch):
    expected = solve_mkl(KERNELS, Y)
    monkeypatch.setattr(smo, "CACHE_BYTES", 0)
    assert np.array_equal(solve_mkl(KERNELS, Y).dual_coef, expected.dual_coef)


@pytest.mark.parametrize(("scale", "offset"), [(1e9, 0), (1e-9, 0), (1, 1e6)])
def test_solve_mkl_scaled_or_shifted_kernel_gives_equivalent_coefficients(scale, offset):
    expected = solve_mkl(KERNELS, Y, tol=1e-6)
    actual = solve_mkl(KERNELS * scale + offset, Y, C=1 / scale, tol=1e-6)
    assert actual.dual_coef * scale == pytest.approx(expected.dual_coef, abs=1e-3)


def test_solve_mkl_large_c_low_rank_kernel_converges_in_30_iterations(monkeypatch):
    monkeypatch.setattr(svm, "MAX_ITERATIONS", 30)
    rng = np.random.default_rng(0)
    y = rng.choice([-1.0, 1.0], 400)
    X = rng.normal(size=(400, 15)) + 0.2 * y[:, None]
    solution = solve_mkl([X @ X.T], y, C=5000)
    primal_coef = solution.dual_coef @ X
    regularizer = primal_coef @ primal_coef / 2
    hinge_loss = np.maximum(1 - y * (X @ primal_coef + solution.intercept), 0).sum()
    dual_objective = abs(solution.dual_coef).sum() - regularizer
    assert dual_objective == pytest.approx(regularizer + 5000 * hinge_loss, rel=1e-3)


def test_solve_mkl_unreachable_tol_raises():
    with pytest.raises(ConvergenceError, match="above the requested"):
        solve_mkl(KERNELS, Y, tol=1e-20)


def test_solve_warm_start_from_other_rows_raises():
    start = solve(KERNELS, Dual.classification(Y, 1))
    with pytest.raises(InputError, match="other rows"):
        solve(KERNELS, Dual.classification(Y_TRAIN, 1, TRAIN_ROWS), start=start)


def test_solve_row_out_of_range_raises():
    with pytest.raises(InputError, match="Row 203"):
        solve(KERNELS, Dual.classification([1, -1], 1, [0, 203]))


def test_decision_row_out_of_range_raises():
    solution = solve_mkl(KERNELS, Y)
    with pytest.raises(InputError, match="Row 203"):
        decision(KERNELS, solution, [203])


def test_dual_classification_mask_as_rows_raises():
    with pytest.raises(InputError, match="mask"):
        Dual.classification(Y, 1, Y > 0)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_solve_non_finite_training_entry_raises(value):
    kernels = KERNELS.copy()
    kernels[0, 5, 6:] = value
    kernels[0, 6:, 5] = value
    with pytest.raises(InputError, match="NaN or infinity"):
        solve(kernels, Dual.classification(Y, 1))


def test_solve_mkl_single_kernel_does_not_import_cvxpy():
    script = (
        "import sys\n"
        "from fera_dist.learning import SOLVERS, solve_mkl\n"
        "for solver in SOLVERS:\n"
        "    solve_mkl([[[1, 0], [0, 1]]], [1, -1], solver=solver)\n"
        "sys.exit('cvxpy' in sys.modules)\n"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
