"""The keyword options that every transformation takes."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from loopwise import frontend
from loopwise.driver.threads import default_count

_CHOICES = {
    "backend": ("native", "numpy", "cuda"),
    "strategy": ("auto", "lanes", "batch"),
    "errors": ("raise", "mask"),
}


@dataclass(frozen=True, kw_only=True)
class Options:
    backend: str = "native"
    strategy: str = "auto"
    threads: int | None = None
    fastmath: bool = False
    errors: str = "raise"
    progress: bool = False
    executor: Any = None

    def __post_init__(self) -> None:
        for name, allowed in _CHOICES.items():
            if (given := getattr(self, name)) not in allowed:
                raise ValueError(f"{name} must be {' or '.join(map(repr, allowed))}, not {given!r}")
        for name in ("fastmath", "progress"):
            if not isinstance(given := getattr(self, name), bool):
                raise TypeError(f"{name} must be True or False, not {given!r}")
        if self.threads is not None:
            if isinstance(self.threads, bool) or not hasattr(self.threads, "__index__"):
                raise TypeError(f"threads must be an integer, not {type(self.threads).__name__}")
            if self.threads < 1:
                raise ValueError(f"threads must be at least 1, not {self.threads}")
        if self.backend == "cuda" and self.executor is not None:
            raise ValueError('backend="cuda" uses the GPU of this process, and takes no executor')

    @staticmethod
    def parse(given: dict[str, Any]) -> Options:
        if not given:
            return _DEFAULTS
        known = [field.name for field in dataclasses.fields(Options)]
        for name in given.keys() - known:
            raise TypeError(f"there is no option {name!r}; the options are {', '.join(known)}")
        return Options(**(frontend.static(given) if frontend.tracing() else given))

    @staticmethod
    def for_one_call(given: dict[str, Any]) -> Options:
        options = Options.parse(given)
        if options.masked:
            raise ValueError('errors="mask" is an option of pfor and vmap, which have examples')
        return options

    @property
    def masked(self) -> bool:
        return self.errors == "mask"

    @property
    def code_key(self) -> Hashable:
        """The same for options under which one translation gives the same code."""
        return self.backend, self.strategy, self.fastmath, self.executor is None

    def thread_count(self) -> int:
        return int(self.threads or default_count())


_DEFAULTS = Options()
