"""Results as tidy data frames, for `Results` and for the CSV files."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from fera_dist.output.results_json import (
    ExperimentRecord,
    GroupRecord,
    MetricRow,
    MetricTable,
    ResultsRecord,
    StudyRecord,
)
from fera_dist.output.results_reader import ResultsReader, get_dataset_splits, get_splits, is_study
from fera_dist.report.names import format_split_name
from fera_dist.tracks.face_batch import STATUSES

ALL_TARGETS = "All"  # the target of a summary; no AU has this name, and emotions are in lower case
DETECTION_COLUMNS = ("hits", "misses", "false_alarms", "correct_rejections")
_METRIC_KEY_COLUMNS = ("dataset", "split", "target", "measure")
_INTERVAL_DTYPES = {"value": "float", "low": "float", "high": "float", "no_interval_reason": "str"}

type MatrixCells = dict[tuple[str, str], MetricRow]  # by the titles of its row and column


def _flatten_summary[T](table: MetricTable[T]) -> dict[str, dict[str, T]]:
    """Return the entries of `table` by target, with its summary last under `ALL_TARGETS`."""
    return {**table["targets"], ALL_TARGETS: table["summary"]}


def build_metrics_frame(record: ResultsRecord) -> pd.DataFrame:
    """Return a row for each metric value of `record`, with its 95% confidence interval."""
    if is_study(record):
        return _build_interval_frame(record["table"], ["variant", "protocol"])
    rows = []
    for name, dataset in record["datasets"].items():
        for split in get_splits(dataset):
            metrics = dataset[split]
            intervals = _flatten_summary(metrics["intervals"])
            reasons = {}
            if "no_interval_reasons" in metrics:  # 0.2.0 recorded none
                reasons = _flatten_summary(metrics["no_interval_reasons"])
            for target, values in _flatten_summary(metrics).items():
                for metric, value in values.items():
                    keys = (dataset["protocol"], name, split, target, metric)
                    reason = reasons.get(target, {}).get(metric)
                    rows.append((*keys, value, *intervals[target][metric], reason))
    return _build_interval_frame(rows, ["protocol"])


def build_comparisons_frame(study: StudyRecord) -> pd.DataFrame:
    """Return a row for each paired difference of `study`, with its 95% confidence interval."""
    return _build_interval_frame(study["comparisons"], ["first", "second"])


def _build_interval_frame(rows: Sequence[Any], leading_columns: Sequence[str]) -> pd.DataFrame:
    """Return `rows` (tuples or mappings) under `leading_columns`, the metric and its interval."""
    columns = [*leading_columns, *_METRIC_KEY_COLUMNS, *_INTERVAL_DTYPES]
    frame = pd.DataFrame(rows, columns=columns).astype(_INTERVAL_DTYPES)
    return frame.assign(target=frame["target"].fillna(ALL_TARGETS))


def get_matrix_cells(study: StudyRecord, metric: str) -> MatrixCells:
    """Return the summaries of `metric` in `study`, by variant and evaluated dataset.

    Subjects who were also trained on get a separate column.
    """
    cells = {}
    for row in sorted(study["table"], key=lambda row: row["split"]):
        if row["target"] is not None or row["measure"] != metric or row["split"] == "overall":
            continue
        column_title = row["dataset"]
        if row["split"] == "person_specific":
            column_title = format_split_name(row["dataset"], row["split"])
        cells[row["variant"].removeprefix("train="), column_title] = row
    return cells


def get_matrix_titles(cells: MatrixCells) -> tuple[list[str], list[str]]:
    """Return the row titles and the column titles of `cells`, in order of appearance."""
    row_titles = dict.fromkeys(row_title for row_title, _ in cells)
    column_titles = dict.fromkeys(column_title for _, column_title in cells)
    return list(row_titles), list(column_titles)


def build_matrix_frame(study: StudyRecord, metric: str) -> pd.DataFrame:
    """Return `metric` by training dataset or variant (rows) and evaluated dataset (columns)."""
    cells = get_matrix_cells(study, metric)
    row_titles, column_titles = get_matrix_titles(cells)
    value_by_cell = {key: cell["value"] for key, cell in cells.items()}
    return pd.DataFrame(
        [[value_by_cell.get((row, column)) for column in column_titles] for row in row_titles],
        index=pd.Index(row_titles, name="trained on"),
        columns=pd.Index(column_titles, name="measured on"),
        dtype=float,
    )


def build_group_frame(record: ExperimentRecord, kind: Literal["subject", "fold"]) -> pd.DataFrame:
    """Return a row for each target of each subject or fold (`kind`), with a column per metric."""
    rows: list[dict[str, object]] = []
    for dataset_name, dataset in record["datasets"].items():
        trained_subjects = set(dataset["person_specific_subjects"])
        groups = dataset["subjects"] if kind == "subject" else dataset["folds"]
        for group_name, group in groups.items():
            keys = {"dataset": dataset_name, kind: group_name}
            if kind == "subject":
                is_trained = group_name in trained_subjects
                keys["split"] = "person_specific" if is_trained else "person_independent"
            rows += _build_group_rows(keys, group)
    frame = pd.DataFrame(rows)
    metrics = frame.columns[list(frame.columns).index("target") + 1 :]
    return frame.astype(dict.fromkeys(metrics, float))


def _build_group_rows(keys: dict[str, str], group: GroupRecord) -> Iterable[dict[str, object]]:
    counts = {"frames": group["frames"], "frames_lost": group["frames_lost"]}
    for target, values in _flatten_summary(group).items():
        yield {**keys, **counts, "target": target, **values}


def build_fits_frame(record: ExperimentRecord) -> pd.DataFrame:
    """Return a row for each fold and target, with the scalar fields of its fit."""
    frame = pd.DataFrame(
        {key: value for key, value in fit.items() if not isinstance(value, dict | list | tuple)}
        for fit in record["fits"]
    )
    return frame.drop(columns="sigmoid", errors="ignore")  # None, where it is not a pair


def build_weights_frame(record: ExperimentRecord) -> pd.DataFrame:
    """Return a row for each kernel of each fit, with its weight and its hyperparameters."""
    rows = []
    for fit in record["fits"]:
        for feature, weight in fit["weights"].items():
            settings = fit["settings"][feature]
            keys = {"fold": fit["fold"], "target": fit["target"], "feature": feature}
            scalars = {key: value for key, value in settings.items() if key != "planes"}
            rows.append({**keys, "weight": weight, **scalars, **settings.get("planes", {})})
    return pd.DataFrame(rows)


def build_confusion_frame(record: ExperimentRecord) -> pd.DataFrame:
    """Return clip counts by dataset and labelled emotion (rows) and predicted emotion (columns)."""
    targets = record["targets"]
    datasets = record["datasets"]
    return pd.DataFrame(
        np.concatenate([dataset["confusion"] for dataset in datasets.values()]),
        index=pd.MultiIndex.from_product([datasets, targets], names=["dataset", "labelled"]),
        columns=pd.Index([*targets, "No face"], name="predicted"),
    )


def build_detections_frame(reader: ResultsReader) -> pd.DataFrame:
    """Return the confusion matrix of each dataset, split and AU, as one row of frame counts."""
    record = reader.experiment
    frame_rows = []
    for dataset_name, split in get_dataset_splits(record):
        primary_rows = reader.get_primary_rows(dataset_name, split)
        for target in record["targets"]:
            rows, labels, _ = reader.get_labelled_scores(primary_rows, target)
            is_undetected = ~reader.get_predicted_values(rows, target)
            column_indices = 2 * (labels == 0) + is_undetected
            counts = np.bincount(column_indices, minlength=len(DETECTION_COLUMNS))
            frame_rows.append((dataset_name, split, target, *counts))
    return pd.DataFrame(frame_rows, columns=["dataset", "split", "target", *DETECTION_COLUMNS])


def build_unscored_frame(reader: ResultsReader) -> pd.DataFrame:
    """Return each dataset's number of frames whose labelled face has no score, by cause."""
    rows = []
    for name, dataset in reader.experiment["datasets"].items():
        counts = reader.predictions["status"].iloc[reader.get_primary_rows(name)].value_counts()
        causes = {status: int(counts.get(status, 0)) for status in STATUSES if status != "ok"}
        causes["other_face_only"] = dataset["frames_lost"] - sum(causes.values())
        totals = {"frames": dataset["frames"], "frames_lost": dataset["frames_lost"]}
        rows.append({"dataset": name, **totals, **causes})
    return pd.DataFrame(rows)


def build_stages_frame(record: ResultsRecord) -> pd.DataFrame:
    """Return a row for each stage, with its timings and its number of tasks."""
    return pd.DataFrame({"stage": label, **stage} for label, stage in record["stages"].items())
