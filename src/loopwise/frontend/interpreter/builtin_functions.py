"""The built-ins that must see inside stand-ins, and the library's intrinsics."""

import dataclasses
import functools
import operator
import types
from collections.abc import Callable, Sequence

import numpy as np

from loopwise import nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.numpy import shapes
from loopwise.frontend.objects import (
    arithmetic,
    arrays,
    constants,
    growing,
    instances,
    mappings,
    numbers,
    pools,
    protocol,
    rows,
    strings,
    table,
    text,
)
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.numbers import COMPLEX, Scalar, Traced
from loopwise.frontend.objects.table import native
from loopwise.frontend.trace import containers, control, failures, sizes, state
from loopwise.frontend.trace.demands import General
from loopwise.frontend.trace.forms import Choice
from loopwise.frontend.trace.model import type_of
from loopwise.ir import FLOAT, INDEX, DType, Value
from loopwise.library import intrinsics
from loopwise.library.held import Held
from loopwise.library.intrinsics import Imitation
from loopwise.library.python import complex_operators, growth
from loopwise.ops import dims, routines
from loopwise.ops.parts import part_dtype

# Numbers


def _convert(kind: type, x: object = 0, /, *rest: object, **named: object) -> object:
    has_base = kind is int and (rest or named) and issubclass(type_of(x), str)
    if has_base and not protocol.is_concrete((x, rest, named)):
        return table.call("builtins.str.__int__", x, *rest, **named)
    if rest or named:
        return failures.attempt(kind, *protocol.specialize((x, *rest)), **named)
    return protocol.of(x).convert(kind)


def _from_number(kind: type, x: object, /) -> object:
    if not protocol.of(x).defines(f"__{kind.__name__}__", "__float__", "__index__"):
        failures.fail(TypeError(f"must be real number, not {protocol.type_name(x)}"))
    return protocol.of(x).convert(kind)


for _kind in (int, float):
    native(f"builtins.{_kind.__name__}")(functools.partial(_convert, _kind))

native("builtins.complex.from_number")(functools.partial(_from_number, complex))
native("builtins.float.from_number", f"{intrinsics.__name__}.as_float")(
    functools.partial(_from_number, float)
)
native("builtins.bool")(lambda x=False, /: numbers.boolean(protocol.truth(x)))


@native("builtins.complex")
def complex_(real: object = 0, imag: object = None) -> object:
    parts = (real,) if imag is None else (real, imag)
    if protocol.is_concrete(parts):
        return failures.attempt(complex, *parts)
    if not all(map(numbers.is_numeric, parts)):
        return (
            protocol.of(real).convert(complex) if imag is None else failures.attempt(complex, None)
        )
    failures.attempt(
        complex,
        *(np.ones(2) if numbers.shape_of(x) else 0 if isinstance(x, Traced) else x for x in parts),
    )
    if imag is None:
        return numbers.number(numbers.as_value(real, COMPLEX), weak=True)
    if any(numbers.dtype_of(x).kind == "c" for x in parts):
        return protocol.call(complex_operators.from_parts, real, imag)
    return numbers.number(ops.complex_(*(numbers.as_value(x, FLOAT) for x in parts)), weak=True)


# Operators

for _name, _ufunc in arithmetic.UFUNCS.items():
    _operation = protocol.unary if _ufunc.nin == 1 else protocol.binary
    native(f"operator.__{_name}__")(functools.partial(_operation, _name))

native("builtins.abs")(functools.partial(protocol.unary, "abs"))
native("operator.index")(lambda x, /: numbers.length(protocol.as_dim(x)))
native("operator.not_")(lambda x, /: numbers.boolean(control.negation(protocol.truth(x))))
native("operator.is_")(lambda a, b, /: numbers.boolean(protocol.identical(a, b)))
native("operator.is_not")(
    lambda a, b, /: numbers.boolean(control.negation(protocol.identical(a, b)))
)
native("operator.contains")(lambda a, b, /: numbers.boolean(protocol.contains(a, b)))
native("operator.getitem")(protocol.item)
native("operator.setitem")(protocol.set_item)

# Containers

native("builtins.len")(lambda x, /: numbers.length(protocol.of(x).length()))


@native("builtins.list")
def list_(iterable: object = (), /) -> object:
    if isinstance(iterable, rows.Rows):
        return dataclasses.replace(iterable, kind=list)
    return growing.collect(iterable)


@native("builtins.tuple")
def tuple_(iterable: object = (), /) -> object:
    return growing.collect(iterable, tuple)


@native("builtins.dict")
def dict_(source: object = (), /, **entries: object) -> object:
    return mappings.fixed_or_imitated(
        dict, lambda: containers.track(mappings.as_dict(source) | entries), source, **entries
    )


@native("builtins.dict.fromkeys")
def fromkeys(keys: object, value: object = None, /) -> object:
    return dict_(protocol.call(growth.paired, keys, value))


@native("builtins.set")
def set_(iterable: object = (), /) -> object:
    return mappings.fixed_or_imitated(set, lambda: mappings.as_set(iterable), iterable)


@native("builtins.slice")
def slice_(*args: object) -> object:
    return failures.attempt(slice, *args)


@native("copy.copy")
def shallow_copy(x: object) -> object:
    return protocol.of(x).shallow_copy()


@native("copy.deepcopy")
def deep_copy(x: object) -> object:
    copies: dict[int, object] = {}

    def copy(x: object) -> object:
        if isinstance(x, type | types.FunctionType):
            return x
        if id(x) not in copies:
            copies[id(x)] = fresh(x)
        return copies[id(x)]

    def fresh(x: object) -> object:
        if type(x) is Choice:
            return control.fork(x, deep_copy)
        if nests.is_instance(x) and protocol.of(x).defines("__deepcopy__"):
            protocol.of(x).refuse("`__deepcopy__`")
        if (parts := nests.contents(made := shallow_copy(x))) is None or isinstance(x, Imitation):
            growing.require_flat(x)
            return made
        if any(isinstance(item, pools.Reference) for item in parts.items):
            growing.refuse_deep_copy()
        return containers.build(parts.layout, [*map(copy, parts.items)])

    return copy(x)


@native("dataclasses.replace")
def replace(instance: object, /, **changes: object) -> object:
    fields = (
        field.name
        for field in failures.attempt(dataclasses.fields, type_of(instance))
        if field.init
    )
    kept = {name: protocol.attribute(instance, name) for name in fields if name not in changes}
    return protocol.call(type_of(instance), **kept, **changes)


@native("functools.partial")
def partial(function: object, /, *args: object, **kwargs: object) -> object:
    return functools.partial(protocol.call, function, *args, **kwargs)


@native("numpy.vectorize")
def vectorize(pyfunc: object, otypes: Sequence[object] | None = None) -> object:
    dtype = otypes and otypes[0]
    return functools.partial(table.call, "numpy.vectorize.__call__", pyfunc, dtype)


@native("operator.itemgetter")
def itemgetter(*keys: object) -> object:
    def get(x: object) -> object:
        items = tuple(protocol.call(operator.getitem, x, key) for key in keys)
        return items if len(keys) > 1 else items[0]

    return get


# Types


@native("builtins.type")
def type_(x: object, /) -> type:
    return x.original if isinstance(x, Held) else type_of(x)


@native("builtins.isinstance")
def isinstance_(x: object, kinds: object, /) -> object:
    if isinstance(x, Held) and failures.attempt(issubclass, x.original, kinds):
        return True
    if isinstance(found := protocol.of(x), instances.Instance) and found.is_imitation:
        return failures.attempt(issubclass, found.own_class, kinds) or issubclass(found.kind, kinds)  # type: ignore[arg-type]
    return numbers.agreed(lambda x: failures.attempt(issubclass, type_of(x), kinds), [x])


@native("builtins.callable")
def callable_(x: object, /) -> bool:
    return protocol.of(x).defines("__call__")


@native("builtins.hasattr")
def hasattr_(x: object, name: str, /) -> object:
    return numbers.boolean(protocol.of(x).hasattr(name))


@native("builtins.getattr")
def getattr_(x: object, name: str, /, *default: object) -> object:
    is_there = not default or protocol.of(x).hasattr(name)
    return control.branch(is_there, lambda: protocol.attribute(x, name), lambda: default[0])


native("builtins.setattr")(protocol.set_attribute)
native("builtins.super")(instances.Super)

# Text

for _function in (ascii, repr, format):
    native(f"builtins.{_function.__name__}")(functools.partial(text.text, _function))


@native("builtins.str")
def str_(*args: object, **kwargs: object) -> object:
    if len(args) == 1 and isinstance(args[0], strings.Text):
        return strings.Text(str, args[0].codes)
    return text.text(str, *args, **kwargs)


native("builtins.print")(functools.partial(failures.notify, print))


# Intrinsics

_INTRINSICS = intrinsics.__name__


def _broadcast(operands: Sequence[object], dtype: DType) -> list[Value]:
    return shapes.stretch_together([numbers.as_value(x, dtype) for x in operands])


@native(f"{_INTRINSICS}.fma")
def fma(*operands: object) -> object:
    return arrays.result(ops.fma(*_broadcast(operands, numbers.result_type(operands))))


@native(f"{_INTRINSICS}.make_complex")
def make_complex(*parts: object) -> object:
    whole = numbers.result_type([*parts, np.complex64(0)])
    return arrays.result(ops.complex_(*_broadcast(parts, part_dtype(whole))))


@native(f"{_INTRINSICS}.is_hosted")
def is_hosted() -> object:
    return numbers.number(routines.hosted())


@native(f"{_INTRINSICS}.routine")
def routine(
    family: str, name: str, options: str, written: tuple[int, ...], /, *given: object
) -> object:
    values = [x.read(as_is=True) if isinstance(x, Array) else numbers.as_value(x) for x in given]
    called = routines.Routine(family, name, options, tuple(len(x.shape) for x in values), written)
    return tuple(map(arrays.result, routines.run_routine(called, values)))


def _reinterpret(kind: str, x: object) -> object:
    value = numbers.as_value(x)
    return arrays.result(ops.bitcast(value, to=np.dtype(f"{kind}{value.dtype.itemsize}")))


native(f"{_INTRINSICS}.to_bits")(functools.partial(_reinterpret, "i"))
native(f"{_INTRINSICS}.from_bits")(functools.partial(_reinterpret, "f"))


@native(f"{_INTRINSICS}.writable")
def writable(view: Array) -> Array:
    return Array(view.cell, view.dtype, view.sizes, view.steps)


@native(f"{_INTRINSICS}.static")
def static(x: object) -> object:
    return constants.adopt(protocol.specialize(x, "A size or an option of this call"))


@native(f"{_INTRINSICS}.is_static")
def is_static(x: object) -> bool:
    if isinstance(x, Scalar) and x.dtype == INDEX:
        sizes.specialize_if_short((x.value,))
        return isinstance(protocol.as_dim(x), int)
    return protocol.is_concrete(x)


@native(f"{_INTRINSICS}.folded")
def folded(function: Callable[..., object], /, *args: object) -> object:
    if protocol.is_concrete(args):
        return constants.adopt(failures.attempt(function, *args))
    return protocol.call(function, *args)


@native(f"{_INTRINSICS}.prepared")
def prepared(function: Callable[..., object], a: Array, /, *rest: object) -> object:
    trace, value = state.current(), a.read(as_is=True)
    captures, given = trace.captures, trace.captures.inputs.get(value)
    if trace.levels or not protocol.is_concrete(rest):
        return None
    if given and given.is_at_hand:
        call = f"({given.expression}, *{captures.constant(rest)})"
        found = failures.attempt(function, given.value, *rest)
        return captures.read(function, call, found, given.name)
    if captures.sources(value) == frozenset():
        return constants.adopt(failures.attempt(function, captures.present_value(value), *rest))
    return None


class _Commitments(dict[str, object]):
    pass


@native(f"{_INTRINSICS}.commit")
def commit(choice: str, option: object, cause: str, rewrite: str) -> None:
    if state.current().memo(_Commitments).setdefault(choice, option) != option:
        raise UnsupportedError(cause, rewrite)


native(f"{_INTRINSICS}.growing")(growing.of)


@native(f"{_INTRINSICS}.filled")
def filled(value: object, count: object) -> object:
    made = growing.of()
    made.append(value, dims.maximum(protocol.as_dim(count), 0))
    return made


def item_at(items: object, k: object) -> object:
    return (
        items.at(protocol.as_dim(k)) if isinstance(items, growing.List) else protocol.item(items, k)
    )


def put_at(items: object, k: object, value: object) -> None:
    if isinstance(items, growing.List):
        return items.put(protocol.as_dim(k), value)
    slot, trace = containers.container(items), state.current()
    if slot and trace.is_eager and not protocol.is_concrete(k):  # Each item would need a select.
        trace.wish(General.GROWS, slot.marks.sites)
    protocol.set_item(items, k, value)


def _storing(function: Callable[..., object]) -> Callable[..., object]:
    """A table holds a choice as it is, so only the list and the position are forked on."""
    return lambda *args: control.forks(lambda *first: function(*first, args[-1]))(*args[:-1])


native(f"{_INTRINSICS}.item_at")(item_at)
table.NATIVES[f"{_INTRINSICS}.put_at"] = _storing(put_at)


@native(f"{_INTRINSICS}.truncate")
def truncate(items: object, length: object) -> None:
    if isinstance(items, growing.List):
        return items.truncate(dims.maximum(protocol.as_dim(length), 0))
    protocol.delete_item(items, slice(length, None))
