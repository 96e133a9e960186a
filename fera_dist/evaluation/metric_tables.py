"""Every metric of a dataset: with its jackknife over subjects, and for each fold or subject."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fera_dist.evaluation.intervals import Estimate, average_estimates
from fera_dist.evaluation.jackknife import estimate_metric
from fera_dist.evaluation.metric_inputs import (
    MAJORITY_CLASS_ACCURACY,
    POOLED_AUC,
    SUMMARY,
    iter_metric_inputs,
)
from fera_dist.evaluation.scored_dataset import ScoredDataset
from fera_dist.metrics.group_metrics import compute_metric_by_group
from fera_dist.metrics.samples import divide_or_nan

# By task, the metrics that reports show first and that studies compare.
HEADLINE_METRICS = {
    "au": ("2afc", POOLED_AUC, "f1"),
    "intensity": ("icc", "mae"),
    "emotion": ("accuracy",),
}
# By task, a metric that is undefined unless a target's labels vary. It therefore tells whether a
# dataset can evaluate the target.
REQUIRED_METRIC = {"au": POOLED_AUC, "intensity": "correlation", "emotion": POOLED_AUC}
# The baseline "always_on_X" is undefined wherever X is, so that their means cover the same targets.
_BASELINE_PREFIX = "always_on_"

type MetricKey = tuple[str | None, str]  # target, metric
type Estimates = dict[MetricKey, Estimate]


def estimate_metrics(
    dataset: ScoredDataset, subject_mask: np.ndarray, fold_by_item: np.ndarray
) -> Estimates:
    """Return every metric of the subjects of `dataset` in `subject_mask`, with its jackknife.

    `fold_by_item` is the index of the classifier that scored each item. All items of a subject
    have the same one.
    """
    fold_by_subject = np.zeros(len(dataset.subjects), int)
    fold_by_subject[dataset.subject_by_item] = fold_by_item
    selected_folds = fold_by_subject[subject_mask]
    selected_subject_by_item = (subject_mask.cumsum() - 1)[dataset.subject_by_item]
    frame_mask = subject_mask[dataset.subject_by_item[dataset.item_by_frame]]
    estimates: Estimates = {}
    for metric_input in iter_metric_inputs(dataset, frame_mask):
        target = metric_input.target
        name = metric_input.name
        samples = metric_input.to_samples(selected_subject_by_item, len(selected_folds))
        folds = np.zeros_like(selected_folds) if name == POOLED_AUC else selected_folds
        estimate = estimate_metric(metric_input.formula, samples, folds)
        if name == MAJORITY_CLASS_ACCURACY:
            estimate = replace(estimate, candidate_count=len(dataset.targets))
        if name.startswith(_BASELINE_PREFIX):
            classifier_estimate = estimates[target, name.removeprefix(_BASELINE_PREFIX)]
            if np.isnan(classifier_estimate.value):
                estimate = replace(estimate, value=np.nan)
        estimates[target, name] = estimate
    for name in list_target_metrics(estimates):
        target_estimates = [estimates[target, name] for target in dataset.targets]
        estimates[SUMMARY, name] = average_estimates(target_estimates)
    return estimates


def compute_metrics_by_group(
    dataset: ScoredDataset, group_by_item: np.ndarray
) -> dict[MetricKey, np.ndarray]:
    """Return every metric of `dataset` as a (groups,) array.

    `group_by_item` is the index of each item's subject or fold.
    """
    values: dict[MetricKey, np.ndarray] = {}
    for metric_input in iter_metric_inputs(dataset):
        target = metric_input.target
        name = metric_input.name
        samples = metric_input.to_samples(group_by_item, group_by_item.max() + 1)
        values[target, name] = compute_metric_by_group(metric_input.formula, samples)
        if name.startswith(_BASELINE_PREFIX):
            is_undefined = np.isnan(values[target, name.removeprefix(_BASELINE_PREFIX)])
            values[target, name][is_undefined] = np.nan
    for name in list_target_metrics(values):
        table = np.array([values[target, name] for target in dataset.targets])
        values[SUMMARY, name] = divide_or_nan(np.nansum(table, 0), np.sum(~np.isnan(table), 0))
    return values


def list_target_metrics(keys: Iterable[MetricKey]) -> list[str]:
    """Return the metrics among `keys` that each target has, and whose summary is their mean."""
    return list(dict.fromkeys(metric for target, metric in keys if target is not SUMMARY))
