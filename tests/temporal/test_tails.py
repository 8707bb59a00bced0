"""Skew, limits, spikes, corrections and late regressors."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sktime_coherent import TemporalCoherentCombiner as Combiner
from sktime_coherent.datasets import make_prices

DAY = range(1, 25)


def draws_of(model, **options):
    return model.predict_samples(**options).iloc[:, 0].unstack().to_numpy()


def width(model, **options):
    return np.diff(model.predict_interval(**options)).mean()


def solar(n_days=60):
    hours, rng = pd.date_range("2024-03-01", periods=24 * n_days, freq="h"), np.random.default_rng(0)
    sun = np.clip(np.sin((hours.hour - 6) * np.pi / 12), 0, None).round(9)
    return pd.Series(1000 * sun * np.repeat(rng.uniform(0.1, 1, n_days), 24), hours)


@pytest.mark.parametrize("sign", [1, -1])
def test_skewed_noise_gives_its_own_quantiles(sign):
    noise = np.random.default_rng(0).exponential(10, 6 * 400)
    y = pd.Series(sign * noise - 5, pd.date_range("2023-01-01", periods=len(noise), freq="4h"))
    model = Combiner(["arx"], floor=None).fit(y, fh=range(1, 7))
    low, median, high = model.predict_quantiles(alpha=[0.05, 0.5, 0.95]).mean()[::sign]
    assert (high - median) / (median - low) > 2  # 3.6 for the law itself, and 1 for mirrored paths
    assert_allclose(draws_of(model).mean(axis=0), model.predict())


def test_solar_power_rests_at_night_and_is_never_negative():
    model = Combiner(["arx", "network"]).fit(solar(), fh=range(1, 49))
    draws = draws_of(model)
    assert draws.min() == 0 and not draws[:, [0, 3, 23, 26]].any()
    assert draws[:, 12].std() > 100
    assert_allclose(draws.mean(axis=0)[10:15], model.predict()[10:15], rtol=1e-3)
    blocks = model.predict_level_samples().iloc[:, 0].unstack(0)
    assert_allclose(blocks.loc[24].iloc[0], draws[:, :24].mean(axis=1))


def test_a_cap_is_found_where_values_pile_up_and_not_among_small_counts():
    assert draws_of(Combiner(["arx"]).fit(solar().clip(upper=600), fh=DAY)).max() == 600
    counts = solar() * 0 + np.random.default_rng(0).binomial(3, 0.4, 24 * 60)
    assert draws_of(Combiner(["arx"]).fit(counts, fh=DAY)).max() > 3


def test_given_limits_hold_for_each_series_and_none_lifts_them():
    y = pd.concat({"east": solar(), "west": solar()}, names=["farm", "time"]).to_frame("power")
    model = Combiner(["arx"], floor=-3, cap={"east": 400, "west": 700}).fit(y, fh=DAY)
    draws = model.predict_samples()["power"].groupby("farm")
    assert draws.max().tolist() == [400, 700] and draws.min().tolist() == [-3, -3]
    assert draws_of(Combiner(["arx"], floor=None).fit(solar(), fh=DAY)).min() < -10


@pytest.mark.parametrize("limits", [{"floor": "zero"}, {"cap": np.nan}, {"floor": 5, "cap": 4}])
def test_wrong_limits_are_refused(limits):
    with pytest.raises(ValueError, match=f"{next(iter(limits))} must"):
        Combiner(["arx"], **limits).fit(solar(5))


@pytest.mark.parametrize("value", [3000, -500, 1e7])
@pytest.mark.parametrize("hours_ago", [1, 16, 24 * 7 - 8])
def test_one_spike_moves_neither_the_forecast_nor_the_band(value, hours_ago):
    y, X = make_prices(70)
    spiked = y.mask(y.index == y.index[-hours_ago], value)
    clean, spoilt = (Combiner(["arx", "kernel"]).fit(part, X=X, fh=DAY) for part in (y, spiked))
    assert (spoilt.predict() - clean.predict()).abs().mean() < 0.2 * width(clean)
    assert 0.7 < width(spoilt) / width(clean) < 1.6


@pytest.mark.parametrize("spoilt", ["y", "X"])
def test_a_correction_leaves_no_trace(market, spoilt):
    y, X = market
    day = y.index[-72:-48]
    wrong_y, wrong_X = y.copy(), X.copy()
    (wrong_y if spoilt == "y" else wrong_X).loc[day] *= 100
    model = Combiner(["arx", "kernel"]).fit(wrong_y, X=wrong_X, fh=DAY).update(y[day], X=X.loc[day])
    assert_allclose(model.predict_quantiles(), model.clone().fit(y, X=X, fh=DAY).predict_quantiles())


def test_a_late_regressor_widens_the_band_by_what_it_explains():
    rng, time = np.random.default_rng(0), pd.date_range("2024-01-01", periods=6 * 201, freq="4h")
    X = pd.DataFrame({"wind": np.repeat(rng.normal(size=201), 6), "idle": rng.normal(size=len(time))}, time)
    X.iloc[-12:, 0] = 0.1
    y = (10 * X["wind"] + rng.normal(size=len(time)))[:-6]
    model = Combiner(["arx"]).fit(y, X=X[:-6], fh=range(1, 7))
    # Yesterday's wind is off by sqrt(2), and the band of the noise alone is 3.3 wide.
    assert width(model, X=X.assign(wind=np.nan)[-6:]) == pytest.approx(
        2 * stats.norm.ppf(0.95) * 14, rel=0.35
    )
    assert width(model, X=X.assign(idle=np.nan)[-6:]) < 1.2 * width(model, X=X) < 15


def test_missing_last_days_widen_the_band_of_a_random_walk():
    rng, time = np.random.default_rng(0), pd.date_range("2024-01-01", periods=6 * 200, freq="4h")
    y = pd.Series(np.repeat(rng.normal(size=200).cumsum(), 6) + rng.normal(0, 0.3, len(time)), time)
    model = Combiner(["arx"], floor=None)
    fresh, stale = (width(model.fit(y[:-18].reindex(index), fh=range(1, 7))) for index in (time[:-18], time))
    four_days_ahead = 2 * stats.norm.ppf(0.95) * np.hypot(2, 0.3)
    assert fresh < 0.85 * four_days_ahead < stale < 1.15 * four_days_ahead


def test_a_prediction_changes_no_later_result():
    y, _ = make_prices(40, freq="4h")
    asked, left = (Combiner(["arx"], window=20).fit(y[:-12], fh=range(1, 7)) for _ in range(2))
    saved = pickle.dumps(asked)
    asked.predict(range(1, 25))
    assert pickle.dumps(asked) == saved
    for model in (asked, left):
        model.update(y[-12:-6]).update(y[-6:])
    assert_array_equal(asked.predict_quantiles(), left.predict_quantiles())
    assert_allclose(asked.predict_quantiles(range(1, 13)), left.predict_quantiles(range(1, 13)))


def test_threads_get_their_own_horizons():
    y, _ = make_prices(30, freq="4h")
    model, horizons = Combiner(["arx"]).fit(y, fh=1), [range(1, n) for n in (3, 20, 9, 14)] * 4
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.predict_quantiles, horizons))
    whole = model.clone().fit(y, fh=1).predict_quantiles(range(1, 20))
    for result, fh in zip(results, horizons, strict=True):
        assert_allclose(result, whole[: len(fh)])
