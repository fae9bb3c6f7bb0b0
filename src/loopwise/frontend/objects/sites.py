"""Giving what an expression has just made the general form that has been wished for it."""

import collections
from collections.abc import Hashable
from typing import Any

from loopwise.frontend.objects import growing, pools, protocol
from loopwise.frontend.objects.rows import Rows
from loopwise.frontend.trace import containers, state
from loopwise.frontend.trace.aliases import Marks
from loopwise.frontend.trace.demands import General
from loopwise.frontend.trace.model import model


def settle(x: object, node: Hashable, since: int) -> object:
    """`x` is the value of the expression `node`, whose evaluation began at `since`."""
    is_container = isinstance(x, growing.Growing | Rows) or containers.container(x)
    slot = model(x).slot() if is_container else None
    if not slot or slot.birth < since or any(slot.marks):
        return x
    trace = state.current()
    site = node, trace.line  # The library's expressions count apart for each line that calls it.
    slot.marks = Marks(frozenset([site]))
    if not trace.demands.granted:
        return x
    is_pooled = trace.grants(General.POOLED, site)
    if is_pooled or trace.grants(General.GROWS, site):
        x = _grown(x, site, is_pooled)
    return pools.pooled(x, site) if is_pooled else x


def _grown(x: Any, site: Hashable, is_pooled: bool) -> object:
    made: object
    if type(x) in (dict, set, collections.OrderedDict, collections.defaultdict):
        made = protocol.of(x).imitated()  # type: ignore[attr-defined]
    elif (type(x) is list or isinstance(x, Rows)) and not is_pooled:
        made = growing.of(x, protocol.of(x).kind)
    else:
        return x
    old, new = model(x).slot(), model(made).slot()
    assert old and new
    new.marks = Marks(frozenset([site]))
    old.set(pools.MOVED)
    return made
