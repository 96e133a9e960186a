"""The scoring stage of a run: score every stored face with the SVMs of all folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fera_dist.execution.executor import Executor
from fera_dist.execution.tasks import Task, split_into_batches
from fera_dist.execution.worker_state import get_worker_cached
from fera_dist.faces import SEGMENT_FRAMES
from fera_dist.features import get_halo_frames
from fera_dist.model.scoring import (
    SCORE_VERSION,
    PaddedFaceBatch,
    Scorer,
    ScorerOptions,
    TrainingFeatures,
)
from fera_dist.model.svm import KernelSVM
from fera_dist.stages.fitting import FoldModel, StoredFeature, read_fit
from fera_dist.stages.tracking import load_faces
from fera_dist.store import ArtifactKey, Store, compute_digest
from fera_dist.tracks.clips import Clip

type _SVMIndices = list[list[dict[int, int]]]  # a scorer's column by fold, target and split


@dataclass(frozen=True)
class _Segment:
    """One segment of `clip`, with the split whose SVM scores it in each fold."""

    clip: Clip
    stride: int
    index: int
    splits: tuple[int, ...]

    @property
    def frames(self) -> range:
        return self.clip.get_segment_frames(self.index)


def score_frames(
    executor: Executor,
    fold_models: Sequence[FoldModel],
    clips: Sequence[Clip],
    splits: np.ndarray,
    model_frame_rate: float | None,
) -> list[ArtifactKey]:
    """Store the raw scores of `clips`, and return the artifacts, for `read_fold_scores`.

    `splits` (clips, folds) gives the split of each fold whose SVM has not seen the clip. The
    artifacts concatenate to (rows, folds x targets).
    """
    segments = [
        _Segment(clip, clip.get_window_stride(model_frame_rate), index, tuple(clip_splits))
        for clip, clip_splits in zip(clips, splits.tolist(), strict=True)
        for index in clip.segments
    ]
    models_digest = compute_digest(SCORE_VERSION, [model.key for model in fold_models])
    tasks = []
    for indices in split_into_batches([len(s.frames) for s in segments], SEGMENT_FRAMES):
        batch = [segments[index] for index in indices]
        segment_keys = [(s.clip.key, s.stride, s.index, s.splits) for s in batch]
        key = ArtifactKey.from_inputs("scores", models_digest, segment_keys)
        args = (executor.store, key, models_digest, fold_models, batch)
        tasks.append(Task(_score_segments, args, (key,), sum(len(s.frames) for s in batch)))
    executor.run_stage("Scoring frames", tasks)
    return [task.outputs[0] for task in tasks]


def _build_scorer(store: Store, fold_models: Sequence[FoldModel]) -> tuple[Scorer, _SVMIndices]:
    """Return one scorer for all SVMs of `fold_models`, and the index of each SVM in it."""
    loaded_features: dict[StoredFeature, TrainingFeatures] = {}
    svms: list[tuple[KernelSVM, list[TrainingFeatures]]] = []
    svm_indices: _SVMIndices = []
    for model in fold_models:
        for stored in model.features:
            if stored not in loaded_features:
                loaded_features[stored] = stored.load_samples(store)
        training_features = [loaded_features[stored] for stored in model.features]
        svm_indices.append([])
        for key in model.fit_keys:
            svm_by_split, _ = read_fit(store, key)
            svm_indices[-1].append({split: len(svms) + i for i, split in enumerate(svm_by_split)})
            svms += [(svm, training_features) for svm in svm_by_split.values()]
    return Scorer(svms, ScorerOptions()), svm_indices


def _score_segments(
    store: Store,
    key: ArtifactKey,
    models_digest: str,
    fold_models: Sequence[FoldModel],
    segments: Sequence[_Segment],
) -> None:
    scorer, svm_indices = get_worker_cached(
        models_digest, partial(_build_scorer, store, fold_models)
    )
    features = [stored.feature for stored in fold_models[0].features]
    batches = []
    for segment in segments:
        clip = segment.clip
        faces = load_faces(store, clip, segment.frames, get_halo_frames(features, segment.stride))
        batches.append(
            PaddedFaceBatch.from_frames(faces, segment.frames, segment.stride, clip.discontinuities)
        )
    # The last column is NaN, for the splits that have no SVM.
    all_scores = np.pad(scorer(batches), ((0, 0), (0, 1)), constant_values=np.nan)
    batch_ends = np.cumsum([len(batch.rows) for batch in batches])
    held_out_scores = []
    for segment, scores in zip(segments, np.split(all_scores, batch_ends[:-1]), strict=True):
        columns = [
            index_by_split.get(split, -1)
            for fold_indices, split in zip(svm_indices, segment.splits, strict=True)
            for index_by_split in fold_indices
        ]
        held_out_scores.append(scores[:, columns])
    store.write(key, np.concatenate(held_out_scores))


def read_fold_scores(
    store: Store, score_keys: Sequence[ArtifactKey], fold_index: int, target_count: int
) -> np.ndarray:
    """Return one fold's (rows, targets) raw scores from the artifacts of `score_frames`."""
    columns = slice(fold_index * target_count, (fold_index + 1) * target_count)
    return np.concatenate([store.read(key)[:, columns].copy() for key in score_keys])
