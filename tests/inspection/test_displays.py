import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from scipy.spatial.distance import cdist

from skdiverse.inspection import ConceptShiftDisplay, CoverageMapDisplay, SpectrumDisplay
from skdiverse.inspection._map import layout
from tests.metrics.pools import clustered
from tests.metrics.test_concepts import fitted

X, LABELS = clustered(500)
ODD_NAME = r"_cost $\oops$"  # Matplotlib hides the first part, and fails on the second


def axes():
    return Figure(layout="constrained").subplots()


def legend_of(display):
    display.figure_.savefig(io.BytesIO(), format="svg")
    return [text.get_text().replace(r"\$", "$") for text in display.ax_.get_legend().get_texts()]


def test_the_map_colours_clusters_by_who_reaches_them():
    sets = {"a": LABELS < 5, "b": X[(LABELS > 3) & (LABELS < 7)]}
    display = CoverageMapDisplay.from_subsets(sets, X, n_clusters=10, ax=axes())
    legend = ["both (10.0%)", "only a (40.0%)", "only b (20.0%)", "missed (30.0%)"]
    assert legend_of(display) == legend
    assert [len(dots.get_offsets()) for dots in display.scatters_] == [1, 4, 2, 3]


def test_the_map_of_three_sets_and_of_an_odd_name():
    reached = dict(zip("abc", np.tri(3, 4, dtype=bool), strict=True))
    legend = legend_of(CoverageMapDisplay(np.eye(4, 2), reached).plot(axes()))
    assert legend == [f"{who} (25.0%)" for who in ("every set", "several sets", "only c", "missed")]
    display = CoverageMapDisplay(np.eye(2), {ODD_NAME: np.ones(2, bool)}).plot(axes())
    assert legend_of(display) == [f"{ODD_NAME} (100.0%)"]


@pytest.mark.parametrize("convert", [lambda rows: rows * 1e-9, sparse.csr_array])
def test_the_layout_keeps_neighbours_and_repeats(convert):
    rows, labels = clustered(120, width=60, n_classes=4)
    points = layout(convert(rows), 0)
    assert (labels[cdist(points, points).argsort(axis=1)[:, 1]] == labels).all()
    np.testing.assert_array_equal(points, layout(convert(rows), 0))


@pytest.mark.parametrize("shape", [(1, 5), (3, 5), (4, 1), (6, 2)])
def test_the_layout_of_a_few_centroids(shape):
    points = layout(X[: shape[0], : shape[1]].copy(), 0)
    assert len(np.unique(points, axis=0)) == shape[0]
    assert np.abs(points - 0.5).max() <= 0.5 + 1e-9


def test_spectra_are_the_shares_of_the_eigenvalues():
    display = SpectrumDisplay.from_subsets({ODD_NAME: np.arange(20), "one": [0]}, X, ax=axes())
    for line, rows, rank in ((display.lines_[0], X[:20], 19), (display.lines_[2], X, 40)):
        values = np.linalg.eigvalsh(np.cov(rows.T))[::-1][:rank]
        np.testing.assert_allclose(line.get_ydata(), values / values.sum())
    assert [label.split(" (ED")[0] for label in legend_of(display)] == [ODD_NAME, "one", "pool"]


def test_concept_shift_in_both_kinds():
    shift, sets = fitted(), {ODD_NAME: [0, 1]}
    display = ConceptShiftDisplay.from_estimator(shift, sets, ax=axes())
    assert [bars.datavalues[0] for bars in display.artists_] == list(shift.divergence([0, 1]))
    assert legend_of(display) == ["from the pool", "from natural language"]
    display.plot(axes(), kind="distribution")
    assert legend_of(display) == ["pool", "natural language", ODD_NAME]
    assert [marks.get_xdata().tolist() for marks in display.artists_[1:]] == [[25, 75], [75, 25]]
    assert [tick.get_text() for tick in display.ax_.get_yticklabels()] == ["dog, cat", "bus, car"]
