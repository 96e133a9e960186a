"""Resolving an experiment's defaults, and validating it as far as possible before tracking."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fera_dist.config.experiment import ExperimentConfig
from fera_dist.datasets import Item
from fera_dist.errors import InputError
from fera_dist.execution.executor import Executor
from fera_dist.features import Feature, get_feature_names
from fera_dist.model.baseline import select_references
from fera_dist.store import compute_digest
from fera_dist.tracks.clips import Clip
from fera_dist.training.folds import Fold, plan_folds, validate_disjoint_files
from fera_dist.training.sampling import get_candidate_frames, validate_apex_marks
from fera_dist.training.targets import get_coded_targets, select_targets, validate_learnable
from fera_dist.workflows.dataset_loader import AAM_SET, DatasetLoader, LabelledItem
from fera_dist.workflows.preprocess import (
    get_median_frame_rate,
    select_default_features,
    validate_features_suit,
)


@dataclass(frozen=True, eq=False)
class ExperimentPlan:
    """An experiment whose defaults have been resolved against its data.

    Attributes:
        experiment: The settings, with `targets`, `features` and `rate` filled in.
        items: The items of all datasets.
        folds: The outer folds, then the fit on all training subjects.
        targets: The AUs or emotions.
        features: The features.
    """

    experiment: ExperimentConfig
    items: list[LabelledItem]
    folds: list[Fold]
    targets: tuple[str, ...]
    features: tuple[Feature, ...]

    def hash_inputs(self) -> str:
        """Return a digest of the content of every item, with its labels, subject and fold."""
        return compute_digest([_hash_item(labelled) for labelled in self.items])


def plan_experiment(
    executor: Executor, loader: DatasetLoader, experiment: ExperimentConfig
) -> ExperimentPlan:
    """Probe and label the items of `experiment`, resolve its defaults, and validate it."""
    items_by_dataset = loader.read_items(experiment)
    loader.validate_leave_out(experiment)
    items = loader.label_items(executor, experiment, items_by_dataset)
    train_items = [labelled for labelled in items if labelled.dataset in experiment.train]
    scored_items = [labelled for labelled in items if labelled.dataset != AAM_SET]

    content_hashes = {labelled.item: labelled.clip.file.content_hash for labelled in items}
    folds = plan_folds(experiment, items_by_dataset, content_hashes)
    _validate_held_out_data(experiment, items_by_dataset, content_hashes, len(folds) > 1)
    _validate_apex_marks(experiment, train_items)

    clips = [labelled.clip for labelled in scored_items]
    features = experiment.features or resolve_default_features(loader, clips, experiment.task)
    validate_features_suit(features, clips)
    targets = select_targets(experiment, get_trainable_targets(experiment, items))
    frame_rate = experiment.rate or get_median_frame_rate(
        [labelled.clip for labelled in train_items]
    )
    experiment = experiment.model_copy(
        update={"features": features, "targets": targets, "rate": frame_rate}
    )

    label_ranges = np.concatenate([_get_label_range(experiment, item) for item in train_items])
    subjects = np.repeat([labelled.subject for labelled in train_items], 2)
    validate_learnable(targets, folds, subjects, label_ranges)
    _validate_speech_and_baseline(experiment, scored_items)
    return ExperimentPlan(experiment, items, folds, targets, features)


def resolve_default_features(
    loader: DatasetLoader, clips: Sequence[Clip], task: str
) -> tuple[Feature, ...]:
    """Return the default features for `clips`. Add a note if only some clips restrict them."""
    features = select_default_features(clips, task)
    restrictions = {
        "is a photo, so no temporal feature is used": [c for c in clips if c.kind == "photo"],
        "is marked aligned, so no landmark feature is used": [c for c in clips if c.is_aligned],
    }
    for cause, restricting_clips in restrictions.items():
        if 0 < len(restricting_clips) < len(clips):
            note = (
                f"{restricting_clips[0].file.path.name} {cause} for any item "
                f"({len(restricting_clips):,} of {len(clips):,} items are of that kind). "
                f"The default features are therefore {', '.join(get_feature_names(features))}."
            )
            loader.notes[note] = None
    return features


def get_trainable_targets(experiment: ExperimentConfig, items: Iterable[LabelledItem]) -> set[str]:
    """Return the targets that the training datasets among `items` code and may be trained on."""
    train_items = (labelled for labelled in items if labelled.dataset in experiment.train)
    return get_coded_targets(experiment, ((i.dataset, i.item, i.columns) for i in train_items))


def _hash_item(labelled: LabelledItem) -> str:
    item = labelled.item
    manifest_cells = [item.name, item.subject, item.emotion, item.fold, item.neutral, item.face]
    return compute_digest(
        labelled.dataset, labelled.clip.key, labelled.clip.fps, labelled.columns, manifest_cells
    )


def _get_label_range(experiment: ExperimentConfig, labelled: LabelledItem) -> np.ndarray:
    """Return the (2, targets) lowest and highest labels among the frames that may be sampled."""
    dataset = experiment.train[labelled.dataset]
    labels = labelled.build_labels(experiment)
    if dataset.frames != "combinations":  # that protocol keeps every label
        frames = np.arange(len(labels))
        labels = labels[get_candidate_frames(dataset, frames, labels, labelled.columns.get("apex"))]
    return np.array(
        [np.fmin.reduce(labels, initial=np.nan), np.fmax.reduce(labels, initial=np.nan)]
    )


def _validate_apex_marks(experiment: ExperimentConfig, train_items: Sequence[LabelledItem]) -> None:
    marked_datasets = {
        labelled.dataset
        for labelled in train_items
        if "apex" in labelled.columns and (labelled.columns["apex"] == 1).any()
    }
    for name, dataset in experiment.train.items():
        validate_apex_marks(name, dataset, name in marked_datasets)


def _validate_speech_and_baseline(
    experiment: ExperimentConfig, items: Sequence[LabelledItem]
) -> None:
    """Raise InputError for settings that the labels cannot serve even if every face is found."""
    if experiment.skip_speech and not any("speech" in labelled.columns for labelled in items):
        raise InputError(
            "skip_speech is set, but no labels mark speech; add a column speech to the per-frame "
            "files, or leave skip_speech out."
        )
    if experiment.baseline == "none":
        return
    neutral_masks = defaultdict(list)
    for labelled in items:
        marks = labelled.columns.get("neutral", np.zeros(labelled.clip.frame_count))
        neutral_masks[labelled.dataset, labelled.subject].append(marks == 1)
    for (_, subject), masks in neutral_masks.items():
        select_references(experiment.baseline, subject, np.concatenate(masks))


def _validate_held_out_data(
    experiment: ExperimentConfig,
    items_by_dataset: Mapping[str, Sequence[Item]],
    content_hashes: Mapping[Item, str],
    is_cross_validated: bool,
) -> None:
    """Raise InputError if a test set shares a file with training, or `aam_set` with evaluation."""
    train_items = [item for name in experiment.train for item in items_by_dataset[name]]
    for name in experiment.test:
        validate_disjoint_files(name, items_by_dataset[name], train_items, content_hashes)
    if AAM_SET not in items_by_dataset:
        return
    aam_items = items_by_dataset[AAM_SET]
    aam_subjects = {item.subject for item in aam_items}
    cross_validated_datasets = [
        name
        for name, dataset in experiment.train.items()
        if is_cross_validated and not dataset.only_train
    ]
    for name in (*cross_validated_datasets, *experiment.test):
        validate_disjoint_files(name, items_by_dataset[name], aam_items, content_hashes)
        for item in items_by_dataset[name]:
            if item.subject in aam_subjects:
                raise InputError(
                    f"{item.location}: {item.subject} is measured in {name} and is also in "
                    "aam_set. Build the appearance models from other people, or leave aam_set out."
                )
