"""Convert metrics and their intervals to the records of results.json."""

from collections.abc import Mapping
from math import isnan
from typing import Any, cast

from fera_dist.evaluation.dataset_evaluation import DatasetEvaluation, GroupMetrics
from fera_dist.evaluation.intervals import Interval, compute_interval
from fera_dist.evaluation.metric_inputs import SUMMARY
from fera_dist.evaluation.metric_tables import Estimates, MetricKey
from fera_dist.output.results_json import (
    DatasetRecord,
    GroupRecord,
    IntervalRecord,
    MetricTable,
    SplitRecord,
    TargetCounts,
)

_DECIMAL_COUNT = 6


def serialize_number(value: float) -> float | None:
    """Return `value` rounded, or None if it is NaN, which JSON cannot represent."""
    return None if isnan(value) else round(float(value), _DECIMAL_COUNT)


def serialize_interval(interval: Interval) -> IntervalRecord:
    """Return `interval` as the last keys of a row of a study's tables."""
    return {
        "value": serialize_number(interval.value),
        "low": serialize_number(interval.low),
        "high": serialize_number(interval.high),
        "no_interval_reason": interval.no_interval_reason,
    }


def serialize_evaluation(evaluation: DatasetEvaluation) -> DatasetRecord:
    """Return the record of one dataset's `evaluation`."""
    # The optional keys are in the middle of the record, so it is built in steps.
    record: dict[str, Any] = {
        "protocol": evaluation.protocol,
        "auc_scope": evaluation.auc_scope,
        "items": evaluation.item_count,
        "frames": int(evaluation.by_fold.frame_counts.sum()),
        "frames_lost": int(evaluation.by_fold.unscored_frame_counts.sum()),
        "counts": {
            target: TargetCounts(
                coded=counts.coded, positives=counts.positive, lost=counts.unscored
            )
            for target, counts in evaluation.target_counts.items()
        },
        "person_specific_subjects": list(evaluation.person_specific_subjects),
        "rare_targets": evaluation.rare_targets,
    }
    for split_name, split in evaluation.splits.items():
        record[split_name] = _serialize_estimates(split.estimates)
    if evaluation.confusion_matrix is not None:
        record["confusion"] = evaluation.confusion_matrix.tolist()
    record["folds"] = _serialize_groups(evaluation.by_fold)
    record["subjects"] = _serialize_groups(evaluation.by_subject)
    return cast(DatasetRecord, record)


def _serialize_estimates(estimates: Estimates) -> SplitRecord:
    values = {}
    limits = {}
    reasons = {}
    for key, estimate in estimates.items():
        interval = compute_interval(estimate)
        values[key] = serialize_number(interval.value)
        limits[key] = [serialize_number(interval.low), serialize_number(interval.high)]
        if interval.no_interval_reason:
            reasons[key] = interval.no_interval_reason
    table = _build_metric_table(values)
    return {
        "summary": table["summary"],
        "targets": table["targets"],
        "intervals": _build_metric_table(limits),
        "no_interval_reasons": _build_metric_table(reasons),
    }


def _serialize_groups(groups: GroupMetrics) -> dict[str, GroupRecord]:
    columns = {
        key: [serialize_number(value) for value in values.tolist()]
        for key, values in groups.values.items()
    }
    records = {}
    for index, name in enumerate(groups.names):
        table = _build_metric_table({key: column[index] for key, column in columns.items()})
        records[name] = GroupRecord(
            frames=int(groups.frame_counts[index]),
            frames_lost=int(groups.unscored_frame_counts[index]),
            summary=table["summary"],
            targets=table["targets"],
        )
    return records


def _build_metric_table[T](values: Mapping[MetricKey, T]) -> MetricTable[T]:
    """Return `values` nested by target and metric."""
    table: MetricTable[T] = {"summary": {}, "targets": {}}
    for (target, metric), value in values.items():
        if target is SUMMARY:
            table["summary"][metric] = value
        else:
            table["targets"].setdefault(target, {})[metric] = value
    return table
