import os
import shutil

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

from skdiverse.cli import main
from skdiverse.curation import ImageEmbedder, copy_images, embed_folder
from skdiverse.curation.embedding import shard_writer
from skdiverse.datasets import load_pool
from tests.curation.pools import blotches, write_images


@pytest.fixture
def embedder(tiny_clip, monkeypatch):
    monkeypatch.setattr(shard_writer, "SHARD_ROWS", 7)
    return ImageEmbedder(tiny_clip, batch_size=3)


@pytest.fixture
def photos(tmp_path):
    write_images(tmp_path / "photos", 17)
    return tmp_path / "photos"


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


def assert_rows_match_their_files(folder, photos, embedder, names):
    pool = load_pool(folder)
    assert list(pool.metadata["path"]) == names
    expected = embedder.transform([photos / name for name in names])
    np.testing.assert_allclose(np.asarray(pool), expected, atol=1e-5)


def test_unreadable_files_are_listed_and_shift_no_row(photos, tmp_path, embedder):
    bad = ["000.png", "003.png", "004.png", "005.png", "016.png", "=1+1.heic"]
    for name in [*bad, "notes.txt", "._001.png"]:
        (photos / name).write_bytes(b"not an image")
    (photos / "süd").mkdir()
    blotches(99, (60, 30)).save(photos / "süd" / "A b.JPG")
    summary = embed_folder(photos, tmp_path / "pool", embedder)
    assert (summary.n_rows, list(summary.unreadable), summary.n_ignored) == (13, bad, 1)
    names = [f"{i:03}.png" for i in (1, 2, *range(6, 16))] + ["süd/A b.JPG"]
    assert_rows_match_their_files(tmp_path / "pool", photos, embedder, names)
    pool = load_pool(tmp_path / "pool")
    assert list(pool.metadata.iloc[-1][["width", "height"]]) == [60, 30]
    assert (pool.attrs["model"], pool.attrs["normalized"]) == (str(embedder.model), True)
    listed = pd.read_csv(tmp_path / "pool" / "unreadable.csv")
    assert list(listed["path"]) == [*bad[:-1], "'=1+1.heic"]


@pytest.mark.parametrize("n_writes", range(9))
def test_a_run_that_dies_before_any_write_resumes(
    photos, tmp_path, embedder, monkeypatch, n_writes
):
    replacing, allowed = shard_writer.replacing, iter(range(n_writes))

    def until_killed(path):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return replacing(path)

    with monkeypatch.context() as patch:
        patch.setattr(shard_writer, "replacing", until_killed)
        patch.setattr("skdiverse.curation.embedding.folder._SAVE_SECONDS", -1)
        with pytest.raises(KeyboardInterrupt):
            embed_folder(photos, tmp_path / "pool", embedder)
    with pytest.raises(ValueError, match="unfinished"):
        load_pool(tmp_path / "pool")
    saved = sum(len(pd.read_parquet(path)) for path in tmp_path.glob("pool/metadata/*"))
    assert embed_folder(photos, tmp_path / "pool", embedder).n_new == 17 - saved
    assert (saved > 0) == (n_writes >= 2)
    assert_rows_match_their_files(tmp_path / "pool", photos, embedder, listing(photos))


def test_added_images_are_appended_even_after_a_move(photos, tmp_path, embedder):
    embed_folder(photos, tmp_path / "pool", embedder)
    names, moved = listing(photos), tmp_path / "moved"
    for part in ("photos", "pool"):
        shutil.copytree(tmp_path / part, moved / part, copy_function=shutil.copyfile)
        shutil.rmtree(tmp_path / part)
    assert copy_images(moved / "pool", [0], tmp_path / "one")[0].exists()
    blotches(50).save(moved / "photos" / "0.png")
    assert embed_folder(moved / "photos", moved / "pool", embedder).n_new == 1
    assert embed_folder(moved / "photos", moved / "pool", embedder).n_new == 0
    assert_rows_match_their_files(moved / "pool", moved / "photos", embedder, [*names, "0.png"])


def test_appending_replaces_no_shard_that_a_reader_may_have_mapped(photos, tmp_path, embedder):
    embed_folder(photos, tmp_path / "pool", embedder)
    shards = {path: path.stat().st_mtime_ns for path in tmp_path.glob("pool/*/*")}
    write_images(photos, 2, first=17)
    assert embed_folder(photos, tmp_path / "pool", embedder).n_rows == 19
    assert {path: path.stat().st_mtime_ns for path in shards} == shards


def test_old_rows_are_never_mixed_with_other_ones(photos, tmp_path, embedder):
    pool = tmp_path / "pool"
    embed_folder(photos, pool, embedder)
    before = np.array(load_pool(pool))
    with pytest.raises(ValueError, match="embedded with model="):
        embed_folder(photos, pool)
    with pytest.raises(ValueError, match="normalized=True"):
        embed_folder(photos, pool, ImageEmbedder(embedder.model, normalize=False))
    with FileLock(pool / ".lock"), pytest.raises(OSError, match="Another run"):
        embed_folder(photos, pool, embedder)
    blotches(77).save(photos / "009.png")
    with pytest.raises(ValueError, match=r"009\.png has changed"):
        embed_folder(photos, pool, embedder)
    (photos / "002.png").unlink()
    with pytest.raises(ValueError, match=r"002\.png is gone"):
        embed_folder(photos, pool, embedder)
    np.testing.assert_array_equal(load_pool(pool), before)


def test_wrong_folders_are_refused(photos, tmp_path, embedder):
    with pytest.raises(FileExistsError, match="holds other files"):
        embed_folder(photos, photos, embedder)
    with pytest.raises(NotADirectoryError, match="nowhere"):
        embed_folder(tmp_path / "nowhere", tmp_path / "pool", embedder)
    (tmp_path / "empty").mkdir()
    with pytest.raises(ValueError, match="no images"):
        embed_folder(tmp_path / "empty", tmp_path / "pool", embedder)
    (tmp_path / "empty" / "a.jpg").touch()
    with pytest.raises(ValueError, match=r"No image in .* is readable"):
        embed_folder(tmp_path / "empty", tmp_path / "pool", embedder)


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
def test_a_loop_of_links_is_walked_once(photos, tmp_path, embedder):
    (photos / "again").symlink_to(photos)
    assert embed_folder(photos, tmp_path / "pool", embedder).n_rows == 17


def test_embed_select_and_report_on_the_command_line(tiny_clip, tmp_path, monkeypatch, capsys):
    write_images(tmp_path / "photos", 60)
    monkeypatch.chdir(tmp_path)
    assert main(["embed", "photos", "-o", "pool", "--model", str(tiny_clip)]) == 0
    assert "60 (60 new)" in capsys.readouterr().out
    select = ["select", "pool", "-n", "5", "-o", "picks.csv"]
    assert main([*select, "--copy-images", "chosen"]) == 0
    picks = pd.read_csv("picks.csv")
    assert listing(tmp_path / "chosen") == [f"{i}_{row:03}.png" for i, row in enumerate(picks.row)]
    assert main(["report", "pool", "picks.csv", "-o", "report.html"]) == 0
    assert "data:image/jpeg" in (tmp_path / "report.html").read_text("utf-8")
