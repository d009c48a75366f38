"""Wrappers, scores, splits, curves and reports beside their plain versions."""

import argparse
import subprocess
import sys
import tempfile
import warnings
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.linear_model import Ridge

import skdiverse as sd
from benchmarks.peers import plain, plain_evaluation
from benchmarks.peers.harness import machine, publish, table
from benchmarks.peers.wide import Case, cell, mixture, tf_idf
from skdiverse import inspection, metrics, model_selection

PAGE = "speed/evaluation.md"


class Study(Case):
    """A pool, with whatever else the operations take."""

    def __post_init__(self):
        super().__post_init__()
        rng, n_rows = np.random.default_rng(1), self.X.shape[0]
        self.picks = {"mine": rng.choice(n_rows, self.count, replace=False)}
        self.selector = sd.KCenterSelector(self.count, random_state=0)
        self.fitted = sd.RandomSelector(self.count, random_state=0).fit(self.X)
        self.sizes = [self.count // 4, self.count // 2, self.count]
        self.test = rng.random(n_rows) < min(0.2, 2000 / n_rows)
        self.few, self.true = self.X[: 4 * self.count], self.X[:50_000]
        if not sparse.issparse(self.X):
            noise = rng.standard_normal(self.true.shape, np.float32)
            self.predicted = self.true + noise.astype(self.subset.dtype)
        words = [f"word{i}" for i in range(2 * self.count)]
        self.vectors = dict(zip(words, mixture(len(words), 64).tolist(), strict=True))
        self.frequency = dict(zip(words, rng.random(len(words)).tolist(), strict=True))
        used = rng.zipf(1.1, (n_rows, 5)) % len(words)
        self.keywords = np.array(words, object)[used].tolist()
        self.counts = rng.poisson(9, (3, self.count // 5)) + np.arange(3)[:, None]

    @cached_property
    def curve(self):
        scores = np.random.default_rng(0).random((2, 3, 3, 5))
        return model_selection.ScoreCurve(np.array(self.sizes), "", dict(enumerate(scores)), {})


def concept_shift(case):
    shift = metrics.ConceptShift(case.vectors, frequency=case.frequency).fit(case.keywords)
    return shift.divergence(np.arange(case.count))


def groups_out(case):
    return model_selection.LeaveClusterGroupOut(n_clusters=case.count, random_state=0)


def selection_curve(case):
    cv = model_selection.ClusterKFold(n_clusters=case.count, random_state=0)
    data = Ridge(), case.X, case.y
    return model_selection.selection_curve(case.selector, *data, case.sizes, cv=cv, n_repeats=1)


def diversity_curve(case):
    options = {"train_size": case.sizes[0], "cv": groups_out(case), "n_repeats": 1}
    return model_selection.diversity_curve(Ridge(), case.X, case.y, **options)


def drawn(plot):
    """Time a Display up to the saved file, since Matplotlib does most of its work then."""
    return lambda case: plain_evaluation.saved(plot(case, Figure().subplots()).figure_)


def write_report(case):
    with tempfile.TemporaryDirectory() as folder:
        inspection.write_report(case.picks, case.X, Path(folder, "r.html"), n_clusters=case.count)


def report_command(case):
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "pool.npy"), case.X)
        pd.DataFrame({"row": case.picks["mine"]}).to_csv(Path(folder, "picks.csv"), index=False)
        command = [sys.executable, "-m", "skdiverse", "report", "pool.npy", "picks.csv"]
        command += ["--n-clusters", str(case.count)]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)


CASES = {
    "small": lambda: Study(mixture(1500, 24), 80),
    "large": lambda: Study(mixture(250_000, 160), 1000),
    "float16": lambda: Study(mixture(30_000, 80).astype(np.float16), 300),
    "DataFrame": lambda: Study(pd.DataFrame(mixture(30_000, 80)), 300),
    "sparse": lambda: Study(tf_idf(10_000, 15_000, 40), 150),
}
ANY, DENSE, SIZES = list(CASES), list(CASES)[:4], list(CASES)[:2]

#: Each operation's inputs, then ours and the plain version.
OPERATIONS = {
    "`SubsetEstimator`": (
        ANY,
        lambda c: sd.SubsetEstimator(c.selector, Ridge()).fit(c.X, c.y).score(c.X, c.y),
        plain_evaluation.subset_estimator,
    ),
    "`TransformedSelector`": (
        ANY,
        lambda c: sd.TransformedSelector(plain_evaluation.reducer(c), c.selector).fit(c.X),
        plain_evaluation.transformed_selector,
    ),
    "`Resampler`": (ANY, lambda c: sd.Resampler(c.selector).fit_resample(c.X, c.y), plain.k_center),
    "`EffectiveDimensionality`": (
        ANY,
        lambda c: sd.EffectiveDimensionality()(c.fitted),
        plain.effective_dimensionality,
    ),
    "`CoverageScorer`": (
        ANY,
        lambda c: sd.CoverageScorer(n_clusters=c.count)(c.fitted, c.X),
        plain.cluster_coverage,
    ),
    "`cluster_accuracy`": (
        DENSE,
        lambda c: metrics.cluster_accuracy(c.true, c.predicted, centers=c.subset),
        plain_evaluation.cluster_accuracy,
    ),
    "`correlation_score`": (
        DENSE,
        lambda c: metrics.correlation_score(c.true, c.predicted),
        plain_evaluation.correlation_score,
    ),
    "`concept_divergence`": (
        SIZES,
        lambda c: metrics.concept_divergence(*c.counts[:2]),
        lambda c: plain.seconds(lambda: plain_evaluation.divergence(*c.counts[:2])),
    ),
    "`ConceptShift`": (SIZES, concept_shift, plain_evaluation.concept_shift),
    "`LeaveClusterGroupOut`": (
        ANY,
        lambda c: list(groups_out(c).split(c.X)),
        plain_evaluation.leave_cluster_group_out,
    ),
    "`IsolationSplit`": (
        ANY,
        lambda c: next(model_selection.IsolationSplit(random_state=0).split(c.few)),
        plain_evaluation.isolation_split,
    ),
    "`diagnose_split`": (
        ANY,
        lambda c: model_selection.diagnose_split(c.X, ~c.test, c.test),
        plain_evaluation.diagnose_split,
    ),
    "`selection_curve`": (ANY, selection_curve, plain_evaluation.selection_curve),
    "`diversity_curve`": (ANY, diversity_curve, plain_evaluation.diversity_curve),
    "`compare_subsets`": (
        ANY,
        lambda c: inspection.compare_subsets(c.picks, c.X, n_clusters=c.count),
        plain_evaluation.compare_subsets,
    ),
    "`CoverageMapDisplay`": (
        ANY,
        drawn(
            lambda c, ax: inspection.CoverageMapDisplay.from_subsets(
                c.picks, c.X, n_clusters=c.count, ax=ax
            )
        ),
        plain_evaluation.coverage_map,
    ),
    "`SpectrumDisplay`": (
        DENSE,
        drawn(lambda c, ax: inspection.SpectrumDisplay.from_subsets(c.picks, c.X, ax=ax)),
        plain_evaluation.spectra,
    ),
    "`SelectionCurveDisplay`": (
        SIZES,
        drawn(lambda c, ax: inspection.SelectionCurveDisplay(c.curve).plot(ax)),
        lambda c: plain_evaluation.curve_plot(c.curve, "log"),
    ),
    "`DiversityCurveDisplay`": (
        SIZES,
        drawn(lambda c, ax: inspection.DiversityCurveDisplay(c.curve).plot(ax)),
        lambda c: plain_evaluation.curve_plot(c.curve, "linear"),
    ),
    "`ConceptShiftDisplay`": (
        SIZES,
        drawn(
            lambda c, ax: inspection.ConceptShiftDisplay(
                {"mine": c.counts[0]}, *c.counts[1:], concept_names=[]
            ).plot(ax)
        ),
        lambda c: plain_evaluation.concept_plot(c.counts[0], c.counts[1:]),
    ),
    "`write_report`": (ANY, write_report, plain_evaluation.report),
    "`skdiverse report`": (SIZES, report_command, plain_evaluation.report_script),
}


def column(name, operations):
    case, cells = CASES[name](), []
    for operation, (inputs, *versions) in operations.items():
        cells.append(cell(*versions, case) if name in inputs else "")
        print(name, operation, cells[-1], sep=" | ", file=sys.stderr, flush=True)
    return cells


def main(arguments):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers evaluation")
    parser.add_argument("--inputs", nargs="+", choices=CASES, default=ANY)
    parser.add_argument("--operations", nargs="+", help="only those with one of these in the name")
    args = parser.parse_args(arguments)
    words = args.operations or [""]
    operations = {k: v for k, v in OPERATIONS.items() if any(word in k for word in words)}
    warnings.simplefilter("ignore")
    columns = [column(name, operations) for name in args.inputs]
    if args.inputs == ANY and not args.operations:  # a partial table is not for the manual
        lines = zip(operations, *columns, strict=True)
        publish(PAGE, "table", table(["Operation", *CASES], lines))
        publish(PAGE, "machine", machine("superkmeans", "matplotlib"))
