"""The keyword options that every transformation takes."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, get_args, overload

from loopwise import distributed, frontend
from loopwise.driver.options import NAMES, TYPES, Distributor, Options
from loopwise.frontend.staging import parameters

P = ParamSpec("P")
T = TypeVar("T")
Function = Callable[..., Any]

DEFAULTS = Options(distributor=Distributor(distributed.build, distributed.map_lazily))


def known(setting: Any) -> Any:
    """Inside a compiled function, a setting must be known when compiling."""
    return frontend.specialize(setting) if frontend.tracing() else setting


def parse(given: Mapping[str, Any], *, has_examples: bool = False) -> Options:
    if not given:
        return DEFAULTS
    if "inplace" in given:
        raise TypeError("inplace is an option of jit and vmap only")
    for name in given.keys() - NAMES:
        raise TypeError(f"there is no option {name!r}; the options are {', '.join(NAMES)}")
    options = Options(**known(given), distributor=DEFAULTS.distributor)
    if options.masked and not has_examples:
        raise ValueError(
            f'errors="{options.errors}" is an option of pfor and vmap, which have examples'
        )
    if options.randomness != "error" and not has_examples:
        raise ValueError("randomness is an option of pfor and vmap, which have examples")
    return options


def parse_inplace(fn: Any, given: Any) -> tuple[str, ...]:
    given = known(given)
    if not isinstance(given, tuple | list) or not all(isinstance(name, str) for name in given):
        raise TypeError(
            f'inplace must be a tuple of parameter names, such as ("u",), not {given!r}'
        )
    if given and callable(fn):
        names = [*parameters.names_of(fn), *parameters.keyword_names_of(fn)]
        for name in (name for name in given if name not in names):
            raise ValueError(f"inplace names {name!r}, but the parameters are {names}")
    return tuple(given)


def spelled_out(function: Callable[P, T]) -> Callable[P, T]:
    """Show the keywords behind `**options: Unpack[...]` to `help` and to notebooks."""
    signature = inspect.signature(function)
    *named, rest = signature.parameters.values()
    (keywords,) = get_args(rest.annotation)
    options = (
        inspect.Parameter(x, rest.KEYWORD_ONLY, default=getattr(DEFAULTS, x), annotation=TYPES[x])
        for x in keywords.__annotations__
    )
    vars(function)["__signature__"] = signature.replace(parameters=[*named, *options])
    return function


class Transformation(Protocol[P]):
    @overload
    def __call__(self, fn: Function, *args: P.args, **kwargs: P.kwargs) -> Function: ...
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Callable[[Function], Function]: ...


def transformation(make: Callable[Concatenate[Function, P], Function]) -> Transformation[P]:
    """Let `make` be called with keywords and no function, to give a decorator."""

    @functools.wraps(spelled_out(make))
    def apply(*args: Any, **kwargs: Any) -> Function:
        if args or "fn" in kwargs:
            return make(*args, **kwargs)
        return functools.partial(apply, **kwargs)

    return apply
