"""An array that examples only add to.

Consecutive examples add to a partial sum, and the partial sums are added in order. How many there
are depends on the sizes alone, so the bits do not depend on lanes or threads.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from loopwise import ir, ops
from loopwise.ir import Dim, DType, Op, Region, Value
from loopwise.ops import Window, dims
from loopwise.transforms.tallies.passing import Passage, in_turn

PARTIAL_SUMS = 16, 1024
PARTIAL_ELEMENTS = 2**22
"""There are fewer partial sums, within those bounds, where they would hold more than this."""
MOST_ELEMENTS = 2**27
"""And fewer still, down to one, where they would hold more than this."""


Place: TypeAlias = tuple[object, ...]
"""How elements of the tally were picked: by windows, shapes and arrays of indices."""


class _Widened(NamedTuple):
    """In a place: the elements were converted, exactly, from `dtype`."""

    dtype: DType


class _Read(Exception):
    """The body does more with the array than add to it."""


def is_tally(body: Region, passage: Passage) -> bool:
    """Whether each element ends as what it was, plus something that does not depend on any."""
    places: dict[Value, Place] = {passage.start: ()}
    try:
        _follow(body, places)
    except _Read:
        return False
    return places.get(passage.end) == () and sum(x in places for x in body.results) == 1


def _follow(region: Region, places: dict[Value, Place]) -> None:
    """Note each value that is some elements of the tally, plus something else."""
    for op in region.ops:
        if op.regions:
            _follow_regions(op, places)
        elif not any(x in places for x in op.operands):
            continue
        elif op.callee:
            _follow_call(op, op.callee.body, places)
        elif (place := _moved(op, [*map(places.get, op.operands)])) is not None:
            places[op.results[0]] = place
        else:
            raise _Read


def _follow_regions(op: Op, places: dict[Value, Place]) -> None:
    flows = ir.flows(op)
    for flow in flows:
        places.update((x, places[y]) for y in flow.entries if y in places for x in flow.params)
    for region in op.regions:
        _follow(region, places)
    if any(x in places for x in ir.controls(op)):
        raise _Read
    for flow in flows:
        found = {places.get(x) for x in flow.sources if not x.made_by(ops.undefined)}
        if found - {None} and (len(found) > 1 or ir.structure(op).stacks):
            raise _Read
        places.update((flow.result, place) for place in found if place is not None)


def _follow_call(op: Op, body: Region, places: dict[Value, Place]) -> None:
    """Only the whole tally may go in or come out."""
    inner = {x: places[y] for x, y in zip(body.params, op.operands, strict=True) if y in places}
    if any(inner.values()):
        raise _Read
    _follow(body, inner)
    returned = {x: inner[y] for x, y in zip(op.results, body.results, strict=True) if y in inner}
    if any(returned.values()):
        raise _Read
    places.update(returned)


def _moved(op: Op, given: Sequence[Place | None]) -> Place | None:
    """The place of the result, from those of the operands. None if `op` reads the tally."""
    primitive, (first, *others) = op.primitive, given
    known = [(x, place) for x, place in zip(op.operands, given, strict=True) if place is not None]
    if primitive is ops.select:
        return others[0] if first is None and others[0] == others[1] else None
    if primitive is ops.add or (first is not None and _adds_to_first(op)):
        (x, place), *more = known
        return place if not more and x.shape == op.results[0].shape else None
    if first is None:
        return None
    if primitive is ops.convert:  # As in `float32 += float64`.
        return _converted(first, op.operands[0].dtype, op.results[0].dtype)
    if primitive in (ops.real, ops.imag):
        return *first, primitive
    if primitive is ops.complex_:
        whole = first[:-1]
        return whole if given == [(*whole, ops.real), (*whole, ops.imag)] else None
    if primitive in (ops.view, ops.gather, ops.reshape):
        return _part(op, first) if len(known) == 1 else None
    if primitive in (ops.update, ops.scatter):
        adds = op.attrs.get("add") or op.attrs.get("combine") in (ops.add, ops.subtract)
        expected = [None if adds else _part(op, first), *[None] * (len(others) - 1)]
        return first if others == expected and (adds or not op.attrs.get("combine")) else None
    return None


def _adds_to_first(op: Op) -> bool:
    """Complex numbers are added by subroutines."""
    is_subroutine = op.primitive is ops.call and str(op.attrs["callee"]) in ("add", "subtract")
    return is_subroutine or op.primitive is ops.subtract


def _converted(place: Place, old: DType, new: DType) -> Place | None:
    """Elements may be widened and then narrowed again, but never the other way round."""
    if place and isinstance(last := place[-1], _Widened) and last.dtype == new:
        return place[:-1]
    is_exact = np.can_cast(old, new) and (old.kind == "f") == (new.kind == "f") and old.kind != "b"
    return (*place, _Widened(old)) if is_exact else None


def _part(op: Op, place: Place) -> Place:
    """The elements that an op reads or writes of its first operand, which is at `place`."""
    shape, last = op.operands[0].shape, place[-1] if place else None
    if op.primitive in (ops.gather, ops.scatter):
        return *place, frozenset(enumerate(op.operands[1 + (op.primitive is ops.scatter) :]))
    if op.primitive is ops.reshape:
        before = last[0] if type(last) is tuple else shape
        place = place[:-1] if type(last) is tuple else place
        return place if before == op.results[0].shape else (*place, (before, op.results[0].shape))
    window = (ops.view if op.primitive is ops.view else ops.update).window(op)
    keeps_places = window == Window.whole(window.shape) and len(window.shape) == len(shape)
    return place if keeps_places else (*place, window._replace(shape=()))


def tallied(count: Dim, body: Region) -> tuple[Sequence[Value], Sequence[Value]]:
    """The stacks of a `pfor` whose state is all tallies, and what is added to those."""
    starts = body.params[1:]
    size = dims.total([dims.product(x.shape) for x in starts], 1)
    parts = dims.maximum(dims.floor_divide(PARTIAL_ELEMENTS, size), PARTIAL_SUMS[0])
    parts = dims.minimum(
        dims.minimum(parts, PARTIAL_SUMS[1]), dims.floor_divide(MOST_ELEMENTS, size)
    )
    share = dims.maximum(dims.ceiling_divide(count, dims.maximum(parts, 1)), 1)
    parts = dims.maximum(dims.ceiling_divide(count, share), 0)

    def part(number: Value) -> Sequence[Value]:
        first = dims.multiply(number, share)
        zeros = [ops.zeros(x.type) for x in starts]
        length = dims.maximum(dims.minimum(dims.subtract(count, first), share), 0)
        stacks, sums = in_turn(body, zeros, first, length, share)
        return [*stacks, *sums]

    found = ops.stack(parts, part)
    cut = len(found) - len(starts)
    rows = (ops.reshape(x, (dims.multiply(parts, share), *x.shape[2:])) for x in found[:cut])
    stacks = [ops.view(x, Window.whole((count, *x.shape[1:]))) for x in rows]
    return stacks, [*map(ops.sum_rows, found[cut:])]
