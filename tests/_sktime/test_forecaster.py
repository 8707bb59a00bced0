"""Each private hook that we override must still be called by sktime, with the arguments we expect."""

import inspect

import pandas as pd
import pytest
from sktime.forecasting.base import BaseForecaster

from sktime_coherent import E2ETDForecaster, TemporalCoherentCombiner


@pytest.mark.parametrize(
    ("hook", "arguments"),
    [
        ("_check_X_y", ["self", "X", "y", "y_inner_mtype", "multivariate"]),
        ("_check_X", ["self", "X"]),
        ("_check_fh", ["self", "fh", "pred_int"]),
        ("_set_cutoff_from_y", ["self", "y"]),
        ("_get_varnames", ["self"]),
        ("_get_columns", ["self", "method", "kwargs"]),
    ],
)
def test_hook_signatures(hook, arguments):
    assert list(inspect.signature(getattr(BaseForecaster, hook)).parameters) == arguments


@pytest.mark.parametrize("slow", ["get_cutoff", "check_is_scitype", "convert_to"])
def test_hooks_bypass_sktimes_slow_paths(shop, monkeypatch, slow):
    monkeypatch.setattr(f"sktime.forecasting.base._base.{slow}", None)
    model = E2ETDForecaster(n_samples=10).fit(shop, fh=1).update(shop)
    assert model.cutoff[0] == pd.Timestamp("2024-03-24")
    assert len(model.predict()) == len(model.predict_quantiles()) == 12


def test_series_in_series_out(shop):
    forecast = E2ETDForecaster(n_samples=10).fit(shop["sales"], fh=1).predict()
    assert isinstance(forecast, pd.Series)
    assert forecast.name == "sales"


def test_the_horizon_may_hold_a_repeated_hour():
    times = pd.date_range("2023-10-27", "2023-10-29 23:00", freq="h", tz="Europe/Berlin")
    model = TemporalCoherentCombiner(["arx"]).fit(pd.Series(1.0, times[:48]), fh=times[48:])
    assert model.predict_interval().index.equals(times[48:])
    with pytest.raises(NotImplementedError, match="in-sample"):
        model.predict(times[47:])
