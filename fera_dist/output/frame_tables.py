"""The table of predictions, with a row for each frame and face."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from fera_dist.media.sequences import list_sequence_names
from fera_dist.model.postprocessing import FrameOutputs, vote_emotions
from fera_dist.output.columns import Columns, to_number_column, to_text_column
from fera_dist.tracks.face_batch import NO_BASELINE, OK, STATUSES, FaceTable
from fera_dist.tracks.items import TrackTable


def build_frame_table(
    table: TrackTable,
    task: str,
    targets: Sequence[str],
    outputs: FrameOutputs,
    item_columns: Mapping[str, Sequence[str]],
    has_image_column: bool,
) -> pa.Table:
    """Return the rows of `table` with their `outputs`, sorted by item, frame and face.

    `item_columns` adds columns with one value for each item. `has_image_column` adds the file name
    of each frame of an image sequence.
    """
    rows = get_row_order(table)
    clip_emotions = vote_emotions(outputs, table.track_id)[rows] if task == "emotion" else None
    outputs = outputs[rows]
    columns = build_item_columns(table, item_columns, table.item_index[rows])
    if has_image_column:
        columns["image"] = _build_image_column(table, rows)
    timestamps = table.timestamp[rows]
    columns |= build_face_columns(table.faces[rows], table.face_id[rows], timestamps, outputs)
    columns |= build_output_columns(task, targets, outputs, clip_emotions)
    return pa.table(columns)


def get_row_order(table: TrackTable) -> np.ndarray:
    """Return the rows of `table` sorted by item, frame and face id."""
    return np.lexsort((table.face_id, table.faces.frame, table.item_index))


def build_item_columns(
    table: TrackTable, item_columns: Mapping[str, Sequence[str]], item_indices: np.ndarray
) -> Columns:
    """Return `path` and `item_columns` for rows of the items `item_indices` of `table`."""
    paths = [tracked.item.name for tracked in table.tracked_items]
    values_by_name = {"path": paths, **item_columns}
    return {name: to_text_column(values, item_indices) for name, values in values_by_name.items()}


def _build_image_column(table: TrackTable, rows: np.ndarray) -> pa.Array:
    """Return the image file name of each of `rows`; null for videos and photos."""
    names: list[str] = []
    first_name_index = np.full(len(table.tracked_items), -1)
    for item_index, tracked in enumerate(table.tracked_items):
        if tracked.clip.kind == "sequence":
            first_name_index[item_index] = len(names)
            names += list_sequence_names(tracked.clip.file.path)
            tracked.clip.file.validate_unchanged()
    starts = first_name_index[table.item_index[rows]]
    return to_text_column(names, np.where(starts < 0, -1, starts + table.faces.frame[rows]))


def build_face_columns(
    faces: FaceTable, face_id: np.ndarray, timestamps: np.ndarray, outputs: FrameOutputs
) -> Columns:
    """Return the columns from `frame` to `box_height`. All arguments have the rows of `faces`."""
    is_scored = ~np.isnan(outputs.score).all(1)
    status = np.where((faces.status == OK) & ~is_scored, NO_BASELINE, faces.status)
    columns = {
        "frame": to_number_column(faces.frame, np.int64),
        "face_id": to_number_column(np.where(face_id < 0, np.nan, face_id), np.int32),
        "timestamp": to_number_column(timestamps.round(6), np.float64),
        "success": to_number_column(is_scored, np.int8),
        "status": to_text_column(STATUSES, status),
        "confidence": to_number_column(faces.confidence),
    }
    for index, name in enumerate(("box_x", "box_y", "box_width", "box_height")):
        columns[name] = to_number_column(faces.box[:, index])
    return columns


def build_output_columns(
    task: str,
    targets: Sequence[str],
    outputs: FrameOutputs,
    clip_emotions: np.ndarray | None = None,
) -> Columns:
    """Return the columns of `outputs` for each of `targets`, and any `clip_emotions` by index."""
    columns = {}
    if task == "emotion":
        is_scored = ~np.isnan(outputs.score).all(1)
        emotions = np.where(is_scored, outputs.y_pred.argmax(1), -1)
        columns["emotion"] = to_text_column(targets, emotions)
    if clip_emotions is not None:
        columns["clip_emotion"] = to_text_column(targets, clip_emotions)
    for index, target in enumerate(targets):
        columns[f"{target}_score"] = to_number_column(outputs.score[:, index])
        if task == "intensity":
            columns[f"{target}_r"] = to_number_column(outputs.y_pred[:, index])
            continue
        if task == "au":
            columns[f"{target}_c"] = to_number_column(outputs.y_pred[:, index], np.int8)
        columns[f"{target}_p"] = to_number_column(outputs.probability[:, index])
    return columns
