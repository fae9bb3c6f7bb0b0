"""Taking one example's result apart into IR values, and building the result from their stacks."""

from collections.abc import Iterator

import numpy as np

from loopwise import nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.objects import (
    composites,
    constants,
    foreign,
    growing,
    holders,
    iterators,
    labels,
    numbers,
    protocol,
    rows,
)
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.text import Deferred
from loopwise.frontend.staging import ragged
from loopwise.frontend.staging.failing import Gaps
from loopwise.frontend.trace import (
    containers,
    control,
    failures,
    sizes,
)
from loopwise.frontend.trace.forms import Choice, one_of, options_of
from loopwise.frontend.trace.model import type_of
from loopwise.ir import Region, Value
from loopwise.library.ragged import Ragged
from loopwise.ops import Window

_LEAF = object()


class _Coded:
    """In place of `_LEAF`, for a string or an enum member."""

    def __init__(self, coding: labels.Coding) -> None:
        self.coding = coding


def usual(choice: Choice) -> object:
    """The one option that can be stacked. A stray None or 0 in its place fails its example."""
    leaves = (y for _, x in choice.possible() for y in nests.leaves(x))
    if any(map(_is_usually_full, leaves)):
        full = control.fork(choice, lambda x: nests.map_leaves(_at_full_length, x))
        return usual(full) if isinstance(full, Choice) else full
    if not isinstance(merged := composites.in_one_dtype(choice), Choice):
        return merged
    options = merged.possible()
    filled = [(flag, x) for flag, x in options if not _is_gap(x)]
    filled = filled or [(flag, x) for flag, x in options if x is not None]
    sound = [(flag, x) for flag, x in filled if not numbers.is_number(x)] or filled
    kinds = " or ".join(describe(option) for _, option in options)
    cause = f"The result is {kinds}, depending on the data, so results cannot be stacked."
    rewrite = "Return the same structure and shapes on every path, with np.nan or a flag for a gap."
    if len(sound) != 1:
        raise UnsupportedError(cause, rewrite)
    failures.require(sound[0][0], lambda: UnsupportedError(cause, rewrite))
    return sound[0][1]


def _is_usually_full(x: object) -> bool:
    return isinstance(x, Array) and any(
        isinstance(n, Value) and sizes.nominal_of(n) for n in x.dims
    )


def _at_full_length(x: object) -> object:
    if not (isinstance(x, Array) and _is_usually_full(x)):
        return x
    return Array.of(ops.view(x.read(), Window.whole(tuple(map(sizes.full_length, x.dims)))))


def _is_gap(x: object) -> bool:
    return x is None or isinstance(x, Ragged) or (isinstance(x, Array) and 0 in x.dims)


def describe(x: object) -> str:
    if isinstance(x, Array):
        return (
            f"an array of shape {tuple(size if isinstance(size, int) else '?' for size in x.dims)}"
        )
    if isinstance(x, tuple | list):
        return f"a {type(x).__name__} of {len(x)}"
    return "None" if x is None else protocol.a_type_name(x)


def flatten(
    x: object, outer: Region, leaves: list[Value], uneven: ragged.Gatherer | None = None
) -> object:
    """One example's result, with a marker for each value that this appends to `leaves`.

    Without `uneven`, an array whose shape depends on the example is refused.
    """
    x = holders.as_result(x)
    if labels.can_encode(x):
        codes, coding = labels.encoded(_spelled_now(x))
        leaves.append(codes)
        return _Coded(coding)
    is_list = False
    if isinstance(x, Choice) and uneven and (joined := uneven.joined(x)) is not None:
        is_list = not any(isinstance(y, Array) for _, y in x.possible())
        x = joined
    if isinstance(x, Choice) and not isinstance(one := usual(x), Choice) and one is not x:
        return flatten(one, outer, leaves, uneven)
    x = composites.in_one_dtype(containers.usable(x, "The result"))
    x = protocol.call(x._stacked) if isinstance(x, Ragged) else x
    if isinstance(x, rows.Rows | growing.List):
        if isinstance(sizes.specialized(x.known_length()), int):
            x = x.kind(iterators.as_list(x))
        elif uneven and uneven.varies(x.known_length()):
            x, is_list = ragged.as_array(x), True
        else:
            raise UnsupportedError(
                "This result is stacked item by item, but its length is not known in advance.",
                "Return np.array(...) of it.",
            )
    if parts := nests.nest_contents(x):
        return parts.layout.build([flatten(item, outer, leaves, uneven) for item in parts.items])
    if x is None:
        return None
    x = constants.shared(x)
    if not isinstance(x, Array) and not numbers.is_number(x):
        raise UnsupportedError(
            f"The result holds {describe(x)}, which cannot be stacked.",
            "Return numbers and arrays, in tuples, lists, dicts or dataclasses.",
        )
    value = numbers.as_value(x)
    if uneven and not is_list and (marker := uneven.padded(value, leaves)):
        return marker
    shape = tuple(n if ragged.is_shared(n, outer) else sizes.full_length(n) for n in value.shape)
    value = ops.view(value, Window.whole(shape))
    if all(ragged.is_shared(size, outer) for size in shape):
        leaves.append(value)
        return _LEAF
    if not uneven:
        raise UnsupportedError(
            "The shape of the result depends on the data, which it cannot here.",
            "Return an array of the largest size, and the length of the part in use.",
        )
    return uneven.measured(value, leaves, is_list)


def _spelled_now(x: object) -> object:
    options = options_of(x)
    if not any(_is_settled(y) for _, y in options):
        return x
    return one_of([(flag, protocol.specialize(y) if _is_settled(y) else y) for flag, y in options])


def _is_settled(x: object) -> bool:
    """Whether it is a string with a float in it, that of a tolerance say, which examples share."""
    if not isinstance(x, Deferred):
        return False
    parts = [*nests.leaves((x.args, x.kwargs))]
    inner = [y for y in parts if isinstance(y, Deferred)]
    rest = [y for y in parts if not isinstance(y, Deferred)]
    has_float = inner or any(issubclass(type_of(y), float | np.floating) for y in rest)
    return bool(has_float) and foreign.at_hand(rest) and all(map(_is_settled, inner))


def rebuild(skeleton: object, stacks: Iterator[Value], gaps: Gaps | None = None) -> object:
    def stack(marker: object) -> object:
        if isinstance(marker, _Coded):
            coding = marker.coding._replace(has_gaps=True) if gaps else marker.coding
            return labels.Labels(coding, Array.of(next(stacks)))
        if isinstance(marker, ragged.Marker):
            return marker.rebuild(stacks, gaps)
        if marker is None:
            return None
        return Array.of(gaps.filled(next(stacks)) if gaps else next(stacks))

    return constants.adopt(nests.map_leaves(stack, skeleton))
