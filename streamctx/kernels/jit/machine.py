"""Processor instructions that numba has no name for."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from streamctx.kernels.jit.compiling import PLAIN_ENTRIES, primitive
from streamctx.kernels.jit.fields import item_pointer

_I32 = ir.IntType(32)


def emit_prefetch(builder: Any, pointer: Any) -> None:
    address = builder.bitcast(pointer, cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, _I32(0), _I32(3), _I32(1)])


@primitive(lambda column, index: None)
def prefetch(typing: Any, column: Any, index: Any) -> Any:
    """Start loading `column[index]` into the cache. Any index is harmless."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        if isinstance(column, types.Array):
            item = builder.gep(context.make_array(column)(context, builder, args[0]).data, args[1:])
        else:
            item = item_pointer(context, builder, sig, args, checked=False)
        emit_prefetch(builder, item)
        return context.get_dummy_value()

    return types.void(column, types.int64), generate


@primitive(lambda value: (int(value) % 2**64).bit_length())
def bit_length(typing: Any, value: Any) -> Any:
    """`int.bit_length`, of the value's 64 bits without a sign."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.sub(args[0].type(64), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), generate


@primitive(lambda condition, yes, no: yes if condition else no)
def pick(typing: Any, condition: Any, yes: Any, no: Any) -> Any:
    """`yes if condition else no` without a jump, for conditions that the data decides."""
    kind = typing.unify_types(types.unliteral(yes), types.unliteral(no))

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        choice = builder.select(*args)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return kind(types.boolean, kind, kind), generate


def _caller(result: Any) -> Any:
    @primitive(lambda function, arguments: PLAIN_ENTRIES[function](*arguments))
    def call(typing: Any, function: Any, arguments: Any) -> Any:
        kinds = [types.float64 if isinstance(k, types.Float) else types.int64 for k in arguments]

        def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            given = zip(cgutils.unpack_tuple(builder, args[1]), arguments, kinds)
            values = [context.cast(builder, *each) for each in given]
            shape = context.call_conv.get_function_type(result, kinds)
            callee = builder.inttoptr(args[0], shape.as_pointer())
            status, value = context.call_conv.call_function(builder, callee, result, kinds, values)
            with cgutils.if_unlikely(builder, status.is_error):
                context.call_conv.return_status_propagate(builder, status)
            return value

        return result(types.int64, arguments), generate

    return call


# Call an `Entry` by its address, with a tuple of its arguments. It must return the type named.
call_float, call_int, call_void = map(_caller, (types.float64, types.int64, types.none))
