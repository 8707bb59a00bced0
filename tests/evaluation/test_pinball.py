"""WeightedScaledPinballLoss against the literal formula."""

import numpy as np
import pandas as pd
import pytest
from sktime.utils.estimator_checks import check_estimator

from sktime_coherent.evaluation import WeightedScaledPinballLoss

ALPHA = [0.1, 0.5, 0.9]
DATES = pd.date_range("2024-01-01", periods=44)
SHOPS, ITEMS, TOTAL = ["north", "south"], [1, 2, 3], "__total"
LEVELS = {
    "total": [(TOTAL, TOTAL)],
    "shop": [(shop, TOTAL) for shop in SHOPS],
    "item": [(TOTAL, item) for item in ITEMS],
    "shop/item": [(shop, item) for shop in SHOPS for item in ITEMS],
}
NAMES = ["shop", "item", "date"]


@pytest.fixture
def sales():
    """(shops, items, dates), with a late start and a series that never sold."""
    values = np.random.default_rng(0).poisson(2, (2, 3, 44)).astype(float)
    values[0, 0, :25] = 0
    values[1, 2, :40] = 0
    return values


@pytest.fixture
def y_pred():
    rows = [(*node, date) for nodes in LEVELS.values() for node in nodes for date in DATES[40:]]
    values = np.sort(np.random.default_rng(1).uniform(0, 8, (len(rows), 3)))
    columns = pd.MultiIndex.from_product([["sales"], ALPHA])
    return pd.DataFrame(values, pd.MultiIndex.from_tuples(rows, names=NAMES), columns)


def frames(sales):
    y = pd.Series(sales.ravel(), pd.MultiIndex.from_product([SHOPS, ITEMS, DATES], names=NAMES))
    is_past = y.index.get_level_values("date") < DATES[40]
    return y[~is_past], y[is_past]


def literal(sales, y_pred, value=None):
    value = np.nansum(sales[:, :, 12:40], axis=2) if value is None else value
    forecasts = dict(zip(y_pred.index, y_pred.to_numpy(), strict=True))
    scores = {}
    for level, nodes in LEVELS.items():
        terms, weights = [], []
        for shop, item in nodes:
            members = np.outer([shop in (s, TOTAL) for s in SHOPS], [item in (i, TOTAL) for i in ITEMS])
            y = sales[members].sum(axis=0)
            sold = np.flatnonzero(y[:40] > 0)
            if len(sold) == 0:
                continue
            losses = [
                alpha * (y[t] - q) if y[t] >= q else (1 - alpha) * (q - y[t])
                for t in range(40, 44)
                for alpha, q in zip(ALPHA, forecasts[shop, item, DATES[t]], strict=True)
            ]
            terms.append(np.nanmean(losses) / np.nanmean(np.abs(np.diff(y[sold[0] : 40]))))
            weights.append(value[members].sum())
        scores[level] = np.average(terms, weights=weights)
    return scores


def score(y_true, y_pred, y_train, **params):
    return WeightedScaledPinballLoss(ALPHA, **params).by_level(y_true, y_pred, y_train).to_dict()


def test_matches_the_formula(sales, y_pred):
    y_true, y_train = frames(sales)
    expected = literal(sales, y_pred)
    assert score(y_true, y_pred, y_train) == pytest.approx(expected)
    mean = WeightedScaledPinballLoss(ALPHA)(y_true, y_pred, y_train=y_train)
    assert mean == pytest.approx(np.mean(list(expected.values())))


def test_order_and_absent_zeros_do_not_matter(sales, y_pred):
    y_true, y_train = (y[y > 0].sample(frac=1, random_state=0) for y in frames(sales))
    shuffled = y_pred.sample(frac=1, random_state=1).iloc[:, ::-1]
    assert score(y_true.swaplevel(0, 1), shuffled, y_train) == pytest.approx(literal(sales, y_pred))


def test_unknown_values_are_skipped(sales, y_pred):
    sales[0, 1, [0, 30, 41]] = np.nan
    y_true, y_train = frames(sales)
    assert score(y_true, y_pred, y_train) == pytest.approx(literal(sales, y_pred))


def test_formula_selects_levels(sales, y_pred):
    y_true, y_train = frames(sales)
    expected = literal(sales, y_pred)
    del expected["item"]
    assert score(y_true, y_pred, y_train, hierarchy="shop/item") == pytest.approx(expected)


def test_a_total_with_longer_history_sets_its_own_scale(sales, y_pred):
    y_true, y_train = frames(sales)
    index = pd.MultiIndex.from_product([[TOTAL], [TOTAL], DATES[:40]], names=NAMES)
    recent = y_train[y_train.index.get_level_values("date") >= DATES[30]]
    y_train = pd.concat([recent, pd.Series(sales.sum(axis=(0, 1))[:40], index)])
    assert score(y_true, y_pred, y_train)["total"] == pytest.approx(literal(sales, y_pred)["total"])


def test_longer_history_of_a_level_also_serves_those_above(sales, y_pred):
    y_true, y_train = frames(sales)
    index = pd.MultiIndex.from_product([SHOPS, [TOTAL], DATES[:40]], names=NAMES)
    recent = y_train[y_train.index.get_level_values("date") >= DATES[12]]
    y_train = pd.concat([recent, pd.Series(sales.sum(axis=1)[:, :40].ravel(), index)])
    result, expected = score(y_true, y_pred, y_train), literal(sales, y_pred)
    assert [result["total"], result["shop"]] == pytest.approx([expected["total"], expected["shop"]])


def test_prices_and_explicit_weights(sales, y_pred):
    y_true, y_train = frames(sales)
    by_item = pd.Series([1.0, 5.0, 20.0], pd.Index(ITEMS, name="item"))
    value = sales[:, :, 12:40].sum(axis=2) * by_item.to_numpy()
    expected = pytest.approx(literal(sales, y_pred, value))
    assert score(y_true, y_pred, y_train, prices=by_item) == expected
    weights = pd.Series(value.ravel(), pd.MultiIndex.from_product([SHOPS, ITEMS], names=NAMES[:2]))
    assert score(y_true, y_pred, y_train, weights=weights[::-1]) == expected


def test_a_price_holds_until_the_next(sales, y_pred):
    y_true, y_train = frames(sales)
    index = pd.MultiIndex.from_product([ITEMS, DATES[[0, 21]]], names=NAMES[1:])
    value = sales[:, :, 12:21].sum(axis=2) * [1, 3, 5] + sales[:, :, 21:40].sum(axis=2) * [9, 4, 1]
    result = score(y_true, y_pred, y_train, prices=pd.Series([1, 9, 3, 4, 5, 1], index))
    assert result == pytest.approx(literal(sales, y_pred, value))


def test_equal_weights(sales, y_pred):
    y_true, y_train = frames(sales)
    expected = literal(sales, y_pred, np.ones((2, 3)))
    assert score(y_true, y_pred, y_train, weights="equal") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("damage", "params", "message"),
    [
        (lambda p: p[:-1], {}, "no forecast for shop='south', item=3, 2024-02-13"),
        (lambda p: p[1:], {}, "no forecast for the 'total' aggregate"),
        (lambda p: p[4:], {"hierarchy": "shop * item"}, "no rows for the level 'total'"),
        (lambda p: p.iloc[:, :2], {}, "lacks the quantile 0.9"),
        (lambda p: p * np.nan, {}, "y_pred is NaN"),
        (lambda p: p, {"weights": "dollars"}, "weights must be"),
        (lambda p: p, {"prices": pd.Series([1.0], pd.Index([1], name="item"))}, "price of .*item=2"),
    ],
)
def test_refusals_name_the_cause(sales, y_pred, damage, params, message):
    y_true, y_train = frames(sales)
    with pytest.raises(ValueError, match=message):
        score(y_true, damage(y_pred), y_train, **params)


def test_conforms_to_sktime():
    check_estimator(WeightedScaledPinballLoss, raise_exceptions=True, verbose=False)


def test_days_that_are_still_to_come_are_skipped(sales, y_pred):
    y_true, y_train = frames(sales)
    so_far = y_true[y_true.index.get_level_values("date") < DATES[42]]
    sales[:, :, 42:] = np.nan
    assert score(so_far, y_pred, y_train) == pytest.approx(literal(sales, y_pred))


def test_last_days_without_a_row_are_zeros_where_sales_are_rare():
    y = pd.Series(np.random.default_rng(0).poisson(0.4, 44), DATES)
    y.iloc[40:] = [2, 0, 0, 0]
    y_pred = pd.DataFrame({("sales", 0.5): 0.5}, DATES[40:])
    metric = WeightedScaledPinballLoss(0.5)
    assert metric(y[40:41], y_pred, y_train=y[:40]) == metric(y[40:], y_pred, y_train=y[:40])
