"""A retail record as the arrays that its item model and its upper model take."""

from dataclasses import replace

import numpy as np

from sktime_coherent._core.hierarchy.sums import like_for_like
from sktime_coherent._core.items.data import LOOK_AHEAD, YEAR, mean_step_days
from sktime_coherent._core.items.protocol import ItemData, ItemForecast
from sktime_coherent._core.items.store import Store
from sktime_coherent._core.series.availability import since_first_sale, without_outages
from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.offsets import node_offsets, without_offsets
from sktime_coherent._core.upper.protocol import UpperData
from sktime_coherent._frames.calendar import as_datetimes, extend
from sktime_coherent._frames.covariates import Covariates, ItemLabels, switch_terms
from sktime_coherent._frames.like import like_items
from sktime_coherent._frames.timeline import timeline
from sktime_coherent.topdown.record import Options, RetailRecord, Series

_RECENT_DAYS = 70
"""An outage that ended within them would still hold the level down."""
_BY_VOLUME = 1e3
"""An average series' weight in its node's regressors, where one without sales has 1."""


def item_data(options: Options, record: RetailRecord, store: Store, horizon: int, usual: int = 1) -> ItemData:
    """The bottom series, with their covariates up to `horizon` steps ahead. A fit is for `usual` steps."""
    bottom = record.sales.bottom
    most = options.items.periods_read(mean_step_days(as_datetimes(bottom.calendar)))
    past = bottom.calendar[-int(min(most, len(bottom.calendar))) :]
    calendar = extend(past, horizon + LOOK_AHEAD)
    return ItemData(
        store,
        record.levels[-1],
        timeline(calendar, len(past), options.period(bottom.calendar)),
        Covariates(record.regressors, record.terms, bottom.keys, calendar),
        None if options.available is None else switch_terms(options.available, record.regressors),
        like_items(options.like, bottom.keys),
        ItemLabels(bottom.keys, bottom.calendar, record.regressors, record.terms, usual),
    )


def upper_data(
    options: Options, record: RetailRecord, series: Series, horizon: int, items: ItemForecast | None
) -> tuple[UpperData, Array]:
    """The upper series over their offsets, with regressors; and the offsets of the `horizon`."""
    nodes, store, history = series
    calendar, past = extend(history.calendar, horizon), len(history.calendar)
    levels, values = nodes.forecast_levels(record.levels), history.values
    offsets = np.ones((len(values), len(calendar)))
    if items is not None and items.offsets is not None:
        summing = nodes.structure.summing_matrix(levels, of=record.levels[-1])
        offsets = node_offsets(summing, items.offsets[..., :-LOOK_AHEAD], past, horizon)
        values = without_offsets(values, offsets[:, :past])
    summing = nodes.structure.summing_matrix(levels)
    values = since_first_sale(like_for_like(values, summing, store.launches))
    if options.has_default_upper:
        days = mean_step_days(as_datetimes(history.calendar))
        values = without_outages(values, round(_RECENT_DAYS / days), round(YEAR / days))
    design, names = np.zeros((1, len(calendar), 0)), list[str]()
    if (regressors := record.regressors) is not None:
        explained = {record.terms[term] for term in options.items.explained(record.items)}
        left = [name for name in regressors.columns if not explained >= set(regressors.terms(name))]
        if left and items is not None and items.volumes is not None:
            weights = 1 + _BY_VOLUME * items.volumes / (items.volumes.mean() + 1e-300)
            summing.data = weights[summing.indices]
        if left:
            regressors = replace(regressors, columns={name: regressors.columns[name] for name in left})
            design, names = regressors.design(record.sales.bottom.keys, summing, calendar, past)
    period = options.period(record.sales.bottom.calendar)
    return UpperData(values, design, names, as_datetimes(calendar), period), offsets[:, past:]
