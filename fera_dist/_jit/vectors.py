"""64-byte SIMD vectors for compiled loops. LLVM maps them to the processor's registers.

`load_vector`, `store_vector` and `broadcast_scalar` move values in and out, and `+ - * & ~` act
on every lane. An index counts the elements of a flattened C-contiguous array, and is not
bounds-checked.
"""

import operator
from math import prod
from typing import Any

import numpy as np
import numpy.typing as npt
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

VECTOR_BYTES = 64


def allocate_aligned(shape: tuple[int, ...], dtype: npt.DTypeLike) -> np.ndarray:
    """Return zeros of `shape` and `dtype` that start on a cache line.

    A vector at a multiple of `VECTOR_BYTES` then never spans two cache lines.
    """
    byte_count = prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + VECTOR_BYTES, np.uint8)
    start = -buffer.ctypes.data % VECTOR_BYTES
    return buffer[start : start + byte_count].view(dtype).reshape(shape)


class Vector(types.Type):
    """The numba type of a vector of `lanes` scalars of the type `element`."""

    def __init__(self, element: Any) -> None:
        self.element = element
        self.lanes = 8 * VECTOR_BYTES // element.bitwidth
        super().__init__(f"{element}x{self.lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    """Represents a `Vector` as an LLVM vector."""

    def __init__(self, manager: Any, vector_type: Vector) -> None:
        element_type = manager.lookup(vector_type.element).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, vector_type.lanes))


def _register_binary_operator(
    operator_function: Any, float_instruction: str | None, integer_instruction: str
) -> None:
    """Implement `operator_function` for two vectors of one type with these IRBuilder methods."""

    @type_callable(operator_function)
    def create_typer(_: Any) -> Any:
        return lambda left, right: left if isinstance(left, Vector) and left == right else None

    @lower_builtin(operator_function, Vector, Vector)
    def generate_code(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_float = isinstance(signature.return_type.element, types.Float)
        instruction = float_instruction if is_float else integer_instruction
        return getattr(builder, str(instruction))(*arguments)


_register_binary_operator(operator.add, "fadd", "add")
_register_binary_operator(operator.sub, "fsub", "sub")
_register_binary_operator(operator.mul, "fmul", "mul")
_register_binary_operator(operator.and_, None, "and_")


@type_callable(operator.invert)
def _create_invert_typer(_: Any) -> Any:
    return lambda operand: operand if isinstance(operand, Vector) else None


@lower_builtin(operator.invert, Vector)
def _generate_invert(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.not_(arguments[0])


def _get_vector_pointer(context: Any, builder: Any, array_type: Any, arguments: Any) -> Any:
    """Emit a pointer to the vector at index `arguments[1]` of the array `arguments[0]`."""
    data_pointer = context.make_array(array_type)(context, builder, arguments[0]).data
    vector_type = context.get_value_type(Vector(array_type.dtype))
    return builder.bitcast(builder.gep(data_pointer, [arguments[1]]), vector_type.as_pointer())


@intrinsic
def load_vector(_: Any, array: Any, index: Any) -> Any:
    """Return the vector that starts at element `index` of `array`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_vector_pointer(context, builder, array, arguments), align=1)

    return Vector(array.dtype)(array, types.intp), generate_code


@intrinsic
def store_vector(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` to `array`, starting at element `index`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_vector_pointer(context, builder, array, arguments)
        builder.store(arguments[2], pointer, align=1)
        return context.get_dummy_value()

    return types.void(array, types.intp, Vector(array.dtype)), generate_code


@intrinsic
def broadcast_scalar(_: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zeros = context.get_value_type(signature.return_type)(None)
        first_lane = builder.insert_element(zeros, arguments[0], ir.IntType(32)(0))
        zero_indices = ir.VectorType(ir.IntType(32), signature.return_type.lanes)(None)
        return builder.shuffle_vector(first_lane, zeros, zero_indices)

    return Vector(value)(value), generate_code


@intrinsic
def compare_greater_equal(_: Any, left: Any, right: Any) -> Any:
    """Return a uint16 whose bit i is `left[i] >= right[i]`, for float32 vectors."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.fcmp_ordered(">=", *arguments), ir.IntType(16))

    return types.uint16(Vector(types.float32), Vector(types.float32)), generate_code


@intrinsic
def count_bits(_: Any, words: Any) -> Any:
    """Return the number of set bits in each lane of the uint64 vector `words`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return call_llvm_intrinsic(builder, "llvm.ctpop.v8i64", arguments[0].type, *arguments)

    return Vector(types.uint64)(Vector(types.uint64)), generate_code


def call_llvm_intrinsic(builder: Any, name: str, return_type: Any, *arguments: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name` with `arguments`, and return its result."""
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, arguments)
