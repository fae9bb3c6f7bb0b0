import numpy as np
import pytest
from scipy import stats

import loopwise as lw
from tests.oracle import assert_refused, assert_same, assert_same_error

pytestmark = pytest.mark.usefixtures("quick_code", "lanes_only")

SEEDS = np.arange(6)
SHAPES = {
    **dict.fromkeys(("cauchy", "expon", "gumbel_r", "halfnorm", "laplace", "logistic"), ()),
    **dict.fromkeys(("norm", "rayleigh", "uniform"), ()),
    **dict.fromkeys(("chi2", "gamma", "invgamma", "pareto", "poisson", "t", "weibull_min"), (2.5,)),
    **dict.fromkeys(("bernoulli", "genextreme", "geom", "lognorm", "triang"), (0.3,)),
    **dict.fromkeys(("beta", "f", "randint", "truncnorm"), (2, 5)),
    **{"binom": (20, 0.3), "nbinom": (4, 0.3), "hypergeom": (30, 9, 7)},
}
COVARIANCE = np.array([[2.0, 0.5], [0.5, 1.0]])


@pytest.mark.parametrize("name", SHAPES)
def test_streams_are_scipys(name):
    family, shapes = getattr(stats, name), SHAPES[name]

    def draw(seed):
        rng = np.random.default_rng(seed)
        return family.rvs(*shapes, loc=1, size=3, random_state=rng), rng.random()

    assert_same(draw, SEEDS, rtol=1e-11)


def test_ways_to_call():
    frozen, pairs = stats.norm(1, 2), stats.multivariate_normal([1, 2], COVARIANCE)

    def draw(seed):
        rng = np.random.RandomState(seed)
        return (
            (frozen.rvs(random_state=rng), stats.poisson(seed).rvs(random_state=seed)),
            (stats.norm.rvs([0, 1], seed % 2, (3, 2), random_state=rng), pairs.rvs(2, rng)),
            stats.multivariate_normal([seed, 0], COVARIANCE).rvs(random_state=rng),
        )

    assert_same(draw, SEEDS, rtol=1e-13)


def test_the_default_generator_is_numpys():
    frozen = stats.expon()

    def draw(seed):
        np.random.seed(seed)
        return stats.norm.rvs(), frozen.rvs(), stats.uniform(0, 2).rvs(), stats.norm(seed).rvs()

    assert_same(draw, SEEDS, rtol=1e-14)
    assert len({*lw.pfor(lambda i: frozen.rvs(), 9, randomness="different")}) == 9


def test_bad_parameters():
    assert_same_error(lambda x: stats.gamma.rvs(3 - x, random_state=1), SEEDS)
    assert_refused(lambda x: stats.norm.rvs([x], random_state=1), SEEDS, match="Squeeze")
