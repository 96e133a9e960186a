"""A face's outline: its head rotation and 68 landmarks, as one row of an array."""

import numpy as np

from fera_dist.geometry import IBUG68, head_rotation

OUTLINE_VERSION = 1
POSE_COLUMNS = slice(0, 3)  # pitch, yaw and roll in radians
X_COLUMNS = slice(3, 71)  # in source pixels
Y_COLUMNS = slice(71, 139)


def compute_outlines(landmarks: np.ndarray) -> np.ndarray:
    """Return the (n, 139) float32 outlines of (n, 468, 3) `landmarks`."""
    columns = np.c_[head_rotation(landmarks), landmarks[:, IBUG68, 0], landmarks[:, IBUG68, 1]]
    return columns.astype(np.float32)
