"""Every use of numba's, LLVM's and CPython's internals.

Each primitive here has a plain twin, which takes its place under NUMBA_DISABLE_JIT=1.
"""

from streamctx.kernels.jit.compiling import Entry, inline, kernel, outline, plainly
from streamctx.kernels.jit.fields import Layout, view
from streamctx.kernels.jit.machine import (
    bit_length,
    call_float,
    call_int,
    call_void,
    pick,
    prefetch,
)

__all__ = [
    "Entry",
    "Layout",
    "bit_length",
    "call_float",
    "call_int",
    "call_void",
    "inline",
    "kernel",
    "outline",
    "pick",
    "plainly",
    "prefetch",
    "view",
]
