"""A backtest gives one score, whatever the order of the rows and the kind of the times."""

import pytest
from sktime.forecasting.model_evaluation import evaluate
from sktime.performance_metrics.forecasting.probabilistic import PinballLoss

from sktime_coherent import E2ETDForecaster
from sktime_coherent.evaluation import CalendarSplitter


def score(y):
    model, cv = E2ETDForecaster(n_samples=50), CalendarSplitter(fh=3, n_splits=1)
    return evaluate(model, cv, y, scoring=PinballLoss(), error_score="raise").iloc[0, 0]


@pytest.mark.parametrize(
    "change",
    [
        lambda y: y.sort_index(level="date"),
        lambda y: y.set_axis(y.index.set_levels(y.index.levels[-1].to_period("D"), level="date")),
        lambda y: y.tz_localize("Europe/Berlin", level="date"),
    ],
)
def test_sktimes_own_metric(shop, change):
    assert score(change(shop)) == pytest.approx(score(shop))
