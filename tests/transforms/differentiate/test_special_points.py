"""Library derivatives where the code takes a shortcut, and in tails that differences cannot see."""

import cmath
import importlib
import math

import mpmath as mp
import numpy as np
import pytest
from scipy import special

import loopwise as lw
from loopwise.library import registry, slopes
from loopwise.library.special import slopes as special_slopes
from tests.transforms.differentiate.checker import check_gradients

DIAGONAL = np.diag([3.0, -1.0, 2.0])


def projector(a):
    values, vectors = np.linalg.eigh(a)
    return values, vectors[:, :1] * vectors[:, 0].conj(), np.linalg.eigvalsh(a)


def polar_factor(a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return s, u @ vh


def case(name, fn, *examples):
    return pytest.param(fn, [np.array(column) for column in zip(*examples)], id=name)


SHORTCUTS = [
    case("eigh", projector, [DIAGONAL]),
    case("complex eigh", projector, [np.diag([1 + 0j, 2])]),
    case("svd", polar_factor, [DIAGONAL[:, :2]]),
    case("pinv", lambda a: np.linalg.pinv(a), [np.eye(3, 2)]),
    case("qr", lambda a: np.linalg.qr(a, "r") ** 2, [DIAGONAL]),
    case(
        "det",
        lambda a: np.linalg.det(a),
        [np.diag([0.0, 1, 2])],
        [np.diag([1.0, 2, 0])],
        [np.ones((3, 3))],
    ),
    case("solve", lambda a: np.linalg.solve(a, a[0] + 1), [np.eye(2)[::-1]]),
    case("cholesky", lambda a: np.linalg.cholesky(a), [np.eye(2)]),
    case("products", lambda x: (np.prod(x), np.cumprod(x), np.std(x)), [np.array([0.0, 2, 0])]),
    case("sinc", lambda x: np.sinc(x), [0.0], [1e-9], [0.3], [2.0]),
    case("power", lambda x, p: x**p, [2.0, 0.0], [2.0, 1.0], [1.0, 3.0]),
    case("whole power", lambda x, n: x**n, *([0.0, n] for n in range(4))),
    case("complex power", lambda z, p: complex(z) ** complex(p), [1 + 2j, 2 + 0j], [2j, 0j]),
    case("logaddexp", lambda a, b: np.logaddexp(a, b), [0.0, 0.0], [3.0, 3.0]),
    case("rect", lambda r, phi: cmath.rect(r, phi), [2.0, 0.0], [0.0, 0.0]),
    case("remainder", lambda x: math.remainder(x, 3.0), [0.0], [3.0]),
    case("fsum", lambda x: math.fsum(x * x), [np.array([0.0, 1e-9, 0.1, 3.0])]),
    case("erfc", lambda x: math.erfc(x), [0.0]),
    case("rgamma", lambda x: special.rgamma(x), [0.0], [-1.0], [-4.0]),
    case("beta", lambda a, b: special.beta(a, b), [-0.5, 0.5], [12.0, 12.0]),
    case("bessel", lambda x: (special.i1(x), special.j1(x), special.exprel(x)), [0.0], [1.0]),
    case("xlogy", lambda x, y: (special.xlogy(x, y), special.xlog1py(x, y)), [0.0, 2.0]),
    case("gammainc", lambda a, x: special.gammainc(a, x), [1.0, 1.0], [3.0, 4.0], [20.0, 20.0]),
    case("betainc", lambda *x: special.betainc(*x), [1.0, 1.0, 0.5], [2.0, 3.0, 0.2]),
    case("logsumexp", lambda a, b: special.logsumexp(a, b=b), [np.ones(2), np.array([0.0, 2])]),
]


@pytest.mark.parametrize(("fn", "args"), SHORTCUTS)
def test_a_shortcut_keeps_its_derivatives(fn, args):
    assert check_gradients(fn, *args, split_ties=True) >= len(args[0])


def test_a_length_has_zero_slope_at_the_origin():
    def lengths(x):
        return np.linalg.norm(x) + np.hypot(x[0], x[1]) + math.hypot(x[0], x[1])

    np.testing.assert_array_equal(lw.grad(lengths)(np.zeros(2)), [0, 0])


def lower_gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True)


TAILS = {
    "tanh": (lambda x: np.tanh(x), mp.tanh, [3.9, 4.1, -30]),
    "expm1": (lambda x: np.expm1(x), mp.expm1, [-50]),
    "arcsin": (lambda x: np.arcsin(x), mp.asin, [1e-20, 1 - 1e-12]),
    "logaddexp": (lambda x: np.logaddexp(x, 0), lambda x: mp.log1p(mp.exp(x)), [-60, 60]),
    "expit": (lambda x: special.expit(x), lambda x: 1 / (1 + mp.exp(-x)), [-60, 60]),
    "exprel": (lambda x: special.exprel(x), lambda x: mp.expm1(x) / x, [1e-12, -1e9, 600]),
    "erfcx": (lambda x: special.erfcx(x), lambda x: mp.exp(x * x) * mp.erfc(x), [5.01, 1e8]),
    "log_ndtr": (lambda x: special.log_ndtr(x), lambda x: mp.log(mp.ncdf(x)), [-1e6, -40, 12]),
    "i0e": (lambda x: special.i0e(x), lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), [-17, 1e9]),
    "betaln": (lambda a: special.betaln(a, 0.5), lambda a: mp.log(mp.beta(a, 0.5)), [11, 1e12]),
    "gammainc": (
        lambda a: special.gammainc(a, 300.0),
        lambda a: lower_gamma(a, 300),
        [200, 298.5, 305, 450],
    ),
}


@pytest.mark.parametrize(("fn", "exact", "points"), TAILS.values(), ids=TAILS)
def test_tails_keep_their_relative_precision(fn, exact, points):
    slopes = lw.vmap(lw.value_and_grad(lw.grad(fn)))(np.array(points, float))
    with mp.workdps(60):
        expected = [[float(mp.diff(exact, mp.mpf(x), n)) for x in points] for n in (1, 2)]
    np.testing.assert_allclose(slopes, expected, rtol=1e-10)


def test_every_rule_is_for_a_function_that_exists():
    """Without its rule, a function that has moved would be differentiated through its shortcuts."""
    for name in slopes.SLOPES | special_slopes.SLOPES:
        if name.startswith("loopwise."):
            importlib.import_module(name.rpartition(".")[0])
            assert name in {f"{fn.__module__}.{fn.__name__}" for fn in registry.SCALAR_FUNCTIONS}
