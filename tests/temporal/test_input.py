"""Untidy input, local time, and errors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sktime.forecasting.naive import NaiveForecaster

from sktime_coherent import TemporalCoherentCombiner as Combiner
from sktime_coherent.datasets import make_prices

DAY = range(1, 25)


def quantiles(y, X=None, forecasters=("arx",), fh=range(1, 7)):
    return Combiner(list(forecasters), window=8).fit(y, X=X, fh=fh).predict_quantiles(alpha=[0.1, 0.5])


@pytest.mark.parametrize("seed", range(3))
def test_row_order_does_not_matter(zones, seed):
    shuffled = (part.sample(frac=1, random_state=seed) for part in zones)
    pd.testing.assert_frame_equal(quantiles(*shuffled), quantiles(*zones), check_exact=True)


@pytest.mark.parametrize(
    "keys", [[3, 10, 200], ["a/b", "c d", "é"], [1, "x", "y"], pd.Categorical([*"abc"], [*"abcd"])]
)
def test_key_types_do_not_matter(zones, keys):
    result = quantiles(*(part.set_axis(part.index.set_levels(keys, level=0)) for part in zones))
    assert_array_equal(result, quantiles(*zones))
    assert list(result.index.unique(0)) == list(keys)


@pytest.mark.parametrize("seed", range(3))
def test_the_forecast_scales_with_the_unit(seed):
    y, X = make_prices(25, freq="4h", random_state=seed)
    unit, other = 10.0 ** np.random.default_rng(seed).uniform(-6, 7, 2)
    experts = ["arx", "boosting", "kernel", "network"]
    assert_allclose(quantiles(unit * y, other * X, experts) / unit, quantiles(y, X, experts), atol=1e-3)


@pytest.mark.parametrize(
    "change",
    [
        lambda part: part.set_axis(pd.DatetimeIndex(part.index.to_numpy())),
        lambda part: part.set_axis(part.index.as_unit("s")),
        lambda part: part.to_period(),
        lambda part: part.tz_localize("Asia/Kolkata"),
        lambda part: part.astype("Float64"),
        lambda part: part.astype("float64[pyarrow]"),
    ],
)
def test_index_and_value_types_do_not_matter(market, change):
    y, X = market
    result = quantiles(change(y), change(X))
    assert_allclose(result, quantiles(y, X))
    assert_array_equal(result.index, change(X).index[len(y) : len(y) + 6])


@pytest.mark.parametrize("freq", ["h", "15min"])
@pytest.mark.parametrize(("day", "hours"), [("2023-03-26", 23), ("2023-10-29", 25)])
def test_clock_changes_shift_nothing(day, hours, freq):
    start = pd.Timestamp(day) - pd.Timedelta(days=10)
    time = pd.date_range(
        start, start + pd.Timedelta(days=13), freq=freq, tz="Europe/Berlin", inclusive="left"
    )
    y = pd.Series(time.hour + 0.0, time)
    model = Combiner(["arx", NaiveForecaster(sp=len(y[: time[0] + pd.Timedelta("23h59min")]))], backtest=1)
    model.set_params(aggregation="sum", levels=[4, 24 if freq == "h" else 96]).fit(
        y[time.tz_localize(None) < day]
    )
    today = y.loc[day]
    blocks = model.predict_levels(today.index)
    assert_array_equal(blocks[1].index, today.index)
    assert len(blocks[4]) == (6 if freq == "h" else hours)
    assert_allclose(blocks[model.sp_], today.sum(), rtol=1e-3)
    assert_allclose(model.predict(today.index), today, atol=0.05)
    after = y[time > today.index[-1]]
    assert_allclose(model.update(today).predict(after.index), after, atol=0.05)


def test_the_repeated_hour_is_still_uncertain_before_it_repeats():
    y, _ = make_prices(302, tz="Europe/Berlin")
    model = Combiner(["arx"], window=20).fit(
        y[: pd.Timestamp("2023-10-29 02:00+02:00").tz_convert(y.index.tz)]
    )
    variance = model.predict_var([1, 2])
    assert list(variance.index.strftime("%H%z")) == ["02+0100", "03+0100"]
    assert (variance.to_numpy() > 1).all()


@pytest.mark.parametrize(
    ("file", "target", "changes"),
    [
        ("DE_local_time", "price", ["2022-03-27", "2022-10-30"]),
        ("ES_PT_15min_local_time", "price_es", ["2025-10-26"]),
    ],
)
def test_real_local_prices_run_across_clock_changes(data, file, target, changes):
    table = pd.read_parquet(data / "prices" / f"{file}.parquet").set_index("time")
    days, X = table.index.tz_localize(None).normalize(), table.filter(like="_forecast")
    for change in pd.to_datetime(changes):
        past = (days < change) & (days > change - pd.Timedelta(days=40))
        model = Combiner(["arx"], window=15).fit(table[target][past], X=X[past])
        for day in days[days >= change].unique()[:3]:
            today = table[days == day]
            forecast = model.predict_quantiles(today.index, X=today[X.columns])
            assert_array_equal(forecast.index, today.index)
            assert np.isfinite(forecast.to_numpy()).all()
            model.update(today[target], X=today[X.columns])


def test_missing_days_and_partial_ends_shift_nothing():
    time = pd.date_range("2024-01-01", periods=24 * 30, freq="h")
    y = pd.Series(time.hour**2.0, time)
    kept = y[7:-5].drop(time[240:312]).drop(time[-60:-40])
    model = Combiner().fit(kept, fh=range(1, 30))
    assert model.predict().index[0] == time[-5]
    assert_allclose(model.predict(), model.predict().index.hour ** 2, atol=15)


@pytest.mark.parametrize("length", [2, 5, 24, 30, 48, 80])
def test_a_very_short_history_gives_a_band(market, length):
    y, X = market
    model = Combiner().fit(y[:length], X=X, fh=range(1, 49))
    assert (np.diff(model.predict_interval()) > 0).all()
    assert model.predict().abs().max() < 3 * y.abs().max()
    assert np.isfinite(model.update(y[length : length + 30]).predict_interval().to_numpy()).all()


@pytest.mark.parametrize("level", [0, 0.3, -5e6])
def test_a_constant_series_is_continued(market, level):
    y, X = market
    assert_allclose(
        quantiles(y[:-3] * 0 + level, X, ["arx", "boosting", "kernel", "network"]), level, atol=1e-9
    )


def test_spikes_zeros_and_negative_prices_stay_finite_and_coherent(market):
    y, X = market
    y = y - 80
    y.iloc[100:500], y.iloc[[600, -30]] = 0, [-500, 4000]
    levels = (
        Combiner(["arx", ("copy", "arx"), "kernel", "boosting", "network"])
        .fit(y, X=X, fh=DAY)
        .predict_levels()
    )
    assert levels.abs().max() < 500
    assert_allclose(levels[24], levels[1].mean())


def test_gaps_and_placeholder_zeros_in_regressors_are_filled(market):
    y, X = market
    model, tomorrow = Combiner(["arx"]).fit(y, X=X[: len(y)], fh=DAY), X[len(y) :][:24]
    expected = model.predict(X=tomorrow.assign(load=X["load"].shift(24)))
    for missing in (np.nan, 0.0):
        assert_allclose(model.predict(X=tomorrow.assign(load=missing)), expected)


def test_several_columns_are_forecast_one_by_one(market):
    y, _ = market
    model = Combiner(["arx"], window=5).fit(pd.DataFrame({"a": y, "b": 2 * y}), fh=DAY)
    levels = model.predict_levels()
    assert_allclose(levels["b"], 2 * levels["a"])
    assert list(model.expert_weights_.columns.unique(0)) == ["a", "b"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: y.iloc[[0, 1, 1]], "duplicate rows, the first at 2023-01-31 01:00"),
        (lambda y: y / 0, "infinite at 2023-01-31 00:00"),
        (lambda y: y.astype(object).mask(y > -999, "n/a"), "text 'n/a'"),
        (lambda y: y.shift(freq="10min"), "falls between the periods"),
        (lambda y: y, "X is missing.*'load'.*2023-01-31 00:00"),
    ],
)
def test_a_failed_update_names_the_cause_and_changes_nothing(market, change, message):
    y, X = market
    model = Combiner(["arx"], window=5).fit(y[:-24], X=X[: len(y) - 24], fh=DAY)
    before = model.predict_quantiles(X=X)
    with pytest.raises(ValueError, match=message):
        model.update(change(y[-24:]))
    pd.testing.assert_frame_equal(model.predict_quantiles(X=X), before)


def test_bad_requests_are_refused(market, zones):
    y, X = market
    model = Combiner(["arx"], window=5).fit(y, X=X[: len(y)], fh=DAY)
    with pytest.raises(ValueError, match=r"X is missing.*2023-02-01 00:00"):
        model.predict()
    with pytest.raises(ValueError, match=r"X is missing.*2023-02-01 06:00"):
        model.predict(X=X[: len(y) + 6])
    with pytest.raises(ValueError, match="alpha must be"):
        model.predict_levels(X=X, alpha=[5, 95])
    with pytest.raises(ValueError, match="GB"):
        model.set_config(max_gb=1e-4).predict_level_samples(X=X)
    with pytest.raises(ValueError, match="no value for zone='a'"):
        model.fit(zones[0].mask(zones[0].index.isin(["a"], level=0)[:, None]))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"forecasters": ["lasso"]}, "'arx', 'boosting', 'kernel', 'network'"),
        ({"forecasters": []}, "list of experts"),
        ({"forecasters": ["arx", "arx"]}, "distinct"),
        ({"forecasters": [("a", {5: NaiveForecaster()})]}, "unknown level 5"),
        ({"forecasters": [("a", {24: NaiveForecaster()})]}, "block length 1"),
        ({"levels": [5]}, r"\[24, 12, 8, 6, 4, 3, 2, 1\]"),
        ({"structure": "block"}, "'full', 'by-expert', 'by-node', 'diagonal'"),
        ({"window": 0}, "window must be"),
        ({"sp": 1.5}, "sp must be"),
    ],
)
def test_invalid_parameters_list_what_is_allowed(market, parameters, message):
    with pytest.raises(ValueError, match=message):
        Combiner(**parameters).fit(market.y)


def test_the_blocks_of_days_after_a_skipped_midnight():
    dates = pd.date_range(end="2024-09-10", periods=60)
    local = dates.tz_localize("America/Santiago", nonexistent="shift_forward")
    values = np.random.default_rng(0).normal(50, 5, 60)
    plain, zoned = (
        Combiner().fit(pd.Series(values, index), fh=range(1, 8)).predict_levels() for index in (dates, local)
    )
    pd.testing.assert_series_equal(zoned.tz_localize(None, level=-1), plain)
