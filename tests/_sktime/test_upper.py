"""Ensembles of upper models, and draws from their reconciliation."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import Ridge
from sktime.forecasting.compose import make_reduction
from sktime.forecasting.naive import NaiveForecaster

from sktime_coherent._core.upper.base_forecast import BaseForecast
from sktime_coherent._core.upper.draws import draw_branches, reconcile_calibrated
from sktime_coherent._core.upper.protocol import UpperData
from sktime_coherent._sktime import chronos
from sktime_coherent._sktime.upper import BySeries, upper_model

SUMMING = np.vstack([np.ones(3), np.eye(3)])


def forecast(specs, horizon=5):
    history, calendar = np.random.default_rng(0).poisson(50, (2, 60)) * 1.0, pd.date_range("2024", periods=65)
    dates, model = calendar.to_numpy(), upper_model(specs, calendar[:60])
    past, ahead = (UpperData(history, np.zeros((1, t, 0)), [], dates[:t], 7) for t in (60, 60 + horizon))
    return model.forecast(model.fit(past, horizon, 1), ahead)


def test_an_ensemble_keeps_the_calibrated_spread_and_adds_the_disagreement():
    auto, naive, both = (forecast(s) for s in (["auto"], [NaiveForecaster()], [NaiveForecaster(), "auto"]))
    assert_allclose(both.mean, (auto.mean + naive.mean) / 2)
    assert_allclose(both.sd**2, auto.sd**2 + (auto.mean - naive.mean) ** 2 / 4)
    assert both.tail == auto.tail


def test_an_ensemble_without_a_calibrated_member_averages_the_spreads():
    ets, naive, both = (forecast(s) for s in (["ets"], [NaiveForecaster()], ["ets", NaiveForecaster()]))
    assert_allclose(both.sd, (ets.sd + naive.sd) / 2)
    assert both.tail is None


def test_calibrated_reconciliation_is_the_sandwich_formula():
    rng = np.random.default_rng(0)
    mean, sd, residuals = rng.uniform(5, 9, (4, 1)), rng.uniform(1, 3, (4, 1)), rng.normal(size=(4, 9))
    unit = residuals / np.linalg.norm(residuals, axis=1, keepdims=True)
    errors = unit @ unit.T * (sd @ sd.T)
    inverse = np.linalg.inv(0.2 * errors + 0.8 * np.diag(sd[:, 0] ** 2))
    weights = np.linalg.solve(SUMMING.T @ inverse @ SUMMING, SUMMING.T @ inverse)
    low, factor = reconcile_calibrated(SUMMING, mean, sd, residuals)
    assert_allclose(low.T, weights @ mean, rtol=1e-5)
    assert_allclose(factor[0] @ factor[0].T, weights @ errors @ weights.T, atol=1e-4)


def test_draws_of_coherent_forecasts_are_student_with_the_backtests_spread_at_every_level():
    rng = np.random.default_rng(0)
    errors = SUMMING @ ((rng.normal(size=(3, 500)) + rng.normal(size=500)) * [[1], [2], [0]])
    mean, sd = SUMMING @ [[10], [20], [30]], np.sqrt((errors**2).mean(axis=1, keepdims=True))
    draws = draw_branches(BaseForecast(mean, sd, errors, np.eye(1), 0.2), SUMMING, np.array([1]), 100_000, 0)
    assert (draws[2] == 30).all()
    alpha = [0.005, 0.25, 0.975]
    quantiles = np.quantile((SUMMING @ draws[:, 0] - mean)[:3] / sd[:3], alpha, axis=1).T
    assert_allclose(quantiles, np.tile(stats.t(5).ppf(alpha) * np.sqrt(3 / 5), (3, 1)), rtol=0.04)


@pytest.mark.parametrize(("rows_of_X", "sizes"), [(1, [2]), (3, [1, 1])])
def test_chronos_gets_one_task_for_series_that_share_their_regressors(monkeypatch, rows_of_X, sizes):
    torch, seen = pytest.importorskip("torch"), []

    def predict(tasks, prediction_length):
        """The last value plus the future regressor, with a standard normal error."""
        seen.extend(tasks)
        offsets = stats.norm.ppf([[0.1], [0.5], [0.9]])
        return [
            torch.tensor(t["target"][:, -1, None, None] + t["future_covariates"]["0"] + offsets)
            for t in tasks
        ]

    pipeline = SimpleNamespace(predict=predict, quantiles=[0.1, 0.5, 0.9], model_context_length=99)
    monkeypatch.setattr(chronos, "load_pipeline", lambda forecaster: pipeline)
    y = np.vstack([np.arange(30.0), np.full(30, 7.0), 2 * np.arange(30.0)])
    X = np.tile(np.arange(32.0)[:, None], (rows_of_X, 1, 1))
    result = chronos.forecast_chronos(SimpleNamespace(config={"context_length": 20}), y, X)
    assert [task["target"].shape for task in seen] == [(size, 20) for size in sizes]
    assert_allclose(seen[0]["past_covariates"]["0"], np.arange(10, 30))
    assert_allclose(result.mean, [[59, 60], [7, 7], [88, 89]])
    assert_allclose(result.sd, [[1, 1], [0, 0], [1, 1]], rtol=1e-4)


def test_sktimes_chronos_is_recognised():
    pytest.importorskip("chronos")
    from sktime.forecasting.chronos2 import Chronos2Forecaster

    assert chronos.is_chronos(Chronos2Forecaster()) and not chronos.is_chronos(NaiveForecaster())


def test_a_global_forecaster_that_format_1_fitted_series_by_series_still_works():
    history, calendar = np.random.default_rng(0).poisson(50, (2, 60)) * 1.0, pd.date_range("2024", periods=60)
    past, ahead = (UpperData(history, np.zeros((1, t, 0)), [], None, 1) for t in (60, 62))
    own = make_reduction(Ridge(), window_length=3, pooling="global")
    old, new = BySeries(own, calendar), upper_model(own, calendar)
    state = old.fit(past, 2, 1)
    assert_allclose(new.forecast(new.update([state], past), ahead).mean, old.forecast(state, ahead).mean)
