"""Adaptive shares and automatic levels, on simulated data whose truth is known."""

import numpy as np
import pandas as pd
import pytest

from sktime_coherent import CopulaTopDownReconciler, E2ETDForecaster


def frame(values, times=None, name="sales"):
    """(stores, items, periods) values as a long frame."""
    stores, items, periods = values.shape
    times = pd.date_range("2022-01-03", periods=periods) if times is None else times[:periods]
    index = pd.MultiIndex.from_product([range(stores), range(items), times], names=["store", "item", "date"])
    return pd.DataFrame({name: values.ravel()}, index)


def model(**params):
    return E2ETDForecaster("ets", hierarchy="store * item", upper="store", **params)


def test_an_item_that_is_out_of_stock_comes_back():
    rng = np.random.default_rng(0)
    in_stock = np.ones((1, 400, 300), bool)
    for day in range(1, 300):
        in_stock[..., day] = rng.random(400) < np.where(in_stock[..., day - 1], 0.99, 0.1)
    out = ~in_stock[0, :, -3:].any(axis=1)
    mean = model().fit(frame(rng.poisson(8 * in_stock)), fh=[1, 25]).predict().to_numpy().reshape(400, 2)
    # A Markov chain is back after h days with probability (1 - 0.89^h) / 1.1.
    np.testing.assert_allclose(mean[out].mean(axis=0), [1.2, 6.0], atol=1.0)


def test_spread_grows_with_the_horizon_and_lasts_over_it():
    rng = np.random.default_rng(0)
    rate = 20 * np.exp(rng.normal(0, 0.04, (1, 200, 300)).cumsum(axis=-1))
    draws = model().fit(frame(rng.poisson(rate)), fh=[1, 20, 21]).predict_samples().to_numpy()
    draws = draws.reshape(1000, 200, 3)
    assert np.median(draws[..., 1].var(axis=0) / draws[..., 0].var(axis=0)) > 1.15
    assert 0.2 < np.mean([np.corrcoef(draws[:, i, 1:].T)[0, 1] for i in range(200)]) < 0.6


@pytest.mark.parametrize(("shape", "low", "high"), [((1, 100, 300), 0.12, 0.6), ((6, 100, 300), -0.02, 0.05)])
def test_an_item_moves_together_across_stores_only_if_it_has(shape, low, high):
    rng = np.random.default_rng(0)
    rate = 10 * np.exp(rng.normal(0, 0.05, shape).cumsum(axis=-1))
    y = frame(rng.poisson(np.broadcast_to(rate, (6, 100, 300))))
    draws = model().fit(y, fh=[20]).predict_samples().to_numpy().reshape(1000, 6, 100)
    assert low < np.mean([np.corrcoef(draws[:, :2, item].T)[0, 1] for item in range(100)]) < high


def test_shares_follow_the_season():
    rng, months = np.random.default_rng(0), pd.period_range("2015-01", periods=72, freq="M")
    rate = 500 * np.exp(0.6 * np.sin(np.arange(72) * np.pi / 6 + rng.uniform(0, 7, (1, 30, 1))))
    mean = model().fit(frame(rng.poisson(rate[..., :60]), months), fh=range(1, 13)).predict()
    assert np.abs(mean.to_numpy().reshape(30, 12) / rate[0, :, 60:] - 1).mean() < 0.05


def test_prices_move_the_shares():
    rng = np.random.default_rng(0)
    price = rng.uniform(1, 9, (1, 60, 1)) * rng.choice([1, 0.7], (2, 60, 204), p=[0.85, 0.15])
    rate = 6 * (price / price.max(axis=-1, keepdims=True)) ** -2
    y, X = frame(rng.poisson(rate[..., :200])), frame(price, name="price")
    past = X.index.get_level_values(-1) <= y.index[-1][-1]
    mean = model().fit(y, X=X[past], fh=range(1, 5)).predict(X=X[~past]).to_numpy()
    assert np.abs(mean.reshape(2, 60, 4) / rate[..., 200:] - 1).mean() < 0.1

    reconciler = CopulaTopDownReconciler("ets", "store").fit(y, X=X[past])
    draws = np.tile(rate[..., 200:].sum(axis=1), (300, 1, 1))
    split = reconciler.disaggregate(draws, X=X[~past]).to_numpy().reshape(300, 2, 60, 4)
    assert np.abs(split.mean(axis=0) / rate[..., 200:] - 1).mean() < 0.1


def test_steady_shares_of_a_swinging_total_stay_tight():
    rng = np.random.default_rng(0)
    rate = np.array([1e5, 3e5, 2e5])[:, None] * rng.uniform(0.5, 1.5, 200)
    fitted = CopulaTopDownReconciler("ets").fit(frame(rng.poisson(rate[None])))
    totals = rng.uniform(3e5, 9e5, (500, 1)).round()
    shares = fitted.disaggregate(totals).to_numpy().reshape(500, 3) / totals
    np.testing.assert_allclose(shares, np.tile([1 / 6, 1 / 2, 1 / 3], (500, 1)), atol=0.01)


def test_small_series_that_hover_at_the_limit_do_not_flip_the_level():
    rates = np.array([200, 200, 200, 200, 3.5, 3.5, 3.5, 3.5, 3.5, 3.5])[:, None]
    sales = np.random.default_rng(0).poisson(rates, (1, 10, 300))
    fits = [E2ETDForecaster(hierarchy="store/item").fit(frame(sales[..., :t])) for t in range(60, 301, 40)]
    assert {fitted.upper_levels_[-1] for fitted in fits} == {"store/item"}


@pytest.mark.parametrize(
    ("items", "rate", "lowest", "verdict"),
    [(20, 50, "store/item", "chosen"), (20, 1, "store", "too noisy"), (700, 50, "store", "too dear")],
)
def test_automatic_levels_say_why(items, rate, lowest, verdict):
    y = frame(np.random.default_rng(0).poisson(rate, (2, items, 60)))
    fitted = E2ETDForecaster("ets", hierarchy="store/item").fit(y)
    assert fitted.upper_levels_[-1] == lowest
    assert fitted.upper_selection_.loc["store/item", "verdict"].startswith(verdict)
    assert fitted.upper_selection_.loc["store", "noise"] == pytest.approx((items * rate) ** -0.5, rel=0.25)
