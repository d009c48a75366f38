"""Every metric for several sets and for random sets of their sizes, from shared passes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skdiverse._engine.draws import Seed, sample_positions
from skdiverse._engine.extras import require
from skdiverse._engine.parameters import check_count
from skdiverse._engine.pools.identity import fingerprints
from skdiverse._engine.pools.pool import Pool, as_pool
from skdiverse._engine.progress import progress, verbosity
from skdiverse._engine.rows import batches, like
from skdiverse._engine.threads import threads
from skdiverse.inspection._measures import MEASURES, Reading, judge
from skdiverse.metrics import (
    ClusterCoverage,
    ConceptShift,
    SubspaceCoverage,
    effective_dimensionality,
    vendi_score,
)
from skdiverse.metrics._distances import nearest_summaries
from skdiverse.metrics._inputs import own_generator, positions_of, views_of
from skdiverse.metrics._mmd import Discrepancy
from skdiverse.metrics._spectrum import has_axes, leading_axes
from skdiverse.metrics._subspace import Subspace, shares_within, too_few_columns

_HELD_VALUES = 2**26  # of sets' rows in memory during one pass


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
        n_random: int = 10,
        max_rows: int | None = 200_000,
        concepts: ConceptShift | None = None,
        metric: str = "euclidean",
        random_state: Seed = 0,
    ) -> None:
        self.n_random, self.metric = check_count(n_random, "n_random", 3), metric
        if max_rows is not None:
            check_count(max_rows, "max_rows")
        if concepts is not None:
            check_is_fitted(concepts)
        self.sets, self.pool = named_views(subsets, pool, metric)
        self.positions = {name: positions_of(s, len(self.pool)) for name, s in subsets.items()}
        if concepts is not None and concepts.n_samples_ != len(self.pool):
            raise ValueError(
                f"concepts was fitted on {concepts.n_samples_} rows, but the pool has "
                f"{len(self.pool)}."
            )
        limit = max_rows or len(self.pool)
        sampling, drawing, self.rng = own_generator(own_generator(random_state)).spawn(3)
        self.sampled = sample_positions(len(self.pool), limit, sampling)
        self.sample = self.pool if limit >= len(self.pool) else self.pool[self.sampled]
        self.clusters = ClusterCoverage(n_clusters, min_count=min_count, random_state=random_state)
        self.clusters.fit(self.sample)
        self.notes: list[str] = []  #: why values are missing, or need care

        sizes = sorted({len(view) for view in self.sets.values() if len(view) <= len(self.pool)})
        # One order of random rows serves every size, so that distances are taken only once.
        orders = [drawing.choice(len(self.pool), size, False) for size in sizes[-1:] * n_random]
        drawn = [np.sort(order[:size]) for order in orders for size in sizes]
        views = [*self.sets.values(), *(self.pool[positions] for positions in drawn)]
        chains = [[view] for view in self.sets.values()]
        chains += [[self.pool[np.sort(p)] for p in np.split(o, sizes[:-1])] for o in orders]

        reached = [self.clusters.reached(view) for view in views]
        self.reached = dict(zip(self.sets, reached, strict=False))
        values = {
            "cluster_coverage": np.mean(reached, axis=1),
            "subspace_coverage": self._subspace_coverage(views),
            **self._distances(chains),
            **self._one_by_one(views),
        }
        if concepts is not None:
            values |= self._concept_shift(concepts, [*self.positions.values(), *drawn])
        self.measures = [measure for measure in MEASURES if measure.key in values]
        self.readings = self._judge(values, np.array([len(view) for view in views]))

    def _judge(
        self, values: dict[str, np.ndarray], sizes: np.ndarray
    ) -> dict[Any, dict[str, Reading]]:
        """The user's sets come first in ``values``, and random ones after them."""
        is_random = np.arange(len(sizes)) >= len(self.sets)
        readings = {}
        for i, name in enumerate(self.sets):
            peers = is_random & (sizes == sizes[i])
            if not peers.any():
                self.notes.append(f"{name} is larger than the pool, so no random set matches it.")
            draws = {key: found[peers] for key, found in values.items()}
            if self.positions[name] is None and sizes[i] < len(self.pool):
                # Random sets lie at no distance from their own rows. Allow them only as much
                # of that start as this set has.
                own_share = self._share_copied_by(self.sets[name])
                draws["mean_nearest_distance"] *= (1 - own_share) / (1 - sizes[i] / len(self.pool))
            readings[name] = {
                m.key: judge(m, float(values[m.key][i]), draws[m.key]) for m in self.measures
            }
        return readings

    def _share_copied_by(self, view: Pool) -> float:
        """The share of the pool's rows that a set of embeddings holds."""
        rows = like(view.read(), self.pool.empty).astype(self.pool.empty.dtype)
        copies = np.isin(fingerprints(as_pool(rows)), fingerprints(self.sample))
        return copies.sum() / len(self.sample)

    def _subspace_coverage(self, views: Sequence[Pool]) -> np.ndarray:
        fault = "There are too many columns for subspace coverage."
        if all(map(has_axes, [self.sample, *views])):
            test = SubspaceCoverage().fit(self.sample)
            fault = too_few_columns(test.n_components_, self.pool.shape[1])
        if fault:
            self.notes.append(fault)
            return np.full(len(views), np.nan)
        shares = []
        per_pass = _HELD_VALUES // (max(test.n_components_, 1) * self.pool.shape[1])
        for cut in batches(len(views), max(per_pass, 1)):
            axes = (leading_axes(view, test.n_components_, "A set") for view in views[cut])
            subspaces = [Subspace.of(each, test.n_components_) for each in axes]
            shares.append(shares_within(self.sample, subspaces, test.threshold_))
        return np.concatenate(shares)

    def _distances(self, chains: list[list[Pool]]) -> dict[str, np.ndarray]:
        largest = max(sum(map(len, chain)) for chain in chains) * self.pool.values_per_row
        summaries = []
        with progress(len(chains), "Distances", unit="set") as advance:
            for cut in batches(len(chains), max(_HELD_VALUES // largest, 1)):
                rows = [[view.read() for view in chain] for chain in chains[cut]]
                summaries.append(nearest_summaries(self.sample, rows))
                advance(len(rows))
        means, radii = np.vstack(summaries).T
        return {"mean_nearest_distance": means, "coverage_radius": radii}

    def _one_by_one(self, views: Sequence[Pool]) -> dict[str, np.ndarray]:
        """The metrics that need no pass over the pool."""
        discrepancy, lines = Discrepancy(self.pool, own_generator(self.clusters.random_state)), []
        with progress(len(views), "Diversity", unit="set") as advance:
            for view in views:
                vendi = self._if_defined("The Vendi score", vendi_score, view, np.nan)
                lines.append((effective_dimensionality(view), vendi, discrepancy.of(view)))
                advance(1)
        keys = "effective_dimensionality", "vendi_score", "mmd"
        return dict(zip(keys, np.transpose(lines), strict=True))

    def _concept_shift(
        self, concepts: ConceptShift, sets: Sequence[np.ndarray | None]
    ) -> dict[str, np.ndarray]:
        missing = np.nan, np.nan
        if any(positions is None for positions in sets):
            self.notes.append("Sets from outside the pool have no keywords, so no concept shift.")
        lines = [
            missing
            if positions is None
            else self._if_defined("Concept shift", concepts.divergence, positions, missing)
            for positions in sets
        ]
        keys = "concept_divergence_pool", "concept_divergence_language"
        return dict(zip(keys, np.transpose(lines), strict=True))

    def _if_defined(
        self, name: str, function: Callable[[Any], Any], rows: Any, missing: Any
    ) -> Any:
        """One metric that is undefined for these rows should not cost the user all the others."""
        try:
            return function(rows)
        except ValueError as error:
            if not any(note.startswith(name) for note in self.notes):
                self.notes.append(f"{name} is undefined for some sets. {error}")
            return missing

    def table(self) -> Any:
        pandas = require("pandas", extra="plot")
        lines = [
            (name, key, len(self.sets[name]), *reading)
            for name, readings in self.readings.items()
            for key, reading in readings.items()
        ]
        table = pandas.DataFrame(lines, columns=["subset", "metric", "n_rows", *Reading._fields])
        table = table.set_index(["subset", "metric"])
        table.attrs = {"pool_rows_measured": len(self.sample), "notes": self.notes}
        return table


def compare_subsets(
    subsets: Mapping[Any, Any],
    pool: Any,
    *,
    n_clusters: int | str = "auto",
    min_count: int = 1,
    n_random: int = 10,
    max_rows: int | None = 200_000,
    concepts: ConceptShift | None = None,
    metric: str = "euclidean",
    random_state: Seed = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Any:
    """Every metric of each set, beside the range of random sets of the same size.

    All sets share one clustering, one calibration and the passes over the pool.

    Parameters
    ----------
    subsets : dict of name to subset
        Each is positions in the pool, a boolean mask over it, a fitted selector, or 2-D
        embeddings from anywhere.
    pool : array-like, sparse matrix or Pool of shape (n_samples, n_features)
        The rows to cover.
    n_clusters, min_count
        As in `skdiverse.metrics.ClusterCoverage`.
    n_random : int, default=10
        Random sets to draw for each size. Most of the time goes into measuring them.
    max_rows : int or None, default=200_000
        Of a larger pool, this many random rows are measured, the same for every set. The
        coverage radius is then that of the sample. None measures every row.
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
        ``random_high`` and ``verdict``. The range is a 99% prediction interval for a random set.
        The verdict is "better", "worse" or "as random"; for likeness to the pool, "closer" or
        "farther". Where it is "n/a", ``attrs["notes"]`` says why.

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
