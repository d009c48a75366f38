"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import register_jitable

# Sums may be reordered so that they vectorise. NaN and infinity keep their meaning.
OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,  # an entry point for C, which only takes time to compile
}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call: serial, free of the GIL, and cached on disk.

    Callers pass in the arrays to fill, since each way of making one takes time to compile.
    """
    try:
        return numba.njit(cache=True, **OPTIONS)(function)
    except RuntimeError:  # neither the install nor the home folder can hold a cache
        return numba.njit(**OPTIONS)(function)


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function for kernels to call, which compiles sooner. From Python, it runs uncompiled."""
    return register_jitable(**OPTIONS)(function)
