"""Subspace coverage: the share of a pool that a subset's principal components reconstruct."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import optimize, special
from sklearn.base import BaseEstimator
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.utils import Tags

from skdiverse._engine.distances.frame import Frame
from skdiverse._engine.parameters import check_choice, check_number
from skdiverse._engine.pools.pool import Block, Pool
from skdiverse._engine.rows import Rows, squared_norms
from skdiverse._engine.threads import threads
from skdiverse.metrics._inputs import fitting_view, scoring_view, views
from skdiverse.metrics._spectrum import Axes, leading_axes, principal_axes

#: With fewer directions outside the subspace, hardly any row can be told from a covered one.
LEAST_LEFT_OUT = 3
_ROUNDING = 1e-5  # of the total variance: an error below this is none


class Subspace(NamedTuple):
    """An affine subspace, held by its own basis or by its complement's, whichever is smaller."""

    point: np.ndarray  #: any one that lies in it
    basis: np.ndarray  #: one direction in each column
    is_complement: bool

    @classmethod
    def of(cls, axes: Axes, n_components: int) -> "Subspace":
        count, width = min(n_components, len(axes.variances)), len(axes.mean)
        is_complement = len(axes.directions) == width and count > width / 2
        basis = axes.directions[count:] if is_complement else axes.directions[:count]
        return cls(axes.mean, np.ascontiguousarray(basis.T), is_complement)

    def for_rows(self, frame: Frame, dtype: Any) -> "Subspace":
        """The same subspace in this precision, held by its point nearest the frame's origin."""
        point = self.point
        if frame.origin is not None:
            along = self.basis @ ((frame.origin - point) @ self.basis)
            point = frame.origin - along if self.is_complement else point + along
        return Subspace(point, self.basis.astype(dtype), self.is_complement)

    def errors(self, rows: Rows, scale: float) -> np.ndarray:
        """The squared distance from each row to the subspace, given the scale of their `Frame`."""
        point = self.point
        if isinstance(rows, np.ndarray):
            centred, unit = Frame(point, scale).place(rows, dtype=rows.dtype), scale**-2
            errors = squared_norms(centred @ self.basis.astype(rows.dtype, copy=False))
            if not self.is_complement:
                errors = squared_norms(centred) - errors
            return errors.astype(float) * unit
        errors = squared_norms(rows @ self.basis - point @ self.basis)
        if self.is_complement:
            return errors
        return squared_norms(rows) - 2 * (rows @ point) + point @ point - errors


def errors_in(pool: Pool, subspace: Subspace) -> Iterator[np.ndarray]:
    """Yield the errors of each block of rows."""
    frame = Frame.of(pool)
    ready = subspace.for_rows(frame, pool.empty.dtype)
    return pool.map(partial(_block_errors, ready, frame.scale), label="Projecting")


def _block_errors(subspace: Subspace, scale: float, block: Block) -> np.ndarray:
    return np.concatenate([subspace.errors(rows, scale) for _, rows in block.tiles()])


def extreme_value_quantile(errors: np.ndarray, quantile: float) -> float:
    """A quantile of the generalised extreme value distribution that fits the errors best."""
    if not errors.std():
        return float(errors[0])
    # The search fails on very small or large values, and from a start outside the support.
    standard = (errors - errors.mean()) / errors.std()
    gumbel = np.array([0, -0.45, np.log(0.78)])

    def misfit(parameters: np.ndarray) -> float:
        shape, location, log_scale = parameters
        z = (standard - location) * np.exp(-log_scale)
        if not -1 < shape < 1 or log_scale < -20 or (shape * z).max() >= 1:
            return np.inf
        reduced = np.log1p(-shape * z) / -shape if shape else z
        with np.errstate(over="ignore"):
            return log_scale + (1 - shape) * reduced.mean() + np.exp(-reduced).mean()

    simplex = gumbel + 0.1 * np.eye(4, 3)
    shape, location, log_scale = optimize.fmin(
        misfit, gumbel, initial_simplex=simplex, ftol=1e-7, disp=False
    )
    value = location - np.exp(log_scale) * special.boxcox(-np.log(quantile), shape)
    return float(errors.mean() + value * errors.std())


class SubspaceCoverage(BaseEstimator):
    """Score many subsets by the share of one pool that lies in their PCA subspace.

    A row of the pool is covered if the subset's mean and leading components reconstruct it
    with a squared error at or below a threshold.

    Parameters
    ----------
    calibration : {"pool", "subset"}, default="pool"
        Whose PCA sets the number of components and the threshold. With ``"pool"``, all subsets
        meet the same test, and the pool itself scores ``quantile``. ``"subset"`` is Roth and
        Hebart's rule, with an extreme value distribution fitted to the subset's own errors. It
        gives a worse subset a laxer threshold, so do not rank subsets by it.
    variance : float, default=0.95
        The share of variance that the components keep.
    quantile : float, default=0.95
        The quantile of the calibrating errors that is the threshold.
    metric : {"euclidean", "cosine"}, default="euclidean"
        ``"cosine"`` scales the rows to unit length first.
    n_jobs : int or None, default=None
        Threads to use. None follows the BLAS thread limit.

    Attributes
    ----------
    pool_ : Pool
        A view of the fitted rows, not a copy.
    explained_variance_ : ndarray
        The pool's eigenvalues, largest first. Only with ``calibration="pool"``, as are the next.
    n_components_ : int
        The number of components that each subset is allowed.
    threshold_ : float
        The largest squared error that counts as covered.

    Examples
    --------
    >>> from skdiverse.datasets import make_gmm_pool
    >>> X, labels = make_gmm_pool(3000, n_clusters=10, n_features=64, random_state=0)
    >>> coverage = SubspaceCoverage().fit(X)
    >>> coverage.score(X[:1000]) > 0.9 > 0.6 > coverage.score(X[labels < 3])
    True
    """

    def __init__(
        self,
        calibration: str = "pool",
        *,
        variance: float = 0.95,
        quantile: float = 0.95,
        metric: str = "euclidean",
        n_jobs: int | None = None,
    ) -> None:
        self.calibration = calibration
        self.variance = variance
        self.quantile = quantile
        self.metric = metric
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Calibrate on the pool ``X``, an array, sparse matrix or Pool. ``y`` is ignored."""
        self._check_parameters()
        with threads(self.n_jobs):
            return self._fit(fitting_view(self, X))

    def _check_parameters(self) -> None:
        check_choice(self.calibration, "calibration", ("pool", "subset"))
        for name in ("variance", "quantile"):
            if not check_number(getattr(self, name), name, below=1):
                raise ValueError(f"{name} must be above 0.")

    def _fit(self, pool: Pool) -> Self:
        self.pool_, self.n_features_in_ = pool, pool.shape[1]
        if self.calibration == "pool":
            axes = principal_axes(pool, "The pool")
            self.explained_variance_ = axes.variances
            self.n_components_, self.threshold_ = self._calibrate(pool, axes)
        return self

    def score(self, X: Any, y: Any = None) -> float:
        """The share of the pool that the rows ``X`` cover. ``y`` is ignored.

        It is NaN, with a warning, if the components leave fewer than three directions out.
        """
        with threads(self.n_jobs):
            return self._score(scoring_view(self, X))

    def uncovered(self, X: Any) -> np.ndarray:
        """Positions of the pool's rows that the rows ``X`` leave uncovered, worst first."""
        with threads(self.n_jobs):
            subspace, n_components, threshold = self._test(scoring_view(self, X))
            if fault := too_few_columns(n_components, self.n_features_in_):
                raise ValueError(fault)
            errors = np.concatenate(list(errors_in(self.pool_, subspace)))
        positions = np.flatnonzero(errors > threshold)
        return positions[np.argsort(-errors[positions], kind="stable")]

    def _score(self, subset: Pool) -> float:
        subspace, n_components, threshold = self._test(subset)
        if fault := too_few_columns(n_components, self.n_features_in_):
            warnings.warn(fault, UndefinedMetricWarning, stacklevel=3)
            return np.nan
        return share_within(self.pool_, subspace, threshold)

    def _test(self, subset: Pool) -> tuple[Subspace, int, float]:
        """The subset's subspace, the number of components allowed, and the threshold."""
        if self.calibration == "pool":
            n_components, threshold = self.n_components_, self.threshold_
            axes = leading_axes(subset, n_components, "The subset")
        else:
            axes = principal_axes(subset, "The subset")
            n_components, threshold = self._calibrate(subset, axes)
        return Subspace.of(axes, n_components), n_components, threshold

    def _calibrate(self, rows: Pool, axes: Axes) -> tuple[int, float]:
        total = axes.variances.sum()
        kept = np.searchsorted(np.cumsum(axes.variances), self.variance * total, side="right") + 1
        n_components = min(int(kept), len(axes.variances))
        errors = np.concatenate(list(errors_in(rows, Subspace.of(axes, n_components))))
        rule: Any = np.quantile if self.calibration == "pool" else extreme_value_quantile
        noise = _ROUNDING * total + 1e-24 * (axes.mean @ axes.mean)
        return n_components, float(max(rule(errors, self.quantile), noise))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def share_within(pool: Pool, subspace: Subspace, threshold: float) -> float:
    """The share of the pool that the subspace covers."""
    return sum(int((errors <= threshold).sum()) for errors in errors_in(pool, subspace)) / len(pool)


def too_few_columns(n_components: int, width: int) -> str:
    """Why the score would mean nothing, or nothing if it is sound."""
    if width - n_components >= LEAST_LEFT_OUT:
        return ""
    return (
        f"There are too few columns for subspace coverage: {n_components} components of {width} "
        "columns span almost everything, so any set would seem to cover the pool. Use cluster "
        "coverage, or embeddings that have not been reduced."
    )


def subspace_coverage(
    subset: Any,
    pool: Any,
    calibration: str = "pool",
    *,
    variance: float = 0.95,
    quantile: float = 0.95,
    metric: str = "euclidean",
    n_jobs: int | None = None,
) -> float:
    """The share of the pool that lies in the subset's PCA subspace.

    Parameters
    ----------
    subset : array-like, Pool or fitted selector
        Positions in the pool, a boolean mask over it, or 2-D embeddings from anywhere.
    pool : array-like, sparse matrix or Pool of shape (n_samples, n_features)
        The rows to cover.
    calibration, variance, quantile, metric, n_jobs
        As in `SubspaceCoverage`, which scores many subsets from one calibration.

    Returns
    -------
    float
        In [0, 1]; by default, the pool itself scores 0.95. NaN, with a warning, if there are so
        few columns that the components leave fewer than three directions out.

    Examples
    --------
    >>> from skdiverse.datasets import make_gmm_pool
    >>> X, _ = make_gmm_pool(3000, n_clusters=10, n_features=64, random_state=0)
    >>> subspace_coverage(X, X), subspace_coverage(X[:5], X) < 0.1
    (0.95, True)
    """
    coverage = SubspaceCoverage(calibration, variance=variance, quantile=quantile, metric=metric)
    coverage._check_parameters()
    with threads(n_jobs):
        subset, pool = views(subset, pool, metric)
        return coverage._fit(pool)._score(subset)
