import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sktime_coherent.plotting import plot_regret, plot_stockouts

DAYS = pd.date_range("2024-01-01", periods=5)


def panel(values, times=DAYS):
    """Zeros for the shop "a", and `values` for "b"."""
    return pd.Series([0] * len(values) + values, pd.MultiIndex.from_product([["a", "b"], times]))


@pytest.mark.parametrize("times", [DAYS, DAYS.to_period(), pd.RangeIndex(5)])
def test_lost_demand_is_stacked_on_sold_out_days(drawn, times):
    sales, flags = panel([9, 3, 5, 2, 0], times), panel([0, 0, 1, 0, 1], times) == 1
    demand, orders = panel([9, 3, 7, 2, 4], times), panel([9, 6, 5, 6, 0], times)
    ax = plot_stockouts(sales[sales > 0][::-1], flags, demand=demand, orders=orders, node="b", history=4)
    assert_array_equal(drawn(ax, "sales").datavalues, [3, 2])
    assert_array_equal(drawn(ax, "sales, sold out").datavalues, [5, 0])
    assert [(bar.get_y(), bar.get_height()) for bar in drawn(ax, "lost demand")] == [(5, 2), (0, 4)]
    assert_array_equal(drawn(ax, "order").get_ydata(), [6, 5, 6, 0])
    assert drawn(ax, "sales")[0].get_width() == pytest.approx(0.8)


def test_regret_sums_the_mean_extra_cost(drawn):
    costs = {"best": panel([2, 2, 2, 2, 2]), "ours": panel([8, 4, np.nan, 0, 2])[::-1]}
    assert_array_equal(drawn(plot_regret(costs, reference="best"), "ours").get_ydata(), [3, 4, 4, 3, 3])
    with pytest.raises(ValueError, match="reference must be one of 'best', 'ours'"):
        plot_regret(costs, reference="oracle")
    with pytest.raises(ValueError, match="Only one of 'ours' and 'best' has a cost"):
        plot_regret({**costs, "ours": costs["ours"][1:]}, reference="best")
