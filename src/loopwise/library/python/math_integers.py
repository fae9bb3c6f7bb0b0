"""The `math` functions that give integers.

They compute with Python's `int`, which is checked: one that must be kept beyond 64 bits raises
`OverflowError`.
"""

from collections.abc import Callable

import numpy as np

from loopwise.library.intrinsics import Scalar, as_float, is_real, wide_binomial, wide_factorial
from loopwise.library.python.messages import type_name
from loopwise.library.registry import implements


def _index(n: Scalar) -> int:
    """`operator.index` for numbers."""
    if not (isinstance(n, int) or np.result_type(n).kind in "iu"):
        raise TypeError(f"'{type_name(n)}' object cannot be interpreted as an integer")
    return int(n)


def _counts(n: Scalar, k: Scalar) -> tuple[int, int]:
    n, k = _index(n), _index(k)
    if n < 0:
        raise ValueError("n must be a non-negative integer")
    if k < 0:
        raise ValueError("k must be a non-negative integer")
    return n, k


def _rounding(ufunc: np.ufunc) -> Callable[[Scalar], Scalar]:
    method = f"__{ufunc.__name__}__"

    def function(x: Scalar, /) -> Scalar:
        if not is_real(x) and hasattr(x, method):
            return getattr(x, method)()
        return int(x if isinstance(x, int) else ufunc(as_float(x)))

    return function


implements("math.floor")(_rounding(np.floor))
implements("math.ceil")(_rounding(np.ceil))


@implements("math.trunc")
def trunc(x: Scalar, /) -> Scalar:
    if not hasattr(x, "__trunc__"):
        raise TypeError(f"type {type_name(x)} doesn't define __trunc__ method")
    return int(x) if is_real(x) else x.__trunc__()


@implements("math.gcd")
def gcd(*integers: Scalar) -> int:
    result = 0
    for n in integers:
        result = int(np.gcd(_index(n), result))
    return abs(result)


@implements("math.lcm")
def lcm(*integers: Scalar) -> int:
    result = 1
    for n in integers:
        result *= abs(_index(n)) // max(gcd(result, n), 1)
    return result


@implements("math.isqrt")
def isqrt(n: Scalar, /) -> int:
    n = _index(n)
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = int(np.sqrt(float(np.int64(n))))  # Rounding can make this one too large, but not less.
    return root - 1 if root * root > n else root


@implements("math.factorial")
def factorial(n: Scalar, /) -> int:
    if _index(n) < 0:
        raise ValueError("factorial() not defined for negative values")
    return wide_factorial(int(n))


@implements("math.perm")
def perm(n: Scalar, k: Scalar = None, /) -> int:
    if k is None:
        return factorial(n)
    n, k = _counts(n, k)
    return wide_binomial(n, k) * wide_factorial(k if k <= n else 0)


@implements("math.comb")
def comb(n: Scalar, k: Scalar, /) -> int:
    return wide_binomial(*_counts(n, k))
