"""`quad` against SciPy's: as plain Python for breadth, and then compiled and differentiated."""

import math
import warnings

import numpy as np
import pytest
from numpy import cos, exp, inf, log, pi, sin, sqrt
from scipy import integrate, optimize

import loopwise as lw
from loopwise.frontend.objects import table
from loopwise.library.scipy.integrate import kronrod
from tests.oracle import assert_refused

pytestmark = pytest.mark.usefixtures("quick_code")

HARD = {
    "log over root": (lambda x: log(x) / sqrt(x), 0, 1),
    "strong power": (lambda x: x**-0.9, 0, 1),
    "barely integrable": (lambda x: x**-0.99 * log(x), 0, 1),
    "both ends, reversed": (lambda x: 1 / sqrt(1 - x * x), 1, -1),
    "root inside": (lambda x: abs(x - 1 / 3) ** -0.5, 0, 1),
    "logs inside": (lambda x: x**3 * log(abs((x * x - 1) * (x * x - 2))), 0, 3),
    "kink": (lambda x: abs(x - 0.3), 0, 1),
    "jump": (lambda x: 1.0 * (x < 0.3), 0, 1),
    "peak": (lambda x: 1 / (1e-6 + (x - 0.4) ** 2), 0, 1),
    "waves": (lambda x: cos(100 * sin(x)), 0, pi),
    "too many waves": (lambda x: sin(1000 * x), 0, 3),
    "endless waves": (lambda x: sin(1 / x), 0, 1),
    "cancelling": (lambda x: 1e9 * sin(x), 0, 2 * pi),
    "divergent": (lambda x: 1 / x, 0, 1),
    "divergent inside": (lambda x: 1 / abs(x - 0.3), 0, 1),
    "nan at the centre": (lambda x: sin(x) / x, -1, 1),
    "infinite at the centre": (lambda x: 1 / sqrt(abs(x)), -1, 1),
    "zero": (lambda x: 0, 0, 1),
    "planck": (lambda x: x**3 / np.expm1(x), 0, inf),
    "slow tail": (lambda x: x**-1.1, 1, inf),
    "singular with a tail": (lambda x: log(x) / (1 + 100 * x * x), 0, inf),
    "lower tail": (exp, -inf, 2),
    "far peak": (lambda x: exp(-((x - 30) ** 2)), -inf, inf),
    "growing": (lambda x: x, 0, inf),
}
OPTIONS = [
    {},
    {"epsabs": 0, "epsrel": 1e-13, "limit": 200},
    {"epsabs": 1e-3, "limit": 7},
    {"points": [1, 0.3, 2**0.5, 1 / 3, 0.3]},
    {"points": [0.1, 0.2], "limit": 2},
    {"limit": 1},
    {"limit": 0},
    {"epsabs": 0, "epsrel": 0},
]


def outcome(quad, f, *args, **options):
    """The value and the error, and then all that must be equal."""
    visited = []

    def watched(x):
        visited.append(type(x))
        return f(np.float64(x))

    with np.errstate(all="ignore"), warnings.catch_warnings(record=True) as issued:
        warnings.simplefilter("always")
        try:
            value, error = quad(watched, *args, **options)
        except ValueError as error:
            return 0, 0, str(error)
    return value, error, visited, [(x.category, str(x.message)[:30]) for x in issued]


@pytest.mark.parametrize("problem", HARD)
def test_quad_does_as_scipys(problem):
    for options in OPTIONS:
        ours = outcome(table.replacement("scipy.integrate.quad"), *HARD[problem], **options)
        theirs = outcome(integrate.quad, *HARD[problem], **options)
        assert ours[2:] == theirs[2:], options
        np.testing.assert_allclose(ours[0], theirs[0], 1e-12, 1e-15)
        np.testing.assert_allclose(ours[1], theirs[1], 0.1, 1e-15)


@pytest.mark.parametrize(
    ("rule", "degrees"), [(kronrod.RULE_21, (31, 19)), (kronrod.RULE_15, (23, 13))]
)
def test_the_rules_have_their_degrees(rule, degrees):
    nodes, *both = kronrod.spread_out(rule)
    for weights, degree in zip(both, degrees, strict=True):
        powers = np.arange(0, degree, 2)
        np.testing.assert_allclose(weights @ nodes[:, None] ** powers, 2 / (powers + 1), 2e-15)


def test_a_warning_is_issued_where_scipy_issues_it():
    mapped = lw.vmap(lambda p: integrate.quad(lambda x: x**p, 0, 1)[0])
    np.testing.assert_allclose(mapped(np.array([-0.5, 2])), [2, 1 / 3])
    with pytest.warns(integrate.IntegrationWarning, match="probably divergent"):
        np.testing.assert_allclose(mapped(np.array([-0.5, -2])), [2, -1])


def test_full_output_reports_in_place_of_warning():
    def counts(p):
        value, _, details, *message = integrate.quad(lambda x: x**p, 0, 1, full_output=1)
        areas = details["rlist"][: details["last"]]
        return value, details["neval"], areas.sum(), len(message)

    powers = np.array([-0.5, 2, -1])
    expected = np.transpose([counts(p) for p in powers])
    np.testing.assert_allclose(lw.vmap(counts)(powers), expected)


def test_a_complex_integral_and_its_slope():
    def phase(k):
        return integrate.quad(lambda x: exp(1j * k * x), 0, 1, complex_func=True)[0]

    value, slope = lw.jvp(phase, (2.0,), (1.0,))
    np.testing.assert_allclose([value, slope], [phase(2.0), (exp(2j) - phase(2.0)) / 2])


@pytest.mark.parametrize(
    "options", [{"weight": "cos", "wvar": 3}, {"full_output": 1, "points": (0.5,)}]
)
def test_other_options_are_refused(options):
    name = "weight" if "weight" in options else "points"
    assert_refused(lambda b: integrate.quad(sin, 0, b, **options)[0], [1.0], match=name)


def family(p, kind):
    """Many integrals in one program, to compile once. `kind` picks the integrand and the limits."""

    def f(x):
        if kind == 0:
            return 1 + p * sin(500 * x)
        if kind == 1:
            return p * x**-0.8
        if kind in (2, 3):
            return x**p
        if kind == 4:
            return 1 / math.sqrt(p * p - x * x) * x
        if kind == 5:
            return x**3 / (exp(p * x) - 1)
        if kind == 6:
            return 1 / math.exp(p * math.sqrt(x))
        if kind in (7, 8, 9, 10):
            return exp(-p * (x - 1) ** 2)
        if kind == 11:
            return abs(x - p)
        if kind == 12:
            return 1.0 if x < p else 0.0
        return log(abs(x - p))

    a = [0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, -inf, -inf, p, 0.5, 0.0, 0.0, 0.0][kind]
    b = [1.0, 1.0, 1.0, inf, p, inf, inf, inf, p, 0.0, p, 1.0, 1.0, 1.0][kind]
    return integrate.quad(f, a, b)[0]


def test_slopes_are_right_or_refused():
    slope = lw.vmap(lw.jacobian(family, mode="reverse"))
    p = np.array([0, 0, -0.8, -1.3, 2, 2, 2, 2, 0.5, 0.5, 0.5, 0.3])
    kinds = np.arange(len(p))
    with np.errstate(all="ignore"):
        expected = [(family(x + 1e-5, k) - family(x - 1e-5, k)) / 2e-5 for x, k in zip(p, kinds)]
    expected[:2], expected[11] = ((1 - cos(500)) / 500, 5), -0.4
    np.testing.assert_allclose(slope(p, kinds), expected, rtol=1e-6)
    with pytest.warns(integrate.IntegrationWarning):
        assert np.isnan(slope(np.array([np.nan]), np.array([7])))
    for place, kind in (0.3, 12), (0.5, 12), (5 / 32, 12), (0.3, 13):
        with pytest.raises(lw.UnsupportedError, match="a jump or a singularity"):
            with warnings.catch_warnings(action="ignore"):
                slope(np.array([place]), np.array([kind]))


def test_break_points_move_with_their_jumps():
    def area(p):
        def f(x):
            return (exp(x) if x < p[0] else 0.0) + abs(x - p[1]) ** -0.5

        return integrate.quad(f, 0, 1, points=p)[0]

    slopes = lw.jacobian(area, mode="reverse")(np.array([0.6, 0.3]))
    np.testing.assert_allclose(slopes, [exp(0.6), 0.3**-0.5 - 0.7**-0.5], rtol=1e-7)


def test_second_derivatives_of_a_flat_integrand_and_of_a_kink():
    def area(p):
        return integrate.quad(lambda x: p[0] * p[1] * sin(300 * x) + abs(x - p[2]), 0, 1)[0]

    hessian, mixed = lw.hessian(area), (1 - cos(300)) / 300
    np.testing.assert_allclose(hessian(np.array([0.0, 0, 2]))[0], [0, mixed, 0], atol=1e-10)
    with pytest.raises(lw.UnsupportedError, match="a jump or a singularity"):
        hessian(np.array([0.0, 0, 0.3]))


def test_the_slope_of_a_batch_of_integrals_follows_custom_rules():
    doubled = lw.custom_jvp(lambda x: x)
    doubled.defjvp(lambda primals, tangents: (primals[0], 2 * tangents[0]))
    rates = np.array([1.0, 300])

    def total(s):
        areas = lw.vmap(lambda k: integrate.quad(lambda x: doubled(s * sin(k * x)), 0, 1)[0])
        return np.sum(areas(rates))

    assert lw.grad(total)(0.0) == pytest.approx(2 * np.sum((1 - cos(rates)) / rates))


def test_the_error_estimate_has_no_slope():
    with pytest.raises(lw.UnsupportedError, match=r"^`abserr` has no derivative"):
        lw.grad(lambda p: integrate.quad(lambda x: exp(p * x), 0, 1)[1])(1.0)


def test_an_integral_inside_a_root():
    def quantile(p):
        return optimize.brentq(lambda z: integrate.quad(lambda x: exp(-x), 0, z)[0] - p, 0, 9)

    assert lw.grad(quantile)(0.75) == pytest.approx(4)
