"""Tables of counts: labels, confusion matrices, unscored frames and tasks."""

from collections.abc import Iterator

from fera_dist.output.results_json import ExperimentRecord, ResultsRecord
from fera_dist.output.results_reader import (
    ResultsReader,
    get_dataset_splits,
    get_splits,
    has_labels,
)
from fera_dist.report.experiment_tables import make_metric_cells
from fera_dist.report.frames import DETECTION_COLUMNS, build_detections_frame, build_unscored_frame
from fera_dist.report.names import format_split_title
from fera_dist.report.table import Cell, Table, make_count_cell


def make_label_count_tables(record: ExperimentRecord) -> Iterator[Table]:
    """Yield each labelled dataset's numbers of coded, positive and unscored frames, by target."""
    header = ["", "Coded", "Positive", "Prevalence", "Coded, no face"]
    for name, dataset in record["datasets"].items():
        if not has_labels(dataset):
            continue
        rows = []
        for target, counts in dataset["counts"].items():
            prevalence = f"{counts['positives'] / counts['coded']:.1%}" if counts["coded"] else ""
            cells = [
                make_count_cell(counts["coded"]),
                make_count_cell(counts["positives"]),
                Cell(prevalence),
                make_count_cell(counts["lost"]),
            ]
            rows.append((target, cells))
        yield Table(f"{name}, frames", header, rows)


def make_confusion_tables(record: ExperimentRecord) -> Iterator[Table]:
    """Yield the confusion matrix of the emotions of each labelled dataset."""
    header = ["Labelled", *record["targets"], "No face"]
    caption = "Clips by label (rows) and prediction (columns), shaded by the fraction of the row."
    for name, dataset in record["datasets"].items():
        if "confusion" not in dataset or not has_labels(dataset):
            continue
        rows = []
        for row_index, counts in enumerate(dataset["confusion"]):
            row_total = max(sum(counts), 1)
            cells = [
                Cell(f"{count:,}", shade=count / row_total, is_bold=column_index == row_index)
                for column_index, count in enumerate(counts)
            ]
            rows.append((record["targets"][row_index], cells))
        yield Table(format_split_title(name, get_splits(dataset)[-1]), header, rows, caption)


def make_detection_tables(reader: ResultsReader) -> Iterator[Table]:
    """Yield each AU's confusion counts, precision and recall, for each dataset and split."""
    record = reader.experiment
    detections = build_detections_frame(reader)
    header = ["", *map(_format_column_title, DETECTION_COLUMNS), "Precision", "Recall"]
    for name, split in get_dataset_splits(record):
        in_split = (detections["dataset"] == name) & (detections["split"] == split)
        split_counts = detections[in_split][["target", *DETECTION_COLUMNS]]
        values = record["datasets"][name][split]
        rows = []
        for target, *counts in split_counts.itertuples(index=False):
            rate_cells = make_metric_cells(values, target, ("precision", "recall"))
            rows.append((target, [*map(make_count_cell, counts), *rate_cells]))
        caption = "Coded frames with a usable face."
        yield Table(format_split_title(name, split), header, rows, caption)


def make_unscored_table(reader: ResultsReader) -> Table:
    """Return each dataset's number of frames without a score, by the causes that occur."""
    frame = build_unscored_frame(reader).set_index("dataset")
    causes = [
        cause for cause in frame.columns.drop(["frames", "frames_lost"]) if frame[cause].any()
    ]
    rows = []
    for name, counts in frame.iterrows():
        cells = [
            make_count_cell(counts["frames"]),
            make_count_cell(counts["frames_lost"]),
            Cell(f"{counts['frames_lost'] / counts['frames']:.1%}"),
            *(make_count_cell(counts[cause]) for cause in causes),
        ]
        rows.append((str(name), cells))
    header = ["", "Frames", "Unscored", "Fraction unscored", *map(_format_column_title, causes)]
    return Table("Unscored frames, by cause", header, rows)


def make_stage_table(record: ResultsRecord) -> Table:
    """Return the wall-clock time and the number of tasks of each stage that ran any."""
    stages = {label: stage for label, stage in record["stages"].items() if stage["tasks"]}
    total_seconds = sum(stage["seconds"] for stage in stages.values())
    total_tasks = sum(stage["tasks"] for stage in stages.values())
    rows = []
    for label, stage in stages.items():
        time_cell = Cell(f"{stage['seconds']:,.1f}", shade=stage["seconds"] / (total_seconds or 1))
        rows.append((label, [time_cell, make_count_cell(stage["tasks"])]))
    rows.append(("Total", [Cell(f"{total_seconds:,.1f}"), make_count_cell(total_tasks)]))
    return Table("Stages", ["", "Seconds", "Tasks"], rows, has_summary_row=True)


def _format_column_title(column: str) -> str:
    return column.replace("_", " ").capitalize()
