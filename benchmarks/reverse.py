"""Workloads that show what reverse mode costs, in time and in memory."""

from dataclasses import replace
from functools import partial

import numpy as np

import loopwise as lw
from benchmarks.programs import kepler
from benchmarks.workloads import TEN, Workload, by_name


def summed(program, *args):
    return np.sum(program(*args))


def gradient_of(workload):
    """The gradient of the sum of each example's result, by its first argument."""
    program = partial(summed, workload.program)
    return replace(workload, name=f"{workload.name}_reverse", program=program, derivative="reverse")


def total(orbit, times):
    def squared_anomaly(t):
        return kepler(orbit[0] * t + orbit[1], orbit[2]) ** 2

    return np.sum(lw.vmap(squared_anomaly)(times))


def observations(rng, n):
    return np.array([2.0, 0.5, 0.6]), rng.uniform(0, 2, n)


def pendulum(start, trips):
    angle, speed, stiffness = start
    for _ in range(trips):
        speed -= 1e-6 * stiffness * (angle - angle * angle * angle / 6)
        angle += 1e-6 * speed
    return angle


def swing(_, n):
    return np.array([0.5, 0.0, 1.0]), n


VALUES = by_name(*(TEN[name] for name in ("kepler", "van_der_pol", "kalman", "recurrence", "lstm")))
SUM = Workload("sum", total, observations, 10**7, None, "reverse", check_size=10**4)
LONG_LOOP = Workload("long_loop", pendulum, swing, 10**8, None, "grad", check_size=10**5)
