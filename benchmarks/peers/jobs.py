"""Time jobs beside their plain versions at two sizes, and write them as one table."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from benchmarks.peers.harness import table, timed


class Job(NamedTuple):
    """``prepare(size, folder)`` makes the input, and returns our function and the plain one."""

    name: str
    unit: str
    sizes: tuple[int, int]
    prepare: Callable


def job(jobs, name, unit, small, large):
    """A decorator that adds a ``prepare`` function to the list ``jobs``."""
    return lambda prepare: jobs.append(Job(name, unit, (small, large), prepare)) or prepare


def seconds(one, size, sides=2):
    """The best time of our function, and with two ``sides`` of the plain one."""
    best = partial(timed, repeats=9, patience=0.7)
    is_command = one.name.startswith("`skdiverse")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        functions = one.prepare(size, Path(folder))[:sides]
        if size == one.sizes[0] and not is_command:
            for function in functions:
                function()  # loads the kernels and the modules
        times = [best(function)[0] for function in functions]
        if one.name.startswith("`LabellingProject") and sides == 2:
            with threadpool_limits(1):  # scikit-learn's solver is often far faster so
                times[1] = min(times[1], best(functions[1])[0])
        return times


def _duration(value):
    return f"{value:.2f} s" if value >= 0.1 else f"{value * 1e3:.{1 if value < 0.01 else 0}f} ms"


def compare(jobs):
    """Growth is our time at the large size over our time at a tenth of it."""
    lines = []
    for one in jobs:
        small, large = (seconds(one, size) for size in one.sizes)
        tenth = one.sizes[1] // 10
        growth = large[0] / (small if tenth == one.sizes[0] else seconds(one, tenth, 1))[0]
        line = [one.name, f"{one.sizes[0]:,} and {one.sizes[1]:,} {one.unit}"]
        for ours, plain in (small, large):
            line += [_duration(ours), f"{plain / ours:.{1 if plain > 2 * ours else 2}f}x"]
        lines.append([*line, f"{growth:.1f}x"])
        print(*lines[-1], sep=" | ", file=sys.stderr, flush=True)
    return table(["Job", "Sizes", "Small", "Speed-up", "Large", "Speed-up", "Growth"], lines)


def fresh(folder):
    """A path in ``folder`` that does not exist yet."""
    return Path(tempfile.mkdtemp(dir=folder), "new")


def python(*words):
    """Run a new interpreter to its end."""
    subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)
