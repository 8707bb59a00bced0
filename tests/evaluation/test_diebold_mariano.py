import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

from sktime_coherent.evaluation import diebold_mariano

FIRST, SECOND = np.random.default_rng(0).normal(size=(2, 60, 4)) * [[[1]], [[1.2]]]


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
def test_without_lags_it_is_the_paired_t_test(alternative):
    expected = stats.ttest_rel(FIRST[:, 0] ** 2, SECOND[:, 0] ** 2, alternative=alternative)
    result = diebold_mariano(FIRST[:, 0], SECOND[:, 0], loss="squared", alternative=alternative, lags=0)
    assert_allclose(result, (expected.statistic, expected.pvalue))


def test_with_lags_it_uses_newey_wests_variance():
    difference = np.abs(FIRST).mean(axis=1) - np.abs(SECOND).mean(axis=1)
    expected = sm.OLS(difference, np.ones(60)).fit(cov_type="HAC", cov_kwds={"maxlags": 4}).tvalues[0]
    assert_allclose(
        diebold_mariano(FIRST, SECOND, horizon=5).statistic, expected * np.sqrt((51 + 20 / 60) / 60)
    )


def test_frames_are_matched_by_label_and_gaps_are_left_out():
    first, second = pd.DataFrame(FIRST), pd.DataFrame(SECOND)
    first.iloc[0, 0] = np.nan
    result = diebold_mariano(first.sample(frac=1, random_state=0), second.iloc[::-1, ::-1])
    assert_allclose(result, diebold_mariano(FIRST[1:], SECOND[1:]))


def test_identical_forecasts_do_not_differ():
    assert diebold_mariano(FIRST, FIRST) == (0, 1)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (FIRST, SECOND[1:], "one shape"),
        ([1], [2], "more than 1 rows"),
        ([1, np.inf], [1, 2], "finite"),
        (pd.Series([1, 2]), pd.Series([1, 2], [1, 2]), "lacks the label 0"),
    ],
)
def test_bad_errors_are_refused(first, second, message):
    with pytest.raises(ValueError, match=message):
        diebold_mariano(first, second)
