"""Python's operators, sent to whichever meaning the operands' types select."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from loopwise import nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.numpy import linear, promotion, shapes, ufuncs
from loopwise.frontend.objects import (
    attributes,
    calls,
    constants,
    iteration,
    python_numbers,
    rows,
    subscripts,
    values,
)
from loopwise.frontend.objects.table import native
from loopwise.frontend.objects.values import Array, Choice, Scalar, StandIn, Traced
from loopwise.frontend.trace import containers, control, failures, state
from loopwise.frontend.trace.control import Test
from loopwise.ir import BOOL

UFUNCS: dict[str, np.ufunc] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide},
    **{"floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "matmul": np.matmul},
    **{"lshift": np.left_shift, "rshift": np.right_shift},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
    **{"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal},
    **{"gt": np.greater, "ge": np.greater_equal},
    **{"neg": np.negative, "pos": np.positive, "invert": np.invert, "abs": np.absolute},
}
MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


_REAL_NUMBERS = (int, float, complex, np.number, np.bool_)


def real(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(operator, f"__{name}__")
    return function


def sample(x: Any) -> Any:
    """A real value of the same type, from which to learn what error Python gives."""
    if isinstance(x, Traced):
        return np.ones(1, x.dtype) if isinstance(x, Array) else x.kind(1)
    return x


@control.forks
def binary(name: str, a: Any, b: Any) -> Any:
    if isinstance(a, _REAL_NUMBERS) and isinstance(b, _REAL_NUMBERS):
        return failures.attempt(real(name), a, b)
    a, b = constants.shared(a), constants.shared(b)
    if values.is_numeric(a) and values.is_numeric(b):
        if values.type_of(a) is complex and values.type_of(b) is np.float64:
            # A float64 is a float, so the complex takes it before NumPy is asked.
            b = calls.call(float, b)
        if values.is_weak(a) and values.is_weak(b):
            return python_numbers.binary(name, a, b)
        return _numpy(name, a, b)
    reflected = MIRRORED.get(name, f"r{name}")
    for owner, method, other in ((a, name, b), (b, reflected, a)):
        found = attributes.special(owner, f"__{method}__")
        result = calls.call(found, other) if found and not _is_generated(found) else NotImplemented
        if result is not NotImplemented:
            return result
    for x, other in ((a, b), (b, a)):
        listed = issubclass(values.type_of(other), list | tuple | range)
        if other is None and isinstance(x, Array) and name in ("eq", "ne"):
            return calls.call(np.full, shapes.as_tuple(x.dims), name == "ne")
        repeats = name == "mul" and not isinstance(x, Array)
        if listed and values.is_numeric(x) and not values.is_weak(x) and not repeats:
            return _numpy(name, promotion.as_operand(a), promotion.as_operand(b))
    return _other(name, a, b)


def _is_generated(method: Any) -> bool:
    return bool(inspect.unwrap(method.__func__).__code__.co_filename == "<string>")


def _numpy(name: str, a: Any, b: Any) -> Any:
    if name == "matmul":
        return linear.matmul(a, b)
    if name == "pow" and not isinstance(a, Array) and not isinstance(b, StandIn) and b == 0.5:
        dtype = values.result_type([a, b])
        if dtype.kind == "f":
            return values.number(python_numbers.half_power(promotion.as_value(a, dtype)))
    return ufuncs.call(UFUNCS[name], a, b)


def _other(name: str, a: Any, b: Any) -> Any:
    """An operator on containers, strings, or unlike things."""
    if values.type_of(a) is str and not containers.is_concrete((a, b)) and name in ("add", "mod"):
        return text(real(name), a, b)
    if name in MIRRORED and not containers.is_concrete([*nests.leaves((a, b))]):
        return _compare_containers(name, a, b)
    if name == "mul":
        a, b = (
            shapes.static(x, "The length of this list") if isinstance(x, Scalar) else x
            for x in (a, b)
        )
    if any(isinstance(x, StandIn) and not isinstance(x, Traced) for x in (a, b)):
        kinds = " and a ".join(map(attributes.type_name, (a, b)))
        raise UnsupportedError(f"This operator cannot be compiled for a {kinds}.")
    return calls.call_really(real(name), (sample(a), sample(b)), {})


def _compare_containers(name: str, a: Any, b: Any) -> Any:
    if isinstance(a, rows.Rows) or isinstance(b, rows.Rows):
        return _compare_containers(name, *(rows.as_container(x) for x in (a, b)))
    first, second = nests.nest_contents(a), nests.nest_contents(b)
    if not first or not second or isinstance(a, list) != isinstance(b, list):
        if values.type_of(a) is str and values.type_of(b) is str:
            raise UnsupportedError("A string made from run-time values cannot be compared.")
        if name not in ("eq", "ne"):
            kinds = "' and '".join(map(attributes.type_name, (a, b)))
            failures.fail(TypeError(f"ordering is not supported between instances of '{kinds}'"))
        return name == "ne"
    if not isinstance(a, list | tuple) and first.layout != second.layout:
        raise UnsupportedError("Only containers with the same keys can be compared.")

    def from_position(k: int) -> Any:
        if k == min(len(first.items), len(second.items)):
            return real(name)(len(first.items), len(second.items))
        x, y = first.items[k], second.items[k]
        return control.branch(
            x is y or truth(binary("eq", x, y)),
            lambda: from_position(k + 1),
            lambda: name == "ne" if name in ("eq", "ne") else binary(name, x, y),
        )

    return from_position(0)


@control.forks
def in_place(name: str, a: Any, b: Any) -> Any:
    if isinstance(a, Array):
        if name == "matmul":
            subscripts.set_(a, ..., linear.matmul(a, b))
            return a
        return ufuncs.call(UFUNCS[name], a, promotion.as_operand(b), out=a)
    if isinstance(a, list) and name in ("add", "mul"):
        longer = binary(name, a, iteration.as_list(b) if name == "add" else b)
        subscripts.set_(a, slice(None), longer)
        return a
    if isinstance(a, dict) and name == "or":
        subscripts.container_method(a, "update", b)
        return a
    method = attributes.special(a, f"__i{name}__")
    return calls.call(method, b) if method else binary(name, a, b)


@control.forks
def unary(name: str, x: Any) -> Any:
    if isinstance(x, Traced):
        return python_numbers.unary(name, x) if values.is_weak(x) else ufuncs.call(UFUNCS[name], x)
    method = attributes.special(x, f"__{name}__")
    return calls.call(method) if method else failures.attempt(real(name), x)


def text(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """A string: the real one if it can be made now."""
    if containers.is_concrete((args, kwargs)) and not any(
        map(nests.is_instance, nests.leaves(args))
    ):
        return failures.attempt(function, *args, **kwargs)
    return failures.defer(function, *args, **kwargs)


# Truth


def truth(x: Any) -> Test:
    if type(x) is bool:
        return x
    if isinstance(x, Choice):
        return truth(control.fork(x, lambda option: boolean(truth(option))))
    if isinstance(x, Traced):
        if shapes.of(x):
            error = failures.as_python(lambda size: bool(np.zeros(min(size, 2))))
            size = ops.dims.product(shapes.of(x))
            shapes.agree(1, size, error, values.length(size))
            x = subscripts.get(x, (0,) * len(shapes.of(x)))
        return control.decided(promotion.as_value(x, BOOL))
    if isinstance(x, iteration.Range | rows.Rows):
        return control.decided(ops.less(0, ops.as_value(iteration.as_sequence(x).length)))
    if values.type_of(x) is str and isinstance(x, StandIn):
        raise UnsupportedError("A string made from run-time values cannot be tested.")
    method = attributes.special(x, "__bool__") or attributes.special(x, "__len__")
    return truth(calls.call(method)) if method else failures.attempt(bool, x)


def boolean(test: Test) -> Any:
    return values.number(control.as_flag(test), weak=True)


def negation(test: Test) -> Test:
    return not test if isinstance(test, bool) else ops.invert(test)


def both(first: Test, second: Callable[[], Test]) -> Test:
    """`first and second()`."""
    return truth(control.branch(first, lambda: boolean(second()), lambda: False))


def either(first: Test, second: Callable[[], Test]) -> Test:
    """`first or second()`."""
    return truth(control.branch(first, lambda: True, lambda: boolean(second())))


def any_of(tests: Iterable[Test]) -> Test:
    return control.decided(
        functools.reduce(ops.bitwise_or, map(control.as_flag, tests), control.as_flag(False))
    )


def identical(a: Any, b: Any) -> Test:
    """`a is b`."""
    for x, other in ((a, b), (b, a)):
        if isinstance(x, Choice):
            tests = ((flag, identical(option, other)) for flag, option in x.possible())
            return any_of(ops.bitwise_and(flag, control.as_flag(test)) for flag, test in tests)
    for x, other in ((a, b), (b, a)):
        if isinstance(x, Scalar) and values.type_of(other) is x.kind and x is not other:
            if x.dtype != BOOL:
                raise UnsupportedError("`is` on numbers cannot be compiled.", "Use `==`.")
            return truth(binary("eq", x, other))
    captures = state.current().captures
    owners = [x.cell if isinstance(x, Array) and not x.steps else x for x in (a, b)]
    if a is not b and all(map(captures.is_outside, owners)):
        return captures.identical(*owners)
    first, second = containers.mutable(a), containers.mutable(b)
    if first and second and (link := first.live_links().get(second)):
        if not link.whole:
            raise values.STALE.refusal("This")
        return control.decided(link.flag) if not a.steps and not b.steps else False
    return a is b


def member(x: Any, collection: Any) -> Test:
    """`x in collection`."""
    if isinstance(x, Choice) or isinstance(collection, Choice):
        return truth(control.forks(lambda *args: boolean(member(*args)))(x, collection))
    if method := attributes.special(collection, "__contains__"):
        return truth(calls.call(method, x))
    if containers.is_concrete(x) and (
        isinstance(collection, dict) or containers.is_concrete(collection)
    ):
        return bool(failures.attempt(operator.contains, collection, x))
    if isinstance(collection, Array):
        return truth(calls.call(np.any, binary("eq", collection, x)))
    return truth(calls.call_named("operator.contains", collection, x))


for _name in UFUNCS:
    _function = unary if UFUNCS[_name].nin == 1 else binary
    native(f"operator.__{_name}__")(functools.partial(_function, _name))
native("builtins.abs")(functools.partial(unary, "abs"))
native("operator.not_")(lambda x: boolean(negation(truth(x))))
