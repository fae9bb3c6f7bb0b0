"""What is known of a region that is about to be differentiated."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from loopwise import ir, ops
from loopwise.ir import Op, Region, Value
from loopwise.ir.dataflow import Dataflow, Edges, backwards, through_regions
from loopwise.ops import derivatives
from loopwise.transforms.differentiate.activity import RULES, has_tangent


def fine(dtype: ir.DType) -> float:
    """A distance up to this is too small for finite differences to stay within."""
    return 2 * float(np.cbrt(np.finfo(dtype).eps))


def influence(op: Op) -> Edges:
    """Every way in which one value decides another."""
    if not op.regions:
        return [(op.operands, op.results)]
    return [*through_regions(op), (ir.controls(op), op.results)]


def logic(op: Op) -> Edges:
    """Those that lead to flags and integers."""
    return ((a, [y for y in b if not has_tangent(y)]) for a, b in influence(op))


def flags(op: Op) -> Edges:
    """Those that lead to flags."""
    return ((a, [y for y in b if y.dtype == ir.BOOL]) for a, b in influence(op))


def steering(op: Op) -> Edges:
    """Those that lead from flags and integers, unless they are held constant."""
    if op.primitive is derivatives.stop_gradient:
        return ()
    return (([x for x in a if not has_tangent(x)], b) for a, b in influence(op))


def counting(op: Op) -> Edges:
    """The ways in which an integer is used as a number, and not as an index or in a test."""
    if op.regions:
        edges = through_regions(op)
    elif isinstance(op.primitive, ops.Elementwise) or op.primitive in (ops.call, ops.apply):
        edges = [(op.operands, op.results)]
    else:
        data = 2 if op.primitive in (ops.update, ops.scatter, ops.matmul) else 1
        is_data = op.primitive not in (derivatives.stop_gradient, ops.iota, ops.undefined)
        edges = [(op.operands[:data], op.results)] if is_data else []
    return (([x for x in a if x.dtype.kind in "iu"], b) for a, b in edges)


def operation(op: Op) -> str:
    """What `op` does to elements, by NumPy's name: as a primitive, a reduction or a subroutine."""
    return str(op.attrs.get("callee") or op.attrs.get("combine") or op.primitive)


def is_length(op: Op) -> bool:
    """Whether `op` gives a distance from zero, and so has a kink there."""
    return operation(op) in ("absolute", "hypot", "sqrt") and op.results[0].dtype.kind == "f"


def is_square(op: Op) -> bool:
    return op.primitive is ops.multiply and op.operands[0] is op.operands[1]


def is_users_loop(op: Op) -> bool:
    return ir.is_loop(op) and "library" not in op.attrs


def sides_of(op: Op) -> Sequence[Value]:
    """The two numbers that `op` compares, if it does. To take a sign is to compare with zero."""
    position = {"sign": 0, "signbit": 0, "heaviside": 0, "copysign": 1}.get(operation(op))
    if position is not None and (x := op.operands[position]).dtype.kind == "f":
        return x, ir.constant(0, x.dtype)
    return op.operands if op.primitive in (ops.less, ops.less_equal, ops.equal) else ()


def scopes(region: Region) -> list[Region]:
    """It and the regions in it that repeat, but for the library's. Jumps stay within those."""
    repeating = (op for op in region.walk() if op.regions and op.primitive is not ops.cond)
    return [region, *(x for op in repeating if "library" not in op.attrs for x in op.regions)]


def tests_in(scope: Region) -> Iterator[tuple[Op, Op]]:
    """The comparisons in `scope` and its branches, each after the op of `scope` that holds it."""
    for op in scope.ops:
        if sides_of(op):
            yield op, op
        elif op.primitive is ops.cond:
            yield from ((op, test) for side in op.regions for _, test in tests_in(side))


class Roles(NamedTuple):
    """What a region's parameters and results are to the code around it, a flag for each.

    The words are those of `Survey`.
    """

    active: tuple[bool, ...]
    useful: tuple[bool, ...]
    decisive: tuple[bool, ...]


class Survey:
    def __init__(self, region: Region, roles: Roles, level: object, order: int) -> None:
        """`order` counts this differentiation and those around it."""
        self.region, self.roles, self.level, self.order = region, roles, level, order
        self.inputs = [*compress(region.params, roles.active)]
        self.outputs = [*compress(region.results, roles.useful)]

    def edges(self, op: Op) -> Edges:
        """The ways that tangents take through `op`."""
        return RULES[op](op, self.level)

    def after(self, values: Iterable[Value]) -> set[Value]:
        return self._forwards.reached(values)

    def before(self, values: Iterable[Value]) -> set[Value]:
        return self._backwards.reached(values)

    @cached_property
    def _forwards(self) -> Dataflow:
        return Dataflow(self.region, self.edges)

    @cached_property
    def _backwards(self) -> Dataflow:
        return backwards(self.region, self.edges)

    @cached_property
    def active(self) -> set[Value]:
        """The values that have a tangent."""
        return set(filter(has_tangent, self.after(self.inputs)))

    @cached_property
    def useful(self) -> set[Value]:
        """The floats whose tangents would reach the outputs, and the integers they are made of."""
        floats = filter(has_tangent, self.before(self.outputs))
        return backwards(self.region, counting).reached([*floats, *self.outputs])

    @cached_property
    def decisive(self) -> set[Value]:
        """The useful values, and the flags and indices that choose them."""
        chosen = compress(self.region.results, self.roles.decisive)
        return backwards(self.region, steering).reached([*self.useful, *chosen])

    @cached_property
    def differentiated(self) -> list[Op]:
        """The ops without regions through which tangents reach the outputs, in order."""
        code = (op for op in self.region.walk() if not op.regions)
        both = self.active & self.useful
        return [op for op in code if not both.isdisjoint(op.results)]

    def roles_of(self, call: Op) -> Roles:
        return Roles(
            tuple(x in self.active for x in call.operands),
            tuple(x in self.useful for x in call.results),
            tuple(x in self.decisive for x in call.results),
        )

    def compares_active(self, op: Op) -> bool:
        """Whether `op` compares floats with tangents, other than to see that they are finite."""
        if not (sides := sides_of(op)) or sides[0] is sides[1]:
            return False
        is_range_check = any(x.const is not None and not np.isfinite(x.const).all() for x in sides)
        return not is_range_check and not self.active.isdisjoint(sides)

    def is_size(self, x: Value) -> bool:
        """Whether `x` may be made of absolute values, roots or squares, as an error would be."""
        return x in self._sizes

    @cached_property
    def _sizes(self) -> set[Value]:
        def keeps_sign(op: Op) -> Edges:
            is_difference = op.primitive in (ops.subtract, ops.fma, ops.call)
            return () if is_difference else self.edges(op)

        makers = (
            op
            for op in self.region.walk()
            if is_length(op) or is_square(op) or op.primitive in (ops.matmul, ops.apply)
        )
        return Dataflow(self.region, keeps_sign).reached(x for op in makers for x in op.results)
