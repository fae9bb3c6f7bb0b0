"""Arrays whose elements are elsewhere, such as the outputs of a graph's nodes.

A function that reads one is translated as usual, with the array as a parameter. It is then not run,
but handed to the array.
"""

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple

from loopwise.ir import DType, Function


class Symbolic(abc.ABC):
    __slots__ = ()

    @property
    @abc.abstractmethod
    def dtype(self) -> DType: ...

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int | None, ...] | None:
        """None stands for an unknown length, or for the whole if the rank is unknown."""

    @abc.abstractmethod
    def apply(self, function: Function, arguments: Sequence[Any]) -> list[Any]:
        """The results of `function`, whose arguments are numbers, arrays, symbols and `Length`s."""


class Length(NamedTuple):
    """The argument for a parameter that holds an unknown length."""

    array: Symbolic
    axis: int
