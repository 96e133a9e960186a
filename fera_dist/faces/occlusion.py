"""Detection of a mask, card or bar over the eyes or mouth, to which both meshes still fit."""

import numpy as np

from fera_dist._jit import inline, jit
from fera_dist.geometry import EYE_CORNERS, OUTER_LIPS

# The mesh indices of the left and right corners of three regions: both eyes and the mouth.
_REGION_CORNERS = np.vstack([EYE_CORNERS, OUTER_LIPS[[0, 6]]])
# The minimum contrast of each region, as a fraction of the highest of the three. The limit is
# lower for the eyes, because shadow can almost hide one.
_MIN_RELATIVE_CONTRAST = np.array([0.03, 0.03, 0.1])

_GRID_ROWS = 6
_GRID_COLUMNS = 12
_SAMPLES_PER_SIDE = 3  # of one grid cell


def has_blank_region(image: np.ndarray, landmarks: np.ndarray) -> bool:
    """Return whether an eye or the mouth has no edges.

    `image` is a float32 RGB crop in which the eyes are horizontal, and `landmarks` are its (468, 3)
    points. Eyelids and lips produce vertical gradients whether they are open or closed.
    """
    contrasts = np.empty(len(_REGION_CORNERS))
    _compute_contrasts(image, landmarks[_REGION_CORNERS], contrasts)
    return bool((contrasts <= _MIN_RELATIVE_CONTRAST * contrasts.max()).any())


@inline
def _sum_cell(image: np.ndarray, left: float, top: float, side: float) -> float:
    """Return the sum of RGB samples of `image` in the square of `side` at (`left`, `top`)."""
    total = 0.0
    for i in range(_SAMPLES_PER_SIDE):
        y = min(max(int(top + (i + 0.5) * side / _SAMPLES_PER_SIDE), 0), image.shape[0] - 1)
        for j in range(_SAMPLES_PER_SIDE):
            x = min(max(int(left + (j + 0.5) * side / _SAMPLES_PER_SIDE), 0), image.shape[1] - 1)
            total += image[y, x, 0] + image[y, x, 1] + image[y, x, 2]
    return total


@jit
def _compute_contrasts(image: np.ndarray, corners: np.ndarray, contrasts: np.ndarray) -> None:
    """Write the vertical contrast of each region of `image` into `contrasts`.

    A grid spans each region's two `corners`. The contrast is the sum of the absolute differences
    between each cell and the cell above it.
    """
    for region in range(len(corners)):
        left = corners[region, 0]
        right = corners[region, 1]
        cell_side = (right[0] - left[0]) / _GRID_COLUMNS
        top = (left[1] + right[1] - _GRID_ROWS * cell_side) / 2
        contrasts[region] = 0
        for column in range(_GRID_COLUMNS):
            previous_sum = 0.0
            for row in range(_GRID_ROWS):
                cell_left = left[0] + column * cell_side
                cell_sum = _sum_cell(image, cell_left, top + row * cell_side, cell_side)
                contrasts[region] += abs(cell_sum - previous_sum) if row else 0.0
                previous_sum = cell_sum
