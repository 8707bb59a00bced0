"""``transformer * estimator``, for estimators that can return totals."""

from typing import Any, Self

from sktime.forecasting.compose import TransformedTargetForecaster

from sktime_coherent._frames.keys import total_mask
from sktime_coherent._sktime.forecaster import output_keys


class TransformedSales(TransformedTargetForecaster):
    """sktime's pipeline, which here refuses to undo a transformation on totals.

    The estimator sums transformed series, and the inverse of such a sum is not the total: with logarithms it
    is the product of the sales.
    """

    def __mul__(self, other: Any) -> Any:
        return guarded(super().__mul__(other))

    def __rmul__(self, other: Any) -> Any:
        return guarded(super().__rmul__(other))

    def _fit(self, y: Any, X: Any, fh: Any) -> Self:
        super()._fit(y, X, fh)
        model = self.forecaster_
        undone = [step for _, step in self.transformers_pre_ if not step.get_tag("skip-inverse-transform")]
        if undone and (keys := output_keys(model)) is not None and total_mask(keys).any():
            name = type(undone[0]).__name__
            raise ValueError(
                f"{name} cannot be undone on totals, which are sums of transformed series. Transform the "
                f"upper series instead, with {type(model).__name__}(forecaster={name}() * forecaster), or "
                "forecast the bottom series alone: return_totals=False and no '__total' rows in y."
            )
        return self


def guarded(pipeline: Any) -> Any:
    """The result of sktime's ``*`` as a `TransformedSales`."""
    return TransformedSales(pipeline.steps) if type(pipeline) is TransformedTargetForecaster else pipeline
