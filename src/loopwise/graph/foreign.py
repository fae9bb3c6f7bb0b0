"""What a file may hold that has no meaning here, but must survive being saved again."""

from dataclasses import dataclass, field

FUNCTIONS = "_functions"
"""The attribute in which a node that cannot run keeps the `Functions` that it refers to."""


@dataclass(frozen=True)
class Foreign:
    """An attribute, such as the dtype `bfloat16`. A node that has one cannot run."""

    description: str
    encoded: bytes = field(repr=False)
    """The attribute as the file had it."""

    def __str__(self) -> str:
        return self.description


@dataclass(frozen=True)
class Functions:
    encoded: bytes = field(repr=False)
    """The file's function library."""
    unknown_ops: frozenset[str]
    """Those in the functions that the node calls, which kept it from being inlined."""
