"""Storing the volumes and features of every face. An item that fails does not affect the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from fera_dist.datasets import Item
from fera_dist.errors import ItemError
from fera_dist.execution.executor import Executor
from fera_dist.faces import SEGMENT_FRAMES, Registration
from fera_dist.features import Feature
from fera_dist.stages.features import FEATURE_STAGE, make_feature_task
from fera_dist.stages.tracking import track_faces
from fera_dist.store import ArtifactKey
from fera_dist.tracks.face_batch import OK
from fera_dist.tracks.items import TrackedItem
from fera_dist.tracks.selection import FaceSelection
from fera_dist.workflows.preprocess import (
    get_median_frame_rate,
    preprocess_items,
    select_default_features,
)


@dataclass(frozen=True, eq=False)
class StoredSegment:
    """The artifacts of the usable faces in one segment of a clip.

    Attributes:
        track_key: The landmarks.
        volume_key: The registered faces.
        rows: The usable rows of those two.
        feature_keys: For each feature, the artifact that holds only those rows.
    """

    track_key: ArtifactKey
    volume_key: ArtifactKey
    rows: np.ndarray
    feature_keys: tuple[ArtifactKey, ...]


@dataclass(frozen=True, eq=False)
class StoredExtraction:
    """`segments` concatenate to one row for each usable face of `tracked_items`, in order."""

    tracked_items: list[TrackedItem]
    segments: list[StoredSegment]
    features: tuple[Feature, ...]
    frame_rate: float | None
    errors: list[ItemError]


def extract_items(
    executor: Executor,
    items: Sequence[Item],
    features: Sequence[Feature] | None,
    frame_rate: float | None,
) -> StoredExtraction:
    """Store the faces of `items` and their `features`, with temporal windows at `frame_rate`.

    Both default to what suits the items. Fitted features are left out, since they have no values
    until a fold's training samples are known.
    """
    clips, errors = preprocess_items(executor, items, Registration(), features or ())
    tracked_items, tracking_errors = track_faces(executor, clips)
    errors += tracking_errors
    tracked_clips = [tracked.clip for tracked in tracked_items.values()]
    if features is None:
        features = select_default_features(tracked_clips)
    features = tuple(feature for feature in features if not feature.is_fitted)
    frame_rate = frame_rate or get_median_frame_rate(tracked_clips)

    selections = {}
    tasks = {}
    for item, tracked in tracked_items.items():
        usable_faces = tracked.select_rows(np.flatnonzero(tracked.table.status == OK), frame_rate)
        selections[item] = [*usable_faces.split_by_segment()]
        tasks[item] = [
            make_feature_task(executor.store, "features", features, [selection], item.path)
            for selection in selections[item]
        ]
    all_tasks = [task for task in chain(*tasks.values()) if task.outputs]
    result = executor.run_stage(FEATURE_STAGE, all_tasks, SEGMENT_FRAMES)

    extracted_items = []
    segments = []
    for item, tracked in tracked_items.items():
        if error := result.find_error(tasks[item]):
            errors.append(ItemError(item.name, str(error)))
            continue
        extracted_items.append(tracked)
        for selection, task in zip(selections[item], tasks[item], strict=True):
            segments.append(_locate_segment(tracked, selection, task.outputs))
    return StoredExtraction(extracted_items, segments, features, frame_rate, errors)


def _locate_segment(
    tracked: TrackedItem, selection: FaceSelection, feature_keys: tuple[ArtifactKey, ...]
) -> StoredSegment:
    """Return the artifacts of `selection`, which lies in one segment of `tracked`."""
    segment = int(selection.frame[0] // SEGMENT_FRAMES)
    frames = tracked.table.frame
    first_row = frames.searchsorted(segment * SEGMENT_FRAMES)
    rows = frames.searchsorted(selection.frame) + selection.face_index - first_row
    clip = tracked.clip
    return StoredSegment(
        clip.get_track_key(segment), clip.get_volume_key(segment), rows, feature_keys
    )
