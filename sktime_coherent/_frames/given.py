"""Forecasts that users give, kept by their labels so that they outlast an update."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from sktime_coherent._core.hierarchy.sums import sum_known
from sktime_coherent._core.split.evidence import Evidence
from sktime_coherent._core.split.given import Marginals
from sktime_coherent._core.split.marginal_draws import KNOTS
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import following, locate
from sktime_coherent._frames.forecast_tables import column_roles, sums_of, with_all_keys
from sktime_coherent._frames.keys import group_keys, series_label
from sktime_coherent._frames.panel import Panel, read_rows


@dataclass(frozen=True, eq=False)
class Forecasts:
    """One table. The fields are as in `Marginals` and `Evidence`, for these keys and times."""

    keys: pd.DataFrame
    calendar: pd.Index
    mean: Array
    sd: Array
    shape: Array | None
    errors: Array

    @classmethod
    def read(cls, table: pd.DataFrame, past: pd.DataFrame | None, bottom: Panel) -> Self:
        """From frames that are `indexed`, after the history `bottom`."""
        keys, calendar, marginals = _read(table, bottom, "table")
        sums_of(keys, bottom.keys, "table")
        if calendar[0] <= bottom.calendar[-1]:
            raise ValueError(
                f"table starts at {calendar[0]}, but y ends at {bottom.calendar[-1]}. "
                "Pass forecasts of earlier times as past."
            )
        errors = np.zeros((len(keys), 2))
        if past is not None:
            old_keys, old_calendar, (mean, _, _) = _read(
                past.drop(columns="y", errors="ignore") if past.shape[1] > 1 else past, bottom, "past"
            )
            actual = sum_known(
                sums_of(old_keys, bottom.keys, "past")[0], bottom.on(old_calendar, np.nan).values
            )
            if np.isnan(actual - mean).all():
                raise ValueError(
                    f"past holds no forecast of a time up to {bottom.calendar[-1]} with known sales."
                )
            found = np.column_stack(
                [np.nansum((actual - mean) ** 2, axis=1), (~np.isnan(actual - mean)).sum(axis=1)]
            )
            place = group_keys(pd.concat([keys, old_keys], ignore_index=True))[1]
            every = np.zeros((place.max() + 1, 2))
            every[place[len(keys) :]] = found
            errors = every[place[: len(keys)]]
        return cls(keys, calendar, *marginals, errors)


def _read(table: pd.DataFrame, bottom: Panel, what: str) -> tuple[pd.DataFrame, pd.Index, Marginals]:
    if is_draws := table.index.names[0] == "sample":
        if table.shape[1] > 1 or table.index.has_duplicates:
            raise ValueError(f"{what} has a sample level, so it must have one column and no duplicate rows.")
        table = table.iloc[:, 0].unstack(0)
    rows = read_rows(table.index, what, like=bottom.calendar)

    def cells(positions: Sequence[int]) -> Array:
        return np.stack(
            [rows.panel(rows.numbers(table.iloc[:, p]), np.nan).values for p in positions], axis=-1
        )

    if is_draws:
        draws = cells(range(table.shape[1]))
        if (partial := np.isnan(draws).any(axis=2) & ~np.isnan(draws).all(axis=2)).any():
            series, time = np.argwhere(partial)[0]
            raise ValueError(
                f"{what} lacks some draws of {series_label(rows.keys, series, rows.calendar[time])}."
            )
        quantiles = np.moveaxis(np.quantile(draws, ndtr(KNOTS), axis=2), 0, 2)
        marginals = Marginals.of_quantiles(ndtr(KNOTS), quantiles, draws.mean(axis=2))
    else:
        position, levels = column_roles(table.columns, what)
        mean = None if position is None else cells([position])[..., 0]
        if levels:
            marginals = Marginals.of_quantiles(
                np.sort(list(levels)), cells([levels[p] for p in sorted(levels)]), mean
            )
        else:
            assert mean is not None
            marginals = Marginals(mean, np.full(mean.shape, np.nan, np.float32))
    return (
        with_all_keys(rows.keys, bottom.keys),
        rows.calendar,
        marginals._replace(mean=np.maximum(marginals.mean, 0)),
    )


def as_evidence(tables: Sequence[Forecasts], bottom: Panel, horizon: int) -> Evidence | None:
    """The forecasts of the steps up to `horizon`. Of two for one series and time, the later holds."""
    if not tables:
        return None
    keys, place = group_keys(pd.concat([table.keys for table in tables], ignore_index=True))
    times, errors, start = following(bottom.calendar, horizon), np.zeros((len(keys), 2)), 0
    mean, sd = np.full((len(keys), horizon), np.nan), np.full((len(keys), horizon), np.nan, np.float32)
    has_shapes = any(table.shape is not None for table in tables)
    shape = np.full((*mean.shape, len(KNOTS)), np.nan, np.float32) if has_shapes else None
    for table in tables:
        rows, steps = place[start : (start := start + len(table.keys))], locate(times, table.calendar)
        given = np.nonzero(~np.isnan(table.mean) & (steps >= 0))
        cells = rows[given[0]], steps[given[1]]
        mean[cells], sd[cells], errors[rows] = table.mean[given], table.sd[given], table.errors
        if shape is not None:
            shape[cells] = np.nan if table.shape is None else table.shape[given]
    evidence = Evidence(*sums_of(keys, bottom.keys, "table"), Marginals(mean, sd, shape), errors)
    return None if np.isnan(mean).all() else evidence
