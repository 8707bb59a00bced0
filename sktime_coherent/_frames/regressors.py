"""Regressors `X` by time alone, by some keys and time, or like `y`, as arrays."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from sktime_coherent._core.hierarchy.structure import group_sums
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import extend, locate, span
from sktime_coherent._frames.categories import code_categories, find_categories, rarest, warn_of_unseen
from sktime_coherent._frames.events import event_columns, for_all_series, refuse_first_zeros
from sktime_coherent._frames.feed import Covariates, Feed
from sktime_coherent._frames.finer import align
from sktime_coherent._frames.keys import bottom_mask, match_keys, series_label
from sktime_coherent._frames.panel import Panel, Rows

_HABITUAL = 0.1
"""A series that lacked this share of its past values may lack future rows too."""
_SERIES_WITH_GAPS = 3
"""Once so many series have had gaps in a column, any series may have NaN in its future."""
_CHUNK = 1 << 17

Term = tuple[Hashable, int | None]
"""A column of `X`, and which of its categories to indicate, if it has any."""


def encode(values: Array, category: int | None) -> Array:
    """A term's numbers from its column's `values`: those, or one `category`'s indicator. NaN stays NaN."""
    return values if category is None else np.where(np.isnan(values), values, values == category)


class Reading(NamedTuple):
    """What the first `X` decides for all later ones."""

    categories: dict[Hashable, list[Hashable]]
    events: list[Hashable]
    by_end: bool | None


WHOLE_READING: ContextVar[Reading | None] = ContextVar("whole reading", default=None)
"""While the `X` of some series of a table is read: how all of it was."""


@dataclass(frozen=True, eq=False)
class Regressors:
    """All that is known of each column of `X`, in the past and in the future."""

    columns: dict[Hashable, Panel]
    """Numbers, or positions in `categories` with a negative number for none of them. NaN is unknown."""
    categories: dict[Hashable, list[Hashable]]
    totals: dict[Hashable, Panel]
    """The same for the rows with ``"__total"``, if there are any."""
    unseen: dict[Hashable, list[Hashable]] = field(default_factory=dict)
    """Categories that came after the fit. They are coded -2, -3 and so on, until `relearned`."""
    blanks: Panel | None = None
    """Where a row after the first cutoff was given, but with a NaN."""
    by_end: bool | None = None
    """If `X` is finer than y: whether the periods of y are labelled by their end."""

    @property
    def reading(self) -> Reading:
        """How further rows are read."""
        events = [name for name, panel in self.columns.items() if panel.elsewhere is not None]
        return Reading(self.categories, events, self.by_end)

    def relearned(self) -> Self:
        """For a new fit: with the categories that have come since the last, after the others."""

        def recoded(panels: dict[Hashable, Panel]) -> dict[Hashable, Panel]:
            result = dict(panels)
            for name in self.unseen.keys() & panels.keys():
                codes = panels[name].values
                result[name] = replace(
                    panels[name], values=np.where(codes < -1, len(self.categories[name]) - 2 - codes, codes)
                )
            return result

        categories = {name: labels + self.unseen.get(name, []) for name, labels in self.categories.items()}
        return replace(
            self, columns=recoded(self.columns), categories=categories, totals=recoded(self.totals), unseen={}
        )

    def since(self, first: Any) -> Self:
        """Without the periods before the stamp `first`."""

        def cut(panel: Panel, fill: float) -> Panel:
            return panel.on(span(panel.calendar, first, max(panel.calendar[-1], first)), fill)

        columns = {name: cut(panel, np.nan) for name, panel in self.columns.items()}
        return replace(self, columns=columns, blanks=self.blanks and cut(self.blanks, False))

    @property
    def keys(self) -> pd.DataFrame:
        """The keys of the series of `X`."""
        return next(iter(self.columns.values())).keys

    def terms(self, name: Hashable) -> list[Term]:
        """The numeric terms of a column."""
        codes = range(len(self.categories[name])) if name in self.categories else [None]
        return [(name, code) for code in codes]

    def term_name(self, term: Term) -> str:
        """The column's name, or such as ``"event=Easter"``."""
        name, code = term
        return str(name) if code is None else f"{name}={self.categories[name][code]}"

    def at(self, series: pd.DataFrame, times: pd.Index, unseen: float = -1) -> Array:
        """(series, times, terms), with an indicator for each category. A new one has the code `unseen`."""
        parts = []
        for name, panel in self.columns.items():
            values = panel.for_series(series, times)[..., None]
            values = np.where(values < -1, unseen, values) if name in self.unseen else values
            parts += [encode(values, code) for _, code in self.terms(name)]
        return np.concatenate([np.empty((len(series), len(times), 0)), *parts], axis=2, dtype=np.float32)

    def require(self, past: pd.Index, times: pd.Index, series: pd.DataFrame, observed: bool = False) -> None:
        """Refuse to go on if `X` is missing for the `series` at the `times` that follow `past`.

        A series may lack values that it lacked often, or at the end of the past, such as the price of an item
        not yet on sale. A NaN is also accepted if the series, or several others, had gaps. A column
        must not be missing altogether, unless its table lists only events and the `times` are `observed`.
        """
        needed = np.setdiff1d(match_keys(series, self.keys), [-1])
        lists_events = bool(self.reading.events)
        for name, panel in self.columns.items():
            if len(times) == 0 or (lists_events and (observed or panel.calendar[-1] > past[-1])):
                return
            missing = np.isnan(panel.on(times, np.nan).values[needed]) | lists_events
            if missing.any() and (locate(panel.calendar, times) >= 0).any():
                missing &= ~self._excused(panel, past, times, needed)
            if missing.any():
                row, period = np.argwhere(missing)[0]
                raise ValueError(
                    f"X is missing: the model was fitted with the column {name!r}, and has no value of it "
                    f"for {series_label(self.keys, needed[row], times[period])}. Pass X for all such times"
                    + (", with no rows if there is no event." if lists_events else ".")
                )

    def _excused(self, panel: Panel, past: pd.Index, times: pd.Index, needed: Array) -> Array:
        """(needed, times): where a column may be missing, by its `past`."""
        known = ~np.isnan(panel.on(past, np.nan).values)[needed]
        has_gaps = np.asarray((known[:, :-1] & ~known[:, 1:]).any(axis=1))
        habitual = known.sum(axis=1) <= (1 - _HABITUAL) * (len(past) - known.argmax(axis=1))
        excused = (habitual | ~known[:, -1])[:, None]
        if self.blanks is None:
            return np.asarray(excused)
        blanks = np.vstack([self.blanks.on(times, False).values, np.zeros(len(times), bool)])
        has_gaps |= np.count_nonzero(has_gaps) >= _SERIES_WITH_GAPS
        return np.asarray(
            excused | (blanks[match_keys(self.keys.iloc[needed], self.blanks.keys)] & has_gaps[:, None])
        )

    def by_series(self, name: Hashable, calendar: pd.Index) -> Array:
        """(series of X, periods) values of a column, or (1, periods) if all series agree."""
        shared = _agreed(self.columns[name].extremes.on(calendar, np.nan).values)
        if shared is None:
            return self.columns[name].on(calendar, np.nan).values
        # Totals that reach further back than their children bring the calendar of that time.
        if name in self.totals:
            with_totals = _agreed(np.concatenate([shared, self.totals[name].on(calendar, np.nan).values]))
            return shared if with_totals is None else with_totals
        return shared

    def design(
        self, series: pd.DataFrame, summing: sparse.csr_array, calendar: pd.Index, n_past: int
    ) -> tuple[Array, list[str]]:
        """(nodes or 1, periods, regressors) floats for aggregates of `series`, and the regressors' names.

        A node gets the mean over its series. Categories become indicators. What is unknown is set to the
        node's mean over the first `n_past` periods.
        """
        weights = summing @ group_sums(match_keys(series, self.keys), len(self.keys)).T.astype(float)
        parts, names = [], []
        for name in self.columns:
            values = self.by_series(name, calendar)
            average = weights if len(values) > 1 else np.ones((1, 1))
            counts = _weighted(average, values, lambda block: ~np.isnan(block))
            for term in self.terms(name):
                sums = _weighted(average, values, partial(_known_term, category=term[1]))
                usual = sums[:, :n_past].sum(axis=1) / np.maximum(counts[:, :n_past].sum(axis=1), 1)
                parts.append(np.where(counts > 0, sums / np.maximum(counts, 1), usual[:, None]))
                names.append(self.term_name(term))
        if not parts:
            return np.zeros((1, len(calendar), 0)), names
        return np.stack(np.broadcast_arrays(*parts), axis=-1), names


def read_regressors(
    X: pd.DataFrame,
    series: pd.DataFrame,
    cutoff: pd.Index,
    earlier: Regressors | None = None,
    feed: Feed | None = None,
) -> Regressors:
    """Read `X`, over the `earlier` regressors, for the `series` of y.

    The `feed` of y tells a table that lists only events from one that has a row wherever something sold.
    """
    if X.columns.has_duplicates:
        raise ValueError(f"X has the column {X.columns[X.columns.duplicated()][0]!r} twice.")
    reading = WHOLE_READING.get() if earlier is None else earlier.reading
    if earlier is not None and len(X) == 0:
        return _without_events(earlier, cutoff)
    aligned = align(X.index, cutoff, "X", reading and reading.by_end, is_first=reading is None)
    rows, names = aligned.rows, list(X if earlier is None else earlier.columns)
    _check_labels(X, names, rows, series, cutoff if reading is None else None)
    known = {
        name: reading.categories.get(name) if reading else find_categories(X[name], name) for name in names
    }
    categories = {name: labels for name, labels in known.items() if labels is not None}
    given, unseen = {}, {}
    for name in names:
        if name in categories:
            later = earlier.unseen.get(name, []) if earlier else []
            given[name], unseen[name] = code_categories(X[name], categories[name], later)
        else:
            given[name] = aligned.given.numbers(X[name])
    if reading is None:
        largest = {name: aligned.reduce(values, largest=True) for name, values in given.items()}
        events = event_columns(rows, largest, categories, series, cutoff[-1:], feed)
    else:
        events = reading.events

    is_bottom = bottom_mask(rows.keys)
    parts: list[tuple[Rows, Array | slice]] = [(rows, slice(None))]
    if is_bottom.any() and not is_bottom.all():
        parts = [rows.select(is_bottom), rows.select(~is_bottom)]
    columns, totals = (dict(earlier.columns), dict(earlier.totals)) if earlier else ({}, {})
    is_blank = np.zeros(len(rows.period), bool)
    for name in names:
        none = None if name not in events else -1.0 if name in categories else 0.0
        if name in categories and aligned.cell is not None:
            values = rarest(given[name], aligned, earlier.columns[name].values if earlier else given[name])
        else:
            values = aligned.reduce(given[name], largest=none is not None)
        if name in categories and WHOLE_READING.get() is None:
            new = np.unique(values[values < -1])
            if earlier is None:
                is_past = (rows.calendar <= cutoff[-1])[rows.period]
                is_new = np.zeros(len(categories[name]) + 1, bool)
                is_new[values[~is_past].astype(np.int16).clip(-1)] = True
                is_new[values[is_past].astype(np.int16).clip(-1)] = False
                new = np.flatnonzero(is_new[:-1])
            labels = [*categories[name], *unseen[name][::-1], None]
            warn_of_unseen(name, [labels[int(code)] for code in new])
        if none is None:
            is_blank |= np.isnan(values)
            if earlier is not None and name not in categories:
                refuse_first_zeros(name, values, earlier.columns[name])
        for panels, (part, mask) in zip((columns, totals), parts, strict=False):
            panel = part.panel(
                values[mask], np.nan if none is None else none, panels.get(name), len(parts) == 1
            )
            if none is not None:
                np.copyto(panel.values, none, where=np.isnan(panel.values))
            panels[name] = replace(panel, elsewhere=none)
        if events:
            columns[name] = for_all_series(columns[name], series, cutoff)
    blanks = _blanks(rows, is_blank, cutoff, earlier)
    return Regressors(
        columns,
        categories,
        totals,
        {name: later for name, later in unseen.items() if later},
        blanks,
        aligned.by_end,
    )


def on_demand(
    X: pd.DataFrame | None, series: pd.DataFrame, cutoff: pd.Index, earlier: Regressors | None = None
) -> Covariates | None:
    """What `read_regressors` would give, for a feed, which seldom asks."""
    if X is None or X.shape[1] == 0:
        return None if earlier is None else earlier.at
    return lambda keys, times: read_regressors(X, series, cutoff, earlier).at(keys, times)


def _check_labels(
    X: pd.DataFrame, names: list[Hashable], rows: Rows, series: pd.DataFrame, first_cutoff: pd.Index | None
) -> None:
    for key in rows.keys:
        if key not in series:
            raise ValueError(f"X has the unknown level {key!r}. The keys of y are {list(series)}.")
    for name in names:
        if name not in X:
            raise ValueError(f"X is missing the column {name!r}, which it had in fit.")
    if first_cutoff is not None and rows.calendar[0] > first_cutoff[-1]:
        raise ValueError(
            f"X starts at {rows.calendar[0]}, after y ends. In fit it must cover the history too."
        )
    if first_cutoff is not None and (match_keys(series, rows.keys) < 0).all():
        raise ValueError(f"No series of X is a series of y: X begins with {series_label(rows.keys, 0)}.")


def _without_events(earlier: Regressors, cutoff: pd.Index) -> Regressors:
    """An `X` without rows adds nothing, except that it is a table of events to come, if events are listed."""
    if not earlier.reading.events:
        return earlier
    after = extend(cutoff[-1:], 1)
    return replace(
        earlier,
        columns={name: for_all_series(panel, panel.keys, after) for name, panel in earlier.columns.items()},
    )


def _blanks(rows: Rows, is_blank: Array, cutoff: pd.Index, earlier: Regressors | None) -> Panel | None:
    before = earlier.blanks if earlier else None
    if earlier is None and rows.calendar[-1] <= cutoff[-1]:
        return None
    if earlier is None and is_blank.any():
        is_blank = is_blank & (rows.calendar > cutoff[-1])[rows.period]
    if before is None and not is_blank.any():
        return None
    panel = rows.panel(is_blank, False, before)
    return panel if earlier else panel.on(panel.calendar[panel.calendar.searchsorted(cutoff[-1]) :], False)


def _known_term(values: Array, category: int | None) -> Array:
    return np.where(np.isnan(values), 0, values) if category is None else values == category


def _weighted(weights: sparse.csr_array | Array, values: Array, term: Callable[[Array], Array]) -> Array:
    """``weights @ term(values)``, a few series at a time, so that no copy of all values is made."""
    if values.size <= _CHUNK:
        return np.asarray(weights @ term(values), float)
    step, columns = max(1, _CHUNK // values.shape[1]), sparse.csc_array(weights)
    sums = np.zeros((weights.shape[0], values.shape[1]))
    for start in range(0, len(values), step):
        part = columns[:, start : start + step].tocsr()
        nodes = np.flatnonzero(np.diff(part.indptr))
        sums[nodes] += part[nodes] @ term(values[start : start + step])
    return sums


def _agreed(values: Array) -> Array | None:
    """The one row that all rows agree on where they are known, if there is one."""
    lowest, highest = (side.reduce(values, axis=0, keepdims=True) for side in (np.fmin, np.fmax))
    return lowest if np.array_equal(lowest, highest, equal_nan=True) else None
