"""The bar for `progress=True`."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from loopwise.backends.progress import listening

DELAY = 0.5
"""Seconds before a bar is shown."""
_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} so far, {remaining} left"


@contextlib.contextmanager
def shown() -> Iterator[None]:
    """A tqdm bar that appears only if a job is long. A job of another size starts it again."""
    due = time.monotonic() + DELAY
    bar: Any = None

    def report(done: int, total: int) -> None:
        nonlocal bar
        if total <= 1 or time.monotonic() < due:
            return
        if bar is None:
            from tqdm.auto import tqdm

            bar = tqdm(desc="loopwise", total=total, initial=done, bar_format=_FORMAT)
            stack.callback(bar.close)
        elif total != bar.total or done < bar.n:
            bar.reset(total)
        bar.update(done - bar.n)

    with contextlib.ExitStack() as stack, listening(report):
        yield
        if bar is not None:
            bar.update(bar.total - bar.n)
