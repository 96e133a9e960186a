"""The level solver: cutting planes on the kernel weights, with second-order steps.

Each SVM gives a cut, a plane that bounds the objective from below, and the best SVM also gives a
Hessian. The next weights minimize the maximum of the cuts and that quadratic model, with a penalty
on the distance from the best weights. Where the objective is smooth this is a Newton step; where
it is not differentiable, the cuts determine the step.
"""

import numpy as np

from fera_dist.learning.hessian import compute_hessian
from fera_dist.learning.linear_algebra import (
    compute_dot,
    compute_inner,
    factorize_cholesky,
    round_up,
)
from fera_dist.learning.weight_search import MAX_SVM_TOLERANCE, WeightSearch

MAX_STEPS = 500
_MAX_CUTS = 64
_COLUMN_BATCH_SIZE = 16  # kernels that can enter the master problem in one step
_MAX_COLUMNS = 256


def optimize_weights(search: WeightSearch) -> None:
    """Run the level method until `search` converges, or raise ConvergenceError."""
    model = _CuttingPlaneModel(len(search.proportions))
    for _ in range(MAX_STEPS):
        if search.check_convergence():
            return
        model.take_step(search)
    raise search.build_convergence_error("level")


class _CuttingPlaneModel:
    """The cuts over `kernel_count` kernels, with an adaptive Hessian scale and step damping."""

    def __init__(self, kernel_count: int) -> None:
        self.cuts = np.empty((0, kernel_count))
        self.hessian_scale = 1.0
        self.damping = 0.1

    def take_step(self, search: WeightSearch) -> None:
        """Solve the SVM at the next proportions, and update this model and `search`."""
        best = search.best
        best_cut = search.compute_cut(best.point)
        other_cuts = self.cuts[(self.cuts != best_cut).any(axis=1)]
        self.cuts = np.vstack([best_cut, other_cuts])

        proportions, predicted_curvature = self._compute_trial_proportions(search)
        predicted_objective = max(
            compute_dot(self.cuts, proportions).max(),
            compute_dot(best_cut, proportions) + self.hessian_scale * predicted_curvature / 2,
        )
        predicted_decrease = best.objective - predicted_objective
        svm_tolerance = _choose_svm_tolerance(predicted_decrease / best.upper_bound, search.tol)
        trial = search.solve_svm(proportions, best.point, svm_tolerance)
        trial_cut = search.compute_cut(trial.point)
        self.cuts = np.vstack([self.cuts, trial_cut])

        actual_curvature = compute_dot(trial_cut - best_cut, proportions - search.proportions)
        if predicted_curvature > 0 and actual_curvature > 0:
            hessian_scale = np.sqrt(self.hessian_scale * actual_curvature / predicted_curvature)
            self.hessian_scale = np.clip(hessian_scale, 0.3, 10)
        actual_decrease = best.objective - trial.objective
        if actual_decrease > 0:
            search.accept_trial(trial, proportions)
            if actual_decrease > 0.3 * predicted_decrease:
                self.damping = max(self.damping / 3, 1e-3)
        elif best.tolerance > 10 * svm_tolerance:
            # An inaccurate SVM underestimates its objective, so no trial could replace it.
            search.refine_best(svm_tolerance)
        else:
            self.damping = min(self.damping * 3, 10)

    def _compute_trial_proportions(self, search: WeightSearch) -> tuple[np.ndarray, float]:
        """Return the next proportions, and the second derivative along the step to them.

        Also updates ``search.lower_bound``, and aggregates the cuts if there are too many.
        """
        # This imports cvxpy, which is slow to import and not needed before the first step.
        from fera_dist.learning.master_problem import solve_master_problem

        best = search.best
        columns, center = _select_columns(search.proportions, self.cuts[0])
        weight_directions = (1 - search.floor) * (columns - search.proportions)
        direction_products = compute_inner(weight_directions, best.point.products.T)
        hessian = compute_hessian(search.svm_solver, best, direction_products)
        objective_scale = max(best.upper_bound - search.lower_bound, search.tol * best.upper_bound)
        scaled_cuts = (compute_inner(self.cuts, columns) - best.objective) / objective_scale
        hessian_factor = factorize_cholesky(hessian * (self.hessian_scale / objective_scale))
        column_weights, cut_multipliers = solve_master_problem(
            scaled_cuts, hessian_factor, center, self.damping
        )

        aggregate_cut = compute_dot(self.cuts.T, cut_multipliers)
        search.lower_bound = max(search.lower_bound, aggregate_cut.min())
        if len(self.cuts) >= _MAX_CUTS - 1:
            retained_indices = np.argsort(cut_multipliers, kind="stable")[-_MAX_CUTS // 2 :]
            self.cuts = np.vstack([aggregate_cut, self.cuts[retained_indices]])
        step = column_weights - center
        curvature = float(compute_dot(compute_dot(hessian, step), step))
        return compute_dot(columns.T, column_weights), curvature


def _choose_svm_tolerance(relative_decrease: float, tol: float) -> float:
    """Return an SVM tolerance just small enough to verify the predicted `relative_decrease`.

    `tol` is the relative gap that the whole search must reach.
    """
    tolerance = max(relative_decrease / 30, min(tol / 4, 10 * relative_decrease))
    return min(max(tolerance, tol / 1000, 1e-11), MAX_SVM_TOLERANCE)


def _select_columns(proportions: np.ndarray, cut: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (k, M) columns of the master problem, and the weights that give `proportions`.

    Each column is a point of the simplex. With many kernels, the columns are the kernels with the
    largest `proportions`, those with the lowest values of `cut`, and one aggregate of all others.
    """
    kernel_count = len(proportions)
    if kernel_count <= 2 * _COLUMN_BATCH_SIZE:
        return np.eye(kernel_count), proportions
    active_kernels = np.argsort(-proportions, kind="stable")[: _MAX_COLUMNS - _COLUMN_BATCH_SIZE]
    active_kernels = active_kernels[proportions[active_kernels] > 1.001 * proportions.min()]
    padded_count = round_up(len(active_kernels), _COLUMN_BATCH_SIZE) + _COLUMN_BATCH_SIZE
    column_count = min(kernel_count, padded_count)
    sort_keys = cut.copy()
    sort_keys[active_kernels] = -np.inf
    selected_kernels = np.argsort(sort_keys, kind="stable")[:column_count]
    columns = np.zeros((column_count, kernel_count))
    columns[np.arange(column_count), selected_kernels] = 1
    column_weights = proportions[selected_kernels]

    remainder = proportions.copy()
    remainder[selected_kernels[:-1]] = 0
    if remainder.any():
        columns[-1] = remainder / remainder.sum()
        column_weights[-1] = remainder.sum()
    return columns, column_weights
