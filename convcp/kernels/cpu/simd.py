"""Explicit vectors for Numba.

A `Vector` is an LLVM vector of any length, which LLVM splits over the processor's registers. So
one source serves AVX-512, AVX2 and NEON. Lengths are compile-time constants. Arrays are
C-contiguous, or bare pointers, and are addressed by a flat index that nothing checks.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen
from numba.extending import models, overload, register_model

from convcp.kernels.cpu.compiling import Code, instruction

FEATURES = numba.config.CPU_FEATURES
if FEATURES is None:
    FEATURES = codegen.get_host_cpu_features()
LANES = 16 if "+avx512bw" in FEATURES else 8 if "+avx2" in FEATURES else 4  # floats a register

_INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def constant(count: Any) -> int:
    if not isinstance(count, types.IntegerLiteral):
        raise numba.errors.RequireLiteralValue("a vector's length must be a constant")
    return count.literal_value


def address_of(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    if isinstance(array_type, types.Array):
        if array_type.layout != "C":
            raise numba.errors.TypingError("flat indices need a C-contiguous array")
        array = context.make_array(array_type)(context, builder, array).data
    if index.type.width < 64:
        index = builder.zext(index, ir.IntType(64))
    return builder.gep(array, [index])


def call_llvm(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, operands)


def shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, second, mask)


def interleave(builder: Any, first: Any, second: Any, lanes: range) -> Any:
    count = first.type.count
    return shuffle(builder, first, second, [i + side for i in lanes for side in (0, count)])


@instruction
def item(array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, values: Any, at: Any) -> Any:
        return builder.load(address_of(context, builder, array, values, at))

    return array.dtype, generate


@instruction
def word_at(array: Any, index: Any) -> Any:
    """The eight bytes from that item on."""

    def generate(context: Any, builder: Any, values: Any, at: Any) -> Any:
        pointer = address_of(context, builder, array, values, at)
        return builder.load(builder.bitcast(pointer, ir.IntType(64).as_pointer()), align=1)

    return types.int64, generate


@instruction
def load(array: Any, index: Any, count: Any) -> Any:
    result = Vector(array.dtype, constant(count))

    def generate(context: Any, builder: Any, values: Any, at: Any, _: Any) -> Any:
        pointer_type = context.get_value_type(result).as_pointer()
        pointer = builder.bitcast(address_of(context, builder, array, values, at), pointer_type)
        return builder.load(pointer, align=1)

    return result, generate


@instruction
def store(array: Any, index: Any, value: Any) -> Any:
    """Write a scalar cast to the array's type, or a vector. Integer lanes are cut to fit."""

    def generate(context: Any, builder: Any, values: Any, at: Any, stored: Any) -> None:
        if not isinstance(value, Vector):
            stored = context.cast(builder, stored, value, array.dtype)
        elif value.dtype.bitwidth > array.dtype.bitwidth:
            stored = builder.trunc(stored, context.get_value_type(Vector(array.dtype, value.count)))
        pointer = address_of(context, builder, array, values, at)
        builder.store(stored, builder.bitcast(pointer, stored.type.as_pointer()), align=1)

    return types.void, generate


def spread(builder: Any, scalar: Any, count: int) -> Any:
    blank = ir.Constant(ir.VectorType(scalar.type, count), ir.Undefined)
    return shuffle(builder, builder.insert_element(blank, scalar, _INT32(0)), blank, [0] * count)


@instruction
def splat(value: Any, count: Any) -> Any:
    result = Vector(types.unliteral(value), constant(count))
    return result, lambda context, builder, scalar, _: spread(builder, scalar, result.count)


def _first_lanes(builder: Any, count: Any) -> Any:
    numbers = ir.Constant(ir.VectorType(_INT32, 16), list(range(16)))
    return builder.icmp_signed("<", numbers, spread(builder, builder.trunc(count, _INT32), 16))


@instruction
def load_some(array: Any, index: Any, count: Any) -> Any:
    """16 floats, of which only the first `count` are read. The rest are zeros."""
    result = Vector(types.float32, 16)

    def generate(context: Any, builder: Any, values: Any, at: Any, wanted: Any) -> Any:
        kind, pointer = (
            context.get_value_type(result),
            address_of(context, builder, array, values, at),
        )
        operands = pointer, _INT32(4), _first_lanes(builder, wanted), ir.Constant(kind, None)
        return call_llvm(builder, "masked.load.v16f32.p0", kind, *operands)

    return result, generate


@instruction
def store_some(array: Any, index: Any, vector: Vector, count: Any) -> Any:
    """Write the first `count` of 16 floats."""

    def generate(context: Any, builder: Any, values: Any, at: Any, v: Any, wanted: Any) -> None:
        pointer = address_of(context, builder, array, values, at)
        with builder.if_else(builder.icmp_signed(">=", wanted, wanted.type(16))) as (whole, part):
            with whole:  # masked stores are slow on some processors
                builder.store(v, builder.bitcast(pointer, v.type.as_pointer()), align=1)
            with part:
                operands = v, pointer, _INT32(4), _first_lanes(builder, wanted)
                call_llvm(builder, "masked.store.v16f32.p0", ir.VoidType(), *operands)

    return types.void, generate


@instruction
def floats_at(address: Any) -> Any:
    """A pointer for `item`, `load` and `store`."""
    result = types.CPointer(types.float32)
    return result, lambda context, builder, a: builder.inttoptr(a, context.get_value_type(result))


@instruction
def prefetch(address: Any) -> Any:
    """Into the L2 cache. Any address will do."""

    def generate(context: Any, builder: Any, number: Any) -> None:
        byte = builder.inttoptr(number, cgutils.voidptr_t)
        call_llvm(builder, "prefetch.p0", ir.VoidType(), byte, _INT32(0), _INT32(2), _INT32(1))

    return types.void, generate


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _larger_or_nan(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_unordered("uno", a, a), a, _larger(builder, a, b))


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _lanewise(on_floats: Code, on_integers: Code | None = None) -> Code:
    def lanewise(a: Vector, b: Vector) -> Any:
        if a != b:
            raise numba.errors.TypingError(f"{a} and {b} differ")
        combine: Any = on_floats if a.is_float else on_integers
        return a, lambda context, builder, x, y: combine(builder, x, y)

    return instruction(lanewise)


def _reduction(combine: Code) -> Code:
    def generate(context: Any, builder: Any, v: Any) -> Any:
        while (half := v.type.count // 2) > 0:
            halves = (shuffle(builder, v, v, range(start, start + half)) for start in (0, half))
            v = combine(builder, *halves)
        return builder.extract_element(v, _INT32(0))

    def reduction(vector: Vector) -> Any:
        return vector.dtype, generate

    return instruction(reduction)


def _overload_operator(symbol: Code, implementation: Code) -> None:
    @overload(symbol, jit_options={"forceinline": True})
    def on_vectors(a, b):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
        if isinstance(a, Vector) and isinstance(b, Vector):
            return lambda a, b: implementation(a, b)
        return None


_overload_operator(operator.add, _lanewise(ir.IRBuilder.fadd, ir.IRBuilder.add))
_overload_operator(operator.sub, _lanewise(ir.IRBuilder.fsub, ir.IRBuilder.sub))
_overload_operator(operator.mul, _lanewise(ir.IRBuilder.fmul))
_overload_operator(operator.truediv, _lanewise(ir.IRBuilder.fdiv))
maximum, minimum = _lanewise(_larger), _lanewise(_smaller)
maximum_or_nan = _lanewise(_larger_or_nan)
largest, smallest, total = map(_reduction, (_larger, _smaller, ir.IRBuilder.fadd))
largest_or_nan = _reduction(_larger_or_nan)


@instruction
def multiply_add(a: Vector, b: Vector, c: Vector) -> Any:
    def generate(context: Any, builder: Any, *operands: Any) -> Any:
        return call_llvm(builder, f"fmuladd.v{a.count}f32", operands[0].type, *operands)

    return a, generate


@instruction
def square_root(a: Vector) -> Any:
    return a, lambda context, builder, v: call_llvm(builder, f"sqrt.v{a.count}f32", v.type, v)


@instruction
def at_least(a: Vector, b: Vector) -> Any:
    """A bit per lane for a >= b: one uint16 for 16 lanes, a vector of them for more."""
    result = types.uint16 if a.count == 16 else Vector(types.uint16, a.count // 16)

    def generate(context: Any, builder: Any, x: Any, y: Any) -> Any:
        return builder.bitcast(builder.fcmp_ordered(">=", x, y), context.get_value_type(result))

    return result, generate


@instruction
def nonzero(vector: Vector) -> Any:
    """A bit per lane, for up to 32 integer lanes."""

    def generate(context: Any, builder: Any, v: Any) -> Any:
        lanes = builder.icmp_unsigned("!=", v, ir.Constant(v.type, None))
        return builder.zext(builder.bitcast(lanes, ir.IntType(vector.count)), ir.IntType(64))

    return types.int64, generate


@instruction
def flush(vector: Vector, least: Vector) -> Any:
    """Zero the lanes that are smaller in magnitude than `least`."""

    def generate(context: Any, builder: Any, v: Any, bound: Any) -> Any:
        small = builder.fcmp_ordered("<", _larger(builder, v, builder.fneg(v)), bound)
        return builder.select(small, ir.Constant(v.type, None), v)

    return vector, generate


@instruction
def where_equal(a: Vector, b: Vector, values: Vector) -> Any:
    """The values where a == b, and zero elsewhere."""

    def generate(context: Any, builder: Any, x: Any, y: Any, v: Any) -> Any:
        return builder.select(builder.fcmp_ordered("==", x, y), v, ir.Constant(v.type, None))

    return values, generate


@instruction
def to_bytes(vector: Vector) -> Any:
    """Truncate floats in [0, 256)."""
    result = Vector(types.uint8, vector.count)

    def generate(context: Any, builder: Any, v: Any) -> Any:
        integers = builder.fptosi(v, ir.VectorType(_INT32, vector.count))
        return builder.trunc(integers, context.get_value_type(result))

    return result, generate


@instruction
def to_floats(vector: Vector) -> Any:
    result = Vector(types.float32, vector.count)
    return result, lambda context, builder, v: builder.sitofp(v, context.get_value_type(result))


@instruction
def bit_count(bits: Any) -> Any:
    return bits, lambda context, builder, value: builder.ctpop(value)


@instruction
def add_bytes(sums: Any, row: Vector) -> Any:
    """Add a row of bytes to 16-bit sums without widening it. Exact for up to 257 rows.

    The row is read as 16-bit pairs. `sums` is (sum of the pairs, sum of their high bytes), and
    `byte_sums` recovers the sum of the low bytes from the two.
    """

    def generate(context: Any, builder: Any, both: Any, values: Any) -> Any:
        pairs, highs = cgutils.unpack_tuple(builder, both)
        words = builder.bitcast(values, pairs.type)
        high = builder.lshr(words, ir.Constant(pairs.type, 8))
        added = (builder.add(pairs, words), builder.add(highs, high))
        return context.make_tuple(builder, sums, added)

    return sums, generate


@instruction
def no_bytes(count: Any) -> Any:
    """The start of `add_bytes` for rows of `count` bytes."""
    result = types.UniTuple(Vector(types.uint16, constant(count) // 2), 2)
    return result, lambda context, builder, _: context.get_constant_null(result)


@instruction
def byte_sums(sums: Any) -> Any:
    """What `add_bytes` has gathered, as floats in the row's order."""
    half = sums.dtype.count
    result = Vector(types.float32, 2 * half)

    def generate(context: Any, builder: Any, both: Any) -> Any:
        pairs, highs = cgutils.unpack_tuple(builder, both)
        lows = builder.sub(pairs, builder.shl(highs, ir.Constant(highs.type, 8)))
        ordered = interleave(builder, lows, highs, range(half))
        widened = builder.zext(ordered, ir.VectorType(_INT32, result.count))
        return builder.sitofp(widened, context.get_value_type(result))

    return result, generate


@instruction
def lowest_bit(bits: Any) -> Any:
    return types.int64, lambda context, builder, value: builder.cttz(value, cgutils.false_bit)


@instruction
def count_bits(counts: Vector, word: Any) -> Any:
    """Add 1 to each of 16 float lanes whose bit is set in the uint16 `word`."""

    def generate(context: Any, builder: Any, v: Any, bits: Any) -> Any:
        lanes = builder.bitcast(bits, ir.VectorType(ir.IntType(1), 16))
        return builder.select(lanes, builder.fadd(v, ir.Constant(v.type, 1.0)), v)

    return counts, generate
