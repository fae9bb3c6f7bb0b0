"""Matching the arguments of a call to parameters."""

import ast
import copy
from collections.abc import Callable, Sequence
from typing import TypeAlias

from loopwise.errors import UnsupportedError
from loopwise.frontend.interpreter.syntax import Syntax
from loopwise.frontend.objects.protocol import Args, Keywords
from loopwise.frontend.trace import containers, failures

Defaults: TypeAlias = Callable[[], tuple[Sequence[object] | None, Keywords | None]]
"""Gives a function's positional and keyword defaults. They are guarded only if they are needed."""


def bind(
    syntax: Syntax, defaults: Defaults, name: str | None, args: Args, kwargs: Keywords
) -> dict[str, object]:
    """`name` is the function's, or None if it is the library's replacement for another."""
    spec, named, left = syntax.arguments, syntax.positional, dict(kwargs)
    keyword_only = [part.arg for part in spec.kwonlyargs]
    bound = dict(zip(named, args, strict=False))
    by_keyword = [x for x in (*named[len(spec.posonlyargs) :], *keyword_only) if x in left]
    twice = any(x in bound for x in by_keyword)
    bound.update((x, left.pop(x)) for x in by_keyword)
    missing = [x for x in (*named, *keyword_only) if x not in bound]
    positional, keywords = defaults() if missing else ((), {})
    given = dict(zip(reversed(named), reversed(positional or ()), strict=False), **keywords or {})
    surplus = (len(args) > len(named) and not spec.vararg) or (left and not spec.kwarg)
    if twice or surplus or not given.keys() >= set(missing):
        _misfit(syntax, defaults, name, args, kwargs)
    if spec.vararg:
        bound[spec.vararg.arg] = tuple(args[len(named) :])
    if spec.kwarg:
        bound[spec.kwarg.arg] = containers.track(left)
    return bound | {x: given[x] for x in missing}


def _misfit(
    syntax: Syntax, defaults: Defaults, name: str | None, args: Args, kwargs: Keywords
) -> None:
    """Fail as Python does, by calling an empty function with the same name and parameters."""
    spec, (positional, keywords) = copy.copy(syntax.arguments), defaults()
    spec.defaults, spec.kw_defaults = [], [None] * len(spec.kwonlyargs)
    tree = ast.fix_missing_locations(ast.Expression(ast.Lambda(spec, ast.Constant(None))))
    stub = eval(compile(tree, "<signature>", "eval"))
    stub.__qualname__ = name or "its compiled form"
    stub.__defaults__, stub.__kwdefaults__ = tuple(positional or ()), dict(keywords or {})
    try:
        stub(*args, **kwargs)
    except TypeError as error:
        if name:
            failures.fail(error)
        raise UnsupportedError(
            f"This call cannot be compiled: {error}.".replace("()", ""),
            "Leave out any option that it lacks, or have Python make the call for each example, "
            "with lw.callback(fn, like).",
        ) from None
