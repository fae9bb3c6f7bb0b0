"""Closures, calls and their arguments."""

import functools
import operator

import numpy as np

from tests.frontend.cases import FLOATS, INTS, VECTORS, agrees, fails_alike
from tests.oracle import assert_same


@agrees(INTS)
def test_counters_have_separate_cells(n):
    def counter(step):
        count = 0

        def advance():
            nonlocal count
            count += step
            return count

        return advance

    a, b = counter(1), counter(10)
    while a() < n:
        if a() % 4:
            b()
    return a(), b()


@agrees(INTS)
def test_closures_bind_late_and_defaults_early(n):
    late = [lambda: n * k for k in range(3)]
    early = [lambda k=k, n=n: n * k for k in range(3)]
    for _ in range(n):
        n += 2
    return [f() for f in late + early]


@agrees(INTS)
def test_mutable_default_is_shared_between_calls(n):
    def tally(x, seen=[0]):
        seen[0] += x
        return seen[0]

    for k in range(n):
        tally(k)
    return tally(1)


@agrees(VECTORS)
def test_star_arguments(v):
    def f(a, b=2, /, *rest, scale=1, **named):
        return (a + b + sum(rest)) * scale + named.get("a", 0) + len(named)

    return f(v[0]), f(*v), f(*v[:2], *v[4:], **{"scale": v[1]}, a=v[2], z=0)


@agrees(INTS, FLOATS)
def test_function_chosen_by_the_data(n, x):
    f = abs if n > 2 else (lambda y: y * n)
    return f(x), [np.floor, np.ceil, operator.neg][n % 3](x)


@agrees(INTS)
def test_functions_swapped_in_a_loop(n):
    f, g = (lambda x: x + 1), (lambda x: x * 2)
    total = 1
    for _ in range(n):
        total = f(total)
        f, g = g, f
    return total


@agrees(INTS)
def test_closure_made_on_each_path(n):
    def adder(k):
        return lambda x: x + k

    f = adder(n) if n % 2 else adder(-3 * n)
    return f(1)


@agrees(VECTORS)
def test_functools_and_operator(v):
    clip = functools.partial(np.clip, a_min=v[0], a_max=9)
    return functools.reduce(operator.sub, map(clip, v), 1), operator.itemgetter(1, -1)(v)


@agrees(INTS)
def test_recursion_on_a_constant(n):
    def power(k):
        return 1 if k == 0 else power(k // 2) ** 2 * (n if k % 2 else 1)

    return power(11)


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@agrees(INTS)
def test_cached_helper_on_a_constant(n):
    return n + fibonacci(40)


@agrees(INTS, VECTORS)
def test_helper_writes_to_its_argument_and_returns_early(n, v):
    def fill(a, scalar):
        scalar += 1
        for k in range(len(a)):
            if a[k] < 0:
                return k
            a[k] = scalar
        a = a + 1
        return -1

    return fill(v[1:], n), n, v


@agrees(INTS)
def test_argument_is_read_before_a_later_one_changes_it(n):
    def bump():
        nonlocal n
        if n > 3:
            n += 100
        return n

    return max(n, bump() - 200), [n, bump(), n], n + bump()


@agrees(FLOATS)
def test_import_inside_the_function(x):
    import math as m
    from math import floor

    return floor(x) + m.pi


@fails_alike(INTS)
def test_call_with_a_missing_argument(n):
    def f(a, b):
        return a + b

    return f(n) if n > 9 else n


@fails_alike(INTS)
def test_free_variable_is_unbound(n):
    def read():
        return y

    if n:
        y = n
    return read()


@fails_alike(INTS)
def test_undefined_global_on_a_rare_path(n):
    return misspelt if n == 12 else n  # noqa: F821


def test_recursion_depth_is_an_edited_variable():
    def descend(n, depth):
        total = 0
        while total < n:
            total += descend(n, depth - 1) if depth else 1
        return total

    for depth in 2, 3:
        assert_same(lambda n: descend(n, depth), INTS)


def test_wraps_passes_on_the_name():
    def named(x):
        def inner(y):
            return y + 1

        @functools.wraps(inner)
        def outer(y):
            return 2 * inner(y)

        return outer(x), outer.__name__, outer.__wrapped__(x)

    assert_same(named, np.arange(3.0))
