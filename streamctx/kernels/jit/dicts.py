"""Write straight into a Python dict.

`dict(zip(symbols, probabilities))` takes longer than working the probabilities out and learning
the symbol together. An `Entry` holds the interpreter's lock, so it may call CPython's functions.
"""

from __future__ import annotations

import ctypes
from typing import Any

from numba.core import cgutils, types

from streamctx.kernels.jit.compiling import primitive


def _set_plainly(table: int, keys: int, index: int, value: float) -> bool:
    held_table, held_keys = (ctypes.cast(each, ctypes.py_object).value for each in (table, keys))
    held_table[held_keys[index]] = value
    return True


@primitive(_set_plainly)
def set_item(typing: Any, table: Any, keys: Any, index: Any, value: Any) -> Any:
    """`table[keys[index]] = value`, for the ids of a dict and a list. False if memory ran out."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        api = context.get_python_api(builder)
        table, keys = (builder.inttoptr(identity, api.pyobj) for identity in args[:2])
        number = api.float_from_double(args[3])
        done = cgutils.alloca_once_value(builder, cgutils.false_bit)
        with builder.if_then(cgutils.is_not_null(builder, number), likely=True):
            status = api.dict_setitem(table, api.list_getitem(keys, args[2]), number)
            builder.store(cgutils.is_null(builder, status), done)
            api.decref(number)
        return builder.load(done)

    return types.boolean(types.int64, types.int64, types.int64, types.float64), generate
