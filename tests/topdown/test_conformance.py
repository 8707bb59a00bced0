import pytest
from sktime.utils.estimator_checks import check_estimator

from sktime_coherent import CopulaTopDownReconciler, E2ETDForecaster


@pytest.mark.parametrize("estimator", [E2ETDForecaster, CopulaTopDownReconciler])
def test_sktime_conformance(estimator):
    results = check_estimator(estimator, verbose=False)
    assert len(results) > 100
    assert {name: result for name, result in results.items() if result != "PASSED"} == {}
