import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from skdiverse.metrics import _spectrum, effective_dimensionality, vendi_score
from tests.metrics import naive


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
@pytest.mark.parametrize("shape", [(30, 100), (100, 30)])
def test_tiles_add_up_and_an_offset_does_not_cancel(monkeypatch, kind, shape):
    monkeypatch.setattr(_spectrum, "_TILE_VALUES", 200)
    X = sparse.random_array(shape, density=0.2, rng=0).toarray()
    X[:, :3] += 1e7
    assert effective_dimensionality(kind(X)) == pytest.approx(naive.effective_dimensionality(X))


@pytest.mark.parametrize("function", [effective_dimensionality, vendi_score])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_wide_set_needs_no_matrix_of_its_width(function, is_sparse):
    X = sparse.eye_array(300, 500_000, format="csr") if is_sparse else np.eye(20, 50_000)
    function(X[:2])  # compiles
    tracemalloc.start()
    value = function(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert value == pytest.approx(X.shape[0] - (function is effective_dimensionality))
    assert peak < 100e6


def test_a_set_that_is_both_long_and_wide():
    X = sparse.eye_array(20_000, format="csr")
    assert effective_dimensionality(X) == pytest.approx(19_999)
    with pytest.raises(ValueError, match="too many of both"):
        vendi_score(X)


@pytest.mark.parametrize("n_rows", [3, 30])
def test_vendi_refuses_a_row_of_zeros(n_rows):
    X = np.ones((n_rows, 5))
    X[2] = 0
    with pytest.raises(ValueError, match="Row 2 of X is all zeros"):
        vendi_score(X)
