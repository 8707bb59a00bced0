"""The metric and the splitter inside sktime's evaluate and grid search."""

import numpy as np
import pandas as pd
import pytest
from sktime.forecasting.model_evaluation import evaluate
from sktime.forecasting.model_selection import ForecastingGridSearchCV
from sktime.forecasting.naive import NaiveForecaster

from sktime_coherent import E2ETDForecaster
from sktime_coherent.evaluation import CalendarSplitter, WeightedScaledPinballLoss

DATES = pd.date_range("2024-01-01", periods=60)
INDEX = pd.MultiIndex.from_product([["a", "b"], ["x", "y"], DATES], names=["shop", "item", "date"])
Y = pd.DataFrame({"sales": np.random.default_rng(0).poisson(9, 240).astype(float)}, INDEX).iloc[20:]
CV = CalendarSplitter(fh=4, n_splits=2)
SCORE = "test_WeightedScaledPinballLoss"


def by_hand(forecaster, metric, cutoff):
    dates = Y.index.get_level_values("date")
    train, test = Y[dates <= DATES[cutoff]], Y[dates.isin(DATES[cutoff + 1 : cutoff + 5])]
    quantiles = forecaster.clone().fit(train, fh=[1, 2, 3, 4]).predict_quantiles(alpha=metric.alpha)
    return metric(test, quantiles, y_train=train)


@pytest.mark.parametrize("strategy", ["refit", "update"])
def test_evaluate_with_a_stock_forecaster(strategy):
    forecaster, metric = NaiveForecaster("mean"), WeightedScaledPinballLoss()
    result = evaluate(forecaster, CV, Y, strategy=strategy, scoring=metric, error_score="raise")
    expected = [by_hand(forecaster, metric, cutoff) for cutoff in (51, 55)]
    # An updated NaiveForecaster is close to a refitted one, but not equal to it.
    np.testing.assert_allclose(result[SCORE], expected, rtol=1e-9 if strategy == "refit" else 0.03)


def test_grid_search_with_a_stock_forecaster():
    search = ForecastingGridSearchCV(
        NaiveForecaster(),
        CV,
        {"strategy": ["last", "mean"]},
        scoring=WeightedScaledPinballLoss(),
        error_score="raise",
        backend=None,
    )
    assert search.fit(Y, X=Y * 0).best_params_ == {"strategy": "mean"}


def e2etd(**params):
    return E2ETDForecaster(hierarchy="shop * item", n_samples=200, random_state=0, **params)


@pytest.mark.parametrize("return_totals", [False, True])
@pytest.mark.parametrize("strategy", ["refit", "update"])
def test_evaluate_with_e2etd_and_a_shared_calendar(strategy, return_totals):
    forecaster, metric = e2etd(return_totals=return_totals), WeightedScaledPinballLoss()
    X = pd.DataFrame({"payday": (DATES.day == 25).astype(float)}, DATES)
    options = {"strategy": strategy, "scoring": metric, "error_score": "raise", "return_data": True}
    result = evaluate(forecaster, CV, Y, X, cv_X=CV.for_regressors(Y), **options)
    assert result[SCORE].between(0.05, 0.5).all()
    last = result.iloc[-1]
    assert last["y_pred_quantiles"].index.unique("date").equals(DATES[56:])
    levels = metric.by_level(last["y_test"], last["y_pred_quantiles"], last["y_train"])
    assert len(levels) == (4 if return_totals else 1)


@pytest.mark.parametrize("return_totals", [False, True])
def test_grid_search_with_e2etd(return_totals):
    forecaster, metric = e2etd(return_totals=return_totals), WeightedScaledPinballLoss()
    options = {"scoring": metric, "error_score": "raise", "backend": None}
    search = ForecastingGridSearchCV(forecaster, CV, {"n_samples": [1, 200]}, **options).fit(Y)
    assert search.best_params_ == {"n_samples": 200}
    assert search.best_score_ == pytest.approx(np.mean([by_hand(forecaster, metric, c) for c in (51, 55)]))
