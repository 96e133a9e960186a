"""The Hessian of the SVM optimum, against finite differences."""

import numpy as np
import pytest

from fera_dist.learning import Dual, hessian, solve
from fera_dist.learning.kernel_stack import KernelStack
from fera_dist.learning.svm import SVMSolver
from tests.support.mkl_problems import make_rbf_problem


@pytest.mark.parametrize("cg_threshold", [0, 1000], ids=["conjugate_gradients", "cholesky"])
def test_compute_hessian_two_kernels_matches_second_difference(monkeypatch, cg_threshold):
    monkeypatch.setattr(hessian, "_CG_VARIABLE_THRESHOLD", cg_threshold)
    kernels, y = make_rbf_problem(200, kernel_count=2)
    kernels = kernels**3
    dual = Dual.classification(y, 10)
    left, center, right = (
        solve([weight * kernels[0] + (1 - weight) * kernels[1]], dual, tol=1e-10).objective
        for weight in (0.499, 0.5, 0.501)
    )
    expected = (left - 2 * center + right) / 1e-6

    svm_solver = SVMSolver(KernelStack(kernels), dual)
    start = svm_solver.build_point(np.zeros(200))
    solution = svm_solver.solve_dual(np.array([0.5, 0.5]), start, 1e-9)
    direction_products = np.diff(solution.point.products, axis=0)
    actual = hessian.compute_hessian(svm_solver, solution, direction_products)
    assert actual[0, 0] == pytest.approx(expected, rel=0.02)
