"""`fill`, `errors="collect"` and `vectorize`."""

import math

import numpy as np
import pytest

import loopwise as lw
from tests.oracle import OPTIONS

pytestmark = pytest.mark.usefixtures("quick_code")


class Unphysical(Exception):
    pass


def fragile(x):
    for k in range(3):
        if x * k > 10:
            raise Unphysical(f"{x} at {k}", np.full(2, x))
    inner = lw.vmap(lambda y: math.sqrt(y - x + 4))(np.arange(3.0))
    return math.log(x) + inner.sum(), [1, 2][int(x) // 3]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_each_failure_is_the_plain_exception(options):
    xs = [1.0, -1.0, 11.0, 3.5, 5.5, 4.5, 0.0, -9.0]
    (values, _), failures = lw.vmap(fragile, errors="collect", fill=np.nan, **options)(xs)
    assert [*failures] == np.flatnonzero(np.isnan(values)).tolist() == [1, 2, 4, 5, 6, 7]
    for k, failure in failures.items():
        with pytest.raises(Exception) as plain:
            fragile(xs[k])
        assert repr(failure) == repr(plain.value) and failure.example == k
    assert lw.vmap(fragile, errors="collect", **options)([1.0])[1] == {}


def test_a_failed_example_prints_once(capsys):
    def noisy(x):
        print(x)
        return 1 / x

    assert [*lw.vmap(noisy, errors="collect")([0, 2])[1]] == [0]
    assert capsys.readouterr().out == "0\n2\n"


def test_the_exception_of_a_callback_is_collected():
    lookup = lw.callback(lambda k: {1: 2.0}[k], like=0.0)
    _, failures = lw.vmap(lookup, errors="collect")([5, 1, 7])
    assert repr(failures) == repr({0: KeyError(5), 2: KeyError(7)})


def test_every_example_may_fail():
    def never(x):
        raise ValueError(x)

    assert repr(lw.vmap(never, errors="collect")([1, 2])[1]) == repr(
        {k - 1: ValueError(k) for k in (1, 2)}
    )
    for options in OPTIONS:
        results, ok = lw.vmap(never, errors="mask", fill=-1, **options)([1, 2])
        assert (results.tolist(), ok.tolist()) == ([-1, -1], [False, False])
    assert lw.vmap(never, errors="collect", fill=-1)([1, 2])[0].tolist() == [-1, -1]


@pytest.mark.parametrize("errors", ["mask", "collect"])
def test_misuse_of_a_combinator_is_no_failed_example(errors):
    def widen(x):
        return lw.while_loop(lambda y: x > 1, lambda y: np.ones(2), x)

    with pytest.raises(ValueError, match=r"from shape \(\) to shape \(2,\)"):
        lw.vmap(widen, errors=errors)([1.0, 2.0])


@pytest.mark.parametrize(
    ("fill", "held"), [(np.nan, [np.nan, 0, 0, 0]), (-1, [-1, -1, 0, 0]), (1, [1] * 4)]
)
def test_fill_where_the_dtype_can_hold_it(fill, held):
    def kinds(n):
        return np.float32(1 / n), np.full(2, n), np.uint8(n), n > 0

    results, _ = lw.vmap(kinds, errors="mask", fill=fill)([0, 1])
    np.testing.assert_array_equal([x[0].flat[0] for x in results], held)
    assert [x[1].flat[0] for x in results] == [1] * 4


def test_fill_needs_a_mask():
    with pytest.raises(ValueError, match="fill"):
        lw.vmap(abs, fill=0)


def step(x, y):
    return (x - y, "above") if x > y else (1 / (x - y - 1), "below")


@pytest.mark.parametrize("options", OPTIONS[::3], ids=str)
@pytest.mark.parametrize(
    "shapes", [((3, 1), (4,)), ((2, 3), (2, 3)), ((), (5,)), ((), ()), ((0, 2), (2,))]
)
def test_vectorize_broadcasts(shapes, options):
    x, y = (np.random.default_rng(k).normal(size=shape) for k, shape in enumerate(shapes))
    values, sides = lw.vectorize(step, **options)(x.T.copy().T, y=y)
    wanted = np.vectorize(step, otypes=[float, object])(x, y)
    np.testing.assert_array_equal(values, wanted[0], strict=True)
    assert sides.tolist() == wanted[1].tolist()


def test_core_dimensions():
    def project(matrix, v, scale):
        return scale * matrix @ v, np.array([v.min(), v.max()])

    args = np.arange(24.0).reshape(4, 1, 2, 3), np.arange(15.0).reshape(5, 3), 2
    signature = "(m,n), (n), () -> (m), (k)"
    found = lw.vectorize(project, signature)(*args)
    for got, wanted in zip(found, np.vectorize(project, signature=signature)(*args), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
    with pytest.raises(ValueError, match="inconsistent size for core dimension 'n'"):
        lw.vectorize(project, signature)(args[0], np.ones(4), 2)
    with pytest.raises(ValueError, match="not a valid signature"):
        lw.vectorize(project, "(n)")


def test_a_failure_costs_one_pixel():
    image = np.array([[1.0, 0, 2], [4, 5, 0]])
    values, failures = lw.vectorize(lambda x: 1 / x, errors="collect", fill=np.inf)(image)
    assert [*failures] == [(0, 1), (1, 2)] and type(failures[0, 1]) is ZeroDivisionError
    np.testing.assert_array_equal(values, [[1, np.inf, 0.5], [0.25, 0.2, np.inf]])


def test_vectorize_nests_with_derivatives():
    x, y = np.arange(3.0)[:, None], np.arange(4.0)
    slopes = lw.grad(lambda x: lw.vectorize(lambda a, b: a * a * b)(x, y).sum())(x)
    np.testing.assert_array_equal(slopes, 12 * x)
    np.testing.assert_array_equal(lw.vectorize(lw.grad(math.pow))(x, 2.0), 2 * x)


def test_vectorize_keeps_single_precision():
    x = np.linspace(1, 2, 5, dtype=np.float32)
    wanted = np.vectorize(lambda a: (a / 3, math.sqrt(a)))(x)
    for got, expected in zip(lw.vectorize(lambda a: (a / 3, math.sqrt(a)))(x), wanted, strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
