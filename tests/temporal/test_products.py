"""Traded products, and histories whose resolution changes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sktime.forecasting.naive import NaiveForecaster

from sktime_coherent import TemporalCoherentCombiner as Combiner
from sktime_coherent.datasets import make_prices


@pytest.mark.parametrize(
    ("product", "alias", "count"),
    [("base", "D", 12), ("peak", "D", 8), ("off-peak", "D", 12), ("weekend", "W", 2), ("week", "W", 2),
     ("peak W", "W", 2), ("off-peak M", "M", 1)],
)  # fmt: skip
def test_products_are_means_of_the_draws_and_the_actuals(product, alias, count):
    y = make_prices(79, tz="Europe/Berlin").y[-24 * 30 :]  # to a Tuesday, and the clocks change on Sunday
    model = Combiner(["arx"], levels=[], window=5, n_samples=51).fit(y, fh=range(1, 24 * 12))
    draws = model.predict_samples()["price"].unstack(0)
    paths = pd.concat([pd.DataFrame(dict.fromkeys(draws, y)), draws]).tz_localize(None)
    peak = np.array([time.day_name()[0] != "S" and 8 <= time.hour <= 19 for time in paths.index])
    hours = {"peak": peak, "off-peak": ~peak, "weekend": paths.index.weekday > 4}
    paths = paths[hours.get(product.split()[0], slice(None))]
    totals = model.predict_totals(product, alpha=[0.1, 0.5])
    expected = paths.groupby(paths.index.to_period(alias)).mean().loc[totals.index]
    assert len(totals) == count
    assert_allclose(totals, expected.quantile([0.1, 0.5], axis=1).T)
    assert_allclose(model.predict_totals(product), expected.mean(axis=1), atol=0.05)


def test_products_that_cannot_be_had_are_refused():
    model = Combiner(["arx"], window=5).fit(make_prices(12).y, fh=range(1, 25))  # to a Friday
    with pytest.raises(ValueError, match="No delivery of 'peak'"):
        model.predict_totals("peak")
    with pytest.raises(ValueError, match="straddle"):
        model.fit(make_prices(10, freq="6h").y, fh=range(1, 5)).predict_totals("peak")


def switching(aggregation, tz=None):
    """Quarter-hours with their regressors, the same with hours first, and those hours split by hand."""
    y, X = make_prices(86, freq="15min", tz=tz)
    fine = X.join(y)[-96 * 16 - 4 * (tz is None) + 4 :]
    hours = fine[: -96 * 3].resample("h").agg(aggregation)
    split = hours.reindex(fine.index[: -96 * 3], method="ffill") / (4 if aggregation == "sum" else 1)
    return hours, fine[-96 * 3 :], pd.concat([split, fine[-96 * 3 :]])


def fitted(table, aggregation, fh=range(1, 97), **options):
    model = Combiner(["arx"], aggregation=aggregation, window=6, **options)
    return model.fit(table["price"].dropna(), X=table.drop(columns="price"), fh=fh)


@pytest.mark.parametrize(("aggregation", "tz"), [("mean", None), ("sum", "Europe/Berlin")])
def test_hours_before_quarter_hours_count_in_fit_and_in_update(aggregation, tz):
    hours, quarters, by_hand = switching(aggregation, tz)
    expected = fitted(by_hand, aggregation, levels=[96, 4]).predict_quantiles()
    mixed = pd.concat([hours, quarters])
    assert_allclose(
        fitted(mixed.sample(frac=1, random_state=0), aggregation, levels=[96, 4]).predict_quantiles(),
        expected,
    )
    model = fitted(hours, aggregation, range(1, 25), sp=24, levels=[24])
    model.update(quarters["price"].dropna(), X=quarters.drop(columns="price"))
    assert (model.sp_, model.levels_) == (96, [96, 4, 1])
    assert_array_equal(model.predict().index, expected.index)
    assert_allclose(model.predict_quantiles(), expected)


def test_blank_quarters_hourly_regressors_and_a_panel_are_read_alike():
    hours, quarters, by_hand = switching("mean")
    y, X = pd.concat([hours, quarters])["price"].dropna(), by_hand[["wind"]].resample("h").mean()
    model = Combiner(["arx"], levels=[], window=6)
    expected = model.fit(
        by_hand["price"].dropna(), X=X.reindex(by_hand.index, method="ffill"), fh=[1, 2]
    ).predict()
    assert_allclose(model.fit(y.asfreq("15min"), X=X, fh=[1, 2]).predict(), expected)
    panel = pd.concat({"switched": y, "hourly": y.resample("h").mean()}).to_frame()
    assert_allclose(model.fit(panel, X=X, fh=[1, 2]).predict().loc["switched", "price"], expected)


def test_a_failed_switch_changes_nothing_and_a_stray_time_is_no_switch():
    hours, quarters, _ = switching("mean")
    model = fitted(hours, "mean")
    with pytest.raises(ValueError, match="X is missing"):
        model.update(quarters["price"].dropna())
    assert model.sp_ == 24 and model.cutoff[0] == hours.index[-1]
    stray = pd.concat([hours["price"][-24:], hours["price"][-1:].shift(freq="15min")])
    with pytest.raises(ValueError, match="falls between"):
        model.update(stray)
    with pytest.raises(ValueError, match="count the old periods"):
        Combiner([NaiveForecaster(sp=24)], levels=[], backtest=1).fit(hours["price"]).update(
            quarters["price"]
        )


def test_days_have_no_peak_or_off_peak():
    model = Combiner().fit(make_prices(30).y.resample("D").mean(), fh=range(1, 9))
    for product in ("peak", "off-peak"):
        with pytest.raises(ValueError, match="straddle"):
            model.predict_totals(product)
    assert_allclose(model.predict_totals("base"), model.predict(), rtol=0.01)
