"""What all selectors share: validation, counting, masks and results."""

import warnings
from abc import ABCMeta, abstractmethod
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skdiverse._engine.draws import Seed, draw_seed, generator
from skdiverse._engine.parameters import check_columns
from skdiverse._engine.pools.containers import n_rows_of, pooled, take_rows
from skdiverse._engine.pools.identity import check_finite, fingerprints, one_of_each
from skdiverse._engine.pools.pool import as_pool
from skdiverse._engine.progress import verbosity
from skdiverse._engine.quotas import share_of
from skdiverse._engine.threads import threads
from skdiverse.exceptions import DroppedRowsWarning, RepeatedRowsWarning
from skdiverse.selection._request import Request
from skdiverse.selection._steering import Masks, reference_rows


class SubsetSelector(OneToOneFeatureMixin, TransformerMixin, BaseEstimator, metaclass=ABCMeta):
    """Base class of the estimators that choose rows.

    A strategy implements ``_pick(request)``, which is given a `Request` and returns the
    positions of ``request.count`` eligible rows, in pick order.

    Parameters
    ----------
    n_select : int or float, default=0.1
        A count of rows or, as a float in (0, 1], a share of them, rounded up.
    random_state : int, RandomState or None, default=None
        The same seed gives the same rows, whatever ``n_jobs`` is.
    n_jobs : int or None, default=None
        Threads to use. None follows the BLAS thread limit, and -1 uses every core.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    indices_ : ndarray of shape (n_selected,)
        Positions of the chosen rows in ``X``, ascending.
    order_ : ndarray of shape (n_selected,)
        The same positions in pick order.
    mask_ : ndarray of bool of shape (n_samples,)
        Which rows of ``X`` are chosen.
    subset_ : ndarray or sparse matrix of shape (n_selected, n_features)
        The rows at ``indices_``.

    Examples
    --------
    >>> import numpy as np
    >>> class LastRows(SubsetSelector):
    ...     def _pick(self, request):
    ...         return np.flatnonzero(request.eligible)[::-1][: request.count]
    >>> LastRows(2).fit(np.eye(5)).order_
    array([4, 3])
    """

    __metadata_request__fit: ClassVar = {
        "include": True,
        "exclude": True,
        "already_selected": True,
        "reference": True,
    }

    def __init__(
        self,
        n_select: int | float | None = 0.1,
        *,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_select = n_select
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @abstractmethod
    def _pick(self, request: Request) -> np.ndarray:
        """Positions of ``request.count`` eligible rows, in pick order."""

    @property
    def _avoids_repeats(self) -> bool:
        """False if rows are drawn at random, so that a repeat is as good as any row."""
        return True

    @property
    def _keeps_apart(self) -> bool:
        """Whether a least distance between picks rules out repeats altogether."""
        return False

    @property
    def _is_nested(self) -> bool:
        """Whether the first picks of a large selection are the small selection."""
        return False

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        include: Any = None,
        exclude: Any = None,
        already_selected: Any = None,
        reference: Any = None,
    ) -> Self:
        """Choose rows of ``X``.

        Parameters
        ----------
        X : array-like, sparse matrix or Pool of shape (n_samples, n_features)
            The pool.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
            Responses, for the strategies that use them.
        include : array-like of bool of shape (n_samples,), default=None
            Rows that are chosen first, and count toward ``n_select``.
        exclude : array-like of bool of shape (n_samples,), default=None
            Rows that are ignored.
        already_selected : array-like of bool of shape (n_samples,), default=None
            Rows that steer the picks, but are neither returned nor counted.
        reference : array-like of shape (n_reference, n_features), default=None
            Rows from outside ``X`` that steer the picks.

        Returns
        -------
        self
        """
        return self._fit(X, y, include, exclude, already_selected, reference)

    def _fit(
        self,
        X: Any,
        y: Any,
        include: Any,
        exclude: Any,
        already_selected: Any,
        reference: Any,
        strata: Any = None,
    ) -> Self:
        pool, metric = as_pool(X), getattr(self, "metric", "euclidean")
        with threads(self.n_jobs), verbosity(self.verbose):
            masks = Masks.of(len(pool), include, exclude, already_selected)
            request = Request(
                pool=pool.under(metric),
                count=self._count_new(masks),
                **masks._asdict(),
                reference=reference_rows(reference, X, pool, metric),
                rng=generator(self.random_state),
                y=y,
                strata=strata,
            )
            request.check_room()
            if self._avoids_repeats:
                prints = fingerprints(request.pool)
                request = replace(request, pool=request.pool.for_many_passes())
                request = self._without_repeats(self._narrow(request), prints)
                del prints
            else:
                check_finite(request.pool)
            picks = np.asarray(self._pick(request), np.intp)
        order = np.concatenate([np.flatnonzero(request.include), picks, request.repeats])
        indices = np.sort(order)
        if not request.eligible[picks].all() or (indices[1:] == indices[:-1]).any():
            raise RuntimeError(f"{type(self).__name__} picked a row twice, or an ineligible one.")
        if self._count(len(pool)) is not None and len(picks) != request.count:
            raise RuntimeError(f"{type(self).__name__} made {len(picks)} of {request.count} picks.")
        if len(request.repeats):
            warnings.warn(
                f"X ran out of distinct rows, so the last {len(request.repeats)} picks repeat "
                "chosen rows. Lower n_select to avoid repeats.",
                RepeatedRowsWarning,
                stacklevel=3,
            )
        check_columns(self, X, pool.shape[1], reset=True)
        self.order_, self.indices_, self.subset_ = order, indices, pool[indices].load()
        self.mask_ = np.zeros(len(pool), bool)
        self.mask_[order] = True
        return self

    def _count_new(self, masks: Masks) -> int:
        """How many rows the strategy is asked for, on top of the included ones."""
        count, n_included = self._count(len(masks.include)), np.count_nonzero(masks.include)
        if count is None:
            return int(np.count_nonzero(masks.eligible))
        if count < n_included:
            raise ValueError(
                f"include marks {n_included} rows, but n_select allows {count}. Included rows "
                "count toward n_select; already_selected ones do not."
            )
        return count - int(n_included)

    def _count(self, n_rows: int) -> int | None:
        """How many rows to return, or None if the strategy decides."""
        wanted: Any = self.n_select
        if isinstance(wanted, Integral):
            if not isinstance(wanted, bool) and int(wanted) >= 1:
                return int(wanted)
        elif isinstance(wanted, Real) and 0 < float(wanted) <= 1:
            return share_of(wanted, n_rows)
        raise ValueError(
            f"n_select must be a count of 1 or more, or a float share in (0, 1], not {wanted!r}."
        )

    def _narrow(self, request: Request) -> Request:
        """Bar rows for the strategy's own reasons. The pool's values are checked by now."""
        return request

    def _without_repeats(self, request: Request, prints: np.ndarray) -> Request:
        """Leave one eligible row of each kind, and set repeats aside if those are too few."""
        taken = prints[request.include | request.already_selected]
        if request.reference.shape[0]:
            taken = np.concatenate([taken, fingerprints(as_pool(request.reference))])
        is_new = request.eligible & ~np.isin(prints, taken) if len(taken) else request.eligible
        distinct = one_of_each(prints, is_new, draw_seed(request.rng))
        count, repeats = min(request.count, int(np.count_nonzero(distinct))), request.repeats
        if count < request.count and self._count(len(prints)) is not None:
            spare = np.flatnonzero(request.eligible & ~distinct)
            repeats = request.rng.choice(spare, request.count - count, replace=False)
        return replace(request, eligible=distinct, count=count, repeats=repeats)

    def select(self, *arrays: Any) -> Any:
        """The chosen rows of each array, in its own kind of container.

        Parameters
        ----------
        *arrays : array-like, DataFrame, Series, list, sparse matrix or Pool
            Each with a row for every row of the ``X`` that was fitted.

        Returns
        -------
        The rows at ``indices_``: one result for one array, and a tuple for several.
        """
        check_is_fitted(self, "indices_")
        for number, array in enumerate(arrays, 1):
            if n_rows_of(array) != len(self.mask_):
                raise ValueError(
                    f"Argument {number} has {n_rows_of(array)} rows, but the selector was "
                    f"fitted on {len(self.mask_)}."
                )
        chosen = tuple(take_rows(array, self.indices_) for array in arrays)
        return chosen[0] if len(chosen) == 1 else chosen

    def transform(self, X: Any) -> Any:
        """Check ``X`` and return **all** of its rows: held-out data is never thinned.

        Use `select` or `fit_transform` for the chosen rows.
        """
        check_is_fitted(self, "indices_")
        pool = as_pool(X)
        check_columns(self, X, pool.shape[1], reset=False)
        with threads(self.n_jobs):
            check_finite(pool)
        return pool.load() if pool.in_memory and pool is not X else pool

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit, and return the chosen rows of ``X``. Takes the arguments of `fit`."""
        self.fit(X, y, **fit_params)
        if y is not None and not self.mask_.all():
            warnings.warn(
                f"fit_transform kept {len(self.indices_)} of {len(self.mask_)} rows of X, but y "
                "keeps all of its own. To train on a subset, use SubsetEstimator(selector, "
                "estimator); to thin both, use selector.fit(X, y).select(X, y).",
                DroppedRowsWarning,
                stacklevel=3,
            )
        # Through transform, a DataFrame under set_output keeps the index of the chosen rows.
        return self.transform(self.select(pooled(X)))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "indices_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32", "float16"]
        return tags
