"""MKL as one quadratically constrained quadratic program (Lanckriet et al. 2004).

Each kernel gives a constraint, whose Lagrange multiplier is the proportion of that kernel. With
many kernels, constraints are added in batches, and only if they are violated.
"""

from functools import reduce

import cvxpy as cp
import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from fera_dist.learning.conic import solve_conic
from fera_dist.learning.weight_search import WeightSearch

_CONSTRAINT_BATCH_SIZE = 24


def optimize_weights(search: WeightSearch) -> None:
    """Solve the QCQP and store the result in `search`, or raise ConvergenceError."""
    cut = search.compute_cut(search.best.point)
    kernel_indices = np.argsort(cut, kind="stable")[:_CONSTRAINT_BATCH_SIZE]
    objective_scale = search.best.upper_bound or 1.0
    while True:
        with threadpool_limits(1):
            proportions, coef = _solve_relaxation(search, kernel_indices, objective_scale)
        cut = search.compute_cut(search.svm_solver.build_point(coef))
        violated = np.flatnonzero(cut < cut[kernel_indices].min() - 1e-7 * objective_scale)
        if not violated.size:
            break
        violated = violated[np.argsort(cut[violated], kind="stable")]
        kernel_indices = np.append(kernel_indices, violated[:_CONSTRAINT_BATCH_SIZE])
    search.lower_bound = max(search.lower_bound, cut.min())
    # An interior-point solution has no coefficient exactly at a bound, so an SVM at its weights
    # supplies the support vectors and the intercept.
    trial = search.solve_svm(proportions, search.best.point, min(search.tol / 4, 1e-6))
    search.accept_trial(trial, proportions)
    if not search.check_convergence():
        raise search.build_convergence_error("qcqp")


def _solve_relaxation(
    search: WeightSearch, kernel_indices: np.ndarray, objective_scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the optimal proportions and coefficients under the constraints `kernel_indices`.

    For conditioning, the objective is divided by `objective_scale`, and the variables by the
    largest coefficient of ``search.best``.
    """
    dual = search.svm_solver.dual
    matrices = search.svm_solver.stack.matrices
    training_rows = search.svm_solver.training_rows
    training_block = np.ix_(training_rows, training_rows)
    variable_count = len(dual.rows)
    coef_scale = abs(search.best.point.coef).max() or dual.upper.max()

    alpha = cp.Variable(variable_count)
    max_quadratic_term = cp.Variable()
    row_indices = np.searchsorted(training_rows, dual.rows)
    row_coef = sparse.csr_array((dual.sign, (row_indices, np.arange(variable_count)))) @ alpha

    def build_quadratic_term(kernel: np.ndarray) -> cp.Expression:
        factor = _factorize_kernel(kernel * (coef_scale**2 / (2 * objective_scale)))
        return cp.sum_squares(factor @ row_coef)

    kernel_constraints = [
        build_quadratic_term(matrices[m][training_block].astype(float)) <= max_quadratic_term
        for m in kernel_indices
    ]
    linear_term = (dual.linear * coef_scale / objective_scale) @ alpha
    objective = linear_term - (1 - search.floor) * max_quadratic_term
    if search.floor:
        kernel_sum = reduce(np.add, (matrix[training_block].astype(float) for matrix in matrices))
        objective -= search.floor * build_quadratic_term(kernel_sum / len(matrices))
    dual_constraints = [alpha >= 0, alpha <= dual.upper / coef_scale, dual.sign @ alpha == 0]
    problem = cp.Problem(cp.Maximize(objective), kernel_constraints + dual_constraints)
    solution = solve_conic(problem)

    proportions = np.zeros(len(matrices))
    proportions[kernel_indices] = [
        np.ravel(solution.dual_vars[constraint.id])[0] for constraint in kernel_constraints
    ]
    proportions[proportions < 1e-7 * proportions.max()] = 0
    alpha_values = np.clip(solution.primal_vars[alpha.id] * coef_scale, 0, dual.upper)
    _enforce_zero_sum(alpha_values, dual.sign)
    return proportions / proportions.sum(), dual.sign * alpha_values


def _factorize_kernel(kernel: np.ndarray) -> np.ndarray:
    """Return F such that ``F.T @ F`` is `kernel` without the eigenvalues at rounding level."""
    eigenvalues, eigenvectors = np.linalg.eigh(kernel)
    is_significant = eigenvalues > max(1e-12 * eigenvalues[-1], -eigenvalues[0])
    if not is_significant.any():
        return np.zeros((1, len(kernel)))
    factor = (eigenvectors[:, is_significant] * np.sqrt(eigenvalues[is_significant])).T
    # A triangular factor halves the number of nonzero entries in the cone constraint.
    return np.asarray(np.linalg.qr(factor, mode="r"))


def _enforce_zero_sum(alpha: np.ndarray, sign: np.ndarray) -> None:
    """Scale down, in place, the `alpha` of the `sign` with the larger sum, so the sums are equal.

    The lower bound is valid only for coefficients that sum to zero.
    """
    sign_masks = [sign > 0, sign < 0]
    sums = [alpha[mask].sum() for mask in sign_masks]
    if max(sums) > 0:
        alpha[sign_masks[np.argmax(sums)]] *= min(sums) / max(sums)
