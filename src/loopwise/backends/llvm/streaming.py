"""Writing results past the cache.

An ordinary store first fetches its line from memory. That is wasted on a result which is too large
for the cache and which the program never reads. Whether a call's results are so large shows only
at run time, so each store tests for it, together with its alignment. Such stores need a fence
before another thread reads them, which the runtime's atomic operations after each chunk provide.
"""

from collections.abc import Collection
from typing import NamedTuple

from loopwise.backends.llvm.text import I64, Operand, Writer
from loopwise.ir import Region, Value
from loopwise.ir.dataflow import Dataflow
from loopwise.ops import memory

LINE = 64
"""In bytes. Only whole lines gain."""


def unread_results(body: Region) -> set[Value]:
    """The buffers, and their parts, that go to Python and that only stores use."""
    parts = Dataflow(
        body, lambda op: [(op.operands[:1], op.results)] * (op.primitive is memory.within)
    )
    writing = memory.store, memory.within
    used = {x for op in body.walk() if op.primitive not in writing for x in op.operands}
    results = (op.results for op in body.ops if "output" in op.attrs and "zeros" not in op.attrs)
    return {x for found in map(parts.reached, results) if used.isdisjoint(found) for x in found}


class Streaming(NamedTuple):
    buffers: Collection[Value]
    obstacles: Operand
    """The bits of an address that must be zero. They are all set in a call with small results."""

    def store(self, w: Writer, vector: Operand, address: Operand) -> Operand:
        bits = w.binary("and", w.convert("ptrtoint", address, I64), self.obstacles)
        return w.either(
            w.binary("icmp eq", bits, 0),
            lambda: w.store(vector, address, LINE, is_streamed=True),
            lambda: w.store(vector, address, 1),
        )
