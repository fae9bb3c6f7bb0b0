"""Each entry of the function table, compiled, against the plain loop or against mpmath."""

import cmath
import math
import sys
import warnings

import mpmath
import numpy as np
import pytest

import loopwise as lw
from loopwise.frontend.objects import table
from loopwise.library import registry
from tests.library.catalogue import SECTIONS, resolve
from tests.library.entry import Entry
from tests.oracle import (
    LANES,
    SECOND_OPINION,
    assert_refused,
    assert_same_error,
    leaves,
    plain_loop,
)
from tools import list_functions

pytestmark = pytest.mark.usefixtures("two_ways", "narrow_gangs")

ENTRIES = [
    pytest.param(entry, id=f"{section.__name__.rpartition('.')[2]}-{k}-{entry.names.split()[0]}")
    for section in SECTIONS
    for k, entry in enumerate(section.ENTRIES)
    if sys.version_info >= entry.python
]
LISTED = {name for entry in ENTRIES for name in entry.values[0].names.split()}


def parts(x):
    return np.stack([x.real, x.imag]) if x.dtype.kind == "c" else x[None]


def against_mpmath(entry, actual):
    """The true values rounded to the dtype of `actual`, and what that rounding took off them."""
    with mpmath.workprec(200):
        true = [entry.exact(*map(mpmath.mpf, map(float, row))) for row in zip(*entry.args)]
        rounded = np.array([float(value) for value in true]).astype(actual.dtype)
        return rounded, [value - float(near) for value, near in zip(true, rounded)]


def errors(entry, actual, expected):
    """How far off each element is, in the unit of the entry's bound. Edge values must match."""
    lost = 0
    if entry.exact:
        expected, lost = against_mpmath(entry, actual)
    finite = np.isfinite(parts(expected))
    np.testing.assert_array_equal(parts(actual)[~finite], parts(expected)[~finite])
    if not entry.rtol and not entry.exact:
        zeros = (parts(actual) == 0) & (parts(expected) == 0)
        signs = [np.signbit(parts(x)) & zeros for x in (actual, expected)]
        np.testing.assert_array_equal(*signs, "a zero has the wrong sign")
    size = np.hypot.reduce(np.where(finite, abs(parts(expected)), 0))
    size = np.minimum(size, 0.75 * np.finfo(size.dtype).max)  # The largest has no spacing.
    if entry.rtol:
        unit = size.max(tuple(range(1, size.ndim)), keepdims=True, initial=1)
    else:
        unit = np.spacing(size)
    gaps = np.where(finite, parts(actual).astype(float) - parts(expected), 0) / unit
    if entry.exact:
        gaps -= np.where(finite, [float(x / float(step)) for x, step in zip(lost, unit)], 0)
    return np.hypot.reduce(abs(gaps))


def assert_within_bound(entry):
    columns = plain_loop(entry.call, *entry.args)
    # The NumPy back end calls the originals, which bounds against mpmath do not describe.
    for options in [LANES] if entry.exact else [LANES, SECOND_OPINION]:
        results = leaves(lw.vmap(entry.call, **options)(*entry.args))
        for k, (actual, expected) in enumerate(zip(results, columns, strict=True)):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), f"result {k}"
            if expected.dtype.kind in "fc":
                off = errors(entry, actual, expected)
                wrong = ~(off <= (entry.ulp or entry.rtol))
                assert not wrong.any(), (
                    f"result {k} is off by up to {off.max():.3g} at {np.argwhere(wrong)[:3]}: "
                    f"{actual[wrong][:3]} for {expected[wrong][:3]}"
                )
            else:
                np.testing.assert_array_equal(actual, expected, f"result {k}")


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings(action="ignore"):
        yield


@pytest.mark.parametrize("entry", ENTRIES)
def test_entry(entry):
    if entry.raises:
        assert_same_error(entry.call, *entry.args)
    else:
        assert_within_bound(entry)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_error_past_the_bound_is_noticed(dtype):
    args = (np.array([1.0, 1.5], dtype),)
    nudge = 3 * float(np.finfo(dtype).eps)
    assert_within_bound(Entry("", lambda x: x + nudge, args, ulp=3, exact=lambda x: x))
    with pytest.raises(AssertionError, match="off by up to 3"):
        assert_within_bound(Entry("", lambda x: x + nudge, args, ulp=2.9, exact=lambda x: x))


def unlisted(names):
    """Those of `names` that exist here and that no entry uses, under any name."""
    listed = [resolve(name) for name in LISTED]
    return sorted(name for name in names if resolve(name) not in [None, *listed])


def test_every_registered_function_has_an_entry():
    table.load_library()
    natives = [name for name in table.NATIVES if name.startswith("numpy.")]
    names = [*registry.REPLACEMENTS, *registry.UFUNC_LOOPS, *natives]
    operations = {
        "functools.cache",
        "functools.lru_cache",
        "numpy.errstate",
        "numpy.flatiter",
        "numpy.generic",
        "numpy.ndarray.flags",
    }  # The front end's tests.
    functions = [name for name in names if not name.endswith("__") and name not in operations]
    assert unlisted(functions) == ["numpy.ndarray.resize"]


def test_resizing_in_place_is_refused():
    assert_refused(lambda x: x.copy().resize(4), np.ones((2, 3)), match="np.resize")


def test_every_numeric_ufunc_has_an_entry():
    ufuncs = [name for name, value in vars(np).items() if isinstance(value, np.ufunc)]
    assert unlisted(f"numpy.{name}" for name in ufuncs) == ["numpy.isnat"]


@pytest.mark.parametrize("module", [math, cmath])
def test_every_function_of_math_has_an_entry(module):
    names = [name for name, value in vars(module).items() if callable(value) and name[0] != "_"]
    assert unlisted(f"{module.__name__}.{name}" for name in names) == []


def test_every_listed_name_exists():
    assert [name for name in LISTED if resolve(name) is None] == []


def test_the_docs_page_is_up_to_date():
    page = list_functions.TARGET.read_text(encoding="utf-8")
    assert page == list_functions.page(), "run `python -m tools.list_functions`"
