"""The 36 mouth points and 42 eye points of the models, derived from the 68 iBUG landmarks."""

from typing import Literal

import numpy as np

from fera_dist.errors import InputError
from fera_dist.geometry import IBUG68, MESH_POINTS

FacePart = Literal["mouth", "eyes"]
POINT_COUNTS: dict[FacePart, int] = {"mouth": 36, "eyes": 42}

# iBUG indices of the jaw, the nose and the lips.
_MOUTH_INDICES = [4, 5, 6, 8, 10, 11, 12, *range(27, 36), *range(48, 68)]
# iBUG indices of the brows, the eyes and the bridge of the nose.
_EYE_INDICES = [*range(17, 27), *range(36, 48), 27, 28]
# Pairs whose midpoints are added: one between the brows, and two above each upper eyelid.
_MIDPOINT_PAIRS = np.array([(21, 22), (19, 37), (20, 38), (23, 43), (24, 44)])
# Offsets (right, up) from the midpoint of the eyes, in interocular distances.
_CHEEK_OFFSETS = [
    *[(-0.28, -0.24), (-0.5, -0.28), (0.28, -0.24), (0.5, -0.28)],  # below the eyes
    *[(-0.72, -0.24), (-0.9, 0.0), (0.72, -0.24), (0.9, 0.0)],  # beside the eyes
]
_FOREHEAD_OFFSETS = [(-0.75, 0.52), (-0.4, 0.62), (0.0, 0.62), (0.4, 0.62), (0.75, 0.52)]


def get_point_count(part: FacePart) -> int:
    """Return the number of points in the model of `part`."""
    _validate_face_part(part)
    return POINT_COUNTS[part]


def _validate_face_part(part: FacePart) -> None:
    """Raise InputError unless there is a model of `part`."""
    if part not in POINT_COUNTS:
        raise InputError(f"There is no appearance model of {part!r}; choose 'mouth' or 'eyes'.")


def part_points(part: FacePart, landmarks: np.ndarray) -> np.ndarray:
    """Return the (n, 36 or 42, 3) points of `part`, in the unit of `landmarks` (n, 468, 3).

    Only the landmarks `IBUG68` are read, and z may be 0 throughout. The five forehead points of
    the eye model come last.

    >>> part_points("eyes", np.random.default_rng(0).random((2, 468, 3))).shape
    (2, 42, 3)
    """
    _validate_face_part(part)
    landmarks = np.asarray(landmarks)
    if landmarks.shape[1:] != (MESH_POINTS, 3):
        raise InputError(f"Landmarks have the shape {landmarks.shape}; pass (faces, 468, 3).")
    points = landmarks[:, IBUG68].astype(np.float64)
    if part == "mouth":
        return points[:, _MOUTH_INDICES]
    midpoints = (points[:, _MIDPOINT_PAIRS[:, 0]] + points[:, _MIDPOINT_PAIRS[:, 1]]) / 2
    estimated_points = _estimate_cheek_and_forehead_points(points)
    return np.concatenate([points[:, _EYE_INDICES], midpoints, estimated_points], axis=1)


def _estimate_cheek_and_forehead_points(points: np.ndarray) -> np.ndarray:
    """Return the (n, 13, 3) points at fixed offsets from the eyes in iBUG `points` (n, 68, 3).

    The axes come from the eye corners and the nose, which do not move with the brows.
    """
    left_eye = (points[:, 36] + points[:, 39]) / 2
    right_eye = (points[:, 42] + points[:, 45]) / 2
    origin = (left_eye + right_eye) / 2
    right = right_eye - left_eye
    up = points[:, 27] - (points[:, 31] + points[:, 35]) / 2
    # Coincident points give NaN, which marks the face as missing.
    with np.errstate(invalid="ignore", divide="ignore"):
        squared_eye_distance = _compute_dot_products(right, right)
        up -= right * _compute_dot_products(up, right) / squared_eye_distance
        up *= np.sqrt(squared_eye_distance / _compute_dot_products(up, up))
    offsets = _CHEEK_OFFSETS + _FOREHEAD_OFFSETS
    return np.stack([origin + x * right + y * up for x, y in offsets], axis=1)


def _compute_dot_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (n, 1) dot products of corresponding rows of `first` and `second`."""
    return (first * second).sum(axis=1, keepdims=True)


def validate_faces(
    part: FacePart, faces: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Validate uint8 `faces` (n, H, W) and their `points` (n, p, 3) of `part`.

    Returns both in the memory layout of the compiled loops, and an (n,) mask of the faces whose
    points are finite and have a nonzero width and height.
    """
    faces = np.asarray(faces)
    points = np.asarray(points)
    point_count = get_point_count(part)
    if faces.ndim != 3 or faces.dtype != np.uint8 or min(faces.shape[1:]) < 3:
        raise InputError(
            f"Faces are {faces.dtype} of shape {faces.shape}; pass greyscale uint8 images, as"
            " (faces, height, width)."
        )
    expected_shape = (len(faces), point_count, 3)
    if points.shape != expected_shape:
        raise InputError(
            f"Points of the {part} have the shape {points.shape}, not {expected_shape};"
            " compute them with part_points, one set for each face."
        )
    points = np.require(points, np.float64, ["C", "W"])
    has_points = np.isfinite(points).all(axis=(1, 2))
    extents = np.ptp(points[has_points, :, :2], axis=1)
    has_points[has_points] = extents.min(axis=1) > 0
    return np.require(faces, requirements=["C", "W"]), points, has_points
