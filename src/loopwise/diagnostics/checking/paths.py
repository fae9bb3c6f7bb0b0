"""Watching a plain function as it runs on inputs that are close to the user's.

Such inputs may keep a loop from ending, as in `while x != 0: x -= 1`, so each run has a budget of
lines. And a derivative is that of the path taken, so finite differences are no judge of it if they
span two paths. Telling paths apart takes every instruction, and is done only to confirm a fault.
"""

import itertools
import math
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

from loopwise.api.derivatives import custom_jvp, stop_gradient
from loopwise.provenance import Provenance, of_module

T = TypeVar("T")

_unique = itertools.count()
"""Paths like no other, for runs whose derivative is not meant to be their slope."""


class _Spent(BaseException):
    """Not an `Exception`, so that the function does not catch it."""


class Watch:
    """One run of at most `budget` lines. If `exact`, its `path` identifies its instructions."""

    def __init__(self, budget: float = math.inf, exact: bool = False) -> None:
        self.lines = 0
        self.path = -1
        self.met_rule = False
        self._budget, self._exact = budget, exact
        self._under_rule: FrameType | None = None

    def run(self, function: Callable[[], T]) -> T:
        previous = sys.gettrace()
        sys._getframe().f_trace_opcodes = self._exact  # Or Python 3.12 would report none.
        sys.settrace(self._enter)
        try:
            return function()
        except _Spent:
            raise TimeoutError("the function has not ended within its budget") from None
        finally:
            sys.settrace(previous)

    def _enter(self, frame: FrameType, *_: Any) -> Any:
        follows = self._exact and self._under_rule is None
        if frame.f_code is custom_jvp.__call__.__code__:
            # A rule claims the slope of the result, by whatever path that is found.
            self.met_rule, self._under_rule = True, self._under_rule or frame
        elif follows and frame.f_code is stop_gradient.__code__:
            self.path = next(_unique)
        elif of_module(str(frame.f_globals.get("__name__"))) is not Provenance.USER:
            return None
        else:
            frame.f_trace, frame.f_trace_opcodes = self._step, follows
        return self._step

    def _step(self, frame: FrameType, event: str, _: Any) -> Any:
        if event == "opcode":
            self.path = hash((self.path, frame.f_lasti))
        elif event == "line":
            self.lines += 1
            if self.lines > self._budget:
                raise _Spent
        elif event == "return" and frame is self._under_rule:
            self._under_rule = None
        return self._step


def budget_near(function: Callable[[], Any]) -> int:
    """For runs on inputs close to those of this one, which is known to end."""
    watch = Watch()
    watch.run(function)
    return 20 * watch.lines + 2000
