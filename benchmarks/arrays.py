"""Loops over an example's own arrays, beside Numba on the same source; and the cost of a call."""

import functools
import math
import timeit

import numpy as np
from scipy.integrate import solve_ivp

import loopwise as lw
from benchmarks.timing import best_seconds, table, timed

STEPS = 200


def time_warping(x, y):
    cost = np.full((len(x) + 1, len(y) + 1), np.inf)
    cost[0, 0] = 0
    for i in range(len(x)):
        for j in range(len(y)):
            before = min(cost[i, j + 1], cost[i + 1, j], cost[i, j])
            cost[i + 1, j + 1] = (x[i] - y[j]) ** 2 + before
    return math.sqrt(cost[-1, -1])


def edit_distance(a, b):
    above, row = np.arange(len(b) + 1), np.zeros(len(b) + 1, np.int64)
    for i in range(len(a)):
        row[0] = i + 1
        for j in range(len(b)):
            row[j + 1] = min(above[j + 1] + 1, row[j] + 1, above[j] + (a[i] != b[j]))
        above, row = row, above
    return above[-1]


def stencil_by_loops(u, steps):
    u, v = u.copy(), u.copy()
    for _ in range(steps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                v[i, j] = 0.25 * (u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1])
        u, v = v, u
    return u


def stencil_by_slices(u, steps):
    u = u.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return u


def american_put(spot, strike, rate, vol, expiry):
    """A binomial tree, whose slices shrink at each step."""
    step = expiry / STEPS
    up, discount = np.exp(vol * np.sqrt(step)), np.exp(-rate * step)
    p = (1 / discount - 1 / up) / (up - 1 / up)
    prices = spot * up ** (2.0 * np.arange(STEPS + 1) - STEPS)
    values = np.maximum(strike - prices, 0.0)
    for _ in range(STEPS):
        prices = prices[:-1] * up
        values = np.maximum(discount * (p * values[1:] + (1 - p) * values[:-1]), strike - prices)
    return values[0]


def pendulum(t, y):
    return np.array([y[1], -math.sin(y[0]) - 0.1 * y[1]])


def square(x):
    return x * x + 1


def cases(scale):
    """Each has a title, a function, whether it is mapped, and its arguments."""
    rng = np.random.default_rng(0)
    for count, length in (256, 100), (16, 1000):
        rows = rng.random((2, max(round(count * scale), 1), length))
        title = f"{rows.shape[1]} pairs of {length:,}"
        yield f"Time warping, {title}", time_warping, True, rows
        yield f"Edit distance, {title}", edit_distance, True, (4 * rows).astype(np.int64)
    grid = rng.random((256, 256)), max(round(100 * scale), 1)
    yield "A stencil by loops, under `jit`", stencil_by_loops, False, grid
    yield "A stencil by slices, under `jit`", stencil_by_slices, False, grid


def beside_numba(suite):
    import numba

    rows = []
    for title, fn, is_mapped, args in cases(suite.scale):
        one = numba.njit(fn)
        theirs = functools.partial(lambda one, *x: [*map(one, *x)], one) if is_mapped else one
        calls = [
            functools.partial(x, *args)
            for x in ((lw.vmap if is_mapped else lw.jit)(fn, threads=1), theirs)
        ]
        np.testing.assert_allclose(calls[0](), calls[1]())
        times = [1e3 * best_seconds(call, suite.bench.budget) for call in calls]
        rows.append([title, *times, times[1] / times[0]])
    return table(["Workload", "loopwise", "Numba", "Against Numba"], rows)


def sensitivities(suite):
    count, rng = max(round(512 * suite.scale), 2), np.random.default_rng(0)
    args = [rng.uniform(*x, count) for x in [(90, 110), (90, 110), (0, 0.05), (0.1, 0.4), (0.5, 2)]]
    rows = []
    for title, fn in ("Price", american_put), ("Five slopes", lw.grad(american_put, (*range(5),))):
        call = functools.partial(lw.vmap(fn, threads=1), *args)
        rows.append([title, timed(call)[1], 1e3 * best_seconds(call, suite.bench.budget)])
    return table([f"A binomial tree, {count} times", "First call, s", "Warm call, ms"], rows)


def calls():
    import numba

    def nanoseconds(call, number):
        call()
        return 1e9 * min(timeit.repeat(call, number=number, repeat=5)) / number

    def solve(fn):
        return solve_ivp(fn, (0, 10), [1.0, 0.0])

    rows = []
    for title, fn, use, number in [
        ("A float to a float", square, lambda fn: functools.partial(fn, 1.0), 10_000),
        (
            "An array to an array",
            pendulum,
            lambda fn: functools.partial(fn, 0.0, np.ones(2)),
            10_000,
        ),
        (
            "`solve_ivp` with that as its callback",
            pendulum,
            lambda fn: functools.partial(solve, fn),
            20,
        ),
    ]:
        rows.append(
            [title, *(nanoseconds(use(x), number) for x in (lw.jit(fn), numba.njit(fn), fn))]
        )
    return table(["A warm call, ns", "`jit`", "Numba", "Plain Python"], rows)


def section(suite):
    yield "Loops over arrays"
    yield "Milliseconds for the best warm call, on one thread. Numba compiles the same source."
    if "numba" in suite.contenders:
        yield beside_numba(suite)
        yield calls()
    yield sensitivities(suite)
