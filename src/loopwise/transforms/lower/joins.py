"""Branches and loops. An array that crosses an edge is scalars, or stays in one place in memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from loopwise import ir, ops
from loopwise.ir import INDEX, Op, Region, Type, Value
from loopwise.ops.parts import assemble, split
from loopwise.ops.unbounded import is_unbounded
from loopwise.transforms.lower import banks, loops
from loopwise.transforms.lower.arrays import (
    Array,
    Contents,
    Lazy,
    Scalars,
    Stored,
    choose,
    write_all,
)
from loopwise.transforms.lower.environment import Environment
from loopwise.transforms.lower.growing import Growing


class Join(NamedTuple):
    """Where the results of a branch or a loop are."""

    op: Op
    places: Sequence[Stored | None]
    """For each, its buffer; or None if it is scalars."""
    rotating: Sequence[Sequence[int]] = ()
    """The groups of those whose berths are passed as offsets."""

    def leave(self, arrays: Sequence[Array]) -> list[Value]:
        """Put arrays in their places. Gives the scalars that the edge carries."""
        places, parts = [*self.places], list[Value]()
        for group in self.rotating:
            if banks.bank_of([arrays[k] for k in group]) is _stored(places[group[0]]).buffer:
                places[:] = (_stored(arrays[k]) if k in group else x for k, x in enumerate(places))
        for k, (x, array, place) in enumerate(zip(self.op.results, arrays, places, strict=True)):
            if is_unbounded(x):
                parts.append(ops.as_value(array.shape[0]))
            elif not place:
                parts += array.parts(x.shape)
            elif self.rotates(k):
                parts.append(ops.as_value(place.offset))
        write_all([(place, array) for place, array in zip(places, arrays, strict=True) if place])
        return parts

    def rotates(self, position: int) -> bool:
        return any(position in group for group in self.rotating)

    def place(self, position: int, carried: Callable[[], Value]) -> Stored | None:
        """After an edge, which may have `carried` its extent or its offset."""
        place = self.places[position]
        if isinstance(place, Growing):
            return place.up_to(ops.as_dim(carried()))
        return banks.moved(place, carried()) if place and self.rotates(position) else place

    def arrive(self, scalars: Sequence[Value]) -> list[Array]:
        parts = iter(scalars)
        return [
            self.place(k, parts.__next__) or Scalars.from_parts(result.type, parts)
            for k, result in enumerate(self.op.results)
        ]


def _stored(array: Array | None) -> Stored:
    assert isinstance(array, Stored)
    return array


def _places(
    lowering: Environment, op: Op, candidates: Sequence[Sequence[Array]]
) -> list[Stored | None]:
    """A buffer for each result that needs one: that of a candidate, if it is free to take."""
    here, places = ir.current().region, list[Stored | None]()
    for result, arrays in zip(op.results, candidates, strict=True):
        place = None
        if not lowering.in_registers(result):
            dtype, shape = lowering.type(result)
            taken = {other.identity for other in places if other}
            owned = (x for array in arrays if (x := lowering.owned(op, array)))
            free = (x for x in owned if x.identity not in taken and here.sees(x.identity.region))
            if is_unbounded(result):
                place = next(free, None) or Growing.empty(dtype)
            else:
                place = next((x.retyped(shape) for x in free), None)
                place = place or Stored.allocate(dtype, shape)
        places.append(place)
    return places


def _are_own_berths(
    lowering: Environment, op: Op, arrays: Sequence[Array], *, moving_freely: bool
) -> bool:
    owned = (lowering.owned(op, x) for x in arrays)
    is_each = all(x and x.berth and x.berth.moves_freely == moving_freely for x in owned)
    return is_each and banks.bank_of(arrays) is not None


# Branches


def cond(lowering: Environment, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    test = operands[0].at(())
    if region := ops.cond.certain_region(op, [test]):
        return [Growing.of(x) if isinstance(x, Contents) else x for x in lowering.region(region)]
    builder, branches = ir.current(), []
    for region in op.regions:
        with builder.nested() as lowered:
            branches.append((lowered, lowering.region(region)))
    pairs = list(zip(*(arrays for _, arrays in branches), strict=True))
    if not any(lowered.ops for lowered, _ in branches) and _only_chooses(lowering, op, pairs):
        return [_chosen(test, lowering.type(x), *y) for x, y in zip(op.results, pairs, strict=True)]
    rotating = _swapped(lowering, op, pairs)
    places = _places(lowering, op, pairs)
    for k in (k for group in rotating for k in group):
        places[k] = _stored(pairs[k][0]).retyped(lowering.type(op.results[k]).shape)
    join = Join(op, places, rotating)
    for lowered, arrays in branches:
        with builder.inside(lowered):
            lowered.results = join.leave(arrays)
    return join.arrive(ops.cond(test, branches[0][0], branches[1][0]))


def _only_chooses(lowering: Environment, op: Op, pairs: Sequence[Sequence[Array]]) -> bool:
    """Whether the results are large arrays that are still needed, and so would be copied."""
    arrays = [x for pair in pairs for x in pair]
    is_large = not any(lowering.in_registers(x) or is_unbounded(x) for x in op.results)
    return is_large and all(isinstance(x, Stored) and not lowering.owned(op, x) for x in arrays)


def _chosen(test: Value, type: Type, a: Array, b: Array) -> Array:
    def element(index: ir.Shape) -> Value:
        """Only the array that is chosen is known to have the result's lengths."""
        if a.shape == b.shape:
            return choose(test, a.at(index), b.at(index))
        parts = ops.branch(test, lambda: split(a.at(index)), lambda: split(b.at(index)))
        return assemble(type.dtype, iter(parts))

    return Lazy(*type, element, [a, b], costly=False)


def _swapped(lowering: Environment, op: Op, pairs: Sequence[Sequence[Array]]) -> list[list[int]]:
    """For each bank whose berths the branches leave in different orders, the results in it."""
    groups: dict[Value, list[int]] = {}
    for k, pair in enumerate(pairs):
        for bank in {x.buffer: None for x in pair if isinstance(x, Stored) and x.berth and x.whole}:
            groups.setdefault(bank, []).append(k)

    def can_pass(bank: Value, group: list[int]) -> bool:
        sides = [[pairs[k][side] for k in group] for side in (0, 1)]
        if not all(_are_own_berths(lowering, op, side, moving_freely=True) for side in sides):
            return False
        differs = any(_stored(a).berth is not _stored(b).berth for a, b in zip(*sides, strict=True))
        is_one = all(banks.bank_of(side) is bank for side in sides)
        return differs and is_one and ir.current().region.sees(bank.region)

    return [group for bank, group in groups.items() if can_pass(bank, group)]


# Loops


def while_(lowering: Environment, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    init, rotations = _entering(lowering, op, operands)
    join = Join(op, _places(lowering, op, [[x] for x in init]), [x.positions for x in rotations])
    entry, regions = join.leave(init), [_trip(lowering, join, region) for region in op.regions]
    results = join.arrive(ir.current().emit(ops.while_, entry, regions, **op.attrs))
    # Lanes may have left at different trips. They part with their berths, to be in step again.
    apart = {k for x in rotations if loops.in_lanes() and not x.is_light for k in x.positions}
    return [x.copy() if k in apart else x for k, x in enumerate(results)]


def _entering(
    lowering: Environment, op: Op, operands: Sequence[Array]
) -> tuple[list[Array], list[banks.Rotation]]:
    """The state, with each array in a form that suits the whole loop; and which of them rotate."""
    init = [*operands]
    large = [
        k for k, x in enumerate(op.results) if not lowering.in_registers(x) and not is_unbounded(x)
    ]
    rotations = [*banks.rotations(op, large)]
    for positions, is_light in rotations:
        arrays, is_free = [init[k] for k in positions], is_light or not loops.in_lanes()
        if not _are_own_berths(lowering, op, arrays, moving_freely=is_free):
            like = lowering.type(op.results[positions[0]])
            arrays = [*banks.new_bank(arrays, like, moves_freely=is_free)]
        for k, array in zip(positions, arrays, strict=True):
            init[k] = array
            large.remove(k)
    for k in large:
        x = init[k]
        is_padded = isinstance(x, Stored) and x.is_padded and lowering.owned(op, x)
        if loops.in_lanes() and op.results[k] in lowering.lifetimes.padded and not is_padded:
            init[k] = x.padded()
        elif x.is_zeros:
            init[k] = x.copy()
    return init, rotations


def _trip(lowering: Environment, join: Join, region: Region) -> Region:
    with ir.current().nested(repeats=True) as lowered:
        carried = functools.partial(lowered.add_param, Type(INDEX), (0, ir.MAX_LENGTH))
        places = []
        for k, param in enumerate(region.params):
            places.append(place := join.place(k, carried))
            lowering.arrays[param] = place or lowering.scalar_parameters(param)
        results = lowering.region(region)
        tests = len(results) - len(places)
        lowered.results = [test.at(()) for test in results[:tests]]
        lowered.results += join._replace(places=places).leave(results[tests:])
    return lowered
