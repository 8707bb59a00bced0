"""Covariance shrinkage against the literal formula."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sktime_coherent._core.stats.nonlinear import geometric_inverse, linear_inverse, quadratic_inverse
from sktime_coherent._core.stats.shrinkage import (
    constant_correlation,
    ledoit_wolf,
    schafer_strimmer,
    shrunk_correlation,
)

REFERENCE = Path(__file__).parents[4] / "shared" / "data" / "reference"
ESTIMATORS = {
    "cov1Para": ledoit_wolf,
    "covCor": constant_correlation,
    "QIS": quadratic_inverse,
    "LIS": linear_inverse,
    "GIS": geometric_inverse,
}


def correlated_errors(*shape):
    rng = np.random.default_rng(0)
    return (rng.normal(0.3, 1, shape) + rng.normal(size=(*shape[:-1], 1))) * rng.uniform(1, 9, shape[-1])


def literal_schafer_strimmer(errors):
    n, p = errors.shape
    covariance = errors.T @ errors / n
    e = errors / np.sqrt(np.diag(covariance))
    pairs = [e[:, i] * e[:, j] for i in range(p) for j in range(p) if i != j]
    pi = sum(np.mean(product**2) - np.mean(product) ** 2 for product in pairs)
    intensity = np.clip(pi / (n - 1) / sum(np.mean(product) ** 2 for product in pairs), 0, 1)
    return (1 - intensity) * covariance + intensity * np.diag(np.diag(covariance))


@pytest.mark.parametrize("shape", [(50, 6), (5, 12), (2, 3)])
def test_schafer_strimmer_matches_the_formula(shape):
    errors = correlated_errors(*shape)
    assert_allclose(schafer_strimmer(errors), literal_schafer_strimmer(errors))


def test_batches_are_shrunk_one_by_one():
    errors = correlated_errors(2, 3, 30, 4)
    expected = [[literal_schafer_strimmer(block) for block in row] for row in errors]
    assert_allclose(schafer_strimmer(errors), expected)


def test_one_column_gives_its_mean_square():
    assert_allclose(schafer_strimmer(np.array([[1.0], [3.0]])), [[5]])


def test_correlation_is_the_standardised_covariance():
    errors = correlated_errors(50, 6)
    covariance = literal_schafer_strimmer(errors)
    sd = np.sqrt(np.diag(covariance))
    assert_allclose(shrunk_correlation(errors.T), covariance / np.outer(sd, sd), rtol=2e-4)


@pytest.mark.parametrize("length", [0, 1, 2, 3, 40])
def test_correlation_is_positive_definite_for_degenerate_residuals(length):
    residuals = correlated_errors(length, 8).T
    residuals[0], residuals[1], residuals[2], residuals[3, ::2] = 0, np.nan, residuals[4], np.nan
    correlation = shrunk_correlation(residuals)
    assert_array_equal(correlation[:2], np.eye(8)[:2])
    assert_array_equal(np.diag(correlation), 1)
    assert np.linalg.eigvalsh(correlation).min() > 1e-5


def test_correlation_is_positive_definite_where_the_formula_does_not_shrink():
    assert np.linalg.eigvalsh(shrunk_correlation(np.tile([1.0, -1.0], (3, 5)))).min() > 1e-5


def literal_linear(errors, constant):
    n, p = errors.shape
    c = errors.T @ errors / n
    pi = (errors**2).T @ errors**2 / n - c**2
    target, rho = np.trace(c) / p * np.eye(p), 0
    if constant:
        pairs = [(i, j) for i in range(p) for j in range(p) if i != j]
        sd = np.sqrt(np.diag(c))
        r = np.mean([c[i, j] / sd[i] / sd[j] for i, j in pairs])
        target = np.where(np.eye(p), c, r * np.outer(sd, sd))
        third = (errors**3).T @ errors / n
        rho = np.trace(pi) + r * sum(sd[j] / sd[i] * (third[i, j] - c[i, i] * c[i, j]) for i, j in pairs)
    intensity = np.clip((pi.sum() - rho) / n / ((c - target) ** 2).sum(), 0, 1)
    return (1 - intensity) * c + intensity * target


@pytest.mark.parametrize("shape", [(50, 6), (5, 12), (2, 3)])
def test_linear_estimators_match_their_formulas(shape):
    errors = correlated_errors(*shape).cumsum(axis=1)
    assert_allclose(ledoit_wolf(errors), literal_linear(errors, constant=False))
    assert_allclose(constant_correlation(errors), literal_linear(errors, constant=True))


@pytest.mark.parametrize("estimator", ESTIMATORS.values())
def test_every_estimator_takes_batches(estimator):
    errors = correlated_errors(3, 30, 4).cumsum(axis=2)
    assert_allclose(estimator(errors), [estimator(block) for block in errors])


@pytest.mark.parametrize("estimator", ESTIMATORS.values())
@pytest.mark.parametrize("n", [1, 2, 6, 40])
def test_dependent_and_zero_columns_give_a_finite_covariance(estimator, n):
    errors = correlated_errors(n, 6)
    errors[:, 0], errors[:, 1], errors[:, 2] = 0, errors[:, 3], errors[:, 4] + errors[:, 5]
    assert np.linalg.eigvalsh(estimator(errors)).min() > -1e-9
    assert_array_equal(estimator(0 * errors), 0)


@pytest.mark.skipif(not REFERENCE.exists(), reason="needs the reference data")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimators_match_ledoit_and_wolfs_own_code(name):
    errors = np.array(json.loads((REFERENCE / "small_input.json").read_text())["errors"])
    expected = json.loads((REFERENCE / "small_ledoit_wolf.json").read_text())
    cases = {"first_expert_n60_p12": errors[0], "all_experts_stacked_n60_p36": np.hstack(errors)}
    for case, block in cases.items():
        assert_allclose(ESTIMATORS[name](block), expected[case][f"{name}_k0"], rtol=1e-7)
    wide = expected["first_expert_last8days_n8_p12"]  # LIS and GIS act as QIS here
    assert_allclose(ESTIMATORS[name](errors[0, -8:]), wide.get(f"{name}_k0", wide["QIS_k0_eigh"]), rtol=1e-7)
