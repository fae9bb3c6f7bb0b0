"""Calls of pandas' functions, and of the classes of dates and durations."""

import sys
from typing import Any

from loopwise import nests
from loopwise.errors import UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.objects import foreign, protocol
from loopwise.frontend.objects.table import native
from loopwise.frontend.trace import containers, failures
from loopwise.interop import held
from loopwise.library.held import Held

_MAKERS = {
    "numpy": {"datetime64": "datetime64", "timedelta64": "timedelta64"},
    "datetime": {"date": "date", "datetime": "datetime", "timedelta": "timedelta"},
    "pandas": {
        **{"Timestamp": "timestamp", "Timedelta": "pandas_timedelta"},
        **{"to_datetime": "to_datetime", "to_timedelta": "to_timedelta"},
    },
}
"""The name in `library/times/making.py`, by module and name."""
_CLOCK = "now", "today"


def _is(function: object, module: str, name: str) -> bool:
    return getattr(sys.modules.get(module), name, None) is function


@native(foreign.FOR_TABLES)
def call(function: Any, /, *args: object, **kwargs: object) -> object:
    from loopwise.library.tables import numbers, timed
    from loopwise.library.times import making

    others = {"isna": timed.is_missing, "notna": timed.is_present, "Series": numbers.series}
    for name, replacement in others.items():
        if _is(function, "pandas", name):
            return protocol.call(replacement, *args, **kwargs)
    for module, names in _MAKERS.items():
        for name in (name for name in names if _is(function, module, name)):
            given = [*nests.leaves((args, kwargs))]
            is_held = any(isinstance(x, Held) for x in (*args, *kwargs.values()))
            if is_held or not all(map(protocol.is_concrete, given)):
                return protocol.call(getattr(making, names[name]), *args, **kwargs)
            return _constant(function, *args, **kwargs)
    raise limits.Obstacle(
        f"`{getattr(function, '__qualname__', type(function).__name__)}` of pandas has no "
        "compiled form.",
        "Call it outside the compiled function, or write it with columns and NumPy.",
    )


def _constant(function: Any, /, *args: Any, **kwargs: Any) -> object:
    from loopwise.interop import times

    if any(isinstance(x, str) and x.lower() in _CLOCK for x in (*args, *kwargs.values())):
        raise UnsupportedError(
            "Reading the clock cannot be compiled.", "Read it outside the function."
        )
    args, kwargs = protocol.specialize((args, kwargs))
    found = failures.attempt(function, *args, **kwargs)
    if not held.is_tabular_class(type(found)):
        foreign.no_compiled_form(function)
    return containers.track(times.from_scalar(found, "This date"))
