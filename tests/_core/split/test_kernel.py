import mpmath
import numpy as np
import pytest
from scipy import integrate, stats

from sktime_coherent._core.split.copula import strip_density, theta_from_spearman
from sktime_coherent._core.split.kernel import split_nodes, workspace
from sktime_coherent._core.split.tree import half_moments, halve

N = 200_000


def plackett(u, v, theta):
    if theta == 1:
        return u * v
    t = 1 + (theta - 1) * (u + v)
    return (t - (t * t - 4 * u * v * theta * (theta - 1)) ** 0.5) / (2 * (theta - 1))


def exact_cdf(mean, variance, z):
    """P(X < k) for k = 0 .. z + 1, at mpmath's precision."""
    mean, variance = mpmath.mpf(mean), mpmath.mpf(variance)
    if variance <= mean:
        pmf = [mpmath.exp(-mean) * mean**k / mpmath.factorial(k) for k in range(z + 1)]
    else:
        p, size = mean / variance, mean**2 / (variance - mean)
        pmf = [mpmath.binomial(k + size - 1, k) * p**size * (1 - p) ** k for k in range(z + 1)]
    return np.cumsum([mpmath.mpf(0), *pmf])


def brute_force(law, z):
    with mpmath.workdps(120):
        u, v, theta = exact_cdf(law[0], law[2], z), exact_cdf(law[1], law[3], z), mpmath.mpf(law[4])
        mass = [
            sum((-1) ** (i + j) * plackett(u[a + i], v[z - a + j], theta) for i in (0, 1) for j in (0, 1))
            for a in range(z + 1)
        ]
        return np.array([float(m / sum(mass)) for m in mass])


def split(law, totals, seed=0):
    rng = np.random.default_rng(seed)
    draws = np.stack([totals, totals]).astype(np.int64)
    keys = [rng.integers(2**32, size=shape, dtype="u4") for shape in (1, len(totals))]
    split_nodes(draws, np.array([[0, 1]]), np.array([law], float), *keys, *workspace())
    assert draws.min() >= 0
    assert (draws.sum(axis=0) == totals).all()
    return draws[0]


def largest_cdf_gap(law, z):
    drawn = np.bincount(split(law, np.full(N, z)), minlength=z + 1) / N
    return np.abs(np.cumsum(drawn - brute_force(law, z))).max()


@pytest.mark.parametrize("theta", [0.1, 1, 6])
@pytest.mark.parametrize(
    ("moments", "z"),
    [
        ((0.3, 0.5, 0.3, 0.9), 1),
        ((2, 3, 1.5, 3), 5),
        ((4, 6, 12, 7), 13),
        ((0.1, 2, 1.5, 2), 20),
        ((2, 3, 2, 3), 29),  # the total has probability 1e-13, and differences of C are all rounding
        ((25, 20, 25, 20), 1),
    ],
)
def test_small_totals_match_brute_force(moments, z, theta):
    assert largest_cdf_gap((*moments, theta), z) < 0.005


@pytest.mark.parametrize("theta", [0.3, 1, 6])
@pytest.mark.parametrize(
    ("moments", "z"),
    [
        ((30, 40, 90, 60), 75),
        ((200, 300, 2000, 9000), 560),
        ((200, 300, 200, 300), 640),
        ((1, 400, 3, 4000), 450),
        ((100, 150, 40_000, 30_000), 700),
    ],
)
def test_large_totals_are_close_to_brute_force(moments, z, theta):
    assert largest_cdf_gap((*moments, theta), z) < 0.05


def test_counts_in_the_millions_reach_the_binomial_limit():
    drawn = split((2e6, 6e6, 2e6, 6e6, 1), np.full(N, 8_001_234))
    law = stats.binom(8_001_234, 0.25)
    assert drawn.mean() == pytest.approx(law.mean(), abs=0.03 * law.std())
    assert drawn.std() == pytest.approx(law.std(), rel=0.02)


@pytest.mark.parametrize("z", [5_000, 10**9])
def test_the_heavier_tail_does_not_get_the_whole_excess(z):
    assert split((10, 10, 10, 100, 2), np.full(1000, z)).mean() / z == pytest.approx(0.5, abs=0.02)


def test_any_law_splits_any_total():
    rng = np.random.default_rng(1)
    for seed in range(300):
        means = 10 ** rng.uniform(-10, 9, 2)
        variances = means * 10 ** rng.uniform(-1, 9, 2)
        totals = np.rint(np.r_[10 ** rng.uniform(-1, 11, 50), means.sum() * rng.uniform(0, 2, 50)])
        drawn = split((*means, *variances, 200 ** rng.uniform(-1, 1)), totals, seed)
        assert (drawn <= totals).all()


def test_strip_density_is_the_rectangle_mass():
    v, out = np.array([0, 0.1, 0.55, 1]), np.empty(3)
    strip_density(4.0, 0.2, 0.7, v, 3, np.empty((2, 4)), out)
    np.testing.assert_allclose(out * 0.5 * np.diff(v), np.diff(plackett(0.7, v, 4.0) - plackett(0.2, v, 4.0)))


@pytest.mark.parametrize("theta", [0.05, 0.9, 1, 3, 50])
def test_theta_inverts_spearmans_rho(theta):
    rho = 12 * integrate.dblquad(lambda u, v: plackett(u, v, theta), 0, 1, 0, 1)[0] - 3
    assert theta_from_spearman(np.array(rho)) == pytest.approx(theta, rel=1e-3)


def test_halves_match_numpy_and_scipy():
    rng = np.random.default_rng(0)
    history = rng.poisson(rng.gamma(3, 1, 90) * rng.uniform(0.3, 4, (7, 1))).astype(float)
    nodes = halve(7)
    variances, rho = half_moments(nodes, history.copy(), np.full(90, 1 / 90))
    for node, (start, middle, stop) in enumerate(nodes):
        a, b = history[start:middle].sum(axis=0), history[middle:stop].sum(axis=0)
        np.testing.assert_allclose(
            [*variances[node], rho[node]], [a.var(), b.var(), stats.spearmanr(a, b)[0]]
        )
