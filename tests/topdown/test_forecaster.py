import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.linear_model import Ridge
from sktime.forecasting.compose import make_reduction
from sktime.forecasting.ets import AutoETS
from sktime.forecasting.naive import NaiveForecaster
from sktime.forecasting.trend import TrendForecaster
from sktime.transformations.detrend import Deseasonalizer

from sktime_coherent import E2ETDForecaster, aggregate
from sktime_coherent._core.split import joint, tasks
from sktime_coherent.datasets import make_retail

FORMULA = "store * (dept/item)"


def model(**params):
    return E2ETDForecaster(**{"hierarchy": FORMULA, "upper": "store", "return_totals": True, **params})


def dates(frame):
    return frame.index.get_level_values(-1)


@pytest.mark.parametrize("upper", ["auto", "total", "store", ["store", "dept"], "store * dept/item"])
@pytest.mark.parametrize("params", [{}, {"reconcile": False, "copula": "independent", "forecaster": "ets"}])
def test_every_draw_is_a_coherent_count(shop, upper, params):
    draws = model(upper=upper, n_samples=40, **params).fit(shop, fh=[1, 3]).predict_samples()
    wide = draws["sales"].unstack("sample")
    bottom = wide[~wide.index.to_frame().eq("__total").any(axis=1)]
    assert (wide >= 0).all().all()
    assert (wide % 1 == 0).all().all()
    assert_frame_equal(aggregate(bottom, FORMULA), wide, check_exact=True)


def test_all_predictions_are_views_of_the_draws(shop):
    fitted = model(n_samples=101, random_state=None).fit(shop, fh=[1, 2, 9])
    draws = fitted.predict_samples()["sales"].unstack("sample")
    quantiles = np.quantile(draws, [0.1, 0.9], axis=1, method="inverted_cdf").T
    assert fitted.predict().index.equals(draws.index)
    np.testing.assert_allclose(fitted.predict()["sales"], draws.mean(axis=1))
    np.testing.assert_allclose(fitted.predict_var()["sales"], draws.var(axis=1, ddof=0))
    np.testing.assert_allclose(fitted.predict_var(cov=True)[:3], np.cov(draws[:3], ddof=0))
    np.testing.assert_array_equal(fitted.predict_quantiles(alpha=[0.1, 0.9]), quantiles)
    np.testing.assert_array_equal(fitted.predict_interval(coverage=0.8), quantiles)
    np.testing.assert_array_equal(fitted.predict_proba().quantile([0.1, 0.9]), quantiles)


def test_result_does_not_depend_on_how_the_work_is_cut(shop, monkeypatch):
    expected = model(n_jobs=1).fit(shop, fh=range(1, 11)).predict_quantiles()
    monkeypatch.setattr(joint, "PIECE_VALUES", 2000)
    monkeypatch.setattr(tasks, "_TASK_DRAWS", 1)
    monkeypatch.setattr(tasks, "SUM_VALUES", 9000)
    assert_frame_equal(model(n_jobs=3).fit(shop, fh=range(1, 11)).predict_quantiles(), expected)


def test_by_default_the_series_given_are_returned(shop):
    everything = model().fit(shop, fh=1).predict()
    given = model(return_totals=False).fit(shop, fh=1).predict()
    assert list(given.index.droplevel(-1)) == list(shop.index.droplevel(-1).unique())
    assert_frame_equal(given, everything.loc[given.index])
    assert_frame_equal(model(return_totals=False).fit(aggregate(shop, FORMULA), fh=1).predict(), everything)


def test_intervals_are_calibrated_on_simulated_data():
    inside = []
    for seed in range(8):
        y, X, formula = make_retail(n_items=30, n_days=414, random_state=seed)
        future = dates(y) > dates(y).max() - pd.Timedelta(days=14)
        fitted = E2ETDForecaster(hierarchy=formula, return_totals=True, n_samples=300)
        draws = fitted.fit(y[~future], X=X, fh=range(1, 15)).predict_samples().iloc[:, 0].unstack("sample")
        actual = aggregate(y[future], formula).reindex(draws.index).to_numpy()
        jitter = np.random.default_rng(seed).random(len(draws))  # counts have ties
        rank = (draws < actual).mean(axis=1) + jitter * (draws == actual).mean(axis=1)
        inside.append(rank.between(0.05, 0.95).groupby(draws.index.get_level_values(-2) == "__total").mean())
    np.testing.assert_allclose(np.mean(inside, axis=0), 0.9, atol=0.045)


def test_draws_keep_their_dependence_across_steps():
    walk = pd.Series(1000 + np.random.default_rng(0).normal(0, 10, 300).cumsum())
    covariance = E2ETDForecaster("ets").fit(walk, fh=[1, 4]).predict_var(cov=True)
    np.testing.assert_allclose(covariance, [[100, 100], [100, 400]], rtol=0.3)


@pytest.mark.parametrize(
    "forecaster",
    [
        AutoETS(),
        TrendForecaster(),
        Deseasonalizer(sp=7) * NaiveForecaster("mean"),
        make_reduction(Ridge(), window_length=7),
        ["ets", NaiveForecaster("mean")],
    ],
)
def test_any_forecaster_can_be_the_upper_model(shop, forecaster):
    total = model(forecaster=forecaster).fit(shop, fh=range(1, 8)).predict().loc[("__total",) * 3]
    assert total["sales"].mean() == pytest.approx(shop["sales"].sum() / 84, rel=0.2)


@pytest.mark.parametrize("forecaster", [None, "ets", NaiveForecaster()])
@pytest.mark.parametrize("update_params", [True, False])
def test_update_takes_in_the_new_days(shop, forecaster, update_params):
    new = dates(shop) >= "2024-03-11"
    shop = shop + 20
    shop[new] *= 1.5
    fitted = model(forecaster=forecaster).fit(shop[dates(shop) < "2024-02-01"], fh=1)
    before = fitted.predict()
    after = fitted.update(shop, update_params=update_params).predict()
    assert dates(after)[0] == pd.Timestamp("2024-03-25")
    assert after.max().item() > 1.07 * before.max().item()


def test_a_model_that_outgrows_its_fit_is_as_if_fitted_anew(shop):
    fitted = model(upper="auto").fit(shop[dates(shop) < "2024-01-03"], fh=1).update(shop)
    assert_frame_equal(fitted.predict(), model(upper="auto").fit(shop, fh=1).predict())


@pytest.mark.parametrize("forecaster", ["auto", "ets"])
def test_a_regressor_may_begin_to_differ_between_series(shop, forecaster):
    X = shop.assign(promotion=dates(shop).day % 5 == 0)[["promotion"]]
    y, old = shop.mul(1 + 2 * X["promotion"], axis=0), dates(shop) < "2024-03-24"
    X.loc[~old, "promotion"] = X[~old].index.get_level_values("store") == "A"
    fitted = model(forecaster=forecaster).fit(y[old], X=X[old], fh=1)
    lift = fitted.predict(X=X[~old]) / fitted.predict(X=X[~old] & False)
    assert lift.loc[("A", "__total", "__total")].iloc[0, 0] > 1.5
    assert lift.loc[("B", "__total", "__total")].iloc[0, 0] == pytest.approx(1, abs=0.25)


def test_update_accepts_overlap_absent_rows_and_new_series(shop):
    shop.loc[(shop.index.get_level_values("item") == "y2") & (dates(shop) < "2024-03-20")] = 0
    sparse, new = shop[shop["sales"] > 0], "2024-03-18"
    fitted = model().fit(sparse[dates(sparse) < new], fh=1)
    whole = pickle.loads(pickle.dumps(fitted)).update(shop).predict()
    assert_frame_equal(fitted.update(sparse[dates(sparse) >= new]).predict(), whole)
    assert whole.loc[("A", "y", "y2"), "sales"].item() > 0


@pytest.mark.parametrize("fault", ["infinite", "no X", "off the calendar", "two columns"])
def test_a_failed_update_changes_nothing(shop, fault):
    X = pd.DataFrame({"x": np.arange(84.0) % 3}, dates(shop)[:84])
    old = dates(shop) < "2024-03-18"
    fitted = model().fit(shop[old], X=X[:78], fh=1)
    before, new = fitted.predict(), shop[~old]
    if fault == "off the calendar":
        new = new.rename(lambda date: date + pd.Timedelta(hours=5), level=-1)
    if fault == "two columns":
        new = new.assign(price=1.0)
    with pytest.raises(ValueError, match=r"infinite|X is missing|falls between|had only 'sales'"):
        fitted.update(new * np.inf if fault == "infinite" else new, X=None if fault == "no X" else X)
    assert_frame_equal(fitted.predict(), before)


@pytest.mark.parametrize("index", ["time", "store", "y"])
@pytest.mark.parametrize("kind", ["number", "category"])
def test_regressors_move_the_forecast(shop, index, kind):
    days = pd.date_range("2024-01-01", periods=86, name="date")
    event = pd.Series(np.arange(86) % 5 == 0, days)
    y = shop.mul(1 + 2 * event.reindex(dates(shop)).to_numpy(), axis=0)
    X = (event.map({True: "fair", False: None}) if kind == "category" else event).to_frame("event")
    keys = {"time": [], "store": ["store"], "y": ["store", "dept", "item"]}[index]
    if keys:
        X = (
            shop.reset_index()[keys]
            .drop_duplicates()
            .merge(X.reset_index(), "cross")
            .set_index([*keys, "date"])
        )
    past = dates(X) < days[84]
    plain, fair = model().fit(y, X=X[past], fh=[1, 2]).predict(X=X[~past]).loc[("__total",) * 3, "sales"]
    assert fair / plain == pytest.approx(3, rel=0.2)
    ignored = model(use_regressors=False).fit(y, X=X[past], fh=[1, 2])
    assert_frame_equal(ignored.predict(), model().fit(y, fh=[1, 2]).predict())


def test_totals_that_reach_further_back_are_used():
    months = pd.period_range("2015-01", periods=71, freq="M", name="month")
    level = np.where(months.month == 12, 900.0, 300.0) + np.random.default_rng(0).integers(20, size=71)
    parts = {"__total": pd.Series(2 * level, months), **dict.fromkeys("ab", pd.Series(level, months)[-6:])}
    forecast = E2ETDForecaster().fit(pd.concat(parts, names=["shop"]), fh=1).predict()
    np.testing.assert_allclose(forecast, [1820, 910, 910], rtol=0.1)


def test_totals_that_reach_further_back_bring_their_regressors():
    days = pd.date_range("2024-01-01", periods=201, name="date")
    fair = pd.Series(np.arange(201) % 20 == 0, days)
    level = 100.0 + 200 * fair + np.random.default_rng(0).integers(9, size=201)

    def like_y(total, child):
        return pd.concat({"__total": total, **dict.fromkeys("ab", child[185:])}, names=["shop"])

    y, X = like_y(2 * level[:200], level[:200]), like_y(fair, fair).to_frame("fair")
    np.testing.assert_allclose(E2ETDForecaster().fit(y, X=X, fh=1).predict(), [608, 304, 304], rtol=0.1)


def test_parallel_settings_are_respected():
    with joblib.parallel_config(n_jobs=3):
        assert model()._workers() == 3
    assert model().set_config(**{"backend:parallel:params": {"n_jobs": 5}})._workers() == 5
    assert joblib.Parallel(2, backend="threading")([joblib.delayed(model()._workers)()] * 2) == [1, 1]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"copula": "gauss"}, "'plackett', 'independent'"),
        ({"forecaster": Ridge()}, "an sktime forecaster"),
        ({"upper": "region"}, "Unknown level 'region'.*store"),
        ({"hierarchy": "store/aisle"}, "Unknown level 'aisle'"),
        ({"upper": 3}, "'auto', a formula or a list"),
        ({"n_samples": 0}, "at least 1"),
        ({"half_life": -1}, "positive"),
    ],
)
def test_invalid_parameters_say_what_is_allowed(shop, params, message):
    with pytest.raises(ValueError, match=message):
        model(**params).fit(shop)
