"""Lists whose lengths are known only at run time.

The front end reads and writes single items, and appends. `library/collections` has the other
methods, and builds dicts, sets and deques on these.
"""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from loopwise import ir, nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.objects import iterators, mixed, numbers, protocol, table
from loopwise.frontend.objects.arrays import Array, Copy
from loopwise.frontend.objects.iterators import Cursor, Items
from loopwise.frontend.objects.numbers import Number
from loopwise.frontend.objects.protocol import Object
from loopwise.frontend.trace import containers, control, failures, sizes, state
from loopwise.frontend.trace.aliases import REBUILT, Mutable, refusal_of_write, stale
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.demands import General, Readiness
from loopwise.frontend.trace.forms import Only, options_of
from loopwise.frontend.trace.model import (
    Constructor,
    Parting,
    Recipe,
    StandIn,
    Unshareable,
    is_same,
    recipe,
    type_of,
)
from loopwise.frontend.trace.state import Poison, Reduction, Unreachable
from loopwise.frontend.trace.tables import Table, as_length, require_room
from loopwise.ir import BOOL, FLOAT, Dim, DType, Type, Value
from loopwise.library.python import growth
from loopwise.nests import Contents
from loopwise.ops import dims, unbounded
from loopwise.ops.unbounded import Reach
from loopwise.transforms.rewrite import Rewriter

_IMMUTABLE = int, float, complex, str, np.generic, enum.Enum
_CHANGES = "extend", "insert", "remove", "reverse", "sort"


class List(StandIn, Object):
    """Where the items are kept is for a subclass to say."""

    kind: type = list
    """A tuple of run-time length is the same, without the ways to change it."""

    def known_length(self) -> Dim:
        raise NotImplementedError

    def at(self, position: Dim) -> object:
        """For a position that is in range, as is that of `put`."""
        raise NotImplementedError

    def put(self, position: Dim, item: object) -> None:
        raise NotImplementedError

    def push(self, item: object, repeats: Dim) -> None:
        raise NotImplementedError

    def truncate(self, length: Dim) -> None:
        raise NotImplementedError

    def sites(self) -> frozenset[Hashable]:
        """The expressions that may have made it."""
        raise NotImplementedError

    def append(self, item: object, repeats: Dim = 1) -> None:
        held = (ir.static_size(x.dims) for x in nests.leaves(item) if isinstance(x, Array))
        require_room(self.known_length(), repeats, max(filter(None, held), default=1))
        self.push(item, repeats)

    def pop(self, *index: object) -> object:
        if index and not is_same(index[0], -1):
            return self._call("pop", *index)
        failures.require(self.truth(), lambda: IndexError("pop from empty list"))
        last = dims.maximum(dims.subtract(self.known_length(), 1), 0)
        item = self.at(last)
        self.truncate(last)
        return item

    def _call(self, method: str, /, *args: object, **kwargs: object) -> object:
        return table.call(f"builtins.list.{method}", self, *args, **kwargs)

    def _like(self, made: object) -> object:
        return of(made, tuple) if self.kind is tuple else made

    # Operations

    def getattr(self, name: str) -> object:
        if self.kind is list and name in ("append", "pop", "clear", "copy"):
            own = {"clear": lambda: self.truncate(0), "copy": self.shallow_copy, "pop": self.pop}
            return own.get(name) or (lambda item, /: self.append(item))
        if name in ("count", "index") or (self.kind is list and name in _CHANGES):
            return functools.partial(self._call, name)
        return super().getattr(name)

    def getitem(self, key: object) -> object:
        if isinstance(key, slice):
            return self._like(self._call("__getitem__", key))
        return self.at(position(key, self.known_length(), self.kind.__name__))

    def setitem(self, key: object, value: object) -> None:
        if self.kind is tuple:
            super().setitem(key, value)
        elif isinstance(key, slice):
            self._call("__setitem__", key, value)
        else:
            self.put(position(key, self.known_length(), "list assignment"), value)

    def delitem(self, key: object) -> None:
        super().delitem(key) if self.kind is tuple else self._call("__delitem__", key)

    @property
    def is_followed(self) -> bool:
        return any(state.current().grants(General.FOLLOWED, site) for site in self.sites())

    def iterate(self) -> object:
        length = self.known_length()
        if self.is_followed:
            return protocol.call(growth.following, self)

        def require_unchanged() -> None:
            if self.may_differ_from(length):
                iterators.refuse_resizing(self.kind, self.sites())

        def at(position: Dim) -> object:
            require_unchanged()
            return self.at(position)

        return Cursor(Items(length, at, require_unchanged=require_unchanged))

    def may_differ_from(self, length: Dim) -> bool:
        return self.known_length() != length

    def binary(self, name: str, other: object, reflected: bool) -> object:
        if name == "mul" and numbers.is_number(other):
            return self._like(self._call("__mul__", other))
        if not issubclass(type_of(other), self.kind) or name not in (*protocol.MIRRORED, "add"):
            return NotImplemented
        first, second = (other, self) if reflected else (self, other)
        found = table.call(f"builtins.list.__{name}__", first, second)
        return self._like(found) if name == "add" else found

    def in_place(self, name: str, other: object) -> object:
        if self.kind is tuple or name not in ("add", "mul") or takes_over(name, other):
            return NotImplemented
        self._call("extend" if name == "add" else "__imul__", other)
        return self

    # Conversions

    def shallow_copy(self) -> object:
        return of(self, self.kind)

    def as_index(self) -> Dim:
        """What asks may have taken a real tuple, such as one of axes."""
        self.refuse("Use as axes or as an integer")

    def array_like(self) -> object:
        """An empty list gives floats and one axis, whatever else it might have held."""
        has_items, (dtypes, is_flat) = self.truth(), _survey(self)
        if has_items is False or not dtypes:
            return Array.of(ops.zeros(Type(FLOAT, (0,))))
        if has_items is not True and not (is_flat and dtypes == [FLOAT]):
            raise control.Undecided(has_items)
        each = [[(ir.constant(True), dtypes[0])]]
        for dtype in dtypes[1:]:
            is_present = self._has_dtype(dtype)
            each.append([(is_present, dtype), (ops.invert(is_present), BOOL)])
        if whole := self.as_one_array():
            return Array.of(whole)
        return protocol.call(
            growth.stacked if not is_flat else growth.listed, self, mixed.common_dtype(each)
        )

    def as_stack(self) -> object:
        """As an array whose dtype and rank do not depend on which items it has, if any."""
        if whole := self.as_one_array():
            return Array.of(whole)
        dtypes, is_flat = _survey(self)
        dtype, shape = np.result_type(*dtypes or [FLOAT]), ()
        if not is_flat:
            with state.new_path().open() as path:
                item = self.at(path.region.add_param(Type(ir.INDEX)))
                shape = protocol.specialize(
                    protocol.call(growth.shape_of, item), "Each item's shape"
                )
        return protocol.call(growth.stacked_as, self, shape, dtype)

    def deciding_flags(self) -> list[Value]:
        """Those on which the dtype and the rank of its array depend."""
        try:
            dtypes, is_flat = _survey(self)
        except UnsupportedError:
            return []
        if is_flat and dtypes == [FLOAT]:
            return []
        return [control.as_flag(self.truth()), *map(self._has_dtype, dtypes[1:])]

    def _has_dtype(self, dtype: DType) -> Value:
        """The same flag when an operation is traced again, on each side of it."""
        builder, key = ir.current(), (self.version(), dtype)
        if (found := builder.recall(key)) is None:
            found = [control.as_flag(protocol.truth(protocol.call(growth.has_dtype, self, dtype)))]
            builder.remember(key, found)
        return found[0]

    def version(self) -> Hashable:
        """Equal only while the items are."""
        raise NotImplementedError

    def as_one_array(self) -> Value | None:
        """If the items are numbers or arrays that are kept that way."""
        return None

    def recipe(self, sent: list[Value], *, bounded: bool) -> Recipe:
        if bounded:
            raise UnsupportedError(
                "A container whose length depends on the data cannot be printed or raised.",
                "Report its length, or some of its items.",
            )
        return _send_items(self, sent)


class Rebuilt(List):
    """One that stands for a list from outside, and so can only be read."""

    def put(self, *args: object, **kwargs: object) -> NoReturn:
        raise refusal_of_write(REBUILT)

    push = truncate = put

    def identical(self, other: object) -> Test | None:
        return self.refuse("`is`") if type_of(other) is self.kind else None

    def sites(self) -> frozenset[Hashable]:
        return frozenset()


def takes_over(name: str, other: object) -> bool:
    """Whether `items += other` is NumPy's sum of two arrays, as Python asks `other` first."""
    return name == "add" and issubclass(type_of(other), np.ndarray | np.generic)


def position(key: object, length: Dim, what: str) -> Dim:
    """The one that an index means, in a sequence that `what` names as Python's error does."""
    found, inside = dims.wrap(ops.as_value(protocol.as_dim(key)), length)
    failures.require(inside, lambda: IndexError(f"{what} index out of range"))
    return ops.as_dim(found)


# A list with a table of its own


class _Items(Mutable):
    def write(self, value: Table | Poison) -> None:
        for other, link in self.permit_write().items():
            other.set(stale(link.joins, self.marks.sites | other.marks.sites))
        self.set(value)

    def blank(self, marked: bool) -> Reduction:
        raise Unshareable


class Growing(List):
    can_be_stored = False

    def __init__(self, kind: type, rows: Table) -> None:
        self.items = _Items(rows)
        self.kind = kind

    @property
    def rows(self) -> Table:
        found: Table = containers.usable(self.items.value, f"This {self.kind.__name__}")
        return found

    def known_length(self) -> Dim:
        return sizes.known(self.rows.count)

    def at(self, position: Dim) -> object:
        return self.rows.get(position)

    def put(self, position: Dim, item: object) -> None:
        self.items.write(self.rows.put(position, item, Reach.INSIDE))

    def push(self, item: object, repeats: Dim) -> None:
        count = self.rows.count
        rows = self.rows.put(count, item, Reach.NEXT, repeats)
        self.items.write(rows.with_count(dims.add(count, repeats)))

    def truncate(self, length: Dim) -> None:
        self.items.write(self.rows.with_count(length) if length != 0 else Table())

    def sites(self) -> frozenset[Hashable]:
        return self.items.marks.sites

    def version(self) -> Hashable:
        return self.rows.fingerprint()

    def as_one_array(self) -> Value | None:
        form = self.rows.item
        form = form.form if isinstance(form, Only) else form
        if type(form) not in (Number, Copy) or not form:
            return None
        (column,), (type_,) = self.rows.columns, form.types()
        return unbounded.read(column, 0, (self.known_length(), *type_.shape), Reach.INSIDE)

    # Tracing

    def slot(self) -> Mutable:
        return self.items

    def contents(self) -> Contents:
        return Contents(Constructor(Growing, self.kind), (self.items.value,))

    def predates(self, parting: Parting) -> bool | Poison:
        rows = self.items.value
        return rows if isinstance(rows, Poison) else self.items.birth < parting.since


class Ring(List):
    """The items of the library's deque, to be read where they are."""

    def __init__(self, deque: Object) -> None:
        self.deque = deque

    def known_length(self) -> Dim:
        return as_length(ops.as_value(protocol.as_dim(self.deque.getattr("_size"))))

    def at(self, position: Dim) -> object:
        return protocol.call(self.deque.getattr("_at"), numbers.length(position))

    def sites(self) -> frozenset[Hashable]:
        return frozenset()

    def version(self) -> Hashable:
        ring, head = (protocol.of(self.deque.getattr(name)) for name in ("_ring", "_head"))
        assert isinstance(ring, List)
        return ring.version(), head.fingerprint(), self.known_length()


# Making one


def of(iterable: object = (), kind: type = list) -> Growing:
    if isinstance(iterable, Growing):
        return Growing(kind, iterable.rows)
    if isinstance(iterable, Array) and iterable.ndim == 1:
        return _of_column(iterable.read(), False, kind)
    made = Growing(list, Table())
    extend(made, iterable)
    return made if kind is list else Growing(kind, made.rows)


def _of_column(values: Value, weak: bool, kind: type) -> Growing:
    column = unbounded.write(unbounded.empty(values.dtype), 0, values, None, Reach.NEXT)
    return Growing(kind, Table(values.shape[0], Only(Number(values.dtype, weak)), (column,)))


def extend(items: List, more: object) -> None:
    if type(more) is not list and type(more) is not tuple:
        protocol.call(growth.append_all, items, more)
        return
    start = 0
    for end in range(1, len(more) + 1):
        if end == len(more) or not is_same(more[end], more[start]):
            items.append(protocol.item(more, start), end - start)
            start = end


@control.forks
def collect(iterable: object, kind: type = list) -> object:
    """`list(iterable)`: of fixed length if it can be, and is not long."""
    trace = state.current()
    if isinstance(iterable, List):
        return of(iterable, kind)
    if type(iterable) in (list, tuple):
        return iterators.as_list(iterable) if kind is list else tuple(iterators.as_list(iterable))
    most = iterators.LONG_LIST if trace.is_eager else limits.UNROLLED_TRIPS

    def fixed() -> object:
        items = iterators.as_list(iterable, most)
        return items if kind is list else tuple(items)

    return fixed_or(fixed, lambda: of(iterable, kind))


def fixed_or(fixed: Callable[[], object], general: Callable[[], object]) -> object:
    """A container of fixed length, or if that is refused, one that can grow."""
    try:
        with state.current().tentatively():
            return fixed()
    except UnsupportedError as refusal:
        if not may_go_on(refusal):
            raise
    return general()


def may_go_on(refusal: UnsupportedError) -> bool:
    """Whether a list that cannot have a fixed length, for this reason, may be one that grows."""
    trace = state.current()
    is_allowed = trace.checked and trace.demands.readiness is not Readiness.NEVER
    if not is_allowed or isinstance(refusal, limits.TooLarge) or trace.demands.may_answer(refusal):
        return False
    trace.went_general = True
    return True


@control.forks
def unzipped(rows: List, strict: object = False) -> object:
    """`zip(*rows)`."""
    widths = set[object]()
    with state.new_path().open() as path:  # For the lengths alone.
        for _, row in options_of(rows.at(path.region.add_param(Type(ir.INDEX)))):
            is_sequence = issubclass(type_of(row), tuple | list | np.ndarray)
            widths.add(protocol.of(row).known_length() if is_sequence else None)
    width, *others = widths or {0}
    if others or not isinstance(width, int):
        raise UnsupportedError(
            "zip(*rows) on a list that grows needs sequences of one fixed length.",
            "Use a comprehension for each column.",
        )
    columns = tuple(protocol.call(growth.column, rows, k) for k in range(width))
    length = ops.as_dim(ops.select(control.as_flag(rows.truth()), width, 0))
    return Cursor(Items(length, lambda k: protocol.item(columns, numbers.length(k))))


# What the items may be


def require_flat(x: object) -> None:
    """That a container of run-time length holds nothing mutable, so that any copy of it is deep."""
    kind = type_of(x)
    if not issubclass(kind, list | tuple | dict | set | collections.deque):
        return
    items = of(protocol.call(protocol.attribute(x, "items")) if issubclass(kind, dict) else x)
    with state.new_path().open() as path:  # For the types alone.
        if not _is_immutable(items.at(path.region.add_param(Type(ir.INDEX)))):
            refuse_deep_copy()


def _is_immutable(x: object) -> bool:
    return all(
        all(map(_is_immutable, y))
        if isinstance(y, tuple)
        else issubclass(type_of(y), _IMMUTABLE) or y is None
        for _, y in options_of(x)
    )


def refuse_deep_copy() -> NoReturn:
    raise UnsupportedError(
        "`deepcopy` cannot be compiled for a container that grows and holds mutable things.",
        "Copy each of them, as in [row.copy() for row in rows].",
    )


def _survey(items: List) -> tuple[list[DType], bool]:
    """The dtype that each item has at least, and any that some may have beyond that; and whether
    all are numbers.
    """

    def options_in(x: List) -> list[object]:
        return [y for _, y in options_of(x.at(path.region.add_param(Type(ir.INDEX))))]

    def among(options: Sequence[object], around: frozenset[Hashable]) -> tuple[DType, set[DType]]:
        found = [within(x, around) for x in options]
        sure = {x for x, _ in found}
        return next(iter(sure)) if len(sure) == 1 else BOOL, sure.union(*(x for _, x in found))

    def within(x: object, around: frozenset[Hashable]) -> tuple[DType, set[DType]]:
        if isinstance(x, List):
            if x.sites() & around:
                raise UnsupportedError("A list that may hold its like cannot be made an array.")
            with contextlib.suppress(Unreachable):
                return among(options_in(x), around | x.sites())
            return FLOAT, set()
        if isinstance(x, list | tuple):
            parts = [among([y for _, y in options_of(item)], around) for item in x] or [
                (FLOAT, set())
            ]
            return np.result_type(*(y for y, _ in parts)), set().union(*(y for _, y in parts))
        if numbers.is_number(x) and len(each := numbers.options_of(x)) > 1:
            return among([y for _, y in each], around)
        if not numbers.is_numeric(x):
            raise UnsupportedError(f"A list of {protocol.type_name(x)} cannot be made an array.")
        return numbers.dtype_of(x), set()

    with state.new_path().open() as path:  # For the types alone.
        least, others = among(options := options_in(items), frozenset())
        wider = sorted((x for x in others if np.result_type(x, least) != least), key=str)
        return [least, *wider], all(map(numbers.is_number, options))
    return [], True


def _send_items(items: List, sent: list[Value]) -> Recipe:
    """All that the items send goes, with its shape, into one stream for each dtype."""
    length, kind = items.known_length(), items.kind
    path = state.new_path(repeats=True)
    with path.open():
        index = path.region.add_param(Type(ir.INDEX), ops.index_bounds(length))
        make = recipe(items.at(index), path.region.results, bounded=False)
    if not path.reaches_end:
        return lambda got: kind()
    types = [x.type for x in path.region.results]
    dtypes = [*dict.fromkeys([ir.INDEX, *(x.dtype for x in types)])]

    def step(k: Value, carried: list[Value]) -> Sequence[Value]:
        streams, ends = (dict(zip(dtypes, carried[j::2], strict=True)) for j in (0, 1))
        for value in Rewriter().apply(path.region, [k]):
            for part in (*map(ops.as_value, value.shape), value):
                dtype = part.dtype
                streams[dtype] = unbounded.write(
                    streams[dtype], ends[dtype], part, None, Reach.NEXT
                )
                ends[dtype] = ops.add(ends[dtype], ops.as_value(dims.product(part.shape)))
        return [x for dtype in dtypes for x in (streams[dtype], ends[dtype])]

    start = [x for dtype in dtypes for x in (unbounded.empty(dtype), ops.as_value(0))]
    filled = ops.counted_loop(length, start, step)
    pairs = zip(filled[::2], filled[1::2], strict=True)
    sent += ops.as_value(length), *(unbounded.read(x, 0, (end,), Reach.INSIDE) for x, end in pairs)

    def build(got: Iterator[Any]) -> object:
        count, streams = int(next(got)), {dtype: next(got) for dtype in dtypes}

        def take(dtype: DType, shape: Sequence[int] = ()) -> Any:
            size = math.prod(shape)
            taken, streams[dtype] = streams[dtype][:size], streams[dtype][size:]
            return taken.reshape(shape)[()]

        def values() -> Iterator[Any]:
            return iter([take(x.dtype, [take(ir.INDEX) for _ in x.shape]) for x in types])

        return kind(make(values()) for _ in range(count))

    return build
