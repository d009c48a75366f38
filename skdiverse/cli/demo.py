"""``skdiverse demo``: every strategy on a generated pool, with nothing to download."""

import argparse
import time
from pathlib import Path
from typing import Any

from skdiverse.cli._options import add_seed, check_outputs

_N_KINDS = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--rows", type=int, default=20_000, help="the pool's size (default: %(default)s)")
    add("-n", "--n-select", type=int, default=400, help="rows to pick (default: %(default)s)")
    add_seed(parser)
    add("-o", "--output", type=Path, default="skdiverse-demo.html", help="default: %(default)s")
    add("--no-report", action="store_true", help="only print the table")


def run(args: argparse.Namespace) -> None:
    from skdiverse.datasets import make_gmm_pool, make_responses
    from skdiverse.metrics import effective_dimensionality
    from skdiverse.selection import STRATEGIES

    if not 2 <= args.n_select <= args.rows:
        raise ValueError(f"-n must be from 2 to --rows, which is {args.rows}.")
    check_outputs([args.output], [])
    pool, kinds = make_gmm_pool(
        args.rows, n_clusters=_N_KINDS, n_features=128, tail=1.3, random_state=args.seed
    )
    responses = make_responses(pool, n_targets=8, random_state=args.seed)
    print(
        f"Picking {args.n_select:,} of {len(pool):,} rows. The pool is long-tailed: it has "
        f"{len(set(kinds))} kinds of row,\nbut {(kinds < 3).mean():.0%} of its rows are of three. "
        "The first run also compiles, which is not timed.\n"
    )
    print(f"{'Strategy':<12}{'Time':>9}{'ED':>8}{'Kinds reached':>16}", flush=True)
    picks = {}
    for name, strategy in STRATEGIES.items():
        selector = strategy(args.n_select, random_state=args.seed).fit(pool, responses)
        start = time.perf_counter()
        picks[name] = selector.fit(pool, responses).order_
        milliseconds = 1000 * (time.perf_counter() - start)
        ed, reached = effective_dimensionality(selector.subset_), len(set(kinds[picks[name]]))
        print(f"{name:<12}{milliseconds:>6.0f} ms{ed:>8.1f}{reached:>16}", flush=True)
    print("\nED is effective dimensionality: how many directions the picks really vary in.")
    if not args.no_report:
        _report(picks, pool, [f"kind {kind}" for kind in kinds], args.output)


def _report(picks: dict[str, Any], pool: Any, captions: list[str], path: Path) -> None:
    try:
        from skdiverse.inspection import write_report

        title, n_clusters = "Six strategies on a long-tailed pool", min(_N_KINDS, len(pool))
        write_report(picks, pool, path, title=title, captions=captions, n_clusters=n_clusters)
    except ImportError:
        print("For a report with plots, install the 'plot' extra: pip install \".[plot]\"")
    else:
        print(f"Report: {path}")
