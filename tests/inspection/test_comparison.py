import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from skdiverse import KCenterSelector, metrics
from skdiverse._engine.pools.pool import as_pool
from skdiverse.datasets import load_pool, make_gmm_pool
from skdiverse.inspection import _yardstick, compare_subsets
from skdiverse.inspection._measures import MEASURES, judge
from skdiverse.inspection._probes import Sets, reach_of
from tests.metrics.pools import clustered, noise_like
from tests.metrics.test_contract import embedded_by

X, LABELS = clustered(800)
QUICK = {"n_clusters": 10, "n_random": 9}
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
        assert table.loc[name, "value"].to_dict() == pytest.approx(expected, rel=1e-4)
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
    assert (((found < low) | (found > high)).sum() <= 2).all()
    smooth = ["cluster_coverage", "effective_dimensionality", "vendi_score", "mmd"]
    assert (high - low < 10 * found.std())[smooth].all()


@pytest.mark.parametrize("draw", ["normal", "lognormal", "pareto", "leaps"])
def test_chance_earns_a_verdict_once_in_a_hundred_however_values_scatter(draw, table):
    rng, shape = np.random.default_rng(0), (5000, 200)
    draws = {
        "normal": rng.normal(10, 1, shape),
        "lognormal": rng.lognormal(size=shape),
        "pareto": rng.pareto(1, shape),
        "leaps": rng.normal(1, 0.1, shape) + 9 * (rng.random(shape) < 0.08),
    }[draw]
    verdicts = [judge(MEASURES[4], each[0], each[1:]).verdict for each in draws]
    assert table.attrs["chance"] == 0.01
    assert 0.005 < np.mean(np.array(verdicts) != "as random") < 0.015


def test_a_random_set_is_not_blamed_for_a_cluster_that_random_sets_often_miss():
    rows, rng = X + 100 * (np.arange(800) < 30)[:, None], np.random.default_rng(0)
    unlucky = rng.choice(np.arange(30, 800), 70, replace=False)  # one draw in 16 is
    verdicts = compare_subsets({"unlucky": unlucky}, rows).loc["unlucky", "verdict"]
    assert set(verdicts[["mean_nearest_distance", "coverage_radius"]]) == {"as random"}


@pytest.mark.parametrize("form", [np.float32, np.float64, sparse.csr_array])
@pytest.mark.parametrize("gap", [0, 1e4])
def test_the_reach_of_overlapping_sets_equals_the_oracle(form, gap):
    rng = np.random.default_rng(0)
    rows = np.float32(rng.normal(size=(1300, 300)) + gap * rng.integers(3, size=(1300, 1)))
    sets = [rng.choice(1300, size) for size in (1, 40, 900, 900)]
    pool = as_pool(form(rows))
    found = reach_of(Sets.among(pool, sets), pool[:600], gamma=1e-3)
    squared = cdist(rows, rows[:600], "sqeuclidean")
    for i, members in enumerate(sets):
        least, alike = np.sqrt(squared[members].min(axis=0)), np.exp(-1e-3 * squared[members])
        expected = least.sum(), least.max(), (least == 0).sum(), alike.mean()
        assert [column[i] for column in found] == pytest.approx(expected, rel=1e-5)


def test_the_pool_is_clustered_once_and_its_sets_meet_the_probes_once(monkeypatch):
    calls = []

    def count(module, name):
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args: calls.append(name) or function(*args))

    count(metrics._regions, "kmeans")
    count(_yardstick, "reach_of")
    compare_subsets({name: SETS[name] for name in ("spread", "narrow")}, X, n_random=5)
    assert calls == ["kmeans", "reach_of"]


def test_a_file_on_one_thread_gives_the_same_table(table, tmp_path):
    np.save(tmp_path / "pool.npy", X)
    found = compare_subsets(SETS, load_pool(tmp_path / "pool.npy"), n_jobs=1)
    pd.testing.assert_frame_equal(found, table)


def test_probes_in_several_parts_give_the_same_coverage(table, monkeypatch):
    monkeypatch.setattr(_yardstick, "MAX_ROWS", 300)
    found = compare_subsets(SETS, X, n_random=3)
    values = (each["value"].drop("mmd", level="metric") for each in (found, table))
    np.testing.assert_allclose(*values, rtol=1e-5)


def test_sparse_and_cosine():
    rows, sets = X * (X > 0.5), {"narrow": SETS["narrow"]}
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    found = compare_subsets(sets, sparse.csr_array(rows), metric="cosine", **QUICK)
    pd.testing.assert_frame_equal(found, compare_subsets(sets, unit, **QUICK))


def test_a_large_pool_is_sampled(table):
    sampled = compare_subsets(SETS, X, max_rows=400, **QUICK)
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


def test_the_radius_counts_rare_rows_that_the_sample_misses():
    X = make_gmm_pool(4000, n_clusters=20, n_features=8, random_state=0)[0]
    X[:3] += 40
    sets = {"mine": np.arange(3, 4000, 80), "theirs": X[5::80] + 0.1}
    table = compare_subsets(sets, X, n_clusters=10, n_random=9, max_rows=50)
    for name, subset in sets.items():
        line = table.loc[name, "coverage_radius"]
        assert line["value"] == pytest.approx(metrics.coverage_radius(subset, X), rel=1e-4)
        assert line["random_high"] > 0.9 * line["value"]


def test_a_sample_gives_random_sets_no_more_radius_verdicts_than_chance():
    rng = np.random.default_rng(0)
    X, verdicts = rng.normal(size=(3000, 2)) % 1, []
    for seed in range(30):
        sets = {"random": rng.choice(3000, 40, replace=False)}
        table = compare_subsets(sets, X, n_clusters=3, n_random=19, max_rows=20, random_state=seed)
        verdicts.append(table.loc[("random", "coverage_radius"), "verdict"])
    assert verdicts.count("as random") >= 23  # 27 are expected
