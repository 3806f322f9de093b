"""Write probabilities straight into a Python dict.

`dict(zip(symbols, probabilities))` would take longer than working them out and learning the symbol
together. An `Entry` holds the interpreter's lock, so it may call CPython's own functions.
"""

from __future__ import annotations

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic

from streamctx.kernels import mixture
from streamctx.kernels.compiling import Entry
from streamctx.kernels.layout import CORE
from streamctx.kernels.store import view


@intrinsic
def _set_item(typing: Any, table: Any, keys: Any, index: Any, value: Any) -> Any:
    """`table[keys[index]] = value`, for the ids of a dict and a list. False if memory ran out."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        api = context.get_python_api(builder)
        table, keys = (builder.inttoptr(identity, api.pyobj) for identity in args[:2])
        number, done = (
            api.float_from_double(args[3]),
            cgutils.alloca_once_value(builder, cgutils.false_bit),
        )
        with builder.if_then(cgutils.is_not_null(builder, number), likely=True):
            status = api.dict_setitem(table, api.list_getitem(keys, args[2]), number)
            builder.store(cgutils.is_null(builder, status), done)
            api.decref(number)
        return builder.load(done)

    return types.boolean(types.int64, types.int64, types.int64, types.float64), generate


@Entry
def fill(address: int, slot: int, table: int, keys: int, n_keys: int) -> bool:
    """Give the known symbols their probabilities; or say False, if they are not `n_keys`.

    The caller keeps both objects alive.
    """
    m = view(CORE, address)
    if m.n_known != n_keys:
        return False
    for index in range(min(mixture.list_chances(m, address, slot), n_keys)):
        if not _set_item(table, keys, index, m.chances[index]):
            raise MemoryError
    return True
