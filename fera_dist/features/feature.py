"""The base class of all feature kinds."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from fera_dist.kernels import KernelName
from fera_dist.tracks.face_batch import FaceBatch

# The parameters that `Feature.fit` learns. Saved models store them under the same keys.
Transform = Mapping[str, np.ndarray]


class Settings(BaseModel):
    """Immutable settings that reject unknown fields, NaN and infinity."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Feature(Settings):
    """A feature kind with its settings, and the kernel that compares its samples.

    The samples of a *fixed* feature go to the kernel as extracted. A *fitted* feature first learns
    a transform from a fold's training samples, without labels.

    The fields of this class and its subclasses are saved in models and hashed into store keys, so
    renaming one changes the file format.
    """

    kind: str
    kernel: KernelName
    select: Literal["f-score"] | None = None
    # If true, an SVM omits the feature when its inner folds score as well without it.
    optional: bool = False

    # Increment `version` when the extracted or transformed values change.
    version: ClassVar[int] = 1
    is_fitted: ClassVar[bool] = False
    needs_landmarks: ClassVar[bool] = False

    @model_validator(mode="after")
    def _validate_selection(self) -> Self:
        """Raise ValueError if `select` conflicts with `kernel` or `optional`."""
        if self.select and self.kernel != "linear":
            raise ValueError('select = "f-score" needs kernel = "linear"')
        if self.select and self.optional:
            raise ValueError("a feature with select cannot also be optional")
        return self

    @property
    def is_temporal(self) -> bool:
        """Whether a sample describes motion, and so cannot be extracted from a photo."""
        return False

    @property
    def temporal_radius(self) -> int:
        """The maximum number of strides before or after its frame that a sample depends on."""
        return 0

    def get_cache_key(self) -> dict[str, Any]:
        """Return the settings that affect the samples, without those that affect only kernels."""
        settings = self.model_dump(mode="json", exclude={"kernel", "select", "optional"})
        return settings | {"v": self.version}

    def estimate_row_bytes(self, face_size: int) -> int:
        """Return the approximate bytes of one extracted sample, for a side of `face_size` px."""
        raise NotImplementedError

    def extract(self, faces: FaceBatch, rows: np.ndarray, stride: int) -> np.ndarray:
        """Return the (len(rows), d) samples at the indices `rows` of `faces`.

        For a temporal feature, `faces` is one tracklet (consecutive frames of one face), and
        `stride` is the step in frames between the frames of a window.
        """
        raise NotImplementedError

    def fit(self, samples: np.ndarray) -> Transform:
        """Return the transform learned from the extracted (n, d) training `samples`."""
        return {}

    def apply_transform(self, transform: Transform, samples: np.ndarray) -> np.ndarray:
        """Return the kernel's input for extracted `samples`, given the `transform` from `fit`."""
        return samples
