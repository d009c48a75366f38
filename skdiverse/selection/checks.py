"""The contract that every selector keeps, as checks that you can run on your own.

>>> from skdiverse import RandomSelector
>>> check_selector(RandomSelector())

With pytest, parametrise a test over `CHECKS` and call each with the selector.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags

from skdiverse.exceptions import RepeatedRowsWarning
from skdiverse.selection._base import SubsetSelector

Check = Callable[[SubsetSelector], None]

#: Each takes an unfitted selector, and raises AssertionError if it breaks the contract.
CHECKS: list[Check] = []


def check_selector(selector: SubsetSelector) -> None:
    """Run all `CHECKS`. They set ``n_select`` and ``random_state`` on copies of the selector."""
    for check in CHECKS:
        check(selector)


def _check(function: Check) -> Check:
    CHECKS.append(function)
    return function


def _rows(n_rows: int = 120, n_features: int = 6) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(n_rows, n_features))


def _fit(selector: SubsetSelector, n_select: float, X: Any, seed: int = 0, **masks: Any) -> Any:
    selector = clone(selector).set_params(n_select=n_select, random_state=seed)
    y = _rows(X.shape[0], 2) if get_tags(selector).target_tags.required else None
    return selector.fit(X, y, **masks)


def _assert_refused(words: str, *args: Any, **kwargs: Any) -> None:
    with np.testing.assert_raises_regex(ValueError, words):
        _fit(*args, **kwargs)


@_check
def check_results_agree(selector: SubsetSelector) -> None:
    X = _rows()
    fitted = _fit(selector, 30, X)
    assert_array_equal(fitted.indices_, np.unique(fitted.order_))
    assert_array_equal(fitted.indices_, np.flatnonzero(fitted.mask_))
    assert_array_equal(fitted.subset_, X[fitted.indices_])
    assert_array_equal(fitted.select(X), fitted.subset_)
    assert_array_equal(fitted.transform(X), X)


@_check
def check_counts(selector: SubsetSelector) -> None:
    X = _rows(100)
    for n_select, count in [(1, 1), (2, 2), (0.07, 7), (1e-9, 1), (99, 99), (100, 100), (1.0, 100)]:
        order = _fit(selector, n_select, X).order_
        assert_array_equal([len(order), len(set(order))], count, f"n_select={n_select}")
    for n_select in (0, -1, 0.0, 1.5, 101, True, np.nan):
        _assert_refused("n_select", selector, n_select, X)


@_check
def check_masks(selector: SubsetSelector) -> None:
    X, positions = _rows(), np.arange(120)
    include, already, exclude = positions % 20 == 3, positions % 20 == 7, positions % 2 == 0
    order = _fit(selector, 40, X, include=include, already_selected=already, exclude=exclude).order_
    assert_array_equal(len(order), 40)
    assert_array_equal(order[:6], np.flatnonzero(include))
    assert_array_equal((already | exclude)[order], False)
    assert_array_equal(_fit(selector, 6, X, include=include).mask_, include)
    _assert_refused("boolean mask", selector, 40, X, exclude=[1, 2])
    _assert_refused("both", selector, 40, X, include=include, exclude=include)
    _assert_refused("only 60", selector, 61, X, exclude=exclude)
    _assert_refused("TransformedSelector", selector, 5, X, reference=X[:3, :2])


@_check
def check_repeats_come_last(selector: SubsetSelector) -> None:
    X = np.repeat(_rows(15), 8, axis=0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        within_reach = _fit(selector, 13, X, reference=X[:16]).subset_
        n_early = len(caught)
        too_many, all_equal = _fit(selector, 40, X), _fit(selector, 5, np.ones((30, 3)))
    assert_array_equal([len(too_many.indices_), len(all_equal.indices_)], [40, 5])
    if selector._avoids_repeats:
        assert_array_equal(len(np.unique(np.vstack([within_reach, X[:16]]), axis=0)), 15)
        assert_array_equal(len(np.unique(X[too_many.order_[:15]], axis=0)), 15)
        assert_array_equal(n_early, 0)
        assert_array_equal([found.category for found in caught], [RepeatedRowsWarning] * 2)


@_check
def check_position_is_not_favoured(selector: SubsetSelector) -> None:
    """All rows are equally far apart, so only ties decide."""
    picks = [_fit(selector, 6, np.eye(24), seed).order_ for seed in range(40)]
    np.testing.assert_array_less(8, len({order[0] for order in picks}), "first picks")
    np.testing.assert_allclose(np.mean(picks), 11.5, atol=2.5, err_msg="mean position")


@_check
def check_picks_repeat(selector: SubsetSelector) -> None:
    X = _rows(3000, 128).astype(np.float32)
    one, *others = (_fit(clone(selector).set_params(n_jobs=n), 25, X).order_ for n in (1, 2, 3))
    for order in [*others, _fit(selector, 25, np.asfortranarray(X)).order_]:
        assert_array_equal(order, one)


@_check
def check_kinds_of_input(selector: SubsetSelector) -> None:
    """Values this large overflow if they are squared in their own type."""
    values = np.abs(_rows() * 60).clip(1, 255).round()
    expected = _fit(selector, 20, values.astype(np.float32)).order_
    for dtype in (np.float16, np.uint8, ">f4"):
        X = values.astype(dtype)
        X.flags.writeable = False
        fitted = _fit(selector, 20, X)
        assert_array_equal(fitted.order_, expected)
        assert_array_equal(fitted.subset_.dtype, X.dtype)
    for X in (values.astype(np.int64), sparse.csr_array(values), sparse.coo_matrix(values)):
        assert_array_equal(_fit(selector, 20, X).subset_.shape, (20, 6))


@_check
def check_first_bad_row_is_named(selector: SubsetSelector) -> None:
    for value in (np.nan, np.inf, -np.inf):
        X = _rows()
        X[[17, 90], 2] = value
        for kind in (np.float16, np.float64, sparse.csr_array):
            _assert_refused("Row 17 of X", selector, 5, kind(X))
        _assert_refused("Row 17 of reference", selector, 5, _rows(), reference=X)
