"""The parts of a forecast stand on its level."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sktime_coherent import plotting


@pytest.mark.parametrize(
    "times",
    [
        pd.RangeIndex(2),
        pd.period_range("2024-01", periods=2, freq="M"),
        pd.date_range("2024", periods=2, tz="CET"),
    ],
)
def test_bars_are_stacked_on_either_side_of_the_level(drawn, times):
    index = pd.MultiIndex.from_product([["a", "b"], times], names=["item", "time"])
    parts = {"level": [1, 1, 10, 11], "season": [0, 0, 2, -3], "offer": [0, 0, 4, -1], "price": [1, 1, 0, 0]}
    ax = plotting.plot_components(pd.DataFrame(parts, index), node="b")
    forecast = drawn(ax, "forecast").get_xydata()
    assert_allclose(forecast[:, 1], [16, 7])
    bars = [(bar.get_center()[0], bar.get_y(), bar.get_height()) for bar in drawn(ax, "offer")]
    assert_allclose(bars, [(forecast[0, 0], 12, 4), (forecast[1, 0], 8, -1)])
    assert ax.get_legend_handles_labels()[1] == ["forecast", "level", "season", "offer"]


def test_the_smallest_of_many_parts_are_drawn_as_one(drawn):
    ax = plotting.plot_components(pd.DataFrame([np.arange(12.0)], columns=["level", *"abcdefghijk"]))
    assert drawn(ax, "3 others")[0].get_height() == 1 + 2 + 3


def test_other_frames_are_refused():
    with pytest.raises(ValueError, match="as predict_components returns"):
        plotting.plot_components(pd.DataFrame({"sales": [1.0]}))
