"""Find the targets that are too rare to trust in the training data or in an evaluated dataset."""

from collections.abc import Iterable, Sequence

import numpy as np

from fera_dist.evaluation.scored_dataset import ScoredDataset
from fera_dist.metrics.rarity import ClassCounts


def find_rare_targets(
    task: str, targets: Sequence[str], items: Iterable[tuple[str, np.ndarray]]
) -> dict[str, str]:
    """Return the counts, as text, of each of `targets` that is rare in `items`.

    Each of `items` is a subject's name and (frames, targets) labels.
    """
    counts = {target: ClassCounts() for target in targets}
    unit = "item" if task == "emotion" else "frame"
    for subject, labels in items:
        if task == "emotion":  # an item has one emotion, so its frames are one sample
            labels = np.fmax.reduce(labels, keepdims=True, initial=np.nan)
        for target, column in zip(targets, labels.T, strict=True):
            counts[target].add_labels(subject, column)
    return {target: text for target in targets if (text := counts[target].describe_rarity(unit))}


def find_rare_evaluated_targets(dataset: ScoredDataset) -> dict[str, str]:
    """Return `find_rare_targets` for the frames of `dataset` that have a score."""
    labels = np.where(np.isnan(dataset.score), np.nan, dataset.y_true)
    item_starts = np.searchsorted(dataset.item_by_frame, range(1, len(dataset.subject_by_item)))
    subjects = (dataset.subjects[index] for index in dataset.subject_by_item)
    items = zip(subjects, np.split(labels, item_starts), strict=True)
    return find_rare_targets(dataset.task, dataset.targets, items)
