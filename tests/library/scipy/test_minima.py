"""The minimizers against SciPy's: as plain Python for breadth, and then compiled."""

import math

import numpy as np
import pytest
from scipy import optimize

import loopwise as lw
from loopwise.library.scipy.optimize.minima.multivariate import fmin, minimize
from loopwise.library.scipy.optimize.minima.scalar import fminbound, minimize_scalar
from tests.library.scipy import mgh_problems as mgh
from tests.oracle import assert_refused

pytestmark = [
    pytest.mark.usefixtures("quick_code"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]

SHIFTS = np.array([0.6, 1.3])
CURVES = {
    "smooth": lambda x: (x - 1.3) ** 2 + np.cos(x),
    "kink": lambda x: abs(x - 40),
    "far and flat": lambda x: (x + 700) ** 4,
    "many minima": lambda x: np.sin(5 * x) + x * x / 50,
    "narrow well": lambda x: -np.exp(-((x - 6) ** 2)),
    "undefined on one side": lambda x: x - np.log(x),
    "no minimum": np.exp,
    "line": lambda x: x,
    "constant": lambda x: 1.0,
    "nan": lambda x: np.nan,
}
CHAOTIC = {mgh.powell_badly_scaled, mgh.brown_badly_scaled}
"""On these, differences are so noisy that rounding decides how a line search ends."""


def valley(p, a=1.0):
    return 1 + (a - p[0]) ** 2 + 10 * (p[1] - p[0] ** 2) ** 2


def valley_slopes(p, a=1.0):
    return np.array([2 * (p[0] - a) - 40 * p[0] * (p[1] - p[0] ** 2), 20 * (p[1] - p[0] ** 2)])


def outcome(function, *args, **options):
    try:
        return dict(function(*args, **options))
    except (ValueError, RuntimeError) as error:
        return type(error), str(error)


def assert_alike(fun, x0, keys=("status", "nit"), atol=1e-5, **options):
    ours, theirs = minimize(fun, x0, **options), optimize.minimize(fun, x0, **options)
    assert ours.keys() == theirs.keys()
    assert [ours[key] for key in keys] == [theirs[key] for key in keys]
    np.testing.assert_allclose(ours.x, theirs.x, atol, atol)
    return ours, theirs


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "Golden"},
        {"bracket": (5, 4.9), "tol": 1e-3},
        {"bracket": (50, 2, -900)},
        {"options": {"maxiter": 3}},
        {"bounds": (-1, 9)},
        {"bounds": (-1, 9), "options": {"maxiter": 3}},
        {"bounds": (0, np.inf)},
        {"bounds": (0, 1), "method": "brent"},
    ],
    ids=str,
)
def test_one_variable_takes_scipys_steps(curve, options):
    np.testing.assert_equal(
        outcome(minimize_scalar, CURVES[curve], **options),
        outcome(optimize.minimize_scalar, CURVES[curve], **options),
    )


@pytest.mark.parametrize("problem", mgh.PROBLEMS, ids=lambda problem: problem.__name__)
@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "L-BFGS-B box", "Nelder-Mead box"])
def test_standard_problems(problem, method):
    x0 = np.array(mgh.PROBLEMS[problem], float)
    bounds = np.stack([x0 - 0.8, x0 + 1.5], axis=1) if "box" in method else None
    ours, theirs = (
        solve(lambda x: np.sum(problem(x) ** 2), x0, method=method.split()[0], bounds=bounds)
        for solve in (minimize, optimize.minimize)
    )
    np.testing.assert_allclose(ours.x, theirs.x, 1e-3, 1e-3)
    if problem not in CHAOTIC:
        assert ours.status == theirs.status


@pytest.mark.parametrize("seed", range(12))
def test_the_same_of_many_minima_is_reached(seed):
    rng = np.random.default_rng(seed)
    n = 1 + seed % 5
    matrix, x0 = rng.normal(size=(n, n)), 2 * rng.normal(size=n)
    bounds = [(None if rng.random() < 0.3 else x - 1, x + 2 * rng.random()) for x in x0]

    def ripples(x):
        value = np.sum((matrix @ x) ** 2) / 4 + np.sum(np.sin(3 * x))
        return value, matrix.T @ matrix @ x / 2 + 3 * np.cos(3 * x)

    for options in {}, {"method": "L-BFGS-B"}, {"bounds": bounds}:
        assert_alike(ripples, x0, ("status", "nit", "nfev", "njev"), jac=True, **options)


@pytest.mark.parametrize("outside", [np.inf, np.nan])
@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "Nelder-Mead"])
def test_a_step_out_of_the_domain(method, outside):
    def cost(x):
        return np.sum(9 * x - np.log(x)) if np.all(x > 0) else outside

    assert_alike(cost, [0.4, 2.0], method=method)


@pytest.mark.parametrize(
    "options",
    [
        {"jac": "2-point", "tol": 1e-3},
        {"jac": "3-point", "options": {"norm": 2, "c2": 0.3, "hess_inv0": np.eye(2) / 9}},
        {"options": {"maxiter": 3, "eps": 1e-6}},
        {"options": {"xrtol": 0.05}},
        {"bounds": [(0, 0.5), (0.3, None)], "jac": "3-point"},
        {"bounds": optimize.Bounds(-1, 2), "options": {"maxcor": 2}},
        {"bounds": [(0.5, 0.5), (-3, 3)]},
        {"method": "L-BFGS-B", "options": {"maxfun": 10}},
        {"method": "L-BFGS-B", "options": {"maxiter": 2}},
        {"method": "L-BFGS-B", "options": {"maxls": 1}},
        {"method": "L-BFGS-B", "jac": lambda p: -valley_slopes(p)},
        {"method": "Nelder-Mead", "tol": 1e-7, "options": {"adaptive": True}},
        {"method": "Nelder-Mead", "options": {"maxfev": 21}},
        {"method": "Nelder-Mead", "options": {"maxiter": 9}},
        {"method": "Nelder-Mead", "options": {"initial_simplex": [[3, 0], [0, 2], [-1, -1]]}},
    ],
    ids=lambda options: " ".join([*options, *options.get("options", ())]),
)
def test_options(options):
    assert_alike(valley, [0.1, 0.4], **options)


def test_the_inverse_hessians():
    ours, theirs = assert_alike(valley, [0, 0], jac=valley_slopes)
    np.testing.assert_allclose(ours.hess_inv, theirs.hess_inv, 1e-6)
    ours, theirs = assert_alike(valley, [-1, 0], jac=valley_slopes, method="L-BFGS-B")
    np.testing.assert_allclose(ours.hess_inv.todense(), theirs.hess_inv.todense(), 1e-6)


@pytest.mark.parametrize(
    "options",
    [{"bounds": [(1, 0)] * 2}, {"bounds": [(0, 1)] * 3}, {"method": "x"}, {"x0": [[0, 0]]}],
    ids=str,
)
def test_bad_arguments(options):
    with pytest.raises(ValueError):
        optimize.minimize(valley, **{"x0": [0, 0], **options})
    with pytest.raises(ValueError):
        minimize(valley, **{"x0": [0, 0], **options})


def test_what_is_printed(capsys):
    optimize.fmin(valley, [0, 0])
    optimize.minimize(valley, [0, 0], options={"disp": True})
    optimize.minimize_scalar(np.cos, options={"disp": True})
    optimize.fminbound(np.cos, 0, 5, disp=2)
    expected = capsys.readouterr().out
    fmin(valley, [0, 0])
    minimize(valley, [0, 0], options={"disp": True})
    minimize_scalar(np.cos, options={"disp": True})
    fminbound(np.cos, 0, 5, disp=2)
    assert capsys.readouterr().out == expected


def test_what_is_warned_of():
    with pytest.warns(optimize.OptimizeWarning, match="Unknown solver options: xtol"):
        minimize(valley, [0, 0], options={"xtol": 1})
    with pytest.warns(RuntimeWarning, match="Method BFGS cannot handle bounds"):
        minimize(valley, [0, 0], method="BFGS", bounds=[(0, 1)] * 2)
    with pytest.warns(optimize.OptimizeWarning, match="increase maxfun"):
        fminbound(np.cos, 0, 5, maxfun=2)


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({"method": "SLSQP"}, "SLSQP"),
        ({"constraints": {"type": "eq", "fun": np.sum}}, "constraints"),
        ({"callback": print}, "callback"),
        ({"jac": "cs"}, "jac"),
        ({"options": {"return_all": True}}, "return_all"),
        ({"x0": np.zeros(2, np.float32)}, "float32"),
    ],
)
def test_refusals(options, match):
    options = {"x0": [0, 0], **options}
    assert_refused(lambda a: optimize.minimize(valley, args=a, **options).x, SHIFTS, match=match)


def test_a_whole_result_is_stacked():
    limits = optimize.Bounds([0, 0], [1, np.inf])

    def solve(a):
        return optimize.minimize(valley, [0, 0], a, jac=valley_slopes, bounds=limits)

    found = lw.vmap(solve)(SHIFTS)
    for k, expected in enumerate(map(solve, SHIFTS)):
        assert (found.success[k], found.nit[k]) == (expected.success, expected.nit)
        np.testing.assert_allclose(found.x[k], expected.x)
        np.testing.assert_allclose(found.hess_inv.todense()[k], expected.hess_inv.todense(), 1e-5)


@pytest.mark.parametrize(
    ("method", "mode"), [("L-BFGS-B", "reverse"), ("Nelder-Mead", "forward")], ids=str
)
def test_a_variable_on_a_bound_follows_it(method, mode):
    def solve(p):
        bounds = [(None, p[1]), (-1, 9)]
        found = optimize.minimize(valley, [0.3, 0.3], p[0], method, bounds=bounds)
        return np.append(found.x, found.fun)

    free, held = lw.vmap(lw.jacobian(solve, mode=mode))(np.array([[0.7, 2], [1.5, 0.8]]))
    np.testing.assert_allclose(free, [[1, 0], [1.4, 0], [0, 0]], atol=1e-6)
    np.testing.assert_allclose(held, [[0, 1], [0, 1.6], [1.4, -1.4]], atol=1e-6)


def test_a_bound_that_is_only_approached_is_followed():
    def solve(p):
        found = optimize.minimize_scalar(lambda x: math.exp(x) - p[0] * x, bounds=(p[1], 4))
        return np.array([found.x, found.fun])

    free, held = lw.vmap(lw.jacobian(solve))(np.array([[3.0, 0], [2, 1]]))
    np.testing.assert_allclose(free, [[1 / 3, 0], [-math.log(3), 0]], atol=1e-7)
    np.testing.assert_allclose(held, [[0, 1], [-1, math.e - 2]], atol=1e-7)


def test_second_derivatives():
    def least(a):
        return optimize.minimize(lambda x: np.exp(x[0]) - a * x[0], 0).fun

    np.testing.assert_allclose(lw.vmap(lw.grad(lw.grad(least)))(SHIFTS), -1 / SHIFTS, 1e-7)


def test_solvers_nest():
    def best_target(a):
        def miss(target):
            return (optimize.fminbound(lambda x: np.exp(x) - target * x, -3, 3, xtol=1e-9) - a) ** 2

        return optimize.fminbound(miss, 1, 5)

    values, slopes = lw.vmap(lw.value_and_grad(best_target))(SHIFTS)
    np.testing.assert_allclose([values, slopes], [np.exp(SHIFTS)] * 2, 1e-5)


IRREGULAR = {
    "kink": lambda a: optimize.minimize_scalar(lambda x: abs(x - a) + x * x / 10).x,
    "tiny kink": lambda a: optimize.brent(lambda x: abs(1e9 * x - a) + 1e17 * x * x, (), (0, 1e-9)),
    "kink near a bound": lambda a: optimize.fminbound(lambda x: abs(x - a), a - 1e-3, 2),
    "line of minima": lambda a: optimize.fmin(lambda x: (x.sum() - a) ** 2, [0, 1], disp=0)[0],
    "stopped early": lambda a: optimize.fmin(valley, [a, 1], maxiter=4, disp=0)[0],
}


@pytest.mark.parametrize("case", IRREGULAR)
def test_an_irregular_minimum_has_no_finite_slope(case):
    assert np.isnan(lw.vmap(lw.grad(IRREGULAR[case]), backend="numpy")(SHIFTS)).all()


def test_the_slope_of_a_minimum_against_a_penalty_is_refused():
    def solve(a):
        return optimize.fminbound(lambda x: x * x if x > a else 1e9 - x, 0, 2)

    assert_refused(lw.grad(solve), SHIFTS, match="jump")


def test_the_slope_of_a_by_product_is_refused():
    def corner(a):
        return optimize.minimize(valley, [0, 0], a, "Nelder-Mead").final_simplex[0][1, 0]

    assert_refused(lw.grad(corner), SHIFTS, match="final_simplex")
