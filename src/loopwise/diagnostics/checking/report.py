"""What `check` returns, and what it raises."""

import textwrap
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from loopwise.driver.compiled import Call


@dataclass(repr=False)
class Report:
    function: str
    total: int = 1
    """The examples in the call."""
    examples: int = 0
    """Those that were compared."""
    failures: int = 0
    """Those that raise, both compiled and in plain Python."""
    derivatives: int = 0
    """The directional derivatives that agree with finite differences."""
    undecided: int = 0
    """Those that finite differences cannot judge."""
    underived: str = ""
    """Why the function has no derivative, if it has none."""

    def __repr__(self) -> str:
        details = {
            "Examples that raise in both: {}.": self.failures,
            "Derivatives that agree with finite differences: {}.": self.derivatives,
            "Derivatives that finite differences cannot judge: {}.": self.undecided,
            "Derivatives were not compared: {}": self.underived,
        }
        return "\n".join([self._summary(), *(line.format(x) for line, x in details.items() if x)])

    def _summary(self) -> str:
        compared = f"on {self.examples} of {self.total} examples"
        if not self.examples:
            return f"{self.function} was compared with Python {compared}."
        if self.undecided or self.underived:
            return f"{self.function} has Python's values {compared}, but some slopes are unjudged."
        return f"{self.function} agrees with Python {compared}."


class Difference(AssertionError):
    """`what` is `compiled` in compiled code and `expected` in Python. Either may be an error."""

    def __init__(self, what: str, compiled: Any, expected: Any) -> None:
        super().__init__(what, compiled, expected)
        self.what, self.compiled, self.expected = what, compiled, expected
        self.example: int | None = None
        self.inputs: tuple[Any, ...] = ()
        self.keywords: dict[str, Any] = {}

    def at(self, example: int | None, call: Call) -> Self:
        self.example, (self.inputs, self.keywords) = example, call
        return self

    def __str__(self) -> str:
        subject = "The call" if self.example is None else f"Example {self.example}"
        with np.printoptions(floatmode="unique", threshold=24):
            keywords = (f"{name}={x!r}" for name, x in self.keywords.items())
            rows = {
                "inputs:": ", ".join([*map(repr, self.inputs), *keywords]),
                "compiled:": repr(self.compiled),
                "Python:": repr(self.expected),
            }
        lines = (f"  {k:10}{textwrap.indent(x, ' ' * 12).lstrip()}" for k, x in rows.items())
        return "\n".join([f"{subject} differs from plain Python in {self.what}.", *lines])
