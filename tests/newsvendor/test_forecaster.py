"""What ICGPSNewsvendor orders and predicts, against laws that are known."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

from sktime_coherent import ICGPSNewsvendor
from sktime_coherent._core.inventory.newsvendor import complete_paths
from sktime_coherent.datasets import make_stockouts
from sktime_coherent.evaluation import simulate_orders

WEEK = range(1, 8)
POLICIES = [{}, {"policy": "path", "lookahead": 10}]


def day(y):
    return y.groupby(level=[0, 1]).cumcount().to_numpy()


def views(model, X=None):
    parts = model.predict(X=X), model.predict_quantiles(X=X, alpha=[0.3]), model.predict_samples(X=X)
    return np.concatenate([part.to_numpy().ravel() for part in parts])


@pytest.mark.parametrize(
    "law", [stats.gamma(4, scale=5), stats.lognorm(0.6, scale=0.3), stats.nbinom(5, 0.2)]
)
def test_quantiles_are_those_of_demand_and_not_of_sales(long, law):
    demand, stock = law.rvs((60, 250), random_state=0), law.ppf(0.65)
    y, X = long(np.minimum(demand, stock)), long(demand >= stock, "stockout")
    quantiles = ICGPSNewsvendor().fit(y, X=X, fh=1).predict_quantiles(alpha=[0.25, 0.5, 0.9])
    np.testing.assert_allclose(quantiles.mean(), law.ppf([0.25, 0.5, 0.9]), rtol=0.08)
    assert ICGPSNewsvendor().fit(y, fh=1).predict().mean().item() < 0.85 * law.ppf(0.9)


def test_orders_meet_the_service_level_on_each_weekday_and_promotion():
    y, X, future, demand = make_stockouts(n_stores=10, n_items=40, n_days=150, horizon=7)
    orders = ICGPSNewsvendor(4, 1).fit(y, X=X, fh=WEEK).predict(X=future)
    met = demand.loc[orders.index, "demand"] <= orders["sales"]
    by_day = met.groupby("date").mean()
    assert by_day.drop("2024-06-01").between(0.74, 0.9).all()
    assert by_day["2024-06-01"] > 0.65  # three Saturdays in four sold out, so their tail is mostly unseen
    assert met.groupby(future["promotion"]).mean().between(0.72, 0.9).all()


def test_all_methods_describe_one_distribution(data):
    model = ICGPSNewsvendor().fit(data.y, X=pd.concat([data.X, data.X_future]), fh=WEEK)
    draws = model.predict_samples()["sales"].unstack("sample")
    quantiles = model.predict_quantiles(alpha=[0.1, 0.9])
    np.testing.assert_allclose(np.quantile(draws, [0.1, 0.9], axis=1).T, quantiles, atol=1)
    np.testing.assert_array_equal(model.predict_interval(coverage=0.8), quantiles)
    np.testing.assert_allclose(model.predict_var()["sales"], draws.var(axis=1, ddof=0))
    np.testing.assert_allclose(model.predict_proba().mean()["sales"], draws.mean(axis=1))
    assert (model.predict()["sales"] >= quantiles["sales", 0.9]).all()
    assert (draws == draws.round()).all(axis=None)
    assert_frame_equal(model.predict_samples(fh=[3]), model.predict_samples(fh=WEEK).iloc[2::7])


def test_sums_of_draws_cover_the_demand_of_a_lead_time():
    y, X, future, demand = make_stockouts(n_stores=10, n_items=30, n_days=60, horizon=14)
    draws = ICGPSNewsvendor(n_samples=200).fit(y, X=X, fh=range(1, 15)).predict_samples(X=future)
    totals = draws["sales"].groupby(["sample", "store", "item"]).sum().unstack("sample")
    actual = demand.loc[future.index, "demand"].groupby(["store", "item"]).sum()
    assert 0.72 < actual.between(totals.quantile(0.1, axis=1), totals.quantile(0.9, axis=1)).mean() < 0.92


def test_costs_and_caps_by_series(data, flags):
    underage = pd.Series([1, 3, 19], pd.Index(["item_1", "item_2", "item_3"], name="item"))
    caps = {(store, item): 7.5 if store == "store_1" else np.inf for store, item, _ in data.y.index}
    model = ICGPSNewsvendor(underage, 1, max_order=caps).fit(data.y, X=flags, fh=1)
    assert model.service_level_.tolist() == [0.5, 0.75, 0.95] * 2
    for item, cost in underage.items():
        alone = ICGPSNewsvendor(cost, 1).fit(data.y, X=flags, fh=1).predict().xs(item, level="item")
        assert model.predict().xs(item, level="item")["sales"].tolist() == [
            min(alone.iat[0, 0], 7),
            alone.iat[1, 0],
        ]


def test_a_stock_column_and_the_strict_flag(long):
    demand = np.random.default_rng(0).poisson(3, (80, 200))
    y = long(np.minimum(demand, 3))

    def mean(X, **params):
        return ICGPSNewsvendor(**params).fit(y, X=X, fh=1).predict_proba().mean().mean().item()

    loose = mean(long(demand >= 3, "stockout"))
    assert mean(pd.DataFrame({"shelf": 3}, y.index.levels[1]), stock="shelf") == loose
    assert mean(long(demand > 3, "stockout"), strict=True) == pytest.approx(3, rel=0.08)
    assert mean(long(demand > 3, "stockout")) < 2.8


@pytest.mark.parametrize("params", POLICIES)
@pytest.mark.parametrize("level", [0.2, 0.5, 0.9])
def test_orders_never_stay_too_low(long, params, level):
    demand = np.random.default_rng(0).poisson(60, (3, 90)) * np.array([[1], [1], [0.0173]])
    demand[1, :20] = 0
    start = {0: 1, 1: 0, 2: 0.01}
    played = simulate_orders(ICGPSNewsvendor(level, 1 - level, **params), long(demand), first_order=start)
    last = played.groupby("series").tail(15).groupby("series").mean()
    assert (last["order"] > (0.1 if params else 0.7) * last["demand"]).all()


def test_a_weekday_that_was_closed_is_tried_again(long):
    demand = np.random.default_rng(0).poisson(40, (1, 210))
    demand[:, 6:70:7] = 0
    played = simulate_orders(ICGPSNewsvendor(), long(demand), first_order=60, warm_up=63)
    assert played["order"].iloc[-1] > 35


@pytest.mark.parametrize("strict", [False, True])
def test_a_path_agrees_with_every_day_that_was_seen(data, flags, strict):
    model = ICGPSNewsvendor(strict=strict).fit(data.y, X=flags, fh=1)
    paths = complete_paths(
        model._engine(),
        model._record.filtered,
        slice(None),
        np.arange(5),
        model._record.ledger.seeds(0),
        None,
    )
    completed, sales, sold_out = paths[:, :70].ravel(), data.y["sales"], flags["stockout"]
    assert (completed[sold_out] >= sales[sold_out] + strict).all()
    assert (completed[~sold_out] == sales[~sold_out]).all()


def test_paths_explore_more_than_independent_draws_would(long):
    """Copies of one short history: their orders must spread like a posterior, not like a sample quantile."""
    y = long(np.tile([11.2, 25.1, 17.3], (200, 1)))
    model = ICGPSNewsvendor(1, 1, policy="path", lookahead=150).fit(y, fh=1)
    independent = np.random.default_rng(0).choice(model.predict_samples()["sales"], (200, 150))
    assert np.log(model.predict()["sales"] + 1).std() > 3 * np.log(np.median(independent, axis=1) + 1).std()


@pytest.mark.parametrize("params", POLICIES)
def test_updates_equal_one_fit(data, flags, params):
    y = data.y + 0.37 * (day(data.y) == 66)[:, None] * (np.arange(420) < 70)[:, None]
    days, late = day(y), y.index.get_level_values("item") == "item_3"
    y, flags = y.mask(np.c_[late & (days < 50)], 0), flags & np.c_[~late | (days >= 50)]
    model = ICGPSNewsvendor(n_samples=20, **params).fit(y[(days < 40) & ~late] + 1, fh=WEEK)
    for first, last in [(0, 45), (45, 46), (44, 60), *((d, d + 1) for d in range(60, 70))]:
        rows = (days >= first) & (days < last) & (~late | (days >= 50))
        model.update(y[rows], X=flags[rows])
    expected = ICGPSNewsvendor(n_samples=20, **params).fit(y, X=flags, fh=WEEK)
    np.testing.assert_allclose(views(model), views(expected), rtol=1e-9)
    assert_frame_equal(model.completed_history(), expected.completed_history())


def test_an_update_reads_only_the_new_day(data, monkeypatch):
    from sktime_coherent._core.demand import bank

    model = ICGPSNewsvendor().fit(data.y[day(data.y) < 69], X=data.X[day(data.y) < 69], fh=1)
    run, lengths = bank.run, []
    monkeypatch.setattr(bank, "run", lambda *args: lengths.append(args[1].sales.shape[1]) or run(*args))
    model.update(data.y[day(data.y) == 69], X=data.X[day(data.y) == 69])
    assert lengths == [1]


def test_a_promotion_first_seen_in_an_update_is_learned(long):
    promotion = np.tile((np.arange(120) % 5 == 0) & (np.arange(120) > 40), (1, 1))
    y, X = long(np.random.default_rng(0).poisson(50 + 50 * promotion)), long(promotion, "promotion")
    model = ICGPSNewsvendor(1, 1, stockout=None).fit(y[:40], X=X[:40]).update(y[40:115], X=X[40:115])
    np.testing.assert_allclose(model.predict([1, 2], X=X[115:])["sales"], [100, 50], rtol=0.12)


@pytest.mark.parametrize("params", POLICIES)
def test_flags_from_the_future_change_nothing(data, params):
    past = day(data.y) < 60
    outcomes = []
    for future in (True, False):
        X = data.X.assign(stockout=data.X["stockout"].where(past, future))
        model = ICGPSNewsvendor(n_samples=20, **params).fit(data.y[past], X=X, fh=WEEK)
        outcomes.append([views(model, X[~past]), views(model.update(data.y[day(data.y) == 60]))])
    np.testing.assert_array_equal(*outcomes)


@pytest.mark.parametrize("params", POLICIES)
def test_a_series_that_is_not_pooled_depends_on_nothing_but_itself(data, params):
    X, mine = pd.concat([data.X, data.X_future]), ("store_2", "item_2")
    is_mine = data.y.index.droplevel("date").isin([mine])
    y = data.y[~is_mine | (day(data.y) >= 10)].mask(lambda y: np.c_[np.arange(len(y)) == 3], 0.123)
    X = X.drop(data.y.index.difference(y.index))
    together = ICGPSNewsvendor(n_samples=20, n_jobs=2, pooled=False, **params).fit(y, X=X, fh=WEEK)
    alone = ICGPSNewsvendor(n_samples=20, n_jobs=1, pooled=False, **params).fit(
        y.loc[[mine[0]], [mine[1]], :], X=X, fh=WEEK
    )
    for method in ("predict", "predict_samples", "completed_history"):
        expected = getattr(alone, method)()
        assert_frame_equal(getattr(together, method)().loc[expected.index], expected)


def test_threads_change_nothing():
    y, X, future, _ = make_stockouts(n_stores=30, n_items=50, n_days=80, horizon=2)
    one, two = (ICGPSNewsvendor(n_jobs=n, n_samples=50).fit(y, X=X, fh=[1, 2]) for n in (1, 2))
    np.testing.assert_array_equal(views(one, future), views(two, future))


def test_a_failed_update_leaves_the_model_as_it_was(data, flags):
    costs = dict.fromkeys(data.y.index.droplevel("date"), 4)
    model = ICGPSNewsvendor(costs, n_samples=20).fit(data.y[day(data.y) < 60], X=flags, fh=WEEK)
    before = views(model)
    stranger = data.y.rename({"store_1": "store_9"}), flags.rename({"store_1": "store_9"})
    for y, X, message in [
        (data.y, flags * 2, "must hold flags"),
        (*stranger, "no value for store='store_9'"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.update(y, X=X)
        np.testing.assert_array_equal(views(model), before)
