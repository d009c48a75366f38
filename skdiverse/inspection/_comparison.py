"""Every metric for several sets and for random sets of their sizes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skdiverse._engine.distances.nearest import nearest
from skdiverse._engine.draws import Seed, sample_positions
from skdiverse._engine.extras import require
from skdiverse._engine.parameters import check_count
from skdiverse._engine.pools.pool import Pool, view_of
from skdiverse._engine.progress import verbosity
from skdiverse._engine.threads import threads
from skdiverse.inspection._measures import MEASURES, ROUNDING, Measure, Reading, judge
from skdiverse.inspection._probes import Sets
from skdiverse.inspection._yardstick import Values, Yardstick, if_defined
from skdiverse.metrics import ClusterCoverage, ConceptShift, coverage_radius
from skdiverse.metrics._inputs import own_generator, positions_of, views_of

_CLUSTERED_ROWS = 200_000
_REMOTE_ROWS = 256


def named_views(subsets: Any, pool: Any, metric: str) -> tuple[dict[Any, Pool], Pool]:
    """The checked rows of each set in a ``{name: subset}`` argument, and of the pool."""
    if not isinstance(subsets, Mapping) or not subsets:
        raise ValueError('subsets must be a dict of one or more sets, such as {"mine": positions}.')
    sets, pool = views_of(((f"set {name!r}", s) for name, s in subsets.items()), pool, metric)
    return dict(zip(subsets, sets, strict=True)), pool


class Comparison:
    """What `compare_subsets` measures, kept whole for the report. Takes the same options."""

    def __init__(
        self,
        subsets: Mapping[Any, Any],
        pool: Any,
        *,
        n_clusters: int | str = "auto",
        min_count: int = 1,
        n_random: int = 199,
        max_rows: int | None = 10_000,
        concepts: ConceptShift | None = None,
        metric: str = "euclidean",
        random_state: Seed = 0,
    ) -> None:
        self.n_random, self.metric = check_count(n_random, "n_random", 3), metric
        #: That of ``n_random + 1`` random sets, a given one has the lowest or the highest value.
        self.chance = 2 / (n_random + 1)
        if max_rows is not None:
            check_count(max_rows, "max_rows", 2)
        if concepts is not None:
            check_is_fitted(concepts)
        self.sets, self.pool = named_views(subsets, pool, metric)
        self.positions = {name: positions_of(s, len(self.pool)) for name, s in subsets.items()}
        if concepts is not None and concepts.n_samples_ != len(self.pool):
            raise ValueError(
                f"concepts was fitted on {concepts.n_samples_} rows, but the pool has "
                f"{len(self.pool)}."
            )
        n_rows = len(self.pool)
        self.n_probed = min(max_rows or n_rows, n_rows)
        sampling, drawing, self.rng = own_generator(own_generator(random_state)).spawn(3)
        self.sampled = sample_positions(n_rows, max(self.n_probed, _CLUSTERED_ROWS), sampling)
        self.sample = view_of(self.pool, self.sampled)
        self.clusters = ClusterCoverage(n_clusters, min_count=min_count, random_state=random_state)
        self.clusters.fit(self.sample)
        probed = sampling.choice(self.sampled, self.n_probed, replace=False)
        yardstick = Yardstick(self.pool, self.sample, self.clusters, probed, sampling)
        own, by_size = self._measure(yardstick, concepts, drawing)

        for name, view in self.sets.items():
            if self.n_probed < len(self.sample) and len(view) in by_size:
                self._settle_radii(own[name], by_size[len(view)])
        self.reached = {name: own[name]["reached"] for name in self.sets}
        self.measures = [m for m in MEASURES if m.key in next(iter(own.values()))]
        self._notes: dict[Any, str] = {}
        self.readings = {
            name: {m.key: self._judge(name, m, own[name], by_size) for m in self.measures}
            for name in self.sets
        }

    @property
    def notes(self) -> list[str]:
        """Why values are missing."""
        return list(self._notes.values())

    def _measure(
        self, yardstick: Yardstick, concepts: ConceptShift | None, rng: np.random.Generator
    ) -> tuple[dict[Any, Values], dict[int, list[Values]]]:
        """The user's sets by name, and random sets by size."""
        sizes = sorted({len(view) for view in self.sets.values() if len(view) <= len(self.pool)})
        # The smaller sets are the starts of the largest, so that there are few rows to read.
        orders = [rng.choice(len(self.pool), size, False) for size in sizes[-1:] * self.n_random]
        inside = {name: rows for name, rows in self.positions.items() if rows is not None}
        positions = [*inside.values(), *(order[:size] for size in sizes for order in orders)]
        remote = self._remote_rows() if self.n_probed < len(self.sample) else None
        found = yardstick.measure(Sets.among(self.pool, positions), remote) if positions else []
        for values, rows in zip(found, positions, strict=True):
            values |= _concept_shift(concepts, rows) | {"positions": rows}
        own = dict(zip(inside, found, strict=False))
        for name, view in self.sets.items():
            if name not in inside:
                (values,) = yardstick.measure(Sets(view, [np.arange(len(view))]), remote)
                own[name] = values | _concept_shift(concepts, None)
        starts = range(len(inside), len(found), self.n_random)
        return own, {n: found[i : i + self.n_random] for n, i in zip(sizes, starts, strict=True)}

    def _remote_rows(self) -> Pool:
        """The rows that lie farthest from each set. Probes would miss them, and so its radius."""
        squared = (nearest(self.sample, view.read())[1] for view in self.sets.values())
        farthest = [np.argsort(each)[-_REMOTE_ROWS:] for each in squared]
        return self.sample[np.unique(np.concatenate(farthest))]

    def _settle_radii(self, own: Values, peers: list[Values]) -> None:
        """Random sets' own remote rows are unknown, so their radii may be too low.

        Measure them in full until one is as large as this set's, unless the probes show none is.
        """
        largest = {
            key: max(peer[key] for peer in peers) for key in ("probed_radius", "coverage_radius")
        }
        if all(own[key] > largest[key] for key in largest):
            return
        for peer in sorted(peers, key=lambda peer: -peer["coverage_radius"]):
            if largest["coverage_radius"] >= own["coverage_radius"] * (1 - ROUNDING):
                break
            peer["coverage_radius"] = coverage_radius(self.pool[peer["positions"]], self.sample)
            largest["coverage_radius"] = max(largest["coverage_radius"], peer["coverage_radius"])

    def _judge(
        self, name: Any, measure: Measure, own: Values, by_size: dict[int, list[Values]]
    ) -> Reading:
        if not (peers := by_size.get(len(self.sets[name]), [])):
            self._notes[name] = f"{name} is larger than the pool, so no random set matches it."
        value, *draws = (self._number(measure, values[measure.key]) for values in (own, *peers))
        if measure.key == "mean_nearest_distance" and self.positions[name] is None:
            # Random sets lie at no distance from their own rows. Allow them only as much of that
            # start as this set has.
            draws = [
                draw * (1 - own["copied"]) / (1 - peer["copied"] or 1)
                for draw, peer in zip(draws, peers, strict=True)
            ]
        return judge(measure, value, np.array(draws))

    def _number(self, measure: Measure, value: float | ValueError) -> float:
        if isinstance(value, ValueError):
            self._notes.setdefault(measure, f"{measure.label} is undefined for some sets. {value}")
            return np.nan
        return float(value)

    def table(self) -> Any:
        pandas = require("pandas", extra="plot")
        lines = [
            (name, key, len(self.sets[name]), *reading)
            for name, readings in self.readings.items()
            for key, reading in readings.items()
        ]
        table = pandas.DataFrame(lines, columns=["subset", "metric", "n_rows", *Reading._fields])
        table = table.set_index(["subset", "metric"])
        table.attrs = {
            "chance": self.chance,
            "pool_rows_clustered": len(self.sample),
            "pool_rows_measured": self.n_probed,
            "notes": self.notes,
        }
        return table


def _concept_shift(concepts: ConceptShift | None, positions: np.ndarray | None) -> Values:
    if concepts is None:
        return {}
    found: Any = ValueError("Sets from outside the pool have no keywords.")
    if positions is not None:
        found = if_defined(concepts.divergence, positions)
    pool, language = (found, found) if isinstance(found, ValueError) else found
    return {"concept_divergence_pool": pool, "concept_divergence_language": language}


def compare_subsets(
    subsets: Mapping[Any, Any],
    pool: Any,
    *,
    n_clusters: int | str = "auto",
    min_count: int = 1,
    n_random: int = 199,
    max_rows: int | None = 10_000,
    concepts: ConceptShift | None = None,
    metric: str = "euclidean",
    random_state: Seed = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Any:
    """Every metric of each set, beside the range of random sets of the same size.

    A set gets a verdict only if it lies beyond every one of the random sets.

    Parameters
    ----------
    subsets : dict of name to subset
        Each is positions in the pool, a boolean mask over it, a fitted selector, or 2-D
        embeddings from anywhere.
    pool : array-like, sparse matrix or Pool of shape (n_samples, n_features)
        The rows to cover.
    n_clusters, min_count
        As in `skdiverse.metrics.ClusterCoverage`.
    n_random : int, default=199
        Random sets to draw for each size; the time follows it. Whatever the pool, a random set
        gets a given metric's verdict at most ``2 / (n_random + 1)`` of the time: 1% by default.
    max_rows : int or None, default=10_000
        Of a larger pool, this many random rows are measured, the same for every set. None
        measures every row. The clusters and each set's coverage radius come from 200,000 rows,
        or from ``max_rows`` if that is more.
    concepts : ConceptShift, default=None
        Fitted on the pool's keywords. Adds each set's concept divergences.
    metric : {"euclidean", "cosine"}, default="euclidean"
        ``"cosine"`` scales the rows to unit length first.
    random_state : int, RandomState or None, default=0
        Seeds the clustering and the random sets.
    n_jobs : int or None, default=None
        Threads to use. None follows the BLAS thread limit.
    verbose : bool, default=False
        Whether to show progress bars.

    Returns
    -------
    pandas.DataFrame
        A line for each ``(subset, metric)``, with ``n_rows``, ``value``, ``random_low``,
        ``random_high`` and ``verdict``. The range is that of the random sets. The verdict is
        "better", "worse" or "as random"; for likeness to the pool, "closer" or "farther". Where
        it is "n/a", ``attrs["notes"]`` says why.

    Examples
    --------
    >>> import numpy as np
    >>> from skdiverse import KCenterSelector
    >>> from skdiverse.datasets import make_gmm_pool
    >>> X, labels = make_gmm_pool(1000, n_clusters=40, n_features=64, random_state=0)
    >>> spread, narrow = KCenterSelector(40, random_state=0).fit(X), np.argsort(labels)[:40]
    >>> table = compare_subsets({"spread": spread, "narrow": narrow}, X, n_clusters=40)
    >>> table.xs("cluster_coverage", level="metric")["verdict"].to_dict()
    {'spread': 'better', 'narrow': 'worse'}
    """
    require("pandas", extra="plot")  # before the long part
    with threads(n_jobs), verbosity(verbose):
        return Comparison(
            subsets,
            pool,
            n_clusters=n_clusters,
            min_count=min_count,
            n_random=n_random,
            max_rows=max_rows,
            concepts=concepts,
            metric=metric,
            random_state=random_state,
        ).table()
