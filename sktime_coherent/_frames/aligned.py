"""`X` indexed exactly like `y`, as forecasters of other packages need it."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from sktime_coherent._frames.calendar import as_stamps, conform
from sktime_coherent._frames.keys import match_keys
from sktime_coherent._frames.long import long_index
from sktime_coherent._frames.panel import read_rows


def on_grid(X: pd.DataFrame, keys: pd.DataFrame, times: pd.Index, names: Sequence[Hashable]) -> pd.DataFrame:
    """`X`, which may have fewer keys, for every series at all of these `times`; NaN where it has no row."""
    given = X[conform(as_stamps(X.index.get_level_values(-1)), times, "X").isin(times)]
    positions = np.full((len(keys), len(times)), -1)
    if len(given):
        rows = read_rows(given.index, "X", like=times)
        table, found = rows.panel(np.arange(len(given)), -1).on(times, -1).values, match_keys(keys, rows.keys)
        positions = np.where(found[:, None] >= 0, table[found], -1)
    return given.reset_index(drop=True).reindex(positions.ravel()).set_axis(long_index(keys, times, names))
