"""The places in compiled code that Python hears from, by number, and the words that they send."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopwise.backends.llvm.text import I64, Operand
from loopwise.errors import Location, describe_interruption
from loopwise.ir import INDEX, DType, Message, Op, Value

_CODES = {"b1": "?7x", "f4": "f4x", "f8": "d", "u8": "Q"}
"""How `struct` packs a scalar into a word. Any other integer fits an int64."""


@dataclass
class Site:
    location: Location | None
    of_examples: bool = False
    """For a poll: whether its kernel's indices are the user's examples."""
    dtypes: Sequence[DType] = ()
    message: Message | None = None

    @staticmethod
    def of(op: Op) -> Site:
        """For a failure or a message."""
        dtypes = [INDEX if value.shape else value.dtype for value in op.operands]
        return Site(op.location, False, dtypes, op.attrs["message"])

    def decode(self, words: bytes) -> list[Any]:
        return [np.frombuffer(words, dtype, 1, 8 * k)[0] for k, dtype in enumerate(self.dtypes)]

    def failure(self, words: bytes) -> BaseException:
        assert self.message
        error: BaseException = self.message.deliver(self.decode(words))
        return error

    def explain(self, interruption: KeyboardInterrupt, index: int) -> None:
        """Say that the iteration `index` was at this poll."""
        describe_interruption(interruption, self.location, index if self.of_examples else None)


class Sites(list[Site]):
    def add(self, site: Site) -> Operand:
        self.append(site)
        return I64.constant(len(self) - 1)

    @property
    def most_words(self) -> int:
        return max((len(site.dtypes) for site in self), default=0)


def word_layout(values: Sequence[Value]) -> struct.Struct:
    """Packs a word for each of these scalars, or for a buffer its address."""
    codes = ("Q" if value.shape else _CODES.get(value.dtype.str[1:], "q") for value in values)
    return struct.Struct("=" + "".join(codes))
