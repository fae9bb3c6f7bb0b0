"""Initial value problems. The harder ones are in `tests/library/scipy/test_ode.py`."""

import numpy as np
from scipy.integrate import odeint, solve_ivp

from tests.library.entry import Entry

TITLE = "Differential equations"

RATES = np.array([0.5, 1.0, 3.0])

ENTRIES = [
    Entry(
        "scipy.integrate.solve_ivp",
        lambda k: solve_ivp(lambda t, y: -k * y * y, (0, 2), [1.0], t_eval=[0.5, 2]).y,
        (RATES,),
        rtol=1e-12,
        note="That bound is for RK23, RK45 and DOP853, which take SciPy's steps; DOP853 counts "
        "more `nfev` with `t_eval` or events. Radau, BDF (which is Radau) and LSODA (RK45, "
        "then Radau once stiff) agree to the tolerance asked for, with other steps and "
        "counts. Refused: `jac_sparsity`, `lband`, `uband`, `min_step`, and BDF on complex "
        "numbers.",
    ),
    Entry(
        "scipy.integrate.odeint",
        lambda k: odeint(lambda y, t: -k * y, 1.0, [0, 1, 1, 2], rtol=1e-11, atol=1e-11),
        (RATES,),
        rtol=1e-9,
        note="To the tolerance asked for, by the method that stands for LSODA. It allows 20 times "
        "`mxstep`, and from a failure or a NaN on, whole rows are NaN. Of the options, it takes "
        "`Dfun`, `col_deriv`, `rtol`, `atol`, `tcrit`, `h0`, `hmax`, `mxstep`, `tfirst` and "
        "`full_output`, whose steps and counts are this method's.",
    ),
]
