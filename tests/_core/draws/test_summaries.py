import numpy as np

from sktime_coherent._core.draws import summaries


def test_counted_and_sorted_quantiles_are_numpys():
    rng, alpha = np.random.default_rng(0), [0.001, 0.3, 0.5, 0.975, 0.9999]
    draws = rng.poisson(rng.choice([0, 0.1, 3, 9, 300], (40, 3, 1)), (40, 3, 777)).astype(np.float32)
    draws[:5, 0, 5], draws[5:10, 1, 9], draws[10:15, 2, 7], draws[15:20, 0, 3] = 0.5, 256, -1, 255
    expected = np.moveaxis(np.quantile(draws, alpha, axis=-1, method="inverted_cdf"), 0, -1)
    np.testing.assert_array_equal(summaries.quantiles(alpha).reduce(draws), expected)


def test_levels_in_any_order_and_a_few_draws():
    rng, alpha = np.random.default_rng(1), [0.9, 0.1, 0.5, 0.1]
    for n in (1, 2, 128, 129):
        draws = rng.poisson(rng.uniform(0, 25, (50, 1)), (50, n)).astype(np.float32)
        expected = np.quantile(draws, alpha, axis=-1, method="inverted_cdf").T
        np.testing.assert_array_equal(summaries.quantiles(alpha).reduce(draws), expected)
