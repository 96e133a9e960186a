"""Build the content of a study's results.json."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from fera_dist.config.loading import StudyConfig, Variant
from fera_dist.evaluation.comparisons import (
    PairedDifference,
    VariantEvaluation,
    VariantTable,
    build_variant_tables,
    compare_variants,
    find_datasets_with_unequal_frames,
)
from fera_dist.evaluation.intervals import INTERVAL_METHOD, compute_interval
from fera_dist.execution.executor import Executor
from fera_dist.output.metric_records import serialize_interval
from fera_dist.output.results_json import (
    RESULTS_FORMAT,
    ComparisonRow,
    MetricRow,
    StudyRecord,
    VariantRecord,
)
from fera_dist.workflows.cross_validation import CrossValidationResult
from fera_dist.workflows.results_record import build_stage_records, get_library_versions


@dataclass(frozen=True, eq=False)
class VariantResult:
    """What a study retains of one variant after its files are written.

    Attributes:
        values: The settings that the study varies, as JSON values.
        notes: The notes of the variant's results.json.
        evaluation: Its metrics.
    """

    values: dict[str, Any]
    notes: list[str]
    evaluation: VariantEvaluation

    @classmethod
    def from_result(cls, variant: Variant, result: CrossValidationResult, notes: list[str]) -> Self:
        """Return the metrics in the `result` of `variant`, without its samples and predictions."""
        values = json.loads(json.dumps(variant.values, default=str))  # converts paths to strings
        evaluation = VariantEvaluation(
            name=format_variant_name(values),
            targets=result.plan.targets,
            requested_targets=values.get("targets"),
            datasets=result.evaluations,
        )
        return cls(values, notes, evaluation)


def format_variant_name(values: Mapping[str, Any]) -> str:
    """Return the name of the variant whose varied settings are `values`.

    >>> format_variant_name({"features": ["lgbp", {"kind": "shape", "components": 9}], "grid": 2})
    'features=lgbp+shape(components=9), grid=2'
    """
    return ", ".join(f"{key}={_format_setting(value)}" for key, value in values.items())


def _format_setting(value: Any) -> str:
    if isinstance(value, Mapping):
        parameters = {key: value[key] for key in value if key != "kind"}
        if not parameters:
            return value.get("kind", "none")
        return f"{value.get('kind', '')}({format_variant_name(parameters)})"
    if isinstance(value, list | tuple):
        return "+".join(map(_format_setting, value))
    return str(value)


def get_variant_directory(index: int) -> str:
    """Return the directory of the variant `index`, from 0, relative to the study's directory."""
    return f"variants/{index + 1:02d}"


def build_study_record(
    study: StudyConfig, results: Sequence[VariantResult], executor: Executor
) -> StudyRecord:
    """Return the content of results.json for `study`, given the `results` of its variants."""
    task = study.variants[0].experiment.task
    tables = build_variant_tables(task, [result.evaluation for result in results])
    notes = [note for result in results for note in result.notes]
    notes += _describe_comparability(tables)
    variant_records = [
        VariantRecord(
            name=table.variant.name,
            values=result.values,
            folder=get_variant_directory(index),
            targets=table.common_targets,
        )
        for index, (result, table) in enumerate(zip(results, tables, strict=True))
    ]
    return {
        "format": RESULTS_FORMAT,
        "interval_method": INTERVAL_METHOD,
        "task": task,
        "matrix": study.matrix,
        "targets": [*dict.fromkeys(target for table in tables for target in table.common_targets)],
        "notes": [*dict.fromkeys(notes)],
        "variants": variant_records,
        "table": [row for table in tables for row in _iter_metric_rows(table)],
        "comparisons": [*map(_serialize_difference, compare_variants(task, tables))],
        "stages": build_stage_records(executor),
        "versions": get_library_versions(),
    }


def _describe_comparability(tables: Sequence[VariantTable]) -> Iterator[str]:
    """Yield a note wherever the variants of `tables` differ in their targets or frames."""
    for table in tables:
        if list(table.variant.targets) != table.common_targets:
            targets = ", ".join(table.common_targets) or "none"
            yield f"Means cover the targets common to all: {targets}."
    for name in find_datasets_with_unequal_frames([table.variant for table in tables]):
        yield (
            f"The variants are not all evaluated on the same frames of {name}, which may account "
            "for some of their differences; see counts in their results."
        )


def _iter_metric_rows(table: VariantTable) -> Iterator[MetricRow]:
    for (dataset_name, split_name), split in table.splits.items():
        evaluation = table.variant.datasets[dataset_name]
        for (target, metric), estimate in split.estimates.items():
            yield {
                "variant": table.variant.name,
                "dataset": dataset_name,
                "split": split_name,
                "protocol": evaluation.protocol,
                "auc_scope": evaluation.auc_scope,
                "target": target,
                "measure": metric,
                **serialize_interval(compute_interval(estimate)),
            }


def _serialize_difference(difference: PairedDifference) -> ComparisonRow:
    return {
        "first": difference.first,
        "second": difference.second,
        "dataset": difference.dataset,
        "split": difference.split,
        "target": difference.target,
        "measure": difference.metric,
        **serialize_interval(difference.interval),
    }
