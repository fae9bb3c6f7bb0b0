"""SciPy's quadrature. Harder problems are in `scipy/test_quadrature.py`."""

import numpy as np
from scipy import integrate

from tests.library.entry import Entry
from tests.library.samples import Samples

TITLE = "SciPy: quadrature"

draw = Samples(0)
RATES = (draw.uniform(0.5, 3),)
SAMPLES = draw.real(9, 2), np.cumsum(draw.uniform(0.1, 1, 9), axis=1)

ENTRIES = [
    Entry(
        "scipy.integrate.quad",
        lambda k, b: integrate.quad(lambda x, k: np.exp(-k * x) / np.sqrt(x), 0, b, args=k),
        (np.array([1.0, 2, 3, 4]), np.array([1.0, np.inf, 0, 30])),
        rtol=1e-11,
        note="SciPy's intervals and counts, but shorter warnings. No `weight`, and no "
        "`full_output` with `points` or `complex_func`. A derivative needs each jump or "
        "singularity to be at a limit or in `points`.",
    ),
    Entry(
        "scipy.integrate.dblquad",
        lambda k: integrate.dblquad(lambda y, x, k: k * x / (1 + y), 0, k, 0, np.sqrt, (k,)),
        (RATES[0][:3],),
        rtol=1e-11,
    ),
    Entry(
        "scipy.integrate.tplquad",
        lambda k: integrate.tplquad(
            lambda z, y, x: z * y + x, 0, k, 0, 1, 0, lambda x, y: x + 2 * y
        ),
        (RATES[0][:1],),
        rtol=1e-12,
    ),
    Entry(
        "scipy.integrate.nquad",
        lambda k: integrate.nquad(
            lambda x, y, k: abs(x - y) * k,
            [(0, 3), lambda k: (0, k)],
            (k,),
            [lambda y, k: {"points": [y]}, {"limit": 9}],
            full_output=True,
        ),
        (RATES[0][:3],),
        rtol=1e-12,
        note="No `weight`.",
    ),
    Entry(
        "scipy.integrate.fixed_quad",
        lambda k: integrate.fixed_quad(lambda x: np.array([np.sin(x), x]), 0, k, n=7)[0],
        RATES,
        rtol=1e-14,
    ),
    Entry(
        "scipy.integrate.trapezoid scipy.integrate.cumulative_trapezoid",
        lambda y, x: (
            integrate.trapezoid(y, x, axis=0),
            integrate.cumulative_trapezoid(y, x, axis=0, initial=0),
        ),
        SAMPLES,
        rtol=1e-14,
    ),
    Entry(
        "scipy.integrate.simpson scipy.integrate.cumulative_simpson",
        lambda y, x: (
            integrate.simpson(y, x, axis=0),
            integrate.simpson(y[1:, 0], x[1:]),
            integrate.cumulative_simpson(y, x=x, axis=0, initial=y[:1]),
            integrate.cumulative_simpson(x, dx=x[0]),
        ),
        SAMPLES,
        rtol=1e-13,
    ),
    Entry(
        "scipy.integrate.romb",
        lambda y, x: integrate.romb(y, x[0], axis=0),
        SAMPLES,
        rtol=1e-14,
        note="No `show`.",
    ),
]
