"""The state of the program being interpreted, and how a path through it is tried and taken back.

Everything that can change is a `Slot`: a variable, the contents of an array, list or object, a jump
flag. A `Path` notes the writes made while it is open and undoes them when it closes, so both sides
of a branch start from the same state, and a join needs to look only at what was written.
"""

from __future__ import annotations

import collections
import contextlib
import contextvars
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from loopwise import ir, ops
from loopwise.errors import Location, UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.guards.captures import Captures
from loopwise.frontend.trace.contexts import CallPaths, Context
from loopwise.frontend.trace.demands import (
    Answerable,
    Demands,
    General,
    Line,
    Readiness,
    Suspects,
    Wish,
)
from loopwise.ir import Dim, Region, Value

T = TypeVar("T")

FORESIGHT = 0.05, 3
"""Repeated work that has taken this share of the size limit, and is on course for this multiple of
it, is refused without waiting."""

now = itertools.count().__next__
"""A time that slots born earlier are below."""


active_trace = contextvars.ContextVar["Trace | None"]("active_trace", default=None)


def tracing() -> bool:
    """Whether this thread is in the middle of compiling a function."""
    return active_trace.get() is not None


def current() -> Trace:
    if (trace := active_trace.get()) is None:
        raise UnsupportedError("A value from inside a compiled function was used outside it.")
    return trace


class Unreachable(BaseException):
    """No example gets past this point: each has failed, or loops for ever."""


@dataclass(frozen=True)
class Marker:
    name: str


DEAD = Marker("dead")
"""In a slot that will not be read before it is written. It joins with anything."""
UNBOUND = Marker("unbound")


@dataclass(frozen=True)
class Poison:
    """Stands for a value that could not be compiled. That matters only if it is read."""

    cause: str
    rewrite: str
    joins: frozenset[Line] = frozenset()
    """The lines that would avoid it if they kept the identity of their objects."""
    wishes: frozenset[Wish] = frozenset()
    """Or else, those that would."""

    def refusal(self, name: str) -> UnsupportedError:
        parts = f"{name} {self.cause}", self.rewrite
        is_answerable = self.joins or self.wishes
        return (
            Answerable(*parts, self.joins, self.wishes)
            if is_answerable
            else UnsupportedError(*parts)
        )


class Reduction(NamedTuple):
    """How to make a thing again from its parts, as `__reduce__` gives it."""

    make: Callable[..., Any]
    parts: tuple[object, ...] = ()


class Slot:
    promotes = False
    """Whether unlike numbers in it are promoted to one type where paths join. See `Scope`."""
    most_options = 8
    """If it can be more unlike things than this in a loop, it is taken to grow without end."""

    def __init__(
        self, value: object, name: str = "an array or a list", birth: int | None = None
    ) -> None:
        self.value: Any = value
        self.name = name
        self.birth = now() if birth is None else birth

    @property
    def subject(self) -> object:
        """What others hold in order to share this slot."""
        return self

    def blank(self, marked: bool) -> Reduction:
        """For another slot of this kind, and if `marked`, from the same expressions."""
        return Reduction(Slot, (DEAD,))

    def touch(self) -> None:
        """Announce a change, so that it can be undone."""
        trace = current()
        if self.birth < trace.path.birth and self not in trace.path.before:
            trace.path.before[self] = self.value
        if trace.snapshots:
            trace.snapshots[-1].preserve(self)
        trace.path.sites[self] = trace.builder.location

    def set(self, value: object) -> None:
        self.touch()
        self.value = value

    def write(self, value: Any) -> None:
        """As `set`, for a change that the program makes, which aliases must see."""
        self.set(value)


@dataclass(eq=False)
class Scope:
    """The slots of a running function, by name."""

    slots: dict[str, Slot]
    is_library: bool
    promotes: bool
    """Whether it stands for one of NumPy's or SciPy's functions, whose variables have C's types."""


class Path:
    """One way through a branch or a loop, with the region that holds its ops."""

    def __init__(self, region: Region, parent: Path | None) -> None:
        self.region = region
        self.parent = parent
        self.birth = now()
        self.before: dict[Slot, object] = {}
        self.after: dict[Slot, object] = {}
        self.sites: dict[Slot, Location | None] = {}
        """Where each slot was last written."""
        self.facts: dict[Value, int] = {}
        """The booleans and lengths whose values are known here."""
        self.reaches_end = True

    @contextlib.contextmanager
    def open(self) -> Iterator[Path]:
        """Take this path, or return to its end."""
        trace = current()
        previous, trace.path = trace.path, self
        for slot, value in self.after.items():
            self.before[slot], slot.value = slot.value, value
        try:
            with trace.builder.inside(self.region):
                yield self
        except Unreachable:
            self.reaches_end = False
        finally:
            trace.path = previous
            self.after = {slot: slot.value for slot in self.before}
            for slot, value in self.before.items():
                slot.value = value

    def adopt(self, child: Path) -> None:
        """Carry on from the end of `child`, whose ops are now in this path's region."""
        for slot, value in child.after.items():
            slot.set(value)
        self.sites.update(child.sites)
        self.facts.update(child.facts)

    def pass_on_facts(self) -> None:
        """Know on the present path what was known here, since these ops have been moved there."""
        current().path.facts.update(self.facts)

    @staticmethod
    def outside(start: Path) -> Path:
        """One on which all is as it was before `start`, which is open, was taken."""
        assert start.region.parent
        path = Path(start.region.parent, start.parent)
        for inner in current().path.back_to(start):
            path.after |= {x: y for x, y in inner.before.items() if x.birth < start.birth}
        return path

    def back_to(self, start: Path | None) -> Iterator[Path]:
        """This path, and those that it is inside, as far as `start`."""
        path: Path | None = self
        while path and not (start and path is start.parent):
            yield path
            path = path.parent

    def fact(self, value: Value) -> int | None:
        path: Path | None = self
        while path:
            if value in path.facts:
                return path.facts[value]
            path = path.parent
        return None

    def assume(self, test: Value, holds: bool) -> None:
        self.facts[test] = holds
        if op := test.made_by(ops.invert):
            self.assume(op.operands[0], not holds)
        elif op := test.made_by(ops.bitwise_and if holds else ops.bitwise_or):
            for operand in op.operands:
                self.assume(operand, holds)


class Snapshot(Path):
    """The present point, as the end of a path that is a sibling of `start`, which is open.

    Tracing goes on from here. So its region shares no work with those around it, and it has to be
    told of the slots that change later, if those are too young for `start` to undo.
    """

    def __init__(self, start: Path) -> None:
        trace = current()
        super().__init__(Region(trace.builder.region, isolated=True), start.parent)
        self.later: dict[Slot, object] = {}
        """What the slots held that changed between this snapshot and the next."""
        for path in reversed([*trace.path.back_to(start)]):
            self.after.update((slot, slot.value) for slot in path.before)
            self.facts.update(path.facts)
            self.sites.update(path.sites)
        self.since = start.birth

    def preserve(self, slot: Slot) -> None:
        if slot.birth < self.birth and slot not in self.later:
            self.later[slot] = slot.value

    @staticmethod
    def develop(snapshots: Sequence[Snapshot]) -> None:
        """Complete the latest ones, now that all which followed them has been traced."""
        changed: dict[Slot, object] = {}
        for snapshot in reversed(snapshots):
            changed |= snapshot.later
            young = {x: y for x, y in changed.items() if snapshot.since < x.birth < snapshot.birth}
            snapshot.after = young | snapshot.after


class Arena(dict[Hashable, Slot]):
    """The slots that belong to an example as a whole, such as its pools. Each is made on first use,
    as if it had been there from the start.
    """

    def __init__(self) -> None:
        self.birth = now()


class Nominal(NamedTuple):
    """The length that an array has in all but odd examples, and the refusal for those."""

    length: int
    cause: str
    rewrite: str


class Trace:
    """One attempt at a translation."""

    def __init__(self, captures: Captures, demands: Demands, *, checked: bool = True) -> None:
        self.builder = ir.Builder(captures.root)
        self.captures = captures
        self.demands = demands
        self.checked = checked
        """False for a library subroutine, which promises never to fail."""
        self.suspects = Suspects()
        self.path = Path(captures.root, None)
        self.snapshots: list[Snapshot] = []
        self.context = Context()
        self.all_calls = self.calls = CallPaths(ir.constant(0, CallPaths.DTYPE))
        """Those of the whole translation, and those of the function being traced."""
        self.scopes: list[Scope] = []
        self.containers: dict[int, Any] = {}
        self.examples: list[Value] = []
        """The indices of the `pfor` and `for_loop` calls around the present point."""
        self.levels: list[object] = []
        """The differentiations around the present point, outermost first."""
        self.differentiations = 0
        """How many there are, counting any that a custom rule has set aside."""
        self.nominal: dict[Value, Nominal] = {}
        """For the length of a slice like `x[i:i + 3]`, what it is unless `x` ends first."""
        self.rewording: Callable[[BaseException], BaseException] | None = None
        """Applied to the errors of the checks that are emitted now."""
        self.warning_filters: tuple[Any, ...] = ()
        """Those that the program has set around the present point, the latest first."""
        self.returned_at: Location | None = None
        """The last `return` of the user's, which is to blame for a result."""
        self.decides_outside = False
        """Whether what is `Undecided` here is left to the call of the running library function."""
        self.statements = self.loops = self.loop_depth = 0
        self.executor: object = None
        self.arenas = [Arena()]
        """One for the whole program, and one for each example or shared function around here."""
        self.obstacles: dict[object, UnsupportedError] | None = None
        """By line, if this attempt is only to list them."""
        self.tuple_sites: list[tuple[int, Hashable]] = []
        """The expressions that have made tuples from others, and when. A tuple has no slot to say.
        """
        self.went_general = False
        """Whether a general form was taken, without a wish, only to save compiling much code."""
        self.copying: dict[Location | None, set[Line]] = collections.defaultdict(set)
        """For each write that had to be copied to an alias, the joins that made it one."""
        self.memos: dict[Hashable, Any] = {}

    def memo(self, kind: Callable[[], T]) -> T:
        """This trace's one `kind()`, in which a higher layer keeps what it learns."""
        if kind not in self.memos:
            self.memos[kind] = kind()
        found: T = self.memos[kind]
        return found

    @contextlib.contextmanager
    def active(self) -> Iterator[Trace]:
        token = active_trace.set(self)
        try:
            with self.builder.active():
                yield self
        finally:
            active_trace.reset(token)

    @contextlib.contextmanager
    def within(self, context: Context) -> Iterator[None]:
        previous, self.context = self.context, context
        context.visits.clear()
        try:
            yield
        finally:
            self.context = previous

    @contextlib.contextmanager
    def tentatively(self) -> Iterator[None]:
        """Leave no trace if an exception passes through."""
        path = Path(self.builder.region, self.path)
        with self.builder.tentatively(), path.open():
            yield
        self.path.adopt(path)
        if not path.reaches_end:
            raise Unreachable

    @property
    def line(self) -> Line:
        return self.builder.location and self.builder.location._replace(caller=None)

    @property
    def promotes(self) -> bool:
        return not self.checked or bool(self.scopes and self.scopes[-1].promotes)

    @contextlib.contextmanager
    def own_arena(self) -> Iterator[None]:
        self.arenas.append(Arena())
        try:
            yield
        finally:
            self.arenas.pop()

    @property
    def is_eager(self) -> bool:
        return self.checked and self.demands.readiness is Readiness.EAGER

    def grants(self, form: General, site: object) -> bool:
        return Wish(form, site) in self.demands.granted

    def wish(self, form: General, sites: Iterable[object]) -> None:
        """Start the translation again with this form for `sites`, if that is still to be tried."""
        wishes = frozenset(Wish(form, site) for site in sites)
        if self.checked and self.demands.may_answer(retry := Answerable("", "", wishes=wishes)):
            raise retry

    def in_loop(self) -> bool:
        return bool(self.loop_depth or self.examples)

    def known(self, size: Dim) -> Dim:
        """An integer, as a Python int if guards or earlier checks have made it one."""
        if isinstance(size, int):
            return size
        fact = self.path.fact(self.captures.replacement(size))
        return self.captures.known(size) if fact is None else fact

    @property
    def size(self) -> float:
        """As a share of the limit."""
        return max(self.statements / limits.STATEMENTS, self.builder.emitted / limits.OPS)

    def foresee(self, start: float, done: int, total: float) -> None:
        """`done` of `total` like pieces of work have grown the size from `start`."""
        used = self.size - start
        if used > FORESIGHT[0] and used * total / done > FORESIGHT[1]:
            raise limits.TooLarge


def new_path(*, repeats: bool = False) -> Path:
    """A path that starts here, with a region of its own."""
    trace = current()
    return Path(Region(trace.builder.region, repeats=repeats), trace.path)


def retry(emit: Callable[[], bool]) -> None:
    """Call `emit` until it gives True. Only the last call counts towards the limits on size."""
    trace = current()
    work = trace.builder.emitted, trace.statements
    while not emit():
        trace.builder.emitted, trace.statements = work
