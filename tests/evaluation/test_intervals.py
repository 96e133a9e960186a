from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

from benchmarks.intervals import DESIGNS, TASKS, generate_trials, summarize_trials
from fera_dist.evaluation.intervals import (
    average_estimates,
    compute_difference_interval,
    compute_interval,
)
from fera_dist.evaluation.jackknife import estimate_metric
from fera_dist.metrics.samples import GroupedSamples

REFERENCES = {
    "f1": reference.f1_score,
    "precision": reference.precision_score,
    "recall": reference.recall_score,
    "accuracy": reference.accuracy_score,
    "mae": reference.mean_absolute_error,
    "correlation": lambda labels, outputs: np.corrcoef(labels, outputs)[0, 1],
}


def make_estimate(metric, labels, outputs, subjects, fold_count=1):
    subject_count = max(subjects) + 1
    samples = GroupedSamples.from_arrays(labels, outputs, None, subjects, subject_count)
    return estimate_metric(metric, samples, np.arange(subject_count) % fold_count)


def generate_samples():
    """Return labels, tied scores and 8 subjects, of whom the first has no positive."""
    rng = np.random.default_rng(0)
    subjects = rng.integers(8, size=300)
    labels = 1 * ((rng.random(300) < 0.3) & (subjects > 0))
    return labels, (labels + rng.normal(size=300)).round(1), subjects


@pytest.mark.parametrize("metric", REFERENCES)
def test_estimate_metric_without_each_subject_matches_reference(metric):
    labels, scores, subjects = generate_samples()
    outputs = 1 * (scores > 0.4)
    estimate = make_estimate(metric, labels, outputs, subjects)
    masks = [subjects != subject for subject in range(-1, 8)]
    expected = [REFERENCES[metric](labels[mask], outputs[mask]) for mask in masks]
    assert estimate.value + np.r_[0, estimate.deviations] == pytest.approx(expected)


@pytest.mark.parametrize("fold_count", [1, 3, 4, 8])
def test_estimate_metric_auc_without_each_subject_matches_mean_of_folds(fold_count):
    labels, scores, subjects = generate_samples()
    expected = []
    for subject in range(-1, 8):
        masks = [
            (subjects % fold_count == fold) & (subjects != subject) for fold in range(fold_count)
        ]
        aucs = [
            reference.roc_auc_score(labels[mask], scores[mask])
            for mask in masks
            if labels[mask].any()
        ]
        expected.append(np.mean(aucs))
    estimate = make_estimate("2afc", labels, scores, subjects, fold_count)
    assert estimate.value + np.r_[0, estimate.deviations] == pytest.approx(expected)


@pytest.mark.parametrize("correct_count", [0, 15_000, 29_000, 30_000])
def test_compute_interval_with_one_photo_per_subject_matches_binomial(correct_count):
    subjects = np.arange(30_000)
    estimate = make_estimate("accuracy", np.ones(30_000), subjects < correct_count, subjects)
    interval = compute_interval(estimate)
    expected = stats.binomtest(correct_count, 30_000).proportion_ci()
    assert (interval.low, interval.high) == pytest.approx(expected, abs=1e-4)
    assert interval.low < interval.high


@pytest.mark.parametrize("metric", [*REFERENCES, "2afc", "icc"])
def test_compute_interval_with_perfect_outputs_has_width(metric):
    labels, _, subjects = generate_samples()
    estimate = make_estimate(metric, labels, labels, subjects)
    for interval in (compute_interval(estimate), compute_difference_interval(estimate, estimate)):
        assert interval.low <= interval.value <= interval.high
        assert interval.high - interval.low > 0.3


def test_average_estimates_with_unsupported_target_spans_its_range():
    labels, scores, subjects = generate_samples()
    common = make_estimate("2afc", labels, scores, subjects)
    rare = make_estimate("2afc", labels * (subjects == 1), scores, subjects)
    assert compute_interval(rare).no_interval_reason == "fewer than 3 subjects have a positive"
    assert np.isnan(compute_difference_interval(common, rare).low)
    interval = compute_interval(average_estimates([common, rare]))
    assert interval.low < common.value / 2
    assert interval.high > (common.value + 1) / 2


@pytest.mark.parametrize("task", TASKS)
def test_intervals_in_simulation_cover_true_values(task):
    """Cells are merged for each metric, because 40 trials cannot resolve one of them."""
    design = DESIGNS["development"]["video, several subjects a fold"]
    design = replace(design, frame_count=30, population_size=4000)
    cells = summarize_trials(task, generate_trials(task, design, 40, seed=2))
    cells["covered"] = cells["coverage"] * cells["intervals"]
    totals = cells.groupby(["kind", "metric"])[["covered", "intervals"]].sum()
    coverage = totals["covered"] / totals["intervals"]
    assert coverage.min() >= 0.92
    assert coverage["no difference"].min() >= 0.93
    assert cells.query("target == 'common' and subjects > 4")["withheld"].max() < 0.05
