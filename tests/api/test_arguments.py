"""What `vmap` and `jit` take and give back."""

import array
import collections
import dataclasses
import functools
import inspect

import numpy as np
import pandas as pd
import pytest

import loopwise as lw
from tests.oracle import assert_close, assert_same

CUBE = np.random.default_rng(0).normal(size=(5, 4, 3))
MATRIX, VECTOR = CUBE[0], CUBE[0, :, 0].copy()
Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass(frozen=True)
class Body:
    mass: float
    at: Point


def double(x):
    """Twice `x`."""
    return x * 2


@pytest.mark.parametrize(("source", "target"), [(0, 2), (1, 0), (2, 1), (-1, -1), (-3, -2)])
def test_axes(source, target):
    assert_close(lw.vmap(double, source, target)(CUBE), np.moveaxis(CUBE * 2, source, target))


@pytest.mark.parametrize("in_axes", [(1, None), [1, None], (np.int64(-1), None)])
def test_shared_argument(in_axes):
    assert_close(lw.vmap(lambda x, y: x - y, in_axes)(MATRIX, VECTOR), MATRIX.T - VECTOR)


def test_shared_arguments_need_not_be_numbers():
    def fn(x, mode, function, missing, weights):
        return function(x) if mode == "call" and missing is None else x * weights[1]

    mapped = lw.vmap(fn, (0, None, None, None, None))
    assert_close(mapped(VECTOR, "call", double, None, [1, 3]), VECTOR * 2)
    assert_close(mapped(VECTOR, "call", abs, None, [1, 3]), abs(VECTOR))
    assert_close(mapped(VECTOR, "weigh", double, None, [1, 3]), VECTOR * 3)


def test_nests_of_axes():
    def fn(body, extra):
        return {"row": body.at.y * body.mass, "pair": (extra["b"] + body.at.x, extra["a"])}

    in_axes = Body(None, Point(0, 1)), {"a": 0, "b": None}
    out_axes = {"pair": (-1, 0), "row": 1}
    body = Body(2.5, Point(VECTOR, MATRIX.T))
    result = lw.vmap(fn, in_axes, out_axes)(body, {"b": CUBE[0, 0], "a": MATRIX})
    assert_close(result["row"], MATRIX.T * 2.5)
    assert_close(result["pair"][0], CUBE[0, 0][:, None] + VECTOR)
    assert_close(result["pair"][1], MATRIX)


def test_one_axis_covers_a_nest():
    nest = {"body": Body(VECTOR, Point(MATRIX, None)), "rest": (VECTOR, (VECTOR,))}
    result = lw.vmap(lambda x: x)(nest)
    assert result["body"].at.y is None
    assert_close(result["body"].at.x, MATRIX)
    assert_close(result["rest"][1][0], VECTOR)


def test_keyword_arguments_are_mapped_over_their_first_axis():
    mapped = lw.vmap(lambda x, *, fn, self=1: x * fn + self, in_axes=1)
    assert_close(mapped(MATRIX.T, fn=VECTOR), MATRIX * VECTOR[:, None] + 1)
    assert_close(mapped(MATRIX.T, self=[1, 2, 3, 4], fn=MATRIX), MATRIX**2 + [[1], [2], [3], [4]])
    assert_close(lw.vmap(double)(x=VECTOR), VECTOR * 2)


@pytest.mark.parametrize(
    "xs",
    [
        [1, 2, 3],
        [1, 2.5, True],
        [[1, 2], [3, 4], [5, 6]],
        [np.float32(1), np.float32(2)],
        [],
        range(3, 9, 2),
        list(range(20_000)),
        array.array("d", [1, 2, 3]),
        pd.Series([1.5, 2.5, 3.5], index=[9, 4, 0]),
        pd.Series([1, 2, 3], dtype="Int64"),
        pd.Index([4, 5]),
        pd.DataFrame(MATRIX),
        pd.DataFrame(MATRIX)[1][::-1],
    ],
    ids=lambda xs: type(xs).__name__,
)
def test_array_likes(xs):
    assert_close(lw.vmap(double)(xs), np.asarray(xs) * 2)


def layouts(x):
    packed = np.zeros(x.shape, [("pad", "u1"), ("x", x.dtype)])
    packed["x"] = x
    return {
        "row-major": x.copy(),
        "column-major": np.asfortranarray(x),
        "reversed": x[::-1, ::-1],
        "stepped": np.repeat(x, 2, 0)[::2],
        "broadcast": np.broadcast_to(x[:1], x.shape),
        "read-only": np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
        "byte-swapped": x.astype(x.dtype.newbyteorder()),
        "unaligned": packed["x"],
    }


@pytest.mark.parametrize("dtype", [float, np.int16, complex])
def test_one_function_takes_every_layout_in_turn(dtype):
    mapped, whole = lw.vmap(lambda x: x - x[0]), lw.jit(double)
    for x in layouts((CUBE * 50).astype(dtype).reshape(20, 3)).values():
        assert_close(mapped(x), x - x[:, :1])
        assert_close(whole(x), x * 2)
        assert_close(lw.pfor(lambda i: x[i, i % 3], 20), x[range(20), np.arange(20) % 3] + 0)


def test_one_function_takes_every_dtype_in_turn():
    mapped = lw.vmap(lambda x: x + x * x)
    for code in "?bBhHiIqQfdFD":
        xs = np.arange(0, 120, 3).astype(code)
        assert_close(mapped(xs), xs + xs * xs)


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0), (0, 0), (1, 1)])
def test_empty_axes(shape):
    xs = np.ones(shape, np.float32)
    assert_close(lw.vmap(double)(xs), xs * 2)
    assert_close(lw.jit(double)(xs), xs * 2)


@pytest.mark.parametrize("transform", [lw.vmap, lw.jit])
def test_results_are_private_and_writable(transform):
    x = MATRIX.copy()
    first, second, captured = transform(lambda x: (x, x, VECTOR))(x)
    for result in (first, captured):
        result[...] = 0
    assert_close(x, MATRIX)
    assert VECTOR.all()
    if transform is lw.vmap:
        assert_close(second, MATRIX)


@pytest.mark.parametrize("transform", [lw.vmap, lw.jit])
def test_function_that_only_writes_to_its_argument_is_refused(transform):
    def fn(x):
        x[0] = 1

    with pytest.raises(lw.UnsupportedError, match="inplace"):
        transform(fn)(MATRIX)


def test_jit_keeps_python_scalars_weak():
    scale = lw.jit(lambda x, by=2: x * by)
    for by in [3, 0.1, True, 1j, np.float64(0.1), np.array(0.1)]:
        result, expected = scale(np.float32(3), by=by), np.float32(3) * by
        assert (type(result), result) == (type(expected), expected)


def test_decorated_functions_and_methods():
    class Spring:
        stiffness = 3.0

        @lw.jit
        def force(self, x):
            return -self.stiffness * x

        @functools.partial(lw.vmap, in_axes=(None, 0))
        def energies(self, x):
            return -self.force(x) * x

        def __call__(self, x):
            return self.force(x)

    assert Spring().force(2.0) == -6
    assert_close(Spring().energies(VECTOR), 3 * VECTOR * VECTOR)
    assert_close(lw.vmap(Spring())(VECTOR), -3 * VECTOR)
    for wrapped in (lw.jit(double), lw.vmap(double)):
        assert (wrapped.__name__, wrapped.__doc__) == ("double", "Twice `x`.")
        assert inspect.signature(wrapped) == inspect.signature(double)


def test_other_callables():
    assert_same(np.sqrt, abs(VECTOR))
    assert_same(max, VECTOR, -VECTOR)
    assert_same(functools.partial(lambda a, x, b: a * x + b, 2, b=0.5), VECTOR)


def test_nested_maps():
    outer = lw.vmap(lw.vmap(lambda a, b: a - b, (None, 0)), (0, None), out_axes=1)
    for a, b in [(VECTOR, CUBE.ravel()), (CUBE.ravel(), VECTOR), (VECTOR, VECTOR[:0])]:
        assert_close(outer(a, b), a - b[:, None])
    assert_close(lw.vmap(lw.vmap(lw.vmap(double), 1), 2)(CUBE), CUBE.T * 2)
    assert_close(lw.jit(lw.vmap(lw.jit(lw.jit(double))))(CUBE), CUBE * 2)


def test_maps_made_inside_a_compiled_function():
    def fn(rows):
        def shifted(row):
            row[0] += rows[0, 1]
            return row

        return lw.vmap(shifted, out_axes=1)(rows), lw.jit(shifted)(rows[1].copy()), rows

    assert_same(fn, CUBE)


def test_unequal_batch_sizes_before_and_after_compiling():
    mapped = lw.vmap(lambda x, y: x + y)
    for first, second in [(3, 5), (4, 4), (7, 1), (0, 2)]:
        if first == second:
            assert mapped(np.ones(first), np.ones(second)).shape == (first,)
        else:
            with pytest.raises(ValueError, match=f"{first}.*{second}"):
                mapped(np.ones(first), np.ones(second))


@pytest.mark.parametrize(
    ("axes", "args", "kind", "message"),
    [
        ({"in_axes": 1}, [VECTOR], ValueError, "in_axes.*1"),
        ({"in_axes": -2}, [VECTOR], ValueError, "in_axes.*-2"),
        ({"in_axes": (0, 0)}, [VECTOR], ValueError, "in_axes.*2.*1"),
        ({"in_axes": ({"a": 0},)}, [{"b": VECTOR}], ValueError, "in_axes"),
        ({"in_axes": 0.0}, [VECTOR], TypeError, "in_axes.*float"),
        ({"in_axes": None}, [VECTOR], ValueError, "at least one"),
        ({"out_axes": 1}, [VECTOR], ValueError, "out_axes.*1"),
        ({"out_axes": (0, 0)}, [VECTOR], ValueError, "out_axes"),
        ({"out_axes": None}, [VECTOR], (TypeError, ValueError), "out_axes"),
        ({}, [], ValueError, "at least one"),
        ({}, [2.0], ValueError, "0 axes"),
        ({}, ["text"], TypeError, "str"),
        ({}, [[[[1], [2, 3]], [[3]]]], ValueError, "shape"),
        ({}, [VECTOR, VECTOR], TypeError, "argument"),
    ],
)
def test_misuse(axes, args, kind, message):
    with pytest.raises(kind, match=message):
        lw.vmap(double, **axes)(*args)


@pytest.mark.parametrize("transform", [lw.vmap, lw.jit])
@pytest.mark.parametrize(("dtype", "name"), [("O", "object"), ("e", "float16")])
def test_arrays_that_do_not_hold_plain_numbers(transform, dtype, name):
    with pytest.raises((TypeError, lw.UnsupportedError), match=name):
        transform(double)(np.array([1, 2]).astype(dtype))


def test_captured_object_array_names_the_line():
    names = np.array(["a", None])
    with pytest.raises((TypeError, lw.UnsupportedError)) as error:
        lw.pfor(lambda i: names[i], 2)
    text = "\n".join([str(error.value), *getattr(error.value, "__notes__", [])])
    assert "object" in text and "names[i]" in text


@pytest.mark.parametrize(
    ("option", "value", "kind"),
    [
        ("backend", "fortran", ValueError),
        ("strategy", "fast", ValueError),
        ("errors", "ignore", ValueError),
        ("threads", 0, ValueError),
        ("threads", 1.5, TypeError),
        ("fastmath", "no", TypeError),
        ("colour", "red", TypeError),
    ],
)
def test_bad_options(option, value, kind):
    with pytest.raises(kind, match=option):
        lw.vmap(double, **{option: value})(VECTOR)


def test_arguments_keep_their_identity():
    point = collections.namedtuple("Point", "x")
    others = lw.jit(lambda one, every: sum(1 for x in every if x is not one))
    for make in (lambda: {"x": 1.0}, lambda: [1.0], lambda: point(1.0)):
        every = [make(), make()]
        assert [others(one, every) for one in (every[0], make(), every[1])] == [1, 2, 1]


def test_the_identity_of_a_chosen_view_is_refused():
    def fn(a):
        tail = a[2:]
        return (tail if a[0] < 1 else a[:2]) is tail

    with pytest.raises(lw.UnsupportedError, match="like views"):
        lw.vmap(fn)(np.zeros((2, 4)))
