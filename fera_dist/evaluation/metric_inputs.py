"""The metrics that each task reports, and the labels and predictions that each one compares.

A metric whose name ends in "_with_lost" also covers the frames or items without a face, which count
as not detected for F1 and as errors for accuracy and recall.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fera_dist.evaluation.scored_dataset import NO_EMOTION, ScoredDataset
from fera_dist.metrics.samples import GroupedSamples

# In place of a target: the mean over targets, or a metric of all targets together.
SUMMARY = None
POOLED_AUC = "2afc_pooled"  # ranks the scores of all folds together, unlike "2afc"
MAJORITY_CLASS_ACCURACY = "commonest_class_accuracy"
# For each AU metric with a "_with_lost" form, the prediction that a frame without a face gets.
_UNSCORED_PREDICTIONS = {"f1": 0, "always_on_f1": 0, "accuracy": -1}


class MetricInput(NamedTuple):
    """The n frames or items from which one reported metric is computed.

    Attributes:
        target: The name of the target, or `SUMMARY`.
        name: The name of the metric in the results.
        formula: The name of the function in `fera_dist.metrics.group_metrics`.
        y_true: (n,) the labels, with NaN for samples to ignore.
        y_pred: (n,) the predictions or scores, likewise.
        item_index: (n,) the item of each sample.
    """

    target: str | None
    name: str
    formula: str
    y_true: np.ndarray
    y_pred: np.ndarray
    item_index: np.ndarray

    def to_samples(self, group_by_item: np.ndarray, group_count: int) -> GroupedSamples:
        """Return the samples that have a label and a prediction, grouped by `group_by_item`."""
        mask = ~np.isnan(self.y_true) & ~np.isnan(self.y_pred)
        group_index = group_by_item[self.item_index[mask]]
        return GroupedSamples.from_arrays(
            self.y_true[mask], self.y_pred[mask], group_index=group_index, group_count=group_count
        )


def iter_metric_inputs(
    dataset: ScoredDataset, frame_mask: np.ndarray | None = None
) -> Iterator[MetricInput]:
    """Yield the input of each metric of `dataset`, for all frames or for those in `frame_mask`."""
    selection = dataset if frame_mask is None else dataset.select_frames(frame_mask)
    if dataset.task == "emotion":
        emotion_counts = np.bincount(dataset.get_item_emotions().y_true.astype(int), minlength=1)
        return _iter_emotion_inputs(selection, majority_class=int(emotion_counts.argmax()))
    if dataset.task == "intensity":
        return _iter_intensity_inputs(selection)
    return _iter_detection_inputs(selection)


def _iter_auc_inputs(dataset: ScoredDataset, target_index: int) -> Iterator[MetricInput]:
    target = dataset.targets[target_index]
    y_true = dataset.y_true[:, target_index]
    score = dataset.score[:, target_index]
    for name in ("2afc", POOLED_AUC):
        yield MetricInput(target, name, "2afc", y_true, score, dataset.item_by_frame)


def _iter_detection_inputs(dataset: ScoredDataset) -> Iterator[MetricInput]:
    items = dataset.item_by_frame
    for index, target in enumerate(dataset.targets):
        y_true = dataset.y_true[:, index]
        y_pred = dataset.y_pred[:, index]
        yield from _iter_auc_inputs(dataset, index)
        for metric, unscored_prediction in _UNSCORED_PREDICTIONS.items():
            yield MetricInput(target, metric, metric, y_true, y_pred, items)
            filled_y_pred = np.nan_to_num(y_pred, nan=unscored_prediction)
            yield MetricInput(target, f"{metric}_with_lost", metric, y_true, filled_y_pred, items)
        for metric in ("precision", "recall"):
            yield MetricInput(target, metric, metric, y_true, y_pred, items)


def _iter_intensity_inputs(dataset: ScoredDataset) -> Iterator[MetricInput]:
    items = dataset.item_by_frame
    for index, target in enumerate(dataset.targets):
        y_true = dataset.y_true[:, index]
        y_pred = dataset.y_pred[:, index]
        for metric in ("icc", "correlation", "mae"):
            yield MetricInput(target, metric, metric, y_true, y_pred, items)
        zeros = y_pred * 0  # stays NaN without a face, so that both errors cover the same frames
        yield MetricInput(target, "always_zero_mae", "mae", y_true, zeros, items)


def _iter_emotion_inputs(dataset: ScoredDataset, majority_class: int) -> Iterator[MetricInput]:
    """Yield the emotion metrics. Their baseline always predicts the emotion `majority_class`."""
    items, y_true, y_pred = dataset.get_item_emotions()
    scored_y_pred = np.where(y_pred == NO_EMOTION, np.nan, y_pred)
    item_predictions = {
        "accuracy": scored_y_pred,
        "accuracy_with_lost": y_pred,
        MAJORITY_CLASS_ACCURACY: np.full(len(items), float(majority_class)),
    }
    for name, predictions in item_predictions.items():
        yield MetricInput(SUMMARY, name, "accuracy", y_true, predictions, items)

    # These products turn one-hot rows into class indices, and rows of NaN into NaN.
    classes = np.arange(len(dataset.targets))
    frame_y_true = dataset.y_true @ classes
    frame_y_pred = dataset.y_pred @ classes
    frame_predictions = {
        "frame_accuracy": frame_y_pred,
        "frame_accuracy_with_lost": np.nan_to_num(frame_y_pred, nan=NO_EMOTION),
    }
    for name, predictions in frame_predictions.items():
        yield MetricInput(
            SUMMARY, name, "accuracy", frame_y_true, predictions, dataset.item_by_frame
        )

    for index, target in enumerate(dataset.targets):
        yield from _iter_auc_inputs(dataset, index)
        # An emotion's recall is the accuracy on the items that show it.
        target_y_true = np.where(y_true == index, y_true, np.nan)
        yield MetricInput(target, "recall", "accuracy", target_y_true, scored_y_pred, items)
        yield MetricInput(target, "recall_with_lost", "accuracy", target_y_true, y_pred, items)
