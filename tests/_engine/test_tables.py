import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skdiverse._engine.formats.tables import as_numbers, find_column, read_table

CAPTIONS = st.text('ab é,"\n', min_size=1).map(lambda text: f"a{text}b")


@given(st.lists(CAPTIONS, min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_captions_come_back_as_written(tmp_path_factory, captions, separator):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("row", "caption"), *enumerate(captions)])
    assert read_table(path) == {"row": [str(i) for i in range(len(captions))], "caption": captions}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("4\n5\n", {"0": ["4", "5"]}),
        ("My picks\n\nrow\n4\n5\n", {"row": ["4", "5"]}),
        ("path\na cat.jpg\na dog.jpg\n", {"path": ["a cat.jpg", "a dog.jpg"]}),
        ("path\nimage 1\nimage 2\n", {"path": ["image 1", "image 2"]}),
        ("path,note\na.jpg\nb.jpg,dark\n", {"path": ["a.jpg", "b.jpg"], "note": ["", "dark"]}),
        ("Study, 2024\nrank;row\n0;4\n", {"rank": ["0"], "row": ["4"]}),
        ("path,note\na;b.jpg,x\nc;d.jpg,y\n", {"path": ["a;b.jpg", "c;d.jpg"], "note": ["x", "y"]}),
        ("path,tags\na.jpg,x|y\nb.jpg,y|z\n", {"path": ["a.jpg", "b.jpg"], "tags": ["x|y", "y|z"]}),
    ],
)
def test_layouts(tmp_path, content, expected):
    (tmp_path / "table.csv").write_text(content)
    assert read_table(tmp_path / "table.csv") == expected


def test_names_and_numbers():
    assert find_column(["Rank", " Image ID"], "image_id") == " Image ID"
    assert find_column(["rank"], "row") is None
    np.testing.assert_array_equal(as_numbers(["0,5", "", "2"], "a.csv", "x"), [0.5, np.nan, 2])
    with pytest.raises(ValueError, match=r"Row 1 of column 'x' in a\.csv is 'two'"):
        as_numbers(["1", "two"], "a.csv", "x")
