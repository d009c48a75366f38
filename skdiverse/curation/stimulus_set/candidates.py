"""Candidate pools: each prototype's nearest neighbours, with no image or copy in two pools."""

from typing import Any, NamedTuple

import numpy as np

from skdiverse._engine.draws import Seed
from skdiverse._engine.files import PathLike
from skdiverse._engine.jit import kernel
from skdiverse._engine.parameters import check_count, check_number
from skdiverse._engine.pools.pool import Pool
from skdiverse._engine.progress import verbosity
from skdiverse._engine.threads import threads
from skdiverse.curation._exclusion import kept_mask
from skdiverse.curation.stimulus_set.avoidance import Avoid, is_distinct, under
from skdiverse.datasets import load_pool
from skdiverse.neighbors import NeighborSearch


class CandidatePools(NamedTuple):
    """Rows of the pool, a line for each prototype, nearest first. Short lines end in -1.

    Attributes
    ----------
    candidates : ndarray of shape (n_prototypes, n_candidates)
        The prototype, then its other candidates.
    reserve : ndarray of shape (n_prototypes, n_neighbors)
        Its neighbours that are no pool's candidates. They are checked for copies when drawn.
    """

    candidates: np.ndarray
    reserve: np.ndarray


def candidate_pools(
    pool: Any,
    prototypes: Any,
    *,
    n_candidates: int = 25,
    n_neighbors: int = 200,
    at_least: int = 1,
    duplicate_distance: float = 0.01,
    metric: str = "euclidean",
    exclude: Any = None,
    avoid: Avoid = (),
    algorithm: str = "exact",
    n_trees: int = 50,
    index_path: PathLike | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> CandidatePools:
    """Find similar images for each prototype, in the whole pool and its original space.

    Pools take turns to take their nearest free neighbour. So where they overlap, each image is
    still reviewed once, and can be used once.

    Parameters
    ----------
    pool : Pool, path or array-like of shape (n_rows, n_features)
    prototypes : array-like of shape (n_prototypes,)
        Rows of the pool, as `select_prototypes` gives them.
    n_candidates : int, default=25
        Images to review for each prototype, itself among them.
    n_neighbors : int, default=200
    at_least : int, default=1
        In a small pool, a prototype left with fewer candidates searches beyond its neighbours.
    duplicate_distance : float, default=0.01
        No two candidates are this near each other, whichever pools they are in.
    metric : {"euclidean", "cosine"}, default="euclidean"
    exclude : array-like of bool of shape (n_rows,), optional
        Rows that are never neighbours.
    avoid : list of (embeddings, distance)
        No candidate lies within that distance of those embeddings.
    algorithm, n_trees, index_path, random_state, n_jobs, verbose
        See `~skdiverse.neighbors.NeighborSearch`.

    Returns
    -------
    CandidatePools

    Examples
    --------
    >>> pool = [[0.0], [0.001], [1.0], [2.2], [3.0], [9.0]]
    >>> candidate_pools(pool, [0, 4], n_candidates=2, n_neighbors=4).candidates
    array([[0, 2],
           [4, 3]])
    """
    space, prototypes = load_pool(pool).under(metric), np.asarray(prototypes, np.intp)
    allowed = kept_mask(exclude, len(space))
    check_number(duplicate_distance, "duplicate_distance")
    check_count(at_least, "at_least", least=0)
    check_count(n_neighbors, "n_neighbors", least=check_count(n_candidates, "n_candidates"))
    search = NeighborSearch(
        algorithm=algorithm,
        n_trees=n_trees,
        index_path=index_path,
        random_state=random_state,
        verbose=verbose,
    )
    with threads(n_jobs), verbosity(verbose):
        avoid = under(avoid, metric)
        if not (distinct := is_distinct(space[prototypes], duplicate_distance, avoid)).all():
            raise ValueError(
                f"The prototype in row {prototypes[distinct.argmin()]} is a near-duplicate of an "
                "earlier one, or of an image to avoid."
            )
        lists = _neighbors(search, space, prototypes, n_neighbors, allowed)
        wanted = np.full(len(prototypes), n_candidates - 1)
        drawn, reserve = draw(space, lists, wanted, prototypes, duplicate_distance, avoid)
        candidates = np.column_stack([prototypes, drawn])
        # Only where neighbours can cover the pool do many pools go short for want of free ones.
        if len(space) <= n_neighbors * len(prototypes):
            _search_further(space, candidates, at_least, allowed, duplicate_distance, avoid)
    return CandidatePools(candidates, _packed(np.where(np.isin(reserve, candidates), -1, reserve)))


def _search_further(
    space: Pool,
    candidates: np.ndarray,
    at_least: int,
    allowed: np.ndarray,
    duplicate_distance: float,
    avoid: Avoid,
) -> None:
    """Fill up the pools with fewer than ``at_least`` candidates, from rows that are still free."""
    width = candidates.shape[1]
    while True:
        in_use, sizes = candidates[candidates >= 0], (candidates >= 0).sum(axis=1)
        allowed[in_use] = False
        short = np.flatnonzero(sizes < min(at_least, width))
        if not len(short) or not allowed.any():
            return
        lists = _neighbors(NeighborSearch(), space, candidates[short, 0], 8 * width, allowed)
        more, left = draw(space, lists, width - sizes[short], in_use, duplicate_distance, avoid)
        candidates[short] = _packed(np.hstack([candidates[short], more]))[:, :width]
        allowed[np.setdiff1d(lists[lists >= 0], left)] = False


def _neighbors(
    search: NeighborSearch, space: Pool, prototypes: np.ndarray, count: int, allowed: np.ndarray
) -> np.ndarray:
    among = space[allowed]
    found = search.fit(among).kneighbors(space.take(prototypes), min(count, len(among)))[1]
    rows = found if len(among) == len(space) else np.flatnonzero(allowed)[found]
    return np.pad(rows, ((0, 0), (0, count - rows.shape[1])), constant_values=-1)


def draw(
    space: Pool,
    lists: np.ndarray,
    wanted: np.ndarray,
    in_use: np.ndarray,
    duplicate_distance: float,
    avoid: Avoid,
) -> tuple[np.ndarray, np.ndarray]:
    """Take up to ``wanted`` rows from each list; return them, and what is left of the lists.

    No row is taken that is near one ``in_use``, near ``avoid`` or near another that is taken.
    Only rows that come up are checked for that, as most of each list is never needed.
    """
    rows, entries = np.unique(lists, return_inverse=True)
    entries = entries.reshape(lists.shape)
    is_open, is_checked = (rows >= 0) & ~np.isin(rows, in_use), np.zeros(len(rows), bool)
    look_ahead = 0
    while not is_checked[entries.flat[places := _deal(entries, is_open.copy(), wanted)]].all():
        unsure = np.zeros(len(lists), int)
        unsure[places[~is_checked[entries.flat[places]]] // lists.shape[1]] = look_ahead
        tried = entries.flat[np.r_[places, _deal(entries, is_open.copy(), wanted + unsure)]]
        tried = tried[np.sort(np.unique(tried, return_index=True)[1])]
        new, cleared = tried[~is_checked[tried]], np.concatenate([in_use, rows[is_checked]])
        others = [*avoid, (space[cleared], duplicate_distance)]
        is_open[new] = is_checked[new] = is_distinct(space[rows[new]], duplicate_distance, others)
        # A list may hold many copies of one image, so each pass looks further ahead.
        look_ahead = min(4 * look_ahead + 4, lists.shape[1])
    taken = np.zeros(lists.shape, bool)
    taken.flat[places], is_open[entries.flat[places]] = True, False
    width = wanted.max(initial=0)
    drawn = np.pad(np.where(taken, lists, -1), ((0, 0), (0, width)), constant_values=-1)
    return _packed(drawn)[:, :width], _packed(np.where(is_open[entries], lists, -1))


@kernel
def _deal(entries: np.ndarray, is_open: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Let the lists take their next open entry in turns. Return flat places, in that order."""
    n_lists, depth = entries.shape
    places, n_dealt = np.empty(len(is_open), np.intp), 0
    reached = np.zeros(n_lists, np.intp)
    for turn in range(depth):
        for i in range(n_lists):
            while turn < wanted[i] and reached[i] < depth:
                place = reached[i]
                reached[i] += 1
                if is_open[entries[i, place]]:
                    is_open[entries[i, place]] = False
                    places[n_dealt] = i * depth + place
                    n_dealt += 1
                    break
    return places[:n_dealt]


def _packed(lists: np.ndarray) -> np.ndarray:
    """Move each line's gaps to its end."""
    return np.take_along_axis(lists, np.argsort(lists < 0, axis=1, kind="stable"), axis=1)
