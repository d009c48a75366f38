import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdiverse import KCenterSelector, RandomSelector
from skdiverse.compose import Resampler, SubsetEstimator, TransformedSelector


def expected_failures(estimator):
    if isinstance(estimator, TransformedSelector) and estimator.n_select != 1.0:
        checks = ("check_transformer_general", "check_transformer_data_not_an_array")
        return dict.fromkeys(checks, "fit_transform drops rows, and transform does not")
    return {}


@pytest.mark.filterwarnings("ignore::skdiverse.exceptions.DroppedRowsWarning")
@parametrize_with_checks(
    [
        SubsetEstimator(KCenterSelector(1.0, random_state=0), Ridge()),
        SubsetEstimator(RandomSelector(1.0, random_state=0), LogisticRegression()),
        SubsetEstimator(RandomSelector(1.0, random_state=0), StandardScaler()),
        TransformedSelector(PCA(1), KCenterSelector(0.5, random_state=0)),
        TransformedSelector(MaxAbsScaler(), RandomSelector(1.0)),
        Resampler(KCenterSelector(random_state=0)),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
