"""Concept shift: how a subset changes the mix of things that the pool shows."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse, special
from sklearn.base import BaseEstimator
from sklearn.cluster import HDBSCAN
from sklearn.utils.validation import check_is_fitted

from skdiverse._engine.clustering.centroids import members
from skdiverse._engine.extras import require
from skdiverse._engine.linear.spectrum import MAX_MATRIX
from skdiverse._engine.parameters import check_count
from skdiverse._engine.pools.identity import check_finite
from skdiverse._engine.pools.pool import as_pool
from skdiverse._engine.rows import dense
from skdiverse.metrics._inputs import positions_of
from skdiverse.metrics._keywords import folded, occurrences, word_table

_POSITION = int | np.integer | np.bool_


def concept_divergence(counts: Any, baseline: Any) -> float:
    """The Kullback-Leibler divergence of one concept distribution from another, in nats.

    Parameters
    ----------
    counts, baseline : array-like of shape (n_concepts,), or dict or Series by concept
        How often each concept occurs. Each is divided by its own sum. Two dicts or Series are
        matched by name, and a missing name counts as zero.

    Returns
    -------
    float
        0 for equal distributions; infinite if ``counts`` has a concept that ``baseline`` lacks.

    Examples
    --------
    >>> round(concept_divergence({"dog": 8}, {"cat": 3, "dog": 3}), 3)
    0.693
    """
    if hasattr(counts, "keys") and hasattr(baseline, "keys"):
        names = list(dict.fromkeys([*counts.keys(), *baseline.keys()]))
        counts, baseline = ([side.get(name, 0) for name in names] for side in (counts, baseline))
    elif isinstance(counts, Mapping) or isinstance(baseline, Mapping):
        raise ValueError("Give both counts and baseline by concept name, or both as arrays.")
    shares, expected = _shares(counts, "counts"), _shares(baseline, "baseline")
    if len(shares) != len(expected):
        raise ValueError(f"counts has {len(shares)} concepts, but baseline has {len(expected)}.")
    return max(float(np.add.reduce(special.rel_entr(shares, expected))), 0.0)


def _shares(counts: Any, name: str) -> np.ndarray:
    counts = np.asarray(counts, float)
    is_list = counts.ndim == 1 and len(counts) and counts[counts.argmin()] >= 0
    if not (is_list and 0 < (total := np.add.reduce(counts)) < np.inf):
        raise ValueError(f"{name} must be a list of finite counts, none negative and not all zero.")
    return counts / total


class Divergence(NamedTuple):
    """A subset's KL divergence from the pool and from natural language, in nats."""

    pool: float
    language: float


class ConceptShift(BaseEstimator):
    """Group a pool's keywords into concepts, and compare subsets by their mix of concepts.

    Keywords are matched without regard to case. Those that are too abstract or have no known
    frequency are dropped, the rest are grouped by HDBSCAN on their unit-length embeddings, and
    those that join no group are dropped too.

    Parameters
    ----------
    embed : callable, transformer or dict
        Turns a list of keywords into a 2-D array, or maps each keyword to its vector.
    concreteness : dict, Series, DataFrame or None, default=None
        A rating for each word. A DataFrame has two columns, the word and the rating, or the
        columns ``Word`` and ``Conc.M`` of Brysbaert, Warriner and Kuperman's norms. None keeps
        abstract words.
    frequency : str, dict, Series or DataFrame, default="en"
        How common each word is in natural language: a language code of the ``wordfreq``
        package, or a table of two columns, or of SUBTLEX's ``Word`` and ``FREQcount``.
    min_concreteness : float, default=4
        A keyword is kept if its rating is above this.
    min_frequency : float, default=0
        A keyword is kept if its frequency is above this.
    min_cluster_size : int, default=5
        The fewest keywords that make a concept.
    cluster_selection_method : {"leaf", "eom"}, default="leaf"
        How HDBSCAN cuts its tree. Its own default, ``"eom"``, can put nearly all keywords in one
        concept, which hides any shift.

    Attributes
    ----------
    concepts_ : list of list of str
        The keywords of each concept, the most common in the pool first. Concepts are in that
        order too.
    n_samples_ : int
        The number of rows in the pool.
    pool_counts_ : ndarray of shape (n_concepts,)
        How often each concept's keywords occur in the pool, counting each once in a row.
    language_counts_ : ndarray of shape (n_concepts,)
        The summed frequency of each concept's keywords in natural language.

    Examples
    --------
    >>> vectors = {"dog": [9, 1], "cat": [9, 2], "bus": [1, 9], "car": [2, 9]}
    >>> frequency = {"dog": 1, "cat": 1, "bus": 1, "car": 1}
    >>> shift = ConceptShift(vectors, frequency=frequency, min_cluster_size=2)
    >>> shift.fit([["dog", "cat"], ["Dog"], ["car", "dog"], ["bus"]]).concepts_
    [['dog', 'cat'], ['bus', 'car']]
    >>> [round(value, 3) for value in shift.divergence([1, 3])]
    [0.059, 0.0]
    """

    def __init__(
        self,
        embed: Any,
        *,
        concreteness: Any = None,
        frequency: Any = "en",
        min_concreteness: float = 4,
        min_frequency: float = 0,
        min_cluster_size: int = 5,
        cluster_selection_method: str = "leaf",
    ) -> None:
        self.embed = embed
        self.concreteness = concreteness
        self.frequency = frequency
        self.min_concreteness = min_concreteness
        self.min_frequency = min_frequency
        self.min_cluster_size = min_cluster_size
        self.cluster_selection_method = cluster_selection_method

    def fit(self, X: Iterable[Iterable[str]], y: Any = None) -> Self:
        """Find the concepts in ``X``, a list of keywords for each pool row. ``y`` is ignored."""
        least = check_count(self.min_cluster_size, "min_cluster_size", 2)
        found, occurs = occurrences(X)
        frequency_of = self._frequency_of()
        words = sorted(found)
        if self.concreteness is not None:
            ratings = word_table(self.concreteness, "concreteness", "conc.m", np.mean)
            words = [word for word in words if ratings.get(word, -np.inf) > self.min_concreteness]
        words = [word for word in words if frequency_of(word) > max(self.min_frequency, 0)]
        labels = self._group(words) if len(words) >= least else np.full(len(words), -1)
        if not (labels >= 0).any():
            raise ValueError(
                f"Of {len(found)} keywords, {len(words)} pass the concreteness and frequency "
                f"filters, and they form no concepts. Check the tables, or lower "
                f"min_cluster_size={least}."
            )
        uses = dict(zip(found, occurs.sum(axis=0).tolist(), strict=True))
        groups = [[words[i] for i in group] for group in members(labels + 1, labels.max() + 2)[1:]]
        self.concepts_ = [sorted(group, key=lambda word: -uses[word]) for group in groups]
        self.concepts_.sort(key=lambda group: -sum(uses[word] for word in group))
        self.n_samples_, self._by_row = occurs.shape[0], self._in_concepts(found, occurs)
        self.pool_counts_ = self._by_row.sum(axis=0)
        self.language_counts_ = np.array([sum(map(frequency_of, c)) for c in self.concepts_])
        return self

    def counts(self, subset: Any) -> np.ndarray:
        """How often each concept occurs in a subset.

        Parameters
        ----------
        subset : array-like or fitted selector
            Positions in the pool, a boolean mask over it, or a list of keywords for each row of
            a set from anywhere.
        """
        check_is_fitted(self)
        kinds = set(map(type, subset)) if isinstance(subset, Iterable) else set()
        if not all(issubclass(kind, _POSITION) for kind in kinds):
            return self._in_concepts(*occurrences(subset)).sum(axis=0)
        return self._by_row[positions_of(subset, self.n_samples_)].sum(axis=0)

    def divergence(self, subset: Any) -> Divergence:
        """The subset's divergence from the ``pool`` and from ``language``. See `counts`.

        Chance alone raises it in a small subset, so compare subsets of one size.
        """
        counts = self.counts(subset)
        if not counts.any():
            raise ValueError("The subset has no keyword that belongs to a concept.")
        baselines = self.pool_counts_, self.language_counts_
        return Divergence(*(concept_divergence(counts, baseline) for baseline in baselines))

    def _frequency_of(self) -> Callable[[str], float]:
        if isinstance(self.frequency, str):
            wordfreq = require("wordfreq", extra="all")
            if self.frequency not in wordfreq.available_languages():
                raise ValueError(
                    f"frequency={self.frequency!r} is no language of wordfreq. Give a code such "
                    "as 'en', or a table, for example from pandas.read_csv."
                )
            return lambda word: wordfreq.word_frequency(word, self.frequency)
        table = word_table(self.frequency, "frequency", "freqcount", np.sum)
        return lambda word: table.get(word, 0.0)

    def _group(self, words: list[str]) -> np.ndarray:
        if hasattr(self.embed, "keys"):
            known = {folded(word): self.embed[word] for word in self.embed.keys()}  # noqa: SIM118
            if missing := [word for word in words if word not in known]:
                raise ValueError(f"embed lacks {len(missing)} keywords, such as {missing[0]!r}.")
            vectors = np.array([known[word] for word in words])
        else:
            vectors = getattr(self.embed, "transform", self.embed)(words)
        name = "the keyword embeddings"
        view = as_pool(vectors, name).under("cosine")
        if len(view) != len(words):
            raise ValueError(f"embed gave {len(view)} rows for {len(words)} keywords.")
        check_finite(view, name)
        grouping = HDBSCAN(
            self.min_cluster_size,
            min_samples=1,
            cluster_selection_method=self.cluster_selection_method,
            # All distances at once are much quicker, but take memory for every pair.
            algorithm="brute" if len(words) ** 2 <= MAX_MATRIX else "kd_tree",
            copy=True,
        )
        return grouping.fit_predict(dense(view.read()).astype(float))

    def _in_concepts(self, words: list[str], occurs: sparse.csr_array) -> sparse.csr_array:
        """From rows by keywords to rows by concepts."""
        concept_of = {word: i for i, concept in enumerate(self.concepts_) for word in concept}
        # Keywords of no concept go to a last column, which is cut off.
        columns = [concept_of.get(word, len(self.concepts_)) for word in words]
        shape = len(words), len(self.concepts_) + 1
        membership = (np.ones(len(words), int), columns, np.arange(len(words) + 1))
        return (occurs @ sparse.csr_array(membership, shape=shape))[:, :-1]
