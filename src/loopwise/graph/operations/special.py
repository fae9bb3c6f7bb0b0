"""Special functions. They are SciPy's, but with TensorFlow's values outside their domains."""

from collections.abc import Callable

import numpy as np
import scipy  # It imports `special` only when that is used.

from loopwise.api.derivatives import jvp, stop_gradient
from loopwise.graph.operations.arguments import BINARY, UNARY
from loopwise.graph.operations.registry import declare_all, operation
from loopwise.library.intrinsics import Array


def _special(name: str) -> Callable[..., Array]:
    return lambda *operands: getattr(scipy.special, name)(*operands).astype(operands[0].dtype)


def _of_second_kind(name: str) -> Callable[..., Array]:
    """A Bessel function with a pole at zero, whose value it keeps for negative numbers."""
    function = _special(name)
    return lambda x: function(np.where(x < 0, 0, x))


declare_all(UNARY, Erf=_special("erf"), Erfc=_special("erfc"), Erfinv=_special("erfinv"))
declare_all(UNARY, Ndtri=_special("ndtri"), Digamma=_special("psi"))
declare_all(UNARY, Lgamma=lambda x: _special("gammaln")(np.where(x == -np.inf, np.inf, x)))
declare_all(UNARY, Dawsn=_special("dawsn"), Spence=_special("spence"))
declare_all(UNARY, BesselI0=_special("i0"), BesselI0e=_special("i0e"), BesselJ0=_special("j0"))
declare_all(UNARY, BesselI1=_special("i1"), BesselI1e=_special("i1e"), BesselJ1=_special("j1"))
declare_all(UNARY, BesselK0=_of_second_kind("k0"), BesselK0e=_of_second_kind("k0e"))
declare_all(UNARY, BesselK1=_of_second_kind("k1"), BesselK1e=_of_second_kind("k1e"))
declare_all(UNARY, BesselY0=_of_second_kind("y0"), BesselY1=_of_second_kind("y1"))
declare_all(UNARY, FresnelSin=lambda x: scipy.special.fresnel(x)[0].astype(x.dtype))
declare_all(UNARY, FresnelCos=lambda x: scipy.special.fresnel(x)[1].astype(x.dtype))


def _positive(parameter: Array) -> Array:
    """SciPy has a limit at zero, where TensorFlow has NaN."""
    return np.where(parameter > 0, parameter, np.nan)


declare_all(
    BINARY,
    Igamma=lambda a, x: _special("gammainc")(np.where(x == 0, 1, _positive(a)), x),
    Igammac=lambda a, x: _special("gammaincc")(_positive(a), x),
)
declare_all("T T T -> T", Betainc=_special("betainc"))


@operation("Expint", UNARY)
def exponential_integral(x: Array) -> Array:
    return _special("expi")(np.where((x < 0) | np.isinf(x), np.nan, x))


@operation("Zeta", BINARY)
def zeta(s: Array, q: Array) -> Array:
    """At a pole in `q` it is infinite only if both sides agree, as for an even `s`."""
    has_no_limit = (q <= 0) & (q == np.floor(q)) & (s % 2 != 0) & (s != 1)
    return np.where(has_no_limit, np.nan, _special("zeta")(s, q))


@operation("Polygamma", BINARY)
def polygamma(n: Array, x: Array) -> Array:
    order = stop_gradient(n).astype(np.float64)
    factor = (2 * (order % 2) - 1) * np.exp(_special("gammaln")(order + 1))
    higher = (factor * zeta(order + 1, x.astype(np.float64))).astype(x.dtype)
    digamma = _special("psi")(np.where(x == 0, np.nan, x))
    return np.where(n == 0, digamma, np.where(n == np.floor(n), higher, np.nan))


@operation("IgammaGradA", BINARY)
def igamma_slope(a: Array, x: Array) -> Array:
    """The slope of `Igamma` in `a`."""
    _, slope = jvp(scipy.special.gammainc, (a, x), (np.ones_like(a), np.zeros_like(x)))
    return np.where(x == 0, 0, np.where(a > 0, slope, np.nan)).astype(a.dtype)
