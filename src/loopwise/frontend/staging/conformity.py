"""The checks that the combinators make, on real values and on stand-ins alike."""

import functools
import operator
from typing import Any

import numpy as np

from loopwise import nests
from loopwise.errors import UnsupportedError
from loopwise.frontend.numpy import promotion
from loopwise.frontend.objects import composites, constants, numbers, protocol
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.numbers import Traced
from loopwise.frontend.staging import batches
from loopwise.frontend.trace import control, failures, sizes, state
from loopwise.frontend.trace.forms import Choice
from loopwise.frontend.trace.model import StandIn, type_of
from loopwise.interop.arrays import as_array, has_symbols
from loopwise.ir import Shape


class MetSymbol(BaseException):
    """A combinator that Python is running has come to an output of a graph."""


def known(nest: object) -> Any:
    """`nest`, if the combinator can go on with it."""
    if not state.tracing() and has_symbols(nest):
        raise MetSymbol
    return nest


def _shape(x: Any) -> Shape:
    return numbers.shape_of(x) if isinstance(x, StandIn) else np.shape(x)


def _subject(name: str | None) -> str:
    return "while_loop" if name is None else f"loop {name!r}"


def as_state(x: object) -> tuple[object, ...]:
    return tuple(x) if isinstance(x, tuple | list) else (x,)


def as_count(n: Any) -> object:
    dtype = getattr(n, "dtype", None)
    if not (isinstance(n, int) or (dtype is not None and dtype.kind in "biu" and not _shape(n))):
        raise TypeError(f"expected an integer, not {type_of(n).__name__}")
    return protocol.call(int, n) if isinstance(n, Traced) else int(n)


def index_type(dtype: Any) -> Any:
    if np.dtype(dtype).kind not in "iu":
        raise TypeError(f"index_dtype must be an integer type, not {np.dtype(dtype)}")
    return np.dtype(dtype).type


def boolean(test: object, name: str | None) -> object:
    test = known(test)
    dtype = np.dtype(bool) if isinstance(test, bool) else getattr(test, "dtype", None)
    if dtype is None or dtype.kind != "b" or _shape(test):
        what = type_of(test).__name__
        if isinstance(test, Array | np.ndarray):
            what = f"an array of {dtype} with {len(_shape(test))} axes"
        raise TypeError(f"the test of {_subject(name)} must give a boolean scalar, not {what}")
    return test


def next_state(state: tuple[object, ...], returned: object, name: str | None) -> tuple[object, ...]:
    """What a loop's body returned, as a state like the one before."""
    new = () if returned is None and not state else as_state(known(returned))
    if len(new) != len(state):
        raise ValueError(
            f"the body of {_subject(name)} returns {len(new)} values for a state of {len(state)}"
        )
    for position, pair in enumerate(zip(state, new, strict=True)):
        _require_alike(
            *pair, f"the body of {_subject(name)} changes the value at position {position}"
        )
    return tuple(_in_order_of(state, new))


def _in_order_of(model: object, nest: object) -> Any:
    ordered = nests.in_order_of(model, nest)
    return constants.adopt(ordered) if state.tracing() else ordered


def row(x: Any, position: object) -> object:
    """`x[position]`, for a position that is known to be in range."""
    if not isinstance(x := control.decide(x), Array):
        return x[position]
    return x.row(protocol.as_dim(position))


def _parts(x: object) -> dict[Any, Any] | None:
    if (nest := nests.nest_contents(x)) is None:
        return None
    keys = nest.layout.keys
    return dict(
        zip(keys, nest.items, strict=True) if isinstance(keys, tuple) else enumerate(nest.items)
    )


def _require_alike(old: object, new: object, problem: str) -> None:
    old, new = composites.in_one_dtype(old), composites.in_one_dtype(new)
    if isinstance(old, Choice) or isinstance(new, Choice):
        raise ValueError(f"{problem} to one whose shape or kind depends on the data")
    before, after = _parts(old), _parts(new)
    if (before and before.keys()) != (after and after.keys()) or (old is None) != (new is None):
        kinds = [type_of(x).__name__ for x in (old, new)]
        raise ValueError(f"{problem} from a {kinds[0]} to an unlike {kinds[1]}")
    if before is not None and after is not None:
        for key, item in before.items():
            _require_alike(item, after[key], problem)
        return

    def error(first: object, second: object) -> ValueError:
        return ValueError(f"{problem} from shape {first} to shape {second}")

    if state.tracing():  # It is misuse, which no mask may hide, as none hides a refusal.
        sizes.require_equal(_shape(old), _shape(new), failures.Declared(UnsupportedError, error))
    elif _shape(old) != _shape(new):
        raise error(_shape(old), _shape(new))


def scanned(xs: object) -> tuple[Any, Any]:
    """`xs` as a nest of arrays, and their one length."""
    plain = functools.partial(as_array, name="An input of scan")
    convert: Any = promotion.as_array if state.tracing() else plain
    xs = batches.per_leaf(0, xs, lambda _, x: convert(x), "in_axes")
    all_shapes = [_shape(x) for x in nests.leaves(xs) if x is not None]
    if not all_shapes or not all(all_shapes):
        raise ValueError("scan needs arrays with at least one axis to run along")
    length, *others = map(operator.itemgetter(0), all_shapes)
    for other in others:
        if state.tracing():
            length = sizes.agree(length, other, _unequal)
        elif other != length:
            raise _unequal(length, other)
    return xs, numbers.length(length)


def _unequal(first: int, other: int) -> ValueError:
    return ValueError(f"scan got unequal lengths: {first} and {other}")
