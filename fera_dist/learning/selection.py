"""Univariate feature ranking for binary classification."""

import numpy as np
from numpy.typing import ArrayLike

from fera_dist._jit import jit
from fera_dist.errors import InputError
from fera_dist.learning.validation import validate_vector


def compute_f_scores(X: ArrayLike, y: ArrayLike) -> np.ndarray:
    """Return the F-score (Chen and Lin 2006) of each column of the (n, d) matrix `X`.

    ``y > 0`` marks the positive samples. The F-score is the sum of the squared distances of the
    class means from the overall mean, divided by the sum of the class variances. A constant column
    scores 0, and a column that is constant only within each class scores infinity. `X` is read
    once, in its original dtype.

    >>> compute_f_scores([[0, 7], [2, 7], [4, 7], [6, 7]], [-1, -1, 1, 1]).tolist()
    [2.0, 0.0]
    """
    X = np.asarray(X)
    is_positive = validate_vector(y, "y") > 0
    if X.ndim != 2 or len(X) != len(is_positive):
        raise InputError(
            f"X has shape {X.shape}; pass a row for each of {len(is_positive)} labels."
        )
    if X.dtype == np.float16:  # numba does not support float16
        X = X.astype(np.float32)
    positive_fraction = is_positive.mean()
    if positive_fraction in (0, 1):
        raise InputError("F-scores need samples of both classes, and y contains only one.")
    positive_mean, positive_variance = _compute_moments(X, np.flatnonzero(is_positive))
    negative_mean, negative_variance = _compute_moments(X, np.flatnonzero(~is_positive))
    squared_fractions = positive_fraction**2 + (1 - positive_fraction) ** 2
    between_class = (positive_mean - negative_mean) ** 2 * squared_fractions
    within_class = positive_variance + negative_variance
    zero_variance_scores = np.where(between_class > 0, np.inf, 0)
    return np.divide(between_class, within_class, out=zero_variance_scores, where=within_class > 0)


def _compute_moments(X: np.ndarray, sample_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the sample variance of each column of ``X[sample_indices]``."""
    sample_count = len(sample_indices)
    # Subtracting one of the samples makes the variance of a constant column exactly 0.
    origin = X[sample_indices[0]].astype(float)
    sums = np.zeros(X.shape[1])
    squared_sums = np.zeros(X.shape[1])
    _accumulate_moments(X, sample_indices, origin, sums, squared_sums)
    if not np.isfinite(squared_sums).all():
        raise InputError("X contains NaN or infinity; remove those samples.")
    mean = origin + sums / sample_count
    variance = (squared_sums - sums**2 / sample_count) / max(sample_count - 1, 1)
    return mean, variance


@jit
def _accumulate_moments(
    X: np.ndarray,
    sample_indices: np.ndarray,
    origin: np.ndarray,
    sums: np.ndarray,
    squared_sums: np.ndarray,
) -> None:
    """Add each row of ``X[sample_indices] - origin`` to `sums`, its square to `squared_sums`."""
    for i in sample_indices:
        sample = X[i]
        for j in range(len(sample)):
            offset = sample[j] - origin[j]
            sums[j] += offset
            squared_sums[j] += offset * offset
