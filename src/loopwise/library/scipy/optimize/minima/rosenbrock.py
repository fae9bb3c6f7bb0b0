"""Rosenbrock's valley (1960), chained through any number of variables, to try minimizers on."""

import numpy as np

from loopwise.library.arrays.operands import inexact
from loopwise.library.intrinsics import Array
from loopwise.library.registry import implements


@implements("scipy.optimize.rosen")
def rosen(x: Array) -> Array:
    x = inexact(x)
    this, following = x[:-1], x[1:]
    return np.sum(100 * (following - this * this) ** 2 + (1 - this) ** 2, axis=0)


@implements("scipy.optimize.rosen_der")
def rosen_der(x: Array) -> Array:
    x = inexact(x)
    this, following = x[:-1], x[1:]
    height, slopes = following - this * this, np.zeros_like(x)
    slopes[1:] = 200 * height
    slopes[:-1] -= 400 * height * this
    slopes[:-1] -= 2 * (1 - this)
    return slopes
