"""Validated labels and predictions, with their sums by group or with one group left out."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fera_dist.errors import InputError


@dataclass(frozen=True)
class GroupedSamples:
    """The n samples that are coded and have a positive weight, each in one group.

    Attributes:
        y_true: (n,) the labels.
        y_pred: (n,) the predictions or scores.
        weights: (n,) how many times each sample counts.
        group_index: (n,) the subject or fold of each sample.
        group_count: The number of groups, which may include empty ones.
        leave_one_out: Whether `compute_sums` and `compute_means` leave out each group in turn.
    """

    y_true: np.ndarray
    y_pred: np.ndarray
    weights: np.ndarray
    group_index: np.ndarray
    group_count: int
    leave_one_out: bool = False

    @classmethod
    def from_arrays(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        weights: ArrayLike | None = None,
        group_index: ArrayLike | None = None,
        group_count: int = 1,
    ) -> Self:
        """Validate the arrays, and drop the samples whose label is NaN or whose weight is 0.

        By default, all `weights` are 1 and all samples are in one group.
        """
        y_true = np.asarray(y_true)
        y_pred = np.asarray(y_pred)
        shape = y_true.shape
        weights = np.ones(shape) if weights is None else np.asarray(weights, float)
        group_index = np.zeros(shape, int) if group_index is None else np.asarray(group_index, int)
        arrays = {"y_pred": y_pred, "weights": weights, "group_index": group_index}
        for name, array in arrays.items():
            if y_true.ndim != 1 or array.shape != shape:
                raise InputError(
                    f"y_true has shape {shape} and {name} has shape {array.shape}; "
                    "give one value of each per sample."
                )
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise InputError("weights must be finite and not negative.")
        # Only NaN differs from itself. Unlike np.isnan, this test also accepts class names.
        mask = (y_true == y_true) & (weights > 0)
        missing_count = np.count_nonzero(mask & (y_pred != y_pred))
        if missing_count:
            raise InputError(
                f"y_pred is NaN for {missing_count} of the coded samples; remove them, or count "
                "them as errors."
            )
        return cls(y_true[mask], y_pred[mask], weights[mask], group_index[mask], group_count)

    @cached_property
    def ranks(self) -> np.ndarray:
        """The dense rank of each of `y_pred`, from 0."""
        return np.unique(self.y_pred, return_inverse=True)[1]

    def sum_by_group(self, values: ArrayLike) -> np.ndarray:
        """Return the weighted sum of `values`, one per sample, in each group."""
        return np.bincount(self.group_index, self.weights * values, self.group_count)

    def compute_sums(self, values: ArrayLike) -> np.ndarray:
        """Return the weighted sums of `values`, one per sample, from which metrics are computed.

        The result is (groups,), the sum in each group. With `leave_one_out` it is (1 + groups,):
        the sum of all samples, and then the sum without each group.
        """
        sums = self.sum_by_group(values)
        if not self.leave_one_out:
            return sums
        # Subtracting a group from the whole sum would leave rounding errors in place of a zero.
        prefix_sums = np.append(0, sums.cumsum())
        suffix_sums = np.append(sums[::-1].cumsum()[::-1], 0)
        return np.append(prefix_sums[-1], prefix_sums[:-1] + suffix_sums[1:])

    def compute_means(self, values: ArrayLike) -> np.ndarray:
        """Return the weighted means of `values`, in the layout of `compute_sums`."""
        return divide_or_nan(self.compute_sums(values), self.compute_sums(1))


def divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return `numerator` / `denominator`, with NaN where `denominator` is not positive."""
    quotient = np.full(np.shape(denominator), np.nan)
    return np.divide(numerator, denominator, out=quotient, where=denominator > 0)
