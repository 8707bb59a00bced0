"""Joint draws from quantiles, against scipy's laws and the covariance of exponential smoothing."""

import numpy as np
import pytest
from scipy import special, stats

from sktime_coherent._core.draws.joint import LOGITS, joint_draws, local_level


def draw(quantiles, unit=0.0, n=4000):
    count, steps = quantiles.shape[:2]
    logits, seeds = np.broadcast_to(LOGITS, quantiles.shape), np.arange(count, dtype=np.uint64)[:, None]
    level = local_level(quantiles)
    return joint_draws(quantiles, logits, np.full(count, unit), *level, np.arange(1, steps + 1), seeds, n)


@pytest.mark.parametrize("law", [stats.norm(50, 5), stats.gamma(2, scale=4), stats.lognorm(0.8)])
def test_the_draws_are_the_quantiles_at_evenly_spaced_levels(law):
    quantiles = law.ppf(special.expit(LOGITS))[None, None]
    exact = law.ppf((np.arange(1000) + 0.5) / 1000)
    np.testing.assert_allclose(
        np.sort(draw(quantiles, n=1000)[0, 0]), exact, rtol=0.01, atol=0.005 * law.std()
    )
    tenths = draw(quantiles, 0.1)
    np.testing.assert_array_equal(tenths, tenths.round(1))


@pytest.mark.parametrize("alpha", [0, 0.3, 1])
def test_steps_depend_on_each_other_as_in_exponential_smoothing(alpha):
    errors = np.eye(6) + alpha * np.tri(6, k=-1)
    covariance = errors @ errors.T
    quantiles = stats.norm(100, np.sqrt(covariance.diagonal())[:, None]).ppf(special.expit(LOGITS))
    draws = draw(np.stack([quantiles] * 8))
    np.testing.assert_allclose(
        np.mean([np.cov(one) for one in draws], axis=0), covariance, rtol=0.03, atol=0.03
    )
    assert np.abs(np.corrcoef(draws[:, 0]) - np.eye(8)).max() < 0.06
