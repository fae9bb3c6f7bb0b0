"""Generators that compiled code has made, and that the examples of a `pfor` inside it share.

Under `randomness="different"`, each has another stream while an example is traced, keyed by the
example's index and the state of its usual one. If the example draws, the usual one then moves on.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from loopwise.errors import UnsupportedError
from loopwise.frontend.objects import generators, protocol
from loopwise.frontend.objects.numbers import Scalar
from loopwise.frontend.trace import containers, loops, state
from loopwise.frontend.trace.state import Path
from loopwise.ir import Value
from loopwise.library.random.bits import Stream


class Draws:
    """What the examples of one `pfor` do with generators of either origin."""

    def __init__(self, randomness: str) -> None:
        self.outside = generators.Batch(randomness == "different")
        self.holders = _holders() if self.outside.is_different else []
        self.drawn: list[Stream] = []

    @contextlib.contextmanager
    def example(self, index: Value) -> Iterator[None]:
        usual = [x._stream for x in self.holders]
        own = {stream: _keyed(stream, index) for stream in dict.fromkeys(usual)}
        starts = {stream: x.position.value for stream, x in own.items()}
        for x in self.holders:
            x._stream = own[x._stream]
        try:
            with self.outside.example(index):
                yield
        finally:
            for x, stream in zip(self.holders, usual, strict=True):
                x._stream = stream
        self.drawn = [x for x in own if own[x].position.value is not starts[x]]
        _require_unshared(state.current().path)

    def finish(self) -> None:
        """After the `pfor`, and before what its examples have left is taken up."""
        self.outside.finish()
        for stream in self.drawn:
            protocol.call(protocol.attribute(stream, "next64"))


def _holders() -> list[Any]:
    """Those that the running functions can reach, unless a join has left one under two names."""
    found = {id(x): x for x in loops.in_variables() if _is_plain_stream(x)}
    return [*found.values()]


def _is_plain_stream(holder: Any) -> bool:
    if not (slot := containers.container(holder)):
        return False
    stream = getattr(holder, "__dict__", {}).get("_stream")
    slots = slot, containers.container(stream)
    return isinstance(stream, Stream) and all(x and not (x.poison or x.live_links()) for x in slots)


def _keyed(stream: Stream, index: Value) -> Any:
    key, position = protocol.call(protocol.attribute(stream, "fingerprint"))
    key = protocol.call(generators.from_library("shared.branch"), key, position, Scalar(index))
    start = protocol.call(generators.from_library("shared.Position"))
    return protocol.call(generators.from_library("shared.Keyed"), key, start)


def _require_unshared(example: Path) -> None:
    for slot in example.before:
        if isinstance(slot.subject, Stream):
            raise UnsupportedError(
                "One random generator is shared by all examples, so what each example draws would "
                "depend on those before it.",
                'Keep it in a variable and pass randomness="different", or make one inside the '
                "function: rng = np.random.default_rng([seed, i])",
                example.sites.get(slot),
            )
