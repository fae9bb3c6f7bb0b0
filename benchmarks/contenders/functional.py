"""The scalar workloads with explicit loop combinators, for JAX, Dr.Jit and TensorFlow.

`xp` supplies sincos, sqrt, minimum, maximum, where and loop(test, body, state).
"""

import math

import numpy as np

from benchmarks.programs import MOTION, SENSOR

# Dr.Jit and XLA need a bound on the trips of a loop in order to reverse it.
KEPLER_TRIPS = 16
KALMAN_START = (*np.zeros(4).tolist(), *np.eye(4).ravel().tolist())


def kepler(xp, mean, ecc):
    def body(anomaly, _):
        sin, cos = xp.sincos(anomaly)
        step = (anomaly - ecc * sin - mean) / (1 - ecc * cos)
        return anomaly - step, step

    return xp.loop(lambda _, step: abs(step) > 1e-12, body, (math.pi, 1.0))[0]


def mandelbrot(xp, a, b):
    return xp.loop(
        lambda x, y, count: (x * x + y * y <= 4) & (count < 500),
        lambda x, y, count: (x * x - y * y + a, 2 * x * y + b, count + 1),
        (0.0, 0.0, 0.0),
    )[2]


def van_der_pol(xp, mu, start):
    def force(x, v):
        return mu * (1 - x * x) * v - x

    def body(t, h, x, v):
        h = xp.minimum(h, 10 - t)
        a1 = force(x, v)
        v2 = v + 0.5 * h * a1
        a2 = force(x + 0.5 * h * v, v2)
        v3 = v + 0.75 * h * a2
        a3 = force(x + 0.75 * h * v2, v3)
        x4 = x + h * (2 / 9 * v + 1 / 3 * v2 + 4 / 9 * v3)
        v4 = v + h * (2 / 9 * a1 + 1 / 3 * a2 + 4 / 9 * a3)
        error_x = -5 / 72 * v + 1 / 12 * v2 + 1 / 9 * v3 - 1 / 8 * v4
        error_v = -5 / 72 * a1 + 1 / 12 * a2 + 1 / 9 * a3 - 1 / 8 * force(x4, v4)
        error = 1e5 * h * (abs(error_x) + abs(error_v))
        ok = error <= 1
        factor = xp.maximum(0.2, xp.minimum(4.0, 0.9 / xp.sqrt(xp.sqrt(error + 1e-12))))
        return xp.where(ok, t + h, t), h * factor, xp.where(ok, x4, x), xp.where(ok, v4, v)

    return xp.loop(lambda t, *_: t < 10, body, (0.0, 0.01, start, 0.0))[2]


def recurrence_step(a, x):
    return x + 1e-3 * (a - x * x * x)


def kalman_step(noise, state, z):
    """One step on the 20 numbers of the mean and the covariance, with every product written out."""
    x, cov = matrix(state[:4], 4), matrix(state[4:], 4)
    x = MOTION @ x
    cov = MOTION @ cov @ MOTION.T + 0.01 * np.eye(4)
    (a, b), (c, d) = SENSOR @ cov @ SENSOR.T + np.eye(2) * matrix([noise], 1)
    inverse = matrix([d, -b, -c, a], 2) * matrix([1 / (a * d - b * c)], 1)
    gain = (inverse @ (SENSOR @ cov)).T
    x = x + gain @ (matrix(z, 2) - SENSOR @ x)
    return *x.flat, *(cov - gain @ SENSOR @ cov).flat


def matrix(entries, rows):
    """A NumPy matrix of a peer's values, whose products use the peer's scalar arithmetic."""
    return np.fromiter(entries, object).reshape(rows, -1)
