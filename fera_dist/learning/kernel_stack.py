"""Row-wise access to kernel matrices, without copying them.

Compiled loops read the matrices by address, so one compilation serves any number of float32 and
float64 arrays, and they are never concatenated. The matrices are symmetric, so the loops read rows
in place of columns.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import carray, types
from numba.extending import intrinsic

from fera_dist._jit import inline, jit
from fera_dist.errors import InputError

KernelMatrices = np.ndarray | Sequence[np.ndarray]

# The columns of an address table, which has one row per kernel.
_ADDRESS = 0
_ITEM_SIZE = 1
_ROW_COUNT = 2


class CombinedKernel(NamedTuple):
    """A weighted sum of kernels, restricted to the variables of a working set."""

    address_table: np.ndarray  # (kernels, 3), as in `KernelStack`
    weights: np.ndarray  # (kernels,)
    rows: np.ndarray  # (variables,) uint32, so that numba omits the check for negative indices
    diagonal: np.ndarray  # (variables,)


class KernelStack:
    """M symmetric (N, N) `kernels`, referenced for as long as their addresses are in use."""

    def __init__(self, kernels: KernelMatrices) -> None:
        self.matrices = list(kernels)
        _validate_layout(self.matrices)
        self.kernel_count = len(self.matrices)
        self.row_count = len(self.matrices[0])
        self.address_table = np.array(
            [(matrix.ctypes.data, matrix.itemsize, self.row_count) for matrix in self.matrices]
        )

    def validate_rows(self, rows: np.ndarray) -> None:
        """Raise InputError if an index in `rows` is outside the matrices."""
        if rows.size and not 0 <= rows.min() <= rows.max() < self.row_count:
            raise InputError(
                f"Row {rows.max()} is out of range for kernels of {self.row_count} rows."
            )

    def compute_products(
        self, kernel_indices: np.ndarray, rows: np.ndarray, coef: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        """Return ``coef @ K[m][rows][:, columns]`` for each m in `kernel_indices`.

        The result is (len(kernel_indices), len(columns)). A row whose `coef` is zero is not read.
        """
        products = np.zeros((len(kernel_indices), len(columns)))
        support = np.flatnonzero(coef)
        if not support.size or not products.size:
            return products
        # The loop reads four rows at a time, so the last row is repeated with a zero coefficient.
        padded_support = np.append(support, np.full(-len(support) % 4, support[-1]))
        padded_coef = coef[padded_support]
        padded_coef[len(support) :] = 0
        first_column = columns.min()
        column_sums = np.empty(columns.max() + 1 - first_column)
        _fill_products(
            self.address_table[kernel_indices],
            rows[padded_support],
            padded_coef,
            columns,
            first_column,
            column_sums,
            products,
        )
        return products


def _validate_layout(matrices: list[np.ndarray]) -> None:
    """Raise InputError unless `matrices` are C-contiguous square float arrays of one size."""
    if not matrices:
        raise InputError("There are no kernels; pass at least one.")
    first_shape = np.shape(matrices[0])
    for index, matrix in enumerate(matrices):
        if len(first_shape) != 2 or np.shape(matrix) != (first_shape[0], first_shape[0]):
            raise InputError(
                f"Kernel {index} has shape {np.shape(matrix)}; pass M square matrices of one size, "
                "(M, n, n). A single kernel goes in a list."
            )
        is_float = isinstance(matrix, np.ndarray) and matrix.dtype in (np.float32, np.float64)
        if not (is_float and matrix.flags.c_contiguous):
            raise InputError(f"Kernel {index} must be a C-contiguous float32 or float64 array.")


@intrinsic
def _cast_to_pointer(_: Any, address: Any) -> Any:
    """Return the int64 `address` as a void pointer."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.int64), generate_code


@inline
def _get_row(
    address_table: np.ndarray, m: int, row: int, first_column: int, dtype: Any
) -> np.ndarray:
    """Return a view of ``K[m][row, first_column:]``, whose elements have the type `dtype`."""
    row_count = address_table[m, _ROW_COUNT]
    byte_offset = (row * row_count + first_column) * address_table[m, _ITEM_SIZE]
    pointer = _cast_to_pointer(address_table[m, _ADDRESS] + byte_offset)
    return carray(pointer, row_count - first_column, dtype)


@inline
def _accumulate_rows(
    address_table: np.ndarray,
    m: int,
    rows: np.ndarray,
    coef: np.ndarray,
    first_column: int,
    sums: np.ndarray,
    dtype: Any,
) -> None:
    """Add ``coef @ K[m][rows]``, from `first_column` on, to `sums`. 4 must divide len(rows)."""
    # Unrolling by four overlaps four memory streams and stores `sums` less often.
    for i in range(0, len(rows), 4):
        row0 = _get_row(address_table, m, rows[i], first_column, dtype)
        row1 = _get_row(address_table, m, rows[i + 1], first_column, dtype)
        row2 = _get_row(address_table, m, rows[i + 2], first_column, dtype)
        row3 = _get_row(address_table, m, rows[i + 3], first_column, dtype)
        coef0 = coef[i]
        coef1 = coef[i + 1]
        coef2 = coef[i + 2]
        coef3 = coef[i + 3]
        for j in range(len(sums)):
            sums[j] += (coef0 * row0[j] + coef1 * row1[j]) + (coef2 * row2[j] + coef3 * row3[j])


@jit
def _fill_products(
    address_table: np.ndarray,
    rows: np.ndarray,
    coef: np.ndarray,
    columns: np.ndarray,
    first_column: int,
    column_sums: np.ndarray,
    products: np.ndarray,
) -> None:
    """Write ``coef @ K[m][rows][:, columns]`` to ``products[m]`` for each kernel m.

    `column_sums` is scratch space for the range from `first_column` to ``max(columns)``. Summing
    that whole range is faster than gathering `columns`, and no column affects another.
    """
    for m in range(len(address_table)):
        for j in range(len(column_sums)):
            column_sums[j] = 0.0
        if address_table[m, _ITEM_SIZE] == 4:
            _accumulate_rows(address_table, m, rows, coef, first_column, column_sums, np.float32)
        else:
            _accumulate_rows(address_table, m, rows, coef, first_column, column_sums, np.float64)
        for j in range(len(columns)):
            products[m, j] = column_sums[columns[j] - first_column]


@inline
def _accumulate_columns(
    row: np.ndarray, weight: float, columns: np.ndarray, sums: np.ndarray
) -> None:
    """Add ``weight * row[columns]`` to `sums`."""
    for j in range(len(columns)):
        sums[j] += weight * row[columns[j]]


@jit
def fill_distance_row(
    kernel: CombinedKernel, i: int, scratch: np.ndarray, distances: np.ndarray
) -> None:
    """Write half the squared distance from variable `i` to every variable of `kernel`.

    `scratch` has one float64 per variable. `distances` receives the result; any padding after the
    last variable is set to zero.
    """
    address_table, weights, rows, diagonal = kernel
    for j in range(len(scratch)):
        scratch[j] = 0.0
    for m in range(len(address_table)):
        if address_table[m, _ITEM_SIZE] == 4:
            float32_row = _get_row(address_table, m, rows[i], 0, np.float32)
            _accumulate_columns(float32_row, weights[m], rows, scratch)
        else:
            float64_row = _get_row(address_table, m, rows[i], 0, np.float64)
            _accumulate_columns(float64_row, weights[m], rows, scratch)
    squared_norm = diagonal[i]
    for j in range(len(scratch)):
        distances[j] = (squared_norm + diagonal[j]) / 2 - scratch[j]
    for j in range(len(scratch), len(distances)):
        distances[j] = 0.0


def compute_distance_matrix(kernel: CombinedKernel) -> np.ndarray:
    """Return half the squared distance between every two variables of `kernel`, as float32."""
    variable_count = len(kernel.rows)
    distances = np.empty((variable_count, variable_count), np.float32)
    _fill_distance_matrix(kernel, np.empty(variable_count), distances)
    return distances


@jit
def _fill_distance_matrix(
    kernel: CombinedKernel, scratch: np.ndarray, distances: np.ndarray
) -> None:
    """Call `fill_distance_row` with `kernel` and `scratch` for every row of `distances`."""
    for i in range(len(distances)):
        fill_distance_row(kernel, i, scratch, distances[i])
