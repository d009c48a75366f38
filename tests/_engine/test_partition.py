import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

from skdiverse._engine.clustering.partition import Stimuli, ward_groups
from tests.model_selection import naive


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20)), min_size=1, max_size=14))
def test_stimuli_are_the_chains_of_equal_rows_and_groups(pairs):
    keys, groups = np.transpose(pairs)
    found = Stimuli.from_keys(keys).joined_by(groups)
    assert found.of_row.tolist() == naive.stimuli(keys, groups).tolist()
    assert found.first.tolist() == np.unique(found.of_row, return_index=True)[1].tolist()
    assert found.rows(np.array([0])).tolist() == np.flatnonzero(found.of_row == 0).tolist()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, lambda X: X + 1e9])
def test_ward_groups_are_scikit_learns(form):
    X = np.random.default_rng(0).normal(size=(80, 5))
    expected = AgglomerativeClustering(6).fit_predict(X)
    assert adjusted_rand_score(expected, ward_groups(form(X), 6)) == 1


@pytest.mark.parametrize("n_groups", range(2, 9))
def test_equal_distances_still_give_the_number_of_groups_asked_for(n_groups):
    assert set(ward_groups(np.eye(8), n_groups)) == set(range(n_groups))
