"""Lengths that are known only at run time: comparing them, and making them constant."""

from collections.abc import Callable, Iterable

from loopwise import ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.trace import failures, state
from loopwise.frontend.trace.state import Nominal
from loopwise.ir import Dim, Shape, Value

DERIVATION = 10
"""Through how many ops a nominal length is followed."""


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
    if isinstance(size := specialized(size), int) or not (nominal := nominal_of(size)):
        return size
    _, cause, rewrite = nominal

    def refusal(wanted: int, got: int) -> UnsupportedError:
        return UnsupportedError(cause.format(wanted=wanted, got=got), rewrite)

    return agree(nominal.length, size, refusal)


def nominal_of(size: Value, depth: int = DERIVATION) -> Nominal | None:
    """Its own, or the one that follows from those of the lengths that it is computed from."""
    if found := state.current().nominal.get(size):
        return found
    if not (depth and size.op and isinstance(size.op.primitive, ops.Elementwise)):
        return None
    operands = []
    for x in size.op.operands:
        if x.const is None and not (found := nominal_of(x, depth - 1)):
            return None
        operands.append(x.dtype.type(found.length) if x.const is None and found else x.const)
    return found and found._replace(length=int(size.op.primitive.evaluate(size.op, *operands)[0]))


def shared_nominal(lengths: Iterable[Dim]) -> Nominal | None:
    """The one that each of these lengths has, or else is."""
    each = [x if isinstance(x, int) else nominal_of(x) for x in map(known, lengths)]
    usual = {x.length if isinstance(x, Nominal) else x for x in each}
    return next((x for x in each if isinstance(x, Nominal)), None) if len(usual) == 1 else None


def comparable(a: Dim, b: Dim) -> tuple[Dim, Dim]:
    """Use guards to learn as much as possible about whether two lengths are equal."""
    captures = state.current().captures
    a, b = known(a), known(b)
    if a == b or 1 in (a, b):
        return a, b
    if isinstance(a, Value) and isinstance(b, Value):
        if captures.equate(a, b):
            return known(a), known(b)
        if a not in captures.inputs or b not in captures.inputs:
            return a, b
    return specialized(a), specialized(b)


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
