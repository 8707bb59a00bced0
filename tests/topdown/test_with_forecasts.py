"""Forecasts made elsewhere, and overrides."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

from sktime_coherent import CopulaTopDownReconciler, E2ETDForecaster, aggregate

DAYS, T = pd.date_range("2024-01-01", "2024-05-10"), "__total"
AHEAD, NAMES, FORMULA = DAYS[-21:], ["store", "item", "date"], "store * item"
"""The history ends on 19 April."""


def long(values, times, stores="AB", items=(1, 2, 3)):
    index = pd.MultiIndex.from_product([list(stores), items, times], names=NAMES)
    return pd.DataFrame({"sales": np.broadcast_to(values, index.levshape).ravel()}, index)


SALES = long(np.random.default_rng(0).poisson([[40], [20], [0.3]], (2, 3, len(DAYS))), DAYS)
Y = SALES[SALES.index.get_level_values(-1) < AHEAD[0]]


@pytest.fixture(scope="module", params=["auto", "item", "reconciler"])
def model(request):
    common = {"hierarchy": FORMULA, "return_totals": True}
    if request.param == "reconciler":
        return CopulaTopDownReconciler(**common).fit(Y, fh=range(1, 22))
    return E2ETDForecaster(upper=FORMULA if request.param == "item" else "auto", **common).fit(
        Y, fh=range(1, 22)
    )


def plan(*rows):
    return pd.DataFrame(rows, columns=[*NAMES, "sales"]).set_index(NAMES)


def draws(model, **options):
    wide = model.predict_samples(**options)["sales"].unstack("sample")
    bottom = wide[~wide.index.to_frame().isin([T]).any(axis=1)]
    bottom = bottom.set_axis(bottom.index.remove_unused_levels())
    assert_allclose(aggregate(bottom, FORMULA).loc[wide.index], wide)
    assert wide.min().min() >= 0
    return wide


def test_item_means_are_followed_and_the_rest_stays_ours(model):
    before = model.predict()
    after = model.with_forecasts(long([[70], [5]], AHEAD[:7], "A", (1, 3))).predict()["sales"].unstack()
    assert_allclose(after.loc[[("A", 1), ("A", 3)], AHEAD[:7]].mean(axis=1), [70, 5], rtol=0.02)
    assert_allclose(
        after.loc[("A", 1), AHEAD[7:]].mean(), before.loc[("A", 1), "sales"][7:].mean(), rtol=0.02
    )
    assert_allclose(after.loc[("B", T)].mean(), before.loc[("B", T)].mean(), rtol=0.02)
    assert_frame_equal(model.predict(), before)


def test_a_total_alone_is_followed_and_shared_as_ours_was(model):
    before = model.predict()["sales"].unstack().mean(axis=1)
    after = model.with_forecasts(pd.Series(240.0, AHEAD)).predict()["sales"].unstack().mean(axis=1)
    assert_allclose(after, before * 240 / before[T, T], rtol=0.02, atol=0.03)


def test_means_at_several_levels_are_those_of_dense_mint(model):
    rng, bottom = np.random.default_rng(0), long([[45], [25], [30]], AHEAD[:1])
    mean = aggregate(bottom, FORMULA)["sales"]
    mean, sd = mean * rng.uniform(0.8, 1.2, len(mean)), rng.uniform(2, 6, len(mean))
    table = pd.DataFrame({"m": mean, "m-lo-80": mean - 1.28155 * sd, "m-hi-80": mean + 1.28155 * sd})
    summing = aggregate(pd.DataFrame(np.eye(6), bottom.index), FORMULA).to_numpy()
    weighted = summing.T / sd**2
    expected = summing @ np.linalg.solve(weighted @ summing, weighted @ mean)
    assert_allclose(draws(model.with_forecasts(table), fh=1).mean(axis=1)[mean.index], expected, rtol=0.01)


@pytest.mark.parametrize("series", [(T, T), ("A", T), (T, 1), ("B", 2)])
@pytest.mark.parametrize("as_draws", [False, True])
def test_quantiles_and_draws_keep_their_shape(model, series, as_draws):
    law, alpha = stats.lognorm(0.4, scale=100), [0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99]
    index = pd.MultiIndex.from_tuples([(*series, AHEAD[0])], names=NAMES)
    table = pd.DataFrame([law.ppf(alpha)], index, alpha)
    if as_draws:
        table = pd.concat(
            {k: pd.Series(law.ppf((k + 0.5) / 200), index) for k in range(200)}, names=["sample"]
        )
    found = model.with_forecasts(table).predict_quantiles(fh=1, alpha=[0.05, 0.5, 0.95]).loc[series]
    assert_allclose(found.iloc[0], law.ppf([0.05, 0.5, 0.95]), rtol=0.08)


def test_past_errors_give_the_weights_and_the_spread(model):
    rng, recent = np.random.default_rng(0), aggregate(Y, FORMULA)["sales"].unstack().iloc[:, -60:]
    table = plan((T, T, AHEAD[0], 300), ("A", T, AHEAD[0], 100), ("B", T, AHEAD[0], 100))
    for errors, total in (([1, 25, 25], 300), ([60, 1, 1], 200)):
        past = recent.loc[[(T, T), ("A", T), ("B", T)]] + rng.choice([-1, 1], (3, 60)) * np.c_[errors]
        found = draws(model.with_forecasts(table, past=past.stack()), fh=1).loc[(T, T)]
        assert found.mean(axis=1).item() == pytest.approx(total, abs=3)
    assert found.std(axis=1).item() == pytest.approx(60, rel=0.2)


def test_tables_of_other_packages_and_from_files_mean_the_same(model):
    mean = aggregate(long([[50], [10], [2]], AHEAD[:2]), "store/item")["sales"]
    table = pd.DataFrame({0.1: 0.7 * mean, 0.9: 1.4 * mean})
    expected, flat = model.with_forecasts(table).predict(fh=[1, 2]), table.reset_index()
    ids = ("all/" + flat["store"] + "/" + flat["item"].astype(str)).str.replace(f"/{T}", "")
    forms = [
        table[::-1],
        pd.read_csv(io.StringIO(table.to_csv())),
        pd.concat({"sales": table}, axis=1),
        table.set_axis(pd.MultiIndex.from_product([["sales"], [0.8], ["lower", "upper"]]), axis=1),
        pd.DataFrame({"unique_id": ids, "ds": flat["date"], "ETS-hi-80": flat[0.9], "ETS-lo-80": flat[0.1]}),
        pd.DataFrame(
            {
                "item_id": ids,
                "timestamp": flat["date"],
                "target_name": "y",
                "predictions": 0,
                "0.1": flat[0.1],
                "0.9": flat[0.9],
            }
        ),
    ]
    for form in forms:
        assert_frame_equal(model.with_forecasts(form).predict(fh=[1, 2]), expected)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (plan(("C", 1, AHEAD[0], 5)), "store='C', item='1'.*no series or total"),
        (plan(("A", 1, DAYS[50], 5)), "Pass forecasts of earlier times as past"),
        (plan(("A", 1, AHEAD[0], 5), ("A", 1, AHEAD[0], 6)), "duplicate"),
        (plan(("A", 1, AHEAD[0], np.inf)), "infinite"),
        (plan(("A", 1, AHEAD[0], 5)).assign(other=3), "several forecasts"),
        (plan(("A", 1, AHEAD[0], 5)).set_axis([0.9], axis=1), "two or more"),
        (pd.DataFrame({"unique_id": ["A_1"], "ds": AHEAD[0], "ETS": 5}), "id 'A_1'"),
        (np.ones(3), "pandas"),
    ],
)
def test_bad_tables_are_named(model, table, message):
    with pytest.raises(ValueError, match=message):
        model.with_forecasts(table)


def test_overrides_across_series_and_time_hold_in_every_draw(model):
    april, week = pd.Period("2024-04"), pd.Period("2024-05-01", "W")
    rows = [
        ("A", T, april, 2500),
        (T, 1, week, 300),
        (T, T, AHEAD[10], 150),
        ("B", 3, week, 5),
        ("B", 2, AHEAD[1], 0),
    ]
    steered = model.with_forecasts(pd.DataFrame(rows, columns=[*NAMES, "sales"]), exact=True)
    wide = draws(steered)
    assert (wide % 1 == 0).all().all()
    assert (
        wide.loc[("A", T)][:"2024-04"].sum() + Y.loc["A"].unstack(0)["2024-04":].sum().sum() == 2500
    ).all()
    assert (wide.loc[(T, 1)]["2024-04-29":"2024-05-05"].sum() == 300).all()
    assert (wide.loc[("B", 3)]["2024-04-29":"2024-05-05"].sum() == 5).all()
    assert (wide.loc[(T, T, AHEAD[10])] == 150).all() and (wide.loc[("B", 2, AHEAD[1])] == 0).all()
    assert wide.loc[("A", 1, AHEAD[0])].std() > 3
    assert wide.loc[("B", 2)].iloc[2:10].mean().mean() == pytest.approx(20, rel=0.1)
    assert steered.predict_totals("M", alpha=[0.01, 0.99]).loc[("A", T, april)].tolist() == [2500, 2500]
    assert_allclose(steered.predict(fh=[2]).loc[("B", 2)], 0)


def test_overrides_outlast_saving_and_updates_and_can_be_changed(model):
    steered = model.with_forecasts(long(55, AHEAD, "B", (1,))).with_forecasts(
        plan(("A", T, "2024-04", 9000)), exact=True
    )
    steered = pickle.loads(
        pickle.dumps(steered.with_forecasts(plan(("A", T, "2024-04", 2400.5)), exact=True))
    )
    steered.update(SALES[SALES.index.get_level_values(-1).isin(AHEAD[:3])])
    assert_allclose(steered.predict_totals("M", alpha=[0.01, 0.99]).loc[("A", T)].iloc[0], 2400.5)
    assert_allclose(steered.predict(fh=[1, 2]).loc[("B", 1)], 55, rtol=0.02)


def test_a_series_that_never_sold_takes_a_forecast_and_an_override():
    model = E2ETDForecaster(hierarchy=FORMULA, return_totals=True).fit(
        Y * long([[1], [1], [0]], DAYS[:-21]), fh=1
    )
    for exact in (False, True):
        found = (
            model.with_forecasts(plan((T, 3, AHEAD[0], 40)), exact=exact)
            .predict()["sales"]
            .xs(3, level="item")
        )
        assert_allclose(found.loc[["A", "B", T]], [20, 20, 40], rtol=0.06)


def test_overrides_at_odds_are_named(model):
    table = plan(("A", T, AHEAD[0], 50), ("B", T, AHEAD[0], 7), ("A", 1, AHEAD[0], 60))
    with pytest.raises(
        ValueError, match=r"contradict each other: 50 for store='A'.*; 60 for store='A', item='1'[^;]*$"
    ):
        model.with_forecasts(table, exact=True)
    with pytest.raises(ValueError, match=r"100 for store='A'.* is below the 1\d+ that were sold so far"):
        model.with_forecasts(plan(("A", T, pd.Period("2024-04"), 100)), exact=True)


@pytest.mark.parametrize("make", [pd.period_range, pd.date_range])
@pytest.mark.parametrize("week", ["2024-03-04/2024-03-10", pd.Period("2024-03-04", "W")])
def test_weekly_sales_take_a_week_as_text_and_beside_a_month(make, week):
    weeks = make(end="2024-02-25", periods=60, freq="W")
    y = long(np.random.default_rng(0).poisson(20, (2, 3, 60)), weeks)
    table = pd.DataFrame({"store": ["A", "B"], "date": [week, pd.Period("2024-03")], "sales": [77, 500]})
    model = E2ETDForecaster(n_samples=50).fit(y, fh=range(1, 7)).with_forecasts(table, exact=True)
    by_store = model.predict()["sales"].groupby(["store", "date"]).sum().unstack()
    assert by_store.loc["A"].iloc[1] == pytest.approx(77)
    assert model.predict_totals("M").loc["B"].xs("2024-03", level="window")["sales"].sum() == pytest.approx(
        500
    )
