"""For tests of calls that are functions of the IR."""

import collections
import functools

from loopwise.driver import caches, passes
from loopwise.transforms import inlining
from tests.ir.building import translate


def halvings(x):
    """Its loops make this worth sharing, and with it any helper that calls it."""
    count = 0
    while x > 1:
        x, count = x / 2, count + 1
    while x < -1:
        x, count = x / 2, count + 1
    return count


def keep_calls(monkeypatch):
    """Treat every function as too large to inline, so that small tests reach the later passes."""
    monkeypatch.setattr(inlining, "COPIED_WEIGHT", -1)
    monkeypatch.setattr(passes, "inline_calls", functools.partial(inlining.inline_calls, budget=-1))
    monkeypatch.setattr(caches, "_by_function", {})


def callees(function):
    """For each function that `function` leads to, the number of ops that call it."""
    return collections.Counter(op.callee for op in function.body.reach() if op.callee)


def traced_callees(fn, *args):
    return callees(translate(fn, *args).function)
