import numpy as np
import pytest

from skdiverse.curation import copy_images
from tests.curation.pools import blotches, write_pool


def test_copies_keep_their_order_and_appear_whole_or_not_at_all(tmp_path):
    names = ["a/000.png", "b/000.png", "gone.png"]
    pool = write_pool(tmp_path / "pool", np.eye(3), {"path": names})
    for seed, name in enumerate(names[:2]):
        (pool / name).parent.mkdir()
        blotches(seed).save(pool / name)
    with pytest.raises(FileNotFoundError, match=r"gone\.png"):
        copy_images(pool, [0, 2], tmp_path / "chosen")
    assert [path.name for path in tmp_path.iterdir()] == ["pool"]
    copies = copy_images(pool, [1, 0], tmp_path / "chosen")
    assert [path.name for path in copies] == ["0_000.png", "1_000.png"]
    assert [path.read_bytes() for path in copies] == [(pool / n).read_bytes() for n in names[1::-1]]
    [masked] = copy_images(pool, np.array([False, True, False]), tmp_path / "masked")
    assert masked.read_bytes() == copies[0].read_bytes()
    with pytest.raises(FileExistsError, match="not empty"):
        copy_images(pool, [0], tmp_path / "chosen")
    with pytest.raises(ValueError, match="column 'path'"):
        copy_images(np.eye(3), [0], tmp_path / "other")
