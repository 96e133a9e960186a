"""Selecting the training samples of an experiment, and dividing them among its folds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fera_dist.errors import InputError
from fera_dist.stages.features import Block, split_into_blocks
from fera_dist.tracks.selection import get_evenly_spaced_indices, split_indices
from fera_dist.training.folds import Fold, get_fold_indices
from fera_dist.training.kernel_candidates import FoldSamples
from fera_dist.training.sampling import assign_quotas, get_candidate_frames, select_samples
from fera_dist.training.targets import validate_learnable
from fera_dist.workflows.dataset_loader import AAM_SET
from fera_dist.workflows.labelled_faces import LabelledFaces, group_by_subject
from fera_dist.workflows.planning import ExperimentPlan

AAM_SET_SAMPLES = 500  # the paper used 466


@dataclass(frozen=True, eq=False)
class TrainingSamples:
    """The training samples of all folds, which include the references of any baseline.

    Attributes:
        blocks: Their faces, in the blocks in which features are stored.
        labels: (samples, targets) NaN where not coded, and for samples that are only references.
        subjects: (samples,) the subject's name.
        subject_index: (samples,) the subject, numbered separately in each dataset.
        is_reference: (samples,) whether it serves its subject's baseline.
        example_index: (samples,) rising. Samples with one index are learned from as their mean.
    """

    blocks: list[Block]
    labels: np.ndarray
    subjects: np.ndarray
    subject_index: np.ndarray
    is_reference: np.ndarray
    example_index: np.ndarray

    def select_fold(self, fold: Fold) -> FoldSamples:
        """Return the samples that `fold` may be trained and tuned on."""
        train_mask = ~np.isin(self.subjects, list(fold.held_out))
        subjects = self.subjects[train_mask]
        return FoldSamples(
            train_mask=train_mask,
            labels=self.labels[train_mask],
            inner_fold_index=get_fold_indices(fold.inner_folds, subjects),
            selection_fold_index=get_fold_indices(fold.selection_folds, subjects),
            subject_index=np.unique(self.subject_index[train_mask], return_inverse=True)[1],
            is_reference=self.is_reference[train_mask],
            example_index=self.example_index[train_mask],
        )


def select_training_samples(
    plan: ExperimentPlan, faces: LabelledFaces, folds: Sequence[Fold]
) -> TrainingSamples:
    """Sample the training datasets of `plan`, and check that each of `folds` has both classes."""
    experiment = plan.experiment
    sampled_frames = _sample_frames(plan, faces)
    frames_by_item = {}
    item_labels = []
    reference_masks = []
    for index, frames in sampled_frames.items():
        all_frames = frames_by_item[index] = np.union1d(frames, faces.reference_frames[index])
        labels = faces.labels[index][all_frames]
        labels[~np.isin(all_frames, frames)] = np.nan
        item_labels.append(labels)
        reference_masks.append(np.isin(all_frames, faces.reference_frames[index]))
    item_index = np.repeat([*frames_by_item], [len(frames) for frames in frames_by_item.values()])
    if not len(item_index):
        raise InputError(
            "No coded training frame has a usable face. Check that the media show upright "
            "faces, or set face to aligned in the manifest if they are already cropped."
        )
    labels = np.concatenate(item_labels)
    subjects = np.array([labelled.subject for labelled in plan.items])[item_index]
    hint = f"If the sample of {experiment.rows:,} missed a rare class, raise rows."
    validate_learnable(plan.targets, folds, subjects, labels, hint)

    blocks = []
    for dataset in experiment.train:  # a dataset's blocks are the same whatever it is trained with
        selections = [
            faces.tracked_items[index].select_frames(frames, experiment.rate)
            for index, frames in frames_by_item.items()
            if plan.items[index].dataset == dataset
        ]
        blocks += split_into_blocks(selections)
    return TrainingSamples(
        blocks=blocks,
        labels=labels,
        subjects=subjects,
        subject_index=faces.subject_index[item_index],
        is_reference=np.concatenate(reference_masks),
        example_index=item_index if experiment.uses_clip_means else np.arange(len(item_index)),
    )


def _sample_frames(plan: ExperimentPlan, faces: LabelledFaces) -> dict[int, np.ndarray]:
    """Return the sampled frames of each training item, by its index in `plan.items`."""
    items_by_subject = group_by_subject(plan.items)
    frames_by_item: dict[int, np.ndarray] = {}
    for dataset in plan.experiment.train:
        frame_counts = {
            subject: sum(plan.items[index].clip.frame_count for index in item_indices)
            for (subject_dataset, subject), item_indices in items_by_subject.items()
            if subject_dataset == dataset
        }
        for subject, quota in assign_quotas(frame_counts, plan.experiment.rows).items():
            item_indices = items_by_subject[dataset, subject]
            candidates = {index: _get_candidates(plan, faces, index) for index in item_indices}
            item_index = np.repeat(item_indices, [len(frames) for frames in candidates.values()])
            labels = np.concatenate([faces.labels[i][frames] for i, frames in candidates.items()])
            selected = select_samples(item_index, labels, quota)
            selected_frames = split_indices(selected, [*candidates.values()])
            frames_by_item |= zip(item_indices, selected_frames, strict=True)
    return dict(sorted(frames_by_item.items()))


def _get_candidates(plan: ExperimentPlan, faces: LabelledFaces, item_index: int) -> np.ndarray:
    """Return the frames of one item that have a face and a label, and that its dataset allows."""
    labelled = plan.items[item_index]
    labels = faces.labels[item_index]
    frames = faces.tracked_items[item_index].usable_frames
    coded_frames = frames[~np.isnan(labels[frames]).all(1)]
    dataset = plan.experiment.train[labelled.dataset]
    return get_candidate_frames(dataset, coded_frames, labels, labelled.columns.get("apex"))


def select_aam_samples(plan: ExperimentPlan, faces: LabelledFaces) -> list[Block]:
    """Return evenly spaced faces of `aam_set` for building appearance models, if `plan` has one."""
    tracked_items = [
        tracked
        for labelled, tracked in zip(plan.items, faces.tracked_items, strict=True)
        if labelled.dataset == AAM_SET
    ]
    if not tracked_items:
        return []
    usable_frames = [tracked.usable_frames for tracked in tracked_items]
    face_count = sum(map(len, usable_frames))
    if not face_count:
        raise InputError("No face was found in aam_set; check its media, or leave it out.")
    indices = get_evenly_spaced_indices(face_count, AAM_SET_SAMPLES)
    item_frames = zip(tracked_items, split_indices(indices, usable_frames), strict=True)
    return split_into_blocks(
        [tracked.select_frames(frames, None) for tracked, frames in item_frames]
    )
