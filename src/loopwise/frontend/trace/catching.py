"""Exceptions that the program catches.

A failure that some handler wants is a `throw` op, not a check. Each throw keeps a snapshot of the
slots, as a path that ends there. When the body of the `try` has been traced, those paths are
joined, and the throws become flags (`transforms/unwinding.py`). So no later stage knows of
exceptions, and a body that throws nothing is left as it is.

A throw always goes to the innermost catcher, which throws again what is not for it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from loopwise import ir, ops
from loopwise.errors import Location, UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.limits import LimitError
from loopwise.frontend.trace import containers, control, state
from loopwise.frontend.trace.forms import Option, options_of
from loopwise.frontend.trace.joins import Join
from loopwise.frontend.trace.model import Constructor, StandIn, type_of
from loopwise.frontend.trace.state import DEAD, Path, Slot, Snapshot, Unreachable
from loopwise.ir import Effect, Op, Region, Type, Value
from loopwise.nests import Contents
from loopwise.ops.control import inline
from loopwise.transforms.unwinding import Outcome, Unwinder


class Origin(NamedTuple):
    location: Location | None
    passes: frozenset[int] = frozenset()
    """The depths of the catchers that are in generators which the thrower was only consuming."""


class Thrown(StandIn):
    """An exception on its way to a handler; or only its class, if that handler will not look."""

    def __init__(self, origin: Origin, error: object) -> None:
        self.origin = origin
        self.error = error

    @property
    def error_class(self) -> type:
        return self.error if isinstance(self.error, type) else type_of(self.error)

    def contents(self) -> Contents:
        return Contents(Constructor(Thrown, self.origin), (self.error,))


Caught = Sequence[tuple[Value, Thrown]]
"""Of these, exactly one is flagged."""


class Clause(NamedTuple):
    classes: tuple[type, ...]
    looks: bool = True
    """Whether it may need the exception itself."""


@dataclass(eq=False)
class Catcher:
    clauses: Sequence[Clause]
    on_entry: Callable[[], None] = lambda: None
    """Runs on each path that throws, to let go of what the handlers do not need."""
    cleans_up: bool = False
    """Whether it also runs when its generator is closed, as `finally` does."""
    is_suspended: bool = False
    path: Path = field(init=False)

    def clause_for(self, kind: type) -> Clause | None:
        is_active = self.cleans_up or not self.is_suspended
        return next((x for x in self.clauses if is_active and issubclass(kind, x.classes)), None)


class Handlers:
    """Those around the present point."""

    def __init__(self) -> None:
        self.catchers: list[Catcher] = []
        self.beyond: tuple[type, ...] = ()
        """The classes wanted by catchers that a throw cannot reach, as from inside a `pfor`."""
        self.is_masked = False
        """Whether a failure only marks its example."""
        self.handling: list[Caught] = []
        """For each handler that is running, what it caught."""
        self.escaping: set[type] = set()
        """The classes of the failures that nothing has wanted so far."""

    def wanted(self) -> tuple[type, ...]:
        active = (x for x in self.catchers if x.cleans_up or not x.is_suspended)
        return *(kind for x in active for y in x.clauses for kind in y.classes), *self.beyond

    def wants(self, kind: type) -> bool:
        return any(x.clause_for(kind) for x in self.catchers)

    def may_want(self, kind: type) -> bool:
        """Whether one, within reach or not, wants this class or some subclass of it."""
        return any(issubclass(kind, x) or issubclass(x, kind) for x in self.wanted())


def handlers() -> Handlers:
    return state.current().memo(Handlers)


@contextlib.contextmanager
def out_of_reach(*, masked: bool = False) -> Iterator[None]:
    """For a region that is transformed as a whole, and so cannot be left by a throw."""
    around = handlers()
    outer = around.catchers, around.beyond, around.is_masked
    around.catchers, around.beyond = [], () if masked else around.wanted()
    around.is_masked |= masked
    try:
        yield
    finally:
        around.catchers, around.beyond, around.is_masked = outer


@contextlib.contextmanager
def apart() -> Iterator[Handlers]:
    """For a function that is traced once, whatever is around its calls."""
    trace, inner = state.current(), Handlers()
    outer, trace.memos[Handlers] = handlers(), inner
    inner.is_masked = outer.is_masked
    snapshots, trace.snapshots = trace.snapshots, []
    try:
        yield inner
    finally:
        trace.memos[Handlers], trace.snapshots = outer, snapshots


@contextlib.contextmanager
def suspended(depth: int) -> Iterator[None]:
    """While a generator's consumer runs, the generator's catchers, from `depth` on, do not."""
    running = [x for x in handlers().catchers[depth:] if not x.is_suspended]
    for catcher in running:
        if not catcher.cleans_up and catcher.clause_for(GeneratorExit):
            raise UnsupportedError(
                "A `yield` cannot be compiled under a handler that would catch GeneratorExit.",
                "Name the exceptions to catch, as in `except Exception`.",
            )
        catcher.is_suspended = True
    try:
        yield
    finally:
        for catcher in running:
            catcher.is_suspended = False


def origin() -> Origin:
    passes = (k for k, x in enumerate(handlers().catchers) if x.is_suspended)
    return Origin(state.current().builder.location, frozenset(passes))


class _Throw(ir.Private):
    """Leaves for the handler unless its operand is true. Its region gives what it takes along."""

    region_names = ("carrying",)

    def infer(self, op: Op) -> Sequence[Type]:
        return []

    def effect(self, op: Op) -> Effect:
        return Effect.ACTS


_throw = _Throw("throw")


def throw(unless: Value, thrown: Thrown) -> None:
    trace, catcher = state.current(), handlers().catchers[-1]
    clause = catcher.clause_for(thrown.error_class)
    if clause and not clause.looks and not thrown.origin.passes:
        thrown = Thrown(Origin(None), thrown.error_class)
    snapshot = Snapshot(catcher.path)
    snapshot.assume(unless, False)
    trace.snapshots.append(snapshot)
    trace.builder.emit(_throw, [unless], [snapshot.region], snapshot=snapshot, thrown=thrown)


def catch(
    catcher: Catcher,
    body: Callable[[], None],
    handle: Callable[[Caught], None],
    otherwise: Callable[[], None] = lambda: None,
) -> None:
    """`body()`, and then `handle` if it threw, or `otherwise()` if it did not."""
    trace, around, pending = state.current(), handlers(), Slot(DEAD, "The exception")
    location, first = trace.builder.location, len(trace.snapshots)
    path = catcher.path = state.new_path()
    with path.open():
        around.catchers.append(catcher)
        try:
            body()
        finally:
            around.catchers.pop()
    trace.builder.location = location
    Snapshot.develop(trace.snapshots[first:])
    if not around.catchers and not around.beyond:
        trace.snapshots.clear()
    if not (throws := [op for op in path.region.walk() if op.primitive is _throw]):
        inline(path.region)
        trace.path.adopt(path)
        if not path.reaches_end:
            raise Unreachable
        return otherwise()
    for op in throws:
        with op.attrs["snapshot"].open():
            pending.set(op.attrs["thrown"])
            catcher.on_entry()
    failed = Join([op.attrs["snapshot"] for op in throws], path.birth)
    ended = Join([path] if path.reaches_end else [], path.birth)
    for join in (failed, ended):
        join.require_fixed_lengths("inside a `try`")
    for op in throws:
        op.regions[0].results = failed.parts(op.attrs["snapshot"])
    path.region.results = ended.parts(path) if path.reaches_end else []
    results, carried, passed = _Catcher(failed.types()).attempt(path.region)
    trace.builder.location = location

    def on_success() -> None:
        ended.arrive(results)
        trace.path.sites.update(path.sites)
        otherwise()

    def on_failure() -> None:
        failed.arrive(carried)
        caught = flat(options_of(pending.value))
        pending.set(DEAD)
        handle(caught)

    control.branch(passed if path.reaches_end else False, on_success, on_failure)


def flat(options: Sequence[Option]) -> Caught:
    """For exceptions on their way, that may each have become a choice at a join."""
    found = []
    for flag, thrown in options:
        assert isinstance(thrown, Thrown)
        for other, error in options_of(containers.usable(thrown.error, "The exception")):
            found.append((ops.bitwise_and(flag, other), Thrown(thrown.origin, error)))
    return found


class _Catcher(Unwinder):
    def may_exit(self, op: Op) -> bool:
        inner = (nested for region in op.regions for nested in region.ops)
        return op.primitive is _throw or any(map(self.may_exit, inner))

    def unwind(self, op: Op, operands: Sequence[Value]) -> Outcome:
        if op.primitive is not _throw:
            return (self.while_ if ir.is_loop(op) else self.cond)(op, operands)
        taken = op.regions[0]
        carried = ops.branch(operands[0], lambda: self.start().carried, lambda: self.inline(taken))
        return Outcome([], carried, operands[0])

    def provided(self, so_far: Outcome, region: Region, position: int = 0) -> Outcome:
        if ir.current().region.depth > limits.BRANCH_DEPTH:
            raise LimitError(
                f"A `try` holds more than {limits.BRANCH_DEPTH} steps in a row that may raise.",
                "Put less in it, or make the steps a loop.",
            )
        return super().provided(so_far, region, position)
