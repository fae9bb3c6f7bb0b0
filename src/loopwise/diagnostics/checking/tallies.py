"""The captured arrays that a checked call writes to: they are compared, and left as they were."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from loopwise.diagnostics.checking import values
from loopwise.diagnostics.checking.report import Difference
from loopwise.diagnostics.subject import prepared
from loopwise.driver import dispatch
from loopwise.driver.compiled import Call, Compiled


class Captured(NamedTuple):
    arrays: Sequence[Any]
    before: Sequence[Any]

    def restore(self) -> None:
        for x, contents in zip(self.arrays, self.before, strict=True):
            x[...] = contents

    def after(self, run: Callable[[], Any]) -> tuple[Any, list[Any]]:
        self.restore()
        return run(), [x.copy() for x in self.arrays]


@contextlib.contextmanager
def spared(compiled: Compiled, call: Call) -> Iterator[Captured]:
    given = prepared(compiled, call)
    translation, arguments = dispatch.translated(compiled._key, compiled._traced, *given)
    arrays = [arguments[k] for k in translation.tallied]
    captured = Captured(arrays, [x.copy() for x in arrays])
    try:
        yield captured
    finally:
        captured.restore()


def compare(
    captured: Captured, call: Call, compiled: Callable[[], Any], plain: Callable[[], Any]
) -> None:
    if not captured.arrays:
        return
    (_, found), (result, expected) = captured.after(compiled), captured.after(plain)
    try:
        if not isinstance(result, Exception):  # A compiled call that fails writes nothing.
            values.compare(call, found, expected, list)
    except Difference as difference:
        raise difference.at(None, call) from None
