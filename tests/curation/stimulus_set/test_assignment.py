import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from skdiverse._engine.pools.pool import as_pool
from skdiverse.curation.stimulus_set import Slots, StimulusSet, assign_participants
from skdiverse.curation.stimulus_set.assignment import find_supply, with_loans
from skdiverse.curation.stimulus_set.offers import Offers
from skdiverse.exceptions import PoolExhaustedError
from tests.curation.stimulus_set.studies import bare_study, check_set, cloud, finish, outside


@given(st.integers(0, 40), st.integers(1, 7), st.integers(0, 99))
def test_everyone_gets_each_rank_equally_often(n_pools, n, seed):
    images = np.arange(n_pools * n).reshape(n_pools, n)
    dealt = assign_participants(images, random_state=seed)
    assert np.array_equal(np.sort(dealt.T, axis=1), images)
    counts = np.array([np.bincount(own % n, minlength=n) for own in dealt])
    assert np.ptp(counts) <= 1


@given(st.integers(0, 9999), st.integers(1, 4), st.integers(0, 5), st.floats(0, 1))
def test_the_supply_uses_accepted_images_once_and_the_best_first(seed, n, n_slots, share):
    rng, n_pools, n_lines = np.random.default_rng(seed), 10, 60
    pool = np.r_[np.arange(n_pools), rng.integers(n_pools, size=n_lines - n_pools)]
    is_free, accepted = rng.random(n_lines) < 0.3, rng.random(n_lines) < share
    rounds, rows, none = 1 + (np.arange(n_lines) >= 40), np.arange(n_lines), np.zeros(n_lines, bool)
    offers, X = Offers(pool, rows, rows, is_free, none, rounds), cloud(n_lines, seed)
    anchor = np.where(rng.random(n_slots) < 0.4, 0, -1)
    slots = Slots(np.arange(n_pools) % max(n_slots, 1), np.arange(n_slots), anchor)
    supply = find_supply(as_pool(X), offers, accepted, none, slots, 2, n)

    wanted = np.flatnonzero(anchor < 0)
    free = set(np.flatnonzero(accepted)) - set(wanted)
    expected = []
    for line in wanted:
        if not accepted[line]:
            line = min(free, key=lambda other: np.linalg.norm(X[other] - X[line]), default=None)
            free.discard(line)
        expected += [] if line is None else [line]
    assert supply.shared.tolist() == expected
    assert supply.n_shared_missing == len(wanted) - len(expected)
    assert len(supply.images) == n_pools - n_slots
    for number, own in supply.images.items():
        best_first = sorted(
            free & set(rows[pool == number]), key=lambda i: (rounds[i], ~is_free[i], i)
        )
        assert own.tolist() == best_first

    lent = with_loans(as_pool(X), offers, accepted, supply, 5)
    used = np.concatenate([lent.shared, *lent.images.values()])
    assert len(set(used)) == len(used)
    assert accepted[used].all()
    assert len(lent.full) == min(5, len(free) // n)


@pytest.mark.usefixtures("no_report")
@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    seed=st.integers(0, 999),
    n_rows=st.sampled_from([50, 400]),
    participants=st.integers(1, 4),
    n_shared=st.integers(2, 6),
    n_unique=st.integers(0, 8),
    rejected=st.sampled_from([0, 0.3, 0.8]),
    metric=st.sampled_from(["euclidean", "cosine"]),
)
def test_a_whole_study_meets_its_counts_without_a_copy(seed, n_rows, rejected, **counts):
    X = cloud(n_rows, seed, width=3)
    X = np.vstack([X, X[::2], X[::3] + 0.002])
    is_bad = np.random.default_rng(seed).random(len(X)) < rejected
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # The outside sets hold copies of the pool's images, and of each other's.
        study = bare_study(folder, X, seed=seed, **counts)
        study["anchors"] = {"a": outside(folder, "a", X[:12] + 0.001, n=2)}
        study["extra_unique"] = {"b": outside(folder, "b", X[:12] - 0.001, n=1)}
        try:
            stimuli = finish(
                study, folder / "p", lambda batch: [r for r in batch.rows if is_bad[r]]
            )
        except PoolExhaustedError as error:
            review = StimulusSet(study, folder / "p").review()
            needed = counts["n_shared"] - 2 + counts["participants"] * counts["n_unique"]
            assert rejected
            assert "add an ED round" in str(error) or review.verdicts().accepted.sum() < needed
        else:
            check_set(stimuli)
            assert (stimuli.manifest["source"] == "b").sum() == counts["participants"]
