"""Move single numbers between lanes and places that do not lie side by side."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types

from streamctx.kernels.jit.compiling import primitive
from streamctx.kernels.jit.fields import item_pointer
from streamctx.kernels.jit.lanes import WIDTH
from streamctx.kernels.jit.vectors import I32, Vector, shuffle

_INTS = Vector(types.int32, WIDTH)


def _pointers(context: Any, builder: Any, sig: Any, args: Any) -> list[Any]:
    firsts = (builder.extract_element(args[1], I32(lane)) for lane in range(WIDTH))
    indices = (builder.add(builder.zext(first, args[2].type), args[2]) for first in firsts)
    return [item_pointer(context, builder, sig, (args[0], index)) for index in indices]


@primitive(lambda column, indices, offset: column.array[indices + offset].astype("i4"))
def gather(typing: Any, column: Any, indices: Any, offset: Any) -> Any:
    """`column[indices + offset]`, for a column of int32 or of a narrower unsigned type."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        items = ir.VectorType(context.get_data_type(column.item), WIDTH)(None)
        for lane, pointer in enumerate(_pointers(context, builder, sig, args)):
            items = builder.insert_element(items, builder.load(pointer), I32(lane))
        return builder.zext(items, _INTS.llvm)

    return _INTS(column, _INTS, types.int64), generate


@primitive(lambda column, indices, offset, values: column.array.put(indices + offset, values))
def scatter(typing: Any, column: Any, indices: Any, offset: Any, values: Any) -> Any:
    """The reverse. Where two lanes have the same index, the later one wins."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        items = builder.trunc(args[3], ir.VectorType(context.get_data_type(column.item), WIDTH))
        for lane, pointer in enumerate(_pointers(context, builder, sig, args)):
            builder.store(builder.extract_element(items, I32(lane)), pointer)
        return context.get_dummy_value()

    return types.void(column, _INTS, types.int64, _INTS), generate


@primitive(lambda first, second: sum(np.append(first, second).reshape(-1, 2).T))
def pair_sums(typing: Any, first: Any, second: Any) -> Any:
    """Lanes 0 + 1, 2 + 3 and so on, of one vector of floats and then of the other."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        orders = (range(side, 2 * first.width, 2) for side in range(2))
        return builder.fadd(*(shuffle(builder, args[0], args[1], order) for order in orders))

    return first(first, first), generate
