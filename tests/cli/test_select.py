import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse

from skdiverse import GreedyEDSelector, KCenterSelector, MarginSelector, StratifiedSelector
from skdiverse.cli import main
from skdiverse.datasets import make_gmm_pool
from skdiverse.selection import STRATEGIES
from tests.cluster import local_cluster

X, KINDS = make_gmm_pool(600, n_clusters=4, n_features=8, tail=1, random_state=0)
Y = X[:, :2] + X[:, 2:4]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("pool.npy", X)
    np.save("y.npy", Y)
    names = [f"image {row}.png" for row in range(len(X))]
    pd.DataFrame({"path": names, "kind": [f"k{k}" for k in KINDS]}).to_csv("about.csv", index=False)


def select(arguments, output="picks.csv"):
    assert main(["select", *shlex.split(arguments), "-o", output]) == 0
    return pd.read_csv(output)


def rows(arguments, output="picks.csv"):
    return select(arguments, output)["row"].tolist()


def order(selector, y=None, **given):
    return selector.set_params(random_state=0).fit(X, y, **given).order_.tolist()


def mask(positions):
    return np.isin(np.arange(len(X)), positions)


@pytest.mark.parametrize("method", STRATEGIES)
def test_each_method_gives_the_picks_of_its_selector(method, capsys):
    responses = "--responses y.npy" if method == "margin" else ""
    picks = select(f"pool.npy -n 50 --method {method} --seed 3 {responses}")
    assert picks.columns.tolist() == ["rank", "row"] and picks["rank"].tolist() == [*range(50)]
    assert picks["row"].tolist() == STRATEGIES[method](50, random_state=3).fit(X, Y).order_.tolist()
    assert capsys.readouterr().out.startswith(f"Picked 50 of 600 rows by {method}")


@pytest.mark.parametrize(
    ("arguments", "selector"),
    [
        ("-n 0.05", KCenterSelector(30)),
        ("-n 30 --metric cosine --trim 0.1", KCenterSelector(30, metric="cosine", trim=0.1)),
        ("--min-distance 4", KCenterSelector(None, min_distance=4)),
        (
            "-n 30 --method greedy-ed --init k-means --n-clusters 5",
            GreedyEDSelector(30, init="k-means", n_clusters=5),
        ),
        (
            "-n 50 --responses y.npy --batch-size 5 --n-bins 2",
            MarginSelector(50, batch_size=5, n_bins=2),
        ),
    ],
)
def test_options_reach_the_selector(arguments, selector):
    assert rows(f"pool.npy {arguments}") == order(selector, Y)


def test_earlier_picks():
    first = rows("pool.npy -n 10", "first.csv")
    second = rows("pool.npy -n 5 --already-selected first.csv", "second.csv")
    assert second == order(KCenterSelector(5), already_selected=mask(first))
    assert rows("pool.npy -n 15 --include first.csv") == first + second
    without = rows("pool.npy -n 585 --exclude first.csv --exclude second.csv")
    assert sorted(without + first + second) == [*range(600)]


def test_references_are_joined():
    np.save("one.npy", X[:5] + 0.1)
    np.savetxt("other.csv", X[5:9] + 0.1, delimiter=",")
    found = rows("pool.npy -n 20 --metric cosine --reference one.npy --reference other.csv")
    assert found == order(KCenterSelector(20, metric="cosine"), reference=X[:9] + 0.1)


@pytest.mark.parametrize(
    ("method", "within"), [("", None), ("--method k-center", KCenterSelector())]
)
def test_strata_and_metadata(method, within):
    picks = select(f"pool.npy -n 40 --metadata about.csv --strata kind {method}")
    assert picks["row"].tolist() == order(StratifiedSelector(40, within=within), strata=KINDS)
    assert picks["path"].tolist() == [f"image {row}.png" for row in picks["row"]]
    assert picks["kind"].value_counts().tolist() == [10] * 4


def test_a_column_of_a_file_with_several():
    np.savez("both.npz", features=X, responses=Y)
    assert rows("both.npz --column features -n 20") == order(KCenterSelector(20))


@pytest.mark.parametrize("name", ["measured.npy", "measured.csv", "gaps.csv", "bare.csv"])
def test_the_next_batch_of_an_experiment(name):
    measured = mask(rows("pool.npy -n 40 --method random", "first.csv"))
    y = np.where(measured, Y[:, 0], np.nan).astype(float)
    np.save("measured.npy", y)
    table = pd.DataFrame({"name": [f"image {row}" for row in range(600)], "voxel": y})
    table.to_csv("measured.csv", index=False, na_rep="NaN")
    table.to_csv("gaps.csv", index=False)
    table["voxel"].to_csv("bare.csv", index=False, header=False)
    found = rows(f"pool.npy -n 20 --responses {name} --already-selected first.csv")
    assert found == order(MarginSelector(20), y, already_selected=measured)


def test_chosen_images_are_copied():
    for row in {0, *order(KCenterSelector(3))}:
        Image.new("L", (row + 1, 1)).save(f"image {row}.png")
    picks = select("pool.npy -n 3 --metadata about.csv --copy-images chosen")
    for rank, name in zip(picks["rank"], picks["path"], strict=True):
        assert Path("chosen", f"{rank}_{name}").read_bytes() == Path(name).read_bytes()


def test_a_cluster_gives_the_same_picks():
    with local_cluster(n_workers=1) as client:
        found = rows(f"pool.npy -n 50 --responses y.npy --scheduler {client.scheduler.address}")
    assert found == order(MarginSelector(50), Y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.npy -n 5 -o old.csv", "missing.npy"),
        ("pool.npy -o old.csv", "-n 6000"),
        ("pool.npy -n 601 -o old.csv", "only 600 could be chosen"),
        ("pool.npy -n 5 --method best -o old.csv", "one of random, stratified"),
        ("pool.npy -n 5 --method margin -o old.csv", "needs --responses"),
        ("pool.npy -n 5 --method k-means --responses y.npy -o old.csv", "not use --responses"),
        ("pool.npy -n 5 --responses about.npy -o old.csv", "about.npy"),
        ("pool.npy -n 5 --responses about.csv -o old.csv", "empty or NaN if not measured"),
        ("pool.npy -n 5 --method random --trim 0.1 -o old.csv", "--trim does not apply"),
        ("pool.npy -n 5 --strata kind -o old.csv", "no metadata"),
        ("pool.npy -n 5 --metadata about.csv --strata age -o old.csv", "It has: path, kind"),
        ("pool.npy -n 5 --reference y.npy -o old.csv", "8 columns, but y.npy has 2"),
        ("pool.npy -n 5 --exclude about.csv -o old.csv", "column named 'row'"),
        ("pool.npy -n 5 --already-selected old.csv -o ./old.csv", "would be lost"),
        ("pool.npy -n 5 -o y.npy", "written as a CSV file"),
        ("pool.npy -n 5 -o nowhere/picks.csv", "no folder nowhere"),
        ("pool.npy -n 5 --copy-images chosen -o old.csv", "path"),
        ("pool.npy -n 5 --metadata about.csv --copy-images . -o old.csv", "new or empty folder"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(arguments, message, capsys):
    Path("old.csv").write_text("row\n1\n", "utf-8")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(["select", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("count", ["0", "-3", "1.5", "many", "nan"])
def test_a_bad_count_is_a_usage_error(count, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["select", "pool.npy", "-n", count, "-o", "picks.csv"])
    assert "not a count (6000) or a share (0.05)" in capsys.readouterr().err


def test_as_a_program():
    command = [sys.executable, "-m", "skdiverse", "select", "pool.npy", "-n", "5", "-o", "p.csv"]
    done = subprocess.run([*command, "--quiet"], capture_output=True, check=True)
    assert done.stdout + done.stderr == b""
    assert pd.read_csv("p.csv")["row"].tolist() == order(KCenterSelector(5))


@pytest.mark.parametrize("pool", ["pool.npy", "sparse.npz"])
def test_references_may_be_sparse(pool):
    sparse.save_npz("sparse.npz", sparse.csr_array(X))
    sparse.save_npz("one.npz", sparse.csr_array(X[:5]))
    np.save("two.npy", X[5:9])
    found = rows(f"{pool} -n 10 --reference one.npz --reference two.npy")
    assert found == order(KCenterSelector(10), reference=X[:9])


def test_responses_to_only_some_rows_are_refused(capsys):
    pd.DataFrame({"voxel": Y[:40, 0]}).to_csv("y.csv", index=False)
    assert main(shlex.split("select pool.npy -n 5 --responses y.csv -o picks.csv")) == 1
    assert "It needs a line for each, measured or not" in capsys.readouterr().err
