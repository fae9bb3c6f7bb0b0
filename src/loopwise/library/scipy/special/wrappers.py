"""The functions of `scipy.special` that are not ufuncs, in terms of those that are."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special
from scipy.special import _ufuncs

from loopwise.library.intrinsics import Array, Scalar, is_static, refuse_unless, static
from loopwise.library.registry import implements, require_defaults
from loopwise.library.scipy.special.bessel_slopes import SIGNS

FACTORIALS = np.array([math.factorial(n) for n in range(21)])
"""Those that an int64 holds."""


@implements("scipy.special.zeta")
def zeta(x: Array, q: Array = None, out: Array = None) -> Array:
    return _ufuncs._riemann_zeta(x, out=out) if q is None else _ufuncs._zeta(x, q, out=out)


@implements("scipy.special.polygamma")
def polygamma(n: Array, x: Array) -> Array:
    n, x = np.asarray(n), np.asarray(x)
    higher = (-1.0) ** (n + 1) * special.gamma(n + 1.0) * zeta(n + 1, x)
    return np.where(n == 0, special.digamma(x), higher)


@implements("scipy.special.multigammaln")
def multigammaln(a: Array, d: int) -> Array:
    a = np.asarray(a)
    if np.ndim(d) > 0 or np.floor(d) != d:
        raise ValueError("d should be a positive integer (dimension)")
    if np.any(a <= 0.5 * (d - 1)):
        raise ValueError(f"condition a ({a}) > 0.5 * (d-1) ({0.5 * (d - 1)}) not met")
    total = np.zeros(a.shape, np.result_type(a, 1.0))
    for k in range(d):
        total += special.gammaln(a - k / 2)
    return total + d * (d - 1) / 4 * np.log(np.pi)


implements("scipy.special.softplus")(lambda x, **options: np.logaddexp(0, x, **options))
implements("scipy.special.assoc_laguerre")(lambda x, n, k=0.0: special.eval_genlaguerre(n, k, x))


# Counting


@implements("scipy.special.factorial")
def factorial(n: Array, exact: bool = False, extend: str = "zero") -> Array:
    require_defaults("scipy.special.factorial", extend=static(extend) == "zero")
    is_scalar, given = np.isscalar(n), np.asarray(n)
    if given.dtype.kind not in ("iu" if static(exact) else "iuf"):
        raise ValueError(f"Unsupported data type for `n` in factorial: {given.dtype}")
    if exact and is_scalar:
        if is_static(n) and n < 0:
            return 0
        # A branch on the sign would limit the result to 64 bits.
        refuse_unless(n >= 0, "An exact factorial has a negative argument here.", "Test it first.")
        return math.factorial(n)
    if exact:
        refuse_unless(
            np.all(given < len(FACTORIALS)),
            "An exact factorial in this array needs more than 64 bits.",
            "Leave `exact` out.",
        )
        return np.where(given < 0, 0, FACTORIALS[np.maximum(given, 0)])
    values = special.gamma(given + 1 if given.dtype.kind == "f" else given + 1.0)
    values = np.where(given < 0, 0, values)
    return values[()] if is_scalar else values.astype(np.float64)


def _integers(n: Scalar, k: Scalar) -> tuple[int, int]:
    if int(n) != n or int(k) != k:
        raise ValueError("Non-integer `N` and `k` with `exact=True` is not supported.")
    return int(n), int(k)


def _where_countable(n: Array, k: Array, count: Array) -> Array:
    return np.where((k <= n) & (n >= 0) & (k >= 0), count, 0)[()]


@implements("scipy.special.comb")
def comb(N: Array, k: Array, *, exact: bool = False, repetition: bool = False) -> Array:
    if static(exact):
        N, k = _integers(N, k)
        N = N + k - 1 if repetition and not (N == 0 and k == 0) else N
        return math.comb(max(N, 0), k if k >= 0 and N >= 0 else max(N, 0) + 1)
    N, k = np.asarray(N), np.asarray(k)
    if static(repetition):
        return np.where((k == 0) & (N >= 0), 1, special.binom(N + k - 1, k))[()]
    return _where_countable(N, k, special.binom(N, k))


@implements("scipy.special.perm")
def perm(N: Array, k: Array, exact: bool = False) -> Array:
    if static(exact):
        N, k = _integers(N, k)
        return math.perm(max(N, 0), k if k >= 0 and N >= 0 else max(N, 0) + 1)
    N, k = np.asarray(N), np.asarray(k)
    return _where_countable(N, k, special.poch(N - k + 1, k))


# Bessel functions


def _derivative_of(name: str) -> Callable[..., Array]:
    """The recurrence for the first derivative, applied `n` times (DLMF 10.6.7 and 10.29.5)."""
    function, (below, above) = getattr(special, name), SIGNS[name[0]]

    def derivative(v: Array, z: Array, n: int = 1) -> Array:
        n = static(n)
        if not isinstance(n, (int, np.integer)):
            raise TypeError("n must be a non-negative integer")
        if n < 0:
            raise ValueError("n must be a non-negative integer")
        if n == 0:
            return function(v, z)
        total, v = 0.0, np.asarray(v)
        for k in tuple(range(n + 1)):
            weight = math.comb(n, k) * below ** (n - k) * above**k / 2**n
            total = total + weight * function(v - n + 2 * k, z)
        return total

    return derivative


def _spherical(family: str) -> Callable[..., Array]:
    """SciPy's loops take no negative reals. `kn` alone is neither odd nor even."""
    value, slope = (getattr(_ufuncs, f"_spherical_{family}n{suffix}") for suffix in ("", "_d"))

    def function(n: Array, z: Array, derivative: bool = False) -> Array:
        n, z = np.asarray(n).astype(np.int64), np.asarray(z)
        loop: Any = slope if static(derivative) else value
        if z.dtype.kind == "c":
            return loop(n, z)
        y = loop(n, np.where(z < 0, -z, z))
        if family == "k":
            return np.where(z < 0, loop(n, z + 0j).real, y)[()] if np.any(z < 0) else y
        is_odd = (n + (family == "y") + bool(derivative)) % 2 == 1
        return np.where((z < 0) & is_odd, -y, y)[()]

    return function


for _family in "jyik":
    implements(f"scipy.special.{_family}vp")(_derivative_of(f"{_family}v"))
    implements(f"scipy.special.spherical_{_family}n")(_spherical(_family))
for _kind in "12":
    implements(f"scipy.special.h{_kind}vp")(_derivative_of(f"hankel{_kind}"))
