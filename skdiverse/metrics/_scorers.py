"""Scorers that let scikit-learn's searches judge a selector by its subset."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skdiverse._engine.parameters import check_choice, check_count
from skdiverse.metrics._clusters import cluster_coverage
from skdiverse.metrics._distances import coverage_radius
from skdiverse.metrics._diversity import effective_dimensionality
from skdiverse.metrics._subspace import subspace_coverage
from skdiverse.selection import SubsetSelector


@dataclass(frozen=True)
class EffectiveDimensionality:
    """Scorer: the `effective_dimensionality` of a fitted selector's subset.

    It reads no held-out rows. Noise has a high dimensionality too, so pair it with a
    `CoverageScorer` where the pool may hold junk.

    Parameters
    ----------
    metric : {"euclidean", "cosine"}, default="euclidean"
        The space in which every candidate is scored, whatever its own ``metric`` is.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> from skdiverse import RandomSelector
    >>> from skdiverse.datasets import make_gmm_pool
    >>> X, _ = make_gmm_pool(300, n_features=16, random_state=0)
    >>> cross_val_score(RandomSelector(2), X, scoring=EffectiveDimensionality(), cv=2).round(3)
    array([1., 1.])
    """

    _: KW_ONLY
    metric: str = "euclidean"

    def __post_init__(self) -> None:
        check_choice(self.metric, "metric", ("euclidean", "cosine"))

    def __call__(self, estimator: Any, X: Any = None, y: Any = None) -> float:
        """Score a selector, a `SubsetEstimator`, or a Pipeline that starts with one."""
        return effective_dimensionality(_selection(estimator)[0].subset_, metric=self.metric)


@dataclass(frozen=True)
class CoverageScorer:
    """Scorer: how well a fitted selector's subset covers held-out rows. Greater is better.

    Parameters
    ----------
    method : {"cluster", "subspace", "neg_radius"}, default="cluster"
        `cluster_coverage`, `subspace_coverage`, or minus the `coverage_radius`.
    n_clusters : int or "auto", default="auto"
        Clusters of the held-out rows. Raise it if every candidate scores 1.
    metric : {"euclidean", "cosine"}, default="euclidean"
        The space in which every candidate is scored, whatever its own ``metric`` is.
    random_state : int, default=0
        Seeds the clustering, so that all candidates meet the same clusters.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV
    >>> from skdiverse import KCenterSelector
    >>> from skdiverse.datasets import make_gmm_pool
    >>> X, _ = make_gmm_pool(600, n_clusters=20, n_features=16, random_state=0)
    >>> grid = {"n_select": [5, 40]}
    >>> GridSearchCV(KCenterSelector(), grid, scoring=CoverageScorer(), cv=2).fit(X).best_params_
    {'n_select': 40}
    """

    method: str = "cluster"
    _: KW_ONLY
    n_clusters: int | str = "auto"
    metric: str = "euclidean"
    random_state: int = 0

    def __post_init__(self) -> None:
        # A search would turn a later error into NaN scores.
        check_choice(self.method, "method", ("cluster", "subspace", "neg_radius"))
        check_choice(self.metric, "metric", ("euclidean", "cosine"))
        check_count(self.random_state, "random_state", 0)
        if self.n_clusters != "auto":
            check_count(self.n_clusters, "n_clusters")

    def __call__(self, estimator: Any, X: Any, y: Any = None) -> float:
        """Score a selector, a `SubsetEstimator`, or a Pipeline that starts with one."""
        selector, on_y = _selection(estimator)
        if on_y and y is None:
            raise ValueError('The estimator has select_on="y", so scoring its coverage needs y.')
        subset, pool = selector.subset_, y if on_y else X
        if self.method == "subspace":
            return subspace_coverage(subset, pool, metric=self.metric)
        if self.method == "neg_radius":
            return -coverage_radius(subset, pool, metric=self.metric)
        return cluster_coverage(
            subset, pool, self.n_clusters, metric=self.metric, random_state=self.random_state
        )


def _selection(estimator: Any) -> tuple[SubsetSelector, bool]:
    """The fitted selector that has the last word, and whether it chose among the targets."""
    found = changer = None
    for step in _steps(estimator):
        if hasattr(step, "selector") and not isinstance(step, SubsetSelector):
            check_is_fitted(step)
        selector = step if isinstance(step, SubsetSelector) else getattr(step, "selector_", None)
        if not isinstance(selector, SubsetSelector):
            changer = step if changer is None else changer
        elif changer is not None:
            raise ValueError(
                f"{type(changer).__name__} comes before the selector, so the subset would be "
                "scored in a space that a search could shrink. Use "
                "TransformedSelector(transformer, selector), which returns rows of X itself."
            )
        else:
            check_is_fitted(selector)
            found = selector, getattr(step, "select_on", "X") == "y"
    if found is None:
        raise ValueError(
            f"{type(estimator).__name__} has no subset to score. Give a selector, a "
            "SubsetEstimator, or a Pipeline that starts with either or with a Resampler."
        )
    return found


def _steps(estimator: Any) -> list[Any]:
    """The estimators that rows meet, in order, through nested pipelines and fitted searches."""
    if hasattr(estimator, "best_estimator_"):
        return _steps(estimator.best_estimator_)
    if isinstance(estimator, Pipeline):
        return [inner for _, step in estimator.steps for inner in _steps(step)]
    return [] if estimator is None or isinstance(estimator, str) else [estimator]
