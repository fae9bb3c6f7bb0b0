"""The derivatives of Carlson's integrals and of Jacobi's functions, for real arguments.

The closed forms (DLMF 19.18) divide by differences of the arguments, and cancel where two are
close. So the integrand is differentiated instead, and summed by the trapezoidal rule in the
logarithm of the variable, which converges geometrically (Trefethen and Weideman, SIAM Review 56,
2014). Principal values have NaN as their slope.
"""

import numpy as np
from scipy import special

from loopwise.library.intrinsics import Scalar
from loopwise.library.registry import SLOPES, elementwise
from loopwise.library.scipy.special.rules import Rule, give_slopes, require_real

STEP = 0.25
DECAY = 38.0
"""The sum stops where the integrand has fallen to `exp(-DECAY)`."""


@elementwise()
def _integral(
    x: Scalar, y: Scalar, z: Scalar, p: Scalar, a: Scalar, b: Scalar, c: Scalar, d: Scalar
) -> Scalar:
    """Of `(t + x)**-a (t + y)**-b (t + z)**-c (t + p)**-d` over `t > 0`.

    The powers are multiples of 1/2 whose sum is at least 2.
    """
    least, most, at_zero = np.float64(np.inf), np.float64(0), np.float64(0)
    for shift, power in (x, a), (y, b), (z, c), (p, d):
        if not 0 <= shift < np.inf:
            return np.float64(np.nan)
        least = np.minimum(least, shift) if shift > 0 else least
        most, at_zero = np.maximum(most, shift), at_zero + (power if shift == 0 else 0.0)
    if at_zero >= 1:
        return np.float64(np.inf)
    total, log = np.float64(0), np.log(least) - DECAY / (1 - at_zero)
    while log < np.log(most) + DECAY:
        t = np.exp(log)
        factors = a * np.log(t + x) + b * np.log(t + y) + c * np.log(t + z) + d * np.log(t + p)
        total, log = total + np.exp(log - factors), log + STEP
    return STEP * total


def _slope(k: int, shifts: tuple[Scalar, ...], powers: tuple[Scalar, ...]) -> Scalar:
    """Of `_integral`, in the shift at position `k`."""
    raised = [np.float64(powers[i] + (i == k)) for i in (0, 1, 2, 3)]
    return 0.0 if powers[k] == 0 else -powers[k] * _integral(*map(np.float64, shifts), *raised)


def _integral_in(k: int) -> Rule:
    return lambda x, y, z, p, a, b, c, d, value: _slope(k, (x, y, z, p), (a, b, c, d))


SLOPES[f"{__name__}._integral"] = (*map(_integral_in, range(4)), None, None, None, None)


def _carlson(name: str, factor: float, *powers: float) -> tuple[Rule, ...]:
    """For a function that is `factor` times the integral with these `powers`."""
    padding = 4 - len(powers)

    def in_argument(k: int) -> Rule:
        def rule(*values: Scalar) -> Scalar:
            require_real(values[0], name)
            shifts = values[:-1] + (values[0],) * padding
            return factor * _slope(k, shifts, powers + (0.0,) * padding)

        return rule

    return tuple(map(in_argument, range(len(powers))))


def _second_kind(x: Scalar, y: Scalar, z: Scalar) -> Scalar:
    """The slope of `elliprg` in `z`."""
    return special.elliprf(x, y, z) / 4 - z * special.elliprd(x, y, z) / 12


def _agm(a: Scalar, b: Scalar, y: Scalar) -> Scalar:
    """The slope in `a`, which depends only on the ratio."""
    return (y / a) ** 2 * special.elliprd(0.0, (b / a) ** 2, 1.0) * (2 / (3 * np.pi))


def _jacobi_in_parameter(
    u: Scalar, m: Scalar, sn: Scalar, cn: Scalar, dn: Scalar, phase: Scalar
) -> tuple[Scalar, ...]:
    """From `ellipkinc(phase, m) == u`, with the whole half turns of the phase taken apart."""
    turns = np.rint(phase / np.pi)
    sine = sn if turns % 2 == 0 else -sn
    integral = sine**3 * special.elliprd(cn * cn, 1.0, dn * dn)
    if turns != 0:
        integral += 2 * turns * special.elliprd(0.0, 1.0, 1 - m)
    slope = -dn * integral / 6
    return cn * slope, -sn * slope, -sn * (sn / 2 + m * cn * slope) / dn, slope


give_slopes(
    ellipkm1=(lambda p, y: -special.elliprd(0.0, 1.0, p) / 6,),
    elliprf=(
        lambda x, y, z, value: -special.elliprd(y, z, x) / 6,
        lambda x, y, z, value: -special.elliprd(z, x, y) / 6,
        lambda x, y, z, value: -special.elliprd(x, y, z) / 6,
    ),
    elliprg=(
        lambda x, y, z, value: _second_kind(y, z, x),
        lambda x, y, z, value: _second_kind(z, x, y),
        lambda x, y, z, value: _second_kind(x, y, z),
    ),
    elliprc=_carlson("elliprc", 0.5, 0.5, 1.0),
    elliprd=_carlson("elliprd", 1.5, 0.5, 0.5, 1.5),
    elliprj=_carlson("elliprj", 1.5, 0.5, 0.5, 0.5, 1.0),
    agm=(_agm, lambda a, b, y: _agm(b, a, y)),
    ellipj=(
        lambda u, m, sn, cn, dn, phase: (cn * dn, -sn * dn, -m * sn * cn, dn),
        _jacobi_in_parameter,
    ),
)
