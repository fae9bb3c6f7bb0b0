"""The short way through a warm call: one generated function, from the arguments to the result.

It has the fetcher's guards, but for those that cannot change for its one compiled function, and
those on the layout of arrays, which the runtime tests as it reads them. It calls the machine code
directly. A call that it does not fit takes the general way.
"""

from __future__ import annotations

import contextvars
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

_SOURCE = """
def made(function, options, general):
    kwargs, count_threads = {{}}, options.thread_count
{lasting}
    def shortcut(*args, **named):
        if not (named or active.trace or substitute()) and errors() is error_state.permitted:
            try:
{guards}
            except MISFIT:
                pass
            else:
                try:
                    if results := run(address, count_threads, {arguments}):
                        return {result}
                except Unfit:
                    pass
        return general(*args, **named)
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
        result=frontend.spelling(recipe) or "recipe(iter(results))",
    )
    bind: Binder = fetching.define(
        source,
        __name__=__name__,
        active=frontend.active,
        substitute=substitute.get,
        errors=error_state.current,
        error_state=error_state,
        recipe=recipe,
        run=loaded.system.run_if_plain,
        address=loaded.address,
        loaded=loaded,
        Unfit=Unfit,
    )
    return bind
