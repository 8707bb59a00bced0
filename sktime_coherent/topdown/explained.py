"""The explanations of the top-down estimators: the effects that were learnt, and the parts of a forecast."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd

from sktime_coherent._core.draws import summaries
from sktime_coherent._core.items.data import Timeline
from sktime_coherent._core.items.explain import SEASON, YEAR, Column, effect_sizes, mean_parts
from sktime_coherent._core.items.model import PooledItems
from sktime_coherent._core.parallel import one_blas_thread
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.long import long_index
from sktime_coherent._sktime.forecaster import SampleForecaster
from sktime_coherent.topdown.model_data import item_data
from sktime_coherent.topdown.plan import Plan
from sktime_coherent.topdown.record import RetailRecord

_LEVEL, _UNAVAILABLE, _UPPER = "level", "unavailable", "upper model"


class ExplainedForecaster(SampleForecaster):
    """A forecaster with a `Plan`, whose item model explains it."""

    @property
    def _plan(self) -> Plan:
        raise NotImplementedError

    def learned_effects(self) -> pd.DataFrame:
        """What the item model has learned of each bottom series.

        Returns
        -------
        pandas.DataFrame
            A row for each bottom series. Columns go by a ``"term"``, which is a column of `X`, a category
            such as ``"event=Easter"`` or a season, and by an ``"effect"``:

            - ``"lift"``, of a 0/1 column, or of a category over the most frequent one: 0.3 is 30% more
              sales. ``"lift, Monday"`` and so on, where it differs by weekday.
            - ``"elasticity"``, of a positive column such as a price: -2 is 2% less for 1% more.
              ``"long run"`` is that of a change that stays.
            - ``"per unit"``, of any other number: the lift for one unit more.
            - ``"period after"`` and ``"season after"``: the same, once it is over.
            - ``"neighbours"``, or such as ``"neighbours, same store"``: the same, if it happens to all other
              series of that group, and not to this one.
            - A weekday, an hour or a month: the lift over an average period.

            Further effects are there only if the data shows them. NaN means that the history cannot tell:
            the column never varied, or the series was never open then.
        """
        if self._column_models is not None:
            return self._by_variable(lambda model: model.learned_effects())
        plan = self._plan
        record, items = plan.record, _pooled(plan)
        data = item_data(plan.options, record, plan.series.store, 0)
        cycles = _cycles(data.timeline)
        with one_blas_thread():
            sizes = effect_sizes(
                items,
                record.items,
                data,
                list(_columns(record).values()),
                [(part, numbers) for _, part, numbers, _ in cycles],
            )
        table = {}
        for (covariate, kind, phase), values in sizes.items():
            if covariate < 0:
                term, _, _, labels = cycles[-1 - covariate]
                label = term, labels[phase]
            elif record.regressors is not None:
                term = record.regressors.term_name(record.terms[covariate])
                label = term, kind if phase < 0 else f"{kind}, {cycles[0][3][phase]}"
            if label[1] == "lift" or not np.isnan(values).all():
                table[label] = values
        keys = record.sales.bottom.keys
        rows = long_index(keys, pd.RangeIndex(1), self._index_names)
        # Terms are coded in their own order, which pandas takes as sorted, so that look-ups do not warn.
        codes, levels = zip(
            *(pd.Index([label[i] for label in table]).factorize() for i in (0, 1)), strict=True
        )
        columns = pd.MultiIndex(levels, codes, names=["term", "effect"])
        values = np.reshape(list(table.values()), (len(table), len(keys))).T
        return pd.DataFrame(values, rows.droplevel(-1) if keys.shape[1] else None, columns, float)

    def predict_components(self, fh: Any = None, X: Any = None) -> pd.DataFrame:
        """Break the mean forecast down into the level, the seasons and each column of `X`.

        Parameters
        ----------
        fh : int, list or ForecastingHorizon, optional
            The steps or times to forecast, if not given before.
        X : pandas.DataFrame, optional
            The regressors at those times.

        Returns
        -------
        pandas.DataFrame
            Indexed like the result of `predict`, to which each row adds up. All parts are in units of sales,
            and add up over the hierarchy too.

            - ``"level"``: an average period, with 0/1 columns off, the most frequent categories, and
              numbers such as prices at the series' past mean.
            - ``"season"``, ``"time of month"`` and ``"time of year"``: what those add to the level.
            - ``"near closures"``, and each column of `X`: what those add to the level and the seasons, with
              their effects afterwards and on neighbours. A column that is named like one of the other parts
              gets ``" (X)"`` after its name.
            - ``"unavailable"``: the level of series that are closed or not listed, taken away.
            - ``"upper model"``: what the forecasts of the upper series change, and any from `with_forecasts`,
              with the noise of the draws.
        """
        if self._column_models is not None:
            return self._by_variable(lambda model: model.predict_components(fh, X))
        steps, given, items = self._asked_steps(fh), self._given_X(X), _pooled(self._plan)
        plan = self._plan.with_future(given, steps)
        record, nodes, columns = plan.record, plan.series.nodes, _columns(plan.record)
        self._check_size(len(steps), len(columns) + 7, copies=3)
        data = item_data(plan.options, record, plan.series.store, int(steps[-1]))
        with one_blas_thread():
            calendar, parts = mean_parts(items, record.items, data, list(columns.values()), steps)
        summing = nodes.structure.summing_matrix()[nodes.output(plan.options.return_totals)[0]]
        parts = (summing @ parts.reshape(len(parts), -1)).reshape(-1, parts.shape[-1])
        ours = _LEVEL, *calendar, _UNAVAILABLE, _UPPER
        theirs = [f"{name} (X)" if name in ours else name for name in columns]
        changed = self._summarise(steps, given, summaries.MEAN).ravel() - parts.sum(axis=1)
        names = pd.Index([*ours[:-2], *theirs, *ours[-2:]], name="part", tupleize_cols=False)
        return pd.DataFrame(np.column_stack([parts, changed]), self._index(steps), names, copy=False)

    def _by_variable(self, explain: Callable[[Any], pd.DataFrame]) -> pd.DataFrame:
        models = self.forecasters_.iloc[0]
        return pd.concat({name: explain(model) for name, model in models.items()}, axis=1)


def _pooled(plan: Plan) -> PooledItems:
    if not isinstance(plan.options.items, PooledItems):
        raise ValueError('Only the built-in item model has effects to explain. Use shares="adaptive".')
    return plan.options.items


def _columns(record: RetailRecord) -> dict[Hashable, Column]:
    """The columns of `X`, without those that say when a series can sell."""
    regressors, switches, columns = record.regressors, dict(record.items.switches), {}
    for name in dict(record.terms):
        numbers = [number for number, term in enumerate(record.terms) if term[0] == name]
        at_rest = -1
        if regressors is not None and name in regressors.categories:
            codes = regressors.by_series(name, record.sales.bottom.calendar)
            counts = [np.count_nonzero(codes == code) for code in range(-1, len(numbers))]
            at_rest = [-1, *numbers][int(np.argmax(counts))]
        if left := [number for number in numbers if number not in switches or number == at_rest]:
            columns[name] = Column(left, at_rest)
    return columns


def _cycles(timeline: Timeline) -> list[tuple[str, str, Array, list[str]]]:
    """The seasons to show, the shortest first: a name, its part, each past period's number, and labels."""
    phase = timeline.phase[: timeline.past]
    cycles = [(SEASON, SEASON, phase, [str(number) for number in range(timeline.period)])]
    if timeline.dates is None:
        return cycles
    dates = pd.DatetimeIndex(timeline.dates[: timeline.past])
    named = {"weekday": dates.day_name(), "time of day": dates.strftime("%H:%M")}
    for name, labels in named.items():
        by_phase = dict(zip(phase.tolist(), labels, strict=True))
        if len(set(zip(phase, labels, strict=True))) == len(by_phase) == labels.nunique():
            cycles[0] = name, SEASON, phase, [by_phase.get(number, "") for number in range(timeline.period)]
    if timeline.week_phase is not None:
        week = pd.date_range("2001-01-01", periods=7).day_name()
        cycles.append(("weekday", SEASON, dates.dayofweek.to_numpy(), list(week)))
    months = pd.date_range("2001-01-01", periods=12, freq="MS").month_name()
    return [*cycles, (YEAR, YEAR, dates.month.to_numpy() - 1, list(months))]
