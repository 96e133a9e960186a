"""The results of a finished run, as tables and plots."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import pandas as pd

from fera_dist.errors import InputError, format_unknown_name
from fera_dist.output.results_json import Split
from fera_dist.output.results_reader import ResultsReader, get_dataset_splits, get_splits
from fera_dist.paths import expand_home
from fera_dist.report import frames
from fera_dist.report.metric_text import PRIMARY_METRICS
from fera_dist.report.text import format_summary

if TYPE_CHECKING:  # matplotlib is slow to import, so each plot method imports its own module
    from matplotlib.figure import Figure

_MAX_SUGGESTED_PATHS = 10_000  # that are compared with an unknown path


class Results:
    """The results of an experiment or a study. docs/results.md defines every column.

    `fera_dist.run` returns one, and `Results.load(folder)` reads what `fera run` wrote. In the
    tables, the target "All" stands for the mean over targets, or for a metric of them all.
    """

    def __init__(self, folder: str | Path) -> None:
        self._reader = ResultsReader(expand_home(folder).absolute())

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read `folder`, the output directory of a finished experiment or study."""
        return cls(folder)

    @property
    def folder(self) -> Path:
        """The output directory."""
        return self._reader.path

    @property
    def record(self) -> dict[str, Any]:
        """The content of results.json."""
        return cast(dict[str, Any], self._reader.record)

    @property
    def notes(self) -> list[str]:
        """What a reader must know to interpret the metrics."""
        return list(self._reader.record["notes"])

    @property
    def model(self) -> Path:
        """The directory of the model that was fitted on all training subjects, for `predict`."""
        return self._get_path(
            "model", "studies and the demo keep none; run one experiment by itself"
        )

    @property
    def report(self) -> Path:
        """The path of report.html."""
        return self._get_path("report.html", "a study has one report for all its variants")

    @property
    def figures(self) -> pd.DataFrame:
        """Every metric with its 95% confidence interval, by dataset, split, target and variant."""
        return frames.build_metrics_frame(self._reader.record)

    @property
    def subjects(self) -> pd.DataFrame:
        """A row for each subject and target, with a column for each metric."""
        return frames.build_group_frame(self._reader.experiment, "subject")

    @property
    def folds(self) -> pd.DataFrame:
        """A row for each fold and target, with a column for each metric."""
        return frames.build_group_frame(self._reader.experiment, "fold")

    @property
    def fits(self) -> pd.DataFrame:
        """Each fold's and target's C, threshold, smoothing, sample counts and duality gap."""
        return frames.build_fits_frame(self._reader.experiment)

    @property
    def weights(self) -> pd.DataFrame:
        """Each fit's kernel weights, with the kernel hyperparameters and selected fractions."""
        return frames.build_weights_frame(self._reader.experiment)

    @property
    def predictions(self) -> pd.DataFrame:
        """The out-of-fold and test rows of predictions.csv."""
        return self._reader.predictions.copy()

    @property
    def labels(self) -> pd.DataFrame:
        """The labels that were evaluated, row for row with `predictions`."""
        return self._reader.labels.copy()

    @property
    def confusion(self) -> pd.DataFrame:
        """Clip counts by dataset and labelled emotion (rows) and predicted emotion (columns)."""
        self._require_task("emotion", "A confusion matrix")
        return frames.build_confusion_frame(self._reader.experiment)

    @property
    def detections(self) -> pd.DataFrame:
        """Each AU's hits, misses, false alarms and correct rejections, in frames."""
        self._require_task("au", "Counting detections")
        return frames.build_detections_frame(self._reader)

    @property
    def losses(self) -> pd.DataFrame:
        """Each dataset's number of frames without a usable face, by cause."""
        return frames.build_unscored_frame(self._reader)

    @property
    def stages(self) -> pd.DataFrame:
        """The seconds and the number of tasks of each stage."""
        return frames.build_stages_frame(self._reader.record)

    @property
    def comparisons(self) -> pd.DataFrame:
        """A study's paired differences: the second variant minus the first."""
        return frames.build_comparisons_frame(self._reader.study)

    @property
    def variants(self) -> dict[str, Self]:
        """The results of each of a study's experiments, by name."""
        self._reader.validate_unchanged()
        return {
            variant["name"]: type(self)(self.folder / variant["folder"])
            for variant in self._reader.study["variants"]
        }

    def matrix(self, measure: str | None = None) -> pd.DataFrame:
        """Return a study's metric `measure` by training dataset (or variant) and evaluated dataset.

        The default is the task's primary metric: "2afc", "icc" or "accuracy".
        """
        study = self._reader.study
        metrics = dict.fromkeys(row["measure"] for row in study["table"])
        if measure is not None and measure not in metrics:
            raise InputError(format_unknown_name("measure", measure, metrics))
        return frames.build_matrix_frame(study, measure or PRIMARY_METRICS[study["task"]])

    def plot_curves(
        self, dataset: str | None = None, split: str | None = None, pooled: bool = False
    ) -> Figure:
        """Plot ROC and precision-recall curves; for intensity, the estimates by coded level.

        `dataset` and `split` default to the first labelled dataset and its first split. The curves
        are means over the folds, like "2afc"; with `pooled`, they match "2afc_pooled".
        """
        from fera_dist.report.curves import plot_curves, plot_intensities

        dataset, split = self._resolve_split(dataset, split)
        if self._reader.record["task"] == "intensity":
            return plot_intensities(self._reader, dataset, split)
        return plot_curves(self._reader, dataset, split, pooled)

    def plot_subjects(self, dataset: str | None = None, split: str | None = None) -> Figure:
        """Plot each subject's ROC AUC or ICC by target, beside that of `split` of `dataset`."""
        from fera_dist.report.plots import plot_subjects

        dataset, split = self._resolve_split(dataset, split)
        return plot_subjects(self._reader.experiment, dataset, split)

    def plot_weights(self) -> Figure:
        """Plot each target's kernel weights, as the mean over the folds."""
        from fera_dist.report.plots import plot_weights

        return plot_weights(self._reader.experiment)

    def plot_timelines(self, target: str | None = None, path: str | None = None) -> Figure:
        """Plot scores against labels over time, for `target` or else for all targets.

        The clip is the one at `path`, or else each target's clip of median error.
        """
        from fera_dist.report import timelines

        targets = self._reader.experiment["targets"]
        if target is not None:
            if target not in targets:
                raise InputError(format_unknown_name("target", target, targets))
            targets = [target]
        if path is None:
            excerpts = timelines.select_median_excerpts(self._reader, targets)
        else:
            paths = self._reader.predictions["path"].cat.categories
            if path not in paths:
                raise InputError(format_unknown_name("path", path, paths[:_MAX_SUGGESTED_PATHS]))
            excerpts = timelines.select_clip_excerpts(self._reader, targets, path)
        if not excerpts:
            raise InputError("No evaluated clip shows the target; photos have no timeline.")
        return timelines.plot_timelines(self._reader, excerpts)

    def plot_confusion(self, dataset: str | None = None) -> Figure:
        """Plot the confusion matrix of `dataset`, shaded by each cell's fraction of its row."""
        from fera_dist.report.plots import plot_heatmap

        confusion = self.confusion
        dataset, _ = self._resolve_split(dataset, None)
        counts = confusion.xs(dataset)
        assert isinstance(counts, pd.DataFrame)
        return plot_heatmap(counts, counts.div(counts.sum(axis=1), axis=0), decimals=0)

    def plot_study(self) -> Figure:
        """Plot each variant's primary metric with its confidence interval."""
        from fera_dist.report.plots import plot_study

        return plot_study(self._reader.study)

    def plot_matrix(self, measure: str | None = None) -> Figure:
        """Plot `matrix(measure)` as a heat map that is white at chance."""
        from fera_dist.report.plots import plot_heatmap

        values = self.matrix(measure)
        is_auc = (measure or PRIMARY_METRICS[self._reader.record["task"]]).startswith("2afc")
        return plot_heatmap(values, 2 * values - 1 if is_auc else values, decimals=3)

    def __repr__(self) -> str:
        return format_summary(self._reader.record)

    def _repr_html_(self) -> str:
        from fera_dist.report.page import render_notebook_html

        return render_notebook_html(self._reader.record)

    def _require_task(self, task: str, operation: str) -> None:
        """Raise InputError, naming `operation`, unless these are results of `task`."""
        actual_task = self._reader.record["task"]
        if actual_task != task:
            raise InputError(f'{operation} needs task = "{task}", and this is "{actual_task}".')

    def _get_path(self, name: str, hint: str) -> Path:
        """Return the path of `name` in the output directory, or raise InputError with `hint`."""
        self._reader.validate_unchanged()
        path = self.folder / name
        if not path.exists():
            raise InputError(f"{self.folder} holds no {name}: {hint}.")
        return path

    def _resolve_split(self, dataset: str | None, split: str | None) -> tuple[str, Split]:
        """Validate `dataset` and `split`, which default to the first labelled dataset and split."""
        record = self._reader.experiment
        datasets = record["datasets"]
        if dataset is None:
            dataset_splits = get_dataset_splits(record)
            dataset = dataset_splits[0][0] if dataset_splits else next(iter(datasets))
        if dataset not in datasets:
            raise InputError(format_unknown_name("dataset", dataset, datasets))
        splits: list[Split] = [*get_splits(datasets[dataset]), "overall"]
        if split is None:
            return dataset, splits[0]
        if split not in splits:
            raise InputError(format_unknown_name(f"split of {dataset}", split, splits))
        return dataset, cast(Split, split)
