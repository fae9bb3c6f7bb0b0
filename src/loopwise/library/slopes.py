"""The derivatives of the library's scalar functions.

A function has a rule for each argument, which takes all the arguments and then all the results, and
gives the slope of each result; None where there is none. For complex arguments, a rule gives the
complex derivative. Rules are compiled like the functions, and so can be differentiated in turn.
A function with no entry here is differentiated as it is written.
"""

import numpy as np

from loopwise.library.registry import SLOPES

SLOPES.update(
    {
        "numpy.exp": (lambda x, y: y,),
        "numpy.log": (lambda x, y: 1 / x,),
        "numpy.sin": (lambda x, y: np.cos(x),),
        "numpy.cos": (lambda x, y: -np.sin(x),),
        "loopwise.library.elementary.trigonometric.sincos": (lambda x, sin, cos: (cos, -sin),),
        "numpy.tanh": (lambda x, y: 1 - y * y,),
        "numpy.power": (
            lambda x, p, y: 0 * p if p == 0 else p * x ** (p - 1),
            lambda x, p, y: 0 * p if x == 0 else y * np.log(x),
        ),
    }
)
