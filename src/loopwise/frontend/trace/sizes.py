"""Lengths that are known only at run time: comparing them, and making them constant."""

from collections.abc import Callable

from loopwise import ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.trace import failures, state
from loopwise.ir import Dim, Shape, Value


def known(size: Dim) -> Dim:
    """An integer, as a Python int if guards or earlier checks have made it one."""
    return size if isinstance(size, int) else state.current().known(size)


def specialized(size: Dim) -> Dim:
    """An integer as a constant, if it depends only on the call's lengths and shared values."""
    if isinstance(size := known(size), int):
        return size
    present = state.current().captures.specialize(size)
    return size if present is None else int(present)


def specialize_if_short(shape: Shape) -> None:
    """Inside a loop, a short length is worth a constant."""
    for size in shape:
        if isinstance(size, Value) and (trace := state.current()).in_loop():
            trace.captures.specialize_if_short(size)


def full_length(size: Dim) -> Dim:
    """`size` as a constant if it can be one: a slice like `x[i:i + 3]` must then lie within `x`."""
    trace, size = state.current(), specialized(size)
    if isinstance(size, Value) and size in trace.nominal:
        return agree(trace.nominal[size], size, _cut_short)
    return size


def _cut_short(wanted: int, got: int) -> UnsupportedError:
    return UnsupportedError(
        f"A slice has {got} elements where it must have {wanted}, as the other examples' do.",
        "Pad the array, so that its end does not cut the slice short.",
    )


def agree(a: Dim, b: Dim, error: Callable[..., BaseException], *details: object) -> Dim:
    """The length that `a` and `b` must both be; else fail with `error(*details or (a, b))`."""
    trace, a, b = state.current(), known(a), known(b)
    if a == b:
        return a
    if isinstance(a, int) or isinstance(b, int):
        a, b = specialized(a), specialized(b)
    elif trace.captures.equate(a, b):
        return known(a)
    failures.require(ops.equal(ops.as_value(a), ops.as_value(b)), error, *(details or (a, b)))
    first, other = (a, b) if isinstance(a, int) or not isinstance(b, int) else (b, a)
    if isinstance(first, int) and isinstance(other, Value):
        trace.path.facts[other] = first
    return first


def require_equal(a: Shape, b: Shape, error: Callable[..., BaseException]) -> Shape:
    failures.require(len(a) == len(b), error, a, b)
    return tuple(agree(x, y, error, a, b) for x, y in zip(a, b, strict=True))
