import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sktime_coherent.datasets import make_stockouts


@pytest.fixture
def shop():
    """Two stores x two departments x three items x 84 days of overdispersed counts, sorted."""
    rng = np.random.default_rng(0)
    dates = pd.date_range("2024-01-01", periods=84, name="date")
    keys = [(store, dept, f"{dept}{item}") for store in "AB" for dept in "xy" for item in range(3)]
    mean = rng.uniform(1, 9, (len(keys), 1)) * (1 + 0.4 * (dates.day_of_week >= 5))
    index = pd.MultiIndex.from_tuples(
        [(*key, date) for key in keys for date in dates], names=["store", "dept", "item", "date"]
    )
    return pd.DataFrame({"sales": rng.negative_binomial(4, 4 / (4 + mean)).ravel().astype(float)}, index)


@pytest.fixture
def run_example(monkeypatch):
    """Run a script of examples/ with some arguments, and return its variables."""

    def run(name, *args):
        monkeypatch.setattr(sys, "argv", [name, *map(str, args)])
        return runpy.run_path(str(Path(__file__).parents[1] / "examples" / name), run_name="__main__")

    return run


@pytest.fixture
def data():
    """Six series of 70 days of counts, with flags and promotions, and a week of future promotions."""
    return make_stockouts(n_stores=2, n_items=3, n_days=70, horizon=7)


@pytest.fixture
def flags(data):
    return data.X[["stockout"]]


@pytest.fixture
def long():
    """Turn a (series, days) array into a long frame."""

    def frame(values, name="sales"):
        dates = pd.date_range("2024-01-01", periods=values.shape[1])
        index = pd.MultiIndex.from_product([range(len(values)), dates], names=["series", "date"])
        return pd.DataFrame({name: values.ravel()}, index)

    return frame


def _each(starts, *days):
    return pd.DatetimeIndex([start + pd.Timedelta(days=day) for start in starts for day in days])


def _local(wall, zone):
    return wall.tz_localize(zone, nonexistent="shift_forward", ambiguous=np.ones(len(wall), bool))


_MONTHS, _YEARS = pd.date_range("2021-01", periods=40, freq="MS"), pd.date_range("2019", periods=3, freq="YS")
_FISCAL_ENDS = pd.date_range("2015", periods=10, freq=pd.offsets.FY5253(weekday=5, variation="nearest"))
_BY_PANDAS = {
    "15min": 96, "h": 24, "D": 7, "B": 5, "W-WED": 52, "2W-MON": 26, "MS": 12, "ME": 12, "QS-MAR": 4, "QE": 4,
    "YS": 1, "BME": 12, "BMS": 12, "BQE": 4, "SMS": 24, "SME": 24, "WOM-1MON": 12,
}  # fmt: skip
CALENDARS = {
    **{freq: (pd.date_range("1990-03-24", periods=60, freq=freq), n) for freq, n in _BY_PANDAS.items()},
    "hours in Berlin": (pd.date_range("2024-03-30", periods=60, freq="h", tz="Europe/Berlin"), 24),
    "days in Berlin": (pd.date_range("2024-03-01", periods=60, tz="Europe/Berlin"), 7),
    "days of UTC in Berlin": (
        pd.date_range("2024-03-01", periods=60, tz="UTC").tz_convert("Europe/Berlin"),
        7,
    ),
    "days in Cairo": (_local(pd.date_range("2024-04-01", periods=60), "Africa/Cairo"), 7),
    "days in Havana": (_local(pd.date_range("2024-10-01", periods=60), "America/Havana"), 7),
    "two hours by the clock": (
        _local(pd.date_range("2024-03-29", periods=60, freq="2h"), "Europe/Berlin"),
        12,
    ),
    "shifts": (_local(pd.date_range("2024-10-15 06:00", periods=60, freq="8h"), "Europe/London"), 3),
    "last Fridays": (pd.date_range("2021", periods=40, freq=pd.offsets.LastWeekOfMonth(weekday=4)), 12),
    "the 15th": (_each(_MONTHS, 14), 12),
    "the 30th": (pd.DatetimeIndex([m.replace(day=min(30, m.days_in_month)) for m in _MONTHS]), 12),
    "the 1st and the 16th": (_each(_MONTHS, 0, 15), 24),
    "thirds of months": (_each(_MONTHS[:20], 0, 10, 20), 36),
    "52 weeks from 1 January": (_each(_YEARS, *range(0, 358, 7)), 52),
    "53 weeks from 1 January": (_each(_YEARS, *range(0, 365, 7)), 53),
    "4-4-5": (pd.Timestamp("2021-01-03") + pd.to_timedelta(7 * np.cumsum([4, 4, 5] * 14), "D"), 12),
    "4-5-4 with 53rd weeks": (_each(_FISCAL_ENDS, *7 * np.cumsum([0, *[4, 5, 4] * 4])[:-1])[:-8], 12),
    "13 periods with 53rd weeks": (_each(_FISCAL_ENDS, *range(1, 364, 28))[:-9], 13),
    "fiscal quarters": (_each(_FISCAL_ENDS, 0, 91, 182, 273), 4),
}


@pytest.fixture(params=CALENDARS)
def calendar(request):
    """The stamps of each kind of calendar that people use, and the periods in its season."""
    return CALENDARS[request.param]
