"""One face in one image: its landmarks, status and bounding box."""

import math
from dataclasses import dataclass

import numpy as np

from fera_dist.geometry import BROWS, EYE_CORNERS, OUTER_LIPS, head_rotation

STATUSES = ("ok", "no_face", "turned_away", "out_of_frame", "covered")
MAX_FACES = 16

_MAX_HEAD_ANGLE = math.radians(50)  # between the face's direction and the camera axis
_REQUIRED_POINTS = np.concatenate([BROWS.ravel(), EYE_CORNERS.ravel(), OUTER_LIPS])
# How far a required point may lie outside the image, as a fraction of the extent of those points.
_MAX_OUTSIDE_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class Face:
    """A detected face.

    `landmarks` is (468, 3) float32, in source pixels. `confidence` is from 0 to 1. `status` is an
    index into `STATUSES`; only a face whose status is "ok" may be scored.
    """

    landmarks: np.ndarray
    confidence: float
    status: int


def classify_face_status(landmarks: np.ndarray, height: int, width: int, is_occluded: bool) -> int:
    """Return the index in `STATUSES` for (468, 3) `landmarks` in a `height` x `width` image.

    "out_of_frame" takes precedence over "turned_away", and both over "covered" (`is_occluded`).
    """
    points = landmarks[_REQUIRED_POINTS, :2]
    top_left = points.min(axis=0)
    bottom_right = points.max(axis=0)
    distance_outside = max(
        -top_left.min(), bottom_right[0] - (width - 1), bottom_right[1] - (height - 1)
    )
    if distance_outside > _MAX_OUTSIDE_FRACTION * (bottom_right - top_left).max():
        return STATUSES.index("out_of_frame")
    pitch, yaw, _ = head_rotation(landmarks).tolist()
    if math.cos(pitch) * math.cos(yaw) < math.cos(_MAX_HEAD_ANGLE):
        return STATUSES.index("turned_away")
    return STATUSES.index("covered" if is_occluded else "ok")


def compute_face_boxes(landmarks: np.ndarray) -> np.ndarray:
    """Return the (..., 4) x, y, width and height that bound (..., 468, 3) `landmarks`.

    NaN points are ignored.

    >>> compute_face_boxes(np.array([[[1, 2, 0], [np.nan, np.nan, 0], [4, 8, 0]]])).tolist()
    [[1.0, 2.0, 3.0, 6.0]]
    """
    x = landmarks[..., 0]
    y = landmarks[..., 1]
    left = np.fmin.reduce(x, axis=-1)
    top = np.fmin.reduce(y, axis=-1)
    right = np.fmax.reduce(x, axis=-1)
    bottom = np.fmax.reduce(y, axis=-1)
    return np.stack([left, top, right - left, bottom - top], axis=-1)
