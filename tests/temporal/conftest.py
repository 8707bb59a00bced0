import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sktime_coherent.datasets import make_prices


@pytest.fixture
def data():
    """The folder of real prices and reference results."""
    folder = Path(__file__).parents[3] / "shared" / "data"
    if not folder.exists():
        pytest.skip("needs the benchmark data")
    return folder


@pytest.fixture
def market():
    """Thirty days of hourly prices, and regressors for five more."""
    return make_prices(n_days=30, horizon=5)


@pytest.fixture
def zones():
    """Three price series with their own regressors. One starts late and one has a gap."""
    markets = {zone: make_prices(20, 2, "4h", random_state=seed) for seed, zone in enumerate("abc")}
    y, X = (pd.concat({zone: parts[i] for zone, parts in markets.items()}, names=["zone"]) for i in (0, 1))
    return y.to_frame().iloc[np.r_[15:160, 175 : len(y)]], X


@pytest.fixture
def pickled_modules():
    """Finds the modules of ours that a pickle names."""

    def find(stored):
        texts = {value for _, value, _ in pickletools.genops(stored) if isinstance(value, str)}
        return {text for text in texts if text.startswith("sktime_coherent.")}

    return find
