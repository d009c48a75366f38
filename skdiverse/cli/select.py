"""``skdiverse select``: a pool to a file of picks."""

import argparse
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skdiverse.cli._options import add_jobs, add_progress, add_seed, check_outputs, shows_progress
from skdiverse.cli._pools import add_pool_options, opened_pool

if TYPE_CHECKING:
    import numpy as np

    from skdiverse.datasets import Pool
    from skdiverse.selection import SubsetSelector

_MASKS = {
    "include": "rows that come first, and count toward -n",
    "exclude": "rows to ignore",
    "already_selected": "rows that steer the picks, but are not written or counted",
}
_TUNING = ("min_distance", "trim", "init", "n_clusters", "batch_size", "n_bins", "allocation")


def _count_or_share(text: str) -> int | float:
    """An argument such as 6000, or 0.05."""
    try:
        number = int(text) if text.isdigit() else float(text)
    except ValueError:
        number = 0
    if number <= 0 or (isinstance(number, float) and not number <= 1):
        raise argparse.ArgumentTypeError(f"{text!r} is not a count (6000) or a share (0.05)")
    return number


def _bins(text: str) -> int | None:
    if text.lower() != "none" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a count (3) or 'none'")
    return None if text.lower() == "none" else int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("pool", help=".npy, .npz, HDF5, Zarr, Parquet, CSV, or a folder or pattern of shards")
    add("-n", "--n-select", type=_count_or_share, metavar="N", help="a count, or a share (0.05)")
    add("-o", "--output", type=Path, required=True, help="a CSV file: rank, row, then metadata")
    add(
        "--method",
        help="random, stratified, k-means, k-center, greedy-ed or margin (default: k-center; "
        "margin with --responses, and stratified with --strata)",
    )
    add("--metric", choices=("euclidean", "cosine"), default="euclidean")
    add_seed(parser)
    add("--strata", metavar="COLUMN", help="give each value of this metadata column a quota")
    add("--responses", metavar="FILE", help="for margin: a line per row, empty if not measured")
    add("--copy-images", type=Path, metavar="FOLDER", help="copy the chosen images there")
    add_jobs(parser)
    add_progress(parser, quiet="print only warnings and errors")

    add = parser.add_argument_group("earlier picks (each may be repeated)").add_argument
    for name, meaning in _MASKS.items():
        add(_flag(name), action="append", default=[], type=Path, metavar="PICKS", help=meaning)
    add("--reference", action="append", default=[], metavar="POOL", help="outside rows that steer")

    # Left unset unless given, so that each method keeps its own defaults.
    add = parser.add_argument_group("tuning", argument_default=argparse.SUPPRESS).add_argument
    add("--min-distance", type=float, metavar="D", help="k-center, greedy-ed: least gap of picks")
    add("--trim", type=float, metavar="SHARE", help="k-center, greedy-ed: bar isolated rows")
    add("--init", choices=("random", "k-means"), help="greedy-ed: the first picks")
    add("--n-clusters", type=int, metavar="K", help="stratified, greedy-ed, margin: clusters")
    add("--batch-size", type=int, metavar="N", help="margin: picks between two model fits")
    add("--n-bins", type=_bins, metavar="N", help="margin: bins, or 'none' for class labels")
    add("--allocation", choices=("equal", "proportional"), help="the quotas of strata")
    add_pool_options(parser)


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from skdiverse._engine.formats.picks import read_picks, write_picks

    _check_output(args)
    method = args.method or (
        "margin" if args.responses else "stratified" if args.strata else "k-center"
    )
    selector = _selector(method, args)
    with opened_pool(args.pool, args) as pool:
        if args.copy_images:
            _check_images(pool, args.copy_images)
        listed = {
            name: np.concatenate([read_picks(path, len(pool), distinct=False) for path in paths])
            for name in _MASKS
            if (paths := getattr(args, name))
        }
        given: dict[str, Any] = {name: _mask(rows, len(pool)) for name, rows in listed.items()}
        if args.strata:
            given["strata"] = pool.read_metadata([args.strata])[args.strata]
        if args.reference:
            given["reference"] = _reference(args.reference, pool, args.metric)
        responses = _responses(args.responses, len(pool)) if args.responses else None
        start = time.perf_counter()
        order = selector.fit(pool.under(args.metric), responses, **given).order_
        seconds = time.perf_counter() - start
        included = list(dict.fromkeys(listed.get("include", [])))
        order[: len(included)] = included  # so that an extended selection keeps its ranks
        write_picks(args.output, pool, order)
        lines = [
            f"Picked {len(order):,} of {len(pool):,} rows by {method} in {seconds:.1f} s: "
            f"{args.output}"
        ]
        if args.copy_images:
            from skdiverse.curation import copy_images

            copy_images(pool, order, args.copy_images)
            lines.append(f"Copied their images to {args.copy_images}")
    if not args.quiet:
        print(*lines, sep="\n")


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _selector(method: str, args: argparse.Namespace) -> "SubsetSelector":
    from sklearn.utils import get_tags

    from skdiverse.selection import STRATEGIES, StratifiedSelector

    if method not in STRATEGIES:
        raise ValueError(f"--method must be one of {', '.join(STRATEGIES)}, not {method!r}.")
    selector = strategy = STRATEGIES[method]()
    if args.strata and method != "stratified":
        selector = StratifiedSelector(within=strategy)
    for name in filter(vars(args).__contains__, _TUNING):
        owner = selector if name == "allocation" else strategy
        if name not in owner.get_params():
            raise ValueError(f"{_flag(name)} does not apply to --method {method}.")
        owner.set_params(**{name: getattr(args, name)})
    if get_tags(strategy).target_tags.required != bool(args.responses):
        verb = "does not use" if args.responses else "needs"
        raise ValueError(f"--method {method} {verb} --responses.")
    stops_itself = method == "k-center" and "min_distance" in args and not args.strata
    if args.n_select is None and not stops_itself:
        raise ValueError("Say how many rows to pick, as in -n 6000.")
    return selector.set_params(
        n_select=args.n_select,
        random_state=args.seed,
        n_jobs=args.jobs,
        verbose=shows_progress(args),
    )


def _check_output(args: argparse.Namespace) -> None:
    if args.output.is_dir() or args.output.suffix.lower() not in (".csv", ".txt", ""):
        raise ValueError(f"Picks are written as a CSV file, so {args.output} will not do for -o.")
    picks = [path for name in _MASKS for path in getattr(args, name)]
    check_outputs(
        [args.output], [args.pool, args.responses, args.metadata, *args.reference, *picks]
    )


def _check_images(pool: "Pool", folder: Path) -> None:
    from skdiverse.curation.image_files import check_has_paths

    check_has_paths(pool)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValueError(f"--copy-images needs a new or empty folder, which {folder} is not.")


def _mask(rows: "np.ndarray", n_rows: int) -> "np.ndarray":
    import numpy as np

    mask = np.zeros(n_rows, bool)
    mask[rows] = True
    return mask


def _reference(paths: list[str], pool: "Pool", metric: str) -> Any:
    from skdiverse._engine.pools.identity import check_finite
    from skdiverse._engine.pools.space import check_same_space
    from skdiverse._engine.rows import like, stack
    from skdiverse.datasets import load_pool

    parts = []
    for path in paths:
        part = load_pool(path).under(metric)
        check_same_space(part.attrs, part.shape[1], path, pool)
        check_finite(part, path)
        parts.append(like(part.read(), pool.empty))
    return stack(parts)


def _responses(path: str, n_rows: int) -> Any:
    from skdiverse.datasets._load import load_responses

    try:
        responses = load_responses(path, n_rows)
    except ValueError as error:
        # The reader's advice on options is about the pool, so only its finding is passed on.
        finding = str(error).split(". ")[0].removesuffix(".")
        raise ValueError(
            f"Cannot read --responses {path}: {finding}. It must hold one array or table, with a "
            "line for each row, whose numbers are all responses: empty or NaN if not measured."
        ) from error
    if responses.shape[:1] != (n_rows,):
        raise ValueError(
            f"--responses {path} has shape {responses.shape}, but the pool has {n_rows} rows. "
            "It needs a line for each, measured or not."
        )
    return responses
