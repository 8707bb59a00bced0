"""A function of each bottom series' paths, from any forecaster of ours."""

import numpy as np
import pandas as pd

from sktime_coherent._core.draws.paths import PathMap
from sktime_coherent._core.draws.summaries import MEAN
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.keys import match_keys
from sktime_coherent._sktime.forecaster import SampleForecaster, summarise_paths


def bottom_keys(model: SampleForecaster) -> pd.DataFrame:
    """The keys of the series that a fitted model hands to a `PathMap`, in order."""
    return model._bottom_keys()


def map_paths(model: SampleForecaster, n_steps: int, X: pd.DataFrame | None, over: PathMap) -> Array:
    """(bottom series, cells) from the paths over steps 1 to `n_steps`. Each cell holds one value."""
    cells = summarise_paths(model, np.arange(1, n_steps + 1), X, MEAN, over)[..., 0]
    keys, returned = model._bottom_keys(), model._output_keys()
    return cells if keys is returned or keys.equals(returned) else cells[match_keys(keys, returned)]
