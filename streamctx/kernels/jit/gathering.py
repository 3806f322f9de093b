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
    indices = (builder.extract_element(args[1], I32(lane)) for lane in range(WIDTH))
    places = ((args[0], builder.zext(index, _I64)) for index in indices)
    return [item_pointer(context, builder, sig, place, checked) for place in places]


def _gather_plainly(column: Any, indices: np.ndarray, part: int) -> tuple[np.ndarray, ...]:
    firsts = indices * (column.array.itemsize // 4) + 4 * part
    words = column.array.view(np.float32)[firsts[:, None] + np.arange(4)]
    return tuple(np.append(words[row], words[row + 4]) for row in range(4))


@primitive(_gather_plainly)
def quads(typing: Any, column: Any, indices: Any, part: Any) -> Any:
    """Four words at each index, from word `4 * part` on: as four rows, for `transposed`."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        loaded = [
            builder.load(builder.gep(builder.bitcast(each, _QUAD.as_pointer()), [args[2]]), align=4)
            for each in _lane_pointers(context, builder, sig, args, True)
        ]
        rows = [shuffle(builder, loaded[row], loaded[row + 4], range(WIDTH)) for row in range(4)]
        return context.make_tuple(builder, _ROWS, rows)

    return _ROWS(column, _INTS, types.int64), generate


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
