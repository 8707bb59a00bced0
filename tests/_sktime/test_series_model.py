"""sktime forecasters of every kind as the upper model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor
from sktime.forecasting.compose import EnsembleForecaster, YfromX, make_reduction
from sktime.forecasting.ets import AutoETS
from sktime.forecasting.naive import NaiveForecaster
from sktime.forecasting.statsforecast import StatsForecastAutoETS
from sktime.forecasting.theta import ThetaForecaster
from sktime.forecasting.trend import TrendForecaster
from sktime.transformations.boxcox import LogTransformer

from sktime_coherent._sktime.series_model import SeriesModel, base_forecast

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*(too short|needs positive values)"),
    pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning"),
]

FORECASTERS = {
    "ets": AutoETS,
    "multiplicative ets": lambda: AutoETS(error="mul"),
    "statsforecast": StatsForecastAutoETS,
    "naive": lambda: NaiveForecaster(sp=7),
    "theta": lambda: ThetaForecaster(sp=7),
    "log ets": lambda: LogTransformer() * AutoETS(),
    "log mean": lambda: LogTransformer() * NaiveForecaster("mean"),
    "recursive": lambda: make_reduction(Ridge(), window_length=7),
    "direct tree": lambda: make_reduction(DecisionTreeRegressor(random_state=0), "direct", window_length=3),
    "ensemble": lambda: EnsembleForecaster(
        [("trend", TrendForecaster()), ("direct", make_reduction(Ridge(), "direct", window_length=3))]
    ),
}


@pytest.fixture(params=FORECASTERS)
def forecaster(request):
    if request.param == "statsforecast":
        pytest.importorskip("statsforecast")
    return FORECASTERS[request.param]()


def noise(n=150, seed=0):
    """Independent values with mean 100 and standard deviation 10."""
    return pd.Series(np.random.default_rng(seed).normal(100, 10, n), pd.date_range("2020", periods=n))


def test_mean_and_spread_are_near_the_truth_beyond_the_fitted_horizon(forecaster):
    y, X = noise(), noise(158, seed=1).to_frame("x")
    y.iloc[[20, 21, -1]] = np.nan
    model = SeriesModel(forecaster).fit(y, X[:150], 5)
    for horizon in (8, 2):
        mean, sd, _ = model.forecast(X[150 : 150 + horizon], horizon)
        assert mean.shape == sd.shape == (horizon,)
        assert abs(mean.mean() - 100) < 20
        assert np.all((sd > 7) & (sd < 22))
    assert np.isnan(model.residuals[[20, 21, -1]]).all()
    assert not forecaster.is_fitted


@pytest.mark.parametrize("values", [[0.0] * 30, [4.0] * 30, [5.0], [5.0, 0.0, 7.0], [0.0, 6.0, 9.0] * 20])
def test_awkward_series(forecaster, values):
    y = pd.Series(values, pd.period_range("2020-01", periods=len(values), freq="D"))
    mean, sd, _ = SeriesModel(forecaster).fit(y, None, 3).forecast(None, 3)
    assert np.isfinite(sd).all()
    assert mean.mean() == pytest.approx(y.mean(), abs=3.1)


def test_update_takes_in_new_values_and_leaves_the_old_model(forecaster):
    y = noise(200)
    y.iloc[100:] += 200
    model = SeriesModel(forecaster).fit(y[:100], None, 3)
    updated = model.update(y, None)
    assert updated.forecast(None, 3)[0].min() > 160
    assert model.forecast(None, 3)[0].max() < 140
    assert (len(model.residuals), len(updated.residuals)) == (100, 200)


def test_own_spread_is_used():
    y = noise()
    expected = np.sqrt(NaiveForecaster().fit(y).predict_var([1, 2, 3])).to_numpy().ravel()
    np.testing.assert_allclose(SeriesModel(NaiveForecaster()).fit(y, None, 3).forecast(None, 3)[1], expected)


def test_multiplicative_ets_is_simulated_through_sktimes_private_results():
    model = SeriesModel(AutoETS(error="mul")).fit(noise(), None, 3)
    assert model._backtest is None
    np.testing.assert_allclose(model.forecast(None, 3)[1], noise().std(), rtol=0.1)


def test_quantiles_that_skip_a_transformer_are_not_used():
    model = SeriesModel(AutoETS() * LogTransformer()).fit(noise(), None, 3)
    assert model._backtest is not None


def test_backtest_finds_the_growth_of_a_random_walk():
    y = (noise(400) - 100).cumsum() + 1000
    model = SeriesModel(EnsembleForecaster([("last", NaiveForecaster())])).fit(y, None, 16)
    np.testing.assert_allclose(model.forecast(None, 16)[1], 10 * np.sqrt(np.arange(1, 17)), rtol=0.4)


def test_update_refits_once():
    class Counting(TrendForecaster):
        fits = 0

        def _fit(self, y, X, fh):
            Counting.fits += 1
            return super()._fit(y, X, fh)

    model = SeriesModel(Counting()).fit(noise()[:100], None, 3)
    assert Counting.fits == 5
    model.update(noise(), None).forecast(None, 3)
    assert Counting.fits == 6


@pytest.mark.parametrize("y", [noise(), noise(5), noise() - 100])
def test_a_wrong_parameter_is_raised(y):
    with pytest.raises(ValueError, match="alpha"):
        SeriesModel(make_reduction(Ridge(alpha=-1), window_length=2)).fit(y, None, 1)


def test_fallbacks_warn():
    with pytest.warns(UserWarning, match="too short"):
        SeriesModel(ThetaForecaster(sp=7)).fit(noise(5), None, 3)
    with pytest.warns(UserWarning, match="needs positive values"):
        SeriesModel(ThetaForecaster(sp=7)).fit(noise().clip(lower=90) - 90, None, 3)


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(5, 65),
        pd.period_range("2020-01", periods=60, freq="M"),
        pd.date_range("2020-01-28", periods=60, tz="Europe/Paris"),
    ],
)
def test_future_regressors_are_used(index):
    x = noise(63).to_numpy()
    y, X = pd.Series(2 * x[:60], index), pd.DataFrame({"x": x[:60]}, index)
    model = SeriesModel(YfromX(Ridge(alpha=1e-9))).fit(y, X, 3)
    np.testing.assert_allclose(model.forecast(pd.DataFrame({"x": x[60:]}), 3)[0], 2 * x[60:])
    with pytest.raises(ValueError, match="needs X"):
        model.forecast(None, 3)


def test_base_forecast_aligns_residuals_and_finds_random_walk_correlation():
    y = noise(300)
    series = [y, (y + noise(300, seed=1))[100:], y * 0]
    result = base_forecast([SeriesModel(NaiveForecaster()).fit(s, None, 4) for s in series], [None] * 3, 4)
    assert np.isnan(result.residuals[1, :100]).all()
    assert np.corrcoef(result.residuals[:2, 120:])[0, 1] == pytest.approx(np.sqrt(0.5), abs=0.12)
    steps = np.arange(1, 5)
    expected = np.sqrt(np.minimum.outer(steps, steps) / np.maximum.outer(steps, steps))
    np.testing.assert_allclose(result.step_correlation, expected)
    assert not result.sd[2].any()
