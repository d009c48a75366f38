"""The command line: argument parsing and printing only.

A command is a module here with ``add_arguments(parser)`` and ``run(args)``.
"""

import argparse
import atexit
import gc
import io
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from skdiverse import __version__

COMMANDS = {
    "demo": "try every strategy on a generated pool",
    "select": "pick a diverse subset of a pool",
    "report": "show how well sets cover a pool, as one HTML file",
    "embed": "turn a folder of images into a pool",
    "curate": "build a multi-participant stimulus set from a study file",
    "review": "label or review a project's images in the browser",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"skdiverse: error: {message} (see '{self.prog} --help')\n")


def _say(kind: str, message: object) -> None:
    print(f"skdiverse: {kind}:", *str(message).split(), file=sys.stderr)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _say("warning", message)


def _set_up_process() -> None:
    """Spare the garbage collector its searches of the libraries, which take a sixth of a short run.

    Young objects are still collected, so cycles that hold arrays do not pile up.
    """
    gc.set_threshold(5000, 20, 100)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack a letter of some file's name
        sys.stdout.reconfigure(errors="backslashreplace")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    if argv is None:
        _set_up_process()
    words = list(sys.argv[1:] if argv is None else argv)
    parser = _Parser(prog="skdiverse", description="Pick diverse subsets of embeddings.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(words)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            args.run(args)
    except (ValueError, OSError, ImportError, MemoryError) as error:
        missing = isinstance(error, FileNotFoundError) and error.filename
        _say("error", f"There is no file or folder {missing}." if missing else error)
        return 1
    except KeyboardInterrupt:
        _say("error", "interrupted")
        return 130
    return 0
