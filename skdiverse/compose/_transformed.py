"""Selecting in one space, and keeping the rows of another."""

from copy import deepcopy
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skdiverse._engine.parameters import check_mask
from skdiverse._engine.pools.containers import (
    check_aligned,
    indexable,
    n_rows_of,
    pooled,
    read_rows,
    take_rows,
)
from skdiverse._engine.pools.pool import Pool
from skdiverse.compose._checks import clone_selector, shape_of
from skdiverse.selection import Request, SubsetSelector

_COMMON = ("n_select", "random_state", "n_jobs", "verbose")


def _of_selector(name: str) -> Any:
    return property(lambda self: getattr(self.selector, name))


class TransformedSelector(MetaEstimatorMixin, SubsetSelector):
    """A selector that picks in a transformed space, and returns rows of ``X`` itself.

    ``X`` may be whatever the transformer takes, such as texts. The transformer is fitted on all
    rows but the excluded ones, and transforms ``reference`` too. A pool on disk stays there
    under `~skdiverse.decomposition.StreamingPCA`; scikit-learn's transformers read it whole.

    Parameters
    ----------
    transformer : transformer
        It must keep the rows, and their order. A ``Pipeline`` will do.
    selector : SubsetSelector
        Its ``n_select``, ``random_state``, ``n_jobs`` and ``verbose`` can also be read and set
        here, by those names, as on any selector.

    Attributes
    ----------
    transformer_ : transformer
    selector_ : SubsetSelector
        The fitted clones. See `SubsetSelector` for the common attributes.

    Examples
    --------
    >>> from sklearn.decomposition import PCA
    >>> from skdiverse import KMeansSelector
    >>> X = [[0, 0], [1, 1], [2, 2], [10, 10], [11, 11], [12, 12]]
    >>> TransformedSelector(PCA(1), KMeansSelector(2, random_state=0)).fit(X).subset_
    array([[ 1,  1],
           [11, 11]])
    """

    __metadata_request__fit: ClassVar = {"strata": True}

    # So that `StratifiedSelector` and the curves can resize and seed this like any selector.
    n_select, random_state, n_jobs, verbose = map(_of_selector, _COMMON)
    _avoids_repeats, _is_nested = map(_of_selector, ("_avoids_repeats", "_is_nested"))
    _keeps_apart = _of_selector("_keeps_apart")

    def __init__(self, transformer: Any, selector: SubsetSelector) -> None:
        self.transformer = transformer
        self.selector = selector

    def set_params(self, **params: Any) -> Self:
        """Set parameters, where ``n_select`` is short for ``selector__n_select``, and so on."""
        return super().set_params(
            **{f"selector__{key}" if key in _COMMON else key: params[key] for key in params}
        )

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        strata: Any = None,
        include: Any = None,
        exclude: Any = None,
        already_selected: Any = None,
        reference: Any = None,
    ) -> Self:
        """As `SubsetSelector.fit`, with ``reference`` in the columns of ``X``.

        ``strata`` is for a `StratifiedSelector`.
        """
        selector, transformer, X = clone_selector(self.selector), clone(self.transformer), _whole(X)
        check_aligned(X, y)
        n_rows = n_rows_of(X)
        ignored = check_mask(exclude, "exclude", n_rows)
        ignored = ignored & ~check_mask(already_selected, "already_selected", n_rows)
        if reference is not None:
            reference = _checked_reference(_whole(reference), X)
        if ignored.any() and not ignored.all():
            kept = np.flatnonzero(~ignored)
            transformer.fit(take_rows(X, kept), None if y is None else take_rows(y, kept))
            transformed = transformer.transform(X)
        else:
            transformed = transformer.fit_transform(X, y)
        if n_rows_of(transformed) != n_rows:
            raise ValueError(
                f"The transformer turned {n_rows} rows into {n_rows_of(transformed)}, so picks "
                "would not be positions in X. Leave rows out with exclude."
            )
        selector.fit(
            transformed,
            y,
            include=include,
            exclude=exclude,
            already_selected=already_selected,
            reference=None if reference is None else transformer.transform(reference),
            **({} if strata is None else {"strata": strata}),
        )
        validate_data(self, X, skip_check_array=True)
        self.transformer_, self.selector_ = transformer, selector
        self.order_, self.indices_, self.mask_ = selector.order_, selector.indices_, selector.mask_
        self.subset_ = _as_array(read_rows(X, self.indices_))
        return self

    def _pick(self, request: Request) -> np.ndarray:
        raise NotImplementedError("fit leaves the picking to the inner selector.")

    def transform(self, X: Any) -> Any:
        """Check ``X`` and return **all** of its rows, as they are."""
        check_is_fitted(self)
        try:
            return super().transform(X)
        except ValueError:
            # Texts and missing values are fine if the transformer makes numbers of them.
            self.selector_.transform(self.transformer_.transform(X))
            return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        transformer, selector = get_tags(self.transformer), get_tags(self.selector)
        tags.input_tags = deepcopy(transformer.input_tags)
        tags.input_tags.allow_nan = False  # most transformers that take NaN pass it on
        tags.target_tags = deepcopy(selector.target_tags)
        tags.target_tags.required |= transformer.target_tags.required
        return tags


def _whole(X: Any) -> Any:
    """``X`` for a transformer, which would make a dense array of a sparse pool."""
    X = pooled(X)
    return X.load() if isinstance(X, Pool) and sparse.issparse(X.empty) else indexable(X)


def _as_array(rows: Any) -> Any:
    try:
        return rows if sparse.issparse(rows) else np.asarray(rows)
    except ValueError:  # rows of unequal length, such as lists of words
        return np.fromiter(rows, object)


def _checked_reference(reference: Any, X: Any) -> Any:
    if not n_rows_of(reference):
        return None
    if not hasattr(X, "shape"):  # the rows of a list may differ in length
        return reference
    given, wanted = shape_of(reference)[1:], X.shape[1:]
    if given != wanted:
        raise ValueError(
            f"The rows of reference have shape {given}, but those of X have {wanted}. "
            "TransformedSelector transforms reference itself, so give it in the columns of X."
        )
    return reference
