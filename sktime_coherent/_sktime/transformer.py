"""The base class of our transformers: sktime's private hooks."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sktime.transformations.base import BaseTransformer

from sktime_coherent._sktime.estimator import Estimator
from sktime_coherent._sktime.hooks import MTYPES, all_pandas


class FrameTransformer(Estimator, BaseTransformer):
    """A transformer of one column, whose pandas input reaches it as plain data frames, unchecked.

    As for `SampleForecaster`, other containers and several columns go sktime's way. Each private hook has
    a test in tests/newsvendor/test_imputer.py.
    """

    _tags: ClassVar[dict[str, Any]] = {
        "authors": "sktime-coherent developers",
        "maintainers": "sktime-coherent developers",
        "X_inner_mtype": MTYPES,
        "y_inner_mtype": MTYPES,
        "capability:multivariate": False,
        "capability:missing_values": True,
        "fit_is_empty": False,
    }

    def update(self, X: Any, y: Any = None, update_params: bool = True) -> Any:
        """Take in new or corrected rows, as the context of later ones."""
        if isinstance(X, np.ndarray):
            raise ValueError("An array does not say which periods it holds. Pass a pandas object to update.")
        return super().update(X, y, update_params=update_params)

    def _labels(self, attributes: dict[str, Any]) -> dict[str, Any] | None:
        return {"by_column": attributes["_is_vectorized"]} if attributes["_is_fitted"] else None

    def _restore_labels(self, labels: dict[str, Any]) -> None:
        self._is_fitted, self._is_vectorized = True, labels["by_column"]

    def _check_X_y(self, X: Any = None, y: Any = None, return_metadata: bool = False) -> tuple[Any, ...]:
        given = [part for part in (X, y) if part is not None]
        if X is None or not all_pandas(given) or np.shape(X)[1:] > (1,) or vars(self).get("_is_vectorized"):
            return super()._check_X_y(X=X, y=y, return_metadata=return_metadata)
        metadata = [{"as_given": True, "series_name": [X.name] if X.ndim == 1 else None}] * return_metadata
        return pd.DataFrame(X), None if y is None else pd.DataFrame(y), *metadata, None, None

    def _convert_output(self, X: Any, metadata: dict[str, Any], inverse: bool = False) -> Any:
        if not metadata.get("as_given"):
            return super()._convert_output(X, metadata, inverse)
        return X if metadata["series_name"] is None else X.iloc[:, 0].rename(metadata["series_name"][0])
