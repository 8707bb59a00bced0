import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from numpy.testing import assert_allclose, assert_array_equal

from sktime_coherent import TemporalCoherentCombiner
from sktime_coherent.datasets import make_prices
from sktime_coherent.plotting import plot_blocks, plot_weights


def test_blocks_span_their_hours_on_the_day_the_clocks_change(drawn):
    y = make_prices(n_days=84, tz="Europe/Berlin").y["2023-03-10":]
    model = TemporalCoherentCombiner(["arx"], levels=[4, 24], window=5).fit(y[:-23], fh=1)
    blocks = model.predict_levels(alpha=[0.1, 0.5, 0.9])
    ax = plot_blocks(blocks, y)
    median, edges = blocks.iloc[:, 1], pd.date_range(y.index[-23], periods=24, freq="h")
    assert_allclose(drawn(ax, "periods").get_xydata()[:, 0], dates.date2num(edges), rtol=0)
    assert_array_equal(drawn(ax, "periods").get_ydata()[:-1], median[1])
    assert_array_equal(drawn(ax, "blocks of 4").get_ydata()[:-1], np.repeat(median[4], [3, 4, 4, 4, 4, 4]))
    assert_array_equal(drawn(ax, "blocks of 24").get_ydata(), median[24].item())
    assert_array_equal(drawn(ax, "outcome").get_ydata(), y[-23:])
    assert drawn(ax, "10% to 90%").get_paths()[0].vertices[:, 1].max() == blocks.loc[1].max().max()


def test_one_series_of_a_panel_and_days_apart(drawn):
    index = [(zone, k, t) for zone in "ab" for k, t in [(1, 0), (1, 1), (1, 4), (1, 5), (2, 0), (2, 4)]]
    blocks = pd.Series(np.arange(12.0), pd.MultiIndex.from_tuples(index, names=["zone", "k", "time"]))
    line = drawn(plot_blocks(blocks, node="b"), "blocks of 2")
    assert_array_equal(line.get_ydata(), [10, 10, 10, np.nan, 11, 11, 11])
    with pytest.raises(ValueError, match="Choose one with node"):
        plot_blocks(blocks)
    with pytest.raises(ValueError, match="must be one of 1, 2, not 3"):
        plot_blocks(blocks, node="a", levels=[3])


def test_weights_are_stacked_away_from_zero(drawn):
    index = pd.MultiIndex.from_tuples([(2, 1), (1, 2), (1, 1)], names=["k", "position"])
    ax = plot_weights(pd.DataFrame({"a": [0.5, 1.2, -0.1], "b": [0.5, -0.2, 1.1]}, index))
    assert_allclose(
        [(bar.get_y(), bar.get_height()) for bar in drawn(ax, "b")], [(0, 1.1), (0, -0.2), (0.5, 0.5)]
    )
    assert (np.diff([bar.get_x() for bar in drawn(ax, "a")]) > 0).all()
    assert [label.get_text() for label in ax.get_xticklabels()] == ["1", "2"]
