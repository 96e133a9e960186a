"""Tune smoothing, thresholds and calibration on the scores of held-out clips."""

from collections.abc import Sequence

import numpy as np

from fera_dist.learning import fit_sigmoid, fit_softmax
from fera_dist.metrics import compute_icc, find_best_threshold
from fera_dist.model.postprocessing import PostprocessingParams, Tracklets, predict_intensity


def tune_postprocessing_params(
    task: str,
    scores: np.ndarray,
    labels: np.ndarray,
    tracklets: Tracklets,
    smoothing_candidates: Sequence[float],
) -> list[PostprocessingParams]:
    """Return each target's parameters, from the (n, targets) `scores` and `labels` of whole clips.

    `smoothing_candidates` are in seconds, in ascending order. A clip has one emotion, so all
    emotions take the longest smoothing, and share the slope of one softmax.
    """
    if task == "emotion":
        return [_fit_emotions(scores, labels, tracklets, smoothing_candidates[-1])] * len(scores.T)
    return [
        _tune_target(task, target_scores, target_labels, tracklets, smoothing_candidates)
        for target_scores, target_labels in zip(scores.T, labels.T, strict=True)
    ]


def _fit_emotions(
    scores: np.ndarray, labels: np.ndarray, tracklets: Tracklets, smoothing: float
) -> PostprocessingParams:
    """Return the parameters that all emotions share at `smoothing` seconds."""
    smoothed = np.stack([tracklets.smooth_scores(column, smoothing) for column in scores.T], 1)
    is_valid = ~np.isnan(smoothed + labels).any(1)
    if not is_valid.any():
        return PostprocessingParams(smoothing=smoothing)
    slope = fit_softmax(smoothed[is_valid], labels[is_valid].argmax(1))
    return PostprocessingParams(smoothing=smoothing, sigmoid=(slope, 0.0))


def _tune_target(
    task: str,
    scores: np.ndarray,
    labels: np.ndarray,
    tracklets: Tracklets,
    smoothing_candidates: Sequence[float],
) -> PostprocessingParams:
    """Maximize F1, or ICC for intensity, on (n,) `scores`. A tie keeps the shortest smoothing.

    If `labels` have under two classes, the threshold stays 0 and there is no probability.
    """
    is_valid = ~np.isnan(scores) & ~np.isnan(labels)
    y_true = labels[is_valid]
    best_smoothing = smoothing_candidates[0]
    if len(np.unique(y_true)) < 2:
        return PostprocessingParams(smoothing=best_smoothing)
    best_metric_value = -np.inf
    selected_threshold = 0.0
    best_scores = scores[is_valid]
    for smoothing in smoothing_candidates:
        smoothed = tracklets.smooth_scores(scores, smoothing)[is_valid]
        if task == "intensity":
            threshold = 0.0
            y_pred = predict_intensity(smoothed, *_fit_intensity_line(smoothed, y_true))
            metric_value = compute_icc(y_true, y_pred)
        else:
            threshold, metric_value = find_best_threshold(y_true, smoothed)
        if metric_value > best_metric_value:
            best_metric_value = metric_value
            best_smoothing = smoothing
            selected_threshold = threshold
            best_scores = smoothed
    if task == "intensity":
        line = _fit_intensity_line(best_scores, y_true)
        return PostprocessingParams(smoothing=best_smoothing, line=line)
    sigmoid = fit_sigmoid(best_scores, y_true)
    return PostprocessingParams(
        smoothing=best_smoothing, threshold=selected_threshold, sigmoid=sigmoid
    )


def _fit_intensity_line(scores: np.ndarray, y_true: np.ndarray) -> tuple[float, float]:
    """Return the slope and offset that give `scores` the mean and standard deviation of `y_true`.

    On new subjects, an SVM's scores shrink towards the mean of its training samples, whose class
    balance is artificial.
    """
    slope = float(y_true.std() / scores.std()) if scores.std() else 1.0
    return slope, float(y_true.mean() - slope * scores.mean())
