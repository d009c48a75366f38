"""A logistic regression that is refitted from scratch while a person waits."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.special import expit

_TYPICAL_CURVATURE = 0.12  # p (1 - p), between sure rows (0) and unsure ones (0.25)
_HESSIAN_ROWS = 4000


def fit_logistic(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, C: float
) -> tuple[np.ndarray, float]:
    """Return the coefficients and intercept of ``LogisticRegression(C=C)`` for centred rows.

    L-BFGS runs in coordinates that whiten an estimate of the Hessian, where it needs about
    20 passes however skewed the spectrum is. So no warm start is needed, and the model depends
    on the labels alone, not on the order of the questions.
    """
    some = X[:: max(len(X) // _HESSIAN_ROWS, 1)].astype(np.float64)
    curvature = _TYPICAL_CURVATURE * weights.sum()
    root = cholesky(some.T @ some * (curvature / len(some)) + np.eye(X.shape[1]) / C)
    signs = np.where(y, 1.0, -1.0)

    def unwhiten(point: np.ndarray) -> tuple[np.ndarray, float]:
        return solve_triangular(root, point[:-1], check_finite=False), point[-1] / curvature**0.5

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        coef, intercept = unwhiten(point)
        margins = signs * (X @ coef.astype(X.dtype) + intercept)
        slopes = -signs * weights * expit(-margins)
        gradient = slopes.astype(X.dtype) @ X + coef / C
        return weights @ np.logaddexp(0, -margins) + coef @ coef / (2 * C), np.append(
            solve_triangular(root, gradient, trans="T", check_finite=False),
            slopes.sum() / curvature**0.5,
        )

    start = np.zeros(X.shape[1] + 1)
    options = {"gtol": 0.01, "ftol": 1e-7, "maxiter": 200}
    return unwhiten(
        minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options).x
    )
