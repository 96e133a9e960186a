"""The state that all MKL solvers share: the best SVM so far, and a lower bound on the optimum.

Solvers optimize `proportions` over the whole probability simplex. The kernel weights are
``floor / M + (1 - floor) * proportions``. The objective is the SVM optimum at those weights.
"""

import numpy as np

from fera_dist.learning.dual import Solution
from fera_dist.learning.linear_algebra import compute_dot
from fera_dist.learning.svm import (
    ConvergenceError,
    DualPoint,
    SVMSolution,
    SVMSolver,
    compute_relative_gap,
)

MAX_SVM_TOLERANCE = 0.03  # the relative gap of an SVM that is far from the optimal weights
_INTERPOLATION_GRID = np.linspace(0, 1, 33)[:, None]


class WeightSearch:
    """A search for the kernel weights of `svm_solver`, to a relative duality gap of `tol`.

    The constructor solves the SVM at `proportions` from the point `start`: approximately, or to
    `tol` if there is one kernel or `floor` is 1, because the weights are then fixed.
    """

    def __init__(
        self,
        svm_solver: SVMSolver,
        floor: float,
        tol: float,
        proportions: np.ndarray,
        start: DualPoint,
    ) -> None:
        self.svm_solver = svm_solver
        self.floor = floor
        self.tol = tol
        self.lower_bound = -np.inf
        self._lower_bound_point = start
        self.has_fixed_weights = len(proportions) == 1 or floor == 1
        self.proportions = proportions
        initial_tolerance = tol if self.has_fixed_weights else max(tol, MAX_SVM_TOLERANCE)
        self.best = self.solve_svm(proportions, start, initial_tolerance)

    @property
    def gap(self) -> float:
        """The relative duality gap of the whole problem."""
        lower_bound = min(self.lower_bound, self.best.objective)
        return compute_relative_gap(lower_bound, self.best.upper_bound)

    @property
    def weight_gap(self) -> float:
        """The component of `gap` that a more accurate SVM would not close."""
        return compute_relative_gap(self.lower_bound, self.best.objective)

    def compute_cut(self, point: DualPoint) -> np.ndarray:
        """Return the (M,) cutting plane of `point`: ``cut @ proportions <= objective`` always."""
        return point.linear_term - self._evaluate_at_vertices(point.quadratic_terms)

    def solve_svm(self, proportions: np.ndarray, start: DualPoint, tolerance: float) -> SVMSolution:
        """Solve the SVM at `proportions` from `start` to `tolerance`, and update `lower_bound`."""
        weights = self.floor / len(proportions) + (1 - self.floor) * proportions
        solution = self.svm_solver.solve_dual(weights, start, tolerance)
        self._update_lower_bound(solution.point)
        return solution

    def accept_trial(self, trial: SVMSolution, proportions: np.ndarray) -> None:
        """Make `trial`, which was solved at `proportions`, the best solution."""
        self.best = trial
        self.proportions = proportions

    def refine_best(self, tolerance: float) -> None:
        """Solve the best SVM again, to a relative gap of `tolerance`."""
        self.best = self.solve_svm(self.proportions, self.best.point, tolerance)

    def check_convergence(self) -> bool:
        """Return whether `tol` is proven. If only the SVM is too inaccurate, refine it first."""
        if not self._has_converged() and self.weight_gap <= 0.75 * self.tol:
            self.refine_best(self.tol / 4)
        return self._has_converged()

    def build_convergence_error(self, solver_name: str) -> ConvergenceError:
        """Return the error for the solver `solver_name`, which stopped before reaching `tol`."""
        return ConvergenceError(
            f"The {solver_name} solver stopped at a relative gap of {self.gap:.2g}, above "
            f"tol={self.tol:g}; raise tol, lower C or choose another solver."
        )

    def build_solution(self) -> Solution:
        """Return the best solution, with one coefficient for every row of the kernels."""
        svm_solver = self.svm_solver
        dual_coef = np.zeros(svm_solver.stack.row_count)
        dual_coef[svm_solver.training_rows] = svm_solver.sum_by_row(self.best.point.coef)
        return Solution(
            weights=self.best.weights,
            dual_coef=dual_coef,
            intercept=self.best.intercept,
            objective=self.best.objective,
            gap=self.gap,
        )

    def _has_converged(self) -> bool:
        return self.gap <= self.tol and self.best.tolerance <= self.tol

    def _evaluate_at_vertices(self, values: np.ndarray) -> np.ndarray:
        """Return ``values @ weights`` at each vertex of the simplex. `values` is (..., M)."""
        return self.floor * values.mean(axis=-1, keepdims=True) + (1 - self.floor) * values

    def _update_lower_bound(self, new_point: DualPoint) -> None:
        """Interpolate between `new_point` and the previous best point to maximize the bound.

        A convex combination ``(1 - t) * old + t * new`` is feasible too, and its products need no
        kernel access. Two points on opposite sides of the optimum give a much tighter bound than
        either alone.
        """
        old_point = self._lower_bound_point
        t = _INTERPOLATION_GRID
        cross_terms = compute_dot(new_point.products, old_point.coef)
        quadratic_terms = (
            (1 - t) ** 2 * old_point.quadratic_terms
            + t * (1 - t) * cross_terms
            + t**2 * new_point.quadratic_terms
        )
        linear_terms = (1 - t) * old_point.linear_term + t * new_point.linear_term
        bounds = (linear_terms - self._evaluate_at_vertices(quadratic_terms)).min(axis=1)
        best_t = t[bounds.argmax(), 0]
        self.lower_bound = max(self.lower_bound, bounds.max())
        self._lower_bound_point = self.svm_solver.build_point(
            (1 - best_t) * old_point.coef + best_t * new_point.coef,
            (1 - best_t) * old_point.products + best_t * new_point.products,
        )
