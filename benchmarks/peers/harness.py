"""What the side-by-side runs share: pools, timing, and writing figures into the manual."""

import os
import platform
import re
import time
from importlib.metadata import version
from pathlib import Path

import joblib
import numpy as np
from threadpoolctl import threadpool_info

from skdiverse._engine.files import replacing
from skdiverse.datasets import make_gmm_pool

DOC = Path(__file__).parents[2] / "doc"
POOLS = Path(os.environ.get("SKDIVERSE_POOLS", Path.home() / ".cache" / "pools"))


def load(name):
    """``gmm``, or a file in the pools folder, such as ``wordnet`` or ``wordnet_labels``."""
    if name == "gmm":
        return make_gmm_pool(500_000, random_state=0)[0]
    return np.load(POOLS / f"{name}.npy")


def timed(function, repeats=3, patience=6.0):
    """The best time, and the result. Stops repeating once ``patience`` seconds are spent."""
    times = []
    while len(times) < repeats and sum(times) < patience:
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def product_rate():
    """The machine's float32 matrix-product rate, in operations a second."""
    square = np.random.default_rng(0).random((3000, 3000), np.float32)
    other = square.copy()
    return 2 * 3000**3 / timed(lambda: square @ other, repeats=4)[0]


def machine(*packages):
    """A sentence on the hardware and the versions."""
    kernels = sorted({i["architecture"] for i in threadpool_info() if i.get("architecture")})
    names = ("numpy", "numba", "scikit-learn", *packages)
    return (
        f"Measured on {joblib.cpu_count()} {platform.machine()} cores "
        f"(BLAS kernel: {', '.join(kernels)}), with "
        f"{', '.join(f'{name} {version(name)}' for name in names)}."
    )


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def publish(page, name, text):
    """Print ``text``, and put it between ``<!-- name -->`` and ``<!-- /name -->`` in a doc page."""
    print(text, flush=True)
    path = DOC / page
    marks = re.compile(f"<!-- {re.escape(name)} -->.*?<!-- /{re.escape(name)} -->", re.DOTALL)
    section = f"<!-- {name} -->\n\n{text}\n\n<!-- /{name} -->"
    content, found = marks.subn(lambda _: section, path.read_text("utf-8"))
    with replacing(path) as draft:
        draft.write_text(content if found else f"{content}\n{section}\n", "utf-8")
