"""Hearing how far a running call has come."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import TypeAlias

Listener: TypeAlias = Callable[[int, int], None]
"""Takes how many parts of the present job have started, and their number."""

INTERVAL = 0.04
"""Seconds between reports, and between the times that native code looks for signals."""

listener = contextvars.ContextVar[Listener | None]("listener", default=None)


@contextlib.contextmanager
def listening(function: Listener) -> Iterator[None]:
    """Have this thread's calls report to `function`. If it raises, the call ends with that."""
    token = listener.set(function)
    try:
        yield
    finally:
        listener.reset(token)
