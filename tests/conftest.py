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
