import json
import pickle
import re
import shutil
import tracemalloc

import dask.dataframe as dd
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from scipy import sparse

from skdiverse import KCenterSelector
from skdiverse.datasets import load_pool
from tests.datasets import formats
from tests.disk import small_disk

X = np.random.default_rng(0).normal(size=(600, 6)).astype(np.float16)
UUID = "1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed"
SOME = np.array([599, 0, 17, 17, 300, 299, 51])


@pytest.mark.parametrize("size", [50, 257])
@pytest.mark.parametrize("store", formats.FILES + formats.ARRAYS)
def test_rows_and_ids_come_back_in_order(tmp_path, store, size):
    opened = load_pool(store(tmp_path, X, size))
    for pool in (opened, pickle.loads(pickle.dumps(opened))):
        assert pool.shape == X.shape
        assert pool.dtype == (np.float64 if store is formats.text else np.float16)
        for key in (SOME, np.sort(SOME), slice(40, 530), slice(7, 7), slice(None, None, -3)):
            np.testing.assert_array_equal(pool[key], X[key])
            if store in formats.WITH_IDS:
                assert list(pool[key].metadata["id"]) == list(np.array(formats.ids(600))[key])
            else:
                assert pool[key].metadata is None


@pytest.mark.parametrize("store", [s for s in formats.FILES if s is not formats.text])
def test_a_pool_pickles_by_path_from_any_folder(tmp_path, monkeypatch, store):
    rows = np.tile(X, (20, 4))
    monkeypatch.chdir(tmp_path)
    pool = load_pool(store(tmp_path, rows, 6000).relative_to(tmp_path))
    np.asarray(pool)
    monkeypatch.chdir(tmp_path.parent)
    pickled = pickle.dumps(pool)
    assert len(pickled) < rows.nbytes / 50
    np.testing.assert_array_equal(pickle.loads(pickled), rows)


@pytest.mark.parametrize(
    "store",
    [formats.shards, formats.npz, formats.chunked_hdf5, formats.parquet, formats.h5py_array],
)
def test_selecting_makes_no_whole_copy(tmp_path, store):
    rows = np.random.default_rng(0).integers(9, size=(60_000, 256), dtype=np.int16).astype("f4")
    source, selector = store(tmp_path, rows, 4000), KCenterSelector(5, n_jobs=1).fit(rows[:99])
    tracemalloc.start()
    selector.fit(source if store in formats.ARRAYS else load_pool(source))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 2


def refused(source, message, **options):
    with pytest.raises((ValueError, OSError), match=message):
        np.asarray(load_pool(source, **options))


@pytest.fixture
def folder(tmp_path):
    return formats.shards(tmp_path, X, 50)


def test_a_truncated_shard(folder):
    path = folder / "img_emb/img_emb_3.npy"
    for size in (300, 20, 0):
        path.write_bytes(path.read_bytes()[:size])
        refused(folder, r"img_emb_3\.npy")


def test_a_shard_that_is_truncated_after_opening(folder):
    pool = load_pool(folder)
    (folder / "img_emb/img_emb_3.npy").write_bytes(b"x")
    refused(pool, r"img_emb_3\.npy has changed")


def test_shards_of_unequal_width(folder):
    np.save(folder / "img_emb/img_emb_10.npy", X[:50, :5])
    refused(folder, r"img_emb_10\.npy has 5 columns, but img_emb_0\.npy has 6")


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        ("img_emb/img_emb_4.npy", r"Shard 4 is missing between .*img_emb_3\.npy and img_emb_5"),
        ("img_emb/img_emb_0.npy", r"shards before .*img_emb_1\.npy are missing"),
        ("img_emb/img_emb_11.npy", r"Shard 11 is missing, though .*metadata_11\.parquet"),
        ("metadata/metadata_7.parquet", r"img_emb_7\.npy has no metadata"),
    ],
)
def test_a_gap_in_the_numbers(folder, lost, message):
    (folder / lost).unlink()
    refused(folder, message)


def test_chosen_shards_keep_their_own_metadata(folder):
    pool = load_pool(folder / "img_emb/img_emb_[23].npy")
    assert list(pool.metadata["id"]) == formats.ids(100, 100)
    refused(folder / "img_emb/img_emb_[24].npy", "Shard 3 is missing.*as a list")
    pool = load_pool([folder / f"img_emb/img_emb_{i}.npy" for i in (4, 2)])
    np.testing.assert_array_equal(pool, X[np.r_[200:250, 100:150]])
    assert list(pool.metadata["id"]) == formats.ids(50, 200) + formats.ids(50, 100)
    assert list(load_pool(folder / "img_emb/img_emb_1.npy").metadata["id"]) == formats.ids(50, 50)
    assert list(load_pool(folder / "img_emb").metadata["id"]) == formats.ids(600)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["x_0", "x_100", "x_200"], None),
        (["x-01-of-03", "x-02-of-03", "x-03-of-03"], None),
        (["9", "10", "11"], r"shards before .*9\.npy are missing"),
        (["x-01-of-04", "x-02-of-04", "x-03-of-04"], "is one of 4 shards; 3 are there"),
        (["x_0_100", "x_100_200", "x_200_300"], None),
        (["x_0_100", "x_100_200", "x_300_400"], r"Shard 200 is missing between .*x_100_200\.npy"),
        (["x_0", "x_100", "x_300"], r"Shard 200 is missing between .*x_100\.npy"),
        (["x_0", "x_01", "x_1"], "Shard 1 is repeated"),
        (["rank0_0", "rank0_1", "rank1_0"], None),
        (["resnet50_0", "resnet50_1", "resnet101_0"], "not look like one series.*resnet101_0"),
        (["x_0", "x_1", "x_1 2"], "not look like one series.*x_1 2"),
        (["x", "x_1", "x_2"], "not look like one series"),
        (["a", "b", "c"], r"--column\): a, b, c\. To join files, give a pattern"),
    ],
)
def test_ways_to_number_shards(tmp_path, names, message):
    for i, name in enumerate(names):
        np.save(tmp_path / name, X[100 * i :][:100])
    np.save(tmp_path / "labels", np.arange(300))
    (tmp_path / "._x_0.npy").write_text("left by macOS", "utf-8")
    if message:
        refused(tmp_path, message)
    else:
        np.testing.assert_array_equal(load_pool(tmp_path), X[:300])


def test_a_gap_among_numbered_folders(tmp_path):
    for i in (0, 1, 3):
        (tmp_path / f"job_{i}").mkdir()
        np.save(tmp_path / f"job_{i}/rows.npy", X)
    refused(tmp_path / "*/rows.npy", r"Shard 2 is missing between .*job_1.* and .*job_3")
    assert len(load_pool(tmp_path / "job_[01]/rows.npy")) == 1200


@pytest.mark.parametrize("words", [("", "", ""), ("-ab", "-cd", "-ef")])
def test_a_gap_in_one_of_several_series(tmp_path, words):
    paths = [tmp_path / f"train-0{i}-of-03{word}.parquet" for i, word in enumerate(words)]
    for path in (*paths, tmp_path / "test-00-of-01.parquet"):
        pq.write_table(pa.table({"rows": formats.lists(X[:5])}), path)
    assert len(load_pool(tmp_path / "*.parquet")) == 20
    paths[1].unlink()
    refused(tmp_path, "Shard 1 is missing between .*train-00", column="train")
    refused(tmp_path / "*.parquet", "Shard 1 is missing between .*train-00")


def write_shards(folder, names):
    """Five rows in each file."""
    for i, name in enumerate(names):
        if name.endswith(".npy"):
            np.save(folder / name, X[5 * i :][:5])
        else:
            pq.write_table(pa.table({"rows": formats.lists(X[5 * i :][:5])}), folder / name)


@pytest.mark.parametrize(
    "name",
    [
        "{}-0000{}-of-00002-9f3a",
        "{}-000{}",
        "{}_{}",
        "{1}-{0}",
        "{}.{}.snappy",
        "{}-" + UUID + "-{}",
    ],
)
def test_training_and_test_rows_are_not_joined_unasked(tmp_path, name):
    names = [name.format(split, i) + ".parquet" for split in ("train", "test") for i in (0, 1)]
    write_shards(tmp_path, names)
    for column in (None, "rows"):
        with pytest.raises(ValueError, match="could mix training and test rows") as caught:
            load_pool(tmp_path, column=column)
    test, train = re.search(r"--column\): (\S+), (\S+)\. Or", str(caught.value)).groups()
    np.testing.assert_array_equal(load_pool(tmp_path, column=train), X[:10])
    np.testing.assert_array_equal(load_pool(tmp_path, column=test), X[10:20])


@pytest.mark.parametrize(
    ("names", "is_lost"),
    [
        (["part-00001.parquet", "part-00002.parquet"], True),
        ([f"part-0000{i}-{UUID}-c000.snappy.parquet" for i in (1, 2)], True),
        (["part.1.parquet"], True),
        (["img_emb_1.npy", "img_emb_2.npy"], True),
        (["x_0002.npy"], True),
        (["x_2.parquet", "x_3.parquet"], True),
        (["x_1.npy", "x_2.npy"], False),
        (["part_1.parquet", "part_2.parquet"], False),
        (["x_0001.npy"], False),
        (["clip_768.npy"], False),
        (["img_emb_768.npy"], False),
        ([f"part-00000-{UUID[:-1]}{letter}-c000.parquet" for letter in "ab"], False),
        ([f"{letter * 32}-0.parquet" for letter in "ab"], False),
    ],
)
def test_a_lost_first_shard(tmp_path, names, is_lost):
    write_shards(tmp_path, names)
    if is_lost:
        refused(tmp_path, f"shards before .*{names[0]} are missing. .* give the pattern")
    source = tmp_path / f"*.{names[0].rpartition('.')[2]}" if is_lost else tmp_path
    np.testing.assert_array_equal(load_pool(source), X[: 5 * len(names)])


def test_a_shard_that_is_listed_twice(folder):
    refused([folder / "img_emb/img_emb_1.npy"] * 2, r"img_emb_1\.npy is listed more than once")


def test_other_arrays_beside_parquet_shards(tmp_path):
    formats.parquet_folder(tmp_path, X, 300)
    np.save(tmp_path / "labels", np.arange(600))
    np.testing.assert_array_equal(load_pool(tmp_path), X)
    np.save(tmp_path / "map", X[:, :2])
    refused(tmp_path, "several candidates.*embedding, map")
    np.testing.assert_array_equal(load_pool(tmp_path, column="embedding"), X)
    np.testing.assert_array_equal(load_pool(tmp_path, column="map"), X[:, :2])


def test_labels_beside_a_pattern_of_shards_do_not_hide_the_metadata(tmp_path):
    for name, values in {"x_0": X[:1], "x_1": X[1:2], "labels": np.arange(2)}.items():
        np.save(tmp_path / name, values)
    (tmp_path / "metadata.csv").write_text("id\na\nb\n", "utf-8")
    assert list(load_pool(tmp_path / "x_*.npy").metadata["id"]) == ["a", "b"]


def test_a_dataframe_of_metadata_keeps_its_index_and_long_ids():
    frame = pd.DataFrame({"word": ["a", "b"], "id": pd.array([2**60 + 1, None], "Int64")})
    pd.testing.assert_frame_equal(
        load_pool(X[:2], metadata=frame.set_index("word")).metadata, frame
    )


def test_metadata_beside_shards_that_have_names_for_numbers(tmp_path):
    for name in ("cats", "dogs", "unrelated"):
        pq.write_table(pa.table({"id": [name] * 2}), tmp_path / f"{name}.parquet")
    for name in ("cats", "dogs"):
        np.save(tmp_path / name, X[:2])
    assert list(load_pool(tmp_path / "*.npy").metadata["id"]) == ["cats", "cats", "dogs", "dogs"]


def test_metadata_of_the_wrong_length(folder):
    pq.write_table(pa.table({"id": formats.ids(49)}), folder / "metadata/metadata_2.parquet")
    refused(folder, r"metadata_2\.parquet describes 49 rows, but .*img_emb_2\.npy has 50")
    (folder / "notes.csv").write_text("id\na\nb\n", "utf-8")
    refused(X, r"notes\.csv describes 2 rows, but the pool has 600", metadata=folder / "notes.csv")


def test_metadata_from_a_text_table(tmp_path):
    np.save(tmp_path / "rows_0.npy", X[:2])
    lines = ["key;width;score;nsfw;caption", "007;400;0,5;FALSE;=1+1", "8;500;;True;"]
    (tmp_path / "metadata.csv").write_text("\n".join(lines), "utf-8")
    pool = load_pool(tmp_path)
    expected = {
        "key": ["007", "8"],
        "width": [400, 500],
        "score": [0.5, np.nan],
        "nsfw": [False, True],
        "caption": ["=1+1", None],
    }
    pd.testing.assert_frame_equal(pool.metadata, pd.DataFrame(expected))
    assert list(pool.read_metadata(["nsfw", "key"])) == ["nsfw", "key"]
    with pytest.raises(ValueError, match=r"no column 'height'\. It has: key, width"):
        pool.read_metadata(["height"])


def test_pool_json(folder):
    (folder / "pool.json").write_text(
        json.dumps({"model": "clip", "image_root": "../photos"}), "utf-8"
    )
    assert load_pool(folder).attrs == {
        "model": "clip",
        "image_root": str(folder.resolve().parent / "photos"),
    }
    (folder / "pool.json").write_text('{"complete": false}', "utf-8")
    refused(folder, "unfinished")
    refused(folder / "img_emb/*.npy", "unfinished")
    (folder / "pool.json").write_text("{", "utf-8")
    refused(folder, r"pool\.json")


@pytest.mark.parametrize("store", [formats.compressed_npz, formats.parquet, formats.text])
def test_a_full_disk(tmp_path, store):
    path = store(tmp_path, X, 100)
    with small_disk(1000):
        refused(path, f"temporary file of the rows of {re.escape(str(path))}")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("store", [formats.npz, formats.hdf5, formats.parquet])
def test_a_truncated_file(tmp_path, store):
    path = store(tmp_path, X, 100)
    path.write_bytes(path.read_bytes()[:-900])
    refused(path, path.name)


def test_a_damaged_zarr_chunk(tmp_path):
    path = formats.zarr_group(tmp_path, X, 100)
    (path / "rows/c/2/0").write_bytes(b"short")
    refused(path, r"rows in .*pool\.zarr")


@pytest.mark.parametrize("options", [{}, {"shards": (200, 6)}, {"zarr_format": 2}])
def test_a_lost_zarr_chunk(tmp_path, options):
    zarr.create_array(tmp_path / "a", data=X, chunks=(100, 6), **options)
    np.testing.assert_array_equal(load_pool(tmp_path / "a"), X)
    lost = tmp_path / "a" / ("2.0" if "zarr_format" in options else "c/2/0")
    lost.unlink()
    refused(tmp_path / "a", f"{re.escape(str(lost))} is missing")
    assert load_pool(zarr.open(tmp_path / "a")).shape == X.shape


@pytest.mark.parametrize("chunks", [None, (100, 6)])
def test_an_unfinished_hdf5_dataset(tmp_path, chunks):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        rows = file.create_dataset("rows", X.shape, X.dtype, chunks=chunks)
        if chunks:
            rows[:500] = X[:500]
    refused(tmp_path / "a.h5", r"rows in .*a\.h5 was never written")


@pytest.mark.parametrize("store", [formats.npy, formats.parquet, formats.text])
def test_rows_that_were_read_cannot_change_the_pool(tmp_path, store):
    pool = load_pool(store(tmp_path, X, 100))
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(pool)[:] = 0
    np.array(pool)[:] = 0
    np.testing.assert_array_equal(pool, X)


def test_a_view_gives_only_its_own_rows(folder):
    view = load_pool(folder)[10:20]
    np.testing.assert_array_equal(view.take([-1]), X[[19]])
    np.testing.assert_array_equal(view.read(slice(5, 50)), X[15:20])
    with pytest.raises(IndexError, match="Row 15 is outside a pool of 10 rows"):
        view.take([15])


def test_several_candidates_are_listed(tmp_path):
    both = {"image": X, "text": X[:, :4]}
    np.savez(tmp_path / "a.npz", **both)
    pq.write_table(pa.table({k: formats.lists(v) for k, v in both.items()}), tmp_path / "a.parquet")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name, rows in both.items():
            file[name] = rows
            zarr.open_group(tmp_path / "a.zarr").create_array(name, data=rows)
            (tmp_path / "a" / name).mkdir(parents=True)
            np.save(tmp_path / "a" / name / "0.npy", rows)
    for path in tmp_path.iterdir():
        refused(path, r"several candidates. Choose with column= \(--column\): image, text")
        refused(path, "named 'sound'.*image, text", column="sound")
        np.testing.assert_array_equal(load_pool(path, column="text"), both["text"])


class Trap:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


def test_nothing_is_unpickled(tmp_path):
    traps = np.array([Trap()] * 600)
    np.save(tmp_path / "a.npy", traps[:, None])
    refused(tmp_path / "a.npy", "pickled Python objects")
    for name in ("b.pkl", "b.npy", "b.npz"):
        (tmp_path / name).write_bytes(pickle.dumps(traps))
        refused(tmp_path / name, name)
    np.savez(tmp_path / "c.npz", rows=X, ids=traps, more=traps[:, None])
    assert load_pool(tmp_path / "c.npz").metadata is None


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        ([[1.0, 2], [3.0]], r"Row 1 of .*a\.parquet has 1 values"),
        ([None, [1.0, 2]], r"Row 0 of .*a\.parquet has 0 values"),
        ([[1, 2], [3, None]], r"Row 1 of .*a\.parquet lacks a value"),
        ([["a"], ["b"]], "no column with a list of numbers"),
    ],
)
def test_faulty_parquet_lists(tmp_path, lists, message):
    pq.write_table(pa.table({"rows": lists}), tmp_path / "a.parquet")
    refused(tmp_path / "a.parquet", message)


def test_unusual_but_sound_files(tmp_path):
    np.save(tmp_path / "x_0.npy", X[:9].astype(">f4"))
    np.save(tmp_path / "x_1.npy", X[:0])
    np.save(tmp_path / "x_2.npy", X[9:])
    np.testing.assert_array_equal(load_pool(tmp_path).take([8, 9]), X[8:10])
    sparse.save_npz(tmp_path / "sparse.npz", sparse.coo_array(X.astype(float)))
    np.testing.assert_array_equal(load_pool(tmp_path / "sparse.npz"), X)
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(X.astype("f4"))
    pq.write_table(pa.table({"rows": tensors}), tmp_path / "tensor.parquet")
    np.testing.assert_array_equal(load_pool(tmp_path / "tensor.parquet"), X)
    shutil.copy(tmp_path / "x_2.npy", tmp_path / "rows [1].NPY")
    np.testing.assert_array_equal(load_pool(str(tmp_path / "rows [1].NPY")), X[9:])


def test_what_is_no_pool(tmp_path):
    refused(tmp_path, "holds no .npy or Parquet shards")
    refused(tmp_path / "*.npy", "There is no file or folder")
    np.save(tmp_path / "a.npy", X[0])
    refused(tmp_path / "a.npy", r"a\.npy holds float16 of shape \(6,\)")
    with open(tmp_path / "b.npy", "wb") as file:  # noqa: PTH123
        np.save(file, X)
        np.save(file, X)
    refused(tmp_path / "b.npy", "more than one array")
    with pytest.raises(ValueError, match=r"X is the path a\.npy.*load_pool"):
        KCenterSelector(2).fit("a.npy")
    refused(dd.from_pandas(pd.DataFrame(X), 2), "to_dask_array")
    refused(X, "only one array", column="rows")
    refused(X, "for CSV and TSV files only", id_column=0)
