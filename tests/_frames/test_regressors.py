"""Tables of events, gaps, new categories, and an X that is finer than y."""

import numpy as np
import pandas as pd
import pytest

from sktime_coherent import E2ETDForecaster, ICGPSNewsvendor
from sktime_coherent._frames.regressors import read_regressors
from sktime_coherent._frames.sales import read_sales

DAYS = pd.date_range("2024-01-01", periods=147)
KEYS = pd.DataFrame({"item": range(12)})
both = pytest.mark.parametrize(
    "make",
    [lambda: E2ETDForecaster(n_samples=200), lambda: ICGPSNewsvendor(1, 1, stockout=None)],
)


def promotions(long, seed=0):
    rng = np.random.default_rng(seed)
    promoted = (rng.random((12, 147)) < 0.15) * 1.0
    return long(rng.poisson(5 + 10 * promoted[:, :140])), long(promoted, "promotion")


@both
@pytest.mark.parametrize("amount", [1, 0.25, 20])
def test_a_table_of_events_alone_gives_the_same_forecast(make, long, amount):
    y, X = promotions(long)
    X *= amount
    full, listed = (make().fit(y, X=x, fh=range(1, 8)).predict() for x in (X, X[X["promotion"] > 0]))
    pd.testing.assert_frame_equal(listed, full)


@both
def test_one_gap_in_the_past_excuses_no_future_series(make, long):
    y, X = promotions(long)
    model = make().fit(y, X=X.loc[y.index].drop(y.index[5]), fh=[1, 2])
    with pytest.raises(ValueError, match=r"X is missing.*series=3"):
        model.predict(X=X.drop(y.index).drop(index=3, level="series"))


@both
@pytest.mark.parametrize("known_in_fit", [True, False])
def test_a_category_never_seen_in_training_gets_a_warning(make, long, known_in_fit):
    X = pd.DataFrame({"event": np.where(DAYS.day == 1, "fair", "none")}, DAYS)
    X.iloc[140] = "strike"
    with pytest.warns(UserWarning, match="'event'.*'strike'.*never seen in training"):
        make().fit(promotions(long)[0], X=X if known_in_fit else X[:140], fh=[1]).predict(X=X)


def test_days_of_x_that_the_calendar_lacks_are_left_out():
    working = pd.bdate_range(DAYS[0], DAYS[-1])
    X = pd.DataFrame({"heat": np.arange(147.0)}, DAYS)
    found = read_regressors(X, KEYS, working[-6:-5]).by_series("heat", working)
    np.testing.assert_array_equal(found[0], X.loc[working, "heat"])


@pytest.mark.parametrize(
    ("rule", "label"), [("W-SUN", "right"), ("W-MON", "left"), ("MS", "left"), ("ME", "right")]
)
def test_a_finer_x_is_averaged(rule, label):
    X = pd.DataFrame({"heat": np.random.default_rng(0).normal(size=147)}, DAYS)
    expected = X["heat"].resample(rule, label=label, closed=label).mean()
    found = read_regressors(X, KEYS, expected.index[-2:-1]).by_series("heat", expected.index)
    np.testing.assert_allclose(found[0], expected)


def test_a_week_takes_the_rarest_category_of_its_days():
    X = pd.DataFrame({"event": np.where(DAYS == "2024-03-29", "Good Friday", "none")}, DAYS)
    weeks = pd.period_range(DAYS[0], DAYS[-1], freq="W")
    regressors = read_regressors(X, KEYS, weeks[-1:])
    codes = regressors.by_series("event", weeks)[0]
    assert list(weeks[codes == regressors.categories["event"].index("Good Friday")]) == [
        pd.Period("2024-03-29", "W")
    ]


@pytest.mark.filterwarnings("ignore:Missed periods")
def test_an_update_needs_no_x_for_the_days_that_were_missed(long):
    y, X = promotions(long)
    date, x_date = y.index.get_level_values("date"), X.index.get_level_values("date")
    model = E2ETDForecaster(n_samples=200).fit(y[date < DAYS[132]], X=X[x_date < DAYS[132]], fh=range(1, 8))
    model.update(y[date == DAYS[139]], X=X[x_date >= DAYS[139]])
    assert model.predict()["sales"].mean() == pytest.approx(
        5 + 10 * X[x_date > DAYS[139]].mean().item(), rel=0.15
    )


def test_prices_that_are_absent_where_nothing_sold_are_unknown_there(long):
    y = long(np.random.default_rng(0).poisson(0.3, (12, 140)))
    y = y[y["sales"] > 0]
    sales = read_sales(y, DAYS[139:140])
    regressors = read_regressors(y * 0 + 2.5, sales.bottom.keys, DAYS[139:140], feed=sales.feed)
    assert regressors.reading.events == []
