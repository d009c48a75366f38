"""The published study, in full, on a pool with few columns."""

import json
import shutil

import pandas as pd
import pytest

from skdiverse.curation.stimulus_set import StimulusSet, pipeline
from tests.curation.stimulus_set.studies import check_set, cloud, finish, outside

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    folder = tmp_path_factory.mktemp("preset")
    things_plus = outside(folder, "things_plus", cloud(1854, 1, 8))
    study = outside(folder, "laion", cloud(250_000, 0, 8), preset="laion-fmri") | {
        "anchors": {"things_plus": things_plus, "nsd": outside(folder, "nsd", cloud(1000, 2, 8))},
        "extra_shared": {"ood": outside(folder, "ood", cloud(371, 3, 8))},
        "extra_unique": {
            "things": outside(folder, "things", cloud(1000, 4, 8)),
            "things_plus": things_plus,
        },
    }
    stimuli = StimulusSet(study, folder / "project")
    assert "137,475 images in 5,499 pools" in stimuli.workload
    assert "in 5,499 pools" in str(stimuli.run())
    return study, folder / "project"


def reject_whole_pools(batch):
    """Three pools in ten, again and again: too many for the first further round alone."""
    return batch.rows if batch.pool % 10 < 3 else ()


@pytest.mark.parametrize(
    ("reject", "prototypes"), [(lambda batch: (), [5499]), (reject_whole_pools, [5499, 1200, 500])]
)
def test_the_published_totals(started, tmp_path, monkeypatch, reject, prototypes):
    monkeypatch.setattr(pipeline, "write_pairs", lambda *_: None)  # seconds, in every round
    study, project = started[0], shutil.copytree(started[1], tmp_path / "project")
    stimuli = finish(study, project, reject)
    manifest = stimuli.manifest
    shared = manifest[manifest["participant"] == "shared"]
    assert shared.value_counts(["source", "repetitions"]).to_dict() == {
        ("pool", 12): 641,
        ("things_plus", 12): 240,
        ("nsd", 4): 240,
        ("ood", 4): 371,
    }
    for participant in "12345":
        own = manifest[manifest["participant"] == participant]
        counts = own["source"].value_counts().to_dict()
        assert counts == {"pool": 4246, "things": 144, "things_plus": 322}
        assert (len(shared), len(own), len(shared) + len(own)) == (1492, 4712, 6204)
    assert len(manifest) == len(manifest.drop_duplicates(["source", "row"])) == 25_052
    assert json.loads((project / "record.json").read_bytes())["prototypes"] == prototypes
    assert "25,052 distinct images" in (project / "methods.md").read_text("utf-8")

    check_set(stimuli)
    balance = pd.read_csv(project / "balance.csv", index_col="participant")
    assert (balance.max() / balance.min() < 1.03).all()
