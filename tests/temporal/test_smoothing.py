"""Weeks, months and quarters: ETS and Theta at every level."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats
from sktime.forecasting.naive import NaiveForecaster

from sktime_coherent import TemporalCoherentCombiner as Combiner
from sktime_coherent._core.experts.smoothing.theta import smooth


def panel(values, freq="M", start="2010-01"):
    times = pd.period_range(start, periods=values.shape[1], freq=freq)
    index = pd.MultiIndex.from_product([range(len(values)), times], names=["series", "time"])
    return pd.DataFrame({"y": values.ravel()}, index)


def seasonal(n, length, period=12, seed=0):
    rng, time = np.random.default_rng(seed), np.arange(length)
    level = 100 + 0.5 * time + rng.normal(size=(n, length)).cumsum(axis=1)
    return level * (1 + 0.2 * np.sin(2 * np.pi * time / period)) + rng.normal(0, 2, (n, length))


def test_the_filter_is_exponential_smoothing_with_a_drift():
    y = seasonal(1, 40)
    levels, *_ = smooth(y, np.array([0.7]), np.array([[0.5]]), np.zeros(1))
    detrended = pd.Series(y[0] - 0.7 * np.arange(-39, 1))
    assert levels[0, 0] == pytest.approx(detrended.ewm(alpha=0.5, adjust=False).mean().iloc[-1])


@pytest.mark.parametrize(
    ("freq", "period", "length"), [("Q", 4, 41), ("M", 12, 67), ("W", 52, 170), ("Y", 1, 25)]
)
@pytest.mark.parametrize("slope", [3, -1])
def test_a_line_with_a_season_is_continued(freq, period, length, slope):
    rng, horizon = np.random.default_rng(0), max(period, 6)
    truth = (
        400 + slope * np.arange(length + horizon) + np.resize(rng.uniform(-20, 20, period), length + horizon)
    )
    y = panel(truth[None, :length] + rng.normal(0, 0.3, length), freq).loc[0]
    model = Combiner().fit(y, fh=range(1, horizon + 1))
    assert list(model.expert_weights_) == ["ets", "theta"]
    assert_allclose(model.predict()["y"], truth[length:], atol=4)


def test_bands_hold_their_share_and_a_random_walk_has_its_spread():
    values = seasonal(150, 78)
    low, high = (
        Combiner(n_samples=300).fit(panel(values[:, :60]), fh=range(1, 19)).predict_interval().to_numpy().T
    )
    assert 0.86 < ((low < values[:, 60:].ravel()) & (values[:, 60:].ravel() < high)).mean() < 0.98
    walks = np.random.default_rng(1).normal(size=(100, 120)).cumsum(axis=1) - 50
    bands = Combiner(n_samples=300).fit(panel(walks), fh=[1, 9]).predict_interval()
    assert_allclose(
        np.diff(bands).reshape(-1, 2).mean(axis=0), 2 * stats.norm.ppf(0.95) * np.array([1, 3]), rtol=0.25
    )


def test_a_series_is_the_same_alone_and_after_updates_and_saving():
    values = seasonal(300, 63)
    values[7, :20], values[7, 30:33] = np.nan, np.nan
    y = panel(values).dropna()
    together = Combiner(n_samples=50, n_jobs=2).fit(y, fh=range(1, 15)).predict_quantiles()
    for series in (7, 299):
        own = y.loc[[series]]
        model = pickle.loads(pickle.dumps(Combiner(n_samples=50).fit(own[:-5], fh=range(1, 15))))
        assert_allclose(model.update(own[-5:]).predict_quantiles(), together.loc[[series]], rtol=1e-6)


def test_draws_are_as_dependent_as_the_series():
    a, b = seasonal(2, 120)
    draws = (
        Combiner().fit(panel(np.array([a, 2 * a + 5, b])), fh=[12]).predict_samples()["y"].unstack(1).corr()
    )
    assert draws.loc[0, 1] > 0.9 and abs(draws.loc[0, 2]) < 0.3


@pytest.mark.parametrize("aggregation", ["mean", "sum"])
def test_blocks_are_coherent_and_follow_from_the_weights(aggregation):
    y = panel(seasonal(1, 65)).loc[0, "y"]
    model = Combiner(aggregation=aggregation).fit(y, fh=range(1, 20))
    year = pd.concat([y[-5:], model.predict()]).groupby(lambda month: month.year).agg(aggregation)
    assert_allclose(model.predict_levels()[12], year)
    assert_allclose(model.predict_totals("Y"), year)
    assert_allclose((model.predict_experts() @ model.weights_.T).to_numpy().ravel()[5:], model.predict())
    assert_allclose(model.predict_samples()["y"].groupby("time").mean(), model.predict())


def test_a_promotion_is_learnt_and_widens_the_band_when_unknown():
    rng = np.random.default_rng(0)
    promotion = (rng.random((2, 74)) < 0.3) * 1.0
    promotion[:, -2:] = [1, 0]
    y = panel(100 + 40 * promotion[:, :72] + rng.normal(size=(2, 72)))
    X = panel(promotion).rename(columns={"y": "promotion"}).assign(noise=rng.normal(size=148))
    model = Combiner().fit(y, X=X, fh=[1, 2])
    assert_allclose(model.predict()["y"], [140, 100] * 2, atol=3)
    late = X.assign(promotion=np.nan).groupby("series").tail(2)
    assert np.diff(model.predict_interval(X=late)).min() > 5 * np.diff(model.predict_interval()).max()


def test_awkward_series_stay_sane():
    rng = np.random.default_rng(0)
    values = np.array([np.zeros(48), np.full(48, -3.0), rng.poisson(0.4, 48), *seasonal(3, 48)])
    values[3, :-1], values[4, 40] = np.nan, 1e6
    model = Combiner().fit(panel(values).dropna(), fh=range(1, 13))
    point, bands = model.predict()["y"].unstack(), model.predict_quantiles(alpha=[0.01, 0.99])
    assert_allclose(bands.loc[[0, 1]], np.repeat([0, -3], 24).reshape(-1, 2), atol=1e-6)
    assert bands.loc[2].min().min() == 0 and 0.15 < point.loc[2].mean() < 0.7
    assert_allclose(point.loc[3], values[3, -1])
    assert bands.loc[4].max().max() < 250


def test_zeros_before_a_launch_are_not_a_trend():
    values = seasonal(1, 60)
    values[0, :30] = 0
    y = panel(values).loc[0]
    assert_allclose(*(Combiner().fit(part, fh=range(1, 13)).predict_quantiles() for part in (y, y[30:])))


def test_smoothing_joins_other_experts():
    y = panel(seasonal(1, 72)).loc[0, "y"]
    mixed = Combiner(["ets", "theta", NaiveForecaster()], levels=[12], backtest=3).fit(y, fh=range(1, 13))
    alone = Combiner(levels=[12]).fit(y, fh=range(1, 13))
    assert_allclose(
        pickle.loads(pickle.dumps(mixed)).predict_experts()[["ets", "theta"]], alone.predict_experts()
    )


def test_a_departure_that_fades_is_forecast_to_fade():
    departures = signal.lfilter([1], [1, -0.7], np.random.default_rng(0).normal(0, 5, (40, 400)))
    point = Combiner().fit(panel(100 + departures, "D"), fh=range(1, 8)).predict().to_numpy().reshape(40, 7)
    best = 100 + departures[:, -1:] * 0.7 ** np.arange(1, 8)
    assert np.abs(point - best).mean() < 0.4 * np.abs(100 + departures[:, -1:] - best).mean()


def test_the_band_allows_for_a_trend_that_has_begun_to_bend():
    time, rng = np.arange(48), np.random.default_rng(0)
    values = 200 + 1.5 * np.maximum(time - 32, 0) + rng.normal(size=(100, 48)).cumsum(axis=1)
    high = Combiner(n_samples=300).fit(panel(values[:, :40], "Q"), fh=[8]).predict_quantiles(alpha=[0.95])
    assert (values[:, -1] < high.to_numpy()[:, 0]).mean() > 0.6
