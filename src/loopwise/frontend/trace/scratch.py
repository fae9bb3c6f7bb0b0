"""Attributes that the program assigns on a captured object or function.

Each example has its own, so it must write one before it reads it. After a `pfor` they are as the
last example to write them left them, and after the call they are stored in the real object.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from loopwise import ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.trace import containers, control, failures, state
from loopwise.frontend.trace.forms import options_of
from loopwise.frontend.trace.model import Form, Parting, Unshareable, recipe
from loopwise.frontend.trace.state import Marker, Slot
from loopwise.frontend.trace.survey import Survey
from loopwise.ir import Dim, Region, Value
from loopwise.ops.unbounded import is_unbounded

_UNTOUCHED = Marker("untouched")


class _Attribute(NamedTuple):
    owner: int
    name: str | None
    """None stands for all of them."""


class _Record:
    def __init__(self) -> None:
        self.owners: dict[int, object] = {}
        self.written: set[_Attribute] = set()
        self.reads: dict[_Attribute, int] = {}
        """When each was last read as the real object has it."""
        self.is_watched = False
        """Whether Python itself may look at captured objects while the program runs."""


def _record() -> _Record:
    return state.current().memo(_Record)


def count() -> int:
    return len(_record().written)


def is_written(x: object) -> bool:
    return id(x) in _record().owners


def may_have(x: object, name: str) -> bool:
    """An argument may not: `inplace` is for those."""
    captures = state.current().captures
    if not captures.is_outside(x) or captures.symbols:
        return False
    is_argument = captures.paths[captures.variable(x)].startswith(("args", "kwargs"))
    return not is_argument and (hasattr(x, "__dict__") or hasattr(type(x), name))


def note_read(x: object, name: str | None) -> None:
    if name is None and is_written(x):
        raise UnsupportedError(
            "`__dict__` cannot be compiled for a captured object whose attributes are assigned.",
            "Read them by name.",
        )
    _record().reads[_Attribute(id(x), name)] = state.now()


def note_watched() -> None:
    """Python is to run the user's code, which would not see these attributes."""
    _record().is_watched = True
    _require_unwatched()


def _require_unwatched() -> None:
    if _record().is_watched and (key := next(iter(_record().written), None)):
        raise UnsupportedError(
            f"`{key.name}` is assigned on a captured object, which a callback or a printed object "
            "would still see as it was.",
            "Pass or print the value itself.",
        )


def read(x: object, name: str, original: Callable[[], object]) -> object:
    trace, key = state.current(), _Attribute(id(x), name)
    if key in _record().written:
        _require_unshared()
    arenas = trace.arenas
    if (k := next((k for k in reversed(range(len(arenas))) if key in arenas[k]), None)) is None:
        note_read(x, name)
        return original()
    if k < len(arenas) - 1:
        note_read(x, name)

    def unless_untouched(value: object) -> object:
        if value is not _UNTOUCHED:
            return value
        if k:
            failures.fail(_shared_by_examples(name))
        return original()

    value = containers.usable(arenas[k][key].value, f"`{name}`")
    may_be_untouched = any(option is _UNTOUCHED for _, option in options_of(value))
    return control.forks(unless_untouched)(value) if may_be_untouched else value


def write(x: object, name: str, value: object) -> None:
    _require_unshared()
    arena, record, key = state.current().arenas[-1], _record(), _Attribute(id(x), name)
    record.owners[id(x)] = x
    record.written.add(key)
    _require_unwatched()
    was_read = any(record.reads.get(y, -1) > arena.birth for y in (key, key._replace(name=None)))
    if was_read and len(state.current().arenas) > 1:
        raise _shared_by_examples(name)
    arena.setdefault(key, Slot(_UNTOUCHED, f"`{name}`", arena.birth)).set(value)


def _require_unshared() -> None:
    if state.current().calls is not state.current().all_calls:
        raise Unshareable


def _shared_by_examples(name: str) -> UnsupportedError:
    return UnsupportedError(
        f"`{name}` belongs to an object from outside the compiled function. An example reads it "
        "before assigning it, and so would see what the last one left.",
        "Work on a copy of the object, made by copy.copy inside the function.",
    )


def _slots() -> list[tuple[_Attribute, Slot]]:
    return [x for x in state.current().arenas[-1].items() if isinstance(x[0], _Attribute)]  # type: ignore[misc]


class Export:
    """What one example leaves in them, as more results of its `pfor`."""

    def __init__(self, outer: Region, results: list[Value]) -> None:
        """At the end of the example."""
        self.forms: dict[_Attribute, Form] = {}
        parting = Parting(state.current().arenas[-1].birth, outer, True, False)
        for key, slot in _slots():
            survey, is_set = (
                Survey(),
                [flag for flag, x in options_of(slot.value) if x is not _UNTOUCHED],
            )
            form = self.forms[key] = survey.form(survey.observe(slot.value, parting), parting)
            if any(map(is_unbounded, form.types())):
                raise UnsupportedError(
                    f"`{key.name}` belongs to a captured object, and cannot hold what grows.",
                    "Keep that in a local variable.",
                )
            results += control.as_flag(control.any_of(is_set)), *form.flatten(slot.value, (), {})

    def receive(self, count: Dim, stacks: Iterator[Value]) -> None:
        """After the `pfor`."""
        for key, form in self.forms.items():
            positions = ops.select(next(stacks), ops.iota(count), -1)
            last, columns = (
                ops.reduce(positions, ops.as_value(-1), ops.maximum, 1),
                [*itertools.islice(stacks, len(form.types()))],
            )
            control.branch(
                ops.less_equal(0, last),
                functools.partial(_take, key, form, columns, last),
                lambda: None,
            )


def _take(key: _Attribute, form: Form, columns: Sequence[Value], row: Value) -> None:
    parts = (ops.row(x, row) for x in columns)

    def store(value: object) -> None:
        if value is not _UNTOUCHED and key.name:
            write(_record().owners[key.owner], key.name, value)

    control.forks(store)(form.build(parts, (), {}))


def commit(sent: list[Value]) -> Callable[[Iterator[Any]], None]:
    """At the end of the program: what stores them, from the values that this appends to `sent`."""
    captures, stores = state.current().captures, []
    for key, slot in _slots():
        owner = _record().owners[key.owner]
        captures.guard_identity(owner)
        stores.append(
            (owner, key.name, recipe(containers.usable(slot.value, slot.name), sent, bounded=False))
        )

    def store(got: Iterator[Any]) -> None:
        for owner, name, make in stores:
            if (value := make(got)) is not _UNTOUCHED and name:
                object.__setattr__(owner, name, value)

    return store
