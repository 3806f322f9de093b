"""A store's fields, as a kernel sees them.

    m = view(LAYOUT, address)
    m.symbols[code].stamp = m.n_seen

Indices do not wrap around. They are checked when NUMBA_BOUNDSCHECK is set.
"""

from __future__ import annotations

import operator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_builtin, lower_getattr_generic, lower_setattr_generic
from numba.core.typing import templates
from numba.extending import models, register_model

from streamctx.kernels.jit.compiling import primitive
from streamctx.kernels.jit.plain import PlainView
from streamctx.kernels.jit.store import store_class

_WORD = ir.IntType(64)
_BYTES = ir.IntType(8).as_pointer()


class Layout(types.Type):
    """Names the scalars (`int` or `float`) and the columns (numpy types) of a store.

    Every store has its own `address`. A layout may name a column of its base again, as records of
    its own that have the same size.
    """

    def __init__(self, name: str, base: Layout | None = None, /, **fields: Any) -> None:
        super().__init__(name)
        self.fields: dict[str, Any] = {**(base.fields if base else {"address": int}), **fields}
        self.new: Any = store_class(name, self.fields)
        self.columns: dict[str, np.dtype] = self.new.columns

    def type_of(self, field: str) -> Any:
        if field in self.columns:
            return Column(numba.from_dtype(self.columns[field]))
        return {int: types.int64, float: types.float64}.get(self.fields.get(field))  # type: ignore[arg-type]


class Column(types.Type):
    """An array as a kernel sees it: `column[i]` and `len(column)`, and nothing else."""

    def __init__(self, item: Any) -> None:
        super().__init__(f"Column({item})")
        self.item = item


@register_model(Layout)
class _LayoutModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _BYTES)


@register_model(Column)
class _ColumnModel(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, [("data", types.voidptr), ("length", types.int64)])


@primitive(PlainView)
def view(typing: Any, layout: Any, address: Any) -> Any:
    """The store at an address. It may have that layout, or any that extends it."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.inttoptr(args[1], _BYTES)

    return layout.instance_type(layout, types.int64), generate


@templates.infer_getattr
class _Fields(templates.AttributeTemplate):
    key = Layout

    def generic_resolve(self, layout: Layout, field: str) -> Any:
        return layout.type_of(field)


def _member(builder: Any, layout: Layout, base: Any, name: str, kind: Any) -> Any:
    offset = getattr(layout.new, name).offset
    return builder.bitcast(builder.gep(base, [_WORD(offset)], inbounds=True), kind.as_pointer())


@lower_getattr_generic(Layout)
def _get_field(context: Any, builder: Any, layout: Layout, base: Any, field: str) -> Any:
    kind = layout.type_of(field)
    if field not in layout.columns:
        return builder.load(_member(builder, layout, base, field, context.get_value_type(kind)))
    column = context.make_helper(builder, kind)
    data = builder.load(_member(builder, layout, base, f"{field} address", _BYTES))
    length = builder.load(_member(builder, layout, base, f"{field} length", _WORD))
    for load in data, length:  # only Python moves a column, so no kernel's store can
        load.set_metadata("invariant.load", builder.module.add_metadata([]))
    column.data, column.length = data, length
    return column._getvalue()


@lower_setattr_generic(Layout)
def _set_field(context: Any, builder: Any, sig: Any, args: Any, field: str) -> None:
    layout = sig.args[0]
    value = context.cast(builder, args[1], sig.args[1], layout.type_of(field))
    builder.store(value, _member(builder, layout, args[0], field, value.type))


@templates.infer_global(operator.getitem)
class _GetItem(templates.AbstractTemplate):
    def generic(self, args: Any, kws: Any) -> Any:
        if isinstance(args[0], Column) and isinstance(args[1], types.Integer):
            return args[0].item(args[0], types.int64)


@templates.infer_global(operator.setitem)
class _SetItem(templates.AbstractTemplate):
    def generic(self, args: Any, kws: Any) -> Any:
        if isinstance(args[0], Column) and isinstance(args[1], types.Integer):
            return types.void(args[0], types.int64, args[0].item)


@templates.infer_global(len)
class _Length(templates.AbstractTemplate):
    def generic(self, args: Any, kws: Any) -> Any:
        if isinstance(args[0], Column):
            return types.int64(args[0])


def item_pointer(context: Any, builder: Any, sig: Any, args: Any, checked: bool = True) -> Any:
    """The address of `column[index]`, for a call whose first arguments are those two."""
    column = context.make_helper(builder, sig.args[0], args[0])
    if checked and numba.config.BOUNDSCHECK:
        cgutils.do_boundscheck(context, builder, args[1], column.length)
    data = builder.bitcast(column.data, context.get_data_type(sig.args[0].item).as_pointer())
    return builder.gep(data, [args[1]])


@lower_builtin(operator.getitem, Column, types.int64)
def _get_item(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return context.unpack_value(builder, sig.return_type, item_pointer(context, builder, sig, args))


@lower_builtin(operator.setitem, Column, types.int64, types.Any)
def _set_item(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    target = item_pointer(context, builder, sig, args)
    if isinstance(sig.args[2], types.Record):  # numba would copy it a byte at a time
        cgutils.raw_memmove(builder, target, args[2], _WORD(1), sig.args[2].size)
    else:
        context.pack_value(builder, sig.args[2], args[2], target)
    return context.get_dummy_value()


@lower_builtin(len, Column)
def _length(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return context.make_helper(builder, sig.args[0], args[0]).length
