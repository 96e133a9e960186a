"""The tables of a study."""

from collections import defaultdict
from collections.abc import Iterator

from fera_dist.evaluation.metric_tables import HEADLINE_METRICS, POOLED_AUC
from fera_dist.messages import format_list
from fera_dist.output.results_json import ComparisonRow, MetricRow, StudyRecord
from fera_dist.report.frames import MatrixCells, get_matrix_cells, get_matrix_titles
from fera_dist.report.metric_text import (
    PRIMARY_METRICS,
    PRIMARY_TARGET_METRICS,
    TABLE_METRICS,
    add_pooled_auc,
    describe_auc,
    get_auc_scope,
    get_metric_titles,
    get_study_auc_scopes,
    is_baseline_metric,
)
from fera_dist.report.names import format_split_title, get_variant_titles, strip_directories
from fera_dist.report.table import Cell, Table, join_sentences, make_value_cell

MAX_VARIANTS_FOR_ALL_PAIRS = 5  # of more variants, each is compared only with the first
# By task: a metric that counts unscored frames as errors, followed by any baseline for it.
_UNSCORED_METRICS = {
    "au": ("f1_with_lost", "always_on_f1_with_lost"),
    "emotion": ("accuracy_with_lost",),
}

type _DatasetSplit = tuple[str, str]
type _VariantRows = dict[tuple[str | None, str], MetricRow]  # by target and metric
type _PairRows = dict[tuple[str, str], dict[str, ComparisonRow]]  # by two variants, then metric


def _group_metric_rows(study: StudyRecord) -> dict[_DatasetSplit, dict[str, _VariantRows]]:
    """Return the rows of `study` that have a value, by dataset and split and then by variant."""
    groups: dict[_DatasetSplit, dict[str, _VariantRows]] = defaultdict(dict)
    for row in study["table"]:
        if row["value"] is not None:
            variant_rows = groups[row["dataset"], row["split"]].setdefault(row["variant"], {})
            variant_rows[row["target"], row["measure"]] = row
    sorted_keys = sorted(groups, key=lambda key: (key[0], key[1] == "overall"))
    return {key: groups[key] for key in sorted_keys}


def _get_value(rows: _VariantRows, target: str | None, metric: str) -> float | None:
    row = rows.get((target, metric))
    return None if row is None else row["value"]


def _make_interval_cell(row: MetricRow | ComparisonRow | None, sign: str = "") -> Cell:
    if row is None:
        return make_value_cell(None)
    if is_baseline_metric(row["measure"]):
        return make_value_cell(row["value"], sign=sign)
    bounds = (row["low"], row["high"])
    return make_value_cell(row["value"], bounds, sign, row.get("no_interval_reason"))


def _describe_targets(study: StudyRecord) -> str:
    """Return a sentence that names the targets that the means of `study` cover."""
    if any("targets" in variant["values"] for variant in study["variants"]):
        return "Over each variant's own targets."
    return f"Over {format_list(study['targets'])}." if study["targets"] else ""


def _is_changed_by_unscored_frames(rows: _VariantRows, task: str) -> bool:
    """Return whether counting unscored frames as errors changes the summary in `rows`."""
    if task not in _UNSCORED_METRICS:
        return False
    metric = _UNSCORED_METRICS[task][0]
    value = _get_value(rows, None, metric)
    return value is not None and value != _get_value(rows, None, metric.removesuffix("_with_lost"))


def make_variant_tables(study: StudyRecord) -> Iterator[Table]:
    """Yield each variant's metrics over all targets, for each dataset and split."""
    titles = get_variant_titles(study["variants"])
    task = study["task"]
    for (dataset_name, split), rows_by_variant in _group_metric_rows(study).items():
        scopes = get_study_auc_scopes(study, dataset_name)
        metrics = list(add_pooled_auc(TABLE_METRICS[task], scopes))
        if any(_is_changed_by_unscored_frames(rows, task) for rows in rows_by_variant.values()):
            metrics += _UNSCORED_METRICS[task]
        protocol_by_variant = {
            variant: next(iter(rows.values()))["protocol"]
            for variant, rows in rows_by_variant.items()
        }
        protocols = set(protocol_by_variant.values())
        table_rows = []
        for variant, rows in rows_by_variant.items():
            title = titles[variant]
            if len(protocols) > 1:
                title += f" ({protocol_by_variant[variant]})"
            cells = [_make_interval_cell(rows.get((None, metric))) for metric in metrics]
            table_rows.append((title, cells))
        sentences = []
        if len(protocols) == 1:
            sentences.append(f"{protocols.pop().capitalize()}.")
        sentences.append(_describe_targets(study))
        if "2afc" in metrics:
            sentences.append(describe_auc(scopes))
        header = ["", *get_metric_titles(metrics, scopes)]
        caption = join_sentences(sentences)
        yield Table(format_split_title(dataset_name, split), header, table_rows, caption)


def make_target_tables(study: StudyRecord, max_variants: int) -> Iterator[Table]:
    """Yield the ROC AUC or ICC of each target, for the first `max_variants` variants."""
    titles = get_variant_titles(study["variants"])
    metric = PRIMARY_TARGET_METRICS[study["task"]]
    for (dataset_name, split), rows_by_variant in _group_metric_rows(study).items():
        targets = dict.fromkeys(
            target
            for rows in rows_by_variant.values()
            for target, row_metric in rows
            if target and row_metric == metric
        )
        if len(targets) < 2:
            continue
        table_rows = []
        for variant, rows in list(rows_by_variant.items())[:max_variants]:
            cells = [make_value_cell(_get_value(rows, target, metric)) for target in targets]
            table_rows.append((titles[variant], cells))
        (metric_title,) = get_metric_titles([metric], get_study_auc_scopes(study, dataset_name))
        caption = f"{metric_title}. Confidence intervals and all variants are in study.csv."
        yield Table(format_split_title(dataset_name, split), ["", *targets], table_rows, caption)


def make_difference_tables(study: StudyRecord) -> Iterator[Table]:
    """Yield the paired differences between variants over all targets."""
    titles = get_variant_titles(study["variants"])
    variant_numbers = {name: title.partition(".")[0] for name, title in titles.items()}
    headline_metrics = [
        metric for metric in HEADLINE_METRICS[study["task"]] if metric != POOLED_AUC
    ]
    groups: dict[_DatasetSplit, _PairRows] = defaultdict(dict)
    for row in study["comparisons"]:
        if row["target"] is None and row["value"] is not None:
            rows_by_pair = groups[row["dataset"], row["split"]]
            rows_by_pair.setdefault((row["first"], row["second"]), {})[row["measure"]] = row
    for (dataset_name, split), rows_by_pair in groups.items():
        scopes = get_study_auc_scopes(study, dataset_name)
        metrics = add_pooled_auc(headline_metrics, scopes)
        pairs = list(rows_by_pair)
        caption = ""
        if len(titles) > MAX_VARIANTS_FOR_ALL_PAIRS:
            reference_variant = pairs[0][0]
            pairs = [(first, second) for first, second in pairs if first == reference_variant]
            caption = "The other pairs are in comparisons.csv."
        table_rows = []
        for first, second in pairs:
            rows = rows_by_pair[first, second]
            cells = [_make_difference_cell(rows.get(metric)) for metric in metrics]
            table_rows.append((titles[second], [Cell(variant_numbers[first]), *cells]))
        metric_titles = [f"Difference in {title}" for title in get_metric_titles(metrics, scopes)]
        header = ["", "Minus variant", *metric_titles]
        yield Table(format_split_title(dataset_name, split), header, table_rows, caption)


def _make_difference_cell(row: ComparisonRow | None) -> Cell:
    """Format the difference in `row`, in bold if its confidence interval excludes 0."""
    cell = _make_interval_cell(row, "+")
    if row is None or row["low"] is None or row["high"] is None:
        return cell
    return cell._replace(is_bold=row["low"] > 0 or row["high"] < 0)


def make_matrix_tables(study: StudyRecord) -> Iterator[Table]:
    """Yield the cross-database matrix, and that of the pooled ROC AUC if any cell needs it too."""
    if not study["matrix"]:
        return
    metrics = [PRIMARY_METRICS[study["task"]]]
    if "2afc" in metrics and any(map(_needs_pooled_auc, get_matrix_cells(study, "2afc").values())):
        metrics.append(POOLED_AUC)
    for metric in metrics:
        if cells := get_matrix_cells(study, metric):
            yield _make_matrix_table(study, metric, cells)


def _needs_pooled_auc(row: MetricRow) -> bool:
    """Return whether the ROC AUC in `row` is within-subject, or within-fold and undefined."""
    scope = get_auc_scope(row)
    return scope == "subject" or (scope == "fold" and row["value"] is None)


def _make_matrix_table(study: StudyRecord, metric: str, cells: MatrixCells) -> Table:
    row_titles, column_titles = get_matrix_titles(cells)
    rows = []
    for row_title in row_titles:
        row_cells = [_make_matrix_cell(cells.get((row_title, title))) for title in column_titles]
        rows.append((strip_directories(row_title), row_cells))
    scopes = {get_auc_scope(row) for row in cells.values()}
    sentences = [
        _describe_targets(study),
        "* The dataset is also trained on, so it is cross-validated by subject.",
    ]
    if metric == "2afc":
        sentences.append(describe_auc(scopes))
    (metric_title,) = get_metric_titles([metric], scopes)
    title = f"{metric_title} by training dataset (rows) and evaluated dataset (columns)"
    return Table(title, ["Trained on", *column_titles], rows, join_sentences(sentences))


def _make_matrix_cell(row: MetricRow | None) -> Cell:
    """Format `row`, shaded from chance to 1, with a star if it is cross-validated."""
    if row is None:
        return Cell("")
    if row["value"] is None:
        return make_value_cell(None)
    chance = 0.5 if row["measure"].startswith("2afc") else 0.0
    shade = max(0, (row["value"] - chance) / (1 - chance))
    cell = _make_interval_cell(row)
    text = cell.text if row["protocol"] == "test" else f"{cell.text}*"
    return cell._replace(text=text, shade=shade)
