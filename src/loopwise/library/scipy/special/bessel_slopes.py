"""The derivatives of Bessel's functions and their kin, in the argument (DLMF 9 to 12).

The recurrences that do not divide by the argument are used, since they also hold at zero.
"""

import math

import numpy as np
from scipy import special
from scipy.special import _ufuncs

from loopwise.library.intrinsics import Scalar
from loopwise.library.scipy.special.rules import Rule, give_slopes, require_real, whole

SIGNS = {"j": (1, -1), "y": (1, -1), "h": (1, -1), "i": (1, 1), "k": (-1, -1)}
"""For each family, those of the orders below and above in its derivative."""


def _cylindrical(name: str) -> Rule:
    function, (below, above) = getattr(special, name), SIGNS[name[0]]
    return lambda v, z, y: (below * function(v - 1, z) + above * function(v + 1, z)) / 2


def _scaled(name: str, rate: complex) -> Rule:
    """For a function that is multiplied by `exp(rate * z)`."""
    unscaled = _cylindrical(name)
    return lambda v, z, y: unscaled(v, z, y) + rate * y


def _scaled_by_a_part(name: str) -> Rule:
    """A factor `exp(-abs(z.real))` or `exp(-abs(z.imag))` has no complex derivative."""
    unscaled = _cylindrical(name)

    def rule(v: Scalar, x: Scalar, y: Scalar) -> Scalar:
        require_real(x, name)
        return unscaled(v, x, y) - np.sign(x) * y if name == "ive" else unscaled(v, x, y)

    return rule


def _of_whole_order(name: str) -> Rule:
    general = _cylindrical(name)
    return lambda n, x, y: general(whole(n), x, y)


def _spherical(name: str) -> Rule:
    function, (below, above) = getattr(_ufuncs, name), SIGNS[name.removeprefix("_spherical_")[0]]

    def rule(n: Scalar, z: Scalar, y: Scalar) -> Scalar:
        lower = below * n * function(abs(n - 1), z)
        return (lower + above * (n + 1) * function(n + 1, z)) / (2 * n + 1)

    return rule


def _airye(x: Scalar, ai: Scalar, aip: Scalar, bi: Scalar, bip: Scalar) -> tuple[Scalar, ...]:
    require_real(x, "airye")
    rate = 0.0 if x < 0 else np.sqrt(x)
    return aip + rate * ai, x * ai + rate * aip, bip - rate * bi, x * bi - rate * bip


def _struve_source(v: Scalar, x: Scalar) -> Scalar:
    """The term that Struve's recurrence has beyond Bessel's."""
    return np.power(x / 2, v) * special.rgamma(v + 1.5) / math.sqrt(math.pi)


def _struve(v: Scalar, x: Scalar, y: Scalar) -> Scalar:
    return (special.struve(v - 1, x) - special.struve(v + 1, x) + _struve_source(v, x)) / 2


def _modstruve(v: Scalar, x: Scalar, y: Scalar) -> Scalar:
    return (special.modstruve(v - 1, x) + special.modstruve(v + 1, x) + _struve_source(v, x)) / 2


def _kelvin(x: Scalar, be: Scalar, ke: Scalar, bep: Scalar, kep: Scalar) -> tuple[Scalar, ...]:
    return bep, kep, 1j * be - bep / x, 1j * ke - kep / x


for _name in "jv", "yv", "iv", "kv", "hankel1", "hankel2":
    give_slopes(**{_name: (None, _cylindrical(_name))})
for _name in "jve", "yve", "ive":
    give_slopes(**{_name: (None, _scaled_by_a_part(_name))})
for _name in (f"_spherical_{family}n{suffix}" for family in "jyik" for suffix in ("", "_d")):
    give_slopes(**{_name: (None, _spherical(_name))})

give_slopes(
    kve=(None, _scaled("kve", 1)),
    hankel1e=(None, _scaled("hankel1e", -1j)),
    hankel2e=(None, _scaled("hankel2e", 1j)),
    yn=(None, _of_whole_order("yv")),
    kn=(None, _of_whole_order("kv")),
    y0=(lambda x, y: -special.y1(x),),
    y1=(lambda x, y: special.y0(x) - y / x,),
    k0=(lambda x, y: -special.k1(x),),
    k1=(lambda x, y: -special.k0(x) - y / x,),
    k0e=(lambda x, y: y - special.k1e(x),),
    k1e=(lambda x, y: y - special.k0e(x) - y / x,),
    airy=(lambda z, ai, aip, bi, bip: (aip, z * ai, bip, z * bi),),
    airye=(_airye,),
    struve=(None, _struve),
    modstruve=(None, _modstruve),
    kelvin=(_kelvin,),
    ber=(lambda x, y: special.berp(x),),
    bei=(lambda x, y: special.beip(x),),
    ker=(lambda x, y: special.kerp(x),),
    kei=(lambda x, y: special.keip(x),),
    berp=(lambda x, y: -special.bei(x) - y / x,),
    beip=(lambda x, y: special.ber(x) - y / x,),
    kerp=(lambda x, y: -special.kei(x) - y / x,),
    keip=(lambda x, y: special.ker(x) - y / x,),
    pbdv=(None, lambda v, x, y, slope: (slope, (x * x / 4 - v - 0.5) * y)),
)
