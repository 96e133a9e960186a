"""SimpleMKL, the reduced-gradient method of Rakotomamonjy, Bach, Canu and Grandvalet (2008).

The pivot, which is the kernel with the largest weight, compensates for the changes of the others.
A weight that reaches zero stays there while the others continue, so the search path is piecewise
linear. The paper solves an SVM at each breakpoint. Here the same path is searched by doubling and
interpolation, so removing hundreds of kernels takes only a few SVMs.
"""

import numpy as np

from fera_dist.learning.linear_algebra import compute_dot
from fera_dist.learning.weight_search import WeightSearch

MAX_STEPS = 5000
_MAX_LINE_SEARCH_TRIALS = 30


def optimize_weights(search: WeightSearch) -> None:
    """Take reduced-gradient steps until `search` converges, or raise ConvergenceError."""
    step_size = 1 / len(search.proportions)
    for _ in range(MAX_STEPS):
        if search.check_convergence():
            return
        accepted_step_size = _run_line_search(search, step_size)
        if accepted_step_size:
            step_size = accepted_step_size
        elif search.best.tolerance > search.tol * 1e-4:
            # The gradient was too inaccurate to give a descent direction.
            search.refine_best(search.best.tolerance / 10)
        else:
            break
    raise search.build_convergence_error("simplemkl")


class _DescentPath:
    """The piecewise linear path from the proportions `origin` against the reduced `gradient`."""

    def __init__(self, origin: np.ndarray, gradient: np.ndarray) -> None:
        self.origin = origin
        self.pivot = origin.argmax()
        self.direction = gradient[self.pivot] - gradient
        self.direction[(origin == 0) & (self.direction < 0)] = 0
        if self.direction.any():
            self.direction /= abs(self.direction).max()

    def compute_proportions(self, step_size: float) -> np.ndarray:
        """Return the point of the simplex at `step_size` along the path."""
        proportions = np.maximum(self.origin + step_size * self.direction, 0)
        proportions[self.pivot] = 0
        proportions[self.pivot] = max(1 - proportions.sum(), 0)
        return proportions / proportions.sum()

    def compute_slope(self, gradient: np.ndarray, step_size: float) -> float:
        """Return the derivative along the path at `step_size`, from the `gradient` there."""
        is_unclipped = self.origin + step_size * self.direction >= 0
        return float(compute_dot(gradient - gradient[self.pivot], self.direction * is_unclipped))


def _run_line_search(search: WeightSearch, step_size: float) -> float:
    """Move `search` along the descent path, trying `step_size` first.

    Returns the accepted step size, or 0 if no trial had a lower objective.
    """
    svm_tolerance = min(search.best.tolerance, max(search.tol, search.weight_gap) / 30)
    if search.best.tolerance > 3 * svm_tolerance:
        search.refine_best(svm_tolerance)
    gradient = search.compute_cut(search.best.point)
    path = _DescentPath(search.proportions, gradient)
    if not path.direction.any():
        return 0.0

    initial_slope = path.compute_slope(gradient, 0)
    accepted_step_size = 0.0
    # The minimum is bracketed by [left, right].
    left = 0.0
    left_slope = initial_slope
    right = np.inf
    right_slope = 0.0
    for _ in range(_MAX_LINE_SEARCH_TRIALS):
        proportions = path.compute_proportions(step_size)
        trial = search.solve_svm(proportions, search.best.point, svm_tolerance)
        slope = path.compute_slope(search.compute_cut(trial.point), step_size)
        is_improvement = trial.objective < search.best.objective
        if is_improvement:
            search.accept_trial(trial, proportions)
            accepted_step_size = step_size

        is_descending = is_improvement and slope < 0
        is_nearly_stationary = abs(slope) <= -0.2 * initial_slope
        is_path_end = is_descending and proportions[path.pivot] == 0
        if accepted_step_size and (is_nearly_stationary or is_path_end):
            break
        if is_descending:
            left = step_size
            left_slope = slope
        else:
            right = step_size
            right_slope = max(slope, 0)

        if right == np.inf:
            step_size *= 2
        elif right - left < 0.05 * right:
            break
        else:
            secant_fraction = left_slope / (left_slope - right_slope) if right_slope else 0.5
            step_size = left + (right - left) * min(max(secant_fraction, 0.1), 0.9)
    return accepted_step_size
