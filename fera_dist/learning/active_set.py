"""An active-set method: Newton steps on all free coefficients at once.

With a large C and a low-rank kernel, the optimum is far away along directions of low curvature
that involve more than two coefficients. SMO alone then needs millions of steps.
"""

import numpy as np

from fera_dist.learning.kernel_stack import CombinedKernel, compute_distance_matrix
from fera_dist.learning.linear_algebra import (
    compute_centered_kernel,
    compute_dot,
    compute_inner,
    factorize_cholesky,
)
from fera_dist.learning.smo import BoundedCoefficients

MAX_FREE_VARIABLES = 384
_MAX_INTERIOR_STEPS = 6  # consecutive steps that reach no bound
_RIDGE = 1e-5  # relative to the largest distance, and well above its float32 rounding error


def optimize_free_coefficients(
    kernel: CombinedKernel, variables: BoundedCoefficients, residuals: np.ndarray
) -> None:
    """Move ``variables.coef`` in place to the optimum on its face of the feasible set.

    `kernel` and `residuals` cover the same variables. The sum of the coefficients is preserved,
    and a coefficient that reaches a bound is fixed there.
    """
    coef, lower_bounds, upper_bounds = variables
    variable_count = len(coef)
    distances = compute_distance_matrix(kernel)
    if not distances.max() > 0:
        return
    hessian = compute_centered_kernel(distances)
    identity = np.eye(variable_count)
    ridge = _RIDGE * distances.max() * identity
    factorized = factorize_cholesky(np.hstack([hessian + ridge, identity]))
    inverse_factor = factorized[:, variable_count:].T
    inverse_hessian = compute_inner(inverse_factor, inverse_factor)
    # The full ridge stabilizes the direction, but would shorten the step along it.
    hessian += ridge / 100

    _add_equality_constraint(inverse_hessian, np.ones(variable_count))
    is_free = np.ones(variable_count, bool)
    interior_step_count = 0
    while interior_step_count < _MAX_INTERIOR_STEPS and np.count_nonzero(is_free) > 1:
        direction = compute_dot(inverse_hessian, residuals) * is_free
        direction[is_free] -= direction[is_free].mean()
        score_change = compute_dot(hessian, direction)
        slope = compute_dot(residuals, direction)
        if not slope > 0:
            return
        curvature = compute_dot(score_change, direction)
        newton_step = slope / curvature if curvature > 0 else np.inf
        bounds = np.where(direction > 0, upper_bounds, lower_bounds)
        max_steps = np.divide(
            bounds - coef, direction, out=np.full(variable_count, np.inf), where=direction != 0
        )
        blocking_index = max_steps.argmin()
        step = min(max_steps[blocking_index], newton_step)
        coef[:] = np.clip(coef + step * direction, lower_bounds, upper_bounds)
        residuals = residuals - step * score_change
        interior_step_count += 1
        if step == max_steps[blocking_index]:
            coef[blocking_index] = bounds[blocking_index]
            is_free[blocking_index] = False
            interior_step_count = 0
            _add_equality_constraint(inverse_hessian, identity[blocking_index])


def _add_equality_constraint(inverse_hessian: np.ndarray, normal: np.ndarray) -> None:
    """Update `inverse_hessian` in place, so that Newton directions are orthogonal to `normal`."""
    product = compute_dot(inverse_hessian, normal)
    denominator = compute_dot(product, normal)
    if denominator > 0:
        inverse_hessian -= np.outer(product, product / denominator)
