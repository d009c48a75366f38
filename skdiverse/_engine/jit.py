"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any

import numba

# Sums may be reordered so that they vectorise. NaN and infinity keep their meaning.
OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call: serial, free of the GIL, and cached on disk."""
    try:
        return numba.njit(cache=True, **OPTIONS)(function)
    except RuntimeError:  # neither the install nor the home folder can hold a cache
        return numba.njit(**OPTIONS)(function)
