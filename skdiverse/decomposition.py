"""Principal components of a pool of any size."""

import os
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy import linalg
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.extmath import svd_flip
from sklearn.utils.validation import check_array, check_is_fitted

from skdiverse._engine.files import PathLike
from skdiverse._engine.linear.projection import Projection, is_mapped, project, spill
from skdiverse._engine.linear.spectrum import fits_in_memory, is_wide, spectrum
from skdiverse._engine.parameters import check_columns
from skdiverse._engine.pools.pool import Pool, as_pool
from skdiverse._engine.progress import verbosity
from skdiverse._engine.threads import threads

__all__ = ["StreamingPCA"]

_MOST_FEATURES = 16_384  # the covariance then takes 2 GB
_SMALL_OUTPUT = 2**24  # values


class StreamingPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Exact PCA, with memory that does not grow with the number of rows.

    A large pool is read once. A few components of a small, wide one take several quicker passes.
    Rows may have up to 16,384 columns, or any number if the pool has at most 2²⁷ values.

    An array is transformed into an array. A pool, or an h5py, Zarr or Dask array, is transformed
    into a `Pool` that keeps its metadata and stays out of memory.

    Parameters
    ----------
    n_components : int, float or None, default=None
        A count or, as a float in (0, 1), the share of the variance to keep. None keeps all.
    whiten : bool, default=False
        Whether to scale the components to unit variance. Those with no variance become zero.
    spill : bool or path, default=True
        Whether a pool's output is written to a temporary file, or the folder for that file.
        False gives a view that takes no space and projects rows each time they are read. On a
        Dask cluster the output is always a view. The values are the same.
    n_jobs : int or None, default=None
        Threads to use. None follows the BLAS thread limit, and -1 uses every core.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The principal axes, with the signs that scikit-learn's ``PCA`` gives them.
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray
        One value for each component, in falling order.
    mean_ : ndarray of shape (n_features,)
    n_components_, n_samples_ : int

    Examples
    --------
    >>> from skdiverse.datasets import load_pool, make_gmm_pool
    >>> pool = load_pool(make_gmm_pool(2000, n_clusters=11, random_state=0)[0])
    >>> StreamingPCA(0.9).fit_transform(pool)
    <Pool of 2,000 x 10 float32>
    """

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        whiten: bool = False,
        spill: bool | PathLike = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.spill = spill
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the principal axes of ``X``.

        Parameters
        ----------
        X : array-like, sparse matrix or Pool of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        pool = as_pool(X)
        self._check_parameters(pool)
        wanted: Any = self.n_components
        wanted = min(pool.shape) if wanted is None else wanted
        count = int(wanted) if isinstance(wanted, Integral) else None
        with threads(self.n_jobs), verbosity(self.verbose):
            mean, squares, total, axes = spectrum(pool, "X", count, clear=count or 0)
            squares = squares[: min(pool.shape)]
            shares = squares / (total or 1)
            if count is None:
                count = int(np.cumsum(shares).searchsorted(wanted, "right")) + 1 if total else 1
            squares, shares, axes = squares[:count], shares[:count], axes[:count]
            if is_wide(pool):
                axes = _completed(axes, len(squares))
        check_columns(self, X, pool.shape[1], reset=True)
        axes = svd_flip(None, axes[: len(squares)].copy(), u_based_decision=False)[1]
        self.n_samples_, self.n_components_ = len(pool), len(squares)
        self.mean_, self.components_ = mean, axes.astype(pool.empty.dtype, copy=False)
        self.singular_values_ = np.sqrt(squares)
        self.explained_variance_ = squares / max(len(pool) - 1, 1)
        self.explained_variance_ratio_ = shares
        return self

    def _check_parameters(self, pool: Pool) -> None:
        n_rows, width = pool.shape
        if width > _MOST_FEATURES and not fits_in_memory(pool):
            raise ValueError(
                f"X has {width:,} columns, and StreamingPCA takes at most {_MOST_FEATURES:,} "
                "unless there are few rows. Use scikit-learn's TruncatedSVD or a random projection."
            )
        if not isinstance(self.spill, bool | np.bool_) and not (
            isinstance(self.spill, str | os.PathLike) and os.path.isdir(self.spill)  # noqa: PTH112
        ):
            raise ValueError(f"spill must be True, False or a folder, not {self.spill!r}.")
        wanted: Any = self.n_components
        if isinstance(wanted, Integral):
            is_valid = not isinstance(wanted, bool) and 1 <= int(wanted) <= min(n_rows, width)
        else:
            is_valid = wanted is None or (isinstance(wanted, Real) and 0 < float(wanted) < 1)
        if not is_valid:
            raise ValueError(
                f"n_components must be a count from 1 to min(n_samples={n_rows}, "
                f"n_features={width}), a share in (0, 1) or None, not {wanted!r}."
            )

    def _spreads(self) -> np.ndarray:
        """What whitening divides by: zero for an axis whose variance is only rounding error."""
        variances = self.explained_variance_
        noise = variances[0] * np.finfo(self.components_.dtype).eps
        return np.sqrt(np.where(variances > noise, variances, 0))

    def transform(self, X: Any) -> Any:
        """Project ``X`` onto the principal axes.

        Parameters
        ----------
        X : array-like, sparse matrix or Pool of shape (n_samples, n_features)

        Returns
        -------
        ndarray or Pool of shape (n_samples, n_components)
            A large memory map gives another, of a temporary file.
        """
        check_is_fitted(self, "components_")
        pool = as_pool(X)
        check_columns(self, X, pool.shape[1], reset=False)
        matrix, dtype = self.components_.T, pool.empty.dtype
        if self.whiten:
            spreads = self._spreads()
            matrix = matrix / np.where(spreads > 0, spreads, np.inf)
        projection = Projection(self.mean_.astype(dtype), np.ascontiguousarray(matrix, dtype))
        folder = self.spill if isinstance(self.spill, str | os.PathLike) else None
        with threads(self.n_jobs), verbosity(self.verbose):
            if pool is X or not pool.in_memory:
                if pool.is_remote or not self.spill:
                    return pool.transformed(projection)
                return spill(pool, projection, folder)
            if self.spill and is_mapped(X) and len(pool) * self.n_components_ > _SMALL_OUTPUT:
                return spill(pool, projection, folder).load()
            return project(pool, projection)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The rows of the original space that have these coordinates.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        check_is_fitted(self, "components_")
        X = check_array(X, dtype=[np.float64, np.float32])
        if X.shape[1] != self.n_components_:
            raise ValueError(f"X has {X.shape[1]} columns, not {self.n_components_} components.")
        axes = self.components_ * self._spreads()[:, None] if self.whiten else self.components_
        return X @ axes.astype(X.dtype) + self.mean_.astype(X.dtype)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _completed(axes: np.ndarray, count: int) -> np.ndarray:
    """``count`` exactly orthonormal axes. Any beyond the given ones carry no variance."""
    padded = np.pad(axes[:count], ((0, max(count - len(axes), 0)), (0, 0)))
    return linalg.qr(padded.T, mode="economic", overwrite_a=True, check_finite=False)[0].T
