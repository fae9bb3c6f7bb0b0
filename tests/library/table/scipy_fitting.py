"""SciPy's least squares. Harder problems are in `scipy/test_fitting.py`."""

import numpy as np
from scipy import optimize

from tests.library.entry import Entry
from tests.library.samples import Samples

TITLE = "SciPy: fits and least squares"

draw = Samples(0)
TIMES = np.linspace(0, 4, 20)
DECAYS = draw.uniform(1, 3, 1) * np.exp(-draw.uniform(0.5, 2, 1) * TIMES) + 0.01 * draw.real(20)


def decay(t, height, rate):
    return height * np.exp(-rate * t)


def misfit(p, samples):
    return decay(TIMES, *p) - samples


def robust(samples):
    options = {"bounds": (0, [5, 1.5]), "loss": "soft_l1", "f_scale": 0.02, "args": (samples,)}
    fit = optimize.least_squares(misfit, [1, 1], **options)
    return fit.x, fit.cost, fit.fun, fit.jac, fit.success


ENTRIES = [
    Entry(
        "scipy.optimize.curve_fit",
        lambda samples: optimize.curve_fit(decay, TIMES, samples),
        (DECAYS,),
        rtol=1e-6,
        note="If `lm` uses up the default `maxfev`, it starts again with a shorter first step, and "
        "raises unless that soon does better. Otherwise as `leastsq` and `least_squares`.",
    ),
    Entry(
        "scipy.optimize.least_squares",
        robust,
        (DECAYS,),
        rtol=1e-6,
        note="Not `lsmr`, `tr_options`, `jac_sparsity`, `verbose`, `callback` or `workers`; `lm` "
        "scales and counts as since SciPy 1.16. Rounding may change `nfev`, and which test "
        "`status` names.",
    ),
    Entry(
        "scipy.optimize.leastsq",
        lambda samples: optimize.leastsq(misfit, [1, 1], (samples,))[0],
        (DECAYS,),
        rtol=1e-6,
        note="Rounding may change `nfev` and which test `ier` names, and the whole path where the "
        "Jacobian is singular. The scratch part of `fjac` may differ.",
    ),
    Entry(
        "scipy.optimize.nnls",
        optimize.nnls,
        (draw.real(7, 5), draw.real(7)),
        rtol=1e-12,
        note="Not `atol`. Of several equally good solutions, it may find another.",
    ),
]
