"""Finding the face that `explain` is asked about, and extracting its features as `predict` does."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fera_dist.datasets import Item
from fera_dist.errors import InputError, format_unknown_name, list_error_messages
from fera_dist.execution.executor import Executor
from fera_dist.model.baseline import select_reference_frames
from fera_dist.model.serialization import ModelMetadata
from fera_dist.stages.features import load_selected_faces
from fera_dist.stages.tracking import track_faces
from fera_dist.tracks.face_batch import OK
from fera_dist.tracks.items import TrackedItem
from fera_dist.tracks.selection import FaceSelection
from fera_dist.workflows.preprocess import preprocess_items

_MAX_SUGGESTED_PATHS = 10_000


@dataclass(frozen=True)
class FaceQuery:
    """One face in one frame, as the predictions' `path`, `frame` and `face_id` name it."""

    path: str | None
    frame: int | None
    face_id: int


@dataclass(frozen=True, eq=False)
class ExplainedFace:
    """A face's `name`, its registered `pixels`, and the `values` of each feature.

    The first row of each feature's values is the face's. Any others are its baseline's references.
    """

    name: str
    pixels: np.ndarray
    values: list[np.ndarray]


def load_explained_face(
    executor: Executor, metadata: ModelMetadata, items: Sequence[Item], query: FaceQuery
) -> ExplainedFace:
    """Track the one of `items` that `query` names, and extract the features of that face."""
    item = _select_item(items, query.path)
    has_baseline = metadata.baseline != "none"
    if has_baseline and query.face_id:
        raise InputError("Under a baseline only face_id 0 can be explained; leave `face_id=` out.")
    subject_items = [item]
    if has_baseline and item.subject:
        subject_items = [other for other in items if other.subject == item.subject]
    clips, errors = preprocess_items(
        executor, subject_items, metadata.registration, metadata.features
    )
    tracked_items, tracking_errors = track_faces(executor, clips)
    if errors or tracking_errors:
        raise InputError("\n".join(list_error_messages([*errors, *tracking_errors])))

    face = tracked_items[item].select_rows(_find_row(tracked_items[item], query), metadata.rate)
    references: list[FaceSelection] = []
    if has_baseline:
        reference_frames = select_reference_frames(metadata.baseline, [*tracked_items.values()])
        for tracked, frames in zip(tracked_items.values(), reference_frames, strict=True):
            references += tracked.select_frames(frames, metadata.rate).split_by_segment()
    face_batch = load_selected_faces(executor.store, face, metadata.features)
    values = [[face_batch.extract_features(feature)] for feature in metadata.features]
    for selection in references:  # one at a time, since they may be spread over hours of video
        batch = load_selected_faces(executor.store, selection, metadata.features)
        for feature, feature_values in zip(metadata.features, values, strict=True):
            feature_values.append(batch.extract_features(feature))
    name = f"{item.name}, frame {face.frame[0]}"
    if query.face_id:
        name += f", face {query.face_id}"
    pixels = face_batch.faces.pixels[face_batch.rows[0]].copy()
    return ExplainedFace(name, pixels, [np.concatenate(arrays) for arrays in values])


def _select_item(items: Sequence[Item], path: str | None) -> Item:
    """Return the one of `items` called `path`, or the only one if `path` is None."""
    matches = [item for item in items if path in (None, item.name)]
    if not matches:
        names = [item.name for item in items[:_MAX_SUGGESTED_PATHS]]
        raise InputError(format_unknown_name("path", path, names))
    if len(matches) > 1:
        hint = "list it once" if path else f"name one with `path=`, such as {matches[0].name}"
        raise InputError(f"The input has {len(matches):,} items to choose from; {hint}.")
    return matches[0]


def _find_row(tracked: TrackedItem, query: FaceQuery) -> np.ndarray:
    """Return the (1,) row of the face that `query` names, which must be usable."""
    name = tracked.item.name
    frame_count = tracked.clip.frame_count
    frame = 0 if query.frame is None and frame_count == 1 else query.frame
    if frame is None or not 0 <= frame < frame_count:
        raise InputError(
            f"{name} has {frame_count:,} frames; choose a `frame=` from 0 to {frame_count - 1}."
        )
    is_usable = (tracked.face_id == query.face_id) & (tracked.table.status == OK)
    if not is_usable.any():
        raise InputError(f"{name} never shows a usable face {query.face_id}, so it has no score.")
    rows = np.flatnonzero(is_usable & (tracked.table.frame == frame))
    if not len(rows):
        usable_frames = tracked.table.frame[is_usable]
        nearest_frame = usable_frames[abs(usable_frames - frame).argmin()]
        raise InputError(
            f"Frame {frame} of {name} has no usable face {query.face_id}, so it has no score; "
            f"the nearest that has is frame {nearest_frame}."
        )
    return rows
