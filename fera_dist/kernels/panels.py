"""Cache-blocked sums of minima or of products between all pairs of rows of two matrices.

One operand is packed completely. The other is packed one block at a time and used while in cache.
"""

from math import ceil

import numpy as np

from fera_dist._jit import jit, make_read_only
from fera_dist._jit.vectors import allocate_aligned
from fera_dist.kernels.packing import (
    MAX_PACKED_VALUES,
    MAX_PANEL_VECTORS,
    BaseOperation,
    PackedColumns,
    divide_rounding_up,
    pack_matrix,
    pack_segment,
)
from fera_dist.kernels.tile import add_tile

_PANELS_PER_BLOCK = 16  # a block stays in the L2 cache during a pass over the packed operand
_MIN_ROWS_TO_PACK = 6  # with fewer rows, packing uint16 counts costs more time than it saves
_MIN_CHUNK_ROWS = 1020
_TILE_SIZE_MULTIPLE = 12  # divisible by every tile size


class PackedRows:
    """A matrix that is packed once, for pairwise sums with any number of other matrices.

    `rows` is (m, d) uint16, float32 or float64. `base` selects sums of minima or of products.
    """

    def __init__(self, rows: np.ndarray, base: BaseOperation) -> None:
        if rows.ndim != 2:
            raise ValueError(f"rows has shape {rows.shape}, not (m, d).")
        self.base = base
        self.shape = rows.shape
        self._column_groups = pack_matrix(rows, base)

    def compute_pairwise(self, rows: np.ndarray, *, symmetric: bool = False) -> np.ndarray:
        """Return the (n, m) float64 sums between `rows` (n, d) and the packed rows.

        `rows` has the dtype of the packed matrix. Pass `symmetric=True` only if it is that matrix;
        only the upper triangle is then computed.
        """
        _validate_shapes(rows.shape, self.shape)
        out = np.zeros((_pad_to_tiles(len(rows)), _pad_to_tiles(self.shape[0])))
        options = (self.base == "dot", symmetric)
        for packed in self._column_groups:
            block = _allocate_block(packed, len(rows))
            row_sums = np.zeros(len(rows))
            _accumulate_tiles(make_read_only(rows), (block, row_sums), packed, options, out)
            if block.dtype == np.uint8:  # always the first group, so `out` holds only distances
                _convert_distances_to_minima(row_sums, packed.row_sums, out)
        if symmetric:
            _mirror_upper_triangle(out)
        return out[: len(rows), : self.shape[0]]


def compute_pairwise(x: np.ndarray, y: np.ndarray | None, base: BaseOperation) -> np.ndarray:
    """Return the (n, m) float64 sums of the operation `base` between `x` (n, d) and `y` (m, d).

    Both have the same dtype. If `y` is None, `x` is compared with itself.
    """
    if y is None:
        return PackedRows(x, base).compute_pairwise(x, symmetric=True)
    if len(x) < len(y):
        return np.ascontiguousarray(compute_pairwise(y, x, base).T)
    if len(y) < _MIN_ROWS_TO_PACK and base == "intersection" and x.dtype == y.dtype == np.uint16:
        _validate_shapes(x.shape, y.shape)
        return _sum_minima_unpacked(make_read_only(x), make_read_only(y))
    chunk_rows = max(_MIN_CHUNK_ROWS, MAX_PACKED_VALUES // max(y.shape[1], 1))
    chunks = [
        PackedRows(y[start : start + chunk_rows], base).compute_pairwise(x)
        for start in range(0, max(len(y), 1), chunk_rows)
    ]
    return chunks[0] if len(chunks) == 1 else np.hstack(chunks)


def _validate_shapes(x_shape: tuple[int, ...], y_shape: tuple[int, ...]) -> None:
    """Raise ValueError unless `x_shape` and `y_shape` have the same number of columns."""
    if x_shape[1:] != y_shape[1:]:
        raise ValueError(f"Cannot compare matrices of shape {x_shape} and {y_shape}.")


def _pad_to_tiles(row_count: int) -> int:
    """Round `row_count` up to a whole number of tiles of any size."""
    return ceil(row_count / _TILE_SIZE_MULTIPLE) * _TILE_SIZE_MULTIPLE


def _allocate_block(packed: PackedColumns, row_count: int) -> np.ndarray:
    """Allocate panels like those of `packed` for one block of an operand with `row_count` rows."""
    _, _, panel_vectors, tile_size, lane_count = packed.panels.shape
    max_panel_count = _PANELS_PER_BLOCK * MAX_PANEL_VECTORS // panel_vectors
    panel_count = max(1, min(max_panel_count, ceil(row_count / tile_size)))
    shape = (panel_count, panel_vectors, tile_size, lane_count)
    return allocate_aligned(shape, packed.panels.dtype)


@jit
def _sum_minima_unpacked(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the pairwise sums of minima of the uint16 matrices `x` and `y`, without packing."""
    out = np.zeros((len(x), len(y)))
    for i, j in np.ndindex(out.shape):
        for start in range(0, x.shape[1], 2**16):  # a uint32 can sum this many uint16 values
            x_values = x[i, start : start + 2**16]
            y_values = y[j, start:]
            total = np.uint32(0)
            for k in range(len(x_values)):
                total = np.uint32(total + min(x_values[k], y_values[k]))
            out[i, j] += total
    return out


@jit
def _accumulate_tiles(
    rows: np.ndarray,
    buffers: tuple[np.ndarray, np.ndarray],
    packed: PackedColumns,
    options: tuple[bool, bool],
    out: np.ndarray,
) -> None:
    """Add the pairwise sums between `rows` and `packed`, over the packed columns, to `out`.

    `buffers` holds the panels for one block of `rows`, and the row sums that packing fills.
    `options` says whether to sum products, and whether to skip blocks below the diagonal.
    """
    x_panels, x_row_sums = buffers
    use_product, upper_only = options
    y_panels = packed.panels
    segment_count, y_group_count, panel_vectors, tile_size, lane_count = y_panels.shape
    vector_stride = tile_size * lane_count
    segment_width = panel_vectors * lane_count
    block_rows = len(x_panels) * tile_size
    for segment in range(segment_count):
        column_indices = packed.column_indices[segment * segment_width :][:segment_width]
        vector_count = divide_rounding_up(len(column_indices), lane_count)
        for first_row in range(0, len(rows), block_rows):
            block = rows[first_row : first_row + block_rows]
            pack_segment(block, column_indices, x_panels, x_row_sums[first_row:])
            first_y_group = first_row // tile_size if upper_only else 0
            for j in range(first_y_group, y_group_count):
                y_panel = segment * y_group_count + j
                for i in range(divide_rounding_up(len(block), tile_size)):
                    for vector in range(0, vector_count, packed.max_depth):
                        x = (x_panels, (i * panel_vectors + vector) * vector_stride)
                        y = (y_panels, (y_panel * panel_vectors + vector) * vector_stride)
                        out_offset = (first_row + i * tile_size) * out.shape[1] + j * tile_size
                        depth = min(packed.max_depth, vector_count - vector)
                        add_tile(x, y, depth, use_product, out, out_offset)


@jit
def _convert_distances_to_minima(x_sums: np.ndarray, y_sums: np.ndarray, out: np.ndarray) -> None:
    """Convert the L1 distances in `out` by ``min(x, y) = (x + y - |x - y|) / 2``.

    `x_sums` and `y_sums` are the row sums of the two operands.
    """
    for i in range(len(x_sums)):
        for j in range(len(y_sums)):
            out[i, j] = (x_sums[i] + y_sums[j] - out[i, j]) / 2


@jit
def _mirror_upper_triangle(matrix: np.ndarray) -> None:
    """Copy the upper triangle of the square `matrix` to its lower one, 32 columns at a time."""
    for start in range(0, len(matrix), 32):
        for i in range(start, len(matrix)):
            for j in range(start, min(start + 32, i)):
                matrix[i, j] = matrix[j, i]
