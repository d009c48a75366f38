import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from skdiverse import KCenterSelector
from skdiverse.curation import CriterionFilter, LabellingProject, PrecisionNotReachedError
from skdiverse.curation.labelling.logistic import fit_logistic
from tests.curation.pools import two_kinds, write_pool

X, TRUTH = two_kinds(12_000)


def label(project, rounds=3, n=100, truth=TRUTH):
    for _ in range(rounds):
        rows = project.ask(n)
        project.tell(rows, truth[rows])


def calibrated(pool, folder=None, truth=TRUTH, **options):
    project = LabellingProject.create(pool, folder, random_state=0, n_clusters=20, **options)
    label(project, truth=truth)
    project.begin_calibration()
    label(project, 1, 1500, truth)
    return project


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.integers(20, 400), st.integers(1, 40))
def test_the_fast_logistic_regression_is_scikit_learns(seed, n, d):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(n, d)) / np.arange(1, d + 1)
    y, weights = rows[:, 0] + rng.normal(size=n) > 0.2, rng.choice([0.2, 1], n)
    y[:2] = True, False
    coef, intercept = fit_logistic(rows.astype(np.float32), y, weights, C=10)
    expected = LogisticRegression(tol=1e-9, max_iter=1000).fit(rows, y, 10 * weights)  # as C=10
    found = expit(rows @ coef + intercept)
    np.testing.assert_allclose(found, expected.predict_proba(rows)[:, 1], atol=0.02)


def test_marked_clusters_seed_the_search_for_the_boundary():
    project = LabellingProject.create(X, random_state=0)
    clusters = project.ask_clusters()
    assert len(clusters) == 320  # one for every 25 rows of the sample
    shares = {cluster: TRUTH[rows].mean() for cluster, rows in clusters.items()}
    project.mark_clusters({c: {0: "no", 1: "yes"}.get(s, "mixed") for c, s in shares.items()})
    assert project.ask_clusters() == {}
    assert np.abs(X[project.ask(50), 0] - 0.9).mean() < 0.6  # random rows: 2.5
    assert len(project.labels()[0]) == 0


def test_no_row_is_asked_twice_and_no_excluded_row_ever():
    exclude = np.arange(300) % 3 == 0
    project = LabellingProject.create(X[:300], exclude=exclude, random_state=0)
    assert not exclude[np.concatenate(list(project.ask_clusters().values()))].any()
    label(project, rounds=6, n=45)
    assert sorted(project.labels()[0]) == list(np.flatnonzero(~exclude))
    assert len(project.store.history("image")) == 200
    np.testing.assert_array_equal(project.exclude_mask(), exclude | ~TRUTH[:300])


@pytest.mark.parametrize("pool", [X, X * 1e-6, (X + 1e4).astype("f4"), X.astype("f2")])
def test_the_filter_meets_its_target_at_any_scale(pool):
    project = calibrated(pool, sample_size=4000)
    exclude, fitted = project.exclude_mask(), project.fit_filter()
    rows, answers = project.labels()
    np.testing.assert_array_equal(exclude[rows], ~answers)
    kept = np.delete(~exclude, rows)
    truth = np.delete(TRUTH, rows)
    assert truth[kept].mean() >= 0.9
    assert kept[truth].mean() == pytest.approx(fitted.recall.value, abs=0.06)
    assert fitted.recall.value > 0.7
    assert not exclude[KCenterSelector(20).fit(pool, exclude=exclude).indices_].any()


def test_calibration_needs_every_label_and_can_be_left():
    project = LabellingProject.create(X, n_clusters=5, random_state=0)
    with pytest.raises(ValueError, match="one yes and one no"):
        project.begin_calibration()
    label(project)
    with pytest.raises(ValueError, match="Calibrate first"):
        project.exclude_mask()
    rows = project.begin_calibration(n_yes=200, n_no=100)
    assert not np.isin(rows, project.labels()[0]).any()
    label(project, rounds=1, n=290)
    np.testing.assert_array_equal(project.begin_calibration(), rows[290:])
    with pytest.raises(ValueError, match="10 of the 300 calibration images lack"):
        project.fit_filter()
    project.resume_labelling()
    assert len(project.ask(50)) == 50
    assert project.learning_curve().n_labels[-1] == 300  # calibration's labels do not train
    label(project, rounds=1)
    assert 0 < len(project.begin_calibration(n_yes=200, n_no=100)) < 50  # most are used again


def test_the_estimates_hold_for_new_rows_when_the_questions_used_up_the_hard_ones():
    project = LabellingProject.create(X[:5000], n_clusters=5, random_state=0)
    label(project, rounds=8, n=250)
    rows = project.begin_calibration()
    project.tell(rows, TRUTH[rows])
    fitted = project.fit_filter()
    kept, truth = ~fitted.exclude_mask(X[5000:]), TRUTH[5000:]
    assert truth[kept].mean() == pytest.approx(fitted.precision.value, abs=0.03)
    assert kept[truth].mean() == pytest.approx(fitted.recall.value, abs=0.04)


def test_a_criterion_that_the_embeddings_do_not_show_gives_no_filter():
    project = calibrated(X, truth=np.random.default_rng(1).random(len(X)) < 0.5)
    with pytest.raises(PrecisionNotReachedError, match="cannot be reached"):
        project.exclude_mask()
    assert project.fit_filter(target_precision=0.4).precision.low >= 0.4


def test_accuracy_levels_off_only_when_more_labels_stop_helping():
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(3000, 300))
    for pool, truth, level in ((X, TRUTH, True), (wide, wide.sum(1) > 0, False)):
        project = LabellingProject.create(pool, n_clusters=2, random_state=0)
        assert "Too few" in str(project.learning_curve())
        project.tell(np.arange(100), truth[:100])
        assert not project.learning_curve().levelled_off
        project.tell(np.arange(600), truth[:600])
        curve = project.learning_curve()
        assert (curve.n_labels, curve.levelled_off) == ([150, 300, 450, 600], level)
        assert 0.7 < curve.accuracy[-1] < 0.95


def test_a_reopened_project_goes_on_and_knows_its_pool(tmp_path):
    np.save(tmp_path / "pool.npy", X)
    project = LabellingProject.create(tmp_path / "pool.npy", tmp_path / "project", n_clusters=9)
    label(project)
    np.testing.assert_array_equal(LabellingProject(tmp_path / "project").ask(), project.ask())
    with pytest.raises(FileExistsError):
        LabellingProject.create(X, tmp_path / "project")
    for other, cause in ((X[::-1], "not those"), (X[:-1], "had the shape")):
        with pytest.raises(ValueError, match=cause):
            LabellingProject(tmp_path / "project", other)


def test_a_moved_pool_is_asked_for_once(tmp_path):
    np.save(tmp_path / "pool.npy", X[:100])
    LabellingProject.create(tmp_path / "pool.npy", tmp_path / "project")
    moved = (tmp_path / "pool.npy").rename(tmp_path / "moved.npy")
    with pytest.raises(FileNotFoundError, match=r"no longer at .* --pool"):
        LabellingProject(tmp_path / "project")
    LabellingProject(tmp_path / "project", moved)
    assert len(LabellingProject(tmp_path / "project").pool) == 100


def test_a_new_project_never_inherits_labels(tmp_path):
    LabellingProject.create(X[:100], tmp_path).tell([3], [True])
    (tmp_path / "labelling.json").unlink()
    with pytest.raises(FileExistsError, match="labels of an earlier project"):
        LabellingProject.create(X[100:200], tmp_path)


def test_rows_added_to_the_pool_later_never_pass_unchecked(tmp_path):
    before = calibrated(X[:9000], tmp_path).exclude_mask()
    with pytest.warns(UserWarning, match="3,000 rows added"):
        after = LabellingProject(tmp_path, X).exclude_mask()
    np.testing.assert_array_equal(after, np.append(before, [True] * 3000))


def test_a_saved_filter_applies_to_another_pool_of_the_same_model(tmp_path):
    def pool(name, rows, model):
        return write_pool(tmp_path / name, rows, {"id": range(len(rows))}, model=model)

    fitted = calibrated(pool("first", X, "a")).fit_filter()
    fitted.save(tmp_path / "filter.json")
    loaded, (other, truth) = CriterionFilter.load(tmp_path / "filter.json"), two_kinds(9000, seed=5)
    exclude = loaded.exclude_mask(pool("second", other, "a"))
    np.testing.assert_array_equal(exclude, fitted.exclude_mask(other.astype("f4")))
    assert (loaded.precision, loaded.criterion) == (fitted.precision, fitted.criterion)
    assert truth[~exclude].mean() == pytest.approx(loaded.precision.value, abs=0.03)
    with pytest.raises(ValueError, match="model='b'"):
        loaded.exclude_mask(pool("third", other, "b"))
    with pytest.raises(ValueError, match="7 columns"):
        loaded.exclude_mask(other[:, 1:])
    other[8000, 3] = np.nan
    with pytest.raises(ValueError, match="8000"):
        loaded.exclude_mask(other)
    content = json.loads((tmp_path / "filter.json").read_bytes())
    for damaged in ("[]", "{", json.dumps({**content, "threshold": None})):
        (tmp_path / "filter.json").write_text(damaged, "utf-8")
        with pytest.raises(ValueError, match="not a saved filter"):
            CriterionFilter.load(tmp_path / "filter.json")


@pytest.mark.parametrize("n_rows", [50, 70_000])  # at once, and in blocks
@pytest.mark.parametrize("kind", [np.float16, np.float32, np.asfortranarray, sparse.csr_array])
def test_a_filters_scores_are_the_plain_products(n_rows, kind):
    rng, sure = np.random.default_rng(0), (1, 1, 1)
    pool, coef = kind(rng.random((n_rows, 64))), rng.normal(size=64)
    scores = CriterionFilter("?", coef, 0.5, 0.0, sure, sure).decision_function(pool)
    np.testing.assert_allclose(scores, pool.astype(float) @ coef + 0.5, atol=1e-12)


@pytest.mark.parametrize(
    ("rows", "labels", "cause"),
    [
        ([1, 2], [True], "2 rows, but 1 labels"),
        ([-1], [True], "no row -1"),
        ([100], [True], "no row 100"),
        ([True, False], [True, True], "row numbers"),
        ([1, 2], [True, "maybe"], "A label is"),
        ([0, 1], {0: True, 1: False}, "as a list, not as a dict"),
        ([7, 2, 7], [True, True, False], "Row 7 is labelled both"),
    ],
)
def test_bad_labels_are_refused_whole(rows, labels, cause):
    project = LabellingProject.create(X[:100])
    with pytest.raises(ValueError, match=cause):
        project.tell(rows, labels)
    assert project.store.count("image") == 0
