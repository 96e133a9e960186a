"""``fera init``: a first experiment file for a manifest."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fera_dist.config.experiment import ExperimentConfig
from fera_dist.config.template import ExperimentTemplate, format_toml_value
from fera_dist.datasets import Item, load_frame_labels, read_manifest
from fera_dist.errors import InputError
from fera_dist.features import Feature, get_default_features, make_feature
from fera_dist.media import Timeline, get_media_kind, hash_content, scan
from fera_dist.media.packet_index import index_packets
from fera_dist.output.atomic import write_files_atomically
from fera_dist.output.protected_inputs import iter_input_paths, validate_not_inputs
from fera_dist.training.folds import Fold, plan_folds
from fera_dist.training.targets import (
    LabelColumns,
    build_label_matrix,
    get_coded_targets,
    validate_learnable,
)

_TASK_DESCRIPTIONS = {
    "au": "presence of AUs",
    "intensity": "intensity of AUs",
    "emotion": "emotions",
}
_SETTING_COMMENTS = {
    "baseline": 'Subtract each person\'s own mean face ("subject") or neutral face ("neutral"). '
    "This uses unlabelled frames of the test subjects too.",
    "rows": "Training samples from each dataset. Memory and time grow with its square.",
    "C": "Candidates for the SVM's C. Folds within the training subjects choose one.",
    "smoothing": "Candidates for the seconds over which scores are averaged.",
}
_MAX_LISTED_REASONS = 5


@dataclass(frozen=True)
class _TaskTargets:
    """The `targets` that one task can learn, and the reasons for excluding the others."""

    targets: tuple[str, ...]
    exclusion_reasons: tuple[str, ...]


def write_experiment(manifest_path: Path, output_path: Path, overwrite: bool = False) -> str:
    """Write a commented experiment for `manifest_path` to `output_path`, and describe it."""
    items = read_manifest(manifest_path).items
    validate_not_inputs([output_path], iter_input_paths([manifest_path]))
    for item in items:
        if not item.subject:
            raise InputError(
                f"{item.location} has no subject; folds need to know who is in each item."
            )
    dataset = _choose_dataset_name(manifest_path)
    train = {dataset: _format_manifest_path(manifest_path, output_path)}
    defaults = ExperimentConfig.model_validate({"train": train})
    folds = plan_folds(defaults, {dataset: items}, {i: hash_content(i.path) for i in items})
    timelines = {item: _estimate_timeline(item) for item in items}
    labels = {item: load_frame_labels(item, timelines[item].timestamps) for item in items}
    targets_by_task = _find_learnable_tasks(manifest_path, defaults, labels, folds)
    task, task_targets = next(iter(targets_by_task.items()))
    features = get_default_features(
        task,
        photos=any(timeline.kind == "photo" for timeline in timelines.values()),
        landmarks=not any(item.face == "aligned" for item in items),
    )

    subject_count = len({item.subject for item in items})
    template = ExperimentTemplate()
    template.add_comment(
        f"An experiment on {len(items):,} items of {subject_count:,} subjects. Paths are relative "
        "to this file. Remove the # before a setting to change it from its default."
    )
    _add_tasks(template, targets_by_task)
    _add_folds(template, items, folds)
    _add_features(template, items, features)
    for name, comment in _SETTING_COMMENTS.items():
        template.add_comment(comment)
        template.add_setting(name, getattr(defaults, name), is_enabled=False)
    template.add_comment(
        "Settings stand above this line. List more manifests to train on them together."
    )
    template.add_table("train", train)
    template.add_comment("Datasets that are evaluated but never trained on.")
    template.add_table("test", {"another": "another/manifest.csv"}, is_enabled=False)
    with write_files_atomically([output_path], overwrite) as temporary_paths:
        temporary_paths[output_path].write_bytes(template.format_text().encode())

    description = (
        f"The experiment learns the {_TASK_DESCRIPTIONS[task]} ({', '.join(task_targets.targets)}) "
        f"in {len(folds) - 1} folds of {subject_count:,} subjects."
    )
    return "\n".join([description, *task_targets.exclusion_reasons])


def _estimate_timeline(item: Item) -> Timeline:
    """Return the timeline of `item` from its packets if possible. The run verifies it."""
    timeline = index_packets(item.path) if get_media_kind(item.path) == "video" else None
    return timeline or scan(item.path, item.fps)


def _find_learnable_tasks(
    manifest_path: Path,
    defaults: ExperimentConfig,
    labels: Mapping[Item, LabelColumns],
    folds: Sequence[Fold],
) -> dict[str, _TaskTargets]:
    """Return the targets of each task that has any. Raise InputError if none has."""
    all_tasks = {
        task: _find_learnable_targets(defaults.model_copy(update={"task": task}), labels, folds)
        for task in _TASK_DESCRIPTIONS
    }
    if learnable_tasks := {task: targets for task, targets in all_tasks.items() if targets.targets}:
        return learnable_tasks
    reasons = [reason for targets in all_tasks.values() for reason in targets.exclusion_reasons]
    cause = " ".join(reasons[:_MAX_LISTED_REASONS])
    cause = cause or "It gives no labels; add a column such as AU12 or emotion."
    raise InputError(f"Nothing can be learned from {manifest_path}. {cause}")


def _find_learnable_targets(
    experiment: ExperimentConfig, labels: Mapping[Item, LabelColumns], folds: Sequence[Fold]
) -> _TaskTargets:
    """Return the targets of `experiment` whose `labels` vary in the training of all `folds`."""
    (dataset,) = experiment.train
    coded_items = ((dataset, item, columns) for item, columns in labels.items())
    targets = tuple(sorted(get_coded_targets(experiment, coded_items)))
    subjects = np.repeat([str(item.subject) for item in labels], 2)
    reasons = {}
    while targets:  # excluding an emotion takes negatives from the others
        candidate = experiment.model_copy(update={"targets": targets})
        label_ranges = []
        for item, columns in labels.items():
            frame_count = max(map(len, columns.values()), default=1)
            matrix = build_label_matrix(candidate, dataset, item, columns, frame_count)
            label_ranges += [np.fmin.reduce(matrix), np.fmax.reduce(matrix)]
        for target, values in zip(targets, np.array(label_ranges).T, strict=True):
            try:
                validate_learnable([target], folds, subjects, values[:, None])
            except InputError:
                reasons[target] = (
                    f"{format_toml_value(target)} is left out: in some fold, its training frames "
                    "are all alike."
                )
        if reasons.keys().isdisjoint(targets):
            break
        targets = tuple(target for target in targets if target not in reasons)
    return _TaskTargets(targets, tuple(reasons.values()))


def _add_tasks(template: ExperimentTemplate, targets_by_task: Mapping[str, _TaskTargets]) -> None:
    """Add the first task with its targets, and the others as comments."""
    for index, (task, task_targets) in enumerate(targets_by_task.items()):
        is_first = index == 0
        opening = "What to learn:" if is_first else "Or, instead of the task and targets above,"
        sentence = f"{opening} the {_TASK_DESCRIPTIONS[task]}."
        template.add_comment(" ".join([sentence, *task_targets.exclusion_reasons]))
        template.add_setting("task", task, is_enabled=is_first)
        template.add_setting("targets", task_targets.targets, is_enabled=is_first)


def _add_folds(template: ExperimentTemplate, items: Sequence[Item], folds: Sequence[Fold]) -> None:
    outer_folds = folds[:-1]
    value: str | int = len(outer_folds)
    if any(item.fold for item in items):
        value = "manifest"
    elif all(fold.name in fold.held_out for fold in outer_folds):
        value = "subject"
    template.add_comment(
        'Cross-validation, with each subject in one fold: a number of folds, "subject" to leave '
        'out one at a time, or "manifest" for its column fold.'
    )
    template.add_setting("folds", value)


def _add_features(
    template: ExperimentTemplate, items: Sequence[Item], features: Sequence[Feature]
) -> None:
    values: list[Any] = []
    for feature in features:
        defaults = make_feature(feature.kind).model_dump()
        settings = {k: value for k, value in feature.model_dump().items() if value != defaults[k]}
        values.append({"kind": feature.kind, **settings} if settings else feature.kind)
    template.add_comment("Each feature is one kernel, and their weights are learned.")
    template.add_setting("features", values, is_enabled=False)
    if own_feature_names := set.intersection(*(set(dict(item.features)) for item in items)):
        values += [{"kind": "own", "name": name} for name in sorted(own_feature_names)]
        template.add_comment("Or, with your own features too:")
        template.add_setting("features", values, is_enabled=False)


def _choose_dataset_name(manifest_path: Path) -> str:
    """Return the stem of `manifest_path`, or its directory's name, if that can name a dataset."""
    name = manifest_path.stem
    if name.lower() == "manifest":
        name = manifest_path.resolve().parent.name
    is_valid = name.strip() and name.isprintable() and name not in ExperimentConfig.model_fields
    return name if is_valid else "data"


def _format_manifest_path(manifest_path: Path, output_path: Path) -> str:
    """Return `manifest_path` as `output_path` must give it: relative, if they share a directory."""
    path = manifest_path.parent.resolve() / manifest_path.name
    output_directory = output_path.parent.resolve()
    if path.parts[:2] == output_directory.parts[:2]:
        path = Path(os.path.relpath(path, output_directory))
    text = path.as_posix()
    if text[0] == "~" or text[0].isspace():
        text = f"./{text}"
    is_utf8 = text.encode(errors="replace").decode() == text
    if "\\" in text or min(text) < " " or text != text.strip() or not is_utf8:
        raise InputError(
            f"An experiment cannot name {text!r}, since it reads backslashes as slashes, drops "
            "spaces at the end, and takes only UTF-8 without control characters; rename that file "
            "or directory."
        )
    return text
