import tracemalloc

import numpy as np
import pandas as pd
import pytest
import wordfreq
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy

from skdiverse import RandomSelector
from skdiverse.metrics import ConceptShift, _concepts, concept_divergence

ANIMALS, VEHICLES = ["dog", "cat", "horse"], ["car", "bus", "train"]
VECTORS = {word: [10, i, 0] for i, word in enumerate([*ANIMALS, "love"])}
VECTORS |= {word: [0, i, 10] for i, word in enumerate([*VEHICLES, "zzyzxq"])}
CONCRETENESS = dict.fromkeys(VECTORS, 4.9) | {"love": 4.0}
FREQUENCY = dict.fromkeys(ANIMALS, 1) | dict.fromkeys([*VEHICLES, "love"], 3)
KEYWORDS = [
    ["dog", " Dog", "cat", "love"],
    ["DOG", "car"],
    ["horse", "unrated"],
    [],
    None,
    ("bus", "train", "zzyzxq"),
]


def fitted(keywords=KEYWORDS, **changes):
    options = {"embed": VECTORS, "concreteness": CONCRETENESS, "frequency": FREQUENCY}
    return ConceptShift(**options | {"min_cluster_size": 2} | changes).fit(keywords)


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(1, 99))), st.floats(1e-6, 1e6))
def test_divergence_is_scipys_in_any_order_and_at_any_scale(pairs, scale):
    counts, baseline = np.array([(1, 1), *pairs]).T
    found = concept_divergence(counts[::-1] * scale, baseline[::-1])
    assert found == pytest.approx(entropy(counts, baseline), abs=1e-12)


def test_named_counts_are_matched_by_name():
    assert concept_divergence(pd.Series({"a": 1, "b": 3}), pd.Series({"b": 6, "a": 2})) == 0
    assert concept_divergence({"a": 1, "b": 1}, {"a": 1}) == np.inf


@pytest.mark.parametrize("bad", [[0, 0], [-1, 2], [np.nan, 1], [1], [[1, 1]], {"a": 1, "b": 1}])
def test_bad_counts(bad):
    with pytest.raises(ValueError, match="counts"):
        concept_divergence(bad, [1, 1])


def test_keywords_are_filtered_grouped_and_counted():
    shift = fitted()
    assert shift.concepts_ == [["dog", "cat", "horse"], ["bus", "car", "train"]]
    assert shift.pool_counts_.tolist() == [4, 3]
    assert shift.language_counts_.tolist() == [3, 9]
    assert shift.counts([0, 1]).tolist() == [3, 1]
    assert shift.divergence([0, 1]) == pytest.approx(
        (entropy([3, 1], [4, 3]), entropy([3, 1], [3, 9]))
    )


def test_a_far_group_does_not_merge_all_other_concepts():
    rng = np.random.default_rng(0)
    centers = np.vstack([3 + rng.normal(size=(20, 30)), np.full(30, -3)])
    rows = centers.repeat(6, axis=0) + 0.7 * rng.normal(size=(126, 30))
    vectors = {f"w{i}": row for i, row in enumerate(rows)}
    shift = ConceptShift(vectors, frequency=dict.fromkeys(vectors, 1))
    assert len(shift.fit([list(vectors)]).concepts_) > 15
    assert len(shift.set_params(cluster_selection_method="eom").fit([list(vectors)]).concepts_) == 2


def test_a_subset_in_any_form():
    shift = fitted(pd.Series(KEYWORDS, index=range(10, 16)))
    assert shift.counts(np.arange(6) < 2).tolist() == [3, 1]
    assert shift.counts([["Cat", "moon"], ["bus"], ["car"]]).tolist() == [1, 2]
    assert shift.divergence(RandomSelector(1.0).fit(np.eye(6))).pool == 0
    with pytest.raises(ValueError, match="no keyword that belongs to a concept"):
        shift.divergence([3, 4])


def test_tables_as_they_are_published():
    norms = pd.DataFrame({"Word": [*map(str.title, CONCRETENESS), np.nan], "Bigram": 0})
    norms["Conc.M"] = [*CONCRETENESS.values(), 5]
    counts = pd.DataFrame([*FREQUENCY.items(), ("Dog", 4)], columns=["w", "n"])
    shift = fitted(concreteness=norms, frequency=counts, embed=lambda ws: [VECTORS[w] for w in ws])
    assert shift.concepts_ == fitted().concepts_
    assert shift.language_counts_.tolist() == [7, 9]


def test_frequencies_from_wordfreq():
    totals = [sum(wordfreq.word_frequency(w, "en") for w in ws) for ws in (ANIMALS, VEHICLES)]
    np.testing.assert_allclose(fitted(frequency="en").language_counts_, totals)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"keywords": ["dog, cat"]}, "Row 0 must be a list of keywords"),
        ({"keywords": [["dog"], [3]]}, "Row 1 must be a list of keywords"),
        ({"min_concreteness": 5}, "Of 9 keywords, 0 pass"),
        ({"min_frequency": 2}, "3 pass .* no concepts"),
        ({"frequency": "counts.csv"}, "no language of wordfreq"),
        ({"concreteness": "norms.csv"}, "read_csv"),
        ({"concreteness": {"dog": "4,9"}}, "'dog' the value '4,9'"),
        ({"concreteness": pd.DataFrame(np.eye(3))}, "Give just two"),
        ({"embed": {"dog": [1]}}, "lacks 5 keywords"),
        ({"embed": lambda words: np.eye(2)}, "2 rows for 6 keywords"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        fitted(**changes)


def test_a_large_vocabulary_needs_no_matrix_of_all_pairs(monkeypatch):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(100, 6)).repeat(10, axis=0) + rng.normal(0, 0.01, (1000, 6))
    vectors = {f"w{i}": row for i, row in enumerate(rows)}
    shift = ConceptShift(vectors, frequency=dict.fromkeys(vectors, 1), min_cluster_size=6)
    expected = sorted(shift.fit([list(vectors)]).concepts_)
    monkeypatch.setattr(_concepts, "MAX_MATRIX", 100)
    tracemalloc.start()
    shift.fit([list(vectors)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sorted(shift.concepts_) == expected
    assert peak < 4 * len(rows) ** 2
