"""Make the metrics of a study's variants comparable, and compute their paired differences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

from fera_dist.evaluation.dataset_evaluation import DatasetEvaluation, SplitEvaluation, SplitName
from fera_dist.evaluation.intervals import Interval, average_estimates, compute_difference_interval
from fera_dist.evaluation.metric_inputs import SUMMARY
from fera_dist.evaluation.metric_tables import (
    HEADLINE_METRICS,
    REQUIRED_METRIC,
    Estimates,
    list_target_metrics,
)
from fera_dist.evaluation.scored_dataset import FrameCounts


@dataclass(frozen=True, eq=False)
class VariantEvaluation:
    """The metrics of one variant of a study.

    Attributes:
        name: The name of the variant.
        targets: The targets that it was trained on.
        requested_targets: Its value of the setting `targets` if the study varies that, or None.
        datasets: The evaluation of each dataset.
    """

    name: str
    targets: tuple[str, ...]
    requested_targets: object
    datasets: dict[str, DatasetEvaluation]

    def is_comparable(self, other: VariantEvaluation) -> bool:
        """Return whether `other` was asked for the same targets, and so solves the same task."""
        return self.requested_targets == other.requested_targets


class VariantTable(NamedTuple):
    """The metrics of `variant`, with means that cover only `common_targets`.

    `splits` is keyed and sorted by dataset name and split.
    """

    variant: VariantEvaluation
    common_targets: list[str]
    splits: dict[tuple[str, SplitName], SplitEvaluation]


class PairedDifference(NamedTuple):
    """The `interval` of one metric of the variant `second` minus that of the variant `first`."""

    first: str
    second: str
    dataset: str
    split: SplitName
    target: str | None
    metric: str
    interval: Interval


def build_variant_tables(task: str, variants: Sequence[VariantEvaluation]) -> list[VariantTable]:
    """Return a table for each of `variants`. Comparable ones average over the same targets."""
    tables = []
    for variant in variants:
        comparable_variants = [other for other in variants if variant.is_comparable(other)]
        common_targets = _find_common_targets(task, variant.targets, comparable_variants)
        splits = {}
        for dataset_name, evaluation in sorted(variant.datasets.items()):
            for split_name, split in sorted(evaluation.splits.items()):
                # Unless both other splits exist, "overall" only repeats one of them.
                if split_name == "overall" and len(evaluation.splits) == 2:
                    continue
                estimates = _replace_means(split.estimates, common_targets)
                splits[dataset_name, split_name] = SplitEvaluation(split.subjects, estimates)
        tables.append(VariantTable(variant, common_targets, splits))
    return tables


def _find_common_targets(
    task: str, targets: Sequence[str], variants: Sequence[VariantEvaluation]
) -> list[str]:
    """Return the `targets` that all `variants` have, and all their labelled datasets evaluate."""
    common_targets = [
        target for target in targets if all(target in variant.targets for variant in variants)
    ]
    for variant in variants:
        for evaluation in variant.datasets.values():
            if not evaluation.has_labels:
                continue
            required_metrics = [REQUIRED_METRIC[task]]
            # Means of the within-fold ROC AUC must cover the same targets too, where it is defined.
            if evaluation.is_defined(SUMMARY, "2afc"):
                required_metrics.append("2afc")
            common_targets = [
                target
                for target in common_targets
                if all(evaluation.is_defined(target, metric) for metric in required_metrics)
            ]
    return common_targets


def _replace_means(estimates: Estimates, targets: Sequence[str]) -> Estimates:
    """Return `estimates` with each mean taken over `targets`, or removed if there are none."""
    restricted = dict(estimates)
    for metric in list_target_metrics(estimates):
        if targets:
            target_estimates = [estimates[target, metric] for target in targets]
            restricted[SUMMARY, metric] = average_estimates(target_estimates)
        else:
            del restricted[SUMMARY, metric]
    return restricted


def compare_variants(task: str, tables: Sequence[VariantTable]) -> Iterator[PairedDifference]:
    """Yield the differences in the headline metrics of `task` for each comparable pair of `tables`.

    A split is compared only if it has the same subjects in both.
    """
    for first, second in combinations(tables, 2):
        if first.variant.is_comparable(second.variant):
            yield from _compare_pair(first, second, HEADLINE_METRICS[task])


def _compare_pair(
    first: VariantTable, second: VariantTable, metrics: Sequence[str]
) -> Iterator[PairedDifference]:
    for (dataset, split_name), first_split in first.splits.items():
        second_split = second.splits.get((dataset, split_name))
        if second_split is None or second_split.subjects != first_split.subjects:
            continue
        for (target, metric), first_estimate in first_split.estimates.items():
            second_estimate = second_split.estimates.get((target, metric))
            if metric in metrics and second_estimate is not None:
                yield PairedDifference(
                    first=first.variant.name,
                    second=second.variant.name,
                    dataset=dataset,
                    split=split_name,
                    target=target,
                    metric=metric,
                    interval=compute_difference_interval(first_estimate, second_estimate),
                )


def find_datasets_with_unequal_frames(variants: Sequence[VariantEvaluation]) -> list[str]:
    """Return the datasets in which the frame counts of a target differ between `variants`."""
    first_counts: dict[tuple[str, str], FrameCounts] = {}
    dataset_names = []
    for variant in variants:
        for name, evaluation in variant.datasets.items():
            for target, counts in evaluation.target_counts.items():
                if first_counts.setdefault((name, target), counts) != counts:
                    dataset_names.append(name)
    return list(dict.fromkeys(dataset_names))
