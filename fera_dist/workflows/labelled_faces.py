"""Attaching labels and baseline references to the tracked faces of an experiment."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fera_dist.model.baseline import select_reference_frames
from fera_dist.tracks.items import TrackedItem
from fera_dist.workflows.ambiguity import find_ambiguous, validate_ambiguous_fraction
from fera_dist.workflows.dataset_loader import AAM_SET, LabelledItem
from fera_dist.workflows.planning import ExperimentPlan


@dataclass(frozen=True, eq=False)
class LabelledFaces:
    """The primary face of each item of a plan. Every attribute has one element for each item.

    Attributes:
        tracked_items: The item's faces.
        labels: (frames, targets), NaN where not coded.
        subject_index: Its subject, numbered separately in each dataset.
        reference_frames: The frames that serve its subject's baseline.
        is_ambiguous: Whether it is unknown which face is the subject's. Then it has no labels and
            no baseline, and serves none.
    """

    tracked_items: Sequence[TrackedItem]
    labels: list[np.ndarray]
    subject_index: np.ndarray
    reference_frames: list[np.ndarray]
    is_ambiguous: np.ndarray


def label_faces(plan: ExperimentPlan, tracked_items: Sequence[TrackedItem]) -> LabelledFaces:
    """Return the labels and references of `tracked_items`, one for each item of `plan`."""
    baseline = plan.experiment.baseline
    labels = [labelled.build_labels(plan.experiment) for labelled in plan.items]
    is_ambiguous = find_ambiguous(tracked_items) & [i.dataset != AAM_SET for i in plan.items]
    validate_ambiguous_fraction(plan.items, labels, is_ambiguous)
    for item_index in np.flatnonzero(is_ambiguous).tolist():
        labels[item_index][:] = np.nan

    items_by_subject = group_by_subject(plan.items)
    subject_index = np.full(len(plan.items), len(items_by_subject))  # no subject, if ambiguous
    reference_frames = [np.empty(0, int)] * len(plan.items)
    for index, ((dataset, _), item_indices) in enumerate(items_by_subject.items()):
        item_indices = [i for i in item_indices if not is_ambiguous[i]]
        subject_index[item_indices] = index
        if baseline != "none" and dataset != AAM_SET and item_indices:
            references = select_reference_frames(baseline, [tracked_items[i] for i in item_indices])
            for item_index, frames in zip(item_indices, references, strict=True):
                reference_frames[item_index] = frames
    return LabelledFaces(tracked_items, labels, subject_index, reference_frames, is_ambiguous)


def group_by_subject(items: Sequence[LabelledItem]) -> dict[tuple[str, str], list[int]]:
    """Return the indices of `items` for each dataset and subject."""
    item_indices = defaultdict(list)
    for index, labelled in enumerate(items):
        item_indices[labelled.dataset, labelled.subject].append(index)
    return item_indices
