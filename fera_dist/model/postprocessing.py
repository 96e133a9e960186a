"""Convert raw scores to smoothed scores, predictions and probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fera_dist._jit import jit
from fera_dist.features import Settings

POSTPROCESSING_VERSION = 2
MAX_INTENSITY = 5


class PostprocessingParams(Settings):
    """The post-processing of one target.

    Attributes:
        smoothing: The length of the moving mean, in seconds.
        threshold: The smoothed score above which an AU is present.
        sigmoid: The slope and offset from a score to a logit, or None for no probability.
        line: The slope and offset from a score to an intensity.
    """

    smoothing: float = 0.0
    threshold: float = 0.0
    sigmoid: tuple[float, float] | None = None
    line: tuple[float, float] = (1.0, 0.0)


@dataclass(frozen=True, eq=False)
class Tracklets:
    """The tracklet of each of n rows: an uninterrupted sequence of frames of one face.

    Attributes:
        tracklet_id: (n,) -1 for a row without a usable face.
        frame_rate: (n,) the frames a second of the row's clip.
    """

    tracklet_id: np.ndarray
    frame_rate: np.ndarray

    def smooth_scores(self, scores: np.ndarray, seconds: float) -> np.ndarray:
        """Return the mean of the (n,) `scores` within `seconds / 2` of each row in its tracklet."""
        radius = get_smoothing_radius(seconds, self.frame_rate)
        if not radius.any():
            return scores.astype(float)
        order = np.argsort(self.tracklet_id, kind="stable")
        smoothed = np.empty(len(scores))
        smoothed[order] = _compute_moving_mean(
            scores[order].astype(float), self.tracklet_id[order], radius[order]
        )
        return smoothed


def get_smoothing_radius(seconds: float, frame_rate: np.ndarray) -> np.ndarray:
    """Return the frames on each side of a row that a moving mean of `seconds` covers."""
    return np.floor(seconds * frame_rate / 2 + 0.01).astype(np.int64)  # so that 29.97 acts as 30


@jit
def _compute_moving_mean(
    scores: np.ndarray, tracklet_id: np.ndarray, radius: np.ndarray
) -> np.ndarray:
    """Return the moving mean of `scores`. All arguments are (n,), sorted by `tracklet_id`."""
    means = np.full(len(scores), np.nan)
    for i in range(len(scores)):
        total = 0.0
        count = 0
        for j in range(max(i - radius[i], 0), min(i + radius[i] + 1, len(scores))):
            if tracklet_id[j] == tracklet_id[i]:
                total += scores[j]
                count += 1
        means[i] = total / count
    return means


def predict_intensity(
    scores: np.ndarray, slope: float | np.ndarray, offset: float | np.ndarray
) -> np.ndarray:
    """Return `slope * scores + offset`, clipped to the range of intensities."""
    return (slope * scores + offset).clip(0, MAX_INTENSITY)


@dataclass(frozen=True, eq=False)
class FrameOutputs:
    """(n, targets) float arrays, with NaN in the rows that have no scores.

    Attributes:
        score: The smoothed score.
        y_pred: 0 or 1 for an AU, an intensity, or 1 for the frame's emotion and 0 for the others.
        probability: NaN for a target without calibration.
    """

    score: np.ndarray
    y_pred: np.ndarray
    probability: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> FrameOutputs:
        return FrameOutputs(self.score[rows], self.y_pred[rows], self.probability[rows])


def apply_postprocessing(
    task: str,
    scores: np.ndarray,
    target_params: Sequence[PostprocessingParams],
    tracklets: Tracklets,
) -> FrameOutputs:
    """Apply each of `target_params` to its column of the (n, targets) `scores`."""
    smoothed_columns = [
        tracklets.smooth_scores(scores[:, target], params.smoothing)
        for target, params in enumerate(target_params)
    ]
    smoothed = np.stack(smoothed_columns, 1)
    slope, offset = np.array([params.sigmoid or (np.nan, np.nan) for params in target_params]).T
    # The logistic function, in a form that cannot overflow.
    probability = (1 + np.tanh((slope * smoothed + offset) / 2)) / 2
    if task == "intensity":
        line_slope, line_offset = np.array([params.line for params in target_params]).T
        y_pred = predict_intensity(smoothed, line_slope, line_offset)
    elif task == "emotion":
        y_pred = np.eye(len(target_params))[smoothed.argmax(1)]
        probability = np.exp(slope * (smoothed - smoothed.max(1, keepdims=True)))
        probability /= probability.sum(1, keepdims=True)
    else:
        y_pred = (smoothed > [params.threshold for params in target_params]).astype(float)
    y_pred[np.isnan(smoothed)] = np.nan
    return FrameOutputs(smoothed, y_pred, probability)


def vote_emotions(outputs: FrameOutputs, track_id: np.ndarray) -> np.ndarray:
    """Return the (n,) index of the most frequent emotion in each row's track.

    `track_id` is (n,) and counts from 0. The higher sum of scores breaks a tie. A track without a
    scored frame gets -1.
    """
    is_scored = ~np.isnan(outputs.score[:, 0])
    shape = (track_id.max(initial=0) + 1, outputs.score.shape[1])
    vote_counts = np.zeros(shape)
    score_sums = np.zeros(shape)
    np.add.at(vote_counts, track_id[is_scored], outputs.y_pred[is_scored])
    np.add.at(score_sums, track_id[is_scored], outputs.score[is_scored])
    has_max_votes = vote_counts == vote_counts.max(1, keepdims=True)
    track_emotions = np.where(has_max_votes, score_sums, -np.inf).argmax(1)
    return np.where(vote_counts.any(1), track_emotions, -1)[track_id]
