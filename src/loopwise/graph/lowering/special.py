"""The special functions that compiled code leaves to SciPy's own loops, as TensorFlow's ops.

The two agree within a function's domain. Outside it, the formulas here restore SciPy's values.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from loopwise import ops
from loopwise.errors import UnsupportedError
from loopwise.graph.lowering.instructions import Rule, math_op
from loopwise.ir import Message, Op, Primitive, Value, current


def _of_second_kind(name: str, x: Value) -> Value:
    return ops.select(ops.less(x, 0), np.nan, math_op(name, x))


def _dawson(x: Value) -> Value:
    """TensorFlow's loses the sign of a huge argument."""
    is_negative = ops.less(x, 0)
    size = math_op("Dawsn", ops.select(is_negative, ops.negative(x), x))
    return ops.select(is_negative, ops.negative(size), size)


def _exponential_integral(x: Value) -> Value:
    error = UnsupportedError("A graph has `expi` only for arguments that are not negative.")
    message = Message(error.cause, lambda _: error, current().location, is_refusal=True)
    ops.check(ops.all_true(ops.invert(ops.less(x, 0))), message)
    return ops.select(ops.equal(x, np.inf), x, math_op("Expint", x))


def _zeta(s: Value, q: Value) -> Value:
    is_pole = ops.bitwise_and(ops.less_equal(q, 0), ops.equal(q, ops.floor(q)))
    return ops.select(ops.bitwise_and(is_pole, ops.less(1, s)), np.inf, math_op("Zeta", s, q))


_FORMULAS: dict[str, Callable[..., Value | Sequence[Value]]] = {
    **{
        name: functools.partial(_of_second_kind, f"Bessel{name.capitalize()}")
        for name in ("k0", "k0e", "k1", "k1e", "y0", "y1")
    },
    "_zeta": _zeta,
    "dawsn": _dawson,
    "expi": _exponential_integral,
    "fresnel": lambda x: [math_op("FresnelSin", x), math_op("FresnelCos", x)],
    "spence": functools.partial(math_op, "Spence"),
}


def _loop(op: Op) -> Value | Sequence[Value]:
    name = op.attrs["ufunc"].__name__
    if name in _FORMULAS and all(x.kind == "f" for x in ops.ufunc_loop.dtypes(op)[0]):
        return _FORMULAS[name](*op.operands)
    raise UnsupportedError(
        f"`{name}` is SciPy's own code, which a graph cannot hold.",
        "Feed its values to the graph.",
        op.location,
    )


RULES: dict[Primitive, Rule] = {ops.ufunc_loop: _loop}
