"""Equations whose unknown is a matrix: Sylvester's, Lyapunov's, and that of the square root.

Each is made triangular by complex Schur forms, and then solved by substitution (Bartels and Stewart
1972; Björck and Hammarling 1983). Derivatives are those that the equation implies. They solve a
Sylvester equation with the same forms, and are NaN where that is singular.
"""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from loopwise.library.arrays.operands import cast
from loopwise.library.elementary.floating import EPSILON
from loopwise.library.intrinsics import (
    Array,
    Scalar,
    derivative_order,
    make_complex,
    refuse_unless,
    static,
    stop_gradient,
)
from loopwise.library.linalg import balancing, lapack, schur
from loopwise.library.linalg.matrices import adjoint, complex_dtype, no_slope_where, working_copy
from loopwise.library.registry import implements, keeps_types, require_defaults
from loopwise.library.scipy.linalg.arguments import (
    checked,
    doubled,
    is_square,
    lapack_dtype,
    require_single,
    square_matrices,
)

LARGEST_DIRECT = 9
"""Up to this size, SciPy solves the discrete Lyapunov equation as one linear system."""


class Form(NamedTuple):
    """The matrix `basis @ upper @ adjoint(basis)`."""

    upper: Array
    basis: Array


def _form(a: Array) -> Form:
    t = working_copy(stop_gradient(a))
    if lapack.suits(t, lapack.SCHUR_IN_LANES):
        return Form(*schur.triangular(*lapack.schur(t)))
    divisor = schur.safe_divisor(t)
    t /= divisor
    basis = (np.arange(len(t))[:, None] == balancing.isolate(t)[0]).astype(t.dtype)
    schur.to_hessenberg(t, basis)
    upper, basis = schur.triangular(t, basis, schur.to_schur(t, basis))
    return Form(upper * divisor, basis)


def _divisors(a: Form, b: Form) -> tuple[Array, Scalar]:
    """The sums of their eigenvalues, and whether any was so small that it had to be replaced."""
    sums = np.diagonal(a.upper)[:, None] + np.diagonal(b.upper)
    largest = max(np.max(np.abs(a.upper), initial=0.0), np.max(np.abs(b.upper), initial=0.0))
    least = max(EPSILON * largest, sums.size * schur.NEGLIGIBLE)
    is_small = np.abs(sums) <= least
    return np.where(is_small, least, sums), np.any(is_small)


def _substitute(a: Form, b: Form, divisors: Array, q: Array, is_real: bool) -> Array:
    """The `x` for which `a @ x + x @ b` is `q`."""
    y = adjoint(a.basis) @ q @ b.basis
    m, n = y.shape
    for j in range(n):
        for i in range(m - 1, -1, -1):
            total = y[i, j]
            for k in range(i + 1, m):
                total -= a.upper[i, k] * y[k, j]
            for k in range(j):
                total -= y[i, k] * b.upper[k, j]
            y[i, j] = total / divisors[i, j]
    x = a.basis @ y @ adjoint(b.basis)
    return x.real if is_real else x


def _with_slopes(x: Array, residual: Callable[[Array], Array], a: Form, b: Form) -> Array:
    """As `as_root`, where the residual's derivative takes `dx` to `a @ dx + dx @ b`."""
    for _ in tuple(range(derivative_order())):
        (divisors, is_singular), error = _divisors(a, b), residual(x)
        step = _substitute(a, b, divisors, error - stop_gradient(error), x.dtype.kind == "f")
        x = x - no_slope_where(is_singular, step)
    return x


def _sylvester(a: Array, b: Array, q: Array, left: Form, right: Form) -> tuple[Array, Scalar]:
    """The solution, and whether the equation is singular."""
    dtype, (divisors, is_singular) = lapack_dtype(a, b, q), _divisors(left, right)
    x = _substitute(left, right, divisors, doubled(stop_gradient(q), dtype), dtype.kind == "f")
    return cast(_with_slopes(x, lambda x: a @ x + x @ b - q, left, right), dtype), is_singular


@implements("scipy.linalg.solve_sylvester")
def solve_sylvester(a: Array, b: Array, q: Array) -> Array:
    a, b, q = checked(a), checked(b), np.asarray(q)
    require_single("solve_sylvester", a, b, q)
    if not is_square(a) or not is_square(b):
        raise ValueError("expected square matrix")
    if q.shape != (len(a), len(b)):
        raise ValueError(f"shapes {a.shape}, {b.shape} and {q.shape} not aligned")
    return _sylvester(a, b, q, _form(a), _form(b))[0]


@implements("scipy.linalg.solve_continuous_lyapunov")
def solve_continuous_lyapunov(a: Array, q: Array) -> Array:
    a, q = np.atleast_2d(checked(a), checked(q))
    require_single("solve_continuous_lyapunov", a, q)
    if not is_square(a) or not is_square(q):
        raise ValueError(f"Matrix {'q' if is_square(a) else 'a'} should be square.")
    if len(a) != len(q):
        raise ValueError("Matrix a and q should have the same shape.")
    form = _form(a)
    mirrored = Form(adjoint(form.upper)[::-1, ::-1], form.basis[:, ::-1])
    x, is_singular = _sylvester(a, adjoint(a), q, form, mirrored)
    if is_singular:
        warnings.warn(
            'Input "a" has an eigenvalue pair whose sum is very close to or exactly zero. '
            "The solution is obtained via perturbing the coefficients.",
            RuntimeWarning,
            stacklevel=2,
        )
    return x


@implements("scipy.linalg.solve_discrete_lyapunov")
def solve_discrete_lyapunov(a: Array, q: Array, method: str | None = None) -> Array:
    a, q = np.asarray(a), np.asarray(q)
    require_single("solve_discrete_lyapunov", a, q)
    n = a.shape[0]
    if method is None:
        method = "direct" if static(n <= LARGEST_DIRECT) else "bilinear"
    if method.lower() == "direct":
        system = np.eye(n * n) - np.kron(a, np.conjugate(a))
        return scipy.linalg.solve(system, q.ravel()).reshape(q.shape)
    if method.lower() != "bilinear":
        raise ValueError(f"Unknown solver {method}")
    # Cayley's transform takes the unit disc to the left half of the plane.
    inverse = scipy.linalg.inv(a + np.eye(n))
    return solve_continuous_lyapunov(inverse @ (a - np.eye(n)), -2 * inverse @ q @ adjoint(inverse))


def _triangular_root(t: Array) -> Array:
    """The principal one, in which the root of a negative number is `+1j` times a positive one."""
    root = np.zeros_like(t)
    for j in range(len(t)):
        root[j, j] = np.sqrt(make_complex(t[j, j].real, t[j, j].imag + 0.0))
        for i in range(j - 1, -1, -1):
            total, divisor = t[i, j], root[i, i] + root[j, j]
            for k in range(i + 1, j):
                total -= root[i, k] * root[k, j]
            refuse_unless(
                divisor != 0 or total == 0,
                "This singular matrix has no square root that its Schur form can give.",
                "Add a small multiple of the identity to it.",
            )
            root[i, j] = total / divisor if divisor != 0 else total
    return root


def _square_root(a: Array) -> tuple[Array, Scalar]:
    """As complex numbers, and whether `a` has a negative eigenvalue."""
    if not np.all(np.isfinite(a)):
        return np.full(a.shape, complex(np.nan, np.nan)) * a, False
    upper, basis = _form(a)
    values, root = np.diagonal(upper), Form(_triangular_root(upper), basis)
    if np.any(values == 0):
        warnings.warn(
            "Matrix is singular. The result might be inaccurate or the array might not have a "
            "square root.",
            scipy.linalg.LinAlgWarning,
            stacklevel=3,
        )
    x = _with_slopes(basis @ root.upper @ adjoint(basis), lambda x: x @ x - a, root, root)
    # The root of a zero that rounding has moved is far above the rounding error.
    is_singular = np.any(np.abs(values) <= 16 * EPSILON * np.max(np.abs(values)))
    return no_slope_where(is_singular, x), np.any((values.real < 0) & (values.imag == 0))


@implements("scipy.linalg.sqrtm")
@keeps_types
def sqrtm(A: Array, disp: Any = None, blocksize: Any = None) -> Array:
    require_defaults("scipy.linalg.sqrtm", disp=disp is None, blocksize=blocksize is None)
    a = square_matrices(A)
    require_single("sqrtm", a)
    root, has_negative = _square_root(a)
    root = cast(root, complex_dtype(a))
    return root if a.dtype.kind == "c" or has_negative else root.real
