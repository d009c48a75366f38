"""Options and checks that several commands share."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

from skdiverse._engine.files import PathLike


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be an integer of 0 or more, not {text!r}")
    return int(text)


def add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seed", type=_seed, default=0, help="the same seed gives the same result (default: 0)"
    )


def add_jobs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=int, help="threads (default: all cores)")


def add_progress(parser: argparse.ArgumentParser, quiet: str = "show no progress bar") -> None:
    add = parser.add_argument
    add("--progress", action="store_true", help="show progress bars even outside a terminal")
    add("--quiet", action="store_true", help=quiet)


def shows_progress(args: argparse.Namespace) -> bool:
    return args.progress or (sys.stderr.isatty() and not args.quiet)


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """Refuse now what would otherwise fail, or destroy an input, after a long run."""
    existing = [path for path in map(Path, filter(None, inputs)) if path.exists()]
    for output in map(Path, filter(None, outputs)):
        if not output.parent.is_dir():
            raise ValueError(f"Cannot write {output}: there is no folder {output.parent}.")
        if output.exists() and any(map(output.samefile, existing)):
            raise ValueError(f"{output} is an input too, and would be lost. Write to another file.")
