"""How the retail estimators are saved."""

from typing import Any

from sktime_coherent._core.items.blend import Blend
from sktime_coherent._core.items.effects import EffectModel, Regression
from sktime_coherent._core.items.model import ItemState
from sktime_coherent._core.items.pooling import Prior
from sktime_coherent._core.items.settings import ItemSettings
from sktime_coherent._core.items.terms import Scale, Term
from sktime_coherent._core.upper.auto.design import Terms
from sktime_coherent._core.upper.auto.model import AutoParameters
from sktime_coherent._core.upper.auto.settings import AutoSettings
from sktime_coherent._core.upper.ets.model import EtsParameters
from sktime_coherent._frames.given import Forecasts
from sktime_coherent._frames.overrides import Planned
from sktime_coherent._frames.panel import Panel
from sktime_coherent._frames.regressors import Regressors
from sktime_coherent._frames.sales import Sales
from sktime_coherent._sktime.items import ForecasterState
from sktime_coherent._sktime.panel_model import PanelModel
from sktime_coherent._sktime.series_model import SeriesModel
from sktime_coherent._sktime.storage import Format, type_name, typed
from sktime_coherent._sktime.upper import PanelState
from sktime_coherent.topdown.record import RetailRecord

_AUTO_SETTINGS_1 = {
    "sparse": 0.1, "offset": 0.1, "clip": 3.5, "scale_rate": 0.08, "uses_dates": True,
    "windows": ((-1, -1), (1, 1), (-2, -2), (-6, -3), (2, 4)), "level_rate": 0.25, "memory": 700,
    "borrowed": 0.35, "year_doubt": 4.0, "level_rates": (0.15, 1.0, 0.4, 0.05, 0.015, 0.004),
    "season_rates": (0.3, 0.08), "season_base_rate": 0.7, "shift": 6.0, "gap_rate": 0.01,
    "prior": (0.05, 0.2, 0.2, 0.05, 0.0, 0.1, 0.4), "common_scale": 0.5, "penalties": (2.0, 100.0),
    "level_power": 0.65, "volatility_power": 0.3, "peak_doubt": 0.3, "growth_power": 0.35, "widening": 1.16,
    "extra_tail": 0.08, "lasting": 0.0, "trend_rate": 0.0, "slope_rates": (), "year_rate": 0.0,
    "year_base_rate": 0.0, "neighbours": 0, "rescales": False, "few_widening": 0.0,
}  # fmt: skip
"""The constants that format 1 did not store."""


def _from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    return typed(
        "retail",
        {name: old[f"_{name}"] for name in ("seed", "sales", "regressors", "levels", "fitted_length")},
        selection=old["upper_selection_"],
        upper=[_member(member) for member in old["_members"]],
        terms=(),
        items=None if old["shares"] == "static" else "refit",  # the model that it had is gone
    )


def _member(old: Any) -> Any:
    if type_name(old) == "auto":
        terms = typed("auto-terms", old["terms"], rise=0.0, weeks_52=0, easter_step=0.0)
        return typed("auto", old, settings=typed("auto-settings", _AUTO_SETTINGS_1), terms=terms)
    if type(old) is list:  # a trial forecast held a spread in the place of quantiles
        return [typed("series-model", model, _trial=None) for model in old]
    return old if type(old) is dict else None  # Chronos-2 stood for itself, and has no state


FORMAT = Format(
    {
        "retail": RetailRecord,
        "panel": Panel,
        "sales": Sales,
        "regressors": Regressors,
        "forecasts": Forecasts,
        "overrides": Planned,
        "items": ItemState,
        "item-settings": ItemSettings,
        "item-effects": EffectModel,
        "item-regression": Regression,
        "item-prior": Prior,
        "item-term": Term,
        "item-scale": Scale,
        "item-blend": Blend,
        "auto": AutoParameters,
        "auto-settings": AutoSettings,
        "auto-terms": Terms,
        "ets": EtsParameters,
        "series-model": SeriesModel,
        "panel-model": PanelModel,
        "upper-panel": PanelState,
        "forecaster-items": ForecasterState,
    },
    _from_format_1,
)
