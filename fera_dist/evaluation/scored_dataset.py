"""The labels and the held-out outputs of every frame of one dataset."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fera_dist.metrics import compute_confusion_matrix

NO_EMOTION = -1  # the predicted emotion of an item or frame without a face


class FrameCounts(NamedTuple):
    """One target's numbers of frames that are coded, positive, and coded but without a score."""

    coded: int
    positive: int
    unscored: int


class ItemEmotions(NamedTuple):
    """The items that have an emotion label, with the index of the true and predicted emotion."""

    item_index: np.ndarray
    y_true: np.ndarray
    y_pred: np.ndarray


@dataclass(frozen=True, eq=False)
class ScoredDataset:
    """The labels and outputs of the primary face in each frame.

    Attributes:
        task: "au", "intensity" or "emotion".
        targets: The names of the targets.
        subjects: The names of the subjects, sorted.
        subject_by_item: (items,) an index into `subjects`.
        emotion_by_item: (items,) the index in `targets` of the predicted emotion, or `NO_EMOTION`.
        item_by_frame: (frames,) the index of each frame's item, ascending.
        y_true: (frames, targets) the labels; NaN where not coded.
        score: (frames, targets) the scores; NaN in a frame without a face.
        y_pred: (frames, targets) the predictions; NaN where `score` is.
    """

    task: str
    targets: tuple[str, ...]
    subjects: tuple[str, ...]
    subject_by_item: np.ndarray
    emotion_by_item: np.ndarray
    item_by_frame: np.ndarray
    y_true: np.ndarray
    score: np.ndarray
    y_pred: np.ndarray

    def select_frames(self, frame_mask: np.ndarray) -> Self:
        """Return the frames in `frame_mask`. Items and subjects keep their indices."""
        return replace(
            self,
            item_by_frame=self.item_by_frame[frame_mask],
            y_true=self.y_true[frame_mask],
            score=self.score[frame_mask],
            y_pred=self.y_pred[frame_mask],
        )

    def count_frames(self) -> dict[str, FrameCounts]:
        """Return the frame counts of each target."""
        is_labelled = ~np.isnan(self.y_true)
        masks = (is_labelled, self.y_true > 0, is_labelled & np.isnan(self.score))
        return {
            target: FrameCounts(*(int(mask[:, index].sum()) for mask in masks))
            for index, target in enumerate(self.targets)
        }

    def get_item_emotions(self) -> ItemEmotions:
        """Return the emotions of the items that have a coded frame."""
        coded_frames = np.flatnonzero(~np.isnan(self.y_true[:, 0]))
        item_index, first_indices = np.unique(self.item_by_frame[coded_frames], return_index=True)
        y_true = self.y_true[coded_frames[first_indices]].argmax(1).astype(float)
        return ItemEmotions(item_index, y_true, self.emotion_by_item[item_index].astype(float))

    def compute_confusion_matrix(self) -> np.ndarray:
        """Return the item counts by true emotion (rows) and predicted emotion (columns).

        The last column counts the items without a face.
        """
        emotions = self.get_item_emotions()
        classes = [*range(len(self.targets)), NO_EMOTION]
        return compute_confusion_matrix(emotions.y_true, emotions.y_pred, classes)[:-1]
