"""SciPy's minimizers, and roots of systems. Harder problems are in `scipy/test_minima.py`."""

import numpy as np
from scipy import optimize

from tests.library.entry import Entry

TITLE = "SciPy: minima and systems of equations"

SHIFTS = (np.linspace(0.55, 1.45, 7),)
TIGHT = {"gtol": 1e-9, "ftol": 0}


def bowl(x, a):
    return (x - a) * (x - a) + x * x * x * x / 8


def valley(p, a):
    return 1 + (a - p[0]) * (a - p[0]) + 10 * (p[1] - p[0] * p[0]) ** 2


def valley_slopes(p, a):
    return [2 * (p[0] - a) - 40 * p[0] * (p[1] - p[0] * p[0]), 20 * (p[1] - p[0] * p[0])]


def balance(x, a):
    return [x[0] + 2 * x[0] * x[1] - a, x[1] + 2 * x[0] * x[1] - 1]


def fields(found):
    return found.x, found.fun, found.success


ENTRIES = [
    Entry(
        "scipy.optimize.minimize_scalar",
        lambda a: (
            optimize.minimize_scalar(bowl, args=a, tol=1e-5),
            optimize.minimize_scalar(bowl, (-3, 0.7, 4), args=a, method="golden", tol=1e-5),
            optimize.minimize_scalar(bowl, bounds=(0, 0.8), args=(a,)),
        ),
        SHIFTS,
        rtol=1e-9,
        note="The same steps as SciPy's. The function must return a number, not an array.",
    ),
    Entry(
        "scipy.optimize.minimize_scalar",
        lambda a: optimize.minimize_scalar(bowl, bounds=(a, 1), args=a).x,
        SHIFTS,
        raises=True,
    ),
    Entry(
        "scipy.optimize.fminbound scipy.optimize.brent scipy.optimize.golden "
        "scipy.optimize.bracket",
        lambda a: (
            optimize.fminbound(bowl, 0, 3, (a,), full_output=True),
            optimize.brent(bowl, (a,), tol=1e-5, full_output=True),
            optimize.golden(bowl, (a,), (4, 5), tol=1e-5),
            optimize.bracket(bowl, -9, -8.9, (a,)),
        ),
        SHIFTS,
        rtol=1e-9,
    ),
    Entry(
        "scipy.optimize.bracket",
        lambda a: optimize.bracket(lambda x: max(bowl(x, a), 1000 * (a - 1))),
        SHIFTS,
        raises=True,
    ),
    Entry(
        "scipy.optimize.minimize scipy.optimize.Bounds",
        lambda a: (
            fields(optimize.minimize(valley, [0, 0], a)),
            optimize.minimize(
                valley, [0, 0], a, jac=valley_slopes, bounds=optimize.Bounds(0, 1), options=TIGHT
            ).x,
        ),
        SHIFTS,
        rtol=1e-5,
        note="BFGS, L-BFGS-B and Nelder-Mead, in float64, with no `constraints`, `callback` or "
        "`return_all`. Counts may differ by rounding, and do after a line search of BFGS fails.",
    ),
    Entry(
        "scipy.optimize.fmin",
        lambda a: optimize.fmin(valley, [0, 1], (a,), full_output=True, disp=False),
        SHIFTS,
        rtol=1e-10,
        note="The same steps as SciPy's, unless vertices tie. No `callback` or `retall`.",
    ),
    Entry(
        "scipy.optimize.approx_fprime scipy.optimize.rosen scipy.optimize.rosen_der",
        lambda a: (
            optimize.approx_fprime([a, 1, 2], optimize.rosen, 1e-4),
            optimize.approx_fprime([a, 1], balance, [1e-3, 1e-4], a),
            optimize.rosen_der([a, 1, 2]),
        ),
        SHIFTS,
        rtol=1e-10,
    ),
    Entry(
        "scipy.optimize.fsolve scipy.optimize.root",
        lambda a: (
            optimize.fsolve(balance, [1, 1], a),
            fields(optimize.root(lambda x: np.cos(x) - a * x, 1)),
        ),
        SHIFTS,
        rtol=1e-8,
        note="`hybr` and `lm`, in float64, with no `band`. Counts may differ by rounding.",
    ),
]
