"""Assign subjects to cross-validation folds, independently of their labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256

import numpy as np

from fera_dist.config.experiment import ExperimentConfig
from fera_dist.datasets import Item, find_linked_subjects
from fera_dist.errors import InputError
from fera_dist.messages import format_list

FINAL_FOLD = "final"
MAX_FOLDS = 500
SELECTION_FOLDS = 5  # Almaev and Valstar 2013, section IV

# The default is leave-one-subject-out up to this many subjects, and k-fold beyond.
_MAX_LEAVE_ONE_OUT_SUBJECTS = 10
_DEFAULT_FOLD_COUNT = 5

SubjectGroup = frozenset[str]


@dataclass(frozen=True)
class Fold:
    """One outer fold of nested cross-validation, or the final fit.

    Attributes:
        name: The name in results.
        held_out: The subjects that the fit never sees.
        inner_folds: The subjects that are held out in turn to tune hyperparameters.
        selection_folds: The subjects that are held out in turn to end feature selection.
    """

    name: str
    held_out: SubjectGroup
    inner_folds: tuple[SubjectGroup, ...]
    selection_folds: tuple[SubjectGroup, ...]


def plan_folds(
    experiment: ExperimentConfig,
    items_by_dataset: Mapping[str, Sequence[Item]],
    content_hashes: Mapping[Item, str],
) -> list[Fold]:
    """Return the outer folds of `experiment`, followed by the fit on all training subjects.

    Subjects whose items have equal `content_hashes` stay in one fold.
    """
    evaluated_items = {
        name: items_by_dataset[name]
        for name, dataset in experiment.train.items()
        if not dataset.only_train
    }
    train_items = [item for name in experiment.train for item in items_by_dataset[name]]
    linked_subjects = find_linked_subjects(
        [str(item.subject) for item in train_items], [content_hashes[item] for item in train_items]
    )
    linked_groups = {subject: frozenset(group) for group in linked_subjects for subject in group}
    groups = _group_subjects(evaluated_items, linked_groups)

    min_group_count = 2 if experiment.folds == "none" else 3
    if len(groups) < min_group_count:
        note = " (those who share a file count as one)" if linked_subjects else ""
        raise InputError(
            f"Too few subjects in {format_list(evaluated_items)}: {len(groups)}{note}, and "
            f"{min_group_count} are needed: 2 to tune on and 1 to evaluate on. Add subjects, or "
            'evaluate on a [test] set with folds = "none".'
        )
    outer_folds = _assign_outer_folds(experiment.folds, groups, list(evaluated_items.values()))
    folds = []
    for name, held_out in [*outer_folds.items(), (FINAL_FOLD, frozenset[str]())]:
        train_groups = [group for group in groups if not group & held_out]
        if len(train_groups) < 2:
            raise InputError(
                f"Fold {name} leaves {len(train_groups)} of the {len(groups)} subjects to train "
                "on, and tuning needs 2. Add subjects, or use more folds, as with "
                'folds = "subject".'
            )
        is_leave_one_out = experiment.inner_folds == "subject"
        inner_fold_count = len(train_groups) if is_leave_one_out else experiment.inner_folds
        inner_folds = _assign_folds(train_groups, inner_fold_count)
        selection_folds = _assign_folds(train_groups, SELECTION_FOLDS)
        folds.append(Fold(name, held_out, inner_folds, selection_folds))
    return folds


def get_fold_indices(
    folds: Sequence[SubjectGroup], subjects: Sequence[str] | np.ndarray
) -> np.ndarray:
    """Return the index in `folds` of each of `subjects`, or -1 for a subject in no fold."""
    index_by_subject = {subject: index for index, fold in enumerate(folds) for subject in fold}
    return np.array([index_by_subject.get(subject, -1) for subject in subjects], np.int64)


def validate_disjoint_files(
    dataset_name: str,
    evaluated_items: Sequence[Item],
    train_items: Sequence[Item],
    content_hashes: Mapping[Item, str],
) -> None:
    """Raise an InputError if one of `evaluated_items` has the content of one of `train_items`."""
    train_item_by_hash = {content_hashes[item]: item for item in train_items}
    for item in evaluated_items:
        if train_item := train_item_by_hash.get(content_hashes[item]):
            raise InputError(
                f"{item.location} ({item.name}, in {dataset_name}) and {train_item.location} "
                f"({train_item.name}) are identical files, one trained on and one evaluated on; "
                "remove one of them."
            )


def _group_subjects(
    items_by_dataset: Mapping[str, Sequence[Item]], linked_groups: Mapping[str, SubjectGroup]
) -> list[SubjectGroup]:
    """Return the distinct groups of subjects: one of `linked_groups`, or else a single subject.

    The groups are ordered by dataset, so that round-robin assignment spreads each dataset over all
    folds. Within a dataset they are shuffled, because names often follow the order of recording or
    even the class.
    """
    groups = []
    for items in items_by_dataset.values():
        subjects = sorted({str(item.subject) for item in items}, key=_hash_subject)
        groups += [linked_groups.get(subject, frozenset([subject])) for subject in subjects]
    return list(dict.fromkeys(groups))


def _hash_subject(subject: str) -> bytes:
    return sha256(subject.encode(errors="replace")).digest()


def _validate_fold_count(fold_count: int) -> None:
    if fold_count > MAX_FOLDS:
        raise InputError(
            f"{fold_count:,} folds are more than the limit of {MAX_FOLDS}; "
            "give folds and inner_folds a smaller number, such as 5."
        )


def _assign_folds(groups: Sequence[SubjectGroup], max_fold_count: int) -> tuple[SubjectGroup, ...]:
    """Assign `groups` round-robin to at most `max_fold_count` folds, and return their subjects."""
    fold_count = min(max_fold_count, len(groups))
    _validate_fold_count(fold_count)
    return tuple(frozenset().union(*groups[index::fold_count]) for index in range(fold_count))


def _assign_outer_folds(
    setting: int | str | None, groups: list[SubjectGroup], datasets: list[Sequence[Item]]
) -> dict[str, SubjectGroup]:
    """Return the held-out subjects by fold name. `setting` is the experiment's `folds`."""
    datasets_with_folds = [items for items in datasets if any(item.fold for item in items)]
    manifest_items = [item for items in datasets_with_folds for item in items]
    if setting is None and manifest_items:
        setting = "manifest"
    elif setting is None:
        setting = "subject" if len(groups) <= _MAX_LEAVE_ONE_OUT_SUBJECTS else _DEFAULT_FOLD_COUNT

    if setting == "none":
        return {}
    if setting == "manifest":
        folds = _assign_manifest_folds(groups, manifest_items or datasets[0])
    elif setting == "subject":
        _validate_fold_count(len(groups))
        folds = {min(group): group for group in sorted(groups, key=min)}
    elif int(setting) > len(groups):
        raise InputError(
            f"Cannot make {setting} folds from {len(groups)} subjects; "
            f"set folds to {len(groups)} or fewer, or add subjects."
        )
    else:
        numbered_folds = enumerate(_assign_folds(groups, int(setting)), start=1)
        folds = {str(number): subjects for number, subjects in numbered_folds}
    if FINAL_FOLD in folds:
        raise InputError(
            f"{FINAL_FOLD!r} names the fit on all subjects; rename that fold or subject."
        )
    return folds


def _assign_manifest_folds(
    groups: list[SubjectGroup], items: Sequence[Item]
) -> dict[str, SubjectGroup]:
    """Return the folds that `items` name, with the other `groups` assigned to them round-robin."""
    group_by_subject = {subject: group for group in groups for subject in group}
    first_item_by_group: dict[SubjectGroup, Item] = {}
    for item in items:
        if not item.fold:
            raise InputError(
                f"{item.location} has no fold, though folds come from the manifest; "
                'fill it in, or set folds to "subject" or a number.'
            )
        first_item = first_item_by_group.setdefault(group_by_subject[str(item.subject)], item)
        if first_item.fold != item.fold:
            is_same_subject = first_item.subject == item.subject
            relation = "one subject" if is_same_subject else "joined by identical files"
            raise InputError(
                f"{item.location} ({item.subject}, fold {item.fold}) and {first_item.location} "
                f"({first_item.subject}, fold {first_item.fold}) are {relation}; put them in one "
                "fold."
            )
    names = sorted({str(item.fold) for item in items}, key=lambda name: (len(name), name))
    _validate_fold_count(len(names))
    unassigned_groups = [group for group in groups if group not in first_item_by_group]
    folds = {}
    for index, name in enumerate(names):
        named_groups = [group for group, item in first_item_by_group.items() if item.fold == name]
        folds[name] = frozenset[str]().union(*named_groups, *unassigned_groups[index :: len(names)])
    return folds
