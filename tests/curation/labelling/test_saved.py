"""Never regenerate these fixtures: users hold files like them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from skdiverse.curation import CriterionFilter, LabellingProject

SAVED = Path(__file__).parent / "saved" / "format-1"


def test_a_filter_of_format_1_still_applies():
    fitted = CriterionFilter.load(SAVED / "filter.json")
    assert fitted.criterion == "Is it a café?\nIndoors counts."
    assert fitted.attrs == {"model": "a-model", "normalized": False}
    assert fitted.precision == pytest.approx((0.975, 0.8868, 0.9987), abs=1e-4)
    # The threshold is one row's own score, so rounding may put that row on either side.
    assert fitted.exclude_mask(SAVED / "pool").sum() in (365, 366)


def test_a_project_of_format_1_still_opens_and_goes_on(tmp_path):
    folder = shutil.copytree(SAVED, tmp_path / "moved")
    project = LabellingProject(folder / "project")
    assert list(project.store.values("cluster").values()).count("mixed") == 3
    assert (len(project.labels()[0]), len(project.store.history("image"))) == (90, 91)
    kept = np.flatnonzero(~project.exclude_mask())
    assert (len(kept), kept.sum()) == (238, 71606)
    assert project.fit_filter().threshold == CriterionFilter.load(SAVED / "filter.json").threshold
    project.resume_labelling()
    assert not np.isin(project.ask(20), project.labels()[0]).any()
