"""Plots of results.json: metrics by subject and by variant, kernel weights, and heat maps."""

from collections.abc import Sequence
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fera_dist.output.results_json import ExperimentRecord, Split, StudyRecord
from fera_dist.output.results_reader import get_split_subjects
from fera_dist.report import frames
from fera_dist.report.canvas import (
    ACCENT_COLOUR,
    MUTED_COLOUR,
    PALETTE,
    TEXT_COLOUR,
    create_subplots,
    format_label,
    get_line_style,
    use_plot_style,
)
from fera_dist.report.metric_text import (
    METRIC_TITLES,
    PRIMARY_METRICS,
    PRIMARY_TARGET_METRICS,
    get_metric_titles,
    get_study_auc_scopes,
)
from fera_dist.report.names import format_split_name, get_variant_titles
from fera_dist.training.folds import FINAL_FOLD

MAX_SUBJECTS_PER_ROW = 40
MAX_ROWS = 30  # targets or variants
MAX_SPLITS = 3  # pairs of a dataset and a split that are plotted
_MAX_ANNOTATED_CELLS = 200  # a larger heat map shows no numbers
_HATCHES = ("", "//", "..", "xx", "oo")


def get_subject_values(
    record: ExperimentRecord, dataset_name: str, split: Split
) -> dict[str, np.ndarray]:
    """Return each target's sorted primary metric, of the subjects for whom it is defined."""
    subjects = get_split_subjects(record["datasets"][dataset_name], split).values()
    metric = PRIMARY_TARGET_METRICS[record["task"]]
    values_by_target = {}
    for target in record["targets"][:MAX_ROWS]:
        values = np.array([subject["targets"][target][metric] for subject in subjects], float)
        defined_values = np.sort(values[~np.isnan(values)])
        if len(defined_values):
            values_by_target[target] = defined_values
    return values_by_target


@use_plot_style()
def plot_subjects(record: ExperimentRecord, dataset_name: str, split: Split) -> Figure:
    """Plot a dot for each subject and target; of many, evenly spaced ranks with both extremes."""
    values_by_target = get_subject_values(record, dataset_name, split)
    metric = PRIMARY_TARGET_METRICS[record["task"]]
    split_values = record["datasets"][dataset_name][split]["targets"]
    figure, (axes,) = create_subplots(row_height=1.1 + 0.3 * len(values_by_target))
    row_labels = []
    for y, (target, values) in enumerate(values_by_target.items()):
        dot_count = min(len(values), MAX_SUBJECTS_PER_ROW)
        ranks = np.linspace(0, len(values) - 1, dot_count).round().astype(int)
        jittered_y = y + 0.14 * (np.arange(dot_count) % 3 - 1)
        axes.plot(values[ranks], jittered_y, "o", color=ACCENT_COLOUR, alpha=0.55, mew=0, ms=5.5)
        if (split_value := split_values[target][metric]) is not None:
            axes.plot(split_value, y, "|", color=TEXT_COLOUR, ms=17, mew=1.8)
        row_labels.append(f"{format_label(target, 20)} (n={len(values):,})")
    chance = 0.5 if metric == "2afc" else 0
    axes.axvline(chance, color=MUTED_COLOUR, linestyle=":", linewidth=1)
    _label_rows(axes, row_labels)
    axes.set_title(format_label(format_split_name(dataset_name, split), 70), fontweight="bold")
    axes.set(xlabel=f"{METRIC_TITLES[metric]} of each subject", xlim=(None, 1.01))
    return figure


@use_plot_style()
def plot_weights(record: ExperimentRecord) -> Figure:
    """Plot each target's kernel weights: the mean over the folds, or else the final fit's."""
    weights = _average_weights(record).loc[record["targets"][:MAX_ROWS], record["features"]]
    height = max(0.8 + 0.27 * len(weights), 0.2 * min(weights.shape[1], 8))
    figure, (axes,) = create_subplots(row_height=height)
    left_edges = weights.cumsum(axis=1) - weights
    legend_handles = []
    for index, feature in enumerate(weights):
        rectangles = axes.barh(
            range(len(weights)),
            weights[feature],
            height=0.7,
            left=left_edges[feature],
            color=get_line_style(index)["color"],
            hatch=_HATCHES[index // len(PALETTE) % len(_HATCHES)],
            edgecolor="white",
            alpha=0.8,
        )
        legend_handles.append(rectangles[0])
    _label_rows(axes, [format_label(target, 20) for target in weights.index])
    axes.set(xlabel="Kernel weight", xlim=(0, 1))
    legend_labels = [format_label(feature, 16) for feature in weights]
    column_count = ceil(len(legend_handles) / 8)
    figure.legend(legend_handles, legend_labels, loc="outside right upper", ncols=column_count)
    return figure


def _average_weights(record: ExperimentRecord) -> pd.DataFrame:
    """Return the mean weights of the evaluated fits, by target (rows) and feature (columns)."""
    frame = frames.build_weights_frame(record)
    is_fold_fit = frame["fold"] != FINAL_FOLD
    if is_fold_fit.any():
        frame = frame[is_fold_fit]
    return frame.pivot_table(values="weight", index="target", columns="feature", aggfunc="mean")


@use_plot_style()
def plot_study(study: StudyRecord) -> Figure:
    """Plot the primary metric of the first variants and datasets, with confidence intervals."""
    metric = PRIMARY_METRICS[study["task"]]
    frame = frames.build_metrics_frame(study).dropna(subset="value")
    is_summary = (frame["target"] == frames.ALL_TARGETS) & (frame["measure"] == metric)
    frame = frame[is_summary & (frame["split"] != "overall")].sort_values("split", kind="stable")
    groups = list(frame.groupby(["dataset", "split"], sort=False))[:MAX_SPLITS]
    titles = get_variant_titles(study["variants"][:MAX_ROWS])
    axes_count = max(len(groups), 1)
    figure, all_axes = create_subplots(axes_count, axes_count, row_height=1.2 + 0.26 * len(titles))
    y = range(len(titles))
    for axes, ((dataset_name, split), rows) in zip(all_axes, groups, strict=False):
        rows = rows.drop_duplicates("variant").set_index("variant").reindex(list(titles))
        axes.hlines(y, rows["low"], rows["high"], color=ACCENT_COLOUR, alpha=0.5, lw=2.5)
        axes.plot(rows["value"], y, "o", color=ACCENT_COLOUR, markersize=5.5)
        is_first = axes is all_axes[0]
        _label_rows(
            axes, [format_label(title, 44) if is_first else "" for title in titles.values()]
        )
        scopes = get_study_auc_scopes(study, str(dataset_name))
        (metric_title,) = get_metric_titles([metric], scopes)
        axes.set_title(f"{format_label(dataset_name, 20)}\n{str(split).replace('_', '-')}")
        axes.set_xlabel(metric_title)
        axes.locator_params(axis="x", nbins=9 // len(groups) + 1)
    # On separate scales, a small difference would look as large as a great one.
    limits = [limit for axes in all_axes for limit in axes.get_xlim()]
    for axes in all_axes:
        axes.set_xlim(min(limits), max(limits))
    return figure


@use_plot_style()
def plot_heatmap(values: pd.DataFrame, shades: pd.DataFrame, decimals: int) -> Figure:
    """Plot `values`, with `decimals` digits, on cells coloured by `shades` from 0 to 1."""
    row_count, column_count = values.shape
    figure, (axes,) = create_subplots(row_height=1.6 + 0.45 * min(row_count, 20))
    figure.set_figwidth(2.5 + 0.75 * min(column_count, 14))
    shade_array = shades.to_numpy(float)
    axes.imshow(shade_array, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (y, x), value in np.ndenumerate(values.to_numpy(float)):
        if values.size <= _MAX_ANNOTATED_CELLS and not np.isnan(value):
            colour = "white" if shade_array[y, x] > 0.6 else TEXT_COLOUR
            axes.text(x, y, f"{value:.{decimals}f}", ha="center", va="center", color=colour)
    axes.set_xticks(range(column_count), map(format_label, values.columns), rotation=30, ha="right")
    axes.set_yticks(range(row_count), map(format_label, values.index))
    axes.set_xlabel(str(values.columns.name).capitalize())
    axes.set_ylabel(str(values.index.name).capitalize())
    axes.spines[:].set_visible(False)
    return figure


def _label_rows(axes: Axes, labels: Sequence[str]) -> None:
    """Make the y axis of `axes` a list of `labels`, from the top down."""
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(max(len(labels), 1) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
