"""A recursion whose depth is known only at run time.

It is traced as a loop is, but with two joins. One is where calls enter: from outside, and from each
call in the body. The other is where they return. Both start as nothing, and the body is traced
until neither changes. Slots from before the recursion pass through both, as a loop's state does.

An argument that the body itself makes is passed as a copy, and marked as a stored one is. The
exceptions that some handler wants return as values, and are raised again by the caller.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Sequence
from functools import partial

from loopwise import ir, ops
from loopwise.errors import Location, UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.trace import catching, containers, control, failures, loops, state
from loopwise.frontend.trace.aliases import Marks
from loopwise.frontend.trace.catching import Catcher, Caught, Clause
from loopwise.frontend.trace.forms import one_of, options_of
from loopwise.frontend.trace.joins import Join
from loopwise.frontend.trace.model import Unshareable, model
from loopwise.frontend.trace.state import DEAD, Path, Slot, Snapshot, Unreachable
from loopwise.frontend.trace.tables import mutable_in
from loopwise.ir import Value
from loopwise.ops.control import inline
from loopwise.transforms.recursion import as_loop, recur

Arguments = tuple[object, ...]


class _Running(dict[Hashable, "_Recursion"]):
    pass


def call(
    key: Hashable, name: str, run: Callable[[Arguments], object], arguments: Arguments
) -> object:
    """`run(arguments)`, in which any further call with this `key` is the recursion."""
    running = state.current().memo(_Running)
    if key in running:
        return running[key].call_again(arguments)
    running[key] = recursion = _Recursion(name, run, arguments)
    try:
        return recursion.emit()
    finally:
        del running[key]


def innermost_call() -> Location | None:
    """Where the recursion around this point was entered. Its other calls are in no `Location`."""
    running = state.current().memo(_Running)
    return next(reversed(running.values())).line if running else None


class _Recursion:
    def __init__(self, name: str, run: Callable[[Arguments], object], arguments: Arguments) -> None:
        trace = self.trace = state.current()
        self.name, self.run = name, run
        self.arguments = Slot(arguments, f"An argument of `{name}`")
        self.depth = Slot(ops.as_value(self.frames()))
        self.result, self.raised = (
            Slot(DEAD, f"The result of `{name}`"),
            Slot(DEAD, "The exception"),
        )
        self.raised.most_options = limits.BRANCH_DEPTH
        self.since, self.line = state.now(), trace.builder.location
        self.first_frame, self.surroundings = self.frames(), self.around()
        self.wanted = {*catching.handlers().wanted()}
        self.entry = Path(trace.builder.region, trace.path)
        self.entering = Join([self.entry], self.since)
        self.returning: Join | None = None
        self.is_stable = False

    def frames(self) -> int:
        return sum(not scope.is_library for scope in self.trace.scopes)

    def around(self) -> Hashable:
        return self.trace.calls, len(self.trace.arenas), self.trace.differentiations

    def emit(self) -> object:
        trace, ends = self.trace, list[Path]()
        context = trace.context.next(self.name)
        while not self.is_stable:
            self.is_stable, entering = True, self.entering
            self.make_sample()
            self.body = state.new_path()
            self.body.region.isolated = True
            with trace.within(context), self.body.open(), catching.out_of_reach():
                self.arrive(entering)
                self.trace_body()
            trace.builder.location = self.line
            if self.body.reaches_end:
                ends.append(self.body)
                returning = self.checked(Join(ends, self.since, repeats=True))
                if returning != self.returning:
                    self.returning, self.is_stable = returning, False
                self.body.region.results = returning.parts(self.body, like=self.returning)
        trace.loops += 1
        results = as_loop(self, self.body.region, entering.parts(self.entry))
        trace.builder.location = self.line
        return self.receive(results, ())

    def arrive(self, join: Join) -> None:
        join.arrive([ir.current().region.add_param(type) for type in join.types()])

    def checked(self, join: Join) -> Join:
        where = f"as `{self.name}` recurs"
        join.require_fixed_lengths(where)
        loops.require_bounded(join, where, most_sizes=1)
        return join

    def trace_body(self) -> None:
        arguments = containers.usable(self.arguments.value)
        self.level = self.depth.value
        self.mark(arguments)

        def body() -> None:
            failures.require(ops.less(self.level, _limit()), _too_deep)
            self.result.set(self.run(arguments))
            self.raised.set(None)

        def handle(caught: Caught) -> None:
            self.raised.set(one_of(caught))

        catching.catch(Catcher([Clause((*self.wanted,))]), body, handle)
        self.arguments.set(DEAD)
        self.depth.set(DEAD)

    def mark(self, arguments: Arguments) -> None:
        for found in mutable_in(arguments):
            slot = found.slot()
            if slot and slot.birth > self.since:
                slot.marks |= Marks(is_stored=True)

    def call_again(self, arguments: Arguments) -> object:
        trace = self.trace
        if self.around() != self.surroundings:
            if trace.calls is not self.surroundings[0]:  # type: ignore[index]
                raise Unshareable
            raise UnsupportedError(
                f"`{self.name}` calls itself from inside a `vmap` or a derivative.",
                "Call it in a plain loop there.",
            )
        if not (wanted := {*catching.handlers().wanted()}) <= self.wanted:
            self.wanted, self.is_stable = self.wanted | wanted, False
        self.arguments.set(arguments)
        self.depth.set(ops.add(self.level, self.frames() - self.first_frame))
        self.result.set(DEAD)
        self.raised.set(DEAD)
        here, location = Snapshot(self.body), trace.builder.location
        with Path.outside(self.body).open():
            trace.builder.location = self.line
            wider = self.checked(Join([self.entry, self.sample, here], self.since))
            if wider != self.entering:
                self.entering, self.is_stable = wider, False
                self.make_sample()
        trace.builder.location = location
        inline(here.region)
        types = self.returning.types() if self.returning else []
        return self.receive(recur(self, wider.parts(here, like=self.entering), types), arguments)

    def make_sample(self) -> None:
        """A path that ends in all that has entered so far, to join with the next call."""
        with state.new_path(repeats=True).open() as self.sample:
            self.arrive(self.entering)

    def receive(self, results: Sequence[Value], arguments: Arguments) -> object:
        if not self.returning:
            raise Unreachable
        self.returning.arrive(results)
        if any(marks.is_stored for marks in self.returning.marks.values()):
            self.mark(arguments)  # What came back may be one of them.
        result, raised = self.result.value, self.raised.value
        for slot in (self.result, self.raised):
            slot.set(DEAD)
        if caught := [(flag, x) for flag, x in options_of(raised) if x is not None]:
            is_raised = control.any_of(flag for flag, _ in caught)
            control.branch(
                is_raised, partial(failures.raise_again, catching.flat(caught), True), lambda: None
            )
        return containers.usable(result, self.result.name)


def _limit() -> Value:
    """Python's, as it is at each call."""
    present = sys.getrecursionlimit() - limits.PYTHON_FRAMES
    captures = state.current().captures
    limit = captures.read(sys.getrecursionlimit, "()", present, "The recursion limit", varies=True)
    return ops.as_value(limit) if isinstance(limit, int) else model(limit).subject.read()


def _too_deep() -> RecursionError:
    return RecursionError("maximum recursion depth exceeded")
