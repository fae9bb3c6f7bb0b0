"""The IR op that stands for one node, and the pass that rewrites other ops towards it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from loopwise import ir, ops
from loopwise.ir import INDEX, Dim, Effect, Op, Shape, Type, Value
from loopwise.ops.shapes import common_shape
from loopwise.ops.unbounded import is_unbounded
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import prune, remove_dead_code

INT32: ir.DType = np.dtype(np.int32)
LIST = Type(np.dtype(object))
"""The type of a TensorList."""
BROADCAST_RANK = 5
"""TensorFlow broadcasts no more axes than this."""
INDEXED_RANK = 7
"""It slices, gathers and scatters along no more than this."""

_UNKNOWN_LENGTH = Value(Type(INDEX), None)


class NodeSpec(NamedTuple):
    """All about an instruction but its operands: its `inputs`, and then the result's lengths."""

    name: str
    attrs: tuple[tuple[str, Any], ...]
    inputs: int
    dtype: ir.DType | None
    """None if it has no result."""
    output: int
    """Which of the node's outputs is the result."""
    effect: Effect


class Instruction(ir.Private):
    """A TensorFlow op. One that `WRITES` a tape gives the new TensorList as its first output."""

    def __call__(
        self,
        name: str,
        inputs: Sequence[Value],
        type: Type,
        /,
        *,
        output: int = 0,
        effect: Effect = Effect.GUARDED,
        **attrs: Any,
    ) -> Value:
        spec = NodeSpec(name, tuple(attrs.items()), len(inputs), type.dtype, output, effect)
        return ir.current().emit(self, [*inputs, *map(ops.as_value, type.shape)], spec=spec)[0]

    def infer(self, op: Op) -> Sequence[Type]:
        spec: NodeSpec = op.attrs["spec"]
        shape = tuple(map(ops.as_dim, op.operands[spec.inputs :]))
        return [] if spec.dtype is None else [Type(spec.dtype, shape)]

    def effect(self, op: Op) -> Effect:
        spec: NodeSpec = op.attrs["spec"]
        return spec.effect

    def inputs_of(self, value: Value, name: str) -> Sequence[Value]:
        """The inputs of the instruction that made `value`, if it has this name."""
        op = value.made_by(self)
        if not op or op.attrs["spec"].name != name:
            return ()
        return op.operands[: op.attrs["spec"].inputs]


instruction = Instruction("instruction")


def pack(parts: Sequence[Value], axis: int = 0) -> Value:
    """`np.stack(parts, axis)`, for an axis that is not negative."""
    if all(x.const is not None for x in parts):
        return ir.constant(np.stack([x.const for x in parts], axis))
    dtype, shape = parts[0].type
    type = Type(dtype, (*shape[:axis], len(parts), *shape[axis:]))
    return instruction("Pack", parts, type, effect=Effect.PURE, axis=axis)


def vector(sizes: Iterable[Dim]) -> Value:
    """Lengths or positions as one input."""
    parts = tuple(sizes)
    static = all(isinstance(size, int) for size in parts)
    return _static_vector(parts) if static else pack([*map(ops.as_value, parts)])


@functools.lru_cache(maxsize=1024)
def _static_vector(sizes: Shape) -> Value:
    return ir.constant(sizes, INDEX)


def broadcast(x: Value, shape: Shape) -> Value:
    """`np.broadcast_to(x, shape)`."""
    if x.shape == shape:
        return x
    if x.shape:
        return instruction("BroadcastTo", [x, vector(shape)], Type(x.dtype, shape))
    return instruction("Fill", [vector(shape), x], Type(x.dtype, shape))


def filled(x: Value, shape: Shape) -> Value:
    """An operand that has this shape, or is a scalar that stands for all its elements."""
    return x if x.shape else ops.fill(x, shape)


def elementwise(name: str, operands: Sequence[Value], dtype: ir.DType, **attrs: Any) -> Value:
    """An instruction that acts on each element. It is left to broadcast its own operands."""
    shape = common_shape(instruction, operands)
    if len(shape) <= BROADCAST_RANK:
        operands = [unbroadcast(x) for x in operands]
    axes = range(-max(len(x.shape) for x in operands), 0)
    spanned = {k for x in operands for k in range(-len(x.shape), 0) if x.shape[k] != 1}
    type = Type(dtype, tuple(shape[k] if k in spanned else 1 for k in axes))
    return broadcast(instruction(name, operands, type, effect=Effect.PURE, **attrs), shape)


def math_op(name: str, *operands: Value) -> Value:
    """An `elementwise` instruction whose result has the dtype of its operands."""
    return elementwise(name, operands, operands[0].dtype)


def unbroadcast(x: Value) -> Value:
    sources = *instruction.inputs_of(x, "BroadcastTo")[:1], *instruction.inputs_of(x, "Fill")[1:]
    return sources[0] if sources else x


Rule: TypeAlias = Callable[[Op], "Value | Sequence[Value] | None"]
"""Emits what replaces an op, whose operands are already rewritten. None keeps the op."""


def expand(function: ir.Function, rules: Mapping[ir.Primitive, Rule]) -> ir.Function:
    """Apply the rules, also to the ops that they emit, until none applies."""
    while any(op.primitive in rules for op in function.body.walk()):
        expander = _Expander(rules)
        function = remove_dead_code(expander.function(function, {}))
        if not expander.changed:
            break
    return function


class _Expander(Rewriter):
    def __init__(self, rules: Mapping[ir.Primitive, Rule]) -> None:
        super().__init__()
        self.rules = rules
        self.changed = False

    def op(self, op: Op) -> Sequence[Value]:
        if rule := self.rules.get(op.primitive):
            copy = Op(op.primitive, self.values(op.operands), (), op.attrs, op.location)
            copy.results = tuple(Value(self.type(x), None) for x in op.results)
            if (results := rule(copy)) is not None:
                self.changed = True
                return [results] if isinstance(results, Value) else results
        return super().op(op)


def forget_lengths(function: ir.Function) -> ir.Region:
    """Drop, in place, the run-time lengths that only types need: a graph's arrays know their own.

    What is left is no longer well-typed IR, and only serves for emitting.
    """
    values = list(function.body.params)
    for op in function.body.walk():
        values += (*op.results, *(param for region in op.regions for param in region.params))
        if op.primitive is instruction:
            op.operands = op.operands[: op.attrs["spec"].inputs]
    for x in values:
        known = (None,) if is_unbounded(x) else x.shape
        x.shape = tuple(size if isinstance(size, int) else _UNKNOWN_LENGTH for size in known)
    prune(function.body)
    return function.body
