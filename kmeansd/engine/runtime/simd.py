"""A SIMD vector type for kernels, two machine registers wide.

Numba's auto-vectorizer does not keep several accumulators in registers across a loop, which the
distance kernels depend on. LLVM lowers these portable operations to the CPU's instructions.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic, models, overload, register_model

_features = config.CPU_FEATURES
if _features is None:
    _features = binding.get_host_cpu_features().flatten()
VECTOR_BYTES = 128 if "+avx512f" in _features else 64 if "+avx" in _features else 32

# Only kernels hold vectors, so to the type checker they are opaque.
Vector = Any
_Intrinsic = tuple[Any, Callable[..., Any]]


def get_lane_count(dtype: Any) -> int:
    """Return the number of `dtype` elements in a vector."""
    return VECTOR_BYTES // int(np.dtype(dtype).itemsize)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lane_count = dtype, get_lane_count(dtype.name)
        super().__init__(f"Vector({dtype} x {self.lane_count})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lane_count))


def _get_pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(_VectorType(array_type.dtype))
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _call_llvm(builder: Any, name: str, vector: _VectorType, operands: Any) -> Any:
    function_type = ir.FunctionType(operands[0].type, [operand.type for operand in operands])
    full_name = f"llvm.{name}.v{vector.lane_count}f{vector.dtype.bitwidth}"
    function = cgutils.get_or_insert_function(builder.module, function_type, full_name)
    return builder.call(function, operands)


@intrinsic
def count_lanes(_typing: Any, array: Any) -> _Intrinsic:
    """Return the number of elements of `array` in a vector, as a compile-time constant."""
    count = _VectorType(array.dtype).lane_count
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def load(_typing: Any, array: Any, offset: Any) -> _Intrinsic:
    """Return the vector that starts at the flat `offset` of `array`."""

    def generate(context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
        return builder.load(_get_pointer(context, builder, array, *operands), align=1)

    return _VectorType(array.dtype)(array, types.intp), generate


@intrinsic
def store(_typing: Any, array: Any, offset: Any, vector: Any) -> _Intrinsic:
    """Write `vector` at the flat `offset` of `array`."""

    def generate(context: Any, builder: Any, _signature: Any, operands: Any) -> None:
        builder.store(operands[2], _get_pointer(context, builder, array, *operands[:2]), align=1)

    return types.void(array, types.intp, _VectorType(array.dtype)), generate


@intrinsic
def spill(_typing: Any, vector: Any) -> _Intrinsic:
    """Copy `vector` to the stack and return a pointer that is valid until the caller returns."""

    def generate(context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
        stack_slot = cgutils.alloca_once_value(builder, operands[0])
        return builder.bitcast(stack_slot, context.get_value_type(vector.dtype).as_pointer())

    return types.CPointer(vector.dtype)(vector), generate


@intrinsic
def broadcast(_typing: Any, template: Any, scalar: Any) -> _Intrinsic:
    """Return a vector with `scalar` in every lane, in the dtype of `template`."""
    vector = _VectorType(template.dtype)

    def generate(context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
        undefined = ir.Constant(context.get_value_type(vector), ir.Undefined)
        scalar = context.cast(builder, operands[1], _signature.args[1], vector.dtype)
        first = builder.insert_element(undefined, scalar, ir.IntType(32)(0))
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), vector.lane_count), None)
        return builder.shuffle_vector(first, undefined, zeros)

    return vector(template, scalar), generate


@intrinsic
def multiply_add(_typing: Any, a: Any, b: Any, c: Any) -> _Intrinsic:
    """Return `a * b + c`, fused if the CPU supports it."""
    return a(a, a, a), lambda _, builder, __, operands: _call_llvm(builder, "fmuladd", a, operands)


@intrinsic
def sqrt(_typing: Any, a: Any) -> _Intrinsic:
    """Return the square root of each lane of `a`."""
    return a(a), lambda _, builder, __, operands: _call_llvm(builder, "sqrt", a, operands)


@intrinsic
def select_less(_typing: Any, a: Any, b: Any, if_true: Any, if_false: Any) -> _Intrinsic:
    """Return `if_true if a < b else if_false` for each lane."""

    def generate(_context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *operands[:2]), *operands[2:])

    return a(a, a, a, a), generate


@intrinsic
def mask_less_equal(_typing: Any, a: Any, b: Any) -> _Intrinsic:
    """Return an integer with one bit per lane, set where `a <= b`."""

    def generate(_context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", *operands), ir.IntType(a.lane_count))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(a, a), generate


@intrinsic
def count_bits(_typing: Any, bits: Any) -> _Intrinsic:
    """Return the number of set bits in `bits`."""
    return bits(bits), lambda _, builder, __, operands: builder.ctpop(*operands)


@intrinsic
def sum_lanes(_typing: Any, a: Any) -> _Intrinsic:
    """Return the pairwise sum of the lanes of `a`."""

    def generate(_context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
        vector, width = operands[0], a.lane_count
        while width > 1:
            width //= 2
            mask = ir.VectorType(ir.IntType(32), width)
            halves = [list(range(start, start + width)) for start in (0, width)]
            low, high = (builder.shuffle_vector(vector, vector, mask(half)) for half in halves)
            vector = builder.fadd(low, high)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return a.dtype(a), generate


def _define_operator(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(_typing: Any, a: Any, b: Any) -> _Intrinsic:
        return a(a, a), lambda _, builder, __, operands: getattr(builder, instruction)(*operands)

    def call_intrinsic(a: Vector, b: Vector) -> Vector:
        return apply(a, b)

    @overload(operation, strict=False, jit_options={"forceinline": True})
    def select_overload(a: Any, b: Any) -> Any:
        return call_intrinsic if isinstance(a, _VectorType) and a == b else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
