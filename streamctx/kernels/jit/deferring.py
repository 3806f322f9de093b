"""Leave a step's optimisation and machine code to the kernels that link it in.

numba would do both for every step as well, which more than doubles the wait at first use.
"""

from __future__ import annotations

import gc
import operator
import types
from typing import Any, ClassVar

from llvmlite import binding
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


class _Step(JITCodeLibrary):
    """Keeps a step's own code as text, and the libraries that it calls."""

    def __init__(self, codegen: Any) -> None:
        super().__init__(codegen, "step")
        self.sources: list[str] = []
        self.names: list[str] = []  # of the functions that they export
        self.callees: list[Any] = []

    @property
    def codegen(self) -> Any:
        """A step has no Python objects, and so needs no environment."""
        return types.SimpleNamespace(set_env=lambda name, environment: None)

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.blocks and not function.linkage:
                self.names.append(function.name)
            if function.blocks and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
        self.sources.append(cgutils.normalize_ir_text(str(module)))

    def add_linking_library(self, library: Any) -> None:
        self.callees.append(library)

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _Kernel(JITCodeLibrary):
    """Links each step once, and privately, so that LLVM may drop the checks around its calls."""

    def __init__(self, codegen: Any) -> None:
        super().__init__(codegen, "kernel")
        self.enable_object_caching()
        self._steps: list[_Step] = []

    def add_linking_library(self, library: Any) -> None:
        if not isinstance(library, _Step):
            super().add_linking_library(library)
        elif library not in self._steps:
            self._steps.append(library)
            for callee in library.callees:
                self.add_linking_library(callee)

    def finalize(self) -> None:
        for step in self._steps:
            for source in step.sources:
                self._final_module.link_in(binding.parse_assembly(source))
        for step in self._steps:
            for name in step.names:
                self._final_module.get_function(name).linkage = "internal"
        super().finalize()

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """One round of passes. numba's three rounds make code that is no faster."""
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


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


class _Typing:
    """numba's typing context, which would try every rule again for each `+` and `[]` it meets."""

    _signatures: ClassVar[dict[Any, Any]] = {}

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, args: Any, kws: Any) -> Any:
        call = function, tuple(args), tuple(dict(kws).items())
        if self._signatures.get(call) is None:
            self._signatures[call] = self._context.resolve_function_type(function, args, kws)
        return self._signatures[call]


class KernelCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _Kernel(target.codegen()), *rest)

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
        super().__init__(_Typing(typing), target, _Step(target.codegen()), *rest)

    def define_pipelines(self) -> list[Any]:
        [pipeline] = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0] not in _NEEDLESS]
        pipeline.add_pass_after(_InlineExtremes, untyped_passes.IRProcessing)
        pipeline.finalize()
        return [pipeline]
