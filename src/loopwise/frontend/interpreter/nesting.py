"""When a function that calls itself stops being interpreted in place.

A recursion that constants bring to an end is unrolled, as long as that gives little code. Any other
recurs at run time (`trace/recursion.py`).
"""

from collections.abc import Sequence

from loopwise import nests
from loopwise.frontend import limits
from loopwise.frontend.interpreter.frames import Frame
from loopwise.frontend.limits import LimitError
from loopwise.frontend.objects import protocol
from loopwise.frontend.trace import state
from loopwise.frontend.trace.demands import General
from loopwise.frontend.trace.model import StandIn

UNROLLED_SHARE = 0.04
"""Of the limit on size."""
LOOKS_ENDLESS = 2
"""After so many calls inside each other that no constant tells apart."""


def _around(frame: Frame) -> list[Frame]:
    """The running calls of the same function, outermost first."""
    scopes = state.current().scopes
    return [x for x in scopes if isinstance(x, Frame) and x.syntax is frame.syntax]


def _measure(x: object) -> object:
    if isinstance(x, tuple | list):
        return [*map(_measure, x)]
    if isinstance(x, StandIn):
        return [size if isinstance(size, int) else None for size in getattr(x, "sizes", ())]
    return None if isinstance(x, float | complex) else protocol.of(x).fingerprint()


def enter(frame: Frame, arguments: Sequence[object]) -> None:
    trace, around = state.current(), _around(frame)
    if around and not (frame.is_library or frame.syntax.is_generator):
        frame.measures = [*map(_measure, arguments)]
        is_endless = sum(x.measures == frame.measures for x in around) >= LOOKS_ENDLESS
        is_large = trace.size - around[0].start > UNROLLED_SHARE
        is_deep = len(trace.scopes) >= limits.CALL_DEPTH * 3 // 4
        is_deep |= trace.loop_depth - around[0].loop_depth > LOOKS_ENDLESS
        if is_deep or is_endless or (is_large and trace.is_eager):
            makes = frame.name == "__init__" and arguments and nests.is_instance(arguments[0])
            trace.wish(General.RECURSIVE, [type(arguments[0]) if makes else frame.syntax])
    if len(trace.scopes) >= limits.CALL_DEPTH:
        raise _too_deep(frame)


def leave(frame: Frame) -> None:
    """If a call branched into several, so will each call around it."""
    trace = state.current()
    if around := _around(frame):
        around[-1].recursions.append(trace.size - frame.start)
        branching = sum(inner) / max(inner) if any(inner := frame.recursions) else 1
        trace.foresee(frame.start, 1, branching ** len(around))


def _too_deep(frame: Frame) -> LimitError:
    """Name the function that recurs."""
    users = [x for x in state.current().scopes if isinstance(x, Frame) and not x.is_library]
    names = [x.name for x in users] or [frame.name]
    name = max(names, key=names.count)
    if any(x.name == name and x.syntax.is_generator for x in users):
        return LimitError(
            f"The generator `{name}` recurses to a depth that depends on the data.",
            "Let it append its items to a list that it is given.",
        )
    return LimitError(
        f"Calls of `{name}` are nested more than {limits.CALL_DEPTH} deep.",
        "Write the recursion as one function that calls itself, or as a loop.",
    )
