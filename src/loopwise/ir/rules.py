"""Tables that say, for each primitive, what one part of the compiler does with it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

from loopwise.errors import UnsupportedError, calling_line
from loopwise.ir.core import Op, Primitive

Rule = TypeVar("Rule")
Key: TypeAlias = Primitive | type[Primitive]
"""A class stands for a family that is declared to act alike, such as the elementwise primitives."""


class Rules(Generic[Rule]):
    """There is no default: a primitive has a rule, or is refused by name.

    A test requires that every table lists every primitive, if only among those it `excludes`.
    """

    tables: ClassVar[list[Rules[Any]]] = []

    def __init__(
        self,
        purpose: str,
        rules: Mapping[Key, Rule] = {},
        *,
        excludes: tuple[Key, ...] = (),
        within: type[Primitive] = Primitive,
        beyond: Rules[Any] | None = None,
    ) -> None:
        """`excludes` are those that an earlier pass removes, or a later one makes.

        A table that serves one rule of another is only for the family `within`. One that goes
        `beyond` another starts with all of that one's rules.
        """
        self.within = within
        self.purpose = purpose
        self.rules: dict[Key, Rule | None] = {
            **(beyond.rules if beyond else {}),
            **dict.fromkeys(excludes),
            **rules,
        }
        self.tables.append(self)

    def of(self, *keys: Key) -> Callable[[Rule], Rule]:
        def add(rule: Rule) -> Rule:
            self.rules.update(dict.fromkeys(keys, rule))
            return rule

        return add

    def key(self, primitive: Primitive) -> Key | None:
        """Under which the table lists a primitive: itself, or else its nearest family."""
        if primitive in self.rules:
            return primitive
        return next((family for family in type(primitive).__mro__ if family in self.rules), None)

    def __getitem__(self, op: Op) -> Rule:
        if not (key := self.key(op.primitive)) or (rule := self.rules[key]) is None:
            raise UnsupportedError(
                f"The primitive `{op.primitive}` has no rule for {self.purpose}.",
                "Use it elsewhere, or give it one as docs/extending.md shows.",
                op.location or calling_line(),
            )
        return rule
