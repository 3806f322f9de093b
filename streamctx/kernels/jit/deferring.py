"""Leave a step's optimisation and machine code to the kernels that link it in.

numba would do both for every step as well, which doubles the wait at first use.
"""

from __future__ import annotations

import types
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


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

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class StepCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _Unemitted(target.codegen(), "step"), *rest)
