"""Totals over time, against sums of the draws."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sktime_coherent as sc
from sktime_coherent.datasets import make_prices

MODELS = {
    "retail": sc.E2ETDForecaster(hierarchy="store * (dept/item)", return_totals=True, n_samples=60),
    "paper": sc.CopulaTopDownReconciler("ets", "store", shares="static", return_totals=True, n_samples=60),
    "orders": sc.ICGPSNewsvendor(n_samples=60),
    "pipeline": sc.CensoredDemandImputer() * sc.E2ETDForecaster(n_samples=60),
    "temporal": sc.TemporalCoherentCombiner(["arx"], aggregation="sum", n_samples=60),
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=list(MODELS))
ALPHA = [0.1, 0.9]


def summed(draws, first, last):
    return draws.iloc[:, 0].unstack(-1).iloc[:, first - 1 : last].sum(axis=1).unstack("sample")


def quantiles(draws):
    return np.quantile(draws, ALPHA, axis=1, method="inverted_cdf").T


@every_model
def test_named_windows_are_quantiles_of_summed_draws(shop, model):
    model = model.clone().fit(shop, fh=range(1, 15))
    windows = {"steps": range(3, 10), "times": pd.date_range("2024-03-25", periods=2)}
    totals, draws = model.predict_totals(windows, alpha=ALPHA), model.predict_samples()
    assert totals.index.names == ["store", "dept", "item", "window"]
    assert_allclose(totals.xs("steps", level="window"), quantiles(summed(draws, 3, 9)))
    assert_allclose(totals.xs("times", level="window"), quantiles(summed(draws, 1, 2)))


@every_model
def test_a_month_that_has_begun_includes_its_actuals_and_one_that_goes_on_is_left_out(shop, model):
    model = model.clone().fit(shop["sales"], fh=range(1, 15))
    totals, rest = model.predict_totals("M"), summed(model.predict_samples(), 1, 7).mean(axis=1)
    assert list(totals.index.unique("window")) == [pd.Period("2024-03")]
    so_far = (
        sc.aggregate(shop["sales"], "store * (dept/item)")
        .unstack()
        .loc[rest.index, "2024-03-01":]
        .sum(axis=1)
    )
    assert_allclose(totals, so_far + rest)
    assert_allclose(model.predict_totals({"March": pd.Period("2024-03")}), totals)


@pytest.mark.parametrize("name", ["retail", "paper"])
def test_money_adds_up_at_every_level(shop, name):
    model = MODELS[name].clone().fit(shop, fh=range(1, 8))
    changes = pd.MultiIndex.from_product(
        [["x", "y"], pd.to_datetime(["2024-01-01", "2024-03-28"])], names=["dept", "date"]
    )
    totals = model.predict_totals("W", alpha=ALPHA, weights=pd.Series([1.0, 2.0, 5.0, 0.5], changes))
    draws = model.predict_samples().query("item != '__total' and store != '__total'")
    rows = draws.index.to_frame()
    late = rows["date"] >= "2024-03-28"
    money = draws.mul(np.where(rows["dept"] == "x", np.where(late, 2, 1), np.where(late, 0.5, 5)), axis=0)
    assert_allclose(totals.loc[("A", "x", "x1")], quantiles(summed(money, 1, 7).loc[[("A", "x", "x1")]]))
    assert_allclose(totals.loc[("__total",) * 3], quantiles([summed(money, 1, 7).sum()]))


def test_a_combiner_of_means_gives_means():
    model = sc.TemporalCoherentCombiner(["arx"]).fit(make_prices(20).y, fh=range(1, 25))
    assert_allclose(model.predict_totals("D"), model.predict().mean())


@pytest.mark.parametrize(
    ("windows", "options", "message"),
    [
        ("Y", {}, "longer fh"),
        ("h", {}, "shorter than the steps"),
        ("fortnight", {}, "not one of pandas' periods"),
        ([1, 2], {}, "a dict from names"),
        ({"a": [0, 1]}, {}, "count from 1"),
        ({"a": ["2024-03-01"]}, {}, "'a' is over"),
        ("W", {"weights": pd.Series({"A": 1.0}).rename_axis("store")}, "no value for store='B'"),
    ],
)
def test_bad_requests_name_their_cause(shop, windows, options, message):
    with pytest.raises(ValueError, match=message):
        sc.E2ETDForecaster().fit(shop, fh=range(1, 8)).predict_totals(windows, **options)
