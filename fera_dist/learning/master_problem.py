"""The master problem of the level solver, which cvxpy compiles once for each size."""

import threading
from functools import lru_cache

import cvxpy as cp
import numpy as np

from fera_dist.learning.conic import solve_conic
from fera_dist.learning.linear_algebra import round_up

# A cached problem stores the values of its parameters, so only one thread may use it at a time.
_LOCK = threading.Lock()


class _MasterProblem:
    """The parametrized problem with `cut_count` cuts, in a step of `column_count` entries."""

    def __init__(self, cut_count: int, column_count: int) -> None:
        self.slopes = cp.Parameter((cut_count, column_count))
        self.hessian_factor = cp.Parameter((column_count, column_count))
        self.center = cp.Parameter(column_count)
        self.center_values = cp.Parameter(cut_count)
        self.damping = cp.Parameter(nonneg=True)
        self.step = cp.Variable(column_count)
        level = cp.Variable()
        quadratic_term = cp.Variable()

        first_cut_mask = np.eye(cut_count)[0]
        cut_values = self.center_values + self.slopes @ self.step + first_cut_mask * quadratic_term
        self.level_constraint = cut_values <= level
        self.nonnegativity_constraint = self.step >= -self.center
        constraints = [
            self.level_constraint,
            self.nonnegativity_constraint,
            cp.sum_squares(self.hessian_factor @ self.step) <= 2 * quadratic_term,
            cp.sum(self.step) == 0,
        ]
        objective = cp.Minimize(level + self.damping * cp.sum_squares(self.step))
        self.problem = cp.Problem(objective, constraints)


_get_cached_problem = lru_cache(maxsize=64)(_MasterProblem)


def solve_master_problem(
    cuts: np.ndarray, hessian_factor: np.ndarray, center: np.ndarray, damping: float
) -> tuple[np.ndarray, np.ndarray]:
    """Minimize ``level + damping * |x - center|**2`` over the simplex, with ``cuts @ x <= level``.

    `cuts` is (cuts, k), and `center` is (k,). The first cut is the one at `center`, and
    ``|hessian_factor @ (x - center)|**2 / 2`` is added to it. Returns x and the Lagrange
    multiplier of each cut, both normalized to sum to 1.
    """
    cut_count = len(cuts)
    # Repeating cuts up to a few fixed counts limits the number of problems to compile.
    padded_count = 8 if cut_count <= 8 else round_up(cut_count, 32)
    cut_indices = np.arange(padded_count) % cut_count
    center_values = np.einsum("ij,j", cuts, center)
    with _LOCK:
        master = _get_cached_problem(padded_count, len(center))
        master.slopes.value = (cuts - center_values[:, None])[cut_indices]
        master.center_values.value = center_values[cut_indices]
        master.hessian_factor.value = hessian_factor
        master.center.value = center
        master.damping.value = damping
        solution = solve_conic(master.problem, direct_solve_method="qdldl")

    x = np.maximum(center + solution.primal_vars[master.step.id], 0)
    # An interior-point method never returns an exact zero. A small entry whose multiplier exceeds
    # it is at the bound.
    bound_multipliers = solution.dual_vars[master.nonnegativity_constraint.id]
    x[(x < 1e-6) & (bound_multipliers > x)] = 0
    padded_multipliers = np.maximum(solution.dual_vars[master.level_constraint.id], 0)
    cut_multipliers = np.bincount(cut_indices, padded_multipliers)
    return x / x.sum(), cut_multipliers / cut_multipliers.sum()
