"""Both retail estimators among sktime's and scikit-learn's tools, on a hierarchy."""

import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sktime.base import load
from sktime.forecasting.model_evaluation import evaluate
from sktime.forecasting.model_selection import ForecastingGridSearchCV, ForecastingRandomizedSearchCV
from sktime.forecasting.naive import NaiveForecaster
from sktime.transformations.exponent import ExponentTransformer
from sktime.transformations.hierarchical.aggregate import Aggregator
from sktime.transformations.impute import Imputer

from sktime_coherent import CopulaTopDownReconciler, E2ETDForecaster, from_table
from sktime_coherent.evaluation import CalendarSplitter, WeightedScaledPinballLoss

KEYS = ["store", "dept", "item"]
FH = [1, 2, 3, 4, 5, 6, 7]
ALPHA = [0.1, 0.5, 0.9]
CV = CalendarSplitter(fh=7, n_splits=2)
ROOT = ExponentTransformer(0.5, offset=0)
WSPL = WeightedScaledPinballLoss(ALPHA)


@pytest.fixture(params=[E2ETDForecaster, CopulaTopDownReconciler])
def make(request):
    def build(forecaster=None, **params):
        if forecaster is not None and request.param is E2ETDForecaster:
            params["upper"] = "total"  # each upper series costs a fit by sktime
        return request.param(forecaster, **{"n_samples": 100, "shares": "static", **params})

    return build


def dates(y):
    return y.index.get_level_values("date")


def until(y, day):
    return y[dates(y) < dates(y).min() + pd.Timedelta(days=day)]


def quantiles(model, y, X=None, X_future=None):
    return model.fit(y, X=X, fh=FH).predict_quantiles(X=X_future, alpha=ALPHA)


def score(model, y, day, X=None):
    """The loss in the week after `day`, of a model that is fitted up to it."""
    train = until(y, day)
    return WSPL(until(y, day + 7).drop(train.index), model.predict_quantiles(FH, X, ALPHA), y_train=train)


@pytest.fixture
def promoted(shop):
    """Sales that triple in promotions, and the promotions, indexed alike."""
    on = np.random.default_rng(1).random(84) < 0.3
    X = pd.DataFrame({"promotion": np.tile(on * 2.0, 12)}, shop.index)
    return shop * (1 + X.to_numpy()), X


@pytest.fixture
def weekly(shop):
    return shop + 30.0 * (dates(shop).day_of_week >= 5)[:, None]


def test_a_transformed_target_gives_transformed_quantiles(shop, make):
    model, pipeline = make(), ROOT * make()
    assert_frame_equal(quantiles(pipeline, shop**2), quantiles(model, shop) ** 2)
    assert_frame_equal(pipeline.predict_interval(coverage=0.8), model.predict_interval(coverage=0.8) ** 2)
    assert_frame_equal(load(pipeline.save()).predict(), pipeline.predict())


@pytest.mark.parametrize(
    "build",
    [
        lambda make: ROOT * make(return_totals=True),
        lambda make: ROOT * (Imputer() * make(return_totals=True)),
        lambda make: ROOT * Aggregator() * make(),
        lambda make: (ROOT * make()).clone().set_params(return_totals=True),
    ],
)
def test_a_transformation_is_not_undone_on_sums(shop, make, build):
    with pytest.raises(ValueError, match=r"ExponentTransformer cannot be undone on totals.*forecaster="):
        build(make).fit(shop)


def test_a_transformed_upper_model_gives_the_right_total(shop, make):
    upper, total = ROOT * NaiveForecaster("mean"), (shop + 20).groupby("date").sum().asfreq("D")
    result = quantiles(make(upper, return_totals=True, n_samples=1000), shop + 20)
    assert_allclose(result.loc[("__total",) * 3], quantiles(upper.clone(), total), rtol=0.02)


@pytest.mark.parametrize("return_totals", [False, True])
def test_a_transformer_fitted_to_each_series_can_clean_the_target(shop, make, return_totals):
    model, holes = make(return_totals=return_totals), shop.mask(shop == 3)
    expected = quantiles(model, holes.fillna(holes.groupby(KEYS).transform("median")))
    assert_frame_equal(quantiles(Imputer("median") * model, holes), expected)


@pytest.mark.parametrize("return_totals", [False, True])
def test_transformed_regressors_reach_the_model(promoted, make, return_totals):
    (y, X), model = promoted, make(return_totals=return_totals)
    past, future = until(X, 77), X.drop(until(X, 77).index)
    result = quantiles(ExponentTransformer(2, offset=0) ** model, until(y, 77), past, future)
    assert_frame_equal(result, quantiles(model, until(y, 77), past**2, future**2))
    assert not result.equals(quantiles(model, until(y, 77)))


@pytest.mark.parametrize("strategy", ["refit", "update", "no-update_params"])
@pytest.mark.parametrize("with_X", [False, True])
def test_evaluate_scores_what_a_loop_would(promoted, make, strategy, with_X):
    y, X = promoted[0], promoted[1] if with_X else None
    result = evaluate(
        make(return_totals=True), CV, y, X, strategy=strategy, scoring=WSPL, error_score="raise"
    )
    model = make(return_totals=True).fit(until(y, 70), X, FH)
    first = score(model, y, 70, X)
    model.fit(until(y, 77), X, FH) if strategy == "refit" else model.update(until(y, 77), X)
    assert_allclose(result[f"test_{WSPL.name}"], [first, score(model, y, 77, X)])


def test_evaluate_works_with_sktimes_own_metric(shop, make):
    result = evaluate(make(), CV, shop, error_score="raise")
    actual, mean = shop.drop(until(shop, 77).index), make().fit(until(shop, 77), fh=FH).predict()
    expected = ((actual - mean).abs() / actual.clip(lower=np.finfo(float).eps)).to_numpy().mean()
    assert result["test_MeanAbsolutePercentageError"].iloc[-1] == pytest.approx(expected)


@pytest.mark.parametrize("search", [ForecastingGridSearchCV, ForecastingRandomizedSearchCV])
def test_search_reaches_the_upper_models_parameters(weekly, make, search):
    model, more = make(NaiveForecaster()), {"n_iter": 2} if search is ForecastingRandomizedSearchCV else {}
    options = {"scoring": WSPL, "error_score": "raise", "backend": None, **more}
    tuned = search(model, CalendarSplitter(7, 1), {"forecaster__sp": [1, 7]}, **options)
    assert_frame_equal(quantiles(tuned, weekly), quantiles(make(NaiveForecaster(sp=7)), weekly))
    assert (tuned.best_params_, model.forecaster.sp) == ({"forecaster__sp": 7}, 1)


def test_a_calendar_repeated_for_each_series_serves_sktimes_wrappers(shop, make):
    days = pd.date_range("2024-01-01", periods=91, name="date")
    calendar = pd.DataFrame({"event": pd.Categorical(np.where(days.day % 9 == 0, "fair", "none"))}, days)
    y = shop * (1 + 2 * (dates(shop).day % 9 == 0))[:, None]
    keys = y.reset_index()[KEYS].drop_duplicates()
    X = from_table(keys.merge(calendar.reset_index(), how="cross"), time="date", keys=KEYS)
    search = ForecastingGridSearchCV(make(), CV, {"sp": [7]}, scoring=WSPL, error_score="raise", backend=None)
    for wrapper in (search, Imputer() * make()):
        assert_frame_equal(quantiles(wrapper, y, X), quantiles(make(), y, calendar))


@pytest.mark.parametrize("forecaster", [None, "ets", ["ets", NaiveForecaster()]])
def test_nested_parameters_need_an_sktime_forecaster(make, forecaster):
    with pytest.raises(ValueError, match=r"forecaster__sp needs one sktime forecaster.*half_life"):
        make(forecaster).set_params(forecaster__sp=7)
    assert make(forecaster).set_params(forecaster=NaiveForecaster(), forecaster__sp=7).forecaster.sp == 7


def test_search_finds_that_regressors_help(promoted, make):
    options = {"scoring": WSPL, "error_score": "raise", "backend": None}
    search = ForecastingGridSearchCV(make(), CV, {"use_regressors": [False, True]}, **options)
    assert search.fit(*promoted).best_params_ == {"use_regressors": True}


def test_a_parallel_search_gives_each_fit_one_thread(shop, make, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("sktime_coherent._core.parallel._cores", lambda: 8)
    threads, count = [], E2ETDForecaster._workers
    monkeypatch.setattr(type(make()), "_workers", lambda self: threads.append(count(self)) or threads[-1])

    def scores(**backend):
        threads.clear()
        options = {"scoring": WSPL, "error_score": "raise", "refit": False, **backend}
        search = ForecastingGridSearchCV(make(), CV, {"half_life": [2, 28]}, **options).fit(shop)
        return search.cv_results_[f"mean_test_{WSPL.name}"].tolist(), set(threads)

    serial, threads_alone = scores(backend=None)
    assert threads_alone == {8}
    assert scores(backend="threading", backend_params={"n_jobs": 2}) == (serial, {1})


def test_sklearn_clones_and_sets_nested_parameters(shop, make):
    model = make(NaiveForecaster()).fit(shop).set_config(max_gb=1)
    other = clone(model).set_params(forecaster__sp=7, half_life=9)
    assert (other.is_fitted, other.forecaster.sp, other.half_life) == (False, 7, 9)
    assert (model.is_fitted, model.forecaster.sp) == (True, 1)
    with pytest.raises(ValueError, match="half_lif"):
        other.set_params(half_lif=9)


def test_sklearns_grid_search_takes_the_sales_as_its_first_argument(weekly, make):
    def scorer(model, test):
        return -WSPL(test, model.predict_quantiles(FH, alpha=ALPHA), y_train=weekly.drop(test.index))

    folds = list(CalendarSplitter(7, 1).split(weekly))
    search = GridSearchCV(
        make(NaiveForecaster()), {"forecaster__sp": [1, 7]}, scoring=scorer, cv=folds, error_score="raise"
    ).fit(weekly)
    best = make(NaiveForecaster(sp=7))
    assert search.best_score_ == pytest.approx(-score(best.fit(until(weekly, 77)), weekly, 77))
    assert_frame_equal(search.best_estimator_.predict(FH), best.fit(weekly).predict(FH))


@pytest.mark.parametrize("forecaster", [None, "ets", NaiveForecaster(sp=7)])
def test_a_saved_model_predicts_and_updates_alike(promoted, make, forecaster, tmp_path):
    y, X = promoted
    model = make(forecaster, shares="adaptive", return_totals=True).fit(until(y, 70), X, FH)
    model.save(tmp_path / "model")
    copies = [load(model.save()), load(tmp_path / "model.zip")]
    before, after = model.predict_samples(), model.update(until(y, 77)).predict_samples()
    for copy in copies:
        assert_frame_equal(copy.predict_samples(), before)
        assert_frame_equal(copy.update(until(y, 77)).predict_samples(), after)


def test_an_unfitted_model_can_be_saved(make):
    assert load(make(half_life=9).save()) == make(half_life=9)


KEY_TYPES = [
    lambda rank: rank * 7 - 9,
    lambda rank: rank + 0.5,
    lambda rank: f"é / {rank}",
    lambda rank: pd.Timestamp("2020-01-01") + pd.Timedelta(days=rank),
]


@pytest.mark.parametrize("seed", range(5))
def test_row_order_key_types_and_units_do_not_matter(shop, make, seed):
    rng = np.random.default_rng(seed)
    y = shop[np.repeat(rng.random(12) < 0.75, 84)][int(rng.integers(40)) :]
    table, unit = y.reset_index().sample(frac=1, random_state=rng), 10 ** rng.uniform(-4, 6)
    for key in KEYS:
        ranks = pd.Series(pd.factorize(table[key], sort=True)[0], table.index)
        table[key] = ranks.map(KEY_TYPES[rng.integers(len(KEY_TYPES))])
        table[key] = table[key].astype(rng.choice([table[key].dtype, "category", "object"]))
    changed = table.set_index(y.index.names) * unit
    result = quantiles(make(shares="adaptive"), changed)
    assert_allclose(result / unit, quantiles(make(shares="adaptive"), y), rtol=1e-6)
    assert list(result.index.droplevel(-1).unique()) == sorted(set(changed.index.droplevel(-1)))


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("stamp", [str, datetime.datetime.date, pd.Timestamp.to_pydatetime])
def test_a_plain_table_becomes_y(shop, library, stamp):
    columns = shop.reset_index().sample(frac=1, random_state=0).assign(note="unused").to_dict("list")
    columns["date"] = [stamp(date) for date in columns["date"]]
    y = from_table(pytest.importorskip(library).DataFrame(columns), time="date", keys=KEYS, values="sales")
    assert (list(y.index), y.index.names) == (list(shop.index), shop.index.names)
    assert_array_equal(y, shop)


def test_polars_categories_and_nulls(shop, make):
    pl = pytest.importorskip("polars")
    holes = shop.mask(shop == 3)
    table = pl.from_pandas(holes.reset_index()[::-1]).cast(
        {"store": pl.Categorical, "dept": pl.Enum(["z", "y", "x"]), "date": pl.Date, "sales": pl.Int32}
    )
    assert_array_equal(quantiles(make(), from_table(table, time="date", keys=KEYS)), quantiles(make(), holes))
