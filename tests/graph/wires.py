"""Graphs wired edge by edge, with none of the builder's checks or conveniences."""

import numpy as np

from loopwise.graph.executor import Executor
from loopwise.graph.nodes import Network, Output
from loopwise.graph.operations.registry import OPERATIONS
from loopwise.graph.plan import plan


class Wires(Network):
    def __call__(self, op, *inputs, name=None, after=(), **attrs):
        """The first output of a new node. A number among the inputs becomes a constant."""
        inputs = [x if x is None or isinstance(x, Output) else self.const(x) for x in inputs]
        if op in OPERATIONS:
            dtypes = [(inputs[0] if x is None else x).dtype for x in inputs]
            attrs = OPERATIONS[op].implied_attrs(dtypes) | attrs
        node = self._insert(name or f"{op}_{len(self._by_name)}", op, attrs)
        node.inputs, node.control_inputs = inputs, [x.node for x in after]
        return Output(node)

    def const(self, value, **options):
        value = np.asarray(value)
        return self("Const", value=value, dtype=value.dtype, **options)

    def placeholder(self, dtype, name):
        return self("Placeholder", dtype=np.dtype(dtype), name=name)

    def switch(self, data, test, **options):
        false = self("Switch", data, test, **options)
        return false, second(false)

    def enter(self, x, frame="loop", constant=False, parallel=10):
        return self(
            "Enter", x, frame_name=frame, is_constant=constant, parallel_iterations=parallel
        )

    def loop(self, trips, start, body, frame="loop", parallel=10):
        """`x = body(i, x)` for each `i` below `trips`."""
        i, x = (self("Merge", self.enter(v, frame, False, parallel), None) for v in (0, start))
        test = self("LoopCond", self("Less", i, self.enter(trips, frame, True, parallel)))
        (result, current), index = self.switch(x, test), self("Identity", self.switch(i, test)[1])
        i.node.inputs[1] = self("NextIteration", self("Add", index, self.const(1, after=[index])))
        x.node.inputs[1] = self("NextIteration", body(index, current))
        return self("Exit", result)

    def run(self, *fetches, **feeds):
        values = {(self._by_name[name], 0): np.asarray(x) for name, x in feeds.items()}
        return Executor(plan(self, fetches, values))(values)


def second(x):
    return Output(x.node, 1)
