"""`fsolve` and `root` against SciPy's: as plain Python for breadth, and then compiled."""

import numpy as np
import pytest
from scipy import optimize

import loopwise as lw
from loopwise.library.scipy.optimize.systems import fsolve, root
from tests.library.scipy import mgh_problems as mgh
from tests.oracle import assert_refused

pytestmark = [
    pytest.mark.usefixtures("quick_code"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]

RADII = np.array([1.5, 3.0])


def crossing(x, radius=2.0):
    return [x[0] ** 2 + x[1] ** 2 - radius**2, x[1] - x[0] ** 3]


def crossing_slopes(x, radius=2.0):
    return np.array([[2 * x[0], 2 * x[1]], [-3 * x[0] ** 2, 1]])


@pytest.mark.parametrize("problem", mgh.SYSTEMS, ids=lambda problem: problem.__name__)
@pytest.mark.parametrize("distance", [1, 10])
def test_standard_problems(problem, distance):
    x0 = distance * np.array(mgh.SYSTEMS[problem], float)
    ours, theirs = root(problem, x0), optimize.root(problem, x0)
    np.testing.assert_allclose(ours.x, theirs.x, 1e-4, 1e-7)
    if problem is not mgh.powell_singular:  # Rounding decides how that one stalls.
        assert (ours.status, ours.message) == (theirs.status, theirs.message)
        assert abs(ours.nfev - theirs.nfev) <= 2 + theirs.nfev / 10


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fprime": crossing_slopes},
        {"fprime": lambda x: crossing_slopes(x).T, "col_deriv": True},
        {"maxfev": 6},
        {"xtol": 1e-2, "epsfcn": 1e-6},
        {"factor": 0.1, "diag": [1, 30]},
    ],
    ids=" ".join,
)
def test_full_output(options):
    ours, theirs = (
        solve(crossing, [3, -1], full_output=True, **options) for solve in (fsolve, optimize.fsolve)
    )
    np.testing.assert_allclose(ours[0], theirs[0], 1e-7)
    assert ours[2:] == theirs[2:] and ours[1].keys() == theirs[1].keys()
    for key in "fjac", "r", "qtf", "fvec":
        np.testing.assert_allclose(ours[1][key], theirs[1][key], 1e-5, 1e-7)


@pytest.mark.parametrize("options", [{"x0": [1, 1, 1]}, {"xtol": -1}, {"fprime": crossing}])
def test_bad_arguments(options):
    for solve in fsolve, optimize.fsolve:
        with pytest.raises(TypeError):
            solve(crossing, **{"x0": [1, 1], **options})


def test_a_failure_is_warned_of():
    with pytest.warns(RuntimeWarning, match="not making good progress"):
        lw.vmap(lambda c: optimize.fsolve(lambda x: x * x - c, 1))([2.0, -1])


@pytest.mark.parametrize("method", ["hybr", "lm"])
def test_root_with_the_jacobian_in_the_same_function(method):
    def both(x, radius):
        return crossing(x, radius), crossing_slopes(x)

    def solve(radius):
        found = optimize.root(both, [1, 1], radius, method, jac=True, tol=1e-10)
        return found.x, found.fun, found.success

    for got, expected in zip(lw.vmap(solve)(RADII), zip(*map(solve, RADII))):
        np.testing.assert_allclose(got, expected, atol=1e-9)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_slopes(mode):
    def solve(radius):
        return optimize.fsolve(lambda x: crossing(x, radius), [1, 1])

    expected = [np.linalg.solve(crossing_slopes(solve(r)), [2 * r, 0]) for r in RADII]
    np.testing.assert_allclose(lw.vmap(lw.jacobian(solve, mode=mode))(RADII), expected, 1e-7)


def test_a_failure_has_no_finite_slope_unless_it_is_discarded():
    def solve(c):
        found = optimize.root(lambda x: x * x - c, 1)
        return np.array([found.x[0], found.fun[0], found.x[0] if found.success else 3 * c])

    slopes = lw.vmap(lw.jacobian(solve, mode="reverse"))(np.array([4.0, -1]))
    np.testing.assert_allclose(slopes, [[0.25, 0, 0.25], [np.nan, np.nan, 3]])


def test_refusals():
    assert_refused(lambda r: optimize.fsolve(crossing, [1, 1], r, band=(0, 0)), RADII, match="band")
    assert_refused(lambda r: optimize.root(crossing, [1, 1], r, "krylov").x, RADII, match="krylov")
