"""Variables and random streams in the IR: a slot for each, which branches and loops then carry."""

from collections.abc import Mapping
from typing import Any

from loopwise import frontend
from loopwise.errors import UnsupportedError
from loopwise.frontend import Poison, Slot
from loopwise.graph.operations.variables import no_value
from loopwise.graph.raising.actions import ADVICE
from loopwise.graph.raising.natives import native, value_of
from loopwise.ir import Value


class TracedState:
    """The compiled counterpart of `graph.state.State`. None stands for no value."""

    def __init__(self, start: Mapping[str, Value | None]) -> None:
        self._start = start
        self._slots = {name: Slot(x, f"The variable {name!r}") for name, x in start.items()}

    def changes(self) -> dict[str, Value]:
        ends = {name: self._value(name) for name in self._slots}
        return {name: x for name, x in ends.items() if x and x is not self._start[name]}

    def _value(self, name: Any) -> Value | None:
        if name not in self._slots:
            raise UnsupportedError("Its handle is not that of a variable.", ADVICE)
        x: Value | Poison | None = self._slots[name].value
        if isinstance(x, Poison):
            cause = f"The data decides whether the variable {name!r} has a value, or of what shape."
            raise UnsupportedError(cause, ADVICE)
        return x

    @native
    def has(self, name: str) -> bool:
        return self._value(name) is not None

    @native
    def read(self, name: str, is_first: bool = False) -> Any:
        if (x := self._start[name] if is_first else self._value(name)) is None:
            frontend.fail(no_value(name))
        return frontend.result(x)

    @native
    def write(self, name: str, value: Any) -> None:
        self._value(name)
        self._slots[name].set(value_of(value))
