"""Numba, under `prange`. It has no derivatives.

The scalar workloads are the plain source. Numba allocates every small array and sends every product
to BLAS, so `kalman` and `lstm` are written out as loops over arrays that are made once.
"""

from functools import partial

import numba
import numpy as np
import scipy.linalg  # noqa: F401 (it loads the BLAS that Numba calls)
from threadpoolctl import threadpool_limits

from benchmarks import programs
from benchmarks.contenders import numba_everyday
from benchmarks.programs import GATES, MOTION, SENSOR

njit = partial(numba.njit, error_model="numpy")
threadpool_limits(1, "blas")  # The examples already fill the cores.


@njit(forceinline=True)
def multiply(out, a, b, rows, inner, columns):
    for i in range(rows):
        for j in range(columns):
            total = 0.0
            for k in range(inner):
                total += a[i, k] * b[k, j]
            out[i, j] = total


def kalman(noise, track):
    x, cov = np.zeros((4, 1)), np.eye(4)
    moved, seen, spread = np.empty((4, 1)), np.empty((2, 1)), np.empty((2, 2))
    work, cross, gain = np.empty((4, 4)), np.empty((2, 4)), np.empty((4, 2))
    for t in range(len(track)):
        multiply(moved, MOTION, x, 4, 4, 1)
        multiply(work, MOTION, cov, 4, 4, 4)
        multiply(cov, work, MOTION.T, 4, 4, 4)
        for i in range(4):
            cov[i, i] += 0.01
        multiply(seen, SENSOR, moved, 2, 4, 1)
        multiply(cross, SENSOR, cov, 2, 4, 4)
        multiply(spread, cross, SENSOR.T, 2, 4, 2)
        a, b, c, d = spread[0, 0] + noise, spread[0, 1], spread[1, 0], spread[1, 1] + noise
        scale, miss = 1 / (a * d - b * c), (track[t, 0] - seen[0, 0], track[t, 1] - seen[1, 0])
        for i in range(4):
            gain[i, 0] = scale * (d * cross[0, i] - b * cross[1, i])
            gain[i, 1] = scale * (a * cross[1, i] - c * cross[0, i])
            x[i, 0] = moved[i, 0] + gain[i, 0] * miss[0] + gain[i, 1] * miss[1]
            for j in range(4):
                cov[i, j] -= gain[i, 0] * cross[0, j] + gain[i, 1] * cross[1, j]
    return x[:, 0]


def lstm(sequence, length):
    joined, c = np.zeros(256, np.float32), np.zeros(128, np.float32)
    gates, one = np.empty(512, np.float32), np.float32(1)
    for t in range(length):
        joined[:128] = sequence[t]
        np.dot(joined, GATES, gates)
        for k in range(128):
            i, f, g, o = gates[k], gates[128 + k], gates[256 + k], gates[384 + k]
            c[k] = c[k] / (one + np.exp(-f)) + np.tanh(g) / (one + np.exp(-i))
            joined[128 + k] = np.tanh(c[k]) / (one + np.exp(-o))
    return joined[128:]


# Each program, with the shape and the dtype of one example's result.
PROGRAMS = {
    "kepler": (programs.kepler, (), np.float64),
    "mandelbrot": (programs.mandelbrot, (), np.int64),
    "van_der_pol": (programs.van_der_pol, (), np.float64),
    "kalman": (kalman, (4,), np.float64),
    "lstm": (lstm, (128,), np.float32),
} | numba_everyday.PROGRAMS


def forms(workload, args):
    if workload.name == "recurrence":
        return {"": partial(njit(workload.program), *args)}
    if workload.name not in PROGRAMS:
        return {}
    program, shape, dtype = PROGRAMS[workload.name]
    one = njit(program)

    @njit(parallel=True)
    def many(a, b):
        out = np.empty((len(a), *shape), dtype)
        for i in numba.prange(len(a)):
            out[i] = one(a[i], b[i])
        return out

    return {"": partial(many, *args)}
