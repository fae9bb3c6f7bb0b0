"""Fits against SciPy's: many as plain Python, which is cheap, and some compiled."""

import runpy
import warnings
from pathlib import Path

import numpy as np
import pytest
import scipy
from scipy import optimize

import loopwise as lw
from loopwise.library.scipy.optimize.fitting import curves, general, minpack, nonnegative
from tests.oracle import assert_close, assert_refused, leaves, plain_loop

pytestmark = [pytest.mark.usefixtures("quick_code"), pytest.mark.filterwarnings("ignore")]
recent = pytest.mark.skipif(
    np.lib.NumpyVersion(scipy.__version__) < "1.16.0", reason="older defaults and messages differ"
)

NIST = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "nist_fits.py"))
NIST_DATA = Path(__file__).parents[4] / "shared" / "data" / "nist_strd"
TIMES = np.linspace(0, 4, 20)
NOISE = 0.01 * (1 + TIMES)
CORRELATED = 1e-4 * np.exp(-np.abs(TIMES - TIMES[:, None]))
BOX = [0, 0, -1], [5, 1.2, 1]
TIGHT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}
ASTRAY = (1.74, 0.38, 0.9)
"""For this decay, the first steps of MINPACK from (1, 1, 0) lead into a valley with no bottom."""
MIXTURE = np.array([1.0, 2.0, 3.0])


def decay(t, height, rate, floor):
    return height * np.exp(-rate * t) + floor


def decay_slopes(t, height, rate, floor):
    return np.stack([np.exp(-rate * t), -height * t * np.exp(-rate * t), np.ones_like(t)], axis=1)


def misfit(p, samples):
    return decay(TIMES, *p) - samples


def misfit_slopes(p, samples):
    return decay_slopes(TIMES, *p)


def cauchy(z):
    return np.array([np.log1p(z), 1 / (1 + z), -1 / (1 + z) ** 2])


rng = np.random.default_rng(0)
DECAYS = decay(TIMES, 2, np.array([[0.6], [1.0], [1.5], [2.0]]), 0.3) + rng.normal(0, 0.01, (4, 20))
GAPPY = np.where(rng.random(DECAYS.shape) < 0.2, np.nan, DECAYS)
SAMPLES = DECAYS[2]
DIRECTION = rng.normal(size=20)


def outcome(function, *args, **options):
    """The result or the exception, and the warnings that are not NumPy's."""
    with warnings.catch_warnings(record=True, action="always") as caught, np.errstate(all="ignore"):
        try:
            result = function(*args, **options)
        except Exception as error:
            result = error
    return result, [(warning.category, str(warning.message)) for warning in caught]


def assert_like_scipy(function, *args, rtol=1e-5, skipped=(), **options):
    actual, our_warnings = outcome(function, *args, **options)
    expected, their_warnings = outcome(getattr(optimize, function.__name__), *args, **options)
    assert our_warnings == their_warnings
    if isinstance(expected, Exception) or isinstance(actual, Exception):
        assert repr(actual) == repr(expected)
        return expected
    for name in skipped:
        del actual[name], expected[name]
    for got, wanted in zip(leaves(actual), leaves(expected), strict=True):
        assert_close(np.asarray(got), np.asarray(wanted), rtol)
    return expected


def assert_compiles_alike(fn, *args, rtol=1e-5):
    for got, wanted in zip(leaves(lw.vmap(fn)(*args)), plain_loop(fn, *args), strict=True):
        assert_close(got, wanted.astype(got.dtype) if wanted.dtype.kind == "U" else wanted, rtol)


def nist_problem(name):
    if not NIST_DATA.is_dir():
        pytest.skip("NIST's data is not here")
    starts, certified, y, *predictors = NIST["read_problem"](NIST_DATA / f"{name}.dat")
    model = NIST["MODELS"][name]
    return (lambda x, *b: model(b, *x), np.array(predictors), y), starts, certified


@recent
@pytest.mark.parametrize("method", ["lm", "trf"])
@pytest.mark.parametrize("name", NIST["MODELS"])
def test_nist_problems_end_as_in_scipy(name, method):
    problem, starts, _ = nist_problem(name)
    options = {"method": method, "maxfev": 600 if method == "lm" else 150}
    for start in starts[name in ("BoxBOD", "MGH17") :]:  # Their first Jacobians are singular.
        actual, _ = outcome(curves.curve_fit, *problem, start, **options)
        expected, _ = outcome(optimize.curve_fit, *problem, start, **options)
        if isinstance(expected, Exception):
            assert repr(actual) == repr(expected)
        else:
            np.testing.assert_allclose(actual[0], expected[0], rtol=1e-4)
            if name != "Lanczos1":  # Its residuals are rounding errors.
                np.testing.assert_allclose(np.diag(actual[1]), np.diag(expected[1]), rtol=2e-3)


@pytest.mark.parametrize("name", ["MGH10", "Thurber"])
def test_compiled_nist_problems_reach_the_certified_values(name):
    problem, starts, certified = nist_problem(name)
    fits = lw.vmap(lambda start: optimize.curve_fit(*problem, start, maxfev=5000)[0])(starts)
    np.testing.assert_allclose(fits, [certified, certified], rtol=2e-4)


@recent
@pytest.mark.parametrize("method", ["trf", "dogbox"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bounds": BOX},
        {"bounds": optimize.Bounds(0, [1.6, 5, 5]), "x_scale": "jac"},
        {"bounds": BOX, "jac": "3-point", "x_scale": [1, 0.1, 2]},
        {"jac": "cs", "tr_solver": "exact"},
        {"jac": misfit_slopes, "max_nfev": 3},
        {"diff_step": 1e-4, "ftol": None},
        {"loss": "huber", "f_scale": 0.5},
        {"loss": "soft_l1", "f_scale": 0.05, "bounds": BOX},
        {"loss": "cauchy"},
        {"loss": "arctan", "f_scale": 2},
        {"loss": cauchy},
    ],
)
def test_least_squares_takes_scipys_steps(method, options):
    options = {**options, "method": method, "kwargs": {"samples": SAMPLES}}
    noise = "grad", "optimality", "status", "message"
    noise += ("nfev", "njev") if "bounds" in options else ()  # The last steps are a rounding long.
    assert_like_scipy(general.least_squares, misfit, [1, 1, 0], skipped=noise, **options)


@recent
@pytest.mark.parametrize("method", ["trf", "dogbox", "lm"])
@pytest.mark.parametrize("stop", [{"max_nfev": 2}, {"ftol": 0.1}, {"xtol": 0.01}, {"gtol": 0.1}])
def test_every_field_of_an_early_stop(method, stop):
    options = {"method": method, "args": (SAMPLES,), **stop}
    assert_like_scipy(general.least_squares, misfit, [1, 1, 0], rtol=1e-2, **options)


def test_a_step_to_where_the_model_is_undefined_is_shortened():
    fit = general.least_squares(lambda p: np.log(p - 9) + 5, 15.0)
    assert fit.success and fit.x == pytest.approx(9 + np.exp(-5))


@recent
@pytest.mark.parametrize(
    "options",
    [
        {"method": "newton"},
        {"jac": "4-point"},
        {"loss": "l1"},
        {"loss": "huber", "method": "lm"},
        {"loss": lambda z: z},
        {"bounds": BOX, "method": "lm"},
        {"bounds": (0, 1, 2)},
        {"bounds": ([0, 0], 5)},
        {"bounds": (5, 5)},
        {"bounds": (2, 5)},
        {"x0": [[1, 1, 0]]},
        {"x0": [1j, 1, 0]},
        {"x0": [1, -1e4, 0]},
        {"x0": [1, -1e4, 0], "method": "lm"},
        {"max_nfev": 0},
        {"x_scale": 0},
        {"x_scale": [1, 1]},
        {"ftol": None, "xtol": None, "gtol": None},
        {"gtol": 1e-20, "method": "lm"},
        {"fun": lambda p, y: p[:2], "method": "lm"},
        {"jac": lambda p, y: np.ones((3, 20))},
        {"jac": lambda p, y: np.full((20, 3), np.nan)},
    ],
)
def test_least_squares_rejects(options):
    options = {"fun": misfit, "x0": [1, 1, 0], "args": (SAMPLES,), **options}
    assert isinstance(assert_like_scipy(general.least_squares, **options), ValueError)


@recent
@pytest.mark.parametrize(
    "options",
    [
        {"ftol": 0.1, "full_output": True},
        {"xtol": 0.01, "Dfun": misfit_slopes, "full_output": True},
        {"maxfev": 5, "diag": [1, 5, 2], "factor": 0.1},
        {"Dfun": lambda p, y: misfit_slopes(p, y).T, "col_deriv": True},
        {"epsfcn": 1e-6, "gtol": 1e-3},
        {"maxfev": 5},
        {"ftol": -1},
        {"func": lambda p, y: p[:2]},
    ],
)
def test_leastsq(options):
    options = {"func": misfit, "x0": [1, 1, 0], "args": SAMPLES, **options}
    assert_like_scipy(minpack.leastsq, rtol=1e-3, **options)


@recent
@pytest.mark.parametrize(
    "options",
    [
        {"sigma": NOISE, "absolute_sigma": True},
        {"sigma": 0.1},
        {"sigma": CORRELATED, "jac": decay_slopes},
        {"sigma": NOISE, "jac": decay_slopes, "bounds": BOX},
        {"bounds": ([0, -np.inf, -np.inf], [np.inf, 2.5, np.inf]), "loss": "soft_l1"},
        {"bounds": (-np.inf, np.inf)},
        {"ydata": GAPPY[0], "nan_policy": "omit", "sigma": CORRELATED},
        {"ydata": 1e-120 * SAMPLES, "p0": [1e-120, 1, 1e-120]},
        {"f": lambda x, a, b: a * x[0] + b * x[1], "xdata": (TIMES, NOISE**2)},
        {"f": lambda t, a, idle: a * t},
        {"f": lambda t, a, idle: a * t, "method": "trf"},
        {"xdata": TIMES[:3], "ydata": SAMPLES[:3]},
        {"ydata": GAPPY[0], "check_finite": False},
        # These fail.
        {"ydata": GAPPY[0]},
        {"ydata": GAPPY[0], "nan_policy": "raise"},
        {"nan_policy": "propagate"},
        {"xdata": [], "ydata": []},
        {"xdata": TIMES[:2], "ydata": SAMPLES[:2]},
        {"f": lambda t, *p: t},
        {"sigma": NOISE[:5]},
        {"sigma": -CORRELATED},
        {"maxfev": 6},
        {"maxfev": 2, "bounds": BOX},
        {"loss": "huber"},
        {"args": ()},
        {"bounds": BOX, "method": "lm"},
    ],
)
def test_curve_fit(options):
    assert_like_scipy(curves.curve_fit, **{"f": decay, "xdata": TIMES, "ydata": SAMPLES, **options})


def test_residuals_too_large_to_square():
    best, _ = curves.curve_fit(decay, TIMES, 1e200 * SAMPLES, [1e200, 1, 1e200], method="lm")
    np.testing.assert_allclose(best / [1e200, 1, 1e200], [2, 1.5, 0.3], rtol=0.05)


def test_two_decays_part_from_equal_starts():
    def both(t, a, b, c, d):
        return a * np.exp(-b * t) + c * np.exp(-d * t)

    t, draws = np.linspace(0, 10, 40), np.random.default_rng(0).uniform(0.8, 1.2, (20, 4))
    data = [both(t, *draw * [2, 2, 1, 0.3]) for draw in draws]
    assert sum(np.allclose(both(t, *curves.curve_fit(both, t, y)[0]), y) for y in data) >= 18


def test_a_second_start_counts_only_if_it_finds_a_better_minimum():
    t = np.linspace(0, 4, 32)

    def rate(samples):
        return optimize.curve_fit(decay, t, samples, [1.0, 1.0, 0.0])[0][1]

    astray, straight = decay(t, *ASTRAY), 3 - 0.3 * t
    with pytest.raises(RuntimeError, match="maxfev = 800"):
        curves.curve_fit(decay, t, astray, [1.0, 1.0, 0.0], maxfev=800)
    with pytest.raises(RuntimeError, match="maxfev = 800"):
        rate(straight)
    rates, ok = lw.vmap(rate, errors="mask")(np.array([astray, straight]))
    assert ok.tolist() == [True, False] and rates[0] == pytest.approx(ASTRAY[1])


def test_nnls():
    draw = np.random.default_rng(1)
    for m, n in draw.integers(1, 12, (40, 2)):
        assert_like_scipy(
            nonnegative.nnls, draw.normal(size=(m, n)), draw.normal(size=m), rtol=1e-9
        )
    spectrum = np.exp(-np.outer(TIMES, np.geomspace(0.1, 10, 30)))
    assert_like_scipy(nonnegative.nnls, spectrum, SAMPLES)


@recent
@pytest.mark.parametrize(
    ("a", "b", "maxiter"),
    [
        (np.eye(2), [1, np.nan], None),
        (np.ones(2), [1, 1], None),
        (np.eye(2), [1, 1, 1], None),
        (np.eye(2), [1, 1], 2),
    ],
)
def test_nnls_fails(a, b, maxiter):
    assert isinstance(assert_like_scipy(nonnegative.nnls, a, b, maxiter=maxiter), Exception)


def test_compiled_data_whose_length_differs_by_example():
    def fit(samples, n):
        options = {"sigma": NOISE[:n], "nan_policy": "omit"}
        return optimize.curve_fit(decay, TIMES[:n], samples[:n], [1, 1, 0], **options)

    assert_compiles_alike(fit, GAPPY, np.array([20, 12, 15, 18]))


@recent
def test_compiled_full_output():
    def fit(samples):
        return optimize.curve_fit(decay, TIMES, samples, ftol=0.1, full_output=True)

    assert_compiles_alike(fit, DECAYS, rtol=1e-3)


def test_compiled_result_of_a_search_that_is_cut_short():
    def fit(samples):
        options = {"method": "dogbox", "max_nfev": 3, "args": (samples,)}
        return optimize.least_squares(misfit, [1, 1, 0], misfit_slopes, BOX, **options)

    assert_compiles_alike(fit, DECAYS)


def test_compiled_warning_and_error():
    def fit(samples):
        return optimize.curve_fit(lambda t, a, idle: a * t, TIMES, samples)[1]

    with pytest.warns(optimize.OptimizeWarning, match="could not be estimated"):
        assert np.isinf(lw.vmap(fit)(DECAYS)).all()
    with pytest.raises(ValueError, match="infs or NaNs"):
        lw.vmap(fit)(GAPPY)


@pytest.mark.parametrize(
    ("name", "value"),
    [("tr_solver", "lsmr"), ("jac_sparsity", np.ones((20, 3))), ("verbose", 1), ("callback", len)],
)
def test_refused_options(name, value):
    def fit(samples):
        return optimize.least_squares(misfit, [1, 1, 0], args=(samples,), **{name: value}).x

    assert_refused(fit, DECAYS, match=name)


def parameters_and_errors(samples):
    known = samples > 0.4
    options = {"sigma": NOISE[known], "jac": decay_slopes, **TIGHT}
    best, covariance = optimize.curve_fit(decay, TIMES[known], samples[known], **options)
    return np.concatenate([best, 100 * np.sqrt(np.diag(covariance))])


def robust_with_a_moving_bound(samples):
    """The rate of the last two examples is on its bound."""
    bounds = [0, 0, -1], [5, 1 + 0.1 * samples[0], 1]
    options = {"loss": "soft_l1", "f_scale": 0.05 * samples[1], "args": (samples,), **TIGHT}
    fit = optimize.least_squares(misfit, [1, 1, 0], misfit_slopes, bounds, **options)
    return np.array([fit.x @ MIXTURE, fit.cost, fit.fun[3], fit.jac[3, 1], fit.grad[1]])


def unmixed(samples):
    shares, distance = optimize.nnls(np.exp(-np.outer(TIMES, samples[:5] ** 3 / 4)), samples)
    return np.append(shares, distance)


@pytest.mark.parametrize("fn", [parameters_and_errors, robust_with_a_moving_bound, unmixed])
def test_slopes_match_differences(fn):
    step = 1e-5 * DIRECTION
    differences = np.array([fn(y + step) - fn(y - step) for y in DECAYS]) / 2e-5
    slopes = lw.vmap(lambda y: lw.jvp(fn, (y,), (DIRECTION,))[1])(DECAYS)
    np.testing.assert_allclose(slopes, differences, rtol=1e-3, atol=3e-4)


def test_second_derivative_in_a_closed_over_value():
    def rate(unit):
        return optimize.curve_fit(lambda t, k: 2 * np.exp(-k * t * unit), TIMES, SAMPLES)[0][0]

    assert lw.grad(lw.grad(rate))(1.0) == pytest.approx(2 * rate(1.0), rel=1e-3)


def test_a_fit_that_is_not_a_strict_minimum_has_no_finite_slope():
    def height(samples, calls, gtol, floor):
        def misfit(p):
            return decay(TIMES, p[0] * p[2] ** (1 - floor), p[1], floor * p[2]) - samples

        return optimize.least_squares(misfit, [1, 1, 1], max_nfev=calls, gtol=gtol).x[0]

    sound, cut_short, loose, redundant = lw.vmap(lw.grad(height))(
        DECAYS, np.array([99, 2, 99, 99]), np.array([1e-8, 1e-8, 1, 1e-8]), np.array([1.0, 1, 1, 0])
    )
    assert np.isfinite(sound).all() and np.isnan([cut_short, loose, redundant]).all()


def test_optimality_has_no_slope():
    def optimality(samples):
        return optimize.least_squares(misfit, [1, 1, 0], args=(samples,)).optimality

    assert_refused(lw.grad(optimality), DECAYS, match="optimality")
