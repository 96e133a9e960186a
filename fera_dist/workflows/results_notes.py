"""The notes of an experiment's results: what a reader must know to interpret its metrics."""

from collections import Counter
from collections.abc import Iterator, Sequence

from fera_dist.datasets import find_linked_subjects
from fera_dist.evaluation.dataset_evaluation import DatasetEvaluation
from fera_dist.evaluation.metric_inputs import POOLED_AUC
from fera_dist.evaluation.metric_tables import REQUIRED_METRIC
from fera_dist.messages import truncate_list
from fera_dist.metrics.rarity import format_rarity_note
from fera_dist.output.results_json import FitRecord
from fera_dist.workflows.ambiguity import FACE_HINT, describe_ambiguous_items
from fera_dist.workflows.cross_validation import CrossValidationResult
from fera_dist.workflows.planning import ExperimentPlan

_MAX_LISTED_NAMES = 10  # in one note
_BASELINE_NOTES = {
    "subject": "Scores use a subject baseline: each evaluated subject's own frames, without their "
    "labels, are subtracted. An expression that is held throughout is erased.",
    "neutral": "Scores use a neutral baseline: each evaluated subject's frames marked neutral are "
    "subtracted. Those references, and items marked neutral as a whole, are not measured.",
}


def iter_experiment_notes(
    result: CrossValidationResult, fits: Sequence[FitRecord], rare_training_targets: dict[str, str]
) -> Iterator[str]:
    """Yield the notes on `result`, on its `fits` and on its `rare_training_targets`."""
    plan = result.plan
    if result.ambiguous_items:
        names = [labelled.item.name for labelled in result.ambiguous_items]
        description = describe_ambiguous_items(names)
        yield f"{description} They are neither trained on nor measured. {FACE_HINT}"
    yield from _describe_settings(plan)
    yield from _describe_merged_subjects(plan)
    for name, evaluation in result.evaluations.items():
        yield from _describe_unevaluated_data(plan, name, evaluation)
        yield from _describe_undefined_auc(plan, name, evaluation)
        yield from _describe_person_specific_subjects(name, evaluation)
    yield from _describe_rare_targets(result, rare_training_targets)
    untuned_targets = sorted({fit["target"] for fit in fits if fit["inner_merit"] is None})
    if untuned_targets:
        yield (
            f"In some folds too few subjects had both classes of {', '.join(untuned_targets)} to "
            "choose C and the kernel settings, so the middle candidates were used."
        )


def _describe_settings(plan: ExperimentPlan) -> Iterator[str]:
    """Yield notes on the baseline, the excluded items and any assumed frame rate of `plan`."""
    experiment = plan.experiment
    if experiment.baseline != "none":
        yield _BASELINE_NOTES[experiment.baseline]
    if experiment.leave_out:
        yield f"Left out on request: {', '.join(experiment.leave_out)}."
    clips = (labelled.clip for labelled in plan.items)
    if not any(clip.kind == "sequence" and not clip.frame_rate for clip in clips):
        return
    if experiment.rate:
        yield f"Sequences without fps were taken to have {experiment.rate:g} frames a second."
    else:
        yield (
            "Sequences without fps were scored frame by frame, without smoothing, because "
            "the training photos have no frame rate. Give fps in the manifest to get timestamps."
        )


def _describe_merged_subjects(plan: ExperimentPlan) -> Iterator[str]:
    """Yield notes on the training subjects of `plan` that the folds treat as one."""
    items = [labelled for labelled in plan.items if labelled.dataset in plan.experiment.train]
    subjects = [labelled.subject for labelled in items]
    content_hashes = [labelled.clip.file.content_hash for labelled in items]
    linked_subjects = find_linked_subjects(subjects, content_hashes)
    if linked_subjects:
        groups = [" and ".join(sorted(group)[:_MAX_LISTED_NAMES]) for group in linked_subjects]
        yield f"Subjects who have identical files share a fold: {_format_names(groups)}."
    memberships = {(labelled.dataset, labelled.subject) for labelled in items}
    dataset_counts = Counter(subject for _, subject in memberships)
    shared_subjects = sorted(subject for subject, count in dataset_counts.items() if count > 1)
    if shared_subjects:
        yield (
            "A subject named in several training datasets is taken for one person: "
            f"{_format_names(shared_subjects)}."
        )


def _describe_unevaluated_data(
    plan: ExperimentPlan, name: str, evaluation: DatasetEvaluation
) -> Iterator[str]:
    """Yield notes on the items and targets that the `evaluation` of the dataset `name` omits."""
    task = plan.experiment.task
    if not evaluation.has_labels:
        yield f"{name} codes none of the targets, so it is scored but not measured."
        return
    if task == "emotion":
        emotions = (labelled.item.emotion for labelled in plan.items if labelled.dataset == name)
        other_emotions = [
            emotion for emotion in emotions if emotion and emotion not in plan.targets
        ]
        if other_emotions:
            yield (
                f"{len(other_emotions):,} items of {name} are not measured, since their emotions "
                f"are not among the targets: {_format_names(sorted(set(other_emotions)))}."
            )
    metric = REQUIRED_METRIC[task]
    targets = [target for target in plan.targets if not evaluation.is_defined(target, metric)]
    if targets:
        yield (
            f"In {name}, {', '.join(targets)} cannot be measured in full, because coded frames of "
            "one class are missing. Each mean covers the targets for which that metric is defined."
        )


def _describe_undefined_auc(
    plan: ExperimentPlan, name: str, evaluation: DatasetEvaluation
) -> Iterator[str]:
    """Yield a note if a target of the dataset `name` has a pooled ROC AUC but none within folds."""
    targets = [
        target
        for target in plan.targets
        if evaluation.is_defined(target, POOLED_AUC) and not evaluation.is_defined(target, "2afc")
    ]
    if targets:
        yield (
            f"In {name}, no fold has both classes of {', '.join(targets)}, so only the pooled 2AFC "
            "is defined, which compares scores of different classifiers. Use fewer folds."
        )


def _describe_person_specific_subjects(name: str, evaluation: DatasetEvaluation) -> Iterator[str]:
    """Yield a note if subjects of the test dataset `name` are also trained on."""
    subjects = evaluation.person_specific_subjects
    if subjects:
        yield (
            f"{len(subjects)} of the {len(evaluation.by_subject.names)} subjects in {name} are "
            "also trained on. Their metrics are person-specific; the overall ones include them."
        )


def _describe_rare_targets(
    result: CrossValidationResult, rare_training_targets: dict[str, str]
) -> Iterator[str]:
    """Yield notes on the rare targets of each dataset, and on other `rare_training_targets`."""
    training_datasets = result.plan.experiment.train
    reported_counts = {
        target_and_counts
        for name, evaluation in result.evaluations.items()
        if name in training_datasets
        for target_and_counts in evaluation.rare_targets.items()
    }
    if rare_training_targets.items() - reported_counts:
        description = f"the training data ({', '.join(training_datasets)})"
        yield format_rarity_note(rare_training_targets, description)
    for name, evaluation in result.evaluations.items():
        if evaluation.rare_targets:
            yield format_rarity_note(evaluation.rare_targets, name)


def _format_names(names: Sequence[str]) -> str:
    return ", ".join(truncate_list(names, _MAX_LISTED_NAMES))
