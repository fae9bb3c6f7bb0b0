"""The distributions against SciPy's: the formulas as plain Python, and the objects compiled."""

import mpmath
import numpy as np
import pytest
from scipy import special, stats

import loopwise as lw
from loopwise.frontend.objects import table
from loopwise.library.scipy.stats.adapters import FAMILIES, bind
from tests.oracle import assert_refused, assert_same, assert_same_error

pytestmark = [pytest.mark.usefixtures("quick_code"), pytest.mark.filterwarnings("ignore")]

table.adapter_of(type(stats.norm))

inf, nan = np.inf, np.nan
POSITIVE = [[0.3, 1, 2, 4.5, 40, -1, nan]]
PAIRS = [[0.3, 1, 2, 2, 30, 0, 2], [0.6, 1, 5, 1, 70, 1, nan]]
CHANCES = [[0, 0.37, 0.5, 0.003, 0.99, 1.2, nan]]
SHAPES = {
    "t": [[0.3, 2, 4.5, 9999, 10001, 1e9, inf, 0]],
    "beta": PAIRS,
    "f": PAIRS,
    "triang": [[0, 0.3, 1, 1.2]],
    "truncnorm": [[-1, 0, -inf, -inf, 6, 1], [2, inf, inf, -3, 7, 1]],
    "genextreme": [[0, 0.01, -0.3, 0.4, 1, 2, -0.5, -1, -2, inf]],
    "bernoulli": CHANCES,
    "geom": CHANCES,
    "binom": [[9, 0, 7, 7, 1000, 2.5, 3], [0.5, 0.3, 0, 1, 0.01, 0.3, 2]],
    "nbinom": [[3, 0.4, 5, 500, 0, 3], [0.5, 0.1, 1, 0.9, 0.3, 0]],
    "randint": [[0, -3, 2, 2, 0.5], [10, 4, 3, 2, 3]],
    "hypergeom": [[20, 20, 1000, 10, 10, 5], [7, 15, 300, 0, 5, 7], [12, 12, 200, 3, 5, 1]],
}
POINTS = np.array([-30, -1, 0, 0.01, 0.3, 0.99, 1, 1.5, 2, 3, 6.5, 12, 30, nan])[:, None]
SHARES = np.array([-1, 0, 1e-4, 0.1, 0.5, 0.7, 0.999, 1, 2, nan])[:, None]
Q = np.array([0.1, 0.5, 0.9])


def member(name, *args, **kwds):
    return bind(FAMILIES[name], args, kwds)


@pytest.mark.parametrize("name", FAMILIES)
def test_formulas(name):
    family = FAMILIES[name]
    shapes = [np.array(x, float) for x in SHAPES.get(name, POSITIVE if family.shapes else [])]
    placed = {"loc": -1} if family.is_discrete else {"loc": -1, "scale": 2}
    ours, theirs = member(name, *shapes, **placed), getattr(stats, name)(*shapes, **placed)
    x = (np.floor(POINTS) if name == "hypergeom" else POINTS) * placed.get("scale", 1) - 1
    calls = dict.fromkeys(["pdf", "logpdf", "cdf", "sf", "logcdf", "logsf"], (x,))
    calls |= {"ppf": (SHARES,), "isf": (SHARES,), "interval": (0.9,)}
    calls |= dict.fromkeys(["mean", "median", "var", "std"], ())
    calls |= {} if family.is_discrete else {"support": ()}
    for method, args in calls.items():
        expected = getattr(theirs, method.replace("pdf", "pmf") if family.is_discrete else method)
        actual, expected = np.array(getattr(ours, method)(*args)), np.array(expected(*args))
        if method == "logcdf":  # Past the end, SciPy overlooks that discrete shapes are invalid.
            expected = np.where(ours.is_valid, expected, nan)
        if method.startswith("log"):  # Where SciPy takes the logarithm of a tail that underflows.
            actual = np.where(actual < -700, expected, actual)
        np.testing.assert_allclose(actual, expected, 1e-9, 1e-14, err_msg=method, strict=True)


@pytest.mark.parametrize("name", [name for name in FAMILIES if FAMILIES[name].entropy])
def test_entropy(name):
    shapes = (2, 9) if name == "randint" else (0.4, 2.5)[: len(FAMILIES[name].shapes)]
    assert member(name, *shapes).entropy() == pytest.approx(getattr(stats, name).entropy(*shapes))


@pytest.mark.parametrize("name", [name for name in FAMILIES if not FAMILIES[name].is_discrete])
def test_far_tails_are_inverted(name):
    ours = member(
        name, *{"truncnorm": (-inf, inf)}.get(name, (0.9, 3)[: len(FAMILIES[name].shapes)])
    )
    if ours.low in (0, -inf):
        assert ours.logcdf(ours.ppf(1e-60)) == pytest.approx(np.log(1e-60), rel=1e-12)
    if ours.high == inf:
        assert ours.logsf(ours.isf(1e-60)) == pytest.approx(np.log(1e-60), rel=1e-12)


@pytest.mark.parametrize("df", [2.5, 9999, 10001, 1e7])
def test_students_tail(df):
    with mpmath.workdps(40):
        share = df / (df + mpmath.mpf(8) ** 2)
        true = (1 - mpmath.betainc(0.5, df / 2, 0, 1 - share, regularized=True)) / 2
    assert member("t", df).sf(8.0) == pytest.approx(float(true), rel=1e-11, abs=0)


def test_discrete_quantiles_at_ties_and_far_out():
    def quantiles(p):
        k = np.arange(10)
        return stats.binom.ppf(stats.binom.cdf(k, 9, p), 9, p), stats.poisson.ppf(p, 1e9)

    assert_same(quantiles, Q)
    assert member("binom", 9, 0.5).median() == 4
    assert member("nbinom", 2, 0.1).isf(1e-30) == stats.nbinom.isf(1e-30, 2, 0.1)


def test_a_discrete_support_is_in_integers():
    assert_same(lambda n: (stats.binom.support(n, 0.5), stats.geom.support(1 / n)), [3, 4])


def test_the_normal_cdf_is_only_ndtr():
    ours = lw.explain(lw.vmap(lambda x: stats.norm.cdf(x)), Q).ir
    bare = lw.explain(lw.vmap(lambda x: special.ndtr(x - 0.0)), Q).ir
    assert len(ours.splitlines()) == len(bare.splitlines())


def test_a_captured_distribution_is_read_afresh():
    compiled = lw.vmap(lambda x: frozen.cdf(x))
    for frozen in stats.norm(1.0), stats.norm(2.0), stats.laplace(2.0), stats.norm(2.0, scale=3):
        np.testing.assert_allclose(compiled(Q), frozen.cdf(Q))


def test_freezing_by_the_data():
    def chosen(x):
        frozen = stats.norm(x, 2) if x > 0.7 else stats.expon(scale=x) if x > 0.3 else stats.norm(x)
        return frozen.cdf(x=1.0), frozen.stats(), stats.pareto(b=x, loc=x).kwds["b"]

    assert_same(chosen, Q, rtol=1e-14)


def test_broadcasting_and_varying_lengths():
    def densities(x):
        grid = stats.norm.pdf(x[:, None], [0, 1], scale=[1, -1])
        return grid, stats.expon.logpdf(x[x > 0]).sum(), stats.norm.fit(x)

    assert_same(densities, np.random.default_rng(0).normal(size=(3, 5)), rtol=1e-14)


def test_constants_are_left_to_scipy():
    counts = stats.poisson(3.5)

    def constants(x):
        size = int(stats.poisson.ppf(0.9, 2))
        return np.full(size, x), counts.entropy(), stats.gamma.stats(2, moments="sk")

    assert_same(constants, Q)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: stats.gamma.pdf(x),
        lambda x: stats.gamma(x, a=2).mean(),
        lambda x: stats.poisson.pmf(1, x, scale=2),
        lambda x: stats.norm.interval(2 * x),
        lambda x: stats.multivariate_normal.pdf([0, 0], cov=[[1, 2 * x], [2 * x, 1]]),
        lambda x: stats.multivariate_normal([0, 0], [[1, 3 * x], [3 * x, 1]]).dim,
    ],
)
def test_errors(call):
    assert_same_error(call, Q)


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda x: stats.norm(x).rvs(), "randomness"),
        (lambda x: stats.norm.rvs(x), "randomness"),
        (lambda x: stats.poisson.entropy(x), "entropy"),
        (lambda x: stats.norm.stats(x, moments="mvs"), "moments"),
        (lambda x: stats.norm.fit([x, 1], method="MM"), "method"),
        (lambda x: stats.binom.support(3, 2 * x), "support"),
        (lambda x: stats.multivariate_normal.pdf([0, 0], [0, 0], [x, 0], True), "singular"),
    ],
)
def test_refusals(call, match):
    assert_refused(call, Q, match=match)


def test_slopes_where_formulas_change():
    def values(x):
        at_zero = stats.t.cdf(x, 3), stats.laplace.cdf(x), stats.logistic.logpdf(x)
        unbounded = stats.truncnorm.logpdf(1.0, -1 / (x + 1), inf / (x + 1), 1, x + 1)
        extreme = stats.genextreme.logpdf(1.3, x), stats.genextreme.ppf(0.3, x)
        return np.array([*at_zero, unbounded, *extreme])

    expected = (values(1e-6) - values(-1e-6)) / 2e-6
    np.testing.assert_allclose(lw.jacobian(values, mode="reverse")(0.0), expected, atol=1e-6)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_infinite_edges_of_bins_have_no_slope(mode):
    def shares(scale):
        edges = [-inf, 0.0, inf]
        return stats.norm.cdf(edges, 1, scale) + stats.logistic.sf(edges, 1, scale)

    expected = (shares(2 + 1e-6) - shares(2 - 1e-6)) / 2e-6
    np.testing.assert_allclose(lw.jacobian(shares, mode=mode)(2.0), expected, atol=1e-8)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_masses_have_slopes_where_a_parameter_is_at_its_limit(mode):
    def masses(p):
        k = np.arange(-1, 4)
        binomial = stats.binom.pmf(k, 2, p), stats.binom.pmf(k, 2, 1 - p)
        return np.array([stats.poisson.pmf(k, p), *binomial, stats.nbinom.pmf(k, 3, 1 - p)])

    expected = (masses(1e-7) - masses(0.0)) / 1e-7
    np.testing.assert_allclose(lw.jacobian(masses, mode=mode)(0.0), expected, atol=1e-5)


def test_fits_in_closed_form():
    def fits(x):
        exponential = stats.expon.fit(x), stats.expon.fit(x, floc=0)
        return exponential, stats.lognorm.fit(x, floc=0), stats.lognorm.fit(x, floc=-1, fscale=2)

    assert_same(fits, [Q, 3 * Q + 1], rtol=1e-14)
    assert_same(lambda x: stats.norm.fit(x), np.float32([Q, 3 * Q]), rtol=1e-6)


def test_what_changes_after_freezing_counts_as_it_does_in_scipy():
    shared = np.eye(2) + 0.5
    captured = stats.multivariate_normal([0, 1], shared)
    shared *= 3

    def densities(x):
        cov = np.eye(2) + x
        joint, single = stats.multivariate_normal([0, 1], cov), stats.norm(loc=x)
        cov *= 3
        single.kwds["scale"] = 2
        return captured.pdf([x, 0]), joint.pdf([x, 0]), single.pdf(1)

    assert_same(densities, Q, rtol=1e-13)
