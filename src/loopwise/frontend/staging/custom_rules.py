"""Derivatives that the program states for itself: `custom_jvp`, `as_root` and `stop_gradient`."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loopwise import ir, nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.objects import arrays, constants, numbers, protocol, table
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.table import native
from loopwise.frontend.staging import differentiation, stacking
from loopwise.frontend.trace import catching, control, failures, sizes, state
from loopwise.frontend.trace.forms import Choice
from loopwise.ir import FLOAT, Op, Region, Shape, Value
from loopwise.library import intrinsics
from loopwise.ops import Window, derivatives, dims
from loopwise.transforms.differentiate.activity import active_values, has_tangent
from loopwise.transforms.differentiate.thresholds import thresholds_of


def stop_gradient(nest: object) -> object:
    def stop(x: object) -> object:
        if isinstance(x, Choice):
            return Choice([(flag, stop_gradient(option)) for flag, option in x.possible()])
        return (
            differentiation.standing_for(x, derivatives.stop_gradient(differentiation.value_of(x)))
            if numbers.is_numeric(x)
            else x
        )

    return constants.adopt(nests.map_leaves(stop, nest))


@native(f"{intrinsics.__name__}.as_root")
@control.forks
def as_root(residual: object, x: object) -> object:
    """Steps of Newton's method with a fixed Jacobian, each of which makes one more order right.

    The residual's value is subtracted from it, so the steps move only the derivatives.
    """
    if not (order := len(state.current().levels)):
        return x
    if not numbers.is_numeric(x) or numbers.dtype_of(x).kind != "f":
        raise TypeError(f"as_root takes a float or an array of them, not {stacking.describe(x)}")
    root = derivatives.stop_gradient(differentiation.value_of(x))
    size = dims.product(root.shape)

    def misfit(at: object) -> Value:
        found = table.call("numpy.asarray", protocol.call(residual, at))
        flat = table.call("numpy.ravel", found)
        value = numbers.as_value(flat, root.dtype)
        sizes.require_equal((size,), value.shape, _unbalanced)
        return ops.view(value, Window.whole((size,)))

    start = differentiation.standing_for(x, root)
    slopes = held_constant(
        lambda: differentiation.jacobian(lambda at: Array.of(misfit(at)), 0, "forward", start)
    )
    matrix = derivatives.stop_gradient(ops.reshape(differentiation.value_of(slopes), (size, size)))
    if size == 1:
        inverse = ops.divide(1, matrix)
    else:
        with failures.rewording(_undetermined):
            inverse = differentiation.value_of(table.call("numpy.linalg.inv", Array.of(matrix)))
    for _ in range(order):
        error = ops.reshape(misfit(differentiation.standing_for(x, root)), (size, 1))
        change = ops.subtract(error, derivatives.stop_gradient(error))
        step = ops.matmul(inverse, change, scaled=True)
        root = ops.subtract(root, ops.reshape(step, root.shape))
    return differentiation.standing_for(x, root)


def _unbalanced(unknowns: Shape, equations: Shape) -> ValueError:
    return ValueError(f"as_root has {unknowns[0]} unknowns, but the residual gives {equations[0]}")


def _undetermined(error: BaseException) -> BaseException:
    return UnsupportedError(
        "This root has no derivative, since the Jacobian of its residual is singular.",
        "Give as_root equations that determine the root.",
    )


@native(f"{intrinsics.__name__}.derivative_order")
def derivative_order() -> int:
    return state.current().differentiations


@native(f"{intrinsics.__name__}.stop_gradient")
def stop_gradient_in_library(x: object) -> object:
    return stop_gradient(x) if state.current().differentiations else x


@native(f"{intrinsics.__name__}.held_constant")
def held_constant(function: object, /, *args: object) -> object:
    trace = state.current()
    around, trace.levels, trace.differentiations = (trace.levels, trace.differentiations), [], 0
    try:
        found = protocol.call(function, *args)
    finally:
        trace.levels, trace.differentiations = around
    return stop_gradient_in_library(found)


@native(f"{intrinsics.__name__}.sample_slope")
def sample_slope(x: object, depth: int) -> object:
    levels, value = state.current().levels, differentiation.value_of(x)
    if depth >= len(levels):
        return differentiation.standing_for(x, ops.zeros(value.type))
    (sample,) = derivatives.sample([value], levels[-1 - depth])
    return differentiation.standing_for(x, sample)


@native(f"{intrinsics.__name__}.thresholds")
def thresholds(function: object) -> object:
    with state.new_path().open() as path, catching.out_of_reach():
        x = path.region.add_param(ir.Type(FLOAT))
        held_constant(function, numbers.number(x))
    sums = (ops.sum_all(ops.cast(y, FLOAT)) for y in thresholds_of(path.region, x))
    return numbers.number(functools.reduce(ops.add, sums, ir.constant(0.0)))


@native(f"{intrinsics.__name__}.with_slopes_of")
def with_slopes_of(x: object, carrier: object, where: object) -> object:
    if not all(numbers.is_numeric(y) and numbers.dtype_of(y).kind == "f" for y in (x, carrier)):
        return x
    own = differentiation.value_of(x)
    lent = ops.cast(differentiation.value_of(carrier), own.dtype)
    chosen = ops.select(differentiation.value_of(where), derivatives.with_slopes_of(own, lent), own)
    return differentiation.standing_for(x, chosen)


@native(f"{intrinsics.__name__}.without_slopes")
def without_slopes(nest: object, what: str) -> object:
    def without(x: object) -> object:
        if isinstance(x, Choice):
            return Choice([(flag, without(option)) for flag, option in x.possible()])
        if not numbers.is_numeric(x) or numbers.dtype_of(x).kind != "f":
            return x
        value = differentiation.value_of(x)
        return differentiation.standing_for(x, *ops.call(_slopeless(what, value.dtype), [value]))

    return constants.adopt(nests.map_leaves(without, nest)) if derivative_order() else nest


@functools.cache
def _slopeless(name: str, dtype: ir.DType) -> ir.Callee:
    body = Region(None)
    body.results = [body.add_param(ir.Type(dtype))]
    return ir.Callee(ir.Function(name, body), lambda x: [x], rule=lambda position: None)


@native(f"{intrinsics.__name__}.jacobian")
def jacobian(function: object, x: object) -> object:
    return differentiation.jacobian(function, 0, "auto", x)


@native(f"{intrinsics.__name__}.is_real")
def is_real(x: object) -> bool:
    is_scalar = numbers.is_numeric(x) and not numbers.shape_of(x)
    return is_scalar and numbers.agreed(lambda y: numbers.dtype_of(y).kind != "c", [x])


@native(f"{intrinsics.__name__}.with_rule")
def with_rule(function: object, rule: Callable[..., Any] | None, /, *args: object) -> object:
    """`function(*args)`, differentiated by `rule(args, tangents)`, which gives result and tangent.

    The rule runs here and now, on tangents that are zeros until the innermost differentiation comes
    to them. While it runs, that one is set aside, so a call of `function` in it serves the next.
    """
    levels = state.current().levels
    if not levels:
        return protocol.call(function, *args)
    if rule is None:
        raise TypeError("a custom_jvp function is differentiated before defjvp has given it a rule")
    leaves = differentiation.leaves_of(args)
    floats = [numbers.is_numeric(x) and numbers.dtype_of(x).kind in "fc" for x in leaves]
    level = levels.pop()
    try:
        detached = derivatives.detach(
            [differentiation.value_of(x) for x, ok in zip(leaves, floats, strict=True) if ok], level
        )
        parts, mark = iter(detached), len(ir.current().region.ops)
        pairs = list(zip(leaves, floats, strict=True))
        primals = differentiation.like(
            args, (differentiation.standing_for(x, next(parts)) if ok else x for x, ok in pairs)
        )
        tangents = differentiation.like(
            args, (arrays.result(next(parts)) if ok else _no_tangent(x) for x, ok in pairs)
        )
        returned = protocol.call(rule, primals, tangents)
    finally:
        levels.append(level)
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise TypeError("the rule of a custom_jvp function must return its result and the tangent")
    results = differentiation.leaves_of(returned[0])
    outputs = [differentiation.value_of(x) for x in results]
    slopes = differentiation.matching(returned[1], returned[0], outputs, "tangent")
    _require_linear(ir.current().region.ops[mark:], detached[len(detached) // 2 :], slopes)
    attached = derivatives.attach([*outputs, *slopes], level)
    return differentiation.like(returned[0], map(differentiation.standing_for, results, attached))


def _no_tangent(x: object) -> object:
    return (
        arrays.result(ops.zeros(ir.Type(FLOAT, numbers.shape_of(x))))
        if numbers.is_numeric(x)
        else None
    )


def _require_linear(
    emitted: Sequence[Op], tangents: Sequence[Value], slopes: Sequence[Value]
) -> None:
    """A rule is only ever run on zeros, so any other use of its tangents would go unnoticed."""
    rule = Region.of(emitted)
    moving = set(filter(has_tangent, active_values(rule, tangents)))
    for op in rule.walk():
        used = {k for k, x in enumerate(op.operands) if x in moving}
        if used and not op.regions and not _is_linear(op, used):
            raise TypeError(
                f"the rule of a custom_jvp function must be linear in its tangents:\n{op.location}"
            )
    constant = (x.op.operands[0] if x.made_by(ops.view) and x.op else x for x in slopes)
    nonzero = [x.const is None or np.any(x.const) for x in constant]
    if tangents and any(itertools.compress((x not in moving for x in slopes), nonzero)):
        raise TypeError(
            "the rule of a custom_jvp function must be linear in its tangents, but ignores them"
        )


def _is_linear(op: Op, used: set[int]) -> bool:
    if op.primitive in (ops.multiply, ops.scale, ops.matmul, ops.fma):
        return not {0, 1} <= used
    if op.primitive is ops.divide:
        return used == {0}
    if op.primitive is ops.call:  # The arithmetic of complex numbers is in calls.
        return any(x.dtype.kind == "c" for x in op.operands)
    if isinstance(op.primitive, ops.Elementwise) and op.primitive not in (ops.add, ops.subtract):
        return used <= set(op.primitive.linear_in(op))
    return op.primitive not in (ops.reduce, ops.scatter) or bool(op.primitive.linear_in(op))
