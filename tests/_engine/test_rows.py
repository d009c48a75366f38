import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skdiverse._engine import rows
from skdiverse._engine.pools.identity import fingerprints, one_of_each
from skdiverse._engine.pools.pool import as_pool
from skdiverse._engine.quotas import apportion, top_up
from tests import naive
from tests.strategies import pools


def row_groups(pool):
    return np.unique(fingerprints(pool), return_inverse=True)[1]


def test_every_float16_widens_as_in_numpy():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(256, 256)
    assert_array_equal(rows.as_rows(halves), halves.astype(np.float32))
    assert_array_equal(rows.as_rows(halves.T), halves.T.astype(np.float32))


@given(pools())
def test_unit_length(X):
    lengths = np.linalg.norm(naive.values(X), axis=1, keepdims=True)
    expected = naive.values(X) / np.where(lengths > 0, lengths, 1)
    assert_allclose(naive.values(rows.unit_length(rows.as_rows(X))), expected, atol=1e-7)


@given(pools(kinds=("ties",)))
def test_group_sums(X):
    groups = np.arange(X.shape[0]) % 3
    expected = [naive.values(X)[groups == group].sum(axis=0) for group in range(4)]
    found = naive.values(rows.group_sums(rows.as_rows(X), groups, 4))
    assert_allclose(found, expected, atol=1e-3 * abs(X).max())


@given(pools(widths=(1, 3, 7)))
def test_rows_share_a_group_only_if_they_are_equal(X):
    groups = row_groups(as_pool(X))
    assert_array_equal(groups[:, None] == groups, naive.distances(X, X) == 0)


def test_rows_that_differ_only_in_signs_or_order_are_distinct():
    signs = 1.0 - 2 * (np.arange(2**16)[:, None] >> np.arange(16) & 1)
    for X in (signs, signs.astype(np.float32), signs > 0, sparse.csr_array(signs)):
        assert len(set(fingerprints(as_pool(X)))) == 2**16


def test_other_spellings_of_a_row_are_the_same_row():
    assert_array_equal(row_groups(as_pool(np.array([[0.0, 1], [-0.0, 1]]))), [0, 0])
    stored_zero_and_split_entry = ([0.0, 1, 1, 2], [0, 1, 1, 1], [0, 3, 4])
    assert_array_equal(row_groups(as_pool(sparse.csr_array(stored_zero_and_split_entry))), [0, 0])


def test_any_copy_of_a_row_may_stand_for_it():
    prints, among = np.array([5, 5, 5, 8, 5], np.uint64), np.array([1, 1, 1, 1, 0], bool)
    kept = {tuple(np.flatnonzero(one_of_each(prints, among, salt))) for salt in range(1, 40)}
    assert kept == {(0, 3), (1, 3), (2, 3)}


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 30)), min_size=1), st.floats(0, 1))
def test_equal_quotas_fill_from_the_bottom(groups, share):
    held, room = np.array(groups).T
    extra = int(share * room.sum())
    counts = top_up(held, extra, np.ones(len(held)), room, np.random.default_rng(0))
    assert counts.sum() == extra
    assert ((counts >= 0) & (counts <= room)).all()
    levels = held + counts
    assert levels[counts > 0].max(initial=0) <= levels[counts < room].min(initial=99) + 1


def test_proportional_quotas_use_largest_remainders():
    sizes = np.array([47, 16, 15, 12, 10])
    assert_array_equal(apportion(10, sizes, sizes, np.random.default_rng(0)), [5, 2, 1, 1, 1])


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
def test_rows_that_are_stored_by_columns_read_the_same(dtype):
    stored = np.random.default_rng(0).integers(99, size=(37, 3000)).astype(dtype).T[5:]
    found = rows.as_rows(stored)
    assert found.flags.c_contiguous
    np.testing.assert_array_equal(found, stored)
