import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sktime.forecasting.naive import NaiveForecaster

from sktime_coherent import CopulaTopDownReconciler, aggregate

STORES = (slice(None), ["A", "B"], "__total", "__total")


@pytest.fixture
def fitted(shop):
    model = CopulaTopDownReconciler(NaiveForecaster("mean"), "store", return_totals=True, n_samples=2000)
    return model.fit(shop, fh=[1, 2])


def test_the_level_keeps_its_forecasters_distribution(shop, fitted):
    store = aggregate(shop).loc[("A", "__total", "__total")].asfreq("D")
    expected = NaiveForecaster("mean").fit(store, fh=[1, 2]).predict_quantiles(alpha=[0.1, 0.5, 0.9])
    quantiles = fitted.predict_quantiles(alpha=[0.1, 0.5, 0.9]).loc[("A", "__total", "__total")]
    np.testing.assert_allclose(quantiles, expected, atol=1.5)


def test_disaggregate_takes_every_form_and_keeps_the_draws(fitted):
    expected = fitted.predict_samples()
    long = expected.loc[STORES, :].sort_index()
    wide = long["sales"].droplevel(["dept", "item"]).unstack("sample")
    for draws in (expected, long, wide[::-1], long.to_numpy().reshape(2000, 2, 2)):
        assert_frame_equal(fitted.disaggregate(draws), expected)


@pytest.mark.parametrize("total", [3, 200, 5000, 1e8])
def test_a_new_level_is_shared_as_the_old_one_was(total):
    rng = np.random.default_rng(0)
    parts = {
        "steady": pd.Series(rng.poisson(20, 200)),
        "lumpy": pd.Series(rng.negative_binomial(2, 1 / 11, 200)),
    }
    model = CopulaTopDownReconciler().fit(pd.concat(parts, names=["item", "day"]))
    shares = model.disaggregate(np.full((500, 1), total)).groupby("item").mean() / total
    np.testing.assert_allclose(shares, 0.5, atol=0.15)


def test_bad_draws_are_named(fitted):
    with pytest.raises(ValueError, match="2 series"):
        fitted.disaggregate(np.ones((5, 3, 2)))
    one_store = fitted.predict_samples().loc[(slice(None), ["A"]), :]
    with pytest.raises(ValueError, match=r"missing or infinite for store='B'.*2024-03-25"):
        fitted.disaggregate(one_store)


@pytest.mark.parametrize(
    "columns",
    [
        ["AutoETS", "AutoETS-lo-90", "AutoETS-hi-90"],
        ["lo-90", "hi-90"],
        [0.1, 0.5, 0.9],
        ["predictions", "0.1"],
        ["q10", "q90"],
        ["P10", "P90"],
        ["5%", "95%"],
        ["mean", "sd"],
        pd.MultiIndex.from_product([["sales"], [0.05, 0.95]]),
    ],
)
def test_summaries_are_not_read_as_draws(shop, columns):
    model, days = CopulaTopDownReconciler().fit(shop), pd.date_range("2024-03-25", periods=2, name="date")
    with pytest.raises(ValueError, match="with_forecasts"):
        model.disaggregate(pd.DataFrame(50.0, days, columns))


@pytest.mark.parametrize(
    "columns", [[0.0, 1.0, 10.0], ["sample_0", "sample_10"], ["path1", "path2"], ["mean"]]
)
def test_samples_may_have_other_names(shop, columns):
    model, days = CopulaTopDownReconciler().fit(shop), pd.date_range("2024-03-25", periods=2, name="date")
    assert model.disaggregate(pd.DataFrame(50.0, days, columns)).sum().item() == 100 * len(columns)


@pytest.mark.parametrize("value", [0.05, 0.3, 1.7])
def test_small_fractional_draws_keep_their_mean(shop, value):
    totals = (
        CopulaTopDownReconciler().fit(shop).disaggregate(np.full((10_000, 1), value)).groupby("sample").sum()
    )
    assert set(totals["sales"]) == {np.floor(value), np.ceil(value)}
    assert totals["sales"].mean() == pytest.approx(value, abs=4 * np.sqrt(value % 1 * (1 - value % 1) / 1e4))
