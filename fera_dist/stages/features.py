"""The feature stage: store the features of selected faces."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fera_dist.execution.executor import Executor
from fera_dist.execution.tasks import Task
from fera_dist.features import Feature, get_halo_frames
from fera_dist.model.scoring import PaddedFaceBatch
from fera_dist.stages.tracking import load_faces
from fera_dist.store import ArtifactKey, Store
from fera_dist.store.maintenance import find_missing_artifacts
from fera_dist.tracks.selection import FaceSelection

FEATURE_STAGE = "Describing faces"
BLOCK_SAMPLES = 1024  # training samples in one artifact, and so on each side of a kernel tile

type Block = Sequence[FaceSelection]  # the faces whose features form one artifact
type BlockKeys = tuple[ArtifactKey, ...]  # the artifacts of one feature, in sample order


def split_into_blocks(selections: Sequence[FaceSelection]) -> list[Block]:
    """Return the faces of `selections` in blocks of nearly equal size, up to `BLOCK_SAMPLES`."""
    sample_count = sum(map(len, selections))
    block_count = -(-sample_count // BLOCK_SAMPLES)
    block_size = -(-sample_count // block_count) if block_count else 1
    blocks: list[list[FaceSelection]] = [[] for _ in range(block_count)]
    first_sample = 0
    for selection in selections:
        block_indices = (first_sample + np.arange(len(selection))) // block_size
        for block_index in np.unique(block_indices):
            blocks[block_index].append(selection[block_indices == block_index])
        first_sample += len(selection)
    return [*blocks]


def extract_sample_features(
    executor: Executor, features: Sequence[Feature], blocks: Sequence[Block]
) -> list[BlockKeys]:
    """Store `features` of the training samples in `blocks`, and return each feature's keys."""
    tasks = [make_feature_task(executor.store, "rows", features, block) for block in blocks]
    executor.run_stage(FEATURE_STAGE, [task for task in tasks if task.outputs])
    return [tuple(task.outputs[index] for task in tasks) for index in range(len(features))]


def make_feature_task(
    store: Store,
    artifact_kind: str,
    features: Sequence[Feature],
    block: Block,
    input_path: Path | None = None,
) -> Task:
    """Return the task that stores `features` of `block`, with one output for each feature."""
    keys = tuple(_get_block_key(artifact_kind, feature, block) for feature in features)
    feature_by_key = dict(zip(keys, features, strict=True))
    args = (store, feature_by_key, block)
    return Task(_extract_block, args, keys, sum(map(len, block)), input_path)


def _get_block_key(artifact_kind: str, feature: Feature, block: Block) -> ArtifactKey:
    selection_keys = [
        (
            selection.clip.key,
            selection.stride if feature.is_temporal else 1,
            selection.frame.tolist(),
            selection.face_index.tolist(),
        )
        for selection in block
    ]
    return ArtifactKey.from_inputs(artifact_kind, feature.get_cache_key(), selection_keys)


def _extract_block(store: Store, feature_by_key: dict[ArtifactKey, Feature], block: Block) -> None:
    """Store those of the features of `block` that `store` lacks."""
    keys = find_missing_artifacts(store, [*feature_by_key])
    features = [feature_by_key[key] for key in keys]
    arrays: dict[ArtifactKey, list[np.ndarray]] = {key: [] for key in keys}
    for selection in block:
        for segment_selection in selection.split_by_segment():
            batch = load_selected_faces(store, segment_selection, features)
            for key, feature in zip(keys, features, strict=True):
                arrays[key].append(batch.extract_features(feature))
    for key in keys:
        store.write(key, np.concatenate(arrays.pop(key)))


def load_selected_faces(
    store: Store, selection: FaceSelection, features: Sequence[Feature]
) -> PaddedFaceBatch:
    """Return the stored faces of `selection`, with the neighbouring frames that `features` need."""
    frames = range(selection.frame[0], selection.frame[-1] + 1)
    faces = load_faces(store, selection.clip, frames, get_halo_frames(features, selection.stride))
    rows = np.searchsorted(faces.table.frame, selection.frame) + selection.face_index
    return PaddedFaceBatch(faces, rows, selection.stride, selection.clip.discontinuities)


def read_sample_features(store: Store, block_keys: Sequence[ArtifactKey]) -> np.ndarray:
    """Return the concatenated artifacts `block_keys`, without holding two copies in memory."""
    blocks = [store.open(key) for key in block_keys]
    sample_count = sum(block.shape[0] for block in blocks)
    samples = np.empty((sample_count, blocks[0].shape[1]), blocks[0].dtype)
    start = 0
    for block in blocks:
        samples[start : start + block.shape[0]] = block[:]
        start += block.shape[0]
    return samples
