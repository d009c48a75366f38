import numpy as np
import pandas as pd
import pytest

from skdiverse.cli import main
from tests.curation.stimulus_set.conftest import no_report  # noqa: F401
from tests.curation.stimulus_set.studies import cloud

STUDY = 'pool = "pool.npy"\nparticipants = 3\nn_shared = 20\nn_unique = 30\n'


@pytest.mark.usefixtures("no_report")
def test_curate_says_what_it_waits_for(tmp_path, capsys):
    np.save(tmp_path / "pool.npy", cloud(5000))
    (tmp_path / "study.toml").write_text(STUDY, "utf-8")
    command = ["curate", str(tmp_path / "study.toml"), "-o", str(tmp_path / "project")]

    assert main([*command, "--dry-run"]) == 0
    assert "up to 765 images in 51 pools, or about 13 minutes" in capsys.readouterr().out
    assert not (tmp_path / "project").exists()
    assert main(command) == 0
    assert "Waiting for review: 765 images in 51 pools" in capsys.readouterr().out
    assert main([*command, "--skip-review"]) == 0
    assert len(pd.read_csv(tmp_path / "project" / "manifest.csv")) == 110

    (tmp_path / "study.toml").write_text(f"{STUDY}seed = 1", "utf-8")
    assert main(command) == 1
    [error] = capsys.readouterr().err.splitlines()
    assert "seed was 0, and is now 1" in error
    assert main([*command, "--rebuild"]) == 0
    assert "Waiting for review" in capsys.readouterr().out
