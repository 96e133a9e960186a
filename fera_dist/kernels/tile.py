"""The micro-kernel of all pairwise sums: a tile of a few rows by a few rows, held in registers.

The dtype selects the operation. uint8 gives sums of absolute differences, which x86 computes for
twice as many pairs as 16-bit minima; the other dtypes give sums of minima or of products.
Integer sums are exact at any vector width. Floats always use 64-byte vectors and one order of
addition, so their rounding is the same on every CPU and in every tiling.

The `_emit_*` functions generate LLVM IR through `builder`, an `llvmlite.ir.IRBuilder`.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from fera_dist._jit.vectors import VECTOR_BYTES, call_llvm_intrinsic


def get_compilation_target() -> tuple[str, str]:
    """Return the LLVM triple and the comma-separated CPU features for which numba compiles.

    The features can differ from the host's, through numba's environment variables. numba has no
    public interface for them.
    """
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    return triple, features


def _get_register_bytes(cpu_features: str) -> int:
    """Return the width of the widest integer vector register that `cpu_features` provide."""
    if "+avx512bw" in cpu_features:
        return 64
    if "+avx2" in cpu_features:
        return 32
    return 16


_TRIPLE, _CPU_FEATURES = get_compilation_target()
HAS_BYTE_TILE = _TRIPLE.startswith("x86_64")
_REGISTER_BYTES = _get_register_bytes(_CPU_FEATURES)
_REGISTER_COUNT = 16 if HAS_BYTE_TILE and _REGISTER_BYTES < 64 else 32
# The sum of absolute differences of bytes, by register width.
_BYTE_DISTANCE_INTRINSICS = {
    64: "llvm.x86.avx512.psad.bw.512",
    32: "llvm.x86.avx2.psad.bw",
    16: "llvm.x86.sse2.psad.bw",
}


def get_tile_shape(dtype: np.dtype) -> tuple[int, int]:
    """Return the tile size (rows per operand) and the lanes per vector for `dtype` on this CPU."""
    if dtype.kind == "f":
        tile_size = 4 if _REGISTER_BYTES == VECTOR_BYTES else 2
        return tile_size, VECTOR_BYTES // dtype.itemsize
    tile_size = 4 if _REGISTER_COUNT == 32 else 3
    return tile_size, _REGISTER_BYTES // dtype.itemsize


@intrinsic
def add_tile(
    _: Any, x: Any, y: Any, vector_count: Any, use_product: Any, out: Any, out_offset: Any
) -> Any:
    """Add the sums over `vector_count` vectors of each pair of rows to one tile of `out`.

    `x` and `y` are the (array, flat index) of panels with the layout (vectors, rows, lanes). `out`
    is a float64 matrix, and `out_offset` is the flat index of the tile's first element.
    `use_product` selects products in place of minima, for float64 only.
    """
    dtype = np.dtype(str(x[0].dtype))
    tile_size, lane_count = get_tile_shape(dtype)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x_value, y_value, count_value, use_product_value, out_value, offset_value = arguments
        x_panel = _emit_panel_pointer(context, builder, signature.args[0], x_value, lane_count)
        y_panel = _emit_panel_pointer(context, builder, signature.args[1], y_value, lane_count)
        matrix = context.make_array(out)(context, builder, out_value)
        tile_pointer = builder.gep(matrix.data, [offset_value])
        row_stride = builder.extract_value(matrix.shape, 1)

        def emit_tile(multiply: bool) -> None:
            sums = _emit_accumulation_loop(builder, x_panel, y_panel, count_value, dtype, multiply)
            for i in range(tile_size):
                totals = _emit_horizontal_sums(builder, sums[i * tile_size : (i + 1) * tile_size])
                row_offset = builder.mul(row_stride, row_stride.type(i))
                row_pointer = builder.gep(tile_pointer, [row_offset])
                row_pointer = builder.bitcast(row_pointer, totals.type.as_pointer())
                updated_row = builder.fadd(builder.load(row_pointer, align=1), totals)
                builder.store(updated_row, row_pointer, align=1)

        if dtype == np.float64:
            with builder.if_else(use_product_value) as (product_branch, minimum_branch):
                with product_branch:
                    emit_tile(multiply=True)
                with minimum_branch:
                    emit_tile(multiply=False)
        else:
            emit_tile(multiply=False)
        return context.get_dummy_value()

    return types.void(x, y, types.intp, types.boolean, out, types.intp), generate_code


def _emit_panel_pointer(
    context: Any, builder: Any, operand_type: Any, operand: Any, lane_count: int
) -> Any:
    """Return a pointer to vectors of `lane_count` lanes at `operand`, an (array, flat index)."""
    array_type = operand_type[0]
    array, offset = cgutils.unpack_tuple(builder, operand)
    data = context.make_array(array_type)(context, builder, array).data
    vector_type = ir.VectorType(context.get_value_type(array_type.dtype), lane_count)
    return builder.bitcast(builder.gep(data, [offset]), vector_type.as_pointer())


def _emit_operation(builder: Any, x: Any, y: Any, dtype: np.dtype, multiply: bool) -> Any:
    """Return the byte distances, minima or (if `multiply`) products of vectors `x` and `y`."""
    if dtype == np.uint8:
        result_type = ir.VectorType(ir.IntType(64), _REGISTER_BYTES // 8)
        name = _BYTE_DISTANCE_INTRINSICS[_REGISTER_BYTES]
        return call_llvm_intrinsic(builder, name, result_type, x, y)
    if dtype == np.uint16:
        return builder.select(builder.icmp_unsigned("<", x, y), x, y)
    if multiply:
        return builder.fmul(x, y)
    return builder.select(builder.fcmp_ordered("<", x, y), x, y)


def _emit_accumulation_loop(
    builder: Any, x_panel: Any, y_panel: Any, vector_count: Any, dtype: np.dtype, multiply: bool
) -> list[Any]:
    """Sum `_emit_operation` over `vector_count` vectors of `x_panel` and `y_panel`.

    Returns one vector of lane sums per pair of rows, in row-major order.
    """
    tile_size, _ = get_tile_shape(dtype)
    zero = x_panel.type.pointee(None)
    sum_type = _emit_operation(builder, zero, zero, dtype, multiply).type
    add = builder.add if isinstance(sum_type.element, ir.IntType) else builder.fadd
    accumulators = [cgutils.alloca_once_value(builder, sum_type(None)) for _ in range(tile_size**2)]
    with cgutils.for_range(builder, vector_count) as loop:
        first_index = builder.mul(loop.index, vector_count.type(tile_size))
        indices = [builder.add(first_index, vector_count.type(row)) for row in range(tile_size)]
        x_vectors = [builder.load(builder.gep(x_panel, [index]), align=1) for index in indices]
        y_vectors = [builder.load(builder.gep(y_panel, [index]), align=1) for index in indices]
        for (i, j), accumulator in zip(np.ndindex(tile_size, tile_size), accumulators, strict=True):
            previous_sum = builder.load(accumulator)
            term = _emit_operation(builder, x_vectors[i], y_vectors[j], dtype, multiply)
            builder.store(add(previous_sum, term), accumulator)
    return [builder.load(accumulator) for accumulator in accumulators]


def _emit_horizontal_sums(builder: Any, vectors: list[Any]) -> Any:
    """Return one float64 vector that holds the sum of the lanes of each of `vectors`.

    Each step adds the upper half of every sum's lanes to the lower half and merges pairs of
    vectors, so one shuffle serves several sums.
    """
    sum_count = len(vectors)
    vectors = [_emit_widening(builder, vector) for vector in vectors]
    if sum_count % 2:
        vectors.append(vectors[0])
    is_integer = isinstance(vectors[0].type.element, ir.IntType)
    add = builder.add if is_integer else builder.fadd
    lanes_per_sum = vectors[0].type.count
    while lanes_per_sum > 1 or len(vectors) > 1:
        lane_indices = np.arange(vectors[0].type.count * min(len(vectors), 2))
        # A single remaining vector is paired with itself.
        pairs = zip(vectors[::2], vectors[1::2] or vectors, strict=True)
        if lanes_per_sum == 1:
            vectors = [_emit_shuffle(builder, pair, lane_indices) for pair in pairs]
            continue
        lanes_per_sum //= 2
        is_lower_half = lane_indices // lanes_per_sum % 2 == 0
        vectors = [
            add(
                _emit_shuffle(builder, pair, lane_indices[is_lower_half]),
                _emit_shuffle(builder, pair, lane_indices[~is_lower_half]),
            )
            for pair in pairs
        ]
    totals = _emit_shuffle(builder, (vectors[0], vectors[0]), np.arange(sum_count))
    if is_integer:  # a panel's sums are far below 2**31
        totals = builder.trunc(totals, ir.VectorType(ir.IntType(32), sum_count))
        return builder.sitofp(totals, ir.VectorType(ir.DoubleType(), sum_count))
    return totals


def _emit_shuffle(builder: Any, pair: tuple[Any, Any], lane_indices: np.ndarray) -> Any:
    """Return the lanes `lane_indices` of the concatenation of the two vectors in `pair`."""
    mask = ir.VectorType(ir.IntType(32), len(lane_indices))(lane_indices.tolist())
    return builder.shuffle_vector(*pair, mask)


def _emit_widening(builder: Any, vector: Any) -> Any:
    """Return a vector with the same total as `vector`, in lanes wide enough to hold that total."""
    lane_count = vector.type.count
    element_type = vector.type.element
    if element_type == ir.FloatType():
        return builder.fpext(vector, ir.VectorType(ir.DoubleType(), lane_count))
    if element_type != ir.IntType(16):
        return vector
    wide_type = ir.VectorType(ir.IntType(32), lane_count // 2)
    pairs = builder.bitcast(vector, wide_type)
    low_halves = builder.and_(pairs, wide_type(0xFFFF))
    high_halves = builder.lshr(pairs, wide_type(16))
    return builder.add(low_halves, high_halves)
