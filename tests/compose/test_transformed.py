import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skdiverse import KCenterSelector, RandomSelector, StratifiedSelector
from skdiverse._engine.pools.pool import Pool
from skdiverse.compose import SubsetEstimator, TransformedSelector
from skdiverse.decomposition import StreamingPCA


def in_two_components(n):
    return TransformedSelector(PCA(2), KCenterSelector(n, random_state=0))


def test_picks_in_the_new_space_and_keeps_the_old_rows(data):
    X, reference = data[0], data[0][:20] + 0.1
    selector = in_two_components(15).fit(X, reference=reference)
    pca = PCA(2).fit(X)
    by_hand = KCenterSelector(15).fit(pca.transform(X), reference=pca.transform(reference))
    assert_array_equal(selector.order_, by_hand.order_)
    assert_array_equal(selector.subset_, X[by_hand.indices_])
    assert_array_equal(selector.transform(X), X)


def test_excluded_rows_do_not_shape_the_space(data):
    X, junk = data[0].copy(), np.arange(200) >= 150
    X[junk, 3] *= 1000
    selector = in_two_components(15).fit(X, exclude=junk)
    assert_array_equal(selector.order_, in_two_components(15).fit(X[:150]).order_)


def test_pandas_output_keeps_the_index_of_the_chosen_rows(data):
    X = pd.DataFrame(data[0], index=np.arange(200) * 7, columns=list("abcdef"))
    selector = in_two_components(15).set_output(transform="pandas")
    pd.testing.assert_frame_equal(selector.fit_transform(X), X.iloc[selector.indices_])


def test_serves_within_strata_and_takes_them(data):
    X, strata = data[0], np.arange(200) % 4
    outside = StratifiedSelector(20, within=in_two_components(1), random_state=0)
    inside = TransformedSelector(PCA(2), StratifiedSelector(20))
    for selector in (outside, inside):
        assert np.bincount(selector.fit(X, strata=strata).select(strata)).tolist() == [5] * 4


def test_common_parameters_reach_the_selector():
    selector = in_two_components(15).set_params(n_select=4, random_state=3)
    assert (selector.selector.n_select, selector.random_state) == (4, 3)


def test_texts():
    texts = ["red apple", "red apple", "green apple", "fast car", "fast red car", "blue whale"]
    selector = TransformedSelector(TfidfVectorizer(), KCenterSelector(2))
    assert selector.fit(texts, reference=["red apple"]).select(texts) == ["fast car", "blue whale"]
    assert selector.transform(texts) == texts
    assert selector.fit_transform(texts, reference=["red apple"]) == ["fast car", "blue whale"]
    classifier = make_pipeline(TfidfVectorizer(), LogisticRegression())
    model = SubsetEstimator(selector.set_params(n_select=5), classifier)
    assert model.fit(texts, [0, 0, 0, 1, 1, 1]).mask_.all()


def test_missing_values_need_a_transformer_that_fills_them(data):
    X = data[0].copy()
    X[9, 2] = np.nan
    selector = TransformedSelector(SimpleImputer(), RandomSelector(1.0))
    assert_array_equal(selector.fit(X).transform(X), X)
    with pytest.raises(ValueError, match="Row 9 of X contains NaN"):
        selector.set_params(transformer=StandardScaler()).fit(X)


def test_a_reference_of_the_wrong_width_names_this_class(data):
    X = data[0]
    with pytest.raises(ValueError, match="TransformedSelector"):
        make_pipeline(PCA(2), KCenterSelector(5)).fit(X, kcenterselector__reference=X[:3])
    with pytest.raises(ValueError, match="TransformedSelector"):
        in_two_components(5).fit(X, reference=X[:3, :2])


def test_a_transformer_may_not_drop_rows(data):
    selector = TransformedSelector(FunctionTransformer(lambda X: X[:50]), RandomSelector(5))
    with pytest.raises(ValueError, match="200 rows into 50"):
        selector.fit(data[0])


def test_a_pool_is_never_read_whole(watched):
    pool, source, X = watched
    selector = TransformedSelector(StreamingPCA(4), KCenterSelector(10, random_state=0))
    selector.fit(pool, exclude=np.arange(len(X)) < 5, reference=X[:2])
    assert_array_equal(selector.subset_, X[selector.indices_])
    assert isinstance(selector.transform(pool), Pool) and source.largest_read < len(X) / 2


def test_rows_of_unequal_length():
    texts = [["a", "b"], ["c"], ["a", "c", "d"]]
    selector = TransformedSelector(TfidfVectorizer(analyzer=list), KCenterSelector(2))
    assert selector.fit_transform(texts, reference=[["c"]]) == [texts[0], texts[2]]
    assert selector.subset_.tolist() == [texts[0], texts[2]]


def sums(rows):
    return np.array([[np.nansum(row.data if sparse.issparse(row) else row)] for row in rows])


@pytest.mark.parametrize("kind", [list, pd.Series, sparse.csr_matrix])
def test_raw_rows_that_print_alike_are_distinct_stimuli(kind):
    signals = np.full((12, 2000), np.nan)
    signals[:, 1000] = np.arange(12) // 2 + 1
    X = kind(signals if kind is sparse.csr_matrix else list(signals))
    selector = TransformedSelector(FunctionTransformer(sums), KCenterSelector(0.5))
    model = SubsetEstimator(selector, DummyRegressor()).fit(X, np.arange(12.0))
    assert (len(model.selector_.mask_), len(model.indices_)) == (6, 6)


def test_y_must_line_up(data):
    with pytest.raises(ValueError, match="inconsistent numbers"):
        in_two_components(5).fit(data[0], np.ones(3))
