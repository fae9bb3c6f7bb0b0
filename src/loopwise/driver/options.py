"""How a call is to be compiled and run."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Number
from typing import (
    Any,
    Literal,
    NamedTuple,
    Protocol,
    Self,
    SupportsIndex,
    TypedDict,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np

from loopwise.driver.threads import default_count
from loopwise.frontend.staging.mapping import Handling
from loopwise.ir import Function

Backend = Literal["native", "numpy", "cuda"]
Strategy = Literal["auto", "lanes", "threads", "batch"]
Errors = Literal["raise", "mask", "collect"]
Randomness = Literal["error", "different"]


class Executor(Protocol):
    """A `concurrent.futures.Executor` or a `dask.distributed.Client`."""

    def submit(self, fn: Any, /, *args: Any, **kwargs: Any) -> Any: ...


class CallOptions(TypedDict, total=False):
    """The keywords that every transformation takes."""

    backend: Backend
    strategy: Strategy
    threads: SupportsIndex | None
    fastmath: bool
    progress: bool
    executor: Executor | None


class ExampleOptions(CallOptions, total=False):
    """The keywords of the transformations that have examples."""

    errors: Errors
    fill: complex | np.number[Any] | np.bool_ | None
    randomness: Randomness


TYPES = get_type_hints(ExampleOptions)
NAMES = tuple(TYPES)
"""Those that users may give."""
_CHOICES = {name: get_args(x) for name, x in TYPES.items() if get_origin(x) is Literal}
_SWITCHES = [name for name, x in TYPES.items() if x is bool]


class Distributor(NamedTuple):
    """What takes work out of this process."""

    build: Callable[[Function, Collection[int], Options], Callable[..., list[Any]]]
    """Gives a runner that shares out each `pfor` on the executor in a call's own options."""
    map_lazily: Callable[[Any, Any, Any, Options], Any]
    """From a `vmap`, its axes and a call with Dask arrays, the results."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """`ExampleOptions`, checked and with their defaults.

    Type checkers take keywords only from a `TypedDict`, which can hold no defaults or methods.
    """

    backend: Backend = "native"
    strategy: Strategy = "auto"
    threads: int | None = None
    fastmath: bool = False
    errors: Errors = "raise"
    fill: Any = None
    randomness: Randomness = "error"
    progress: bool = False
    executor: Any = None
    distributor: Distributor | None = None
    """The public functions all give one."""
    code_key: Hashable = field(init=False)
    """The same for options under which one translation gives the same code."""
    destinations: Sequence[Any] = field(default=(), init=False, compare=False)
    """See `building_in`."""

    def __post_init__(self) -> None:
        for name, allowed in _CHOICES.items():
            if (given := getattr(self, name)) not in allowed:
                raise ValueError(f"{name} must be {' or '.join(map(repr, allowed))}, not {given!r}")
        for name in _SWITCHES:
            if not isinstance(given := getattr(self, name), bool):
                raise TypeError(f"{name} must be True or False, not {given!r}")
        if self.fill is not None and not isinstance(self.fill, Number | np.bool_):
            raise TypeError(f"fill must be a number, not {type(self.fill).__name__}")
        if self.fill is not None and not self.masked:
            raise ValueError('fill is for failed examples, so it needs errors="mask" or "collect"')
        if self.threads is not None:
            if isinstance(self.threads, bool) or not hasattr(self.threads, "__index__"):
                raise TypeError(f"threads must be an integer, not {type(self.threads).__name__}")
            if self.threads < 1:
                raise ValueError(f"threads must be at least 1, not {self.threads}")
        if self.backend == "cuda" and self.executor is not None:
            raise ValueError('backend="cuda" uses the GPU of this process, and takes no executor')
        vars(self)["code_key"] = self.backend, self.strategy, self.fastmath, self.executor is None

    def __getstate__(self) -> dict[str, Any]:
        """An executor stays behind. Results do not depend on it, and its workers run the copies."""
        return vars(replace(self, executor=None))

    def __deepcopy__(self, memo: Any) -> Self:
        """A copy in the same process keeps the executor."""
        return self

    def building_in(self, destinations: Sequence[Any]) -> Self:
        """For one run, given a writable array for each result, which no argument overlaps.

        Machine code in this process builds a result there if the types match, and returns that
        very array. Any other result is made as usual.
        """
        if not destinations or self.executor is not None:
            return self
        made = object.__new__(type(self))
        vars(made).update(vars(self), destinations=destinations)
        return made

    @property
    def masked(self) -> bool:
        return self.handling.masked

    @property
    def allows_shortcuts(self) -> bool:
        return self.backend == "native" and self.executor is None and not self.progress

    @property
    def handling(self) -> Handling:
        return Handling(self.errors, self.fill, self.randomness)

    def thread_count(self) -> int:
        return int(self.threads or default_count())
