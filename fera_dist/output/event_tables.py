"""The table of activations, and the summary of each face in each clip."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fera_dist.model.postprocessing import vote_emotions
from fera_dist.output.columns import to_number_column, to_text_column
from fera_dist.output.frame_tables import build_item_columns
from fera_dist.output.prediction_batch import PredictionBatch

MIN_ACTIVE_INTENSITY = 0.5  # it rounds to 1, the weakest that FACS codes


class _Events(NamedTuple):
    """Each event's target, its rows in the track table, and whether the frames beside it count."""

    target: np.ndarray
    onset: np.ndarray
    peak: np.ndarray
    offset: np.ndarray
    is_onset_observed: np.ndarray
    is_offset_observed: np.ndarray


def _get_active_mask(batch: PredictionBatch) -> np.ndarray:
    """Return (rows, targets) bool. AUs and emotions are 0 or 1, so one bound serves all tasks."""
    return batch.outputs.y_pred >= MIN_ACTIVE_INTENSITY


def _find_events(batch: PredictionBatch) -> _Events:
    """Return each maximal sequence of rows of one tracklet in which a target is active."""
    tracklet_id = np.where(batch.is_scored, batch.table.tracklet_id, -1)
    order = np.argsort(tracklet_id, kind="stable")
    # Element i says whether sorted rows i - 1 and i are in one tracklet.
    is_linked = np.diff(tracklet_id[order], prepend=-2, append=-2) == 0
    target_events = []
    for target, is_active in enumerate(_get_active_mask(batch)[order].T):
        continues = is_linked & np.r_[False, is_active] & np.r_[is_active, False]
        onsets = np.flatnonzero(is_active & ~continues[:-1])
        offsets = np.flatnonzero(is_active & ~continues[1:])
        scores = batch.outputs.score[order, target]
        peaks = [i + scores[i : j + 1].argmax() for i, j in zip(onsets, offsets, strict=True)]
        events = _Events(
            target=np.full(len(onsets), target),
            onset=order[onsets],
            peak=order[np.array(peaks, int)],
            offset=order[offsets],
            is_onset_observed=is_linked[onsets],
            is_offset_observed=is_linked[offsets + 1],
        )
        target_events.append(events)
    return _Events(*map(np.concatenate, zip(*target_events, strict=True)))


def build_event_table(batch: PredictionBatch) -> pa.Table:
    """Return a row for each event of `batch`, sorted by item, onset and face."""
    table = batch.table
    events = _find_events(batch)
    onsets = events.onset
    order = np.lexsort((table.face_id[onsets], table.faces.frame[onsets], table.item_index[onsets]))
    events = _Events(*(values[order] for values in events))
    rows_by_phase = {"onset": events.onset, "peak": events.peak, "offset": events.offset}

    columns = build_item_columns(table, batch.item_columns, table.item_index[events.onset])
    columns["face_id"] = to_number_column(table.face_id[events.onset], np.int32)
    columns["target"] = to_text_column(batch.metadata.targets, events.target)
    for phase, rows in rows_by_phase.items():
        columns[phase] = to_number_column(table.timestamp[rows].round(6), np.float64)
    columns["duration"] = to_number_column(_compute_durations(batch, events).round(6), np.float64)
    for phase, rows in rows_by_phase.items():
        columns[f"{phase}_frame"] = to_number_column(table.faces.frame[rows], np.int64)
    columns["peak_score"] = to_number_column(batch.outputs.score[events.peak, events.target])
    columns["onset_seen"] = to_number_column(events.is_onset_observed, np.int8)
    columns["offset_seen"] = to_number_column(events.is_offset_observed, np.int8)
    return pa.table(columns)


def _compute_durations(batch: PredictionBatch, events: _Events) -> np.ndarray:
    """Return the seconds from the onset of each of `events` to the end of its last frame."""
    table = batch.table
    frame_rates = np.array([tracked.clip.frame_rate or np.nan for tracked in table.tracked_items])
    item_index = table.item_index[events.onset]
    end_times = table.timestamp[events.offset] + 1 / frame_rates[item_index]
    for event in np.flatnonzero(events.is_offset_observed):  # the frame interval may vary
        next_frame = table.faces.frame[events.offset[event]] + 1
        end_times[event] = table.tracked_items[item_index[event]].timestamps[next_frame]
    return end_times - table.timestamp[events.onset]


def build_summary_table(batch: PredictionBatch) -> pa.Table:
    """Return a row for each face of each item, or for an item without any face."""
    table = batch.table
    outputs = batch.outputs
    metadata = batch.metadata
    track_ids, first_rows, row_tracks = np.unique(
        table.track_id, return_index=True, return_inverse=True
    )
    item_index = table.item_index[first_rows]
    scored_counts = np.bincount(row_tracks, batch.is_scored)

    def average_scored_rows(values: np.ndarray) -> pa.Array:
        totals = np.bincount(row_tracks, np.where(batch.is_scored, values, 0))
        return to_number_column(totals / np.where(scored_counts > 0, scored_counts, np.nan))

    has_face = np.bincount(row_tracks, table.face_id >= 0) > 0
    face_ids = np.where(has_face, track_ids - table.item_starts[item_index], np.nan)
    frame_counts = np.array([tracked.clip.frame_count for tracked in table.tracked_items])
    columns = build_item_columns(table, batch.item_columns, item_index)
    columns["face_id"] = to_number_column(face_ids, np.int32)
    columns["frames"] = to_number_column(frame_counts[item_index], np.int64)
    columns["frames_scored"] = to_number_column(scored_counts, np.int64)
    if metadata.task == "emotion":
        clip_emotions = vote_emotions(outputs, table.track_id)[first_rows]
        columns["clip_emotion"] = to_text_column(metadata.targets, clip_emotions)
    events = _find_events(batch)
    is_active = _get_active_mask(batch)
    values = outputs.y_pred if metadata.task == "intensity" else outputs.score
    for index, target in enumerate(metadata.targets):
        event_tracks = row_tracks[events.onset[events.target == index]]
        event_counts = np.bincount(event_tracks, minlength=len(track_ids))
        known_counts = np.where(scored_counts > 0, event_counts, np.nan)
        columns[f"{target}_share"] = average_scored_rows(is_active[:, index])
        columns[f"{target}_events"] = to_number_column(known_counts, np.int64)
        columns[f"{target}_mean"] = average_scored_rows(values[:, index])
    return pa.table(columns)
