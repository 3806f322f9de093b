"""The decorators that compile kernels, and the cache that keeps them between runs."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from streamctx import interrupts
from streamctx.kernels.jit.deferring import KernelCompiler, StepCompiler

IS_PLAIN = bool(numba.config.DISABLE_JIT)
PLAIN_ENTRIES: dict[int, Callable[..., Any]] = {}  # by the address that stands for each

# Fused multiply-adds only. Reordered sums would let two callers of one step round differently.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}

interrupts.hold_while_forking(global_compiler_lock)


@functools.cache
def _fingerprint(folder: Path) -> str:
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    for path in sorted(folder.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


class _Cache(FunctionCache):
    """numba's own cache looks at one file, so it misses a change to a callee in another.

    A full disk or a damaged file costs a compilation, and no more.
    """

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        folders = Path(__file__).parents[1], Path(inspect.getfile(self._py_func)).parent
        return super()._index_key(sig, codegen), *map(_fingerprint, folders)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling raises all kinds
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)


def _uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiled code widens every integer, and reads a record's fields as attributes."""

    def as_compiled(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.names:
            return value.view(np.recarray)
        return int(value) if isinstance(value, np.integer) else value

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*map(as_compiled, arguments))

    return call


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls. It is cached wherever a folder is writable."""
    if IS_PLAIN:
        return _uncompiled(function)
    dispatcher = numba.njit(**_OPTIONS, **options, pipeline_class=KernelCompiler)(function)
    with contextlib.suppress(RuntimeError):  # numba found no such folder
        dispatcher._cache = _Cache(function)
    return dispatcher


def _step(function: Callable[..., Any], **options: Any) -> Any:
    if IS_PLAIN:
        return _uncompiled(function)
    options |= {"_nrt": False, "no_cpython_wrapper": True, "pipeline_class": StepCompiler}
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    template = dispatcher.get_call_template

    def widened(kind: Any) -> Any:
        return numba.int64 if isinstance(kind, numba.types.Integer) else numba.types.unliteral(kind)

    # Otherwise each literal and each width of integer would be compiled apart.
    dispatcher.get_call_template = lambda args, kws: template(tuple(map(widened, args)), kws)
    return dispatcher


def inline(function: Callable[..., Any]) -> Any:
    """Compile a small step into each kernel that uses it. It may not allocate."""
    return _step(function, forceinline=True)


def outline(function: Callable[..., Any]) -> Any:
    """Like `inline`, for a step that is too large or too rare to copy into its callers."""
    return _step(function, forceinline=False)  # or it would be as its first caller is


def plainly(step: Any) -> Callable[..., Any]:
    """An `inline` step that calls no other, for Python to call."""
    return step if IS_PLAIN else step.py_func


def primitive(twin: Callable[..., Any], has_constants: bool = False) -> Callable[[Any], Any]:
    """Define an operation by the code that it generates, and by its plain twin."""
    return (lambda definition: twin) if IS_PLAIN else intrinsic(prefer_literal=has_constants)


def on_compiling(notify: Callable[[], None]) -> contextlib.AbstractContextManager[Any]:
    """Within this, `notify` is called whenever something is not in the cache."""

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            notify()

        def on_end(self, _: Any) -> None:
            pass

    return event.install_listener("numba:compile", Listener())


class Entry:
    """A kernel whose arguments are annotated as `int` or `float`, compiled on first use.

    Python calls `call`, which skips numba's type dispatch. Kernels call `address`.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._dispatcher = kernel(function, _nrt=False)
        kinds = [each.annotation for each in inspect.signature(function).parameters.values()]
        self._arguments = tuple(numba.float64 if k == "float" else numba.int64 for k in kinds)

    @functools.cached_property
    def call(self) -> Callable[..., Any]:
        return self._dispatcher if IS_PLAIN else self._dispatcher.compile(self._arguments)

    @functools.cached_property
    def address(self) -> int:
        function = self.call
        if IS_PLAIN:
            PLAIN_ENTRIES[id(function)] = function
            return id(function)
        compiled = self._dispatcher.overloads[self._arguments]
        return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
