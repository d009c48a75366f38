import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from skdiverse._engine.linear import logistic
from skdiverse._engine.linear.logistic import Design, fit_logistic
from skdiverse._engine.picking import uncertainty
from skdiverse._engine.picking.responses import Responses, quantile_bins
from skdiverse._engine.picking.uncertainty import Uncertainty
from skdiverse._engine.pools.pool import as_pool


def naive_margins(X, labels, candidates):
    """One converged scikit-learn model for each line of ``labels``."""
    margins = np.ones((len(labels), len(candidates)))
    for margin, target in zip(margins, labels, strict=True):
        if len(set(target)) > 1:
            model = LogisticRegression(tol=1e-8, max_iter=10_000).fit(X.astype(float), target)
            second, first = np.sort(model.predict_proba(candidates))[:, -2:].T
            margin[:] = first - second
    return margins


def naive_bins(values, n_bins):
    return (stats.rankdata(values, axis=1) - 0.5) * n_bins // values.shape[1]


def regression_problem(n_rows, n_features, n_targets):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 8)) @ rng.normal(size=(8, n_features))
    X += rng.normal(size=X.shape)
    y = X @ rng.normal(size=(n_features, n_targets)) / n_features**0.5
    return X, y + rng.normal(size=y.shape)


@settings(max_examples=40)
@given(
    n_rows=st.integers(1, 60),
    n_features=st.integers(1, 40),
    n_classes=st.integers(2, 5),
    kind=st.sampled_from([np.asarray, sparse.csr_array]),
    is_warm=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_converges_to_the_models_of_scikit_learn(
    n_rows, n_features, n_classes, kind, is_warm, seed
):
    """Over tall and wide rows, repeated rows, absent classes, and a start from other labels."""
    rng = np.random.default_rng(seed)
    X, candidates = rng.normal(size=(2, n_rows, n_features)).astype(np.float32)
    X[0] = X[-1]
    labels = rng.integers([[0], [n_classes - 2], [n_classes - 1]], n_classes, (3, n_rows))
    design = Design(kind(X))
    start = fit_logistic(design, np.roll(labels, 1, axis=1), n_classes).weights if is_warm else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logistic, "_TOLERANCE", 1e-8)
        found = fit_logistic(design, labels, n_classes, start).margins(kind(candidates))
    assert_allclose(found, naive_margins(X, labels, candidates), atol=5e-3)


def test_exp_is_accurate_and_never_denormal():
    x = np.linspace(-30, 0, 2000, dtype=np.float32)
    assert_allclose([logistic._exp(value) for value in x], np.exp(x.astype(float)), rtol=1e-5)
    assert 1e-14 < logistic._exp(np.float32(-1e30)) < 1e-12


@given(st.lists(st.integers(0, 8), min_size=1, max_size=40), st.integers(2, 5))
def test_bins_follow_the_middle_rank(values, n_bins):
    values = np.array([values], float)
    assert_array_equal(quantile_bins(values, n_bins), naive_bins(values, n_bins))


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_mean_margins_at_the_default_tolerance_round_after_round(kind):
    X, y = regression_problem(900, 60, 4)
    X[:, 0], X[:, 1] = 7.0, np.maximum(X[:, 1], 0) * 1e5
    scaled, candidates = StandardScaler().fit_transform(X), np.arange(400, 900)
    models = Uncertainty(as_pool(kind(X)), np.ones(900, bool), Responses(y, 900, 3))
    for n_measured in (40, 100, 400):
        found = models.mean_margins(np.arange(n_measured), candidates)
        labels = naive_bins(y[:n_measured].T, 3)
        expected = naive_margins(scaled[:n_measured], labels, scaled[candidates]).mean(axis=0)
        assert np.corrcoef(found, expected)[0, 1] > 0.999
        assert_allclose(found, expected, atol=0.03)


@pytest.mark.parametrize("container", [np.asarray, as_pool])
def test_targets_in_several_groups_give_the_same_margins(monkeypatch, container):
    X, y = regression_problem(200, 10, 100)

    def margins():
        models = Uncertainty(as_pool(X), np.ones(200, bool), Responses(container(y), 200, 3))
        return [models.mean_margins(np.arange(n), np.arange(100, 200)) for n in (50, 100)]

    together = margins()
    monkeypatch.setattr(uncertainty, "_GROUP_VALUES", 1)
    monkeypatch.setattr(uncertainty, "_KEPT_VALUES", 1000)
    assert_allclose(margins(), together, atol=2e-3)
