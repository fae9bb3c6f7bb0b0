"""The variables and containers of a graph where paths meet, and the branches that part them.

Each is a slot of the front end, so a path logs what it changes. A slot holds an array (an IR
value), a container's `Contents`, or something that must be known when compiling: a handle or a
string. One that cannot cross a join is poisoned, which matters only if it is read.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import control, shapes, state
from loopwise.frontend.state import DEAD, Path, Poison, Slot, Unreachable
from loopwise.graph.raising.storage import Contents, Repeated, is_same, refit
from loopwise.ir import Shape, Type, Value

Place: TypeAlias = tuple[Slot, str]
"""One of the IR values that a slot holds."""


def parts(x: Any) -> dict[str, Value]:
    named = {"size": x.size, "rows": x.rows} if isinstance(x, Contents) else {"": x}
    return {name: part for name, part in named.items() if isinstance(part, Value)}


def with_parts(x: Any, new: Mapping[str, Any]) -> Any:
    return dataclasses.replace(x, **new) if isinstance(x, Contents) else new.get("", x)


def visible(shape: Shape, region: ir.Region) -> Shape:
    """`shape`, in terms that hold in `region`."""
    sizes = (n if isinstance(n, int) or region.sees(n.region) else shapes.pinned(n) for n in shape)
    shape = tuple(map(state.current().captures.settle, sizes))
    if not all(isinstance(n, int) or region.sees(n.region) for n in shape):
        raise UnsupportedError(
            "A shape is computed inside a branch or a loop, and used outside it."
        )
    return shape


def widened(x: Any, other: Any) -> Any:
    """`x`, in a form that `other` can take as well."""
    for poisoned in (y for y in (x, other) if isinstance(y, Poison)):
        raise UnsupportedError(poisoned.cause)
    if x is DEAD or other is DEAD or x is other:
        return x
    if not (isinstance(x, Contents | Value) and type(x) is type(other) and x.dtype == other.dtype):
        raise UnsupportedError("Which container or string a value is depends on the data.")
    if isinstance(x, Value):
        return x
    if x.room != other.room:
        raise UnsupportedError("Which of two lists of unlike sizes a value is depends on the data.")
    a, b = x.rows, other.rows
    if a is b or b == Repeated(None) or isinstance(a, Value):
        return x
    if a == Repeated(None) and not isinstance(b, Value):
        return dataclasses.replace(x, rows=b)
    if isinstance(a, Repeated) and isinstance(b, Repeated) and is_same(a.element, b.element):
        return x
    shape = other.element_shape if x.element_shape is None else x.element_shape
    return x.stored(visible(shape, ir.current().region))


def branch(test: Value, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
    """Afterwards, a slot that only one side has set holds anything if the other was taken."""
    if isinstance(decided := control.decided(test), bool):
        return then() if decided else otherwise()
    trace, paths = state.current(), list[Path]()
    for holds, action in ((True, then), (False, otherwise)):
        with trace.new_path().open() as path:
            path.assume(test, holds)
            action()
        paths.append(path)
    joined: dict[Slot, Any] = {}
    places: list[Place] = []
    for slot in dict.fromkeys(slot for path in paths if path.reaches_end for slot in path.after):
        try:
            joined[slot], pairs = _join(slot, paths)
        except UnsupportedError as refusal:
            joined[slot], pairs = Poison(refusal.cause, ""), {}
        for name, pair in pairs.items():
            places.append((slot, name))
            for path, part in zip(paths, pair, strict=True):
                path.region.results.append(part)
    for slot, x in joined.items():
        slot.set(x)
    arrive(places, ops.cond(test, paths[0].region, paths[1].region))
    if not any(path.reaches_end for path in paths):
        raise Unreachable


def _join(slot: Slot, paths: Sequence[Path]) -> tuple[Any, dict[str, list[Value]]]:
    """What the slot holds after two paths, and for each part that differs, what each path gives."""
    builder, outer = ir.current(), ir.current().region
    ends = [path.after.get(slot, slot.value) if path.reaches_end else DEAD for path in paths]
    for k, path in enumerate(paths):
        with builder.inside(path.region):
            ends[k] = widened(ends[k], ends[1 - k])
    model, found = ends[ends[0] is DEAD], {}
    if isinstance(model, Contents):
        visible((model.room,), outer)
    for name, part in parts(model).items():
        given = [parts(end).get(name) for end in ends]
        if outer.sees(part.region) and all(is_same(part, x or part) for x in given):
            continue
        type = Type(part.dtype, visible(part.shape, outer))
        found[name] = []
        for path, x in zip(paths, given, strict=True):
            with builder.inside(path.region):
                found[name].append(refit(x, type.shape, "A value") if x else ops.undefined(type))
    return model, found


def arrive(places: Iterable[Place], given: Iterable[Value]) -> None:
    for (slot, name), part in zip(places, given, strict=True):
        slot.set(with_parts(slot.value, {name: part}))
