"""The derivatives of hypergeometric functions and orthogonal polynomials, in the argument.

Each is a multiple of the same kind of function with shifted parameters (DLMF 13.3, 15.5, 18.9).
"""

import numpy as np
from scipy import special

from loopwise.library.intrinsics import Scalar
from loopwise.library.scipy.special.rules import give_slopes


def _of_degree(n: Scalar, slope: Scalar) -> Scalar:
    """`slope` has the degree `n - 1`, and SciPy's conventions for negative degrees vary."""
    return slope if n > 0 else 0.0 if n == 0 else np.nan


def _gegenbauer(n: Scalar, alpha: Scalar, x: Scalar) -> Scalar:
    return _of_degree(n, 2 * alpha * special.eval_gegenbauer(n - 1, alpha + 1, x))


def _legendre(n: Scalar, x: Scalar) -> Scalar:
    return _gegenbauer(max(n, -1 - n), 0.5, x)


def _first_kind(n: Scalar, x: Scalar) -> Scalar:
    return n * special.eval_chebyu(n - 1, x)


def _jacobi(n: Scalar, a: Scalar, b: Scalar, x: Scalar) -> Scalar:
    return _of_degree(n, (n + a + b + 1) / 2 * special.eval_jacobi(n - 1, a + 1, b + 1, x))


def _shifted_jacobi(n: Scalar, p: Scalar, q: Scalar, x: Scalar, y: Scalar) -> Scalar:
    return 2 * _jacobi(n, p - q, q - 1, 2 * x - 1) / special.binom(2 * n + p - 1, n)


def _laguerre(n: Scalar, alpha: Scalar, x: Scalar) -> Scalar:
    return _of_degree(n, -special.eval_genlaguerre(n - 1, alpha + 1, x))


def _hyp2f1(a: Scalar, b: Scalar, c: Scalar, z: Scalar, y: Scalar) -> Scalar:
    return 0.0 if a * b == 0 else a * b / c * special.hyp2f1(a + 1, b + 1, c + 1, z)


def _lpmv(m: Scalar, v: Scalar, x: Scalar, y: Scalar) -> Scalar:
    square = (1 - x) * (1 + x)
    return -special.lpmv(m + 1, v, x) / np.sqrt(square) - m * x * y / square


give_slopes(
    hyp0f1=(None, lambda b, z, y: special.hyp0f1(b + 1, z) / b),
    hyp1f1=(None, None, lambda a, b, z, y: a / b * special.hyp1f1(a + 1, b + 1, z)),
    hyp2f1=(None, None, None, _hyp2f1),
    hyperu=(None, None, lambda a, b, x, y: -a * special.hyperu(a + 1, b + 1, x)),
    wright_bessel=(None, None, lambda a, b, x, y: special.wright_bessel(a, a + b, x)),
    lpmv=(None, None, _lpmv),
    eval_legendre=(None, lambda n, x, y: _legendre(n, x)),
    eval_sh_legendre=(None, lambda n, x, y: 2 * _legendre(n, 2 * x - 1)),
    eval_chebyt=(None, lambda n, x, y: _first_kind(n, x)),
    eval_chebyc=(None, lambda n, x, y: _first_kind(n, x / 2)),
    eval_sh_chebyt=(None, lambda n, x, y: 2 * _first_kind(n, 2 * x - 1)),
    eval_chebyu=(None, lambda n, x, y: _gegenbauer(n, 1.0, x)),
    eval_chebys=(None, lambda n, x, y: _gegenbauer(n, 1.0, x / 2) / 2),
    eval_sh_chebyu=(None, lambda n, x, y: 2 * _gegenbauer(n, 1.0, 2 * x - 1)),
    eval_gegenbauer=(None, None, lambda n, alpha, x, y: _gegenbauer(n, alpha, x)),
    eval_jacobi=(None, None, None, lambda n, a, b, x, y: _jacobi(n, a, b, x)),
    eval_sh_jacobi=(None, None, None, _shifted_jacobi),
    eval_laguerre=(None, lambda n, x, y: _laguerre(n, 0.0, x)),
    eval_genlaguerre=(None, None, lambda n, alpha, x, y: _laguerre(n, alpha, x)),
    eval_hermite=(None, lambda n, x, y: _of_degree(n, 2 * n * special.eval_hermite(n - 1, x))),
    eval_hermitenorm=(None, lambda n, x, y: _of_degree(n, n * special.eval_hermitenorm(n - 1, x))),
)
