import json

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from skdiverse.curation.stimulus_set import StimulusSet, export_images
from tests.curation.pools import blotches, write_images, write_pool
from tests.curation.stimulus_set.studies import cloud, finish, image_study, review_all


def test_every_file_of_a_finished_set(tmp_path):
    captions = [f'=HYPERLINK("x")\n<b>é, {i}' for i in range(120)]
    metadata = {"caption": captions, "row": 2**60 + np.arange(120), "label": range(120)}
    study = image_study(tmp_path, metadata=metadata, image_size=40, shared_repetitions=3)
    paths = [str(path) for path in write_images(tmp_path / "things" / "photos", 6, first=500)]
    write_pool(tmp_path / "things", cloud(6, 1), {"path": paths, "label": list("abcdef")})
    study["extra_unique"] = {"things": {"pool": tmp_path / "things", "n": 2}}
    project = tmp_path / "p"
    manifest = finish(study, project).manifest

    assert list(manifest)[:5] == ["source", "row", "participant", "repetitions", "path"]
    ours = manifest[manifest["source"] == "pool"]
    assert ours["caption"].tolist() == [captions[row] for row in ours["row"]]
    assert ours["metadata_row"].tolist() == [2**60 + row for row in ours["row"]]
    table = pd.read_csv(project / "manifest.csv", dtype=str)
    assert table["caption"].dropna().tolist() == [f"'{caption}" for caption in ours["caption"]]
    assert table["metadata_row"].dropna().tolist() == list(map(str, ours["metadata_row"]))

    with h5py.File(project / "stimuli.h5") as file:
        assert file.attrs["format_version"] == 1
        assert file["participant"].asstr()[:].tolist() == manifest["participant"].tolist()
        assert file["repetitions"][:].tolist() == [3] * 3 + [1] * 14
        images = file["images"][:]
    for pixels, line in zip(images, manifest.itertuples(), strict=True):
        original = np.asarray(blotches(line.row + 500 * (line.source == "things")))
        assert np.array_equal(pixels, original[:, 4:44])
        for participant in "12":
            path = project / "images" / f"participant-{participant}" / f"{line.stimulus}.png"
            assert path.exists() == (line.participant in (participant, "shared"))
            if path.exists():
                with Image.open(path) as image:
                    assert np.array_equal(image, pixels)

    record = json.loads((project / "record.json").read_bytes())
    assert (record["study"]["seed"], record["study"]["pool"]) == (0, "../pool")
    assert record["versions"]["selection"]["numpy"] == np.__version__
    methods = (project / "methods.md").read_text("utf-8")
    assert "10 images for each of 2 participants (3 shared and 7 unique), and 17 dist" in methods
    assert "participant 2" in (project / "report.html").read_text("utf-8")
    assert pd.read_csv(project / "balance.csv")["images"].tolist() == [7, 7]


@pytest.mark.usefixtures("no_report")
def test_a_reviewers_crop_beats_the_metadatas(tmp_path):
    crops = {"Crop X": [2] * 120, "crop_y": [5] * 120, "crop_size": [20] * 120}
    stimuli = StimulusSet(image_study(tmp_path, metadata=crops), tmp_path / "p")
    stimuli.run()
    review = stimuli.review()
    for batch in review.pending():
        review.decide(batch, reviewer="script", crops={r: (25, 1, 20) for r in batch.rows if r % 2})
    stimuli.run()
    with h5py.File(tmp_path / "p" / "stimuli.h5") as file:
        for row, pixels, crop in zip(file["row"], file["images"], file["crop"], strict=True):
            x, y, _ = expected = [25, 1, 20] if row % 2 else [2, 5, 20]
            assert crop.tolist() == expected
            assert np.array_equal(pixels, np.asarray(blotches(row))[y : y + 20, x : x + 20])


@pytest.mark.parametrize(
    ("crops", "message"),
    [
        ({"crop_x": 0.1, "crop_y": 0.1, "crop_size": 0.8}, "three numbers of pixels"),
        ({"crop_x": "left", "crop_y": 0, "crop_size": 20}, "three numbers of pixels"),
        ({"crop_x": None, "crop_y": 0, "crop_size": 20}, "or all empty"),
        ({"crop_x": 0, "crop_y": 0}, "no crop_size column"),
    ],
)
def test_an_unclear_crop_is_refused_at_the_start(tmp_path, crops, message):
    with pytest.raises(ValueError, match=message):
        StimulusSet(image_study(tmp_path, 20, crops), tmp_path / "p").run()


def test_crops_are_of_the_upright_image_and_stay_inside_it(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    upright = blotches(0)
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.png", exif=exif)
    export_images([tmp_path / "a.png"] * 2, tmp_path / "a.h5", crops=[(40, 3, 16), None], size=16)
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["crop"][:].tolist() == [[32, 3, 16], [4, 0, 40]]
        assert np.array_equal(file["images"][0], np.asarray(upright)[3:19, 32:])


@pytest.mark.usefixtures("no_report")
def test_a_lost_file_stops_the_export_until_it_is_rejected(tmp_path):
    study = image_study(tmp_path)
    stimuli = finish(study | {"export_images": False}, tmp_path / "p")
    lost = stimuli.manifest.iloc[-1]
    (tmp_path / "pool" / lost["path"]).unlink()
    stimuli = StimulusSet(study, tmp_path / "p")
    with pytest.raises(OSError, match=f"reject it in the review of pool {lost['candidate_pool']},"):
        stimuli.run()
    assert not list((tmp_path / "p").glob("*stimuli*"))
    review = stimuli.review()
    review.decide(review.batch(1, lost["candidate_pool"]), reject=[lost["row"]], reviewer="script")
    review_all(stimuli)
    assert stimuli.run().done


def test_a_row_without_a_path_stops_the_export_and_is_named(tmp_path):
    study = image_study(tmp_path, metadata={"path": [None] * 120})
    with pytest.raises(ValueError, match=r"Row \d+ of 'pool' has no 'path'.* review of pool \d"):
        finish(study, tmp_path / "p")


def test_a_set_too_large_for_the_disk_is_refused(tmp_path):
    with pytest.raises(OSError, match=r"needs 39000\.0 GB"):
        finish(image_study(tmp_path, image_size=1_000_000), tmp_path / "p")
