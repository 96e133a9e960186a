"""Threshold and smoothing tuning, against brute force with pandas and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_recall_curve

from fera_dist.model.postprocessing import PostprocessingParams, Tracklets
from fera_dist.training.thresholds import tune_postprocessing_params

FRAME_COUNT = 240
TRACKLETS = Tracklets(np.arange(FRAME_COUNT) // 80, np.full(FRAME_COUNT, 10.0))
WINDOW_BY_SECONDS = {0.0: 1, 0.2: 3, 0.6: 7, 4.0: 41}  # frames, at 10 frames a second


def tune_one_target(task, scores, labels):
    (params,) = tune_postprocessing_params(
        task, scores[:, None], labels[:, None], TRACKLETS, list(WINDOW_BY_SECONDS)
    )
    return params


def smooth_with_pandas(scores, seconds):
    groups = pd.Series(scores).groupby(TRACKLETS.tracklet_id)
    return groups.rolling(WINDOW_BY_SECONDS[seconds], 1, center=True).mean().to_numpy()


def generate_scores(class_count, seed=0):
    """Return noisy scores, and labels that cycle through `class_count` classes."""
    labels = (np.arange(FRAME_COUNT) // 15 % class_count).astype(float)
    return labels + np.random.default_rng(seed).normal(size=FRAME_COUNT), labels


def compute_max_f1(y_true, scores):
    precision, recall, _ = precision_recall_curve(y_true, scores)
    return np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_tune_postprocessing_params_au_maximizes_f1_on_coded_frames(seed):
    scores, labels = generate_scores(2, seed)
    is_labelled = np.arange(FRAME_COUNT) % 7 > 0
    params = tune_one_target("au", scores, np.where(is_labelled, labels, np.nan))
    y_true = labels[is_labelled]
    smoothed = {s: smooth_with_pandas(scores, s)[is_labelled] for s in WINDOW_BY_SECONDS}
    max_f1 = {seconds: compute_max_f1(y_true, values) for seconds, values in smoothed.items()}
    assert params.smoothing == max(max_f1, key=max_f1.get)
    y_pred = smoothed[params.smoothing] > params.threshold
    assert f1_score(y_true, y_pred) == pytest.approx(max(max_f1.values()))


def test_tune_postprocessing_params_au_sigmoid_matches_platt_scaling():
    scores, labels = generate_scores(2)
    params = tune_one_target("au", scores, labels)
    smoothed = smooth_with_pandas(scores, params.smoothing)
    soft_labels = np.where(labels, 121 / 122, 1 / 122)  # Platt's targets for 120 of each class
    regression = LogisticRegression(alpha=1e-12, tol=1e-8).fit(
        np.tile(smoothed, 2)[:, None],
        np.repeat([1, 0], FRAME_COUNT),
        sample_weight=np.r_[soft_labels, 1 - soft_labels],
    )
    expected = regression.coef_.item(), regression.intercept_.item()
    assert params.sigmoid == pytest.approx(expected, rel=1e-3)


def test_tune_postprocessing_params_tie_keeps_shortest_smoothing():
    labels = (TRACKLETS.tracklet_id == 1).astype(float)
    params = tune_one_target("au", 2 + 4 * labels, labels)
    assert (params.smoothing, params.threshold) == (0, 4)


@pytest.mark.parametrize("task", ["au", "intensity"])
@pytest.mark.parametrize("label", [0, 1, np.nan])
def test_tune_postprocessing_params_single_class_keeps_defaults(task, label):
    scores, _ = generate_scores(2)
    assert tune_one_target(task, scores, np.full(FRAME_COUNT, label)) == PostprocessingParams()


def test_tune_postprocessing_params_intensity_maximizes_icc_and_matches_moments():
    scores, labels = generate_scores(6)
    params = tune_one_target("intensity", scores, labels)

    def compute_icc(seconds):
        smoothed = smooth_with_pandas(scores, seconds)
        y_pred = (smoothed - smoothed.mean()) / smoothed.std() * labels.std() + labels.mean()
        covariance = np.cov(labels, y_pred.clip(0, 5))
        return 2 * covariance[0, 1] / covariance.trace()  # ICC(3,1) of two raters

    assert params.smoothing == max(WINDOW_BY_SECONDS, key=compute_icc)
    slope, offset = params.line
    y_pred = slope * smooth_with_pandas(scores, params.smoothing) + offset
    assert (y_pred.mean(), y_pred.std()) == pytest.approx((labels.mean(), labels.std()))
    assert params.sigmoid is None


def test_tune_postprocessing_params_emotions_share_longest_smoothing_and_best_slope():
    labels = np.eye(3)[TRACKLETS.tracklet_id]
    scores = labels + np.random.default_rng(0).normal(0, 2, labels.shape)
    first, *others = tune_postprocessing_params("emotion", scores, labels, TRACKLETS, [0.0, 0.6])
    assert others == [first, first]
    assert first.smoothing == 0.6
    smoothed = np.stack([smooth_with_pandas(column, 0.6) for column in scores.T], 1)
    soft_labels = (FRAME_COUNT * labels + 1) / (FRAME_COUNT + 3)

    def compute_cross_entropy(slope):
        exponentials = np.exp(slope * smoothed)
        return -(soft_labels * np.log(exponentials / exponentials.sum(1, keepdims=True))).sum()

    expected_slope = min(np.arange(0, 5, 0.01), key=compute_cross_entropy)
    assert first.sigmoid == pytest.approx((expected_slope, 0), abs=0.01)


def test_tune_postprocessing_params_unscored_emotions_have_no_probability():
    labels = np.eye(3)[TRACKLETS.tracklet_id]
    params = tune_postprocessing_params("emotion", labels * np.nan, labels, TRACKLETS, [0.2])
    assert params == [PostprocessingParams(smoothing=0.2)] * 3
