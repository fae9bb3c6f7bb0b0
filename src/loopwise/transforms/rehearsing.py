"""Keeping examples from leaving while they have something on a tape.

Lanes and batches share their tapes, so the examples that pop must be those that pushed. One that
fails in between, and only skips the rest, would leave the others with the wrong entries. So such
code is *rehearsed*: it runs once for its checks, on tapes that nobody reads, and then without them.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

from loopwise import ops
from loopwise.ir import Op, Value
from loopwise.ops import derivatives
from loopwise.transforms.repeating import Repeater
from loopwise.transforms.rewrite import Rewriter


class Rehearser(Rewriter):
    descends = True

    def __init__(self, may_exit: Callable[[Op], bool], copies: Mapping[Value, Value] = {}) -> None:
        super().__init__(copies)
        self.may_exit = may_exit

    def copy(self, code: Iterable[Op]) -> None:
        code = list(code)
        if not (span := self.exposed(code)):
            return super().copy(code)
        before, part, after = code[: span.start], code[span.start : span.stop], code[span.stop :]
        self.copy(before)
        tapes = [op for op in before if op.primitive is derivatives.tape]
        type(self)(self.may_exit, self.copies).copy([*tapes, *part])
        performer = _Performer(self.may_exit, self.copies)
        performer.copy(part)
        self.copies |= performer.copies
        return super().copy(after)

    def exposed(self, code: Sequence[Op]) -> range:
        """From where all tapes are empty, through the last op that may exit while one is not."""
        uses: dict[Value, list[int]] = {
            op.results[0]: [] for op in code if op.primitive is derivatives.tape
        }
        for k, op in enumerate(code if uses else ()):
            for tape in uses.keys() & op.free_values():
                uses[tape].append(k)
        filled = {k for found in uses.values() if found for k in range(found[0], found[-1])}
        start = stop = max((k + 1 for k in filled if self.may_exit(code[k])), default=0)
        while start - 1 in filled:
            start -= 1
        return range(start, stop)


class _QuietRehearser(Rehearser, Repeater):
    """For code that Python has heard from."""


class _Performer(Repeater):
    """Copies code whose checks have passed. Those under a mask of their own may not have."""

    def __init__(self, may_exit: Callable[[Op], bool], copies: Mapping[Value, Value]) -> None:
        super().__init__(copies)
        self.may_exit = may_exit

    def op(self, op: Op) -> Sequence[Value]:
        if op.attrs.get("masked"):
            return _QuietRehearser(self.may_exit, self.copies).op(op)
        return [] if op.primitive is ops.check else super().op(op)
