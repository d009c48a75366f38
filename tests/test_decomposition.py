import pickle
import shutil
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdiverse import KCenterSelector, decomposition
from skdiverse._engine.linear.projection import is_mapped
from skdiverse.datasets import Pool, load_pool
from skdiverse.decomposition import StreamingPCA
from tests import naive
from tests.disk import small_disk
from tests.strategies import pools

X = np.random.default_rng(0).normal(size=(3000, 40)) * np.geomspace(5, 0.1, 40) + 3


@parametrize_with_checks([StreamingPCA(), StreamingPCA(0.9, whiten=True)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("n_components", [None, 1, 7, 0.9])
def test_it_is_scikit_learns_exact_pca(n_components, whiten, form):
    ours = StreamingPCA(n_components, whiten=whiten).fit(form(X))
    theirs = PCA(n_components, whiten=whiten, svd_solver="full").fit(X)
    for name in vars(ours).keys() - ours.get_params().keys():
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-7)
    reduced = ours.transform(form(X))
    np.testing.assert_allclose(reduced, theirs.transform(X), atol=1e-7)
    np.testing.assert_allclose(
        ours.inverse_transform(reduced), theirs.inverse_transform(reduced), atol=1e-7
    )


@given(pools())
def test_variances_survive_offsets_and_scales(rows):
    values = naive.values(rows)
    expected = np.linalg.svd(values - values.mean(axis=0), compute_uv=False) ** 2
    found = StreamingPCA().fit(rows).singular_values_ ** 2
    floor = 1e-12 * (values**2).sum() if sparse.issparse(rows) else 1e-28 * (values**2).sum()
    np.testing.assert_allclose(found, expected, atol=1e-5 * expected[0] + floor)


def test_whitening_does_not_blow_up_rounding_errors():
    flat = np.float32(X[:, :3] @ np.random.default_rng(0).normal(size=(3, 8)))
    spreads = StreamingPCA(whiten=True).fit_transform(flat).std(axis=0, ddof=1)
    np.testing.assert_allclose(spreads, [1, 1, 1, 0, 0, 0, 0, 0], atol=1e-3)
    assert not StreamingPCA(0.5, whiten=True).fit_transform(np.ones((5, 3))).any()


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
@pytest.mark.parametrize("n_components", [1, 23])
def test_a_row_has_one_image_however_it_is_read(dtype, n_components):
    rows = X.astype(dtype)
    pca = StreamingPCA(n_components).fit(rows)
    expected, some = pca.transform(rows), np.random.default_rng(0).permutation(len(X))[:777]
    np.testing.assert_array_equal(pca.transform(rows[5:6]), expected[5:6])
    for spill in (True, False):
        reduced = pca.set_params(spill=spill).transform(load_pool(rows))
        assert isinstance(reduced, Pool)
        np.testing.assert_array_equal(reduced, expected)
        np.testing.assert_array_equal(reduced[some], expected[some])
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(reduced))[some], expected[some])


def test_it_sits_before_a_selector_and_metadata_follows():
    pool = load_pool(X, metadata=pd.DataFrame({"id": np.arange(len(X))}))[100:]
    pipeline = make_pipeline(StreamingPCA(5), KCenterSelector(20, random_state=0))
    expected = pipeline.fit_transform(X[100:])
    chosen = pipeline.fit_transform(pool)
    np.testing.assert_array_equal(chosen, expected)
    np.testing.assert_array_equal(chosen.metadata["id"], 100 + pipeline[-1].indices_)


@pytest.mark.parametrize("mapped", [False, True])
def test_the_output_of_a_file_stays_out_of_memory(tmp_path, monkeypatch, mapped):
    monkeypatch.setattr(decomposition, "_SMALL_OUTPUT", 1000)
    path = tmp_path / "pool.npy"
    np.save(path, np.tile(X, (100, 1)).astype(np.float16))
    pool = np.load(path, mmap_mode="r") if mapped else load_pool(path)
    pca = StreamingPCA(30, spill=tmp_path, n_jobs=1).fit(pool)
    tracemalloc.start()
    reduced = pca.transform(pool)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(pool) * 30 * 4 / 2
    assert is_mapped(reduced) == mapped
    np.testing.assert_array_equal(reduced[-9:], pca.transform(X[-9:].astype(np.float16)))


def test_a_full_disk_is_an_error_that_leaves_nothing(tmp_path, monkeypatch):
    pca, pool = StreamingPCA(30, spill=tmp_path).fit(X), load_pool(X)
    pca.transform(pool)
    with small_disk(10_000), pytest.raises(OSError, match="the reduced pool in") as caught:
        pca.transform(pool)
    assert str(tmp_path) in str(caught.value)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100_000))
    with pytest.raises(OSError, match=r"takes 0\.7 MB, and 0\.1 MB are free"):
        pca.transform(pool)
    assert not list(tmp_path.iterdir())


def test_bad_input_names_its_cause():
    bad = X.copy()
    bad[2500, 3] = np.inf
    for rows in (bad, load_pool(bad)):
        with pytest.raises(ValueError, match="Row 2500 of X contains NaN or infinity"):
            StreamingPCA().fit(rows)
        with pytest.raises(ValueError, match="Row 2500 of X contains NaN or infinity"):
            StreamingPCA().fit(X).transform(rows)
    for n_components in (0, 41, 1.0, True, "all"):
        with pytest.raises(ValueError, match="n_components must be"):
            StreamingPCA(n_components).fit(X)
    with pytest.raises(ValueError, match="spill must be"):
        StreamingPCA(spill="no such folder").fit(X)
    with pytest.raises(ValueError, match="at most 16,384"):
        StreamingPCA(2).fit(sparse.eye_array(100_000))
