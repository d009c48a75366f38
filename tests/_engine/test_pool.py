from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.utils import _safe_indexing

from skdiverse._engine.linear.moments import moments
from skdiverse._engine.pools.parts import bounds_of, pieces
from skdiverse._engine.pools.pool import as_pool
from skdiverse._engine.threads import threads

X = np.random.default_rng(0).normal(size=(30, 3))
LARGE = np.random.default_rng(0).normal(size=(20_000, 64)).astype(np.float16)


def keys(n_rows):
    positions = st.lists(st.integers(-n_rows, n_rows - 1)) if n_rows else st.just([])
    masks = st.lists(st.booleans(), min_size=n_rows, max_size=n_rows)
    return st.slices(n_rows) | positions | masks.map(lambda mask: np.array(mask, bool))


@given(st.data(), st.sampled_from([np.asarray, sparse.csr_array]))
def test_views_of_views_index_as_numpy_does(data, form):
    pool, expected = as_pool(form(X)), X
    for _ in range(3):
        key = data.draw(keys(len(expected)))
        pool, expected = pool[key, ...], expected[key]
        assert pool.shape == expected.shape
        np.testing.assert_array_equal(pool, expected)
    unit = expected / np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(pool.under("cosine"), unit)


@given(st.lists(st.integers(0, 9), min_size=1), st.data())
def test_pieces_put_every_row_in_its_place(lengths, data):
    bounds = bounds_of([*lengths, 1])
    rows = np.arange(bounds[-1])
    start, stop = sorted(data.draw(st.tuples(*[st.integers(0, len(rows))] * 2)))
    for where in (slice(start, stop), rows[data.draw(keys(len(rows)))]):
        found = np.full(len(rows[where]), -1)
        for part, inside, place in pieces(bounds, where):
            found[place] = rows[bounds[part] : bounds[part + 1]][inside]
        np.testing.assert_array_equal(found, rows[where])


def test_a_single_row_and_scikit_learns_indexing():
    pool = as_pool(X)
    np.testing.assert_array_equal(pool[-1], X[-1])
    assert _safe_indexing(pool, np.array([3, 1])).shape == (2, 3)


@pytest.mark.parametrize("key", [30, [-31], [0.5], np.ones(3, bool), (slice(None), 0), [[0]]])
def test_bad_keys(key):
    with pytest.raises(IndexError):
        as_pool(X)[key]


def visit(step, block, state):
    return (state[0] + step,), (block.start, block.take(slice(0, len(block))), state[0])


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_a_sweep_keeps_state_and_block_order(n_jobs):
    pool, numbers = as_pool(LARGE)[::-1], np.arange(len(LARGE))
    states = pool.split(numbers)
    with threads(n_jobs):
        list(pool.sweep(partial(visit, 5), states))
        starts, rows, seen = zip(*pool.sweep(partial(visit, 0), states), strict=True)
    assert len(starts) > 1
    assert list(starts) == list(bounds_of([len(part) for part in rows])[:-1])
    np.testing.assert_array_equal(np.vstack(rows), LARGE[::-1])
    np.testing.assert_array_equal(np.concatenate(seen), numbers + 5)
    assert not list(pool[:0].map(len))


def test_moments_match_numpy_far_from_the_origin():
    rows = LARGE.astype(np.float32) + np.float32(1e4)
    n_rows, mean, scatter = moments(as_pool(rows))
    np.testing.assert_allclose(mean, rows.mean(axis=0, dtype=float), atol=1e-6, rtol=0)
    np.testing.assert_allclose(scatter / (n_rows - 1), np.cov(rows.T.astype(float)), atol=1e-6)


def test_an_array_of_a_large_pool_is_a_copy_of_its_own():
    X = np.arange(5_000_000, dtype=np.int32).reshape(-1, 50)
    rows = np.array(as_pool(X), float)
    assert rows.dtype == float and (rows == X).all()
    assert not np.shares_memory(np.array(as_pool(X)), X)
