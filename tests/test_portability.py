"""What Windows and macOS do differently: start processes afresh, and use other encodings."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skdiverse import KCenterSelector
from skdiverse.cli import main
from skdiverse.datasets import load_pool, make_gmm_pool
from skdiverse.decomposition import StreamingPCA
from skdiverse.neighbors import NeighborSearch
from tests.datasets import formats

X = make_gmm_pool(300, n_clusters=5, n_features=8, random_state=0)[0]
SELECTOR = KCenterSelector(20, random_state=0)
ODD_NAME = "Jörg's Bilder 画像"


@pytest.fixture(scope="module")
def spawned():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        yield lambda *job: executor.submit(*job).result()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / ODD_NAME).mkdir()
    return tmp_path / ODD_NAME


@pytest.mark.parametrize("store", formats.FILES)
def test_a_spawned_process_selects_from_a_pool_at_an_odd_path(spawned, folder, store):
    pool = load_pool(store(folder, X, 128))
    order = SELECTOR.fit(X).order_
    np.testing.assert_array_equal(spawned(SELECTOR.fit, pool).order_, order)
    if store in formats.WITH_IDS:
        ids = spawned(pool[order].read_metadata, ["id"])["id"]
        assert list(ids) == [f"item {row}" for row in order]


def test_a_spawned_process_uses_a_reduced_pool_and_a_saved_index(spawned, folder):
    reduced = StreamingPCA(4, spill=folder).fit_transform(load_pool(formats.npy(folder, X, 2)))
    np.testing.assert_array_equal(spawned(np.array, reduced), reduced)
    search = NeighborSearch(3, algorithm="annoy", index_path=folder / "index").fit(X)
    np.testing.assert_array_equal(spawned(search.kneighbors, X[:5]), search.kneighbors(X[:5]))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork on this platform")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_and_its_parent_finish_decoding_apart(tmp_path):
    pool = load_pool(formats.parquet(tmp_path, X, 100))
    pool.take([0])
    child = multiprocessing.get_context("fork").Process(
        target=np.testing.assert_array_equal, args=(pool, X)
    )
    child.start()
    np.testing.assert_array_equal(pool, X)
    child.join()
    assert child.exitcode == 0


@pytest.mark.parametrize(
    ("settings", "output"),
    [
        ({"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0"}, "picks.csv"),
        ({"PYTHONIOENCODING": "cp1252"}, "画像.csv"),
    ],
    ids=["C locale", "Windows console"],
)
def test_a_command_keeps_text_whatever_the_locale(folder, monkeypatch, settings, output):
    monkeypatch.chdir(folder)
    table = pd.DataFrame(X).add_prefix("x").assign(größe=[f"猫 {row}" for row in range(len(X))])
    table.to_csv("pool.csv", index=False)
    command = [sys.executable, "-X", "utf8=0", "-m", "skdiverse"]
    command += ["select", "pool.csv", "-n", "20", "-o", output]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True)
    assert (done.returncode, done.stderr, done.stdout[:9]) == (0, b"", b"Picked 20")
    picks = pd.read_csv(output)
    assert list(picks["größe"]) == [f"猫 {row}" for row in SELECTOR.fit(X).order_]


def test_a_folder_whose_name_looks_like_a_pattern(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run [1]").mkdir()
    formats.shards(Path("run [1]"), X, 128)
    assert main(["select", "run [1]", "-n", "5", "-o", "run [1]/my picks.csv"]) == 0
    np.testing.assert_array_equal(load_pool("run [1]/img_emb/*.npy"), X)
