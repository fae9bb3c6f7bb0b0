"""Constants, and the operations that route, check or print values."""

import sys
from typing import Any

import numpy as np

from loopwise.api.derivatives import stop_gradient
from loopwise.graph.operations.arguments import one_of
from loopwise.graph.operations.registry import declare, operation
from loopwise.graph.values import may_equal
from loopwise.library.intrinsics import Array

# The engines give these their meaning.
declare("Placeholder PlaceholderV2", "-> dtype")
declare("Switch", "T bool -> output_false:T output_true:T")
declare("Merge", "N*T -> output:T value_index:int32")
declare("Enter Exit NextIteration", "T -> T")
declare("LoopCond", "bool -> bool")
declare("ControlTrigger", "->")
declare("_Send", "T ->", stateful=True)
declare("_Recv", "-> tensor_type", stateful=True)

declare("Const", "-> dtype", lambda *, value: value)
declare("NoOp", "->", lambda: None)
declare("StopGradient", "T -> T", stop_gradient)


@operation("Identity Snapshot DeepCopy GuaranteeConst XlaSharding _EagerConst", "T -> T")
@operation("IdentityN", "T... -> T...")
@operation("PlaceholderWithDefault", "dtype -> dtype")
# It guards TensorFlow's hand-written gradients; the ones here are derived, to any order.
@operation("PreventGradient", "T -> T")
def identity(x: Array) -> Array:
    return x


@operation("EnsureShape", "T -> T")
def ensure_shape(x: Array, *, shape: Any) -> Array:
    if not may_equal(np.shape(x), shape.dims):
        raise ValueError(f"expected shape {shape.dims}, not {np.shape(x)}")
    return x


@operation("CheckNumerics CheckNumericsV2", "T -> T", stateful=True)
def check_numerics(x: Array, *, message: str) -> Array:
    if not np.all(np.isfinite(x)):
        raise ValueError(f"{message}: the value holds an infinity or a NaN")
    return x


def _text(x: Array, limit: int) -> str:
    """A string, a number, or the first `limit` elements of an array, as NumPy shows them."""
    if isinstance(x, bytes):
        return x.decode(errors="replace")
    if x.ndim == 0:
        return _text(x.item(), limit) if x.dtype.kind == "O" else f"{x}"
    return f"{x.ravel()[:limit]}..." if 0 <= limit < x.size else f"{x}"


def _listed(text: str, data: list[Array], limit: int) -> str:
    for x in data:
        text = f"{text} {_text(x, limit)}"
    return text


@operation("Assert", "bool T... ->", stateful=True)
def assert_(condition: Array, data: list[Array], *, summarize: int = 3) -> None:
    if not condition:
        raise AssertionError(_listed("assertion failed:", data, summarize))


@operation("Print", "T U... -> T", stateful=True)
def print_(
    x: Array, data: list[Array], *, message: str = "", first_n: int = -1, summarize: int = 3
) -> Array:
    one_of("first_n", first_n, -1)
    print(_listed(message, data, summarize), file=sys.stderr)
    return x


@operation("StringFormat", "T... -> string")
def string_format(
    data: list[Array], *, template: str = "%s", placeholder: str = "%s", summarize: int = 3
) -> Array:
    text, *pieces = template.split(placeholder)
    for x, piece in zip(data, pieces, strict=True):
        text = f"{text}{_text(x, 2 * summarize)}{piece}"
    return np.array(text.encode(), object)


@operation("PrintV2", "string ->", stateful=True)
def print_text(text: Array, *, output_stream: str = "stderr", end: str = "\n") -> None:
    one_of("output_stream", output_stream, "stdout", "stderr")
    print(_text(text, -1), end=end, file=sys.stdout if output_stream == "stdout" else sys.stderr)
