"""The jackknife over subjects, and the number of subjects that support each metric."""

import numpy as np

from fera_dist.evaluation.intervals import Estimate
from fera_dist.metrics.group_metrics import compute_leave_one_out_metric
from fera_dist.metrics.samples import GroupedSamples

MIN_INTERVAL_SUBJECTS = 3
MAX_ABSOLUTE_ERROR = 5.0  # FACS intensities are from 0 to 5
_PROPORTION_LIMITS = (0.0, 1.0)
_CONTINUOUS_METRIC_LIMITS = {
    "icc": (-1.0, 1.0),
    "correlation": (-1.0, 1.0),
    "mae": (0.0, MAX_ABSOLUTE_ERROR),
}


def estimate_metric(metric: str, samples: GroupedSamples, fold_by_subject: np.ndarray) -> Estimate:
    """Return the jackknife estimate of `metric`, for `samples` whose groups are subjects.

    "2afc" compares scores only inside the folds of `fold_by_subject`. Other metrics pool all
    samples.
    """
    values = compute_leave_one_out_metric(metric, samples, fold_by_subject)
    if metric == "2afc":
        supports = _get_auc_supports(samples, fold_by_subject)
    else:
        supports = _get_supports(metric, samples)
    reasons = [
        f"fewer than {MIN_INTERVAL_SUBJECTS} subjects {description}"
        for description, weights in supports.items()
        if np.count_nonzero(weights) < MIN_INTERVAL_SUBJECTS
    ]
    if np.isnan(values).any():
        reasons.append("the metric is undefined without one of the subjects")
    return Estimate(
        value=float(values[0]),
        deviations=np.nan_to_num(values[1:] - values[0]).astype(np.float32),
        effective_subjects=min(map(_count_effective_subjects, supports.values())),
        trial_count=_count_trials(metric, samples),
        limits=_CONTINUOUS_METRIC_LIMITS.get(metric, _PROPORTION_LIMITS),
        no_interval_reason=reasons[0] if reasons else None,
        margins=(0.0, _compute_mae_margin(samples) if metric == "mae" else 0.0),
    )


def _compute_mae_margin(samples: GroupedSamples) -> float:
    """Return the upper margin of the mean absolute error of `samples`.

    It is 0 if enough subjects show the AU to measure its error. Otherwise it is the effect of an
    error of one intensity level in one subject.
    """
    if np.count_nonzero(samples.sum_by_group(samples.y_true > 0)) >= MIN_INTERVAL_SUBJECTS:
        return 0.0
    return 1 / max(_count_effective_subjects(samples.sum_by_group(1)), 1)


def _count_effective_subjects(weights: np.ndarray) -> float:
    """Return Kish's effective sample size, which is 1 if one subject has all of the `weights`."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def _get_supports(metric: str, samples: GroupedSamples) -> dict[str, np.ndarray]:
    """Return each subject's weight in each kind of sample that `metric` needs, by description."""
    supports = {"are measured": samples.sum_by_group(1)}
    if metric == "precision":
        supports["have a detection"] = samples.sum_by_group(samples.y_pred > 0)
    if metric in ("f1", "precision", "recall", "icc", "correlation"):
        supports["have a positive"] = samples.sum_by_group(samples.y_true.clip(0))
    return supports


def _get_auc_supports(
    samples: GroupedSamples, fold_by_subject: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the same as `_get_supports`, for the ROC AUC.

    All folds have the same weight, so a subject's weight is its fraction of its fold's samples.
    """
    is_positive = samples.y_true > 0
    counts = np.array([samples.sum_by_group(mask) for mask in (is_positive, ~is_positive)])
    fold_counts = np.array([np.bincount(fold_by_subject, row)[fold_by_subject] for row in counts])
    fractions = counts / fold_counts.clip(1) * fold_counts.all(axis=0)
    return {
        "are measured": samples.sum_by_group(1),
        "have a positive": np.sign(counts[0]),
        "have a negative": np.sign(counts[1]),
        "have a positive in a fold with both classes": fractions[0],
        "have a negative in a fold with both classes": fractions[1],
    }


def _count_trials(metric: str, samples: GroupedSamples) -> float:
    """Return the number of `samples` in the denominator of `metric`; infinity if continuous."""
    if metric in _CONTINUOUS_METRIC_LIMITS:
        return np.inf
    is_positive = samples.y_true > 0
    is_detected = samples.y_pred > 0
    masks = {"f1": is_positive | is_detected, "precision": is_detected, "recall": is_positive}
    sample_count = float(masks[metric].sum() if metric in masks else len(is_positive))
    # The variance of F1 is up to twice that of a proportion of its samples.
    return sample_count / 2 if metric.endswith("f1") else sample_count
