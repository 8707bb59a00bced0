"""Covariance shrinkage against the literal formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sktime_coherent.linear.shrinkage import schafer_strimmer, shrunk_correlation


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
