import io

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from skdiverse.inspection import DiversityCurveDisplay, SelectionCurveDisplay
from skdiverse.model_selection import ScoreCurve

SCORES = np.array([[[0.1], [0.3]], [[0.6], [0.6]]])
NAMES = ["random", r"_from $5 to \oops $9"]


def curve(n_points):
    scores = {name: SCORES[:n_points] + i for i, name in enumerate(NAMES)}
    return ScoreCurve(np.array([100, 4000])[:n_points], "stimuli", scores, {})


@pytest.mark.parametrize(
    ("display", "scale"), [(SelectionCurveDisplay, "log"), (DiversityCurveDisplay, "linear")]
)
def test_lines_show_means_and_bands_show_standard_errors(display, scale):
    shown = display(curve(2), score_name="Accuracy").plot(Figure().subplots())
    assert shown.lines_[1].get_xydata() == pytest.approx(np.array([[100, 1.2], [4000, 1.6]]))
    band = shown.bands_[0].get_paths()[0].vertices
    assert np.unique(band[band[:, 0] == 100, 1]) == pytest.approx([0.1, 0.3])
    assert (shown.ax_.get_xscale(), shown.ax_.get_ylabel()) == (scale, "Accuracy")
    assert len(shown.ax_.get_legend().get_texts()) == 2
    shown.figure_.savefig(io.BytesIO())  # a name read as a formula would fail here


def test_a_single_size_puts_the_strategies_side_by_side():
    pyplot.switch_backend("agg")
    shown = SelectionCurveDisplay(curve(1)).plot()
    shown.figure_.savefig(io.BytesIO())
    pyplot.close(shown.figure_)
    assert [line.get_xydata()[0].round(6).tolist() for line in shown.lines_] == [[0, 0.2], [1, 1.2]]
    assert shown.ax_.get_xticklabels()[0].get_text() == "random"


def test_the_legend_leaves_out_the_users_unnamed_lines():
    ax = Figure().subplots()
    ax.axhline(0.01)
    ax.axhline(0.9, label="noise ceiling")
    SelectionCurveDisplay(curve(2)).plot(ax)
    texts = [text.get_text() for text in ax.get_legend().get_texts()]
    assert (texts[:2], len(texts)) == (["noise ceiling", "random"], 3)


@pytest.mark.parametrize("n_points", [1, 2])
def test_short_names_of_line_properties_override_ours(n_points):
    shown = SelectionCurveDisplay(curve(n_points)).plot(Figure().subplots(), ms=3, c="red")
    assert (shown.lines_[0].get_markersize(), shown.lines_[0].get_color()) == (3, "red")
