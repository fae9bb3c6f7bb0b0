"""The library's scalar functions: TensorFlow's op for one, a formula in such ops, or its body.

The formulas are for functions whose bodies work on bits. Those would take hundreds of nodes,
through which no gradient passes.
"""

import functools
import math
from collections.abc import Callable, Sequence

from loopwise import ir, ops
from loopwise.graph.lowering.batching import Speculator, in_batch
from loopwise.graph.lowering.instructions import Rule, elementwise, filled, math_op
from loopwise.graph.operations.registry import OPERATIONS
from loopwise.ir import BOOL, INDEX, Callee, Op, Primitive, Region, Type, Value
from loopwise.ops import Window, derivatives, dims
from loopwise.transforms.simplify import remove_dead_code

_UFUNC_OPS = (
    "Sin Cos Tan Asin Acos Atan Atan2 Sinh Cosh Tanh Asinh Acosh Atanh Exp Expm1 Log Log1p Pow "
    "IsFinite IsInf IsNan NextAfter Sign"
)
_SAME_MEANING = {
    **{getattr(OPERATIONS[op].function, "__name__", ""): op for op in _UFUNC_OPS.split()},
    "expit": "Sigmoid",
    "fmod": "Mod",
    "gammaln": "Lgamma",
    "i0e": "BesselI0e",
    "i1e": "BesselI1e",
    "ndtri": "Ndtri",
    "remainder": "FloorMod",
}
"""For a ufunc of floats, the op."""


def _snapped(rough: Value, exact: Value, applies: Value) -> Value:
    """`exact` where it `applies`, with the slope of `rough`, which is close to it."""
    correction = derivatives.stop_gradient(ops.subtract(exact, rough))
    return ops.select(applies, ops.add(rough, correction), rough)


def _logarithm(base: float, x: Value) -> Value:
    """Exact at the powers of the base."""
    rough = ops.divide(math_op("Log", x), math.log(base))
    whole = ops.rint(rough)
    is_power = ops.equal(math_op("Pow", ir.constant(base), whole), x)
    return _snapped(rough, whole, ops.bitwise_and(is_power, elementwise("IsFinite", [rough], BOOL)))


def _cbrt(x: Value) -> Value:
    """A power, and a Newton step for the rounding of its exponent."""
    root = ops.copysign(math_op("Pow", ops.absolute(x), ir.constant(1 / 3)), x)
    step = ops.divide(ops.subtract(ops.divide(x, ops.multiply(root, root)), root), 3)
    return _snapped(root, ops.add(root, step), elementwise("IsFinite", [step], BOOL))


def _saturating(name: str, x: Value) -> Value:
    """TensorFlow's error functions give NaN for huge arguments, long after they are constant."""
    return math_op(name, ops.minimum(ops.maximum(x, -40), 40))


def _hypot(x: Value, y: Value) -> Value:
    return elementwise("ComplexAbs", [ops.complex_(x, y)], x.dtype, Tout=x.dtype)


_FORMULAS: dict[str, Callable[..., Value | Sequence[Value]]] = {
    "cbrt": _cbrt,
    "erf": functools.partial(_saturating, "Erf"),
    "erfc": functools.partial(_saturating, "Erfc"),
    "exp2": lambda x: math_op("Pow", ir.constant(2.0), x),
    "hypot": _hypot,
    "log10": functools.partial(_logarithm, 10.0),
    "log2": functools.partial(_logarithm, 2.0),
    "sincos": lambda x: [math_op("Sin", x), math_op("Cos", x)],
}
_WITHOUT_ORIGINAL = ("power", "sincos")


def _call(op: Op) -> Value | Sequence[Value]:
    callee: Callee = op.attrs["callee"]
    name = callee.original.__name__ if callee.original else str(callee)
    kind = op.operands[0].dtype.kind
    if kind == "f" and (callee.original or name in _WITHOUT_ORIGINAL):
        if name in _SAME_MEANING:
            return elementwise(_SAME_MEANING[name], op.operands, op.results[0].dtype)
        if name in _FORMULAS:
            return _FORMULAS[name](*op.operands)
    if kind == "i" and name == "power":  # A check has ruled out the exponents that Pow refuses.
        return math_op("Pow", op.operands[0], ops.maximum(op.operands[1], 0))
    return _inline(_speculated(callee), op.operands, op.results[0].shape)


@functools.lru_cache(maxsize=512)
def _speculated(callee: Callee) -> Region:
    return remove_dead_code(Speculator().function(callee.function, {})).body


def _inline(body: Region, operands: Sequence[Value], shape: ir.Shape) -> Sequence[Value]:
    """A body without control flow serves for arrays as it is. Any other is batched."""

    def apply(arguments: Sequence[Value]) -> list[Value]:
        copier, location = Speculator(), ir.current().location
        copier.copies.update(zip(body.params, arguments, strict=True))
        for op in body.ops:
            ir.current().location = location
            copier.copies.update(zip(op.results, copier.op(op), strict=True))
        return copier.values(body.results)

    if not shape or all(map(_is_elementwise, body.ops)):
        return [filled(x, shape) for x in apply(operands)]
    count = dims.product(shape)
    columns = [ops.reshape(x, (count,)) if x.shape else x for x in operands]
    with ir.current().nested(repeats=True) as each:
        row = Window.row((count,), each.add_param(Type(INDEX), ops.index_bounds(count)))
        each.results = apply([ops.view(x, row) if x.shape else x for x in columns])
    return [ops.reshape(x, shape) for x in in_batch(count, each)]


def _is_elementwise(op: Op) -> bool:
    plain = ops.call, ops.ufunc_loop, ops.undefined, derivatives.missing, derivatives.stop_gradient
    acts_alone = isinstance(op.primitive, ops.Elementwise) or op.primitive in plain
    return acts_alone and not any(x.shape for x in op.results)


RULES: dict[Primitive, Rule] = {ops.call: _call}
