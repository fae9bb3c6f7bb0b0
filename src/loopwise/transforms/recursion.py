"""Recursion as a loop, with a program counter and stacks (Radul and others, MLSys 2020).

The body is cut into *blocks* at its calls of itself, and only the branches and loops around those
are taken apart. A trip of the loop runs, in order, each block that the counter names by then. So
examples at different depths share their lanes, and no later stage needs more than one frame.

What a block takes from others is in *registers*, the state of the loop. What must outlast a call is
pushed, each value on a stack of its own, so that dead code and inactive values stay apart.
"""

from __future__ import annotations

import collections
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeAlias

from loopwise import ir, ops
from loopwise.ir import INDEX, Effect, Op, Region, Type, Value
from loopwise.ops import dims, unbounded
from loopwise.ops.unbounded import Reach, is_unbounded
from loopwise.transforms.rewrite import Rewriter

DONE = -1


class _Recur(ir.Private):
    """Runs the region that is `target`'s body, which it is inside."""

    def __call__(
        self, target: object, operands: Sequence[Value], types: Sequence[Type]
    ) -> Sequence[Value]:
        return ir.current().emit(self, operands, target=target, types=tuple(types))

    def infer(self, op: Op) -> Sequence[Type]:
        return list(op.attrs["types"])

    def effect(self, op: Op) -> Effect:
        return Effect.ACTS


recur = _Recur("recur")


def as_loop(target: object, body: Region, operands: Sequence[Value]) -> Sequence[Value]:
    """Emit what gives the results of `body`, on `operands`."""
    return _Machine(_Cutter(target, body)).emit(operands)


# Blocks


@dataclass(eq=False)
class _Block:
    params: Sequence[Value] = ()
    code: Sequence[Op] = ()
    exit: _Exit = field(init=False)
    inputs: dict[Value, None] = field(default_factory=dict)
    """The values of the body that it needs, apart from its parameters."""


class _Jump(NamedTuple):
    target: _Block
    values: Sequence[Value]


class _Branch(NamedTuple):
    test: Value
    then: _Block
    otherwise: _Block


class _Call(NamedTuple):
    values: Sequence[Value]
    following: _Block


class _Return(NamedTuple):
    values: Sequence[Value]


_Exit: TypeAlias = _Jump | _Branch | _Call | _Return


class _Cutter:
    def __init__(self, target: object, body: Region) -> None:
        self.target = target
        self.body = body
        self.blocks: list[_Block] = []
        self.numbered: list[_Block] = []
        """Those that the counter can name, in the order of the source. The others are emitted where
        they are reached."""
        self.calls: list[Op] = []
        self.entry = self.fill(_Block(body.params), body.ops, _Return(body.results), numbered=True)
        while any([self.gains_inputs(block) for block in reversed(self.blocks)]):  # noqa: C419
            pass

    def is_call(self, op: Op) -> bool:
        return op.primitive is recur and op.attrs["target"] is self.target

    def fill(
        self, block: _Block, code: Sequence[Op], end: _Exit, *, numbered: bool = False
    ) -> _Block:
        self.blocks.append(block)
        self.numbered += [block] * numbered
        inside = ([op, *op.inner_ops()] for op in code)
        k = next((k for k, each in enumerate(inside) if any(map(self.is_call, each))), len(code))
        block.code = code[:k]
        block.exit = end if k == len(code) else self.take_apart(code[k], code[k + 1 :], end)
        return block

    def take_apart(self, op: Op, rest: Sequence[Op], end: _Exit) -> _Exit:
        found: _Exit
        following = _Block(op.results)
        is_numbered = bool(rest) or isinstance(end, _Branch)
        if self.is_call(op):
            self.calls.append(op)
            found, is_numbered = _Call(op.operands, following), True
        elif ir.is_loop(op):
            test, body = op.regions
            head, trip, state = _Block(test.params), _Block(body.params), test.results[1:]
            sides = (self.fill(_Block(), (), _Jump(x, state)) for x in (trip, following))
            self.fill(head, test.ops, _Branch(test.results[0], *sides), numbered=True)
            self.fill(trip, body.ops, _Jump(head, body.results))
            found, is_numbered = _Jump(head, op.operands), False
        else:
            sides = (self.fill(_Block(), x.ops, _Jump(following, x.results)) for x in op.regions)
            found = _Branch(op.operands[0], *sides)
        self.fill(following, rest, end, numbered=is_numbered)
        return found

    def gains_inputs(self, block: _Block) -> bool:
        end, code = block.exit, block.code
        used = [end.test] if isinstance(end, _Branch) else [*end.values]
        used += (x for other in end if isinstance(other, _Block) for x in other.inputs)
        used += (x for op in code for x in op.free_values())
        every = [*code, *(inner for op in code for inner in op.inner_ops())]
        made = [*block.params, *(x for op in every for x in op.results)]
        defined = {*made, *(x for op in every for region in op.regions for x in region.params)}
        needed, before = [*ir.lengths(used + made), *used], len(block.inputs)
        block.inputs |= {x: None for x in needed if self.body.owns(x) and x not in defined}
        return len(block.inputs) > before

    def families(self) -> dict[Value, Value]:
        """For each array, one that stands for all its earlier and later states."""
        pairs = [
            (x, y) for op in self.calls for x, y in zip(op.operands, self.body.params, strict=True)
        ]
        pairs += (
            (x, y) for op in self.calls for x, y in zip(op.results, self.body.results, strict=False)
        )
        for op in self.body.walk():
            if op.primitive in (ops.update, ops.scatter, unbounded.write):
                pairs.append((op.operands[0], op.results[0]))
            for flow in ir.flows(op) if op.regions else ():
                pairs += ((flow.result, x) for x in (*flow.sources, *flow.params))
        members: dict[Value, list[Value]] = {}
        for a, b in pairs:
            if a.shape and self.body.owns(a) and self.body.owns(b):
                large, small = sorted((members.setdefault(x, [x]) for x in (a, b)), key=len)[::-1]
                if large is not small:
                    large += small
                    members |= dict.fromkeys(small, large)
        return {x: family[0] for x, family in members.items()}


# The loop

_State: TypeAlias = dict[Hashable, Value]


class _Machine:
    def __init__(self, cutter: _Cutter) -> None:
        self.cutter = cutter
        self.families = cutter.families()
        calls = (x.exit for x in cutter.blocks if isinstance(x.exit, _Call))
        self.continuations = {call.following for call in calls}
        self.types: dict[Hashable, Type] = {}
        self.returned = self.registers(cutter.body.results)
        self.entering = {
            block: self.registers([*block.inputs, *block.params])
            for block in cutter.numbered
            if block not in self.continuations
        }
        self.types |= {"counter": Type(INDEX), "depth": Type(INDEX)}
        self.types["returns"] = unbounded.type_of(INDEX)
        for block in (x for x in cutter.numbered if x in self.continuations):
            self.types[block] = Type(INDEX)
            for x in block.inputs:
                self.types[block, x] = unbounded.type_of(x.dtype)
                if self.has_own_size(x):
                    self.types[block, x, "height"] = Type(INDEX)
                if is_unbounded(x):
                    self.types[block, x, "extents"] = unbounded.type_of(INDEX)

    def is_ragged(self, x: Value) -> bool:
        return any(map(self.cutter.body.owns, x.shape))

    def has_own_size(self, x: Value) -> bool:
        return is_unbounded(x) or self.is_ragged(x)

    def registers(self, values: Iterable[Value]) -> list[Hashable]:
        """Values of one type share them. But an array keeps to its family's, so that it can be
        updated in place.
        """
        taken, names = collections.Counter[Hashable](), list[Hashable]()
        for x in values:
            type = unbounded.type_of(x.dtype) if self.is_ragged(x) else x.type
            kind = type, self.families.get(x, x) if x.shape else None
            names.append((kind, taken[kind]))
            self.types[names[-1]] = type
            taken[kind] += 1
        return names

    def emit(self, operands: Sequence[Value]) -> Sequence[Value]:
        entry = self.cutter.entry
        state = {name: ops.zeros(type) for name, type in self.types.items()}
        state["returns"] = unbounded.write(
            state["returns"], 0, ops.as_value(DONE), None, Reach.NEXT
        )
        state |= zip(self.entering[entry], operands, strict=True)

        def test(*values: Value) -> Sequence[Value]:
            return ops.less(DONE, self.named(values)["counter"]), *values

        def trip(*values: Value) -> Sequence[Value]:
            for number, block in enumerate(self.cutter.numbered):
                is_next = ops.equal(self.named(values)["counter"], number)
                values = (
                    *ops.branch(is_next, partial(self.run, block, values), partial(list, values)),
                )
            return values

        final = self.named(ops.loop([*state.values()], test, trip, library=False))
        return [final[name] for name in self.returned]

    def named(self, values: Sequence[Value]) -> _State:
        return dict(zip(self.types, values, strict=True))

    def run(self, block: _Block, values: Sequence[Value]) -> Sequence[Value]:
        state, copier = self.named(values), Rewriter()
        if block in self.continuations:
            self.pop(block, state, copier)
            copier.bind(block.params, (state[name] for name in self.returned))
        else:
            for x, name in zip([*block.inputs, *block.params], self.entering[block], strict=True):
                copier.copies[x] = state[name]
            for x in filter(self.is_ragged, [*block.inputs, *block.params]):
                copier.copies[x] = unbounded.read(
                    copier.value(x), 0, copier.type(x).shape, Reach.INSIDE
                )
        return self.go_through(block, state, copier)

    def go_through(self, block: _Block, state: _State, copier: Rewriter) -> Sequence[Value]:
        """Run a block whose values have copies. Gives the state once the counter is set."""
        copier.copy(block.code)
        end, state = block.exit, dict(state)
        if isinstance(end, _Branch):
            sides = (partial(self.go_through, side, state, copier) for side in end[1:])
            return ops.branch(copier.value(end.test), *sides)
        values = copier.values(end.values)
        if isinstance(end, _Return):
            state |= zip(self.returned, values, strict=True)
            state["counter"] = unbounded.read(state["returns"], state["depth"], (), Reach.INSIDE)
            state["depth"] = ops.subtract(state["depth"], 1)
        elif isinstance(end, _Call):
            self.push(end.following, state, copier)
            self.enter(self.cutter.entry, values, state, copier)
        elif end.target in self.entering:
            self.enter(end.target, values, state, copier)
        else:
            copier.bind(end.target.params, values)
            return self.go_through(end.target, state, copier)
        return [*state.values()]

    def enter(
        self, block: _Block, values: Sequence[Value], state: _State, copier: Rewriter
    ) -> None:
        given = [*copier.values(block.inputs), *values]
        for name, x in zip(self.entering[block], given, strict=True):
            if is_unbounded(self.types[name]) and not is_unbounded(x):
                x = unbounded.write(unbounded.empty(x.dtype), 0, x, None, Reach.NEXT)
            state[name] = x
        state["counter"] = self.number(block)

    def number(self, block: _Block) -> Value:
        return ops.as_value(self.cutter.numbered.index(block))

    def push(self, block: _Block, state: _State, copier: Rewriter) -> None:
        """Save what the block after a call needs, and that it comes next."""

        def write(name: Hashable, start: ir.Dim, x: Value) -> None:
            state[name] = unbounded.write(state[name], start, x, None, Reach.NEXT)

        frame = state[block]
        for original in block.inputs:
            x = copier.value(original)
            if is_unbounded(x):
                write((block, original, "extents"), frame, extent := unbounded.extent(x))
                x = unbounded.read(x, 0, (extent,))
            size = ops.as_value(dims.product(x.shape))
            if self.has_own_size(original):
                write((block, original), height := state[block, original, "height"], x)
                state[block, original, "height"] = ops.add(height, size)
            else:
                write((block, original), ops.multiply(frame, size), x)
        state[block], state["depth"] = ops.add(frame, 1), ops.add(state["depth"], 1)
        write("returns", state["depth"], self.number(block))

    def pop(self, block: _Block, state: _State, copier: Rewriter) -> None:
        frame = state[block] = ops.subtract(state[block], 1)
        for x in sorted(block.inputs, key=lambda x: bool(x.shape)):  # Lengths come first.
            shape = copier.type(x).shape
            if is_unbounded(x):
                shape = (unbounded.read(state[block, x, "extents"], frame, (), Reach.INSIDE),)
            size = ops.as_value(dims.product(shape))
            if self.has_own_size(x):
                start = state[block, x, "height"] = ops.subtract(state[block, x, "height"], size)
            else:
                start = ops.multiply(frame, size)
            saved = unbounded.read(state[block, x], start, shape, Reach.INSIDE)
            if is_unbounded(x):
                saved = unbounded.write(unbounded.empty(x.dtype), 0, saved, None, Reach.NEXT)
            saved.known_bounds = saved.known_bounds or x.known_bounds
            copier.copies[x] = saved
