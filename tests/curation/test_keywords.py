import numpy as np
import pytest

from skdiverse.curation import keywords_from_captions, keywords_from_images
from tests.curation.pools import blotches, write_pool


@pytest.fixture
def pool(tmp_path):
    folder = write_pool(tmp_path / "pool", np.eye(3), {"path": ["0.png", "1.png", "2.png"]})
    for i in range(3):
        blotches(i, (10 + i, 10)).save(folder / f"{i}.png")
    return folder


def test_captions():
    captions = ["The dog's T-shirt, 2019 <br> https://example.org/a", "Cafe\u0301_door.JPG", np.nan]
    assert keywords_from_captions(captions) == [["dog", "t-shirt"], ["café", "door"], []]


@pytest.mark.parametrize(
    "answer",
    [
        ["Grey heron", "lake", "LAKE"],
        "Grey heron, lake.",
        '["grey heron", "lake"]',
        "* Grey heron\n* **Lake**\n",
        "1. grey heron\n2) lake",
    ],
)
def test_a_models_answer_in_any_layout(pool, answer):
    assert keywords_from_images(pool, lambda _: answer, rows=[1]) == [["grey heron", "lake"]]


def test_cached_answers_outlive_a_failure(pool, tmp_path):
    with pytest.raises(ValueError, match=r"2\.png"):
        keywords_from_images(pool, lambda i: "old" if i.width < 12 else None, cache=tmp_path / "c")
    found = keywords_from_images(pool, lambda _: "new", cache=tmp_path / "c")
    assert found == [["old"], ["old"], ["new"]]


def test_cached_answers_move_with_their_images(pool, tmp_path):
    keywords_from_images(pool, lambda _: "old", cache=pool / "cache")
    moved = pool.rename(tmp_path / "moved")
    assert keywords_from_images(moved, lambda _: "new", cache=moved / "cache") == [["old"]] * 3


@pytest.mark.parametrize(
    ("caption", "words"),
    [
        ("Tom &amp; Jerry&#39;s &quot;caf&eacute;&quot;", ["tom", "jerry", "café"]),
        ("The dog isn't here, we'll see; don\u2019t", ["dog"]),
        ("कुत्ता, पानी", ["कुत्ता", "पानी"]),
    ],
)
def test_no_piece_of_a_word_becomes_a_keyword(caption, words):
    assert keywords_from_captions([caption]) == [words]


def test_a_models_keywords_keep_their_ends(pool):
    found = keywords_from_images(pool, lambda _: "(lake), crane (bird), कुत्ता.", rows=[0])
    assert found == [["lake", "crane (bird)", "कुत्ता"]]


def test_text_in_a_container_is_not_passed_over(pool):
    with pytest.raises(ValueError, match="one text"):
        keywords_from_captions([["a dog", "a puppy"]])
    with pytest.raises(ValueError, match="describe must return"):
        keywords_from_images(pool, lambda _: {"keywords": ["dog"]})
