"""What every metric promises: its oracle's value, its invariances, and clear errors."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import ortho_group
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdiverse import RandomSelector, metrics
from skdiverse._engine.pools.pool import Pool
from skdiverse._engine.pools.sources import ArraySource
from skdiverse.datasets import load_pool
from tests.metrics import naive
from tests.metrics.pools import clustered

PAIRED = {
    "radius": metrics.coverage_radius,
    "mean distance": metrics.mean_nearest_distance,
    "mmd": metrics.mmd,
    "linear mmd": partial(metrics.mmd, kernel="linear"),
    "subspace": metrics.subspace_coverage,
    "published subspace": partial(metrics.subspace_coverage, calibration="subset"),
    "cluster": partial(metrics.cluster_coverage, n_clusters=10),
}
METRICS = PAIRED | {
    "ed": lambda subset, _, **options: metrics.effective_dimensionality(subset, **options),
    "vendi": lambda subset, _, **options: metrics.vendi_score(subset, **options),
}
ORACLES = {
    "radius": lambda s, p: naive.nearest_distances(s, p).max(),
    "mean distance": lambda s, p: naive.nearest_distances(s, p).mean(),
    "mmd": naive.mmd,
    "linear mmd": lambda s, p: np.linalg.norm(s.mean(axis=0) - p.mean(axis=0)),
    "subspace": lambda s, p: 1 - naive.subspace_uncovered(s, p).mean(),
    "published subspace": lambda s, p: 1 - naive.subspace_uncovered(s, p, "subset").mean(),
    "ed": lambda s, _: naive.effective_dimensionality(s),
    "vendi": lambda s, _: naive.vendi_score(s),
}
LENGTHS = {"radius", "mean distance", "linear mmd"}  # these scale with the data

every_metric = pytest.mark.parametrize("name", METRICS)
every_paired_metric = pytest.mark.parametrize("name", PAIRED)
quick = settings(max_examples=8)
seeds = st.integers(0, 2**31)


def pair(seed=0, width=40, size=120):
    """Rows of six classes from outside the pool, and a pool of ten."""
    X, labels = clustered(900, width, seed=seed)
    return X[500:][labels[500:] < 6][:size], X[:500]


def close_to(value, name, rel=1e-6):
    # A row at the threshold may fall on either side of it.
    return pytest.approx(value, abs=0.005) if "subspace" in name else pytest.approx(value, rel=rel)


@pytest.mark.parametrize("name", ORACLES)
@quick
@given(seed=seeds, width=st.sampled_from([25, 40, 150]), size=st.integers(60, 240))
def test_equals_its_oracle(name, seed, width, size):
    subset, pool = pair(seed, width, size)
    assert METRICS[name](subset, pool) == close_to(ORACLES[name](subset, pool), name)


@every_metric
@quick
@given(seed=seeds, exponent=st.integers(-6, 6), offset=st.floats(-1e4, 1e4))
def test_row_order_rotation_shift_and_scale_do_not_matter(name, seed, exponent, offset):
    subset, pool = pair(seed)
    rng, scale = np.random.default_rng(seed), 10.0**exponent
    rotation, shift = ortho_group.rvs(40, random_state=rng), 0 if name == "vendi" else offset
    moved = [(rng.permutation(rows) @ rotation + shift) * scale for rows in (subset, pool)]
    expected = METRICS[name](subset, pool) * (scale if name in LENGTHS else 1)
    assert METRICS[name](*moved) == close_to(expected, name)


@every_metric
@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1e25, 0), (1, 1e4)])
def test_float32_keeps_its_accuracy(name, scale, offset):
    single = [(rows * scale + offset * (name != "vendi")).astype(np.float32) for rows in pair()]
    expected = METRICS[name](*(rows.astype(float) for rows in single))
    assert METRICS[name](*single) == close_to(expected, name, rel=1e-4)


@every_metric
@pytest.mark.parametrize("width", [40, 700])
@pytest.mark.parametrize("kinds", [(sparse.csr_array,) * 2, (sparse.coo_matrix, np.array),
                                   (np.array, sparse.csc_array)])  # fmt: skip
def test_sparse_equals_dense(name, width, kinds):
    subset, pool = (rows * (rows > 0.3) for rows in pair(width=width))
    found = METRICS[name](kinds[0](subset), kinds[1](pool))
    assert found == close_to(METRICS[name](subset, pool), name)


@every_metric
def test_files_frames_and_thread_counts_agree(name, tmp_path):
    subset, pool = pair(width=600)[0].astype(np.float16), pair(width=600)[1].astype(np.float16)
    np.save(tmp_path / "pool.npy", pool)
    np.save(tmp_path / "subset.npy", subset)
    expected = METRICS[name](subset, pool, n_jobs=1)
    on_disk = load_pool(tmp_path / "subset.npy"), load_pool(tmp_path / "pool.npy")
    assert METRICS[name](*on_disk, n_jobs=3) == expected
    assert METRICS[name](pd.DataFrame(subset), pd.DataFrame(pool)) == expected


@every_paired_metric
def test_a_subset_may_be_positions_a_mask_or_a_selector(name):
    pool = pair()[1]
    selector = RandomSelector(100, random_state=0).fit(pool)
    forms = selector, selector.indices_, selector.indices_.tolist(), pd.Series(selector.mask_)
    assert {PAIRED[name](form, pool) for form in forms} == {PAIRED[name](selector.subset_, pool)}


@pytest.mark.parametrize("name", [*PAIRED, "ed"])
def test_cosine_is_euclidean_on_unit_rows(name):
    subset, pool = pair()
    unit = [rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (subset, pool)]
    assert METRICS[name](subset, pool, metric="cosine") == close_to(METRICS[name](*unit), name)
    subset[3] = 0
    with pytest.raises(ValueError, match=r"Row 3 of \w+ is all zeros"):
        METRICS[name](subset, pool, metric="cosine")


@pytest.mark.parametrize("kind", [np.array, np.float32, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [1, 7, 30])
def test_one_row_and_equal_rows(kind, n_rows):
    same = kind(np.tile(np.linspace(0.1, 3, 12), (n_rows, 1)))
    assert metrics.effective_dimensionality(same) == 0
    assert metrics.vendi_score(same) == pytest.approx(1)
    for name in ("radius", "mean distance", "mmd", "linear mmd"):
        assert PAIRED[name]([0], same) == pytest.approx(0, abs=1e-12)
    for function in (metrics.cluster_coverage, PAIRED["subspace"], PAIRED["published subspace"]):
        assert function([0], same) == 1
        assert function(same * 2, same) == 0


@every_paired_metric
def test_one_row_is_worse_than_many(name):
    subset, pool = pair()
    one, many = PAIRED[name](subset[:1], pool), PAIRED[name](subset, pool)
    assert one < many if "subspace" in name or name == "cluster" else one > many


@pytest.mark.parametrize("name", ["radius", "mean distance", "mmd", "linear mmd"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_set_is_at_no_distance_from_itself(name, dtype):
    pool = (pair()[1] + 1e3).astype(dtype)
    assert PAIRED[name](pool[::-1], pool) == pytest.approx(0, abs=1e-11)


@every_paired_metric
@pytest.mark.parametrize(
    ("subset", "message"),
    [
        (np.ones((5, 3)), "40 columns, but subset has 3"),
        ([], "subset has no rows"),
        (np.ones((0, 40)), "0 sample"),
        ([0, 500], "row 500, but the pool has rows 0 to 499"),
        ([-1], "row -1"),
        (np.ones(40), "integer positions"),
        (np.ones(7, bool), "500 rows"),
        (np.arange(500) % 2, "If it is a mask"),
    ],
)
def test_a_bad_subset_is_named(name, subset, message):
    with pytest.raises(ValueError, match=message):
        PAIRED[name](subset, pair()[1])


@every_paired_metric
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_selectors_positions_serve_only_the_rows_it_was_fitted_on(name, metric):
    pool, measure = pair()[1], partial(PAIRED[name], metric=metric)
    selector = RandomSelector(100, random_state=0).fit(pool)
    for other in (pool[::-1], pool[:400]):
        with pytest.raises(ValueError, match="fitted on other rows"):
            measure(selector, other)
    for same_items in (pool[:, :30], pool.astype(np.float16), sparse.csr_array(pool)):
        assert measure(selector, same_items) == measure(selector.indices_, same_items)


def test_without_a_pool_a_set_is_rows_or_a_selector():
    pool = pair()[1]
    selector = RandomSelector(100, random_state=0).fit(pool)
    fitted = metrics.ClusterCoverage().fit(pool), metrics.SubspaceCoverage().fit(pool)
    alone = metrics.effective_dimensionality, metrics.vendi_score
    for measure in (*alone, *(each.score for each in fitted)):
        assert measure(selector) == measure(selector.subset_)
        with pytest.raises(ValueError, match=r"pool\[positions\]"):
            measure(selector.indices_)


@every_paired_metric
def test_columns_in_another_order_are_refused(name):
    subset, pool = (pd.DataFrame(rows).add_prefix("x") for rows in pair())
    with pytest.raises(ValueError, match="columns in another order"):
        PAIRED[name](subset.iloc[:, ::-1], pool)


@every_paired_metric
def test_a_bad_value_among_positions_is_named_by_its_pool_row(name):
    pool = pair()[1]
    pool[17, 2] = np.nan
    with pytest.raises(ValueError, match="Row 17 of pool"):
        PAIRED[name]([3, 17], pool)


def test_a_sampled_set_is_at_no_distance_from_itself():
    pool = pair()[1]
    found = {metrics.mmd(pool[::-1], pool, max_rows=100, random_state=seed) for seed in range(8)}
    assert found == {0}
    assert metrics.mmd(pool + 1, pool, max_rows=100) > 0.1


@every_metric
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("width", [40, 200])
def test_a_bad_value_is_found(name, bad, width):
    for side in (0, 1) if name in PAIRED else (0,):
        both = pair(width=width)
        both[side][17, 2] = bad
        with pytest.raises(ValueError, match=r"Row 17 of \w+ contains NaN or infinity"):
            METRICS[name](*both)


def embedded_by(model, rows):
    return Pool(type("Source", (ArraySource,), {"attrs": {"model": model}})(rows))


@every_paired_metric
def test_embeddings_of_two_models_are_refused(name):
    subset, pool = pair()
    with pytest.raises(ValueError, match=r"model='clip'.*model='dino'"):
        PAIRED[name](embedded_by("dino", subset), embedded_by("clip", pool))
    same = PAIRED[name](embedded_by("clip", subset), embedded_by("clip", pool))
    assert same == PAIRED[name](subset, embedded_by("clip", pool))


@pytest.mark.parametrize("estimator", [metrics.ClusterCoverage, metrics.SubspaceCoverage])
def test_a_fitted_estimator_remembers_the_model(estimator):
    subset, pool = pair()
    with pytest.raises(ValueError, match=r"model='dino'.*model='clip'"):
        estimator().fit(embedded_by("clip", pool)).score(embedded_by("dino", subset))


@pytest.mark.filterwarnings("ignore:There are too few columns")
@parametrize_with_checks(
    [metrics.ClusterCoverage(), metrics.SubspaceCoverage(), metrics.SubspaceCoverage("subset")]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
