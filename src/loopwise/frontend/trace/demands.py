"""What a translation needs that its first attempt did not know.

Integers from outside are run-time inputs, joins copy the contents of arrays, lists have fixed
lengths, and calls are interpreted in place: that gives the best code, and the most reusable. Where
it leads to a refusal, the translation is tried again with one input constant, one join keeping
identity, or one *wish* granted, and with all else as it was.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import enum
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from loopwise.errors import Location, UnsupportedError
from loopwise.frontend.guards.inputs import Inputs
from loopwise.frontend.limits import TooLarge
from loopwise.ir import Dim, Value

Line: TypeAlias = Location | None
"""With no caller."""
Group: TypeAlias = dict[str, str]
"""The inputs that one decision depends on: for each one's path, its name."""

GUESSES = 4
"""After so many have each made no difference, the likely inputs are tried together."""


class General(enum.Enum):
    """The ways in which something can be given a more general form than it first has."""

    GROWS = enum.auto()
    """The containers that an expression makes have run-time lengths."""
    POOLED = enum.auto()
    """The objects that an expression makes can be held by such containers, and changed there."""
    TRACKED = enum.auto()
    """Arrays and tuples remember the expressions that made them, as containers always do."""
    FOLLOWED = enum.auto()
    """A loop over the lists that an expression makes sees their lengths change."""
    STEPPED = enum.auto()
    """The generators that a line uses give one item at a time, and so can resume."""
    RAGGED = enum.auto()
    """The joins on a line carry arrays with their lengths."""
    IDENTICAL = enum.auto()
    """The joins on a line keep the identity of arrays, so that no write has to be copied."""
    SCRATCH = enum.auto()
    """Captured instances of a dataclass are taken by reference, so that they can be assigned.
    """
    CHOSEN = enum.auto()
    """An object that is picked from a captured sequence is itself, and not rebuilt from columns."""
    PACKED = enum.auto()
    """A list of arrays from outside is laid end to end, to be indexed at run time."""
    RECURSIVE = enum.auto()
    """A function recurs at run time."""
    MEMO = enum.auto()
    """A cached function does so, and its results are kept."""


class Wish(NamedTuple):
    form: General
    site: Any


class Readiness(enum.Enum):
    """To grant wishes. A general form may be refused later, where a fixed one is not."""

    EAGER = enum.auto()
    """Also those that only save compiling much code."""
    NEVER = enum.auto()
    AT_NEED = enum.auto()


class Answerable(UnsupportedError):
    """A refusal that may be avoided if `joins` keep identity, or else if `wishes` are granted."""

    def __init__(
        self,
        cause: str,
        rewrite: str,
        joins: frozenset[Line] = frozenset(),
        wishes: frozenset[Wish] = frozenset(),
    ) -> None:
        super().__init__(cause, rewrite)
        self.joins = joins
        self.wishes = wishes


@dataclass(frozen=True)
class Demands:
    constants: Mapping[str, str] = field(default_factory=dict)
    """For the path of each input that must be constant, its name."""
    identities: frozenset[Line] = frozenset()
    """The lines whose joins do not copy arrays and containers."""
    granted: frozenset[Wish] = frozenset()
    readiness: Readiness = Readiness.EAGER

    def answering(self, refusal: UnsupportedError) -> Demands | None:
        if not isinstance(refusal, Answerable):
            return None
        wishes = frozenset() if self.readiness is Readiness.NEVER else refusal.wishes - self.granted
        # Where things grow already, lengths that differ are no accident of a join.
        is_ragged = self.granted and any(x.form is General.RAGGED for x in wishes)
        if not (refusal.joins <= self.identities or is_ragged):
            return dataclasses.replace(self, identities=self.identities | refusal.joins)
        return dataclasses.replace(self, granted=self.granted | wishes) if wishes else None

    def may_answer(self, refusal: UnsupportedError) -> bool:
        return self.answering(refusal) is not None

    def requiring(self, group: Group) -> Demands:
        return dataclasses.replace(self, constants={**self.constants, **group})


class Suspects:
    """The tests, trip counts and lengths that a refusal may be due to."""

    def __init__(self) -> None:
        self.around: dict[BaseException, list[Dim]] = collections.defaultdict(list)
        """For a refusal, what decided that the trace got there, innermost first."""
        self.mixing: list[Dim] = []
        """What made a variable one of several unlike things."""
        self.others: list[Dim] = []
        self.batch_sizes: set[Value] = set()
        """The inputs that count examples, which are only suspected on evidence."""

    @contextlib.contextmanager
    def deciding(self, *values: Dim) -> Iterator[None]:
        self.others += values
        try:
            yield
        except UnsupportedError as refusal:
            self.around[refusal] += values
            raise

    def groups(self, refusal: UnsupportedError, inputs: Inputs) -> tuple[list[Group], Group]:
        """The likely ones, the likeliest first; and then all the others."""
        seen: set[Value] = set()
        likely = (*self.around[refusal], *reversed(self.mixing))
        groups = [group for value in likely if (group := _inputs_behind([value], inputs, seen))]
        return groups, _inputs_behind(self.others, inputs, seen | self.batch_sizes)


def _inputs_behind(values: Iterable[Dim], inputs: Inputs, seen: set[Value]) -> Group:
    found, pending = Group(), [x for x in values if isinstance(x, Value)]
    while pending:
        if (value := pending.pop()) in seen or value.shape or value.dtype.kind not in "biu":
            continue
        seen.add(value)
        if (
            (input := inputs.inputs.get(value))
            and input.is_at_hand
            and input.path not in inputs.required
        ):
            found[input.path] = input.name
        pending += value.op.free_values() if value.op else ()
    return found


def _guesses(group: Group) -> list[Group]:
    """A small group may hold a bystander, such as the count of a loop that only carries a flag."""
    return [*({path: name} for path, name in group.items() if 1 < len(group) < GUESSES), group]


class Search:
    """For the demands under which a translation succeeds."""

    def __init__(self, readiness: Readiness) -> None:
        self.demands = self._kept = Demands(readiness=readiness)
        self._obstacle: object = None
        self._guesses: list[Group] = []

    def advance(self, refusal: UnsupportedError, suspects: Suspects, inputs: Inputs) -> bool:
        """Choose the demands for another attempt. False if there is nothing left to try."""
        if isinstance(refusal, TooLarge):
            return False
        if answer := self.demands.answering(refusal):
            self.demands, self._obstacle = answer, None
            return True
        likely, others = suspects.groups(refusal, inputs)
        if (obstacle := (refusal.cause, refusal.location)) != self._obstacle:
            self._obstacle, self._kept = obstacle, self.demands  # The last guess got further.
            self._guesses = [guess for group in likely for guess in _guesses(group)][:GUESSES]
        if self._guesses:
            self.demands = self._kept.requiring(self._guesses.pop(0))
            return True
        together = {path: name for group in likely for path, name in group.items()} or others
        self.demands = self.demands.requiring(together)
        return bool(together)
