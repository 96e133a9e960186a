"""Build the content of an experiment's results.json."""

import platform
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.metadata import version

from fera_dist.descriptors import PLANES
from fera_dist.evaluation.intervals import INTERVAL_METHOD
from fera_dist.evaluation.rare_targets import find_rare_targets
from fera_dist.execution.executor import Executor
from fera_dist.features import Feature, Histogram, get_feature_names
from fera_dist.model.svm import KernelTerm
from fera_dist.output.metric_records import serialize_evaluation, serialize_number
from fera_dist.output.results_json import (
    RESULTS_FORMAT,
    ExperimentRecord,
    FitRecord,
    KernelSettings,
    StageRecord,
)
from fera_dist.stages.fitting import read_fit
from fera_dist.store import Store
from fera_dist.tracks.clips import Clip
from fera_dist.training.held_out import OUTER
from fera_dist.workflows.cross_validation import CrossValidationResult
from fera_dist.workflows.planning import ExperimentPlan
from fera_dist.workflows.results_notes import iter_experiment_notes

_LIBRARIES = ("fera-dist", "av", "cvxpy", "dask", "numba", "numpy", "pillow", "zarr")


def build_experiment_record(
    executor: Executor, result: CrossValidationResult, notes: Sequence[str]
) -> ExperimentRecord:
    """Return the content of results.json for `result`, beginning its notes with `notes`."""
    plan = result.plan
    fits = list(_iter_fit_records(executor.store, result))
    rare_training_targets = _find_rare_training_targets(plan)
    return {
        "format": RESULTS_FORMAT,
        "interval_method": INTERVAL_METHOD,
        "task": plan.experiment.task,
        "targets": list(plan.targets),
        "features": get_feature_names(plan.features),
        "notes": [*notes, *iter_experiment_notes(result, fits, rare_training_targets)],
        "rare_training_targets": rare_training_targets,
        "datasets": {
            name: serialize_evaluation(evaluation)
            for name, evaluation in result.evaluations.items()
        },
        "fits": fits,
        "settings": plan.experiment.to_dict(),
        "stages": build_stage_records(executor),
        "versions": get_library_versions(),
        "ambiguous_items": [
            {"dataset": labelled.dataset, "path": labelled.item.name}
            for labelled in result.ambiguous_items
        ],
        "face_sources": dict(Counter(_get_face_source(labelled.clip) for labelled in plan.items)),
    }


def build_stage_records(executor: Executor) -> dict[str, StageRecord]:
    """Return the task count and times of each stage that `executor` has run."""
    return {
        stage: {
            "seconds": round(statistics.seconds, 3),
            "tasks": statistics.task_count,
            "worker_seconds": round(statistics.worker_seconds, 3),
            "longest_task_seconds": round(statistics.longest_task_seconds, 3),
        }
        for stage, statistics in executor.statistics.items()
    }


def get_library_versions() -> dict[str, str]:
    """Return the versions of Python and of the libraries that affect the results."""
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def _iter_fit_records(store: Store, result: CrossValidationResult) -> Iterator[FitRecord]:
    """Yield the record of each fold and target of `result`, reading its SVM from `store`."""
    plan = result.plan
    feature_names = get_feature_names(plan.features)
    folds = zip(result.folds, result.fold_models, result.postprocessing, strict=True)
    for fold, model, fold_params in folds:
        for target, key, params in zip(plan.targets, model.fit_keys, fold_params, strict=True):
            svms, summary = read_fit(store, key)
            kernels = zip(plan.features, svms[OUTER].terms, summary["settings"], strict=True)
            settings = [_add_plane_fractions(*kernel) for kernel in kernels]
            yield {
                "fold": fold.name,
                "target": target,
                "C": summary["C"],
                "weights": dict(zip(feature_names, summary["weights"], strict=True)),
                "settings": dict(zip(feature_names, settings, strict=True)),
                "gap": summary["gap"],
                "inner_merit": summary["inner_merit"],
                "rows": summary["rows"],
                "positives": summary["positives"],
                "support_vectors": summary["support_vectors"],
                "smoothing": params.smoothing,
                "threshold": params.threshold,
                "sigmoid": params.sigmoid,
                "line": params.line,
            }


def _add_plane_fractions(
    feature: Feature, term: KernelTerm, settings: KernelSettings
) -> KernelSettings:
    """Return `settings` with the fraction of the columns of `term` that is in each plane.

    This applies only if `feature` is a temporal histogram with feature selection.
    """
    if term.columns is None or not isinstance(feature, Histogram) or not feature.is_temporal:
        return settings
    fractions = term.columns.reshape(len(PLANES), -1).sum(1) / term.columns.sum()
    return {**settings, "planes": dict(zip(PLANES, map(serialize_number, fractions), strict=True))}


def _find_rare_training_targets(plan: ExperimentPlan) -> dict[str, str]:
    """Return the counts, as text, of each target that is rare in all training datasets together."""
    experiment = plan.experiment
    items = (
        (labelled.subject, labelled.build_labels(experiment))
        for labelled in plan.items
        if labelled.dataset in experiment.train
    )
    return find_rare_targets(experiment.task, plan.targets, items)


def _get_face_source(clip: Clip) -> str:
    if clip.is_aligned:
        return "aligned"
    return "landmarks" if clip.landmarks else "tracked"
