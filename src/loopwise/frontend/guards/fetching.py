"""The fetcher: generated Python that tests a translation's guards and gives its arguments."""

import enum
import re
import textwrap
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

Fetcher: TypeAlias = Callable[[object, tuple[object, ...], dict[str, object]], list[Any] | None]

MISFIT = AttributeError, LookupError, TypeError, ValueError
"""A guard that fails raises one of these, as does reading what is no longer there."""


class Role(enum.Enum):
    """Of a line."""

    EACH_CALL = enum.auto()
    LASTING = enum.auto()
    """For one function that is called without keywords, it comes out the same every time."""
    LAYOUT = enum.auto()
    """It only tests the dtype, the rank or the layout of an array that is then an argument."""


@dataclass(frozen=True)
class Fetching:
    lines: dict[str, Role]
    """They use `function`, `args`, `kwargs` and the constants, and raise if a guard fails."""
    arguments: Sequence[str]
    constants: dict[str, object]

    def having(self, *roles: Role) -> list[str]:
        return [line for line, role in self.lines.items() if role in roles]

    def fetcher(self) -> Fetcher:
        tried = indented(*self.lines, f"return [{', '.join(self.arguments)}]")
        body = indented("try:", tried, "except MISFIT: return None")
        fetch: Fetcher = self.define(f"def made(function, args, kwargs):\n{body}")
        return fetch

    def define(self, source: str, **names: object) -> Any:
        """The function `made` of a source that may use the constants."""
        scope = self.constants | names | {"MISFIT": MISFIT}
        exec(source, scope)
        return scope["made"]

    def adopted(self, *call: Any) -> "Fetching | None":
        """If it is from another process: the same for this one's code, if the guards hold."""
        twins = {k: _Twin(x) for k, x in self.constants.items() if isinstance(x, types.CodeType)}

        def by_value(match: re.Match[str]) -> str:
            return f" == {match[1]})" if match[1] in twins else match[0]

        lines = {re.sub(r" is (k\d+)\)", by_value, line): x for line, x in self.lines.items()}
        if Fetching(lines, self.arguments, self.constants | twins).fetcher()(*call) is None:
            return None
        return replace(self, constants=self.constants | {k: x.code for k, x in twins.items()})


class _Twin:
    """Takes the place of a code object, and then becomes the equal one that it is compared with."""

    def __init__(self, code: types.CodeType) -> None:
        self.code = code

    def __eq__(self, other: object) -> bool:
        if is_equal := isinstance(other, types.CodeType) and other == self.code:
            self.code = other
        return is_equal


def indented(*statements: str, depth: int = 1) -> str:
    return textwrap.indent("\n".join(statements), "    " * depth)
