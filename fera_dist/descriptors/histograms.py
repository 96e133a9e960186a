"""Block histograms of face images: LBP, LGBP, their three-plane forms, and intensity levels."""

from dataclasses import dataclass, replace
from functools import lru_cache
from math import ceil, prod
from typing import get_args

import numpy as np

from fera_dist._jit import jit, make_read_only
from fera_dist.descriptors.bins import Bins, get_binning
from fera_dist.descriptors.filtering import allocate_response_buffers, filter_frame
from fera_dist.descriptors.gabor import Bank, plan_filters
from fera_dist.descriptors.patterns import (
    allocate_pattern_buffers,
    compute_block_edges,
    count_patterns,
    plan_spans,
)
from fera_dist.descriptors.windows import get_window_frames
from fera_dist.errors import InputError

PLANES = ("XY", "XT", "YT")
LEVEL_COUNT = 256
MAX_GRID = 32
MAX_WINDOW = 31
_BATCH_SIZE = 128  # windows computed at once, which bounds the memory of the per-frame counts


@dataclass(frozen=True)
class Descriptor:
    """The settings of a histogram descriptor.

    `bank`, if not None, filters the images first. `window` is 1 for a static descriptor, and
    otherwise the odd number of frames whose three orthogonal planes are encoded. `grid` is the
    number of blocks along each side. `bins` maps binary patterns to bins; with ``bins=None`` the
    histogram counts the grey levels or Gabor magnitudes themselves, in 256 bins of width 1.

    `mirror` adds to each block the histogram of its mirror image and keeps the left half of the
    grid, so that a face and its reflection have the same descriptor.
    """

    bank: Bank | None = None
    window: int = 1
    grid: int = 4
    bins: Bins | None = "uniform"
    mirror: bool = False

    def __post_init__(self) -> None:
        max_window = MAX_WINDOW if self.bins else 1
        if self.window % 2 == 0 or not 1 <= self.window <= max_window:
            raise InputError(f"window is {self.window}; use an odd number up to {MAX_WINDOW}.")
        if not 1 <= self.grid <= MAX_GRID:
            raise InputError(f"grid is {self.grid}; use 1 to {MAX_GRID} blocks per side.")
        if self.bins is not None and self.bins not in get_args(Bins):
            raise InputError(f"bins is {self.bins!r}; use one of {', '.join(get_args(Bins))}.")

    @property
    def axes(self) -> tuple[int, int, int, int, int]:
        """The unflattened shape of a sample: (planes, filters, block rows, block columns, bins)."""
        plane_count = len(PLANES) if self.window > 1 else 1
        filter_count = len(self.bank) if self.bank else 1
        column_count = ceil(self.grid / 2) if self.mirror else self.grid
        bin_count = get_binning(self.bins).bin_count if self.bins else LEVEL_COUNT
        return plane_count, filter_count, self.grid, column_count, bin_count

    def get_dtype(self, height: int, width: int) -> np.dtype:
        """Return the dtype of the histograms of images with `height` x `width` pixels.

        It is uint16, or uint32 if a count could exceed 65,535, or float32 for fractional counts.
        """
        if self.bins and get_binning(self.bins).denominator > 1:
            return np.dtype(np.float32)
        return _get_count_dtype(self, height, width)


def compute_histograms(
    frames: np.ndarray,
    descriptor: Descriptor,
    frame_indices: np.ndarray | None = None,
    stride: int = 1,
) -> np.ndarray:
    """Compute `descriptor` for the consecutive uint8 `frames` (T, H, W).

    Returns (T, D), or one row for each of `frame_indices`. A window's frames are `stride` apart.
    """
    frames = _validate_frames(frames, descriptor)
    if stride < 1:
        raise InputError(f"stride is {stride}; use 1 or more.")
    frame_count, height, width = frames.shape
    if frame_indices is None:
        frame_indices = np.arange(frame_count)
    frame_indices = np.asarray(frame_indices, np.int64)
    windows = get_window_frames(frame_indices, frame_count, descriptor.window, stride)
    out = np.empty((len(windows), prod(descriptor.axes)), descriptor.get_dtype(height, width))
    unmirrored = replace(descriptor, mirror=False)
    for start in range(0, len(windows), _BATCH_SIZE):
        batch_windows = windows[start : start + _BATCH_SIZE]
        batch_out = out[start : start + _BATCH_SIZE]
        if descriptor.mirror:
            shape = (len(batch_windows), prod(unmirrored.axes))
            histograms = np.empty(shape, unmirrored.get_dtype(height, width))
        else:
            histograms = batch_out
        if descriptor.bins is None:
            _compute_level_histograms(frames, batch_windows[:, 0], unmirrored, histograms)
        else:
            _compute_pattern_histograms(frames, batch_windows, unmirrored, stride, histograms)
        if descriptor.mirror:
            left_indices, mirrored_indices = _compute_mirror_indices(unmirrored)
            _add_column_pairs(histograms, left_indices, mirrored_indices, batch_out)
    return out


def _validate_frames(frames: np.ndarray, descriptor: Descriptor) -> np.ndarray:
    """Return a read-only view of `frames`, or raise InputError if `descriptor` cannot use them."""
    frames = np.asarray(frames)
    if frames.ndim != 3 or frames.dtype != np.uint8:
        raise InputError(
            f"Frames have shape {frames.shape} and dtype {frames.dtype}; pass greyscale images as "
            "(frames, height, width) uint8, and one image as image[None]."
        )
    min_size = max(3, descriptor.grid)
    if min(frames.shape[1:]) < min_size:
        raise InputError(
            f"Images of {frames.shape[2]}x{frames.shape[1]} are too small for a grid of "
            f"{descriptor.grid}; pass at least {min_size} pixels per side."
        )
    return make_read_only(frames)


def _get_count_dtype(descriptor: Descriptor, height: int, width: int) -> np.dtype:
    """Return the integer dtype for any count of `descriptor` on `height` x `width` images."""
    block_area = ceil(height / descriptor.grid) * ceil(width / descriptor.grid)
    max_count = block_area * max(descriptor.window - 2, 1)
    if descriptor.mirror:
        max_count *= 2
    return np.dtype(np.uint16 if max_count < 2**16 else np.uint32)


@lru_cache(maxsize=16)
def _compute_mirror_indices(descriptor: Descriptor) -> tuple[np.ndarray, np.ndarray]:
    """Return the feature indices of the grid's left half, and those of their mirror images.

    Both index a sample of the unmirrored `descriptor`.
    """
    indices = np.arange(prod(descriptor.axes), dtype=np.uint32).reshape(descriptor.axes)
    orientation_count = descriptor.bank.orientations if descriptor.bank else 1
    frequencies, orientations = np.divmod(np.arange(indices.shape[1]), orientation_count)
    mirrored_filters = frequencies * orientation_count + -orientations % orientation_count
    mirrored = indices[:, mirrored_filters, :, ::-1]
    if descriptor.bins:
        # Only the codes of XY and XT change, because the plane YT has no x axis.
        mirrored[:2] = mirrored[:2][..., get_binning(descriptor.bins).compute_mirrored_bins()]
    column_count = ceil(descriptor.grid / 2)
    return indices[:, :, :, :column_count].ravel(), mirrored[:, :, :, :column_count].ravel()


@jit
def _add_column_pairs(
    histograms: np.ndarray, first_indices: np.ndarray, second_indices: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` with ``histograms[:, first_indices] + histograms[:, second_indices]``."""
    for i in range(len(out)):
        row = histograms[i]
        out_row = out[i]
        for k in range(len(out_row)):
            out_row[k] = row[first_indices[k]] + row[second_indices[k]]


def _compute_pattern_histograms(
    frames: np.ndarray, windows: np.ndarray, descriptor: Descriptor, stride: int, out: np.ndarray
) -> None:
    """Fill `out` with the binary pattern histograms of `windows`, which index `frames`.

    A window's histogram is the sum over its triples of frames `stride` apart. Overlapping windows
    share triples, so each distinct triple is counted once.
    """
    assert descriptor.bins is not None
    _, height, width = frames.shape
    plane_count, filter_count, grid, _, _ = descriptor.axes
    binning = get_binning(descriptor.bins)
    if plane_count == 1:
        windows = np.repeat(windows, 3, axis=1)
    triples = np.stack([windows[:, :-2], windows[:, 1:-1], windows[:, 2:]], -1)
    # Sorted by these keys, each triple shares two frames with the preceding one.
    sort_keys = np.concatenate([triples[..., :1] % stride, triples], -1).reshape(-1, 4)
    unique_keys, triple_indices = np.unique(sort_keys, axis=0, return_inverse=True)
    unique_triples = unique_keys[:, 1:].copy()

    count_dtype = _get_count_dtype(descriptor, height, width)
    shape = (len(unique_triples), plane_count, filter_count, grid**2, binning.counter_count)
    triple_counts = np.empty(shape, count_dtype)
    filter_plans = plan_filters(descriptor.bank, height, width)
    responses = allocate_response_buffers(3, filter_plans[0].orientations, height, width)
    spans = plan_spans(height, width, responses.shape[3], grid)
    counting = (spans, allocate_pattern_buffers(spans), binning.codes)
    for frequency_index, filter_plan in enumerate(filter_plans):
        filtering = (filter_plan, responses, frequency_index * responses.shape[1])
        count_patterns(frames, unique_triples, filtering, counting, triple_counts)

    flat_counts = triple_counts.reshape(len(triple_counts), -1)
    triple_indices = triple_indices.reshape(len(out), -1)
    if binning.weights is None:
        _sum_triple_counts(flat_counts, triple_indices, out)
        return
    window_counts = np.empty((len(out), flat_counts.shape[1]), count_dtype)
    _sum_triple_counts(flat_counts, triple_indices, window_counts)
    histograms = binning.map_to_bins(window_counts.reshape(len(out), -1, binning.counter_count))
    out[:] = histograms.reshape(out.shape)


@jit
def _sum_triple_counts(counts: np.ndarray, triple_indices: np.ndarray, out: np.ndarray) -> None:
    """Fill ``out[i]`` with the sum of the rows ``triple_indices[i]`` of `counts`."""
    for i in range(len(out)):
        out_row = out[i]
        out_row[:] = 0
        for triple_index in triple_indices[i]:
            row = counts[triple_index]
            for k in range(len(out_row)):
                out_row[k] += row[k]


def _compute_level_histograms(
    frames: np.ndarray, frame_indices: np.ndarray, descriptor: Descriptor, out: np.ndarray
) -> None:
    """Fill `out` with the grey-level or magnitude histograms of ``frames[frame_indices]``."""
    _, height, width = frames.shape
    row_edges = compute_block_edges(height, descriptor.grid)
    column_edges = compute_block_edges(width, descriptor.grid)
    filter_plans = plan_filters(descriptor.bank, height, width)
    (responses,) = allocate_response_buffers(1, filter_plans[0].orientations, height, width)
    out[:] = 0
    counts = out.reshape(len(out), len(filter_plans), -1, *descriptor.axes[2:])
    for i, frame_index in enumerate(frame_indices):
        for frequency_index, filter_plan in enumerate(filter_plans):
            filter_frame(frames[frame_index], filter_plan, responses)
            levels = np.sqrt(responses) if descriptor.bank else responses
            _count_levels(levels, row_edges, column_edges, counts[i, frequency_index])


@jit
def _count_levels(
    levels: np.ndarray, row_edges: np.ndarray, column_edges: np.ndarray, out: np.ndarray
) -> None:
    """Count the values of the response buffer `levels` in the blocks between the edges.

    `out` is (orientations, block rows, block columns, 256). The last bin includes larger values.
    """
    for orientation, i, j in np.ndindex(out.shape[:3]):
        histogram = out[orientation, i, j]
        for y in range(row_edges[i], row_edges[i + 1]):
            for level in levels[orientation, y + 1, column_edges[j] : column_edges[j + 1]]:
                histogram[np.uint64(min(level, LEVEL_COUNT - 1))] += 1
