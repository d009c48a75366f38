"""Training on a subset, and predicting on all rows."""

from copy import deepcopy
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import (
    UNUSED,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from skdiverse._engine.clustering.partition import Stimuli, find_stimuli
from skdiverse._engine.parameters import check_choice, check_labels, check_mask
from skdiverse._engine.pools.containers import (
    check_aligned,
    indexable,
    n_rows_of,
    pooled,
    read_rows,
)
from skdiverse._engine.pools.identity import check_finite
from skdiverse._engine.pools.pool import Pool, as_pool
from skdiverse._engine.threads import threads
from skdiverse.compose._batches import Params, in_batches, params_for
from skdiverse.compose._checks import check_features, clone_selector
from skdiverse.compose._transformed import TransformedSelector
from skdiverse.compose._trials import fit_on_stimuli
from skdiverse.selection import SubsetSelector

_ROUTED = (
    "fit",
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "transform",
    "inverse_transform",
    "score",
)


def _if_estimator_has(method: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), method))


def _forwarded(method: str) -> Any:
    def call(self: "SubsetEstimator", X: Any, **params: Any) -> Any:
        return self._call(method, X, self._routed(method, params))

    call.__name__, call.__qualname__ = method, f"SubsetEstimator.{method}"
    call.__doc__ = f"The fitted estimator's ``{method}``, on all rows of ``X``."
    return _if_estimator_has(method)(call)


class SubsetEstimator(MetaEstimatorMixin, BaseEstimator):
    """Fit an estimator on the rows that a selector chooses, and predict on all rows.

    It has the methods and the tags of its estimator. Identical rows of the array that is
    selected on are trials of one stimulus: ``n_select`` counts stimuli, and the estimator is
    trained on all their trials.

    Parameters
    ----------
    selector : SubsetSelector
    estimator : estimator
    select_on : {"X", "y"}, default="X"
        Which array holds the stimulus features. In decoding it is ``y``, with a row for each
        trial, and the selector is fitted as ``fit(y, X)``.

    Attributes
    ----------
    selector_ : SubsetSelector
        The fitted clone. If trials repeat, it saw one row per stimulus, in order of appearance.
    estimator_ : estimator
        The fitted clone.
    indices_ : ndarray of shape (n_trained,)
        Positions in ``X`` of the rows that were trained on, ascending.
    mask_ : ndarray of bool of shape (n_samples,)
        The same rows as a mask.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from skdiverse import KMeansSelector
    >>> X, y = [[0], [1], [2], [10], [11], [12]], [0, 2, 4, 20, 22, 24]
    >>> model = SubsetEstimator(KMeansSelector(2, random_state=0), LinearRegression()).fit(X, y)
    >>> model.indices_, model.predict(X).round().astype(int)
    (array([1, 4]), array([ 0,  2,  4, 20, 22, 24]))
    """

    __metadata_request__fit: ClassVar = {"groups": True}
    __metadata_request__score: ClassVar = {"sample_weight": UNUSED}

    def __init__(self, selector: SubsetSelector, estimator: Any, *, select_on: str = "X") -> None:
        self.selector = selector
        self.estimator = estimator
        self.select_on = select_on

    def fit(self, X: Any, y: Any = None, *, groups: Any = None, **params: Any) -> Self:
        """Choose rows, and fit the estimator on them.

        Parameters
        ----------
        X : array-like, sparse matrix or Pool of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
        groups : array-like of shape (n_samples,), default=None
            The stimulus of each row, in place of the rule on identical rows. Its first trial
            stands for a stimulus, with the mean response of all of them.
        **params
            With metadata routing off, the arguments of the selector's ``fit`` go to it, and the
            others to the estimator. Those with an entry per row are cut to the chosen rows.
            A stimulus is included or already selected if any of its trials is; an excluded
            trial is never trained on.

        Returns
        -------
        self
        """
        selector, estimator = clone_selector(self.selector), clone(self.estimator)
        is_decoding = check_choice(self.select_on, "select_on", ("X", "y")) == "y"
        if is_decoding and y is None:
            raise ValueError("select_on='y' requires y to be passed, but the target y is None.")
        if is_decoding and not isinstance(selector, TransformedSelector):  # which may take texts
            check_features(y, "y", "select_on")
        check_aligned(X, y)
        for_selector, for_estimator = self._split(params, groups)
        features, responses = (y, X) if is_decoding else (X, y)
        stimuli = self._stimuli(selector, indexable(features), groups)
        fit_on_stimuli(selector, stimuli, features, responses, **for_selector)
        mask = selector.mask_[stimuli.of_row]
        mask &= ~check_mask(for_selector.get("exclude"), "exclude", len(mask))
        rows = np.flatnonzero(mask)
        estimator.fit(
            read_rows(X, rows),
            None if y is None else read_rows(y, rows),
            **params_for(rows, len(mask), for_estimator),
        )
        self.selector_, self.estimator_, self.indices_, self.mask_ = selector, estimator, rows, mask
        return self

    def _stimuli(self, selector: SubsetSelector, features: Any, groups: Any) -> Stimuli:
        """Rows with one label in ``groups`` or, without it, identical rows."""
        if groups is None:
            with threads(selector.n_jobs):
                try:
                    return find_stimuli(as_pool(features, self.select_on), name=self.select_on)
                except ValueError:
                    if not isinstance(selector, TransformedSelector):
                        raise
            groups = _keys_of(features)
        return Stimuli.from_keys(check_labels(groups, "groups", n_rows_of(features))[1])

    def _split(self, params: Params, groups: Any) -> tuple[Params, Params]:
        """The arguments for the selector's ``fit``, and those for the estimator's."""
        shared = {} if groups is None else {"groups": groups}
        if get_config()["enable_metadata_routing"]:
            if not get_routing_for_object(self.estimator).consumes("fit", shared):
                shared = {}
            routed = process_routing(self, "fit", **params, **shared)
            return routed["selector"]["fit"], routed["estimator"]["fit"]
        own = {name: params[name] for name in params if has_fit_parameter(self.selector, name)}
        others = {name: params[name] for name in params if name not in own}
        return own, others | (shared if has_fit_parameter(self.estimator, "groups") else {})

    def _routed(self, method: str, params: Params) -> Params:
        check_is_fitted(self)
        if method in _ROUTED and get_config()["enable_metadata_routing"]:
            return process_routing(self, method, **params)["estimator"][method]
        return params

    def _call(self, method: str, X: Any, params: Params) -> Any:
        function, X = getattr(self.estimator_, method), pooled(X)
        refuses_nan = self.select_on == "X" and not isinstance(self.selector, TransformedSelector)
        if refuses_nan and get_tags(self.estimator_).input_tags.allow_nan:
            check_finite(as_pool(X))  # as in fit
        if isinstance(X, Pool) and len(X):
            return in_batches(function, X, params)
        return function(X, **params)

    predict = _forwarded("predict")
    predict_proba = _forwarded("predict_proba")
    predict_log_proba = _forwarded("predict_log_proba")
    decision_function = _forwarded("decision_function")
    score_samples = _forwarded("score_samples")
    transform = _forwarded("transform")
    inverse_transform = _forwarded("inverse_transform")

    @_if_estimator_has("transform")
    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit on the chosen rows, and transform all rows."""
        return self.fit(X, y, **params).transform(X)

    @available_if(lambda self: hasattr(self.estimator, "fit_predict") and hasattr(self, "predict"))
    def fit_predict(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit on the chosen rows, and label all rows."""
        return self.fit(X, y, **params).predict(X)

    @_if_estimator_has("score")
    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> float:
        """The fitted estimator's ``score``, on all rows of ``X``."""
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        params, X = self._routed("score", params), pooled(X)
        if isinstance(X, Pool):
            last = self.estimator_[-1] if isinstance(self.estimator_, Pipeline) else self.estimator_
            score = getattr(type(last), "score", None)
            if score in (RegressorMixin.score, ClassifierMixin.score):
                return score(self, X, y, **params)  # these need only `predict`, which streams
            X = X.load()
        return self.estimator_.score(X, y, **params)

    @_if_estimator_has("get_feature_names_out")
    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` returns."""
        check_is_fitted(self)
        return self.estimator_.get_feature_names_out(input_features)

    @_if_estimator_has("set_output")
    def set_output(self, *, transform: str | None = None) -> Self:
        """Set the container that `transform` returns."""
        for estimator in (self.estimator, getattr(self, "estimator_", self.estimator)):
            estimator.set_output(transform=transform)
        return self

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.estimator_.feature_names_in_

    def get_metadata_routing(self) -> MetadataRouter:
        """Route to the selector and the estimator what each requests."""
        each_to_itself = MethodMapping()
        for method in _ROUTED:
            each_to_itself.add(caller=method, callee=method)
        fit_only = MethodMapping().add(caller="fit", callee="fit")
        for caller in ("fit_transform", "fit_predict"):
            fit_only.add(caller=caller, callee="fit")
            each_to_itself.add(caller=caller, callee="fit")
        return (
            MetadataRouter(owner=type(self).__name__)
            .add_self_request(self)
            .add(selector=self.selector, method_mapping=fit_only)
            .add(estimator=self.estimator, method_mapping=each_to_itself)
        )

    def __sklearn_tags__(self) -> Tags:
        tags, selector = deepcopy(get_tags(self.estimator)), get_tags(self.selector)
        tags.array_api_support, tags.requires_fit = False, True
        tags.target_tags.required |= selector.target_tags.required or self.select_on == "y"
        if self.select_on != "y":
            tags.input_tags.sparse &= selector.input_tags.sparse
            tags.input_tags.allow_nan &= selector.input_tags.allow_nan
        return tags


def _keys_of(features: Any) -> np.ndarray:
    """Equal for equal rows of texts or of missing values, which no pool holds."""
    is_iterable = isinstance(features, list | tuple) or sparse.issparse(features)
    rows = features if is_iterable else np.asarray(features)
    return np.fromiter((row if isinstance(row, str) else joblib.hash(row) for row in rows), object)
