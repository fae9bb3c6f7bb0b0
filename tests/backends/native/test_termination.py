"""Loops that the plain loop would never reach do not run for ever, and Ctrl-C stops any other."""

import ctypes
import itertools
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import loopwise as lw
from tests.isolated import PATIENCE, command, isolated
from tests.oracle import OPTIONS, assert_same

SOUND, ENDLESS, BEFORE, INSIDE, AFTER = range(5)


def spin(x):
    """Never ends for a positive `x`."""
    while x > 0:
        x = np.sqrt(x + 2)
    return x


def fails_around_a_loop(role):
    if role == BEFORE:
        raise ValueError(role)
    trips = 0
    while role == ENDLESS or trips < 50:
        trips += 1
        if role == INSIDE and trips == 20:
            raise ValueError(role)
    if role == AFTER:
        raise ValueError(role)
    return trips


def fails_after_nested_loops(role):
    total = 0.0
    for k in range(3):
        total += spin(1.0 if role == ENDLESS and k == 1 else -1.0)
    if role > ENDLESS:
        raise ValueError(role)
    return total


def fails_in_a_later_branch(role):
    if role == ENDLESS:
        return spin(1.0)
    if role > ENDLESS:
        raise ValueError(role)
    return 0.0


def fails_after_an_inner_map(role):
    total = lw.pfor(lambda j: spin(1.0 if role == ENDLESS and j == 2 else -1.0), 5).sum()
    if role > ENDLESS:
        raise ValueError(role)
    return total


@isolated
def test_failure_stops_higher_examples_that_would_never_end():
    programs = [
        (fails_around_a_loop, BEFORE),
        (fails_around_a_loop, INSIDE),
        (fails_around_a_loop, AFTER),
        (fails_after_nested_loops, AFTER),
        (fails_in_a_later_branch, AFTER),
        (fails_after_an_inner_map, AFTER),
    ]
    places = [(0, 1, 1), (1, 9000, 3), (70, slice(71, None), 1), (9000, slice(9001, None), 3)]
    for (fn, role), (low, high, threads) in itertools.product(programs, places):
        roles = np.full(10_000, SOUND)
        roles[low], roles[high] = role, ENDLESS
        with pytest.raises(ValueError) as error:
            lw.vmap(fn, threads=threads)(roles)
        assert (error.value.example, error.value.args) == (low, (role,))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")
@isolated
def test_an_endless_loop_whose_result_is_unused_does_not_end():
    def ignores(x):
        spin(x)
        return 2 * x

    def ignores_twice(x):
        return ignores(x) + ignores(2 * x)

    def total(xs):
        return lw.vmap(ignores)(xs).sum()

    signal.signal(signal.SIGALRM, signal.default_int_handler)
    nests = [ignores, ignores_twice, lw.grad(ignores), lw.grad(lw.grad(ignores_twice))]
    calls = [lw.vmap(fn, **options) for fn in nests for options in OPTIONS]
    calls += [lw.vmap(ignores, errors="mask"), lw.jit(total), lw.grad(total), lw.hessian(total)]
    for call in calls:
        call(np.array([-1.0, -1.0, -2.0]))
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            call(np.array([-1.0, 1.0, -2.0]))


@isolated
def test_inactive_lanes_do_not_hang():
    def untaken(x):
        return spin(x) if x < 0 else x

    def endless_on_padding(n):
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
        return n

    def left_early(n):
        while True:
            if n == 0:
                return n
            k = n
            while k != 1:
                k -= 1
            n -= 1

    def guarded(x):
        if x > 0:
            raise ValueError
        return spin(x)

    assert_same(untaken, [1.0, -1.0, 2.0])
    assert_same(endless_on_padding, [27, 1, 6])
    assert_same(left_early, [0, 9, 3])
    assert lw.vmap(guarded, errors="mask")([-1.0, 1.0, -2.0])[1].tolist() == [True, False, True]
    assert lw.pfor(lambda i: spin(1.0), 0).shape == (0,)


def long_count(x):
    for _ in range(2**60 if x > 0 else 0):
        x = np.sqrt(x + 2)
    return x


def only_asserts(x):
    def check(i):
        assert np.sin(x * i) < 2

    return lw.pfor(check, 2**47 if x > 0 else 1)


def one_late_example(x):
    xs = np.full(100_000, -1.0)
    xs[-1] = x
    return lw.vmap(spin, threads=4)(xs)


def spin_a_row(row):
    while row[0] > 0:
        row = np.sqrt(row + row.mean())
    return row[0]


ENDLESS_CALLS = {
    "few large examples": lambda x: lw.vmap(spin_a_row, threads=4)(np.full((2, 10**6), x)),
    "few small examples": lambda x: lw.vmap(spin, threads=3)(np.full(2, x)),
    "jit": lw.jit(spin),
    "counted loop": lw.jit(long_count),
    "vmap": lambda x: lw.vmap(spin, threads=3)(np.full(10_000, x)),
    "masked vmap": lambda x: lw.vmap(spin, errors="mask")(np.full(100, x)),
    "one late example": one_late_example,
    "many short examples": only_asserts,
}


def wait_for_interrupts(announce=lambda name: print(name, flush=True)):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name, call in ENDLESS_CALLS.items():
        call(-1.0)
        with pytest.raises(KeyboardInterrupt):
            announce(name)
            call(1.0)
        call(-1.0)
    print(lw.pfor(lambda i: i, 100_000).sum())


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_stops_every_kind_of_loop_and_leaves_the_process_usable():
    with subprocess.Popen(command(wait_for_interrupts), stdout=subprocess.PIPE, text=True) as child:
        watchdog = threading.Timer(PATIENCE, child.kill)
        watchdog.start()
        try:
            for name in ENDLESS_CALLS:
                assert child.stdout.readline().strip() == name
                time.sleep(0.2)
                child.send_signal(signal.SIGINT)
            assert child.stdout.read().strip() == str(sum(range(100_000)))
            assert child.wait() == 0
        finally:
            watchdog.cancel()
            child.kill()


def press_ctrl_c_in_this_console():
    ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)  # A parent may have turned it off.
    wait_for_interrupts(lambda _: threading.Timer(0.2, os.kill, [0, signal.CTRL_C_EVENT]).start())


@pytest.mark.skipif(sys.platform != "win32", reason="needs a console of Windows")
def test_ctrl_c_in_a_console():
    """The child has a console of its own, since every process in one hears the key."""
    program, own_console = command(press_ctrl_c_in_this_console), subprocess.CREATE_NO_WINDOW
    said = subprocess.check_output(program, creationflags=own_console, timeout=PATIENCE)
    assert int(said) == sum(range(100_000))
