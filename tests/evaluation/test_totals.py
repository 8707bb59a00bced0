"""The metric and the fan chart on the result of `predict_totals`."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from sktime_coherent import E2ETDForecaster
from sktime_coherent.evaluation import WeightedScaledPinballLoss
from sktime_coherent.plotting import plot_fan

ALPHA = np.array([0.1, 0.5, 0.9])
PRICES = pd.Series({"x": 2.0, "y": 5.0}).rename_axis("dept")


@pytest.fixture
def case(shop):
    """The history ends on a Wednesday, 18 days before the data do."""
    is_past = shop.index.get_level_values("date") <= "2024-03-06"
    return E2ETDForecaster(n_samples=100, return_totals=True).fit(shop[is_past], fh=range(1, 19)), is_past


def literal(quantiles, actual, history):
    error = np.array(actual)[:, None] - quantiles.loc["__total"].to_numpy()
    return np.maximum(ALPHA * error, (ALPHA - 1) * error).mean() / np.abs(np.diff(history)).mean()


@pytest.mark.parametrize("prices", [None, PRICES])
def test_weeks_are_scored_and_drawn_as_sums(shop, case, prices):
    model, is_past = case
    totals = model.predict_totals("W", list(ALPHA), prices)
    sales = shop["sales"] if prices is None else shop["sales"].mul(prices, level="dept")
    weeks = sales.groupby("date").sum().resample("W").sum().to_numpy()
    scores = WeightedScaledPinballLoss(ALPHA, prices=prices).by_level(shop[~is_past], totals, shop[is_past])
    assert scores["total"] == pytest.approx(literal(totals, weeks[9:], weeks[:9]))
    lines = {
        line.get_label(): line for line in plot_fan(totals, shop, weights=prices, ax=Figure().gca()).lines
    }
    np.testing.assert_allclose([*lines["history"].get_ydata(), *lines["outcome"].get_ydata()], weeks)


def test_named_windows(shop, case):
    model, is_past = case
    totals = model.predict_totals({"soon": range(1, 7), "later": range(10, 16)}, list(ALPHA))
    days = shop["sales"].groupby("date").sum().to_numpy()
    expected = literal(totals, [days[66:72].sum(), days[75:81].sum()], days[:66].reshape(-1, 6).sum(axis=1))
    metric = WeightedScaledPinballLoss(ALPHA)
    assert metric.by_level(shop[~is_past], totals, shop[is_past])["total"] == pytest.approx(expected)
    for y in (shop, shop[is_past], None):
        ax = plot_fan(totals, y, ax=Figure().gca())
        assert [label.get_text() for label in ax.get_xticklabels()] == ["soon", "later"]


def test_a_week_that_is_observed_in_part_is_skipped(shop, case):
    model, is_past = case
    totals, metric = model.predict_totals("W", list(ALPHA)), WeightedScaledPinballLoss(ALPHA)
    cut = shop[~is_past & (shop.index.get_level_values("date") < "2024-03-21")]
    whole = totals[totals.index.get_level_values(-1) < pd.Period("2024-03-21", "W")]
    assert metric(cut, totals, y_train=shop[is_past]) == metric(shop[~is_past], whole, y_train=shop[is_past])


def test_money_is_never_compared_with_pieces(shop, case):
    with pytest.raises(ValueError, match="weighted"):
        plot_fan(case[0].predict_totals("W", list(ALPHA), PRICES), shop, ax=Figure().gca())
