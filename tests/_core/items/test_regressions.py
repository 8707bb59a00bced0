import numpy as np

from sktime_coherent._core.items.design import Design
from sktime_coherent._core.items.pooling import Prior, pool


def test_normal_equations_are_those_of_least_squares_with_a_level_in_each_block():
    rng, starts = np.random.default_rng(0), np.array([0, 7, 20, 40])
    design = Design(
        *(rng.normal(size=shape).astype("f4") for shape in [(5, 40), (1, 3, 40)]),
        np.array([-1, 0, -1, 0, -1]),
    )
    weight, y = rng.uniform(0.1, 2, (3, 40)).astype("f4"), rng.normal(size=(3, 40))
    blocks = np.repeat(np.eye(3), np.diff(starts), axis=0)
    centred = y - (y * weight) @ blocks / (weight @ blocks) @ blocks.T
    gram, scores = design.normal_equations(centred.astype("f4"), weight, starts)
    for i in range(3):
        columns = design.shared * np.where(design.own_of[:, None] < 0, 1, design.own[0, i])
        root = np.sqrt(weight[i])
        expected = np.linalg.lstsq(np.hstack([columns.T, blocks]) * root[:, None], y[i] * root)[0][:5]
        np.testing.assert_allclose(np.linalg.solve(gram[i], scores[i].sum(axis=0)), expected, atol=1e-4)


def test_pooling_is_the_posterior_mean_of_the_dense_hierarchical_model():
    rng, n, k = np.random.default_rng(0), 6, 2
    roots, moment = rng.normal(size=(n, 9, k)), rng.normal(size=(n, k))
    gram, variance = roots.swapaxes(1, 2) @ roots, np.array([[1.0, 0.5], [0.2, 0.1]])
    found = pool(gram, moment, [np.zeros(n, int)], Prior(variance, np.ones((2, k)), np.zeros(k)))[0]
    covariance = np.kron(np.ones((n, n)), np.diag(variance[0])) + np.kron(np.eye(n), np.diag(variance[1]))
    precision = np.linalg.inv(covariance) + np.einsum("ab,aij->aibj", np.eye(n), gram).reshape(n * k, -1)
    np.testing.assert_allclose(found.ravel(), np.linalg.solve(precision, moment.ravel()), atol=1e-4)
