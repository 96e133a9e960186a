"""`shape` and `expression`: principal components of Procrustes-aligned 3D landmarks."""

import math
from typing import ClassVar

import numpy as np
from pydantic import Field

from fera_dist.errors import InputError
from fera_dist.features.feature import Feature, Transform
from fera_dist.geometry import IBUG68, IBUG68_MIRROR, MESH_POINTS, align_shapes, compute_mean_shape
from fera_dist.geometry.pca import fit_pca
from fera_dist.kernels import KernelName, compute_pairwise
from fera_dist.tracks.face_batch import FaceBatch

_MAX_MEAN_SHAPE_SAMPLES = 500  # more samples would barely change the mean shape
_JAW_POINT_COUNT = 17  # the jaw line comes first among the 68 iBUG points
_POINT_BYTES = 12  # three float32 coordinates


class Shape(Feature):
    """The first `components` principal components of the aligned face mesh."""

    kernel: KernelName = "rbf"
    components: int = Field(80, ge=1, le=3 * MESH_POINTS)

    is_fitted: ClassVar[bool] = True
    needs_landmarks: ClassVar[bool] = True

    def estimate_row_bytes(self, face_size: int) -> int:
        return _POINT_BYTES * MESH_POINTS

    def extract(self, faces: FaceBatch, rows: np.ndarray, stride: int) -> np.ndarray:
        return faces.landmarks[rows].reshape(len(rows), -1)

    def fit(self, samples: np.ndarray) -> Transform:
        """Return the indices of the points that all `samples` have, their mean shape and PCA."""
        variants = self._build_variants(samples)
        # A landmark file may supply only 68 points, leaving the others NaN.
        point_indices = np.flatnonzero(np.isfinite(variants).all(axis=(0, 1, 3)))
        step = math.ceil(len(samples) / _MAX_MEAN_SHAPE_SAMPLES)
        mean_shape = compute_mean_shape(np.concatenate(variants[:, ::step, point_indices]))
        aligned_shapes = _align_and_average(variants[:, :, point_indices], mean_shape)
        pca = fit_pca(aligned_shapes, count=self.components)
        # Full whitening would amplify the low-variance components, where a new face is an outlier.
        axes = pca.components / np.sqrt(pca.deviations)[:, None]
        return {"points": point_indices, "reference": mean_shape, "mean": pca.mean, "axes": axes}

    def apply_transform(self, transform: Transform, samples: np.ndarray) -> np.ndarray:
        """Align `samples` to the mean shape in `transform`, and project them onto its axes."""
        variants = self._build_variants(samples)[:, :, transform["points"]]
        if not np.isfinite(variants).all():
            raise InputError(
                f"The feature {self.kind} was trained on {variants.shape[2]} landmarks, and some "
                "faces have fewer. Let the tracker find them: empty the manifest's landmarks "
                "column."
            )
        aligned_shapes = _align_and_average(variants, transform["reference"])
        mean = transform["mean"]
        # NumPy would silently broadcast the mean of a corrupt model.
        if mean.shape != aligned_shapes.shape[1:]:
            raise InputError(f"{self.kind} has a mean of shape {mean.shape}")
        projections = compute_pairwise(aligned_shapes - mean, transform["axes"], "dot")
        return projections.astype(np.float32)

    def _build_variants(self, samples: np.ndarray) -> np.ndarray:
        """Return the (variants, n, points, 3) copies of `samples` to align and then average."""
        return samples.reshape(1, len(samples), -1, 3)


class Expression(Shape):
    """The 51 points of the brows, eyes, nose and lips, averaged with their mirror image.

    The jaw line and the asymmetry of a face encode the subject's identity more than the emotion.
    """

    def estimate_row_bytes(self, face_size: int) -> int:
        return _POINT_BYTES * len(IBUG68[_JAW_POINT_COUNT:])

    def extract(self, faces: FaceBatch, rows: np.ndarray, stride: int) -> np.ndarray:
        return faces.landmarks[np.ix_(rows, IBUG68[_JAW_POINT_COUNT:])].reshape(len(rows), -1)

    def _build_variants(self, samples: np.ndarray) -> np.ndarray:
        """Return the (2, n, 51, 3) points of `samples` and of their mirror images."""
        points = samples.reshape(len(samples), -1, 3)
        mirror_indices = IBUG68_MIRROR[_JAW_POINT_COUNT:] - _JAW_POINT_COUNT
        mirrored_points = points[:, mirror_indices] * np.array([-1, 1, 1], points.dtype)
        return np.stack([points, mirrored_points])


def _align_and_average(variants: np.ndarray, mean_shape: np.ndarray) -> np.ndarray:
    """Align the (variants, n, points, 3) `variants` to `mean_shape`; return (n, 3 points) means."""
    aligned_variants = [align_shapes(shapes, mean_shape) for shapes in variants]
    return np.mean(aligned_variants, axis=0).reshape(variants.shape[1], -1)
