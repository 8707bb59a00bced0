"""The baselines, the closed loop and the cost."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sktime.forecasting.naive import NaiveForecaster

from sktime_coherent import ICGPSNewsvendor
from sktime_coherent.evaluation import NewsvendorCost, simulate_orders
from sktime_coherent.newsvendor import baselines


def censored(demand, stock):
    stock = np.broadcast_to(stock, demand.shape).astype(float)
    return np.minimum(demand, stock), demand > stock, stock


def test_sample_average_is_numpys_quantile():
    history = censored(np.random.default_rng(0).gamma(3, 4, (5, 40)), 15)
    expected = np.quantile(history[0], 0.6, axis=1, method="inverted_cdf")
    np.testing.assert_array_equal(baselines.SampleAverage(0.6)(*history), expected)


def test_kaplan_meier_is_scipys():
    rng = np.random.default_rng(0)
    sales, short, stock = censored(rng.poisson(9, (5, 61)), rng.integers(6, 14, (5, 61)))
    for row, order in enumerate(baselines.KaplanMeier(0.6)(sales, short, stock)):
        cdf = stats.ecdf(stats.CensoredData.right_censored(sales[row], short[row])).cdf
        assert order == cdf.quantiles[cdf.probabilities >= 0.6][0]
    assert baselines.KaplanMeier(0.6)(*censored(np.full((1, 9), 20), 8)) == [10]


def test_thompson_sampling_draws_from_the_posterior():
    demand = np.array([3.0, 9.0, 5.0, 12.0])
    orders = baselines.ThompsonSampling(0.9, 1.5, 4, 80)(*censored(np.tile(demand, (4000, 1)), 8))
    rates = np.linspace(1e-4, 0.3, 3000)
    law = stats.weibull_min(1.5, scale=rates ** (-1 / 1.5))
    posterior = stats.gamma(4, scale=1 / 80).pdf(rates) * law.pdf(3) * law.pdf(5) * law.sf(8) ** 2
    assert orders.mean() == pytest.approx(np.average(law.ppf(0.9), weights=posterior), rel=0.02)


def test_online_gradient_finds_the_quantile(long):
    demand = np.random.default_rng(0).uniform(0, 10, (30, 600))
    played = simulate_orders(baselines.OnlineGradient(0.8, max_order=12), long(demand), first_order=1)
    assert played["order"].groupby("series").last().mean() == pytest.approx(8, abs=0.3)


@pytest.mark.parametrize(("stock", "order"), [(95, 79), (80, 80), (40, 40 + 160 * 0.4 / 0.6)])
def test_the_three_cases_of_rcn(stock, order):
    history = censored(np.tile(np.arange(100.0), (1, 5)), stock)
    assert baselines.RobustCensoredNewsvendor(0.8, max_order=200)(*history) == pytest.approx([order])


@pytest.mark.parametrize("params", [{}, {"strict": True}, {"stock": "shelf"}])
def test_the_closed_loop_is_a_refit_on_what_the_shop_saw(data, params):
    demand, X = data.demand.loc[data.y.index], data.X[["promotion"]]
    model = ICGPSNewsvendor(**params)
    played = simulate_orders(model, demand.sample(frac=1, random_state=0), X, first_order=12, warm_up=68)
    stock = played["order"].reindex(demand.index).fillna(12)
    seen = X.assign(stockout=demand["demand"] >= stock + params.get("strict", 0), shelf=stock)
    past = demand.index.get_level_values("date") < "2024-03-10"
    model.set_params(covariates=["promotion"]).fit(demand["demand"].clip(upper=stock)[past], X=seen, fh=1)
    np.testing.assert_allclose(played["order"].iloc[1::2], model.predict(), atol=1)
    assert played["stockout"].equals(played["sales"] == played["order"])


def test_a_forecaster_that_ignores_stockouts_never_recovers():
    played = simulate_orders(NaiveForecaster("mean"), pd.Series(np.full(15, 30.0)), first_order=10)
    assert (played["order"] == 10).all()


def test_the_closed_loop_refuses_unknown_demand():
    with pytest.raises(ValueError, match="demand is unknown at 1"):
        simulate_orders(baselines.SampleAverage(0.5), pd.Series([1, np.nan, 2]), first_order=1, warm_up=1)


def test_cost_matches_rows_by_label(long):
    demand, orders = long(np.array([[5, 0, np.nan], [2, 7, 4]])), long(np.array([[3, 1, 9], [4, 4, 4]]))
    metric = NewsvendorCost({0: 10, 1: 2}, 1)
    assert metric(demand[demand["sales"] != 0][::-1], orders) == pytest.approx((20 + 1 + 2 + 6 + 0) / 5)
    with pytest.raises(ValueError, match="none of the rows"):
        metric(demand.rename({0: 7, 1: 8}), orders)


def test_cost_skips_totals_and_days_that_are_still_to_come(long):
    demand = long(np.random.default_rng(0).poisson(20, (2, 10)))
    orders = long(np.full((3, 14), 25)).rename({2: "__total"})
    short = demand["sales"] - 25
    assert NewsvendorCost()(demand, orders) == pytest.approx(np.maximum(9 * short, -short).mean())
