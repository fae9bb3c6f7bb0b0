"""Adding the nodes for a function that holds only instructions, checks, tapes, loops and branches.

A graph has no order but its edges. So each `Assert` waits for the one before it, and what it guards
waits for it, as do the results. A loop or a branch that holds one makes its first result wait,
which then takes the `Assert`'s place outside. A tape is a TensorList, which each loop and branch
that changes it takes in and gives back.

A run computes only what its fetches depend on. So a loop that may never end, and whose results
nothing uses, is waited for as an `Assert` is.
"""

from __future__ import annotations

import collections
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loopwise import ir, ops
from loopwise.errors import UnsupportedError, calling_line
from loopwise.graph import origins
from loopwise.graph.building import GraphBuilder
from loopwise.graph.lowering import arithmetic, arrays, calls, special, unbounded, windows
from loopwise.graph.lowering.instructions import INT32, NodeSpec, instruction
from loopwise.graph.nodes import Node, Output
from loopwise.graph.values import PartialShape, common_shape, known_lengths
from loopwise.interop.symbolic import Length
from loopwise.ir import INDEX, Effect, Message, Op, Private, Region, Rules, Value
from loopwise.ops import derivatives
from loopwise.ops.memory import Lowered
from loopwise.ops.routines import run_routine

REPEATED_SIZE = 8
"""A constant of up to this many elements is repeated in each loop and branch that uses it."""


def emit(graph: GraphBuilder, body: Region, inputs: Sequence[Output | Length]) -> list[Output]:
    regions = [body, *(region for op in body.walk() for region in op.regions)]
    used = dict.fromkeys(x for op in body.walk() for x in op.operands)
    used.update(dict.fromkeys(x for region in regions for x in region.results))
    unused = {op for op in body.walk() if op.regions and used.keys().isdisjoint(op.results)}
    emitter = _Emitter(graph, collections.ChainMap(), unused)
    for param, x in zip(body.params, inputs, strict=True):
        if param in used:
            emitter.outputs[param] = _length(graph, x) if isinstance(x, Length) else x
    for value in used:
        if value.const is not None and value.const.size > REPEATED_SIZE:
            emitter.outputs[value] = graph.constant(value.const)
    emitter.run(body)
    return [emitter.checked(emitter.get(x), known_lengths(x.shape)) for x in body.results]


def _length(graph: GraphBuilder, length: Length) -> Output:
    assert length.array.shape is not None
    rank = len(length.array.shape)
    shape = graph.add("Shape", [length.array], {"out_type": INDEX}, shapes=[(rank,)])
    inputs = [Output(shape), np.int64(length.axis), np.int64(0)]
    return Output(graph.add("GatherV2", inputs, shapes=[()]))


class _Emitter:
    """For one region."""

    def __init__(
        self, graph: GraphBuilder, outputs: collections.ChainMap[Value, Output], unused: set[Op]
    ) -> None:
        self.graph = graph
        self.outputs = outputs
        self.unused = unused
        """The loops and branches, in any region, whose results nothing uses."""
        self.constants: dict[Value, Output] = {}
        self.guard: Node | None = None
        """A node that runs only once the checks so far have passed."""
        self.guarded: set[Node] = set()
        """The nodes that are known to wait for it."""

    def get(self, value: Value) -> Output:
        if value in self.outputs:
            return self.outputs[value]
        if value not in self.constants:
            self.constants[value] = self.graph.constant(value.const)
        return self.constants[value]

    def nested(self, params: Sequence[Value] = (), state: Sequence[Output] = ()) -> _Emitter:
        outputs = self.outputs.new_child(dict(zip(params, state, strict=True)))
        return _Emitter(self.graph, outputs, self.unused)

    # Order

    def is_awaited(self, op: Op) -> bool:
        inner = (x for region in op.regions for x in region.walk())
        return op.effect == Effect.ACTS or not self.unused.isdisjoint((op, *inner))

    def guard_with(self, node: Node) -> None:
        self.guard, self.guarded = node, {node}

    def waits(self, inputs: Sequence[Output]) -> list[Node]:
        """The control inputs that put a node with these inputs after the checks so far."""
        is_ordered = any(x.node in self.guarded for x in inputs)
        return [] if is_ordered or self.guard is None else [self.guard]

    def checked(self, x: Output, shape: PartialShape) -> Output:
        """`x`, after the checks so far, and with a shape that says at least as much as `shape`."""
        waits = self.waits([x])
        if not waits and common_shape(shape, x.shape) == shape:
            return x
        return Output(self.graph.add("Identity", [x], shapes=[shape], control_inputs=waits))

    def leaving(self, results: Sequence[Value]) -> list[Output]:
        first, *others = map(self.get, results)
        return [self.checked(first, first.shape), *others]

    # Ops

    def run(self, region: Region) -> _Emitter:
        for op in region.ops:
            origin = "" if op.regions else origins.device_of(op.location)
            with self.graph.device(self.graph._devices[-1] or origin):
                RULES[op](self, op)
        return self

    def instruction(self, op: Op) -> None:
        spec: NodeSpec = op.attrs["spec"]
        inputs = [*map(self.get, op.operands)]
        waits = self.waits(inputs)
        controls = waits if spec.effect > Effect.PURE else []
        node = self.graph.add(spec.name, inputs, dict(spec.attrs), control_inputs=controls)
        if controls == waits:
            self.guarded.add(node)
        node.shapes = [known_lengths(op.results[0].shape) if op.results else ()] * len(node.outputs)
        self.outputs.update((x, Output(node, spec.output)) for x in op.results)
        if spec.effect == Effect.WRITES:
            node.shapes = [(), *node.shapes[1:]]
            self.outputs[op.operands[0]] = Output(node)

    def check(self, op: Op) -> None:
        holds, *details = op.operands
        text, shown = _complaint(op, details)
        inputs = [self.get(holds), self.graph.constant(text), *map(self.get, shown)]
        self.guard_with(self.graph.add("Assert", inputs, control_inputs=self.waits(inputs)))

    def tape(self, op: Op) -> None:
        tape, unknown = op.results[0], self.get(ir.constant(-1, INT32))
        attrs = {"element_dtype": tape.dtype}
        node = self.graph.add("EmptyTensorList", [unknown] * 2, attrs, shapes=[()])
        self.outputs[tape] = Output(node)

    def extra_state(self, op: Op) -> list[Value]:
        """The tapes from outside that the op changes. With no results at all, a stand-in."""
        inner = (x for region in op.regions for x in region.walk() if x.primitive is instruction)
        tapes = dict.fromkeys(x.operands[0] for x in inner if x.effect == Effect.WRITES)
        outer = [tape for tape in tapes if tape in self.outputs]
        return outer if outer or op.results else [ir.constant(True)]

    def finish(self, op: Op, extra: Sequence[Value], results: Sequence[Output]) -> None:
        pairs = zip((*op.results, *extra), results, strict=True)
        self.outputs.update((value, x) for value, x in pairs if value.region)
        if self.is_awaited(op):
            self.guard_with(results[0].node)
        else:
            self.guarded.update(x.node for x in results)

    def cond(self, op: Op) -> None:
        extra = self.extra_state(op)

        def side(region: Region) -> Any:
            return lambda: self.nested().run(region).leaving([*region.results, *extra])

        test = self.checked(self.get(op.operands[0]), ())
        self.finish(op, extra, self.graph.cond(test, *map(side, op.regions)))

    def loop(self, op: Op) -> None:
        (test, body), extra = op.regions, self.extra_state(op)

        def trip(region: Region, state: Sequence[Output]) -> _Emitter:
            inner = self.nested([*region.params, *extra], state)
            if self.is_awaited(op):
                inner.guard_with(state[0].node)
            return inner.run(region)

        start = [self.get(x) for x in (*op.operands, *extra)]
        shapes = [known_lengths(x.shape) for x in op.results] + [()] * len(extra)
        with self.graph.control_dependencies([self.guard] if self.guard else []):
            results = self.graph.while_loop(
                lambda *state: trip(test, state).leaving(test.results[:1])[0],
                lambda *state: trip(body, state).leaving([*body.results, *extra]),
                start,
                shape_invariants=[*map(common_shape, shapes, (x.shape for x in start))],
            )
        self.finish(op, extra, results)


def _complaint(check: Op, details: Sequence[Value]) -> tuple[str, list[Value]]:
    """What a failed check says, and the values that it shows after that."""
    message: Message = check.attrs["message"]
    text, shown = "A check failed", [x for x in details if not x.shape]
    if message.location and all(x.const is not None for x in details):
        error = message.deliver([x.const for x in details])
        text, shown = f"{type(error).__name__}: {error}", []
    if location := message.location or check.location or calling_line():
        text += f" ({os.path.basename(location.file)}, line {location.line}"
        text += f": {location.source})" if location.source else ")"
    return f"{text}, for the values" if shown else text, shown


def _refuse_missing_slope(_: _Emitter, op: Op) -> None:
    raise derivatives.missing.refusal(op, op.location)


def _refuse_python(_: _Emitter, op: Op) -> None:
    raise UnsupportedError(
        f"`{op.attrs['message']}` calls Python when it runs, which a graph cannot do.",
        "Return the values from the graph, and make the call on those.",
        op.location,
    )


_REWRITTEN = arithmetic.RULES | arrays.RULES | calls.RULES | special.RULES
_REWRITTEN |= unbounded.RULES | windows.RULES
_REMOVED = Lowered, Private, derivatives.Redirection, ops.apply, ops.pfor, ops.chunked, run_routine

RULES = Rules[Callable[[_Emitter, Op], None]](
    "graphs",
    {
        instruction: _Emitter.instruction,
        ops.check: _Emitter.check,
        ops.cond: _Emitter.cond,
        ops.while_: _Emitter.loop,
        derivatives.tape: _Emitter.tape,
        derivatives.missing: _refuse_missing_slope,
        ops.persist: lambda emitter, op: None,
        ops.foreign: _refuse_python,
        ops.notify: _refuse_python,
    },
    excludes=(*_REWRITTEN, *_REMOVED),
)
"""For all that the other modules' rules leave."""
