import pytest
from sktime.utils.estimator_checks import check_estimator

from sktime_coherent import CensoredDemandImputer, ICGPSNewsvendor


@pytest.mark.parametrize("estimator", [ICGPSNewsvendor, CensoredDemandImputer])
def test_sktime_conformance(estimator):
    results = check_estimator(estimator, verbose=False)
    assert len(results) > 50
    assert {name: result for name, result in results.items() if result != "PASSED"} == {}
