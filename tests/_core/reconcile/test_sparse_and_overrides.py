import numpy as np
import pytest
from scipy import sparse

from sktime_coherent._core.reconcile.overrides import ContradictionError, Overrides
from sktime_coherent._core.reconcile.sparse import reconcile_sparse


@pytest.mark.parametrize("seed", range(5))
def test_sparse_reconciliation_is_the_dense_formula(seed):
    rng = np.random.default_rng(seed)
    summing = np.vstack([np.ones(12), rng.random((6, 12)) < 0.5, np.eye(12)])
    base = summing @ rng.uniform(20, 30, (12, 3)) * rng.uniform(0.9, 1.1, (19, 3))
    variance = rng.uniform(0.5, 9, (19, 3))
    base[2, 1] = np.nan
    found = reconcile_sparse(sparse.csr_array(summing[:7]), base[7:], variance[7:], base[:7], variance[:7])
    for step in range(3):
        weighted = summing.T * ~np.isnan(base[:, step]) / variance[:, step]
        expected = np.linalg.solve(weighted @ summing, weighted @ np.nan_to_num(base[:, step]))
        np.testing.assert_allclose(found[:, step], expected, rtol=1e-5)


@pytest.mark.parametrize("unit", [1.0, 0.0])
@pytest.mark.parametrize("rate", [0.4, 50])
@pytest.mark.parametrize("seed", range(6))
def test_any_overrides_that_can_hold_do_in_every_draw(seed, rate, unit):
    rng = np.random.default_rng(seed)
    matrix = rng.random((5, 30)) < 0.4
    values = matrix @ rng.poisson(rate, 30).astype(float)
    overrides = Overrides(sparse.csr_array(matrix), values)
    n = len(overrides.cells)
    met = overrides.meet(
        rng.poisson(rate, (n, 60)).astype(float), np.full(n, rate), unit, rng.uniform(0.01, 0.99, 60)
    )
    np.testing.assert_allclose(matrix[:, overrides.cells] @ met, np.tile(values[:, None], 60), atol=1e-6)
    assert met.min() >= 0 and (not unit or (met % 1 == 0).all())
    assert met.std(axis=1).mean() > 0.3 * rate**0.5


def test_only_the_overrides_at_odds_are_named():
    matrix = sparse.csr_array([[1, 1, 1, 0], [0, 0, 0, 1], [1, 0, 0, 0], [0, 1, 0, 0]])
    with pytest.raises(ContradictionError) as raised:
        Overrides(matrix, np.array([10.0, 3, 6, 5]))
    assert raised.value.rows.tolist() == [0, 2, 3]
