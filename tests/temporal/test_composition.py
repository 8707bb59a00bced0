"""The forecaster among sktime's and scikit-learn's tools."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler
from sktime.base import load
from sktime.forecasting.model_evaluation import evaluate
from sktime.forecasting.model_selection import ForecastingGridSearchCV, ForecastingRandomizedSearchCV
from sktime.forecasting.naive import NaiveForecaster
from sktime.performance_metrics.forecasting import MeanAbsoluteError
from sktime.performance_metrics.forecasting.probabilistic import PinballLoss
from sktime.split import ExpandingWindowSplitter
from sktime.transformations.adapt import TabularToSeriesAdaptor
from sktime.transformations.boxcox import LogTransformer
from sktime.utils.estimator_checks import check_estimator

from sktime_coherent import TemporalCoherentCombiner as Combiner
from sktime_coherent.evaluation import CalendarSplitter

FH = list(range(1, 7))


def with_naive():
    return Combiner(["arx", ("naive", NaiveForecaster())], levels=[], backtest=2)


def test_sktime_conformance():
    results = check_estimator(Combiner, verbose=False)
    assert len(results) > 100
    assert {name: result for name, result in results.items() if result != "PASSED"} == {}


@pytest.mark.parametrize("panel", [False, True])
def test_a_transformed_target_gives_transformed_quantiles(market, zones, panel):
    y = (zones if panel else market)[0].abs() + 1
    expected = np.exp(Combiner(["arx"]).fit(np.log(y), fh=FH).predict_quantiles())
    assert_allclose((LogTransformer() * Combiner(["arx"])).fit(y, fh=FH).predict_quantiles(), expected)


def test_transformed_regressors_reach_the_model(market):
    y, X = market
    past, future = X[: len(y)], X[len(y) :][:24]
    pipeline = TabularToSeriesAdaptor(StandardScaler()) ** Combiner(["arx"])
    expected = Combiner(["arx"]).fit(y, X=X, fh=FH).predict_quantiles()
    assert_allclose(pipeline.fit(y, X=past, fh=FH).predict_quantiles(X=future), expected)


def test_evaluate_gives_the_same_errors_with_refit_and_update(market):
    y, X = market
    cv = ExpandingWindowSplitter(range(1, 25), initial_window=27 * 24, step_length=24)
    settings = {"X": X[: len(y)], "scoring": [MeanAbsoluteError(), PinballLoss()], "error_score": "raise"}
    refit, update = (evaluate(Combiner(["arx"]), cv, y, strategy=s, **settings) for s in ("refit", "update"))
    assert_allclose(update["test_MeanAbsoluteError"], refit["test_MeanAbsoluteError"])
    assert_allclose(update["test_PinballLoss"], refit["test_PinballLoss"], rtol=0.05)


@pytest.mark.parametrize("strategy", ["refit", "update"])
def test_evaluate_takes_a_panel(zones, strategy):
    cv = CalendarSplitter(FH, n_splits=2)
    scores = evaluate(Combiner(["arx"]), cv, zones[0], strategy=strategy, error_score="raise")
    assert np.isfinite(scores.iloc[:, 0]).all()


@pytest.mark.parametrize("search", [ForecastingGridSearchCV, ForecastingRandomizedSearchCV])
def test_search_reaches_the_experts_parameters(market, search):
    y = market.y * 0 + market.y.index.hour + 1
    model = Combiner([("naive", NaiveForecaster())], levels=[], backtest=1)
    cv = ExpandingWindowSplitter(FH, initial_window=29 * 24, step_length=24)
    more = {"n_iter": 2} if search is ForecastingRandomizedSearchCV else {}
    fitted = search(model, cv, {"naive__sp": [1, 24]}, error_score="raise", backend=None, **more).fit(
        y, fh=FH
    )
    assert fitted.best_params_ == {"naive__sp": 24}
    assert_allclose(fitted.predict(), FH)
    assert model.get_params()["naive__sp"] == 1


def test_clone_and_set_params_by_name():
    model = with_naive()
    other = clone(model).set_params(naive=NaiveForecaster("mean"), naive__sp=24, window=9)
    assert (other.forecasters[1][1].strategy, other.forecasters[1][1].sp, other.window) == ("mean", 24, 9)
    assert model.forecasters[1][1].sp == 1


@pytest.mark.parametrize("make", [Combiner, with_naive])
def test_a_saved_model_predicts_and_updates_alike(zones, make, tmp_path):
    y, X = zones
    last = y.index.get_level_values("time") >= "2023-01-21"
    model = make().fit(y[~last], X=X, fh=FH)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model.zip")
    assert_array_equal(loaded.predict_quantiles(), model.predict_quantiles())
    assert_array_equal(loaded.update(y[last]).predict_quantiles(), model.update(y[last]).predict_quantiles())


def test_the_fitted_state_is_plain_data(market, pickled_modules):
    stored = pickle.dumps(Combiner(window=3).fit(*market, fh=FH))
    assert pickled_modules(stored) == {"sktime_coherent.temporal.forecaster"}
    assert b"pandas" not in stored
