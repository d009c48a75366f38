import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from skdiverse._engine.linear import gram, spectrum
from skdiverse._engine.linear.lanczos import leading_eigenpairs
from skdiverse._engine.pools.pool import as_pool
from skdiverse.decomposition import StreamingPCA


def rows_with(singular_values, n_rows, width):
    rng = np.random.default_rng(0)
    left = rng.normal(size=(n_rows, len(singular_values)))
    left = np.linalg.qr(left - left.mean(axis=0))[0]
    right = np.linalg.qr(rng.normal(size=(width, len(singular_values))))[0]
    return left * singular_values @ right.T + 0.5


SPECTRA = {
    "falling": np.geomspace(100, 0.01, 190),
    "flat": np.linspace(100, 99, 190),
    "repeated": np.r_[[100] * 5, [50] * 7, np.geomspace(10, 1, 100)],
    "low rank": np.array([100, 20, 3]),
}
#: Rows, columns, and the size up to which a pool is read several times.
ROUTES = {"passes": (200, 300, 2**28), "scatter": (400, 200, 0), "gram": (200, 300, 0)}


@pytest.mark.parametrize("form", [np.float32, np.float64, sparse.csr_array])
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("kind", SPECTRA)
def test_every_route_gives_the_leading_axes(monkeypatch, kind, route, form):
    n_rows, width, reread = ROUTES[route]
    monkeypatch.setattr(spectrum, "_LARGE_SIDE", 100)
    monkeypatch.setattr(spectrum, "_REREAD_VALUES", reread)
    X = rows_with(SPECTRA[kind], n_rows, width)
    pca = StreamingPCA(8).fit(form(X))
    expected = np.pad(SPECTRA[kind] ** 2, (0, 8))[:8]
    error = 1e-5 if form is np.float32 else 1e-9
    assert_allclose(pca.singular_values_**2, expected, atol=error * expected[0])
    assert_allclose(pca.explained_variance_ratio_, expected / sum(SPECTRA[kind] ** 2), atol=error)
    assert_allclose(pca.components_ @ pca.components_.T, np.eye(8), atol=error)
    scores = (X - pca.mean_) @ pca.components_.T
    assert_allclose(scores.T @ scores, np.diag(expected), atol=error * expected[0])


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("dtype", "size"), [(np.float32, 1e3), (np.float64, 1e7), (sparse.csr_array, 1e7)]
)
def test_one_huge_column_does_not_drown_the_other_axes(monkeypatch, route, dtype, size):
    n_rows, width, reread = ROUTES[route]
    monkeypatch.setattr(spectrum, "_LARGE_SIDE", 100)
    monkeypatch.setattr(spectrum, "_REREAD_VALUES", reread)
    X = rows_with(SPECTRA["falling"], n_rows, width)
    X[:, 77] = np.arange(n_rows) * size
    pca = StreamingPCA(8).fit(dtype(X))
    _, lengths, axes = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    assert_allclose(pca.singular_values_, lengths[:8], rtol=1e-3)
    assert_allclose(abs(np.vecdot(pca.components_, axes[:8])), 1, atol=1e-3)


@pytest.mark.parametrize("shape", [(400, 200), (200, 300)])
def test_one_junk_row_does_not_drown_the_other_axes(shape):
    X = rows_with(SPECTRA["falling"], *shape).astype(np.float32)
    X[5] = -99_999
    expected = np.linalg.svd(X - X.mean(axis=0, dtype=float), compute_uv=False)[:8]
    assert_allclose(StreamingPCA(8).fit(X).singular_values_, expected, rtol=1e-4)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("scale", [1e-100, 1e140])
def test_every_route_takes_any_scale(monkeypatch, route, scale):
    n_rows, width, reread = ROUTES[route]
    monkeypatch.setattr(spectrum, "_LARGE_SIDE", 100)
    monkeypatch.setattr(spectrum, "_REREAD_VALUES", reread)
    pca = StreamingPCA(8).fit(rows_with(SPECTRA["falling"], n_rows, width) * scale)
    assert_allclose(pca.singular_values_, SPECTRA["falling"][:8] * scale, rtol=1e-8)


def test_wide_sparse_rows_stay_sparse():
    X = sparse.random_array((200, 20_000), density=1e-3, format="csr", rng=0)
    tracemalloc.start()
    pca = StreamingPCA(2).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * 20_000 * 8 / 4
    rows = X.toarray() - pca.mean_
    expected = np.sqrt(np.linalg.eigvalsh(rows @ rows.T)[:-3:-1])
    assert_allclose(np.linalg.norm(rows @ pca.components_.T, axis=0), expected)


def test_lanczos_stops_early_on_a_clear_spectrum_and_gives_up_on_a_flat_one():
    calls = []

    def times(vectors):
        calls.append(len(vectors))
        return vectors * diagonal

    diagonal = 0.9 ** np.arange(2000)
    values, vectors = leading_eigenpairs(times, 2000, 4, 1000, 1e-12)
    assert_allclose(values, diagonal[:4])
    assert_allclose(abs(vectors), np.eye(4, 2000), atol=1e-8)
    assert sum(calls) < 200
    diagonal = np.linspace(1, 0.9, 2000)
    assert leading_eigenpairs(times, 2000, 4, 100, 1e-12) is None


@pytest.mark.parametrize("n_components", [None, 3, 0.9])
def test_few_rows_may_be_of_any_width(n_components):
    X = rows_with(np.geomspace(9, 1, 11), 12, 50_000)
    pca = StreamingPCA(n_components).fit(X)
    expected = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)[: pca.n_components_]
    assert pca.n_components_ == {None: 12, 3: 3, 0.9: 6}[n_components]
    assert_allclose(pca.singular_values_, expected, atol=1e-6)
    assert_allclose(pca.components_ @ pca.components_.T, np.eye(len(expected)), atol=1e-9)


def test_equal_rows_have_no_variance_by_passes(monkeypatch):
    monkeypatch.setattr(spectrum, "_LARGE_SIDE", 100)
    assert not StreamingPCA(2).fit(np.full((120, 150), 0.1)).explained_variance_.any()


def test_a_gram_matrix_in_tiles_is_the_whole_one(monkeypatch):
    monkeypatch.setattr(gram, "_TASK", 1)
    monkeypatch.setattr(gram, "_TILE", 7)
    X = np.random.default_rng(0).normal(3, 1e-3, (30, 9))
    mean, rows, scale, _ = gram.centred(as_pool(X), "X")
    assert_allclose(rows / scale + mean, X)
    whole = rows @ rows.T
    assert_allclose(gram.gram(rows), whole, atol=1e-15)
    assert_allclose(gram.gram_sums(rows), [whole.trace(), (whole**2).sum()])
