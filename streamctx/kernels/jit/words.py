"""Read an array of bytes several at a time. It must go on for `PADDING` bytes past any start."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from streamctx.kernels.jit.compiling import primitive

PADDING = 32


def _load(context: Any, builder: Any, sig: Any, args: Any, kind: Any) -> Any:
    start = context.make_array(sig.args[0])(context, builder, args[0]).data
    pointer = builder.bitcast(builder.gep(start, [args[1]]), kind.as_pointer())
    return builder.load(pointer, align=1)


@primitive(lambda data, at: int.from_bytes(data[at : at + 8], "little", signed=True))
def word_at(typing: Any, data: Any, at: Any) -> Any:
    """Eight bytes as an integer. The first is the lowest, on every machine that numba supports."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return _load(context, builder, sig, args, ir.IntType(64))

    return types.int64(data, types.int64), generate


def _count_plainly(data: Any, at: int, one: int, other: int) -> int:
    window = enumerate(data[at : at + PADDING].tolist())
    return next((n for n, byte in window if byte in (one, other)), PADDING)


@primitive(_count_plainly)
def count_until(typing: Any, data: Any, at: Any, one: Any, other: Any) -> Any:
    """The bytes before the first that is `one` or `other`; at most PADDING."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        lanes = ir.VectorType(ir.IntType(8), PADDING)
        window = _load(context, builder, sig, args, lanes)
        all_first = ir.VectorType(ir.IntType(32), PADDING)(None)
        hits = ir.IntType(PADDING)(0)
        for byte in args[2:]:
            lane = builder.insert_element(
                lanes(None), builder.trunc(byte, lanes.element), hits.type(0)
            )
            spread = builder.shuffle_vector(lane, lane, all_first)
            passed = builder.icmp_unsigned("==", window, spread)
            hits = builder.or_(hits, builder.bitcast(passed, hits.type))
        return builder.zext(builder.cttz(hits, cgutils.false_bit), ir.IntType(64))

    return types.int64(data, *[types.int64] * 3), generate
