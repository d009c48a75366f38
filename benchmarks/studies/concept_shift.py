"""Each strategy's concept shift on ``wordnet``: ``python -m benchmarks.studies.concept_shift``."""

import re
from collections import defaultdict

import numpy as np
from matplotlib.figure import Figure

from benchmarks.peers.harness import DOC, load, publish, table
from skdiverse import (
    GreedyEDSelector,
    KCenterSelector,
    KMeansSelector,
    MarginSelector,
    RandomSelector,
    StratifiedSelector,
)
from skdiverse.datasets import make_responses
from skdiverse.inspection import ConceptShiftDisplay
from skdiverse.metrics import ConceptShift, effective_dimensionality

STRATEGIES = {
    "random": RandomSelector,
    "stratified": StratifiedSelector,
    "k-means": KMeansSelector,
    "margin": MarginSelector,
    "k-center": KCenterSelector,
    "greedy ED": GreedyEDSelector,
}
#: WordNet's files of animals, artifacts, body parts, food, objects, people, plants and substances.
CONCRETE = 5, 6, 8, 13, 17, 18, 20, 27
N_SELECT, SEEDS = 6000, range(3)


def fit_concepts(pool):
    """The words of each entry's name are its keywords; WordNet itself rates and embeds them."""
    names, is_concrete = load("wordnet_words").tolist(), np.isin(load("wordnet_labels"), CONCRETE)
    senses = defaultdict(list)
    for row, name in enumerate(names):
        senses[name].append(row)
    senses = {name: rows for name, rows in senses.items() if re.fullmatch("[a-z]+", name)}
    ratings = {word: 1 + 4 * is_concrete[rows].mean() for word, rows in senses.items()}

    def embed(words):
        return np.array([pool[senses[word]].mean(axis=0) for word in words])

    shift = ConceptShift(embed, concreteness=ratings, min_frequency=1e-6)
    return shift.fit([re.findall("[A-Za-z]+", name) for name in names])


def draw(shift, picks, dimensions):
    figure = Figure(figsize=(12, 3.9), layout="constrained")
    axes = figure.subplots(1, 3, width_ratios=(1.1, 1, 0.8))
    ConceptShiftDisplay.from_estimator(shift, {}, ax=axes[0], kind="distribution", n_concepts=15)
    ConceptShiftDisplay.from_estimator(shift, picks, ax=axes[1])
    axes[2].bar_label(axes[2].barh(list(picks), dimensions, 0.6, color="#2a6fb0"), fmt=" %.0f")
    axes[2].set_xlabel("Effective dimensionality")
    axes[2].invert_yaxis()
    axes[2].spines[["top", "right"]].set_visible(False)
    figure.savefig(DOC / "images" / "concept-shift.png", dpi=100)


def main():
    pool = load("wordnet")
    shift, responses = (
        fit_concepts(pool),
        make_responses(pool / pool.std(), n_targets=32, random_state=0),
    )
    print(*(", ".join(keywords[:5]) for keywords in shift.concepts_[:10]), sep="\n", flush=True)
    lines, picks, dimensions = [], {}, []
    for name, strategy in STRATEGIES.items():
        fits = [strategy(N_SELECT, random_state=seed).fit(pool, responses) for seed in SEEDS]
        found = np.array(
            [(*shift.divergence(f), effective_dimensionality(f.subset_)) for f in fits]
        )
        spans = zip(found.mean(axis=0), found.std(axis=0, ddof=1), (3, 3, 1), strict=True)
        lines.append([name, *(f"{mean:.{n}f} ± {sd:.{n}f}" for mean, sd, n in spans)])
        picks[name] = fits[0]
        dimensions.append(found[0, 2])
    draw(shift, picks, dimensions)
    note = (
        f"{sum(map(len, shift.concepts_)):,} keywords formed {len(shift.concepts_)} concepts. The "
        f"whole pool lies {shift.divergence(np.arange(len(pool))).language:.3f} from language."
    )
    header = ["Strategy", "KL from the pool", "KL from language", "ED"]
    publish("coverage.md", "concepts", f"{table(header, lines)}\n\n{note}")


if __name__ == "__main__":
    main()
