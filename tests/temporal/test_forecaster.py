"""What the forecaster computes: backtests, updates, horizons and draws."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sktime.forecasting.base import BaseForecaster
from sktime.forecasting.naive import NaiveForecaster

from sktime_coherent import CoherentCombinationRegressor
from sktime_coherent import TemporalCoherentCombiner as Combiner
from sktime_coherent._core.experts.built_in import BUILT_IN
from sktime_coherent.datasets import make_prices

DAY = range(1, 25)
CALLS = []


class Echo(BaseForecaster):
    """Forecasts the last value plus the first regressor, and notes what it was fitted to."""

    _tags = {"capability:exogenous": True, "requires-fh-in-fit": False}  # noqa: RUF012

    def __init__(self, sp=1):
        self.sp = sp
        super().__init__()

    def _fit(self, y, X, fh):
        CALLS.append((self.sp, y, X))
        self.last_ = y.iloc[-1]
        return self

    def _predict(self, fh, X):
        return pd.Series(self.last_ + (0 if X is None else X.iloc[:, 0]), fh.to_absolute_index(self.cutoff))


@pytest.fixture
def calls():
    CALLS.clear()
    return CALLS


@pytest.mark.parametrize("aggregation", ["mean", "sum"])
def test_one_expert_gives_thief_on_honest_errors(market, aggregation):
    y, X = market
    settings = {"aggregation": aggregation, "weighting": "equal", "shrinkage": "ledoit-wolf"}
    model = Combiner([("echo", Echo())], levels=[24, 6], backtest=8, **settings).fit(y, X=X, fh=DAY)

    columns = {}
    for k in (24, 6, 1):
        prices, load = (
            part.resample(f"{k}h").agg(aggregation).to_numpy().reshape(-1, 24 // k) for part in (y, X.load)
        )
        columns |= {("echo", k, i + 1): prices[21:30, -1] + load[22:31, i] for i in range(24 // k)}
    base = pd.DataFrame(columns)
    oracle = CoherentCombinationRegressor(**settings).fit(base[:-1], y.to_numpy().reshape(-1, 24)[-8:])
    assert_allclose(model.predict_experts(), base[-1:])
    assert_allclose(model.weights_, oracle.weights_, atol=1e-8)
    assert_allclose(model.predict(), oracle.predict(base[-1:]).iloc[0])


def test_experts_get_their_level_with_its_season_and_dates(market, calls):
    y, X = market
    Combiner([Echo(sp=168)], levels=[24, 4], backtest=1).fit(y[5:], X=X)
    assert [sp for sp, *_ in calls[:3]] == [7, 42, 168]
    _, blocks, regressors = calls[1]
    assert_array_equal(blocks.index, y[8:].resample("4h").mean().index)
    assert_allclose(blocks, y[8:].resample("4h").mean())
    assert_allclose(regressors, X[8 : len(y)].resample("4h").mean())


def test_update_fits_each_level_once_and_rolls_the_window(market, calls):
    y, X = market
    model = Combiner([Echo()], levels=[24], window=5).fit(y[:-24], X=X, fh=DAY)
    calls.clear()
    model.update(y[-24:], X=X[: len(y)]).predict_interval()
    assert [len(seen) for _, seen, _ in calls] == [30, 720]
    assert_allclose(model.predict(), model.clone().fit(y, X=X, fh=DAY).predict())


@pytest.mark.parametrize("steps", [[24] * 3, [5, 30, 37], [72]])
def test_updates_give_the_forecast_of_one_fit(market, steps):
    y, X = market
    end, fh = len(y) - 72, range(1, 49)
    model = Combiner(["arx", "kernel"], window=12).fit(y[:end], X=X[:end], fh=fh)
    for step in steps:
        model.update(y[end - 10 : end + step], X=X[end : end + step])
        end += step
    assert_allclose(model.predict(X=X), model.clone().fit(y, X=X, fh=fh).predict())


def test_update_without_parameters_keeps_the_weights_but_sees_the_data(market):
    y, X = market
    model = Combiner(["arx"]).fit(y[:-120], X=X, fh=DAY)
    weights = model.weights_
    model.update(y[-120:] + 1000, update_params=False)
    assert_array_equal(model.weights_, weights)
    assert model.predict().mean() > 500


def test_a_corrected_value_reaches_the_experts(market):
    y, _ = market
    model = Combiner([NaiveForecaster()], levels=[], backtest=2).fit(y, fh=1)
    assert_allclose(model.update(y[-1:] * 0 + 77).predict(), 77)


def test_no_forecast_changes_when_later_data_changes(market):
    y, X = market
    other_y, other_X = y.copy(), X.copy()
    other_y.iloc[-72:], other_X.iloc[len(y) - 48 :] = 5000.0, 0.0
    first, second = (Combiner().fit(y[:-72], X=regressors, fh=DAY) for regressors in (X, other_X))
    assert_array_equal(first.predict_samples(), second.predict_samples())

    # The backtest too: up to the first changed day, it holds the same forecasts, and the ones really made.
    kept, changed = (Combiner().fit(*data)._record.series[0].record for data in ((y, X), (other_y, other_X)))
    assert_array_equal(kept.base[:-2], changed.base[:-2])
    assert_array_equal(kept.combined[:-2], changed.combined[:-2])
    assert_allclose(kept.base[-3], first.predict_experts())


@pytest.mark.parametrize("aggregation", ["mean", "sum"])
def test_all_predictions_are_views_of_coherent_draws(market, aggregation):
    y, X = market
    model = Combiner(["arx"], aggregation=aggregation, n_samples=101).fit(y, X=X, fh=range(1, 49))
    draws, blocks = (
        model.predict_samples()["price"].unstack(0),
        model.predict_level_samples()["price"].unstack(0),
    )
    for k in model.levels_:
        assert_allclose(blocks.loc[k], draws.resample(f"{k}h").agg(aggregation))
    assert_allclose(model.predict(), draws.mean(axis=1))
    assert_allclose(model.predict_var().iloc[:, 0], draws.var(axis=1, ddof=0))
    assert_allclose(model.predict_levels(), blocks.mean(axis=1))
    assert_allclose(model.predict_levels(alpha=[0.1, 0.5]), blocks.quantile([0.1, 0.5], axis=1).T)
    assert_allclose(model.predict_proba().ppf(0.1), model.predict_quantiles(alpha=0.1))


def test_a_step_does_not_depend_on_the_rest_of_the_horizon(market):
    y, X = market
    short, long = (Combiner(["arx"]).fit(y, X=X, fh=fh) for fh in (DAY, range(1, 73)))
    expected = long.predict_quantiles()
    assert_allclose(short.predict_quantiles([3, 7]), expected.iloc[[2, 6]])
    assert_allclose(short.predict_quantiles([7, 60]), expected.iloc[[6, 59]])


def test_a_longer_horizon_is_backtested_once(market, calls):
    y, _ = market
    model = Combiner([Echo()], levels=[], backtest=3).fit(y[:-24])
    model.predict(range(1, 49))
    calls.clear()
    model.predict_quantiles()
    assert not calls
    model.update(y[-24:]).predict()
    assert len(calls) == 2  # one new origin for each horizon


def test_the_rest_of_a_day_is_conditioned_on_its_start():
    y, X = make_prices(100)
    model = Combiner(["arx"]).fit(y[:-24], X=X, fh=range(1, 15))
    before, spread = model.predict([11]), model.predict_var([11])
    seen = model.predict(range(1, 11)) + 30
    model.update(seen)
    assert 10 < model.predict([1]).item() - before.item() < 45
    assert model.predict_var([1]).iloc[0, 0] < spread.iloc[0, 0]
    levels = model.predict_levels(range(1, 15))
    assert_allclose(levels[24], np.mean([*seen, *model.predict()]))
    assert_allclose(model.predict_levels(alpha=0.01).loc[1].iloc[:10, 0], seen)


def test_bands_are_calibrated_and_follow_the_volatility():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(260, 6)) + rng.normal(size=(260, 1))
    noise[200:] *= 5
    y = pd.Series((50 + noise).ravel(), pd.date_range("2024-01-01", periods=260 * 6, freq="4h"))
    model, bands = Combiner(["arx"]).fit(y[: 140 * 6], fh=range(1, 7)), []
    for start in range(140 * 6, len(y), 6):
        bands.append(model.predict_interval(coverage=0.8))
        model.update(y[start : start + 6])
    low, high = pd.concat(bands).to_numpy().T
    assert 0.74 < y[140 * 6 :].between(low, high).mean() < 0.86
    assert 3.5 < (high - low)[-180:].mean() / (high - low)[:180].mean() < 7


def test_built_in_experts_learn_and_their_combination_beats_their_mean_error():
    y, X = make_prices(150)
    record = Combiner(levels=[24, 4], window=50).fit(y, X=X)._record.series[0].record
    actual, naive = y.to_numpy().reshape(-1, 1, 24)[-50:], y.diff(24)[-1200:].abs().mean()
    errors = np.abs(record.base.reshape(50, len(BUILT_IN), -1)[..., -24:] - actual).mean(axis=(0, 2))
    assert (errors < 0.65 * naive).all()
    assert np.abs(record.combined - actual).mean() < errors.mean()


@pytest.mark.parametrize(
    ("index", "sp", "start"),
    [
        (pd.period_range("2010-04", periods=125, freq="M"), 12, pd.Period("2020-01", "M")),
        (pd.date_range("2010-04-30", periods=125, freq="ME"), 12, pd.Timestamp("2020-01-31")),
        (pd.period_range("2000Q2", periods=61, freq="Q"), 4, pd.Period("2015Q1")),
        (pd.date_range("2024-01-03", periods=100, freq="D"), 7, pd.Timestamp("2024-04-08")),
        (pd.bdate_range("2024-01-03", periods=100), 5, pd.Timestamp("2024-05-20")),
        (pd.date_range("2020-01-05", periods=220, freq="W"), 52, pd.Timestamp("2024-03-24")),
        (pd.RangeIndex(3, 104), 6, 102),
    ],
)
def test_other_calendars_continue_a_seasonal_pattern(index, sp, start):
    pattern = np.resize(np.random.default_rng(0).uniform(10, 20, sp), len(index) + sp)
    given = sp if isinstance(index, pd.RangeIndex) else None
    model = Combiner(["arx", NaiveForecaster(sp=sp)], sp=given, levels=[sp], backtest=2, aggregation="sum")
    model.fit(pd.Series(pattern[:-sp], index), fh=range(1, sp + 1))
    assert_allclose(model.predict(), pattern[-sp:], rtol=0.02)
    assert model.predict_levels()[sp].index[0] == start


def test_an_expert_may_lack_levels_or_fail_on_some(market):
    y, _ = market
    daily = {24: NaiveForecaster(sp=7)}
    model = Combiner(["arx", ("daily", daily)], levels=[24], backtest=5).fit(y, fh=DAY)
    assert_array_equal(model.weights_["daily"].any(), np.arange(25) == 0)
    assert_allclose(model.expert_weights_.sum(axis=1), 1)

    model = Combiner([("long", NaiveForecaster("mean", window_length=100))], levels=[24], backtest=2)
    with pytest.warns(UserWarning, match=r"'long' fails on blocks of length \[24\]"):
        assert_allclose(model.fit(y, fh=1).predict(), y[-100:].mean())
    with pytest.raises(ValueError, match=r"'long' fails on blocks of length \[1, 24\]"):
        model.fit(y[:48])


def test_a_series_depends_on_its_own_data_alone(zones):
    y, X = zones
    X = X.assign(event=np.where(np.arange(len(X)) % 50 < 6, X.index.get_level_values("zone"), "none"))
    together = Combiner(n_jobs=2, window=6).fit(y, X=X, fh=range(1, 9))
    for zone in "abc":
        alone = together.clone().set_params(n_jobs=1).fit(y.loc[[zone]], X=X.loc[[zone]], fh=range(1, 9))
        assert_array_equal(alone.predict_quantiles(), together.predict_quantiles().loc[[zone]])
    assert together.predict_levels().index.names == ["zone", "k", "time"]
    assert together.expert_weights_.index.names == ["zone", "k", "position"]
    assert together.predict_experts().shape == (3 * 2, 4 * 12)


def test_draws_keep_the_dependence_between_series(market):
    y, _ = market
    panel = pd.concat({"a": y, "b": 5 - y}).to_frame()
    draws = Combiner(["arx"]).fit(panel, fh=1).predict_samples()["price"].unstack(1)
    assert draws.corr().loc["a", "b"] < -0.9


def test_update_takes_new_series_and_earlier_history(zones):
    y, X = zones
    model = Combiner(["arx"]).fit(y.loc[["b", "c"]].iloc[30:], X=X, fh=[1, 2]).update(y)
    assert_allclose(model.predict(), model.clone().fit(y, X=X, fh=[1, 2]).predict())
