"""What the front end refuses to exceed. `docs/python.md` lists these for users."""

from loopwise.errors import UnsupportedError

UNROLLED_TRIPS = 1024
"""The trips of a loop that must be unrolled, such as one that makes functions."""
CALL_DEPTH = 64
"""Of calls that are interpreted in place."""
PYTHON_FRAMES = 20_000
"""What is added to Python's recursion limit, for the interpreter to follow a program that far."""
LOOP_DEPTH = 10
BRANCH_DEPTH = 200
STATEMENTS = 60_000
"""Interpreted for one compilation, counting each unrolled trip, and each function once."""
OPS = 60_000
ARRAY_BYTES = 2**30
"""One array made inside one example."""
ITEMS, ITEMS_IN_AN_EXAMPLE = 2**30, 2**24
"""In one container that grows. Examples run side by side, so each can have only a share."""
REPORTED_ELEMENTS = 1024
"""The elements of an array that is printed or put in an exception."""
CHARACTERS = 256
"""Of a string that an example makes, if it is stacked, printed or put in an exception."""
CAPTURED_VALUES = 10_000
"""Separate values read from arguments, globals and closures. An array counts as one."""


class Obstacle(UnsupportedError):
    """A refusal of something that cannot be compiled however the code around it is."""


class LimitError(UnsupportedError):
    """A refusal that unrolling the loops around it would not avoid."""


class TooLarge(LimitError):
    """A refusal that comes so late that no other way is tried at all."""

    def __init__(self) -> None:
        super().__init__(
            f"The function is too large: past {STATEMENTS} statements or {OPS} operations, with "
            "its loops unrolled where they must be.",
            "Keep long series of values in arrays, not lists, so that loops can stay loops.",
        )


def too_many_items() -> LimitError:
    return LimitError(
        f"More than {UNROLLED_TRIPS} items would each have to be compiled separately.",
        "Keep them in a NumPy array, and loop over that.",
    )
