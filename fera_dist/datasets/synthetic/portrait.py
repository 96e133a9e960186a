"""NASA's public-domain portrait of Eileen Collins, from scikit-image, with its smile removed.

Face coordinates are in the portrait's pixels, with the origin between the eyes. The x axis passes
through the eyes, which are 44 apart, and the y axis points to the chin, at 75.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image

# The texture extends this far on either side of the origin.
HALF_WIDTH = 180
HALF_HEIGHT = 160
TEXTURE_RESOLUTION = 2  # samples per unit
# The closed lips meet along y = LIP_SEAM_Y, within LIP_HALF_WIDTH of x = MOUTH_X.
MOUTH_X = 1.0
LIP_SEAM_Y = 42.0
LIP_HALF_WIDTH = 20.0
TOOTH_HEIGHT = 5.0

# The position and rotation of the face coordinates in the portrait.
_ORIGIN = (225.2, 102.3)
_ROLL_RADIANS = np.radians(3.5)
_TOP_PADDING = 80


class Gaussian(NamedTuple):
    """The centre and the standard deviations of an axis-aligned Gaussian, in face coordinates."""

    x: float
    y: float
    sigma_x: float
    sigma_y: float


_SMILE_CREASES = (
    Gaussian(-19, 28, 4, 5),
    Gaussian(-25, 37, 4, 6),
    Gaussian(18, 26, 4, 5),
    Gaussian(26, 38, 4, 7),
)


def create_face_grid(resolution: int = TEXTURE_RESOLUTION) -> tuple[np.ndarray, np.ndarray]:
    """Return the x (1, W) and y (H, 1) of a grid with `resolution` samples per unit."""
    x = np.arange(-HALF_WIDTH, HALF_WIDTH, 1 / resolution, dtype=np.float32)
    y = np.arange(-HALF_HEIGHT, HALF_HEIGHT, 1 / resolution, dtype=np.float32)
    return x[None, :], y[:, None]


def evaluate_gaussian(x: np.ndarray, y: np.ndarray, gaussian: Gaussian) -> np.ndarray:
    """Return the value of `gaussian`, whose peak is 1, at `x`, `y`."""
    x_term = ((x - gaussian.x) / gaussian.sigma_x) ** 2
    y_term = ((y - gaussian.y) / gaussian.sigma_y) ** 2
    # The limit avoids subnormal float32 numbers, which are slow.
    return np.exp(-0.5 * np.minimum(x_term + y_term, 60))


@cache
def build_neutral_textures() -> tuple[np.ndarray, np.ndarray]:
    """Return the texture of the neutral face, and that of the teeth behind its upper lip.

    Both are RGB float32 on `create_face_grid()`. The top of the teeth is at y = `LIP_SEAM_Y`.
    """
    portrait = _load_upright_portrait()
    x, y = create_face_grid()

    # Trace the inner edges of the smiling lips. `mouth_x` is -1 and 1 at the corners.
    mouth_x = (x - MOUTH_X) / 21.5
    arch = np.maximum(1 - mouth_x**2, 0)
    corner_y = 38.0 - 0.8 * np.clip(mouth_x, -1, 1)
    upper_lip_y = corner_y + 3.2 * arch**1.5 - 0.6
    lower_lip_y = corner_y + 9.3 * arch**0.85

    # Close the mouth by moving both edges to the seam.
    mouth_weight = np.exp(-((np.maximum(np.abs(mouth_x) - 1, 0) / 0.45) ** 2))
    upper_shift = (upper_lip_y - LIP_SEAM_Y) * np.clip(1 - (LIP_SEAM_Y - y) / 16, 0, 1)
    lower_shift = (lower_lip_y - LIP_SEAM_Y) * np.clip(1.15 - (y - LIP_SEAM_Y) / 36, 0, 1)
    face = _shift_rows(portrait, mouth_weight * np.where(y < LIP_SEAM_Y, upper_shift, lower_shift))

    # Blend each crease with the mean colour of the cheek beside it.
    for crease in _SMILE_CREASES:
        cheek_weight = evaluate_gaussian(x, y, Gaussian(1.2 * crease.x, crease.y, 5, 6))[..., None]
        cheek_colour = (face * cheek_weight).sum(axis=(0, 1)) / cheek_weight.sum()
        crease_weight = np.minimum(1.1 * evaluate_gaussian(x, y, crease), 0.8)
        face += crease_weight[..., None] * (cheek_colour - face)

    # Darken the line between the lips.
    seam_profile = np.exp(-(((y - LIP_SEAM_Y) / 0.8) ** 2).clip(max=30))
    seam_weight = seam_profile * np.clip(4 * arch - 0.3, 0, 1)
    face += 0.8 * seam_weight[..., None] * (np.array([95, 45, 40], np.float32) - face)

    teeth = _shift_rows(portrait, np.broadcast_to(upper_lip_y + 1 - LIP_SEAM_Y, face.shape[:2]))
    return face, teeth


def _load_upright_portrait() -> np.ndarray:
    """Return the smiling portrait as RGB float32 on `create_face_grid()`."""
    from skimage.data import astronaut

    padded_image = np.pad(astronaut(), ((_TOP_PADDING, 0), (0, 0), (0, 0)), mode="reflect")
    cos = np.cos(_ROLL_RADIANS)
    sin = np.sin(_ROLL_RADIANS)
    rotation = np.array([[cos, -sin], [sin, cos]])
    grid_corner = -np.array([HALF_WIDTH, HALF_HEIGHT]) - 0.5 / TEXTURE_RESOLUTION
    translation = rotation @ grid_corner + _ORIGIN + (0, _TOP_PADDING)
    image = Image.fromarray(padded_image).transform(
        (2 * HALF_WIDTH * TEXTURE_RESOLUTION, 2 * HALF_HEIGHT * TEXTURE_RESOLUTION),
        Image.Transform.AFFINE,
        np.c_[rotation / TEXTURE_RESOLUTION, translation].ravel().tolist(),
        Image.Resampling.BICUBIC,
    )
    return np.asarray(image, np.float32)


def _shift_rows(image: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Return `image` with each pixel interpolated from `shift` (H, W) units below it."""
    height, width = image.shape[:2]
    rows = np.clip(np.arange(height)[:, None] + shift * TEXTURE_RESOLUTION, 0, height - 1.001)
    upper_rows = rows.astype(np.intp)
    columns = np.arange(width)
    fraction = (rows - upper_rows).astype(np.float32)[..., None]
    return image[upper_rows, columns] * (1 - fraction) + image[upper_rows + 1, columns] * fraction
