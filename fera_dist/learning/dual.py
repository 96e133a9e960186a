"""The dual problem that every solver takes, and the solution that it returns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fera_dist.errors import InputError
from fera_dist.learning.validation import validate_row_indices, validate_vector


@dataclass(frozen=True, eq=False)
class Dual:
    """An SVM dual: maximize ``linear @ alpha - coef @ K @ coef / 2`` over ``0 <= alpha <= upper``.

    Variable i adds ``sign[i] * alpha[i]`` to the coefficient of kernel row ``rows[i]``, and the
    coefficients sum to zero. Every field has one entry per variable.
    """

    rows: np.ndarray
    sign: np.ndarray
    linear: np.ndarray
    upper: np.ndarray

    @classmethod
    def classification(
        cls, y: ArrayLike, C: float, rows: ArrayLike | None = None, balanced: bool = False
    ) -> Dual:
        """Build the dual of a soft-margin classifier, with one variable per sample.

        `y` has the (n,) labels in {-1, 1}, and `C` is the cost of a margin error. `rows` has the
        kernel row of each sample and defaults to ``range(n)``. `balanced` multiplies the C of each
        class by n / (2 n_class).

        >>> Dual.classification([1, -1, -1], C=2, balanced=True).upper.tolist()
        [3.0, 1.5, 1.5]
        """
        y, rows = _validate_problem(y, C, rows)
        sample_count = len(y)
        invalid_labels = y[abs(y) != 1]
        if invalid_labels.size:
            raise InputError(f"y contains {invalid_labels[0]:g}; label the two classes -1 and 1.")
        positive_count = np.count_nonzero(y > 0)
        if positive_count in (0, sample_count):
            raise InputError(
                f"Every label is {y[0]:g}; a classifier needs samples of both classes."
            )
        upper = np.full(sample_count, float(C))
        if balanced:
            class_counts = np.where(y > 0, positive_count, sample_count - positive_count)
            upper *= sample_count / (2 * class_counts)
        return cls(rows=rows, sign=y, linear=np.ones(sample_count), upper=upper)

    @classmethod
    def regression(
        cls, y: ArrayLike, C: float, epsilon: float, rows: ArrayLike | None = None
    ) -> Dual:
        """Build the dual of epsilon-insensitive regression, with two variables per sample.

        `y` has the (n,) targets. An error up to `epsilon` has no cost, and the excess costs `C`
        per unit. `rows` has the kernel row of each sample and defaults to ``range(n)``.

        >>> Dual.regression([0, 2], C=1, epsilon=0.5).linear.tolist()
        [-0.5, 1.5, -0.5, -2.5]
        """
        y, rows = _validate_problem(y, C, rows)
        if not 0 <= epsilon < np.inf:
            raise InputError(f"epsilon is {epsilon}; it must be finite and non-negative.")
        sign = np.repeat([1.0, -1.0], len(y))
        linear = sign * np.tile(y, 2) - epsilon
        upper = np.full(len(sign), float(C))
        return cls(rows=np.tile(rows, 2), sign=sign, linear=linear, upper=upper)


@dataclass(frozen=True, eq=False)
class Solution:
    """A multiple-kernel SVM with the scores ``sum_m weights[m] * K[m] @ dual_coef + intercept``."""

    weights: np.ndarray
    """The (M,) kernel weights, which are non-negative and sum to 1."""
    dual_coef: np.ndarray
    """The (N,) signed coefficients, which are zero outside the training rows."""
    intercept: float
    objective: float
    """The dual objective of the SVM at these weights and coefficients."""
    gap: float
    """The relative width of a proven interval that contains `objective` and the optimum."""


def _validate_problem(
    y: ArrayLike, C: float, rows: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray]:
    """Check `y`, `C` and `rows`, and return `y` and `rows` as arrays of equal length."""
    y = validate_vector(y, "y")
    rows = np.arange(len(y)) if rows is None else validate_row_indices(rows)
    if len(rows) != len(y):
        raise InputError(f"There are {len(y)} labels for {len(rows)} rows; pass one per row.")
    if not 0 < C < np.inf:
        raise InputError(f"C is {C}; it must be finite and above 0.")
    return y, rows
