"""Does the filter keep its promise? True classes stand in for the person who labels.

python -m benchmarks.studies.image_filter [--seeds 100]
"""

import argparse
from functools import partial

import numpy as np

from benchmarks.peers.harness import load, publish, table
from skdiverse._engine.threads import parallel_map
from skdiverse.curation import LabellingProject, PrecisionNotReachedError, kept_coverage

YES_CLASSES = {"fashion": [0, 2], "wordnet": [0, 1, 2, 44]}
ROUNDS, BATCH, TARGET = 10, 500, 0.9


def mark(answers):
    return "yes" if answers.mean() >= 0.9 else "no" if answers.mean() <= 0.1 else "mixed"


def trial(X, truth, sampling, seed):
    """Precision and recall on the rows that nobody labelled, and the filter's own estimates."""
    project = LabellingProject.create(X, target_precision=TARGET, random_state=seed)
    project.mark_clusters({c: mark(truth[rows]) for c, rows in project.ask_clusters().items()})
    if sampling == "entropy":
        for _ in range(ROUNDS):
            rows = project.ask(BATCH)
            project.tell(rows, truth[rows])
    else:
        rows = np.random.default_rng(seed).choice(len(X), ROUNDS * BATCH, replace=False)
        project.tell(rows, truth[rows])
    rows = project.begin_calibration()
    project.tell(rows, truth[rows])
    try:
        exclude = project.exclude_mask()
    except PrecisionNotReachedError:
        return np.nan, 0.0, 0.0, np.nan
    kept, unlabelled_truth = (np.delete(a, project.labels()[0]) for a in (~exclude, truth))
    coverage = kept_coverage(X, exclude) if seed == 0 else np.nan
    precision, recall = unlabelled_truth[kept].mean(), kept[unlabelled_truth].mean()
    return precision, recall, (~exclude)[truth].mean(), coverage


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    seeds, lines = range(parser.parse_args().seeds), []
    for name, classes in YES_CLASSES.items():
        X, truth = load(name), np.isin(load(f"{name}_labels"), classes)
        for sampling in ("entropy", "random"):
            results = list(parallel_map(partial(trial, X, truth, sampling), seeds))
            precision, recall, whole_recall, coverage = np.transpose(results)
            medians = [np.nanmedian(precision), np.median(recall), np.median(whole_recall)]
            met = f"{(precision >= TARGET).sum()} of {len(seeds)}"
            figures = [f"{value:.3f}" for value in medians]
            lines.append([name, sampling, met, *figures, f"{coverage[0]:.2f}"])
    header = ["Pool", "Labels", "Target met", "Precision", "Recall", "Recall with labels"]
    publish("images.md", "filter study", table([*header, "Coverage"], lines))


if __name__ == "__main__":
    main()
