"""The tables of one experiment's metrics."""

from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from fera_dist.messages import format_count
from fera_dist.output.results_json import (
    DatasetRecord,
    ExperimentRecord,
    GroupRecord,
    MetricTable,
    Split,
    SplitRecord,
)
from fera_dist.output.results_reader import get_split_subjects, get_splits, has_labels
from fera_dist.report.metric_text import (
    METRIC_TITLES,
    PRIMARY_METRICS,
    TABLE_METRICS,
    add_pooled_auc,
    describe_auc,
    get_auc_scope,
    get_metric_titles,
    is_baseline_metric,
)
from fera_dist.report.names import format_split_title
from fera_dist.report.table import (
    Cell,
    Row,
    Table,
    join_sentences,
    make_count_cell,
    make_value_cell,
)

MAX_LISTED_GROUPS = 45  # a table of more subjects or folds is truncated
TRUNCATED_GROUP_COUNT = 12
_MAJORITY_METRIC = "commoner_class_accuracy"  # derived here; results.json does not hold it
_AU_UNSCORED_METRICS = ("f1_with_lost", "always_on_f1_with_lost", "accuracy_with_lost")

type _Metrics = MetricTable[float | None]


def make_metric_cells(values: _Metrics, target: str | None, metrics: Sequence[str]) -> list[Cell]:
    """Return a cell for each of `metrics` of `target`, which is None for the summary.

    The cells have confidence intervals if `values` is a `SplitRecord`.
    """
    split_record = cast(SplitRecord, values)
    target_values = _get_target_entries(values, target)
    intervals = _get_target_entries(split_record.get("intervals"), target)
    reasons = _get_target_entries(split_record.get("no_interval_reasons"), target)
    cells = []
    for metric in metrics:
        value = target_values[metric]
        if is_baseline_metric(metric):
            cells.append(make_value_cell(value))
        else:
            bounds = intervals.get(metric, ())
            cells.append(make_value_cell(value, bounds, no_interval_reason=reasons.get(metric)))
    return cells


def _get_target_entries[T](table: MetricTable[T] | None, target: str | None) -> dict[str, T]:
    if table is None:
        return {}
    return table["summary"] if target is None else table["targets"].get(target, {})


def _add_au_baselines(values: _Metrics) -> _Metrics:
    """Return AU `values` with the accuracy of always predicting the majority class.

    The mean of each baseline covers the same targets as the mean that it is compared with.
    Values of other tasks are returned unchanged.
    """
    if "f1" not in values["summary"]:
        return values
    targets = {}
    for target, target_values in values["targets"].items():
        always_on_f1 = target_values["always_on_f1"] or 0
        prevalence = always_on_f1 / (2 - always_on_f1)
        targets[target] = target_values | {_MAJORITY_METRIC: max(prevalence, 1 - prevalence)}
    summary = dict(values["summary"])
    for metric, baseline in (("f1", "always_on_f1"), ("accuracy", _MAJORITY_METRIC)):
        defined_baselines = []
        for target_values in targets.values():
            if target_values[metric] is None:
                target_values[baseline] = None
            if (value := target_values[baseline]) is not None:
                defined_baselines.append(value)
        summary[baseline] = float(np.mean(defined_baselines)) if defined_baselines else None
    return {**values, "targets": targets, "summary": summary}


def _get_table_metrics(task: str) -> Sequence[str]:
    if task == "au":
        return (*TABLE_METRICS[task], "accuracy", _MAJORITY_METRIC)
    return TABLE_METRICS[task]


def _make_target_rows(
    targets: Sequence[str], values: _Metrics, metrics: Sequence[str]
) -> list[Row]:
    """Return a row of `metrics` for each of `targets`, and their mean if there are several."""
    rows: list[Row] = [(target, make_metric_cells(values, target, metrics)) for target in targets]
    if len(targets) > 1:
        rows.append(("Mean", make_metric_cells(values, None, metrics)))
    return rows


def _iter_labelled_splits(record: ExperimentRecord) -> Iterator[tuple[str, Split, DatasetRecord]]:
    """Yield the name, split and record of every split of every labelled dataset."""
    for name, dataset in record["datasets"].items():
        if has_labels(dataset):
            for split in get_splits(dataset):
                yield name, split, dataset


def make_result_tables(record: ExperimentRecord) -> Iterator[Table]:
    """Yield the main metrics of each dataset and split of `record`."""
    for name, split, dataset in _iter_labelled_splits(record):
        title = format_split_title(name, split)
        if record["task"] == "emotion":
            yield from _make_emotion_tables(record, dataset, split, title)
        else:
            yield _make_au_table(record, dataset, split, title)


def _make_au_table(
    record: ExperimentRecord, dataset: DatasetRecord, split: Split, title: str
) -> Table:
    """Return the table of AU occurrence or intensity for `split` of `dataset`."""
    has_several_targets = len(record["targets"]) > 1
    scopes = [get_auc_scope(dataset)]
    metrics = add_pooled_auc(_get_table_metrics(record["task"]), scopes)
    sentences = [_describe_split(dataset, split)]
    if record["task"] == "au" and _count_unscored_frames(dataset, split):
        f1, always_on_f1, accuracy = make_metric_cells(dataset[split], None, _AU_UNSCORED_METRICS)
        f1_title = "mean F1" if has_several_targets else "F1"
        sentences.append(
            f"Counting those as missed or wrong: {f1_title} {f1.text} "
            f"(always-on {always_on_f1.text}), accuracy {accuracy.text}."
        )
    sentences.append(_describe_targets(record, dataset))
    header = ["", *get_metric_titles(metrics, scopes)]
    rows = _make_target_rows(record["targets"], _add_au_baselines(dataset[split]), metrics)
    return Table(title, header, rows, join_sentences(sentences), has_several_targets)


def _make_emotion_tables(
    record: ExperimentRecord, dataset: DatasetRecord, split: Split, title: str
) -> Iterator[Table]:
    """Yield the accuracy of `split` of `dataset`, and then its metrics by emotion."""
    values = dataset[split]
    scopes = [get_auc_scope(dataset)]
    clip_metrics = ("accuracy", "accuracy_with_lost", "commonest_class_accuracy")
    clip_cells = make_metric_cells(values, None, clip_metrics)
    target_metrics = add_pooled_auc(("recall", "2afc"), scopes)
    recall_title, *auc_titles = get_metric_titles(target_metrics, scopes)
    if dataset["frames"] == dataset["items"]:
        rows = [("Photos", clip_cells)]
    else:
        frame_metrics = ("frame_accuracy", "frame_accuracy_with_lost")
        frame_cells = make_metric_cells(values, None, frame_metrics)
        rows = [("Clips", clip_cells), ("Frames", [*frame_cells, Cell("")])]
        recall_title += " of clips"
        auc_titles = [f"{auc_title} of frames" for auc_title in auc_titles]
    yield Table(
        title, ["", *get_metric_titles(clip_metrics)], rows, _describe_split(dataset, split)
    )
    yield Table(
        f"{title}, by emotion",
        ["", recall_title, *auc_titles],
        _make_target_rows(record["targets"], values, target_metrics),
        _describe_targets(record, dataset),
        has_summary_row=True,
    )


def _count_unscored_frames(dataset: DatasetRecord, split: Split) -> int:
    return sum(subject["frames_lost"] for subject in get_split_subjects(dataset, split).values())


def _describe_split(dataset: DatasetRecord, split: Split) -> str:
    """Return a sentence with the protocol and the size of `split` of `dataset`."""
    subjects = get_split_subjects(dataset, split).values()
    frame_count = sum(subject["frames"] for subject in subjects)
    return (
        f"{dataset['protocol'].capitalize()}: {format_count(len(subjects), 'subject')}, "
        f"{format_count(frame_count, 'frame')}, "
        f"{_count_unscored_frames(dataset, split):,} without a usable face."
    )


def _describe_targets(record: ExperimentRecord, dataset: DatasetRecord) -> str:
    """Return a caption that defines the ROC AUC of `dataset` and names its rare targets."""
    sentences = []
    if record["task"] != "intensity":
        sentences.append(describe_auc([get_auc_scope(dataset)]))
    rare_targets = dataset.get("rare_targets", {}) | record.get("rare_training_targets", {})
    if rare_targets:
        sentences.append(f"Too rare to trust: {', '.join(rare_targets)}.")
    return join_sentences(sentences)


def make_unscored_metric_tables(record: ExperimentRecord) -> Iterator[Table]:
    """Yield each target's metrics when a frame without a score counts as missed or wrong."""
    if record["task"] == "intensity":
        return
    metrics = _AU_UNSCORED_METRICS if record["task"] == "au" else ("recall_with_lost",)
    header = ["", *get_metric_titles(metrics)]
    for name, split, dataset in _iter_labelled_splits(record):
        if any(counts["lost"] for counts in dataset["counts"].values()):
            rows = _make_target_rows(record["targets"], dataset[split], metrics)
            title = format_split_title(name, split)
            yield Table(title, header, rows, has_summary_row=len(rows) > 1)


def make_group_tables(record: ExperimentRecord) -> Iterator[Table]:
    """Yield the metrics by subject, and also by fold unless each fold is one subject."""
    for name, split, dataset in _iter_labelled_splits(record):
        if split != "overall":
            subjects = get_split_subjects(dataset, split)
            yield _make_group_table(record, format_split_title(name, split), "subject", subjects)
    for name, dataset in record["datasets"].items():
        if 1 < len(dataset["folds"]) < len(dataset["subjects"]) and has_labels(dataset):
            yield _make_group_table(record, f"{name}, by fold", "fold", dataset["folds"])


def _make_group_table(
    record: ExperimentRecord, title: str, kind: str, groups: Mapping[str, GroupRecord]
) -> Table:
    """Return a row for each of `groups`, whose `kind` is "subject" or "fold"."""
    metrics = _get_table_metrics(record["task"])
    names = list(groups)
    sentences = []
    if record["task"] != "emotion" and len(record["targets"]) > 1:
        sentences.append("Means over the targets.")
    if kind == "subject":
        sort_metric = _choose_sort_metric(record["task"], groups)
        sort_keys = [
            [group["summary"].get(metric) for group in groups.values()]
            for metric in ("accuracy", sort_metric)  # lexsort's last key is the primary one
        ]
        names = [names[i] for i in np.lexsort(np.array(sort_keys, float))]
        sentences.append(f"Sorted by “{METRIC_TITLES[sort_metric]}”, lowest first.")
    if len(names) > MAX_LISTED_GROUPS:
        names = names[:TRUNCATED_GROUP_COUNT]
        sentences.append(f"These are {len(names)} of {len(groups):,}; tables/{kind}s.csv has all.")
    rows = []
    for name in names:
        group = groups[name]
        count_cells = [make_count_cell(group["frames"]), make_count_cell(group["frames_lost"])]
        rows.append(
            (name, count_cells + make_metric_cells(_add_au_baselines(group), None, metrics))
        )
    header = [kind.capitalize(), "Frames", "No face", *get_metric_titles(metrics)]
    return Table(title, header, rows, join_sentences(sentences))


def _choose_sort_metric(task: str, subjects: Mapping[str, GroupRecord]) -> str:
    """Return the primary metric of `task`, or accuracy if most `subjects` have one AU class."""
    metric = PRIMARY_METRICS[task]
    undefined_count = sum(subject["summary"][metric] is None for subject in subjects.values())
    if task == "au" and 2 * undefined_count > len(subjects):  # as with one photo per subject
        return "accuracy"
    return metric
