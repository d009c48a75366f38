import csv

import numpy as np
import pandas as pd
import pytest

from skdiverse._engine.formats.picks import read_picks, write_picks
from skdiverse.datasets import load_pool


def read(tmp_path, text, **options):
    path = tmp_path / "picks.csv"
    path.write_bytes(text.encode())
    return read_picks(path, 5000, **options).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "rank,row\n0,1234\n1,0\n2,7\n",
        "\ufeffRank;ROW\r\n0;1234\r\n\r\n1;0\r\n;\r\n2;7",
        "My picks\n\nrank\trow\n0\t1234\n1\t0\n2\t7\n",
        "row,rank\n0,1\n7,2\n1234,0\n",
        ",rank,row\n0,0,1234.0\n1,1,0.0\n2,2,7.0\n",
        'rank,row\n0,"1,234"\n1,0\n2,7\n',
        "rank;row\n0;1.234,00\n1;0,00\n2;7,00\n",
        "rank,row\n0,1234\n1,0\nrank,row\n0,7\n",
        "rank,row\n0,1234\n1,0\n,7\n",
        "row\n1234\n0\n7\n",
        "1234\n0\n7\n",
        "1.234000000000000000e+03\n0.000000000000000000e+00\n7.000000000000000000e+00\n",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == [1234, 0, 7]


@pytest.mark.parametrize("header", ["row", "rank,row"])
def test_a_header_alone_lists_no_rows(tmp_path, header):
    assert read(tmp_path, f"{header}\n") == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rank,id\n0,5\n", "needs a column named 'row'.*rank, id"),
        ("row\n5\n5000\n", "row 5000, but the pool's rows are 0 to 4999"),
        ("row\n5\n-1\n", "'-1', not a whole number"),
        ("row\n5\n2.5\n", "'2.5', not a whole number"),
        ("rank,row\n0,5\n1,\n", "'', not a whole number"),
        ("row\n5\n4.000\n", "decimals or a thousands separator"),
        ("row\n5\n6\n5\n", "row 5 more than once"),
        pytest.param("0\n1\n" * 2500, "a 0 or 1 for each row", id="mask"),
    ],
)
def test_errors_name_their_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_repeats_may_be_allowed(tmp_path):
    assert read(tmp_path, "row\n5\n6\n5\n", distinct=False) == [5, 6, 5]


def test_arrays_of_positions_and_masks(tmp_path):
    path = tmp_path / "picks.npy"
    for array, expected in [([3, 1], [3, 1]), ([False, True, False, True], [1, 3])]:
        np.save(path, array)
        assert read_picks(path, 4).tolist() == expected
    np.save(path, [True, False])
    with pytest.raises(ValueError, match="neither positions nor a mask of 4 rows"):
        read_picks(path, 4)


def test_metadata_follows_the_picks_and_stays_text(tmp_path):
    metadata = pd.DataFrame(
        {"Row": [10, 11, 12], "caption": ["=1+1", None, 'a; "b",\nc'], "id": [2**62 + 1, 2, 3]}
    )
    path = tmp_path / "picks.csv"
    write_picks(path, load_pool(np.eye(3), metadata=metadata), np.array([2, 0, 1]))
    with path.open(newline="", encoding="utf-8") as file:
        assert list(csv.reader(file)) == [
            ["rank", "row", "pool_Row", "caption", "id"],
            ["0", "2", "12", 'a; "b",\nc', "3"],
            ["1", "0", "10", "'=1+1", str(2**62 + 1)],
            ["2", "1", "11", "", "2"],
        ]
    assert read_picks(path, 3).tolist() == [2, 0, 1]
