"""Quick code that may give up, and slower code that is compiled only if it does."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

T = TypeVar("T")
Run: TypeAlias = Callable[[Sequence[Any], T], list[Any]]


class Attempt(Generic[T]):
    def __init__(
        self, first: Run[T], giving_up: type[Exception], build: Callable[[], Run[T]]
    ) -> None:
        self.first, self.giving_up, self.second = first, giving_up, functools.cache(build)

    def __call__(self, arguments: Sequence[Any], options: T) -> list[Any]:
        with contextlib.suppress(self.giving_up):
            return self.first(arguments, options)
        return self.second()(arguments, options)
