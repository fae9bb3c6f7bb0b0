"""The call that `check` or `explain` is to look at."""

import types
from typing import Any

from loopwise.api.transformations import jit, vmap
from loopwise.driver.compiled import Call, Compiled
from loopwise.frontend.staging import parameters


def as_compiled(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Compiled, Call]:
    """A plain function is mapped over the arguments that have examples."""
    if isinstance(fn, types.MethodType) and isinstance(fn.__func__, Compiled):
        args, fn = (fn.__self__, *args), fn.__func__
    if not isinstance(fn, Compiled):
        axes = tuple(None if parameters.has_no_axis(x) else 0 for x in args)
        is_one_example = parameters.has_no_axis((args, kwargs))
        fn = jit(fn) if is_one_example else vmap(fn, axes if None in axes else 0)
    return fn, fn._arguments(args, kwargs, only_mapped=True)


def prepared(compiled: Compiled, call: Call) -> Call:
    """With all its arguments as the front end takes them."""
    return compiled._lend(*call) if compiled._inplace else compiled._arguments(*call)
