"""The scalar root finders against SciPy's: as plain Python for breadth, and then compiled."""

import math
import warnings

import numpy as np
import pytest
from scipy import optimize

import loopwise as lw
from loopwise.frontend.objects import table
from tests.oracle import assert_same

pytestmark = pytest.mark.usefixtures("quick_code")

HARD = {
    "cubic": (lambda x: x**3 - 2 * x - 5, 2, 3),
    "many roots": (lambda x: math.sin(13 * x) + 0.2, 0.1, 9.0),
    "triple": (lambda x: (x - 1) ** 3, 0, 3.3),
    "ninth power": (lambda x: x**9, -1, 4),
    "flat": (lambda x: x * math.exp(-1 / x**2) if x else 0.0, -1, 4),
    "steep": (lambda x: math.expm1(40 * x) - 1, -4, 4),
    "jump": (lambda x: 1.0 if x > 0.3 else -2.0, 0, 1),
    "pole": (math.tan, 1, 2),
    "cusp": (lambda x: np.cbrt(x - 0.3), 0, 1),
    "tiny": (lambda x: 1e-200 * (x * x - 2), 0, 2),
    "infinite end": (lambda x: np.log(x), 0, 3),
    "at an end": (lambda x: x - 2, 0, 2),
    "at both ends": (lambda x: x * (x - 2), 0, 2),
    "no bracket": (lambda x: x * x + 1, -1, 2),
    "nan inside": (lambda x: math.nan if 0 < x < 2 else x - 1, 0, 2),
    "nan at an end": (lambda x: np.sqrt(x) - 1, -1, 2),
}


def outcome(function, *args, **options):
    """The result or the exception, and the warnings."""
    with np.errstate(all="ignore"), warnings.catch_warnings(record=True) as issued:
        warnings.simplefilter("always")
        try:
            result = function(*args, **options)
        except (ValueError, RuntimeError, KeyError) as error:
            result = error
    return result, [str(warning.message) for warning in issued]


def both(name, *args, **options):
    """The library's result and SciPy's, or two Nones if they raise alike."""
    ours, our_warnings = outcome(table.replacement(f"scipy.optimize.{name}"), *args, **options)
    theirs, their_warnings = outcome(getattr(optimize, name), *args, **options)
    assert our_warnings == their_warnings
    if isinstance(theirs, Exception) or isinstance(ours, Exception):
        assert type(ours) is type(theirs), (ours, theirs)
        assert name == "toms748" or str(ours) == str(theirs)
        return None, None
    return ours, theirs


def assert_same_report(ours, theirs, counts=True):
    keys = ["converged", "flag", "method", *["iterations", "function_calls"] * counts]
    assert [ours[key] for key in keys] == [theirs[key] for key in keys]
    np.testing.assert_allclose(ours.root, theirs.root, rtol=1e-13, atol=1e-15)


@pytest.mark.parametrize("problem", HARD)
@pytest.mark.parametrize("name", ["brentq", "brenth", "bisect", "ridder"])
def test_a_bracket_is_searched_as_scipy_does(name, problem):
    f, a, b = HARD[problem]
    for ends in (a, b), (b, a):
        for options in {}, {"xtol": 1e-3}, {"maxiter": 3, "disp": False}, {"maxiter": 500}:
            ours, theirs = both(name, f, *ends, full_output=True, **options)
            if ours:
                # SciPy leaves its count of iterations unset if an end is a root.
                assert_same_report(ours[1], theirs[1], counts=not problem.startswith("at"))


@pytest.mark.parametrize("problem", HARD)
@pytest.mark.parametrize("k", [1, 2])
def test_toms748_finds_a_root(problem, k):
    ours, theirs = both("toms748", *HARD[problem], k=k)
    if ours is not None:
        assert abs(ours - theirs) <= 4e-12 or abs(HARD[problem][0](ours)) < 1e-10


def cubic(x):
    return x**3 - 2


def slope(x):
    return 3 * x * x


def bend(x):
    return 6 * x


DERIVATIVES = [{}, {"fprime": slope}, {"fprime": slope, "fprime2": bend}]


@pytest.mark.parametrize("derivatives", DERIVATIVES)
@pytest.mark.parametrize("x0", [1, -1.5, 0, 1e3, 1 + 1j, np.float32(2), math.nan])
def test_newton_takes_scipys_steps(x0, derivatives):
    for options in {}, {"maxiter": 3}, {"maxiter": 3, "disp": False}, {"x1": 2.5, "rtol": 1e-3}:
        ours, theirs = both("newton", cubic, x0, full_output=True, **derivatives, **options)
        if ours:
            if x0 == 0:  # SciPy says "halley" only once it has used the second derivative.
                theirs[1].method = ours[1].method
            assert_same_report(ours[1], theirs[1])
            assert type(ours[0]) is type(theirs[0])


@pytest.mark.parametrize("derivatives", DERIVATIVES)
@pytest.mark.parametrize(
    "x0", [[1, -2], [0.0, 2], [0.0, 0], [1, 200], [100, 200], [[1, 2], [3, 4]]]
)
@pytest.mark.parametrize("maxiter", [7, 50])
def test_newton_on_arrays(x0, derivatives, maxiter):
    ours, theirs = both("newton", cubic, x0, full_output=True, maxiter=maxiter, **derivatives)
    for our_field, their_field in zip(ours or (), theirs or (), strict=True):
        np.testing.assert_allclose(our_field, their_field, rtol=1e-13)


@pytest.mark.parametrize(
    ("name", "args", "options"),
    [
        ("brentq", (cubic, 0, 2), {"xtol": 0}),
        ("brentq", (cubic, 0, 2), {"rtol": 0}),
        ("brentq", (cubic, 0, 2), {"maxiter": -1}),
        ("brentq", (cubic, 0, math.inf), {}),
        ("toms748", (cubic, 2, 0), {}),
        ("toms748", (cubic, 0, 2), {"maxiter": 2}),
        ("newton", (lambda x: 1.0, 1), {}),
        ("newton", (cubic, 1), {"x1": 1}),
        ("newton", (cubic, 1), {"tol": 0}),
        ("root_scalar", (cubic,), {}),
        ("root_scalar", (cubic,), {"method": "other"}),
        ("root_scalar", (cubic,), {"method": "ridder"}),
        ("root_scalar", (cubic,), {"method": "halley", "x0": 1, "fprime": slope}),
        ("fixed_point", (lambda x: x + 1, 1), {}),
        ("fixed_point", (np.cos, math.nan), {}),
    ],
)
def test_failures(name, args, options):
    assert both(name, *args, **options) == (None, None)


@pytest.mark.parametrize(
    "options",
    [
        {"bracket": [0, 2], "maxiter": 2},
        {"bracket": (0, 2), "method": "Ridder", "xtol": 1e-9, "options": {"xtol": 0.1}},
        {"x0": 1},
        {"x0": 1, "x1": 2},
        {"x0": 0, "fprime": slope},
        {"x0": 1, "fprime": slope, "fprime2": bend, "xtol": 0.1},
        {"x0": 1, "fprime": slope, "method": "secant"},
        {"x0": 1, "fprime": True},
        {"x0": 1, "fprime2": True},
    ],
)
def test_root_scalar_chooses_as_scipy_does(options):
    is_joint = options.get("fprime") is True or options.get("fprime2") is True
    f = (lambda x: (cubic(x), slope(x), bend(x))) if is_joint else cubic
    assert_same_report(*both("root_scalar", f, **options))


def test_root_scalar_reports_nan():
    ours, theirs = both("root_scalar", HARD["nan inside"][0], bracket=(0, 2))
    assert (ours.root, ours.converged) == (theirs.root, False)


def test_compiled_failures_can_be_caught():
    def root(c):
        try:
            return optimize.brenth(lambda x: np.sqrt(x + 1 - c) - c, 0, 4, maxiter=9 if c else 1)
        except ValueError:
            return -1.0
        except RuntimeError:
            return -2.0

    assert_same(root, [0.9, 0.1, 5.0, 1.0], rtol=1e-12)


SOLVERS = {
    "brentq": lambda f: optimize.brentq(f, 0, 3),
    "toms748": lambda f: optimize.toms748(f, 0, 3),
    "secant": lambda f: optimize.newton(f, 1.0, tol=1e-12),
    "array": lambda f: optimize.newton(f, [1.0, 2.0], tol=1e-12)[1],
    "fixed point": lambda f: optimize.fixed_point(lambda x: x - f(x) / 9, 1.0, xtol=1e-12),
}


@pytest.mark.parametrize("solver", SOLVERS)
def test_roots_have_implicit_derivatives(solver):
    solve = SOLVERS[solver]

    def root(c):
        return solve(lambda x: x**3 - c)

    c = np.array([1.0, 2.0, 7.0])
    slopes = lw.vmap(lw.jacobian(root, mode="reverse"))(c)
    np.testing.assert_allclose(slopes, c ** (-2 / 3) / 3, rtol=1e-9)


def test_nested_roots_have_second_derivatives():
    def fourth_root(c):
        def square_root(y):
            return optimize.brentq(lambda x: x * x - y, 0, 9)

        return optimize.bisect(lambda x: x * x - square_root(c), 0, 9)

    assert lw.grad(lw.grad(fourth_root))(2.0) == pytest.approx(-3 / 16 * 2**-1.75)


def test_only_a_simple_root_has_a_slope():
    def root(c, kind):
        def f(x):
            jump = 0.1 * x + (1.0 if x > c else -1.0)
            return [x - c, jump, np.tan(x - c + np.pi / 2), x**3 - (c - 0.3), max(x - c, 0.0)][kind]

        return optimize.brentq(f, -0.2, 1, maxiter=500)

    gradient = lw.grad(root)
    assert gradient(0.3, np.int64(0)) == 1
    for kind in np.arange(1, 5):
        with pytest.raises(lw.UnsupportedError, match="a jump, a pole or a multiple root"):
            gradient(0.3, kind)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_an_unconverged_root_has_no_finite_slope(mode):
    def root(c, maxiter):
        return optimize.root_scalar(lambda x: x**3 - c, bracket=(0, 3), maxiter=maxiter).root

    slopes = lw.vmap(lw.jacobian(root, mode=mode))(np.array([8.0, 8.0]), np.array([2, 50]))
    np.testing.assert_allclose(slopes, [np.nan, 1 / 12])
