"""The short way through a warm call: one generated function, from the arguments to the result.

It has the fetcher's guards, but for those that cannot change for its one compiled function. The
runtime, which it calls directly, tests the layout of the arrays as it reads them, and that the
call is made in the same context. A call that does not fit takes the general way.
"""

from __future__ import annotations

import contextvars
import ctypes
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from loopwise import frontend
from loopwise.driver import error_state
from loopwise.driver.options import Options
from loopwise.frontend import Fetching, Role, indented

if TYPE_CHECKING:
    from loopwise.backends.native import Loaded

Shortcut: TypeAlias = Callable[..., Any]
Binder: TypeAlias = Callable[[Any, Options, Callable[..., Any]], Shortcut]
"""From a function whose guards have just held, its options, and the general way."""

substitute = contextvars.ContextVar[Callable[..., Any] | None]("substitute", default=None)
"""While this is set, `substitute(compiled, args, kwargs)` takes the place of each compiled call."""

_CONTEXT = frontend.active_trace, substitute, error_state.variable
"""What the general way looks at, besides the call."""

_SOURCE = """
def made(function, options, general):
    kwargs, entry = {{}}, loaded.shortcut(options.thread_count, CONTEXT)
    address = addressof(entry)
{lasting}
    def shortcut(*args, **named):
        if not named:
            try:
{guards}
            except MISFIT:
                pass
            else:
                try:
                    if (given := run(address, {arguments})) is not None:
                        return {result}
                except Unfit:
                    pass
        return general(*args, **named)
    shortcut.entry = entry
    return shortcut
"""


class Unfit(Exception):
    """Machine code has failed, and only the general way knows how."""


def binder(fetching: Fetching, recipe: frontend.Recipe, loaded: Loaded) -> Binder:
    names = [f"a{k}" for k in range(len(fetching.arguments))]
    given = (f"{name} = {x}" for name, x in zip(names, fetching.arguments, strict=True))
    source = _SOURCE.format(
        lasting=indented(*fetching.having(Role.LASTING)),
        guards=indented(*fetching.having(Role.EACH_CALL), *given, "pass", depth=4),
        arguments=", ".join(names),
        result=_result(recipe, len(loaded.image.convention.results)),
    )
    bind: Binder = fetching.define(
        source,
        __name__=__name__,
        CONTEXT=_CONTEXT,
        addressof=ctypes.addressof,
        recipe=recipe,
        run=loaded.system.run_shortcut,
        loaded=loaded,
        Unfit=Unfit,
    )
    return bind


def _result(recipe: frontend.Recipe, count: int) -> str:
    """In terms of what the runtime has `given`: one result as it is, or a tuple of several."""
    if frontend.is_verbatim(recipe):
        return "given"
    return "recipe(iter((given,)))" if count == 1 else "recipe(iter(given))"
