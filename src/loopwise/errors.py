"""The errors that loopwise itself raises, and the source locations that they point at."""

from __future__ import annotations

import inspect
import linecache
from typing import NamedTuple

from loopwise.provenance import Provenance, of_module


class Location(NamedTuple):
    """A line of the user's source, and the call that led there."""

    file: str
    line: int
    function: str
    caller: Location | None = None
    typed: str = ""
    """The line itself, if it was typed at a prompt and so is in no file."""

    @property
    def source(self) -> str:
        return (self.typed or linecache.getline(self.file, self.line)).strip()

    @staticmethod
    def under(inner: Location | None, caller: Location | None) -> Location | None:
        """A place in a function, as it is reached from a call at `caller`."""
        if inner is None or caller is None:
            return inner or caller
        return inner._replace(caller=Location.under(inner.caller, caller))

    def __str__(self) -> str:
        """The call chain, outermost first, as in a traceback. A recursive call is shown once."""
        entries, location = [], self
        while True:
            text = f'  File "{location.file}", line {location.line}, in {location.function}'
            entries.append(f"{text}\n    {location.source}" if location.source else text)
            if location.caller is None:
                return "\n".join(dict.fromkeys(reversed(entries)))
            location = location.caller


def calling_line() -> Location | None:
    """The line of the user's code that is running now."""
    frame = inspect.currentframe()
    while frame and of_module(str(frame.f_globals.get("__name__"))) is not Provenance.USER:
        frame = frame.f_back
    return frame and Location(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


def describe_interruption(
    interruption: KeyboardInterrupt, loop: Location | None, example: int | None
) -> None:
    """Say what was running, unless that has been said."""
    who = "the compiled function" if example is None else f"example {example}"
    where = f", in the loop at:\n{loop}" if loop else ""
    interruption.args = interruption.args or (f"{who} was still running{where}",)
    vars(interruption).setdefault("example", example)


class UnsupportedError(Exception):
    """The function cannot be compiled. The message says why, where, and what to write instead."""

    __module__ = "loopwise"

    def __init__(self, cause: str, rewrite: str = "", location: Location | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.rewrite = rewrite
        self.location = location
        self.others: list[UnsupportedError] = []
        """What else in the function cannot be compiled, as far as that could be told."""

    def __str__(self) -> str:
        own = "\n".join(str(part) for part in (self.cause, self.location, self.rewrite) if part)
        return "\n\nAlso: ".join([own, *map(str, self.others)])


class InternalError(Exception):
    """A fault in loopwise, not in the user's program."""

    def __str__(self) -> str:
        return f"internal error in loopwise, please report it: {super().__str__()}"
