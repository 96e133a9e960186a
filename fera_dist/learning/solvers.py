"""Solve a dual problem on a learned combination of kernels, and score samples with the result."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from fera_dist.errors import InputError
from fera_dist.learning import level, simplemkl
from fera_dist.learning.dual import Dual, Solution
from fera_dist.learning.kernel_stack import KernelMatrices, KernelStack
from fera_dist.learning.linear_algebra import compute_dot
from fera_dist.learning.svm import DualPoint, SVMSolver
from fera_dist.learning.validation import validate_row_indices
from fera_dist.learning.weight_search import WeightSearch


def _run_qcqp(search: WeightSearch) -> None:
    """Run the QCQP solver on `search`. The import is deferred because cvxpy is slow to import."""
    from fera_dist.learning import qcqp

    qcqp.optimize_weights(search)


_OPTIMIZER_BY_SOLVER: dict[str, Callable[[WeightSearch], None]] = {
    "level": level.optimize_weights,
    "qcqp": _run_qcqp,
    "simplemkl": simplemkl.optimize_weights,
}
SOLVERS = tuple(_OPTIMIZER_BY_SOLVER)
MAX_QCQP_SAMPLES = 2000


def solve(
    kernels: KernelMatrices,
    dual: Dual,
    *,
    solver: str = "level",
    tol: float = 1e-3,
    floor: float = 0.0,
    start: Solution | None = None,
) -> Solution:
    """Minimize the optimum of the SVM problem `dual` over kernel weights on the simplex.

    `kernels` are M symmetric positive semi-definite (N, N) matrices, C-contiguous, float32 or
    float64. They are not copied, and only the rows and columns ``dual.rows`` affect the result.
    `solver` is one of `SOLVERS`. Every weight is at least ``floor / M``. `start` is a warm start:
    an earlier solution for the same rows and labels.

    The result has a relative duality gap of at most `tol`; otherwise ConvergenceError is raised.

    >>> x = np.array([-2.0, -1.0, 1.0, 3.0])
    >>> kernels = [np.outer(x, x)]
    >>> solution = solve(kernels, Dual.classification([-1, -1, 1], C=10, rows=[0, 1, 2]))
    >>> decision(kernels, solution, [3]).round(2).tolist()
    [3.0]
    """
    if solver not in SOLVERS:
        raise InputError(f"There is no solver {solver!r}; choose from {', '.join(SOLVERS)}.")
    if not 0 < tol < 1:
        raise InputError(f"tol is {tol}; a relative gap must be between 0 and 1.")
    if not 0 <= floor <= 1:
        raise InputError(f"floor is {floor}; it must be from 0 to 1.")
    stack = KernelStack(kernels)
    svm_solver = SVMSolver(stack, dual)
    sample_count = len(svm_solver.training_rows)
    if solver == "qcqp" and sample_count > MAX_QCQP_SAMPLES:
        raise InputError(
            f"The qcqp solver takes up to {MAX_QCQP_SAMPLES} samples, not {sample_count}; "
            "use the level solver."
        )

    proportions = np.full(stack.kernel_count, 1 / stack.kernel_count)
    if start is None:
        initial_point = svm_solver.build_point(np.zeros(len(dual.rows)))
    else:
        _validate_solution_shape(stack, start)
        excess_weights = np.maximum(start.weights - floor / stack.kernel_count, 0)
        if excess_weights.any():
            proportions = excess_weights / excess_weights.sum()
        initial_point = _build_warm_start(svm_solver, start)
    search = WeightSearch(svm_solver, floor, tol, proportions, initial_point)
    if not search.has_fixed_weights:
        _OPTIMIZER_BY_SOLVER[solver](search)
    return search.build_solution()


def decision(kernels: KernelMatrices, solution: Solution, rows: ArrayLike) -> np.ndarray:
    """Return the (len(rows),) scores of `solution` for any `rows` of its training `kernels`.

    Only the support vectors' rows of the kernels with nonzero weight are read. See `solve` for an
    example.
    """
    stack = KernelStack(kernels)
    rows = validate_row_indices(rows)
    stack.validate_rows(rows)
    _validate_solution_shape(stack, solution)
    active_kernels = np.flatnonzero(solution.weights)
    all_rows = np.arange(stack.row_count)
    products = stack.compute_products(active_kernels, all_rows, solution.dual_coef, rows)
    return compute_dot(products.T, solution.weights[active_kernels]) + solution.intercept


def _validate_solution_shape(stack: KernelStack, solution: Solution) -> None:
    """Raise InputError unless `solution` has the kernel count and row count of `stack`."""
    if len(solution.weights) != stack.kernel_count or len(solution.dual_coef) != stack.row_count:
        raise InputError(
            f"The solution is for {len(solution.weights)} kernels of {len(solution.dual_coef)} "
            f"rows, not {stack.kernel_count} of {stack.row_count}; pass the kernels that it was "
            "fitted on."
        )


def _build_warm_start(svm_solver: SVMSolver, start: Solution) -> DualPoint:
    """Return the best multiple of the coefficients of `start` that is feasible for `svm_solver`."""
    dual = svm_solver.dual
    # Variables with the same row and sign divide the coefficient of that row equally.
    group_ids = 2 * dual.rows + (dual.sign > 0)
    group_sizes = np.bincount(group_ids)[group_ids]
    alpha = np.maximum(dual.sign * start.dual_coef[dual.rows], 0) / group_sizes
    if not np.isclose(alpha.sum(), abs(start.dual_coef).sum(), rtol=1e-10, atol=0):
        raise InputError("start was fitted on other rows or labels; omit it.")
    point = svm_solver.build_point(dual.sign * alpha)
    if not alpha.any():
        return point

    quadratic_term = compute_dot(point.quadratic_terms, start.weights)
    scale = 1 / (alpha / dual.upper).max()  # the largest feasible multiple
    if quadratic_term > 0:
        scale = np.clip(point.linear_term / (2 * quadratic_term), 0, scale)
    is_at_bound = alpha * scale > dual.upper * (1 - 1e-14)
    alpha = np.where(is_at_bound, dual.upper, alpha * scale)
    return svm_solver.build_point(dual.sign * alpha, point.products * scale)
