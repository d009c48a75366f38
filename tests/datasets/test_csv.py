import csv
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skdiverse.datasets import _csv, load_pool
from skdiverse.datasets._load import load_responses
from tests._engine.test_tables import CAPTIONS, SEPARATORS

ROWS = [[0.5, -1.25], [2.75, 3.5], [0.125, 8.0]]
BARE = "0.5,-1.25\n2.75,3.5\n0.125,8\n"
NAMED = "id,x,y\n7,0.5,-1.25\n3,2.75,3.5\n9,0.125,8\n"
UNMARKED = NAMED.replace("id", "image")


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        path = tmp_path / "pool.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_pool(path, **options)

    return load


@pytest.mark.parametrize("clean", [BARE, NAMED])
@pytest.mark.parametrize(
    "save",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", "   "),
        lambda text: text.replace(",", " | "),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "sep=;\n" + text.replace(",", ";"),
        lambda text: "Embeddings\n\n" + text.replace("\n", "\n\n") + ",,\n",
        lambda text: "Embeddings,,,\n" + text.replace("\n", ",,\n"),
        lambda text: '"' + text.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    ],
)
def test_a_file_as_people_save_it(load, clean, save):
    pool = load(save(clean))
    np.testing.assert_array_equal(pool, ROWS)
    assert (
        pool.metadata is None
        if clean is BARE
        else pool.metadata.to_dict("list") == {"id": [7, 3, 9]}
    )


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("header", [False, True])
def test_what_pandas_writes(load, header, index):
    pool = load(pd.DataFrame(ROWS, index=list("abc")).to_csv(header=header, index=index))
    np.testing.assert_array_equal(pool, ROWS)
    assert not index or list(pool.metadata["id"]) == list("abc")


@pytest.mark.parametrize(
    "content",
    [
        pd.DataFrame(ROWS).to_csv(),
        '"V1","V2"\n"a",0.5,-1.25\n"b",2.75,3.5\n"c",0.125,8\n',
        "x,word,y\n0.5,cat,-1.25\n2.75,1984,3.5\n0.125,dog,8\n",
        pd.DataFrame({"n_tokens": [4, 5, 6], "embedding": ROWS}).to_csv(index=False),
        pd.DataFrame({"embedding": ROWS}).to_csv(index=False, header=False),
        pd.DataFrame({"embedding": ROWS}, list("abc")).to_csv(header=False),
        pd.DataFrame({"score": 0.5, "embedding": map(list, np.float32(ROWS))}).to_csv(),
        "x,y\n0.5,-1.25\nx,y\n2.75,3.5\n0.125,8\n",
    ],
)
def test_other_layouts(load, content):
    np.testing.assert_array_equal(load(content), ROWS)


@given(st.lists(st.tuples(CAPTIONS, st.floats(0.01, 0.4)), min_size=1, max_size=2), SEPARATORS)
def test_captions_and_numbers_come_back_as_written(tmp_path_factory, lines, separator):
    path = tmp_path_factory.mktemp("pool") / "pool.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("caption", "x"), *lines])
    pool = load_pool(path)
    assert list(zip(pool.metadata["caption"], np.ravel(pool), strict=True)) == lines


def test_a_file_of_many_batches(load, monkeypatch):
    monkeypatch.setattr(_csv, "_BATCH_CELLS", 3)
    pool = load(NAMED * 4)
    np.testing.assert_array_equal(pool, ROWS * 4)
    assert list(pool.metadata["id"]) == [7, 3, 9] * 4


@pytest.mark.parametrize(
    "content",
    [
        "x,y\n,\n0.5,1.5\n,\n2.5,3.25\n,\n",
        "x,y\n\n0.5,1.5\n\n2.5,3.25\n\n",
        "x,y\n\n,\n0.5,1.5\n,\n \n2.5,3.25\n,\n\n\n",
        "\n0.5,1.5\n\n2.5,3.25\n\n",
        "Betas\n\nx;y\n;\n0,5;1,5\n ; \n2,5;3,25\n;",
        "name,x,y\na\nb,0.5,1.5\n\nc,,\nd,2.5,3.25\ne,NA,NaN\n\n\n",
        "NA,NA\n0.5,1.5\nNA,NA\n2.5,3.25\nNA,NA\n",
        "x y\nNA NA\n0.5 1.5\nNA NA\n2.5 3.25\nNA NA\n",
        ",0,1\n0,,\n1,0.5,1.5\n2,,\n3,2.5,3.25\n4,,\n",
    ],
)
def test_responses_that_are_left_empty(tmp_path, content):
    (path := tmp_path / "y.csv").write_text(content, "utf-8")
    gap = [np.nan, np.nan]
    np.testing.assert_array_equal(load_responses(path, 5), [gap, [0.5, 1.5], gap, [2.5, 3.25], gap])


@pytest.mark.parametrize(
    "content",
    [
        '"y"\nNA\n-0.5\nNA\n2.05\n3\n',
        "NA\n-0.5\nNA\n2.05\n3\n",
        "Betas\ny\n#N/A\n-0.5\n#N/A\n2.05\n3\n",
        "y\n\n-0,5\n\n2,05\n3,0\n",
        "y\nNA\n-0,5\nNA\n2,05\n3\n",
        "\n-0,5\n\n2,05\n3\n",
    ],
)
def test_responses_of_one_target(tmp_path, content):
    (path := tmp_path / "y.csv").write_text(content, "utf-8")
    np.testing.assert_array_equal(load_responses(path, 5).T, [[np.nan, -0.5, np.nan, 2.05, 3]])


def test_a_comma_in_every_line_may_part_two_whole_numbers(load):
    assert np.array(load("1,5\n1,5\n2,25\n")).tolist() == [[1, 5], [1, 5], [2, 25]]
    assert np.array(load("rating\n1,5\n4\n2,25\n")).tolist() == [[1.5], [4], [2.25]]
    with pytest.raises(ValueError, match="'1,5' may be one number or two"):
        load("rating\n1,5\n1,5\n2,25\n")


def test_a_number_may_be_padded_with_a_no_break_space(load):
    assert np.array(load(NAMED.replace("3.5", "3.5\N{NO-BREAK SPACE}"))).tolist() == ROWS


@pytest.mark.parametrize("measured", [[], [990, 995]])
@pytest.mark.parametrize("index", [False, True])
def test_responses_that_start_late_or_never(tmp_path, measured, index):
    y = pd.DataFrame({"voxel": 0.5}, measured).reindex(range(1000))
    y.to_csv(tmp_path / "y.csv", index=index)
    np.testing.assert_array_equal(load_responses(tmp_path / "y.csv", 1000), y)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x\n0.5\n\n1.5\n", "2 filled lines and 1 empty ones, so it is unclear"),
        ("x\n\n0.5\n\n1.5\n\n\n", "2 filled lines and 4 empty ones, so it is unclear"),
        ("image,x\n1,0.5\n2,\n3,\n4,\n5,\n", "may be ids or labels: image"),
        ("image,x\n1,\n2,\n3,\n4,\n5,\n", "may be ids or labels: image"),
    ],
)
def test_doubtful_responses_are_refused(tmp_path, content, message):
    (path := tmp_path / "y.csv").write_text(content, "utf-8")
    with pytest.raises(ValueError, match=message):
        load_responses(path, 5)


def test_a_column_that_may_be_an_id_must_be_declared(load):
    with pytest.raises(ValueError, match=r"may be ids or labels: image\. .*id_column='image'"):
        load(UNMARKED)
    for id_column in ("IMAGE", 0, "0", ["image"]):
        pool = pickle.loads(pickle.dumps(load(UNMARKED, id_column=id_column)))
        np.testing.assert_array_equal(pool, ROWS)
        assert list(pool.metadata["image"]) == [7, 3, 9]
    assert load(UNMARKED, id_column="none").shape == (3, 3)
    assert load("0,0.5\n0,1.5\n0,2.5\n").shape == (3, 2)


def test_keeping_whole_numbers_as_values_keeps_the_id_an_id(load):
    pool = load("id,x,count\n1001,0.5,3\n1002,0.75,4\n", id_column="none")
    np.testing.assert_array_equal(pool, [[0.5, 3], [0.75, 4]])


@pytest.mark.parametrize("labels", [(1, 1, 2), (0.5, 0.25, 0.5)])
def test_a_named_column_beside_numbered_ones_must_be_declared(load, labels):
    content = "image,label,pixel1,pixel2,pixel3\n7,{},0,5,5\n7,{},4,5,5\n9,{},9,1,5\n"
    content = content.format(*labels)
    for id_column in (None, "image"):
        with pytest.raises(ValueError, match="may be ids"):
            load(content, id_column=id_column)
    pool = load(content, id_column=["image", "label"])
    assert (pool.shape, tuple(pool.metadata["label"])) == ((3, 3), labels)
    assert load(content, id_column=["image", "none"]).shape == (3, 4)


@pytest.mark.parametrize("ids", [["0704.0010", "1501.10000"], ["1501.10", "2.5"], ["12e3", "1234"]])
def test_ids_that_look_like_numbers_come_back_as_written(load, ids):
    assert list(load("id,x\n{},0.5\n{},1.5\n".format(*ids)).metadata["id"]) == ids


def test_a_first_line_that_counts_must_be_declared(load):
    counting = "0,1\n5,5\n5,5\n"
    with pytest.raises(ValueError, match="may be a header or a row"):
        load(counting)
    assert [len(load(counting, header=header)) for header in (True, False)] == [2, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ("a,b\nc,d\n", "no column of numbers"),
        ("x,x\n1.5,2.5\n", "2 columns named 'x'"),
        (NAMED.encode("utf-16"), "not UTF-8"),
        ('"a,0.5\nb,1.5\n"c,2.5\nd,3.5\ne,4.5\n', "line 3 .* stray quote"),
        (BARE + "1.5\n", "Line 4 .* has 1 cells"),
        (NAMED + "4,1.5,2.5,3.5\n", "Line 5 .* has 4 cells"),
        (NAMED.replace("2.75", ""), "Line 3 .* nothing in column 'x'"),
        (NAMED.replace("2.75", "2_75"), "Line 3 .* '2_75'"),
        ("x,y\n1.5,n/a\n2.5,n/a\n3.5,0.5\n", "Line 2 .* 'n/a' in column 'y'"),
        ("x,y\n1.5,5%\n2.5,6%\n", "'5%' in column 'y'"),
        ("x;y\n1,234;2\n5,678;3\n", "decimals or thousands"),
        (NAMED + "Total,3.375,10.25\n", "last line .* totals or averages"),
        (NAMED + "Mean,1.125,3.41667\n", "last line .* totals or averages"),
        (BARE * 999 + "1.5,late\n", "Line 2998 .* 'late'"),
        (BARE * 999 + '1.5,"2,5"\n', "Line 2998 .* '2,5', where ',' may mark decimals"),
        ('x\n"[1.5, 2]"\n"[1.5]"\n', "Line 3 .* lists 1 numbers, not 2"),
        ('x,word\n0.5,"cat\n1.5,dog\n2.5,eel\n3.5,fox\n', "stray quote"),
        ((NAMED * 999).encode() + b"\xe9,1.5,2.5\n", "not UTF-8"),
        ("x,y\n" + "0.5,n/a\n" * 300 + BARE, "Column 'y' .* its first lines lack them"),
        ("word,0,2,5\na,.1,.2,.3\nb,.5,.6,.1\n", "may be a header or a row"),
        ("1,5,5\n2,5,6\n3,6,5\n", "may be ids or labels: 0"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_doubtful_file_is_refused_with_its_cause(load, content, message):
    with pytest.raises(ValueError, match=message) as caught:
        load(content)
    assert "pool.csv" in str(caught.value)
