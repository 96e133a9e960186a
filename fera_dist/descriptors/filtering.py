"""Squared Gabor magnitudes of an image, by compiled separable convolution.

Each pixel gets the same unfused operations in the same order, so equal neighbourhoods give exactly
equal magnitudes. An FFT would break those ties, on which binary patterns depend.
"""

from typing import Any

import numpy as np

from fera_dist._jit import inline, jit
from fera_dist._jit.vectors import allocate_aligned, broadcast_scalar, load_vector, store_vector
from fera_dist.descriptors.gabor import LANES, FilterPlan


def allocate_response_buffers(
    frame_count: int, orientations: int, height: int, width: int
) -> np.ndarray:
    """Allocate `filter_frame`'s output for `frame_count` images of `height` x `width` pixels.

    Each of the `orientations` (at least one) is padded for vectors that extend past the image. The
    extra vector in each row also prevents a column from mapping to only a few cache sets.
    """
    row_stride = width + -width % LANES + LANES
    return allocate_aligned((frame_count, max(orientations, 1), height + 2, row_stride), np.float32)


@jit
def filter_frame(frame: np.ndarray, plan: FilterPlan, out: np.ndarray) -> None:
    """Filter `frame` (height, width) at the frequency of `plan`.

    The squared magnitude of orientation u is written to ``out[u, 1 : height + 1, :width]``.
    """
    height, width = frame.shape
    if plan.orientations == 0:
        for y in range(height):
            for x in range(width):
                out[0, y + 1, x] = frame[y, x]
        return
    radius = len(plan.envelope) - 1
    padded_image = plan.padded_image
    source_columns = plan.source_columns
    for y in range(height):
        source_row = frame[y]
        padded_row = padded_image[y]
        interior = padded_row[radius:]
        for x in range(width):
            interior[x] = source_row[x]
        for x in range(radius):
            padded_row[x] = source_row[np.uint64(source_columns[x])]
        for x in range(radius + width, len(source_columns)):
            padded_row[np.uint64(x)] = source_row[np.uint64(source_columns[np.uint64(x)])]
    for left in range(0, width, LANES):
        _filter_rows(plan, left)
        _filter_columns(plan, left, out)


@inline
def _filter_rows(plan: FilterPlan, left: int) -> None:
    """Fill `plan.strip` with the row pass of the `LANES` columns that start at `left`.

    A strip row holds the envelope response, then the cosine and sine response of each angle.
    """
    image = plan.padded_image
    strip = plan.strip
    envelope = plan.envelope
    taps = plan.row_taps
    radius = len(envelope) - 1
    strip_stride = strip.shape[1] * LANES
    zero = broadcast_scalar(np.float32(0))
    for first_angle in range(0, len(taps), 3):
        taps0 = taps[first_angle]
        taps1 = taps[first_angle + 1]
        taps2 = taps[first_angle + 2]
        for y in range(len(image)):
            centre = y * image.shape[1] + radius + left
            target = (y + radius) * strip_stride
            smoothed = cos0 = cos1 = cos2 = sin0 = sin1 = sin2 = zero
            # Two loops, so that the accumulators fit in AVX2's registers.
            for j in range(radius + 1):
                even = load_vector(image, centre + j) + load_vector(image, centre - j)
                smoothed = smoothed + even * broadcast_scalar(envelope[j])
                cos0 = cos0 + even * broadcast_scalar(taps0[j, 0])
                cos1 = cos1 + even * broadcast_scalar(taps1[j, 0])
                cos2 = cos2 + even * broadcast_scalar(taps2[j, 0])
            for j in range(radius + 1):
                odd = load_vector(image, centre + j) - load_vector(image, centre - j)
                sin0 = sin0 + odd * broadcast_scalar(taps0[j, 1])
                sin1 = sin1 + odd * broadcast_scalar(taps1[j, 1])
                sin2 = sin2 + odd * broadcast_scalar(taps2[j, 1])
            store_vector(strip, target, smoothed)
            target += (1 + 2 * first_angle) * LANES
            _store_pair(strip, target, cos0, sin0)
            _store_pair(strip, target + 2 * LANES, cos1, sin1)
            _store_pair(strip, target + 4 * LANES, cos2, sin2)
    # Fill the padding rows above and below by reflection.
    for y, source_row in enumerate(plan.source_rows):
        if source_row + radius != y:
            for i in range(0, strip_stride, LANES):
                values = load_vector(strip, (source_row + radius) * strip_stride + i)
                store_vector(strip, y * strip_stride + i, values)


@inline
def _store_pair(strip: np.ndarray, index: int, cosine: Any, sine: Any) -> None:
    """Store the vectors `cosine` and `sine` consecutively at the flat `index` of `strip`."""
    store_vector(strip, index, cosine)
    store_vector(strip, index + LANES, sine)


@inline
def _filter_columns(plan: FilterPlan, left: int, out: np.ndarray) -> None:
    """Run the column pass on `plan.strip`, and write the columns of `out` that start at `left`."""
    strip = plan.strip
    envelope = plan.envelope
    taps = plan.column_taps
    orientations = plan.orientations
    radius = len(envelope) - 1
    strip_stride = strip.shape[1] * LANES
    image_stride = out.shape[1] * out.shape[2]
    zero = broadcast_scalar(np.float32(0))
    taps_90 = taps[0]
    for y in range(len(plan.padded_image)):
        centre = (y + radius) * strip_stride
        target = (y + 1) * out.shape[2] + left

        # The orientations of 0 and 90 degrees, and the local mean.
        mean = real_0 = imag_0 = real_90 = imag_90 = zero
        for j in range(radius + 1):
            below = centre + j * strip_stride
            above = centre - j * strip_stride
            weight = broadcast_scalar(envelope[j])
            lower = load_vector(strip, below)
            upper = load_vector(strip, above)
            mean = mean + (lower + upper) * weight
            real_90 = real_90 + (lower + upper) * broadcast_scalar(taps_90[j, 0])
            imag_90 = imag_90 + (lower - upper) * broadcast_scalar(taps_90[j, 1])
            cosines = load_vector(strip, below + LANES) + load_vector(strip, above + LANES)
            real_0 = real_0 + cosines * weight
            sines = load_vector(strip, below + 2 * LANES) + load_vector(strip, above + 2 * LANES)
            imag_0 = imag_0 + sines * weight
        dc_term = mean * broadcast_scalar(plan.dc_weight)
        store_vector(out, target, _compute_power(real_0 - dc_term, imag_0))
        if orientations % 2 == 0:
            power = _compute_power(real_90 - dc_term, imag_90)
            store_vector(out, target + orientations // 2 * image_stride, power)

        # Each oblique orientation and its mirror image. `cos_sin` is the response to the row
        # cosine and the column sine, and likewise for the other three sums.
        for orientation in range(1, (orientations + 1) // 2):
            cos_cos = cos_sin = sin_cos = sin_sin = zero
            cosine_centre = centre + (1 + 2 * orientation) * LANES
            oblique_taps = taps[orientation]
            for j in range(radius + 1):
                below = cosine_centre + j * strip_stride
                above = cosine_centre - j * strip_stride
                cosine = broadcast_scalar(oblique_taps[j, 0])
                sine = broadcast_scalar(oblique_taps[j, 1])
                lower = load_vector(strip, below)
                upper = load_vector(strip, above)
                cos_cos = cos_cos + (lower + upper) * cosine
                cos_sin = cos_sin + (lower - upper) * sine
                lower = load_vector(strip, below + LANES)
                upper = load_vector(strip, above + LANES)
                sin_cos = sin_cos + (lower + upper) * cosine
                sin_sin = sin_sin + (lower - upper) * sine
            power = _compute_power(cos_cos - dc_term - sin_sin, sin_cos + cos_sin)
            store_vector(out, target + orientation * image_stride, power)
            power = _compute_power(cos_cos - dc_term + sin_sin, sin_cos - cos_sin)
            store_vector(out, target + (orientations - orientation) * image_stride, power)


@inline
def _compute_power(real: Any, imaginary: Any) -> Any:
    """Return the squared magnitude of the complex vector ``real + i * imaginary``."""
    return real * real + imaginary * imaginary
