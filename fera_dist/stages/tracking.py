"""The tracking stage: one decoding pass stores a segment's landmarks and registered faces."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from itertools import batched, chain
from typing import Any

import numpy as np

from fera_dist.datasets import Item, read_landmarks, read_own_features
from fera_dist.errors import ItemError
from fera_dist.execution.executor import Executor
from fera_dist.execution.tasks import Task
from fera_dist.faces import SEGMENT_FRAMES, WARMUP_FRAMES, Face, Tracker, find_faces
from fera_dist.media import read_frames
from fera_dist.store import ArtifactKey, Store
from fera_dist.tracks.clips import Clip, InputFile
from fera_dist.tracks.face_batch import NO_FACE, NO_FEATURES, OK, FaceBatch, FaceTable
from fera_dist.tracks.items import TrackedItem

_METADATA_BATCH_SIZE = 256  # metadata as lists is many times the size of the arrays

type StoredTracks = tuple[FaceTable, np.ndarray]  # a segment's table and landmarks


def track_faces(
    executor: Executor, clips: Mapping[Item, Clip]
) -> tuple[dict[Item, TrackedItem], list[ItemError]]:
    """Store the tracks and volumes of `clips`. Return each item's faces, or else its error."""
    store = executor.store
    tasks_by_item = {
        item: [_make_tracking_task(store, clip, segment) for segment in clip.segments]
        for item, clip in clips.items()
    }
    result = executor.run_stage("Tracking faces", [*chain(*tasks_by_item.values())], SEGMENT_FRAMES)
    errors = []
    track_keys = {}
    for item, clip in clips.items():
        if error := result.find_error(tasks_by_item[item]):
            errors.append(ItemError(item.name, str(error)))
        else:
            track_keys[item] = [clip.get_track_key(segment) for segment in clip.segments]
    tables = _read_face_tables(store, [*chain(*track_keys.values())])
    tracked_items = {}
    for item, keys in track_keys.items():
        clip = clips[item]
        table, _ = _read_own_features(clip, FaceTable.concatenate([tables[key] for key in keys]))
        timestamps = clip.read_timestamps(store)
        tracked_items[item] = TrackedItem.from_face_table(item, clip, timestamps, table)
    return tracked_items, errors


def _make_tracking_task(store: Store, clip: Clip, segment: int) -> Task:
    return Task(
        _track_segment,
        (store, clip, segment),
        outputs=(clip.get_volume_key(segment), clip.get_track_key(segment)),
        cost=clip.estimate_tracking_cost(clip.get_segment_frames(segment)),
        input_path=clip.file.path,
        needs_face_models=clip.needs_tracking,
    )


def _read_face_tables(store: Store, keys: Sequence[ArtifactKey]) -> dict[ArtifactKey, FaceTable]:
    tables = {}
    for key_batch in batched(keys, _METADATA_BATCH_SIZE, strict=False):
        for key, metadata in zip(key_batch, store.read_metadata(key_batch), strict=True):
            # `open` raises for missing metadata, after it has ruled out a stale NFS cache.
            tables[key] = FaceTable.from_metadata(metadata or store.open(key).metadata)
    return tables


def _track_segment(store: Store, clip: Clip, segment: int) -> None:
    """Store the volume of `segment`, and its tracks unless `store` has them."""
    track_key = clip.get_track_key(segment)
    (metadata,) = store.read_metadata([track_key])
    stored_tracks = None
    if metadata is not None:
        stored_tracks = FaceTable.from_metadata(metadata), store.read(track_key)
    frames = clip.get_segment_frames(segment)
    faces = FaceBatch.concatenate(iter_face_batches(store, clip, frames, stored_tracks))
    clip.file.validate_unchanged()
    if stored_tracks is None:
        store.write(track_key, faces.landmarks, faces.table.to_metadata())
    transforms = faces.transform.reshape(-1, 6).tolist()
    store.write(clip.get_volume_key(segment), faces.pixels, {"transform": transforms})


def iter_face_batches(
    store: Store, clip: Clip, frames: range, stored_tracks: StoredTracks | None = None
) -> Generator[FaceBatch]:
    """Decode, track and register `frames`, which must start a segment, and yield each one's faces.

    With `stored_tracks`, nothing is tracked again. Before storing anything computed from the
    faces, call `clip.file.validate_unchanged`.
    """
    uses_tracker = clip.needs_tracking and not stored_tracks
    file_landmarks = None
    if clip.landmarks and not stored_tracks:
        file_landmarks = _read_landmark_file(clip.landmarks, clip.frame_count)
    first_frame = max(frames.start - WARMUP_FRAMES, 0) if uses_tracker else frames.start
    tracker = Tracker(first_frame)
    images: Any = read_frames(clip.file.path, clip.read_timeline(store), first_frame, frames.stop)
    with closing(images):
        for frame, rgb in enumerate(images, first_frame):
            faces: list[Face] | None
            if clip.is_aligned:
                faces = None
            elif stored_tracks:
                faces = list(_iter_stored_faces(stored_tracks, frame))
            elif file_landmarks is not None:
                landmarks = file_landmarks[frame]
                faces = [] if np.isnan(landmarks).all() else [Face(landmarks, np.nan, OK)]
            elif clip.kind == "photo":
                faces = find_faces(rgb)
            else:
                faces = tracker.push(rgb)
            if frame >= frames.start:
                yield FaceBatch.from_frame(frame, rgb, faces, clip.registration)


@lru_cache(maxsize=1)  # or each segment of a long video would parse the whole file
def _read_landmark_file(file: InputFile, frame_count: int) -> np.ndarray:
    landmarks = read_landmarks(file.path, frame_count)
    file.validate_unchanged()
    return landmarks


def _iter_stored_faces(stored_tracks: StoredTracks, frame: int) -> Iterator[Face]:
    table, landmarks = stored_tracks
    for row in np.flatnonzero((table.frame == frame) & (table.status != NO_FACE)):
        yield Face(landmarks[row], table.confidence[row], table.status[row])


def load_faces(store: Store, clip: Clip, frames: range, halo_frames: int = 0) -> FaceBatch:
    """Return the stored faces of `frames`, and of up to `halo_frames` before and after them."""
    start = max(frames.start - halo_frames, 0)
    stop = min(frames.stop + halo_frames, clip.frame_count)
    batches = []
    for segment in range(start // SEGMENT_FRAMES, -(-stop // SEGMENT_FRAMES)):
        tracks = store.open(clip.get_track_key(segment))
        volume = store.open(clip.get_volume_key(segment))
        table = FaceTable.from_metadata(tracks.metadata)
        rows = slice(*np.searchsorted(table.frame, [start, stop]))
        transform = np.array(volume.metadata["transform"][rows], np.float32).reshape(-1, 2, 3)
        batches.append(FaceBatch(table[rows], tracks[rows], volume[rows], transform))
    return attach_own_features(clip, FaceBatch.concatenate(batches))


def attach_own_features(clip: Clip, faces: FaceBatch) -> FaceBatch:
    """Return `faces` with the user's own features of `clip`."""
    table, own_features = _read_own_features(clip, faces.table)
    return replace(faces, table=table, own_features=own_features)


def _read_own_features(clip: Clip, table: FaceTable) -> tuple[FaceTable, dict[str, np.ndarray]]:
    """Return `table`, with NO_FEATURES where one is not finite, and each row's own features."""
    own_features = {}
    status = table.status.copy()
    for name, file in clip.own_features:
        values = read_own_features(file.path, clip.frame_count)[table.frame].astype(np.float32)
        file.validate_unchanged()
        status[(status == OK) & ~np.isfinite(values).all(1)] = NO_FEATURES
        own_features[name] = values
    return replace(table, status=status), own_features
