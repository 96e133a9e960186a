"""The schema of results.json, which its writers and the report share.

An experiment writes an `ExperimentRecord`. A study writes a `StudyRecord`, and an
`ExperimentRecord` for each variant. Keys are declared in the order in which they are written.
Results of 0.2.0 lack the keys that are `NotRequired`, except where a docstring gives another
condition. JSON has no NaN, so an undefined value is None.
"""

from typing import Any, Literal, NotRequired, TypedDict

RESULTS_FORMAT = 1

type Split = Literal["overall", "person_independent", "person_specific"]
"""All subjects of a dataset, those that were never trained on, or those that were."""

type EvaluationProtocol = Literal["cross-validation", "test"]

type AucScope = Literal["dataset", "fold", "subject"]
"""What the two frames of each pair that the metric "2afc" compares have in common."""


class MetricTable[T](TypedDict):
    """One `T` for each metric.

    Attributes:
        summary: By metric: the mean over targets, or a metric of all targets together.
        targets: By target, then by metric.
    """

    summary: dict[str, T]
    targets: dict[str, dict[str, T]]


class SplitRecord(MetricTable[float | None]):
    """The metric values of one `Split` of a dataset.

    Attributes:
        intervals: The lower and the upper limit of each 95% confidence interval.
        no_interval_reasons: Why a metric has no interval, only for metrics that have a value.
    """

    intervals: MetricTable[list[float | None]]
    no_interval_reasons: NotRequired[MetricTable[str]]


class GroupRecord(TypedDict):
    """The metric values of one fold or subject.

    Attributes:
        frames: The number of frames.
        frames_lost: The number of frames without a score.
        summary: As in `MetricTable`.
        targets: As in `MetricTable`.
    """

    frames: int
    frames_lost: int
    summary: dict[str, float | None]
    targets: dict[str, dict[str, float | None]]


class TargetCounts(TypedDict):
    """One target's numbers of frames that are coded, positive, and coded but without a score."""

    coded: int
    positives: int
    lost: int


class DatasetRecord(TypedDict):
    """The evaluation of one dataset.

    Attributes:
        protocol: Whether the dataset is cross-validated or only tested on.
        auc_scope: See `AucScope`. In 0.2.0, "2afc" pooled the scores of all folds.
        items: The number of items.
        frames: The number of frames.
        frames_lost: The number of frames without a score.
        counts: By target.
        person_specific_subjects: The subjects that are also trained on.
        rare_targets: For each target that is too rare to evaluate, its counts as text.
        overall: The metrics of all subjects.
        person_independent: Those of the subjects that are not trained on, if there are any.
        person_specific: Those of `person_specific_subjects`, if there are any.
        confusion: Only for emotions: item counts by true emotion (rows) and predicted emotion
            (columns). The last column counts the items without a face.
        folds: By fold name.
        subjects: By subject name.
    """

    protocol: EvaluationProtocol
    auc_scope: NotRequired[AucScope]
    items: int
    frames: int
    frames_lost: int
    counts: dict[str, TargetCounts]
    person_specific_subjects: list[str]
    rare_targets: NotRequired[dict[str, str]]
    overall: SplitRecord
    person_independent: NotRequired[SplitRecord]
    person_specific: NotRequired[SplitRecord]
    confusion: NotRequired[list[list[int]]]
    folds: dict[str, GroupRecord]
    subjects: dict[str, GroupRecord]


class KernelSettings(TypedDict, total=False):
    """The hyperparameters that were selected for one feature; only those that apply to it.

    Attributes:
        width: The width of an RBF kernel, relative to the mean squared distance of the samples.
        degree: The degree of a polynomial kernel.
        selected: The fraction of columns that feature selection kept.
        planes: For a temporal histogram, the fraction of the kept columns in each plane.
    """

    width: float
    degree: int
    selected: float
    planes: dict[str, float | None]


class FitRecord(TypedDict):
    """The SVM and the post-processing of one fold and target.

    Attributes:
        fold: The name of the fold.
        target: The name of the target.
        C: The selected cost.
        weights: The kernel weight of each feature.
        settings: The hyperparameters of each feature.
        gap: The solver's final duality gap.
        inner_merit: The mean validation score of the inner folds, or None if none has one.
        rows: The number of training samples.
        positives: The number of positive training samples.
        support_vectors: The number of support vectors.
        smoothing: The length of the smoothing window in seconds.
        threshold: The score above which the target is detected.
        sigmoid: The slope and offset from a score to the logit of its probability.
        line: The slope and offset from a score to an intensity.
    """

    fold: str
    target: str
    C: float
    weights: dict[str, float]
    settings: dict[str, KernelSettings]
    gap: float
    inner_merit: float | None
    rows: int
    positives: int
    support_vectors: int
    smoothing: float
    threshold: float
    sigmoid: tuple[float, float] | None
    line: tuple[float, float]


class StageRecord(TypedDict):
    """One stage's wall time, number of tasks, total task time and longest task time."""

    seconds: float
    tasks: int
    worker_seconds: float
    longest_task_seconds: float


class AmbiguousItemRecord(TypedDict):
    """An item in which it is not known which face the labels describe."""

    dataset: str
    path: str


class ExperimentRecord(TypedDict):
    """The results.json of an experiment, or of one variant of a study.

    Attributes:
        format: `RESULTS_FORMAT`.
        interval_method: The method of the confidence intervals. 0.2.0 used a percentile bootstrap.
        task: "au", "intensity" or "emotion".
        targets: The names of the targets.
        features: The names of the features.
        notes: What a reader must know to interpret the metrics.
        rare_training_targets: For each target that is too rare to train on, its counts as text.
        datasets: By dataset name.
        fits: One for each fold and target.
        settings: The experiment, with every default resolved.
        stages: By stage label.
        versions: The version of Python and of each main library.
        ambiguous_items: The items that were neither trained on nor evaluated.
        face_sources: The number of items whose faces were "tracked", "aligned" or "landmarks".
    """

    format: int
    interval_method: NotRequired[str]
    task: str
    targets: list[str]
    features: list[str]
    notes: list[str]
    rare_training_targets: NotRequired[dict[str, str]]
    datasets: dict[str, DatasetRecord]
    fits: list[FitRecord]
    settings: dict[str, Any]
    stages: dict[str, StageRecord]
    versions: dict[str, str]
    ambiguous_items: NotRequired[list[AmbiguousItemRecord]]
    face_sources: dict[str, int]


class VariantRecord(TypedDict):
    """One variant of a study.

    Attributes:
        name: `values` as text.
        values: The settings that the study varies.
        folder: The directory of the variant's files, relative to the study's.
        targets: The targets that the variant's means cover in the study's table.
    """

    name: str
    values: dict[str, Any]
    folder: str
    targets: list[str]


class IntervalRecord(TypedDict):
    """A `value` with its 95% confidence limits `low` and `high`, or the reason for having none."""

    value: float | None
    low: float | None
    high: float | None
    no_interval_reason: NotRequired[str | None]


class MetricRow(IntervalRecord):
    """One metric (`measure`) of one `variant`. A summary has None for `target`.

    The keys of `IntervalRecord` are written last.
    """

    variant: str
    dataset: str
    split: Split
    protocol: EvaluationProtocol
    auc_scope: NotRequired[AucScope]
    target: str | None
    measure: str


class ComparisonRow(IntervalRecord):
    """One metric (`measure`) of the variant `second` minus that of `first`, on the same subjects.

    A summary has None for `target`. The keys of `IntervalRecord` are written last.
    """

    first: str
    second: str
    dataset: str
    split: Split
    target: str | None
    measure: str


class StudyRecord(TypedDict):
    """The results.json of a study. Keys that `ExperimentRecord` also has mean the same.

    Attributes:
        matrix: Whether each variant trains on some of the datasets and is tested on the others.
        targets: The targets that the means of any variant cover.
        variants: In the order in which they ran.
        table: Every metric of every variant.
        comparisons: The paired differences of the headline metrics.
    """

    format: int
    interval_method: NotRequired[str]
    task: str
    matrix: bool
    targets: list[str]
    notes: list[str]
    variants: list[VariantRecord]
    table: list[MetricRow]
    comparisons: list[ComparisonRow]
    stages: dict[str, StageRecord]
    versions: dict[str, str]


type ResultsRecord = ExperimentRecord | StudyRecord
