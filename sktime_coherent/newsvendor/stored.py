"""What the newsvendor and the imputer keep of their fit, and how it is saved."""

from typing import Any, NamedTuple

from sktime_coherent._core.demand.bank import Bank, Days
from sktime_coherent._core.demand.settings import FORMAT_1, BankSettings, Memory
from sktime_coherent._core.demand.state import FilterState, SalesHistory, SalesRules
from sktime_coherent._frames.ledger import ColumnRoles, Ledger
from sktime_coherent._frames.panel import Panel
from sktime_coherent._frames.regressors import Regressors
from sktime_coherent._sktime.storage import Format, typed
from sktime_coherent.newsvendor.model import DemandFlow


class NewsvendorRecord(NamedTuple):
    """All that the newsvendor keeps of its fit."""

    seed: int
    flow: DemandFlow
    ledger: Ledger
    filtered: FilterState


class ImputerRecord(NamedTuple):
    """All that the imputer keeps of its fit."""

    seed: int
    flow: DemandFlow
    ledger: Ledger
    rules: SalesRules
    history: SalesHistory


def _shared_from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    return {name: old[f"_{name}"] for name in ("seed", "flow", "ledger")}


def _rules_from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    return typed(
        "rules", bank=typed("bank", sp=old["sp"], settings=FORMAT_1), strict=old["strict"], unit=old["unit"]
    )


def _newsvendor_from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    context = old["_context"]
    kept = {name: context[name] for name in ("history", "tallies", "scales")}
    filtered = typed(
        "filter-state", kept, rules=_rules_from_format_1(context["reading"]), values=context["state"]
    )
    return typed("newsvendor", _shared_from_format_1(old), filtered=filtered)


def _imputer_from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    return typed(
        "imputer",
        _shared_from_format_1(old),
        rules=_rules_from_format_1(old["_reading"]),
        history=old["_history"],
    )


_TYPES: dict[str, type] = {
    "newsvendor": NewsvendorRecord,
    "imputer": ImputerRecord,
    "panel": Panel,
    "regressors": Regressors,
    "columns": ColumnRoles,
    "ledger": Ledger,
    "days": Days,
    "history": SalesHistory,
    "rules": SalesRules,
    "bank": Bank,
    "bank-settings": BankSettings,
    "bank-memory": Memory,
    "filter-state": FilterState,
    "demand-flow": DemandFlow,
}
NEWSVENDOR, IMPUTER = Format(_TYPES, _newsvendor_from_format_1), Format(_TYPES, _imputer_from_format_1)
PIPELINE = Format({}, lambda old: None)
"""Its steps save themselves."""
