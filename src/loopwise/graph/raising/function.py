"""A planned graph as a function that the front end can call, specialized to its feeds' shapes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from loopwise import frontend, ops
from loopwise.driver.compiled import Compiled
from loopwise.driver.dispatch import Keyed
from loopwise.driver.options import Options
from loopwise.driver.pipeline import compiling
from loopwise.errors import UnsupportedError
from loopwise.graph import state, transfers
from loopwise.graph.nodes import Node, Output, TensorShape
from loopwise.graph.operations.registry import OPERATIONS
from loopwise.graph.plan import PLACEHOLDERS, Plan
from loopwise.graph.raising import structure
from loopwise.graph.raising.actions import refusal
from loopwise.graph.raising.capacity import Capacities, with_room
from loopwise.graph.raising.natives import native, value_of
from loopwise.graph.raising.state import TracedState
from loopwise.graph.raising.tracer import Tracer, blaming
from loopwise.graph.values import Opaque, PartialShape, known_lengths, may_equal
from loopwise.ir import Value
from loopwise.ops import Window

T = TypeVar("T")

EMBEDDED_SIZE = 256
"""A larger constant is not written into the code, but given to it like an argument."""

INPUTS = PLACEHOLDERS | {"PlaceholderWithDefault"}


class RaisedGraph(Keyed):
    def __init__(self, plan: Plan, feeds: Sequence[Output]) -> None:
        transfers.refuse_compiling(plan.nodes)
        self.inputs = feeds
        self.fetches = plan.fetches
        self.holders = state.holders(plan.nodes)
        """Its variables and random streams, whose values are arguments after the feeds."""
        self.structure = structure.recover(plan)
        self.arrays = {node.name: node.attrs["value"] for node in plan.nodes if is_large(node)}
        self.cache_key = object()
        """What compiled code is guarded by."""

    def constant(self, node: Node) -> Any:
        value = node.attrs["value"]
        if node.name in self.arrays:
            given = frontend.outside_item(self, "arrays", node.name)
            return frontend.result(_pinned(value_of(given)))
        return value[()] if value.dtype.kind == "O" else frontend.adopt(value)

    def as_callable(self) -> Callable[..., Any]:
        return functools.partial(trace, self)


def is_large(node: Node) -> bool:
    value = node.attrs.get("value") if node.op == "Const" else None
    return isinstance(value, np.ndarray) and value.size > EMBEDDED_SIZE and value.dtype.kind != "O"


@native
def trace(raised: RaisedGraph, /, *args: Any) -> tuple[Any, ...]:
    """The fetches, for one argument for each feed and holder."""
    return run_on_state(raised, *args)[0]


@native
def run_on_state(raised: RaisedGraph, /, *args: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """As `trace`, and the new values of the variables and streams that have changed."""
    frontend.attribute(raised, "cache_key")
    count = len(args) - len(raised.holders)
    args, held = args[:count], zip(raised.holders, args[count:], strict=True)
    start = {name: None if x is None else _pinned(value_of(x)) for name, x in held}
    check_count(raised.inputs, args)
    given = {structure.fed(x): argument(x, y) for x, y in zip(raised.inputs, args, strict=True)}

    def run(capacities: Capacities) -> tuple[list[Any], dict[str, Value]]:
        tracer = Tracer(given, raised.constant, capacities, TracedState(start))
        tracer.run(raised.structure.actions)
        return tracer.get_all(raised.structure.results), tracer.state.changes()

    results, changed = with_room(run)
    for fetch, result in zip(raised.fetches, results, strict=True):
        if not isinstance(result, Value):
            raise refusal(fetch.node, "It is fetched, but is not an array of numbers.")
    changes = frontend.track({name: frontend.result(x) for name, x in changed.items()})
    return tuple(map(frontend.result, results)), changes


def check_count(feeds: Sequence[Output], args: Sequence[Any]) -> None:
    if len(args) != len(feeds):
        names = ", ".join(x.name for x in feeds)
        raise TypeError(f"expected one argument for each feed ({names}), but got {len(args)}")


def _pinned(x: Value) -> Value:
    return ops.view(x, Window.whole(tuple(map(frontend.specialized, x.shape))))


def argument(feed: Output, x: Any) -> Value:
    """`x` in the feed's dtype. Floats may be rounded, but integers must fit."""
    node, what = feed.node, f"the feed for {feed.name!r}"
    with blaming(node):
        x = frontend.as_operand(x)
        given = frontend.dtype_of(x)
        dtype = feed.dtype if node.op in OPERATIONS else given
        if isinstance(dtype, Opaque):
            raise UnsupportedError(f"It is fed, and has dtype {dtype.name}.")
        are_integers = given.kind in "iu" and dtype.kind in "iu"
        if not (are_integers or np.can_cast(given, dtype, "same_kind")):
            raise TypeError(f"{what} must have dtype {dtype}, not {given}")
        original = _pinned(value_of(x))
        value = ops.cast(original, frontend.supported(dtype))
        if are_integers and not np.can_cast(given, dtype):
            problem = f"{what} must have dtype {dtype}, which cannot hold its {given} values"
            frontend.require(_are_equal(value, original), lambda: TypeError(problem))
        declared = stated_shape(feed)
        if not may_equal(declared, shape := known_lengths(value.shape)):
            raise ValueError(f"{what} must have shape {declared}, not {shape}")
        return value


def _are_equal(a: Value, b: Value) -> Value:
    """For integers of different dtypes."""
    same_sign = ops.equal(ops.less(a, 0), ops.less(b, 0))
    return ops.all_true(ops.bitwise_and(same_sign, ops.equal(ops.cast(a, b.dtype), b)))


def stated_shape(x: Output) -> PartialShape:
    if x.node.shapes:
        return x.node.shapes[x.index]
    shape = x.node.attrs.get("shape") if x.node.op in INPUTS else None
    return shape.dims if isinstance(shape, TensorShape) else None


def as_function(plan: Plan, feeds: Sequence[Output]) -> Callable[..., tuple[Any, ...]]:
    """The function from `feeds` to the plan's fetches. It compiles on its first call."""
    traced = RaisedGraph(plan, feeds).as_callable()
    return Compiled(traced, traced, Options())


def as_step(plan: Plan, feeds: Sequence[Output]) -> Callable[..., Any]:
    """`run_on_state`, compiled."""
    traced = functools.partial(run_on_state, RaisedGraph(plan, feeds))
    return Compiled(traced, traced, Options())


def examine(raised: RaisedGraph, arguments: Sequence[Any], look: Callable[..., T]) -> T | None:
    """`look` of the IR values of the arguments and of the results; None if every run fails."""
    seen: list[T] = []
    with compiling:
        traced = functools.partial(_examine, raised, lambda *both: seen.append(look(*both)))
        frontend.translate(traced, tuple(arguments), {}, frontend.History())
    return seen[-1] if seen else None


@native
def _examine(raised: RaisedGraph, look: Callable[..., None], /, *args: Any) -> None:
    given = [*map(value_of, args)]
    look(given, [*map(value_of, trace(raised, *map(frontend.result, given)))])
