"""Changed inputs, killed runs, and a project saved by an earlier release."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from skdiverse.curation.stimulus_set import StimulusSet
from skdiverse.curation.stimulus_set.project import Project
from tests.curation.stimulus_set.studies import (
    bare_study,
    check_set,
    cloud,
    finish,
    image_study,
    review_all,
)

pytestmark = pytest.mark.usefixtures("no_report")


def odd_rows(batch):
    return [row for row in batch.rows if row % 2]


def decisions(stimuli):
    return stimuli.review().store.history("stimulus")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed was 0, and is now 1"),
        ({"n_unique": 6}, "n_prototypes was 9, and is now 10"),
        ({"duplicate_distance": 0.5}, "duplicate_distance was 0.01"),
    ],
)
def test_a_changed_study_is_refused_until_it_is_rebuilt(tmp_path, change, message):
    study = bare_study(tmp_path, cloud(150))
    old = finish(study, tmp_path / "p", odd_rows)
    manifest, made = old.manifest, decisions(old)
    new = StimulusSet(study | change, tmp_path / "p")
    with pytest.raises(ValueError, match=message):
        new.run()
    assert StimulusSet.open(tmp_path / "p").study.seed == 0
    assert old.run().done

    status = new.run(rebuild=True)
    assert status.n_pending < len(new.review().offers) / 2
    assert decisions(new) == made
    assert pd.read_parquet(tmp_path / "p/superseded/1/manifest.parquet").equals(manifest)
    rebuilt = finish(study | change, tmp_path / "p", odd_rows).manifest
    assert rebuilt.equals(finish(study | change, tmp_path / "fresh", odd_rows).manifest)


def test_decisions_follow_their_images_into_a_changed_pool(tmp_path):
    X = cloud(150)
    finish(bare_study(tmp_path, X), tmp_path / "p", odd_rows)
    stimuli = StimulusSet(bare_study(tmp_path, X[::-1]), tmp_path / "p")
    with pytest.raises(ValueError, match="pool has other images"):
        stimuli.run()
    stimuli.run(rebuild=True)
    review = stimuli.review()
    decided, accepted, *_ = review.verdicts()
    assert decided.sum() > 40
    assert np.array_equal(accepted[decided], review.offers.row[decided] % 2 == 1)


@pytest.mark.parametrize("reviewer", ["script", "someone else"])
def test_deciding_what_is_pending_after_a_rebuild_keeps_earlier_decisions(tmp_path, reviewer):
    study = bare_study(tmp_path, cloud(150))
    stimuli = StimulusSet(study, tmp_path / "p")
    stimuli.run()
    review = stimuli.review()
    for batch in review.pending():
        crops = {batch.prototype: (1, 2, 3)}
        review.decide(batch, reviewer=reviewer, reject=batch.rows[1::2], crops=crops)
    earlier = review.store.values("stimulus")

    stimuli = StimulusSet(study | {"seed": 1}, tmp_path / "p")
    status = stimuli.run(rebuild=True)
    assert f"{90 - status.n_pending} of 90 saved decisions apply" in str(status)
    assert sum(len(batch.rows) for batch in stimuli.review().pending()) == status.n_pending > 0
    review_all(stimuli)
    assert earlier.items() <= review.store.values("stimulus").items()


def test_deciding_again_keeps_a_crop_until_it_is_taken_away(tmp_path):
    stimuli = StimulusSet(bare_study(tmp_path), tmp_path / "p")
    stimuli.run()
    review = stimuli.review()
    batch = review.batch(1, 1)
    review.decide(batch, reviewer="script", crops={batch.prototype: (1, 2, 3)})
    review.decide(batch, reviewer="script", reject=batch.rows[-1:])
    assert review.verdicts().crops == {0: (1, 2, 3)}
    review.decide(batch, reviewer="script", crops={batch.prototype: None})
    assert review.verdicts().crops == {}


@pytest.mark.parametrize("name", ["pool", "avoid"])
def test_a_change_to_one_unused_row_of_a_large_pool_is_seen(tmp_path, name):
    X = cloud(140_000, 1, width=3)
    study = bare_study(tmp_path, cloud(150, width=3), sample_size=150)
    study[name] = tmp_path / "large.npy"
    np.save(study[name], X)
    stimuli = StimulusSet(study, tmp_path / "p")
    stimuli.run()
    assert 1 not in stimuli.review().offers.row or name == "avoid"
    X[1, 2] = np.nextafter(X[1, 2], np.float32(9))
    np.save(study[name], X)
    with pytest.raises(ValueError, match=f"{name} has other images"):
        stimuli.run()


def test_a_bad_row_is_named_with_its_set(tmp_path):
    X = cloud(20)
    X[3, 0] = np.nan
    np.save(tmp_path / "pilot.npy", X)
    with pytest.raises(ValueError, match=r"Row 3 of .*pilot\.npy contains NaN"):
        StimulusSet(bare_study(tmp_path, avoid=tmp_path / "pilot.npy"), tmp_path / "p").run()
    X[3] = 0
    with pytest.raises(ValueError, match="Row 3 of the pool is all zeros"):
        StimulusSet(bare_study(tmp_path, X, metric="cosine"), tmp_path / "p").run()


def test_corrected_metadata_makes_a_new_export(tmp_path):
    metadata = {"license": "unknown", "taken": pd.Timestamp(0), "tags": [["a", "b"]] * 120}
    stimuli = finish(image_study(tmp_path, metadata=metadata), tmp_path / "p")
    assert "superseded" not in str(stimuli.run())
    path = tmp_path / "pool" / "metadata" / "metadata_0.parquet"
    pd.read_parquet(path).assign(license="CC0").to_parquet(path, index=False)
    assert "The earlier export is now in" in str(stimuli.run())
    assert set(stimuli.manifest["license"]) == {"CC0"}


def test_metadata_that_no_longer_lines_up_is_seen(tmp_path):
    stimuli = StimulusSet(image_study(tmp_path), tmp_path / "p")
    stimuli.run()
    path = tmp_path / "pool" / "metadata" / "metadata_0.parquet"
    pd.read_parquet(path)[::-1].to_parquet(path, index=False)
    with pytest.raises(ValueError, match="other file names"):
        stimuli.run()


def test_a_later_setting_makes_a_new_export_and_keeps_the_old(tmp_path):
    study = bare_study(tmp_path)
    finish(study, tmp_path / "p")
    written = (tmp_path / "p/manifest.csv").stat().st_mtime_ns
    status = StimulusSet(study | {"criteria": ["Outdoors"]}, tmp_path / "p").run()
    assert status.done
    assert "90 decisions stand that were made under other criteria" in str(status)
    assert (tmp_path / "p/manifest.csv").stat().st_mtime_ns == written
    assert "Outdoors" not in (tmp_path / "p/methods.md").read_text("utf-8")

    stimuli = StimulusSet(study | {"unique_repetitions": 2}, tmp_path / "p")
    assert "The earlier export is now in" in str(stimuli.run())
    assert stimuli.manifest["repetitions"].max() == 2
    assert pd.read_csv(tmp_path / "p/superseded/1/manifest.csv")["repetitions"].max() == 1


@pytest.mark.parametrize("rebuild", [False, True])
def test_the_methods_name_every_list_of_criteria_that_was_used(tmp_path, rebuild):
    study = bare_study(tmp_path, cloud(150), criteria=["Sharp"])
    stimuli = StimulusSet(study, tmp_path / "p")
    stimuli.run()
    review = stimuli.review()
    for batch in review.pending()[:4]:
        review.decide(batch, reviewer="script")
    study |= {"seed": int(rebuild)}
    for unused in ("Grey", "Outdoors"):
        StimulusSet(study | {"criteria": [unused]}, tmp_path / "p").run(rebuild=rebuild)
    n_earlier = stimuli.review().verdicts().decided.sum()
    finish(study | {"criteria": ["Sharp", "Bright"]}, tmp_path / "p")
    assert (
        f"({n_earlier} by the criteria “Sharp”, and {90 - n_earlier} by the criteria "
        "“Sharp; Bright”)"
    ) in (tmp_path / "p/methods.md").read_text("utf-8")


def test_the_pair_sheets_follow_the_settings_that_they_show(tmp_path):
    study = image_study(tmp_path, metadata={"caption": "word"})
    table, sheet = tmp_path / "p/closest-pairs.csv", tmp_path / "p/closest-pairs.html"

    def n_pairs(max_flagged):
        def flag_all(captions):
            return [True] * len(captions)

        settings = study | {"max_flagged": max_flagged}
        StimulusSet(settings, tmp_path / "p", flag_captions=flag_all).run()
        assert sheet.read_text("utf-8").count("<img") == 2 * len(pd.read_csv(table))
        return len(pd.read_csv(table))

    assert [n_pairs(limit) for limit in (10, 0, 10)] == [30, 0, 30]
    sheet.unlink()
    assert n_pairs(10) == 30
    written = sheet.stat().st_mtime_ns
    assert (n_pairs(11), sheet.stat().st_mtime_ns) == (30, written)


def test_folders_that_are_not_ours_to_write(tmp_path):
    study = bare_study(tmp_path)
    (tmp_path / "other" / "images").mkdir(parents=True)
    with pytest.raises(FileExistsError, match="holds 'images'"):
        StimulusSet(study, tmp_path / "other").run()
    with Project(tmp_path / "p").locked(), pytest.raises(OSError, match="Another run"):
        StimulusSet(study, tmp_path / "p").run()
    (tmp_path / "p" / "project.json").write_text('{"format": 2}', "utf-8")
    with pytest.raises(ValueError, match="has format 2"):
        StimulusSet(study, tmp_path / "p").run()


def eventful(batch):
    """Forces a draw on the reserve and a further ED round."""
    return batch.rows if batch.pool in (2, 4, 6) else odd_rows(batch)


KILLER = """
import json, os, pathlib, signal, sys
from skdiverse.curation.stimulus_set.export import Export
from tests.curation.stimulus_set.studies import finish
from tests.curation.stimulus_set.test_resuming import eventful

study, folder = json.loads(sys.argv[1]), pathlib.Path(sys.argv[2])
Export._report = lambda self, path: None
finish(study, folder / "unbroken", eventful)
replace, died_at = pathlib.Path.replace, folder / "died-at"
died_at.mkdir()

def die_once_at_each_file(draft, target):
    for moment in ("before", "after"):
        if not (mark := died_at / f"{moment} {target.name}").exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if moment == "before":
            replace(draft, target)

pathlib.Path.replace = die_once_at_each_file
while True:  # forking saves each run the time to import
    if not (child := os.fork()):
        finish(study, folder / "killed", eventful)
        os._exit(0)
    if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
        sys.exit(code)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
def test_a_kill_before_and_after_every_save_changes_nothing(tmp_path):
    study = image_study(tmp_path, 300)
    command = [sys.executable, "-c", KILLER, json.dumps(study, default=str), tmp_path]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[3])
    deaths = {path.name for path in (tmp_path / "died-at").iterdir()}
    for name in ("prototypes-1.npz", "candidates-2.npz", "round-3.npz", "stimuli.h5", "images"):
        assert {f"before {name}", f"after {name}"} <= deaths

    def outcome(folder):
        with h5py.File(folder / "stimuli.h5") as file:
            pixels = file["images"][:].tobytes()
        texts = [(folder / name).read_bytes() for name in ("manifest.csv", "record.json")]
        made = [(one.item, one.value) for one in decisions(StimulusSet.open(folder))]
        names = sorted(path.relative_to(folder) for path in folder.rglob("*"))
        return pixels, texts, made, [name for name in names if "sqlite-" not in name.name]

    assert outcome(tmp_path / "killed") == outcome(tmp_path / "unbroken")


def test_a_project_of_format_1_still_opens(tmp_path):
    """Never regenerate this fixture: users hold folders like it."""
    folder = shutil.copytree(Path(__file__).parent / "saved" / "format-1", tmp_path / "moved")
    record = (folder / "project" / "record.json").read_bytes()
    stimuli = StimulusSet(folder / "study.toml", folder / "project")
    assert stimuli.run().done
    assert not (folder / "project" / "superseded").exists()
    assert (folder / "project" / "record.json").read_bytes() == record
    check_set(stimuli)
    saved = pd.read_csv(folder / "project" / "manifest.csv")
    assert stimuli.manifest["stimulus"].tolist() == saved["stimulus"].tolist()
    verdicts = StimulusSet.open(folder / "project").review().verdicts()
    assert (verdicts.flagged.sum(), len(verdicts.crops)) == (1, 1)
