"""Which metrics are displayed, their titles, and captions that say how they were computed."""

from collections.abc import Collection, Sequence

from fera_dist.evaluation.metric_tables import POOLED_AUC
from fera_dist.output.results_json import DatasetRecord, MetricRow, ResultsRecord, StudyRecord

# By task: the one metric that sums up a dataset, and the one that sums up a target.
PRIMARY_METRICS = {"au": "2afc", "intensity": "icc", "emotion": "accuracy"}
PRIMARY_TARGET_METRICS = PRIMARY_METRICS | {"emotion": "2afc"}
# By task. Each naive baseline follows the metric that it is a baseline for.
TABLE_METRICS = {
    "au": ("2afc", "f1", "always_on_f1"),
    "intensity": ("icc", "correlation", "mae", "always_zero_mae"),
    "emotion": ("accuracy", "commonest_class_accuracy", "2afc"),
}
METRIC_TITLES = {
    "2afc": "ROC AUC (2AFC)",
    "2afc_pooled": "Pooled 2AFC",
    "precision": "Precision",
    "f1": "F1",
    "always_on_f1": "Always-on F1",
    "f1_with_lost": "F1 with unscored",
    "always_on_f1_with_lost": "Always-on F1 with unscored",
    "accuracy": "Accuracy",
    "accuracy_with_lost": "Accuracy with unscored",
    "commonest_class_accuracy": "Majority class",
    "commoner_class_accuracy": "Majority",
    "recall": "Recall",
    "recall_with_lost": "Recall with unscored",
    "icc": "ICC(3,1)",
    "correlation": "Correlation",
    "mae": "MAE",
    "always_zero_mae": "Always-0 MAE",
}
# By task: how to compare its metrics with chance.
CHANCE_DESCRIPTIONS = {
    "au": "2AFC is the area under the ROC curve (ROC AUC), and chance is 0.5. Compare F1 with that "
    "of a classifier that is always on.",
    "intensity": "For ICC and correlation, chance is 0. Compare the mean absolute error (MAE) with "
    "that of always predicting 0.",
    "emotion": "Compare accuracy with that of always predicting the majority class. “With "
    "unscored” counts a clip or frame without a usable face as wrong.",
}
_AUC_TITLES = {"subject": "Within-subject 2AFC", "fold": "Within-fold 2AFC"}
_AUC_DESCRIPTIONS = {
    "subject": "In leave-one-subject-out folds, 2AFC is the mean ROC AUC of the subjects who have "
    "both classes. Pooled 2AFC also compares different subjects and classifiers.",
    "fold": "Within-fold 2AFC is the mean ROC AUC of the folds that have both classes. Pooled 2AFC "
    "also compares scores of different classifiers.",
    "pooled": "In these results of version 0.2.0, ROC AUC pools the scores of all folds.",
}


def is_baseline_metric(metric: str) -> bool:
    """Return whether `metric` is that of a constant prediction, which is shown without interval."""
    return metric.startswith(("always", "common"))


def get_auc_scope(record: DatasetRecord | MetricRow) -> str:
    """Return the `auc_scope` of a dataset or of a study's row. 0.2.0 pooled, and recorded none."""
    return record.get("auc_scope", "dataset" if record["protocol"] == "test" else "pooled")


def get_study_auc_scopes(study: StudyRecord, dataset_name: str) -> set[str]:
    """Return the scopes with which the variants of `study` evaluated `dataset_name`."""
    return {get_auc_scope(row) for row in study["table"] if row["dataset"] == dataset_name}


def add_pooled_auc(metrics: Sequence[str], scopes: Collection[str]) -> Sequence[str]:
    """Return `metrics` with the pooled ROC AUC after "2afc", if the two can differ in `scopes`."""
    if "2afc" not in metrics or _AUC_TITLES.keys().isdisjoint(scopes):
        return metrics
    index = metrics.index("2afc") + 1
    return [*metrics[:index], POOLED_AUC, *metrics[index:]]


def get_metric_titles(metrics: Sequence[str], scopes: Collection[str] = ()) -> list[str]:
    """Return the title of each of `metrics`. That of "2afc" names the scope, if there is one."""
    titles = dict(METRIC_TITLES)
    if len(scopes) == 1:
        (scope,) = scopes
        titles["2afc"] = _AUC_TITLES.get(scope, titles["2afc"])
    return [titles[metric] for metric in metrics]


def describe_auc(scopes: Collection[str]) -> str:
    """Return a caption that defines "2afc" in each of `scopes`."""
    return " ".join(text for scope, text in _AUC_DESCRIPTIONS.items() if scope in scopes)


def describe_intervals(record: ResultsRecord) -> str:
    """Return a sentence that names the interval method of `record`. 0.2.0 recorded none."""
    method = record.get("interval_method", "percentile bootstrap")
    return f"Brackets hold 95% confidence intervals from a {method} over subjects."
