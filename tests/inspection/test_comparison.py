import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from skdiverse import KCenterSelector, metrics
from skdiverse.datasets import load_pool
from skdiverse.inspection import _comparison, compare_subsets
from skdiverse.inspection._measures import MEASURES, judge
from tests.metrics.pools import clustered, noise_like
from tests.metrics.test_contract import embedded_by

X, LABELS = clustered(800)
SETS = {
    "spread": KCenterSelector(60, random_state=0).fit(X),
    "narrow": np.flatnonzero(LABELS < 2)[:100],
    "outside": noise_like(X, 100),
}


def values_from_the_functions(subset, rows):
    paired = "cluster_coverage", "subspace_coverage", "mean_nearest_distance", "coverage_radius"
    return {name: getattr(metrics, name)(subset, X) for name in (*paired, "mmd")} | {
        "effective_dimensionality": metrics.effective_dimensionality(rows),
        "vendi_score": metrics.vendi_score(rows),
    }


@pytest.fixture(scope="module")
def table():
    return compare_subsets(SETS, X)


def test_values_are_those_of_the_functions(table):
    rows = SETS["spread"].subset_, X[SETS["narrow"]], SETS["outside"]
    for (name, subset), own in zip(SETS.items(), rows, strict=True):
        expected = values_from_the_functions(subset, own)
        assert table.loc[name, "value"].to_dict() == pytest.approx(expected)
        assert (table.loc[name, "n_rows"] == len(own)).all()


def test_verdicts(table):
    verdicts = table["verdict"]
    assert set(verdicts["narrow"]) == {"worse", "farther"}
    assert verdicts["spread", "coverage_radius"] == "better"
    assert verdicts["outside", "cluster_coverage"] == "worse"
    assert verdicts["outside", "effective_dimensionality"] == "better"


def test_random_rows_are_as_random_in_mean_distance_from_inside_the_pool_or_outside():
    rows = np.random.default_rng(0).normal(size=(1400, 64))
    sets = {"outside": rows[1200:], "copied": rows[:200], "positions": np.arange(200)}
    found = compare_subsets(sets, rows[:1200]).xs("mean_nearest_distance", level="metric")
    assert found["verdict"].tolist() == ["as random"] * 3
    assert found["value"]["outside"] > 1.15 * found["value"]["copied"]


@pytest.mark.parametrize(("name", "size"), [("spread", 60), ("narrow", 100)])
def test_each_range_is_that_of_its_own_size(table, name, size):
    rng = np.random.default_rng(1)
    draws = [rng.choice(len(X), size, replace=False) for _ in range(20)]
    found = pd.DataFrame([values_from_the_functions(draw, X[draw]) for draw in draws])
    low, high = (table.loc[name, end][found.columns] for end in ("random_low", "random_high"))
    assert ((low < found.median()) & (found.median() < high)).all()
    assert (high - low < 14 * found.std()).all()


def test_chance_earns_a_verdict_once_in_a_hundred():
    draws = np.random.default_rng(0).normal(10, 1, (3000, 11))
    verdicts = [judge(MEASURES[4], each[0], each[1:]).verdict for each in draws]
    assert 0.004 < np.mean(np.array(verdicts) != "as random") < 0.018


def test_the_pool_is_clustered_once_and_distances_take_one_pass(monkeypatch):
    calls = []

    def count(module, name):
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args: calls.append(name) or function(*args))

    count(metrics._regions, "kmeans")
    count(_comparison, "nearest_summaries")
    count(_comparison, "shares_within")
    compare_subsets(SETS, X)
    assert sorted(calls) == ["kmeans", "nearest_summaries", "shares_within"]


def test_a_file_in_several_passes_gives_the_same_table(table, monkeypatch, tmp_path):
    np.save(tmp_path / "pool.npy", X)
    monkeypatch.setattr(_comparison, "_HELD_VALUES", 5000)
    found = compare_subsets(SETS, load_pool(tmp_path / "pool.npy"), n_jobs=1)
    pd.testing.assert_frame_equal(found, table)


def test_sparse_and_cosine():
    rows, sets = X * (X > 0.5), {"narrow": SETS["narrow"]}
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    found = compare_subsets(sets, sparse.csr_array(rows), n_clusters=10, metric="cosine")
    pd.testing.assert_frame_equal(found, compare_subsets(sets, unit, n_clusters=10))


def test_a_large_pool_is_sampled(table):
    sampled = compare_subsets(SETS, X, max_rows=400)
    assert (sampled.attrs["pool_rows_measured"], table.attrs["pool_rows_measured"]) == (400, 800)
    means = (each.xs("mean_nearest_distance", level=1)["value"] for each in (sampled, table))
    np.testing.assert_allclose(*means, rtol=0.1)


def test_what_is_undefined_is_marked_and_explained():
    pool = np.vstack([[0, 0], X[:49, :2]])
    found = compare_subsets({"small": [0, 1, 2], "huge": X[:, :2]}, pool)
    assert found.loc["small"].query("verdict == 'n/a'").index.tolist() == [
        "subspace_coverage",
        "vendi_score",
    ]
    assert set(found.loc["huge", "verdict"]) == {"n/a"}
    notes = " ".join(found.attrs["notes"])
    assert all(cause in notes for cause in ("too few columns", "all zeros", "huge is larger"))


@pytest.mark.parametrize("pool", [X[:50], X[:1], np.ones((20, 5))])
def test_the_whole_pool_is_as_good_as_random(pool):
    assert set(compare_subsets({"all": pool[::-1]}, pool)["verdict"]) == {"as random"}


def test_concept_shift_joins_the_table():
    vectors = {
        f"{kind}{i}": [9 * (kind == "a"), 9 * (kind == "b"), i] for kind in "ab" for i in (0, 1)
    }
    shift = metrics.ConceptShift(vectors, frequency=dict.fromkeys(vectors, 1), min_cluster_size=2)
    shift.fit([["a0", "a1"] if label < 2 else ["b0", "b1"] for label in LABELS])
    found = compare_subsets(SETS, X, concepts=shift).xs("concept_divergence_pool", level=1)
    assert found.loc["narrow", "value"] == pytest.approx(np.log(5))
    assert found["verdict"][["narrow", "outside"]].tolist() == ["farther", "n/a"]
    with pytest.raises(ValueError, match="fitted on 800 rows, but the pool has 10"):
        compare_subsets({"one": [0]}, X[:10], concepts=shift)


@pytest.mark.parametrize(
    ("subsets", "options", "message"),
    [
        ([1, 2], {}, "must be a dict"),
        ({}, {}, "must be a dict"),
        ({"nsd": X[:, :3]}, {}, "set 'nsd' has 3"),
        ({"nsd": embedded_by("dino", X)}, {}, "set 'nsd' has model='dino'"),
        ({"mine": [800]}, {}, "set 'mine' names row 800"),
        (SETS, {"n_random": 1}, "n_random"),
        (SETS, {"max_rows": 0}, "max_rows"),
        (SETS, {"concepts": metrics.ConceptShift({})}, "not fitted"),
    ],
)
def test_bad_input_is_named(subsets, options, message):
    with pytest.raises(ValueError, match=message):
        compare_subsets(subsets, embedded_by("clip", X), **options)
