"""Users' sktime forecasters as the item model and as the upper model."""

import pickle
from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from sklearn.linear_model import LinearRegression, Ridge
from sktime.forecasting.base import BaseForecaster
from sktime.forecasting.compose import EnsembleForecaster, YfromX, make_reduction
from sktime.forecasting.model_selection import ForecastingGridSearchCV
from sktime.forecasting.naive import NaiveForecaster
from sktime.transformations.boxcox import LogTransformer

from sktime_coherent import CopulaTopDownReconciler, E2ETDForecaster, ICGPSNewsvendor
from sktime_coherent._sktime import chronos
from sktime_coherent._sktime.wrapped import is_global
from sktime_coherent.evaluation import CalendarSplitter, WeightedScaledPinballLoss

FH, ALPHA = [1, 2, 3], [0.05, 0.5, 0.95]


class Lognormal(BaseForecaster):
    """A global forecaster: each series' last value is the median. It notes what it is fitted to."""

    _tags: ClassVar = {
        "y_inner_mtype": ["pd-multiindex", "pd_multiindex_hier"],
        "X_inner_mtype": ["pd-multiindex", "pd_multiindex_hier"],
        "requires-fh-in-fit": False,
        "capability:exogenous": True,
    }
    fits: ClassVar = []

    def __init__(self, sigma=0.0, factor=1.0):
        self.sigma, self.factor = sigma, factor
        super().__init__()
        self.set_tags(**{"capability:pred_int": sigma > 0})

    def _fit(self, y, X, fh):
        self.fits.append((y, X))
        self.last_ = y.iloc[:, 0].groupby(y.index.names[:-1], observed=True).last() * self.factor
        self.time_, self.name_ = y.index.names[-1], y.columns[0]
        return self

    def _medians(self, fh):
        times = fh.to_absolute_index(self.cutoff).rename(self.time_)
        return pd.DataFrame(np.outer(self.last_, np.ones(len(times))), self.last_.index, times).stack()

    def _predict(self, fh, X):
        return (self._medians(fh) * np.exp(self.sigma**2 / 2)).to_frame(self.name_)

    def _predict_quantiles(self, fh, X, alpha):
        medians, columns = self._medians(fh), pd.MultiIndex.from_product([[self.name_], alpha])
        return pd.DataFrame(np.outer(medians, stats.lognorm(self.sigma).ppf(alpha)), medians.index, columns)


@pytest.fixture(autouse=True)
def no_fits():
    Lognormal.fits.clear()


@pytest.fixture(params=[E2ETDForecaster, CopulaTopDownReconciler])
def make(request):
    return request.param


def panel(values, times=None):
    times = pd.date_range("2024-01-01", periods=values.shape[1]) if times is None else times
    index = pd.MultiIndex.from_product([range(len(values)), times], names=["item", "date"])
    return pd.DataFrame({"sales": values.ravel().astype(float)}, index)


def turning(n=40, length=60):
    """All items sell 50 a day. On the last day, half of them sell 20 and the others 80."""
    values = np.random.default_rng(0).poisson(50, (n, length)).astype(float)
    values[:, -1] = np.resize([20, 80], n)
    return values


def means(model, **more):
    return model.predict(**more)["sales"].unstack().to_numpy()


@pytest.mark.parametrize("shares", [Lognormal(), NaiveForecaster(), EnsembleForecaster([("a", Lognormal())])])
def test_items_follow_the_forecasters_means(make, shares):
    values = turning(12)
    model = make(shares=shares).fit(panel(values), fh=FH)
    assert_allclose(means(model), values[:, [-1] * 3], rtol=0.08)
    assert not shares.is_fitted


def test_a_global_item_model_is_fitted_once_to_the_labelled_panel_with_X(shop):
    days = pd.date_range("2024-01-01", periods=87, name="date")
    X = pd.DataFrame({"heat": np.arange(87.0), "event": np.where(days.day == 9, "fair", "none")}, days)
    X.iloc[5, 0] = np.nan
    model = E2ETDForecaster(shares=Lognormal(), n_samples=20).fit(shop + 1, X[:84], FH)
    model.predict(X=X[84:])
    [(y, seen)] = Lognormal.fits
    assert list(y.index) == list(shop.index) and y.index.names[:3] == shop.index.names[:3]
    assert_allclose(y, shop + 1)
    assert_allclose(seen["heat"], np.tile(X["heat"][:84].ffill(), 12))
    assert_allclose(seen["event=fair"], np.tile(days[:84].day == 9, 12))


def test_items_keep_the_forecasters_quantiles():
    values = np.random.default_rng(0).poisson(500, (200, 60))
    model = E2ETDForecaster(shares=Lognormal(0.5, np.exp(-0.125)), upper="total", n_samples=2000)
    found = model.fit(panel(values), fh=1).predict_quantiles(alpha=ALPHA).to_numpy() / values[:, -1:]
    assert_allclose(found.mean(axis=0), stats.lognorm(0.5, scale=np.exp(-0.125)).ppf(ALPHA), rtol=0.05)


@pytest.mark.parametrize("pooling", ["global", "local"])
def test_the_item_model_reads_future_X_and_closed_periods_stay_zero(pooling):
    rng = np.random.default_rng(0)
    size, is_open = rng.uniform(20, 90, (6, 63)), np.ones((6, 63))
    is_open[0, [10, 61]] = 0
    X = panel(size).rename(columns={"sales": "size"}).assign(open=is_open.ravel())
    model = E2ETDForecaster(shares=YfromX(LinearRegression(), pooling=pooling), available="open")
    sales = rng.poisson(size * is_open)[:, :60]
    found, expected = means(model.fit(panel(sales), X, FH)), np.zeros((6, 3))
    for series in range(6):  # the forecaster's own line, through the days that were open
        used = (is_open[:, :60] == 1) & ((np.arange(6)[:, None] == series) | (pooling == "global"))
        line = np.polyfit(size[:, :60][used], sales[used], 1)
        expected[series] = np.polyval(line, size[series, 60:]) * is_open[series, 60:]
    assert_allclose(found / found.sum(axis=0), expected / expected.sum(axis=0), rtol=0.05)
    assert (model.predict_samples().xs((0, pd.Timestamp("2024-03-02")), level=[1, 2]) == 0).all().item()


def test_closures_are_hidden_from_a_forecaster_that_reads_no_X():
    values, is_open = turning(4), np.ones((4, 63))
    values[:, -1], values[0, -1], is_open[0, 59] = 50, 0, 0
    X = panel(is_open).rename(columns={"sales": "open"})
    model = E2ETDForecaster(shares=NaiveForecaster(), available="open").fit(panel(values), X, FH)
    assert_allclose(means(model)[0] / means(model)[1], values[0, -2] / 50, rtol=0.1)


@pytest.mark.parametrize("strategy", ["recursive", "direct"])
def test_late_new_and_gapped_series_beyond_the_fitted_horizon(strategy):
    values = np.random.default_rng(0).poisson([[20], [40], [60], [80], [30], [0]], (6, 70)).astype(float)
    values[1, :40], values[2, [30, 69]], values[4, :66] = 0, np.nan, 0
    shares = make_reduction(Ridge(), strategy, window_length=7, pooling="global")
    model = E2ETDForecaster(shares=shares, n_samples=300).fit(panel(values), fh=2)
    assert_allclose(means(model, fh=[1, 4]).mean(axis=1), [20, 40, 60, 80, 30, 0], rtol=0.3)
    assert_frame_equal(model.predict(fh=[1]), model.predict(fh=[1]))


@pytest.mark.parametrize(
    "times",
    [
        pd.RangeIndex(5, 45),
        pd.period_range("2020-01", periods=40, freq="M"),
        pd.date_range("2020-01", periods=40, freq="MS"),
        pd.date_range("2020-01", periods=40, freq="ME"),
        pd.date_range("2020-01", periods=40, freq="QS-FEB"),
        pd.date_range("2020-01", periods=40, freq="2MS"),
        pd.date_range("2020-01", periods=40, freq="BME"),
        pd.date_range("2020-01", periods=40, freq="2W-MON"),
        pd.date_range("2020-01", periods=40, freq="W-WED"),
        pd.date_range("2020-01", periods=40, freq="B"),
        pd.date_range("2020-01", periods=40, freq="SMS"),
        pd.date_range("2020-02-19", periods=40, tz="Europe/Paris"),
        pd.date_range("2020-03-27 10:00", periods=40, freq="h", tz="Europe/Paris"),
    ],
    ids=lambda times: f"{times.dtype} {getattr(times, 'freqstr', '')}",
)
def test_a_global_model_takes_any_calendar(times):
    y = panel(np.random.default_rng(0).poisson([[100], [300]], (2, 40)), times)
    own = make_reduction(Ridge(), window_length=3, pooling="global")
    model = E2ETDForecaster(own, shares=own, n_samples=100).fit(y, fh=[1, 2])
    assert_allclose(means(model), [[100, 100], [300, 300]], rtol=0.2)


@pytest.mark.parametrize("own", [Lognormal(), NaiveForecaster()])
def test_update_with_a_new_series_and_saving(own):
    values, model = turning(6), E2ETDForecaster(own, upper="total", shares=own, n_samples=400)
    model.fit(panel(values[1:, :-1]).rename(lambda item: item + 1, level=0), fh=FH)
    model.update(panel(values), update_params=False)
    assert_allclose(means(model), values[:, [-1] * 3], rtol=0.1)
    assert_frame_equal(pickle.loads(pickle.dumps(model)).predict_samples(), model.predict_samples())
    assert not model.clone().is_fitted


def test_one_series_and_no_sales():
    own = make_reduction(Ridge(), window_length=3, pooling="global")
    model, y = E2ETDForecaster(own, shares=own, n_samples=100), panel(turning(2))
    assert model.fit(y.loc[0][:-1], fh=1).predict().iloc[0, 0] == pytest.approx(50, rel=0.15)
    assert not model.fit(y * 0, fh=1).predict().any().item()


def test_a_search_reaches_the_item_model_and_named_members():
    weekly = np.resize([[90, 10, 10, 10, 10, 10, 10], [10, 90, 90, 90, 90, 90, 90]], (2, 7))
    y = panel(np.random.default_rng(0).poisson(np.tile(weekly * [1, 1, 1, 1, 1, 2, 3], 8)))
    members = ["ets", ("naive", NaiveForecaster())]
    model = E2ETDForecaster(members, weights=[1, 9], upper="total", shares=NaiveForecaster(), n_samples=50)
    grid = {"shares__sp": [1, 7], "naive__sp": [1, 7]}
    search = ForecastingGridSearchCV(
        model,
        CalendarSplitter(7, 1),
        grid,
        scoring=WeightedScaledPinballLoss(),
        error_score="raise",
        backend=None,
    )
    assert search.fit(y).best_params_ == {"shares__sp": 7, "naive__sp": 7}
    assert members[1][1].sp == model.shares.sp == 1


def test_members_are_weighted_by_name_or_in_order(make):
    y, members = panel(turning(2) * 10), [("low", Lognormal(0.01)), ("high", Lognormal(0.01, 2))]
    for weights, total in ((None, 1500), ([3, 1], 1250), ({"high": 1, "low": 0}, 2000)):
        assert means(make(members, weights=weights).fit(y, fh=1)).sum() == pytest.approx(total, rel=0.01)
    model = make(members).set_params(high=Lognormal(0.01, 5))
    assert means(model.fit(y, fh=1)).sum() == pytest.approx(3000, rel=0.01)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"weights": [1, 2, 3]}, "a number for each"),
        ({"weights": [1, -1]}, "none negative"),
        ({"weights": [0, 0]}, "not all zero"),
        ({"weights": {"auto": 1, "mine": 1}}, r"must name the members \['auto', 'ets'\]"),
        ({"forecaster": [("a", "ets"), ("a", "auto")]}, "cannot be called 'a'"),
        ({"forecaster": [("copula", "ets")]}, "cannot be called 'copula'"),
        ({"shares": Ridge()}, "or an sktime forecaster"),
    ],
)
def test_bad_models_are_refused(shop, params, message):
    with pytest.raises(ValueError, match=message):
        E2ETDForecaster(**{"forecaster": ["auto", "ets"], **params}).fit(shop)


def test_a_panel_too_large_for_memory_is_refused(shop):
    with pytest.raises((ValueError, MemoryError), match="with_forecasts"):
        E2ETDForecaster(shares=Lognormal()).set_config(max_gb=1e-6).fit(shop)


def test_what_is_global():
    pooled, local = make_reduction(Ridge(), pooling="global"), make_reduction(Ridge())
    assert all(
        map(is_global, [pooled, LogTransformer() * pooled, EnsembleForecaster([("a", local), ("b", pooled)])])
    )
    assert not any(map(is_global, [local, LogTransformer() * local, EnsembleForecaster([("a", local)])]))


def test_a_global_upper_model_is_fitted_once_and_gets_a_spread_from_the_backtest():
    values = np.random.default_rng(0).poisson(400, (3, 100))
    values[:, -1] = 400
    model = E2ETDForecaster(Lognormal(), upper=["total", "item"]).fit(panel(values), fh=FH)
    assert_allclose(means(model), 400, rtol=0.01)
    built_in = model.clone().set_params(forecaster="auto").fit(panel(values), fh=FH)
    assert_allclose(np.sqrt(model.predict_var()), np.sqrt(built_in.predict_var()), rtol=0.2)
    assert [len(y) for y, _ in Lognormal.fits] == [4 * 100]


@pytest.mark.parametrize("own", [Lognormal(0.8), [Lognormal(0.8), Lognormal(0.8)]])
def test_an_upper_forecast_keeps_its_shape(own):
    values = turning(2) * 100 + 1
    model = CopulaTopDownReconciler(own, "item", n_samples=40_000).fit(panel(values), fh=[2])
    expected = np.outer(values[:, -1], stats.lognorm(0.8).ppf(ALPHA))
    assert_allclose(model.predict_quantiles(alpha=ALPHA), expected, rtol=0.04)


def test_a_local_upper_forecast_keeps_its_shape():
    y = pd.Series(np.exp(np.random.default_rng(0).normal(8, 0.8, 200))).round()
    own = LogTransformer() * NaiveForecaster("mean")
    found = CopulaTopDownReconciler(own, n_samples=40_000).fit(y, fh=1).predict_quantiles(alpha=ALPHA)
    assert_allclose(found, own.fit(y, fh=1).predict_quantiles(alpha=ALPHA), rtol=0.04)


def test_a_newsvendor_gives_its_demand_and_not_its_order():
    pytest.importorskip("torch")
    y = panel(np.random.default_rng(0).poisson([[4], [100]], (2, 60)))
    base = ICGPSNewsvendor(underage_cost=99)
    demand = base.clone().fit(y, fh=1).predict_demand()
    assert_allclose(CopulaTopDownReconciler(base, "item").fit(y, fh=1).predict(), demand, rtol=0.06)
    assert_allclose(CopulaTopDownReconciler(shares=base).fit(y, fh=1).predict(), demand, rtol=0.12)


def test_keys_that_sktime_would_refuse():
    y = panel(turning(4)[:, :-1]).rename({0: "first"}, level=0).rename_axis(["time", "date"])
    own = make_reduction(Ridge(), window_length=3, pooling="global")
    assert E2ETDForecaster(shares=own).fit(y, fh=1).predict().mean().item() == pytest.approx(50, 0.1)


def test_chronos_forecasts_all_items_in_one_pass(monkeypatch):
    pytest.importorskip("chronos")
    from sktime.forecasting.chronos2 import Chronos2Forecaster

    torch, calls = pytest.importorskip("torch"), []

    def predict(tasks, prediction_length):
        """The last value, give or take a tenth."""
        calls.append(tasks)
        factors = np.outer([0.9, 1, 1.1], np.ones(prediction_length))
        return [torch.tensor(task["target"][:, -1, None, None] * factors) for task in tasks]

    network = SimpleNamespace(predict=predict, quantiles=[0.1, 0.5, 0.9], model_context_length=99)
    monkeypatch.setattr(chronos, "load_chronos", lambda *args: network)
    values = turning(12)
    model = E2ETDForecaster(shares=Chronos2Forecaster()).fit(panel(values), fh=FH)
    assert_allclose(means(model), values[:, [-1] * 3], rtol=0.08)
    assert len(calls) == 1


def test_an_override_is_shared_as_the_item_model_says():
    values = turning(4)
    plan = panel(np.full((1, 1), 400), pd.DatetimeIndex(["2024-03-01"])).rename({0: "__total"}, level=0)
    model = E2ETDForecaster(shares=Lognormal()).fit(panel(values), fh=1).with_forecasts(plan, exact=True)
    assert_allclose(means(model), 2 * values[:, -1:], rtol=0.15)
