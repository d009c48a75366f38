import json
import pickle
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdiverse._engine.distances import duplicates, saved_index
from skdiverse._engine.distances.search import _PILOT_STEP
from skdiverse.datasets import load_pool, make_gmm_pool
from skdiverse.neighbors import NeighborSearch, find_duplicates
from tests import naive
from tests.disk import small_disk
from tests.strategies import pools

X = make_gmm_pool(3000, n_clusters=20, n_features=24, tail=1, random_state=0)[0]
QUERIES = X[:40] + np.float32(0.05)


def naive_representatives(distances, threshold):
    found = np.arange(len(distances))
    for row in range(len(distances)):
        near = (distances[row, :row] <= threshold) & (found[:row] == np.arange(row))
        found[row] = near.argmax() if near.any() else row
    return found


def naive_matches(distances, threshold):
    return np.where(distances.min(axis=1) <= threshold, distances.argmin(axis=1), -1)


def a_threshold(distances, share):
    """Between two distances, so that rounding decides nothing."""
    levels = np.unique(distances)
    gaps = np.flatnonzero(np.diff(levels) > 1e-9 * levels[1:])
    return levels[gaps[int(share * len(gaps))] :][:2].mean() if len(gaps) else 0.0


@parametrize_with_checks([NeighborSearch(), NeighborSearch(algorithm="annoy", n_trees=2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@given(pools(least=6), st.integers(1, 5))
def test_exact_distances_are_the_naive_ones(rows, k):
    expected = naive.distances(rows[:3], rows)
    distances, positions = NeighborSearch(k).fit(rows).kneighbors(rows[:3])
    np.testing.assert_allclose(distances, np.sort(expected)[:, :k], rtol=1e-9)
    np.testing.assert_allclose(distances, np.take_along_axis(expected, positions, 1), rtol=1e-9)


@pytest.mark.parametrize("queries", [None, QUERIES])
def test_agrees_with_scikit_learn(queries):
    ours = NeighborSearch(7).fit(X).kneighbors(queries)
    theirs = NearestNeighbors(n_neighbors=7).fit(X.astype(float)).kneighbors(queries)
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-7)
    np.testing.assert_array_equal(ours[1], theirs[1])


def test_many_neighbours_in_a_pool_large_enough_for_every_shortcut():
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(70_000, 192)) / np.arange(1, 193)).astype(np.float16)
    queries = rows[:400].astype(float)
    positions = NeighborSearch(30).fit(rows).kneighbors(queries, return_distance=False)
    exact = NearestNeighbors(n_neighbors=30).fit(rows.astype(float))
    np.testing.assert_array_equal(positions, exact.kneighbors(queries, return_distance=False))


def test_a_pool_whose_order_misleads_the_pilot_search():
    rows = np.random.default_rng(0).normal(size=(8000, 4))
    rows[::_PILOT_STEP] /= 1000
    queries = [[0, 0, 0, 0], [2, 2, 2, 2]]
    positions = NeighborSearch(50).fit(rows).kneighbors(queries, return_distance=False)
    np.testing.assert_array_equal(positions, cdist(queries, rows).argsort()[:, :50])


def test_cosine_ignores_lengths():
    stretched = X * np.random.default_rng(0).uniform(0.1, 10, (len(X), 1))
    distances, positions = NeighborSearch(metric="cosine").fit(stretched).kneighbors(3 * QUERIES)
    cosine = cdist(QUERIES, X, "cosine")
    np.testing.assert_array_equal(positions, cosine.argsort()[:, :5])
    np.testing.assert_allclose(distances**2 / 2, np.sort(cosine)[:, :5], atol=1e-6)


def test_a_row_among_its_copies_is_not_its_own_neighbour():
    positions = NeighborSearch(2).fit(np.ones((5, 3))).kneighbors(return_distance=False)
    assert positions.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]


def test_bad_requests_name_their_cause():
    search = NeighborSearch().fit(X[:5])
    with pytest.raises(ValueError, match="only 4 other rows"):
        search.kneighbors()
    with pytest.raises(ValueError, match="Row 1 of X contains NaN"):
        search.kneighbors(X[:2] * [[1], [np.nan]])
    with pytest.raises(ValueError, match="has 3 features"):
        search.kneighbors(X[:, :3])
    with pytest.raises(ValueError, match="set algorithm='annoy'"):
        NeighborSearch(index_path="index").fit(X)


def test_pools_of_different_models_are_refused(tmp_path):
    for model in "ab":
        (tmp_path / model).mkdir()
        np.save(tmp_path / model / "rows_0.npy", X[:9])
        (tmp_path / model / "pool.json").write_text(json.dumps({"model": model}), "utf-8")
    a, b = load_pool(tmp_path / "a"), load_pool(tmp_path / "b")
    with pytest.raises(ValueError, match="model='a'"):
        NeighborSearch().fit(a).kneighbors(b)
    with pytest.raises(ValueError, match="model='a'"):
        find_duplicates(a, b)


def annoy(**parameters):
    return NeighborSearch(10, algorithm="annoy", **{"n_trees": 8, "random_state": 0, **parameters})


@pytest.mark.parametrize("offset", [0, 1e4])
def test_annoy_finds_most_neighbours_with_their_true_distances(offset):
    rows, queries = X + np.float32(offset), QUERIES + np.float32(offset)
    distances, positions = annoy().fit(rows).kneighbors(queries)
    true = cdist(queries, rows)
    assert (positions[:, :, None] == true.argsort()[:, None, :10]).any(axis=2).mean() > 0.9
    np.testing.assert_allclose(distances, np.take_along_axis(true, positions, 1), rtol=1e-4)


@pytest.mark.parametrize("in_memory", [0, 2**30])
def test_a_saved_index_is_built_once(tmp_path, monkeypatch, in_memory):
    monkeypatch.setattr(saved_index, "_IN_MEMORY", in_memory)
    expected = annoy().fit(X).kneighbors(QUERIES)
    first = annoy(index_path=tmp_path / "index").fit(X)
    monkeypatch.delattr(saved_index.annoy_index, "build")
    for search in (
        first,
        annoy(index_path=tmp_path / "index").fit(X),
        pickle.loads(pickle.dumps(first)),
    ):
        np.testing.assert_array_equal(search.kneighbors(QUERIES), expected)
    assert [path.name for path in tmp_path.iterdir()] == ["index"]


def test_an_index_in_memory_pickles():
    search = annoy(random_state=None).fit(X)
    copy = pickle.loads(pickle.dumps(search))
    np.testing.assert_array_equal(copy.kneighbors(QUERIES), search.kneighbors(QUERIES))


def test_an_index_of_something_else_is_neither_used_nor_replaced(tmp_path):
    folder = tmp_path / "index"
    annoy(index_path=folder).fit(X)
    content = (folder / "index.ann").read_bytes()
    for search, rows, cause in [
        (annoy(index_path=folder), X[::-1], "from other rows"),
        (annoy(index_path=folder, n_trees=3), X, "with n_trees=8"),
        (annoy(index_path=folder, metric="cosine"), X, "with metric='euclidean'"),
        (annoy(index_path=tmp_path), X, "is no index"),
    ]:
        with pytest.raises(ValueError, match=cause):
            search.fit(rows)
    assert (folder / "index.ann").read_bytes() == content
    (folder / "index.ann").write_bytes(content[: len(content) // 2])
    with pytest.raises(ValueError, match=r"index\.ann is truncated"):
        annoy(index_path=folder).fit(X)


def test_an_index_that_does_not_fit_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(OSError, match=r"Cannot write .*words: no space"):
        annoy(index_path=tmp_path / "words").fit(X)
    assert not list(tmp_path.iterdir())


def test_an_index_whose_writing_fails_leaves_nothing(tmp_path):
    with small_disk(10_000), pytest.raises(OSError, match=r"Cannot write .*words"):
        annoy(index_path=tmp_path / "words").fit(X)
    assert not list(tmp_path.iterdir())


def test_too_few_neighbours_from_annoy_are_an_error():
    with pytest.raises(ValueError, match=r"of 500 neighbours\. Raise search_k"):
        annoy(search_k=1).fit(X).kneighbors(QUERIES, 500)


@given(pools(), st.sampled_from([0, 0.01, 0.2]), st.sampled_from([7, 1024]))
def test_duplicates_are_the_naive_ones(rows, share, batch):
    distances = naive.distances(rows, rows)
    threshold, half = a_threshold(distances, share), rows.shape[0] // 2
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(duplicates, "_BATCH", batch)
        within = find_duplicates(rows, threshold=threshold)
        across = find_duplicates(rows[:half], rows[half:], threshold=threshold)
    np.testing.assert_array_equal(within, naive_representatives(distances, threshold))
    between = distances[:half, half:]
    np.testing.assert_array_equal(across < 0, naive_matches(between, threshold) < 0)
    np.testing.assert_allclose(
        between[range(half), across][across >= 0], between.min(1)[across >= 0]
    )


@pytest.mark.parametrize("threshold", [0, 0.01, 3.0])
def test_planted_duplicates_are_found(threshold):
    rng = np.random.default_rng(0)
    rows = X[rng.integers(len(X), size=len(X))]
    rows[::2] += rng.normal(scale=0.0015, size=rows[::2].shape)
    np.testing.assert_array_equal(
        find_duplicates(rows, threshold=threshold),
        naive_representatives(cdist(rows, rows), threshold),
    )
    np.testing.assert_array_equal(
        find_duplicates(rows, X.astype(float), threshold=threshold),
        naive_matches(cdist(rows, X), threshold),
    )


def test_a_chain_is_not_merged_and_the_threshold_is_inclusive():
    assert find_duplicates(np.arange(5.0)[:, None], threshold=1).tolist() == [0, 0, 2, 2, 4]


def test_a_crowd_of_near_copies_is_not_compared_pair_by_pair(monkeypatch):
    rows = 1 + np.random.default_rng(0).normal(scale=1e-4, size=(40_000, 8))
    pairs, products = [], duplicates.products

    def counted(left, right):
        pairs.append(len(left) * len(right))
        return products(left, right)

    monkeypatch.setattr(duplicates, "products", counted)
    assert not find_duplicates(rows, threshold=0.01).any()
    assert sum(pairs) < 50 * len(rows)


def test_duplicates_under_cosine_and_between_sparse_and_dense():
    rows = np.array([[1.0, 0], [0, 1], [7, 0]])
    assert find_duplicates(rows, metric="cosine").tolist() == [0, 1, 0]
    assert find_duplicates(sparse.csr_array(rows), rows[::-1]).tolist() == [2, 1, 0]
    assert find_duplicates(rows, sparse.csr_array(rows[1:])).tolist() == [-1, 0, 1]


def test_equal_rows_at_two_precisions_are_duplicates_under_cosine():
    rows = np.random.default_rng(0).normal(size=(40, 6)).astype(np.float32)
    for pair in ((rows, rows.astype(float)), (rows.astype(float), rows)):
        np.testing.assert_array_equal(find_duplicates(*pair, metric="cosine"), np.arange(40))
