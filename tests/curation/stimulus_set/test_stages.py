"""Each stage on its own, against slow and obvious twins."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

from skdiverse._engine.pools.pool import as_pool
from skdiverse.curation.stimulus_set import (
    Slots,
    candidate_pools,
    drop_surplus,
    pairs,
    select_prototypes,
    shared_slots,
)
from skdiverse.curation.stimulus_set.descriptions import is_from
from skdiverse.exceptions import PoolExhaustedError
from skdiverse.metrics import effective_dimensionality as ed
from tests.curation.stimulus_set.studies import cloud


@pytest.mark.parametrize("per_cluster", [None, 10])
def test_prototypes_are_spaced_allowed_and_diverse(per_cluster):
    X = cloud(3000, width=12) * np.geomspace(3, 0.5, 12)
    exclude = np.arange(len(X)) % 3 == 0
    rows, n_seeds = select_prototypes(
        X,
        60,
        n_seeds=10,
        sample_size=1500,
        n_components=8,
        min_distance=2.5,
        candidates_per_cluster=per_cluster,
        exclude=exclude,
        avoid=[(X[:200], 2.0)],
        random_state=0,
    )
    assert (len(rows), n_seeds) == (60, 10)
    assert pdist(X[rows]).min() >= 2.5
    assert cdist(X[rows], X[:200]).min() > 2
    assert not exclude[rows].any()
    assert ed(X[rows]) > 1.3 * ed(X)


def test_later_prototypes_go_where_the_reference_is_thin():
    X = cloud(2000, width=2)
    along_x = np.column_stack([np.linspace(-3, 3, 50), np.zeros(50)])
    picks = X[select_prototypes(X, 5, reference=along_x, random_state=0).rows]
    assert (np.abs(picks[:, 1]) > 2).all()


def test_too_few_distinct_rows():
    X = np.repeat(cloud(7), 20, axis=0)
    with pytest.raises(PoolExhaustedError, match="3 of 10 prototypes are missing"):
        select_prototypes(X, 10, n_seeds=8, random_state=0)
    assert len(select_prototypes(X, 10, n_seeds=3, at_least=5, random_state=0).rows) == 7


@pytest.mark.parametrize("algorithm", ["exact", "annoy"])
def test_pools_that_do_not_overlap_hold_the_nearest_rows(algorithm):
    if algorithm == "annoy":
        pytest.importorskip("annoy")
    X = cloud(300) + np.repeat([0, 50, 100], 100)[:, None]
    found = candidate_pools(X, [0, 100, 200], n_candidates=5, n_neighbors=20, algorithm=algorithm)
    nearest = cdist(X[[0, 100, 200]], X).argsort(axis=1)
    assert np.array_equal(found.candidates, nearest[:, :5])
    assert np.array_equal(found.reserve[:, :15], nearest[:, 5:20])
    assert (found.reserve[:, 15:] == -1).all()


@settings(max_examples=30)
@given(st.integers(0, 999), st.integers(30, 200), st.integers(1, 8), st.sampled_from([0, 0.1, 0.4]))
def test_no_candidate_is_a_copy_however_pools_overlap(seed, n, n_candidates, distance):
    X = cloud(n, seed, width=2)
    X = np.vstack([X, X[: n // 2], X[: n // 3] + 0.05])
    avoid, exclude = [(X[:2], 0.5)], np.arange(len(X)) % 7 == 0
    common = {"duplicate_distance": distance, "avoid": avoid, "exclude": exclude}
    prototypes = select_prototypes(X, 10, at_least=1, random_state=seed, **common).rows
    found = candidate_pools(
        X, prototypes, n_candidates=n_candidates, n_neighbors=8, at_least=3, **common
    )
    offered = found.candidates[found.candidates >= 0]
    assert np.array_equal(found.candidates[:, 0], prototypes)
    assert pdist(X[offered]).min(initial=np.inf) > distance
    assert cdist(X[offered], X[:2]).min() > 0.5
    assert not exclude[offered].any()
    assert not np.isin(found.reserve, offered).any()


def test_a_crowd_of_copies_does_not_starve_a_pool():
    X = np.vstack([np.zeros((1, 6)), np.full((150, 6), 0.1), cloud(500)])
    [candidates] = candidate_pools(X, [0]).candidates
    assert (candidates >= 0).all()
    assert np.isin(candidates, np.arange(1, 151)).sum() == 1


def test_each_anchor_claims_the_nearest_free_slot():
    prototypes, anchors = cloud(200), cloud(12, seed=1) * 0.3
    slots = shared_slots(prototypes, 20, anchors, random_state=0)
    centroids = np.array([prototypes[slots.slot == slot].mean(axis=0) for slot in range(20)])
    free = list(range(20))
    for anchor, vector in enumerate(anchors):
        slot = min(free, key=lambda slot: np.linalg.norm(centroids[slot] - vector))
        assert slots.anchor[slot] == anchor
        free.remove(slot)
    assert (slots.anchor[free] == -1).all()
    for slot, representative in enumerate(slots.representative):
        gaps = np.linalg.norm(prototypes - centroids[slot], axis=1)
        assert gaps[representative] == pytest.approx(gaps[slots.slot == slot].min())


def test_a_claimed_slot_drops_flagged_prototypes_then_seeds():
    slots = Slots(np.repeat(range(5), 3), np.arange(0, 15, 3), np.array([0, 1, 2, 3, -1]))
    seeds, flagged, underfilled = (np.isin(range(15), at) for at in ([1, 4], [2, 13], [5, 8]))
    assert slots.dropped(seeds, flagged, underfilled).tolist() == [2, 4, 8, 9]


@pytest.mark.parametrize("n_reference", [0, 5])
def test_surplus_goes_by_what_it_adds_to_ed(n_reference):
    X, reference = cloud(30) * np.arange(1, 7) + 100, cloud(n_reference, seed=1) + 100
    kept = list(range(30))
    while len(kept) > 8:
        left = [ed(np.vstack([X[[i for i in kept if i != out]], reference])) for out in kept]
        del kept[np.argmax(left)]
    assert drop_surplus(X, 8, reference=reference).tolist() == kept
    assert len(drop_surplus(np.ones((4, 2)), 1)) == 1


@pytest.mark.parametrize("n", [300, 12_000])
def test_the_closest_pairs_are_found(n):
    X = cloud(n, width=16)
    X[-5:] = X[:5] + np.arange(1, 6)[:, None] * 0.01
    found = pairs.closest_within([("pool", as_pool(X), np.arange(n))], "euclidean")
    assert [(p.first.row, p.second.row) for p in found[:5]] == [(i, n - 5 + i) for i in range(5)]
    assert found[0].distance == pytest.approx(0.04, rel=1e-3)


def test_hosts_match_whole_names():
    urls = ["https://cdn.Pixabay.com/a.jpg", "pixabay.com/b", "http://notpixabay.com/c"]
    urls += ["http://example.org/pixabay.com", "http://[broken", ""]
    assert is_from(["pixabay.com"], urls).tolist() == [True, True, False, False, False, False]
    assert not is_from([], urls).any()
