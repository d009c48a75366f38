import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from skdiverse.curation.review.store import ConflictError
from skdiverse.curation.stimulus_set import StimulusSet
from skdiverse.exceptions import PoolExhaustedError
from tests.curation.pools import write_pool
from tests.curation.stimulus_set.studies import (
    bare_study,
    check_set,
    cloud,
    finish,
    image_study,
    outside,
    review_all,
)

pytestmark = pytest.mark.usefixtures("no_report")


def record(project):
    return json.loads((project / "record.json").read_bytes())


def test_review_is_skipped_only_on_request(tmp_path):
    stimuli = StimulusSet(bare_study(tmp_path), tmp_path / "p")
    assert (stimuli.run().done, stimuli.run().n_pending) == (False, 90)
    with pytest.raises(FileNotFoundError, match="no exported set yet"):
        _ = stimuli.manifest
    review = stimuli.review()
    first = review.pending()[0]
    review.decide(first, reject=first.rows, reviewer="script")

    assert "Review was skipped for 80 candidates" in str(stimuli.run(skip_review=True))
    check_set(stimuli, reviewed=False)
    assert "skipped for 80 candidates" in (tmp_path / "p/methods.md").read_text("utf-8")
    assert "the set of an earlier run" in str(stimuli.run())


def test_the_set_depends_on_the_seed_and_not_on_threads(tmp_path):
    one, two, other = (
        finish(
            bare_study(tmp_path, seed=seed), tmp_path / f"{seed}-{n_jobs}", n_jobs=n_jobs
        ).manifest
        for seed, n_jobs in ((0, 1), (0, 2), (1, 1))
    )
    assert one.equals(two)
    assert not one.equals(other)


def test_there_is_no_top_up_without_a_shortfall(tmp_path):
    stimuli = finish(bare_study(tmp_path), tmp_path / "p", lambda batch: batch.rows[2:])
    check_set(stimuli)
    assert record(tmp_path / "p")["review"]["rounds"] == 1


def test_underfilled_pools_draw_on_reserve_but_first_round_images_come_first(tmp_path):
    stimuli = StimulusSet(bare_study(tmp_path), tmp_path / "p")
    stimuli.run()
    review_all(stimuli, lambda batch: batch.rows[1:])
    assert "Underfilled pools drew on reserve" in str(stimuli.run())
    later = stimuli.review().pending()
    assert [(batch.round, len(batch.rows)) for batch in later] == [(2, 10)] * 6
    review_all(stimuli)
    assert stimuli.run().done
    check_set(stimuli)
    unique = stimuli.manifest.query("participant != 'shared'")
    for batch in later:
        used = set(unique["row"][unique["candidate_pool"] == batch.pool])
        assert used in (set(), {batch.prototype, batch.rows[0]})


def test_copyright_free_images_come_first(tmp_path):
    urls = [f"https://{'img.free.org' if i % 2 else 'paid.org'}/{i}" for i in range(1500)]
    write_pool(tmp_path / "pool", cloud(1500), {"URL": urls})
    study = bare_study(tmp_path, pool=tmp_path / "pool", free_hosts=["free.org"], n_candidates=20)
    unique = finish(study, tmp_path / "p").manifest.query("participant != 'shared'")
    assert unique["URL"].str.contains("free.org").all()


@pytest.mark.parametrize("algorithm", ["exact", "annoy"])
def test_a_shortfall_says_what_would_supply_it_and_each_remedy_works(tmp_path, algorithm):
    if algorithm == "annoy":
        pytest.importorskip("annoy")
    study = bare_study(tmp_path, algorithm=algorithm, n_trees=5)

    def reject(batch):
        return batch.rows if 7 <= batch.pool <= 12 else ()

    for name in ("more", "fewer"):
        with pytest.raises(PoolExhaustedError, match=r"^\d+ images are missing") as caught:
            finish(study, tmp_path / name, reject)
    advice = re.findall(r"(\w+) = (\[.*?\]|\d+)", str(caught.value))
    more, fewer = (
        {name: json.loads(value) for name, value in part} for part in (advice[:1], advice[1:])
    )
    assert str(caught.value).startswith(f"{2 * (5 - fewer['n_unique'])} images")
    check_set(finish(study | more, tmp_path / "more", reject))
    stimuli = StimulusSet(study | fewer, tmp_path / "fewer")
    assert stimuli.run().done
    check_set(stimuli)


def test_a_shortfall_from_copies_names_them_and_not_the_review(tmp_path):
    study = bare_study(tmp_path, np.repeat(cloud(10), 9, axis=0))
    with pytest.raises(PoolExhaustedError, match="within duplicate_distance") as caught:
        StimulusSet(study, tmp_path / "p").run(skip_review=True)
    assert "in review" not in str(caught.value)


@pytest.mark.parametrize("counts", [{}, {"n_shared": 0}, {"n_unique": 0}, {"participants": 1}])
def test_a_pool_with_no_image_to_spare_is_enough(tmp_path, counts):
    study = bare_study(tmp_path, **counts)
    n_needed = study["n_shared"] + study["participants"] * study["n_unique"]
    check_set(finish(bare_study(tmp_path, cloud(n_needed), **counts), tmp_path / "p"))
    with pytest.raises(PoolExhaustedError, match="1 images are missing"):
        StimulusSet(bare_study(tmp_path, cloud(n_needed - 1), **counts), tmp_path / "q").run()
    assert not (tmp_path / "q").exists()


def test_nothing_excluded_or_near_a_set_to_avoid_is_offered(tmp_path):
    X = cloud(1500)
    np.save(tmp_path / "pilot.npy", X[:500] + 0.1)
    (tmp_path / "exclude.csv").write_text("row\n" + "\n".join(map(str, range(500, 900))), "utf-8")
    study = bare_study(tmp_path, avoid=[tmp_path / "pilot.npy"], avoid_distance=0.5)
    study["exclude"] = tmp_path / "exclude.csv"
    stimuli = finish(study, tmp_path / "p", lambda batch: batch.rows if batch.pool <= 5 else ())
    offers = stimuli.review().offers
    assert offers.round.max() > 2
    assert offers.row.min() >= 900
    gaps = cdist(X[offers.row], X[:500] + 0.1)
    pairs = pd.read_csv(tmp_path / "p" / "closest-pairs.csv").query("other_source == 'pilot.npy'")
    assert pairs["distance"].iloc[0] == pytest.approx(gaps.min(), rel=1e-4)
    assert gaps.min() > 0.5


def test_anchors_may_be_listed(tmp_path):
    (tmp_path / "picks.csv").write_text("rank,row\n1,7\n2,2\n", "utf-8")
    for rows in ([7, 2], tmp_path / "picks.csv"):
        anchors = {"nsd": outside(tmp_path, "nsd", cloud(20, 1), rows=rows, repetitions=4)}
        manifest = finish(bare_study(tmp_path, anchors=anchors), tmp_path / "p").manifest
        lines = manifest.query("source == 'nsd'")[["row", "participant", "repetitions"]]
        assert lines.to_numpy().tolist() == [[7, "shared", 4], [2, "shared", 4]]


@pytest.mark.parametrize(
    ("kind", "X", "settings", "message"),
    [
        ("anchors", cloud(20), {"n": 4}, "4 anchors take shared slots, but n_shared is 3"),
        ("anchors", cloud(20, width=3), {"n": 1}, "6 columns, but anchors.x has 3"),
        ("anchors", cloud(20), {"rows": [20]}, "rows from 0 to 19"),
        ("anchors", np.ones((2, 6)), {"rows": [0, 1]}, "row 1, which is a copy"),
        ("extra_unique", cloud(20), {"rows": [0, 1, 2]}, "a multiple of 2"),
        ("extra_unique", cloud(5), {"n": 3}, "1 images are missing in extra_unique.x.* n = 2"),
    ],
)
def test_a_bad_outside_set_is_refused_and_can_be_mended(tmp_path, kind, X, settings, message):
    study = bare_study(tmp_path)
    bad = {kind: {"x": outside(tmp_path, "x", X, **settings)}}
    with pytest.raises(ValueError, match=message):
        StimulusSet(study | bad, tmp_path / "p").run()
    assert StimulusSet(study, tmp_path / "p").run().n_pending


def test_reviewers_do_not_overwrite_each_other(tmp_path):
    stimuli = StimulusSet(bare_study(tmp_path), tmp_path / "p")
    stimuli.run()
    first, second = stimuli.review(), stimuli.review()
    batch = first.pending()[0]
    first.decide(batch, reviewer="first", flag=True)
    with pytest.raises(ConflictError, match="first decided pool 1 differently"):
        second.decide(batch, reviewer="second")
    assert second.verdicts().flagged[0]
    second.decide(batch, reviewer="second", overrule=True)
    assert first.verdicts().accepted[:10].all()
    with pytest.raises(ValueError, match="Row -1 is not up for review"):
        first.decide(batch, reviewer="first", reject=[-1])
    with pytest.raises(ValueError, match="whole pixels"):
        first.decide(batch, reviewer="first", crops={batch.prototype: (0.1, 0.1, 0.5)})


@pytest.fixture
def tiny_classifier(tmp_path):
    """A real text classifier, with weights set by hand so that it calls every caption unsafe."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1, "vocab_size": 5}
    config = transformers.BertConfig(num_hidden_layers=1, id2label={0: "ok", 1: "NSFW"}, **sizes)
    model = transformers.BertForSequenceClassification(config)
    model.classifier.bias.data = torch.tensor([0.0, 9.0])
    model.save_pretrained(tmp_path / "model")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokenizer = transformers.BertTokenizer(vocab={token: i for i, token in enumerate(tokens)})
    tokenizer.save_pretrained(tmp_path / "model")
    return str(tmp_path / "model")


def test_a_text_classifier_flags_captions(tmp_path, tiny_classifier):
    captions = ["word " * 900 if i % 2 else None for i in range(120)]
    study = image_study(
        tmp_path, metadata={"caption": captions}, caption_classifier=tiny_classifier
    )
    with pytest.raises(ValueError, match=r"has the labels \['ok', 'NSFW'\]"):
        StimulusSet(study | {"flagged_labels": ["bad"]}, tmp_path / "p").run()
    stimuli = StimulusSet(study, tmp_path / "p")
    stimuli.run()
    offers = stimuli.review().offers
    assert np.array_equal(offers.is_caption_flagged, offers.row % 2 == 1)
