"""Arrays that a loop swaps with one another, without copying them.

They share one buffer, a *bank*, and each has a *berth* in it. A swap exchanges the offsets of their
berths, which cross branches and loops as scalars. To the later passes those are integers like any
others, so examples that swap at different times need nothing more: their accesses become gathers.

Lowering tells memory apart by identity, and after a join it is not known which berth an array has.
So each gets a new `Berth`. That is safe by two rules. Offsets cross a join only for arrays that
nothing else still reads, so no older identity outlives the new ones. And where a join has to write
into a berth after all, whatever reads a berth that is not among its own is copied first.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loopwise import ir, ops
from loopwise.ir import Dim, Op, Value
from loopwise.ir.dataflow import reached
from loopwise.ops import dims
from loopwise.transforms.lower.arrays import Array, Berth, Stored, room_for
from loopwise.transforms.sizes import is_small


class Rotation(NamedTuple):
    positions: list[int]
    """In a loop's state."""
    is_light: bool
    """Whether a trip touches only a few elements, so that gathers beat copying."""


def rotations(loop: Op, candidates: Sequence[int]) -> Iterator[Rotation]:
    """The groups of those parts of the state that only ever trade places."""
    if len(candidates) < 2:
        return
    test, body = loop.regions
    sources: dict[Value, Sequence[Value]] = {}  # For each array, those it may be a later state of.
    sources.update((body.params[k], [test.results[k + 1]]) for k in candidates)
    every = [*loop.inner_ops()]
    for op in every:
        for flow in ir.flows(op) if op.regions and not ir.structure(op).stacks else ():
            sources.update(dict.fromkeys(flow.holders, flow.sources))
        if op.primitive in (ops.update, ops.scatter):
            sources[op.results[0]] = [op.operands[0]]
    sources.update((test.params[k], [body.results[k]]) for k in candidates)
    origins = {k: reached([body.results[k]], sources) for k in candidates}
    for k in candidates:
        group = [j for j in candidates if test.params[j] in origins[k]]
        is_closed = origins[k] <= sources.keys() and all(origins[j] == origins[k] for j in group)
        is_alike = len({test.params[j].type for j in group}) == 1
        if is_closed and is_alike and len(group) > 1 and k == group[0]:
            yield Rotation(group, all(_is_light(op) for op in every))


def _is_light(op: Op) -> bool:
    if op.regions:
        return op.primitive is ops.cond
    if op.primitive is ops.update:
        return is_small(ops.update.window(op).shape)
    arrays = op.results if op.primitive is ops.view else (*op.operands, *op.results)
    return all(is_small(x.shape) for x in arrays)


def bank_of(arrays: Sequence[Array]) -> Value | None:
    """The one in which each of them fills a berth of its own, if there is one."""
    berths = [x for x in arrays if isinstance(x, Stored) and x.whole and x.berth]
    is_each = len({x.berth for x in berths}) == len(arrays)
    return berths[0].buffer if is_each and len({x.buffer for x in berths}) == 1 else None


def new_bank(arrays: Sequence[Array], like: ir.Type, *, moves_freely: bool) -> list[Stored]:
    """Copies of the arrays. Berths are equally far apart in all lanes."""
    (dtype, shape), room = like, room_for(like.shape)
    bank, spacing = Stored.allocate(dtype, (len(arrays), *room)), dims.product(room)
    strides, berth = dims.row_major_strides(shape), Berth(ir.current().region, moves_freely)
    first = Stored(dtype, shape, bank.buffer, strides, whole=True, berth=berth)
    berths = [moved(first, dims.multiply(k, spacing)) for k in range(len(arrays))]
    for place, array in zip(berths, arrays, strict=True):
        place.write(array)
    return berths


def moved(like: Stored, offset: Dim) -> Stored:
    """The array in the berth at `offset`. Which of the earlier ones that was is not known."""
    assert like.berth
    berth = Berth(ir.current().region, like.berth.moves_freely)
    return dataclasses.replace(like, offset=offset, berth=berth)
