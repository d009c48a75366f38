"""Prototypes: a sample of the pool, PCA, k-means seeds, then greedy effective dimensionality."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from skdiverse._engine.draws import Seed, draw_seed, generator, sample_positions
from skdiverse._engine.parameters import check_count, check_number
from skdiverse._engine.pools.pool import Pool, as_pool
from skdiverse._engine.progress import verbosity
from skdiverse._engine.threads import threads
from skdiverse.curation._exclusion import kept_mask
from skdiverse.curation.stimulus_set.avoidance import Avoid, is_clear, is_distinct, under
from skdiverse.datasets import load_pool
from skdiverse.decomposition import StreamingPCA
from skdiverse.exceptions import PoolExhaustedError, RepeatedRowsWarning
from skdiverse.selection import GreedyEDSelector, KMeansSelector


class Prototypes(NamedTuple):
    """The ``rows`` of the pool in pick order, of which the first ``n_seeds`` came from k-means."""

    rows: np.ndarray
    n_seeds: int


def select_prototypes(
    pool: Any,
    n_prototypes: int,
    *,
    n_seeds: int = 0,
    sample_size: int = 10_000_000,
    n_components: int = 323,
    min_distance: float = 0,
    duplicate_distance: float = 0.01,
    candidates_per_cluster: int | None = None,
    n_clusters: int | None = None,
    trim: float = 0,
    metric: str = "euclidean",
    exclude: Any = None,
    avoid: Avoid = (),
    reference: Any = None,
    at_least: int | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Prototypes:
    """Pick rows that span the pool as broadly as possible.

    Parameters
    ----------
    pool : Pool, path or array-like of shape (n_rows, n_features)
    n_prototypes : int
        The seeds count toward it.
    n_seeds : int, default=0
        Start from a row for each of this many k-means clusters.
    sample_size : int, default=10_000_000
        Random rows to pick from.
    n_components : int, default=323
        A wider pool is first reduced to this many principal components.
    min_distance : float, default=0
        The least distance between prototypes, in the reduced space.
    duplicate_distance : float, default=0.01
        No two prototypes are this near in the original space.
    candidates_per_cluster : int, optional
        10 is the published protocol; see `~skdiverse.GreedyEDSelector`.
    n_clusters : int, optional
        The clusters of that protocol. By default, as many as there are seeds.
    trim, metric
        See `~skdiverse.GreedyEDSelector`.
    exclude : array-like of bool of shape (n_rows,), optional
        Rows that are never sampled.
    avoid : list of (embeddings, distance)
        No prototype lies within that distance of those embeddings, in the original space.
    reference : array-like of shape (n_reference, n_features), optional
        Rows that are chosen already, so that the picks go where these are thin.
    at_least : int, optional
        If the sample runs out, this many prototypes will do. By default, none may be missing.
    random_state, n_jobs, verbose
        See `~skdiverse.SubsetSelector`.

    Returns
    -------
    Prototypes

    Examples
    --------
    >>> pool = np.random.default_rng(0).normal(size=(500, 8))
    >>> prototypes = select_prototypes(pool, 20, n_seeds=5, n_components=4, random_state=0)
    >>> len(prototypes.rows), prototypes.n_seeds
    (20, 5)
    """
    space, rng = load_pool(pool).under(metric), generator(random_state)
    if check_count(n_seeds, "n_seeds", least=0) > check_count(n_prototypes, "n_prototypes"):
        raise ValueError(f"n_seeds={n_seeds} is more than n_prototypes={n_prototypes}.")
    check_number(min_distance, "min_distance")
    check_number(duplicate_distance, "duplicate_distance")
    needed = n_prototypes if at_least is None else check_count(at_least, "at_least", least=0)
    with threads(n_jobs), verbosity(verbose):
        kept = kept_mask(exclude, len(space))
        rows = sample_positions(int(kept.sum()), check_count(sample_size, "sample_size"), rng)
        if exclude is not None:
            rows = np.flatnonzero(kept)[rows]
        rows = rows[is_clear(space[rows], under(avoid, metric))]
        seeds = picks = rows[:0]
        if len(rows):
            if reference is not None:
                reference = as_pool(reference, "reference").under(metric)
            reduced, reference = _reduce(space[rows], reference, n_components, verbose)
            # PCA shortens distances, so rows that are apart there are no near-duplicates.
            spacing = max(min_distance, duplicate_distance * 1.001)
            seeds = _seeds(reduced, min(n_seeds, len(rows)), spacing, rng, verbose)
            greedy = GreedyEDSelector(
                min(n_prototypes, len(rows)) - len(seeds),
                min_distance=spacing,
                trim=trim,
                n_clusters=min(n_clusters or n_seeds, len(rows)) or "auto",
                candidates_per_cluster=candidates_per_cluster,
                random_state=draw_seed(rng),
                verbose=verbose,
            )
            picks = _as_many_as_possible(greedy, reduced, seeds, reference)
        rows = rows[np.concatenate([seeds, picks])]
        distinct = is_distinct(space[rows], duplicate_distance)
    if (found := int(distinct.sum())) < needed:
        raise PoolExhaustedError(
            f"{needed - found:,} of {needed:,} prototypes are missing: every other row is "
            f"excluded, near an image to avoid, or within min_distance={min_distance:g} or "
            f"duplicate_distance={duplicate_distance:g} of a prototype. A larger pool, smaller "
            "distances or a smaller study would supply them.",
            found,
        )
    return Prototypes(rows[distinct], int(distinct[: len(seeds)].sum()))


def _reduce(sample: Pool, reference: Any, n_components: int, verbose: bool) -> tuple[Pool, Any]:
    if check_count(n_components, "n_components") >= min(sample.shape):
        return sample, reference
    pca = StreamingPCA(n_components, verbose=verbose).fit(sample)
    if reference is not None:
        reference = pca.transform(np.asarray(reference))
    return as_pool(pca.transform(sample)), reference


def _seeds(
    reduced: Pool, count: int, spacing: float, rng: np.random.Generator, verbose: bool
) -> np.ndarray:
    if not count:
        return np.empty(0, np.intp)
    with warnings.catch_warnings(action="ignore", category=RepeatedRowsWarning):
        rows = KMeansSelector(count, random_state=draw_seed(rng), verbose=verbose).fit(reduced)
    return rows.order_[is_distinct(reduced[rows.order_], spacing)]


def _as_many_as_possible(
    greedy: GreedyEDSelector, reduced: Pool, seeds: np.ndarray, reference: Any
) -> np.ndarray:
    is_seed = np.zeros(len(reduced), bool)
    is_seed[seeds] = True
    while greedy.n_select:
        try:
            with warnings.catch_warnings(action="ignore", category=RepeatedRowsWarning):
                return greedy.fit(reduced, already_selected=is_seed, reference=reference).order_
        except PoolExhaustedError as error:
            greedy.set_params(n_select=min(error.n_possible, greedy.n_select - 1))
    return seeds[:0]
