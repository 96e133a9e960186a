"""The rotated square of a source image that a network takes as input."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fera_dist.geometry import EYE_CORNERS

INPUT_SIZE = 192  # side length in pixels of every network's input
CROP_TO_FACE_RATIO = 1.5  # the meshes expect a crop this much larger than the face

_MAX_SAME_FACE_DISTANCE = 0.2  # as a fraction of the larger side
_SEARCH_REGION_SCALE = 3


@dataclass(frozen=True)
class Crop:
    """A square centred at (`x`, `y`), whose rows run along the unit vector (`cos`, `sin`).

    `x`, `y` and `side` are in source pixels.
    """

    x: float
    y: float
    side: float
    cos: float = 1.0
    sin: float = 0.0

    @classmethod
    def from_landmarks(cls, landmarks: np.ndarray) -> Crop:
        """Return the crop that the meshes expect for a face with the (468, 3) `landmarks`."""
        left = float(landmarks[:, 0].min())
        right = float(landmarks[:, 0].max())
        top = float(landmarks[:, 1].min())
        bottom = float(landmarks[:, 1].max())
        side = CROP_TO_FACE_RATIO * max(right - left, bottom - top)
        cos, sin = compute_direction(landmarks[EYE_CORNERS[1, 1]] - landmarks[EYE_CORNERS[0, 0]])
        return cls((left + right) / 2, (top + bottom) / 2, side, cos, sin)

    @cached_property
    def matrix(self) -> np.ndarray:
        """The (2, 3) affine map from network input pixels to source pixels."""
        scaled_cos = self.cos * self.side / INPUT_SIZE
        scaled_sin = self.sin * self.side / INPUT_SIZE
        centre = (INPUT_SIZE - 1) / 2
        offset_x = self.x - (scaled_cos - scaled_sin) * centre
        offset_y = self.y - (scaled_cos + scaled_sin) * centre
        return np.array([[scaled_cos, -scaled_sin, offset_x], [scaled_sin, scaled_cos, offset_y]])

    def map_to_source(self, points: np.ndarray) -> np.ndarray:
        """Return a network's (n, 3) `points` in source pixels.

        The origin of `points` is the crop's corner, half a pixel from the first pixel's centre.
        """
        (scaled_cos, _, offset_x), (scaled_sin, _, offset_y) = self.matrix.tolist()
        x = points[:, 0] - 0.5
        y = points[:, 1] - 0.5
        source_points = points * (self.side / INPUT_SIZE)  # depth is only scaled
        source_points[:, 0] = scaled_cos * x - scaled_sin * y + offset_x
        source_points[:, 1] = scaled_sin * x + scaled_cos * y + offset_y
        return source_points

    def compute_distance(self, other: Crop) -> float:
        """Return the difference from `other` in position or size, divided by the larger side."""
        centre_distance = math.hypot(self.x - other.x, self.y - other.y)
        edge_distance = abs(self.side - other.side) / 2
        return max(centre_distance, edge_distance) / max(self.side, other.side)

    def is_same_face(self, other: Crop) -> bool:
        """Return whether `other` is close enough to contain the same face."""
        return self.compute_distance(other) <= _MAX_SAME_FACE_DISTANCE

    def get_search_region(self) -> Crop:
        """Return an axis-aligned region in which this face has the best size for the detector."""
        return Crop(self.x, self.y, _SEARCH_REGION_SCALE * self.side)


def compute_direction(vector: np.ndarray) -> tuple[float, float]:
    """Return the x and y of `vector` scaled to unit length, or (1, 0) if both are zero."""
    x = float(vector[0])
    y = float(vector[1])
    length = math.sqrt(x * x + y * y)
    return (x / length, y / length) if length else (1.0, 0.0)
