import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

from fera_dist.errors import InputError
from fera_dist.metrics import (
    compute_confusion_matrix,
    compute_icc,
    compute_roc_auc,
    find_best_threshold,
)
from fera_dist.metrics.array_metrics import compute_metric
from tests.support.reference_metrics import compute_icc_by_anova

METRICS = ("2afc", "f1", "always_on_f1", "accuracy", "icc", "correlation", "mae")


def generate_samples(seed, sample_count=200):
    """Return labels, scores with ties, and integer weights that include zeros."""
    rng = np.random.default_rng(seed)
    labels = (rng.random(sample_count) < 0.3).astype(int)
    scores = (labels + rng.normal(size=sample_count)).round(1)
    weights = rng.integers(0, 4, sample_count)
    return labels, scores, weights


@pytest.mark.parametrize("seed", range(3))
def test_compute_metric_with_weights_matches_scikit_learn(seed):
    labels, scores, weights = generate_samples(seed)
    for metric, compute_reference, y_pred in [
        ("2afc", reference.roc_auc_score, scores),
        ("f1", reference.f1_score, scores > 0.4),
        ("accuracy", reference.accuracy_score, scores > 0.4),
        ("mae", reference.mean_absolute_error, scores),
    ]:
        expected = compute_reference(labels, y_pred, sample_weight=weights)
        assert compute_metric(metric, labels, y_pred, weights) == pytest.approx(expected)
    assert compute_roc_auc(labels, scores, weights) == compute_metric(
        "2afc", labels, scores, weights
    )
    expected = reference.f1_score(labels, labels >= 0)
    assert compute_metric("always_on_f1", labels, labels) == pytest.approx(expected)


def test_icc_and_correlation_with_large_offset_match_definitions():
    labels, scores, weights = generate_samples(0)
    ratings = np.repeat(np.c_[labels, scores], weights, axis=0)
    expected_icc = compute_icc_by_anova(*ratings.T)
    assert compute_icc(labels, scores + 1e8, weights) == pytest.approx(expected_icc)
    correlation = compute_metric("correlation", labels, scores + 1e8, weights)
    assert correlation == pytest.approx(stats.pearsonr(*ratings.T).statistic)


def test_compute_confusion_matrix_with_class_names_matches_scikit_learn():
    y_true, y_pred = np.random.default_rng(0).choice(["joy", "fear", "anger"], (2, 50))
    classes = ["joy", "sadness", "anger", "fear"]
    expected = reference.confusion_matrix(y_true, y_pred, labels=classes)
    assert np.array_equal(compute_confusion_matrix(y_true, y_pred, classes), expected)
    with pytest.raises(InputError, match="fear"):
        compute_confusion_matrix(y_true, y_pred, classes[:3])


@pytest.mark.parametrize("seed", range(5))
def test_best_threshold_with_weights_matches_exhaustive_search(seed):
    labels, scores, weights = generate_samples(seed, 40)
    threshold, best_f1 = find_best_threshold(labels, scores, weights)
    f1_values = [
        reference.f1_score(labels, scores > candidate, sample_weight=weights)
        for candidate in [-np.inf, *scores]
    ]
    assert best_f1 == pytest.approx(max(f1_values))
    assert compute_metric("f1", labels, scores > threshold, weights) == pytest.approx(best_f1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("labels", [[0, 0, 1], [0, 1, 1], [1, 1, 1]])
def test_best_threshold_with_adjacent_floats_separates_them(dtype, labels):
    scores = 1 + np.arange(3, dtype=dtype) * np.finfo(dtype).eps
    threshold, _ = find_best_threshold(labels, scores)
    assert (scores > threshold).tolist() == labels


def test_compute_metric_with_degenerate_samples_returns_nan():
    values = [
        compute_roc_auc([1, 1], [0, 1]),
        compute_metric("f1", [0, 0], [0, 0]),
        compute_metric("correlation", [0, 1, 2], [0.1] * 3),
        compute_icc([0.3] * 3, [0.1] * 3),
        *find_best_threshold([0, 0], [1, 2]),
        *(compute_metric(metric, [], []) for metric in METRICS),
    ]
    assert np.isnan(values).all()


def test_two_afc_with_nan_labels_ignores_those_samples():
    assert compute_roc_auc([0, 1, np.nan, np.nan], [0, 1, 2, np.nan]) == 1


def test_compute_metric_with_invalid_arrays_raises():
    with pytest.raises(InputError, match="y_pred is NaN for 1 of the coded samples"):
        compute_roc_auc([0, 1], [0, np.nan])
    with pytest.raises(InputError, match="one value of each per sample"):
        compute_metric("f1", [0, 1], [1])
    with pytest.raises(InputError, match="not negative"):
        compute_metric("f1", [0, 1], [1, 1], [1, -1])
