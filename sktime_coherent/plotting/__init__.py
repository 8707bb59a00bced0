"""Plots on matplotlib. Each draws on the axes that it is given, or on new ones, and returns them."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        'sktime_coherent.plotting needs matplotlib. In a clone, run: pip install ".[plot]"'
    ) from error

from sktime_coherent.plotting.blocks import plot_blocks, plot_weights
from sktime_coherent.plotting.components import plot_components
from sktime_coherent.plotting.fans import plot_fan, plot_fans
from sktime_coherent.plotting.levels import plot_calibration, plot_scores
from sktime_coherent.plotting.orders import plot_regret, plot_stock, plot_stockouts

__all__ = [
    "plot_blocks",
    "plot_calibration",
    "plot_components",
    "plot_fan",
    "plot_fans",
    "plot_regret",
    "plot_scores",
    "plot_stock",
    "plot_stockouts",
    "plot_weights",
]
