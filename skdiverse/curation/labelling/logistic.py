"""A logistic regression that is refitted from scratch while a person waits."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize

from skdiverse._engine.jit import kernel
from skdiverse._engine.rows import batches
from skdiverse._engine.threads import parallel_map

_TYPICAL_CURVATURE = 0.12  # p (1 - p), between sure rows (0) and unsure ones (0.25)
_HESSIAN_ROWS = 4000
_BLOCK_ROWS = 8192


def fit_logistic(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, C: float
) -> tuple[np.ndarray, float]:
    """Return the coefficients and intercept of ``LogisticRegression(C=C)`` for centred rows.

    L-BFGS runs in coordinates that whiten an estimate of the Hessian, where it needs about
    20 passes however skewed the spectrum is. So no warm start is needed, and the model depends
    on the labels alone, not on the order of the questions.
    """
    some = X[:: max(len(X) // _HESSIAN_ROWS, 1)]
    curvature = _TYPICAL_CURVATURE * weights.sum()
    root = cholesky(some.T @ some * (curvature / len(some)) + np.eye(X.shape[1]) / C)
    signs = np.where(y, 1.0, -1.0)
    blocks = [(X[cut], signs[cut], weights[cut]) for cut in batches(len(X), _BLOCK_ROWS)]

    def unwhiten(point: np.ndarray) -> tuple[np.ndarray, float]:
        return solve_triangular(root, point[:-1], check_finite=False), point[-1] / curvature**0.5

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        coef, intercept = unwhiten(point)
        model = coef.astype(X.dtype), intercept
        parts = parallel_map(lambda block: _loss_and_gradient(*block, *model), blocks)
        loss, gradient, slope = map(sum, zip(*parts, strict=True))
        whitened = solve_triangular(root, gradient + coef / C, trans="T", check_finite=False)
        return loss + coef @ coef / (2 * C), np.append(whitened, slope / curvature**0.5)

    start = np.zeros(X.shape[1] + 1)
    options = {"gtol": 0.01, "ftol": 1e-7, "maxiter": 200}
    return unwhiten(
        minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options).x
    )


@kernel
def _loss_and_gradient(
    X: np.ndarray, signs: np.ndarray, weights: np.ndarray, coef: np.ndarray, intercept: float
) -> tuple[float, np.ndarray, float]:
    """Each row is used for both sums while it is in the cache, which halves the time."""
    loss, gradient, total_slope = 0.0, np.zeros(len(coef), np.float32), 0.0
    for i in range(len(X)):
        score = np.float32(0)
        for j in range(len(coef)):
            score += X[i, j] * coef[j]
        margin = signs[i] * (score + intercept)
        odds = np.exp(-abs(margin))
        loss += weights[i] * (np.log1p(odds) - min(margin, 0.0))
        slope = np.float32(-signs[i] * weights[i] * (odds if margin > 0 else 1.0) / (1 + odds))
        total_slope += float(slope)
        for j in range(len(coef)):
            gradient[j] += slope * X[i, j]
    return loss, gradient, total_slope
