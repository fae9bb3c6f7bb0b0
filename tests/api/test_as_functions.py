"""Compiled functions, used as any other function is."""

import concurrent.futures
import copy
import dataclasses
import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest

import loopwise as lw
from tests.oracle import assert_close

XS = np.array([1.0, 2.0, 4.0])
TRANSFORMATIONS = [lw.jit, lw.vmap, lw.grad, lw.value_and_grad, lw.jacobian, lw.hessian]


def line(x: float, slope=2.0, offset=0.0, *, sign=1.0) -> float:
    """A straight line."""
    return sign * (x * slope + offset)


@lw.vmap(in_axes=(0, None))
@lw.grad(argnums=1)
def decorated(x, w):
    return x * w * w


@lw.custom_jvp
def steep(x):
    return x


steep.defjvp(lambda primals, tangents: (steep(*primals), 3 * tangents[0]))


class Spring:
    def __init__(self, stiffness):
        self.stiffness = stiffness

    @lw.vmap
    def energies(self, x):
        return self.stiffness * x * x / 2

    @lw.grad
    def force(self, x):
        return -self.stiffness * x * x / 2

    @lw.jit(fastmath=True)
    @lw.vmap
    def forces(self, x):
        return self.force(x)

    @classmethod
    @lw.vmap
    def doubled(cls, x):
        return 2 * x

    @staticmethod
    @lw.vmap
    def product(x, y):
        return x * y


@pytest.mark.parametrize("transform", [*TRANSFORMATIONS, lw.custom_jvp])
def test_name_signature_and_docstring(transform):
    wrapped = transform(line)
    for name in ("__name__", "__qualname__", "__module__", "__doc__"):
        assert getattr(wrapped, name) == getattr(line, name)
    assert inspect.signature(wrapped) == inspect.signature(line)
    assert inspect.unwrap(wrapped) is line


@pytest.mark.parametrize("transform", TRANSFORMATIONS)
def test_the_signature_without_unwrapping(transform):
    assert inspect.getfullargspec(transform(line)) == inspect.getfullargspec(line)


@pytest.mark.parametrize("transform", TRANSFORMATIONS)
def test_decorators_with_options(transform):
    assert repr(transform(threads=1)(line)) == repr(transform(fn=line, threads=1))
    assert repr(transform()(line)) == repr(transform(line))
    with pytest.raises(TypeError, match="colour"):
        transform(colour="red")(line)
    with pytest.raises(TypeError, match="function"):
        transform(None)


def test_decorator_with_options_inside_a_compiled_function():
    def fn(rows):
        @lw.vmap(in_axes=(1, None))
        def scaled(column, by):
            return column.sum() * by

        return scaled(rows, by=2)

    assert_close(lw.jit(fn)(np.outer(XS, XS)), 14 * XS)


def test_repr():
    assert repr(decorated) == "<loopwise vmap(grad(decorated, argnums=1), in_axes=(0, None))>"
    assert repr(lw.jit(line, fastmath=True)) == "<loopwise jit(line, fastmath=True)>"
    assert repr(steep) == "<loopwise custom_jvp(steep)>"


def test_in_axes_cover_arguments_that_come_by_keyword_or_by_default():
    mapped = lw.vmap(line, (0, None, 0))
    assert_close(mapped(XS, slope=3.0, offset=[1, 2, 3]), XS * 3 + [1, 2, 3])
    assert_close(mapped(offset=XS, x=XS, sign=-XS), -XS * (XS * 3))
    assert_close(mapped(XS), XS * 2)
    with pytest.raises(TypeError, match="multiple values"):
        mapped(XS, x=XS)


def test_keyword_that_has_no_axis_is_shared():
    assert_close(lw.vmap(line)(XS, slope=3.0, sign=np.array(-1)), XS * -3)
    assert_close(lw.vmap(lambda x, how: how[0](x) + how[1])(XS, how=(abs, 1)), XS + 1)


def test_number_that_is_mapped_is_named():
    with pytest.raises(ValueError, match=r"`slope`.*in_axes=\(0, None\)"):
        lw.vmap(line)(XS, 3.0)


def test_argnums_cover_arguments_that_come_by_keyword():
    assert lw.grad(line)(x=1.0, sign=-1.0) == -2
    assert lw.grad(line, (2, 0))(5.0, offset=1.0) == (1, 2)
    assert_close(lw.vmap(lw.jacobian(line, 1))(slope=XS, x=-XS), -XS)
    assert lw.check(lw.grad(line, (2, 0)), 5.0, offset=1.0).derivatives == 2
    with pytest.raises(TypeError, match="argnums"):
        lw.grad(line, 1)(1.0)


def test_methods_pass_over_self():
    spring = Spring(3.0)
    for stiffness in (3.0, 5.0):
        spring.stiffness = stiffness
        assert_close(spring.energies(XS), stiffness * XS * XS / 2)
        assert_close(Spring.energies(spring, x=list(XS)), stiffness * XS * XS / 2)
        assert_close(spring.forces(XS), -stiffness * XS)
        assert spring.force(2.0) == -2 * stiffness
    assert_close(Spring.doubled(XS), 2 * XS)
    assert_close(spring.product(XS, XS), XS * XS)
    assert list(inspect.signature(spring.energies).parameters) == ["x"]


def test_self_that_is_a_nest_is_an_argument_like_any_other():
    @dataclasses.dataclass
    class Body:
        mass: float

        @lw.vmap
        def momenta(self, speed):
            return self.mass * speed

        @lw.grad
        def slope(self, speed):
            return self.mass * speed

    assert_close(Body(2.0).momenta(XS), 2 * XS)
    assert_close(Body(XS).momenta(XS), XS * XS)
    assert Body(2.0).slope(3.0) == Body(3.0)


def by_pickle(x):
    return pickle.loads(pickle.dumps(x))


def by_cloudpickle(x):
    return pickle.loads(pytest.importorskip("cloudpickle").dumps(x))


@pytest.mark.parametrize("duplicate", [by_pickle, by_cloudpickle, copy.copy, copy.deepcopy])
def test_pickles_and_copies(duplicate):
    for named in (decorated, steep, Spring.forces):
        assert duplicate(named) is named
    made = lw.vmap(lw.grad(line, 1), (0, None), threads=1)
    made.note = "kept"
    assert_close(made(XS, 2.0), XS)
    other = duplicate(made)
    assert (repr(other), other.note, other.__doc__) == (repr(made), "kept", line.__doc__)
    assert_close(other(XS, 2.0), XS)
    assert_close(duplicate(Spring(2.0).energies)(XS), XS * XS)
    assert duplicate(lw.grad(steep))(1.0) == 3


def test_local_function_keeps_its_source_in_a_cloudpickle():
    def halve(x):
        while x > 1:
            x /= 2
        return x

    assert_close(by_cloudpickle(lw.vmap(lambda x: halve(x)))(3 * XS), np.full(3, 0.75))


def test_executor_is_copied_but_not_pickled():
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        mapped = lw.vmap(line, executor=pool)
        assert repr(copy.deepcopy(mapped)) == repr(mapped) != repr(lw.vmap(line))
        assert repr(by_pickle(mapped)) == repr(lw.vmap(line))


CELL = """
import loopwise as lw

def halve(x):
    while x > 1:
        x /= 2
    return x

@lw.custom_jvp
def solve(x):
    return halve(x)

@solve.defjvp
def rule(primals, tangents):
    return solve(*primals), 7 * tangents[0]

@lw.vmap
@lw.value_and_grad
def both(x):
    return solve(x)
"""

NOTEBOOK = f"""
import cloudpickle, linecache, pickle, sys
linecache.cache["<cell-1>"] = 0, None, {CELL!r}.splitlines(True), "<cell-1>"
exec(compile({CELL!r}, "<cell-1>", "exec"))
assert pickle.loads(pickle.dumps(both)) is both
sys.stdout.buffer.write(cloudpickle.dumps(both))
"""


def test_notebook_function_reaches_a_process_that_cannot_import_it():
    pytest.importorskip("cloudpickle")
    sent = subprocess.run([sys.executable, "-c", NOTEBOOK], stdout=subprocess.PIPE, check=True)
    values, slopes = pickle.loads(sent.stdout)([3.0, 20.0])
    assert (values.tolist(), slopes.tolist()) == ([0.75, 0.625], [7, 7])


def test_a_number_is_differentiated_whatever_its_parameter_is_called():
    assert lw.grad(lambda cls, x: cls * cls * x)(3.0, 1.0) == 6.0
    assert lw.vmap(lw.grad(lambda self, x: self * self * x))(np.ones(1), np.full(1, 4.0)) == 8.0
    assert lw.check(lw.grad(lambda self, x: self @ self * x), np.ones(2), 3.0).derivatives == 2
    with pytest.raises(TypeError, match="floats"):
        lw.grad(lambda cls, x: cls * x)(3, 1.0)
