import numpy as np
import pandas as pd
import pytest
from sktime.datatypes import check_is_mtype

from sktime_coherent.datasets import make_retail


@pytest.fixture(scope="module")
def retail():
    return make_retail(n_stores=6, n_items=200)


def test_y_is_a_sorted_sktime_hierarchy():
    y, _, _ = make_retail(n_states=11, n_stores=12, n_items=101, n_days=3)
    assert y.index.names == ["state_id", "store_id", "cat_id", "dept_id", "item_id", "date"]
    assert len(y) == 12 * 101 * 3
    assert list(y.index) == sorted(set(y.index))
    assert check_is_mtype(y, "pd_multiindex_hier", "Hierarchical")


def test_sales_are_float32_counts(retail):
    sales = retail.y["sales"]
    assert sales.dtype == np.float32
    assert (sales >= 0).all()
    assert (sales % 1 == 0).all()


@pytest.mark.parametrize(
    ("parent", "child"), [("state_id", "store_id"), ("cat_id", "dept_id"), ("dept_id", "item_id")]
)
def test_keys_nest_as_the_formula_says(retail, parent, child):
    keys = retail.y.index.to_frame(index=False)
    assert f"{parent}/{child}" in retail.hierarchy
    assert (keys.groupby(child)[parent].nunique() == 1).all()


def test_calendar_covers_the_history_and_the_horizon():
    y, X, _ = make_retail(n_days=50, horizon=9)
    assert len(X) == 59
    assert X.index.freq == "D"
    assert X.index[:50].equals(y.index.unique("date"))


def test_the_seed_decides_the_data():
    first, again, other = (make_retail(n_days=30, random_state=seed) for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first.y, again.y)
    pd.testing.assert_frame_equal(first.X, again.X)
    assert not first.y.equals(other.y)


def test_the_horizon_does_not_change_the_sales():
    pd.testing.assert_frame_equal(make_retail(n_days=30, horizon=0).y, make_retail(n_days=30, horizon=90).y)


def test_weekends_promotions_and_events_move_the_total(retail):
    total = retail.y["sales"].groupby("date").sum()
    calendar = retail.X.loc[total.index]
    assert total[total.index.day_of_week >= 5].mean() > 1.15 * total.mean()
    assert total[calendar["promotion"] == 1].mean() > 1.15 * total.mean()
    assert total[calendar["event"] == "holiday"].mean() < 0.8 * total.mean()


def test_some_series_are_intermittent_and_some_smooth(retail):
    zero_share = (retail.y["sales"].to_numpy().reshape(-1, 365)[:, -90:] == 0).mean(axis=1)
    assert (zero_share > 0.7).mean() > 0.1
    assert (zero_share < 0.1).mean() > 0.02


def test_some_items_start_late(retail):
    sold = retail.y["sales"].groupby(["item_id", "date"]).sum().unstack().to_numpy() > 0
    assert 0.05 < (sold.argmax(axis=1) > 60).mean() < 0.25


def test_smallest_size():
    y, X, _ = make_retail(n_states=1, n_stores=1, n_items=1, n_days=1, horizon=0)
    assert len(y) == len(X) == 1


@pytest.mark.parametrize(
    ("name", "value"), [("n_states", 0), ("n_stores", 1), ("n_items", 2.5), ("n_days", 0), ("horizon", -1)]
)
def test_bad_sizes_are_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        make_retail(**{name: value})
