"""What `progress=True` shows: a clock while a call compiles, and then a bar while it runs."""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Any

from loopwise.backends.progress import listening

DELAY = 0.5
"""Seconds before anything is shown."""
TICK = 0.25
"""Seconds between redrawings of the clock."""
_COMPILING = "loopwise: compiling, {elapsed} so far"
_RUNNING = (
    "loopwise: {percentage:3.0f}%|{bar}| {n:,}/{total:,}, {rate_noinv_fmt}, "
    "{elapsed} so far, {remaining} left"
)


def _line(**settings: Any) -> Any:
    from tqdm.auto import tqdm

    return tqdm(**settings)


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """The compiler makes no reports, so a thread draws the clock. It is erased at the end."""
    start, ended = time.monotonic(), threading.Event()

    def draw() -> None:
        if ended.wait(DELAY):
            return
        with _line(bar_format=_COMPILING, leave=False) as clock:
            clock.start_t -= time.monotonic() - start
            while not ended.wait(TICK):
                clock.refresh()

    (thread := threading.Thread(target=draw, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


@contextlib.contextmanager
def running() -> Iterator[None]:
    """A tqdm bar that appears only if a job is long. A job of another size starts it again."""
    due = time.monotonic() + DELAY
    bar: Any = None

    def report(done: int, total: int) -> None:
        nonlocal bar
        if total <= 1 or time.monotonic() < due:
            return
        if bar is None:
            bar = _line(total=total, initial=done, unit="", unit_scale=True, bar_format=_RUNNING)
            stack.callback(bar.close)
        elif total != bar.total or done < bar.n:
            bar.initial = 0
            bar.reset(total)
        bar.update(done - bar.n)

    with contextlib.ExitStack() as stack, listening(report):
        yield
        if bar is not None:
            bar.update(bar.total - bar.n)
