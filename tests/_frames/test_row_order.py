import numpy as np
import pandas as pd
import pytest

from sktime_coherent._frames.panel import read_rows


@pytest.mark.parametrize("seed", range(24))
def test_rows_in_runs_or_shuffled_give_the_pivot_table(seed):
    rng = np.random.default_rng(seed)
    index = pd.MultiIndex.from_product([rng.permutation(5), range(12)], names=["item", "time"])
    sales = pd.Series(rng.random(60), index)
    sales = sales[(rng.random(60) < 0.7) | (seed % 2 == 0) | (index.get_level_values("item") == 0)]
    sales = [sales, sales.sort_index(), sales.sample(frac=1, random_state=seed)][seed % 3]
    rows, expected = read_rows(sales.index), sales.unstack(fill_value=0.0).sort_index().sort_index(axis=1)
    np.testing.assert_array_equal(rows.panel(sales.to_numpy()).values, expected)
    assert rows.last_periods().tolist() == sales.reset_index().groupby("item")["time"].max().tolist()
    some, mask = rows.select(np.arange(5) % 2 == 0)
    np.testing.assert_array_equal(some.panel(sales.to_numpy()[mask]).values, expected[::2])


def test_a_series_in_two_runs_may_hide_a_duplicate():
    index = pd.MultiIndex.from_tuples(
        [(0, 0), (0, 1), (1, 0), (1, 1), (0, 1), (0, 2)], names=["item", "time"]
    )
    with pytest.raises(ValueError, match="duplicate rows, the first at item=0, 1"):
        read_rows(index)
