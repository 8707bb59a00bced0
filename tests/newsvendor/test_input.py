"""What input gets, for the newsvendor and the imputer."""

import importlib.util

import numpy as np
import pandas as pd
import pytest

from sktime_coherent import CensoredDemandImputer, ICGPSNewsvendor
from sktime_coherent.datasets import make_stockouts

ESTIMATORS = [ICGPSNewsvendor, CensoredDemandImputer]


@pytest.fixture(params=ESTIMATORS)
def result(request):
    """Orders and quantiles, or the completed demand in the order of the index."""

    def run(y, X=None, **params):
        if request.param is CensoredDemandImputer:
            demand = CensoredDemandImputer(**{"method": "mean", **params}).fit_transform(y, X)
            values = demand.reset_index().astype(dict.fromkeys(demand.index.names, str))
            values = values.sort_values(list(demand.index.names)).iloc[:, -1].to_numpy(float)
            return values[values != 0]
        model = ICGPSNewsvendor(**params).fit(y, X=X, fh=range(1, 8))
        return np.c_[model.predict(), model.predict_quantiles(alpha=[0.1, 0.5])]

    return run


@pytest.fixture
def table(data, flags):
    """Sales and flags with some days of no demand."""
    table = data.y.join(flags)
    table.iloc[5::11] = [0.0, False]
    return table


def split(table):
    return table[["sales"]], table[["stockout"]]


def retyped(table, **columns):
    return table.reset_index().assign(**columns).set_index(table.index.names)


SAME_AS_CLEAN = {
    "absent zeros": lambda t: t[t["sales"] > 0],
    "returns": lambda t: t.assign(sales=t["sales"].mask(t["sales"] == 0, -2)),
    "categorical": lambda t: retyped(
        t, store=lambda r: pd.Categorical(r["store"], ["x", "store_2", "store_1"])
    ),
    "integer keys": lambda t: t.rename({"store_1": 1, "store_2": 2}),
    "mixed keys": lambda t: t.rename({"store_1": 1, "store_2": "web"}),
    "odd text": lambda t: t.rename({"store_1": "A / é", "store_2": "B, (*)"}),
    "periods": lambda t: retyped(t, date=lambda r: r["date"].dt.to_period("D")),
    "time zone": lambda t: retyped(t, date=lambda r: r["date"].dt.tz_localize("Australia/Sydney")),
    "nullable": lambda t: t.astype({"sales": "Int64", "stockout": "boolean"}),
    "arrow": lambda t: t.reset_index().convert_dtypes(dtype_backend="pyarrow").set_index(t.index.names),
    "flags as 0 and 1": lambda t: t.astype("uint8"),
    "missing flags": lambda t: t.assign(stockout=t["stockout"].astype("boolean").where(t["stockout"])),
    "leading zeros": lambda t: (
        t.reindex(
            pd.MultiIndex.from_product(
                [*t.index.levels[:2], pd.date_range("2023-03-01", "2024-03-10", name="date")]
            )
        )
        .astype(float)
        .fillna(0)
    ),
}


@pytest.mark.parametrize("name", SAME_AS_CLEAN)
def test_same_as_clean(table, result, name):
    np.testing.assert_allclose(result(*split(SAME_AS_CLEAN[name](table))), result(*split(table)), rtol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_row_order_changes_nothing(result, seed):
    y, X, future, _ = make_stockouts(2, 2, 40, random_state=seed)
    X = pd.concat([X, future])
    shuffled = y.sample(frac=1, random_state=seed), X.sample(frac=1, random_state=seed + 1)
    np.testing.assert_array_equal(result(*shuffled), result(y, X))


@pytest.mark.parametrize("counts", [True, False])
@pytest.mark.parametrize(("seed", "factor"), [(0, 1e-3), (1, 0.3), (2, 12), (3, 1e6)])
def test_results_scale_with_the_unit(result, seed, factor, counts):
    y, X, _, _ = make_stockouts(2, 2, 60, random_state=seed)
    y = y if counts else y * np.random.default_rng(seed).uniform(0.9, 1.1, y.shape)
    expected = factor * result(y, X, covariates=None)
    np.testing.assert_allclose(result(y * factor, X, covariates=None), expected, rtol=0.003)


def test_only_the_sold_out_days_need_a_row_in_x(table, result):
    y, X = split(table)
    np.testing.assert_array_equal(result(y, X[X["stockout"]]), result(y, X))


def test_without_flags_nothing_is_censored(table, result):
    y, X = split(table)
    np.testing.assert_array_equal(result(y), result(y, X & False))
    np.testing.assert_array_equal(result(y), result(y, X, stockout=None, covariates=None))


@pytest.mark.parametrize("sold_out", [False, True])
@pytest.mark.parametrize(
    "sales", [[0, 0, 0], [4], [0.3, 0.3], [7] * 40, [np.nan, 2, np.nan], [1, 1e12, 1e-9, 5]]
)
def test_degenerate_histories_give_finite_results(sales, sold_out):
    y = pd.Series(sales, pd.date_range("2024-01-01", periods=len(sales)), float)
    X = pd.DataFrame({"stockout": sold_out}, y.index)
    for policy in ("myopic", "path"):
        model = ICGPSNewsvendor(policy=policy, lookahead=30).fit(y, X=X, fh=[1, 2])
        assert np.isfinite(model.predict_samples()).all(axis=None)
        assert np.isfinite(model.predict()).all()
        assert not sold_out or policy == "path" or (model.predict() > y.min()).all()
    demand = CensoredDemandImputer().fit_transform(y, X)
    assert ((demand >= y) & np.isfinite(demand) | y.isna()).all()


def test_unknown_days_are_not_zeros():
    y = pd.Series(np.where(np.arange(80) % 3, np.nan, np.random.default_rng(0).poisson(30, 80)))
    assert ICGPSNewsvendor(1, 1).fit(y, fh=1).predict().item() == pytest.approx(30, abs=3)
    assert ICGPSNewsvendor(1, 1).fit(y.fillna(0), fh=1).predict().item() < 15


def test_hours_across_a_clock_change_keep_their_stamps():
    hours = pd.date_range("2024-03-20", "2024-03-31 01:00", freq="h", tz="Europe/Berlin")
    y = pd.Series(np.random.default_rng(0).poisson(30 + 20 * np.sin(hours.hour * np.pi / 12)), hours)
    orders = ICGPSNewsvendor(1, 1).fit(y, fh=range(1, 18)).predict()
    assert orders.index[0] == pd.Timestamp("2024-03-31 03:00", tz="Europe/Berlin")
    assert orders.iloc[4] > 2 * orders.iloc[16]


def test_categorical_covariates_by_date(long):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"event": [*rng.choice(["fair", "none"], 90), "fair", "none"]})
    y = long(rng.poisson(np.where(X["event"] == "fair", 90, 40), (2, 92))[:, :90])
    X.index = pd.date_range("2024-01-01", periods=92)
    orders = ICGPSNewsvendor(1, 1, stockout=None).fit(y, X=X[:90], fh=[1, 2]).predict(X=X[90:])
    np.testing.assert_allclose(orders["sales"], [90, 40] * 2, rtol=0.1)


REFUSED = {
    "duplicate rows, the first at store='store_1'": lambda y, X: (pd.concat([y, y[:1]]), X),
    "infinite at store='store_1'": lambda y, X: (y.mask(y == y.iloc[0], np.inf), X),
    "text 'many' at store='store_1'": lambda y, X: (y.astype(object).mask(y == y.iloc[0], "many"), X),
    "mostly negative": lambda y, X: (-y, X),
    "no column 'stockout'.*stockout=None": lambda y, X: (y, X.add_prefix("is_")),
    "must hold flags.*is 3 at store='store_1'": lambda y, X: (y, X * 3),
    "unknown level 'shop'": lambda y, X: (y, X.rename_axis(["shop", "item", "date"])),
    "No series of X": lambda y, X: (y, X.rename(str.upper, level="store")),
    "before y begins": lambda y, X: (y, X.rename(lambda day: day - pd.Timedelta(days=400), level="date")),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_refused(table, result, message):
    with pytest.raises(ValueError, match=message):
        result(*REFUSED[message](*split(table)))


def test_future_covariates_are_required(data):
    model = ICGPSNewsvendor().fit(data.y, X=data.X, fh=1)
    with pytest.raises(ValueError, match=r"X is missing.*'promotion'.*store='store_1'.*covariates="):
        model.predict()


def test_requests_too_large_for_memory_are_refused(data, flags):
    with pytest.raises(ValueError, match=r"GB of memory.*predict_quantiles"):
        ICGPSNewsvendor(n_samples=10**9).fit(data.y, X=flags, fh=1).predict_samples()
    with pytest.raises(ValueError, match=r"GB of memory.*covariates="):
        ICGPSNewsvendor().set_config(max_gb=1e-6).fit(data.y, X=data.X)


@pytest.mark.parametrize(
    ("name", "value", "allowed"),
    [
        ("policy", "greedy", "'myopic', 'path'"),
        ("method", "median", "'draw', 'mean'"),
        ("trim", 1, "from 0 to below 1"),
        ("model", "heavy", "'light', 'chronos'"),
        ("underage_cost", 0, "positive"),
        ("overage_cost", "1", "a number"),
        ("max_order", -1, "at least 0"),
        ("covariates", "promotion", "'auto', None or a list"),
        ("covariates", ["stockout"], "known in advance"),
        ("stockout", ["a"], "the name of a column"),
        ("unit", -1, "'auto', a positive number"),
        ("sp", 0, "at least 1"),
        ("strict", "yes", "False, True"),
        ("lookahead", 0, "at least 1"),
        ("n_jobs", 0, "-1 for all cores"),
    ],
)
def test_invalid_parameters_say_what_is_allowed(data, name, value, allowed):
    for estimator in (cls for cls in ESTIMATORS if name in cls.get_param_names()):
        with pytest.raises(ValueError, match=f"{name} must .*{allowed}"):
            estimator(**{name: value}).fit(data.y, data.X)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_missing_extra_names_the_command(data, monkeypatch, estimator):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *args: None if name == "nflows" else find(name, *args)
    )
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[newsvendor\]"'):
        estimator().fit(data.y, data.X)
