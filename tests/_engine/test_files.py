import csv

import pytest

from skdiverse._engine.extras import require
from skdiverse._engine.files import replacing, write_csv


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "picks.csv").write_text("old", "utf-8")
    with pytest.raises(ValueError, match="shorter"):
        write_csv(path, {"a": [1, 2], "b": [1]})
    assert [file.read_text("utf-8") for file in tmp_path.iterdir()] == ["old"]


def test_a_new_folder_replaces_only_an_empty_one(tmp_path):
    def fill():
        with replacing(tmp_path / "chosen") as draft:
            draft.mkdir()
            (draft / "new").touch()

    (tmp_path / "chosen").mkdir()
    fill()
    with pytest.raises(OSError, match="chosen"):
        fill()
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "chosen", tmp_path / "chosen/new"]


def test_an_unwritable_path_is_named(tmp_path):
    with (
        pytest.raises(OSError, match=r"Cannot write .*picks\.csv: No such"),
        replacing(tmp_path / "missing" / "picks.csv") as draft,
    ):
        draft.write_text("new", "utf-8")


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    write_csv(path := tmp_path / "out.csv", {"=head": ["=1+1", " @x", "a,\nb", -3]})
    with path.open(newline="", encoding="utf-8") as file:
        assert [cell for (cell,) in csv.reader(file)] == ["'=head", "'=1+1", "' @x", "a,\nb", "-3"]


def test_a_missing_extra_is_named():
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        require("no_such_module", extra="plot")
