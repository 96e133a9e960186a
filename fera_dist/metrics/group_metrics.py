"""Each metric by name, for every group of samples or with one group left out at a time.

A metric of all samples is the case of one group.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fera_dist.metrics.roc import compute_auc_by_group, compute_leave_one_out_auc
from fera_dist.metrics.samples import GroupedSamples, divide_or_nan

# A covariance below this fraction of the mean product is a rounding error.
_COVARIANCE_TOLERANCE = 1e-11


def compute_metric_by_group(metric: str, samples: GroupedSamples) -> np.ndarray:
    """Return `metric` for each group of `samples`.

    `metric` is "2afc", "precision", "recall", "f1", "always_on_f1", "accuracy", "icc",
    "correlation" or "mae".
    """
    if metric == "2afc":
        return compute_auc_by_group(samples)
    return _SUM_BASED_METRICS[metric](samples)


def compute_leave_one_out_metric(
    metric: str, samples: GroupedSamples, fold_by_group: np.ndarray
) -> np.ndarray:
    """Return (1 + groups,): `metric` of all `samples`, and then without each group in turn.

    "2afc" compares scores only inside the folds of `fold_by_group`. Other metrics pool all samples.
    """
    if metric == "2afc":
        return compute_leave_one_out_auc(samples, fold_by_group)
    return _SUM_BASED_METRICS[metric](replace(samples, leave_one_out=True))


def compute_f1_from_counts(
    true_positives: np.ndarray, positives: np.ndarray, detections: np.ndarray
) -> np.ndarray:
    """Return F1, which is NaN where there are neither `positives` nor `detections`."""
    return divide_or_nan(2 * true_positives, positives + detections)


def _compute_fraction(
    samples: GroupedSamples, numerator: np.ndarray, denominator: np.ndarray
) -> np.ndarray:
    """Return the fraction of the samples in the mask `denominator` that are also in `numerator`."""
    return divide_or_nan(
        samples.compute_sums(numerator & denominator), samples.compute_sums(denominator)
    )


def _compute_precision(samples: GroupedSamples) -> np.ndarray:
    return _compute_fraction(samples, samples.y_true > 0, samples.y_pred > 0)


def _compute_recall(samples: GroupedSamples) -> np.ndarray:
    return _compute_fraction(samples, samples.y_pred > 0, samples.y_true > 0)


def _compute_f1(samples: GroupedSamples) -> np.ndarray:
    is_positive = samples.y_true > 0
    is_detected = samples.y_pred > 0
    return compute_f1_from_counts(
        samples.compute_sums(is_positive & is_detected),
        samples.compute_sums(is_positive),
        samples.compute_sums(is_detected),
    )


def _compute_always_on_f1(samples: GroupedSamples) -> np.ndarray:
    """Return the F1 of a classifier that predicts every sample to be positive."""
    return _compute_f1(replace(samples, y_pred=np.ones(len(samples.y_true), bool)))


def _compute_accuracy(samples: GroupedSamples) -> np.ndarray:
    return samples.compute_means(samples.y_true == samples.y_pred)


def _compute_mean_absolute_error(samples: GroupedSamples) -> np.ndarray:
    return samples.compute_means(abs(samples.y_true.astype(float) - samples.y_pred))


def _compute_moments(samples: GroupedSamples) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the variance of `y_true`, the variance of `y_pred`, and their covariance."""
    # Subtracting the first sample prevents catastrophic cancellation if there is a large offset.
    y_true = samples.y_true.astype(float) - samples.y_true[:1].astype(float)
    y_pred = samples.y_pred.astype(float) - samples.y_pred[:1].astype(float)

    def compute_covariance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        mean_product = samples.compute_means(first * second)
        covariance = mean_product - samples.compute_means(first) * samples.compute_means(second)
        return np.where(abs(covariance) <= _COVARIANCE_TOLERANCE * abs(mean_product), 0, covariance)

    return (
        compute_covariance(y_true, y_true),
        compute_covariance(y_pred, y_pred),
        compute_covariance(y_true, y_pred),
    )


def _compute_icc(samples: GroupedSamples) -> np.ndarray:
    """Return Shrout and Fleiss's ICC(3,1) for two raters."""
    true_variance, predicted_variance, covariance = _compute_moments(samples)
    return divide_or_nan(2 * covariance, true_variance + predicted_variance).clip(-1, 1)


def _compute_correlation(samples: GroupedSamples) -> np.ndarray:
    """Return Pearson's correlation, which is NaN if the labels or the predictions are constant."""
    true_variance, predicted_variance, covariance = _compute_moments(samples)
    return divide_or_nan(covariance, np.sqrt(true_variance * predicted_variance)).clip(-1, 1)


_SUM_BASED_METRICS: dict[str, Callable[[GroupedSamples], np.ndarray]] = {
    "precision": _compute_precision,
    "recall": _compute_recall,
    "f1": _compute_f1,
    "always_on_f1": _compute_always_on_f1,
    "accuracy": _compute_accuracy,
    "icc": _compute_icc,
    "correlation": _compute_correlation,
    "mae": _compute_mean_absolute_error,
}
