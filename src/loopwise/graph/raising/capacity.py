"""Room for the containers that grow: stacks, lists and tensor arrays of dynamic size.

They are not unbounded arrays, since `gradients` lowers what is raised here to nodes again. A graph
has no form for a write to an unbounded array but a copy of it, whereas an array with room for all
its rows can become a tensor list.

So the program first runs without the containers, only to count. That pass is traced like any other,
except that a container which has no room yet stores nothing, and gives an `unknown` when read. All
that the counts do not need is then dropped, which often leaves just a constant. A count that needs
an `unknown` is left to another pass, when the containers that were counted in this one work. One
whose own elements decide how far it grows is refused.

Where the lengths of the elements differ, the greatest of those are counted too.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from loopwise import frontend, ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import Slot
from loopwise.graph.nodes import Node
from loopwise.graph.raising.actions import refusal
from loopwise.ir import Dim, DType, Effect, Op, Private, Region, Shape, Type, Value
from loopwise.ir.dataflow import Dataflow, through_regions
from loopwise.ops import dims
from loopwise.ops.control import inline
from loopwise.transforms.simplify import prune

T = TypeVar("T")


class _Unknown(Private):
    def __call__(self, dtype: DType) -> Value:
        return ir.current().emit(self, [], dtype=dtype)[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [Type(op.attrs["dtype"])]

    def effect(self, op: Op) -> Effect:
        return Effect.READS


unknown = _Unknown("unknown")


class Capacities:
    """For one pass. A container is known by the node that makes it."""

    def __init__(self, rooms: dict[Node, Shape]) -> None:
        self.rooms = rooms
        """The greatest size, and if the lengths of the elements differ, the greatest of each."""
        self.peaks: dict[Node, dict[int, Slot]] = {}
        """The same so far, for the containers that are being counted."""
        self.ragged: set[Node] = set()
        self._shapes: dict[Node, Shape] = {}
        self._region, self._birth = ir.current().region, frontend.now()

    def count(self, origin: Node, size: Dim, axis: int = 0) -> None:
        peaks = self.peaks.setdefault(origin, {})
        peak = peaks.setdefault(axis, Slot(ops.as_value(0), birth=self._birth))
        peak.set(ops.maximum(peak.value, ops.as_value(size)))

    def measure(self, origin: Node, shape: Shape) -> None:
        """Note the shape of an element of a container that is being counted."""
        first = self._shapes.setdefault(origin, shape)
        if len(shape) != len(first):
            raise UnsupportedError(f"An element has {len(first)} axes, and another {len(shape)}.")
        if shape != first or any(not self._region.sees(ops.as_value(n).region) for n in shape):
            self.ragged.add(origin)
        for axis, size in enumerate(shape, 1):
            self.count(origin, size, axis)

    def wanted(self, origin: Node) -> list[Slot]:
        return [*self.peaks[origin].values()][: None if origin in self.ragged else 1]


def with_room(run: Callable[[Capacities], T]) -> T:
    """Trace `run` until it has room for everything. Gives what the last pass returns."""
    rooms: dict[Node, Shape] = {}
    while True:
        results = []
        with frontend.new_path().open() as path:
            capacities = Capacities(rooms)
            results.append(run(capacities))
        if not capacities.peaks:
            inline(path.region)
            if not results:
                raise frontend.Unreachable
            path.pass_on_facts()
            return results[0]
        tainted, counted = _forget_unknowns(path.region), dict[Node, list[Value]]()
        for origin in capacities.peaks:
            peaks: list[Any] = [path.after.get(x, x.value) for x in capacities.wanted(origin)]
            if tainted.isdisjoint(peaks):
                counted[origin] = peaks
                path.region.results += peaks
        prune(path.region)
        if not counted or any(op.primitive is unknown for op in path.region.walk()):
            origin = next(iter(capacities.peaks))
            raise refusal(origin, "How far it grows depends on its own elements.")
        inline(path.region)
        if not results:
            frontend.fail(UnsupportedError("The graph fails on these feeds, whatever it stores."))
        for origin, peaks in counted.items():
            rooms[origin] = tuple(dims.maximum(ops.as_dim(peak), 0) for peak in peaks)


def _forget_unknowns(region: Region) -> set[Value]:
    """Drop what is left to the last pass: printing, endless loops, and the checks that need an
    `unknown`. Gives all that needs one.
    """

    def deciding(op: Op) -> Sequence[Value]:
        return ir.controls(op) if op.regions else op.operands

    def flow(op: Op) -> Iterable[tuple[Iterable[Value], Iterable[Value]]]:
        return [(deciding(op), op.results), *(through_regions(op) if op.regions else ())]

    def sweep(region: Region, is_decided: bool) -> None:
        kept = []
        for op in region.ops:
            is_known = is_decided and tainted.isdisjoint(deciding(op))
            for nested in op.regions:
                sweep(nested, is_known)
            is_left = op.primitive in (ops.notify, ops.persist)
            if not is_left and (is_known or op.primitive is not ops.check):
                kept.append(op)
        region.ops = kept

    seeds = [op.results[0] for op in region.walk() if op.primitive is unknown]
    tainted = Dataflow(region, flow).reached(seeds)
    sweep(region, True)
    return tainted
