"""What a file may hold that has no meaning here, but must survive being saved again."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Foreign:
    """An attribute, such as the dtype `bfloat16`. A node that has one cannot run."""

    description: str
    encoded: bytes
    """The attribute as the file had it."""

    def __str__(self) -> str:
        return self.description
