"""The wording of Python's exceptions. What varies by version is asked of the running one."""

from collections.abc import Callable
from typing import Any

from loopwise.errors import InternalError

DOMAIN_ERROR = "math domain error"
RANGE_ERROR = "math range error"


def message_of(function: Callable[..., Any], *args: Any) -> str:
    """What the exception from `function(*args)` says. For use at import time."""
    try:
        function(*args)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        return str(error)
    raise InternalError(f"{function.__name__}{args} did not raise")


def missing_item(search: Callable[[Any], Any]) -> str:
    """What a search of an empty container says, as a template in which to `format` the item."""
    return message_of(search, ...).replace(repr(...), "{!r}")
