"""The control-flow primitives, and the loops and conditionals that are made of them.

    Enter -> Merge -> Switch -false-> Exit          pred -> Switch -false-> branch -> Merge
               ^   (LoopCond) | true                          '-----true-> branch ----^
               '- NextIteration <- body

A `Merge` at the head of a loop declares a shape for all trips, and nodes may be specialized to it.
So a back edge of another shape is an error: at once if that is known, and otherwise when it runs.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from loopwise import nests
from loopwise.graph import values
from loopwise.graph.nodes import Node, Output, TensorShape
from loopwise.graph.plan import PARALLEL_ITERATIONS
from loopwise.graph.state import CHANGES
from loopwise.graph.values import ElementType, Opaque, PartialShape
from loopwise.graph.wiring import FrameContext, Wiring, as_list

_INFERRED: Any = object()


class GraphBuilder(Wiring):
    def _operand(self, x: Any, what: str, dtype: ElementType | None = None) -> Output:
        """`x` as an output. If it has no dtype of its own, it takes `dtype`."""
        if x is None:
            raise ValueError(f"{what} is missing")
        if isinstance(x, Output):
            try:
                return self._adopt(x)
            except ValueError as error:
                raise ValueError(f"{what} cannot be used: {error}") from None
        if any(isinstance(part, Output) for part in nests.leaves(x)):
            raise TypeError(f"{what} must be one output, not a {type(x).__name__} that holds some")
        return self.constant(values.as_array(x, dtype if values.is_literal(x) else None, what))

    def _predicate(self, x: Any, what: str) -> Output:
        pred = self._operand(x, what)
        if not values.same_dtype(pred.dtype, np.dtype(bool)):
            raise TypeError(f"{what} must be boolean, but {pred.name!r} is {pred.dtype.name}")
        if pred.shape:
            raise ValueError(f"{what} must be a scalar, but {pred.name!r} has shape {pred.shape}")
        return pred

    def _forward(self, op: str, data: Any, name: str | None, **attrs: Any) -> Output:
        with self._atomically():
            x = self._operand(data, f"the input of {op}")
            shapes = self._shapes_for_node([x]) if op == "Identity" else [x.shape]
            return Output(self.add(op, [x], attrs, name=name, shapes=shapes))

    def identity(self, data: Any, name: str | None = None) -> Output:
        """`data` again, from a node that can have a name and control dependencies."""
        return self._forward("Identity", data, name)

    def switch(self, data: Any, pred: Any, name: str | None = None) -> tuple[Output, Output]:
        """`data` as `(false, true)`. The one that `pred` does not choose is dead."""
        with self._atomically():
            x = self._operand(data, "the input of Switch")
            inputs = [x, self._predicate(pred, "the predicate of Switch")]
            node = self.add("Switch", inputs, name=name, shapes=[x.shape] * 2)
        return Output(node, 0), Output(node, 1)

    def merge(
        self, inputs: Sequence[Any], name: str | None = None, *, shape: Any = _INFERRED
    ) -> tuple[Output, Output]:
        """The first live input, and its position. None leaves a slot for `next_iteration`.

        `shape` is what all trips of a loop have in common, if that is less than the first has.
        """
        slots = as_list(inputs)
        given = [x for x in slots if x is not None]
        if not given:
            raise ValueError("Merge needs an input that is not None")
        with self._atomically():
            node = self.add("Merge", given, name=name)
            edges = [x for x in node.inputs if x is not None]
            common = functools.reduce(values.common_shape, (x.shape for x in edges))
            shape = common if shape is _INFERRED else values.as_shape(shape)
            if values.common_shape(shape, common) != shape:
                raise ValueError(f"{edges[0].name!r} has shape {common}, which is not {shape}")
        rest = iter(edges)
        node.inputs = [None if x is None else next(rest) for x in slots]
        node.attrs["N"], node.shapes = len(slots), [shape, ()]
        return Output(node, 0), Output(node, 1)

    def enter(
        self,
        data: Any,
        frame: str,
        constant: bool = False,
        parallel_iterations: int = PARALLEL_ITERATIONS,
        name: str | None = None,
    ) -> Output:
        """`data` in the loop named `frame`: in its first trip, or if `constant` in all of them."""
        if not isinstance(frame, str) or not frame:
            raise TypeError(f"a frame is named by a string that is not empty, not by {frame!r}")
        if (width := operator.index(parallel_iterations)) < 1:
            raise ValueError(f"parallel_iterations must be at least 1, not {width}")
        attrs = {"frame_name": frame, "is_constant": bool(constant), "parallel_iterations": width}
        return self._forward("Enter", data, name, **attrs)

    def exit(self, data: Any, name: str | None = None) -> Output:
        """`data` outside its loop."""
        return self._forward("Exit", data, name)

    def loop_cond(self, pred: Any, name: str | None = None) -> Output:
        """`pred`, marked as the test of its loop."""
        with self._atomically():
            return self._forward("LoopCond", self._predicate(pred, "the input of LoopCond"), name)

    def next_iteration(self, value: Any, merge: Any, name: str | None = None) -> Output:
        """Send `value` to the next trip, through the first empty slot of `merge`."""
        node = self.node(merge[0] if isinstance(merge, tuple) else merge)
        slot = next((k for k, x in enumerate(node.inputs) if x is None), None)
        if slot is None:
            raise ValueError(f"{node.name!r} is not a Merge with an empty slot for a back edge")
        with self._atomically():
            x = self._like(value, Output(node), f"the next value of {node.name!r}")
            x = self._bring(x, self._deepest([x, node]))
            node.inputs[slot] = edge = self._forward("NextIteration", x, name)
            self._back_edges[node, slot] = None
        return edge

    def _like(self, value: Any, head: Output, what: str) -> Output:
        """`value`, checked to be like the loop variable `head`."""
        x = self._operand(value, what, head.dtype)
        if not values.same_dtype(x.dtype, head.dtype):
            raise TypeError(
                f"{what} must have dtype {head.dtype.name}, but {x.name!r} is {x.dtype.name}"
            )
        if isinstance(x.dtype, Opaque) or values.common_shape(head.shape, x.shape) == head.shape:
            return x
        if not values.may_equal(head.shape, x.shape):
            raise ValueError(
                f"{what} must have shape {head.shape}, but {x.name!r} has shape {x.shape}. Declare "
                "a length that changes as None: in while_loop's shape_invariants, or merge's shape."
            )
        attrs = {"shape": TensorShape(head.shape)}
        return Output(self.add("EnsureShape", [x], attrs, shapes=[head.shape]))

    def control_trigger(
        self, control_inputs: Iterable[Output | Node | str], name: str | None = None
    ) -> Node:
        """A node that fires once all its control inputs have, and is live even if they are dead."""
        return self.add("ControlTrigger", name=name, control_inputs=as_list(control_inputs))

    def while_loop(
        self,
        cond: Callable[..., Any],
        body: Callable[..., Any],
        inputs: Any,
        name: str | None = None,
        parallel_iterations: int = PARALLEL_ITERATIONS,
        *,
        shape_invariants: Sequence[PartialShape] | None = None,
    ) -> list[Output]:
        """Add the loop `while cond(*state): state = body(*state)`, and return its final state.

        Each variable keeps its dtype, and the shape that it starts with or has in
        `shape_invariants`, where None is a length that may change.
        """
        with self._atomically(), self.name_scope("while" if name is None else name) as frame:
            loop = f"loop {frame!r}"
            for role, function in ("test", cond), ("body", body):
                if not callable(function):
                    raise TypeError(f"the {role} of {loop} must be a function, not {function!r}")
            starts = [self._operand(x, what) for what, x in loop_variables(inputs, loop).items()]
            shapes = [x.shape for x in starts] if shape_invariants is None else shape_invariants
            if len(shapes) != len(starts):
                raise ValueError(
                    f"{loop} has {len(starts)} inputs but {len(shapes)} shape invariants"
                )
            size = len(self._by_name)
            with self._beside([*starts, *self._dependencies]):
                entered = [self.enter(x, frame, False, parallel_iterations) for x in starts]
            # The first trip starts like any other, so what enters belongs to the test.
            with self._gate(self._context(entered[0].node), entered[0].node) as test:
                self._contexts.update((x.node, test) for x in entered)
                pairs = zip(entered, shapes, strict=True)
                heads = [self.merge([x, None], shape=shape)[0] for x, shape in pairs]
                test.pivot = heads[0].node
                pred = self.loop_cond(self._predicate(cond(*heads), f"the test of {loop}"))
                finals, continuing = zip(*(self.switch(x, pred) for x in heads), strict=True)
                state = [self.identity(x) for x in continuing]
                with self._gate(test, state[0].node) as trip:
                    self._contexts.update((x.node, trip) for x in state)
                    self._close(heads, body(*state), loop)
                added = [
                    *itertools.islice(reversed(self._by_name.values()), len(self._by_name) - size)
                ]
                if test.frame and any(node.op in CHANGES for node in added):
                    _keep_trips_in_order(test.frame, added)
                return [self.exit(x) for x in finals]

    def _close(self, heads: Sequence[Output], returned: Any, loop: str) -> None:
        results = [] if returned is None else as_list(returned)
        if len(results) != len(heads):
            raise ValueError(
                f"the body of {loop} gives {len(results)} outputs for {len(heads)} loop variables"
            )
        for position, (x, head) in enumerate(zip(results, heads, strict=True)):
            what = f"output {position} of the body of {loop}"
            self.next_iteration(self._own(self._like(x, head, what), what), head)

    def _own(self, x: Output, what: str) -> Output:
        """A result of the body or branch that is being built."""
        if self._deepest([x]) is not self._open:
            raise ValueError(f"{what}, {x.name!r}, is inside another loop")
        return x

    def cond(
        self,
        pred: Any,
        true_fn: Callable[..., Any],
        false_fn: Callable[..., Any],
        *operands: Any,
        name: str | None = None,
    ) -> Any:
        """Add `true_fn(*operands) if pred else false_fn(*operands)`. Only one branch will run.

        The branches return alike nests, whose leaves have the same dtypes.
        """
        with self._atomically(), self.name_scope("cond" if name is None else name) as scope:
            pred = self._predicate(pred, f"the predicate of {scope!r}")
            given = [self._adopt(x) for x in nests.leaves(operands) if isinstance(x, Output)]
            with self._beside([pred, *given, *self._dependencies]):
                pred = self.identity(pred) if self._dependencies else self._bring(pred, self._open)
                pivots = [self.identity(x).node for x in self.switch(pred, pred)]
                with self._gate(self._open, pivots[1], (pred, 1)):
                    true = self._results(true_fn(*operands), scope)
                with self._gate(self._open, pivots[0], (pred, 0)):
                    false = self._results(false_fn(*operands), scope)
                if _outline(true) != _outline(false):
                    raise ValueError(
                        f"the branches of {scope!r} give unlike results: {true!r} and {false!r}"
                    )
                sides = nests.leaves(nests.in_order_of(true, false)), nests.leaves(true)
                joined = [
                    None if x is None else self._join([x, y], pivots, f"result {k} of {scope!r}")
                    for k, (x, y) in enumerate(zip(*sides, strict=True))
                ]
                return nests.with_leaves(true, joined)

    def _results(self, returned: Any, scope: str) -> Any:
        """Those of the open branch, as its own outputs. Python's numbers are left for `_join`."""

        def as_own(x: Any) -> Any:
            if x is None or values.is_literal(x):
                return x
            what = f"a result of {scope!r}"
            return self._gated(self._own(self._operand(x, what), what), self._open)

        return nests.map_leaves(as_own, returned)

    def _join(self, results: list[Any], pivots: Sequence[Node], what: str) -> Output:
        """Merge a result of both branches. A Python number takes the other's dtype."""
        dtypes = [x.dtype for x in results if isinstance(x, Output)] or [np.result_type(*results)]
        if not values.same_dtype(dtypes[0], dtypes[-1]):
            raise TypeError(
                f"{what} has dtype {dtypes[1].name} if true, but {dtypes[0].name} if false"
            )
        sides = []
        for x, pivot in zip(results, pivots, strict=True):
            with self._gate(self._open, pivot):
                sides.append(self._operand(x, what, dtypes[0]))
        return self.merge(sides)[0]


def loop_variables(inputs: Any, loop: str) -> dict[str, Any]:
    """The first values, under what errors call them."""
    if not (starts := as_list(inputs)):
        raise ValueError(f"{loop} needs at least one loop variable among its inputs")
    return {f"input {k} of {loop}": x for k, x in enumerate(starts)}


def _outline(nest: Any) -> Any:
    """What alike nests have in common. Lists and tuples are alike."""
    if (contents := nests.nest_contents(nest)) is None:
        return nest is None
    keys, parts = contents.layout.keys, map(_outline, contents.items)
    return dict(zip(keys, parts, strict=True) if isinstance(keys, tuple) else enumerate(parts))


def _keep_trips_in_order(frame: FrameContext, nodes: Iterable[Node]) -> None:
    """Our engines would anyway, but TensorFlow has to be told in the file."""
    frame.attrs["parallel_iterations"] = 1
    for node in nodes:
        if node.op == "Enter" and node.attrs["frame_name"] == frame.attrs["frame_name"]:
            node.attrs["parallel_iterations"] = 1
