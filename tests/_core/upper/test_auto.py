"""The default upper model, against literal formulas and series whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sktime_coherent._core.upper.auto.candidates import find_neighbours
from sktime_coherent._core.upper.auto.design import Design, choose_terms
from sktime_coherent._core.upper.auto.effects import Regression
from sktime_coherent._core.upper.auto.filters import follow_slope, smooth, whiten
from sktime_coherent._core.upper.auto.model import fit_auto, forecast_auto
from sktime_coherent._core.upper.auto.settings import AutoSettings

WEEK = np.array([0.8, 0.8, 0.9, 1.0, 1.1, 1.3, 1.1])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def days(count):
    return pd.date_range("2019-01-01", periods=count)


def forecast(y, horizon=14, X=None, period=7, freq="D", fitted_on=None):
    y = np.atleast_2d(np.array(y, float))
    length, past = y.shape[1] + horizon, fitted_on or y.shape[1]
    X = np.zeros((1, length, 0)) if X is None else X
    dates = pd.date_range("2019-01-01", periods=length, freq=freq).to_numpy() if freq else None
    parameters = fit_auto(
        y[:, :past], X[:, :past], None if dates is None else dates[:past], period, AutoSettings()
    )
    return forecast_auto(parameters, y, X, dates)


def noisy(rng, truth, n=4, spread=0.03):
    return truth * rng.normal(1, spread, (n, truth.shape[-1]))


def test_whitening_a_fixed_level_is_demeaning(rng):
    columns = rng.normal(5, 1, (40, 3))
    known = rng.random(40) > 0.2
    expected = np.cov(columns[known].T) * (known.sum() - 1)
    whiten(columns, known.astype(float), 0.0)
    assert_allclose(columns.T @ columns, expected)


def test_levels_are_exponentially_weighted_means(rng):
    values, rates, origins = rng.normal(size=(1, 28)), np.array([0.3, 0.05]), np.array([0, 9, 27])
    values[0, [4, 9]] = np.nan
    bank = smooth(
        values, np.zeros((1, 28)), rates, np.array([0.1]), 7, origins, np.ones(3, int), 0.7, 6, 0.01
    )
    result = bank[:, 0].T
    for column, rate in enumerate(rates):
        assert_allclose(
            result[:, column], pd.Series(values[0]).ewm(alpha=rate, ignore_na=True).mean()[origins]
        )


def test_no_smoother_lags_behind_a_line_with_gaps():
    line = 3 + 0.5 * np.arange(60.0)
    values, origins = np.where(np.arange(60) % 9 == 7, np.nan, line)[None], np.array([59, 12, 30])
    slopes = follow_slope(values, 0.4, np.array([0.005, 0.15]))[0]
    assert_allclose(slopes[0, origins], 0.5)
    rates = np.array([0.3, 0.05, 0.004])
    bank = smooth(values, np.full((1, 60), 0.5), rates, rates[:1], 7, origins, np.ones(3, int), 0.7, 6, 0.01)
    assert_allclose(bank[:, 0], [*[line[origins]] * 3, np.zeros(3)], atol=1e-9)


def test_neighbours_are_the_series_that_move_alike(rng):
    groups = np.arange(30) // 10
    values = rng.normal(size=(3, 300))[groups] + rng.normal(size=(30, 300)) + 2 * rng.normal(size=300)
    rows, columns = find_neighbours(values, AutoSettings()).nonzero()
    assert len(rows) == 30 * 8 and (groups[rows] == groups[columns]).all() and (rows != columns).all()


@pytest.mark.parametrize(
    ("length", "horizon", "period", "freq"),
    [(8, 3, 4, "QS"), (14, 7, 7, "D"), (24, 12, 12, "MS"), (60, 28, 7, "D"), (120, 28, 7, "D")],
)
@pytest.mark.parametrize(("first", "last"), [(10, 310), (100, 200), (300, 200)])
def test_a_steep_line_is_continued_from_a_short_history(rng, length, horizon, period, freq, first, last):
    truth = first + (last - first) * np.arange(length + horizon) / length
    result = forecast(noisy(rng, truth[:length], 12, 0.02), horizon, period=period, freq=freq)
    assert_allclose(result.mean.mean(axis=0), truth[length:], rtol=0.08)


@pytest.mark.parametrize("length", [60, 120, 400])
@pytest.mark.parametrize("fall", [False, True])
def test_a_steep_trend_that_has_ended_is_not_carried_on(rng, length, fall):
    ramp = 100 + 200 * np.minimum(np.arange(length) / (length / 2), 1)
    truth = 400 - ramp if fall else ramp
    result = forecast(noisy(rng, truth, 12), 28)
    error = result.mean.mean(axis=0) - truth[-1]
    assert (np.sign(truth[-1] - truth[0]) * error).max() < 15
    assert (np.abs(error) < 2 * result.sd.mean(axis=0)).all()


def test_recalls_a_year_that_keeps_its_weekdays_and_not_its_dates(rng):
    truth = np.resize(rng.normal(100, 8, 364), 1128)
    error = forecast(noisy(rng, truth[:1100], 8), 28).mean - truth[1100:]
    assert error.std() < 0.5 * truth[1100:].std()


def test_threads_change_nothing(rng):
    y, X = rng.poisson(50, (80, 700)).astype(float), np.zeros((1, 700, 0))
    one, two = (fit_auto(y, X, days(700).to_numpy(), 7, AutoSettings(), workers) for workers in (1, 2))
    assert_allclose(one.weights, two.weights, atol=1e-9)
    assert_allclose(one.spread, two.spread)


@pytest.mark.parametrize(("marked", "step"), [(["2019-04-21", "2020-04-12"], 0), (["2019-07-04"], 1)])
def test_easter_is_left_to_an_event_that_marks_it(marked, step):
    X = days(800).isin(pd.to_datetime(marked)).astype(float)[None, :, None]
    assert choose_terms(np.ones((1, 800)), X, days(800).to_numpy(), 7).easter_step == step


def test_regression_is_ridge_on_the_rows_that_are_not_held_out(rng):
    shared, own, values = rng.normal(size=(60, 4)), rng.normal(size=(3, 60, 1)), rng.normal(size=(3, 60))
    shared[:, 1], values[2, :9] = 0, np.nan
    design = Design(shared, own, np.array([1]), np.zeros(4, int), *np.zeros((3, 4), bool))
    penalty, blocks = rng.uniform(1, 9, (3, 4)), [slice(20, 30), slice(50, 60)]
    result = Regression(values, design, AutoSettings(), blocks).solve(penalty, borrow=False)
    for row in range(3):
        table = np.column_stack([shared[:, 0], own[row], shared[:, 2:], np.nan_to_num(values[row])])
        weight = 0.5 ** (np.arange(60)[::-1] / AutoSettings().memory) * np.isfinite(values[row])
        whiten(table, np.sqrt(weight), AutoSettings().level_rate)
        for fold, block in enumerate(blocks):
            rows = np.vstack([np.delete(table, block, axis=0), np.eye(4, 5) * np.sqrt(penalty[row])[:, None]])
            assert_allclose(result[fold, row], np.linalg.lstsq(rows[:, :4], rows[:, 4])[0], atol=1e-8)


def test_learns_the_week_the_month_and_the_year(rng):
    dates = days(1128)
    truth = (
        100 * WEEK[dates.day_of_week] * (1 + 0.2 * np.sin(dates.day_of_year.to_numpy() / 365.25 * 4 * np.pi))
    )
    truth *= np.where(dates.day <= 3, 1.2, 1)
    assert_allclose(forecast(noisy(rng, truth[:1100]), 28).mean / truth[1100:], 1, atol=0.06)


def test_learns_the_eve_of_an_event(rng):
    event = np.zeros(414)
    event[[31, 90, 170, 222, 301, 366, 408]] = 1
    truth = 100 * (1 - 0.5 * event + 0.4 * np.roll(event, -1))
    assert_allclose(
        forecast(noisy(rng, truth[:400]), X=event[None, :, None]).mean / truth[400:], 1, atol=0.06
    )


def test_finds_a_yearly_closing_day_without_regressors(rng):
    dates = days(1104)
    truth = 100.0 * ~((dates.month == 1) & (dates.day == 2))
    assert_allclose(forecast(noisy(rng, truth[:1090])).mean - truth[1090:], 0, atol=8)


def test_weekly_data_repeats_its_holiday_peak(rng):
    dates = pd.date_range("2019-01-01", periods=211, freq="W")
    truth = 100 + 60 * np.exp(-(((dates.day_of_year.to_numpy() - 350) / 7) ** 2))
    result = forecast(noisy(rng, truth[:201]), 10, period=52, freq="W")
    assert_allclose(result.mean / truth[201:], 1, atol=0.1)


@pytest.mark.parametrize(("n", "moved"), [(4, 0), (100, 3)])
def test_a_regressor_acts_only_where_it_matters(rng, n, moved):
    X = rng.normal(size=(n, 214, 1))
    truth = 100 + 10 * (np.arange(n) == moved)[:, None] * X[:, :, 0]
    assert_allclose(forecast(noisy(rng, truth[:, :200], n), X=X).mean / truth[:, 200:], 1, atol=0.04)


def test_one_outlier_is_ignored_and_a_lasting_shift_is_followed(rng):
    y = noisy(rng, np.full(400, 100.0))
    y[0, -2], y[1, -3], y[2, -28:] = 0, 2000, 2 * y[2, -28:]
    assert_allclose(forecast(y).mean.mean(axis=1), [100, 100, 200, 100], rtol=0.1)


def test_a_closed_series_stays_closed_and_a_sparse_one_keeps_its_mean(rng):
    y = np.vstack([rng.poisson(100, 500) * (np.arange(500) < 440), rng.poisson(0.3, (8, 500))])
    mean = forecast(y).mean
    assert not mean[0].any()
    assert mean[1:].mean() == pytest.approx(0.3, rel=0.15)


@pytest.mark.parametrize("wander", [0, 1])
def test_spread_follows_the_true_growth_by_step(rng, wander):
    noise = rng.normal(0, 3, (20, 600))
    result = forecast(1000 + (noise.cumsum(axis=1) if wander else noise), 28, period=1, freq=None)
    ratio = np.median(result.sd, axis=0) / (3 * np.sqrt(1 + wander * np.arange(28)))
    assert ratio.min() > 0.95 and ratio.max() < 1.35
    assert (result.step_correlation[-1, -2] > 0.9) == wander


def test_tails_are_heavier_where_the_errors_have_them(rng):
    normal, heavy = (forecast(1000 + rng.standard_t(degrees, (9, 400))).tail for degrees in (500, 3))
    assert normal < 0.15 and heavy > 0.22


def test_forecasts_scale_with_the_units_of_each_series_and_of_the_regressors(rng):
    y, X = rng.poisson(20, (3, 200)) * np.resize(WEEK, 200), rng.normal(size=(1, 214, 2))
    unit = np.array([[1e-6], [1], [3e9]])
    plain, scaled = forecast(y, X=X), forecast(y * unit, X=1e4 * X)
    assert_allclose(scaled.mean / unit, plain.mean, rtol=1e-6)
    assert_allclose(scaled.sd / unit, plain.sd, rtol=1e-6)


def test_a_step_does_not_depend_on_the_horizon(rng):
    y = rng.poisson(20, (3, 100))
    assert_allclose(forecast(y, 3)[:2], np.array(forecast(y, 90)[:2])[:, :, :3])


def test_days_after_the_fit_are_used_even_by_a_series_that_had_none(rng):
    y = noisy(rng, np.where(np.arange(230) < 200, 100.0, 150.0), n=3)
    y[1, :200], y[2, :200] = np.nan, 100
    result = forecast(y, fitted_on=200)
    assert_allclose(result.mean, 150, rtol=0.12)
    assert (result.sd > 1).all()


@pytest.mark.parametrize("freq", ["D", "W", "MS", "h", None])
@pytest.mark.parametrize(
    "y",
    [
        [5],
        [5, 7],
        [5, 9, 6],
        [np.nan] * 30 + [5, 8],
        [5, 8] + [np.nan] * 30,
        [5, np.nan, 8, 7, np.nan, 4, 9, 6],
    ],
)
def test_little_data_gives_a_near_forecast_with_spread(rng, y, freq):
    result = forecast(y, 5, X=np.zeros((1, len(y) + 5, 2)), freq=freq)
    assert_allclose(result.mean, 6.5, atol=2.5)
    assert (result.sd > 0.5).all() and (result.sd < 10).all()


def test_constant_zero_and_unknown_series_are_exact(rng):
    result = forecast([np.full(50, 0.3), np.zeros(50), np.full(50, np.nan), rng.poisson(9, 50)])
    assert_allclose(result.mean[:3], np.tile([[0.3], [0], [0]], 14))
    assert not result.sd[:3].any() and result.sd[3].all()
