"""Nearest rows and duplicates in pools of any size."""

from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skdiverse._engine.distances.duplicates import matches, representatives
from skdiverse._engine.distances.saved_index import SavedIndex
from skdiverse._engine.distances.search import k_nearest
from skdiverse._engine.draws import Seed, draw_seed, generator
from skdiverse._engine.files import PathLike
from skdiverse._engine.parameters import check_choice, check_columns, check_count, check_number
from skdiverse._engine.pools.identity import check_finite
from skdiverse._engine.pools.pool import Pool, as_pool
from skdiverse._engine.pools.space import check_same_space
from skdiverse._engine.progress import verbosity
from skdiverse._engine.rows import batches, like
from skdiverse._engine.threads import threads

__all__ = ["NeighborSearch", "find_duplicates"]

# A pass over the pool answers as many queries as these allow.
_QUERY_VALUES = 2**24
_NEIGHBOURS_AT_ONCE = 2**21


class NeighborSearch(BaseEstimator):
    """Find the rows of a pool that are nearest to some queries.

    Parameters
    ----------
    n_neighbors : int, default=5
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is the Euclidean distance between rows scaled to unit length.
    algorithm : {"exact", "annoy"}, default="exact"
        "exact" reads the pool once for thousands of queries, and copies nothing. "annoy" copies
        it into an approximate index, which answers a few queries at a time much sooner.
    n_trees : int, default=50
        Annoy's trees. More find more of the true neighbours.
    search_k : int or None, default=None
        Rows that Annoy looks at for a query. None is ``n_trees * max(n_neighbors, 100)``.
    index_path : path or None, default=None
        A folder for Annoy's index. `fit` builds it once, and from then on opens it, having
        checked that the rows, ``metric`` and ``n_trees`` are the same. None keeps it in memory.
    random_state : int, RandomState or None, default=None
        Seeds the building of Annoy's trees.
    n_jobs : int or None, default=None
        Threads to use. None follows the BLAS thread limit, and -1 uses every core.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    n_samples_fit_, n_features_in_ : int
        The shape of the pool.

    Examples
    --------
    >>> search = NeighborSearch(2).fit([[0.0], [1.0], [5.0]])
    >>> search.kneighbors([[4.0]])
    (array([[1., 3.]]), array([[2, 1]]))
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        metric: str = "euclidean",
        algorithm: str = "exact",
        n_trees: int = 50,
        search_k: int | None = None,
        index_path: PathLike | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.algorithm = algorithm
        self.n_trees = n_trees
        self.search_k = search_k
        self.index_path = index_path
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the pool, and build or open Annoy's index.

        Parameters
        ----------
        X : array-like, sparse matrix or Pool of shape (n_samples, n_features)
            The pool. An exact search keeps a reference to it, not a copy.
        y : ignored

        Returns
        -------
        self
        """
        check_count(self.n_neighbors, "n_neighbors")
        is_exact = check_choice(self.algorithm, "algorithm", ("exact", "annoy")) == "exact"
        if is_exact and self.index_path is not None:
            raise ValueError("An exact search has no index. For index_path, set algorithm='annoy'.")
        pool, index = as_pool(X).under(self.metric), None
        with threads(self.n_jobs), verbosity(self.verbose):
            if is_exact:
                check_finite(pool)
            else:
                path = self.index_path
                folder = None if path is None else Path(path).expanduser().absolute()
                seed = draw_seed(generator(self.random_state))
                index = SavedIndex(pool, check_count(self.n_trees, "n_trees"), seed, folder)
        check_columns(self, X, pool.shape[1], reset=True)
        self._pool, self._index, self._metric = pool, index, self.metric
        self.n_samples_fit_ = len(pool)
        return self

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The nearest rows to each query, nearest first. Exact ties go to the earlier row.

        Parameters
        ----------
        X : array-like, sparse matrix or Pool of shape (n_queries, n_features), default=None
            The queries. None asks for each row of the pool, which is then not its own neighbour.
        n_neighbors : int or None, default=None
            None is the constructor's number.
        return_distance : bool, default=True

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Only with ``return_distance``.
        positions : ndarray of shape (n_queries, n_neighbors)
        """
        check_is_fitted(self, "n_samples_fit_")
        k = check_count(self.n_neighbors if n_neighbors is None else n_neighbors, "n_neighbors")
        most = self.n_samples_fit_ - (X is None)
        if k > most:
            others = " other" if X is None else ""
            raise ValueError(f"n_neighbors={k}, but the pool has only {most}{others} rows.")
        with threads(self.n_jobs), verbosity(self.verbose):
            queries = self._pool if X is None else self._queries(X)
            positions, squared = np.empty((len(queries), k), np.intp), np.empty((len(queries), k))
            search = self._searcher(k + (X is None))
            size = min(_QUERY_VALUES // queries.values_per_row, _NEIGHBOURS_AT_ONCE // k)
            for cut in batches(len(queries), max(size, 1)):
                found = search(like(queries.read(cut), self._pool.empty))
                positions[cut], squared[cut] = _without_own(found, cut) if X is None else found
        return (np.sqrt(squared, out=squared), positions) if return_distance else positions

    def _queries(self, X: Any) -> Pool:
        queries = as_pool(X).under(self._metric)
        check_columns(self, X, queries.shape[1], reset=False)
        check_same_space(queries.attrs, queries.shape[1], "X", self._pool)
        check_finite(queries)
        return queries

    def _searcher(self, k: int) -> Any:
        if self._index is None:
            return partial(k_nearest, self._pool, k=k)
        default = self._index.n_trees * max(k, 100)
        search_k = default if self.search_k is None else check_count(self.search_k, "search_k")
        return partial(self._index.query, k=k, search_k=search_k)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _without_own(found: tuple[np.ndarray, np.ndarray], cut: slice) -> tuple[np.ndarray, ...]:
    """Drop each query's own row or, if its copies crowded it out, the last neighbour."""
    is_other = found[0] != np.arange(cut.start, cut.stop)[:, None]
    is_other[is_other.all(axis=1), -1] = False
    return tuple(values[is_other].reshape(len(values), -1) for values in found)


def find_duplicates(
    X: Any,
    reference: Any = None,
    *,
    threshold: float = 0.0,
    metric: str = "euclidean",
    n_jobs: int | None = None,
    verbose: bool = False,
) -> np.ndarray:
    """Map each row to the row that it duplicates, in its own pool or in another.

    Within one pool, a row is kept unless an earlier kept row is within ``threshold``. So kept rows
    are farther apart than that, and a chain of similar rows is never merged from end to end.

    The result is exact. The time grows about linearly with the rows while ``threshold`` is small
    beside the distance between unrelated ones, and quadratically as it nears that distance.

    Parameters
    ----------
    X : array-like, sparse matrix or Pool of shape (n_samples, n_features)
    reference : array-like, sparse matrix or Pool of shape (n_reference, n_features), default=None
        Another pool to look in, such as the images of an earlier study.
    threshold : float, default=0
        The largest distance between duplicates. 0 finds identical rows.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is the Euclidean distance between rows scaled to unit length.
    n_jobs : int or None, default=None
        Threads to use. None follows the BLAS thread limit, and -1 uses every core.
    verbose : bool, default=False
        Whether to show progress bars.

    Returns
    -------
    ndarray of shape (n_samples,)
        Without ``reference``: the position of the earliest kept row within ``threshold``, which
        for a kept row is its own. With it: the position of the nearest reference row within
        ``threshold``, or -1.

    Examples
    --------
    >>> X = [[0.0], [5.0], [0.1], [5.0]]
    >>> find_duplicates(X, threshold=0.2)
    array([0, 1, 0, 1])
    >>> find_duplicates(X, reference=[[9.0], [5.0]])
    array([-1,  1, -1,  1])
    """
    pool, threshold = as_pool(X), check_number(threshold, "threshold")
    with threads(n_jobs), verbosity(verbose):
        if reference is None:
            return representatives(pool.under(metric), threshold)
        other = as_pool(reference, "reference")
        check_same_space(other.attrs, other.shape[1], "reference", pool, "X")
        if metric == "cosine" and pool.empty.dtype != other.empty.dtype:
            # Equal rows stay equal only if they are scaled at one precision.
            widen = methodcaller("astype", np.float64, copy=False)
            pool, other = pool.transformed(widen), other.transformed(widen)
        return matches(pool.under(metric), other.under(metric), threshold)
