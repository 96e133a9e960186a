"""`own`: precomputed per-frame features that users supply, such as a network's embedding."""

import numpy as np
from pydantic import Field

from fera_dist.features.feature import Feature
from fera_dist.kernels import KernelName
from fera_dist.tracks.face_batch import FaceBatch

_ASSUMED_DIMENSION = 2048  # for memory estimates, which do not read the arrays


class PrecomputedFeature(Feature):
    """The rows of the arrays in the manifest column `feature_<name>`, used unchanged."""

    kernel: KernelName = "rbf"
    name: str = Field(pattern=r"^[a-z0-9_]+$")

    def estimate_row_bytes(self, face_size: int) -> int:
        return 4 * _ASSUMED_DIMENSION

    def extract(self, faces: FaceBatch, rows: np.ndarray, stride: int) -> np.ndarray:
        return faces.own_features[self.name][rows]
