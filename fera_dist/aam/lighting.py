"""Illumination normalization, so that the model's few modes describe the face, not the lighting."""

import numpy as np

from fera_dist._jit import jit

# Decay factors per pixel of the two exponential blurs.
_ANTIALIAS_DECAY = 0.2  # a deviation of 0.8 pixels; texture samples are over a pixel apart
_ILLUMINATION_DECAY = 0.868  # a deviation of 10 pixels
# This fraction of the face's mean variance is added everywhere, or noise on smooth skin would be
# amplified.
_VARIANCE_FLOOR_FRACTION = 0.2


def normalize_illumination(face: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Decompose `face` (H, W) into a normalized image, a brightness and a contrast.

    All three are (H, W) float32. The slightly smoothed face is ``brightness + contrast * image``.
    """
    smoothed = _blur_image(face, _ANTIALIAS_DECAY)
    brightness = _blur_image(smoothed, _ILLUMINATION_DECAY)
    detail = smoothed - brightness
    variance = _blur_image(detail * detail, _ILLUMINATION_DECAY)
    contrast = np.sqrt(variance + (_VARIANCE_FLOOR_FRACTION * variance.mean() + 1))
    return detail / contrast, brightness, contrast


def _blur_image(image: np.ndarray, decay: float) -> np.ndarray:
    """Return `image` blurred along both axes, with weights that fall by `decay` per pixel."""
    for _ in range(2):
        image = np.array(image.T, np.float32, order="C")
        _blur_columns(image, np.float32(1 - decay))
    return image


@jit
def _blur_columns(image: np.ndarray, smoothing_factor: np.float32) -> None:
    """Apply an exponential moving average down and then up each column of `image`, in place.

    `smoothing_factor` is the weight of the current pixel. The cost does not depend on it.
    """
    last_row = len(image) - 1
    for i in range(1, 2 * last_row + 1):
        row = image[last_row - abs(last_row - i)]
        previous_row = image[last_row - abs(last_row - i + 1)]
        for j in range(len(row)):
            row[j] = previous_row[j] + smoothing_factor * (row[j] - previous_row[j])
