"""Telling whether a function would still read what it once read from outside.

A framework runs a layer again for its derivative, and JAX runs it long after tracing it, perhaps on
another thread. Such a run reads globals and captured arrays as they then are, so it stands for the
user's call only while they are unchanged.
"""

from typing import Any

import numpy as np

from loopwise import frontend
from loopwise.driver.dispatch import Call
from loopwise.driver.pipeline import compiling
from loopwise.ir import serialization


class Snapshot:
    """A copy of all that a call reads, but for its positional arguments."""

    def __init__(self, translation: frontend.Translation, call: Call) -> None:
        self._fetch, self._call = translation.refetch, call
        found = self._read()
        self._copies = None if found is None else [*map(bytearray, found)]

    def holds(self) -> bool:
        """A `bytearray` is compared with a buffer in place, and as quickly as by `memcmp`."""
        return self._copies is not None and self._copies == self._read()

    def _read(self) -> list[Any] | None:
        """The values as buffers. None if the function has become another program."""
        values = self._fetch(*self._call) if self._fetch else self._program_and_values()
        if values is None:
            return None
        operands = {*map(id, self._call[1])}
        return [np.ascontiguousarray(x).data for x in values if id(x) not in operands]

    def _program_and_values(self) -> list[Any]:
        """For a function that has no guards. A new history gives the same program each time."""
        with compiling:
            translation = frontend.translate(*self._call, frontend.History())
        code, _ = serialization.pack(translation.function)
        return [np.frombuffer(code, np.uint8), *translation.arguments]
