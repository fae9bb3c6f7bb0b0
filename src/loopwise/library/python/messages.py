"""The wording of Python's exceptions. What varies by version is asked of the running one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from loopwise.errors import InternalError

DOMAIN_ERROR = "math domain error"
RANGE_ERROR = "math range error"


def type_name(x: object) -> str:
    """As Python's messages spell it."""
    name = type(x).__name__
    return f"numpy.{name}" if isinstance(x, np.ndarray | np.generic) else name


def error_of(function: Callable[..., Any], *args: Any) -> tuple[type[Exception], str]:
    """The class and the text of the exception from `function(*args)`. For use at import time."""
    try:
        function(*args)
    except Exception as error:
        return type(error), str(error)
    raise InternalError(f"{function.__name__}{args} did not raise")


def message_of(function: Callable[..., Any], *args: Any) -> str:
    return error_of(function, *args)[1]


def domain_error(function: Callable[[float], float], outside: float) -> tuple[str, bool]:
    """What one of `math` says of such an argument, and whether that follows, as since 3.14."""
    message, quoted, _ = message_of(function, outside).partition(repr(outside))
    return message, bool(quoted)


def missing_item(search: Callable[[Any], Any]) -> str:
    """What a search of an empty container says, as a template in which to `format` the item."""
    return message_of(search, ...).replace(repr(...), "{!r}")
