import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.preprocessing import normalize

from skdiverse.datasets import load_pool, make_gmm_pool
from skdiverse.metrics import mmd
from skdiverse.model_selection import diagnose_split
from tests.model_selection import naive

X, BLOB = make_gmm_pool(400, n_clusters=20, n_features=24, random_state=0)
X += 1
TRAIN, TEST = np.arange(300), np.arange(300, 400)


@pytest.mark.parametrize(
    ("metric", "rows"),
    [("euclidean", X), ("cosine", normalize(X)), ("centered-cosine", naive.directions(X))],
)
@pytest.mark.parametrize("form", [load_pool, sparse.csr_array])
def test_values_equal_the_oracle(metric, rows, form):
    found = diagnose_split(form(X), TRAIN, TEST, metric=metric, n_random=200)
    distances = cdist(rows[TEST], rows[TRAIN])
    assert found.rows.tolist() == TEST.tolist()
    assert found.nearest.tolist() == distances.argmin(axis=1).tolist()
    assert found.distances == pytest.approx(distances.min(axis=1), rel=1e-4)
    gap = np.linalg.norm(rows[TEST].mean(axis=0) - rows[TRAIN].mean(axis=0))
    assert found.mmd == pytest.approx(gap, rel=1e-3)
    assert found.mmd_ratio == pytest.approx(naive.mmd_ratio(rows, TEST), rel=0.1)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_held_out_clusters_are_far_and_unlike(kernel):
    found = diagnose_split(X, BLOB >= 4, BLOB < 4, kernel=kernel, max_rows=30)
    assert found.mmd == pytest.approx(mmd(X[BLOB < 4], X[BLOB >= 4], kernel=kernel))
    assert found.mmd_ratio > 8
    assert len(found.distances) == len(found.random_distances) == 30
    assert found.distances.min() > found.random_distances.max()


def test_a_leak_is_counted_and_the_random_splits_have_none():
    found = diagnose_split(np.tile(X[:200], (2, 1)), TRAIN, TEST)
    assert found.n_leaked == 100
    assert not found.distances.any()
    assert found.random_distances.all()
    assert "stimulus is trained on: 100" in repr(found)
    assert diagnose_split(X, TRAIN, TEST, groups=np.arange(400) // 7).n_leaked == 1


@pytest.mark.parametrize(
    ("test", "message"),
    [([], "test has no rows"), ([400], "rows 0 to 399"), ([0.5], "positions"), ([0], "one stim")],
)
def test_bad_sides(test, message):
    with pytest.raises(ValueError, match=message):
        diagnose_split(X, [0], test)
