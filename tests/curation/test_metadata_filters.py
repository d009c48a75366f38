import numpy as np
import pandas as pd
import pytest

from skdiverse.curation import filter_metadata, metadata_filters
from tests.curation.pools import write_pool


def test_each_step_counts_what_it_removed_from_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(metadata_filters, "_METADATA_ROWS", 3)
    X = np.eye(8)
    X[5], X[6] = X[0], 3 * X[4] + 1e-3  # of a small image, and of a good one
    metadata = {
        "WIDTH": [399, 400, 900, None, 400, 400, 400, 400],
        "HEIGHT": [900, 399, 900, 900, 400, 400, 400, 400],
        "NSFW": ["NSFW", "UNLIKELY", "UNSURE", *["UNLIKELY"] * 5],
    }
    result = filter_metadata(write_pool(tmp_path, X, metadata))
    assert list(result.removed.values()) == [3, 1, 1]
    assert list(result.exclude[[0, 1, 2, 3, 5, 7]]) == [True] * 4 + [False] * 2
    assert result.exclude[4] != result.exclude[6]
    assert str(result).splitlines()[-1].split() == ["Duplicates", "1", "3"]


@pytest.mark.parametrize(
    "flags",
    [
        pd.array([False, True, None], "boolean"),
        [0, 1, None],
        [0.49, 0.5, np.nan],
        ["False", "True", None],
        [" no", "YES", ""],
        pd.Categorical(["UNLIKELY", "NSFW", None]),
    ],
)
def test_flags_in_any_spelling(tmp_path, flags):
    pool = write_pool(tmp_path, np.eye(3), {"Adult": flags})
    assert list(filter_metadata(pool, min_side=None, nsfw="adult").exclude) == [False, True, True]


def test_the_size_before_downscaling_counts(tmp_path):
    sizes = {"width": 256, "height": 256, "original_width": [800, 300], "original_height": 800}
    assert list(filter_metadata(write_pool(tmp_path, np.eye(2), sizes)).exclude) == [False, True]


def test_a_point_that_marks_thousands_is_not_read_as_a_small_image(tmp_path):
    with pytest.raises(ValueError, match="thousands"):
        filter_metadata(write_pool(tmp_path, np.eye(2), {"width": [1.2, 800], "height": 800}))


def test_a_missing_or_strange_column_is_never_passed_over(tmp_path):
    pool = write_pool(tmp_path, np.eye(2), {"rating": ["safe", "PG-13"]})
    assert filter_metadata(pool, min_side=None).removed["Flagged NSFW"] is None
    with pytest.raises(ValueError, match="width and height"):
        filter_metadata(pool)
    with pytest.raises(ValueError, match="no column 'flag'"):
        filter_metadata(pool, min_side=None, nsfw="flag")
    with pytest.raises(ValueError, match="PG-13"):
        filter_metadata(pool, min_side=None, nsfw="rating")


@pytest.mark.parametrize(("name", "value"), [("nsfw", False), ("nsfw", True), ("min_side", -400)])
def test_a_wrong_option_is_named(tmp_path, name, value):
    pool = write_pool(tmp_path, np.eye(2), {"width": [9, 9], "height": 9, "nsfw": False})
    with pytest.raises(ValueError, match=name):
        filter_metadata(pool, **{name: value})
