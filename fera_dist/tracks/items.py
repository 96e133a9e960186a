"""Tracked items, with an id for each face, and the table that concatenates several."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fera_dist.datasets import Item
from fera_dist.faces import has_similar_face, identify
from fera_dist.tracks.clips import Clip
from fera_dist.tracks.face_batch import NO_FACE, NO_FEATURES, OK, FaceTable
from fera_dist.tracks.selection import FaceSelection

ASSUMED_FRAME_RATE = 30.0  # of image sequences, when nothing in an experiment has a frame rate


@dataclass(frozen=True, eq=False)
class TrackedItem:
    """The faces of an item. Face 0, the primary face, is the one that its labels describe.

    Attributes:
        item: The item.
        clip: Its probed media.
        timestamps: (frames,) seconds from the first frame.
        table: A row for each face of each frame.
        face_id: (rows,) -1 without a face.
        tracklet_id: (rows,) the unbroken sequence of one usable face, or -1.
    """

    item: Item
    clip: Clip
    timestamps: np.ndarray
    table: FaceTable
    face_id: np.ndarray
    tracklet_id: np.ndarray

    @classmethod
    def from_face_table(
        cls, item: Item, clip: Clip, timestamps: np.ndarray, table: FaceTable
    ) -> Self:
        """Assign face ids and tracklet ids to the rows of `table`."""
        face_rows = np.flatnonzero(table.status != NO_FACE)
        face_id = np.full(len(table), -1)
        face_id[face_rows] = 0
        if len(face_rows) > 1 and clip.needs_tracking:
            faces = table[face_rows]
            if clip.frame_rate:
                seconds = timestamps[faces.frame]
            else:
                seconds = faces.frame / ASSUMED_FRAME_RATE
            ticks = faces.get_frame_ticks(clip.discontinuities)
            face_id[face_rows] = identify(ticks, seconds, faces.box, item.face_rule)
        if clip.own_features:  # they describe the primary face only
            is_secondary = (face_id > 0) & (table.status == OK)
            table = replace(table, status=np.where(is_secondary, NO_FEATURES, table.status))
        tracklet_id = table.assign_tracklet_ids(clip.discontinuities)
        return cls(item, clip, timestamps, table, face_id, tracklet_id)

    @cached_property
    def primary_rows(self) -> np.ndarray:
        """(frames,) the row of the primary face, or -1 where it is not usable."""
        rows = np.flatnonzero((self.face_id == 0) & (self.table.status == OK))
        primary_rows = np.full(self.clip.frame_count, -1)
        primary_rows[self.table.frame[rows]] = rows
        return primary_rows

    @property
    def usable_frames(self) -> np.ndarray:
        """The frames in which the primary face is usable."""
        return np.flatnonzero(self.primary_rows >= 0)

    @property
    def has_similar_face(self) -> bool:
        """Whether the two largest faces have a similar size."""
        return has_similar_face(self.face_id, self.table.box)

    def select_rows(self, rows: np.ndarray, model_frame_rate: float | None) -> FaceSelection:
        """Return the faces of `rows`, with the window stride for `model_frame_rate`."""
        frame = self.table.frame[rows]
        face_index = rows - np.searchsorted(self.table.frame, frame)
        stride = self.clip.get_window_stride(model_frame_rate)
        return FaceSelection(self.clip, stride, frame, face_index)

    def select_frames(self, frames: np.ndarray, model_frame_rate: float | None) -> FaceSelection:
        """Return the primary face of `frames`, in all of which it must be usable."""
        return self.select_rows(self.primary_rows[frames], model_frame_rate)


class TrackTable:
    """The concatenated rows of `tracked_items`, for a model of `model_frame_rate`.

    Attributes:
        tracked_items: The items.
        item_starts: (items + 1,) each item's first row, then the number of rows.
        item_index: (rows,) an index into `tracked_items`.
        faces: The rows' frames, statuses and boxes.
        face_id: (rows,) -1 without a face.
        timestamp: (rows,) seconds from the item's first frame.
        tracklet_id: (rows,) unique across items; -1 without a usable face.
        frame_rate: (rows,) the clip's, or else the model's, or 0.
        track_id: (rows,) equal for one face in one item. Rows without a face go with face 0.
    """

    def __init__(
        self, tracked_items: Sequence[TrackedItem], model_frame_rate: float | None
    ) -> None:
        row_counts = [len(tracked.table) for tracked in tracked_items]
        self.tracked_items = tracked_items
        self.item_starts = np.cumsum([0, *row_counts])
        self.item_index = np.repeat(np.arange(len(tracked_items)), row_counts)
        self.faces = FaceTable.concatenate([tracked.table for tracked in tracked_items])
        self.face_id = np.concatenate([tracked.face_id for tracked in tracked_items])
        self.timestamp = np.concatenate(
            [tracked.timestamps[tracked.table.frame] for tracked in tracked_items]
        )
        first_rows = self.item_starts[self.item_index]
        local_ids = np.concatenate([tracked.tracklet_id for tracked in tracked_items])
        self.tracklet_id = np.where(local_ids < 0, -1, local_ids + first_rows)
        frame_rates = [t.clip.frame_rate or model_frame_rate or 0.0 for t in tracked_items]
        self.frame_rate = np.repeat(frame_rates, row_counts)
        self.track_id = first_rows + self.face_id.clip(0)

    def __len__(self) -> int:
        return len(self.item_index)

    def get_primary_rows(self, item_index: int, frames: np.ndarray) -> np.ndarray:
        """Return the rows of an item's primary face in `frames`, where it must be usable."""
        return self.item_starts[item_index] + self.tracked_items[item_index].primary_rows[frames]
