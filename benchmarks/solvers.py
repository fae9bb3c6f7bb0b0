"""Programs that make one call of a SciPy solver for each example, and their inputs."""

import numpy as np
from scipy import integrate, optimize, special

from benchmarks.workloads import Workload, by_name

TIMES = np.linspace(0, 4, 32)


def lorenz(t, y, rho):
    return [10 * (y[1] - y[0]), y[0] * (rho - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]]


def ode(rho):
    run = integrate.solve_ivp(lorenz, (0, 3), [1.0, 0.0, 0.0], args=(rho,), rtol=1e-8, atol=1e-8)
    return run.y[2, -1]


def robertson(t, y, rate):
    slow, back, fast = rate * y[0], 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
    return [back - slow, slow - back - fast, fast]


def stiff_ode(rate):
    options = {"method": "Radau", "args": (rate,), "rtol": 1e-6, "atol": 1e-10}
    return integrate.solve_ivp(robertson, (0, 1e4), [1.0, 0.0, 0.0], **options).y[0, -1]


def call_price(volatility, ndtr=special.ndtr):
    d = -0.05 / volatility + volatility / 2
    return 100 * ndtr(d) - 105.127 * ndtr(d - volatility)


def root(price):
    """The implied volatility of an option."""
    return optimize.brentq(lambda v: call_price(v) - price, 1e-2, 5, xtol=1e-12)


def decay(t, height, rate, floor, exp=np.exp):
    return height * exp(-rate * t) + floor


def fit(samples):
    return optimize.curve_fit(decay, TIMES, samples, p0=[1.0, 1.0, 0.0])[0][1]


def slowness(z):
    return (0.3 * (1 + z) ** 3 + 0.7) ** -0.5


def integral(redshift):
    """The comoving distance, in Hubble lengths."""
    return integrate.quad(slowness, 0, redshift)[0]


def rayleigh_numbers(rng, n):
    return (rng.uniform(1, 21, n),)


def rates(rng, n):
    return (rng.uniform(0.02, 0.08, n),)


def prices(rng, n):
    return (rng.uniform(3, 40, n),)


def decays(rng, n):
    clean = decay(TIMES, *rng.uniform([1, 0.4, 0], [3, 2, 1], (n, 3)).T[..., None])
    return (clean + rng.normal(0, 0.01, clean.shape),)


def redshifts(rng, n):
    return (rng.uniform(0.1, 20, n),)


SOLVERS = by_name(
    Workload("ode", ode, rayleigh_numbers, 2**14, (0,)),
    Workload("stiff_ode", stiff_ode, rates, 2**10, (0,)),
    Workload("root", root, prices, 2**18, (0,)),
    Workload("fit", fit, decays, 2**14, (0,)),
    Workload("integral", integral, redshifts, 2**16, (0,)),
)
