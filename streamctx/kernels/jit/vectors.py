"""The type of several numbers in one register, and its operators.

Arithmetic works lane by lane. The left operand's type is the operation's, and a plain number on
the right stands for itself in every lane. Comparisons give integer lanes of 0 and 1.
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.imputils import lower_builtin
from numba.core.typing import templates
from numba.extending import models, register_model

I32 = ir.IntType(32)
_ITEMS = {types.int32: I32, types.float32: ir.FloatType(), types.float64: ir.DoubleType()}


class Vector(types.Type):
    def __init__(self, item: Any, width: int) -> None:
        super().__init__(f"Vector({item}, {width})")
        self.item = item
        self.width = width
        self.is_real = item != types.int32

    @property
    def llvm(self) -> Any:
        return ir.VectorType(_ITEMS[self.item], self.width)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.llvm)


def shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    """Lanes of two vectors, numbered through both."""
    order = list(order)
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(order))(order))


def converted(context: Any, builder: Any, value: Any, kind: Any, wanted: Vector) -> Any:
    """A vector or a plain number, as a vector of the wanted type."""
    if isinstance(kind, Vector):
        return value if kind == wanted else builder.sitofp(value, wanted.llvm)
    item = context.cast(builder, value, kind, wanted.item)
    vector = builder.insert_element(wanted.llvm(None), item, I32(0))
    return shuffle(builder, vector, vector, [0] * wanted.width)


def compare(builder: Any, kind: Vector, relation: str, a: Any, b: Any) -> Any:
    return (builder.fcmp_ordered if kind.is_real else builder.icmp_signed)(relation, a, b)


def _define(operation: Any, build: Any, gives_flags: bool = False) -> None:
    @templates.infer_global(operation)
    class Typing(templates.AbstractTemplate):
        def generic(self, args: Any, kws: Any) -> Any:
            if len(args) == 2 and isinstance(args[0], Vector):
                result = Vector(types.int32, args[0].width) if gives_flags else args[0]
                return result(args[0], types.unliteral(args[1]))

    @lower_builtin(operation, Vector, types.Any)
    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        right = converted(context, builder, args[1], sig.args[1], sig.args[0])
        return build(builder, sig.args[0], args[0], right)


def _instruction(for_reals: str, for_ints: str) -> Any:
    def build(builder: Any, kind: Vector, a: Any, b: Any) -> Any:
        return getattr(builder, for_reals if kind.is_real else for_ints)(a, b)

    return build


def _comparison(relation: str) -> Any:
    def build(builder: Any, kind: Vector, a: Any, b: Any) -> Any:
        flags = compare(builder, kind, relation, a, b)
        return builder.zext(flags, ir.VectorType(I32, kind.width))

    return build


_define(operator.add, _instruction("fadd", "add"))
_define(operator.sub, _instruction("fsub", "sub"))
_define(operator.mul, _instruction("fmul", "mul"))
_define(operator.truediv, _instruction("fdiv", "sdiv"))
_define(operator.and_, _instruction("", "and_"))
_define(operator.or_, _instruction("", "or_"))
_define(operator.lshift, _instruction("", "shl"))
_define(operator.rshift, _instruction("", "ashr"))
_define(operator.eq, _comparison("=="), gives_flags=True)
_define(operator.ne, _comparison("!="), gives_flags=True)
_define(operator.gt, _comparison(">"), gives_flags=True)
_define(operator.lt, _comparison("<"), gives_flags=True)
