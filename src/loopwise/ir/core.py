"""Types, values, ops and regions.

An op applies a `Primitive` to values, and may own regions, which can use any value defined before
the op. A dimension of a shape is an `int` or the int64 `Value` that holds it at run time, so two
arrays are known to have equal lengths exactly when they share that value.
"""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from loopwise.errors import InternalError, Location, UnsupportedError

T = TypeVar("T")
DType: TypeAlias = np.dtype[Any]
Bounds: TypeAlias = tuple[int, int]
"""The least and the greatest value that an integer can take."""

BOOL: DType = np.dtype(np.bool_)
INDEX: DType = np.dtype(np.int64)
FLOAT: DType = np.dtype(np.float64)
MAX_LENGTH = 2**48
"""No axis is longer, which proves that most index arithmetic cannot overflow."""


class Type(NamedTuple):
    dtype: DType
    shape: Shape = ()


def static_size(shape: Shape) -> int | None:
    """The number of elements, if it is known at compile time."""
    sizes = [size for size in shape if isinstance(size, int)]
    return math.prod(sizes) if len(sizes) == len(shape) else None


@functools.cache
def integer_range(dtype: DType) -> Bounds:
    return (0, 1) if dtype == BOOL else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


class Value:
    """A constant, the result of an op, or a parameter of a region. Equal only to itself."""

    __slots__ = ("const", "dtype", "known_bounds", "op", "region", "shape")

    def __init__(self, type: Type, region: Region | None, op: Op | None = None) -> None:
        self.dtype, self.shape = type
        self.region = region
        self.op = op
        self.const: Any = None
        self.known_bounds: Bounds | None = None

    @property
    def type(self) -> Type:
        return Type(self.dtype, self.shape)

    @property
    def bounds(self) -> Bounds:
        return self.known_bounds or integer_range(self.dtype)

    def made_by(self, primitive: Primitive) -> Op | None:
        return self.op if self.op and self.op.primitive is primitive else None


Dim: TypeAlias = int | Value
Shape: TypeAlias = tuple[Dim, ...]


def lengths(values: Iterable[Value]) -> list[Value]:
    """The run-time lengths that their types name."""
    return [size for x in values for size in x.shape if isinstance(size, Value)]


def constant(value: Any, dtype: DType | None = None) -> Value:
    """A value that belongs to no region. Equal scalars are usually the same object."""
    if type(value) is int and dtype is INDEX:
        return _index_constant(value)
    array = np.asarray(value, dtype)
    if array.ndim == 0:
        return _scalar_constant(array.dtype.str, array.tobytes())
    result = Value(Type(array.dtype, array.shape), None)
    result.const = array
    if array.dtype.kind in "iu" and array.size:
        result.known_bounds = int(array.min()), int(array.max())
    return result


@functools.lru_cache(maxsize=2**12)
def _index_constant(value: int) -> Value:
    return constant(np.int64(value))


@functools.lru_cache(maxsize=2**14)
def _scalar_constant(code: str, bits: bytes) -> Value:
    result = Value(Type(np.dtype(code)), None)
    result.const = np.frombuffer(bits, code)[0]
    if result.dtype.kind in "biu":
        result.known_bounds = int(result.const), int(result.const)
    return result


class Effect(enum.IntEnum):
    """How freely an op can be moved. Each level forbids what the one before it does, and more."""

    PURE = 0
    """Safe anywhere that its operands exist."""
    GUARDED = 1
    """Safe only after the checks and branches before it, so never hoisted or speculated."""
    READS = 2
    """Not a function of its operands alone, so never shared with an equal op."""
    WRITES = 3
    """Changes the buffer or tape that is its first operand, so is dead code only if that is."""
    ACTS = 4
    """Never dead code."""


class Sweep(Protocol):
    """The backward sweep of reverse mode, as a primitive's `transpose` sees it."""

    def is_linear(self, value: Value) -> bool: ...

    def primal(self, value: Value) -> Value:
        """What a value that is not linear was in the forward sweep."""

    def shape(self, value: Value) -> Shape: ...

    def add(self, value: Value, cotangent: Value) -> None:
        """Add to the cotangent of `value`, if it is linear."""

    def take(self, value: Value) -> Value:
        """Remove the cotangent of `value` so far, to change it and add it back."""


PRIMITIVES: dict[str, Primitive] = {}
"""Every one that has been made, by name."""


class Primitive:
    """What an op means. Each primitive is one instance. Passes keep their `Rules` for it."""

    region_names: tuple[str, ...] = ()

    def __init__(self, name: str) -> None:
        self.name = name
        PRIMITIVES[name] = self

    def __str__(self) -> str:
        return self.name

    def infer(self, op: Op) -> Sequence[Type]:
        """The types of the results. Raises `InternalError` if the op is malformed."""
        raise NotImplementedError

    def effect(self, op: Op) -> Effect:
        return Effect.PURE

    def written(self, op: Op) -> Sequence[Value]:
        """The tapes or buffers that it changes, if its effect is to write."""
        return op.operands[:1]

    def cost(self, op: Op) -> float:
        """Roughly the number of instructions for one element."""
        return 1

    def can_evaluate(self, op: Op) -> bool:
        """Whether the results follow from the operands alone."""
        return False

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        """The results, computed with NumPy. This is the definition that back ends must meet."""
        raise NotImplementedError

    def simplify(self, op: Op) -> Sequence[Value] | None:
        """Values to use instead of adding `op`, if there are simpler ones."""
        return None

    def bounds(self, op: Op) -> Bounds | None:
        """A range for an integer result, ignoring overflow."""
        return None

    def result_bounds(self, op: Op) -> Sequence[Bounds | None]:
        """The same for each result."""
        return [self.bounds(op)] if op.results and op.results[0].dtype.kind in "iu" else []

    def describe(self, op: Op, operands: Sequence[str]) -> str:
        """What follows the name in the printed IR."""
        return ", ".join([*operands, *(f"{key}={value}" for key, value in op.attrs.items())])

    def require(self, condition: object, what: str) -> None:
        if not condition:
            raise InternalError(f"`{self.name}` needs {what}")


class Computed(Primitive):
    """One whose result is a function of its operands. It holds its own rules for derivatives."""

    def can_evaluate(self, op: Op) -> bool:
        return True

    def differentiable(self, op: Op) -> bool:
        """False if the derivative is zero wherever it exists."""
        return True

    def linear_in(self, op: Op) -> Sequence[int]:
        """The operands in which the op is jointly linear. It is then its own `tangent`."""
        return ()

    def tangent(
        self, op: Op, operands: Sequence[Value], result: Value, tangents: Sequence[Value | None]
    ) -> Value:
        """Emit the result's tangent, with linear ops. Some operand's is not None, which is zero."""
        raise UnsupportedError(f"The primitive `{self}` has no derivative.", location=op.location)

    def transpose(self, op: Op, cotangent: Value, sweep: Sweep) -> None:
        """Pass the result's cotangent back to the operands in which this op is linear."""
        raise UnsupportedError(
            "The rule of a custom_jvp function is not linear in its tangents.",
            "Multiply the tangents only by what is computed from the arguments.",
            op.location,
        )


class Private(Primitive):
    """One that a single package makes and removes again, and gives the rules that it needs."""


class Op:
    __slots__ = ("attrs", "effect", "location", "operands", "primitive", "regions", "results")

    def __init__(
        self,
        primitive: Primitive,
        operands: Sequence[Value],
        regions: Sequence[Region],
        attrs: dict[str, Any],
        location: Location | None,
    ) -> None:
        self.primitive = primitive
        self.operands = tuple(operands)
        self.regions = tuple(regions)
        self.attrs = attrs
        self.location = location
        self.results: tuple[Value, ...] = ()
        self.effect = Effect.PURE

    @property
    def callee(self) -> Function | None:
        """The function that it runs once, on its operands. That of a `call` does not count."""
        return self.attrs.get("function")

    def inner_ops(self) -> Iterator[Op]:
        """Those in its regions, at any depth."""
        for region in self.regions:
            yield from region.walk()

    def free_values(self) -> list[Value]:
        """The values from outside that the op or its regions use, constants aside."""
        used = dict.fromkeys(self.operands)
        for region in self.regions:
            used.update(dict.fromkeys(region.free_values()))
        return [value for value in used if value.region]


class Region:
    """A list of ops that runs from `params` to `results`."""

    __slots__ = ("depth", "isolated", "ops", "params", "parent", "repeats", "results", "shared")

    def __init__(
        self,
        parent: Region | None,
        params: Iterable[Type] = (),
        *,
        repeats: bool = False,
        isolated: bool = False,
    ) -> None:
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.repeats = repeats
        self.isolated = isolated
        """Whether it will become a function, and so shares no work with the regions around it."""
        self.params = [Value(type, self) for type in params]
        self.ops: list[Op] = []
        self.results: list[Value] = []
        self.shared: dict[Hashable, Sequence[Value]] = {}
        """The results of the work done here so far, by what it was. Only the builder uses this."""

    @staticmethod
    def of(code: Iterable[Op]) -> Region:
        """Some ops by themselves, for an analysis to walk."""
        region = Region(None)
        region.ops = list(code)
        return region

    def add_param(self, type: Type, bounds: Bounds | None = None) -> Value:
        param = Value(type, self)
        param.known_bounds = bounds
        self.params.append(param)
        return param

    def sees(self, other: Region | None) -> bool:
        """Whether the values of `other` (None for constants) can be used here."""
        if other is None:
            return True
        region: Region | None = self
        while region and region.depth > other.depth:
            region = region.parent
        return region is other

    def owns(self, x: Dim) -> bool:
        """Whether `x`, which is used in here, is also defined in here, at any depth."""
        return isinstance(x, Value) and x.region is not None and x.region.depth >= self.depth

    def walk(self) -> Iterator[Op]:
        """Every op at any depth, each before those in its regions."""
        for op in self.ops:
            yield op
            for region in op.regions:
                yield from region.walk()

    def reach(self) -> Iterator[Op]:
        """As `walk`, and then the ops of each function that they call, once."""
        regions, seen = [self], set[Function]()
        for region in regions:
            for op in region.walk():
                yield op
                if (callee := op.callee) and callee not in seen:
                    seen.add(callee)
                    regions.append(callee.body)

    def free_values(self) -> list[Value]:
        used: dict[Value, None] = dict.fromkeys(self.results)
        for op in self.walk():
            used.update(dict.fromkeys(op.operands))
            for region in op.regions:
                used.update(dict.fromkeys(region.results))
        return [value for value in used if value.region and value.region.depth < self.depth]


@dataclass(eq=False)
class Function:
    """A region that uses nothing from outside."""

    name: str
    body: Region

    def derive(self, key: Hashable, make: Callable[[], T]) -> T:
        """`make()`, the first time: a derivative, a lowering or a fact, which all calls share."""
        derived: dict[Hashable, T] = vars(self).setdefault("derived", {})
        if key not in derived:
            derived[key] = make()
        return derived[key]

    @property
    def primitives(self) -> frozenset[Primitive]:
        """Those in it, and in all that it calls."""

        def search() -> frozenset[Primitive]:
            each = (
                {op.primitive, *(op.callee.primitives if op.callee else ())}
                for op in self.body.walk()
            )
            return frozenset().union(*each)

        return self.derive(Primitive, search)

    def __getstate__(self) -> dict[str, object]:
        return {"name": self.name, "body": self.body}

    def __str__(self) -> str:
        return self.name


@dataclass(eq=False)
class Callee:
    """A *subroutine*: a total function of scalars, which the op `call` runs on each element."""

    function: Function
    reference: Callable[..., Sequence[Any]] | None = None
    """The same function on NumPy values, for folding constants."""
    original: Callable[..., Any] | None = None
    """The ufunc that it stands in for."""
    rule: Callable[[int], Callee | None] | None = None
    """For an operand's position: from the operands and the results, each result's slope in that
    operand; or None if there is no such slope. With no rule, the body is differentiated."""

    @functools.cached_property
    def cost(self) -> float:
        return sum(op.primitive.cost(op) for op in self.function.body.walk())

    def __str__(self) -> str:
        return self.function.name


@dataclass(eq=False)
class Message:
    """What Python makes of the run-time values that a `check` or a `notify` sends it."""

    summary: str
    deliver: Callable[[Sequence[Any]], Any]
    """Returns the exception for a `check`; acts for a `notify`; computes for a `foreign`."""
    location: Location | None
    is_refusal: bool = False
    """Whether the plain function would not fail here, so that no mask may hide the failure."""

    def __str__(self) -> str:
        return self.summary
