"""Margin sampling beside one scikit-learn ``LogisticRegression`` per target per round."""

import argparse
import copy
import time
import tracemalloc
import warnings
from functools import partial

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.peers.harness import load, machine, publish, table, timed
from skdiverse import MarginSelector
from skdiverse._engine.picking.responses import Responses
from skdiverse._engine.picking.uncertainty import Uncertainty
from skdiverse._engine.pools.pool import as_pool
from skdiverse._engine.threads import parallel_map, threads
from skdiverse.datasets import make_responses

PAGE = "speed/margin.md"
POOLS = ("wordnet", "fashion", "gmm")
N_SELECT, N_TARGETS, BATCH, N_CANDIDATES = 3000, 64, 100, 10_000
ROUNDS = range(BATCH, N_SELECT, BATCH)  # the rows that each round trains on
TIMED_ROUNDS, TIMED_TARGETS = (300, 900, 1500, 2100, 2700), 4
COMPARED_ROUNDS, COMPARED_TARGETS = (300, 1500, 2900), 16


def problem(name, n_targets=N_TARGETS, n_rows=None):
    X = load(name)[:n_rows]
    return X, responses(X, n_targets)


def responses(X, n_targets=N_TARGETS):
    y = make_responses(X, n_targets=n_targets, noise=0, random_state=0)
    noise = np.random.default_rng(1).standard_normal(y.shape, np.float32)
    return y + noise * (y.std() / 2)


def peer_inputs(X, order):
    """Standardised picks and candidates, and the candidates' positions."""
    scaler = StandardScaler()
    for start in range(0, len(X), 20_000):
        scaler.partial_fit(X[start : start + 20_000])
    others = np.setdiff1d(np.arange(len(X)), order)
    candidates = np.sort(np.random.default_rng(0).choice(others, N_CANDIDATES, replace=False))
    return scaler.transform(X[order]), scaler.transform(X[candidates]), candidates


def peer_margins(model, rows, responses, candidates):
    bins = np.digitize(responses, np.quantile(responses, [1 / 3, 2 / 3]))
    second, first = np.sort(model.fit(rows, bins).predict_proba(candidates))[:, -2:].T
    return first - second


def peer_mean_margins(model, rows, targets, candidates):
    margins = parallel_map(lambda y: peer_margins(clone(model), rows, y, candidates), targets)
    return np.mean(list(margins), axis=0)


def peer_seconds(rows, y, candidates):
    """A whole selection on one thread, scaled from a sample; the faster of cold and warm starts."""
    cold = warm = 0
    for size in TIMED_ROUNDS:
        for target in y.T[:TIMED_TARGETS]:
            earlier = LogisticRegression(warm_start=True)
            peer_margins(earlier, rows[: size - BATCH], target[: size - BATCH], candidates[:1])
            inputs = rows[:size], target[:size], candidates
            cold += timed(partial(peer_margins, LogisticRegression(), *inputs), repeats=1)[0]
            warm += timed(partial(peer_margins, copy.copy(earlier), *inputs), repeats=1)[0]
    return min(cold, warm) * len(ROUNDS) / len(TIMED_ROUNDS) * N_TARGETS / TIMED_TARGETS


def speed():
    lines, cores = [], joblib.cpu_count()
    for name in POOLS:
        X, y = problem(name)
        MarginSelector(200).fit(X[:10_000], y[:10_000])
        ours, fitted = timed(partial(MarginSelector(N_SELECT, random_state=0).fit, X, y), repeats=2)
        rows, candidates, _ = peer_inputs(X, fitted.order_)
        with threadpool_limits(1):
            peer = peer_seconds(rows, y[fitted.order_], candidates)
        pool = f"{name}, {len(X):,} x {X.shape[1]}"
        ratios = f"{peer / ours:.0f}x", f"{peer / cores / ours:.0f}x"
        lines.append([pool, f"{ours:.1f} s", f"{peer:.0f} s", *ratios])
    header = ["Pool", "skdiverse", "Peer (scaled)", "Ratio", "If the peer used all cores perfectly"]
    publish(PAGE, "speed", f"{table(header, lines)}\n\n{machine()}")


def agreement():
    peers = (LogisticRegression(solver="newton-cg", tol=1e-6), LogisticRegression())
    lines = []
    for name in POOLS:
        X, y = problem(name)
        order = MarginSelector(N_SELECT, random_state=0).fit(X, y).order_
        rows, candidates, positions = peer_inputs(X, order)
        y = y[:, :COMPARED_TARGETS]
        with threads():
            models = Uncertainty(as_pool(X), np.ones(len(X), bool), Responses(y, len(X), 3))
            ours = {size: models.mean_margins(order[:size], positions) for size in ROUNDS}
            for size in COMPARED_ROUNDS:
                targets = y[order[:size]].T
                converged, default = (
                    peer_mean_margins(peer, rows[:size], targets, candidates) for peer in peers
                )
                r = np.corrcoef([ours[size], converged, default])
                lines.append([name, f"{size:,}", *(f"{r:.5f}" for r in r[np.triu_indices(3, 1)])])
    header = ["Pool", "Rows", "Ours, converged peer", "Ours, default peer", "The two peers"]
    publish(PAGE, "agreement", table(header, lines))


def voxels():
    lines = []
    for n_targets in (64, 640, 6400):
        X, y = problem("wordnet", n_targets, n_rows=20_000)
        selector = MarginSelector(100, random_state=0)
        measured = np.arange(len(X)) < 500
        selector.fit(X, y[:, :2], already_selected=measured)
        tracemalloc.start()
        start = time.perf_counter()
        selector.fit(X, y, already_selected=measured)
        seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        lines.append([f"{n_targets:,}", f"{seconds:.1f} s", f"{peak / 1e6:.0f} MB"])
    publish(PAGE, "voxels", table(["Targets", "Time", "Extra memory"], lines))


def main(arguments):
    parts = {part.__name__: part for part in (speed, agreement, voxels)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers margin", description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args(arguments).only
    warnings.simplefilter("ignore", ConvergenceWarning)  # the default peer stops at 100 steps
    for name in [only] if only else parts:
        parts[name]()
