"""Mistakes that several public names could share."""

import getpass
from functools import partial

import numpy as np
import pytest

from skdiverse import curation
from skdiverse.curation import LabellingProject, stimulus_set
from skdiverse.curation.review.server import create_app
from tests.curation.pools import write_pool

X = np.random.default_rng(0).normal(size=(60, 4))
CALIBRATE = partial(curation.calibrate_threshold, np.arange(99), [1] * 99, [0], share_yes=0.5)
PROTOTYPES = partial(stimulus_set.select_prototypes, X, 3)
CANDIDATES = partial(stimulus_set.candidate_pools, X, [0, 1])


@pytest.mark.parametrize(
    "function",
    [
        partial(curation.kept_coverage, X),
        partial(curation.check_concepts, X, ["heron"]),
        partial(LabellingProject.create, X),
        PROTOTYPES,
        CANDIDATES,
    ],
)
def test_excluding_every_row_is_named(function):
    with pytest.raises(ValueError, match="exclude marks all 60 rows"):
        function(exclude=np.ones(60, bool))


@pytest.mark.parametrize("value", [np.nan, -1, "1"])
@pytest.mark.parametrize(
    ("function", "name"),
    [
        (CALIBRATE, "share_yes"),
        (CALIBRATE, "target_precision"),
        (partial(LabellingProject.create, X), "target_precision"),
        (partial(curation.filter_metadata, X, min_side=None), "duplicate_distance"),
        (partial(curation.write_contact_sheet, "unwritten.html", {}), "size"),
        (PROTOTYPES, "min_distance"),
        (PROTOTYPES, "duplicate_distance"),
        (PROTOTYPES, "at_least"),
        (CANDIDATES, "duplicate_distance"),
        (CANDIDATES, "at_least"),
        (partial(stimulus_set.shared_slots, X), "n_slots"),
    ],
)
def test_a_number_that_is_none_is_named(function, name, value):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        function(**{name: value})


def test_nan_among_rows_and_weights_is_refused():
    bad, sure = np.array([[0, 0, 0, np.nan]]), (1, 1, 1)
    with pytest.raises(ValueError, match="Row 0 of anchors"):
        stimulus_set.shared_slots(X, 3, bad)
    with pytest.raises(ValueError, match="Row 60 of X"):
        stimulus_set.drop_surplus(np.vstack([X, bad]), 3)
    with pytest.raises(ValueError, match="Row 0 of reference"):
        stimulus_set.drop_surplus(X, 3, reference=bad)
    with pytest.raises(ValueError, match="distance in avoid"):
        PROTOTYPES(avoid=[(X[:1], np.nan)])
    with pytest.raises(ValueError, match="must be finite"):
        curation.CriterionFilter("?", X[0], 0.0, np.nan, sure, sure)


@pytest.mark.parametrize("error", [KeyError, OSError, ImportError])  # by Python and system
def test_a_user_without_a_name_can_label(tmp_path, monkeypatch, error):
    def getuser():
        raise error

    monkeypatch.setattr(getpass, "getuser", getuser)
    pool = write_pool(tmp_path / "pool", X, {"path": ["a.png"] * 60})
    project = LabellingProject.create(pool, tmp_path / "project")
    project.mark_clusters({0: "mixed"})
    project.tell([0], [True])
    assert project.store.history("image")[0].reviewer == "unknown"
    client = create_app(tmp_path / "project", "secret").test_client()
    assert client.get("/label/?token=secret").status_code == 200
