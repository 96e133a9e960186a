"""The faces of consecutive frames, from which features are extracted."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from fera_dist.faces import STATUSES as TRACKER_STATUSES
from fera_dist.faces import (
    Face,
    Registration,
    compute_face_boxes,
    find_runs,
    register,
    register_aligned,
)
from fera_dist.geometry import MESH_POINTS

STATUSES = (*TRACKER_STATUSES, "no_features", "no_baseline")
OK = STATUSES.index("ok")
NO_FACE = STATUSES.index("no_face")
NO_FEATURES = STATUSES.index("no_features")
NO_BASELINE = STATUSES.index("no_baseline")


@dataclass(frozen=True, eq=False)
class FaceTable:
    """One row for every face of every frame, in frame order. A frame with no face has one too."""

    frame: np.ndarray  # (n,) int64
    status: np.ndarray  # (n,) int64, an index into STATUSES
    confidence: np.ndarray  # (n,)
    box: np.ndarray  # (n, 4) x, y, width and height in source pixels

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(
            self.frame[rows], self.status[rows], self.confidence[rows], self.box[rows]
        )

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        """Return the rows of all `tables`, in order."""
        return cls(
            np.concatenate([table.frame for table in tables]),
            np.concatenate([table.status for table in tables]),
            np.concatenate([table.confidence for table in tables]),
            np.concatenate([table.box for table in tables]),
        )

    def to_metadata(self) -> dict[str, list[Any]]:
        """Return the table as strict JSON. Rows without a face have no confidence or box."""
        has_face = self.status != NO_FACE
        confidences = self.confidence[has_face].tolist()
        return {
            "frame": self.frame.tolist(),
            "status": [STATUSES[status] for status in self.status],
            "confidence": [None if math.isnan(value) else value for value in confidences],
            "box": self.box[has_face].tolist(),
        }

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> Self:
        """Return the table that `to_metadata` gave `metadata` for."""
        status = np.array([STATUSES.index(name) for name in metadata["status"]], np.int64)
        has_face = status != NO_FACE
        confidence = np.full(len(status), np.nan)
        confidence[has_face] = np.array(metadata["confidence"], float)
        box = np.full((len(status), 4), np.nan)
        box[has_face] = np.reshape(metadata["box"], (-1, 4))
        return cls(np.array(metadata["frame"], np.int64), status, confidence, box)

    def get_frame_ticks(self, discontinuities: Sequence[int]) -> np.ndarray:
        """Return frame numbers that skip one at each of `discontinuities`, to end tracklets."""
        return self.frame + np.searchsorted(discontinuities, self.frame, "right")

    def find_tracklets(self, discontinuities: Sequence[int]) -> list[np.ndarray]:
        """Return the rows of each tracklet: an unbroken sequence of one usable face."""
        rows = np.flatnonzero(self.status == OK)
        if len(rows) < 2:
            return [rows] if len(rows) else []
        tracklet_ids = find_runs(self.get_frame_ticks(discontinuities)[rows], self.box[rows])
        order = np.argsort(tracklet_ids, kind="stable")
        return np.split(rows[order], np.flatnonzero(np.diff(tracklet_ids[order])) + 1)

    def assign_tracklet_ids(self, discontinuities: Sequence[int]) -> np.ndarray:
        """Return each row's index in `find_tracklets`, or -1 without a usable face."""
        tracklet_ids = np.full(len(self), -1)
        for tracklet_id, rows in enumerate(self.find_tracklets(discontinuities)):
            tracklet_ids[rows] = tracklet_id
        return tracklet_ids


@dataclass(frozen=True, eq=False)
class FaceBatch:
    """A face table with each row's landmarks and registered image."""

    table: FaceTable
    landmarks: np.ndarray  # (n, 468, 3) float32 in source pixels; NaN where unknown
    pixels: np.ndarray  # (n, size, size) uint8
    transform: np.ndarray  # (n, 2, 3) float32, from source to registered pixels
    own_features: Mapping[str, np.ndarray] = field(default_factory=dict)  # (n, d) each

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(
            self.table[rows],
            self.landmarks[rows],
            self.pixels[rows],
            self.transform[rows],
            {name: values[rows] for name, values in self.own_features.items()},
        )

    @classmethod
    def concatenate(cls, batches: Iterable[Self]) -> Self:
        """Return the rows of all `batches`, in order. A single batch is not copied."""
        batches = list(batches)
        if len(batches) == 1:
            return batches[0]
        return cls(
            FaceTable.concatenate([batch.table for batch in batches]),
            np.concatenate([batch.landmarks for batch in batches]),
            np.concatenate([batch.pixels for batch in batches]),
            np.concatenate([batch.transform for batch in batches]),
            {
                name: np.concatenate([batch.own_features[name] for batch in batches])
                for name in batches[0].own_features
            },
        )

    @classmethod
    def from_frame(
        cls, frame: int, rgb: np.ndarray, faces: Sequence[Face] | None, registration: Registration
    ) -> Self:
        """Register the `faces` of the image `rgb`. With `faces=None`, `rgb` is an aligned face."""
        row_count = len(faces) if faces else 1
        size = registration.size
        table = FaceTable(
            np.full(row_count, frame),
            np.full(row_count, NO_FACE),
            np.full(row_count, np.nan),
            np.full((row_count, 4), np.nan),
        )
        landmarks = np.full((row_count, MESH_POINTS, 3), np.nan, np.float32)
        pixels = np.zeros((row_count, size, size), np.uint8)
        transform = np.zeros((row_count, 2, 3), np.float32)
        height, width = rgb.shape[:2]
        if faces is None:
            table.status[0] = OK
            table.box[0] = (0, 0, width, height)
            pixels[0], transform[0] = register_aligned(rgb, size)
        for row, face in enumerate(faces or []):
            table.status[row] = face.status
            table.confidence[row] = round(face.confidence, 4)
            landmarks[row] = face.landmarks
            if face.status == OK:
                pixels[row], transform[row] = register(
                    rgb, face.landmarks, size, version=registration.version
                )
        if faces:
            # Only the visible area counts, or a face half outside could be taken for the largest.
            visible_landmarks = landmarks[..., :2].clip(0, np.array([width - 1, height - 1]))
            table.box[:] = compute_face_boxes(visible_landmarks).astype(float).round(2)
        return cls(table, landmarks, pixels, transform)
