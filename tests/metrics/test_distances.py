import numpy as np
import pytest

from skdiverse import KCenterSelector
from skdiverse.metrics import coverage_radius, mean_nearest_distance, mmd
from tests.metrics import naive
from tests.metrics.pools import clustered


@pytest.fixture(scope="module")
def pool():
    return clustered(8000)[0]


@pytest.mark.parametrize("farthest_first", [False, True])
def test_many_blocks_and_parts_give_the_exact_distances(pool, farthest_first):
    subset = (
        KCenterSelector(1100, random_state=0).fit(pool).subset_ if farthest_first else pool[::7]
    )
    distances = naive.nearest_distances(subset, pool)
    assert coverage_radius(subset, pool) == pytest.approx(distances.max(), rel=1e-9)
    assert mean_nearest_distance(subset, pool) == pytest.approx(distances.mean(), rel=1e-9)


def test_mmd_over_many_tiles_with_a_given_gamma(pool):
    subset, rest = pool[:900], pool[900:2600]
    assert mmd(subset, rest, gamma=0.3) == pytest.approx(naive.mmd(subset, rest, 0.3))


def test_sampled_mmd_has_no_bias(pool):
    subset, rest = pool[:200] + 0.2, pool[200:1400]
    estimates = [mmd(subset, rest, gamma=0.3, max_rows=50, random_state=s) for s in range(100)]
    exact = naive.mmd(subset, rest, 0.3)
    assert np.mean(np.square(estimates)) == pytest.approx(exact**2, rel=0.1)
    assert (
        np.mean([naive.mmd(subset[s::4], rest[s::24], 0.3) ** 2 for s in range(4)]) > 2 * exact**2
    )
