import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skdiverse._engine.formats.cells import typed
from skdiverse._engine.formats.tables import find_column, read_table

CAPTIONS = st.text('ab é,"\n', min_size=1).map(lambda text: f"a{text}b")
SEPARATORS = st.sampled_from(",;\t|")


@given(st.lists(CAPTIONS, min_size=1, max_size=5), SEPARATORS)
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
        ("word\n10\nword\nzoo\n", {"word": ["10", "word", "zoo"]}),
        ("row\n4\nrow\n5\n", {"row": ["4", "5"]}),
        ("path\nimage 1\nimage 2\n", {"path": ["image 1", "image 2"]}),
        ("path,note\na.jpg\nb.jpg,dark\n", {"path": ["a.jpg", "b.jpg"], "note": ["", "dark"]}),
        ("Study, 2024\nrank;row\n0;4\n", {"rank": ["0"], "row": ["4"]}),
        ("path,note\na;b.jpg,x\nc;d.jpg,y\n", {"path": ["a;b.jpg", "c;d.jpg"], "note": ["x", "y"]}),
        ("path,tags\na.jpg,x|y\nb.jpg,y|z\n", {"path": ["a.jpg", "b.jpg"], "tags": ["x|y", "y|z"]}),
    ],
)
def test_layouts(tmp_path, content, expected):
    (tmp_path / "table.csv").write_text(content, "utf-8")
    assert read_table(tmp_path / "table.csv") == expected


@pytest.mark.parametrize("n_lines", [1, 100])
def test_a_cell_past_the_parsers_limit(tmp_path, n_lines):
    (path := tmp_path / "a.csv").write_text(
        "a,b\n" + "x,1\n" * n_lines + "x" * 2**18 + ",1", "utf-8"
    )
    with pytest.raises(ValueError, match=r"a\.csv.*(too long|limit)"):
        read_table(path)


def test_names_and_numbers():
    assert find_column(["Rank", " Image ID"], "image_id") == " Image ID"
    assert find_column(["rank"], "row") is None
    columns = typed({"x": ["0,5", "", "2"], "word": ["1", "two", ""]}, "a.csv")
    np.testing.assert_array_equal(columns["x"], [0.5, np.nan, 2])
    assert columns["word"].tolist() == ["1", "two", None]


@pytest.mark.parametrize("columns", [{"x": ["1,234", "2"]}, {"x": ["0,5"], "width": ["1.500"]}])
def test_a_mark_that_may_be_for_thousands(columns):
    with pytest.raises(ValueError, match=r"In a\.csv, the comma of .* may mark"):
        typed(columns, "a.csv")
