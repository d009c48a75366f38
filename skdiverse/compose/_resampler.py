"""A selector as a step of imbalanced-learn's Pipeline."""

from contextlib import suppress
from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import check_is_fitted

from skdiverse._engine.pools.containers import check_aligned, read_rows
from skdiverse.compose._checks import clone_selector
from skdiverse.selection import SubsetSelector


class Resampler(MetaEstimatorMixin, BaseEstimator):
    """Give a selector the ``fit_resample`` that imbalanced-learn's ``Pipeline`` calls.

    That pipeline thins ``X`` and ``y`` while it fits, and skips the step while it predicts.
    It hands over masks such as ``exclude`` only if metadata routing is on.
    Every row counts on its own: for repeated trials, use `SubsetEstimator`.

    Parameters
    ----------
    selector : SubsetSelector

    Attributes
    ----------
    selector_ : SubsetSelector
        The fitted clone.
    sample_indices_ : ndarray of shape (n_selected,)
        Positions of the chosen rows, ascending.

    Examples
    --------
    >>> from skdiverse import KMeansSelector
    >>> X, y = [[0], [1], [2], [10], [11], [12]], list("abcdef")
    >>> Resampler(KMeansSelector(2, random_state=0)).fit_resample(X, y)
    ([[1], [11]], ['b', 'e'])
    """

    def __init__(self, selector: SubsetSelector) -> None:
        self.selector = selector

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Choose rows. ``params`` go to `SubsetSelector.fit`."""
        selector = clone_selector(self.selector)
        check_aligned(X, y)
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "fit", **params)["selector"]["fit"]
        self.selector_ = selector.fit(X, y, **params)
        self.sample_indices_ = selector.indices_
        return self

    def fit_resample(self, X: Any, y: Any = None, **params: Any) -> tuple[Any, Any]:
        """Fit, and return the chosen rows of ``X`` and of ``y``, each in its own container."""
        rows = self.fit(X, y, **params).sample_indices_
        return read_rows(X, rows), None if y is None else read_rows(y, rows)

    @property
    def n_features_in_(self) -> int:
        return self.selector_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.selector_.feature_names_in_

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns, which pass through unchanged."""
        check_is_fitted(self)
        return self.selector_.get_feature_names_out(input_features)

    def get_metadata_routing(self) -> MetadataRouter:
        """Route what the selector requests to it."""
        mapping = MethodMapping().add(caller="fit", callee="fit")
        with suppress(ValueError):  # scikit-learn knows this name once imbalanced-learn is imported
            mapping.add(caller="fit_resample", callee="fit")
        router = MetadataRouter(owner=type(self).__name__)
        return router.add(selector=self.selector, method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), deepcopy(get_tags(self.selector))
        tags.input_tags, tags.target_tags = inner.input_tags, inner.target_tags
        return tags
