"""The first step of ``CensoredDemandImputer() * forecaster`` on Dask: a table of sales to one of demand."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sktime_coherent._frames.feed import WHOLE_FEED
from sktime_coherent._frames.keys import bottom_mask
from sktime_coherent._sktime.estimator import data_tags
from sktime_coherent._sktime.forecaster import SampleForecaster
from sktime_coherent.distributed.panels import by_series
from sktime_coherent.distributed.source import Source, read_source
from sktime_coherent.distributed.table import look_over
from sktime_coherent.newsvendor.pipeline import DemandPipeline
from sktime_coherent.topdown.base import TopDownForecaster


def final_step(model: Any) -> SampleForecaster:
    """The forecaster of `model`, which may be a pipeline. One that cannot run on Dask is refused."""
    while isinstance(model, DemandPipeline):
        model = model.forecaster
    if not isinstance(model, SampleForecaster):
        raise ValueError(f"model must be a forecaster of sktime_coherent, not {type(model).__name__}.")
    if not isinstance(model, TopDownForecaster) and not model.data_tags().independent_series:
        raise ValueError(
            f"The series of a {type(model).__name__} depend on each other, so it cannot run on Dask."
        )
    return model


def final_source(model: Any, source: Source) -> Source:
    """What reaches the `final_step`."""
    while isinstance(model, DemandPipeline):
        model, source = model.forecaster, _completed(model, source)
    return source


def _completed(pipeline: DemandPipeline, source: Source) -> Source:
    """The demand, kept on the workers, and the regressors that are known in advance."""
    tags, columns, X = data_tags(pipeline.imputer), source.columns, source.X
    if not tags.independent_series:
        raise ValueError(f"A {type(pipeline.imputer).__name__} cannot run on Dask.")
    if len(source.found.totals) or not bottom_mask(source.found.keys).all():
        raise ValueError(
            "On Dask the imputer takes no rows with '__total', since they grow with the series of all "
            "partitions. Leave them out."
        )
    known = [name for name in source.own if name not in tags.known_afterwards]
    result = {columns.time: source.calendar[:0], columns.target: np.zeros(0)}
    result |= {
        name: pd.Series(dtype=object if source.table[name].dtype.kind == "O" else float) for name in known
    }
    table = by_series(pipeline.imputer, source, partial(_complete, known), result).persist()
    if X is not None:
        X = X.drop(columns=[name for name in tags.known_afterwards if name in X.columns])
        X = X if set(X.columns) - set(columns.row_names) else None
    last = data_tags(pipeline.forecaster)
    return read_source(
        table, columns, X, look_over(table, columns, not last.independent_series), last.absent == 0
    )


def _complete(known: list[Hashable], imputer: Any, y: pd.DataFrame, X: Any) -> pd.DataFrame:
    demand, feed = imputer.fit_transform(y, X), WHOLE_FEED.get()
    assert feed is not None
    # Rows were added at the periods that the partition lacked. Those that the whole table lacks go again.
    is_added = demand.index.get_level_values(-1).isin(feed.calendar[feed.activity.rows == 0])
    if len(feed.keys):  # and so do those of a store that is late
        late = feed.keys.iloc[feed.late[0]].assign(**{y.index.names[-1]: feed.calendar[feed.late[1]]})
        is_added |= demand.index.isin(pd.MultiIndex.from_frame(late))
    demand = demand[~is_added | (demand.iloc[:, 0] > 0)]
    return (demand.join(X[known]) if known else demand).reset_index()
