"""Wherever the rows are stored, and wherever the work runs, the answers are the same."""

import csv
import os
import pickle
from functools import cache, partial

import dask.array as da
import numpy as np
import pytest
from distributed import Client
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import skdiverse as skd
from skdiverse import metrics, model_selection
from skdiverse._engine.picking import kcenter
from skdiverse._engine.pools import cluster, pool
from skdiverse.cli import main
from skdiverse.datasets import load_pool, make_gmm_pool
from skdiverse.decomposition import StreamingPCA
from skdiverse.neighbors import NeighborSearch, find_duplicates
from tests.block_functions import count_visits, refresh_or_die
from tests.cluster import local_cluster
from tests.datasets import formats

# Just more rows than k-center's shortlist holds at this width, so that it needs several rounds.
X = make_gmm_pool(640, n_clusters=12, n_features=32, tail=1, random_state=0)[0].astype("f2")
X[-20:] = X[:20]
Y = X[:, :2].astype(float)
SOME = np.arange(0, len(X), 16)
CHUNK = 250
# Chunks that are read row by row, and chunks that are kept. A plain HDF5 dataset has none.
STORED = [
    (store, size)
    for store in formats.FILES + formats.ARRAYS
    for size in ([128] if store is formats.hdf5 else [128, 301])
]


@pytest.fixture(autouse=True)
def _several_blocks(monkeypatch):
    monkeypatch.setattr(pool, "_BLOCK_VALUES", X.size // 3)


@pytest.fixture(scope="module")
def client():
    with local_cluster() as running:
        yield running


def answers(rows):
    """Every selector, metric and splitter, and what else takes a pool."""
    seed = {"random_state": 0}
    for selector in (
        skd.RandomSelector(20, **seed),
        skd.StratifiedSelector(20, n_clusters=2, within=skd.KCenterSelector(), **seed),
        skd.KMeansSelector(20, **seed),
        skd.KCenterSelector(20, metric="cosine", trim=0.01, **seed),
        skd.GreedyEDSelector(20, init="k-means", n_clusters=8, min_distance=0.1, **seed),
        skd.MarginSelector(30, n_initial=20, n_clusters=8, **seed),
        skd.TransformedSelector(StreamingPCA(5), skd.KCenterSelector(20, **seed)),
    ):
        yield selector, selector.fit(rows, Y, exclude=np.arange(len(X)) % 7 == 0).order_
    for metric in (metrics.effective_dimensionality, metrics.vendi_score):
        yield metric, metric(rows)
    for metric in (
        metrics.subspace_coverage,
        partial(metrics.cluster_coverage, n_clusters=30, **seed),
        metrics.coverage_radius,
        metrics.mean_nearest_distance,
        metrics.mmd,
    ):
        yield metric, metric(SOME, rows)
    for splitter in (
        model_selection.ClusterKFold(2, n_clusters=10, **seed),
        model_selection.LeaveClusterGroupOut(2, n_clusters=10, **seed),
        model_selection.IsolationSplit(0.01, **seed),
    ):
        yield splitter, next(splitter.split(rows))[1]
    model = skd.SubsetEstimator(skd.KCenterSelector(40, **seed), Ridge())
    yield model, model.fit(rows, Y).predict(rows)
    yield NeighborSearch, NeighborSearch().fit(rows).kneighbors(X[:9])
    yield find_duplicates, find_duplicates(rows, threshold=2.0)
    yield find_duplicates, find_duplicates(X[:9], rows)


@cache
def in_memory(dtype):
    return list(answers(X.astype(dtype)))


def assert_same_answers(rows, dtype=np.float16):
    for (name, expected), (_, found) in zip(in_memory(dtype), answers(rows), strict=True):
        np.testing.assert_array_equal(found, expected, err_msg=repr(name))


@pytest.mark.parametrize(("store", "size"), STORED)
def test_every_kind_of_pool_gives_the_answers_of_the_array(tmp_path, store, size):
    stored = store(tmp_path, X, size)
    rows = stored if store in formats.ARRAYS else load_pool(stored)
    assert_same_answers(rows, np.float64 if store is formats.text else np.float16)


def test_two_clusters_run_side_by_side(client):
    """As they do when the tests are shared among processes."""
    with local_cluster(n_workers=0) as other:
        assert other.scheduler_info()["id"] != client.scheduler_info()["id"]


def test_files_on_a_cluster_give_the_answers_of_the_array(tmp_path, client):
    assert_same_answers(load_pool(formats.shards(tmp_path, X, CHUNK), scheduler=client))


def test_a_dask_array_on_a_cluster_gives_the_answers_of_the_array(client):
    with Client(client.scheduler.address):
        assert_same_answers(da.from_array(X, chunks=(301, 32)))


@pytest.mark.parametrize("store", [*formats.FILES, formats.dask_array])
def test_workers_open_every_kind_of_pool(tmp_path, client, store):
    stored = store(tmp_path, X, 128)
    rows = load_pool(2 * stored / 2 if store is formats.dask_array else stored, scheduler=client)
    selector = skd.KCenterSelector(20, random_state=0)
    np.testing.assert_array_equal(selector.fit(rows[::-1]).order_, selector.fit(X[::-1]).order_)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(rows)), X)


@pytest.mark.parametrize("store", [formats.npy, formats.dask_array])
def test_passes_run_on_the_workers_and_state_stays_there(tmp_path, client, store):
    rows = load_pool(store(tmp_path, X, CHUNK), scheduler=client.scheduler.address)
    states = rows.split(np.zeros(len(X)))
    for sweep in (1, 2, 3):
        processes, visits, values = zip(*rows.sweep(count_visits, states), strict=True)
        assert set(processes) <= set(client.run(os.getpid).values())
        assert set(visits) == {sweep}
        np.testing.assert_array_equal(np.vstack(values), X)
        assert all(hasattr(state.outcome, "result") for state in states)


def test_large_parcels_travel_as_futures(client, monkeypatch):
    monkeypatch.setattr(cluster, "_MOST_INLINE", 0)
    selector = skd.KCenterSelector(20, random_state=0)
    expected = selector.fit(X).order_
    np.testing.assert_array_equal(selector.fit(load_pool(X, scheduler=client)).order_, expected)


def test_a_workers_error_names_the_row(client):
    rows = da.from_array(X, chunks=CHUNK)
    rows[345, 3] = np.nan
    with pytest.raises(ValueError, match="Row 345 of X contains NaN"):
        skd.KCenterSelector(5).fit(load_pool(rows, scheduler=client))


def test_a_dask_array_whose_length_is_not_yet_known():
    rows = da.from_array(X, chunks=(CHUNK, 32))
    np.testing.assert_array_equal(load_pool(rows[rows[:, 0] > 0]), X[X[:, 0] > 0])


def test_cross_validation_splits_a_pool(tmp_path):
    subset = skd.SubsetEstimator(skd.KCenterSelector(40, random_state=0), Ridge())
    scores = partial(cross_val_score, make_pipeline(StreamingPCA(8), subset), y=Y, cv=2)
    np.testing.assert_array_equal(scores(load_pool(formats.shards(tmp_path, X, CHUNK))), scores(X))


def test_the_command_line_takes_a_scheduler_and_writes_ids(tmp_path, client):
    folder, picks = formats.shards(tmp_path, X, CHUNK), tmp_path / "picks.csv"
    options = ["--scheduler", client.scheduler.address, "--method", "k-center", "--seed", "0"]
    before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
    assert main(["select", str(folder), "-n", "20", "-o", str(picks), *options]) == 0
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before
    with picks.open(encoding="utf-8") as file:
        written = [(int(line["row"]), line["id"]) for line in csv.DictReader(file)]
    order = skd.KCenterSelector(20, random_state=0).fit(X).order_
    assert written == [(row, f"item {row}") for row in order]


@pytest.mark.parametrize("store", [formats.shards, formats.dask_array])
def test_killing_a_worker_in_mid_fit_changes_nothing(tmp_path, monkeypatch, client, store):
    selector, fuse = skd.KCenterSelector(530, random_state=0), tmp_path / "fuse"
    expected = selector.fit(X).order_
    client.wait_for_workers(2)
    workers = set(client.run(os.getpid).values())
    fuse.touch()
    monkeypatch.setattr(kcenter, "_refresh", partial(refresh_or_die, fuse))
    found = selector.fit(load_pool(store(tmp_path, X, CHUNK), scheduler=client)).order_
    assert not workers <= set(client.run(os.getpid).values())
    np.testing.assert_array_equal(found, expected)
