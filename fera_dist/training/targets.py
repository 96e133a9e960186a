"""Select the targets of an experiment, and build each frame's labels for them."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from fera_dist.config.experiment import ExperimentConfig
from fera_dist.datasets import Item
from fera_dist.errors import InputError, format_unknown_name
from fera_dist.training.folds import FINAL_FOLD, Fold

# One item's (frames,) labels by column name, such as "AU12", "AU12_r" or "speech".
LabelColumns = Mapping[str, np.ndarray]

_EXAMPLE_COLUMNS = {"au": "AU12", "intensity": "AU12_r", "emotion": "emotion"}


def get_coded_targets(
    experiment: ExperimentConfig, train_items: Iterable[tuple[str, Item, LabelColumns]]
) -> set[str]:
    """Return the targets that some training dataset codes and its `targets` setting allows.

    Each of `train_items` is a dataset's name, an item and the item's labels.
    """
    coded_by_dataset: dict[str, set[str]] = {name: set() for name in experiment.train}
    for name, item, columns in train_items:
        coded_by_dataset[name] |= _get_item_targets(experiment.task, item, columns)
    trainable_targets: set[str] = set()
    for name, dataset in experiment.train.items():
        coded_targets = coded_by_dataset[name]
        requested_targets = set(experiment.normalize_targets(dataset.targets or ()))
        if missing_targets := requested_targets - coded_targets:
            raise InputError(
                f"{name} does not code {min(missing_targets)}; leave it out of that dataset's "
                f"targets. It codes {', '.join(sorted(coded_targets)) or 'nothing for this task'}."
            )
        trainable_targets |= requested_targets or coded_targets
    return trainable_targets


def _get_item_targets(task: str, item: Item, columns: LabelColumns) -> set[str]:
    """Return the targets of `task` that are coded in at least one frame of `item`."""
    if task == "emotion":
        return {item.emotion} if item.emotion else set()
    return {
        name.removesuffix("_r")
        for name, values in columns.items()
        if name.startswith("AU")
        and name.endswith("_r") == (task == "intensity")
        and not np.isnan(values).all()
    }


def select_targets(experiment: ExperimentConfig, coded_targets: set[str]) -> tuple[str, ...]:
    """Return `experiment.targets`, which must be among `coded_targets`, or else all of those."""
    if not coded_targets:
        raise InputError(
            f'The training data has no labels for task = "{experiment.task}"; add a column such as '
            f"{_EXAMPLE_COLUMNS[experiment.task]}, or choose another task. `fera check` shows what "
            "a manifest contains."
        )
    known_targets = tuple(sorted(coded_targets))
    targets = experiment.normalize_targets(experiment.targets or ()) or known_targets
    for target in targets:
        if target in coded_targets:
            continue
        if experiment.task == "emotion":
            raise InputError(format_unknown_name("emotion in targets", target, known_targets))
        raise InputError(
            f"No training set codes {target}, so it has no positives; leave it out of targets. "
            f"The coded targets are {', '.join(known_targets)}."
        )
    if experiment.task == "emotion" and len(targets) < 2:
        raise InputError(f"The only emotion is {targets[0]}; classifying emotions needs two.")
    return targets


def build_label_matrix(
    experiment: ExperimentConfig,
    dataset_name: str,
    item: Item,
    columns: LabelColumns,
    frame_count: int,
) -> np.ndarray:
    """Return the (frame_count, targets) float32 labels of `item`, whose labels are `columns`.

    A label is NaN where it is not coded, where the `targets` of the dataset `dataset_name` exclude
    it, and where `experiment.skip_speech` applies.
    """
    targets = experiment.targets or ()
    labels = np.full((frame_count, len(targets)), np.nan, np.float32)
    dataset = experiment.train.get(dataset_name)
    allowed_targets = targets
    if dataset and dataset.targets:
        allowed_targets = experiment.normalize_targets(dataset.targets)
    if experiment.task == "emotion":
        if item.emotion in targets and item.emotion in allowed_targets:
            labels[:] = [target == item.emotion for target in targets]
        return labels
    skip_speech_targets = experiment.normalize_targets(experiment.skip_speech)
    for target_index, target in enumerate(targets):
        column_name = target if experiment.task == "au" else f"{target}_r"
        if column_name in columns and target in allowed_targets:
            labels[:, target_index] = columns[column_name]
            if target in skip_speech_targets and "speech" in columns:
                labels[columns["speech"] == 1, target_index] = np.nan
    return labels


def validate_learnable(
    targets: Sequence[str],
    folds: Sequence[Fold],
    subjects: np.ndarray,
    labels: np.ndarray,
    hint: str = "",
) -> None:
    """Raise an InputError if one of `targets` has under two classes in a fold's training samples.

    `subjects` is (n,) and `labels` is (n, targets). `hint` ends the message.
    """
    for fold in reversed(folds):  # the final fit first, since its error is the most general
        train_labels = labels[~np.isin(subjects, list(fold.held_out))]
        min_labels = np.fmin.reduce(train_labels, initial=np.nan)
        max_labels = np.fmax.reduce(train_labels, initial=np.nan)
        has_two_classes = min_labels < max_labels
        if has_two_classes.all():
            continue
        target_index = int(has_two_classes.argmin())
        missing_class = "negatives" if max_labels[target_index] > 0 else "positives"
        scope = "the" if fold.name == FINAL_FOLD else f"fold {fold.name}'s"
        raise InputError(
            f"{targets[target_index]} has no {missing_class} in {scope} training data, among the "
            "frames that can be used. Leave it out of targets, or add subjects who have both "
            f"classes. {hint}".rstrip()
        )
