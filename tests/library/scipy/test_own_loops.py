"""The special functions that have no vector form, and so run SciPy's own loops."""

import numpy as np
import pytest
from scipy import special, stats

import loopwise as lw
from tests.oracle import assert_same

pytestmark = pytest.mark.usefixtures("two_ways", "quick_code")

UFUNCS = [*{x: None for x in vars(special).values() if isinstance(x, np.ufunc)}]
INTEGER = np.dtype(int).char


@pytest.mark.parametrize("group", range(4))
@pytest.mark.filterwarnings("ignore")
def test_every_ufunc(group):
    ufuncs = tuple((f, min(codes.count(INTEGER) for codes in f.types)) for f in UFUNCS[group::4])

    def all_of_them(a):
        return [f(*(int(a[k]) if k < n else a[k] for k in range(f.nin))) for f, n in ufuncs]

    rows = np.array([[1, 2, 0.5, 0.25, 0.125], [0.3, 0.4, 0.6, 0.7, 0.8], [2, 3, 4, 1.5, 0.5]])
    assert_same(all_of_them, rows, rtol=1e-12)


def test_each_dtype_has_its_own_loop():
    def each(n, x, single, z):
        bessel = special.jv(single, single), special.jv(x, z), special.jv(single, np.complex64(z))
        return special.eval_legendre(n, x), special.erf(z), special.airy(z), *bessel

    x = np.linspace(-0.9, 0.9, 11)
    assert_same(each, np.arange(11), x, x.astype(np.float32) + 1, x + 1j * x[::-1])


def test_arrays_and_shared_arguments():
    orders = np.arange(20.0)
    assert_same(lambda x: special.jv(orders, x) + special.struve(0, orders[3]), np.arange(5.0))


def test_only_the_examples_that_get_there_call_it():
    def guarded(n, x):
        return special.eval_legendre(n, x) if n < 100 else 0.0

    degrees = np.where(np.arange(40) % 3 == 1, 10**15, np.arange(40))
    assert_same(guarded, degrees, np.linspace(-0.9, 0.9, 40))


def test_threads():
    x = np.linspace(0.1, 30, 50_000)
    np.testing.assert_array_equal(lw.vmap(lambda x: special.kv(0.3, x))(x), special.kv(0.3, x))


def test_a_missing_derivative_is_refused():
    with pytest.raises(lw.UnsupportedError, match="`jv`, in its argument number 1, has no deriv"):
        lw.grad(lambda order: special.jv(order, 2.0))(1.0)


@pytest.mark.parametrize("action", ["raise", "warn"])
@pytest.mark.parametrize(
    "function",
    [
        special.erfc,
        lambda x: special.k0(-x),
        lambda x: special.lambertw(x),
        lambda x: x + special.erfc(100.0),
        lambda x: stats.expon.cdf(x),
        lambda x: x + stats.norm.sf(100.0),
        lambda x: x + stats.rice.sf(100.0, 1.0),
    ],
)
def test_a_request_to_be_told_of_errors_is_refused(function, action):
    compiled = lw.jit(function)
    quiet = compiled(100.0)
    with special.errstate(all=action), pytest.raises(lw.UnsupportedError, match="error state"):
        compiled(100.0)
    np.testing.assert_array_equal(compiled(100.0), quiet)


def test_other_functions_do_not_ask_for_the_error_state(monkeypatch):
    monkeypatch.setattr(special, "geterr", None)
    with special.errstate(all="raise"):
        assert lw.jit(lambda x: np.exp(x))(0.0) == 1


def test_a_graph_refuses_it():
    x = lw.graph.Graph().placeholder(np.float64, ())
    with pytest.raises(lw.UnsupportedError, match="SciPy's own code"):
        lw.jit(special.struve)(0.0, x)
