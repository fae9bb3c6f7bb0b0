"""The keyword options that every transformation takes."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, overload

from loopwise import distributed, frontend
from loopwise.driver.options import NAMES, Distributor, Options

P = ParamSpec("P")
Function = Callable[..., Any]

DEFAULTS = Options(distributor=Distributor(distributed.build, distributed.map_lazily))


def known(setting: Any) -> Any:
    """Inside a compiled function, a setting must be known when compiling."""
    return frontend.specialize(setting) if frontend.tracing() else setting


def parse(given: dict[str, Any], *, has_examples: bool = False) -> Options:
    if not given:
        return DEFAULTS
    for name in given.keys() - NAMES:
        raise TypeError(f"there is no option {name!r}; the options are {', '.join(NAMES)}")
    options = Options(**known(given), distributor=DEFAULTS.distributor)
    if options.masked and not has_examples:
        raise ValueError('errors="mask" is an option of pfor and vmap, which have examples')
    return options


class Transformation(Protocol[P]):
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Function: ...
    @overload
    def __call__(self, **settings: Any) -> Callable[[Function], Function]: ...


def transformation(make: Callable[P, Function]) -> Transformation[P]:
    """Let `make` be called with keywords and no function, to give a decorator."""

    @functools.wraps(make)
    def apply(*args: Any, **kwargs: Any) -> Function:
        if args or "fn" in kwargs:
            return make(*args, **kwargs)
        return functools.partial(apply, **kwargs)

    return apply
