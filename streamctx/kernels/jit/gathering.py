"""Read WIDTH records at once, and turn their words into lanes."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from streamctx.kernels.jit.compiling import primitive
from streamctx.kernels.jit.fields import item_pointer
from streamctx.kernels.jit.lanes import WIDTH
from streamctx.kernels.jit.machine import emit_prefetch
from streamctx.kernels.jit.vectors import I32, Vector, shuffle

_I64 = ir.IntType(64)
_INTS = Vector(types.int32, WIDTH)
_FLOATS = Vector(types.float32, WIDTH)
_QUAD = ir.VectorType(ir.FloatType(), 4)
_ROWS = types.UniTuple(_FLOATS, 4)  # row j has the quads of lanes j and j + 4


def _lane_pointers(context: Any, builder: Any, sig: Any, args: Any, checked: bool) -> list[Any]:
    column, indices = args[:2]
    if not isinstance(sig.args[1], Vector):
        places = ((column, builder.add(indices, _I64(lane))) for lane in range(WIDTH))
        return [item_pointer(context, builder, sig, place) for place in places]

    def lanes_of(vector: Any) -> list[Any]:
        return [builder.zext(builder.extract_element(vector, I32(i)), _I64) for i in range(WIDTH)]

    for index in lanes_of(indices) if checked else ():
        item_pointer(context, builder, sig, (column, index))
    # An address can scale its index by 8 at most. The rest is done here, for all lanes at once.
    size = context.get_abi_sizeof(context.get_data_type(sig.args[0].item))
    word = min(size, 8)
    first = item_pointer(context, builder, sig, (column, _I64(0)), checked=False)
    words = builder.bitcast(first, ir.IntType(8 * word).as_pointer())
    scaled = builder.mul(indices, _INTS.llvm([size // word] * WIDTH))
    return [builder.bitcast(builder.gep(words, [i]), first.type) for i in lanes_of(scaled)]


def _gather_plainly(column: Any, indices: Any, part: int) -> tuple[np.ndarray, ...]:
    indices = indices + np.arange(WIDTH) * np.isscalar(indices)
    firsts = indices * (column.array.itemsize // 4) + 4 * part
    words = column.array.view(np.float32)[firsts[:, None] + np.arange(4)]
    return tuple(np.append(words[row], words[row + 4]) for row in range(4))


@primitive(_gather_plainly)
def quads(typing: Any, column: Any, indices: Any, part: Any) -> Any:
    """Four words at each index, from word `4 * part` on: as four rows, for `transposed`.

    A plain number stands for the WIDTH indices from there on.
    """

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        loaded = [
            builder.load(builder.gep(builder.bitcast(each, _QUAD.as_pointer()), [args[2]]), align=4)
            for each in _lane_pointers(context, builder, sig, args, True)
        ]
        rows = [shuffle(builder, loaded[row], loaded[row + 4], range(WIDTH)) for row in range(4)]
        return context.make_tuple(builder, _ROWS, rows)

    return _ROWS(
        column, _INTS if isinstance(indices, Vector) else types.int64, types.int64
    ), generate


def _transpose_plainly(rows: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    return tuple(np.reshape(rows, (4, 2, 4)).transpose(2, 1, 0).reshape(4, WIDTH))


@primitive(_transpose_plainly)
def transposed(typing: Any, rows: Any) -> Any:
    """Each lane's first word, its second, its third and its fourth."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        def mixed(first: Any, second: Any, order: list[int]) -> Any:
            return shuffle(builder, first, second, order + [lane + 4 for lane in order])

        a, b, c, d = cgutils.unpack_tuple(builder, args[0])
        words = []
        for order in [0, 8, 1, 9], [2, 10, 3, 11]:
            pairs = mixed(a, b, order), mixed(c, d, order)
            words += [mixed(*pairs, half) for half in ([0, 1, 8, 9], [2, 3, 10, 11])]
        return context.make_tuple(builder, _ROWS, words)

    return _ROWS(_ROWS), generate


@primitive(lambda column, indices: None)
def prefetch_all(typing: Any, column: Any, indices: Any) -> Any:
    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        for pointer in _lane_pointers(context, builder, sig, args, False):
            emit_prefetch(builder, pointer)
        return context.get_dummy_value()

    return types.void(column, _INTS), generate


@primitive(lambda flags: int(np.packbits(flags != 0, bitorder="little")[0]))
def as_bits(typing: Any, flags: Any) -> Any:
    """A number that has a bit for each lane that is not 0."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        are_set = builder.icmp_signed("!=", args[0], _INTS.llvm(None))
        return builder.zext(builder.bitcast(are_set, ir.IntType(WIDTH)), _I64)

    return types.int64(_INTS), generate
