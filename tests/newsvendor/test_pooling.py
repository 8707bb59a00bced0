"""What series learn from each other and from earlier years, against the laws that made them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

from sktime_coherent import CensoredDemandImputer, ICGPSNewsvendor
from sktime_coherent.newsvendor.pooling import series_blocks

DAYS = pd.date_range("2022-03-01", periods=1100)


def frame(values, name="sales", times=DAYS):
    index = pd.MultiIndex.from_product([range(len(values)), times[: values.shape[1]]], names=["item", "date"])
    return pd.DataFrame({name: values.ravel()}, index)


def promotions(n_days=120):
    """Item 0 is promoted for the first time on the last day. A promotion doubles demand."""
    rng = np.random.default_rng(0)
    promoted = (rng.random((30, n_days + 1)) < 0.1) * 1.0
    promoted[0], promoted[:, -1] = 0, 1
    return rng.poisson(20 * (1 + promoted)), promoted


@pytest.mark.parametrize("column", ["flag", "price", "category"])
def test_a_first_promotion_gets_the_effect_of_the_others(column):
    demand, promoted = promotions()
    values = {"flag": promoted, "price": 4 - promoted, "category": np.where(promoted, "leaflet", "none")}
    y, X = frame(demand[:, :-1]), frame(values[column], column)
    pooled, alone = (
        ICGPSNewsvendor(stockout=None, pooled=p).fit(y, X, fh=1).predict() for p in (True, False)
    )
    assert pooled.iloc[0, 0] == pytest.approx(stats.poisson(40).ppf(0.9), rel=0.12)
    assert alone.iloc[0, 0] < 30


def test_promotions_that_sell_out_are_pooled_as_demand():
    demand, promoted = promotions()
    stock = np.random.default_rng(1).integers(26, 44, demand.shape)
    stock[0, -1] = 26
    X = frame(promoted, "promotion").assign(stockout=(demand >= stock).ravel())
    sales = np.minimum(demand, stock)
    assert ICGPSNewsvendor().fit(frame(sales[:, :-1]), X, fh=1).predict_demand().iloc[0, 0] > 37
    completed = CensoredDemandImputer(method="mean").fit_transform(frame(sales), X)
    assert completed.loc[0].iloc[-1, 0] == pytest.approx(40, rel=0.12)


def test_updates_learn_from_a_first_campaign_a_new_item_and_a_correction():
    promoted = promotions()[1]
    promoted[:, :115], promoted[1:, 115:117] = 0, 1
    y, X = frame(np.random.default_rng(0).poisson(20 * (1 + promoted[:, :-1]))), frame(promoted, "promotion")
    day, item = y.index.codes[1], y.index.codes[0]
    model = ICGPSNewsvendor(stockout=None).fit(y[(day < 115) & (item > 0)], X, fh=1)
    assert model.update(y[(day >= 115) & (item > 0)]).predict_demand().min().item() > 33
    spoilt = y[item == 0] * 3
    assert_frame_equal(
        model.update(spoilt, X).update(y[item == 0], X).predict(), model.clone().fit(y, X, fh=1).predict()
    )


@pytest.mark.parametrize(("freq", "length"), [("D", 1), ("W-MON", 7)])
def test_christmas_is_ordered_for_from_other_years_and_other_items(freq, length):
    times = pd.date_range("2022-03-07", "2025-02-28", freq=freq)
    days = pd.date_range(times[0], periods=length * len(times))
    share = ((days.month == 12) & (days.day >= 10) & (days.day < 24)).reshape(-1, length).mean(axis=1)
    mean, rush = np.outer(np.linspace(2, 10, 40), 1 + 1.5 * share), share > 0.5
    demand, origin = np.random.default_rng(0).poisson(mean), times.searchsorted("2024-12-02")
    demand[0, : origin - 140 // length] = 0  # a new item
    y, fh = frame(demand[:, :origin], times=times), range(1, 42 // length + 1)
    day = y.index.codes[1]
    model = ICGPSNewsvendor().fit(y[day < origin - 3], fh=fh).update(y[day >= origin - 3])
    coming = slice(origin, origin + len(fh))
    service = stats.poisson(mean[:, coming]).cdf(model.predict().unstack())
    assert service[:, rush[coming]].mean() > 0.82
    assert service[0, rush[coming]].mean() > 0.7
    assert 0.88 < service[:, ~rush[coming]].mean() < 0.96
    assert_frame_equal(pickle.loads(pickle.dumps(model)).predict(), model.predict())


@pytest.mark.parametrize("shape", [(3, 100), (9, 1000), (6000, 1), (2, 5000)])
def test_a_block_is_never_cut_again(shape):
    keys = pd.MultiIndex.from_product(map(range, shape), names=["store", "item"]).to_frame(index=False)
    block = series_blocks(keys)
    assert np.bincount(block).min() > 0
    assert all(not series_blocks(keys[block == number]).any() for number in np.unique(block))
