import numpy as np
import pandas as pd
import pytest
from matplotlib import dates, pyplot
from numpy.testing import assert_allclose, assert_array_equal

from sktime_coherent import aggregate
from sktime_coherent.plotting import plot_calibration, plot_fan, plot_fans, plot_scores

FUTURE = pd.date_range("2024-03-18", periods=7)


def around(y, offsets):
    """Quantiles of the last week at every level, each at a fixed offset from the truth."""
    truth = aggregate(y, "store * dept/item")["sales"].groupby(["store", "dept", "item"]).tail(7)
    return pd.DataFrame({("sales", alpha): truth + offset for alpha, offset in offsets.items()})


@pytest.fixture
def quantiles(shop):
    return around(shop, {0.9: 3, 0.1: -2, 0.5: 1})


@pytest.mark.parametrize(
    ("node", "query", "title"),
    [
        (None, "sales >= 0", "Total"),
        ("B", "store == 'B'", "B"),
        (("A", "y", "y1"), "store == 'A' and item == 'y1'", "A, y, y1"),
        ({"dept": "x"}, "dept == 'x'", "x"),
    ],
)
def test_a_fan_shows_the_nodes_history_and_quantiles(shop, quantiles, drawn, node, query, title):
    untidy = shop[shop["sales"] > 0].sample(frac=1, random_state=0)
    ax = plot_fan(quantiles.sample(frac=1, random_state=0), untidy, node=node, history=10)
    truth = shop.query(query).groupby("date")["sales"].sum().to_numpy()
    assert (ax.get_title("left"), ax.get_ylabel()) == (title, "sales")
    assert_array_equal(drawn(ax, "history").get_ydata(), truth[-17:-7])
    assert_array_equal(drawn(ax, "outcome").get_ydata(), truth[-7:])
    days = dates.date2num(FUTURE)
    assert_array_equal(drawn(ax, "median").get_xydata().T, [days, truth[-7:] + 1])
    corners = set(map(tuple, drawn(ax, "10% to 90%").get_paths()[0].vertices))
    assert corners == {*zip(days, truth[-7:] - 2, strict=True), *zip(days, truth[-7:] + 3, strict=True)}


@pytest.mark.parametrize("convert", [pd.DatetimeIndex.to_period, lambda days: days.tz_localize("Asia/Tokyo")])
def test_a_single_series_and_step(drawn, convert):
    y = pd.Series(np.arange(7.0), convert(FUTURE))
    ax = plot_fan(pd.DataFrame({0.25: 4.0, 0.75: 9.0}, y.index[-1:]), y[:-1])
    assert_array_equal(drawn(ax, "history").get_ydata(), range(6))
    assert_array_equal(drawn(ax, "25% to 75%").get_segments()[0][:, 1], [4, 9])
    ax.figure.canvas.draw()
    assert "19" in [label.get_text() for label in ax.get_xticklabels()]


def test_fans_use_the_axes_given(quantiles):
    axes = pyplot.subplots(1, 2)[1]
    assert plot_fans(quantiles, nodes=["A", "B"], axes=axes) == list(axes)
    assert plot_fan(quantiles, ax=axes[0]) is axes[0]
    assert len(pyplot.get_fignums()) == 1


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda q, y: plot_fan(q, node="C"), "no series store='C'"),
        (lambda q, y: plot_fan(q, node={"shop": "A"}), r"keys of quantiles are \['store'"),
        (lambda q, y: plot_fan(q.drop("__total", level="item")), "return_totals=True"),
        (lambda q, y: plot_fan(q, y.drop("B"), node="B"), "y has no rows for store='B'"),
        (lambda q, y: plot_fan(y), "as predict_quantiles returns"),
        (lambda q, y: plot_calibration(y.query("date < '2024-02-01'"), q), "no value at the times"),
        (lambda q, y: plot_calibration(y, q, levels=["item"]), "must be one of 'total', 'store'"),
    ],
)
def test_mistakes_are_named(shop, quantiles, draw, message):
    with pytest.raises(ValueError, match=message):
        draw(quantiles, shop)


def test_scores_are_matched_by_level(drawn):
    ax = plot_scores({"a": pd.Series({"total": 1, "store": 2}), "b": pd.Series({"store": 4, "total": 3})})
    assert [label.get_text() for label in ax.get_yticklabels()] == ["total", "store"]
    assert [list(drawn(ax, model).datavalues) for model in "ab"] == [[1, 2], [3, 4]]


def test_calibration_counts_outcomes_below_and_allows_for_ties(shop, drawn):
    quantiles = around(shop, {0.1: -1, 0.4: 0, 0.9: 1})
    quantiles.loc[("A", "__total", "__total"), ("sales", 0.1)] = 1e6
    ax = plot_calibration(shop, quantiles, levels=["total", "store"])
    assert_allclose(drawn(ax, "total").get_xydata(), [[0.1, 0], [0.4, 0.4], [0.9, 1]])
    assert_allclose(drawn(ax, "store").get_ydata(), [0.5, 0.4, 1])
    assert_allclose(ax.collections[0].get_segments()[1], [[0.4, 0], [0.4, 1]])
