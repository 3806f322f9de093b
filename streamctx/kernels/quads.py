"""Four float32 numbers in one register, with `+`, `-`, `*` and `/` lane by lane."""

from __future__ import annotations

import operator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.imputils import lower_builtin
from numba.core.typing import templates
from numba.extending import models, register_model

from streamctx.kernels.compiling import intrinsic
from streamctx.kernels.store import item_pointer

# A column of this type is read with `load` and written with `store`.
QUAD = np.dtype([("lanes", "f4", 4)])
Quad: TypeAlias = Any

_VECTOR = ir.VectorType(ir.FloatType(), 4)
_I32 = ir.IntType(32)


class _Quad(types.Type):
    pass


_quad = _Quad("Quad")


@register_model(_Quad)
class _QuadModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _arithmetic(operation: Any, instruction: str) -> None:
    @templates.infer_global(operation)
    class Typing(templates.ConcreteTemplate):
        cases = (_quad(_quad, _quad),)

    @lower_builtin(operation, _Quad, _Quad)
    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args)


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_I32, 4), order))


@intrinsic
def quad(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        vector = _VECTOR(None)
        for index, value in enumerate(args):
            vector = builder.insert_element(vector, value, _I32(index))
        return vector

    return _quad(*[types.float32] * 4), generate


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """One number in every lane."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return _shuffle(builder, builder.insert_element(_VECTOR(None), args[0], _I32(0)), [0] * 4)

    return _quad(types.float32), generate


@intrinsic
def lane(typing: Any, vector: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return types.float32(_quad, types.int32), generate


@intrinsic
def summed(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, in every lane."""

    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        pairs = builder.fadd(args[0], _shuffle(builder, args[0], [1, 0, 3, 2]))
        return builder.fadd(pairs, _shuffle(builder, pairs, [2, 3, 0, 1]))

    return _quad(_quad), generate


def _extreme(comparison: str) -> Any:
    @intrinsic
    def extreme(typing: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            return builder.select(builder.fcmp_ordered(comparison, *args), *args)

        return _quad(_quad, _quad), generate

    return extreme


# Where the first argument is NaN, both give the second.
larger, smaller = _extreme(">"), _extreme("<")


def _pointer(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return builder.bitcast(item_pointer(context, builder, sig, args), _VECTOR.as_pointer())


@intrinsic
def load(typing: Any, column: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, sig, args), align=4)

    return _quad(column, types.int64), generate


@intrinsic
def store(typing: Any, column: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        builder.store(args[2], _pointer(context, builder, sig, args), align=4)
        return context.get_dummy_value()

    return types.void(column, types.int64, _quad), generate
