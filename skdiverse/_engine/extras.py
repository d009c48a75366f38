"""Optional dependencies."""

from importlib import import_module
from typing import Any


def require(module: str, *, extra: str) -> Any:
    """Import ``module``, or say which extra installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This needs {error.name}, which comes with skdiverse's '{extra}' extra. "
            f'In the skdiverse folder, run: pip install ".[{extra}]"'
        ) from error
