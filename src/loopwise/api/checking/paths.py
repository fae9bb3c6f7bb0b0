"""Whether two runs of a plain function execute the same instructions.

A derivative is that of the path taken, so finite differences are no judge of it if they span two
paths. Recording is slow, and is done only to confirm a difference.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

from loopwise.api.derivatives import custom_jvp, stop_gradient
from loopwise.frontend import captures

T = TypeVar("T")


class _Recorder:
    def __init__(self) -> None:
        self.path = 0
        self.stops_gradients = False
        self._under_rule: FrameType | None = None

    def __call__(self, frame: FrameType, event: str, _: Any) -> _Recorder | None:
        if self._under_rule is not None:
            if frame is self._under_rule and event == "return":
                self._under_rule = None
            return None if event == "call" else self
        if event != "call":
            self.path = hash((self.path, frame.f_lasti))
        elif frame.f_code is custom_jvp.__call__.__code__:
            self._under_rule = frame  # A rule claims the slope of the result, however it is found.
        elif captures.is_trusted_module(frame.f_globals.get("__name__", "loopwise")):
            self.stops_gradients |= frame.f_code is stop_gradient.__code__
            return None
        else:
            frame.f_trace, frame.f_trace_opcodes = self, True
        return self


def record(run: Callable[[], T]) -> tuple[T, object]:
    """`run()` and its path. A path through `stop_gradient` equals no other."""
    recorder, previous = _Recorder(), sys.gettrace()
    sys._getframe().f_trace_opcodes = True  # Python 3.12 traces instructions only after this.
    sys.settrace(recorder)
    try:
        result = run()
    finally:
        sys.settrace(previous)
    return result, object() if recorder.stops_gradients else recorder.path
