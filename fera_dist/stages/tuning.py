"""The tuning stage: each fold's smoothing, thresholds and calibration, from its inner folds."""

from collections.abc import Sequence

import numpy as np

from fera_dist.execution.executor import Executor
from fera_dist.execution.tasks import Task
from fera_dist.model.baseline import SubjectBaselines, offset_scores
from fera_dist.model.postprocessing import POSTPROCESSING_VERSION, PostprocessingParams, Tracklets
from fera_dist.stages.fitting import FoldModel, read_intercepts, store_task_arrays
from fera_dist.stages.scoring import read_fold_scores
from fera_dist.store import ArtifactKey, Store, compute_digest
from fera_dist.training.held_out import OUTER, HeldOutRows
from fera_dist.training.thresholds import tune_postprocessing_params


def tune_postprocessing(
    executor: Executor,
    fold_models: Sequence[FoldModel],
    held_out: HeldOutRows,
    score_keys: Sequence[ArtifactKey],
    smoothing_candidates: Sequence[float],
) -> list[list[PostprocessingParams]]:
    """Return the parameters of each fold and target, tuned on whole clips of the inner folds.

    `score_keys` are the raw scores of the rows `held_out`. `smoothing_candidates` are in seconds.
    """
    store = executor.store
    rows_key = store_task_arrays(executor, held_out.to_arrays())
    inputs_digest = compute_digest(
        POSTPROCESSING_VERSION, rows_key, score_keys, smoothing_candidates
    )
    tasks = []
    for fold_index, model in enumerate(fold_models):
        key = ArtifactKey.from_inputs("decisions", inputs_digest, fold_index)
        args = (store, key, model, fold_index, rows_key, score_keys, smoothing_candidates)
        tasks.append(Task(_tune_fold, args, (key,)))
    executor.run_stage("Tuning thresholds", tasks)
    metadata = (store.open(task.outputs[0]).metadata for task in tasks)
    return [[*map(PostprocessingParams.model_validate, fold["targets"])] for fold in metadata]


def _tune_fold(
    store: Store,
    key: ArtifactKey,
    model: FoldModel,
    fold_index: int,
    rows_key: ArtifactKey,
    score_keys: Sequence[ArtifactKey],
    smoothing_candidates: Sequence[float],
) -> None:
    arrays, _ = store.read_archive(rows_key)
    held_out = HeldOutRows.from_arrays(arrays)
    rows = np.flatnonzero(held_out.get_row_splits(fold_index) > OUTER)
    scores, tracklets = read_held_out_scores(store, model, fold_index, held_out, score_keys, rows)
    target_params = tune_postprocessing_params(
        model.search_config.task, scores, held_out.labels[rows], tracklets, smoothing_candidates
    )
    metadata = {"targets": [params.model_dump(mode="json") for params in target_params]}
    store.write_archive(key, {}, metadata)


def read_held_out_scores(
    store: Store,
    model: FoldModel,
    fold_index: int,
    held_out: HeldOutRows,
    score_keys: Sequence[ArtifactKey],
    rows: np.ndarray,
) -> tuple[np.ndarray, Tracklets]:
    """Return one fold's unsmoothed scores of `rows`, and their tracklets.

    `rows` index `held_out`, and must include all rows of their subjects.
    """
    raw_scores = read_fold_scores(store, score_keys, fold_index, model.target_count)[rows]
    intercepts = read_intercepts(store, model)[held_out.get_row_splits(fold_index)[rows]]
    baseline_means = None
    if held_out.is_reference.any():
        baselines = SubjectBaselines(held_out.subject_index[rows], held_out.is_reference[rows])
        baseline_means = baselines.compute_row_means(raw_scores)
    tracklets = Tracklets(held_out.tracklet_id[rows], held_out.frame_rate[rows])
    return offset_scores(raw_scores, baseline_means, intercepts), tracklets
