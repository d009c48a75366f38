import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tqdm import tqdm

from skdiverse.cli import main
from tests.metrics.pools import clustered

X, LABELS = clustered(300)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows, model in (
        ("pool", X, "clip"),
        ("nsd", X[LABELS == 9], "clip"),
        ("dino", X, "dino"),
    ):
        Path(name, "img_emb").mkdir(parents=True)
        np.save(f"{name}/img_emb/img_emb_0.npy", rows)
        Path(name, "pool.json").write_text(json.dumps({"model": model}), "utf-8")
    pd.DataFrame({"size": 1, "kind": [f"kind {n}" for n in LABELS]}).to_csv(
        "about.csv", index=False
    )
    for path, n_classes in (("picks.csv", 8), ("nsd/picks.txt", 2)):
        pd.DataFrame({"row": np.flatnonzero(n_classes > LABELS)}).to_csv(path, index=False)


def report(words):
    return main(["report", "pool", "--n-clusters", "10", "--n-random", "5", *words.split()])


def test_picks_and_an_outside_set(capsys):
    options = "--metadata about.csv --captions kind --gaps gaps.csv -o out.html"
    assert report(f"{options} picks.csv --set nsd=nsd") == 0
    assert capsys.readouterr().out.startswith("“picks” reaches the most clusters: 80.0%")
    assert set(pd.read_csv("gaps.csv")["caption"]) == {"kind 8"}
    assert "only nsd" in Path("out.html").read_text("utf-8")


@pytest.mark.parametrize("option", ["", "--progress"])
def test_a_log_gets_progress_bars_on_request(option, capsys, monkeypatch):
    monkeypatch.setattr("tqdm.auto.tqdm", lambda **options: tqdm(**options | {"delay": 0}))
    assert report(f"picks.csv {option}") == 0
    assert ("Comparing" in capsys.readouterr().err) == bool(option)


def test_files_of_one_name_stay_apart():
    assert main(["report", "pool", "picks.csv", "nsd/picks.txt"]) == 0
    assert "<span>nsd/picks.txt</span>" in Path("report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Nothing to report on"),
        ("absent.csv", "There is no file or folder absent.csv."),
        ("picks.csv -o picks.csv", "picks.csv is an input"),
        ("picks.csv --set picks=nsd", "Two sets are called 'picks'"),
        ("--set other=dino", "model='clip', but set 'other' has model='dino'"),
        ("picks.csv -o absent/report.html", "Cannot write"),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(words, message, capsys):
    before = sorted(Path().iterdir()), Path("picks.csv").read_bytes()
    assert report(words) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert (sorted(Path().iterdir()), Path("picks.csv").read_bytes()) == before


def test_an_input_under_another_name_is_kept(capsys):
    Path("PICKS.txt").hardlink_to("picks.csv")
    assert report("picks.csv -o PICKS.txt") == 1
    assert "is an input" in capsys.readouterr().err


def test_the_column_option_serves_the_sets_that_need_it(capsys):
    for name, rows in (("pool", X), ("half", X[LABELS < 5])):
        np.savez(name, clip=rows, dino=rows[:, :9])
    words = "pool.npz --column clip --n-clusters 10 --n-random 3 --set half=half.npz --set nsd=nsd"
    assert main(["report", *words.split()]) == 0
    assert "“half” reaches the most clusters: 50.0%" in capsys.readouterr().out
