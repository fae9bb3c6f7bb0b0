"""What a variable can hold, and how that is carried to where paths meet.

It is an array (an IR value or an `Elastic`), a container as a value, or something that must be
known when compiling: a handle or a string. Its `parts` are the IR values in it. Two things can meet
once each is `widened` to have the other's parts.
"""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from loopwise import frontend, ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import DEAD, Poison
from loopwise.graph.nodes import Node
from loopwise.graph.raising.actions import ADVICE
from loopwise.graph.raising.elastic import UNLIKE_RANKS, Elastic, is_proving, stretched
from loopwise.graph.values import PartialShape, known_lengths
from loopwise.ir import Dim, Shape, Type, Value
from loopwise.ops import Window


class Repeated(NamedTuple):
    """Elements that are all one constant; or if that is None, no elements at all."""

    element: Value | None


EMPTY = Repeated(None)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A tensor array, a list or a stack at one time."""

    origin: Node
    dtype: Any
    declared: PartialShape
    growable: bool
    room: Dim
    size: Value
    rows: Value | Repeated | Snapshot | Components | None
    """None if all elements are zeros. Elements that are containers have each part stacked."""
    lengths: Value | None = None
    """If the rows are padded, the shape of each element."""

    @property
    def element_shape(self) -> Shape | None:
        if isinstance(self.rows, Value):
            return self.rows.shape[1:]
        return None if self.repeated is None else self.repeated.shape

    @property
    def repeated(self) -> Value | None:
        return self.rows.element if isinstance(self.rows, Repeated) else None

    def stored(self, element_shape: Shape) -> Snapshot:
        """With an array for the rows. `element_shape` serves if there is no element yet."""
        if isinstance(self.rows, Value):
            return self
        element = self.repeated or ir.constant(0, self.dtype)
        return dataclasses.replace(
            self, rows=self._stacked(element, element.shape or element_shape)
        )

    def inner(self) -> Any:
        """If the elements are containers, one of their form."""
        if not isinstance(self.rows, Snapshot | Components):
            return None
        return map_parts(lambda x: ops.undefined(Type(x.dtype, x.shape[1:])), self.rows)

    def holding(self, container: Snapshot | Components) -> Snapshot:
        """With rows that can take `container`."""
        before = self.inner()
        after = _blank(container, ops.zeros) if before is None else widened(before, container)
        if after is before:
            return self
        old = parts(self.rows)
        new = {name: old.get(name) or self._stacked(x, x.shape) for name, x in parts(after).items()}
        return dataclasses.replace(self, rows=with_parts(after, new))

    def _stacked(self, element: Value, shape: Shape) -> Value:
        frontend.new_shape(frontend.as_tuple((self.room, *shape)), element.dtype)
        return ops.fill_to(element, (self.room, *shape), 1)


@dataclass(frozen=True, eq=False)
class Components:
    """An optional. If `size` is zero at run time, the items mean nothing."""

    size: Value
    items: tuple[Value | Snapshot | Components, ...]


def _members(x: Any) -> dict[str, Any]:
    if isinstance(x, Elastic):
        lengths = {str(axis): n for axis, n in enumerate(x.lengths)}
        return {"elements": x.elements, "has_rank": x.has_rank, **lengths}
    if isinstance(x, Components):
        return {"size": x.size, **{str(k): item for k, item in enumerate(x.items)}}
    return {
        name: getattr(x, name) for name in ("size", "rows", "lengths") if isinstance(x, Snapshot)
    }


def parts(x: Any, name: str = "") -> dict[str, Value]:
    if isinstance(x, Value):
        return {name: x}
    return {k: v for key, y in _members(x).items() for k, v in parts(y, f"{name}.{key}").items()}


def with_parts(x: Any, new: Mapping[str, Value], name: str = "") -> Any:
    members = {key: with_parts(y, new, f"{name}.{key}") for key, y in _members(x).items()}
    if isinstance(x, Elastic):
        return Elastic(members.pop("elements"), members.pop("has_rank"), tuple(members.values()))
    if isinstance(x, Components):
        return Components(members.pop("size"), tuple(members.values()))
    if isinstance(x, Snapshot):
        return dataclasses.replace(x, **members)
    return new.get(name, x)


def map_parts(function: Callable[[Value], Value], x: Any) -> Any:
    return with_parts(x, {name: function(part) for name, part in parts(x).items()})


def _blank(model: Any, make: Callable[[Type], Value]) -> Any:
    """Something of the same form, made here."""
    region = ir.current().region
    return map_parts(lambda x: make(Type(x.dtype, visible(x.shape, region))), model)


def widened(x: Any, other: Any) -> Any:
    """`x`, in a form that `other` can take as well. That is `x` itself if it has such a form."""
    for poisoned in (y for y in (x, other) if isinstance(y, Poison)):
        raise UnsupportedError(poisoned.cause)
    if x is DEAD or other is DEAD or x is other:
        return x
    if isinstance(other, Elastic) and isinstance(x, Value | Elastic) and x.dtype == other.dtype:
        x = stretched(x, other)
        if len(x.lengths) != len(other.lengths):
            raise UnsupportedError(UNLIKE_RANKS)
        return x
    if isinstance(x, Components) and isinstance(other, Components):
        own = [*map(widened, x.items, other.items), *x.items[len(other.items) :]]
        items = (*own, *(_blank(y, ops.undefined) for y in other.items[len(own) :]))
        is_wide = len(items) == len(x.items) and all(map(operator.is_, items, x.items))
        return x if is_wide else Components(x.size, items)
    if type(x) is not type(other) or not isinstance(x, Snapshot | Value) or x.dtype != other.dtype:
        raise UnsupportedError("Which container or string a value is depends on the data.")
    return _widened_contents(x, other) if isinstance(x, Snapshot) else x


def _widened_contents(x: Snapshot, other: Any) -> Snapshot:
    if x.room != other.room or (x.lengths is None) != (other.lengths is None):
        raise UnsupportedError("Which of two lists of unlike sizes a value is depends on the data.")
    if x.rows is other.rows or other.rows == EMPTY or isinstance(x.rows, Value):
        return x
    if isinstance(other.rows, Snapshot | Components):
        return x.holding(other.inner())
    if x.rows == EMPTY and not isinstance(other.rows, Value):
        return dataclasses.replace(x, rows=other.rows)
    shape = other.element_shape if x.element_shape is None else x.element_shape
    if shape is None or (x.repeated and is_same(x.repeated, other.repeated)):
        return x
    return x.stored(visible(shape, ir.current().region))


def is_same(a: Value | None, b: Value | None) -> bool:
    if a is b or a is None or b is None or a.const is None or b.const is None:
        return a is b
    return a.type == b.type and bool(a.const.tobytes() == b.const.tobytes())


def visible(shape: Shape, region: ir.Region) -> Shape:
    """`shape`, in terms that hold in `region`."""
    sizes = (
        n if isinstance(n, int) or region.sees(n.region) else frontend.specialized(n) for n in shape
    )
    shape = tuple(frontend.as_dim(frontend.length(n)) for n in sizes)
    if not all(isinstance(n, int) or region.sees(n.region) for n in shape):
        raise UnsupportedError("A shape is computed in a branch or a loop, and used outside it.")
    return shape


def refit(x: Value, shape: Shape, what: str, advice: str = ADVICE) -> Value:
    """`x`, which must have this shape. Its lengths that are computed are compared at run time."""

    def differ(wanted: Shape, given: Shape, advice: str = advice) -> UnsupportedError:
        first, second = known_lengths(wanted), known_lengths(given)
        cause = f"{what} has shape {first} at one time and {second} at another."
        return UnsupportedError(cause, advice)

    if x.shape == shape:
        return x
    wanted, given = (tuple(map(frontend.specialized, sizes)) for sizes in (shape, x.shape))
    pairs = zip(wanted, given, strict=False)
    doubtful = [n for m, n in pairs if isinstance(m, int) and m != n]
    if len(wanted) != len(given) or any(isinstance(n, int) or is_proving.get() for n in doubtful):
        raise differ(wanted, given, ADVICE)
    frontend.require_equal(wanted, given, differ)
    return ops.view(x, Window.whole(shape))
