"""The decorators that compile kernels, and the cache that keeps them between runs."""

from __future__ import annotations

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

# Fused multiply-adds only. Reordered sums would let two callers of one step round differently.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


@functools.cache
def _fingerprint() -> str:
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


class _Cache(FunctionCache):
    """numba's own cache looks at one file, so it misses a change to a callee in another."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return super()._index_key(sig, codegen), _fingerprint()

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs a compilation, no more
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls. It is cached wherever a folder is writable."""
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    with contextlib.suppress(RuntimeError):  # numba found no such folder
        dispatcher._cache = _Cache(function)
    return dispatcher


def _step(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher = numba.njit(**_OPTIONS, _nrt=False, no_cpython_wrapper=True, **options)(function)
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
    return _step(function)


class Entry:
    """A kernel whose arguments are all integers, compiled on first use.

    Python calls `call`, which skips numba's type dispatch. Kernels call `address`.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._dispatcher = kernel(function, _nrt=False)
        self._arguments = (numba.int64,) * function.__code__.co_argcount

    @functools.cached_property
    def call(self) -> Callable[..., Any]:
        return self._dispatcher.compile(self._arguments)

    @functools.cached_property
    def address(self) -> int:
        self._dispatcher.compile(self._arguments)
        compiled = self._dispatcher.overloads[self._arguments]
        return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
