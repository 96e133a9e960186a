"""An SVM solver that warm-starts as the kernel weights change, and bounds each optimum."""

from dataclasses import dataclass

import numpy as np

from fera_dist.errors import FeraError, InputError
from fera_dist.learning.active_set import MAX_FREE_VARIABLES, optimize_free_coefficients
from fera_dist.learning.dual import Dual
from fera_dist.learning.kernel_stack import CombinedKernel, KernelStack
from fera_dist.learning.linear_algebra import compute_dot, sample_evenly
from fera_dist.learning.smo import BoundedCoefficients, SMOOptimizer

MAX_ITERATIONS = 3000
_VIOLATION_FACTOR = 4  # the maximum relative KKT violation, as a multiple of the tolerance


class ConvergenceError(FeraError):
    """A solver could not prove the requested duality gap."""


def compute_relative_gap(lower_bound: float, upper_bound: float) -> float:
    """Return ``(upper_bound - lower_bound) / upper_bound``, or 0 if either part is not positive."""
    if upper_bound > 0:
        return max(0.0, float((upper_bound - lower_bound) / upper_bound))
    return 0.0


@dataclass(frozen=True, eq=False)
class DualPoint:
    """Feasible coefficients, with the dual objective ``linear_term - quadratic_terms @ weights``.

    That plane is a lower bound on the SVM optimum at all kernel weights, even if the coefficients
    are far from optimal.
    """

    coef: np.ndarray  # (variables,), signed
    products: np.ndarray  # (M, variables): K[m] @ coef
    linear_term: float
    quadratic_terms: np.ndarray  # (M,): coef @ K[m] @ coef / 2


@dataclass(frozen=True, eq=False)
class SVMSolution:
    """An approximate SVM solution at `weights`. The optimum is in [objective, upper_bound]."""

    point: DualPoint
    weights: np.ndarray
    intercept: float
    objective: float
    upper_bound: float
    tolerance: float  # the relative duality gap that was requested


class SVMSolver:
    """Solves the problem `dual` on any weighted sum of the kernels in `stack`."""

    def __init__(self, stack: KernelStack, dual: Dual) -> None:
        stack.validate_rows(dual.rows)
        self.stack = stack
        self.dual = dual
        self.training_rows, self._row_index_by_variable = np.unique(dual.rows, return_inverse=True)
        self.lower_bounds = np.minimum(dual.sign * dual.upper, 0)
        self.upper_bounds = np.maximum(dual.sign * dual.upper, 0)
        self._targets = dual.sign * dual.linear
        self.target_scale = np.ptp(self._targets) / 2 or 1.0
        diagonals = [matrix.diagonal()[dual.rows] for matrix in stack.matrices]
        self._diagonals = np.array(diagonals, float)
        _validate_finite(self._diagonals)
        self._rounding_tolerances = 1e-3 * abs(self._diagonals).max(axis=1)
        self._smo = SMOOptimizer(len(dual.rows))

    def sum_by_row(self, coef: np.ndarray) -> np.ndarray:
        """Sum the per-variable `coef` into one coefficient for each of `training_rows`."""
        return np.bincount(self._row_index_by_variable, coef)

    def build_point(self, coef: np.ndarray, products: np.ndarray | None = None) -> DualPoint:
        """Return the point with the feasible `coef`. `products` is computed if it is None."""
        if products is None:
            products = self._compute_products(np.arange(self.stack.kernel_count), coef)
        quadratic_terms = compute_dot(products, coef) / 2
        is_indefinite = quadratic_terms < -self._rounding_tolerances * compute_dot(coef, coef)
        if is_indefinite.any():
            raise InputError(
                f"Kernel {is_indefinite.argmax()} is not positive semi-definite, so no duality gap "
                "can be proven; pass a valid kernel."
            )
        linear_term = float(compute_dot(self._targets, coef))
        return DualPoint(coef, products, linear_term, quadratic_terms)

    def combine_kernels(self, weights: np.ndarray, variable_indices: np.ndarray) -> CombinedKernel:
        """Return the sum of the kernels with the (M,) `weights`, on `variable_indices`."""
        active_kernels = np.flatnonzero(weights)
        active_weights = weights[active_kernels]
        diagonals = self._diagonals[active_kernels][:, variable_indices]
        return CombinedKernel(
            address_table=self.stack.address_table[active_kernels],
            weights=active_weights,
            rows=self.dual.rows[variable_indices].astype(np.uint32),
            diagonal=compute_dot(diagonals.T, active_weights),
        )

    def solve_dual(self, weights: np.ndarray, start: DualPoint, tolerance: float) -> SVMSolution:
        """Solve the SVM at the (M,) `weights`, from `start`, to a relative gap of `tolerance`.

        Each iteration optimizes a working set of the variables that are free or nearly free, then
        updates the float64 kernel products from the coefficients that changed.
        """
        active_kernels = np.flatnonzero(weights)
        inactive_kernels = np.flatnonzero(weights == 0)
        coef = start.coef.copy()
        products = start.products.copy()
        max_violation = _VIOLATION_FACTOR * tolerance * self.target_scale
        smo_converged = True
        for _ in range(MAX_ITERATIONS):
            scores = compute_dot(products[active_kernels].T, weights[active_kernels])
            residuals = self._targets - scores
            can_increase = coef < self.upper_bounds
            can_decrease = coef > self.lower_bounds
            is_free = can_increase & can_decrease
            max_residual = residuals[can_increase].max()
            min_residual = residuals[can_decrease].min()
            if is_free.any():
                intercept = float(residuals[is_free].mean())
            else:
                intercept = float((max_residual + min_residual) / 2)

            objective, upper_bound = self._compute_objective_bounds(coef, scores, intercept)
            gap = compute_relative_gap(objective, upper_bound)
            violation = max_residual - min_residual
            # With a small C the gap is small long before the scores converge, so test both.
            if (gap <= tolerance and violation <= max_violation) or violation <= 0:
                total_change = coef - start.coef
                products[inactive_kernels] += self._compute_products(inactive_kernels, total_change)
                point = self.build_point(coef, products)
                return SVMSolution(point, weights, intercept, objective, upper_bound, tolerance)
            if violation < 1e-14 * self.target_scale:
                break

            use_active_set = not smo_converged and np.count_nonzero(is_free) > 1
            if use_active_set:
                working_set = sample_evenly(np.flatnonzero(is_free), MAX_FREE_VARIABLES)
            else:
                margin = violation / 4
                is_up_candidate = can_increase & (residuals >= min_residual - margin)
                is_low_candidate = can_decrease & (residuals <= max_residual + margin)
                working_set = np.flatnonzero(is_up_candidate | is_low_candidate)
            kernel = self.combine_kernels(weights, working_set)
            variables = BoundedCoefficients(
                coef[working_set], self.lower_bounds[working_set], self.upper_bounds[working_set]
            )
            centered_residuals = residuals[working_set] - intercept
            if use_active_set:
                optimize_free_coefficients(kernel, variables, centered_residuals)
                smo_converged = True  # the next iteration returns to SMO
            else:
                # The gap is about proportional to the violation, which float32 can reduce only by
                # a limited factor in one call.
                smo_tolerance = min(max_violation, violation * tolerance / max(gap, tolerance)) / 2
                smo_tolerance = max(smo_tolerance, 1e-5 * violation)
                smo_converged = self._smo.optimize_coefficients(
                    kernel, variables, centered_residuals, smo_tolerance
                )

            change = np.zeros(len(coef))
            change[working_set] = variables.coef - coef[working_set]
            coef[working_set] = variables.coef
            products[active_kernels] += self._compute_products(active_kernels, change)
        raise ConvergenceError(
            f"The SVM stopped at a relative gap of {gap:.2g}, above the requested {tolerance:.2g}; "
            "lower C, scale the kernels to values near 1, or raise tol."
        )

    def _compute_products(self, kernel_indices: np.ndarray, coef: np.ndarray) -> np.ndarray:
        """Return ``K[m] @ coef`` at every variable, for each m in `kernel_indices`."""
        products = self.stack.compute_products(
            kernel_indices, self.training_rows, self.sum_by_row(coef), self.dual.rows
        )
        _validate_finite(products)
        return products

    def _compute_objective_bounds(
        self, coef: np.ndarray, scores: np.ndarray, intercept: float
    ) -> tuple[float, float]:
        """Return the dual objective of `coef`, and a primal objective that bounds the optimum.

        `scores` excludes `intercept`. The primal objective is the lower of those of this SVM and
        of a scaled-up copy. Scaling moves the support vectors outside the margin, where a large C
        would otherwise magnify their small errors.
        """
        dual = self.dual
        quadratic_term = compute_dot(scores, coef) / 2
        margins = dual.sign * (scores + intercept)
        max_slack = (dual.linear - margins)[abs(coef) < dual.upper].max(initial=0)

        def compute_primal_objective(scale: float) -> float:
            slacks = np.maximum(dual.linear - scale * margins, 0)
            return float(scale * scale * quadratic_term + compute_dot(dual.upper, slacks))

        slack_free_scale = 1 / (1 - min(max_slack, 0.5))
        upper_bound = min(compute_primal_objective(1), compute_primal_objective(slack_free_scale))
        return float(compute_dot(self._targets, coef) - quadratic_term), upper_bound


def _validate_finite(kernel_values: np.ndarray) -> None:
    """Raise InputError if `kernel_values` contains NaN or infinity."""
    if not np.isfinite(kernel_values).all():
        raise InputError(
            "A kernel contains NaN or infinity in the training rows; check its features."
        )
