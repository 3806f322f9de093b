"""Leave a step's optimisation and machine code to the kernels that link it in.

numba would do both for every step as well, which more than doubles the wait at first use.
"""

from __future__ import annotations

import gc
import operator
import types
from typing import Any

from numba.core import cgutils, ir, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.types import StarArgTuple
from numba.cpython.builtins import do_minmax
from numba.extending import intrinsic

# These are for closures, `with`, `literally` and whole-array arithmetic, which no step has.
_NEEDLESS = {
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.RewriteSemanticConstants,
    untyped_passes.DeadBranchPrune,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
}


class _Unemitted(JITCodeLibrary):
    @property
    def codegen(self) -> Any:
        """A step has no Python objects, and so needs no environment."""
        return types.SimpleNamespace(set_env=lambda name, environment: None)

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.blocks and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
        super().add_ir_module(module)

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


def _extreme(is_better: Any) -> Any:
    @intrinsic
    def extreme(typing: Any, *values: Any) -> Any:
        def generate(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            given = cgutils.unpack_tuple(builder, args[0])
            return do_minmax(context, builder, list(values), given, is_better)

        return typing.unify_types(*values)(StarArgTuple.from_types(values)), generate

    return extreme


_EXTREMES = {"min": _extreme(operator.lt), "max": _extreme(operator.gt)}


@register_pass(mutates_CFG=False, analysis_only=False)
class _InlineExtremes(FunctionPass):
    """numba would compile `min` and `max` as functions, once for each mix of types."""

    _name = "streamctx_inline_extremes"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for line in block.find_insts(ir.Assign):
                if isinstance(line.value, ir.Global) and line.value.name in _EXTREMES:
                    line.value.value = _EXTREMES[line.value.name]
        return True


class KernelCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        """Python's collector would take a tenth of the time, and find little."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class StepCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _Unemitted(target.codegen(), "step"), *rest)

    def define_pipelines(self) -> list[Any]:
        [pipeline] = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0] not in _NEEDLESS]
        pipeline.add_pass_after(_InlineExtremes, untyped_passes.IRProcessing)
        pipeline.finalize()
        return [pipeline]
