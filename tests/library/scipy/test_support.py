"""What the front end does for SciPy's parts: results, adapters, and the originals on constants."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, interpolate, optimize, signal, stats

import loopwise as lw
from loopwise.library.intrinsics import positional_count
from tests.oracle import assert_refused, assert_same, assert_same_error

pytestmark = pytest.mark.usefixtures("quick_code", "lanes_only")

GRID = np.linspace(0, 6, 9)
TOLERANCE = 1e-6


def test_a_result_has_the_attributes_of_its_entries():
    def solve(c):
        found = optimize.root_scalar(lambda x: x - c, bracket=(0, 3))
        found.twice = 2 * found.root
        return found["twice"], hasattr(found, "root"), hasattr(found, "x")

    assert_same(solve, [1.0, 2.0], rtol=1e-12)
    assert_same_error(lambda c: optimize.root_scalar(np.sin, bracket=(-c, 1)).x, [1.0])


def test_a_result_with_further_attributes_is_still_a_tuple():
    rows = np.sin(np.outer([1, 2], GRID))
    assert_same(lambda y: stats.linregress(GRID, y), rows, rtol=1e-12)
    errors = lw.vmap(lambda y: stats.linregress(GRID, y))(rows).intercept_stderr
    assert errors == pytest.approx([stats.linregress(GRID, y).intercept_stderr for y in rows])


def test_a_message_may_quote_a_shared_float():
    assert_same(lambda x: f"using xtol = {TOLERANCE}" if x > 0 else "failed", [1.0, -1.0])
    assert_refused(lambda x: f"using xtol = {x}", [1.0], match="float")


def test_on_constants_the_original_has_the_options_that_the_library_lacks():
    b, a = signal.butter(2, 0.3)
    assert_same(lambda x: x * signal.filtfilt(b, a, GRID, method="gust"), [1.0, 2.0])
    assert_refused(lambda x: signal.filtfilt(b, a, x * GRID, method="gust"), [1.0], match="method")


def test_so_have_the_methods_of_a_captured_object():
    spline, gamma = interpolate.CubicSpline(GRID, np.cos(GRID)), stats.gamma(2.0)
    assert_same(lambda x: (x * spline.roots(), spline(x), gamma.stats("k")), [1.0], rtol=1e-12)


def test_the_parameters_of_a_model_are_counted_as_inspect_does():
    def decay(t, a, b, c=0):
        return a * np.exp(-b * t) + c

    outside = functools.partial(decay, c=0.3)

    def counts(x):
        inside = decay, lambda t, *p: t, functools.partial(decay, x, b=x)
        return [positional_count(f) for f in (outside, *inside)]

    assert_same(counts, [1.0])


def test_an_error_of_linalg_takes_a_message_from_the_data():
    def check(a):
        if a[0] > 9:
            raise np.linalg.LinAlgError(f"at {np.argmax(a)}")
        return a

    assert_same_error(check, [[1.0, 2], [10, 11]])


def test_an_empty_array_in_place_of_a_number_fails_only_its_example():
    assert assert_refused(lambda x: x if x else np.zeros(0), [1.0, 0], match="stacked").example == 1


def test_a_trajectory_joins_with_what_stands_in_for_a_failure():
    def solve(k):
        return integrate.solve_ivp(lambda t, y: k * y * y, (0, 6), [1.0], t_eval=GRID)

    def guarded(k):
        if not (run := solve(k)).success:
            return np.full(9, np.nan), {"t": GRID}
        return run.y[0], {"t": run.t}

    def in_a_branch(k):
        return solve(k).y if k < 0.2 else np.zeros((1, 9))

    assert_same(guarded, [0.1, 1.0], rtol=1e-12)
    assert_same(in_a_branch, [0.1, 1.0], rtol=1e-12)


def test_a_method_that_was_looked_up_outside():
    cdf, density = stats.norm.cdf, stats.gamma(2.0).pdf
    assert_same(lambda x: (cdf(x), density(x)), [0.5, 2.0], rtol=1e-13)
    assert lw.grad(stats.norm(1, 2).logpdf)(0.0) == 0.25


def test_the_residuals_of_a_trajectory_have_its_full_length():
    times = np.linspace(0, 2, 50)

    def residuals(k):
        return integrate.solve_ivp(lambda t, y: -k * y, (0, 2), [1], t_eval=times).y[0] - times

    assert_same(residuals, [0.5, 1.0], rtol=1e-12)


def test_methods_take_a_column_as_an_array():
    column, spline = pd.Series(GRID + 1, index=GRID[::-1]), interpolate.CubicSpline(GRID, GRID**2)

    def uses(x):
        fitted = stats.lognorm.fit(column * x, floc=0)[2]
        return fitted, stats.norm(x).logpdf(column).sum(), spline(column)[0]

    assert_same(uses, [1.0, 2.0], rtol=1e-12)
