"""Metrics of one set of samples. Labels, predictions, scores and weights have the shape (n,)."""

import numpy as np
from numpy.typing import ArrayLike

from fera_dist.errors import InputError
from fera_dist.metrics.group_metrics import compute_f1_from_counts, compute_metric_by_group
from fera_dist.metrics.samples import GroupedSamples


def compute_metric(
    metric: str, y_true: ArrayLike, y_pred: ArrayLike, weights: ArrayLike | None = None
) -> float:
    """Return `metric` of `y_pred` against `y_true`. `compute_metric_by_group` lists the names.

    >>> compute_metric("f1", [0, 1, 1], [1, 1, 0])
    0.5
    >>> compute_metric("always_on_f1", [0, 0, 0, 1], [0, 0, 0, 0])
    0.4
    >>> compute_metric("accuracy", ["joy", "fear"], ["joy", "joy"])
    0.5
    >>> round(compute_metric("correlation", [0, 1, 2], [0, 2, 1]), 3)
    0.5
    >>> compute_metric("mae", [0, 3], [1, 1])
    1.5
    """
    samples = GroupedSamples.from_arrays(y_true, y_pred, weights)
    return float(compute_metric_by_group(metric, samples)[0])


def compute_roc_auc(
    y_true: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None
) -> float:
    """Return the ROC AUC, or 2AFC, of `scores` (Almaev and Valstar 2013, equation 3).

    This is the fraction of pairs of a positive and a negative of `y_true` in which the positive
    has the higher score. A tie counts half.

    >>> compute_roc_auc([0, 0, 1, 1], [0.1, 0.5, 0.5, 0.9])
    0.875
    """
    return compute_metric("2afc", y_true, scores, weights)


def compute_icc(y_true: ArrayLike, y_pred: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Return Shrout and Fleiss's ICC(3,1) of the two raters `y_true` and `y_pred`.

    It is invariant to an offset between them, but not to a scale factor.

    >>> round(compute_icc([0, 1, 2], [1, 3, 5]), 3)
    0.8
    """
    return compute_metric("icc", y_true, y_pred, weights)


def compute_confusion_matrix(
    y_true: ArrayLike, y_pred: ArrayLike, classes: ArrayLike
) -> np.ndarray:
    """Return the sample counts by `y_true` (rows) and `y_pred` (columns), ordered as `classes`.

    >>> compute_confusion_matrix(["joy", "fear", "joy"], ["joy"] * 3, ["joy", "fear"]).tolist()
    [[2, 0], [1, 0]]
    """
    samples = GroupedSamples.from_arrays(y_true, y_pred)
    classes = np.asarray(classes)
    rows = _get_class_indices(samples.y_true, classes)
    columns = _get_class_indices(samples.y_pred, classes)
    matrix = np.zeros((len(classes), len(classes)), int)
    np.add.at(matrix, (rows, columns), 1)
    return matrix


def _get_class_indices(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the index in `classes` of each of `values`."""
    matches = values[:, None] == classes
    invalid_values = values[matches.sum(axis=1) != 1]
    if invalid_values.size:
        raise InputError(f"classes={classes.tolist()} must list {invalid_values[0]} exactly once.")
    return matches.nonzero()[1]


def find_best_threshold(
    y_true: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None
) -> tuple[float, float]:
    """Return the threshold at which ``scores > threshold`` has the highest F1, and that F1.

    The threshold is midway between adjacent `scores`, or just below the lowest if it is best to
    detect every sample. Of thresholds with equal F1, the highest is returned. Both values are NaN
    if `y_true` has no positive.

    >>> find_best_threshold([0, 0, 1, 1], [-2.0, 0.0, 1.0, 3.0])
    (0.5, 1.0)
    """
    samples = GroupedSamples.from_arrays(y_true, scores, weights)
    is_positive = samples.y_true > 0
    if not is_positive.any():
        return np.nan, np.nan
    unique_scores, score_index = np.unique(samples.y_pred, return_inverse=True)
    true_positives = np.bincount(score_index, samples.weights * is_positive)[::-1].cumsum()
    detections = np.bincount(score_index, samples.weights)[::-1].cumsum()
    f1_values = compute_f1_from_counts(true_positives, true_positives[-1], detections)
    best_index = int(f1_values.argmax())
    # NumPy compares float32 scores in float32, so the threshold must separate them in that type.
    dtype = np.float32 if unique_scores.dtype == np.float32 else float
    descending_scores = unique_scores[::-1].astype(dtype)
    threshold = np.nextafter(descending_scores[best_index], -np.inf)
    if best_index + 1 < len(descending_scores):
        midpoint = descending_scores[best_index] / 2 + descending_scores[best_index + 1] / 2
        threshold = min(threshold, midpoint)
    return float(threshold), float(f1_values[best_index])
