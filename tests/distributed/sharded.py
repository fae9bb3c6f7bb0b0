"""The programs that the tests of executors and of Dask arrays share."""

import threading

import numpy as np

import loopwise as lw
from tests.oracle import leaves

MEANS = np.random.default_rng(0).uniform(0, 2 * np.pi, 5000)
WEIGHTS = np.array([0.3, 0.2, 0.1])


def kepler(mean, ecc):
    anomaly, step = np.pi, 1.0
    while abs(step) > 1e-12:
        step = (anomaly - ecc * np.sin(anomaly) - mean) / (1 - ecc * np.cos(anomaly))
        anomaly -= step
    return anomaly


def misfit(weights, mean):
    return (kepler(mean, weights[0]) * weights[1] - weights[2]) ** 2


def loss(weights, means):
    return np.sum(lw.vmap(misfit, (None, 0))(weights, means))


def spin(x):
    """Never ends for a positive `x`."""
    while x > 0:
        x = np.sqrt(x + 2)
    return x


def fails_or_spins(role):
    if role == 0:
        total = 0.0
        for _ in range(10**7):  # Time for the shards above to start.
            total = np.sqrt(total + 2)
        raise ValueError(f"bad {total}")
    return spin(role)


def roles(count, failing):
    """For `fails_or_spins`: all below one example are sound, and all above it are endless."""
    return np.arange(count) - float(failing)


class Unpicklable(Exception):
    def __init__(self, culprit, text):
        super().__init__(text)
        self.culprit, self.lock = culprit, threading.Lock()


def assert_identical(actual, expected):
    for got, wanted in zip(leaves(actual), leaves(expected), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
