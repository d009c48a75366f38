"""Many logistic regressions on one set of rows, solved in lockstep by matrix products.

Each target's model is that of scikit-learn's ``LogisticRegression(C=1)``. The solver is
conjugate gradients, with one preconditioner for all targets, and line searches that need no
matrix product. Arrays are laid out as (class, target, row or feature).
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from skdiverse._engine.jit import inner, kernel
from skdiverse._engine.rows import Rows, dense

_CURVATURE = 1 / 300  # of the loss at a typical row, most of which are classified surely
_TOLERANCE = 4e-5  # on the decrease that is left, as a share of the objective
_MAX_STEPS = 500
_ABSENT = -1e30  # the score of a class that a target never takes


class Models(NamedTuple):
    weights: np.ndarray  #: (n_classes, n_targets, n_features + 1), intercept last
    offsets: np.ndarray  #: (n_classes, n_targets); 0, or far below for an absent class

    def margins(self, rows: Rows) -> np.ndarray:
        """The gap between the two highest probabilities, for each target and row."""
        scores = _times(self.weights[..., :-1], rows.T)
        gaps = np.empty(scores.shape[1:], np.float32)
        _gaps(scores, self.offsets + self.weights[..., -1], *_workspace(scores), gaps)
        return gaps


def _workspace(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Room for one target's probabilities, and for two more lines."""
    return np.empty_like(scores[:, 0], order="C"), np.empty((2, scores.shape[2]), np.float32)


def _times(stacked: np.ndarray, matrix: Rows) -> np.ndarray:
    """``stacked @ matrix``. Everything here sums to zero over classes, so the last is free."""
    out = np.empty((*stacked.shape[:2], matrix.shape[1]), np.float32)
    left, flat = (part[:-1].reshape(-1, part.shape[2]) for part in (stacked, out))
    if isinstance(matrix, np.ndarray):
        np.matmul(left, matrix, out=flat)
    else:
        flat[:] = left @ matrix
    np.negative(out[:-1].sum(axis=0), out=out[-1])
    return out


class Design:
    """Training rows, prepared once for any number of targets.

    With more columns than rows, the weights lie in the span of the rows. The problem is then
    solved in an orthonormal basis of that span: with ``X Xᵀ = L Lᵀ``, the rows become ``L``.
    """

    def __init__(self, rows: Rows) -> None:
        self._wide = rows.astype(float) if rows.shape[1] > rows.shape[0] else None
        if self._wide is not None:
            gram = dense(self._wide @ self._wide.T)
            gram[np.diag_indices_from(gram)] += 1e-10 * (gram.diagonal() + 1)
            rows = self._factor = linalg.cholesky(gram, lower=True, check_finite=False)
        self.features = np.ones((rows.shape[0], rows.shape[1] + 1), np.float32)
        self.features[:, :-1] = dense(rows)
        self.is_penalised = np.append(np.ones(rows.shape[1], np.float32), np.float32(0))
        hessian = (self.features.T @ self.features).astype(float) * _CURVATURE
        # The small multiple keeps it positive definite, whatever float32 rounded.
        hessian[np.diag_indices_from(hessian)] += self.is_penalised + 1e-4 * hessian.diagonal()
        factor = linalg.cholesky(hessian, lower=True, check_finite=False)
        lower = linalg.lapack.dpotri(factor, lower=True)[0].astype(np.float32)
        self.preconditioner = lower + np.tril(lower, -1).T

    def to_basis(self, weights: np.ndarray) -> np.ndarray:
        if self._wide is None:
            return weights.copy()
        scores = self._wide @ weights.reshape(-1, weights.shape[2])[:, :-1].T
        return _with_slopes(weights, linalg.solve_triangular(self._factor, scores, lower=True))

    def from_basis(self, weights: np.ndarray) -> np.ndarray:
        if self._wide is None:
            return weights
        slopes = weights.reshape(-1, weights.shape[2])[:, :-1].T
        per_row = linalg.solve_triangular(self._factor, slopes, lower=True, trans="T")
        return _with_slopes(weights, self._wide.T @ per_row)


def _with_slopes(weights: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The intercepts of ``weights`` after new slopes, given with a column per class and target."""
    parts = [slopes.T.reshape(*weights.shape[:2], -1), weights[..., -1:]]
    return np.ascontiguousarray(np.concatenate(parts, axis=2, dtype=np.float32))


def fit_logistic(
    design: Design, labels: np.ndarray, n_classes: int, start: np.ndarray | None = None
) -> Models:
    """Fit a model to each line of ``labels``, from the weights ``start`` if there are any."""
    features, n_targets = design.features, len(labels)
    is_class = np.ascontiguousarray(labels == np.arange(n_classes)[:, None, None])
    present = is_class.any(axis=2)
    offsets = np.where(present, 0, _ABSENT).astype(np.float32)
    # scikit-learn penalises the difference of two classes' weights, which is twice their squares.
    strength = np.where(present.sum(axis=0) == 2, np.float32(2), np.float32(1))
    penalty = strength[:, None] * design.is_penalised
    if start is None:
        weights = np.zeros((n_classes, n_targets, features.shape[1]), np.float32)
    else:
        weights = design.to_basis(start)
    scores = _times(weights, features.T)
    errors, lengths = np.empty_like(scores), np.ones(n_targets)
    workspace = _workspace(scores)
    _errors(scores, offsets, is_class, *workspace, errors)
    direction, previous, previous_size = np.zeros_like(weights), np.zeros_like(weights), np.inf
    for _ in range(_MAX_STEPS):
        pull = penalty * weights
        gradient = _times(errors, features) + pull
        descent = _times(gradient, design.preconditioner)
        size = _dots(gradient, descent)
        objective = _dots(pull, weights) + 4 * _dots(errors, errors)  # roughly, and doubled
        if size.sum() <= _TOLERANCE * objective.sum() + 1e-8:
            break
        # Polak and Ribière's rule, starting afresh wherever it would not lead downhill.
        memory = np.maximum((size - _dots(gradient, previous)) / previous_size, 0)
        memory[memory * _dots(gradient, direction) >= size] = 0
        direction = memory[:, None].astype(np.float32) * direction - descent
        previous, previous_size = descent, size + 1e-30
        along = np.array([_dots(part, direction) for part in (gradient, pull, penalty * direction)])
        moves = _times(direction, features.T)
        _search(scores, moves, offsets, is_class, along, *workspace, lengths, errors)
        weights += lengths[:, None].astype(np.float32) * direction
    return Models(design.from_basis(weights), offsets)


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.vecdot(left, right).sum(axis=0, dtype=float)


@inner
def _exp(x: np.float32) -> np.float32:
    """``exp(x)`` for x ≤ 0, to six digits. Unlike the C library's, it vectorises."""
    one = np.float32(1)
    x = x if x > np.float32(-30) else np.float32(-30)  # denormal results are slow to multiply
    power = np.int32(x * np.float32(1.442695) - np.float32(0.5))
    x -= np.float32(power) * np.float32(0.6931472)
    tail = np.float32(1 / 6) + x * (np.float32(0.041918) + x * np.float32(0.008369))
    series = one + x * (one + x * (np.float32(0.49999) + x * tail))
    return series * np.int32((power + 127) << 23).view(np.float32)


@inner
def _softmax(values: np.ndarray, scratch: np.ndarray) -> None:
    """Turn one target's scores, of shape (n_classes, n_rows), into probabilities."""
    top, total = scratch[0], scratch[1]
    for i in range(len(top)):
        top[i], total[i] = -np.inf, 0
    for k in range(len(values)):
        row = values[k]
        for i in range(len(row)):
            top[i] = row[i] if row[i] > top[i] else top[i]
    for k in range(len(values)):
        row = values[k]
        for i in range(len(row)):
            row[i] = _exp(row[i] - top[i])
            total[i] += row[i]
    for k in range(len(values)):
        row = values[k]
        for i in range(len(row)):
            row[i] /= total[i]


@inner
def _probabilities(
    scores: np.ndarray, offsets: np.ndarray, target: int, out: np.ndarray, scratch: np.ndarray
) -> None:
    for k in range(len(out)):
        row, given, offset = out[k], scores[k, target], offsets[k, target]
        for i in range(len(row)):
            row[i] = given[i] + offset
    _softmax(out, scratch)


@kernel
def _errors(
    scores: np.ndarray,
    offsets: np.ndarray,
    is_class: np.ndarray,
    chances: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each probability, less one for the true class: the loss's gradient in the scores."""
    n_classes, n_targets, n_rows = scores.shape
    for target in range(n_targets):
        _probabilities(scores, offsets, target, chances, scratch)
        for k in range(n_classes):
            for i in range(n_rows):
                out[k, target, i] = chances[k, i] - np.float32(is_class[k, target, i])


@kernel
def _search(
    scores: np.ndarray,
    moves: np.ndarray,
    offsets: np.ndarray,
    is_class: np.ndarray,
    along: np.ndarray,
    chances: np.ndarray,
    scratch: np.ndarray,
    lengths: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Move each target's scores to its objective's minimum along ``moves``; update the errors.

    ``along`` holds the objective's slope at the start, and the penalty's slope and curvature.
    The search is Newton's inside a bracket, from the last step's length.
    """
    n_classes, n_targets, n_rows = scores.shape
    mean_move = scratch[0]
    for target in range(n_targets):
        first_slope = along[0, target]
        penalty_slope, penalty_curvature = along[1, target], along[2, target]
        if first_slope > -1e-9:
            lengths[target] = 0
            continue
        low, high, length, trial = 0.0, np.inf, 0.0, max(lengths[target], 0.1)
        for _ in range(30):
            change, length = np.float32(trial - length), trial
            for k in range(n_classes):
                row, move = scores[k, target], moves[k, target]
                for i in range(n_rows):
                    row[i] += change * move[i]
            _probabilities(scores, offsets, target, chances, scratch)
            loss_slope = loss_curvature = np.float32(0)
            for i in range(n_rows):
                mean_move[i] = 0
            for k in range(n_classes):
                chance, move, error = chances[k], moves[k, target], errors[k, target]
                truth = is_class[k, target]
                for i in range(n_rows):
                    error[i] = chance[i] - np.float32(truth[i])
                for i in range(n_rows):
                    loss_slope += error[i] * move[i]
                    loss_curvature += chance[i] * move[i] * move[i]
                    mean_move[i] += chance[i] * move[i]
            for i in range(n_rows):
                loss_curvature -= mean_move[i] * mean_move[i]
            slope = loss_slope + penalty_slope + length * penalty_curvature
            if abs(slope) <= -0.1 * first_slope:
                break
            low, high = (length, high) if slope < 0 else (low, length)
            trial = length - slope / (max(loss_curvature, 0) + penalty_curvature)
            if not low < trial < min(high, 10 * length):
                trial = min((low + high) / 2, 10 * length)
        lengths[target] = length


@kernel
def _gaps(
    scores: np.ndarray,
    offsets: np.ndarray,
    chances: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    n_classes, n_targets, n_rows = scores.shape
    first, second = scratch[0], scratch[1]
    for target in range(n_targets):
        _probabilities(scores, offsets, target, chances, scratch)
        for i in range(n_rows):
            first[i] = second[i] = 0
        for k in range(n_classes):
            for i in range(n_rows):
                second[i] = max(second[i], min(first[i], chances[k, i]))
                first[i] = max(first[i], chances[k, i])
        for i in range(n_rows):
            out[target, i] = first[i] - second[i]
