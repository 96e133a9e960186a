"""Plan the variants of a study, so that they share each default that depends on the data."""

from collections.abc import Sequence

from fera_dist.config.experiment import ExperimentConfig
from fera_dist.config.loading import StudyConfig
from fera_dist.errors import InputError
from fera_dist.execution.executor import Executor
from fera_dist.messages import format_count
from fera_dist.workflows.dataset_loader import AAM_SET, DatasetLoader
from fera_dist.workflows.planning import (
    ExperimentPlan,
    get_trainable_targets,
    plan_experiment,
    resolve_default_features,
)
from fera_dist.workflows.preprocess import get_median_frame_rate


def plan_study(
    executor: Executor, loader: DatasetLoader, study: StudyConfig
) -> list[ExperimentPlan]:
    """Return the plan of each variant of `study`. All are validated before any is run.

    The default features and frame rate are resolved once, from the items of all variants.
    """
    experiments = [variant.experiment for variant in study.variants]
    manifest_items = [loader.read_items(experiment) for experiment in experiments]
    labelled_items = [
        loader.label_items(executor, experiment, items)
        for experiment, items in zip(experiments, manifest_items, strict=True)
    ]
    clips = {}  # by item, and by whether it is trained on
    for experiment, items in zip(experiments, labelled_items, strict=True):
        for labelled in items:
            if labelled.dataset != AAM_SET:
                clips[labelled.item, labelled.dataset in experiment.train] = labelled.clip
    default_features = resolve_default_features(loader, [*clips.values()], experiments[0].task)
    training_clips = [clip for (_, is_trained_on), clip in clips.items() if is_trained_on]
    default_frame_rate = get_median_frame_rate(training_clips)
    targets_by_variant = [
        get_trainable_targets(experiment, items)
        for experiment, items in zip(experiments, labelled_items, strict=True)
    ]
    plans = []
    for experiment, trainable_targets in zip(experiments, targets_by_variant, strict=True):
        settings = {
            "features": experiment.features or default_features,
            "rate": experiment.rate or default_frame_rate,
            "targets": _select_targets(experiment, trainable_targets, targets_by_variant),
        }
        plans.append(plan_experiment(executor, loader, experiment.model_copy(update=settings)))
    return plans


def _select_targets(
    experiment: ExperimentConfig,
    trainable_targets: set[str],
    targets_by_variant: Sequence[set[str]],
) -> tuple[str, ...] | None:
    """Return the targets of the variant `experiment`.

    A requested target that only other variants can train is dropped. One that no variant can train
    is retained, so that `plan_experiment` raises an error for it.

    Args:
        experiment: The settings of the variant.
        trainable_targets: The targets that its training datasets code.
        targets_by_variant: The same for every variant of the study.
    """
    all_targets = set.union(*targets_by_variant)
    if experiment.task == "emotion":
        # Fewer classes make the task easier, so all variants get the same emotions.
        trainable_targets = set.intersection(*targets_by_variant)
        if len(trainable_targets) < 2 and trainable_targets != all_targets:
            raise InputError(
                f"The training datasets have {format_count(len(trainable_targets), 'emotion')} in "
                "common, and 2 are needed. Use the same spelling in all; their emotions are "
                f"{', '.join(sorted(all_targets))}."
            )
    requested_targets = experiment.normalize_targets(
        experiment.targets or tuple(sorted(trainable_targets))
    )
    targets = tuple(
        target
        for target in requested_targets
        if target in trainable_targets or target not in all_targets
    )
    return targets or experiment.targets
