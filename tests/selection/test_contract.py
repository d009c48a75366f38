"""What holds for every selector."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdiverse import (
    GreedyEDSelector,
    KCenterSelector,
    KMeansSelector,
    RandomSelector,
    StratifiedSelector,
    SubsetSelector,
)
from skdiverse.datasets import load_pool, make_gmm_pool
from skdiverse.exceptions import DroppedRowsWarning
from skdiverse.selection import STRATEGIES
from skdiverse.selection.checks import CHECKS, check_selector
from tests import naive

DEFAULTS = [strategy(random_state=0) for strategy in STRATEGIES.values()]
VARIANTS = [
    KMeansSelector(algorithm="annoy", n_trees=5),
    KCenterSelector(metric="cosine"),
    GreedyEDSelector(candidates_per_cluster=10),
    GreedyEDSelector(init="k-means"),
    StratifiedSelector(allocation="proportional", n_clusters=3, within=KCenterSelector()),
]
X, LABELS = make_gmm_pool(1500, n_clusters=12, n_features=16, tail=1, random_state=0)
every_default = pytest.mark.parametrize("selector", DEFAULTS, ids=repr)


def fit(selector, X, n_select=60, **params):
    responses = np.random.default_rng(0).normal(size=(X.shape[0], 2))
    y = responses if get_tags(selector).target_tags.required else None
    return clone(selector).set_params(n_select=n_select, **params).fit(X, y)


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("selector", DEFAULTS + VARIANTS, ids=repr)
def test_contract(selector, check):
    check(selector)


def test_the_contract_catches_a_selector_that_favours_early_rows():
    class FirstRows(SubsetSelector):
        def _pick(self, request):
            return np.flatnonzero(request.eligible)[: request.count]

    with pytest.raises(AssertionError, match="first picks"):
        check_selector(FirstRows())


def expected_failures(selector):
    checks = ("check_transformer_general", "check_transformer_data_not_an_array")
    return dict.fromkeys(checks, "fit_transform drops rows") if selector.n_select < 1 else {}


@pytest.mark.filterwarnings("ignore::skdiverse.exceptions.DroppedRowsWarning")
@pytest.mark.filterwarnings("ignore::skdiverse.exceptions.RepeatedRowsWarning")
@parametrize_with_checks(
    [clone(selector).set_params(n_select=share) for selector in DEFAULTS for share in (0.1, 1.0)],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("selector", DEFAULTS + VARIANTS[2:], ids=repr)
@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e4)])
def test_scale_and_offset_do_not_change_quality(selector, scale, offset):
    def quality(pool):
        subsets = [X[fit(selector, pool, 150, random_state=seed).indices_] for seed in range(4)]
        return np.mean(
            [[naive.effective_dimensionality(s), naive.subset_inertia(X, s)] for s in subsets],
            axis=0,
        )

    assert quality(X * np.float32(scale) + offset) == pytest.approx(quality(X), rel=0.05)


@every_default
def test_a_file_gives_the_same_picks_as_its_array(selector, tmp_path):
    np.save(tmp_path / "pool.npy", X)
    on_disk, in_memory = fit(selector, load_pool(tmp_path / "pool.npy")), fit(selector, X)
    assert_array_equal(on_disk.order_, in_memory.order_)
    assert_array_equal(on_disk.subset_, in_memory.subset_)


@every_default
@pytest.mark.parametrize("kind", ["float16", "sparse"])
def test_the_pool_is_never_copied_or_made_dense(selector, kind):
    rng = np.random.default_rng(0)
    if kind == "sparse":
        pool, limit = (
            sparse.random_array((8000, 40_000), density=5e-4, format="csr", rng=rng),
            200e6,
        )
    else:
        pool = rng.integers(2**13, 2**14, (300_000, 192), np.uint16).view(np.float16)
        limit = pool.nbytes
    fit(selector, pool[:500], 120)  # compiling allocates too
    tracemalloc.start()
    fit(selector, pool, 120, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < limit


@every_default
def test_verbose_shows_progress_and_the_default_is_silent(selector, capsys):
    fit(selector, X)
    assert capsys.readouterr().err == ""
    fit(selector, X, verbose=True)
    assert "60/60" in capsys.readouterr().err


@pytest.mark.parametrize("selector", [s for s in DEFAULTS if s._is_nested], ids=repr)
def test_nested_selectors_extend_their_smaller_selections(selector):
    pool = make_gmm_pool(12_000, n_features=16, random_state=0)[0]
    assert_array_equal(fit(selector, pool, 900).order_[:70], fit(selector, pool, 70).order_)


@pytest.mark.parametrize("strategy", [KCenterSelector, GreedyEDSelector, KMeansSelector])
class TestGeometry:
    def test_cosine_is_euclidean_on_unit_rows(self, strategy):
        lengths = 2.0 ** np.random.default_rng(0).integers(-5, 5, (len(X), 1))
        unit = X / np.linalg.norm(X.astype(float), axis=1, keepdims=True)
        cosine = strategy(30, metric="cosine", random_state=0).fit(X * lengths)
        assert_array_equal(cosine.order_, strategy(30, random_state=0).fit(unit).order_)
        assert_array_equal(cosine.subset_, (X * lengths)[cosine.indices_])

    @pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
    def test_a_zero_row_has_no_cosine(self, strategy, form):
        with pytest.raises(ValueError, match="Row 4 of X is all zeros"):
            strategy(2, metric="cosine").fit(form(np.eye(6, 4)))

    def test_chosen_rows_steer_alike_however_they_are_given(self, strategy):
        earlier = strategy(20, random_state=1).fit(X).mask_
        extended = strategy(50, random_state=0).fit(X, include=earlier).order_[20:]
        batch = strategy(30, random_state=0).fit(X, already_selected=earlier).order_
        assert_array_equal(batch, extended)
        outside = strategy(30, random_state=0).fit(X, reference=X[earlier]).order_
        assert_array_equal(outside, extended)

    def test_picks_avoid_what_a_reference_covers(self, strategy):
        covered = LABELS < 4
        reference = X[covered][:200] + np.float32(0.01)
        picks = strategy(8, random_state=0).fit(X, reference=reference).indices_
        assert not covered[picks].any()

    def test_excluded_rows_do_not_steer(self, strategy):
        junk = np.arange(len(X)) % 3 == 0
        picks = strategy(12, random_state=0).fit(np.where(junk[:, None], X + 50, X), exclude=junk)
        assert len(set(LABELS[picks.indices_])) >= 10


def test_select_keeps_each_container():
    frame = pd.DataFrame(X[:9, :2], index=list("abcdefghi"), columns=["u", "v"])
    selector = RandomSelector(3, random_state=0).fit(frame)
    rows = selector.indices_
    table, series, polars, words, matrix = selector.select(
        frame, frame["u"], pl.DataFrame({"n": range(9)}), list("abcdefghi"), sparse.coo_array(X[:9])
    )
    pd.testing.assert_frame_equal(table, frame.iloc[rows])
    pd.testing.assert_series_equal(series, frame["u"].iloc[rows])
    assert polars["n"].to_list() == rows.tolist()
    assert words == list(table.index)
    assert_array_equal(matrix.toarray(), X[rows])
    with pytest.raises(ValueError, match="Argument 2 has 4 rows"):
        selector.select(frame, [1, 2, 3, 4])


def test_fit_transform_gives_the_container_of_transform_with_the_index():
    frame = pd.DataFrame(X[:9, :2], index=list("abcdefghi"), columns=["u", "v"])
    selector = KCenterSelector(3)
    assert_array_equal(selector.fit_transform(frame), selector.subset_, strict=True)
    chosen = selector.set_output(transform="pandas").fit_transform(frame)
    pd.testing.assert_frame_equal(chosen, frame.iloc[selector.indices_])


def test_a_path_in_place_of_rows_names_load_pool():
    with pytest.raises(ValueError, match="load_pool"):
        RandomSelector().fit("pool.npy")


def test_dropping_labelled_rows_warns():
    with pytest.warns(DroppedRowsWarning, match="SubsetEstimator"):
        RandomSelector(5).fit_transform(X, LABELS)


@pytest.mark.parametrize(
    ("selector", "words"),
    [
        (KCenterSelector(metric="manhattan"), "metric must be"),
        (KCenterSelector(None), "needs a min_distance"),
        (KCenterSelector(min_distance=-1), "min_distance must be"),
        (KCenterSelector(random_state=-1), "random_state must be"),
        (KCenterSelector(n_jobs=0), "n_jobs must be"),
        (GreedyEDSelector(trim=1), "trim must be"),
        (GreedyEDSelector(None), "n_select must be"),
        (GreedyEDSelector(init="kmeans"), "init must be"),
        (GreedyEDSelector(candidates_per_cluster=0), "candidates_per_cluster must be"),
        (KMeansSelector(algorithm="faiss"), "algorithm must be"),
        (StratifiedSelector(n_clusters=2000), "n_clusters=2000"),
        (StratifiedSelector(allocation="even"), "allocation must be"),
        (StratifiedSelector(within="k-center"), "within must be"),
    ],
    ids=str,
)
def test_bad_parameters_are_named(selector, words):
    with pytest.raises(ValueError, match=words):
        selector.fit(X)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_a_reference_must_have_the_columns_of_x(library):
    table = library.DataFrame({"a": np.arange(9.0), "b": np.ones(9)})
    assert KCenterSelector(1).fit(table, reference=table[:2]).order_.tolist() == [8]
    with pytest.raises(ValueError, match="column 'b' where X has 'a'"):
        KCenterSelector(1).fit(table, reference=table[["b", "a"]][:2])
