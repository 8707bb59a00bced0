"""The result of ``CensoredDemandImputer() * forecaster``."""

import copy
from typing import Any, ClassVar, Self

import pandas as pd
from sktime.forecasting.base import ForecastingHorizon

from sktime_coherent._core.draws.paths import PathMap
from sktime_coherent._core.draws.summaries import Summary
from sktime_coherent._core.typing import Array
from sktime_coherent._sktime.estimator import DataTags, data_tags
from sktime_coherent._sktime.forecaster import SampleForecaster, output_keys, summarise_paths
from sktime_coherent._sktime.paths import bottom_keys
from sktime_coherent.newsvendor import stored
from sktime_coherent.newsvendor.forecaster import ICGPSNewsvendor


class DemandPipeline(SampleForecaster):
    """Complete the sales, and forecast the demand.

    sktime's own pipeline would hand the flags to the forecaster as a regressor, which is unknown in advance
    and which `evaluate` would leak from the test period. This one withholds them, and passes on every predict
    method of the forecaster, its draws included.

    Parameters
    ----------
    imputer : CensoredDemandImputer
    forecaster : sktime forecaster

    Attributes
    ----------
    imputer_, forecaster_
        Their fitted clones.

    References
    ----------
    In-context generative posterior sampling: arXiv 2605.14840.

    Examples
    --------
    >>> from sktime_coherent import CensoredDemandImputer, E2ETDForecaster
    >>> pipeline = CensoredDemandImputer() * E2ETDForecaster()
    >>> pipeline.get_params()["imputer__method"]
    'draw'
    """

    _tags: ClassVar[dict[str, Any]] = {"capability:exogenous": True, "capability:categorical_in_X": True}
    _format = stored.PIPELINE

    def __init__(self, imputer: Any, forecaster: Any) -> None:
        self.imputer = imputer
        self.forecaster = forecaster
        super().__init__()
        self.clone_tags(forecaster, ["capability:pred_int", "requires-fh-in-fit"])

    def predict_samples(self, fh: Any = None, X: Any = None) -> pd.DataFrame:
        """The joint draws of a forecaster that has them; see its own `predict_samples`."""
        return self.forecaster_.predict_samples(self._asked_steps(fh), self._known(self._given_X(X)))

    def predict_totals(
        self, windows: Any, alpha: Any = None, weights: Any = None, fh: Any = None, X: Any = None
    ) -> pd.DataFrame | pd.Series:
        """Sums of demand over time, from a forecaster that has them; see its own `predict_totals`."""
        steps = self._usual_steps() if fh is None else self._asked_steps(fh)
        table = self.forecaster_.predict_totals(windows, alpha, weights, steps, self._known(self._given_X(X)))
        return self._like_y(table) if alpha is None else table

    def data_tags(self) -> DataTags:
        """How this estimator reads a table: as its steps do."""
        first, last = data_tags(self.imputer), data_tags(self.forecaster)
        afterwards = tuple(dict.fromkeys(first.known_afterwards + last.known_afterwards))
        independent = first.independent_series and last.independent_series
        return DataTags(independent, afterwards, first.absent, first.blocks or last.blocks)

    def _fit(self, y: pd.DataFrame, X: pd.DataFrame | None, fh: ForecastingHorizon | None) -> Self:
        self.imputer_ = self.imputer.clone()
        demand = self.imputer_.fit_transform(y, X)
        self.forecaster_ = self.forecaster.clone().fit(demand, X=self._known(X), fh=fh)
        return self

    def _learn(self, y: pd.DataFrame, X: pd.DataFrame | None, update_params: bool) -> None:
        self.imputer_ = copy.copy(self.imputer_).update(y, X)
        # Ours replace what they have learnt. Others change it in place, even if they then fail.
        is_ours = isinstance(self.forecaster_, SampleForecaster)
        self.forecaster_ = (copy.copy if is_ours else copy.deepcopy)(self.forecaster_)
        self.forecaster_.update(self.imputer_.transform(y, X), X=self._known(X), update_params=update_params)

    def _known(self, X: pd.DataFrame | None) -> pd.DataFrame | None:
        """The columns that are known in advance, if there are any."""
        if X is None:
            return None
        known = X.drop(columns=list(data_tags(self.imputer).known_afterwards), errors="ignore")
        return known if known.shape[1] else None

    def _output_keys(self) -> pd.DataFrame:
        return output_keys(self.forecaster_)

    def _bottom_keys(self) -> pd.DataFrame:
        return bottom_keys(self.forecaster_)

    def _summarise(
        self, steps: Array, X: pd.DataFrame | None, summary: Summary, over: PathMap | None = None
    ) -> Array:
        return summarise_paths(self.forecaster_, steps, self._known(X), summary, over)  # type: ignore[arg-type]

    def _predict(self, fh: ForecastingHorizon, X: pd.DataFrame | None) -> pd.DataFrame:
        return self.forecaster_.predict(fh, self._known(X))

    def _predict_quantiles(
        self, fh: ForecastingHorizon, X: pd.DataFrame | None, alpha: list[float]
    ) -> pd.DataFrame:
        return self.forecaster_.predict_quantiles(fh, self._known(X), alpha=alpha)

    def _predict_var(
        self, fh: ForecastingHorizon, X: pd.DataFrame | None = None, cov: bool = False
    ) -> pd.DataFrame:
        return self.forecaster_.predict_var(fh, self._known(X), cov=cov)

    def _predict_proba(self, fh: ForecastingHorizon, X: pd.DataFrame | None, marginal: bool = True) -> Any:
        return self.forecaster_.predict_proba(fh, self._known(X), marginal=marginal)

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        """Return parameters for sktime's conformance tests."""
        from sktime.transformations.compose import Id

        forecasters = ICGPSNewsvendor.create_test_instances_and_names()[0]
        return [{"imputer": Id(), "forecaster": forecaster} for forecaster in forecasters]
