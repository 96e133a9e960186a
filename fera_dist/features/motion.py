"""`motion`: the speeds of the head and of each face region."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from fera_dist.descriptors import get_window_frames
from fera_dist.features.feature import Feature, Transform
from fera_dist.geometry import IBUG68, fit_similarity, transform_points
from fera_dist.kernels import KernelName
from fera_dist.tracks.face_batch import FaceBatch

# Indices into the 68 iBUG points.
_REGIONS = (
    list(range(17, 27)),  # brows
    [37, 38, 43, 44],  # upper eyelids
    [40, 41, 46, 47],  # lower eyelids
    [48, 54],  # mouth corners
    [50, 51, 52],  # upper lip
    [56, 57, 58],  # lower lip
    [7, 8, 9],  # chin
    [31, 35],  # nose wings
)
_NOSE = slice(27, 36)
_LEFT_EYE_OUTER_CORNER = 36
_RIGHT_EYE_OUTER_CORNER = 45

_HEAD_SPEED_COUNT = 6
# In radians or interocular distances per step. Slower motion is tracker jitter.
_NOISE_FLOOR = 1e-3


class Motion(Feature):
    """The logarithms of 22 mean speeds over `window` frames, standardised on the training samples.

    Six describe the head (three rotations, two translations and scale). The others are the
    horizontal and vertical speeds of eight face regions. Unlike shape, speed encodes little of a
    subject's identity.
    """

    kernel: KernelName = "rbf"
    window: int = Field(5, ge=3, le=61)

    is_fitted: ClassVar[bool] = True
    needs_landmarks: ClassVar[bool] = True

    @property
    def is_temporal(self) -> bool:
        return True

    @property
    def temporal_radius(self) -> int:
        return self.window - 1

    def estimate_row_bytes(self, face_size: int) -> int:
        return 4 * (_HEAD_SPEED_COUNT + 2 * len(_REGIONS))

    def extract(self, faces: FaceBatch, rows: np.ndarray, stride: int) -> np.ndarray:
        windows = get_window_frames(rows, len(faces.landmarks), self.window, stride)
        frame_pairs = np.stack([windows[:, :-1], windows[:, 1:]], axis=-1).reshape(-1, 2)
        # Windows overlap, so the speeds of each pair of frames are computed once.
        unique_pairs, pair_indices = np.unique(frame_pairs, axis=0, return_inverse=True)
        points = faces.landmarks[:, IBUG68].astype(float)
        previous_points, next_points = points[unique_pairs.T]
        speeds = _compute_speeds(previous_points, next_points)
        mean_speeds = speeds[pair_indices].reshape(len(rows), self.window - 1, -1).mean(axis=1)
        return np.log(mean_speeds + _NOISE_FLOOR).astype(np.float32)

    def fit(self, samples: np.ndarray) -> Transform:
        """Return the mean and the standard deviation of each column of `samples`."""
        return {
            "mean": samples.mean(axis=0, dtype=float),
            "deviation": samples.std(axis=0, dtype=float) + 1e-6,
        }

    def apply_transform(self, transform: Transform, samples: np.ndarray) -> np.ndarray:
        return ((samples - transform["mean"]) / transform["deviation"]).astype(np.float32)


def _compute_speeds(previous_points: np.ndarray, next_points: np.ndarray) -> np.ndarray:
    """Return the (n, 22) speeds between the (n, 68, 3) `previous_points` and `next_points`."""
    eye_vector = (
        previous_points[:, _RIGHT_EYE_OUTER_CORNER] - previous_points[:, _LEFT_EYE_OUTER_CORNER]
    )
    eye_distance = np.linalg.norm(eye_vector, axis=1)[:, None]

    alignment = fit_similarity(next_points, previous_points)
    scale = np.linalg.norm(alignment[:, 0, :3], axis=1)[:, None]
    # For a small rotation, the antisymmetric component of the matrix holds the three angles.
    antisymmetric = alignment[:, [1, 2, 0], [2, 0, 1]] - alignment[:, [2, 0, 1], [1, 2, 0]]
    rotation = antisymmetric / (2 * scale)
    translation = (next_points - previous_points)[:, _NOSE, :2].mean(axis=1) / eye_distance

    residuals = np.abs(transform_points(next_points, alignment) - previous_points)[..., :2]
    region_speeds = [residuals[:, region].mean(axis=1) / eye_distance for region in _REGIONS]
    return np.abs(np.hstack([rotation, translation, np.log(scale), *region_speeds]))
