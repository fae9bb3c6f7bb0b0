"""The front end's stand-ins for what is known only at run time.

Everything else that a program handles (numbers, strings, tuples, functions) is the real object.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.trace import state
from loopwise.frontend.trace.state import AliasError, Poison, Slot
from loopwise.ir import Dim, DType, Shape, Value
from loopwise.ir.core import integer_range
from loopwise.ops import Window
from loopwise.ops.elementwise import part_dtype

COMPLEX: DType = np.dtype(complex)
WEAK_DTYPES: dict[type, DType] = {kind: np.dtype(kind) for kind in (bool, int, float, complex)}
WEAK_TYPES = {dtype.kind: kind for kind, dtype in WEAK_DTYPES.items()}
_DTYPES = {np.dtype(code) for code in "?bhiqBHIQfdFD"}


def supported(dtype: DType, what: str = "A value") -> DType:
    if dtype not in _DTYPES:
        kind = {"O": "object", "U": "string", "S": "string"}.get(dtype.kind, str(dtype))
        raise UnsupportedError(
            f"{what} has dtype {kind}, which cannot be compiled.",
            "Use bool, an integer type, float32, float64, complex64 or complex128.",
        )
    return dtype


class StandIn:
    """Something of the front end's own that takes the place of an object of class `kind`."""

    birth: int

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        made = super().__new__(cls)
        made.birth = state.now()
        return made

    @property
    def kind(self) -> type:
        raise NotImplementedError


def type_of(x: Any) -> type:
    """The class that `x` has in the plain function."""
    return x.kind if isinstance(x, StandIn) else type(x)


class Traced(StandIn):
    """A number or an array. `protocols.py` gives these their operators."""

    dtype: DType

    def read(self) -> Value:
        raise NotImplementedError


class Scalar(Traced):
    """A NumPy scalar, or if `weak`, a Python bool, int, float or complex."""

    def __init__(self, value: Value, weak: bool = False) -> None:
        self.value = value
        self.dtype = value.dtype
        self.weak = weak

    @property
    def kind(self) -> type:
        return WEAK_TYPES[self.dtype.kind] if self.weak else self.dtype.type

    def read(self) -> Value:
        return self.value


def number(value: Value, weak: bool = False) -> Any:
    """A scalar as the program sees it: the real number, if that is known."""
    if value.const is None:
        return Scalar(value, weak)
    return value.const.item() if weak else value.const


def length(size: Dim) -> Any:
    return size if isinstance(size, int) else number(size, weak=True)


def is_number(x: object) -> bool:
    return isinstance(x, Scalar | int | float | complex | np.number | np.bool_)


def is_numeric(x: Any) -> bool:
    return isinstance(x, Array) or is_number(x)


def is_weak(x: Any) -> bool:
    return x.weak if isinstance(x, Scalar) else not isinstance(x, Array | np.generic)


def dtype_of(x: Any) -> DType:
    """The dtype of an array or a number."""
    if isinstance(x, Traced | np.generic):
        return supported(x.dtype)
    return next(dtype for kind, dtype in WEAK_DTYPES.items() if isinstance(x, kind))


def fits(number: int, dtype: DType) -> bool:
    least, greatest = integer_range(dtype)
    return least <= number <= greatest


def result_type(operands: Sequence[Any]) -> DType:
    """NumPy's promotion, in which a Python number counts only for its kind."""
    dtypes = [dtype_of(x) for x in operands]
    pairs = zip(operands, dtypes, strict=True)
    return np.result_type(*(WEAK_TYPES[d.kind]() if is_weak(x) else d for x, d in pairs))


class Link(NamedTuple):
    """Two mutable things are one and the same, when `flag` is true."""

    flag: Value
    whole: bool
    """False if they only overlap, or are not arrays."""


STALE = Poison(
    "may be the same object as another that has since been changed; which depends on the data.",
    "Index the one array with a computed position, or copy where the two part: b = a.copy()",
    AliasError,
)


class Mutable(Slot):
    """The contents of an array or a container.

    A join gives each variable contents of its own, so reading never has to ask which path was
    taken. Links remember what else those contents may be, and writes follow them.
    """

    def __init__(self, value: Any, frozen: str | None = None) -> None:
        super().__init__(value)
        self.frozen = frozen
        """If it is from outside the compiled function, how to name it in a refusal."""
        self.links: weakref.WeakKeyDictionary[Mutable, Link] = weakref.WeakKeyDictionary()

    def live_links(self) -> dict[Mutable, Link]:
        path = state.current().path
        return {
            other: link
            for other, link in self.links.items()
            if path.region.sees(link.flag.region) and path.fact(link.flag) != 0 and other.visible()
        }

    def visible(self) -> bool:
        return True

    def permit_write(self) -> dict[Mutable, Link]:
        links = self.live_links() if self.links else {}
        for target in (self, *links):
            if target.frozen:
                raise UnsupportedError(
                    f"{target.frozen} comes from outside the compiled function, "
                    "so it cannot be changed.",
                    "Return the new values instead, or change a copy: a = a.copy()",
                )
        return links


class Cell(Mutable):
    """The memory of an array: one IR value, which each write replaces."""

    permuted = False
    """Whether NumPy, which keeps the order of its inputs, may not have this in row-major order."""

    def visible(self) -> bool:
        return isinstance(self.value, Value) and ir.current().region.sees(self.value.region)

    def get(self) -> Value:
        if isinstance(self.value, Poison):
            raise self.value.refusal("This array")
        value: Value = self.value
        return value

    def write(self, value: Value) -> None:
        links = self.permit_write()
        self.set(value)
        for other, (flag, whole) in links.items():
            if whole and other.value.dtype == value.dtype:
                branches = [ir.Region(ir.current().region) for _ in range(2)]
                branches[0].results, branches[1].results = [value], [other.value]
                other.set(ops.cond(flag, *branches)[0])
            else:
                other.set(STALE)


class Reshaped(NamedTuple):
    shape: Shape


class Part(NamedTuple):
    """The real or the imaginary parts of a complex array."""

    imaginary: bool


Step: TypeAlias = Window | Reshaped | Part


class Array(Traced):
    """A NumPy array: a cell, seen through a series of steps. Views share their cell."""

    kind = np.ndarray

    def __init__(
        self,
        cell: Cell,
        dtype: DType,
        sizes: Shape,
        steps: tuple[Step, ...] = (),
        read_only: bool = False,
    ) -> None:
        self.cell = cell
        self.dtype = dtype
        self.sizes = sizes
        """The shape, before any run-time length in it is replaced by what is known of it."""
        self.steps = steps
        self.read_only = read_only

    @staticmethod
    def of(value: Value, frozen: str | None = None) -> Array:
        return Array(Cell(value, frozen), value.dtype, value.shape)

    @property
    def dims(self) -> Shape:
        if all(type(size) is int for size in self.sizes):
            return self.sizes
        return tuple(map(state.current().captures.settle, self.sizes))

    @property
    def ndim(self) -> int:
        return len(self.sizes)

    def is_permuted(self) -> bool:
        windows = (step for step in self.steps if isinstance(step, Window))
        orders = ([k for step in x.steps for k, by in enumerate(step) if by != 0] for x in windows)
        return self.ndim > 1 and (self.cell.permuted or any(x != sorted(x) for x in orders))

    def through(self, step: Step, *, read_only: bool = False) -> Array:
        steps, dtype, sizes = self.steps, self.dtype, self.sizes
        if isinstance(step, Part):
            dtype = part_dtype(dtype)
        else:
            sizes = step.shape
        if isinstance(step, Window) and steps and isinstance(last := steps[-1], Window):
            steps, step = steps[:-1], last.then(step)
        return Array(self.cell, dtype, sizes, (*steps, step), read_only or self.read_only)

    def read(self, *, as_is: bool = False) -> Value:
        """With `as_is`, no length is made constant: the array is only to be indexed or mapped."""
        if not as_is:
            state.current().captures.fix_if_short(self.sizes)
        value = self.cell.get()
        for step in self.steps:
            value = _read(value, step)
        return (
            value if as_is or value.shape == self.dims else ops.view(value, Window.whole(self.dims))
        )

    def write(self, values: Value) -> None:
        """Replace every element, with an array of the same type or with one scalar."""
        self.cell.write(_write(self.cell.get(), self.steps or (Window.whole(self.dims),), values))


def _read(x: Value, step: Step) -> Value:
    if isinstance(step, Window):
        return ops.view(x, step)
    if isinstance(step, Reshaped):
        return ops.reshape(x, step.shape)
    return ops.imag(x) if step.imaginary else ops.real(x)


def _write(x: Value, steps: Sequence[Step], values: Value) -> Value:
    step = steps[0]
    if steps[1:]:
        values = _write(_read(x, step), steps[1:], values)
    if isinstance(step, Window):
        return ops.update(x, step, values)
    if isinstance(step, Reshaped):
        return ops.reshape(values, x.shape) if values.shape else ops.fill(values, x.shape)
    return (
        ops.complex_(ops.real(x), values) if step.imaginary else ops.complex_(values, ops.imag(x))
    )


def computed_from(value: Value, operands: Sequence[Any]) -> Array:
    """A new array, which NumPy lays out in memory like `operands`."""
    array = Array.of(value)
    array.cell.permuted = any(isinstance(x, Array) and x.is_permuted() for x in operands)
    return array


def result(value: Value) -> Any:
    """What a NumPy function gives: a new array, or a scalar where there are no axes."""
    return Array.of(value) if value.shape else number(value)


@dataclass(eq=False)
class Choice(StandIn):
    """One of several unlike things, such as None or a number. Exactly one flag is true."""

    options: list[tuple[Value, Any]]
    name: str = "this array"

    def possible(self) -> list[tuple[Value, Any]]:
        path = state.current().path
        certain = [option for option in self.options if path.fact(option[0])]
        return certain or [option for option in self.options if path.fact(option[0]) is None]


@dataclass(eq=False)
class Deferred(StandIn):
    """A string or an exception that Python will make from run-time values, if it is needed."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def kind(self) -> type:
        return self.function if isinstance(self.function, type) else str
