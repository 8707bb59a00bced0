import pandas as pd
import pytest

from sktime_coherent.datasets import make_stockouts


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
