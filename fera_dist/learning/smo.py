"""Sequential minimal optimization with second-order working set selection (Fan, Chen and Lin 2005).

The variables are signed coefficients, and a residual is the target minus the score. Increasing one
coefficient and decreasing another improves the objective while the first has the larger residual.
As in the paper, the "up" set has the coefficients that can increase, and the "low" set has those
that can decrease.

The cache stores half squared distances in the feature space of the combined kernel. Because the
sum of the coefficients is constant, distances update the residuals as the kernel would, up to a
common shift. Unlike the kernel they have no large offset, so float32 is sufficient; the caller
recomputes the residuals in float64.
"""

from typing import Any, NamedTuple

import numpy as np

from fera_dist._jit import inline, jit
from fera_dist._jit.vectors import allocate_aligned, broadcast_scalar, load_vector, store_vector
from fera_dist.learning.kernel_stack import CombinedKernel, fill_distance_row
from fera_dist.learning.linear_algebra import round_up
from fera_dist.learning.simd import LANE_COUNT, divide_vectors, reduce_max, select_greater

CACHE_BYTES = 2**28
_FLOAT32_BYTES = 4
_MIN_DISTANCE = np.float32(1e-10)  # replaces a zero distance in a denominator
_LANE_INDICES = np.arange(LANE_COUNT, dtype=np.float32)


class BoundedCoefficients(NamedTuple):
    """The signed coefficients of a working set, and their box constraints."""

    coef: np.ndarray
    lower_bounds: np.ndarray
    upper_bounds: np.ndarray


class SMOOptimizer:
    """Runs SMO on working sets of up to `variable_count` variables.

    The cache is allocated once, so that its pages are already mapped in later calls.
    """

    def __init__(self, variable_count: int) -> None:
        row_length = round_up(variable_count, LANE_COUNT)
        max_length = min(variable_count * row_length, CACHE_BYTES // _FLOAT32_BYTES)
        buffer_length = max(2 * row_length, max_length)  # each step needs two rows
        buffer = np.empty(buffer_length + LANE_COUNT, np.float32)
        aligned_start = -buffer.ctypes.data % (_FLOAT32_BYTES * LANE_COUNT) // _FLOAT32_BYTES
        self._cache_buffer = buffer[aligned_start : aligned_start + buffer_length]

    def optimize_coefficients(
        self,
        kernel: CombinedKernel,
        variables: BoundedCoefficients,
        residuals: np.ndarray,
        tolerance: float,
    ) -> bool:
        """Update ``variables.coef`` in place, and return whether it converged to `tolerance`.

        `kernel` and `residuals` cover the same variables. Convergence means that no residual of
        the up set exceeds one of the low set by more than `tolerance`. Otherwise the call returns
        at a step limit, so that the caller can shrink the working set.
        """
        variable_count = len(residuals)
        row_length = round_up(variable_count, LANE_COUNT)
        cache_row_count = min(variable_count, len(self._cache_buffer) // row_length)
        cache = self._cache_buffer[: cache_row_count * row_length].reshape(-1, row_length)

        # Scaling distances and residuals to about 1 prevents float32 overflow and underflow.
        kernel_scale = kernel.diagonal.max() or 1.0
        scaled_kernel = kernel._replace(
            weights=kernel.weights / kernel_scale, diagonal=kernel.diagonal / kernel_scale
        )
        scaled_residuals = residuals / tolerance
        can_increase = variables.coef < variables.upper_bounds
        can_decrease = variables.coef > variables.lower_bounds
        up_residuals, low_residuals = allocate_aligned((2, row_length), np.float32)
        up_residuals[:] = -np.inf
        low_residuals[:] = np.inf
        up_residuals[:variable_count] = np.where(can_increase, scaled_residuals, -np.inf)
        low_residuals[:variable_count] = np.where(can_decrease, scaled_residuals, np.inf)

        cache_slots = np.full(variable_count, -1)
        scratch = np.empty(variable_count)
        max_steps = 10 * variable_count + 10_000
        step_count = _run_smo(
            scaled_kernel,
            variables,
            up_residuals,
            low_residuals,
            cache,
            cache_slots,
            scratch,
            tolerance / kernel_scale,
            max_steps,
        )
        return step_count < max_steps


@inline
def _reduce_argmax(lane_maxima: Any, lane_argmax: Any) -> tuple[int, np.float32]:
    """Return the entry of `lane_argmax` at the maximum of `lane_maxima`, and that maximum."""
    maximum = reduce_max(lane_maxima)
    zeros = broadcast_scalar(np.float32(0))
    candidates = select_greater(broadcast_scalar(maximum), lane_maxima, zeros, lane_argmax)
    return int(reduce_max(candidates)), maximum


@inline
def _update_residuals(
    up_residuals: np.ndarray,
    low_residuals: np.ndarray,
    cache: np.ndarray,
    i_offset: int,
    j_offset: int,
    step: float,
) -> tuple[int, np.float32]:
    """Apply `step` to both residual arrays, and return the argmax and maximum of `up_residuals`.

    `i_offset` and `j_offset` are the flat offsets in `cache` of the distance rows of the increased
    and the decreased variable. One pass does both the update and the search.
    """
    maxima = broadcast_scalar(np.float32(-np.inf))
    steps = broadcast_scalar(np.float32(step))
    indices = load_vector(_LANE_INDICES, 0)
    argmax = indices
    for k in range(0, len(up_residuals), LANE_COUNT):
        change = steps * (load_vector(cache, i_offset + k) - load_vector(cache, j_offset + k))
        updated = load_vector(up_residuals, k) + change
        store_vector(up_residuals, k, updated)
        store_vector(low_residuals, k, load_vector(low_residuals, k) + change)
        argmax = select_greater(updated, maxima, indices, argmax)
        maxima = select_greater(updated, maxima, updated, maxima)
        indices = indices + broadcast_scalar(np.float32(LANE_COUNT))
    return _reduce_argmax(maxima, argmax)


@inline
def _select_second_variable(
    low_residuals: np.ndarray, cache: np.ndarray, i_offset: int, max_residual: np.float32
) -> tuple[int, np.float32]:
    """Return the variable whose decrease has the largest gain, and the maximum violation.

    The first variable has the residual `max_residual`, and its distance row is at the flat offset
    `i_offset` in `cache`. A violation is `max_residual` minus an entry of `low_residuals`.
    """
    zeros = broadcast_scalar(np.float32(0))
    max_gains = zeros
    max_violations = zeros
    indices = load_vector(_LANE_INDICES, 0)
    argmax = indices
    min_distances = broadcast_scalar(_MIN_DISTANCE)
    for k in range(0, len(low_residuals), LANE_COUNT):
        violations = broadcast_scalar(max_residual) - load_vector(low_residuals, k)
        distances = load_vector(cache, i_offset + k)
        violations = select_greater(violations, zeros, violations, zeros)
        distances = select_greater(distances, min_distances, distances, min_distances)
        gains = divide_vectors(violations * violations, distances)
        max_violations = select_greater(violations, max_violations, violations, max_violations)
        argmax = select_greater(gains, max_gains, indices, argmax)
        max_gains = select_greater(gains, max_gains, gains, max_gains)
        indices = indices + broadcast_scalar(np.float32(LANE_COUNT))
    return _reduce_argmax(max_gains, argmax)[0], reduce_max(max_violations)


@jit
def _run_smo(
    kernel: CombinedKernel,
    variables: BoundedCoefficients,
    up_residuals: np.ndarray,
    low_residuals: np.ndarray,
    cache: np.ndarray,
    cache_slots: np.ndarray,
    scratch: np.ndarray,
    step_scale: float,
    max_steps: int,
) -> int:
    """Take up to `max_steps` SMO steps on ``variables.coef``, and return the number taken.

    `up_residuals` and `low_residuals` are in units of the tolerance, with -inf and inf for the
    variables outside the set. `step_scale` converts a residual over a distance of `kernel` to a
    change of coefficient. `cache_slots` has the row of `cache` for each variable, or -1.
    """
    coef, lower_bounds, upper_bounds = variables
    cache_row_count, row_length = cache.shape
    used_slot_count = 0
    step_count = 0
    i: Any = np.int64(0)  # a literal 0 would compile fill_distance_row a second time
    for k in range(len(coef)):
        if up_residuals[k] > up_residuals[i]:
            i = k
    max_residual = up_residuals[i]
    while step_count < max_steps:
        if used_slot_count + 2 > cache_row_count and cache_row_count < len(coef):
            # The cache is full, so evict every row.
            used_slot_count = 0
            for k in range(len(cache_slots)):
                cache_slots[k] = -1
        if cache_slots[i] < 0:
            fill_distance_row(kernel, i, scratch, cache[used_slot_count])
            cache_slots[i] = used_slot_count
            used_slot_count += 1
        i_offset = cache_slots[i] * row_length
        j, max_violation = _select_second_variable(low_residuals, cache, i_offset, max_residual)
        if max_violation <= 1:
            break
        if cache_slots[j] < 0:
            fill_distance_row(kernel, j, scratch, cache[used_slot_count])
            cache_slots[j] = used_slot_count
            used_slot_count += 1
        j_offset = cache_slots[j] * row_length

        distance = cache[cache_slots[i], j]
        violation = max_residual - low_residuals[j]
        unconstrained_step = step_scale * violation / (2 * distance) if distance > 0 else np.inf
        max_increase = upper_bounds[i] - coef[i]
        max_decrease = coef[j] - lower_bounds[j]
        step = min(unconstrained_step, min(max_increase, max_decrease))
        coef[i] = upper_bounds[i] if step == max_increase else coef[i] + step
        coef[j] = lower_bounds[j] if step == max_decrease else coef[j] - step

        # Now j can increase and i can decrease. A variable that reached a bound leaves its set.
        up_residuals[j] = low_residuals[j]
        low_residuals[i] = max_residual
        if coef[i] >= upper_bounds[i]:
            up_residuals[i] = -np.inf
        if coef[j] <= lower_bounds[j]:
            low_residuals[j] = np.inf
        i, max_residual = _update_residuals(
            up_residuals, low_residuals, cache, i_offset, j_offset, step / step_scale
        )
        step_count += 1
    return step_count
