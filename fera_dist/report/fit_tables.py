"""Tables of the fitted models: kernel weights, selected features and hyperparameters."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import numpy as np

from fera_dist.messages import format_list
from fera_dist.output.results_json import ExperimentRecord, FitRecord
from fera_dist.report.table import Cell, Table, make_value_cell
from fera_dist.training.folds import FINAL_FOLD

type _FitKey = Literal["C", "smoothing", "threshold", "rows", "support_vectors"]

_FIT_TITLES: dict[_FitKey, str] = {
    "C": "C",
    "smoothing": "Smoothing (s)",
    "threshold": "Threshold",
    "rows": "Training samples",
    "support_vectors": "Support vectors",
}
_HYPERPARAMETERS_BY_TASK: dict[str, tuple[_FitKey, ...]] = {
    "au": ("C", "smoothing", "threshold"),
    "intensity": ("C", "smoothing"),
    "emotion": ("C",),
}


def get_evaluated_fits(record: ExperimentRecord) -> list[FitRecord]:
    """Return the fits of the folds or, without folds, those on all training subjects."""
    fold_fits = [fit for fit in record["fits"] if fit["fold"] != FINAL_FOLD]
    return fold_fits or record["fits"]


def average_kernel_weights(fits: Sequence[FitRecord]) -> dict[str, float]:
    """Return the mean kernel weights and selected fractions of `fits`, by column title."""
    columns: dict[str, list[float | None]] = defaultdict(list)
    for fit in fits:
        for feature, weight in fit["weights"].items():
            settings = fit["settings"][feature]
            if len(fit["weights"]) > 1:
                columns[feature].append(weight)
            if "selected" in settings:
                columns[f"{feature} selected"].append(settings["selected"])
            for plane, fraction in settings.get("planes", {}).items():
                columns[f"{feature} {plane}"].append(fraction)
    return {title: float(np.array(values, float).mean()) for title, values in columns.items()}


def make_weight_tables(
    title: str, weights_by_row: Mapping[str, Mapping[str, float]]
) -> Iterator[Table]:
    """Yield a table of `weights_by_row`, from `average_kernel_weights`, unless all are empty."""
    columns = dict.fromkeys(column for weights in weights_by_row.values() for column in weights)
    if not columns:
        return
    rows = []
    for name, weights in weights_by_row.items():
        cells = [
            make_value_cell(weights[column]) if column in weights else Cell("")
            for column in columns
        ]
        rows.append((name, cells))
    caption = ""
    if any(column.endswith(" selected") for column in columns):
        caption = (
            "“Selected” is the fraction of a feature's columns that feature selection kept; "
            "XY, XT and YT are the fractions of those in each plane."
        )
    yield Table(title, ["", *columns], rows, caption)


def make_target_weight_tables(record: ExperimentRecord) -> Iterator[Table]:
    """Yield the mean kernel weights of each target of `record`, if there are any to compare."""
    fits = get_evaluated_fits(record)
    weights_by_target = {
        target: average_kernel_weights([fit for fit in fits if fit["target"] == target])
        for target in record["targets"]
    }
    title = "The final fit" if fits[0]["fold"] == FINAL_FOLD else "Mean over the folds"
    yield from make_weight_tables(title, weights_by_target)


def make_hyperparameter_table(record: ExperimentRecord) -> Table:
    """Return the range over folds of each target's hyperparameters and sample counts."""
    fits = get_evaluated_fits(record)
    keys: list[_FitKey] = [*_HYPERPARAMETERS_BY_TASK[record["task"]], "rows", "support_vectors"]
    rows = []
    for target in record["targets"]:
        target_fits = [fit for fit in fits if fit["target"] == target]
        rows.append((target, [_make_range_cell([fit[key] for fit in target_fits]) for key in keys]))
    caption = "Ranges over the folds." if len(fits) > len(record["targets"]) else ""
    return Table("Hyperparameters", ["", *(_FIT_TITLES[key] for key in keys)], rows, caption)


def _make_range_cell(values: Sequence[float]) -> Cell:
    """Format the minimum and maximum of `values`, or one number if they look the same."""
    limits = dict.fromkeys([_format_number(min(values)), _format_number(max(values))])
    return Cell(format_list(limits, "to"))


def _format_number(value: float) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.4g}" if value == round(value, 2) else f"{value:.2f}"
