"""Processor instructions that numba has no name for."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from streamctx.kernels.store import item_pointer

_I32 = ir.IntType(32)


@intrinsic
def prefetch(typing: Any, column: Any, index: Any) -> Any:
    """Start loading both ends of `column[index]` into the cache. Any index is harmless."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        if isinstance(column, types.Array):
            item = builder.gep(context.make_array(column)(context, builder, args[0]).data, args[1:])
        else:
            item = item_pointer(context, builder, sig, args, checked=False)
        first = builder.bitcast(item, cgutils.voidptr_t)
        last = builder.gep(first, [_I32(context.get_abi_sizeof(item.type.pointee) - 1)])
        kind = ir.FunctionType(ir.VoidType(), [first.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for end in first, last:
            builder.call(function, [end, _I32(0), _I32(3), _I32(1)])
        return context.get_dummy_value()

    return types.void(column, types.int64), generate


@intrinsic
def bit_length(typing: Any, value: Any) -> Any:
    """`int.bit_length`, for a value that is not negative."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.sub(args[0].type(64), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), generate


@intrinsic
def pick(typing: Any, condition: Any, yes: Any, no: Any) -> Any:
    """`yes if condition else no` without a jump, for conditions that the data decides."""
    kind = typing.unify_types(types.unliteral(yes), types.unliteral(no))

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        choice = builder.select(*args)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return kind(types.boolean, kind, kind), generate


def _caller(result: Any) -> Any:
    @intrinsic
    def call(typing: Any, function: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            kinds = [types.int64] * len(arguments)
            values = [
                context.cast(builder, value, kind, types.int64)
                for value, kind in zip(cgutils.unpack_tuple(builder, args[1]), arguments)
            ]
            shape = context.call_conv.get_function_type(result, kinds)
            callee = builder.inttoptr(args[0], shape.as_pointer())
            status, value = context.call_conv.call_function(builder, callee, result, kinds, values)
            with cgutils.if_unlikely(builder, status.is_error):
                context.call_conv.return_status_propagate(builder, status)
            return value

        return result(types.int64, arguments), generate

    return call


# Call an `Entry` by its address, with a tuple of integers. It must return the type named.
call_float, call_int, call_void = map(_caller, (types.float64, types.int64, types.none))
