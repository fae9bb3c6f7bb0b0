"""A branch of a graph as a `cond` of the IR.

Variables and containers are slots of the front end, so each side's path logs what it changes. What
cannot be carried out of the branch is poisoned, which matters only if it is read.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from loopwise import frontend, ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import DEAD, Path, Poison, Slot, Unreachable
from loopwise.graph.raising.forms import (
    Place,
    Snapshot,
    arrive,
    is_same,
    parts,
    refit,
    visible,
    widened,
)
from loopwise.ir import Shape, Type, Value


def branch(test: Value, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
    """Afterwards, a slot that only one side has set holds anything if the other was taken."""
    if isinstance(decided := frontend.decided(test), bool):
        return then() if decided else otherwise()
    paths: list[Path] = []
    for holds, action in ((True, then), (False, otherwise)):
        with frontend.new_path().open() as path:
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
    model, found = ends[ends[0] is DEAD], dict[str, list[Value]]()
    if isinstance(model, Snapshot):
        visible((model.room,), outer)
    for name, part in parts(model).items():
        given = [parts(end).get(name) for end in ends]
        if outer.sees(part.region) and all(is_same(part, x or part) for x in given):
            continue
        type = Type(part.dtype, _outer_shape([x for x in given if x], outer))
        found[name] = []
        for path, x in zip(paths, given, strict=True):
            with builder.inside(path.region):
                found[name].append(refit(x, type.shape, "A value") if x else ops.undefined(type))
    return model, found


def _outer_shape(sides: Sequence[Value], outer: ir.Region) -> Shape:
    """For a length that one side computes, the other's may serve. `refit` compares the two."""
    first, last = sides[0].shape, sides[-1].shape
    if len(first) == len(last):
        pairs = zip(first, last, strict=True)
        first = tuple(m if outer.sees(ops.as_value(m).region) else n for m, n in pairs)
    return visible(first, outer)
