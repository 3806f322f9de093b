"""Work on WIDTH numbers at once, or on a quad of four. `vectors` has the operators.

Uncompiled, a vector is a numpy array.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from streamctx.kernels.jit.compiling import primitive
from streamctx.kernels.jit.fields import item_pointer
from streamctx.kernels.jit.vectors import I32, Vector, compare, converted, shuffle

Lanes: TypeAlias = Any

WIDTH = 8
_FLOATS = Vector(types.float32, WIDTH)
_INTS = Vector(types.int32, WIDTH)
_QUAD = Vector(types.float32, 4)
_PAIRS = Vector(types.float32, 2 * WIDTH)

# Memory


def _pointer(context: Any, builder: Any, sig: Any, args: Any, n_items: int, kind: Vector) -> Any:
    last = builder.add(args[1], args[1].type(n_items - 1))
    item_pointer(context, builder, sig, (args[0], last))  # for its check
    return builder.bitcast(item_pointer(context, builder, sig, args), kind.llvm.as_pointer())


def _loader(width: int) -> Any:
    @primitive(lambda column, index: column.array[index : index + width].copy())
    def load(typing: Any, column: Any, index: Any) -> Any:
        kind = Vector(column.item, width)

        def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            return builder.load(_pointer(context, builder, sig, args, width, kind), align=4)

        return kind(column, types.int64), generate

    return load


# A column's items from an index on.
load = _loader(WIDTH)
load_quad = _loader(4)


@primitive(lambda column, index, vector: np.copyto(column.array[index:][: len(vector)], vector))
def store(typing: Any, column: Any, index: Any, vector: Any) -> Any:
    kind = Vector(column.item, vector.width)

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        builder.store(args[2], _pointer(context, builder, sig, args, kind.width, kind), align=4)
        return context.get_dummy_value()

    return types.void(column, types.int64, kind), generate


def _plain_pairs(column: Any, index: int) -> np.ndarray:
    return column.array[index : index + WIDTH].view(np.float32).reshape(WIDTH, 2).T


@primitive(lambda column, index: tuple(_plain_pairs(column, index).copy()))
def load_pairs(typing: Any, column: Any, index: Any) -> Any:
    """Both fields of records that are two float32."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        pairs = builder.load(_pointer(context, builder, sig, args, WIDTH, _PAIRS), align=4)
        fields = [shuffle(builder, pairs, pairs, range(side, 2 * WIDTH, 2)) for side in range(2)]
        return context.make_tuple(builder, sig.return_type, fields)

    return types.UniTuple(_FLOATS, 2)(column, types.int64), generate


@primitive(lambda column, index, *fields: np.copyto(_plain_pairs(column, index), fields))
def store_pairs(typing: Any, column: Any, index: Any, firsts: Any, seconds: Any) -> Any:
    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        order = (lane + side for lane in range(WIDTH) for side in (0, WIDTH))
        pairs = shuffle(builder, args[2], args[3], order)
        builder.store(pairs, _pointer(context, builder, sig, args, WIDTH, _PAIRS), align=4)
        return context.get_dummy_value()

    return types.void(column, types.int64, _FLOATS, _FLOATS), generate


# Making vectors


@primitive(lambda *values: np.array(values, np.float32))
def quad(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        vector = _QUAD.llvm(None)
        for lane, value in enumerate(args):
            vector = builder.insert_element(vector, value, I32(lane))
        return vector

    return _QUAD(*[types.float32] * 4), generate


def _splatter(kind: Vector) -> Any:
    @primitive(lambda value: np.full(kind.width, value).astype(kind.item.name))
    def splat(typing: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            return converted(context, builder, args[0], sig.args[0], kind)

        return kind(value), generate

    return splat


# A number in every lane, or a vector of integers, as that type.
ints = _splatter(_INTS)
floats = _splatter(_FLOATS)
doubles = _splatter(Vector(types.float64, WIDTH))


@primitive(lambda: np.arange(WIDTH, dtype=np.int32))
def lane_numbers(typing: Any) -> Any:
    return _INTS(), lambda context, builder, sig, args: _INTS.llvm(list(range(WIDTH)))


@primitive(lambda values: values.astype(np.float32).view(np.int32))
def float_bits(typing: Any, values: Any) -> Any:
    """Floats read as integers: nearly 2**23 * (127 + their binary logarithms)."""
    return _INTS(_FLOATS), lambda context, builder, sig, args: builder.bitcast(*args, _INTS.llvm)


# Lane by lane


@primitive(np.where)
def where(typing: Any, flags: Any, yes: Any, no: Any) -> Any:
    """`no` may be a plain number."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        chosen = builder.icmp_signed("!=", args[0], flags.llvm(None))
        return builder.select(chosen, args[1], converted(context, builder, args[2], no, yes))

    return yes(flags, yes, no), generate


def _extreme(relation: str, twin: Any) -> Any:
    @primitive(twin)
    def extreme(typing: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            other = converted(context, builder, args[1], b, a)
            return builder.select(compare(builder, a, relation, args[0], other), args[0], other)

        return a(a, b), generate

    return extreme


# `max` and `min`. Where the first operand is NaN, they give the second.
larger = _extreme(">", np.fmax)
smaller = _extreme("<", np.fmin)

# Across lanes


def _shift_plainly(vector: np.ndarray, distance: int, filler: float) -> np.ndarray:
    padded = np.pad(vector, WIDTH, constant_values=filler)
    return padded[WIDTH - distance :][:WIDTH]


@primitive(_shift_plainly, has_constants=True)
def shifted(typing: Any, vector: Any, distance: Any, filler: Any) -> Any:
    """Move the lanes up by a constant distance, or down if it is negative."""
    sources = range(-distance.literal_value, WIDTH - distance.literal_value)

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        fillers = converted(context, builder, args[2], filler, vector)
        return shuffle(builder, args[0], fillers, (s if 0 <= s < WIDTH else WIDTH for s in sources))

    return vector(vector, distance, filler), generate


@primitive(lambda vector, index: vector[index])
def lane(typing: Any, vector: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return vector.item(vector, types.int32), generate


def _folded(builder: Any, vector: Any, combine: Any) -> Any:
    """Every lane gets the combination of them all."""
    width = vector.type.count
    for power in range(width.bit_length() - 1):
        partners = (lane ^ (1 << power) for lane in range(width))
        vector = combine(vector, shuffle(builder, vector, vector, partners))
    return vector


@primitive(np.sum)
def summed(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.extract_element(_folded(builder, args[0], builder.fadd), I32(0))

    return vector.item(vector), generate


@primitive(lambda vector: int(vector.argmin()))
def first_least(typing: Any, vector: Any) -> Any:
    """The first lane that holds the smallest float."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        def least(a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered("<", a, b), a, b)

        hits = builder.fcmp_unordered("==", args[0], _folded(builder, args[0], least))
        mask = builder.zext(builder.bitcast(hits, ir.IntType(vector.width)), ir.IntType(64))
        return builder.cttz(mask, cgutils.false_bit)

    return types.int64(vector), generate


# Wide vectors, of 2 * WIDTH floats

load_wide = _loader(2 * WIDTH)
wide = _splatter(_PAIRS)


def _function(name: str, twin: Any) -> Any:
    @primitive(twin)
    def function(typing: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            shape = ir.FunctionType(vector.llvm, [vector.llvm])
            full_name = f"llvm.{name}.v{vector.width}f32"
            return builder.call(
                cgutils.get_or_insert_function(builder.module, shape, full_name), args
            )

        return vector(vector), generate

    return function


root = _function("sqrt", np.sqrt)
floor = _function("floor", np.floor)


@primitive(lambda values: values.view(np.int32).astype(np.float32))
def bits_as_floats(typing: Any, values: Any) -> Any:
    """`float_bits`, converted to floats."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.sitofp(builder.bitcast(*args, ir.VectorType(I32, values.width)), values.llvm)

    return values(values), generate


@primitive(lambda bits: bits.astype(np.int32).view(np.float32))
def from_bits(typing: Any, bits: Any) -> Any:
    """The reverse."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.bitcast(builder.fptosi(*args, ir.VectorType(I32, bits.width)), bits.llvm)

    return bits(bits), generate


@primitive(np.max)
def largest(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        def most(a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered(">", a, b), a, b)

        return builder.extract_element(_folded(builder, args[0], most), I32(0))

    return vector.item(vector), generate
