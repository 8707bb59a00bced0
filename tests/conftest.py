import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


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
