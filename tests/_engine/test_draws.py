from collections import Counter
from itertools import combinations, product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from skdiverse._engine.draws import random_rows, random_rows_of_groups


@given(st.lists(st.booleans(), min_size=1, max_size=300), st.integers(0, 300), st.integers(0, 99))
def test_random_rows_are_the_front_of_a_plain_shuffle(among, count, seed):
    among = np.array(among)
    rows, draws = np.flatnonzero(among).tolist(), np.random.default_rng(seed).random(count)
    for i, draw in enumerate(draws[: len(rows)]):
        other = i + int(draw * (len(rows) - i))
        rows[i], rows[other] = rows[other], rows[i]
    assert random_rows(among, count, np.random.default_rng(seed)).tolist() == rows[:count]


def test_every_way_to_fill_the_groups_is_equally_likely():
    groups, counts = np.array([0, 1, 0, 1, 0, 2, 1, 0, 0]), np.array([2, 1, 0])
    among, rng = np.arange(9) != 4, np.random.default_rng(0)
    seen = Counter(
        frozenset(random_rows_of_groups(among, groups, counts, rng).tolist()) for _ in range(4000)
    )
    ways = product(combinations([0, 2, 7, 8], 2), [1, 3, 6])
    assert seen.keys() == {frozenset([*pair, one]) for pair, one in ways}
    assert chisquare(list(seen.values())).pvalue > 0.001
