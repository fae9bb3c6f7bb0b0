"""Loops whose path does not have the slope of their result, and `as_root`."""

import math

import numpy as np
import pytest

import loopwise as lw


def modes(fn, **options):
    """Each gives the slopes of `fn` at a batch of numbers."""
    return [
        lw.vmap(lw.jacobian(fn, mode="forward"), **options),
        lw.vmap(lw.jacobian(fn, mode="reverse"), **options),
        lw.grad(lambda xs: np.sum(lw.vmap(fn)(xs)), **options),
        lw.vmap(lw.grad(fn, checkpoints=3), **options),
    ]


def differences(fn, xs, step=1e-5):
    return [(fn(x + step) - fn(x - step)) / (2 * step) for x in xs]


def halving(a):
    low, high = 0.0, 4.0
    while high - low > 1e-13:
        middle = (low + high) / 2
        if middle * middle < a:
            low = middle
        else:
            high = middle
    return low


def halving_own_bracket(a):
    low, high = 0.0, a
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if middle * middle < a else (low, middle)
    return high


def halving_only_the_bracket(high):
    low = 0.0
    for _ in range(50):
        middle = (low + high) / 2
        if middle * middle < 1.5:
            low = middle
        else:
            high = middle
    return low


def halving_by_signs(a):
    low, high, at_low = 0.0, 8.0, -a
    for _ in range(100):
        middle = (low + high) / 2
        value = middle * middle - a
        if abs(value) < 1e-12:
            return middle
        if np.sign(value) == np.sign(at_low):
            low, at_low = middle, value
        else:
            high = middle
    return middle


def halving_three_ways(a):
    low, high = 0.0, 4.0
    for _ in range(50):
        middle = (low + high) / 2
        if middle * middle < a:
            low = middle
        elif middle * middle > a:
            high = middle
        else:
            break
    return middle


def halving_arrays(a):
    targets, low, high = a * np.array([1.0, 100.0]), np.zeros(2), np.full(2, 4.0)
    for _ in range(50):
        middle = (low + high) / 2
        below = middle**2 < targets
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return low.sum()


def golden_section(a):
    ratio, low, high = (math.sqrt(5) - 1) / 2, 0.0, 5.0
    while high - low > 1e-9:
        left, right = high - ratio * (high - low), low + ratio * (high - low)
        if (left - a) ** 2 < (right - a) ** 2:
            high = right
        else:
            low = left
    return (low + high) / 2


def digit_by_digit(a):
    x, step = 0.0, 1.0
    for _ in range(14):
        while (x + step) ** 2 <= a:
            x += step
        step /= 10
    return x


def refined_grid(a):
    centre, width = 2.0, 4.0
    for _ in range(14):
        grid = centre + width * np.linspace(-1, 1, 21)
        centre, width = grid[np.argmin(np.abs(grid - a))], width / 10
    return centre


def landing_time(height):
    t, speed, step = 0.0, 0.0, 0.25
    while step > 1e-12:
        following = height - speed * step - step * step / 2
        if following < 0:
            step /= 2
        else:
            t, height, speed = t + step, following, speed + step
    return t


def steps_by_sign(a):
    x, step = 2.0, 1.0
    for _ in range(50):
        x, step = x - step * np.sign(x * x - a - 0.1), step / 2
    return x


def halving_twice(a):
    return halving(a) * halving(a + 1)


def halving_integers(a):
    low, high = 0, 4 * 10**12
    while high - low > 1:
        middle = (low + high) // 2
        if (middle * 1e-12) ** 2 < a:
            low = middle
        else:
            high = middle
    return low * 1e-12


def bit_by_bit(a):
    found = 0
    for bit in range(40, -1, -1):
        trial = found | 1 << bit
        if (trial / 2**38) ** 2 <= a:
            found = trial
    return found / 2**38


def halve(low, high, target):
    middle = (low + high) / 2
    return (middle, high) if middle * middle < target else (low, middle)


def comparing_in_a_map(a):
    targets, low, high = a * np.array([1.0, 2.0]), np.zeros(2), np.full(2, 4.0)
    for _ in range(50):
        middle = (low + high) / 2
        below = lw.vmap(lambda x, target: x * x < target)(middle, targets)
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return low.sum()


def halving_brackets_in_a_map(a):
    low, high = np.zeros(2), np.full(2, a)
    for _ in range(50):
        low, high = lw.vmap(halve, (0, 0, None))(low, high, 1.5)
    return low.sum()


def halving_the_unfinished(a):
    targets, low, high = a * np.array([1.0, 2.0]), np.zeros(2), np.array([5.0, 17.0])
    while np.any(high - low > 1e-12):
        (k,) = np.nonzero(high - low > 1e-12)
        middle = (low[k] + high[k]) / 2
        below = middle**2 < targets[k]
        low[k], high[k] = np.where(below, middle, low[k]), np.where(below, high[k], middle)
    return low.sum()


def halving_by_recursion(a, low=0.0, high=4.0, depth=30):
    return halving_by_recursion(a, *halve(low, high, a), depth - 1) if depth else low


def halving_with_a_history(a):
    brackets = [(0.0, a)]
    for _ in range(30):
        brackets.append(halve(*brackets[-1], 1.5))
    return brackets[-1][0]


SEARCHES = [
    halving_integers,
    bit_by_bit,
    comparing_in_a_map,
    halving_brackets_in_a_map,
    halving_the_unfinished,
    halving_by_recursion,
    halving_with_a_history,
    halving,
    halving_own_bracket,
    halving_only_the_bracket,
    halving_by_signs,
    halving_three_ways,
    halving_arrays,
    golden_section,
    digit_by_digit,
    refined_grid,
    landing_time,
    steps_by_sign,
    halving_twice,
]


@pytest.mark.parametrize("fn", SEARCHES)
def test_a_search_is_refused(fn):
    for mode in [*modes(fn)[:3], lw.vmap(lw.grad(lw.grad(fn)))]:
        for x in (2.3, 4.0):
            with pytest.raises(lw.UnsupportedError, match="as_root") as raised:
                mode(np.array([x]))
            assert raised.value.example == 0
            assert raised.value.location.file == __file__


def is_below(x, target):
    for _ in range(3):
        x = x + np.sin(x) / 8
    return x < target


def halve_by_a_loop(low, high, target):
    middle = (low + high) / 2
    return (middle, high) if is_below(middle, target) else (low, middle)


def searching_by_a_shared_test(a):
    low, high = np.float64(0), np.float64(4)
    if is_below(high, a) or not is_below(low, a):
        return 0.0
    for _ in range(50):
        low, high = halve_by_a_loop(low, high, a)
    return low


def searching_by_a_shared_step(a):
    low, high = np.float64(0), np.float64(4)
    for _ in range(25):
        low, high = halve_by_a_loop(*halve_by_a_loop(low, high, a), a)
    return low


def is_root(x, a):
    for _ in range(2):
        x = x * x
    return abs(x - a) < 1e-13


def solving_by_a_shared_test(a):
    x = np.float64(1)
    while not is_root(x, a):
        x -= (x**4 - a) / (4 * x**3)
    return x * is_root(x, a)


@pytest.mark.usefixtures("shared_calls")
@pytest.mark.parametrize("fn", [searching_by_a_shared_test, searching_by_a_shared_step])
def test_a_search_through_a_shared_function_is_refused(fn):
    for mode in modes(fn)[:3]:
        with pytest.raises(lw.UnsupportedError, match="as_root"):
            mode(np.array([2.3]))


@pytest.mark.usefixtures("shared_calls")
def test_a_solver_whose_test_is_a_shared_function():
    for mode in modes(solving_by_a_shared_test)[:3]:
        np.testing.assert_allclose(mode(np.array([1.0, 16.0])), [1 / 4, 1 / 32])


def test_a_coarse_search_and_a_lookup_are_left_alone():
    knots = np.linspace(0, 4, 2**20 + 1)

    def fn(a):
        low, high = 0, 400
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if (middle * 0.01) ** 2 < a else (low, middle)
        first, last = 0, len(knots) - 1
        while last - first > 1:
            middle = (first + last) // 2
            first, last = (middle, last) if knots[middle] <= a else (first, middle)
        return (
            low * 0.01 * a + (knots[first] + knots[last]) * (a - knots[first]) + knots[first] ** 2
        )

    xs = np.array([0.3, 2.3])
    for mode in modes(fn)[:2]:
        np.testing.assert_allclose(mode(xs), differences(fn, xs), rtol=1e-5)


def test_an_unrolled_sort_of_near_equals_is_no_search():
    def fn(a):
        return sorted([5 * a, *[a * (1 + 1e-9 * (3 * k % 11)) for k in range(11)]])[0]

    np.testing.assert_allclose(lw.grad(fn)(1.0), 1)


def test_the_gradient_of_a_mapped_solver_does_not_run_it_first():
    slopes = lw.grad(lambda xs: np.sum(lw.vmap(contraction)(xs)))
    assert lw.explain(slopes, np.ones(3)).ir.count("pfor") == 1


def test_a_search_is_refused_only_where_it_runs_and_matters():
    def fn(a):
        if a > 3:
            return halving(a)
        return a * lw.stop_gradient(halving(a)) + (halving(a) > 1)

    assert lw.grad(fn)(2.0) == halving(2.0)
    with pytest.raises(lw.UnsupportedError) as raised:
        lw.vmap(lw.grad(fn))(np.array([1.0, 2.0, 3.5]))
    assert raised.value.example == 2


def newton(a):
    x = a
    while abs(x * x - a) > 1e-14 * a:
        x = (x + a / x) / 2
    return x


def newton_with_a_break(a, tolerance=1e-12):
    x = 1.0
    for _ in range(50):
        residual = x**3 - a
        if abs(residual) < tolerance:
            return x
        x -= residual / (3 * x * x)
    raise RuntimeError("no root")


def newton_until_close(a):
    x = 1.0
    while not math.isclose(x * x, a, rel_tol=1e-13):
        x = (x + a / x) / 2
    return x


def newton_on_a_vector(a):
    targets, x = np.array([a, 4 * a]), np.array([1.0, 2.0])
    while np.linalg.norm(x * x - targets) > 1e-13:
        x = (x + targets / x) / 2
    return x.sum()


def contraction(a):
    x, change = 1.0, math.inf
    while change > 1e-14:
        following = 0.8 * x + 0.2 * a / x
        x, change = following, abs(following - x)
    return x


def series(a):
    total, term, k = 0.0, 1.0, 0
    while abs(term) > 1e-17:
        total, k = total + term, k + 1
        term *= (a - 1) / k
    return total


SOLVERS = [
    (newton, 1 / 2, -1 / 4),
    (newton_with_a_break, 1 / 3, -2 / 9),
    (newton_until_close, 1 / 2, -1 / 4),
    (newton_on_a_vector, 3 / 2, -3 / 4),
    (contraction, 1 / 2, -1 / 4),
    (series, 1, 1),
]


@pytest.mark.parametrize(("fn", "slope", "curvature"), SOLVERS)
def test_a_solver_that_starts_at_its_answer(fn, slope, curvature):
    xs = np.array([1.0, 1 + 1e-13, 1 - 1e-9])
    for mode in modes(fn):
        np.testing.assert_allclose(mode(xs), slope, rtol=1e-7)
    for inner in ("forward", "reverse"):
        second = lw.vmap(lw.jacobian(lw.jacobian(fn, mode=inner), mode="reverse"))
        np.testing.assert_allclose(second(xs), curvature, rtol=1e-6)
    assert lw.value_and_grad(fn)(1.0)[0] == fn(1.0)


@pytest.mark.parametrize("options", [{"backend": "numpy"}, {"strategy": "batch"}])
def test_solvers_and_searches_beyond_lanes(options):
    xs = np.array([4.0, 1.0])
    for mode in modes(newton, **options):
        np.testing.assert_allclose(mode(xs), [0.25, 0.5])
    with pytest.raises(lw.UnsupportedError, match="as_root"):
        lw.vmap(lw.grad(halving), **options)(xs)


def test_further_trips_print_nothing(capsys):
    def fn(a):
        x = a
        while abs(x * x - a) > 1e-14:
            print("trip")
            x = (x + a / x) / 2
        return x

    assert lw.grad(fn)(1.0) == 0.5
    assert not capsys.readouterr().out


def returns_before_its_loop(a):
    x = 1.0
    if abs(x * x - a) < 1e-13:
        return x
    while abs(x * x - a) > 1e-13:
        x = (x + a / x) / 2
    return x


def secant_from_its_answer(a):
    x, y = 1.5, 1.0
    while abs(y * y - a) > 1e-13:
        x, y = y, y - (y * y - a) * (y - x) / (y * y - x * x)
    return y


def descent_with_backtracking(a):
    x = 1.0
    while (slope := 2 * (x - a)) ** 2 > 1e-24:
        step = 1.0
        while (x - step * slope - a) ** 2 > (x - a) ** 2 - 0.3 * step * slope**2:
            step *= 0.4
        x -= step * slope
    return x


@pytest.mark.parametrize(
    "fn", [returns_before_its_loop, secant_from_its_answer, descent_with_backtracking]
)
def test_a_solver_that_cannot_go_on_from_its_answer_is_refused_there(fn):
    for mode in modes(fn)[:3]:
        np.testing.assert_allclose(mode(np.array([1.3])), differences(fn, [1.3]), rtol=1e-6)
        with pytest.raises(lw.UnsupportedError, match="as_root") as raised:
            mode(np.array([1.3, 1.0]))
        assert raised.value.example == 1


def secant(a):
    x, y = 0.0, 1.0
    while abs(3 * y - a) > 1e-12:
        x, y = y, y - (3 * y - a) * (y - x) / ((3 * y - a) - (3 * x - a))
    return y


def conjugate_gradients(a):
    matrix, x = np.array([[4.0, a], [a, 3.0]]), np.zeros(2)
    r = p = np.array([a, 5.0])
    size = r @ r
    while size > 1e-22:
        step = size / (p @ matrix @ p)
        x, r = x + step * p, r - step * (matrix @ p)
        p, size = r + (r @ r) / size * p, r @ r
    return x[0]


def safeguarded(a):
    low, high, x = 0.0, 4.0, 3.9
    for _ in range(100):
        value = math.atan(x - a)
        if abs(value) < 1e-13:
            break
        low, high = (low, x) if value > 0 else (x, high)
        x -= value * (1 + (x - a) ** 2)
        if not low < x < high:
            x = (low + high) / 2
    return x


def leaky(a):
    x = 0.0
    for _ in range(200):
        x = 0.5 * x + 1 if x > a else 0.9 * x + a
    return x * a


def ringing(x):
    v = total = 0.0
    for _ in range(400):
        v += 0.1 * (-(2 * x if x > 0 else x) - v)
        x += 0.1 * v
        total += x * x
    return total


def damped_fit(a):
    x, damping = 3.0, 1.0
    for _ in range(60):
        trial = x - 2 * x * (x * x - a) / (4 * x * x + damping)
        if (trial * trial - a) ** 2 <= (x * x - a) ** 2:
            x, damping = trial, damping / 3
        else:
            damping *= 3
    return x


def polished(a):
    x = math.sqrt(a)
    while abs(x * x - a) > 1e-13:
        x = (x + a / x) / 2
    return x


def loose(a):
    x = a
    while abs(x * x - a) > 1e-2:
        x = (x + a / x) / 2
    return x


@pytest.mark.parametrize(
    "fn", [secant, conjugate_gradients, safeguarded, leaky, ringing, damped_fit, polished, loose]
)
def test_a_right_path_is_left_alone(fn):
    xs = np.array([0.3, 1.0, 1.7])
    for mode in modes(fn)[:2]:
        np.testing.assert_allclose(mode(xs), differences(fn, xs), rtol=1e-6)


def test_the_boundary_of_a_test_has_the_slope_of_its_path():
    def countdown(x):
        total = 0.0
        while x != 0:
            total, x = total + x, x - 1
        return total

    assert lw.grad(countdown)(3.0) == 3.0


def square_root(a):
    return lw.as_root(lambda x: x * x - a, halving(a))


def test_as_root_in_every_mode_and_order():
    xs = np.array([1.0, 4.0])
    assert square_root(2.0) == halving(2.0) == lw.value_and_grad(square_root)(2.0)[0]
    for mode in modes(square_root):
        np.testing.assert_allclose(mode(xs), [1 / 2, 1 / 4])
    for mode in modes(lw.grad(square_root))[:3]:
        np.testing.assert_allclose(mode(xs), [-1 / 4, -1 / 32])
    np.testing.assert_allclose(lw.grad(lw.grad(lw.grad(square_root)))(1.0), 3 / 8)


def test_as_root_of_a_vector():
    def exact(p):
        return np.array([np.sqrt(p[0]), p[1] / np.sqrt(p[0])])

    def implicit(p):
        return lw.as_root(lambda x: [x[0] ** 2 - p[0], x[0] * x[1] - p[1]], exact(p))

    p = np.array([2.0, 3.0])
    for mode in ("forward", "reverse"):
        np.testing.assert_allclose(lw.jacobian(implicit, mode=mode)(p), lw.jacobian(exact)(p))
    np.testing.assert_allclose(lw.hessian(implicit)(p), lw.hessian(exact)(p), atol=1e-14)


def test_as_root_of_a_slope_is_a_minimum():
    def minimum(a):
        return lw.as_root(lw.grad(lambda x: (x - a) ** 2), golden_section(a))

    np.testing.assert_allclose(lw.grad(minimum)(2.0), 1)


def test_as_root_without_a_derivative():
    assert not np.isfinite(lw.grad(lambda a: lw.as_root(lambda x: x * x - a, 0.0))(0.0))
    with pytest.raises(lw.UnsupportedError, match="singular"):
        lw.grad(lambda a: lw.as_root(lambda x: x * x - a, np.zeros(2)).sum())(0.0)
    with pytest.raises(ValueError, match="2 unknowns"):
        lw.grad(lambda a: lw.as_root(lambda x: x.sum() - a, np.ones(2)).sum())(2.0)
    with pytest.raises(TypeError, match="float"):
        lw.grad(lambda a: lw.as_root(lambda x: x - a, 1) * a)(1.0)
