"""Pipelines, backtests, searches and saving."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from pandas.testing import assert_frame_equal
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sktime.base import load
from sktime.forecasting.model_evaluation import evaluate
from sktime.forecasting.model_selection import ForecastingGridSearchCV, ForecastingRandomizedSearchCV
from sktime.transformations.exponent import ExponentTransformer
from sktime.transformations.subset import ColumnSelect

from sktime_coherent import CensoredDemandImputer, ICGPSNewsvendor
from sktime_coherent.evaluation import CalendarSplitter, NewsvendorCost

CV = CalendarSplitter(fh=3, n_splits=2)


def test_a_target_transformer_gives_the_right_quantiles(data, flags):
    pipeline = (ExponentTransformer(0.5, offset=0) * ICGPSNewsvendor()).fit(data.y, X=flags, fh=[1, 2])
    inner = ICGPSNewsvendor().fit(data.y**0.5, X=flags, fh=[1, 2])
    np.testing.assert_allclose(pipeline.predict_quantiles(), inner.predict_quantiles() ** 2)
    np.testing.assert_allclose(pipeline.predict(), inner.predict() ** 2)


def test_a_transformer_of_x(data, flags):
    pipeline = (ColumnSelect(["stockout"]) ** ICGPSNewsvendor()).fit(data.y, X=data.X, fh=range(1, 8))
    expected = ICGPSNewsvendor().fit(data.y, X=flags, fh=range(1, 8)).predict_quantiles()
    assert_frame_equal(pipeline.predict_quantiles(X=data.X_future.assign(stockout=True)), expected)


@pytest.mark.parametrize("strategy", ["refit", "update"])
def test_evaluate(data, flags, strategy):
    options = {"scoring": NewsvendorCost(), "strategy": strategy, "error_score": "raise"}
    result = evaluate(ICGPSNewsvendor(), CV, data.y, flags, **options)
    for (train, test), score in zip(CV.split_series(data.y), result["test_NewsvendorCost"], strict=True):
        left = ICGPSNewsvendor().fit(train, X=flags, fh=[1, 2, 3]).predict() - test
        assert score == pytest.approx(np.where(left > 0, left, -9 * left).mean())


@pytest.mark.parametrize("search", [ForecastingGridSearchCV, ForecastingRandomizedSearchCV])
def test_searches_find_the_true_costs_through_a_pipeline(data, search):
    pipeline, grid = (
        CensoredDemandImputer() * ICGPSNewsvendor(stockout=None),
        {"forecaster__underage_cost": [0.1, 9]},
    )
    options = {"scoring": NewsvendorCost(9, 1), "error_score": "raise", "backend": None}
    options |= {"n_iter": 2} if search is ForecastingRandomizedSearchCV else {}
    assert search(pipeline, CV, grid, **options).fit(data.y, X=data.X).best_params_ == {
        "forecaster__underage_cost": 9
    }
    best = search(ICGPSNewsvendor(), CV, {"underage_cost": [0.1, 9]}, **options).fit(data.y, X=data.X)
    assert best.predict(fh=[1, 2, 3], X=data.X_future).shape == (18, 1)


def test_sklearns_clone_and_grid_search(data):
    costs = pd.Series({"a": 3.0})
    assert sklearn.clone(ICGPSNewsvendor(costs)).set_params(policy="path").underage_cost.equals(costs)
    table = data.y.join(data.X).loc["store_1", "item_1"]

    def score(model, y, X):
        return -NewsvendorCost()(y, model.predict(fh=y.index, X=X))

    search = GridSearchCV(
        ICGPSNewsvendor(),
        {"underage_cost": [0.1, 9]},
        scoring=score,
        cv=TimeSeriesSplit(2),
        error_score="raise",
    )
    assert search.fit(table[["sales"]], table.drop(columns="sales")).best_params_ == {"underage_cost": 9}


def test_sklearns_grid_search_over_the_imputer(data):
    table = data.y.join(data.X).join(data.demand).loc["store_1", "item_1"]

    def score(imputer, y, X):
        return -((imputer.transform(y, X)["sales"] - table["demand"]) ** 2).mean()

    search = GridSearchCV(
        CensoredDemandImputer(),
        {"method": ["draw", "mean"]},
        scoring=score,
        cv=TimeSeriesSplit(2),
        error_score="raise",
    )
    assert search.fit(table[["sales"]], table[["stockout"]]).best_params_ == {"method": "mean"}


class PlainUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        assert module.split(".")[0] in ("numpy", "builtins") or name in (
            "ICGPSNewsvendor",
            "CensoredDemandImputer",
        )
        return super().find_class(module, name)


def test_saved_estimators_are_plain_data_and_go_on_learning(data, tmp_path):
    past = data.y.index.get_level_values("date") < "2024-03-05"
    for estimator in (ICGPSNewsvendor(), CensoredDemandImputer()):
        estimator.fit(data.y[past], data.X[past]).save(tmp_path / type(estimator).__name__).close()
        copies = (
            load(tmp_path / f"{type(estimator).__name__}.zip"),
            PlainUnpickler(io.BytesIO(pickle.dumps(estimator))).load(),
        )
        results = [
            model.transform(data.y)
            if hasattr(model, "transform")
            else model.predict_samples(1, data.X_future)
            for model in (model.update(data.y[~past], data.X[~past]) for model in (estimator, *copies))
        ]
        assert_frame_equal(results[1], results[0])
        assert_frame_equal(results[2], results[0])
