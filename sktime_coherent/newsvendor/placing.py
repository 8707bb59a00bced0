"""From the arguments of the planner's `plan` to its table, wherever demand is drawn."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sktime_coherent._core.inventory.planner import OrderMap, place, wanted_steps
from sktime_coherent._core.inventory.rollout import OUTCOMES
from sktime_coherent._core.inventory.settings import PlannerSettings
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import as_stamps, conform, following
from sktime_coherent._frames.keys import series_label
from sktime_coherent._frames.stock import key_index, read_amounts, read_stock
from sktime_coherent.newsvendor.terms import read_limits, read_numbers

_SETTINGS = PlannerSettings()


class Call(NamedTuple):
    """The arguments of `OrderPlanner.plan`, but for `X`."""

    on_hand: Any
    on_order: Any = None
    orders: Any = None
    due: Any = True
    budget: Any = None
    capacity: Any = None


class Supply(NamedTuple):
    """The series to order for."""

    parameters: dict[str, Any]
    keys: pd.DataFrame
    terms: Array
    cutoff: pd.Index
    known_until: pd.Index | None
    """The last period of the covariates, if there are any."""

    def table(self, call: Call, run: Callable[[OrderMap], Array], describe: bool) -> pd.DataFrame:
        """The orders and, to `describe` them, their outcomes. `run` applies a map to every series' paths."""
        keys, reach = self.keys, np.inf
        if self.known_until is not None:  # without any, the forecaster needs none or says so itself
            times = following(self.cutoff, horizon(self.terms))
            reach = float(np.count_nonzero(times <= self.known_until[0])) or np.inf
        stock = read_stock(call.on_hand, call.on_order, keys, self.cutoff, self.terms)
        rule = OrderMap.of(self.terms, stock, reach, _SETTINGS)
        if call.orders is not None:
            rule = rule._replace(given=read_amounts("orders", call.orders, keys))
            if rule.given.min() < 0:
                raise ValueError(f"orders is negative for {series_label(keys, int(rule.given.argmin()))}.")
        if call.due is not True:
            rule = rule._replace(given=np.where(read_numbers("due", call.due, keys) > 0, rule.given, 0))
        now = {name: value for name in ("budget", "capacity") if (value := getattr(call, name)) is not None}
        money, room = read_limits(self.parameters | now, keys) if call.orders is None else (None, None)
        values = place(run, rule, money, room, describe)[:, : OUTCOMES.index("lot")]
        return pd.DataFrame(values, key_index(keys), list(OUTCOMES[: values.shape[1]]))


def horizon(terms: Array) -> int:
    """The steps of demand that any series' order looks at."""
    return int(wanted_steps(terms, _SETTINGS).max())


def last_time(times: pd.Index, cutoff: pd.Index, earlier: pd.Index | None = None) -> pd.Index:
    """The latest of the distinct `times` of `X` and any `earlier` ones, on the calendar of the `cutoff`."""
    times = conform(as_stamps(times), cutoff, "X")
    return (times if earlier is None else times.append(earlier)).sort_values()[-1:]
