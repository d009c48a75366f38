"""One offline HTML file that tells a co-author how well some sets cover a pool."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skdiverse import __version__
from skdiverse._engine.extras import require
from skdiverse._engine.files import PathLike, replacing, write_csv
from skdiverse._engine.pools.pool import as_pool
from skdiverse._engine.progress import verbosity
from skdiverse._engine.threads import threads
from skdiverse.inspection import _figures, _verdict
from skdiverse.inspection._comparison import Comparison
from skdiverse.inspection._examples import Example, Examples
from skdiverse.inspection._style import MISSED, set_color
from skdiverse.metrics import cluster_coverage
from skdiverse.metrics._clusters import Gap

_SHOWN_GAPS, _SHOWN_GAPS_OF_A_SET, _EXAMPLES = 12, 6, 5


class _Missed(NamedTuple):
    """The clusters that a set, or every set, misses. Rows are positions in the whole pool."""

    gaps: list[Gap]
    share_of_rows: float
    shown: list[Gap]


def write_report(
    subsets: Mapping[Any, Any],
    pool: Any,
    path: PathLike,
    *,
    title: str = "Coverage report",
    captions: Any = None,
    images: Any = None,
    gaps_csv: PathLike | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
    **options: Any,
) -> Any:
    """Write `compare_subsets` as one HTML file, with a map and examples of what is missed.

    The file holds everything that it shows, runs no script and loads nothing.

    Parameters
    ----------
    subsets : dict of name to subset
        Each is positions in the pool, a boolean mask over it, a fitted selector, or 2-D
        embeddings from anywhere.
    pool : array-like, sparse matrix or Pool of shape (n_samples, n_features)
        The rows to cover.
    path : str or path
        The file to write. It appears whole or not at all.
    title : str, default="Coverage report"
    captions : str or sequence of length n_samples, default=None
        Text for the example rows: a column of the pool's metadata, or an entry for each row. By
        default a column such as ``caption`` or ``text``, else the file name in ``path``.
    images : str or sequence of length n_samples, default=None
        Image files for thumbnails, likewise. By default the metadata column ``path``.
    gaps_csv : str or path, default=None
        Also list, in this file, the central rows of every cluster that no set reaches.
    n_jobs, verbose, **options
        As in `compare_subsets`: ``n_clusters``, ``min_count``, ``n_random``, ``max_rows``,
        ``concepts``, ``metric`` and ``random_state``.

    Returns
    -------
    pandas.DataFrame
        The table of `compare_subsets`, with the report's first sentence in ``attrs["headline"]``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skdiverse.datasets import make_gmm_pool
    >>> X, labels = make_gmm_pool(500, n_clusters=10, n_features=64, random_state=0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "report.html")
    ...     table = write_report({"mine": labels < 7}, X, path, n_clusters=10)
    >>> print(table.attrs["headline"])
    “mine” reaches 70.0% of the pool's clusters, fewer than random sets of its size.
    """
    require("pandas", extra="plot")
    template, examples = _template(), Examples(as_pool(pool, "pool"), captions, images)
    if gaps_csv is not None and Path(gaps_csv).resolve() == Path(path).resolve():
        raise ValueError(f"The report and the list of gaps cannot both be written to {path}.")
    with ExitStack() as stack, threads(n_jobs), verbosity(verbose):
        # Claimed first, so that a path that cannot be written fails before the long part.
        targets = [target for target in (path, gaps_csv) if target is not None]
        page, *listing = (stack.enter_context(replacing(target)) for target in targets)
        for target, draft in zip(targets, (page, *listing), strict=True):
            if Path(target).is_dir():
                raise ValueError(f"{target} is a folder. Name the file to write.")
            draft.touch()
        comparison = Comparison(subsets, pool, **options)
        content = _content(comparison, examples)
        # A file name that is no valid Unicode should not cost the whole report.
        page.write_text(template.render(title=title, **content), "utf-8", errors="replace")
        if listing:
            _write_gaps(listing[0], content["missed"].gaps, examples)
    table = comparison.table()
    table.attrs["headline"] = content["headline"]
    return table


def _template() -> Any:
    jinja2 = require("jinja2", extra="plot")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("skdiverse.inspection"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"count": "{:,}".format, "share": "{:.1%}".format, "at": "{:.1f}".format}
    return environment.get_template("report.html")


def _missed(comparison: Comparison, reached: np.ndarray, n_shown: int) -> _Missed:
    gaps = comparison.clusters._gaps(reached, _EXAMPLES)
    gaps = [gap._replace(rows=comparison.sampled[gap.rows]) for gap in gaps]
    return _Missed(gaps, sum(gap.size for gap in gaps) / len(comparison.sample), gaps[:n_shown])


def _rows_of(gaps: list[Gap]) -> np.ndarray:
    return np.array([row for gap in gaps for row in gap.rows], np.intp)


def _describe_set(comparison: Comparison, number: int, name: Any) -> dict[str, Any]:
    view, reverse = comparison.sets[name], None
    if comparison.positions[name] is None:  # the pool reaches its own rows by definition
        reverse = cluster_coverage(
            view, comparison.sample, reverse=True, random_state=comparison.rng
        )
    return {
        "name": name,
        "color": set_color(number),
        "size": len(view),
        "reverse": reverse,
        "readings": comparison.readings[name],
        "groups": {g: _verdict.judgement(comparison, name, g) for g in ("Coverage", "Diversity")},
        "missed": _missed(comparison, comparison.reached[name], _SHOWN_GAPS_OF_A_SET),
    }


def _content(comparison: Comparison, examples: Examples) -> dict[str, Any]:
    sets = [_describe_set(comparison, *pair) for pair in enumerate(comparison.sets)]
    missed = _missed(comparison, np.any(list(comparison.reached.values()), axis=0), _SHOWN_GAPS)
    shown = missed.shown + [gap for each in sets for gap in each["missed"].shown]
    pictured = np.unique(_rows_of(shown))
    centres = {
        cluster: int(comparison.sampled[rows[0]])
        for cluster, rows in enumerate(comparison.clusters.central_rows_)
        if len(rows)
    }
    described = examples.describe(np.union1d(pictured, list(centres.values())))
    return {
        "comparison": comparison,
        "headline": _verdict.headline(comparison),
        "sets": sets,
        "strips": {
            m.key: _figures.strips([each["readings"][m.key] for each in sets])
            for m in comparison.measures
        },
        "map": _figures.cluster_map(comparison),
        "spectra": _figures.spectra(comparison),
        "missed": missed,
        "centres": centres,
        "examples": {example.row: example for example in described},
        "pictures": examples.pictures(pictured),
        "missed_color": MISSED,
        "version": __version__,
    }


def _write_gaps(path: Path, gaps: list[Gap], examples: Examples) -> None:
    columns: dict[str, list[Any]] = {
        "gap": [number for number, gap in enumerate(gaps, 1) for _ in gap.rows],
        "cluster_size": [gap.size for gap in gaps for _ in gap.rows],
    }
    described = examples.describe(_rows_of(gaps))
    for i, field in enumerate(Example._fields):
        columns[field] = [example[i] for example in described]
    write_csv(path, columns)
