"""A function without its messages, for a first try at a call in which none may be reached.

A body that Python hears from has to run in order, on one lane and one thread. But a warning is
seldom reached. So each message becomes a failure, and the call runs again, as it was written, only
if that is the lowest failure. Until then nothing has been sent, so nothing is sent twice.
"""

from collections.abc import Iterable, Sequence

from loopwise import ir, ops
from loopwise.ir import Function, Message, Op, Value
from loopwise.transforms.masking import unmask
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import simplify


class Reached(Exception):
    """An example of a silenced function has come to a message."""


_REACHED = Message("reached", lambda values: Reached(), None)


def speaks(op: Op) -> bool:
    """Whether it is a message, or calls Python for the user. LAPACK's calls do not count."""
    return op.primitive is ops.notify or (op.primitive is ops.foreign and "again" in op.attrs)


def silenced(function: Function) -> Function | None:
    """None if no `pfor` would gain by it, or if a message is under no condition."""
    if not {ops.notify, ops.foreign} & function.primitives or _surely_speaks(function.body.ops):
        return None
    if not any(op.primitive is ops.pfor and _may_speak(op) for op in function.body.walk()):
        return None
    return simplify(_Silencer().function(unmask(function, _may_speak)))


def _may_speak(pfor: Op) -> bool:
    return any(map(speaks, pfor.regions[0].reach()))


def _surely_speaks(code: Iterable[Op]) -> bool:
    for op in code:
        regions = [op.callee.body] if op.callee else () if op.primitive is ops.cond else op.regions
        if speaks(op) or any(_surely_speaks(region.ops) for region in regions):
            return True
    return False


class _Silencer(Rewriter):
    descends = True

    def op(self, op: Op) -> Sequence[Value]:
        if not speaks(op):
            return super().op(op)
        ops.check(ir.constant(False), _REACHED)
        return [ops.undefined(self.type(x)) for x in op.results]
