"""``skdiverse report``: how well sets cover a pool, as one HTML file."""

import argparse
from pathlib import Path
from typing import Any

from skdiverse.cli._options import add_jobs, add_progress, add_seed, check_outputs, shows_progress
from skdiverse.cli._pools import add_pool_options, opened_pool


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("pool", help="the rows to cover: a file, or a folder of shards")
    picks = add("picks", nargs="+", default=[], help="files as 'skdiverse select' writes them")
    picks.required = False  # nargs="*" would refuse picks that come after an option
    add(
        "--set",
        action="append",
        default=[],
        type=_named_path,
        metavar="NAME=EMBEDDINGS",
        help="a set from outside the pool; may be repeated",
    )
    add("-o", "--output", default="report.html", metavar="FILE", help="default: report.html")
    add("--gaps", metavar="CSV", help="also list the central rows of every missed cluster")
    add("--title", default="Coverage report", help="the line above the verdict")
    add("--captions", metavar="COLUMN", help="the metadata column that describes a row")
    add("--images", metavar="COLUMN", help="the metadata column of image files (default: path)")
    add("--n-clusters", type=int, metavar="N", help="default: 1,000, or a tenth of a small pool")
    add("--min-count", type=int, default=1, metavar="N", help="rows that reach a cluster (1)")
    add("--n-random", type=int, default=199, metavar="N", help="random sets to compare with (199)")
    add("--max-rows", type=int, default=10_000, metavar="N", help="pool rows to measure (10,000)")
    add("--metric", choices=("euclidean", "cosine"), default="euclidean", help="default: euclidean")
    add_seed(parser)
    add_jobs(parser)
    add_progress(parser)
    add_pool_options(parser)


def _named_path(text: str) -> tuple[str, str]:
    name, _, path = text.partition("=")
    if not name or not path:
        raise argparse.ArgumentTypeError(f"expected NAME=FILE, such as nsd=nsd.npy, not {text!r}")
    return name, str(Path(path).expanduser())  # a shell leaves "~" alone after "="


def _read_sets(args: argparse.Namespace, n_rows: int) -> dict[str, Any]:
    from skdiverse._engine.formats.picks import read_picks

    names = [Path(path).stem for path in args.picks]
    if len(set(names)) < len(names):
        names = args.picks
    names = [*names, *(name for name, _ in args.set)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"Two sets are called {twice[0]!r}.")
    sets: list[Any] = [read_picks(path, n_rows) for path in args.picks]
    return dict(zip(names, sets + [_open_set(path, args) for _, path in args.set], strict=True))


def _open_set(path: str, args: argparse.Namespace) -> Any:
    """A set that cannot be read as it is gets the options that the pool is read with."""
    from skdiverse.datasets import load_pool

    try:
        return load_pool(path)
    except ValueError:
        header = args.header and args.header == "yes"
        return load_pool(path, column=args.column, id_column=args.id_column, header=header)


def run(args: argparse.Namespace) -> None:
    if not args.picks and not args.set:
        raise ValueError("Nothing to report on: give a file of picks, or --set NAME=EMBEDDINGS.")
    inputs = [args.pool, args.metadata, *args.picks, *(path for _, path in args.set)]
    check_outputs([args.output, args.gaps], inputs)
    from skdiverse.inspection import write_report

    with opened_pool(args.pool, args) as pool:
        table = write_report(
            _read_sets(args, len(pool)),
            pool,
            args.output,
            title=args.title,
            captions=args.captions,
            images=args.images,
            gaps_csv=args.gaps,
            n_clusters="auto" if args.n_clusters is None else args.n_clusters,
            min_count=args.min_count,
            n_random=args.n_random,
            max_rows=args.max_rows,
            metric=args.metric,
            random_state=args.seed,
            n_jobs=args.jobs,
            verbose=shows_progress(args),
        )
    print(table.attrs["headline"])
    print(f"Wrote {args.output}" + (f" and {args.gaps}" if args.gaps else ""))
