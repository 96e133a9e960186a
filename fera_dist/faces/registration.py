"""Face registration: warping a face to a fixed position and size in a small greyscale image."""

from dataclasses import dataclass

import numpy as np

from fera_dist.errors import InputError
from fera_dist.geometry import EYE_CORNERS, NOSE_BASE, invert_affine, warp_grey

FACE_SIZE = 128
REGISTRATION_VERSION = 1

_REFERENCE_INDICES = np.concatenate([EYE_CORNERS.ravel(), NOSE_BASE])
# The target positions of those points at FACE_SIZE: their mean layout in the Face Research Lab
# London Set, widened so that cheeks and not background fill the image. Raised brows and an open
# mouth stay inside.
_EYE_CORNER_TEMPLATE = [(17.9, 31.4), (46.1, 32.7), (80.9, 32.7), (109.1, 31.4)]
_NOSE_BASE_TEMPLATE = [(55.9, 69.3), (63.5, 69.3), (71.1, 69.3)]
_TEMPLATE = np.array(_EYE_CORNER_TEMPLATE + _NOSE_BASE_TEMPLATE)


def _compute_transform_v1(landmarks: np.ndarray, size: int) -> np.ndarray:
    """Return the (2, 3) affine map from `landmarks` to a registered face of side `size`.

    It rotates the eyes to horizontal, then scales each axis separately. With a single scale, the
    eyes and mouth of a long or turned face would fall into different histogram blocks.
    """
    points = landmarks[_REFERENCE_INDICES, :2].astype(float)
    template = (_TEMPLATE + 0.5) * size / FACE_SIZE - 0.5
    dx, dy = (points[2] + points[3]) - (points[0] + points[1])  # from the left eye to the right
    rotation = np.array([[dx, dy], [-dy, dx]])  # its scale cancels below
    centre = points.mean(axis=0)
    rotated_points = ((points - centre)[:, None] * rotation).sum(axis=-1)
    # Degenerate landmarks give a non-finite transform, which `register` reports.
    with np.errstate(divide="ignore", invalid="ignore"):
        scales = template.std(axis=0) / rotated_points.std(axis=0)
        linear = scales[:, None] * rotation
        translation = template.mean(axis=0) - (linear * centre).sum(axis=1)
        return np.c_[linear, translation]


# A saved model records the version that it was trained with, so a released one is never removed.
REGISTRATION_TRANSFORMS = {1: _compute_transform_v1}


@dataclass(frozen=True)
class Registration:
    """The side length in pixels of registered faces, and the version of their transform."""

    size: int = FACE_SIZE
    version: int = REGISTRATION_VERSION


def register(
    rgb: np.ndarray,
    landmarks: np.ndarray,
    size: int = FACE_SIZE,
    *,
    version: int = REGISTRATION_VERSION,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (`size`, `size`) uint8 face, and the (2, 3) float32 transform from `rgb` to it.

    `rgb` is (H, W, 3) uint8. Of the (468, 3) `landmarks`, only x and y of the eye corners and the
    base of the nose are read, and those are among `IBUG68`. `version` is a key of
    `REGISTRATION_TRANSFORMS`.

    >>> from skimage.data import astronaut
    >>> from fera_dist.faces import find_faces
    >>> pixels, transform = register(astronaut(), find_faces(astronaut())[0].landmarks)
    >>> pixels.shape, transform.shape
    ((128, 128), (2, 3))
    """
    transform = REGISTRATION_TRANSFORMS[version](landmarks, size).astype(np.float32)
    if not np.isfinite(transform).all():
        raise InputError(
            "Cannot register a face whose eye corners or nose are missing or all at one position; "
            "check its landmarks."
        )
    return warp_grey(rgb, invert_affine(transform), (size, size)), transform


def register_aligned(rgb: np.ndarray, size: int = FACE_SIZE) -> tuple[np.ndarray, np.ndarray]:
    """Return the same as `register`, for an image `rgb` of a face that is already registered.

    The whole image is converted to greyscale and resized to (`size`, `size`).

    >>> register_aligned(np.zeros((256, 256, 3), np.uint8))[1].tolist()
    [[0.5, 0.0, -0.25], [0.0, 0.5, -0.25]]
    """
    scale_x = size / rgb.shape[1]
    scale_y = size / rgb.shape[0]
    transform = np.array(
        [[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2]], np.float32
    )
    return warp_grey(rgb, invert_affine(transform), (size, size)), transform
