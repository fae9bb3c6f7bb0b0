"""The errors that loopwise itself raises, and the source locations that they point at."""

from __future__ import annotations

import linecache
from typing import NamedTuple


class Location(NamedTuple):
    """A line of the user's source, and the call that led there."""

    file: str
    line: int
    function: str
    caller: Location | None = None

    def __str__(self) -> str:
        """The call chain, outermost first, as in a traceback."""
        text = f'  File "{self.file}", line {self.line}, in {self.function}'
        if source := linecache.getline(self.file, self.line).strip():
            text += f"\n    {source}"
        return f"{self.caller}\n{text}" if self.caller else text


class UnsupportedError(Exception):
    """The function cannot be compiled. The message says why, where, and what to write instead."""

    __module__ = "loopwise"

    def __init__(self, cause: str, rewrite: str = "", location: Location | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.rewrite = rewrite
        self.location = location

    def __str__(self) -> str:
        return "\n".join(str(part) for part in (self.cause, self.location, self.rewrite) if part)


class InternalError(Exception):
    """A fault in loopwise, not in the user's program."""

    def __str__(self) -> str:
        return f"internal error in loopwise, please report it: {super().__str__()}"
