"""What the newsvendor and the imputer keep of their fit, and how it is saved."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sktime_coherent._core.demand.bank import Bank
from sktime_coherent._core.demand.days import Days
from sktime_coherent._core.demand.pooled import PanelEffects
from sktime_coherent._core.demand.settings import FORMAT_1, BankSettings, Memory, ReadingSettings
from sktime_coherent._core.demand.state import FilterState, SalesHistory, SalesRules
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.ledger import ColumnRoles, Ledger
from sktime_coherent._frames.panel import Panel
from sktime_coherent._frames.regressors import Regressors
from sktime_coherent._frames.sales import Sales
from sktime_coherent._sktime.storage import Format, typed
from sktime_coherent.newsvendor.model import DemandFlow
from sktime_coherent.newsvendor.options import read_rules
from sktime_coherent.newsvendor.pooling import Pooled


class NewsvendorRecord(NamedTuple):
    """All that the newsvendor keeps of its fit."""

    seed: int
    flow: DemandFlow
    ledger: Ledger
    filtered: FilterState
    pooled: Pooled = Pooled()


class ImputerRecord(NamedTuple):
    """All that the imputer keeps of its fit."""

    seed: int
    flow: DemandFlow
    ledger: Ledger
    rules: SalesRules
    history: SalesHistory
    pooled: Pooled = Pooled()


class SampledRecord(NamedTuple):
    """All that is kept to draw from a forecaster of another package."""

    seed: int
    sales: Sales
    X: pd.DataFrame | None
    forecaster: Any


class PlannerRecord(NamedTuple):
    """All that the planner keeps of its fit."""

    forecaster: Any
    keys: pd.DataFrame
    tallies: Array
    """Of the sales, for their units."""
    known_until: pd.Index | None
    """The last period of the covariates, if there are any."""


def with_phases(ledger: Ledger, rules: SalesRules, history: SalesHistory) -> tuple[Ledger, SalesRules, Days]:
    """Those of format 1, whose seasons went by position, with the seasons of the calendar."""
    n_days = read_rules(ledger.calendar, rules.bank.sp, False, "auto", rules.bank.settings).n_days
    rules, days = replace(rules, n_days=n_days), history.read()
    ledger = replace(ledger, cycle=rules.cycle)
    return ledger, rules, Days.of(days.sales, days.sold_out, ledger.phases(ledger.calendar), days.covariates)


def reread(record: NewsvendorRecord) -> NewsvendorRecord:
    """A record of format 1, with its history read again by the calendar."""
    ledger, rules, days = with_phases(record.ledger, record.filtered.rules, record.filtered.history)
    return record._replace(ledger=ledger, filtered=FilterState.of(days, rules, 1))


def _shared_from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """A cycle of 0 marks the ledger for `with_phases`."""
    return {"seed": old["_seed"], "flow": old["_flow"], "ledger": {**old["_ledger"], "cycle": 0}}


def _history_from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    def widened(block: dict[str, Any]) -> dict[str, Any]:
        none = np.empty((*block["sales"].shape, 0))
        return {**block, "time_out": none, "phase": none, "effect": none}

    return {**old, "blocks": tuple(map(widened, old["blocks"]))}


def _rules_from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    return typed(
        "rules", bank=typed("bank", sp=old["sp"], settings=FORMAT_1), strict=old["strict"], unit=old["unit"]
    )


def _newsvendor_from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    context = old["_context"]
    kept = {name: context[name] for name in ("tallies", "scales")} | {
        "history": _history_from_format_1(context["history"])
    }
    filtered = typed(
        "filter-state", kept, rules=_rules_from_format_1(context["reading"]), values=context["state"]
    )
    return typed("newsvendor", _shared_from_format_1(old), filtered=filtered)


def _imputer_from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    return typed(
        "imputer",
        _shared_from_format_1(old),
        rules=_rules_from_format_1(old["_reading"]),
        history=_history_from_format_1(old["_history"]),
    )


_TYPES: dict[str, type] = {
    "newsvendor": NewsvendorRecord,
    "imputer": ImputerRecord,
    "sampled": SampledRecord,
    "planner": PlannerRecord,
    "sales": Sales,
    "panel": Panel,
    "regressors": Regressors,
    "columns": ColumnRoles,
    "ledger": Ledger,
    "pooled": Pooled,
    "panel-effects": PanelEffects,
    "days": Days,
    "history": SalesHistory,
    "rules": SalesRules,
    "bank": Bank,
    "bank-settings": BankSettings,
    "reading-settings": ReadingSettings,
    "bank-memory": Memory,
    "filter-state": FilterState,
    "demand-flow": DemandFlow,
}
NEWSVENDOR, IMPUTER = Format(_TYPES, _newsvendor_from_format_1), Format(_TYPES, _imputer_from_format_1)
PIPELINE = Format({}, lambda old: None)
"""Its steps save themselves."""
PLANNER = Format(_TYPES, lambda old: None)
"""Format 1 had no planner."""
