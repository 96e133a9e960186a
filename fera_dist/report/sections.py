"""The sections of report.html: their order, introductions, plots and tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fera_dist.output.results_json import ExperimentRecord, StudyRecord
from fera_dist.output.results_reader import ResultsReader, get_dataset_splits, is_study
from fera_dist.report import (
    count_tables,
    curves,
    experiment_tables,
    fit_tables,
    plots,
    study_tables,
    timelines,
)
from fera_dist.report.canvas import render_svg
from fera_dist.report.metric_text import (
    CHANCE_DESCRIPTIONS,
    METRIC_TITLES,
    PRIMARY_METRICS,
    PRIMARY_TARGET_METRICS,
    describe_intervals,
    get_auc_scope,
)
from fera_dist.report.names import format_split_name, get_variant_titles
from fera_dist.report.table import Table

_UNSCORED_INTRODUCTION = (
    "A frame without a usable face has no score. The main metrics leave it out; those “with "
    "unscored” count it as missed or wrong."
)


class RenderedPlot(NamedTuple):
    """A plot as `svg`, with `alt_text` for screen readers."""

    svg: bytes
    alt_text: str


@dataclass(frozen=True)
class Section:
    """One section of the report. `name` is its HTML anchor, and the stem of its LaTeX file."""

    name: str
    title: str
    introduction: str = ""
    plots: Sequence[RenderedPlot] = ()
    tables: Sequence[Table] = ()


def build_sections(reader: ResultsReader) -> list[Section]:
    """Return the sections for the results of `reader` that have a plot or a table."""
    if is_study(reader.record):
        sections = list(_build_study_sections(reader))
    else:
        sections = list(_build_experiment_sections(reader))
    introduction = "Wall-clock time of this run's tasks. Work cached in the store is not counted."
    stage_table = count_tables.make_stage_table(reader.record)
    sections.append(Section("stages", "Time", introduction, tables=[stage_table]))
    return [section for section in sections if section.plots or section.tables]


def _build_experiment_sections(reader: ResultsReader) -> Iterator[Section]:
    record = reader.experiment
    introduction = f"{describe_intervals(record)} {CHANCE_DESCRIPTIONS[record['task']]}"
    if record["task"] == "au":
        introduction += " “Majority” is the accuracy of always predicting the majority class."
    tables = list(experiment_tables.make_result_tables(record))
    yield Section("figures", "Results", introduction, tables=tables)
    tables = list(count_tables.make_confusion_tables(record))
    yield Section("confusion", "Confusion matrix", tables=tables)
    if record["task"] == "au":
        tables = list(count_tables.make_detection_tables(reader))
        yield Section("detections", "Confusion counts", tables=tables)
    yield _build_curves_section(reader)
    yield _build_subjects_section(record)
    yield _build_timelines_section(reader)
    yield _build_kernels_section(record)
    tables = [
        count_tables.make_unscored_table(reader),
        *experiment_tables.make_unscored_metric_tables(record),
        *count_tables.make_label_count_tables(record),
    ]
    yield Section("losses", "Tracking failures", _UNSCORED_INTRODUCTION, tables=tables)


def _build_curves_section(reader: ResultsReader) -> Section:
    record = reader.experiment
    is_intensity = record["task"] == "intensity"
    if is_intensity:
        title = "Estimates by level"
        introduction = "The median and quartiles of the estimates at each coded level."
    else:
        title = "Curves"
        introduction = (
            "Over frames. The legend gives the area under each ROC curve, which is the 2AFC of the "
            "same name above. Unless pooled, each curve and marker is the mean over the folds that "
            "have both classes. A triangle marks a target's prevalence, the precision of chance."
        )
    if record["task"] == "au":
        introduction += " A dot marks the operating point of the tuned thresholds."
    dataset_splits = get_dataset_splits(record)
    if len(dataset_splits) > plots.MAX_SPLITS or len(record["targets"]) > curves.MAX_TARGETS:
        introduction += (
            f" Only the first {plots.MAX_SPLITS} datasets and {curves.MAX_TARGETS} targets "
            "are drawn."
        )
    plot_split = curves.plot_intensities if is_intensity else curves.plot_curves
    rendered_plots = []
    for name, split in dataset_splits[: plots.MAX_SPLITS]:
        alt_text = f"{title}: {format_split_name(name, split)}"
        rendered_plots.append(RenderedPlot(render_svg(plot_split(reader, name, split)), alt_text))
        dataset = record["datasets"][name]
        has_auc = dataset[split]["summary"].get("2afc") is not None
        if get_auc_scope(dataset) == "subject" and has_auc:
            figure = curves.plot_curves(reader, name, split, pooled=True)
            rendered_plots.append(RenderedPlot(render_svg(figure), f"{alt_text}, pooled"))
    return Section("curves", title, introduction, rendered_plots)


def _build_subjects_section(record: ExperimentRecord) -> Section:
    metric_title = METRIC_TITLES[PRIMARY_TARGET_METRICS[record["task"]]]
    rendered_plots = []
    for name, split in get_dataset_splits(record)[: plots.MAX_SPLITS]:
        values_by_target = plots.get_subject_values(record, name, split)
        if any(len(values) > 1 for values in values_by_target.values()):
            svg = render_svg(plots.plot_subjects(record, name, split))
            alt_text = f"{metric_title}: {format_split_name(name, split)}"
            rendered_plots.append(RenderedPlot(svg, alt_text))
    introduction = ""
    if rendered_plots:
        introduction = (
            f"A dot is one of the n subjects for whom {metric_title} is defined (of more than "
            f"{plots.MAX_SUBJECTS_PER_ROW}, evenly spaced ranks). The bar is the whole dataset's "
            "value, as in the results above; the dotted line is chance."
        )
    tables = list(experiment_tables.make_group_tables(record))
    return Section("subjects", "Subjects", introduction, rendered_plots, tables)


def _build_timelines_section(reader: ResultsReader) -> Section:
    introduction = (
        "Each panel is the clip with the median error among those that show its target: a "
        f"typical one, not the best. At most {timelines.MAX_PANELS} panels of "
        f"{timelines.MAX_FRAMES} frames are drawn."
    )
    rendered_plots = []
    if excerpts := timelines.select_median_excerpts(reader, reader.record["targets"]):
        svg = render_svg(timelines.plot_timelines(reader, excerpts))
        rendered_plots.append(RenderedPlot(svg, "Scores over time"))
    return Section("timelines", "Timelines", introduction, rendered_plots)


def _build_kernels_section(record: ExperimentRecord) -> Section:
    introduction = ""
    rendered_plots = []
    if len(record["features"]) > 1:
        introduction = "The kernels have unit variance, and each target's weights sum to 1."
        svg = render_svg(plots.plot_weights(record))
        rendered_plots.append(RenderedPlot(svg, "Kernel weights"))
    tables = [
        *fit_tables.make_target_weight_tables(record),
        fit_tables.make_hyperparameter_table(record),
    ]
    return Section("kernels", "Kernels and hyperparameters", introduction, rendered_plots, tables)


def _build_study_sections(reader: ResultsReader) -> Iterator[Section]:
    study = reader.study
    tables = list(study_tables.make_matrix_tables(study))
    yield Section("matrix", "Cross-database matrix", describe_intervals(study), tables=tables)
    yield _build_variants_section(study)
    introduction = (
        "Both variants are evaluated on the same subjects, so these confidence intervals, and not "
        "the overlap of those above, say whether two differ. Bold marks an interval that excludes "
        "0. They are not corrected for multiple comparisons."
    )
    tables = list(study_tables.make_difference_tables(study))
    yield Section("comparisons", "Paired differences", introduction, tables=tables)
    tables = list(study_tables.make_target_tables(study, plots.MAX_ROWS))
    yield Section("targets", "Targets", tables=tables)
    yield _build_study_kernels_section(reader)
    first_variant = reader.open_variant(0)
    tables = [
        count_tables.make_unscored_table(first_variant),
        *count_tables.make_label_count_tables(first_variant.experiment),
    ]
    introduction = f"{_UNSCORED_INTRODUCTION} These are the first variant's."
    yield Section("losses", "Tracking failures", introduction, tables=tables)


def _build_variants_section(study: StudyRecord) -> Section:
    introduction = (
        f"{describe_intervals(study)} {CHANCE_DESCRIPTIONS[study['task']]} The result of the best "
        "of many variants is optimistically biased, because it is selected on these same subjects."
    )
    if len(study["variants"]) > plots.MAX_ROWS:
        introduction += f" The plot shows the first {plots.MAX_ROWS} variants."
    alt_text = f"{METRIC_TITLES[PRIMARY_METRICS[study['task']]]} by variant"
    plot = RenderedPlot(render_svg(plots.plot_study(study)), alt_text)
    tables = list(study_tables.make_variant_tables(study))
    return Section("figures", "Variants", introduction, [plot], tables)


def _build_study_kernels_section(reader: ResultsReader) -> Section:
    variants = reader.study["variants"]
    titles = get_variant_titles(variants)
    weights_by_variant = {}
    for index, variant in enumerate(variants[: plots.MAX_ROWS]):
        fits = fit_tables.get_evaluated_fits(reader.open_variant(index).experiment)
        if weights := fit_tables.average_kernel_weights(fits):
            weights_by_variant[titles[variant["name"]]] = weights
    introduction = ""
    if len(variants) > plots.MAX_ROWS:
        introduction = f"Only the first {plots.MAX_ROWS} variants are listed."
    tables = list(fit_tables.make_weight_tables("Mean over targets and folds", weights_by_variant))
    return Section("kernels", "Kernels", introduction, tables=tables)
