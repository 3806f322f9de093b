"""Four float32 or int32 numbers in one register.

Arithmetic works lane by lane, and a plain number on the right stands for itself in every lane.
Comparisons give integer lanes of 0 and 1.
"""

from __future__ import annotations

import operator
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_builtin
from numba.core.typing import templates
from numba.extending import intrinsic, models, register_model

from streamctx.kernels.store import item_pointer

Quad: TypeAlias = Any

_I32 = ir.IntType(32)


class _Quad(types.Type):
    def __init__(self, item: Any) -> None:
        super().__init__(f"Quad({item})")
        self.item = item
        self.vector = ir.VectorType(_I32 if item == types.int32 else ir.FloatType(), 4)


_FLOATS, _INTS = _Quad(types.float32), _Quad(types.int32)


@register_model(_Quad)
class _QuadModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.vector)


def _quad_for(item: Any) -> _Quad:
    return _FLOATS if isinstance(item, types.Float) else _INTS


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(_INTS.vector, order))


def _vector(builder: Any, values: list[Any]) -> Any:
    vector = ir.VectorType(values[0].type, 4)(None)
    for index, value in enumerate(values):
        vector = builder.insert_element(vector, value, _I32(index))
    return vector


def _as_quad(context: Any, builder: Any, value: Any, kind: Any, wanted: _Quad) -> Any:
    if not isinstance(kind, _Quad):
        return _vector(builder, [context.cast(builder, value, kind, wanted.item)] * 4)
    return value if kind == wanted else builder.sitofp(value, wanted.vector)


def _define(operation: Any, build: Any, result: _Quad | None = None) -> None:
    """The left operand's type is the operation's."""

    @templates.infer_global(operation)
    class Typing(templates.AbstractTemplate):
        def generic(self, args: Any, kws: Any) -> Any:
            if len(args) == 2 and isinstance(args[0], _Quad):
                return (result or args[0])(args[0], types.unliteral(args[1]))

    @lower_builtin(operation, _Quad, types.Any)
    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        right = _as_quad(context, builder, args[1], sig.args[1], sig.args[0])
        return build(builder, sig.args[0] == _FLOATS, args[0], right)


def _instruction(for_floats: str, for_ints: str) -> Any:
    return lambda builder, real, a, b: getattr(builder, for_floats if real else for_ints)(a, b)


def _compare(builder: Any, real: bool, relation: str, a: Any, b: Any) -> Any:
    return (builder.fcmp_ordered if real else builder.icmp_signed)(relation, a, b)


def _comparison(relation: str) -> Any:
    return lambda builder, real, a, b: builder.zext(
        _compare(builder, real, relation, a, b), _INTS.vector
    )


def _extreme(relation: str) -> Any:
    return lambda builder, real, a, b: builder.select(_compare(builder, real, relation, a, b), a, b)


def larger(a: Quad, b: Any) -> Quad:
    """`max`, lane by lane. Where `a` is NaN, it gives `b`."""


def smaller(a: Quad, b: Any) -> Quad:
    """`min`, likewise."""


_define(operator.add, _instruction("fadd", "add"))
_define(operator.sub, _instruction("fsub", "sub"))
_define(operator.mul, _instruction("fmul", "mul"))
_define(operator.truediv, _instruction("fdiv", "sdiv"))
_define(operator.and_, _instruction("", "and_"))
_define(operator.rshift, _instruction("", "ashr"))
_define(operator.eq, _comparison("=="), _INTS)
_define(operator.gt, _comparison(">"), _INTS)
_define(larger, _extreme(">"))
_define(smaller, _extreme("<"))


@intrinsic
def quad(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Four floats."""
    return _FLOATS(*[types.float32] * 4), lambda context, builder, sig, args: _vector(builder, args)


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """One number in every lane."""
    kind = _quad_for(value)
    return kind(kind.item), lambda context, builder, sig, args: _vector(builder, [*args] * 4)


@intrinsic
def floats(typing: Any, ints: Any) -> Any:
    return _FLOATS(_INTS), lambda context, builder, sig, args: builder.sitofp(*args, _FLOATS.vector)


@intrinsic
def float_bits(typing: Any, values: Any) -> Any:
    """Floats read as integers: nearly 2**23 * (127 + their binary logarithms)."""
    return _INTS(_FLOATS), lambda context, builder, sig, args: builder.bitcast(*args, _INTS.vector)


@intrinsic(prefer_literal=True)
def across(typing: Any, column: Any, indices: Any, name: Any) -> Any:
    """One field of the records at four indices."""
    field = column.item.typeof(name.literal_value)

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        get, values = context.get_getattr(column.item, name.literal_value), []
        for index in cgutils.unpack_tuple(builder, args[1]):
            record = item_pointer(context, builder, sig, (args[0], index))
            value = get(context, builder, column.item, record, name.literal_value)
            values.append(context.cast(builder, value, field, sig.return_type.item))
        return _vector(builder, values)

    return _quad_for(field)(column, types.UniTuple(types.int64, 4), name), generate


@intrinsic
def lane(typing: Any, vector: Any, index: Any) -> Any:
    return vector.item(
        vector, types.int32
    ), lambda context, builder, sig, args: builder.extract_element(*args)


@intrinsic
def shifted(typing: Any, first: Any, vector: Any) -> Any:
    """A number, and then the first three lanes."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return _shuffle(builder, _vector(builder, [args[0]] * 4), args[1], [0, 4, 5, 6])

    return vector(vector.item, vector), generate


@intrinsic
def summed(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        total = args[0]
        for order in [1, 0, 3, 2], [2, 3, 0, 1]:
            total = builder.fadd(total, _shuffle(builder, total, total, order))
        return builder.extract_element(total, _I32(0))

    return types.float32(_FLOATS), generate


@intrinsic
def transposed(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        columns = []
        for order in [0, 4, 1, 5], [2, 6, 3, 7]:
            pairs = (
                _shuffle(builder, args[0], args[1], order),
                _shuffle(builder, args[2], args[3], order),
            )
            columns += [_shuffle(builder, *pairs, half) for half in ([0, 1, 4, 5], [2, 3, 6, 7])]
        return context.make_tuple(builder, sig.return_type, columns)

    return types.UniTuple(_FLOATS, 4)(*[_FLOATS] * 4), generate


def _pointer(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    item_pointer(context, builder, sig, (args[0], builder.add(args[1], args[1].type(3))))  # checks
    kind = _quad_for(sig.args[0].item).vector
    return builder.bitcast(item_pointer(context, builder, sig, args), kind.as_pointer())


@intrinsic
def load(typing: Any, column: Any, index: Any) -> Any:
    """Four items of a float32 or int32 column, from `index` on."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, sig, args), align=4)

    return _quad_for(column.item)(column, types.int64), generate


@intrinsic
def store(typing: Any, column: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        builder.store(args[2], _pointer(context, builder, sig, args), align=4)
        return context.get_dummy_value()

    return types.void(column, types.int64, _quad_for(column.item)), generate
