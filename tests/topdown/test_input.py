"""What input gets, for both retail estimators."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from sktime_coherent import CopulaTopDownReconciler, E2ETDForecaster, aggregate, from_table

KEYS = ["store", "dept", "item"]
HIERARCHIES = Path(__file__).parents[3] / "shared" / "data" / "hierarchies"


@pytest.fixture(params=[E2ETDForecaster, CopulaTopDownReconciler])
def forecast(request):
    def quantiles(y, X=None, **params):
        model = request.param(return_totals=True, **params).fit(y, X=X, fh=range(1, 8))
        return model.predict_quantiles(alpha=[0.1, 0.5, 0.9])

    return quantiles


def retyped(y, **columns):
    return y.reset_index().assign(**columns).set_index(y.index.names)


def day(y):
    return y.groupby(KEYS).cumcount()


SAME_AS_CLEAN = {
    "unsorted": lambda y: y.sample(frac=1, random_state=0),
    "absent zeros": lambda y: y[y["sales"] > 0],
    "returns": lambda y: y.mask(y == 0, -2),
    "categorical": lambda y: retyped(y, store=lambda t: pd.Categorical(t["store"], ["unused", "B", "A"])),
    "nullable": lambda y: retyped(y, item=lambda t: t["item"].astype("string")).astype("Int64"),
    "arrow": lambda y: y.reset_index().convert_dtypes(dtype_backend="pyarrow").set_index(y.index.names),
    "objects": lambda y: retyped(y, date=lambda t: t["date"].dt.date).astype(object),
    "dates in text": lambda y: retyped(y, date=lambda t: t["date"].dt.strftime("%Y-%m-%d")),
    "narrow integers": lambda y: y.astype("uint8"),
    "table": lambda y: from_table(y.reset_index()[::-1], time="date", keys=KEYS),
}
OTHER_LABELS = {
    "periods": lambda y: retyped(y, date=lambda t: t["date"].dt.to_period("D")),
    "time zone": lambda y: retyped(y, date=lambda t: t["date"].dt.tz_localize("America/New_York")),
    "odd text": lambda y: y.rename({"A": "A / é", "B": "B, (*)"}, level="store"),
    "unnamed": lambda y: y.rename_axis([None] * 4),
}


@pytest.mark.parametrize("name", [*SAME_AS_CLEAN, *OTHER_LABELS])
def test_same_as_clean(shop, forecast, name):
    result, expected = forecast({**SAME_AS_CLEAN, **OTHER_LABELS}[name](shop)), forecast(shop)
    np.testing.assert_array_equal(result, expected)
    assert name in OTHER_LABELS or list(result.index) == list(expected.index)


@pytest.mark.parametrize("labels", [{"A": 2, "B": 10}, {"A": 1, "B": "web"}])
def test_integer_and_mixed_keys(shop, forecast, labels):
    result, expected = forecast(shop.rename(labels, level="store")), forecast(shop)
    for old, new in labels.items():
        assert_frame_equal(result.xs(new, level="store"), expected.xs(old, level="store"))


def test_a_new_product_is_not_diluted(shop, forecast):
    new = shop.index.get_level_values("item") == "x0"
    shop.loc[new, "sales"] = np.where(day(shop)[new] < 74, 0, 8)
    result = forecast(shop)
    assert result.loc[("A", "x", "x0")].iloc[:, 1].mean() == pytest.approx(8, abs=2)
    assert_frame_equal(forecast(shop[~new | (day(shop) >= 74)]), result)


@pytest.mark.parametrize("replaces", [False, True])
def test_a_large_new_product_raises_the_total_unless_it_replaces_another(forecast, replaces):
    sales = np.random.default_rng(0).poisson([[20], [20], [5], [5]], (4, 375)).astype(float)
    sales[0, :-10] = 0
    sales[1, -10:] *= not replaces
    index = pd.MultiIndex.from_product([list("abcd"), pd.date_range("2023-01-02", periods=375)])
    median = forecast(pd.Series(sales.ravel(), index)).iloc[:, 1].groupby(level=0).mean()
    assert median["__total"] == pytest.approx(30 if replaces else 50, rel=0.12)
    assert replaces or median["a"] == pytest.approx(sales[0, -10:].mean(), rel=0.15)


def test_one_freak_sale_does_not_take_over(shop, forecast):
    expected = forecast(shop).iloc[:, 1].groupby(KEYS).mean()
    shop.iloc[80] = 100_000
    np.testing.assert_allclose(forecast(shop).iloc[:, 1].groupby(KEYS).mean(), expected, rtol=0.5, atol=2)


def test_one_freak_sale_does_not_raise_the_total(forecast):
    sales = pd.Series(np.random.default_rng(0).poisson(60, 200), pd.date_range("2023-01-02", periods=200))
    sales.iloc[-3] = 100_000
    assert forecast(sales).iloc[:, 1].mean() == pytest.approx(60, rel=0.15)


def test_nan_is_unknown_and_not_zero(shop, forecast):
    shop += 30
    holes = shop.mask(np.random.default_rng(0).random(shop.shape) < 0.25)
    np.testing.assert_allclose(forecast(holes).iloc[:, 1], forecast(shop).iloc[:, 1], rtol=0.15)


@pytest.mark.parametrize("zero", [("A", "x", "x1"), ("A",), ()])
def test_series_that_never_sold_get_zero(shop, forecast, zero):
    shop.loc[zero or slice(None)] = 0
    result = forecast(shop)
    assert result.notna().all().all()
    assert (result.loc[zero or slice(None)] == 0).all().all()


@pytest.mark.parametrize("rows", [1, 2, 84])
@pytest.mark.parametrize("keys", [True, False])
def test_one_series(shop, forecast, rows, keys):
    y = shop[:rows] + 10
    median = forecast(y if keys else y.droplevel(KEYS)).iloc[:, 1]
    assert median.mean() == pytest.approx(y["sales"].mean(), rel=0.25)


@pytest.mark.parametrize("unit", [0.1, 0.3, 1e-3, np.pi, 1e6])
def test_the_forecast_scales_with_the_unit(shop, forecast, unit):
    np.testing.assert_allclose(forecast(shop * unit) / unit, forecast(shop), rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-3, 1e7])
def test_continuous_sales_scale_too(shop, forecast, unit):
    weights = shop * np.random.default_rng(0).uniform(0.05, 0.1, shop.shape)
    expected = forecast(weights)
    assert 0.1 < expected.loc[("A", "x", "x0")].iloc[:, 1].mean() < 0.9
    np.testing.assert_allclose(forecast(weights * unit) / unit, expected, rtol=0.1, atol=0.05)


def with_value(y, value):
    y = y.astype(object) if isinstance(value, str) else y.copy()
    y.iloc[90, 0] = value
    return y


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda y: pd.concat([y, y[90:91]]), "duplicate.*store='A', dept='x', item='x1', 2024-01-07"),
        (lambda y: with_value(y, np.inf), "infinite.*item='x1', 2024-01-07"),
        (lambda y: with_value(y, "n/a"), "text 'n/a'.*item='x1', 2024-01-07"),
        (lambda y: -y, "mostly negative.*store='A'"),
        (lambda y: y.rename({"B": np.nan}, level="store"), "missing key"),
        (lambda y: y.swaplevel(), "last index level must be the time"),
        (lambda y: retyped(y, date=lambda t: t["date"].dt.strftime("%d/%m/%Y")), "01/01/2024"),
        (lambda y: y[:0], "no rows"),
    ],
)
def test_bad_sales_are_named(shop, forecast, spoil, message):
    with pytest.raises(ValueError, match=message):
        forecast(spoil(shop))


@pytest.mark.parametrize(("days", "first_missing"), [(84, "2024-03-25"), (86, "2024-03-27")])
def test_missing_future_regressors_are_named(shop, forecast, days, first_missing):
    X = pd.DataFrame({"price": np.arange(days) % 4}, pd.date_range("2024-01-01", periods=days))
    with pytest.raises(ValueError, match=f"X is missing.*'price'.*{first_missing}"):
        forecast(shop, X)


@pytest.mark.parametrize(
    ("prices", "start", "message"),
    [
        ([1.5, 2.5, "?"], "2024-01-01", r"text '\?' at 2024-01-03.*'price'"),
        (["1,5", "2,5", "3,5"], "2024-01-01", "text '1,5'.*'price'"),
        ([1.5, 2.5, 3.5], "2024-03-25", "must cover the history"),
    ],
)
def test_spoilt_regressors_are_named(shop, forecast, prices, start, message):
    with pytest.raises(ValueError, match=message):
        forecast(shop, pd.DataFrame({"price": prices * 40}, pd.date_range(start, periods=120)))


def test_too_many_draws_are_refused(shop):
    model = E2ETDForecaster(n_samples=10**7).fit(shop, fh=range(1, 29))
    for method in (model.predict_samples, model.predict_proba):
        with pytest.raises(ValueError, match=r"GB.*predict_quantiles"):
            method()
    with pytest.raises(ValueError, match=r"GB.*fewer samples"):
        model.predict_quantiles()


@pytest.mark.skipif(not HIERARCHIES.exists(), reason="needs the benchmark data")
@pytest.mark.parametrize(
    ("name", "keys", "horizon"),
    [
        ("pbs", ["Concession", "Type", "ATC1", "ATC2"], 12),
        ("carparts", ["part"], 6),
        ("prison", ["state", "gender", "legal"], 4),
        ("favorita_transactions", ["state", "city", "store_nbr"], 14),
    ],
)
def test_real_hierarchies_are_forecast_sensibly(name, keys, horizon):
    y = from_table(pd.read_parquet(HIERARCHIES / f"{name}.parquet"), time="date", keys=keys, values="y")
    dates = y.index.get_level_values(-1)
    future = dates >= dates.unique().sort_values()[-horizon]
    mean = E2ETDForecaster(return_totals=True).fit(y[~future], fh=range(1, horizon + 1)).predict()
    total = ("__total",) * len(keys)
    assert (mean["y"] >= 0).all()
    assert np.abs(mean.loc[total] / aggregate(y[future]).loc[total] - 1).mean(skipna=False).item() < 0.2
