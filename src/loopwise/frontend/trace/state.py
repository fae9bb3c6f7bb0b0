"""The state of the program being interpreted, and how a path through it is tried and taken back.

Everything that can change is a `Slot`: a variable, the contents of an array, list or object, a jump
flag. A `Path` notes the writes made while it is open and undoes them when it closes, so both sides
of a branch start from the same state, and a join needs to look only at what was written.
"""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from loopwise import ir, ops
from loopwise.errors import Location, UnsupportedError
from loopwise.ir import Region, Value

if TYPE_CHECKING:
    from loopwise.frontend.guards.captures import Captures
    from loopwise.frontend.interpreter.frames import Frame
    from loopwise.frontend.trace.containers import Container

_clock = itertools.count()


class _Active(threading.local):
    trace: Trace | None = None


_active = _Active()


def tracing() -> bool:
    """Whether this thread is in the middle of compiling a function."""
    return _active.trace is not None


def current() -> Trace:
    if _active.trace is None:
        raise UnsupportedError("A value from inside a compiled function was used outside it.")
    return _active.trace


class Unreachable(BaseException):
    """No example gets past this point: each has failed, or loops for ever."""


class LimitError(UnsupportedError):
    """A refusal that unrolling the loops around it would not avoid."""

    final = False
    """Whether it came so late that no other way should be tried at all."""


class AliasError(UnsupportedError):
    """A refusal that joins which keep the identity of arrays and containers may avoid."""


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
    error: type[UnsupportedError] = UnsupportedError

    def refusal(self, name: str) -> UnsupportedError:
        return self.error(f"{name} {self.cause}", self.rewrite)


class Slot:
    def __init__(
        self, value: Any, name: str = "an array or a list", birth: int | None = None
    ) -> None:
        self.value = value
        self.name = name
        self.birth = next(_clock) if birth is None else birth

    def touch(self) -> None:
        """Announce a change, so that it can be undone."""
        path = current().path
        if self.birth < path.birth and self not in path.before:
            path.before[self] = self.value
        path.sites[self] = ir.current().location

    def set(self, value: Any) -> None:
        self.touch()
        self.value = value


class Path:
    """One way through a branch or a loop, with the region that holds its ops."""

    def __init__(self, region: Region, parent: Path | None) -> None:
        self.region = region
        self.parent = parent
        self.birth = next(_clock)
        self.before: dict[Slot, Any] = {}
        self.after: dict[Slot, Any] = {}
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


class Trace:
    """One compilation."""

    def __init__(
        self, captures: Captures, *, checked: bool = True, by_identity: bool = False
    ) -> None:
        self.builder = ir.Builder()
        self.captures = captures
        self.checked = checked
        """False for a library subroutine, which promises never to fail."""
        self.by_identity = by_identity
        """Whether joins make a choice between existing arrays, and do not copy their contents."""
        self.sourceless: list[Location] = []
        self.path = Path(self.builder.root, None)
        self.frame: Frame | None = None
        self.containers: dict[int, Container] = {}
        self.examples: list[Value] = []
        """The indices of the `pfor` and `for_loop` calls around the present point."""
        self.levels: list[object] = []
        """The differentiations around the present point, outermost first."""
        self.differentiations = 0
        """How many there are, counting any that a custom rule has set aside."""
        self.nominal: dict[Value, int] = {}
        """For the length of a slice like `x[i:i + 3]`, what it is unless `x` ends first."""
        self.too_big_to_unroll: set[object] = set()
        self.returned_at: Location | None = None
        """The last `return` of the user's, which is to blame for a result."""
        self.statements = 0
        self.loop_depth = 0
        self.checks = 0
        self.executor: Any = None

    @contextlib.contextmanager
    def active(self) -> Iterator[Trace]:
        previous, _active.trace = _active.trace, self
        try:
            with self.builder.active():
                yield self
        finally:
            _active.trace = previous

    def new_path(self, *, repeats: bool = False) -> Path:
        return Path(Region(self.builder.region, repeats=repeats), self.path)

    @contextlib.contextmanager
    def tentatively(self) -> Iterator[None]:
        """Leave no trace if an exception passes through."""
        path = Path(self.builder.region, self.path)
        with self.builder.tentatively(), path.open():
            yield
        self.path.adopt(path)
        if not path.reaches_end:
            raise Unreachable

    def in_loop(self) -> bool:
        return bool(self.loop_depth or self.examples)


def now() -> int:
    """A time that slots born earlier are below."""
    return next(_clock)
