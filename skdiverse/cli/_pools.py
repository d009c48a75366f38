"""The options of every command that opens a pool."""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from skdiverse.datasets import Pool


def add_pool_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the pool")
    group.add_argument(
        "--column", metavar="NAME", help="the array or column of rows, if there are several"
    )
    group.add_argument(
        "--id-column",
        action="append",
        metavar="NAME",
        help="a numeric CSV column that is an id or label, or 'none'; may be repeated",
    )
    group.add_argument(
        "--header",
        choices=("yes", "no"),
        help="whether a CSV file's first line holds names (default: find out)",
    )
    group.add_argument(
        "--metadata", metavar="TABLE", help="a CSV or Parquet file with a line for each row"
    )
    group.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="run on this Dask cluster, whose workers see the pool at the same path",
    )


@contextmanager
def opened_pool(path: str, args: argparse.Namespace) -> Iterator["Pool"]:
    """Open the pool as `add_pool_options` asks, and leave the cluster afterwards."""
    from skdiverse._engine.extras import require
    from skdiverse.datasets import load_pool

    pool = load_pool(
        path,
        column=args.column,
        id_column=args.id_column,
        header=args.header and args.header == "yes",
        metadata=args.metadata,
    )
    with ExitStack() as stack:
        if args.scheduler:
            client = require("distributed", extra="dask").Client
            pool = pool.on(stack.enter_context(client(args.scheduler, set_as_default=False)))
        yield pool
