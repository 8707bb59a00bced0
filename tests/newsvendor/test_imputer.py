"""CensoredDemandImputer, alone and in front of a forecaster."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import stats
from sktime.forecasting.compose import TransformedTargetForecaster
from sktime.forecasting.model_evaluation import evaluate
from sktime.forecasting.naive import NaiveForecaster
from sktime.transformations.base import BaseTransformer

from sktime_coherent import CensoredDemandImputer, E2ETDForecaster, aggregate
from sktime_coherent.datasets import make_stockouts
from sktime_coherent.evaluation import CalendarSplitter, WeightedScaledPinballLoss


@pytest.mark.parametrize("method", ["draw", "mean"])
@pytest.mark.parametrize("strict", [False, True])
def test_every_value_respects_its_stockout(data, method, strict):
    demand = CensoredDemandImputer(method=method, strict=strict).fit_transform(data.y, data.X)
    gain, sold_out = (demand - data.y)["sales"], data.X["stockout"]
    assert (gain[sold_out] >= strict).all()
    assert (gain[~sold_out] == 0).all()
    assert (gain == gain.round()).all() == (method == "draw")


def test_draws_restore_the_mean_and_the_upper_quantiles():
    y, X, _, demand = make_stockouts(n_stores=5, n_items=20, n_days=200, horizon=0)

    def summary(frame):
        groups = frame.iloc[:, 0].groupby(["store", "item"])
        return np.array([groups.mean().sum(), groups.quantile(0.9).sum(), groups.quantile(0.97).sum()])

    assert (summary(y) < 0.85 * summary(demand)).all()
    np.testing.assert_allclose(
        summary(CensoredDemandImputer().fit_transform(y, X)), summary(demand), rtol=0.05
    )


def test_the_mean_is_that_of_the_true_tail(long):
    law = stats.gamma(6, scale=3)
    demand = law.rvs((40, 300), random_state=0)
    completed = CensoredDemandImputer(method="mean", trim=0).fit_transform(
        long(np.minimum(demand, 22)), long(demand >= 22, "stockout")
    )
    assert completed["sales"][demand.ravel() >= 22].mean() == pytest.approx(
        law.expect(lb=22, conditional=True), rel=0.06
    )


def test_new_rows_are_completed_in_the_context_of_the_old(data, flags):
    is_new = data.y.index.get_level_values("date") >= "2024-03-05"
    imputer = CensoredDemandImputer().fit(data.y[~is_new], flags[~is_new])
    expected = CensoredDemandImputer().fit_transform(data.y, flags)[is_new]
    assert_frame_equal(imputer.transform(data.y[is_new], flags[is_new]), expected)
    assert_frame_equal(imputer.update(data.y[is_new], flags[is_new]).transform(data.y[is_new]), expected)


def test_the_future_changes_nothing(data, flags):
    past = data.y.index.get_level_values("date") < "2024-02-01"
    expected = CensoredDemandImputer().fit_transform(data.y[past], flags[past])
    assert_frame_equal(CensoredDemandImputer().fit_transform(data.y[past], flags | np.c_[~past]), expected)
    assert_frame_equal(CensoredDemandImputer().fit(data.y, flags).transform(data.y[past]), expected)


def test_a_day_without_stock_gets_a_row(data, flags):
    empty = data.y.index[30]
    X = flags.copy()
    X.loc[empty] = True
    absent = CensoredDemandImputer().fit_transform(data.y.drop(empty), X)
    assert_frame_equal(
        absent, CensoredDemandImputer().fit_transform(data.y.drop(empty).reindex(X.index).fillna(0), X)
    )
    assert absent.loc[empty].item() > 0


def test_totals_stay_the_sums_of_their_series(data, flags):
    completed = CensoredDemandImputer().fit_transform(aggregate(data.y, "store * item"), flags)
    assert_frame_equal(
        completed, aggregate(CensoredDemandImputer().fit_transform(data.y, flags), "store * item")
    )


def test_pandas_input_skips_sktimes_checks_and_conversion(data, flags, monkeypatch):
    for hook in ("_check_X_y", "_convert_output"):
        monkeypatch.setattr(BaseTransformer, hook, None)
    y = data.y["sales"].sample(frac=1, random_state=0)
    demand = CensoredDemandImputer().fit_transform(y, flags["stockout"])
    assert_series_equal(demand.clip(upper=y), y)


def test_a_coherent_forecast_is_corrected_for_stockouts():
    y, X, future, demand = make_stockouts(n_stores=3, n_items=8, n_days=150, horizon=14)
    forecaster = E2ETDForecaster(hierarchy="store * item", return_totals=True, n_samples=200)
    pipeline = (CensoredDemandImputer() * forecaster).fit(y, X=X, fh=range(1, 15))
    naive = forecaster.clone().fit(y, X=X[["promotion"]], fh=range(1, 15))
    actual = demand.loc[future.index, "demand"].sum()
    assert pipeline.predict(X=future).loc["__total", "__total"].sum().item() == pytest.approx(
        actual, rel=0.07
    )
    assert naive.predict(X=future).loc["__total", "__total"].sum().item() < 0.87 * actual
    draw = pipeline.predict_samples(X=future).loc[0]
    bottom = draw.query("store != '__total' and item != '__total'")
    np.testing.assert_allclose(aggregate(bottom, "store * item"), draw)
    assert_frame_equal(
        pipeline.predict_quantiles(X=future.assign(stockout=True)),
        pipeline.forecaster_.predict_quantiles(X=future),
    )


@pytest.mark.parametrize("strategy", ["refit", "update"])
def test_a_pipeline_in_a_backtest(data, flags, strategy):
    pipeline = CensoredDemandImputer() * E2ETDForecaster(n_samples=50)
    options = {"scoring": WeightedScaledPinballLoss(), "strategy": strategy, "error_score": "raise"}
    result = evaluate(pipeline, CalendarSplitter(fh=3, n_splits=2), data.y, flags, **options)
    assert np.isfinite(result["test_WeightedScaledPinballLoss"]).all()


def test_any_forecaster_learns_from_demand(data, flags):
    y, X = data.y.loc["store_1", "item_1"]["sales"], flags.loc["store_1", "item_1"]
    parts = CensoredDemandImputer(), NaiveForecaster("mean")
    expected = CensoredDemandImputer().fit_transform(y, X).mean()
    for pipeline in (parts[0] * parts[1], TransformedTargetForecaster(list(parts))):
        assert pipeline.fit(y, X=X, fh=1).predict().item() == pytest.approx(expected)


class Fragile(NaiveForecaster):
    """sktime has moved the cutoff by the time that this fails."""

    def _update(self, y, X=None, update_params=True):
        raise RuntimeError("out of order")


def test_a_failed_update_leaves_a_forecaster_of_another_package_as_it_was(data, flags):
    y, X = data.y.loc["store_1", "item_1"]["sales"], flags.loc["store_1", "item_1"]
    pipeline = (CensoredDemandImputer() * Fragile()).fit(y[:-3], X=X[:-3], fh=1)
    before = pipeline.predict()
    with pytest.raises(RuntimeError, match="out of order"):
        pipeline.update(y[-3:], X=X[-3:])
    assert_series_equal(pipeline.predict(), before)


def test_a_failed_update_leaves_the_pipeline_as_it_was(data):
    past = data.y.index.get_level_values("date") < "2024-03-05"
    pipeline = (CensoredDemandImputer(covariates=None) * E2ETDForecaster(n_samples=50)).fit(
        data.y[past], data.X[past], 1
    )
    with pytest.raises(ValueError, match="promotion"):
        pipeline.update(data.y[~past], X=data.X[["stockout"]])
    assert pipeline.cutoff[0] == pipeline.imputer_._record.ledger.calendar[-1] == pd.Timestamp("2024-03-04")
