import numpy as np
import pytest
from scipy import sparse
from scipy.stats import genextreme
from sklearn.exceptions import UndefinedMetricWarning

from skdiverse.metrics import SubspaceCoverage, subspace_coverage
from skdiverse.metrics._subspace import extreme_value_quantile
from tests.metrics import naive
from tests.metrics.pools import clustered


@pytest.mark.parametrize("calibration", ["pool", "subset"])
def test_uncovered_rows_are_the_oracles(calibration):
    X, labels = clustered()
    coverage = SubspaceCoverage(calibration).fit(X)
    uncovered = coverage.uncovered(X[labels < 7])
    expected = np.flatnonzero(naive.subspace_uncovered(X[labels < 7], X, calibration))
    np.testing.assert_array_equal(np.sort(uncovered), expected)
    assert (labels[uncovered[:100]] >= 7).all()  # the worst come first
    assert coverage.score(X[labels < 7]) == pytest.approx(1 - len(expected) / len(X))


def test_most_components_kept():
    X = np.random.default_rng(0).normal(size=(1000, 60)) * 0.96 ** np.arange(60)
    assert SubspaceCoverage().fit(X).n_components_ > 30
    expected = 1 - naive.subspace_uncovered(X[:200], X).mean()
    assert subspace_coverage(X[:200], X) == pytest.approx(expected)
    assert subspace_coverage(X[:200], sparse.csr_array(X)) == pytest.approx(expected)


@pytest.mark.parametrize("quantile", [0.5, 0.95])
def test_the_pool_scores_its_quantile(quantile):
    X, _ = clustered()
    assert subspace_coverage(X, X, quantile=quantile) == pytest.approx(quantile)


@pytest.mark.parametrize("scale", [1e-12, 1e-4, 1e12])
@pytest.mark.parametrize("shape", [-0.3, 0, 0.3])
def test_the_extreme_value_fit_finds_the_true_quantile(shape, scale):
    truth = genextreme(shape, 5 * scale, scale)
    errors = truth.rvs(20_000, random_state=0)
    assert extreme_value_quantile(errors, 0.95) / scale == pytest.approx(
        truth.ppf(0.95) / scale, rel=0.02
    )


def test_a_pool_of_low_rank_is_not_judged_by_rounding_error():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(500, 4)) @ np.linalg.qr(rng.normal(size=(30, 4)))[0].T).astype("f4")
    assert subspace_coverage(X[:20], X) == 1
    assert subspace_coverage(X[:3], X) < 0.05


@pytest.mark.parametrize("calibration", ["pool", "subset"])
@pytest.mark.parametrize("width", [1, 2, 10])
def test_too_few_columns_give_no_number(calibration, width):
    X = np.random.default_rng(0).normal(size=(300, width))
    with pytest.warns(UndefinedMetricWarning, match="too few columns"):
        assert np.isnan(subspace_coverage(X[:100], X, calibration))
    with pytest.raises(ValueError, match="too few columns"):
        SubspaceCoverage(calibration).fit(X).uncovered(X[:100])


@pytest.mark.parametrize("bad", [{"calibration": "own"}, {"variance": 95}, {"quantile": 0}])
def test_bad_parameters(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        SubspaceCoverage(**bad).fit(np.eye(4))


def test_a_huge_decomposition_is_refused():
    with pytest.raises(ValueError, match="too many of both"):
        SubspaceCoverage().fit(sparse.eye_array(20_000))


@pytest.mark.parametrize("size", [1e-3, 1e-20])
def test_a_shrunken_set_is_measured_at_the_pools_scale(size):
    X, _ = clustered()
    subset = np.random.default_rng(0).normal(0, size, (100, X.shape[1]))
    assert subspace_coverage(subset, X) == 1 - naive.subspace_uncovered(subset, X).mean() < 0.1


@pytest.mark.parametrize("size", [1e2, 1e3, 1e4, 1e5])
@pytest.mark.parametrize("n_rows", [35, 300])
def test_a_junk_row_does_not_blur_a_float32_set(size, n_rows):
    X = clustered()[0].astype(np.float32)
    subset = X[:n_rows].copy()
    subset[0] = size * np.random.default_rng(0).normal(size=X.shape[1])
    expected = 1 - naive.subspace_uncovered(subset.astype(float), X.astype(float)).mean()
    assert subspace_coverage(subset, X) == pytest.approx(expected, abs=0.005)
