"""Running a generated program compiled and as plain Python, and comparing the two."""

import itertools

import numpy as np

import loopwise as lw
from tests.oracle import OPTIONS, assert_close, leaves

DRIVERS = ["vmap", "vmap", "mask", "jit", "vmap", "pfor", "nested"]
BATCH_SIZES = [37, 70, 37, 70, 1]


def outcome(fn, example):
    """The leaves of the result, or the exception."""
    try:
        with np.errstate(all="ignore"):
            return leaves(fn(*(x.copy() for x in example)))
    except (ArithmeticError, AssertionError, LookupError, ValueError) as error:
        return error


def failed(row):
    return isinstance(row, Exception)


def assert_rows(actual, rows, rtol):
    expected = [np.stack(column) for column in zip(*rows, strict=True)]
    for got, wanted in zip(actual, expected, strict=True):
        assert_close(got, wanted, rtol)
        if wanted.dtype.kind == "f" and not rtol:
            zero = wanted == 0
            assert (np.signbit(got[zero]) == np.signbit(wanted[zero])).all(), (
                "signs of zeros differ"
            )


def assert_error(actual, expected):
    if failed(actual) and not failed(expected):
        raise AssertionError(f"plain Python does not raise {actual!r}") from actual
    assert failed(actual), f"plain Python raises {expected!r}"
    same = type(actual) is type(expected) and str(actual) == str(expected)
    assert same, f"errors differ: {actual!r} is {expected!r} in plain Python"


def assert_batch(mapped, args, rows, rtol):
    """The first failure is raised. Without the examples that fail, the results are the same."""
    ok = np.array([not failed(row) for row in rows])
    if not ok.all():
        first = int(np.argmin(ok))
        error = outcome(mapped, args)
        assert_error(error, rows[first])
        assert error.example == first, f"examples differ: {error.example} is not {first}"
    if ok.any():
        survivors = [a[ok] for a in args]
        assert_rows(leaves(mapped(*survivors)), list(itertools.compress(rows, ok)), rtol)
        for after, before in zip(survivors, args, strict=True):
            np.testing.assert_array_equal(after, before[ok], "an argument was modified")


def check_vmap(fn, args, rows, rtol, options):
    assert_batch(lw.vmap(fn, **options), args, rows, rtol)


def check_pfor(fn, args, rows, rtol, options):
    def mapped(*arrays):
        return lw.pfor(lambda i: fn(*[a[i].copy() for a in arrays]), len(arrays[0]), **options)

    assert_batch(mapped, args, rows, rtol)


def check_mask(fn, args, rows, rtol, options):
    if all(map(failed, rows)):
        return check_vmap(fn, args, rows, rtol, options)
    results, ok = lw.vmap(fn, errors="mask", **options)(*args)
    np.testing.assert_array_equal(ok, [not failed(row) for row in rows], "masks differ")
    assert_rows([x[ok] for x in leaves(results)], list(itertools.compress(rows, ok)), rtol)


def check_jit(fn, args, rows, rtol, options):
    compiled = lw.jit(fn, **options)
    for example, row in zip(zip(*args, strict=True), rows, strict=True):
        actual = outcome(compiled, example)
        if failed(actual) or failed(row):
            assert_error(actual, row)
        else:
            assert_rows([np.asarray(x)[None] for x in actual], [row], rtol)


def check_nested(fn, args, rows, rtol, options):
    """Each outer example is a group of three that do not fail."""
    kept = [k for k, row in enumerate(rows) if not failed(row)]
    if not kept:
        return check_vmap(fn, args, rows, rtol, options)
    groups = np.resize(kept, (len(rows), 3))
    results = lw.vmap(lw.vmap(fn), **options)(*(a[groups] for a in args))
    flat = [x.reshape(groups.size, *x.shape[2:]) for x in leaves(results)]
    assert_rows(flat, [rows[k] for k in groups.flat], rtol)


CHECKS = {
    "vmap": check_vmap,
    "pfor": check_pfor,
    "mask": check_mask,
    "jit": check_jit,
    "nested": check_nested,
}


def setting(program):
    """The driver and the batch size, which follow from the seed."""
    return DRIVERS[program.seed % len(DRIVERS)], BATCH_SIZES[program.seed % len(BATCH_SIZES)]


def check(program, ways=OPTIONS):
    """Raises `AssertionError` for a difference, and `lw.UnsupportedError` for a refusal."""
    driver, count = setting(program)
    fn, args = program.load(), program.arguments(count)
    rows = [outcome(fn, example) for example in zip(*args, strict=True)]
    for options in ways:
        CHECKS[driver](fn, args, rows, 1e-9 if program.smooth else 0, options)
