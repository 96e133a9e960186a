"""Packs matrix rows into panels, the memory layout that `tile.add_tile` reads.

The columns are divided into segments. A panel holds one segment of one tile's rows, as a contiguous
(vectors, tile rows, lanes) array.
"""

from math import ceil
from typing import Literal, NamedTuple

import numpy as np

from fera_dist._jit import inline, jit, make_read_only
from fera_dist._jit.vectors import allocate_aligned
from fera_dist.kernels.tile import HAS_BYTE_TILE, get_tile_shape

BaseOperation = Literal["intersection", "dot"]

MAX_PANEL_VECTORS = 128  # per row, so that a panel fits the L1 cache
MAX_PACKED_VALUES = 2**26  # bounds the memory of one pairwise computation
_GATHER_COST = 40  # of gathering one value from a row, in comparisons


class PackedColumns(NamedTuple):
    """A subset of a matrix's columns, packed in one dtype."""

    column_indices: np.ndarray
    panels: np.ndarray  # (segments, row groups, vectors, tile rows, lanes)
    row_sums: np.ndarray  # (rows,), filled for uint8 only
    max_depth: int  # vectors that can be accumulated before a lane could overflow


def pack_matrix(rows: np.ndarray, base: BaseOperation) -> list[PackedColumns]:
    """Pack `rows` (m, d) for the operation `base`, each column in the narrowest usable dtype.

    If there is a uint8 group, it comes first.
    """
    return [
        _pack_columns(values, column_indices, dtype)
        for values, column_indices, dtype in _group_columns_by_dtype(rows, base)
        if len(column_indices)
    ]


def _group_columns_by_dtype(
    rows: np.ndarray, base: BaseOperation
) -> list[tuple[np.ndarray, np.ndarray, np.dtype]]:
    """Return the (values, column indices, dtype) of each group in which to pack `rows`."""
    all_columns = np.arange(rows.shape[1], dtype=np.uint32)
    if base == "dot" or rows.dtype not in (np.uint16, np.float32):
        return [(rows, all_columns, np.dtype(np.float64))]
    if rows.dtype == np.float32 or not HAS_BYTE_TILE:
        return [(rows, all_columns, rows.dtype)]

    # In a column where `rows` never exceeds 255, clipping the other operand changes no minimum.
    fits_uint8 = rows.max(0, initial=0) <= 255
    uint16_columns = all_columns[~fits_uint8]
    is_gather_slower = len(rows) * len(uint16_columns) < _GATHER_COST * len(all_columns)
    if is_gather_slower and rows.size <= MAX_PACKED_VALUES:
        # With few rows, comparing zeros costs less than gathering the other operand's columns.
        uint8_group = (rows * fits_uint8, all_columns, np.dtype(np.uint8))
    else:
        uint8_group = (rows, all_columns[fits_uint8], np.dtype(np.uint8))
    return [uint8_group, (rows, uint16_columns, rows.dtype)]


def _pack_columns(rows: np.ndarray, column_indices: np.ndarray, dtype: np.dtype) -> PackedColumns:
    """Pack the columns `column_indices` of `rows` into panels of `dtype`."""
    tile_size, lane_count = get_tile_shape(dtype)
    vector_count = ceil(len(column_indices) / lane_count)
    segment_count = ceil(vector_count / MAX_PANEL_VECTORS)
    panel_vectors = ceil(vector_count / segment_count)
    group_count = ceil(len(rows) / tile_size)
    shape = (segment_count, group_count, panel_vectors, tile_size, lane_count)
    panels = allocate_aligned(shape, dtype)
    rows = make_read_only(rows)
    row_sums = np.zeros(len(rows))
    segment_width = panel_vectors * lane_count
    for segment, segment_panels in enumerate(panels):
        segment_columns = column_indices[segment * segment_width :][:segment_width]
        pack_segment(rows, segment_columns, segment_panels, row_sums)
    max_depth = _compute_max_depth(panels) if dtype == np.uint16 else MAX_PANEL_VECTORS
    return PackedColumns(column_indices, panels, row_sums, max_depth)


@jit
def pack_segment(
    rows: np.ndarray, column_indices: np.ndarray, panels: np.ndarray, row_sums: np.ndarray
) -> None:
    """Pack the ascending `column_indices` of `rows` into one segment's `panels`.

    For uint8 panels, values are clipped to 255 and each row's total is added to `row_sums`.
    """
    _, panel_vectors, tile_size, lane_count = panels.shape
    gathered_row = np.empty(len(column_indices), rows.dtype)
    converted_row = np.zeros(panel_vectors * lane_count, panels.dtype)
    source_words = converted_row.view(np.uint64)
    target_words = panels.ravel().view(np.uint64)
    words_per_vector = lane_count * converted_row.itemsize // 8
    for i in range(len(rows)):
        row = rows[i]
        if column_indices[-1] - column_indices[0] < len(column_indices):  # consecutive columns
            row = row[column_indices[0] :]
        else:
            for k in range(len(column_indices)):
                gathered_row[k] = row[column_indices[k]]
            row = gathered_row
        if converted_row.itemsize == 1:
            total = np.uint32(0)
            for k in range(len(column_indices)):
                converted_row[k] = min(row[k], 255)
                total = np.uint32(total + converted_row[k])
            row_sums[i] += total
        else:
            for k in range(len(column_indices)):
                converted_row[k] = row[k]
        # Copy two words at a time. Unsigned indices avoid numba's check for negative indices.
        source = np.uint64(0)
        for vector in range(panel_vectors):
            vector_index = (i // tile_size * panel_vectors + vector) * tile_size + i % tile_size
            target = np.uint64(vector_index * words_per_vector)
            for k in range(np.uint64(words_per_vector // 2)):
                target_words[target + k + k] = source_words[source]
                target_words[target + k + k + np.uint64(1)] = source_words[source + np.uint64(1)]
                source += np.uint64(2)


@jit
def _compute_max_depth(panels: np.ndarray) -> int:
    """Return how many vectors of the uint16 `panels` can be accumulated without overflow.

    A minimum never exceeds the packed value, so the lane sums of `panels` bound those of any tile.
    """
    segment_count, group_count, panel_vectors, tile_size, lane_count = panels.shape
    flat_panels = panels.reshape(segment_count * group_count, panel_vectors, tile_size * lane_count)
    lane_sums = np.zeros(tile_size * lane_count, np.uint32)
    depth = panel_vectors
    while depth > 1:
        max_sum = 0
        for panel in flat_panels:
            for start in range(0, panel_vectors, depth):
                lane_sums[:] = 0
                for vector in range(start, min(start + depth, panel_vectors)):
                    values = panel[vector]
                    for lane in range(len(lane_sums)):
                        lane_sums[lane] += values[lane]
                for lane in range(len(lane_sums)):
                    max_sum = max(max_sum, lane_sums[lane])
        if max_sum < 2**16:
            break
        overflow_factor = divide_rounding_up(max_sum, 2**16 - 1)
        depth = divide_rounding_up(depth, overflow_factor)
    return depth


@inline
def divide_rounding_up(dividend: int, divisor: int) -> int:
    """Return ``ceil(dividend / divisor)`` in integer arithmetic, for compiled loops."""
    return -(-dividend // divisor)
