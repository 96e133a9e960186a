"""Convert the timestamps in a file to timestamps that start at zero and never decrease."""

from typing import NamedTuple

import numpy as np

# An interval is a discontinuity only if it exceeds both limits: phones and webcams drop to a
# quarter of their frame rate in low light, and every interval of a time-lapse video is long.
_DISCONTINUITY_SECONDS = 0.25
_DISCONTINUITY_INTERVALS = 4.5
_MILLISECOND = 0.001


class FrameTiming(NamedTuple):
    """The normalized timing of n frames."""

    timestamps: np.ndarray  # (n,) seconds from the first frame
    frame_rate: float
    discontinuities: np.ndarray  # (n,) bool, True for the frame after a discontinuity


def normalize_timestamps(
    presentation_times: np.ndarray, decoding_times: np.ndarray, declared_frame_rate: float
) -> FrameTiming:
    """Return the timestamps, frame rate and discontinuities of n frames.

    Args:
        presentation_times: (n,) PTS in seconds, in display order, NaN where missing.
        decoding_times: (n,) DTS in seconds at which the decoder output each frame, likewise.
        declared_frame_rate: The header's frame rate, used where the times do not determine one.

    >>> times = np.array([7.0, 7.1, 7.2, 0.0, 0.1])
    >>> timestamps, frame_rate, discontinuities = normalize_timestamps(times, times, 10.0)
    >>> timestamps.round(3).tolist(), frame_rate, np.flatnonzero(discontinuities).tolist()
    ([0.0, 0.1, 0.2, 0.3, 0.4], 10.0, [3])
    """
    # AVI stores no PTS, and with B-frames the values that FFmpeg infers are out of order.
    times = min(presentation_times, decoding_times, key=_rank_time_source)
    interval = _estimate_frame_interval(times, 1 / declared_frame_rate)
    max_interval = get_max_frame_interval(interval)
    times = _mask_outliers(times, max_interval)
    times = _interpolate_missing_times(times, interval)

    steps = np.diff(times, prepend=times[0])
    # A smaller negative step is jitter, and must not shift later frames.
    is_reset = steps < -max_interval
    reset_offsets = np.cumsum(np.where(is_reset, interval - steps, 0))
    times = times - times[0] + reset_offsets
    return FrameTiming(
        timestamps=np.maximum.accumulate(times),
        frame_rate=1 / interval,
        discontinuities=is_reset | (steps > max_interval),
    )


def get_max_frame_interval(interval: float) -> float:
    """Return the longest interval that is no discontinuity, for a typical `interval` (seconds)."""
    return max(_DISCONTINUITY_SECONDS, _DISCONTINUITY_INTERVALS * interval)


def _rank_time_source(times: np.ndarray) -> tuple[bool, int]:
    """Return a sort key that is lowest for `times` that are mostly present and increasing."""
    valid_times = times[~np.isnan(times)]
    is_mostly_missing = 2 * len(valid_times) < len(times)
    non_increasing_count = int((np.diff(valid_times) <= 0).sum())
    return is_mostly_missing, non_increasing_count


def _estimate_frame_interval(times: np.ndarray, declared_interval: float) -> float:
    """Return the typical step of `times`, or `declared_interval` if the steps agree with it."""
    steps = np.diff(times)
    steps = steps[steps > 0]
    if not len(steps):
        return declared_interval
    # A millisecond time base rounds 1/30 s to 33, 34, 33. The median selects those steps, and
    # their mean cancels the rounding.
    median_step = np.quantile(steps, 0.5, method="lower")
    tolerance = max(median_step / 8, 1.1 * _MILLISECOND)
    typical_steps = steps[np.abs(steps - median_step) <= tolerance]
    mean_step = float(typical_steps.mean())
    total_drift = abs(mean_step - declared_interval) * len(typical_steps)
    return declared_interval if total_drift <= _MILLISECOND else mean_step


def _mask_outliers(times: np.ndarray, max_interval: float) -> np.ndarray:
    """Return `times` with NaN for each isolated outlier, which would shift every later frame."""
    previous_times = times[:-2]
    are_neighbours_close = np.abs(times[2:] - previous_times) <= max_interval
    is_distant = np.abs(times[1:-1] - previous_times) > 2 * max_interval
    masked_times = times.copy()
    masked_times[1:-1][are_neighbours_close & is_distant] = np.nan
    return masked_times


def _interpolate_missing_times(times: np.ndarray, interval: float) -> np.ndarray:
    """Return `times` with NaN interpolated, and extrapolated at both ends by `interval`."""
    valid_indices = np.flatnonzero(~np.isnan(times))
    frame_indices = np.arange(len(times))
    if not len(valid_indices):
        return frame_indices * interval
    extrapolation_steps = frame_indices - frame_indices.clip(valid_indices[0], valid_indices[-1])
    interpolated_times = np.interp(frame_indices, valid_indices, times[valid_indices])
    return interpolated_times + extrapolation_steps * interval
