import csv
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse

from skdiverse.datasets import load_pool
from skdiverse.inspection import compare_subsets, write_report
from tests.browser import browser, page  # noqa: F401
from tests.metrics.pools import clustered

# ruff: noqa: F811

X, LABELS = clustered(300)
MARKUP = "<script>document.title='ran'</script>\"><img src=x> {{ 7*7 }} &amp;"
CAPTIONS = [{7: MARKUP, 8: "=1+1"}.get(label, f"class {label}") for label in LABELS]
SETS = {MARKUP: LABELS < 5, "outside": X[(LABELS > 3) & (LABELS < 7)]}
QUICK = {"n_clusters": 10, "n_random": 5}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A pool with ids, captions and one picture per class, and its report."""
    folder = tmp_path_factory.mktemp("private-folder")
    for label in range(10):
        Image.new("RGB", (400, 300), (25 * label, 0, 0)).save(folder / f"{label}.png")
    metadata = {"ID": [f"id{row}" for row in range(300)], "Caption": CAPTIONS}
    metadata["path"] = [str(folder / f"{label}.png") for label in LABELS]
    pool = load_pool(X, metadata=pd.DataFrame(metadata))
    report, gaps = folder / "report.html", folder / "gaps.csv"
    write_report(SETS, pool, report, title=MARKUP, gaps_csv=gaps, **QUICK)
    return folder


def test_it_opens_offline_and_markup_stays_text(folder, page):
    page.goto((folder / "report.html").as_uri())
    assert page.errors == []
    assert [url for url in page.requests if not url.startswith("data:")] == [page.url]
    assert page.locator("script").count() == 0
    assert page.title() == MARKUP
    assert (
        page.locator("h1").inner_text().startswith(f"“{MARKUP}” reaches the most clusters: 50.0%")
    )
    captions = page.locator("#gaps > .gaps .caption").all_text_contents()
    assert sorted(captions) == sorted([MARKUP, "=1+1", "class 9"] * 5)
    sections = page.locator("header, section").evaluate_all("all => all.map(each => each.id)")
    assert sections == ["verdict", "table", "map", "gaps", "spectra"]


def test_each_thumbnail_is_its_rows_picture(folder, page):
    page.goto((folder / "report.html").as_uri())
    shown = page.locator("#gaps > .gaps .pictures li").evaluate_all(
        """items => items.map(item => {
            const canvas = document.createElement("canvas").getContext("2d");
            canvas.drawImage(item.querySelector("img"), 0, 0);
            return [item.querySelector(".id").textContent, canvas.getImageData(9, 9, 1, 1).data[0]];
        })"""
    )
    assert len(shown) == 15
    for text, red in shown:
        row = int(re.fullmatch(r"id(\d+) · row \1", text)[1])
        assert red == pytest.approx(25 * LABELS[row], abs=3)


def test_the_map_switches_between_sets(folder, page):
    def n_red():
        fills = page.locator(".dots circle").evaluate_all(
            "d => d.map(e => getComputedStyle(e).fill)"
        )
        return fills.count("rgb(214, 69, 61)")

    page.goto((folder / "report.html").as_uri())
    assert n_red() == 3
    page.locator(".tabs label", has_text="outside").click()
    assert n_red() == 7
    assert page.locator(".map .legend:visible").inner_text().split() == (
        ["reached", "30.0%", "missed", "70.0%"]
    )


def test_it_fits_a_phone(folder, page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto((folder / "report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_six_sets_fit_a_laptop_and_chance_crowns_no_winner(page, tmp_path):
    rng = np.random.default_rng(0)
    sets = {f"random {i}": rng.choice(300, 24, replace=False) for i in range(6)}
    write_report(sets, X, tmp_path / "report.html", n_clusters=60)
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator(".scroll").evaluate("table => table.scrollWidth <= table.clientWidth")
    assert page.locator("h1").inner_text().startswith("No set reaches more")
    assert "No set of this size can pass 40.0%" in page.locator(".card").first.inner_text()


@pytest.mark.parametrize(
    ("rows", "text"), [([0], "with under 0.1% of the rows"), ([2000], ">100% of the pool")]
)
def test_tiny_and_huge_gaps_read_plainly(rows, text, tmp_path):
    pool = np.r_[np.zeros(2000), 1.0][:, None]
    write_report({"mine": rows}, pool, tmp_path / "report.html", n_clusters=2, n_random=3)
    assert text in (tmp_path / "report.html").read_text("utf-8")


def test_the_list_of_gaps_runs_no_formula(folder):
    with (folder / "gaps.csv").open(encoding="utf-8", newline="") as file:
        lines = list(csv.DictReader(file))
    found = {(LABELS[int(line["row"])], line["caption"], line["cluster_size"]) for line in lines}
    assert found == {(7, MARKUP, "30"), (8, "'=1+1", "30"), (9, "class 9", "30")}
    assert all(line["id"] == f"id{line['row']}" for line in lines)


@pytest.mark.parametrize(("column", "images"), [("path", None), ("Path", None), ("file", "file")])
def test_folders_stay_private_and_a_lost_image_costs_only_itself(column, images, folder, tmp_path):
    paths = [str(folder / f"{label if label != 9 else 'lost'}.png") for label in LABELS]
    pool = load_pool(X, metadata=pd.DataFrame({column: paths}))
    with pytest.warns(UserWarning, match=r"5 of 15 example rows have no thumbnail.*lost\.png"):
        write_report({"mine": LABELS < 7}, pool, tmp_path / "report.html", images=images, **QUICK)
    html = (tmp_path / "report.html").read_text("utf-8")
    assert (html.count("<img "), html.count(">no image<"), html.count(">8.png<")) == (10, 5, 5)
    assert "private-folder" not in html


def test_rows_of_a_sampled_pool_keep_their_positions(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("skdiverse.inspection._comparison._CLUSTERED_ROWS", 200)
    options = {"max_rows": 150, **QUICK}
    table = write_report(
        SETS,
        X,
        tmp_path / "report.html",
        captions=pd.Series(np.where(LABELS == 9, None, LABELS), index=range(300, 0, -1)),
        images=[folder / f"{label}.png" for label in LABELS],
        gaps_csv=tmp_path / "gaps.csv",
        **options,
    )
    gaps = pd.read_csv(tmp_path / "gaps.csv")
    assert set(LABELS[gaps["row"]]) == {7, 8, 9}
    assert gaps["caption"].fillna(9).tolist() == LABELS[gaps["row"]].tolist()
    html = (tmp_path / "report.html").read_text("utf-8")
    assert "found among 200 random rows" in html
    assert "measured on 150 random rows" in html
    assert "coverage radius is exact over" in html
    assert "In reverse, the pool reaches" in html
    assert "<img " in html
    pd.testing.assert_frame_equal(table, compare_subsets(SETS, X, **options))


@pytest.mark.parametrize(
    "pool", [X[:1], np.ones((30, 5)), X[:40, :1], X[:60, :2], sparse.csr_array(X[:60])]
)
def test_odd_pools_show_no_nan(pool, tmp_path):
    everything = np.arange(pool.shape[0])
    sets = {1: [0], 2: everything, 3: pool[[*everything, 0]]}
    write_report(sets, pool, tmp_path / "r.html", n_random=9)
    html = (tmp_path / "r.html").read_text("utf-8")
    assert "all of the pool&#39;s clusters" in html
    assert not re.search(r"\b(nan|inf|None)\b", html)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"captions": ["one"]}, "captions has 1 entries"),
        ({"images": "file"}, "no column 'file'"),
        ({"gaps_csv": "report.html"}, "cannot both be written"),
        ({"gaps_csv": "missing/gaps.csv"}, "Cannot write missing"),
        ({"gaps_csv": "."}, "is a folder"),
        ({"n_clusters": 9999}, "n_clusters"),
    ],
)
def test_a_failure_leaves_the_old_report(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "report.html").write_text("old", "utf-8")
    with pytest.raises((ValueError, OSError), match=message):
        write_report(SETS, X, "report.html", **options)
    assert [(path.name, path.read_text("utf-8")) for path in tmp_path.iterdir()] == [
        ("report.html", "old")
    ]
