"""A row whose metadata names no image is never taken for a file called "nan" or "None"."""

import numpy as np
import pytest

from skdiverse.curation import LabellingProject, copy_images, keywords_from_images
from skdiverse.curation.image_files import known_image_paths
from skdiverse.curation.review.server import create_app
from skdiverse.datasets import load_pool
from tests.curation.pools import blotches, write_pool


@pytest.fixture(params=[None, np.nan, "", " "])
def pool(request, tmp_path):
    folder = write_pool(tmp_path / "pool", np.eye(3), {"path": [request.param, "a.png", "a.png"]})
    for name in ("a.png", "nan", "None"):
        blotches(0).save(folder / name, "PNG")
    return folder


def test_it_has_no_path(pool):
    assert known_image_paths(load_pool(pool), [1, 0]) == [pool / "a.png", None]


def test_what_needs_the_image_names_the_row(pool, tmp_path):
    with pytest.raises(ValueError, match="Row 0 of the pool has no 'path'"):
        copy_images(pool, [2, 0], tmp_path / "chosen")
    with pytest.raises(ValueError, match="Row 0 of the pool has no 'path'"):
        keywords_from_images(pool, lambda _: "heron")


def test_the_page_shows_the_other_images(pool, tmp_path):
    LabellingProject.create(pool, tmp_path / "project")
    client = create_app(tmp_path / "project", "secret").test_client()
    assert client.get("/label/image/1?token=secret").status_code == 200
    assert "no 'path'" in client.get("/label/image/0?token=secret").json["error"]
