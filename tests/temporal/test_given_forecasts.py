"""The regressor's labels, long tables, bands, and vendors that are new or broken."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.utils.estimator_checks import check_estimator

from sktime_coherent import CoherentCombinationRegressor as Regressor


def vendors(n=300, sd=(2, 2, 6), seed=0):
    """Forecasts of six periods and of their mean, with independent errors."""
    rng, days = np.random.default_rng(seed), pd.date_range("2024-01-01", periods=n, name="date")
    actual = pd.DataFrame(rng.normal(60, 20, (n, 6)) - 40 * (rng.random((n, 1)) < 0.05), days, range(1, 7))
    blocks = {(6, 1): actual.mean(axis=1), **{(1, period): actual[period] for period in actual}}
    base = {
        (q, *block): rng.normal(truth, s)
        for q, s in zip("abc", sd, strict=False)
        for block, truth in blocks.items()
    }
    return pd.DataFrame(base, days).rename_axis(columns=["expert", "k", "position"]), actual


def mae(model, base, actual):
    return np.abs(model.predict(base) - actual).to_numpy().mean()


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_conformance():
    layout = {"check_regressor_multioutput": "Ten columns are not the blocks of five periods."}
    assert len(check_estimator(Regressor(), expected_failed_checks=layout)) > 40


@pytest.mark.parametrize(
    "rows",
    [lambda days: days.date, lambda days: days.astype(str), lambda days: days.to_period("D"),
     lambda days: days.tz_localize("Asia/Tokyo")],
)  # fmt: skip
def test_rows_are_matched_by_their_dates_however_written(rows):
    base, actual = vendors(60)
    expected = Regressor().fit(base, actual)
    other = actual.set_axis(rows(actual.index))[::-1]
    model = Regressor().fit(base.sample(frac=1, random_state=0), other)
    assert_allclose(model.weights_, expected.weights_)
    assert model.score(base, other.iloc[:, ::-1]) == pytest.approx(expected.score(base, actual))


def test_numbered_rows_are_matched_too():
    base, actual = (part.reset_index(drop=True) for part in vendors(60))
    assert_allclose(Regressor().fit(base, actual[::-1]).weights_, Regressor().fit(base, actual).weights_)


@pytest.mark.parametrize(
    "names", [[1, 2, 3, 4, 5, 6], ["h7", "h8", "h9", "h10", "h11", "h12"], [6, 10, 14, 18, 22, 2]]
)
def test_the_columns_of_the_actuals_go_by_their_labels(names):
    base, actual = vendors(60)
    expected = Regressor().fit(base, actual).predict(base).set_axis(names, axis=1)
    order = names if names[-1] == 2 else [names[i] for i in (3, 0, 5, 1, 2, 4)]  # a gas day runs from 6 to 6
    model = Regressor().fit(base, actual.set_axis(names, axis=1)[order])
    pd.testing.assert_frame_equal(model.predict(base), expected[order])


def test_flat_column_names_are_matched():
    base, actual = vendors(60)
    expected = Regressor().fit(base, actual).predict(base)
    flat = base.set_axis(["_".join(map(str, column)) for column in base], axis=1)
    assert_allclose(Regressor().fit(flat.iloc[:, ::-1], actual).predict(flat), expected)
    named = base.set_axis(list("abcdefghijklmnopqrstu"), axis=1)
    model = Regressor(levels=[6]).fit(named, actual)
    assert_allclose(model.predict(named.iloc[:, ::-1]), expected)
    with pytest.raises(ValueError, match="missing the column a"):
        model.predict(named.rename(columns={"a": "z"}))


def test_a_long_table_gives_what_the_wide_one_does():
    base, actual = vendors(60)
    expected = Regressor().fit(base[:50], actual[:50])
    long = (
        base.stack([0, 1, 2], future_stack=True)
        .dropna()
        .rename("forecast")
        .reset_index()
        .sample(frac=1, random_state=0)
    )
    past = long["date"] < base.index[50]
    assert_allclose(Regressor().fit(long[past], actual).predict(long[~past]), expected.predict(base[50:]))

    by_time = long.assign(time=long["date"] + (long["position"] - 1) * pd.Timedelta("4h")).drop(
        columns=["date", "position"]
    )
    y = pd.Series(actual.to_numpy().ravel(), pd.date_range("2024-01-01", periods=360, freq="4h"))
    model = pickle.loads(pickle.dumps(Regressor().fit(by_time, y[:300])))
    assert_array_equal(model.predict(by_time[~past]).index, y.index[300:])
    assert_allclose(model.predict(by_time[~past]), expected.predict(base[50:]).to_numpy().ravel())
    assert model.predict_quantiles(by_time[~past]).shape == (60, 2)
    assert model.score(by_time[~past], y) > 0.99
    assert model.score(long[~past], y) > 0.99
    late = by_time[~past & (long["expert"] != "a")]
    assert_allclose(model.predict(late), expected.predict(base[50:].assign(a=np.nan)).to_numpy().ravel())
    with pytest.raises(ValueError, match="duplicate row"):
        model.predict(pd.concat([late, late[:1]]))
    with pytest.raises(ValueError, match="needs the columns"):
        model.predict(late.rename(columns={"forecast": "value"}))


@pytest.mark.parametrize(("day", "hours"), [("2023-03-26", 23), ("2023-10-29", 25)])
def test_a_long_table_keeps_the_hours_of_a_clock_change(day, hours):
    time = pd.date_range(end=f"{day} 23:00", periods=24 * 20, freq="h", tz="Europe/Berlin", name="time")
    y, rng = pd.Series(10.0 * time.hour, time), np.random.default_rng(0)
    long = pd.concat({q: y + rng.normal(size=len(y)) for q in "ab"}, names=["expert"])
    today = long[long.index.get_level_values("time") >= time[-hours]]
    forecast = Regressor().fit(long, y[:-hours]).predict(today)
    assert_array_equal(forecast.index, time[-hours:])
    assert_allclose(forecast, y[-hours:], atol=3)


def test_bands_are_those_of_the_known_errors_and_paths_are_coherent():
    base, actual = vendors(400)
    model = Regressor(levels=[], n_samples=501).fit(base[:300], actual[:300])
    bands = model.predict_quantiles(base[300:], [0.05, 0.95])
    assert np.diff(bands).mean() == pytest.approx(
        2 * stats.norm.ppf(0.95) / np.sqrt(2 / 4 + 1 / 36), rel=0.15
    )
    assert 0.85 < actual[300:].stack().between(bands[0.05], bands[0.95]).mean() < 0.95
    alone = base[300:305].assign(a=np.nan, b=np.nan)
    assert np.diff(model.predict_quantiles(alone)).mean() == pytest.approx(
        2 * stats.norm.ppf(0.95) * 6, rel=0.3
    )

    model = Regressor(n_samples=501).fit(base[:60], actual[:60])
    draws = model.predict_samples(base[60:63])
    assert_allclose(draws.mean(axis=1), model.predict(base[60:63]).stack())
    assert_allclose(draws.quantile(0.5, axis=1), model.predict_quantiles(base[60:63], 0.5)[0.5])
    baseload = draws.groupby("date").mean().quantile([0.1, 0.5], axis=1).T.stack()
    assert_allclose(model.predict_levels(base[60:63], [0.1, 0.5])[6, 1], baseload)
    assert_allclose(model.predict_samples(base[61:62]), draws[6:12])


def test_a_floor_holds_in_the_forecast_and_its_draws():
    base, actual = (part - 55 for part in vendors(60))
    model = Regressor().fit(base, actual.clip(lower=0))
    assert model.predict(base).min().min() == model.predict_samples(base[:3]).min().min() == 0


@pytest.mark.parametrize("weighting", ["adaptive", "equal"])
def test_a_new_vendor_takes_no_days_from_the_others(weighting):
    base, actual = vendors(sd=(1, 3, 2))
    new = base.copy()
    new.iloc[:-35, -7:] = np.nan
    weights = Regressor(weighting=weighting).fit(new, actual).weights_
    without = Regressor(weighting=weighting).fit(base[["a", "b"]], actual).weights_
    summing = np.tile(np.vstack([np.full(6, 1 / 6), np.eye(6)]), (2, 1))
    share = weights[["a", "b"]].to_numpy() @ summing
    assert_allclose(weights[["a", "b"]], share @ without.to_numpy(), atol=1e-9)
    assert 1 - share.trace() / 6 == pytest.approx((1 / 4) / (1 + 1 / 9 + 1 / 4), abs=0.1)


@pytest.mark.parametrize(
    ("sd", "fault"),
    [
        ((2, 2), lambda a: a * 0),
        ((2, 2, 6), lambda a: a * [1, 1, 1, 1, 1, 0, 0]),
        ((2, 2, 6), lambda a: a * 1000),
    ],
)
def test_a_broken_feed_is_left_out_with_a_warning(sd, fault):
    base, actual = vendors(sd=sd)
    model, broken = Regressor().fit(base[:250], actual[:250]), base[250:].copy()
    broken["a"] = fault(broken["a"].to_numpy())
    with pytest.warns(UserWarning, match="'a' is far from the others"):
        assert mae(model, broken, actual[250:]) < 1.05 * mae(model, broken.assign(a=np.nan), actual[250:])


@pytest.mark.filterwarnings("error")
def test_a_mended_feed_counts_again_and_true_zeros_are_kept():
    base, actual = vendors()
    spoilt = base.copy()
    spoilt.iloc[-3:, :7] = 0
    assert Regressor().fit(spoilt, actual).expert_weights_["a"].min() > 0.3
    base.loc[:, (slice(None), 1, 1)], actual[1] = 0.0, 0.0
    assert_allclose(Regressor(levels=[]).fit(base, actual).predict(base)[1], 0, atol=1e-9)
