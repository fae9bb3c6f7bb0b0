"""The built-ins that must see inside stand-ins, and the library's intrinsics."""

from __future__ import annotations

import dataclasses
import functools
import operator
from typing import Any

import numpy as np

from loopwise import nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.numpy import promotion, shapes, views
from loopwise.frontend.objects import (
    attributes,
    calls,
    constants,
    iteration,
    operators,
    rows,
    values,
)
from loopwise.frontend.objects.table import native
from loopwise.frontend.objects.values import COMPLEX, Array, Scalar, StandIn, Traced
from loopwise.frontend.trace import containers, failures, state
from loopwise.ir import FLOAT, INDEX
from loopwise.library import intrinsics
from loopwise.ops.elementwise import part_dtype

# Numbers


def _converter(kind: type) -> Any:
    def convert(x: Any = 0, /, *rest: Any) -> Any:
        if method := attributes.special(x, f"__{kind.__name__}__"):
            return calls.call(method)
        if not isinstance(x, Traced):
            return failures.attempt(kind, *shapes.static((x, *rest)))
        if shapes.of(x):
            failures.attempt(kind, np.ones(2))
        failures.attempt(kind, operators.sample(x) if values.is_weak(x) else 0, *rest)
        dtype = values.WEAK_DTYPES[kind]
        if kind is int and x.dtype.kind in "fu":
            value = x.read()
            if x.dtype.kind == "f":
                fits = ops.bitwise_and(ops.less_equal(-(2.0**63), value), ops.less(value, 2.0**63))
            else:
                fits = ops.less_equal(0, ops.cast(value, INDEX))
            failures.require(fits, failures.as_python(int), x)
        return values.number(ops.cast(x.read(), dtype), weak=True)

    return convert


native("builtins.int")(_converter(int))
native("builtins.float")(_converter(float))


@native("builtins.bool")
def bool_(x: Any = False, /) -> Any:
    test = operators.truth(x)
    return test if isinstance(test, bool) else Scalar(test, weak=True)


@native("builtins.complex")
def complex_(real: Any = 0, imag: Any = None) -> Any:
    parts = (real,) if imag is None else (real, imag)
    if containers.is_concrete(parts):
        return failures.attempt(complex, *parts)
    failures.attempt(
        complex, *(np.ones(2) if shapes.of(x) else 0 if isinstance(x, Traced) else x for x in parts)
    )
    if imag is None:
        return values.number(promotion.as_value(real, COMPLEX), weak=True)
    if any(values.dtype_of(x).kind == "c" for x in parts):
        return complex_(operators.binary("add", real, operators.binary("mul", 1j, imag)))
    return values.number(ops.complex_(*(promotion.as_value(x, FLOAT) for x in parts)), weak=True)


@native("operator.index")
def index(x: Any, /) -> Any:
    return values.length(shapes.as_dim(x))


# Containers


@native("builtins.len")
def len_(x: Any, /) -> Any:
    if isinstance(x, Array):
        failures.require(x.ndim > 0, lambda: TypeError("len() of unsized object"))
        return values.length(x.dims[0])
    if isinstance(x, iteration.Range | rows.Rows | views.Flat):
        return values.length(iteration.as_sequence(x).length)
    if isinstance(x, StandIn):
        if hasattr(x.kind, "__len__"):
            raise UnsupportedError(
                "A string made from run-time values has no length until then.",
                "Compute with numbers instead.",
            )
        failures.fail(TypeError(f"object of type '{attributes.type_name(x)}' has no len()"))
    method = attributes.special(x, "__len__")
    return calls.call(method) if method else failures.attempt(len, x)


@native("builtins.list")
def list_(iterable: Any = (), /) -> Any:
    if isinstance(iterable, rows.Rows):
        return dataclasses.replace(iterable, kind=list)
    return iteration.as_list(iterable)


@native("builtins.tuple")
def tuple_(iterable: Any = (), /) -> Any:
    return tuple(iteration.as_list(iterable))


@native("builtins.dict")
def dict_(source: Any = (), /, **entries: Any) -> Any:
    if not isinstance(source, dict):
        pairs = (iteration.unpack(pair, 2, None) for pair in iteration.as_list(source))
        source = {shapes.static(key, "A key of a dict"): value for key, value in pairs}
    return containers.track({**source, **entries})


@native("builtins.set")
def set_(iterable: Any = (), /) -> Any:
    return failures.attempt(
        frozenset, shapes.static(iteration.as_list(iterable), "An item of a set")
    )


@native("builtins.slice")
def slice_(*args: Any) -> Any:
    return failures.attempt(slice, *args)


@native("copy.copy")
def shallow_copy(x: Any) -> Any:
    if isinstance(x, Array):
        return Array.of(x.read())
    parts = None if isinstance(x, tuple) else nests.contents(x)
    if parts and not containers.container(x) and nests.is_instance(x):
        parts = parts._replace(items=tuple(attributes.get(x, name) for name in vars(x)))
    return containers.track(parts.layout.build(parts.items)) if parts else x


@native("copy.deepcopy")
def deep_copy(x: Any) -> Any:
    if (parts := nests.contents(x := shallow_copy(x))) is None:
        return x
    return containers.build(parts.layout, [deep_copy(item) for item in parts.items])


@native("dataclasses.replace")
def replace(instance: Any, /, **changes: Any) -> Any:
    fields = (field.name for field in failures.attempt(dataclasses.fields, instance) if field.init)
    kept = {name: attributes.get(instance, name) for name in fields if name not in changes}
    return calls.call(type(instance), **kept, **changes)


@native("functools.partial")
def partial(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return functools.partial(calls.call, function, *args, **kwargs)


@native("numpy.vectorize")
def vectorize(pyfunc: Any, otypes: Any = None) -> Any:
    dtype = otypes and otypes[0]
    return functools.partial(calls.call_named, "numpy.vectorize.__call__", pyfunc, dtype)


@native("functools.wraps")
def wraps(wrapped: Any) -> Any:
    return lambda wrapper: wrapper


@native("operator.itemgetter")
def itemgetter(*keys: Any) -> Any:
    def get(x: Any) -> Any:
        items = tuple(calls.call(operator.getitem, x, key) for key in keys)
        return items if len(keys) > 1 else items[0]

    return get


# Types


@native("builtins.type")
def type_(x: Any, /) -> type:
    return values.type_of(x)


@native("builtins.isinstance")
def isinstance_(x: Any, kinds: Any, /) -> Any:
    return failures.attempt(issubclass, values.type_of(x), kinds)


@native("builtins.callable")
def callable_(x: Any, /) -> bool:
    return any("__call__" in vars(base) for base in values.type_of(x).__mro__)


@native("builtins.hasattr")
def hasattr_(x: Any, name: str, /) -> bool:
    captures = state.current().captures
    present = hasattr(x.kind if isinstance(x, StandIn) else x, name)
    if captures.is_outside(x):
        captures.guard(f"hasattr({captures.variable(x)}, {name!r}) is {present}")
    return present


@native("builtins.getattr")
def getattr_(x: Any, name: str, /, *default: Any) -> Any:
    return default[0] if default and not hasattr_(x, name) else attributes.get(x, name)


native("builtins.setattr")(attributes.set_)

# Text

for _function in (str, repr, format):
    native(f"builtins.{_function.__name__}")(functools.partial(operators.text, _function))

native("builtins.print")(functools.partial(failures.notify, print))


# Intrinsics

_INTRINSICS = intrinsics.__name__


def _broadcast(operands: Any, dtype: Any) -> list[Any]:
    return shapes.stretch_together([promotion.as_value(x, dtype) for x in operands])


@native(f"{_INTRINSICS}.fma")
def fma(*operands: Any) -> Any:
    return values.result(ops.fma(*_broadcast(operands, values.result_type(operands))))


@native(f"{_INTRINSICS}.make_complex")
def make_complex(*parts: Any) -> Any:
    whole = values.result_type([*parts, np.complex64(0)])
    return values.result(ops.complex_(*_broadcast(parts, part_dtype(whole))))


def _reinterpret(kind: str, x: Any) -> Any:
    value = promotion.as_value(x)
    return values.result(ops.bitcast(value, to=np.dtype(f"{kind}{value.dtype.itemsize}")))


native(f"{_INTRINSICS}.to_bits")(functools.partial(_reinterpret, "i"))
native(f"{_INTRINSICS}.from_bits")(functools.partial(_reinterpret, "f"))


@native(f"{_INTRINSICS}.writable")
def writable(view: Array) -> Array:
    return Array(view.cell, view.dtype, view.sizes, view.steps)


@native(f"{_INTRINSICS}.static")
def static(x: Any) -> Any:
    return constants.new(shapes.static(x, "A size or an option of this call"))


@native(f"{_INTRINSICS}.is_static")
def is_static(x: Any) -> bool:
    if isinstance(x, Scalar) and x.dtype == INDEX:
        state.current().captures.fix_if_short((x.value,))
        return isinstance(shapes.as_dim(x), int)
    return containers.is_concrete(x)
