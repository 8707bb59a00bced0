"""The built-in ETS against statsmodels and against simulated truth."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.tsa.exponential_smoothing.ets import ETSModel

from sktime_coherent._core.upper.ets.filter import least_squares
from sktime_coherent._core.upper.ets.model import EtsParameters, fit_ets, forecast_ets

# The period, and alpha, beta, gamma and phi.
FORMS = {
    "level": (1, (0.3, 0, 0, 0)),
    "trend": (1, (0.5, 0.25, 0, 0.92)),
    "season": (7, (0.15, 0, 0.1, 0)),
    "both": (4, (0.5, 0.25, 0.2, 0.92)),
}


def simulate(form, n, length, seed=0):
    period, (alpha, beta, gamma, phi) = FORMS[form]
    rng = np.random.default_rng(seed)
    level, trend = np.full(n, 100.0), np.zeros(n)
    season = rng.normal(0, 4, (period, n)) * (period > 1)
    y = np.empty((n, length))
    for t, error in enumerate(rng.normal(size=(length, n))):
        y[:, t] = level + phi * trend + season[t % period] + error
        level, trend = level + phi * trend + alpha * error, phi * trend + beta * error
        season[t % period] += gamma * error
    return y


def true_parameters(form, n=1):
    period, smoothing = FORMS[form]
    rows = np.tile(np.array(smoothing, float), (n, 1))
    return EtsParameters(rows[:, 3] > 0, np.full(n, period), rows, np.zeros((n, 0), bool), np.ones(n))


def reference_model(y, form, **options):
    period, smoothing = FORMS[form]
    return ETSModel(
        pd.Series(y),
        trend="add" if smoothing[3] else None,
        damped_trend=smoothing[3] > 0,
        seasonal="add" if period > 1 else None,
        seasonal_periods=period,
        **options,
    )


def fit_and_forecast(y, X=None, period=7, horizon=5):
    past, future = (None, None) if X is None else np.split(X, [y.shape[1]], axis=1)
    return forecast_ets(fit_ets(y, past, period), y, past, future, horizon)


def with_regressors(n=6, length=200, horizon=5):
    """Series with a price effect of -3 and an event effect of 8, and regressors without effect."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n, length + horizon, 8))
    X[:, :, 1] = np.arange(length + horizon) % 25 == 2
    X[:, :, 2], X[:, :, 3], X[:, :, 4] = 0, 0.1, 2 * X[:, :, 0] + 1
    return simulate("season", n, length) - 3 * X[:, :length, 0] + 8 * X[:, :length, 1], X


@pytest.mark.parametrize("form", FORMS)
def test_errors_forecasts_and_variances_match_statsmodels(form):
    y, parameters = simulate(form, 1, 120), true_parameters(form)
    period, smoothing = FORMS[form]
    state = least_squares(
        y,
        np.zeros((1, 120, 0)),
        np.zeros((1, 0)),
        parameters.smoothing,
        parameters.period,
        np.ones(1, int),
        False,
    )[0][0]
    known = {"initial_level": state[0], "initial_trend": state[1], "initial_seasonal": state[2:]}
    if not smoothing[3]:
        del known["initial_trend"]
    if period == 1:
        del known["initial_seasonal"]
    model = reference_model(y[0], form, initialization_method="known", **known)
    reference = model.smooth([value for value in smoothing if value])
    prediction = reference.get_prediction(120, 134)

    forecast = forecast_ets(parameters, y, None, None, 15)

    assert_allclose(forecast.residuals[0], reference.resid, atol=1e-3)
    assert_allclose(forecast.mean[0], prediction.predicted_mean, atol=1e-4)
    size = {"level": 2, "trend": 5, "season": 9, "both": 9}[form]
    assert_allclose(forecast.sd[0] ** 2, prediction.forecast_variance * 120 / (120 - size), rtol=1e-5)


@pytest.mark.parametrize("form", FORMS)
def test_likelihood_is_near_the_optimum_of_statsmodels(form):
    y = simulate(form, 3, 300)
    residuals = fit_and_forecast(y, period=FORMS[form][0]).residuals
    for series, errors in zip(y, residuals, strict=True):
        log_likelihood = -150 * (np.log(2 * np.pi * np.mean(errors**2)) + 1)
        assert log_likelihood > reference_model(series, form).fit(disp=False).llf - 1


@pytest.mark.parametrize("form", FORMS)
def test_form_and_smoothing_are_recovered(form):
    period, smoothing = FORMS[form]
    parameters = fit_ets(simulate(form, 40, 600), None, max(period, 4))
    assert np.mean((parameters.period == period) & (parameters.trend == (smoothing[3] > 0))) >= 0.8
    assert_allclose(np.median(parameters.smoothing, axis=0), smoothing, atol=0.04)


@pytest.mark.parametrize("period", [12, 24, 52])
def test_long_seasons_are_continued(period):
    rng = np.random.default_rng(0)
    truth = 50 + np.tile(rng.normal(0, 10, (5, period)), 5)
    y = truth[:, :-period] + rng.normal(size=(5, 4 * period))
    forecast = fit_and_forecast(y, period=period, horizon=period)
    assert np.abs(forecast.mean - truth[:, -period:]).mean() < 0.7


def test_coefficients_are_recovered():
    y, X = with_regressors()
    past, future = X[:, :200], X[:, 200:]
    parameters = fit_ets(y, past, 7)
    base = forecast_ets(parameters, y, past, future, 5).mean
    for column, effect, tolerance in [(0, -3, 0.25), (1, 8, 1.2)]:
        changed = forecast_ets(parameters, y, past, future + np.eye(8)[column], 5).mean
        assert_allclose(changed - base, effect, atol=tolerance)


def test_only_regressors_that_pay_are_used():
    y, X = with_regressors(n=20)
    used = fit_ets(y, X[:, :200], 7).regressors
    assert used[:, :2].all()
    assert not used[:, 2:5].any()
    assert used[:, 5:].mean() < 0.25


def test_more_regressors_than_values_do_not_overfit():
    rng = np.random.default_rng(0)
    forecast = fit_and_forecast(rng.normal(size=(100, 20)), rng.normal(size=(100, 25, 40)))
    assert np.sqrt(np.mean(forecast.mean**2)) < 0.7
    assert 0.8 < np.median(forecast.sd) < 1.2


def test_shared_regressors_equal_repeated_ones():
    y, X = with_regressors()
    y[0, :30] = np.nan
    shared, repeated = fit_and_forecast(y, X[:1]), fit_and_forecast(y, X[[0] * 6])
    assert_array_equal(shared.mean, repeated.mean)


def test_a_series_does_not_depend_on_its_batch():
    y, X = with_regressors()
    y[0, :190] = np.nan
    together = fit_and_forecast(y, X)
    for i in range(len(y)):
        alone = fit_and_forecast(y[[i]], X[[i]])
        assert_array_equal(alone.mean[0], together.mean[i])
        assert_array_equal(alone.sd[0], together.sd[i])


@pytest.mark.parametrize("unit", [1e6, 1e-3])
def test_forecasts_scale_with_y_and_ignore_the_unit_of_x(unit):
    y, X = with_regressors()
    y[0], y[1], y[2, :196] = np.arange(200) % 7, np.arange(200), np.nan
    base, scaled = fit_and_forecast(y, X), fit_and_forecast(y * unit, X / unit)
    assert_allclose(scaled.mean / unit, base.mean, rtol=1e-7, atol=1e-7)
    assert_allclose(scaled.sd / unit, base.sd, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("form", FORMS)
def test_intervals_are_calibrated_despite_gaps(form):
    y = simulate(form, 300, 210)
    past = np.where(np.random.default_rng(1).random((300, 200)) < 0.05, np.nan, y[:, :200])
    forecast = fit_and_forecast(past, period=FORMS[form][0], horizon=10)
    assert_array_equal(np.isnan(forecast.residuals), np.isnan(past))
    assert np.mean(np.abs(y[:, 200:] - forecast.mean) < 1.645 * forecast.sd) == pytest.approx(0.9, abs=0.04)


def test_step_correlation_matches_simulated_errors():
    y = simulate("both", 4000, 70)
    forecast = forecast_ets(true_parameters("both", 4000), y[:, :60], None, None, 10)
    assert_allclose(forecast.step_correlation, np.corrcoef((y[:, 60:] - forecast.mean).T), atol=0.04)


def test_a_late_start_equals_a_short_series():
    y = simulate("season", 3, 60)
    short, late = fit_and_forecast(y), fit_and_forecast(np.column_stack([np.full((3, 45), np.nan), y]))
    assert_allclose(late.mean, short.mean)
    assert_allclose(late.sd, short.sd)


def test_unknown_last_values_count_as_steps():
    y, parameters = simulate("both", 1, 60), true_parameters("both")
    ahead = forecast_ets(parameters, y, None, None, 8)
    after_gap = forecast_ets(parameters, np.column_stack([y, np.full((1, 3), np.nan)]), None, None, 5)
    assert_allclose(after_gap.mean, ahead.mean[:, 3:])
    assert_allclose(after_gap.sd, ahead.sd[:, 3:])
    assert_allclose(after_gap.step_correlation, ahead.step_correlation[3:, 3:])


def test_a_longer_history_moves_the_forecast():
    y = simulate("level", 3, 130)
    y[:, 100:] += 50
    forecast = forecast_ets(fit_ets(y[:, :100], None, 1), y, None, None, 1)
    assert_allclose(forecast.mean[:, 0], y[:, -5:].mean(axis=1), atol=4)


@pytest.mark.parametrize("growth", [100, 0.01])
def test_spread_follows_a_series_that_grew_or_shrank(growth):
    level = np.geomspace(1, growth, 1000)
    y = level * np.random.default_rng(0).normal(1, 0.1, (20, 1000))
    assert 0.8 < np.median(fit_and_forecast(y, period=1).sd[:, 0]) / (0.1 * growth) < 1.6


@pytest.mark.parametrize("length", [1, 2, 3, 4, 5, 8, 14, 15])
def test_short_series_stay_near_their_values(length):
    rng = np.random.default_rng(0)
    forecast = fit_and_forecast(rng.uniform(10, 12, (30, length)), rng.normal(size=(1, length + 5, 3)))
    assert ((forecast.mean > 8) & (forecast.mean < 14)).all()
    assert ((forecast.sd > 0) & (forecast.sd < 7)).all()


@pytest.mark.parametrize(("value", "expected"), [(0.3, 0.3), (0.0, 0.0), (np.nan, 0.0)])
@pytest.mark.parametrize("length", [2, 3, 50])
def test_constant_and_unknown_series_are_exact(value, expected, length):
    X = np.random.default_rng(0).normal(size=(1, length + 5, 3))
    forecast = fit_and_forecast(np.full((2, length), value), X)
    assert_array_equal(forecast.mean, expected)
    assert_array_equal(forecast.sd, 0)
    assert np.linalg.eigvalsh(forecast.step_correlation).min() > 0


def test_missing_future_regressors_are_refused():
    y, X = with_regressors()
    with pytest.raises(ValueError, match="X_future has 0"):
        forecast_ets(fit_ets(y, X[:, :200], 7), y, X[:, :200], None, 5)
