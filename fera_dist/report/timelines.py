"""Plots of scores against labels over time, in a few clips that a fixed rule selects."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fera_dist.output.results_reader import ResultsReader
from fera_dist.report.canvas import (
    ACCENT_COLOUR,
    GUIDE_COLOUR,
    MUTED_COLOUR,
    TEXT_COLOUR,
    create_subplots,
    format_label,
    use_plot_style,
)
from fera_dist.report.names import get_file_name
from fera_dist.training.folds import FINAL_FOLD

MAX_PANELS = 8
MAX_FRAMES = 600
MAX_PANELS_OF_ONE_CLIP = 30
_FRAMES_BEFORE_ONSET = MAX_FRAMES // 6
_LABEL_COLOUR = "#f3d9a4"
_UNLABELLED_COLOUR = "#eceef1"


class Excerpt(NamedTuple):
    """The content of one panel: a `target`, and the indices of prediction `rows` of one clip."""

    target: str
    rows: np.ndarray


def select_clip_excerpts(reader: ResultsReader, targets: Sequence[str], path: str) -> list[Excerpt]:
    """Return the whole first clip of the file `path` for each of `targets`; none for a photo."""
    datasets = reader.experiment["datasets"]
    rows = np.concatenate([reader.get_primary_rows(name) for name in datasets])
    rows = rows[(reader.predictions["path"] == path).to_numpy()[rows]]
    item_indices = reader.item_indices[rows]
    rows = rows[item_indices == item_indices[:1]]
    if len(rows) < 2:
        return []
    return [Excerpt(target, rows) for target in targets[:MAX_PANELS_OF_ONE_CLIP]]


def select_median_excerpts(reader: ResultsReader, targets: Sequence[str]) -> list[Excerpt]:
    """Return, for each dataset and each of `targets`, an excerpt of the clip of median error.

    Photos have no timeline. Every target gets one panel before any gets a second.
    """
    item_indices = reader.item_indices
    is_clip = np.bincount(item_indices, reader.predictions["frame"].to_numpy() > 0) > 0
    excerpt_counts: Counter[str] = Counter()
    ranked_excerpts = []
    for dataset_name in reader.experiment["datasets"]:
        primary_rows = reader.get_primary_rows(dataset_name)
        clip_rows = primary_rows[is_clip[item_indices[primary_rows]]]
        for target in targets[:MAX_PANELS]:
            if excerpt := _select_median_excerpt(reader, clip_rows, target):
                ranked_excerpts.append((excerpt_counts[target], excerpt))
                excerpt_counts[target] += 1
    ranked_excerpts.sort(key=lambda pair: pair[0])
    return [excerpt for _, excerpt in ranked_excerpts[:MAX_PANELS]]


def _select_median_excerpt(
    reader: ResultsReader, clip_rows: np.ndarray, target: str
) -> Excerpt | None:
    """Return the frames around the first onset in the clip of median error among `clip_rows`.

    The candidates are the clips with both classes of `target`, or else those with a positive.
    """
    rows, labels, _ = reader.get_labelled_scores(clip_rows, target)
    is_positive = labels > 0
    if not is_positive.any():
        return None
    item_indices = reader.item_indices[rows]
    frame_counts = np.bincount(item_indices)
    positive_counts = np.bincount(item_indices, is_positive)
    candidates = np.flatnonzero((positive_counts > 0) & (positive_counts < frame_counts))
    if not len(candidates):
        candidates = np.flatnonzero(positive_counts)
    errors = np.abs(reader.get_predicted_values(rows, target) - labels)
    mean_errors = np.bincount(item_indices, errors)[candidates] / frame_counts[candidates]
    median_item = candidates[np.argsort(mean_errors, kind="stable")[len(candidates) // 2]]
    item_rows = clip_rows[reader.item_indices[clip_rows] == median_item]
    onset = np.searchsorted(item_rows, rows[(item_indices == median_item) & is_positive][0])
    start = max(0, min(onset - _FRAMES_BEFORE_ONSET, len(item_rows) - MAX_FRAMES))
    return Excerpt(target, item_rows[start : start + MAX_FRAMES])


@use_plot_style()
def plot_timelines(reader: ResultsReader, excerpts: Sequence[Excerpt]) -> Figure:
    """Plot a panel of scores and labels for each of `excerpts`, in two columns."""
    figure, all_axes = create_subplots(len(excerpts), min(2, len(excerpts)), row_height=1.75)
    figure.set_figheight(figure.get_figheight() + 0.5)  # for the legend
    for axes, excerpt in zip(all_axes, excerpts, strict=True):
        _draw_excerpt(axes, reader, excerpt)
    if len({axes.get_xlabel() for axes in all_axes}) == 1:
        for axes in all_axes[:-2]:
            axes.set_xlabel("")
    handles = _make_legend_handles(reader.record["task"])
    figure.legend(handles.values(), handles, loc="outside upper left", ncols=len(handles))
    return figure


def _make_legend_handles(task: str) -> dict[str, Artist]:
    score_line = Line2D([], [], color=ACCENT_COLOUR)
    handles: dict[str, Artist]
    if task == "au":
        handles = {
            "Score": score_line,
            "Threshold": Line2D([], [], color=TEXT_COLOUR, linestyle=":", linewidth=1),
            "Coded present": Patch(color=_LABEL_COLOUR),
        }
    elif task == "intensity":
        handles = {"Estimate": score_line, "Coded": Patch(color=_LABEL_COLOUR)}
    else:
        handles = {
            "Score of the named emotion": score_line,
            "Highest other score": Line2D([], [], color=MUTED_COLOUR, linewidth=0.9),
        }
    handles["Not coded, or no face"] = Patch(color=_UNLABELLED_COLOUR)
    return handles


def _draw_excerpt(axes: Axes, reader: ResultsReader, excerpt: Excerpt) -> None:
    record = reader.experiment
    task = record["task"]
    target = excerpt.target
    predictions = reader.predictions.iloc[excerpt.rows]
    first_row = predictions.iloc[0]
    frame_indices = predictions["frame"].to_numpy()
    # A frame that shows only another face has no row in the excerpt, and must leave a gap.
    all_frame_indices = np.arange(frame_indices[0], frame_indices[-1] + 1)
    x = np.interp(all_frame_indices, frame_indices, predictions["timestamp"])
    axes.set_xlabel("Seconds")
    if np.isnan(x).any():  # an image sequence without fps has no timestamps
        x = all_frame_indices.astype(float)
        axes.set_xlabel("Frame")

    def insert_gaps(values: object) -> np.ndarray:
        padded_values = np.full(len(x), np.nan)
        padded_values[frame_indices - frame_indices[0]] = values
        return padded_values

    labels = insert_gaps(reader.labels[f"{target}_label"].to_numpy()[excerpt.rows])
    _draw_spans(axes, x, np.isnan(labels), _UNLABELLED_COLOUR)
    if task == "intensity":
        axes.fill_between(x, labels, step="mid", color=_LABEL_COLOUR, linewidth=0)
        axes.set(ylim=(-0.15, 5.15), yticks=range(6))
    elif task == "au":
        _draw_spans(axes, x, labels > 0, _LABEL_COLOUR)
        is_test_dataset = first_row["dataset"] in record["settings"]["test"]
        fold = FINAL_FOLD if is_test_dataset else first_row["fold"]
        for fit in record["fits"]:
            if fit["fold"] == fold and fit["target"] == target:
                axes.axhline(fit["threshold"], color=TEXT_COLOUR, linestyle=":", linewidth=1)
    else:
        other_columns = [f"{other}_score" for other in record["targets"] if other != target]
        other_scores = insert_gaps(predictions[other_columns].max(axis=1))
        axes.plot(x, other_scores, color=MUTED_COLOUR, linewidth=0.9)
    column = f"{target}_r" if task == "intensity" else f"{target}_score"
    axes.plot(x, insert_gaps(predictions[column]), color=ACCENT_COLOUR)

    subject = first_row["subject"]
    source = f"{format_label(subject, 16)}, {format_label(get_file_name(first_row['path']), 20)}"
    if subject in record["datasets"][first_row["dataset"]]["person_specific_subjects"]:
        source += " (trained on)"
    axes.set_title(format_label(target, 12), fontweight="bold")
    axes.set_title(source, loc="right", size=8, color=MUTED_COLOUR)
    axes.margins(x=0)
    axes.locator_params(axis="x", nbins=6)
    axes.spines[:].set_color(GUIDE_COLOUR)


def _draw_spans(axes: Axes, x: np.ndarray, mask: np.ndarray, colour: str) -> None:
    """Shade the frames at `x` for which `mask` is true, up to halfway to their neighbours."""
    frame_edges = np.r_[x[0], (x[1:] + x[:-1]) / 2, x[-1]]
    span_edges = frame_edges[np.flatnonzero(np.diff(np.r_[False, mask, False]))].reshape(-1, 2)
    spans = [(start, stop - start) for start, stop in span_edges]
    axes.broken_barh(spans, (0, 1), color=colour, linewidth=0, transform=axes.get_xaxis_transform())
