"""The pooled ridge regression against its definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from sktime_coherent._core.stats.ridge import pooled_ridge


@pytest.mark.parametrize("n_rows", [1, 4, 20])
def test_slopes_are_the_common_fit_plus_that_of_what_it_leaves(n_rows):
    rng = np.random.default_rng(0)
    design, target = rng.normal(size=(3, 2, n_rows, 6)), rng.normal(size=(3, 2, n_rows))
    weight = rng.random(target.shape)
    slopes = pooled_ridge(design, target, weight, 0.7, 2.0)[:, 1]
    design, target, weight = design[:, 1], target[:, 1], weight[:, 1]
    common = Ridge(0.7, fit_intercept=False).fit(design.reshape(-1, 6), target.ravel(), weight.ravel() / 3)
    for found, X, y, w in zip(slopes, design, target, weight, strict=True):
        own = Ridge(2.0, fit_intercept=False).fit(X, y - common.predict(X), w)
        assert_allclose(found, common.coef_ + own.coef_, atol=1e-12)
