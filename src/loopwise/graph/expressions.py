"""NumPy calls on outputs.

A call becomes one node where a TensorFlow op has exactly its meaning, which is quick and needs no
shapes. Any other is compiled like a user's function, and lowered to nodes.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loopwise import frontend, nests, ops
from loopwise.api.transformations import jit
from loopwise.frontend import StandIn
from loopwise.graph import values
from loopwise.graph.nodes import Output
from loopwise.graph.raising.natives import native
from loopwise.graph.values import Opaque
from loopwise.graph.wiring import Wiring
from loopwise.interop import arrays
from loopwise.ir import Function

_BOOL = frozenset([np.dtype(bool)])
_INTEGERS = frozenset(map(np.dtype, ["int32", "int64"]))
_FLOATS = frozenset(map(np.dtype, ["float32", "float64"]))
_NUMBERS = _INTEGERS | _FLOATS
_PLAIN = _BOOL | _NUMBERS

_FAMILIES = {
    _PLAIN: "equal:Equal not_equal:NotEqual",
    _NUMBERS: "add:AddV2 subtract:Sub multiply:Mul negative:Neg absolute:Abs square:Square "
    "maximum:Maximum minimum:Minimum less:Less less_equal:LessEqual greater:Greater "
    "greater_equal:GreaterEqual",
    _FLOATS: "divide:RealDiv power:Pow sqrt:Sqrt exp:Exp log:Log sin:Sin cos:Cos tanh:Tanh "
    "floor:Floor ceil:Ceil isnan:IsNan isfinite:IsFinite",
    _INTEGERS: "floor_divide:FloorDiv remainder:FloorMod",
    _BOOL: "logical_and:LogicalAnd bitwise_and:LogicalAnd logical_or:LogicalOr "
    "bitwise_or:LogicalOr logical_not:LogicalNot invert:LogicalNot",
}
_OPS = {
    (getattr(np, pair.split(":")[0]), dtype): pair.split(":")[1]
    for dtypes, pairs in _FAMILIES.items()
    for pair in pairs.split()
    for dtype in dtypes
}
"""For a ufunc and the dtype that it computes in."""
_STRING_OPS: dict[Any, str] = {np.add: "Add", np.equal: "Equal", np.not_equal: "NotEqual"}


class Call:
    """Not a nest, so the front end takes the numbers in it as constants and not as parameters."""

    def __init__(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs


def compute(graph: Wiring, call: Call) -> Any:
    """The result of `call`, from new nodes of `graph`."""
    if call.kwargs.get("out") is not None:
        raise TypeError("graph outputs cannot be used with `out=`, nor added to an array in place")
    if frontend.tracing():  # A function without source has captured an output.
        return trace(call)
    if not call.kwargs and (output := _as_node(graph, call.function, call.args)) is not None:
        return output
    for x in nests.leaves((call.args, call.kwargs)):
        if isinstance(x, Output) and isinstance(x.dtype, Opaque):
            return _on_strings(graph, call, x)
    if (result := jit(trace)(call)) is None:
        raise TypeError(f"{call.function.__name__} works in place, but graph outputs are immutable")
    return result


@native
def trace(call: Call) -> Any:
    def convert(x: Any) -> Any:
        if isinstance(x, Output | StandIn | np.generic | type) or not hasattr(x, "__array__"):
            return x
        return arrays.as_array(x, "An operand")

    args, kwargs = frontend.adopt(nests.map_leaves(convert, (call.args, call.kwargs)))
    return frontend.call(call.function, *args, **kwargs)


def raise_certain_failure(function: Function) -> None:
    """Raise now what a function would raise whatever its arguments, such as for unlike shapes.

    It has no results then, so nothing could be fetched that would fail in its place.
    """
    last = function.body.ops[-1] if function.body.ops else None
    if last and last.primitive is ops.check and last.operands[0].const is not None:
        message, details = last.attrs["message"], [x.const for x in last.operands[1:]]
        if any(x is None for x in details):
            raise ValueError(f"this fails whatever the graph is fed:\n{message.location}")
        raise message.deliver(details)


def _on_strings(graph: Wiring, call: Call, witness: Output) -> Output:
    """The node for a call with an operand, `witness`, that does not hold numbers."""
    if witness.dtype is not Opaque.string or call.kwargs or call.function not in _STRING_OPS:
        raise TypeError(
            f"{witness.name!r} has dtype {witness.dtype.name}. NumPy's functions need numbers, "
            "though strings have +, == and !=. Graph.add takes any other op."
        )
    operands = [
        x if isinstance(x, Output) else values.as_array(x, Opaque.string, "an operand")
        for x in call.args
    ]
    shape = values.broadcast_shape(*(x.shape for x in operands))
    return Output(graph.add(_STRING_OPS[call.function], operands, shapes=[shape]))


def _as_node(graph: Wiring, function: Callable[..., Any], args: Sequence[Any]) -> Output | None:
    if function is np.astype:
        x, dtype = args[0], np.dtype(args[1])
        return _cast(graph, x, dtype) if {x.dtype, dtype} <= _PLAIN else None
    if not isinstance(function, np.ufunc):
        return None
    operands = [
        x if type(x) in (Output, int, float) else arrays.as_array(x, "An operand") for x in args
    ]
    dtypes: list[Any] = [getattr(x, "dtype", type(x)) for x in operands]
    choice = _choose(function, *dtypes)
    if choice is None:
        return None
    op, dtype = choice
    try:
        operands = [x if isinstance(x, Output) else np.asarray(x, dtype) for x in operands]
    except OverflowError:
        if op.startswith(("Less", "Greater", "Equal", "NotEqual")):
            return None  # NumPy compares with any integer.
        raise
    divisor = operands[-1]
    if op in ("FloorDiv", "FloorMod") and (isinstance(divisor, Output) or np.any(divisor <= 0)):
        return None  # TensorFlow fails where NumPy gives 0.
    operands = [graph.output(x) if isinstance(x, Output) else x for x in operands]
    if shapes := graph._shapes_for_node(operands):
        shapes = [functools.reduce(values.broadcast_shape, shapes)]
    inputs = [_cast(graph, x, dtype) if isinstance(x, Output) else x for x in operands]
    return Output(graph.add(op, inputs, shapes=shapes))


@functools.lru_cache(maxsize=None, typed=True)
def _choose(ufunc: np.ufunc, *given: Any) -> tuple[str, np.dtype[Any]] | None:
    """The op for operands of these dtypes or Python types, and the dtype that it takes them in."""
    if not all(isinstance(x, type) or x in _PLAIN for x in given):
        return None
    dtypes = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))[: ufunc.nin]
    op = _OPS.get((ufunc, dtypes[0]))
    return (op, dtypes[0]) if op and len(set(dtypes)) == 1 else None


def _cast(graph: Wiring, x: Output, dtype: np.dtype[Any]) -> Output:
    if x.dtype == dtype:
        return x
    return Output(graph.add("Cast", [x], {"DstT": dtype}, shapes=graph._shapes_for_node([x])))
