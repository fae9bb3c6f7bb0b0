"""Exceptions and `print`, per example."""

import math
import warnings

import numpy as np
import pytest

import loopwise as lw
from tests.frontend.cases import FLOATS, INTS, VECTORS, agrees, fails_alike
from tests.oracle import assert_same_error, plain_loop


class Diverged(ArithmeticError):
    def __init__(self, step, *, residual):
        super().__init__(f"step {step}: residual {residual:.2e}")
        self.step = step


@pytest.mark.parametrize(
    "message",
    [
        lambda n, v: f"{n} {v[0]} {n!r} {int(n)!r} {v[1]!r} {float(v[1])!r} {n > 2}",
        lambda n, v: f"{n:04d} {v[0]:+.3e} {v[1]:{n}.{n // 4}f} {n=} {{}} {n:#x}",
        lambda n, v: f"{v} {v[:2].tolist()} {(n, v[0])} {v.astype(np.float32)[0] / 3} {v * 1j}",
        lambda n, v: f"{v[v > 0]} {v[: n - 5]!r}",
        lambda n, v: "%d of %5.2f, %s" % (n, v[0], v),  # noqa: UP031
        lambda n, v: "{0} {x:.1f} {0}".format(n, x=v[0]),  # noqa: UP032
        lambda n, v: "bad " + str(n) + ": " + repr(float(v[0])) + format(v[1], "g"),
        lambda n, v: ", ".join(f"{x:g}" for x in v),
        lambda n, v: f"too {'high' if v[0] > 0 else 'low'}",
        lambda n, v: {"n": n, "first": [v[0]]},
    ],
)
def test_messages(message):
    def validate(n, v):
        if n > 5:
            raise ValueError(message(n, v))
        return n

    assert_same_error(validate, INTS, VECTORS)


@fails_alike(INTS, VECTORS)
def test_message_holds_the_values_at_the_time_it_was_made(n, v):
    message = f"started from {v} and {n}"
    v += 1
    while n > 0:
        n -= 4
    if n == -1:
        raise RuntimeError(message, n)
    return v
    return n


@fails_alike(INTS)
def test_lowest_example_wins_though_it_fails_last(n):
    for k in range(100):
        if k == 90 and n == 0:
            raise KeyError(k)
        if n > 5:
            raise NotImplementedError
    return n


@fails_alike(INTS)
def test_first_failure_of_an_example_wins(n):
    return math.log(n), 1 // int(n)


@fails_alike(INTS)
def test_failure_in_an_unused_value(n):
    1 / int(n)
    return n


@fails_alike(INTS)
def test_failure_stops_an_endless_loop(n):
    if n < 0:
        raise ValueError("negative") from None
    while n != 0:
        n -= 1
    return n


@fails_alike(INTS)
def test_exception_chosen_by_the_data(n):
    error = ValueError(n) if n % 2 else TypeError(f"{n} is even")
    if n > 7:
        raise error
    return n


@fails_alike(INTS)
def test_every_path_raises(n):
    raise LookupError(n)


@agrees(INTS)
def test_invariant_failure_in_a_loop_that_never_runs(n):
    zero = int(n) * 0
    for _ in range(n - 100):
        n += 1 // zero + [1][5]
    return n


def test_custom_exception_keeps_its_attributes():
    def iterate(x):
        for step in range(9):
            x *= 2
            if x > 800:
                raise Diverged(step, residual=x)
        return x

    assert_same_error(iterate, FLOATS)
    with pytest.raises(Diverged) as failure:
        lw.vmap(iterate)(FLOATS)
    assert (failure.value.step, failure.value.example) == (6, 4)
    assert "raise Diverged(step, residual=x)" in "\n".join(failure.value.__notes__)


def test_assert_with_a_message():
    def positive(x):
        assert x >= 0, f"{x} is negative"

    with pytest.raises(AssertionError) as failure:
        lw.vmap(positive)(FLOATS)
    assert (str(failure.value), failure.value.example) == ("-2.5 is negative", 2)


@agrees(INTS)
def test_finally_runs_after_jumps(n):
    count = 0
    for k in range(n):
        try:
            if k == 2:
                continue
            if k == 5:
                break
        finally:
            count += 1
    return count


@pytest.mark.parametrize("way", ["errstate", "warnings"])
def test_handling_of_errors_is_never_silently_dropped(way):
    def invert(x):
        if way == "errstate":
            with np.errstate(divide="raise"):
                return 1 / x
        with warnings.catch_warnings(action="error"):
            warnings.warn("stop")

    with pytest.raises(lw.UnsupportedError):
        lw.vmap(invert)(FLOATS)


def test_print_runs_per_example(capsys):
    def report(n, v):
        print("start", n)
        for k in range(n % 4):
            v[k] += 1
            if v[k] > 0:
                print(k, f"{v[k]:.2f}", v[:2], [int(n), None], sep="|", end=";\n")
        print()
        return n

    plain_loop(report, INTS, VECTORS)
    expected = capsys.readouterr().out
    for _ in range(2):
        lw.vmap(report)(INTS, VECTORS)
        assert capsys.readouterr().out == expected


def test_print_stops_at_the_failure(capsys):
    def report(i):
        print(i)
        return 1 // (i - 2)

    with pytest.raises(ZeroDivisionError):
        lw.pfor(report, 50)
    assert capsys.readouterr().out == "0\n1\n2\n"


def test_print_of_a_constant_is_not_hoisted(capsys):
    assert lw.pfor(lambda i: print("tick"), 3) is None
    assert capsys.readouterr().out == "tick\n" * 3
