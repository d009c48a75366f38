import numpy as np
import pandas as pd
import pytest

from skdiverse.curation import ImageEmbedder, TextEmbedder, check_concepts, embed_folder
from skdiverse.datasets import load_pool
from tests.curation.pools import write_images, write_pool

CONCEPTS = ["heron", "<script>alert(1)</script>"]


@pytest.fixture(scope="module")
def pool(tiny_clip, tmp_path_factory):
    folder = tmp_path_factory.mktemp("concepts")
    write_images(folder / "photos", 120)
    embed_folder(folder / "photos", folder / "pool", ImageEmbedder(tiny_clip, normalize=False))
    return load_pool(folder / "pool")


def test_the_table_holds_the_hundred_highest_cosines_among_kept_rows(pool, tiny_clip):
    exclude = np.arange(120) % 10 == 0
    table = check_concepts(pool, CONCEPTS, prompt="a {}", exclude=exclude).table
    texts = TextEmbedder(tiny_clip).transform([f"a {concept}" for concept in CONCEPTS])
    cosines = texts @ np.asarray(pool).T / np.linalg.norm(pool, axis=1)
    for concept, expected in zip(CONCEPTS, cosines, strict=True):
        found = table[table["concept"] == concept]
        np.testing.assert_allclose(
            found["cosine"], np.sort(expected[~exclude])[:-101:-1], atol=1e-5
        )
        np.testing.assert_allclose(found["cosine"], expected[found["row"]], atol=1e-5)
        assert list(found["path"]) == [f"{row:03}.png" for row in found["row"]]


def test_the_contact_sheet_works_offline_and_keeps_text_as_text(pool, page, tmp_path):
    check_concepts(pool, CONCEPTS).write_contact_sheet(tmp_path / "sheet.html", n_images=7)
    page.goto((tmp_path / "sheet.html").as_uri())
    assert sorted(page.locator("h2").all_inner_texts()) == sorted(CONCEPTS)
    widths = "images => Promise.all(images.map(i => i.decode().then(() => i.naturalWidth)))"
    assert page.locator("img").evaluate_all(widths) == [48] * 14
    assert page.errors == []
    assert not [url for url in page.requests if not url.startswith(("file:", "data:"))]


def test_text_from_another_model_is_refused(tiny_clip, tmp_path):
    other = write_pool(tmp_path, np.eye(16), {"id": range(16)}, model="another/clip")
    with pytest.raises(ValueError, match="another/clip"):
        check_concepts(other, ["heron"], TextEmbedder(tiny_clip))
    with pytest.raises(ValueError, match="does not name its model"):
        check_concepts(np.eye(16), ["heron"])


def test_neither_an_empty_cell_nor_a_heading_becomes_a_concept(pool):
    sheet = pd.DataFrame({"word": ["heron", None, " ", "lake"]})
    assert list(check_concepts(pool, sheet["word"], n_images=1).table.concept) == ["heron", "lake"]
    with pytest.raises(ValueError, match="one of its columns"):
        check_concepts(pool, sheet)
