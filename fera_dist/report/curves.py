"""Plots of scores against labels over all frames: ROC, precision-recall and intensity."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from fera_dist.evaluation.metric_tables import POOLED_AUC
from fera_dist.output.results_json import Split
from fera_dist.output.results_reader import ResultsReader
from fera_dist.report.canvas import (
    GUIDE_COLOUR,
    MUTED_COLOUR,
    create_subplots,
    format_label,
    get_line_style,
    use_plot_style,
)
from fera_dist.report.metric_text import get_auc_scope, get_metric_titles
from fera_dist.report.names import format_split_name

CURVE_POINT_COUNT = 120  # along the length of each of the ROC and precision-recall curves
MAX_TARGETS = 28
_PLOT_HEIGHT_INCHES = 3.7


class Curve(NamedTuple):
    """The rates of a classifier at decreasing thresholds."""

    false_positive_rate: np.ndarray
    recall: np.ndarray
    precision: np.ndarray


def _compute_full_curve(is_positive: np.ndarray, scores: np.ndarray) -> Curve:
    """Return the rates at every distinct value of `scores`."""
    order = np.argsort(-scores)
    last_tie_indices = np.flatnonzero(np.r_[np.diff(scores[order]) != 0, True])
    detections = last_tie_indices + 1
    hits = is_positive[order].cumsum()[last_tie_indices]
    false_alarms = detections - hits
    return Curve(false_alarms / false_alarms[-1], hits / hits[-1], hits / detections)


def compute_curve(is_positive: np.ndarray, scores: np.ndarray) -> Curve:
    """Return the exact rates at thresholds that are evenly spaced along both curves.

    Tied `scores` cross a threshold together.

    >>> compute_curve(np.array([True, False, True]), np.array([3.0, 2.0, 2.0])).recall.tolist()
    [0.5, 1.0]
    """
    full_curve = _compute_full_curve(is_positive, scores)
    sampled_indices = []
    for other_rate in (full_curve.false_positive_rate, full_curve.precision):
        arc_length = full_curve.recall + np.r_[0, np.abs(np.diff(other_rate)).cumsum()]
        positions = np.linspace(arc_length[0], arc_length[-1], CURVE_POINT_COUNT)
        sampled_indices.append(np.searchsorted(arc_length, positions))
    indices = np.union1d(np.concatenate(sampled_indices), [len(full_curve.recall) - 1])
    return Curve(*(rates[indices] for rates in full_curve))


def average_curves(
    is_positive: np.ndarray, scores: np.ndarray, folds: Sequence[np.ndarray]
) -> Curve:
    """Return the mean of the curves of `folds`, which are row indices, at each recall.

    The area under the mean ROC curve is the mean of the folds' areas.
    """
    if len(folds) == 1:
        return compute_curve(is_positive[folds[0]], scores[folds[0]])
    recall = (np.arange(2 * CURVE_POINT_COUNT) + 0.5) / (2 * CURVE_POINT_COUNT)
    fold_rates = []
    for rows in folds:
        curve = _compute_full_curve(is_positive[rows], scores[rows])
        false_positive_rate = np.interp(
            recall, np.r_[0, curve.recall], np.r_[0, curve.false_positive_rate]
        )
        prevalence = is_positive[rows].mean()
        hit_fraction = recall * prevalence
        precision = hit_fraction / (hit_fraction + false_positive_rate * (1 - prevalence))
        fold_rates.append((false_positive_rate, precision))
    mean_false_positive_rate, mean_precision = np.mean(fold_rates, axis=0)
    return Curve(mean_false_positive_rate, recall, mean_precision)


def _split_folds(is_positive: np.ndarray, fold_codes: np.ndarray) -> list[np.ndarray]:
    """Return the row indices of each fold that has both classes."""
    folds = (np.flatnonzero(fold_codes == code) for code in np.unique(fold_codes))
    return [rows for rows in folds if 0 < is_positive[rows].sum() < len(rows)]


def _compute_operating_point(
    is_positive: np.ndarray, is_detected: np.ndarray, folds: Sequence[np.ndarray]
) -> tuple[float, float, float]:
    """Return the mean false positive rate, recall and precision of `folds`."""

    def average_fraction(event: np.ndarray, condition: np.ndarray) -> float:
        fractions = [event[rows][condition[rows]].mean() for rows in folds if condition[rows].any()]
        return float(np.mean(fractions)) if fractions else np.nan

    return (
        average_fraction(is_detected, ~is_positive),
        average_fraction(is_detected, is_positive),
        average_fraction(is_positive, is_detected),
    )


@use_plot_style()
def plot_curves(
    reader: ResultsReader, dataset_name: str, split: Split, pooled: bool = False
) -> Figure:
    """Plot ROC and precision-recall curves, with a dot at each tuned threshold's operating point.

    The curves are means over the folds, unless `pooled` is true or no fold has both classes.
    """
    record = reader.experiment
    scope = get_auc_scope(record["datasets"][dataset_name])
    values = record["datasets"][dataset_name][split]
    is_pooled = scope == "pooled" or pooled or values["summary"]["2afc"] is None
    metric = POOLED_AUC if is_pooled and scope != "pooled" else "2afc"
    fold_codes = reader.predictions["fold"].cat.codes.to_numpy()
    if is_pooled:
        fold_codes = np.zeros_like(fold_codes)
    primary_rows = reader.get_primary_rows(dataset_name, split)

    figure, (roc_axes, precision_axes) = create_subplots(2, 2, row_height=_PLOT_HEIGHT_INCHES)
    title = format_label(format_split_name(dataset_name, split), 70)
    figure.suptitle(title, x=0.01, ha="left", fontweight="bold")
    roc_axes.plot([0, 1], [0, 1], color=GUIDE_COLOUR, linewidth=1)
    lines = []
    legend_labels = []
    for index, target in enumerate(record["targets"][:MAX_TARGETS]):
        rows, labels, scores = reader.get_labelled_scores(primary_rows, target)
        is_positive = labels > 0
        folds = _split_folds(is_positive, fold_codes[rows])
        if not folds:
            continue
        style = get_line_style(index)
        curve = average_curves(is_positive, scores, folds)
        lines += roc_axes.plot(
            np.r_[0, curve.false_positive_rate, 1], np.r_[0, curve.recall, 1], **style
        )
        legend_labels.append(f"{format_label(target, 16)}  {values['targets'][target][metric]:.3f}")
        precision_axes.plot(curve.recall, curve.precision, **style)
        prevalence = np.mean([is_positive[fold_rows].mean() for fold_rows in folds])
        colour = style["color"]
        precision_axes.plot(1.03, prevalence, "<", color=colour, markersize=5, clip_on=False)
        if record["task"] == "au":
            false_positive_rate, recall, precision = _compute_operating_point(
                is_positive, reader.get_predicted_values(rows, target), folds
            )
            marker: dict[str, Any] = {"markersize": 6, "markeredgecolor": "white", "zorder": 3}
            roc_axes.plot(false_positive_rate, recall, "o", color=colour, **marker)
            precision_axes.plot(recall, precision, "o", color=colour, **marker)
    roc_axes.set(title="ROC", xlabel="False positive rate", ylabel="True positive rate")
    precision_axes.set(title="Precision and recall", xlabel="Recall", ylabel="Precision")
    for axes in (roc_axes, precision_axes):
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    if lines:
        (metric_title,) = get_metric_titles([metric], [scope])
        _add_legend(figure, lines, legend_labels, metric_title)
    else:
        roc_axes.text(0.5, 0.5, "No target has both classes", ha="center", color=MUTED_COLOUR)
    return figure


@use_plot_style()
def plot_intensities(reader: ResultsReader, dataset_name: str, split: Split) -> Figure:
    """Plot the median and quartiles of the estimated intensity at each coded level."""
    figure, (axes,) = create_subplots(row_height=_PLOT_HEIGHT_INCHES)
    primary_rows = reader.get_primary_rows(dataset_name, split)
    targets = reader.record["targets"][:MAX_TARGETS]
    lines = []
    legend_labels = []
    for index, target in enumerate(targets):
        rows, labels, _ = reader.get_labelled_scores(primary_rows, target)
        if not len(rows):
            continue
        estimates = reader.get_predicted_values(rows, target)
        coded_levels = labels.round()
        levels = np.unique(coded_levels)
        lower_quartiles, medians, upper_quartiles = np.transpose(
            [np.percentile(estimates[coded_levels == level], [25, 50, 75]) for level in levels]
        )
        x = levels + 0.4 * ((index + 0.5) / len(targets) - 0.5)  # offset, so that bars stay apart
        style = get_line_style(index)
        axes.vlines(
            x, lower_quartiles, upper_quartiles, color=style["color"], linewidth=3, alpha=0.35
        )
        lines += axes.plot(x, medians, marker="o", markersize=4, **style)
        legend_labels.append(format_label(target, 16))
    axes.plot([0, 5], [0, 5], color=GUIDE_COLOUR, linewidth=1, zorder=0)
    axes.set_title(format_label(format_split_name(dataset_name, split), 70), fontweight="bold")
    axes.set(xlabel="Coded intensity", ylabel="Estimated intensity", xticks=range(6))
    _add_legend(figure, lines, legend_labels)
    return figure


def _add_legend(
    figure: Figure, lines: Sequence[Artist], labels: Sequence[str], title: str | None = None
) -> None:
    column_count = 1 + len(lines) // 15
    figure.legend(lines, labels, loc="outside right center", ncols=column_count, title=title)
