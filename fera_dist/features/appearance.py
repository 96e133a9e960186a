"""`aam-mouth`, `aam-eyes` and `aam`: the parameters of fitted Active Appearance Models."""

from math import isqrt
from typing import ClassVar, Literal

import numpy as np

import fera_dist.aam as aam
from fera_dist.features.feature import Feature, Transform
from fera_dist.geometry import IBUG68, MESH_POINTS
from fera_dist.kernels import KernelName
from fera_dist.tracks.face_batch import FaceBatch

_LANDMARK_BYTES = 12 * len(IBUG68)  # three float32 coordinates per point


class Appearance(Feature):
    """The appearance parameters of one AAM per face region.

    An extracted sample is a byte string: the 68 registered landmarks, then the registered image.
    """

    kernel: KernelName = "rbf"

    is_fitted: ClassVar[bool] = True
    needs_landmarks: ClassVar[bool] = True

    @property
    def regions(self) -> tuple[Literal["mouth", "eyes"], ...]:
        """The face regions that `kind` models."""
        return tuple(
            region for region in ("mouth", "eyes") if self.kind in ("aam", f"aam-{region}")
        )

    def estimate_row_bytes(self, face_size: int) -> int:
        return _LANDMARK_BYTES + face_size * face_size

    def extract(self, faces: FaceBatch, rows: np.ndarray, stride: int) -> np.ndarray:
        landmarks = _register_landmarks(faces.landmarks[rows][:, IBUG68], faces.transform[rows])
        coordinates = np.ascontiguousarray(landmarks, "<f4").reshape(len(rows), -1)
        pixels = faces.pixels[rows].reshape(len(rows), -1)
        return np.hstack([coordinates.view(np.uint8), pixels])

    def fit(self, samples: np.ndarray) -> Transform:
        """Return the arrays of each region's AAM, under the keys `<region>.<array name>`."""
        images, landmarks = _unpack_samples(samples)
        transform = {}
        for region in self.regions:
            model = aam.build_model(region, images, aam.part_points(region, landmarks))
            for name, array in model.to_arrays().items():
                transform[f"{region}.{name}"] = array
        return transform

    def apply_transform(self, transform: Transform, samples: np.ndarray) -> np.ndarray:
        """Fit each region's AAM in `transform` to `samples`, and return the joined parameters."""
        images, landmarks = _unpack_samples(samples)
        parameters = []
        for region in self.regions:
            model_arrays = {
                key.partition(".")[2]: array
                for key, array in transform.items()
                if key.startswith(region)
            }
            model = aam.AppearanceModel.from_arrays(model_arrays)
            result = aam.search(model, images, aam.part_points(region, landmarks))
            parameters.append(result.appearance)
        return np.hstack(parameters)


def _register_landmarks(landmarks: np.ndarray, transforms: np.ndarray) -> np.ndarray:
    """Apply each of the (n, 2, 3) affine `transforms` to its face's (n, points, 3) `landmarks`.

    Depth is multiplied by the transform's mean scale, the square root of its determinant.
    """
    x, y, z = np.moveaxis(landmarks, -1, 0)
    (m00, m01, m02), (m10, m11, m12) = np.moveaxis(transforms, 0, -1)[..., None]
    registered_x = m00 * x + m01 * y + m02
    registered_y = m10 * x + m11 * y + m12
    registered_z = np.sqrt(m00 * m11 - m01 * m10) * z
    return np.stack([registered_x, registered_y, registered_z], axis=-1)


def _unpack_samples(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, size, size) images and (n, 468, 3) landmarks of extracted `samples`.

    Landmarks outside `IBUG68` are NaN.
    """
    face_size = isqrt(samples.shape[1] - _LANDMARK_BYTES)
    images = samples[:, _LANDMARK_BYTES:].reshape(-1, face_size, face_size)
    coordinates = samples[:, :_LANDMARK_BYTES].copy().view("<f4")
    landmarks = np.full((len(samples), MESH_POINTS, 3), np.nan, np.float32)
    landmarks[:, IBUG68] = coordinates.reshape(len(samples), -1, 3)
    return images, landmarks
