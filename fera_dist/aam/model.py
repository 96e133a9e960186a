"""The appearance model's arrays, their validation and their serialization."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fera_dist.aam.points import POINT_COUNTS, FacePart, get_point_count
from fera_dist.errors import InputError

POSE_SIZE = 6  # pitch, yaw, roll, x, y, scale
MAX_TRAINING_FACES = 500  # also an upper bound on the number of modes
_MAX_ABSOLUTE_VALUE = 1e6
_WEIGHT_TOLERANCE = 1e-4

# Each array's dtype and axes, for p points, k appearance parameters and N texture samples.
_ARRAY_SPECS: dict[str, tuple[type, tuple[str | int, ...]]] = {
    "mean_shape": (np.float64, ("p", 3)),
    "shape_modes": (np.float64, ("k", "p", 3)),
    "mean_texture": (np.float32, ("N",)),
    "texture_modes": (np.float32, ("k", "N")),
    "deviations": (np.float64, ("k",)),
    "corners": (np.uint8, ("N", 3)),
    "weights": (np.float32, ("N", 3)),
    "inverse_jacobian": (np.float32, ("N", "6 + k")),
}


@dataclass(frozen=True, eq=False)
class AppearanceModel:
    """A 2.5D Active Appearance Model with p points, k appearance parameters and N texture samples.

    With appearance parameters C and c = C / `deviations`, the paper's equations 6 to 8 reduce to a
    shape ``mean_shape + c @ shape_modes`` (p, 3), in pixels from its centroid, and a texture
    ``mean_texture + c @ texture_modes`` (N,), in standard deviations of the
    illumination-normalized patch.

    Sample i lies in the Delaunay triangle of the points ``corners[i]``, at the barycentric
    coordinates ``weights[i]``. `inverse_jacobian` (N, 6 + k) maps the texture residual of an
    instance to its displacement in the pose and in c.
    """

    part: FacePart
    mean_shape: np.ndarray
    shape_modes: np.ndarray
    mean_texture: np.ndarray
    texture_modes: np.ndarray
    deviations: np.ndarray
    corners: np.ndarray
    weights: np.ndarray
    inverse_jacobian: np.ndarray

    def __post_init__(self) -> None:
        # The compiled search has no bounds checks, so every model is validated here.
        mode_count = np.size(self.deviations)
        point_count = get_point_count(self.part)
        axis_sizes: dict[str | int, int] = {
            "p": point_count,
            "k": mode_count,
            "6 + k": POSE_SIZE + mode_count,
            "N": np.size(self.mean_texture),
            3: 3,
        }
        for name, (dtype, axes) in _ARRAY_SPECS.items():
            shape = tuple(axis_sizes[axis] for axis in axes)
            object.__setattr__(self, name, _validate_array(name, getattr(self, name), dtype, shape))

        if mode_count > MAX_TRAINING_FACES:
            raise _make_corruption_error(
                f"it has {mode_count} modes, and training gives at most {MAX_TRAINING_FACES}"
            )
        if self.corners.max() >= point_count:
            raise _make_corruption_error(
                f"corners contains the index {self.corners.max()}, "
                f"but there are {point_count} points"
            )
        if self.deviations.min() <= 0:
            raise _make_corruption_error(
                f"deviations contains {self.deviations.min()}, which is not positive"
            )
        max_sum_error = np.abs(self.weights.sum(axis=1) - 1).max()
        if self.weights.min() < -_WEIGHT_TOLERANCE or max_sum_error > _WEIGHT_TOLERANCE:
            raise _make_corruption_error("weights puts a sample outside its triangle")

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the model's numeric arrays by name, from which `from_arrays` restores it."""
        return {name: getattr(self, name) for name in _ARRAY_SPECS}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> AppearanceModel:
        """Restore a model from the `arrays` of `to_arrays`. Corrupt arrays raise InputError."""
        missing_names = [name for name in _ARRAY_SPECS if name not in arrays]
        if missing_names:
            raise _make_corruption_error(f"it is missing {', '.join(missing_names)}")
        shape = np.shape(arrays["mean_shape"])
        for part, point_count in POINT_COUNTS.items():
            if shape == (point_count, 3):
                return cls(part, **{name: arrays[name] for name in _ARRAY_SPECS})
        raise _make_corruption_error(
            f"mean_shape has the shape {shape}, which matches neither the mouth nor the eyes"
        )


def _validate_array(
    name: str, array: np.ndarray, dtype: type, shape: tuple[int, ...]
) -> np.ndarray:
    """Check the `dtype`, `shape` and range of the field `name`, and return `array` contiguous."""
    array = np.asarray(array)
    if array.shape != shape or array.dtype != dtype:
        raise _make_corruption_error(
            f"{name} is {array.dtype} {array.shape}, not {np.dtype(dtype)} {shape}"
        )
    if array.size == 0 or not (np.abs(array.astype(float)) < _MAX_ABSOLUTE_VALUE).all():
        raise _make_corruption_error(
            f"{name} is empty, or contains NaN or an absolute value of "
            f"{_MAX_ABSOLUTE_VALUE:,.0f} or more"
        )
    return np.require(array, requirements=["C", "W", "A"])


def _make_corruption_error(reason: str) -> InputError:
    """Return the error for a model that is invalid because of `reason`."""
    return InputError(
        f"The appearance model is corrupt: {reason}. Restore its file or train it again."
    )
