"""The plain loop, which is the specification, and the comparison of compiled code with it."""

import dataclasses

import numpy as np
import pytest

import loopwise as lw

OPTIONS = [
    {"backend": backend, "strategy": strategy}
    for backend in ("native", "numpy")
    for strategy in ("lanes", "batch")
]
"""Each way to run a `vmap`. A comparison is made for all of them, except in `tests/frontend`."""
LANES, SECOND_OPINION = OPTIONS[0], OPTIONS[-1]
"""These two share nothing after the front end, and only the first needs LLVM."""


def leaves(nest):
    if dataclasses.is_dataclass(nest):
        nest = [getattr(nest, field.name) for field in dataclasses.fields(nest)]
    if isinstance(nest, dict):
        nest = [nest[key] for key in sorted(nest)]
    if isinstance(nest, tuple | list):
        return [leaf for item in nest for leaf in leaves(item)]
    return [] if nest is None else [nest]


def plain_loop(fn, *args):
    """The stacked leaves of `fn` on each example. An exception gains the attribute `example`."""
    rows = []
    with np.errstate(all="ignore"):
        for k in range(len(args[0])):
            try:
                rows.append(leaves(fn(*(a[k].copy() for a in args))))
            except Exception as error:
                error.example = k
                raise
    return [np.stack(column) for column in zip(*rows, strict=True)]


def assert_close(actual, expected, rtol=0):
    if rtol and expected.dtype.kind in "fc":
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(actual, expected, rtol, rtol * scale, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def assert_same(fn, *args, rtol=0):
    """`vmap(fn)` gives the plain loop's dtypes, shapes and values, and leaves `args` alone."""
    args = [np.asarray(a) for a in args]
    originals = [a.copy() for a in args]
    expected = plain_loop(fn, *args)
    for options in OPTIONS:
        actual = leaves(lw.vmap(fn, **options)(*args))
        for got, wanted in zip(actual, expected, strict=True):
            assert_close(got, wanted, rtol)
        for after, before in zip(args, originals, strict=True):
            np.testing.assert_array_equal(after, before, "an argument was modified")


def assert_same_error(fn, *args):
    """`vmap(fn)` raises the plain loop's exception: its class and message, for the same example."""
    args = [np.asarray(a) for a in args]
    with pytest.raises(Exception) as plain:
        plain_loop(fn, *args)
    for options in OPTIONS:
        with pytest.raises(plain.type) as compiled:
            lw.vmap(fn, **options)(*args)
        assert compiled.type is plain.type
        assert str(compiled.value) == str(plain.value)
        assert compiled.value.example == plain.value.example


def assert_refused(fn, *args, match):
    with pytest.raises(lw.UnsupportedError, match=match) as refusal:
        lw.vmap(fn)(*map(np.asarray, args))
    return refusal.value
