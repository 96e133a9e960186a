"""The scoring stage of a prediction: decode, track and score in one pass, storing no faces."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain, islice, pairwise

import numpy as np

from fera_dist.datasets import Item
from fera_dist.errors import InputError, ItemError
from fera_dist.execution.executor import Executor
from fera_dist.execution.tasks import Task
from fera_dist.execution.worker_state import get_worker_cached
from fera_dist.faces import SEGMENT_FRAMES
from fera_dist.features import get_halo_frames
from fera_dist.model.scoring import SCORE_VERSION, PaddedFaceBatch, ScorerOptions
from fera_dist.model.serialization import Model
from fera_dist.stages.tracking import attach_own_features, iter_face_batches
from fera_dist.store import ArtifactKey, Store
from fera_dist.store.maintenance import find_missing_artifacts
from fera_dist.tracks.clips import Clip
from fera_dist.tracks.face_batch import FaceBatch, FaceTable
from fera_dist.tracks.items import TrackedItem
from fera_dist.tracks.outlines import OUTLINE_VERSION, compute_outlines

MIN_FRAMES_FOR_TABLES = 2000  # fewer would not repay building the lookup tables
_MIN_CLIP_COST = 12  # frames; fewer cost as much, since reading the training samples dominates
_MAX_CHUNKS_PER_TASK = 8  # more would save little, and show progress too seldom


@dataclass(frozen=True)
class _Chunk:
    """The `frames` that are scored together, and their artifacts.

    Tracking can begin only at the start of a segment, so a chunk begins one halo after the start
    of its `segment`. Its task then tracks a little of the next segment, not all of the previous.
    """

    segment: int
    frames: range
    scores_key: ArtifactKey
    outlines_key: ArtifactKey | None

    @property
    def keys(self) -> tuple[ArtifactKey, ...]:
        return (self.scores_key, self.outlines_key) if self.outlines_key else (self.scores_key,)


@dataclass(frozen=True)
class ScoredItem:
    """The artifacts that hold the raw scores of `item`."""

    item: Item
    clip: Clip
    chunks: tuple[_Chunk, ...]

    def read_scores(self, store: Store) -> tuple[TrackedItem, np.ndarray]:
        """Return the item's faces, and their (rows, targets) raw scores; NaN where not usable."""
        arrays = [store.open(chunk.scores_key) for chunk in self.chunks]
        table = FaceTable.concatenate([FaceTable.from_metadata(a.metadata) for a in arrays])
        timestamps = self.clip.read_timestamps(store)
        tracked = TrackedItem.from_face_table(self.item, self.clip, timestamps, table)
        scores = np.concatenate([array[:] for array in arrays])
        return tracked, np.where(tracked.tracklet_id[:, None] < 0, np.nan, scores)

    def iter_outlines(self, store: Store) -> Iterator[np.ndarray]:
        """Yield the (rows, 139) outlines of the same faces, a chunk of whole frames at a time."""
        return (store.read(chunk.outlines_key) for chunk in self.chunks if chunk.outlines_key)


def score_items(
    executor: Executor, model: Model, clips: Mapping[Item, Clip], store_outlines: bool = False
) -> tuple[dict[Item, ScoredItem], list[ItemError]]:
    """Score every face of `clips` with `model`. Return each item's artifacts, or else its error.

    With `store_outlines`, each face's head rotation and landmarks are stored too.
    """
    total_cost = sum(max(clip.frame_count, _MIN_CLIP_COST) for clip in clips.values())
    use_tables = total_cost >= MIN_FRAMES_FOR_TABLES
    chunks_by_clip = {
        clip: tuple(_iter_chunks(model, clip, use_tables, store_outlines))
        for clip in clips.values()
    }
    options = ScorerOptions(use_tables)
    if sum(map(len, chunks_by_clip.values())) == 1:  # the worker's other threads would be idle
        thread_count = min(executor.client.nthreads().values(), default=1)
        options = ScorerOptions(use_tables, is_single_call=True, thread_count=thread_count)
    # The chunks of one task share a decoder and a tracker, since starting either is slow.
    max_frames = executor.get_max_task_cost(sum(clip.frame_count for clip in chunks_by_clip))
    chunks_per_task = min(max(max_frames // SEGMENT_FRAMES, 1), _MAX_CHUNKS_PER_TASK)
    tasks_by_clip = {
        clip: [
            _make_scoring_task(executor.store, model, options, clip, task_chunks)
            for task_chunks in batched(chunks, chunks_per_task, strict=False)
        ]
        for clip, chunks in chunks_by_clip.items()
    }
    result = executor.run_stage("Scoring frames", [*chain(*tasks_by_clip.values())], SEGMENT_FRAMES)
    scored_items = {}
    errors = []
    for item, clip in clips.items():
        if error := result.find_error(tasks_by_clip[clip]):
            errors.append(ItemError(item.name, str(error)))
        else:
            scored_items[item] = ScoredItem(item, clip, chunks_by_clip[clip])
    return scored_items, errors


def _iter_chunks(
    model: Model, clip: Clip, use_tables: bool, store_outlines: bool
) -> Iterator[_Chunk]:
    stride = clip.get_window_stride(model.metadata.rate)
    halo_frames = get_halo_frames(model.metadata.features, stride)
    inner_edges = range(SEGMENT_FRAMES + halo_frames, clip.frame_count, SEGMENT_FRAMES)
    # A packet index may fail in a later chunk, and these frames then have other numbers.
    clip_key = (clip.key, "guessed") if clip.is_packet_indexed else clip.key
    for segment, bounds in enumerate(pairwise([0, *inner_edges, clip.frame_count])):
        scores_key = ArtifactKey.from_inputs(
            "scores", SCORE_VERSION, model.key, use_tables, clip_key, stride, segment
        )
        outlines_key = None
        if store_outlines:
            outlines_key = ArtifactKey.from_inputs(
                "features", "outlines", OUTLINE_VERSION, clip_key, bounds
            )
        yield _Chunk(segment, range(*bounds), scores_key, outlines_key)


def _make_scoring_task(
    store: Store, model: Model, options: ScorerOptions, clip: Clip, chunks: Sequence[_Chunk]
) -> Task:
    return Task(
        _score_chunks,
        (store, model, options, clip, chunks),
        outputs=tuple(key for chunk in chunks for key in chunk.keys),
        cost=clip.estimate_tracking_cost(range(chunks[0].frames.start, chunks[-1].frames.stop)),
        input_path=clip.file.path,
        needs_face_models=clip.needs_tracking,
    )


def _score_chunks(
    store: Store, model: Model, options: ScorerOptions, clip: Clip, chunks: Sequence[_Chunk]
) -> None:
    """Store the scores and outlines of consecutive `chunks` that `store` lacks."""
    missing_keys = set(find_missing_artifacts(store, [k for chunk in chunks for k in chunk.keys]))
    pending_indices = [i for i, chunk in enumerate(chunks) if missing_keys & set(chunk.keys)]
    if not pending_indices:
        return
    chunks = chunks[pending_indices[0] : pending_indices[-1] + 1]
    load_scorer = partial(
        get_worker_cached, f"{model.key}-{options}", partial(model.build_scorer, options)
    )
    with (
        ThreadPoolExecutor(1) as background_thread,
        closing(_iter_chunk_faces(store, model, clip, chunks)) as batches,
    ):
        # The model loads while the first chunk is being tracked.
        needs_scorer = any(chunk.scores_key in missing_keys for chunk in chunks)
        scorer_future = background_thread.submit(load_scorer) if needs_scorer else None
        for chunk, batch in zip(chunks, batches, strict=True):
            if chunk.outlines_key and chunk.outlines_key in missing_keys:
                store.write(chunk.outlines_key, compute_outlines(batch.faces.landmarks[batch.rows]))
            if scorer_future and chunk.scores_key in missing_keys:
                scorer = scorer_future.result()
                try:
                    scores = scorer([batch])
                except InputError as error:
                    raise InputError(f"{clip.file.path}: {error}") from None
                store.write(chunk.scores_key, scores, batch.faces.table[batch.rows].to_metadata())


def _iter_chunk_faces(
    store: Store, model: Model, clip: Clip, chunks: Sequence[_Chunk]
) -> Generator[PaddedFaceBatch]:
    """Yield the faces of each of the consecutive `chunks` with their halo, from one decoder."""
    stride = clip.get_window_stride(model.metadata.rate)
    halo_frames = get_halo_frames(model.metadata.features, stride)
    stop_frame = min(chunks[-1].frames.stop + halo_frames, clip.frame_count)
    frames = range(chunks[0].segment * SEGMENT_FRAMES, stop_frame)
    buffer: list[FaceBatch] = []  # one element for each frame
    with closing(iter_face_batches(store, clip, frames)) as frame_batches:
        for chunk in chunks:
            first_frame = chunk.segment * SEGMENT_FRAMES
            buffer = [batch for batch in buffer if batch.table.frame[0] >= first_frame]
            frame_count = chunk.frames.stop + halo_frames - first_frame
            buffer += islice(frame_batches, frame_count - len(buffer))
            clip.file.validate_unchanged()
            faces = attach_own_features(clip, FaceBatch.concatenate(buffer))
            yield PaddedFaceBatch.from_frames(faces, chunk.frames, stride, clip.discontinuities)
