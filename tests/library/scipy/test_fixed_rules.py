"""The rules on samples against SciPy's, for every count and layout, and at run-time lengths."""

import numpy as np
import pytest
from scipy import integrate

from loopwise.frontend.objects import table
from tests.oracle import assert_same

pytestmark = pytest.mark.usefixtures("quick_code", "two_ways")

rng = np.random.default_rng(0)


def assert_as_scipy(name, y, **options):
    ours = table.replacement(f"scipy.integrate.{name}")
    try:
        expected = getattr(integrate, name)(y, **options)
    except (ValueError, IndexError) as error:
        with pytest.raises(type(error)):
            ours(y, **options)
    else:
        with np.errstate(all="ignore"):
            actual = ours(y, **options)
        rtol = 1e-5 if y.dtype == np.float32 else 1e-12
        np.testing.assert_allclose(actual, expected, rtol, rtol, strict=True)


@pytest.mark.parametrize("dtype", [float, np.float32, int, complex])
@pytest.mark.parametrize("name", ["simpson", "cumulative_simpson", "cumulative_trapezoid", "romb"])
def test_every_count_and_layout(name, dtype):
    for count in range(10):
        for shape, axis in ((count,), -1), ((count, 2), 0), ((2, count, 3), 1):
            y, x = rng.uniform(-9, 9, shape).astype(dtype), np.cumsum(rng.random(shape), axis)
            assert_as_scipy(name, y, axis=axis)
            assert_as_scipy(name, y, dx=0.3, axis=axis)
            if name != "romb" and count:
                for given in x, np.arange(count) ** 2, np.arange(count) // 2, np.arange(count + 1):
                    assert_as_scipy(name, y, x=given, axis=axis)
            if name.startswith("cumulative"):
                assert_as_scipy(name, y, axis=axis, initial=0)
                assert_as_scipy(name, y, axis=axis, initial=1.5)


def test_lengths_may_depend_on_the_example():
    def areas(y, n):
        x = np.cumsum(abs(y))[:n]
        return (
            integrate.simpson(y[:n], x=x),
            integrate.simpson(y[:n]),
            integrate.cumulative_simpson(y[:n], x=x, initial=0).sum(),
            integrate.cumulative_trapezoid(y[:n], x).sum(),
        )

    assert_same(areas, rng.normal(size=(6, 20)), [1, 2, 3, 4, 19, 20], rtol=1e-12)
