"""The compiled loops of `warps`, which validates their arguments.

Source coordinates are fixed-point numbers with 8 fractional bits. The fraction is called the phase.
Scattered reads are in separate passes, so that LLVM can vectorize the arithmetic passes.
"""

import math

import numpy as np

from fera_dist._jit import inline, jit

SUBPIXEL_STEPS = 256  # phases between two source pixels; each has separate filter weights


@jit
def resample_grey(
    source: np.ndarray, matrix: np.ndarray, bounds: tuple[int, int, int, int], out: np.ndarray
) -> None:
    """Fill `out` (h, w) with the luma of `source` (H, W, 1 or 3), through a triangle filter.

    `bounds` is the (left, right, top, bottom) of the source region. `matrix` maps output pixels to
    coordinates relative to that region's top-left corner.
    """
    left, right, top, bottom = bounds
    x_filter, x_radius = _compute_triangle_filter(matrix[0])
    y_filter, y_radius = _compute_triangle_filter(matrix[1])
    height = bottom - top + 2 * y_radius
    width = right - left + 2 * x_radius
    out_width = out.shape[1]
    region = _extract_grey_region(source, top + 1 - y_radius, left + 1 - x_radius, height, width)

    # Buffers with one entry per pixel of an output row.
    offsets = np.empty(out_width, np.uint64)
    packed_pixels = np.empty(out_width, np.uint32)
    x_phases = np.empty(out_width, np.uint8)
    y_phases = np.empty(out_width, np.uint8)
    x_weights = np.empty((len(x_filter), out_width), np.float32)
    row_sums, totals = np.empty((2, out_width), np.float32)

    for i in range(len(out)):
        for j in range(out_width):
            x = _compute_fixed_point_coordinate(matrix[0], i, j)
            y = _compute_fixed_point_coordinate(matrix[1], i, j)
            offsets[j] = (y >> 8) * width + (x >> 8)
            x_phases[j] = x & 255
            y_phases[j] = y & 255
            totals[j] = 0.5  # so that the final truncation rounds to nearest
            row_sums[j] = 0
        for x_tap in range(len(x_filter)):
            for j in range(out_width):
                x_weights[x_tap, j] = x_filter[x_tap, x_phases[j]]
        for y_tap in range(2 * y_radius):
            for x_tap in range(0, len(x_filter), 4):
                _gather_bytes(region[y_tap * width + x_tap :], offsets, 4, packed_pixels)
                tap_weights = x_weights[x_tap:]
                for j in range(out_width):
                    row_sum = row_sums[j]
                    for k in range(4):
                        pixel = np.uint8(packed_pixels[j] >> 8 * k)
                        row_sum += tap_weights[k, j] * np.float32(pixel)
                    row_sums[j] = row_sum
            for j in range(out_width):
                totals[j] = totals[j] + y_filter[y_tap, y_phases[j]] * row_sums[j]
                row_sums[j] = 0
        for j in range(out_width):
            out[i, j] = np.uint8(totals[j])


@inline
def _compute_triangle_filter(matrix_row: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the (taps, phases) weights for the axis of `matrix_row`, and the taps on each side.

    The taps are padded with zeros to a multiple of four.
    """
    radius = max(1.0, math.sqrt(matrix_row[0] * matrix_row[0] + matrix_row[1] * matrix_row[1]))
    taps_per_side = math.ceil(radius)
    padded_tap_count = (taps_per_side + 1) // 2 * 4
    raw_weights = np.zeros((padded_tap_count, SUBPIXEL_STEPS))
    totals = np.zeros(SUBPIXEL_STEPS)
    for tap in range(2 * taps_per_side):
        for phase in range(SUBPIXEL_STEPS):
            distance = abs(tap + 1 - taps_per_side - phase / SUBPIXEL_STEPS)
            raw_weights[tap, phase] = max(radius - distance, 0)
            totals[phase] += raw_weights[tap, phase]
    weights = np.empty(raw_weights.shape, np.float32)
    for tap in range(len(raw_weights)):
        for phase in range(SUBPIXEL_STEPS):
            weights[tap, phase] = raw_weights[tap, phase] / totals[phase]
    return weights, taps_per_side


@inline
def _extract_grey_region(
    source: np.ndarray, top: int, left: int, height: int, width: int
) -> np.ndarray:
    """Return the luma of the `height` x `width` region of `source` at (`top`, `left`), flattened.

    Borders are reflected. The result is padded, so that a four-byte read at its end is in bounds.
    """
    source_columns = np.empty(width, np.int64)
    start = source.shape[1]
    stop = 0
    for j in range(width):
        source_columns[j] = _reflect_index(left + j, source.shape[1])
        start = min(start, source_columns[j])
        stop = max(stop, source_columns[j] + 1)
    is_inside = (start, stop) == (left, left + width)

    region = np.zeros(height * width + 4, np.uint8)
    luma_buffer = np.empty(stop - start, np.uint8)
    for i in range(height):
        source_row = source[_reflect_index(top + i, source.shape[0]), start:stop].reshape(-1)
        region_row = region[i * width :]
        target = region_row if is_inside else luma_buffer
        if source.shape[2] == 1:
            for j in range(len(luma_buffer)):
                target[j] = source_row[j]
        else:
            for j in range(len(luma_buffer)):
                target[j] = _compute_luma(source_row, 3 * j)
        if not is_inside:
            for j in range(width):
                region_row[j] = luma_buffer[source_columns[j] - start]
    return region


@inline
def _reflect_index(index: int, size: int) -> int:
    """Reflect `index` into ``range(size)`` without repeating the edge."""
    period = max(1, 2 * size - 2)
    return min(index % period, period - index % period)


@inline
def _compute_luma(rgb_row: np.ndarray, offset: int) -> np.uint8:
    """Return the ITU-R BT.601 luma of the pixel at byte `offset` of `rgb_row`."""
    red = np.int32(rgb_row[offset])
    green = np.int32(rgb_row[offset + 1])
    blue = np.int32(rgb_row[offset + 2])
    return np.uint8(np.int32(19595 * red + 38470 * green + 7471 * blue + 32768) >> 16)


@inline
def _compute_fixed_point_coordinate(matrix_row: np.ndarray, i: int, j: int) -> int:
    """Map output row `i` and column `j` by `matrix_row` to a coordinate in 256ths of a pixel."""
    coordinate = matrix_row[0] * j + (matrix_row[1] * i + matrix_row[2])
    return math.floor(coordinate * SUBPIXEL_STEPS + 0.5)


@inline
def _gather_bytes(data: np.ndarray, offsets: np.ndarray, byte_count: int, out: np.ndarray) -> None:
    """Fill `out` with the little-endian integer of `byte_count` bytes at each of `offsets`.

    LLVM merges the reads from `data` into one load per offset.
    """
    for j in range(len(offsets)):
        word = np.uint64(0)
        for k in range(byte_count):
            word |= np.uint64(data[offsets[j] + np.uint64(k)]) << np.uint64(8 * k)
        out[j] = word


@jit
def average_blocks(
    source: np.ndarray, block_size: int, top: int, left: int, out: np.ndarray
) -> None:
    """Fill `out` (h, w, 3) with the means of `block_size` x `block_size` pixels of RGB `source`.

    The first block starts at row `top` and column `left`.
    """
    column_sums = np.empty(out.shape[1] * block_size * 3, np.uint32)
    block_sums = np.empty(len(column_sums) - 3 * (block_size - 1), np.uint32)
    means = np.empty(len(block_sums), np.uint8)
    inverse_area = np.float32(1 / (block_size * block_size))
    for i in range(out.shape[0]):
        column_sums[:] = 0
        for y in range(top + i * block_size, top + (i + 1) * block_size):
            source_row = source[y].reshape(-1)[left * 3 :]
            for k in range(len(column_sums)):
                column_sums[k] += source_row[k]
        # Summing a block at every column takes more additions, but they are vectorized.
        block_sums[:] = 0
        for x in range(block_size):
            shifted_sums = column_sums[3 * x :]
            for k in range(len(block_sums)):
                block_sums[k] += shifted_sums[k]
        for k in range(len(block_sums)):
            means[k] = np.uint8(np.float32(block_sums[k]) * inverse_area + np.float32(0.5))
        out_row = out[i].reshape(-1)
        for j in range(out.shape[1]):
            for channel in range(3):
                out_row[np.uint64(3 * j + channel)] = means[np.uint64(3 * j * block_size + channel)]


@jit
def interpolate_colour(
    source: np.ndarray, matrix: np.ndarray, black: np.float32, gain: np.float32, out: np.ndarray
) -> None:
    """Fill `out` (h, w, 3) by bilinear interpolation of RGB `source` at the points of `matrix`.

    Each output is ``black + gain * value``, where the value has 16 fractional bits.
    """
    height = source.shape[0]
    width = source.shape[1]
    out_width = out.shape[1]
    source_bytes = source.reshape(-1)
    offsets = np.empty(out_width, np.uint64)
    weights = np.empty((4, out_width), np.int32)  # left, right, upper, lower
    pixel_pairs = np.empty((2, out_width), np.uint64)  # upper, lower
    for i in range(out.shape[0]):
        for j in range(out_width):
            x = _compute_fixed_point_coordinate(matrix[0], i, j)
            column, weights[0, j], weights[1, j] = _compute_linear_taps(x, width)
            y = _compute_fixed_point_coordinate(matrix[1], i, j)
            row, weights[2, j], weights[3, j] = _compute_linear_taps(y, height)
            offsets[j] = 3 * (row * width + column)
        for k in range(2):
            _gather_bytes(source_bytes[3 * width * k :], offsets, 6, pixel_pairs[k])
        out_row = out[i].reshape(-1)
        for j in range(out_width):
            for channel in range(3):
                upper = _blend_pixels(pixel_pairs[0, j], channel, weights[0, j], weights[1, j])
                lower = _blend_pixels(pixel_pairs[1, j], channel, weights[0, j], weights[1, j])
                value = np.int32(weights[2, j] * upper + weights[3, j] * lower)
                out_row[3 * j + channel] = black + gain * np.float32(value)


@inline
def _compute_linear_taps(coordinate: int, size: int) -> tuple[int, np.int32, np.int32]:
    """Return the index of the first of two adjacent pixels at `coordinate`, and both weights.

    Both pixels are in ``range(size)``. The weight of a pixel outside is dropped, so it is black.
    """
    index = coordinate >> 8
    phase = coordinate & 255
    clamped = min(max(index, 0), size - 2)
    # Multiplying by the comparisons avoids branches.
    first_weight = np.int32((256 - phase) * (index == clamped) + phase * (index + 1 == clamped))
    second_weight = np.int32(phase * (index == clamped) + (256 - phase) * (index == clamped + 1))
    return clamped, first_weight, second_weight


@inline
def _blend_pixels(
    pixel_pair: np.uint64, channel: int, left_weight: np.int32, right_weight: np.int32
) -> np.int32:
    """Return the weighted sum of `channel` of the two RGB pixels in `pixel_pair`'s low 6 bytes."""
    left_value = np.int32(pixel_pair >> 8 * channel) & 255
    right_value = np.int32(pixel_pair >> 8 * channel + 24) & 255
    return np.int32(left_weight * left_value + right_weight * right_value)
