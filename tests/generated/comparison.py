"""Running a generated program compiled and as plain Python, and comparing the two."""

import functools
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
    except lw.UnsupportedError:
        raise
    except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError) as error:
        return error


def failed(row):
    return isinstance(row, Exception)


def is_stackable(row):
    """An integer that the stacked dtype might not hold exactly may fail its example."""
    integers = [] if failed(row) else [x for x in row if isinstance(x, int | np.integer)]
    return all(abs(int(x)) <= 2**53 for x in integers)


def assert_rows(actual, rows, rtol=0, *, joins=False):
    """With `joins`, a path that no example took may have widened the dtype."""
    expected = [np.stack(column) for column in zip(*rows, strict=True)]
    for got, wanted, *column in zip(actual, expected, *rows, strict=True):
        if joins and all(np.can_cast(np.asarray(x).dtype, got.dtype) for x in column):
            wanted = np.stack(column, dtype=got.dtype)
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


def assert_batch(mapped, args, rows, compare):
    """The first failure is raised. Without the examples that fail, the results are the same."""
    ok = np.array([not failed(row) for row in rows])
    if not ok.all():
        first = int(np.argmin(ok))
        error = outcome(mapped, args)
        assert_error(error, rows[first])
        assert error.example == first, f"examples differ: {error.example} is not {first}"
    if ok.any():
        survivors = [a[ok] for a in args]
        compare(leaves(mapped(*survivors)), list(itertools.compress(rows, ok)))
        for after, before in zip(survivors, args, strict=True):
            np.testing.assert_array_equal(after, before[ok], "an argument was modified")


def check_vmap(fn, args, rows, compare, options):
    assert_batch(lw.vmap(fn, **options), args, rows, compare)


def check_pfor(fn, args, rows, compare, options):
    def mapped(*arrays):
        return lw.pfor(lambda i: fn(*[a[i].copy() for a in arrays]), len(arrays[0]), **options)

    assert_batch(mapped, args, rows, compare)


def check_mask(fn, args, rows, compare, options):
    if all(map(failed, rows)):
        return check_vmap(fn, args, rows, compare, options)
    results, ok = lw.vmap(fn, errors="mask", **options)(*args)
    np.testing.assert_array_equal(ok, [not failed(row) for row in rows], "masks differ")
    compare([x[ok] for x in leaves(results)], list(itertools.compress(rows, ok)))


def check_jit(fn, args, rows, compare, options):
    compiled = lw.jit(fn, **options)
    for example, row in zip(zip(*args, strict=True), rows, strict=True):
        actual = outcome(compiled, example)
        if failed(actual) or failed(row):
            assert_error(actual, row)
        else:
            compare([np.asarray(x)[None] for x in actual], [row], joins=False)


def check_nested(fn, args, rows, compare, options):
    """Each outer example is a group of three that do not fail."""
    kept = [k for k, row in enumerate(rows) if not failed(row)]
    if not kept:
        return check_vmap(fn, args, rows, compare, options)
    groups = np.resize(kept, (len(rows), 3))
    results = lw.vmap(lw.vmap(fn), **options)(*(a[groups] for a in args))
    flat = [x.reshape(groups.size, *x.shape[2:]) for x in leaves(results)]
    compare(flat, [rows[k] for k in groups.flat])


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
    fn, joins = program.load(), "joins" in program.features
    compare = functools.partial(assert_rows, rtol=1e-9 if program.smooth else 0, joins=joins)
    for is_edited in [False, True][: 1 + ("edit" in fn.__globals__)]:
        if is_edited:
            fn.__globals__["edit"]()
        args = program.arguments(count)
        rows = [outcome(fn, example) for example in zip(*args, strict=True)]
        if joins and driver != "jit":
            kept = list(map(is_stackable, rows))
            args, rows = [a[kept] for a in args], list(itertools.compress(rows, kept))
        for options in ways if rows else ():
            CHECKS[driver](fn, args, rows, compare, options)
