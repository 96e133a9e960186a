"""SIMD operations on vectors of 16 float32 lanes, for the argmax loops of `smo`."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from fera_dist._jit.vectors import Vector, call_llvm_intrinsic

_FLOAT_VECTOR = Vector(types.float32)
LANE_COUNT = _FLOAT_VECTOR.lanes


@intrinsic
def select_greater(_: Any, left: Any, right: Any, if_true: Any, if_false: Any) -> Any:
    """Return ``if_true if left > right else if_false`` in each lane."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_greater = builder.fcmp_ordered(">", *arguments[:2])
        return builder.select(is_greater, *arguments[2:])

    return _FLOAT_VECTOR(_FLOAT_VECTOR, _FLOAT_VECTOR, _FLOAT_VECTOR, _FLOAT_VECTOR), generate_code


@intrinsic
def divide_vectors(_: Any, numerator: Any, denominator: Any) -> Any:
    """Return ``numerator / denominator`` in each lane."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fdiv(*arguments)

    return _FLOAT_VECTOR(_FLOAT_VECTOR, _FLOAT_VECTOR), generate_code


@intrinsic
def reduce_max(_: Any, vector: Any) -> Any:
    """Return the maximum over the lanes of `vector`, which must not contain NaN."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element_type = arguments[0].type.element
        result = call_llvm_intrinsic(
            builder, "llvm.vector.reduce.fmax.v16f32", element_type, *arguments
        )
        result.fastmath.add("nnan")
        return result

    return types.float32(_FLOAT_VECTOR), generate_code
