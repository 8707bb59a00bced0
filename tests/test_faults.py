"""Any calendar with any one fault: every forecaster is near the truth, or its error names the cause."""

import pickle
import re
import warnings
import zlib

import numpy as np
import pandas as pd
import pytest

from sktime_coherent import CensoredDemandImputer, E2ETDForecaster, ICGPSNewsvendor, TemporalCoherentCombiner

pytestmark = pytest.mark.filterwarnings("ignore:(Missed periods|Absurd values)")
MEANS = {"a": 200, "b": 100, "c": 60}
RETAIL = [
    lambda: E2ETDForecaster(n_samples=100),
    lambda: ICGPSNewsvendor(n_samples=100),
    lambda: CensoredDemandImputer() * E2ETDForecaster(n_samples=100),
]


def moved(table, row, time):
    return table.assign(date=table["date"].mask(table.index == row, time)), str(time)[:10]


def shuffled(table, rng):
    return table.sample(frac=1, random_state=rng), None


def missed(table, rng):
    times = table["date"].unique()
    return table[~table["date"].isin(times[-rng.integers(5, 9) :][:3])], None


def mistyped_year(table, rng):
    row = rng.integers(len(table))
    return moved(table, row, table["date"][row] + pd.Timedelta(weeks=rng.choice([-1, 1]) * 52 * 200))


def off_the_calendar(table, rng):
    row = rng.integers(len(table))
    return moved(table, row, table["date"][row] + pd.Timedelta(minutes=7))


def absurd(table, rng):
    rows = rng.choice(len(table), 2, replace=False)
    return table.assign(sold=table["sold"].mask(table.index.isin(rows), 4006381333931)), None


def repeated(table, rng):
    return pd.concat([table, table.sample(1, random_state=rng)]), "duplicate"


FAULTS = [shuffled, missed, mistyped_year, off_the_calendar, absurd, repeated]


def check(model, stamps, fault, rng, in_update):
    table = pd.DataFrame(
        [(item, time, rng.poisson(mean)) for item, mean in MEANS.items() for time in stamps[:-2]],
        columns=["item", "date", "sold"],
    )
    n_first = len(stamps) - 12 if in_update else 0
    is_first = table["date"].isin(stamps[:n_first])
    spoilt, cause = fault(table[~is_first].reset_index(drop=True), rng)
    parts = [part.set_index(["item", "date"]) for part in (table[is_first], spoilt) if len(part)]
    try:
        model.fit(parts[0], fh=[1, 2])
        for part in parts[1:]:
            model.update(part)
    except ValueError as error:
        assert cause is not None and re.search(cause, str(error)), error
        return
    median = model.predict_quantiles(alpha=[0.5]).iloc[:, 0]
    assert pickle.loads(pickle.dumps(model)).predict_quantiles(alpha=[0.5]).iloc[:, 0].equals(median)
    assert list(median["a"].index) == list(stamps[-2:])
    np.testing.assert_allclose(median, np.repeat(list(MEANS.values()), 2), rtol=0.25)


@pytest.mark.parametrize("draw", range(3))
def test_forecasters_of_sales(calendar, draw, request):
    rng = np.random.default_rng(zlib.crc32(request.node.name.encode()))
    check(RETAIL[draw](), calendar[0], rng.choice(FAULTS), rng, in_update=rng.random() < 0.3)


@pytest.mark.parametrize("in_update", [False, True])
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("make", RETAIL)
def test_every_fault_in_days(make, fault, in_update):
    check(make(), pd.date_range("2024-01-01", periods=100), fault, np.random.default_rng(0), in_update)


@pytest.mark.parametrize("in_update", [False, True])
@pytest.mark.parametrize("fault", [fault for fault in FAULTS if fault is not absurd])
def test_the_combiner(fault, in_update):
    stamps = pd.date_range("2024-03-01", periods=6 * 40 + 2, freq="4h")
    check(
        TemporalCoherentCombiner(["arx"], n_samples=100), stamps, fault, np.random.default_rng(0), in_update
    )


def history_of(model):
    if isinstance(model, ICGPSNewsvendor):
        return model.completed_history()["sales"].to_numpy()
    return model._record.sales.bottom.values.ravel()


@pytest.mark.parametrize("n_first", [100, 95, 55])
@pytest.mark.parametrize("column", ["flag", "category", "events", "trend"])
@pytest.mark.parametrize("make", [RETAIL[0], lambda: ICGPSNewsvendor(stockout=None, pooled=False)])
def test_a_first_promotion_explains_its_peak_and_no_other(make, column, n_first):
    days = pd.date_range("2024-01-01", periods=100)
    index = pd.MultiIndex.from_product([["a", "b"], days], names=["item", "date"])
    y = pd.DataFrame({"sold": np.random.default_rng(0).poisson(10, 200)}, index, dtype=float)
    y.iloc[[60, 170], 0] = 800, 900
    promoted = np.arange(200) == 60
    values = {"category": np.where(promoted, "leaflet", "none"), "trend": np.arange(200) % 100}
    X = pd.DataFrame({"x": values.get(column, promoted * 1)}, index)
    if column == "events":
        X.iloc[[110, 130], 0] = 1
        X = X[X["x"] == 1]
    old, old_X = (part.index.get_level_values("date").isin(days[:n_first]) for part in (y, X))
    with warnings.catch_warnings(action="ignore"):
        model = make().fit(y[old], X=X[old_X], fh=1)
        if not old.all():
            model.update(y[~old], X=X[~old_X])
    unknown = np.flatnonzero(np.isnan(history_of(model)))
    assert list(unknown) == ([60, 170] if column == "trend" else [170])
