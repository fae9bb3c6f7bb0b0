"""The bar for `progress=True`."""

from __future__ import annotations

import time
from typing import Any

from loopwise.backends.progress import listener

DELAY = 0.5
"""Seconds before a bar is shown."""
_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} so far, {remaining} left"


def report(done: int, total: int) -> None:
    """Tell whoever listens to this thread's call, as a back end would."""
    if listen := listener.get():
        listen(done, total)


class Bar:
    """A tqdm bar that appears only if a job is long. A job of another size starts it again."""

    def __init__(self) -> None:
        self._due = time.monotonic() + DELAY
        self._shown: Any = None

    def __enter__(self) -> Bar:
        return self

    def report(self, done: int, total: int) -> None:
        if total <= 1 or time.monotonic() < self._due:
            return
        if self._shown is None:
            from tqdm.auto import tqdm

            self._shown = tqdm(desc="loopwise", total=total, initial=done, bar_format=_FORMAT)
        elif total != self._shown.total or done < self._shown.n:
            self._shown.reset(total)
        self._shown.update(done - self._shown.n)

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        if self._shown is not None:
            if error is None:
                self._shown.update(self._shown.total - self._shown.n)
            self._shown.close()
