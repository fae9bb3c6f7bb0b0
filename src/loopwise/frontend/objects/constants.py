"""Real arrays and symbols as values of the program: from outside it, or made while compiling."""

from typing import Any

import numpy as np

from loopwise import ir, nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.guards.captures import Access, Origin
from loopwise.frontend.guards.fetching import Role
from loopwise.frontend.guards.inputs import Input
from loopwise.frontend.objects import labels, numbers, protocol
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.numbers import Scalar
from loopwise.frontend.objects.protocol import Real
from loopwise.frontend.trace import containers, state
from loopwise.interop import held
from loopwise.interop.arrays import is_cupy, require_plain_array
from loopwise.interop.symbolic import Length, Symbolic
from loopwise.ir import INDEX, Dim, DType, Type, Value

SPLAT_SIZE = 16
"""A larger array of equal elements is not stored."""


def array(real: Any, frozen: str | None = None) -> Array:
    require_plain_array(real, "This value")
    dtype = numbers.supported(real.dtype)
    if real.size > SPLAT_SIZE and real.tobytes() == real.flat[0].tobytes() * real.size:
        return Array.of(ops.fill(ir.constant(real.flat[0]), real.shape), frozen)
    return Array.of(ir.constant(np.array(real, dtype)), frozen)


def adopt(x: object) -> Any:
    """What real Python has just made, which the program may change."""
    if isinstance(x, np.ndarray):
        return array(x)
    if isinstance(x, Symbolic):
        return _symbol(x, repr(x))
    if containers.container(x) or not (parts := nests.nest_contents(x)):
        return x
    return containers.build(parts.layout, [adopt(item) for item in parts.items])


def shared(x: object) -> object:
    """Something from a module that never changes."""
    return array(x, "A library's table") if isinstance(x, np.ndarray) else x


class RealArray(Real):
    """One on the CPU or on a GPU. The program has an `Array` in its place."""

    is_concrete = True

    def binary(self, name: str, other: object, reflected: bool) -> object:
        operands = shared(self.subject), other
        return protocol.binary(name, *operands[:: -1 if reflected else 1])

    def capture(self, access: Access) -> object:
        x, captures = self.subject, access.captures
        if held.is_tabular(x):
            return access.converted(held.tabular, x)
        if (
            type(x) is np.ndarray
            and x.dtype.kind in "UOT"
            and (coded := labels.capture(x, access)) is not None
        ):
            return coded
        if not access.private and (earlier := captures.arrays.get(id(x))):
            captures.guard(f"{access.variable} is {earlier.variable}")
            return earlier.seen_as
        access.by_type(x)
        if not is_cupy(x):
            require_plain_array(x, access.name)
        dtype = numbers.supported(x.dtype.newbyteorder("="), access.name)
        access.guard_layout(f"{{x}}.dtype == {{}} and {{x}}.ndim == {x.ndim}", x.dtype)
        given = Origin(access.variable, x, None)
        if type(x) is np.ndarray and x.dtype.kind != "c" and _usable(x) is x:
            access.guard_layout("{x}.flags.aligned")
        else:
            name, given = access.variable, Origin(f"given_{access.variable}", x, None)
            line = f"{given.variable}, {name} = {name}, {captures.constant(_usable)}({name})"
            captures.lines[line] = Role.EACH_CALL
            captures.layouts = {k: x for k, x in captures.layouts.items() if x != name}
            x = _usable(x)
        made = _input(_parameter(x, dtype, access), None if access.private else access.name)
        made.cell.permuted = not x.flags.c_contiguous
        made.cell.is_tallied = x is self.subject and x.ndim > 0 and not is_cupy(x)
        if access.lent and not is_cupy(given.real):
            made.read_only = not self.subject.flags.writeable
            captures.guard(f"{given.variable}.flags.writeable is not {made.read_only}")
        captures.origins[id(made.cell)] = given._replace(seen_as=made.cell)
        access.note_holder(given._replace(seen_as=made))
        if not access.private:
            captures.arrays[id(given.real)] = given._replace(seen_as=made)
        return made


def _parameter(x: Any, dtype: DType, access: Access) -> Value:
    if not x.ndim:
        return access.parameter(Type(dtype), x[()], "[()]")
    shape = tuple(access.length(axis, size) for axis, size in enumerate(x.shape))
    param = access.parameter(Type(dtype, shape), x)
    access.guard_layout(f"{{x}}.flags.c_contiguous is {x.flags.c_contiguous}")
    if not x.flags.c_contiguous:
        access.captures.strided.add(param)
    return param


def _usable(x: Any) -> Any:
    """An array that machine code can read: aligned, in native byte order, in whole strides."""
    if type(x) is not np.ndarray and is_cupy(x):
        return x if x.ndim else x.get()
    whole = x.dtype.kind != "c" or not any(stride % x.itemsize for stride in x.strides)
    if whole and x.flags.aligned and x.dtype.isnative:
        return x
    return x.astype(x.dtype.newbyteorder("="), order="C")


def _input(param: Value, frozen: str | None) -> Array:
    made = Array.of(param, frozen)
    made.cell.birth = -1
    return made


class Symbol(Real):
    """An array whose elements are elsewhere, such as the output of a graph's node."""

    def capture(self, access: Access) -> object:
        return _symbol(self.subject, None if access.private else access.name)


def _symbol(x: Symbolic, frozen: str | None) -> object:
    if not isinstance(x.dtype, np.dtype):
        raise TypeError(f"{x!r} does not hold numbers")
    captures, dtype = state.current().captures, numbers.supported(x.dtype, repr(x))
    if x.shape is None:
        raise UnsupportedError(f"The number of axes of {x!r} is not known.", "Give it a shape.")
    captures.symbols.append(x)

    def parameter(type: Type, value: Symbolic | Length) -> ir.Value:
        return captures.parameter(type, Input(captures.constant(value), "", "", value))

    def length(axis: int) -> Dim:
        param = parameter(Type(INDEX), Length(x, axis))
        param.known_bounds = 0, ir.MAX_LENGTH
        return param

    shape = tuple(length(axis) if size is None else size for axis, size in enumerate(x.shape))
    param = parameter(Type(dtype, shape), x)
    return _input(param, frozen) if shape else Scalar(param)
