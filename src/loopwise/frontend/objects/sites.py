"""Giving what an expression has just made the general form that has been wished for it."""

import ast
import collections
from collections.abc import Hashable
from typing import Any

from loopwise import nests
from loopwise.frontend.objects import growing, instances, pools, protocol, table
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.rows import Rows
from loopwise.frontend.trace import containers, state
from loopwise.frontend.trace.aliases import Marks
from loopwise.frontend.trace.demands import General
from loopwise.frontend.trace.forms import Choice
from loopwise.frontend.trace.model import model, slot_of


def settle(x: object, node: Hashable, since: int) -> object:
    """`x` is the value of the expression `node`, whose evaluation began at `since`."""
    if type(x) is Choice:
        settled = [(flag, settle(option, node, since)) for flag, option in x.options]
        is_as_it_was = all(a[1] is b[1] for a, b in zip(settled, x.options, strict=True))
        return x if is_as_it_was else Choice(settled, x.name)
    trace = state.current()
    is_tracked = bool(trace.demands.granted) and trace.grants(General.TRACKED, None)
    site = node, trace.line  # The library's expressions count apart for each line that calls it.
    if is_tracked and type(x) is tuple and _may_resize(node) and not trace.scopes[-1].is_library:
        trace.tuple_sites.append((state.now(), site))
        x = growing.of(x, tuple) if trace.grants(General.GROWS, site) else x
    is_container = isinstance(x, growing.Growing | Rows) or containers.container(x)
    is_array = is_tracked and type(x) is Array and not trace.promotes
    slot = model(x).slot() if is_container or is_array else None
    if not slot or slot.birth < since or any(slot.marks):
        return x
    slot.marks = Marks(frozenset([site]))
    if not trace.demands.granted:
        return x
    grows = trace.grants(General.GROWS, site) and not is_array
    is_pooled = trace.grants(General.POOLED, site) or (grows and nests.is_instance(x))
    if is_pooled or grows:
        x = _grown(x, site, is_pooled)
    return pools.pooled(x, site) if is_pooled else x


def is_general(node: Hashable) -> bool:
    """Whether the list that an expression makes will be one that grows."""
    trace = state.current()
    return any(trace.grants(form, (node, trace.line)) for form in (General.GROWS, General.POOLED))


def _may_resize(node: Hashable) -> bool:
    """Whether a tuple that this expression gives may be of another length each time."""
    if isinstance(node, ast.Tuple):
        return any(type(x) is ast.Starred for x in node.elts)
    is_slice = isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice)
    return is_slice or isinstance(node, ast.BinOp | ast.AugAssign)


def _grown(x: Any, site: Hashable, is_pooled: bool) -> object:
    made: object
    if type(x) in (dict, set, collections.OrderedDict, collections.defaultdict):
        made = protocol.of(x).imitated()  # type: ignore[attr-defined]
    elif (type(x) is list or isinstance(x, Rows)) and not is_pooled:
        made = growing.of(x, protocol.of(x).kind)
    else:
        return x
    slot_of(made).marks = Marks(frozenset([site]))
    slot_of(x).set(pools.MOVED)
    return made


table.NATIVES[instances.SETTLE] = settle
