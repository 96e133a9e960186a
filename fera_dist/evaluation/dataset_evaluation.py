"""Evaluate one dataset: overall, by split, by fold and by subject."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from fera_dist.evaluation.metric_tables import (
    Estimates,
    MetricKey,
    compute_metrics_by_group,
    estimate_metrics,
)
from fera_dist.evaluation.rare_targets import find_rare_evaluated_targets
from fera_dist.evaluation.scored_dataset import FrameCounts, ScoredDataset

type SplitName = Literal["overall", "person_independent", "person_specific"]


class SplitEvaluation(NamedTuple):
    """The sorted `subjects` of one split, and the `estimates` of their metrics."""

    subjects: tuple[str, ...]
    estimates: Estimates


class GroupMetrics(NamedTuple):
    """The metrics of each fold or of each subject. All arrays are in the order of `names`."""

    names: Sequence[str]
    frame_counts: np.ndarray
    unscored_frame_counts: np.ndarray
    values: dict[MetricKey, np.ndarray]


@dataclass(frozen=True, eq=False)
class DatasetEvaluation:
    """The metrics of one dataset. It holds no frames, so a study can keep one for each variant.

    Attributes:
        protocol: Whether the dataset is cross-validated or only tested on.
        item_count: The number of items.
        target_counts: The frame counts of each target.
        rare_targets: For each target that is too rare to evaluate, its counts as text.
        splits: "overall" has all subjects, "person_specific" those that the classifier was trained
            on, and "person_independent" the others. A split without subjects is absent.
        confusion_matrix: See `ScoredDataset.compute_confusion_matrix`. None except for emotions.
        by_fold: The metrics of each fold.
        by_subject: The metrics of each subject.
    """

    protocol: Literal["cross-validation", "test"]
    item_count: int
    target_counts: dict[str, FrameCounts]
    rare_targets: dict[str, str]
    splits: dict[SplitName, SplitEvaluation]
    confusion_matrix: np.ndarray | None
    by_fold: GroupMetrics
    by_subject: GroupMetrics

    @property
    def auc_scope(self) -> Literal["dataset", "fold", "subject"]:
        """What the two frames of each pair that "2afc" compares have in common."""
        if self.protocol == "test":
            return "dataset"
        return "subject" if len(self.by_fold.names) == len(self.by_subject.names) else "fold"

    @property
    def has_labels(self) -> bool:
        """Whether any frame is coded for any target."""
        return any(counts.coded for counts in self.target_counts.values())

    @property
    def person_specific_subjects(self) -> tuple[str, ...]:
        """The subjects that the classifier was also trained on."""
        split = self.splits.get("person_specific")
        return split.subjects if split else ()

    def is_defined(self, target: str | None, metric: str) -> bool:
        """Return whether `metric` of `target` exists and has a value for all subjects together."""
        estimate = self.splits["overall"].estimates.get((target, metric))
        return estimate is not None and not np.isnan(estimate.value)


def evaluate_dataset(
    dataset: ScoredDataset, fold_names: Sequence[str], is_test: bool, training_subjects: Set[str]
) -> DatasetEvaluation:
    """Compute all metrics of `dataset`.

    Args:
        dataset: The labels and held-out outputs.
        fold_names: For each item, the fold whose classifier scored it.
        is_test: Whether `dataset` is a test set. If not, it is cross-validated, and no classifier
            scored a subject that it was trained on.
        training_subjects: The subjects of all training datasets.
    """
    unique_fold_names, fold_by_item = np.unique(fold_names, return_inverse=True)
    is_trained_on = np.array([is_test and name in training_subjects for name in dataset.subjects])
    return DatasetEvaluation(
        protocol="test" if is_test else "cross-validation",
        item_count=len(dataset.subject_by_item),
        target_counts=dataset.count_frames(),
        rare_targets=find_rare_evaluated_targets(dataset),
        splits=_evaluate_splits(dataset, fold_by_item, is_trained_on),
        confusion_matrix=dataset.compute_confusion_matrix() if dataset.task == "emotion" else None,
        by_fold=_evaluate_groups(dataset, unique_fold_names.tolist(), fold_by_item),
        by_subject=_evaluate_groups(dataset, dataset.subjects, dataset.subject_by_item),
    )


def _evaluate_splits(
    dataset: ScoredDataset, fold_by_item: np.ndarray, is_trained_on: np.ndarray
) -> dict[SplitName, SplitEvaluation]:
    """Evaluate each split of `dataset` that has subjects. `is_trained_on` is (subjects,)."""

    def evaluate_subjects(subject_mask: np.ndarray) -> SplitEvaluation:
        subjects = tuple(compress(dataset.subjects, subject_mask))
        return SplitEvaluation(subjects, estimate_metrics(dataset, subject_mask, fold_by_item))

    overall = evaluate_subjects(np.ones_like(is_trained_on))
    if not is_trained_on.any():
        return {"overall": overall, "person_independent": overall}
    if is_trained_on.all():
        return {"overall": overall, "person_specific": overall}
    return {
        "overall": overall,
        "person_independent": evaluate_subjects(~is_trained_on),
        "person_specific": evaluate_subjects(is_trained_on),
    }


def _evaluate_groups(
    dataset: ScoredDataset, names: Sequence[str], group_by_item: np.ndarray
) -> GroupMetrics:
    """Evaluate each group of `dataset`. `group_by_item` is each item's index in `names`."""
    group_by_frame = group_by_item[dataset.item_by_frame]
    is_unscored = np.isnan(dataset.score).all(1)
    return GroupMetrics(
        names=names,
        frame_counts=np.bincount(group_by_frame),
        unscored_frame_counts=np.bincount(group_by_frame, is_unscored).astype(int),
        values=compute_metrics_by_group(dataset, group_by_item),
    )
