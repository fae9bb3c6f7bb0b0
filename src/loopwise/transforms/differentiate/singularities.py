"""An infinite slope that meets a slope of zero, as in `cbrt(x) ** 3` at 0.

Their product is taken to be zero, so that what a program discards adds nothing to a derivative.
That is right for a zero that holds nearby, as that of a mask or a clip. It is wrong for a curve
that is flat at just that point. So where such a curve may meet an infinite slope, its zero is
replaced by a *trace*: a number far too small to matter, unless it is multiplied by infinity. The
derivative is then not finite. Traces that reach the result are removed from it.

- A root, as `sqrt` at 0 or `arccos` at 1, may meet a later product of two zeros, or a later
  function at a flat point: `sqrt(x) ** 2`.
- A root that can undo an odd power may also meet an earlier one: `cbrt(x ** 3)`.
- A pole of a quotient, a power or a logarithm may meet a function that is finite there:
  `1 / (1 / x)`.

Slopes can also cancel to zero, as in `y - sin(y)` of a root `y`, and round a trace away. So an op
that joins two elementwise uses of one root has a slope of NaN at the root's singularity.

A length, the root of a sum of squares, is no singularity: it has a kink, and a finite mean slope.
"""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from loopwise import ir, ops
from loopwise.ir import Function, Op, Region, Value
from loopwise.ir.dataflow import Dataflow, Edges
from loopwise.ops import derivatives
from loopwise.ops.parts import by_parts, split, total
from loopwise.transforms.differentiate.forward import push_forward
from loopwise.transforms.differentiate.survey import Survey, is_square, operation
from loopwise.transforms.rewrite import Rewriter

_POWERS = "power", "float_power", "_power"
_ROOTS = "sqrt", "cbrt", "arcsin", "arccos", "arccosh", "gammainc", "gammaincc", "betainc"
_LOGARITHMS = "log", "log2", "log10", "log1p"
_NEVER_FLAT = (
    *(*_LOGARITHMS, "exp", "exp2", "expm1", "logaddexp", "logaddexp2", "expit", "erf", "erfc"),
    *("tan", "tanh", "sinh", "arctan", "arctan2", "arcsinh", "arctanh", "reciprocal", "divide"),
    *("sqrt", "cbrt", "arcsin", "arccos", "arccosh", "hypot", "absolute", "ldexp"),
)
_PIECEWISE_LINEAR = "fmax", "fmin", "fmod", "remainder", "floor_divide", "divmod", "heaviside"
_UNBOUNDED = *_LOGARITHMS, "sqrt", "cbrt", "hypot", "absolute", "fmax", "fmin", "multiply"
"""Subroutines that give infinity for infinity."""
_LOOKBACK = 12
"""The sign of a value is worked out through this many ops."""


class Exposure(NamedTuple):
    """What a function is exposed to by its caller."""

    after_root: bool = False
    before_root: bool = False
    after_pole: bool = False


class Singularities:
    """The ops in a region that need a trace. It is false if there are none."""

    def __init__(self, survey: Survey, exposure: Exposure) -> None:
        self.survey, code = survey, survey.differentiated
        given = survey.inputs if exposure.after_root else []
        is_root = _is_root_beyond_first if survey.order > 1 else _is_root
        roots = [*given, *(x for op in code if is_root(op) for x in op.results)]
        self.steep = Dataflow(survey.region, self._finite).reached(roots) if roots else set()
        given = survey.outputs if exposure.before_root else []
        odd = (x for op in code if _is_odd_root(op) for x in _bases(op))
        self.undone = survey.before([*given, *odd]) & survey.active
        given = survey.inputs if exposure.after_pole else []
        poles = [*given, *(x for op in code if self._is_pole(op) for x in op.results)]
        self.infinite = Dataflow(survey.region, self._unbounded).reached(poles) if poles else set()
        self.flat = {op: found for op in code if (found := self._flat_in(op))}
        self.absorbing = {op: found for op in code if (found := self._absorbed_by(op))}
        self.joining = dict(_joins(code, survey))

    def __bool__(self) -> bool:
        return bool(self.flat or self.absorbing or self.joining)

    def exposure_of(self, call: Op) -> Exposure:
        return Exposure(
            not self.steep.isdisjoint(call.operands),
            not self.undone.isdisjoint(call.results),
            not self.infinite.isdisjoint(call.operands),
        )

    def _is_pole(self, op: Op) -> bool:
        if op.callee:
            return _has(op.callee, _pole_of)
        operand = _pole_of(op)
        if operand is None or operand not in self.survey.active:
            return False
        return self.survey.order > 1 or _sign(operand) is _Sign.ANY  # Else the mean slope is 0.

    def _finite(self, op: Op) -> Edges:
        """The edges along which a root at zero leaves a value finite."""
        operand = _pole_of(op) if not op.callee else None
        while operand and (move := operand.made_by(ops.view) or operand.made_by(ops.reshape)):
            operand = move.operands[0]
        if not (operand and operand.made_by(ops.sqrt)):
            return self.survey.edges(op)
        return [(op.operands[:1], op.results)] if op.primitive is ops.divide else ()

    def _unbounded(self, op: Op) -> Edges:
        """The edges along which infinity stays infinite."""
        if operation(op) == "divide":
            return [(op.operands[:1], op.results)]
        ends = op.primitive is ops.call and operation(op) not in (*_UNBOUNDED, *_POWERS)
        return () if ends else self.survey.edges(op)

    def _flat_in(self, op: Op) -> Sequence[int]:
        """The operands in which `op` may be flat where that matters."""
        exposed = self.survey.active if op.results[0] in self.undone else self.steep
        positions = [k for k, x in enumerate(op.operands) if x in exposed and x.dtype.kind in "fc"]
        if op.primitive is ops.reduce:
            return [0] if operation(op) == "multiply" and 0 in positions else []
        if op.primitive is ops.matmul:
            return [0] if positions == [0, 1] else []
        is_product = op.primitive is ops.fma or operation(op) == "multiply"
        if is_product and op.primitive is not ops.scatter:
            # Either tangent will do. That of a loop's state is the longer in coming.
            return [int(op.operands[0].op is None)] if positions[:2] == [0, 1] else []
        if not _is_curved_call(op) or operation(op) in _NEVER_FLAT:
            return []
        return [k for k in positions if k == 0 or operation(op) not in _POWERS]

    def _absorbed_by(self, op: Op) -> Sequence[int]:
        """The operands that may be at a pole while the result is finite."""
        name = operation(op)
        if name == "divide":
            return [1] if op.operands[1] in self.infinite else []
        if not _is_curved_call(op) or name in (*_UNBOUNDED, "sin", "cos", "tan"):
            return []
        return [k for k, x in enumerate(op.operands) if x in self.infinite]

    def with_traces(self, op: Op, results: Sequence[Value], copier: Rewriter) -> Sequence[Value]:
        """The copy of the results of `op`, with a trace added to their tangents where it is due."""
        flat, absorbed = self.flat.get(op, ()), self.absorbing.get(op, ())
        joined = self.joining.get(op, ())
        if not (flat or absorbed or joined) or any(x.dtype.kind not in "fc" for x in results):
            return results
        operands, tangents = self._detach(copier.values(op.operands))
        traces = [_flat_trace(op, operands, k, tangents[k]) for k in flat]
        traces += (_pole_trace(operands[k], tangents[k]) for k in absorbed)
        values, own = self._detach(results)
        for root, source in joined:
            (*inputs, _), (*_, tangent) = self._detach(copier.values([*root.operands, source]))
            is_singular = _is_infinite(*_slopes(root, inputs, 0))
            unknown = ops.select(is_singular, ir.constant(np.nan, tangent.dtype), 0)
            traces.append(ops.scale(tangent, unknown))
        added = (total([x, *(_like(trace, x) for trace in traces)]) for x in own)
        return derivatives.attach([*values, *added], self.survey.level)

    def _detach(self, values: Sequence[Value]) -> tuple[Sequence[Value], Sequence[Value]]:
        """The values without tangents, and zeros that have those."""
        pairs = [derivatives.detach([x], self.survey.level) for x in values]
        return [x for x, _ in pairs], [zero for _, zero in pairs]


def without_traces(slope: Value, region: Region) -> Value:
    """A derivative of `region`, in which what can only be the rest of a trace is exactly zero."""

    def cleaned(x: Value) -> Value:
        is_trace = ops.less(ops.absolute(x), float(np.finfo(x.dtype).tiny) ** 0.7)
        return ops.subtract(x, derivatives.stop_gradient(ops.select(is_trace, x, 0)))

    has_traces = any(op.primitive is ops.trace for op in region.reach())
    return by_parts(cleaned, slope) if has_traces else slope


# Where slopes are infinite


def _has(function: Function, found_in: Callable[[Op], object]) -> bool:
    return function.derive(found_in, lambda: any(map(found_in, function.body.walk())))


def _exponent(op: Op) -> float | None:
    exponent = op.operands[1]
    return None if exponent.const is None or exponent.shape else float(exponent.const.real)


def _is_any_root(op: Op) -> bool:
    """Whether `op` has an infinite slope at some point where it is finite."""
    if op.callee:
        return _has(op.callee, _is_any_root)
    if operation(op) not in _POWERS:
        return operation(op) in _ROOTS
    exponent, conversion = _exponent(op), op.operands[1].made_by(ops.convert)
    is_whole = conversion and conversion.operands[0].dtype.kind in "biu"
    return not is_whole and (exponent is None or 0 < exponent < 1)


def _is_root(op: Op) -> bool:
    """Whether it is one that matters for a first derivative. That of a square does not."""
    if op.callee:
        return _has(op.callee, _is_root)
    is_at_zero = operation(op) in ("sqrt", "cbrt", *_POWERS)
    return _is_any_root(op) and not (is_at_zero and _sign(op.operands[0]))


def _is_root_beyond_first(op: Op) -> bool:
    """The same for a higher one. A length is left to `kinks.py`."""
    return _is_root(op) if op.primitive is ops.sqrt else _is_any_root(op)


def _is_odd_root(op: Op) -> bool:
    if op.callee:
        return _has(op.callee, _is_odd_root)
    return operation(op) in ("cbrt", *_POWERS) and _is_root(op)


def _bases(op: Op) -> Sequence[Value]:
    return op.operands if op.callee else op.operands[:1]


def _joins(code: Sequence[Op], survey: Survey) -> Iterator[tuple[Op, list[tuple[Op, Value]]]]:
    """Where slopes may cancel around roots: the op, and each root with the value to blame."""
    roots: dict[Value, list[Op]] = {}
    for op in filter(_is_smooth_elementwise, code):
        reaching = Counter(root for x in dict.fromkeys(op.operands) for root in roots.get(x, ()))
        roots[op.results[0]] = [op] if _is_root(op) else [x for x in reaching if reaching[x] == 1]
        joined = [(root, root.results[0]) for root in reaching if reaching[root] > 1]
        terms = op.operands[0].made_by(ops.add) or op.operands[0].made_by(ops.subtract)
        if operation(op) == "cbrt" and terms and survey.active.issuperset(terms.operands):
            joined.append((op, terms.operands[0]))
        if joined:
            yield op, joined


def _is_curved_call(op: Op) -> bool:
    """Not the slope that an inner derivative took: it gave that its own traces."""
    name = operation(op)
    return op.primitive is ops.call and name not in _PIECEWISE_LINEAR and "_slope" not in name


def _is_smooth_elementwise(op: Op) -> bool:
    is_elementwise = isinstance(op.primitive, ops.Elementwise) or op.primitive is ops.call
    may_discard = operation(op) in ("select", "scale", "maximum", "minimum", *_PIECEWISE_LINEAR)
    return is_elementwise and not may_discard and op.results[0].dtype.kind == "f"


def _pole_of(op: Op) -> Value | None:
    """The operand at whose zero `op` is infinite, if that can be zero. For a call, any operand."""
    name = operation(op)
    if op.callee:
        return op.operands[0] if op.operands and _has(op.callee, _pole_of) else None
    if name in _POWERS and op.primitive is ops.call:
        exponent = _exponent(op)
        position = 0 if exponent is not None and exponent < 0 else None
    else:
        position = {"divide": 1, "reciprocal": 0, **dict.fromkeys(_LOGARITHMS, 0)}.get(name)
    if position is None or _sign(op.operands[position]) is _Sign.POSITIVE:
        return None
    return op.operands[position]


class _Sign(enum.IntEnum):
    ANY = 0
    SQUARE = 1
    """Not negative, and the same on both sides of a zero."""
    POSITIVE = 2


def _sign(x: Value, depth: int = _LOOKBACK) -> _Sign:
    if x.dtype.kind == "c":
        return _Sign.ANY
    if x.const is not None:
        return _Sign(int(np.all(x.const >= 0)) + int(np.all(x.const > 0)))
    if not (op := x.op) or not depth:
        return _Sign.ANY
    name, parts = operation(op), (_sign(y, depth - 1) for y in op.operands)
    if name in ("exp", "exp2", "cosh", "expit"):
        return _Sign.POSITIVE
    if is_square(op) or (op.primitive is ops.matmul and _is_dot_with_itself(op)):
        return _Sign.SQUARE
    if name in _POWERS and (exponent := _exponent(op)) and exponent > 0 and exponent % 2 == 0:
        return _Sign.SQUARE
    if op.primitive in (ops.view, ops.reshape, ops.convert):
        return _Sign.SQUARE if x.dtype != op.operands[0].dtype == ir.INDEX else next(parts)
    if name == "sqrt" or (name in _POWERS and (_exponent(op) or 0) > 0):
        return next(parts)
    if name in ("add", "maximum", "multiply", "divide") and op.primitive is not ops.scatter:
        least, most = sorted(parts)
        if name == "maximum" and most is _Sign.POSITIVE:
            return most
        return most if name == "add" and least else least
    return _Sign.ANY


def _is_dot_with_itself(product: Op) -> bool:
    def origin(x: Value) -> Value:
        return origin(op.operands[0]) if (op := x.made_by(ops.reshape)) else x

    a, b = product.operands
    return product.results[0].shape[-2:] == (1, 1) and origin(a) is origin(b)


# The traces


def _flat_trace(op: Op, operands: Sequence[Value], position: int, tangent: Value) -> Value:
    """A trace of the tangent of one operand, where `op` is flat in it."""
    tangent = total(split(tangent))
    if op.primitive is ops.reduce:
        zeros = _is_zero(operands[0])
        several = ops.less(1, ops.sum_all(ops.cast(zeros, ir.INDEX), op.attrs["axes"]))
        is_flat = ops.bitwise_and(zeros, ops.fill_to(several, zeros.shape))
        return ops.sum_all(ops.trace(tangent, is_flat), op.attrs["axes"])
    if op.primitive is ops.matmul:
        zeros = ops.cast(_is_zero(operands[1]), tangent.dtype)
        return ops.matmul(ops.trace(tangent, _is_zero(operands[0])), zeros, scaled=True)
    if op.primitive is not ops.call or operation(op) == "multiply":
        return ops.trace(tangent, _is_zero(*operands[:2]))
    return ops.trace(tangent, _is_zero(*_slopes(op, operands, position)))


def _slopes(op: Op, operands: Sequence[Value], position: int) -> Iterator[Value]:
    """Of the results of an elementwise op, in one operand."""
    alone = Region.of([])
    with ir.current().inside(alone):
        alone.params = [Value(x.type, alone) for x in operands]
        alone.results = [*ir.current().emit(op.primitive, alone.params, **op.attrs)]
    one = ops.fill(ir.constant(1, operands[position].dtype), operands[position].shape)
    direction = [one if k == position else None for k in range(len(operands))]
    return (x for x in push_forward(alone, operands, [direction])[1][0] if x)


def _pole_trace(operand: Value, tangent: Value) -> Value:
    """As a product with a slope, so that it merges with the op's own."""
    tangent = total(split(tangent))
    return ops.scale(tangent, ops.trace(ir.constant(1, tangent.dtype), _is_infinite(operand)))


def _is_infinite(x: Value) -> Value:
    return ops.any_of(ops.equal(ops.absolute(part), np.inf) for part in split(x))


def _is_zero(*values: Value) -> Value:
    return ops.all_of(ops.equal(part, 0) for x in values for part in split(x))


def _like(trace: Value, x: Value) -> Value:
    """A real trace, for each part of `x`."""
    parts = [ops.cast(trace, part.dtype) for part in split(x)]
    return ops.complex_(*parts) if len(parts) == 2 else parts[0]
