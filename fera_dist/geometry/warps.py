"""Affine image warps that read only the required source region and are identical on every CPU.

A warp matrix is (2, 3) and maps an output pixel's (x, y, 1) to its coordinates in the source image.
"""

import math

import numpy as np

from fera_dist._jit import make_read_only
from fera_dist.errors import InputError
from fera_dist.geometry.resampling import (
    SUBPIXEL_STEPS,
    average_blocks,
    interpolate_colour,
    resample_grey,
)

_MAX_SOURCE_EXTENT = 1 << 14  # source pixels that a greyscale warp may cover along each axis
_MAX_MATRIX_ENTRY = 1e9


def warp_grey(image: np.ndarray, matrix: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Warp a uint8 `image`, (H, W) or RGB (H, W, 3), by `matrix` to a greyscale image of `shape`.

    Interpolation is bilinear. When downscaling, the triangle filter widens continuously with the
    scale, so that fine detail does not alias and a zoom causes no sudden change in sharpness.
    Borders are reflected without repeating the edge pixel. The result is uint8 ITU-R BT.601 luma.

    >>> ramp = np.array([[0, 10, 20, 30]], np.uint8)
    >>> warp_grey(ramp, np.array([[1, 0, 0.5], [0, 1, 0]]), (1, 4)).tolist()
    [[5, 15, 25, 25]]
    """
    if image.ndim == 2:
        image = image[..., None]
    source = _validate_image(image, channel_counts=(1, 3))
    matrix = np.array(matrix, float, order="C")
    (left, right), (top, bottom) = _compute_source_bounds(matrix, shape)
    if max(right - left, bottom - top) > _MAX_SOURCE_EXTENT:
        raise InputError(
            f"The warp {matrix.tolist()} covers more than {_MAX_SOURCE_EXTENT} pixels; "
            "check the landmarks or the matrix."
        )
    out = np.empty(shape, np.uint8)
    matrix[:, 2] -= left, top
    resample_grey(source, matrix, (left, right, top, bottom), out)
    return out


def warp_colour(
    rgb: np.ndarray, matrix: np.ndarray, out: np.ndarray, levels: tuple[float, float] = (0.0, 1.0)
) -> None:
    """Warp the uint8 image `rgb` by `matrix` into `out`, a network's (h, w, 3) float32 input.

    `levels` are the output values of black and white. Pixels outside the image are black.
    Interpolation is bilinear, after averaging blocks of pixels when downscaling by two or more.

    >>> out = np.empty((1, 2, 3), np.float32)
    >>> warp_colour(np.full((1, 1, 3), 255, np.uint8), np.eye(2, 3), out, (-1, 1))
    >>> out[0, :, 0].round(3).tolist()
    [1.0, -1.0]
    """
    source = _validate_image(rgb, channel_counts=(3,))
    if out.shape[2:] != (3,) or out.dtype != np.float32 or not out.flags.c_contiguous:
        raise InputError(f"Cannot warp into {out.dtype} {out.shape}; pass (h, w, 3) float32.")
    black, white = levels
    matrix = np.array(matrix, float, order="C")
    (left, right), (top, bottom) = _compute_source_bounds(matrix, out.shape[:2])
    min_scale = math.sqrt(min(dx * dx + dy * dy for dx, dy, _ in matrix.tolist()))
    block_size = max(1, int(min_scale))
    if block_size > 1:
        # Blocks are aligned to a fixed grid, so that the result does not flicker as the crop moves.
        first_column = max(0, left // block_size - 1)
        first_row = max(0, top // block_size - 1)
        width = min(source.shape[1] // block_size, right // block_size + 2) - first_column
        height = min(source.shape[0] // block_size, bottom // block_size + 2) - first_row
        if width <= 0 or height <= 0:
            out[:] = black
            return
        downscaled = np.empty((height, width, 3), np.uint8)
        average_blocks(
            source, block_size, first_row * block_size, first_column * block_size, downscaled
        )
        source = make_read_only(downscaled)
        matrix[:, 2] -= (block_size - 1) / 2
        matrix /= block_size
        matrix[:, 2] -= first_column, first_row
    if min(source.shape[:2]) < 2:
        source = np.pad(source, ((0, 1), (0, 1), (0, 0)))
    gain = (white - black) / 255 / SUBPIXEL_STEPS**2
    interpolate_colour(source, matrix, np.float32(black), np.float32(gain), out)


def _validate_image(image: np.ndarray, channel_counts: tuple[int, ...]) -> np.ndarray:
    """Return a read-only view of `image`, which must be uint8 with one of `channel_counts`."""
    has_valid_shape = image.ndim == 3 and image.shape[2] in channel_counts and image.size > 0
    if not has_valid_shape or image.dtype != np.uint8:
        raise InputError(
            f"Cannot use a {image.dtype} image of shape {image.shape}; "
            "pass uint8 RGB of shape (height, width, 3)."
        )
    return make_read_only(image)


def _compute_source_bounds(matrix: np.ndarray, shape: tuple[int, ...]) -> list[tuple[int, int]]:
    """Return [(left, right), (top, bottom)] of the source pixels that cover an output of `shape`.

    `matrix` maps the centre of every output pixel to a point between these bounds.
    """
    if matrix.shape != (2, 3) or not (np.abs(matrix) < _MAX_MATRIX_ENTRY).all():
        raise InputError(
            f"Cannot warp by {matrix.tolist()}; "
            f"pass a (2, 3) matrix with absolute values below {_MAX_MATRIX_ENTRY:g}."
        )
    bounds = []
    for column_step, row_step, translation in matrix.tolist():
        column_extent = column_step * shape[1]
        row_extent = row_step * shape[0]
        lower = translation + min(column_extent, 0) + min(row_extent, 0)
        upper = translation + max(column_extent, 0) + max(row_extent, 0)
        bounds.append((math.floor(lower) - 1, math.ceil(upper) + 1))
    return bounds
