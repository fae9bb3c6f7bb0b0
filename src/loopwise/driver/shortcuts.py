"""The short way through a warm call: one generated function, from the arguments to the result.

It has the fetcher's guards, but for those that cannot change for its one compiled function, and
those on the layout of arrays, which the runtime tests as it reads them. It calls the machine code
directly. It gives None for a call that it does not fit, which then takes the general way.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from loopwise import frontend
from loopwise.driver import error_state
from loopwise.driver.options import Options
from loopwise.frontend import Fetching, Role, indented

if TYPE_CHECKING:
    from loopwise.backends.native import Loaded

Shortcut: TypeAlias = Callable[[tuple[Any, ...]], Any]
Binder: TypeAlias = Callable[[Any, Options], Shortcut]
"""From a function whose guards have just held, and its options."""


class Unfit(Exception):
    """Machine code has failed, and only the general way knows how."""


def binder(fetching: Fetching, recipe: frontend.Recipe, loaded: Loaded) -> Binder:
    call = ", ".join(["address", "count_threads", *fetching.arguments])
    result = "results[0]" if recipe in frontend.AS_GIVEN else "recipe(iter(results))"
    shortcut = indented(
        "if errors() is not error_state.permitted: return None",
        fetching.text(Role.EACH_CALL),
        f"try: results = run({call})",
        "except Unfit: return None",
        f"return None if results is None else {result}",
    )
    body = indented(
        "kwargs, count_threads = {}, options.thread_count",
        fetching.text(Role.LASTING),
        f"def shortcut(args):\n{shortcut}",
        "return shortcut",
    )
    bind: Binder = fetching.define(
        f"def made(function, options):\n{body}",
        errors=error_state.current,
        error_state=error_state,
        recipe=recipe,
        run=loaded.system.run_if_plain,
        address=loaded.address,
        loaded=loaded,
        Unfit=Unfit,
    )
    return bind


def none(args: tuple[Any, ...]) -> None:
    """The shortcut of a function that has not been called."""
