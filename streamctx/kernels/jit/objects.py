"""Python's own objects, in kernels. An `Entry` holds the interpreter's lock, so it may use them.

In Python, making a dict of probabilities takes longer than working them out and learning the
symbol together. So does finding the codes of a context.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import NativeValue, models, register_model, unbox

from streamctx.kernels.jit.compiling import Entry, primitive
from streamctx.kernels.jit.fields import Column, item_pointer
from streamctx.kernels.jit.plain import PlainColumn

_VALUE_OFFSET = float.__basicsize__ - 8  # in a float object
_ITEMS_OFFSET = list.__basicsize__ - 16  # in a list, of the pointer to its items


class _Borrowed(types.Opaque):
    """An argument, which the caller keeps alive."""


class _Word(types.Integer):
    """An int64 that is read by a quicker function than numba's, whose cost is 10 ns an argument."""

    def can_convert_to(self, typing: Any, other: Any) -> Any:
        return typing.can_convert(types.int64, other)


_OBJECT = _Borrowed("borrowed")
_KINDS = {"Any": _OBJECT, "int": _Word("int64")}
register_model(_Borrowed)(models.OpaqueModel)
register_model(_Word)(models.IntegerModel)
unbox(_Borrowed)(lambda kind, given, _: NativeValue(given))


@unbox(_Word)
def _unbox_word(kind: Any, given: Any, c: Any) -> Any:
    value = _call(c.builder, "PyLong_AsSsize_t", cgutils.intp_t, given)
    return NativeValue(value, is_error=c.pyapi.c_api_error())


class ObjectEntry(Entry):
    """An `Entry` for Python alone. It takes Python's own `int`, and objects annotated as `Any`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        parameters = inspect.signature(function).parameters.values()
        self._arguments = tuple(_KINDS[each.annotation] for each in parameters)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    shape = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)


def _member(builder: Any, holder: Any, offset: int, kind: Any) -> Any:
    return cgutils.pointer_add(builder, holder, offset, kind.as_pointer())


def _raise_if(context: Any, builder: Any, has_failed: Any) -> None:
    """Leave the kernel with the exception that Python has set."""
    with cgutils.if_unlikely(builder, has_failed):
        context.call_conv.return_exc(builder)


@primitive(len)
def size(typing: Any, container: Any) -> Any:
    """`len` of a dict, a list or a tuple."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return _call(builder, "PyObject_Size", cgutils.intp_t, args[0])

    return types.intp(_OBJECT), generate


@primitive(lambda buffer: PlainColumn(np.frombuffer(buffer, np.int32)))
def words(typing: Any, buffer: Any) -> Any:
    """A bytearray as a column of int32."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        column = context.make_helper(builder, sig.return_type)
        column.data = _call(builder, "PyByteArray_AsString", cgutils.voidptr_t, args[0])
        n_bytes = _call(builder, "PyByteArray_Size", cgutils.intp_t, args[0])
        column.length = builder.lshr(n_bytes, n_bytes.type(2))
        return column._getvalue()

    return Column(types.int32)(_OBJECT), generate


def _look_up_plainly(table: Any, keys: Any, index: int, special: Any, number: int) -> int:
    return number if keys[index] is special else table[keys[index]]


@primitive(_look_up_plainly)
def look_up(typing: Any, table: Any, keys: Any, index: Any, special: Any, number: Any) -> Any:
    """`table[keys[index]]`, which is an int; or `number` for the special key. It may raise."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        table, keys, index, special, number = args
        api = context.get_python_api(builder)
        key = _call(builder, "PySequence_GetItem", api.pyobj, keys, index)
        _raise_if(context, builder, cgutils.is_null(builder, key))
        is_special = builder.icmp_unsigned("==", key, special)
        result = cgutils.alloca_once_value(builder, number)
        with builder.if_else(is_special, likely=False) as (if_special, otherwise):
            with if_special:
                api.decref(key)
            with otherwise:
                value = api.object_getitem(table, key)
                api.decref(key)
                _raise_if(context, builder, cgutils.is_null(builder, value))
                builder.store(_call(builder, "PyLong_AsSsize_t", cgutils.intp_t, value), result)
                api.decref(value)
        return builder.load(result)

    return types.intp(_OBJECT, _OBJECT, types.intp, _OBJECT, types.intp), generate


def _overwrite_plainly(table: Any, keys: Any, values: Any, column: Any) -> None:
    table.update(zip(keys, column.array.tolist()))


@primitive(_overwrite_plainly)
def overwrite(typing: Any, table: Any, keys: Any, values: Any, column: Any) -> Any:
    """Give a dict of floats the first items of a column. Two lists mirror its keys and values.

    A float that only the dict and the list refer to is changed in place, as CPython's own
    arithmetic does. Any other is left to its holders, and replaced.
    """

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        api = context.get_python_api(builder)
        table, keys, values, numbers = args
        items = builder.load(_member(builder, values, _ITEMS_OFFSET, api.pyobjptr))
        by_index = types.void(column, types.int64)
        with cgutils.for_range(builder, api.list_size(values)) as loop:
            number = builder.load(item_pointer(context, builder, by_index, (numbers, loop.index)))
            old = builder.load(builder.gep(items, [loop.index]))
            n_references = builder.load(_member(builder, old, 0, cgutils.intp_t))
            is_unshared = builder.icmp_signed("==", n_references, cgutils.intp_t(2))
            with builder.if_else(is_unshared) as (in_place, otherwise):
                with in_place:
                    builder.store(number, _member(builder, old, _VALUE_OFFSET, number.type))
                with otherwise:
                    new = api.float_from_double(number)
                    _raise_if(context, builder, cgutils.is_null(builder, new))
                    status = api.dict_setitem(table, api.list_getitem(keys, loop.index), new)
                    _raise_if(context, builder, cgutils.is_not_null(builder, status))
                    api.list_setitem(values, loop.index, new)
        return context.get_dummy_value()

    return types.void(_OBJECT, _OBJECT, _OBJECT, column), generate
