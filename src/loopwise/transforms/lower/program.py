"""Lowering a whole function: choosing each array's form, control flow, and the boundary."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from loopwise import ir, ops
from loopwise.ir import INDEX, Callee, Dim, DType, Function, Op, Region, Value
from loopwise.ops import Window, dims, memory
from loopwise.ops.parts import part_count, part_dtype, split
from loopwise.transforms.lower import joins, loops, rows, rules
from loopwise.transforms.lower.arrays import Array, Scalars, Stored, zero
from loopwise.transforms.lower.environment import Environment
from loopwise.transforms.lower.loops import Level
from loopwise.transforms.simplify import remove_dead_code
from loopwise.transforms.sizes import is_small

TRIVIAL_OPS = 16
"""A callee of up to this many ops is always inlined."""
INLINED_OPS = 600
"""A larger one is inlined if all its copies together come to no more than this."""


class Convention:
    """How a function is called once it is lowered. It returns its results through `allocate`."""

    def __init__(self, function: Function, strided: Collection[int] = ()) -> None:
        params = list(enumerate(function.body.params))
        self.results = [(x.dtype, len(x.shape)) for x in function.body.results]
        self.parameters = [part for k, x in params for part in _parts(x, k in strided)]
        """The dtype and rank of each of the lowered function's."""
        self.composite = [
            k for k, x in params[::-1] if (k in strided if x.shape else x.dtype.kind == "c")
        ]
        """Of strided arrays and complex scalars, last first. They take several parameters."""

    def flatten(self, arguments: Sequence[Any]) -> list[Any]:
        """The arguments of the lowered function, with each array standing for its buffer."""
        flat = list(arguments)
        for k in self.composite:
            if getattr(x := arguments[k], "ndim", 0):
                flat[k + 1 : k + 1] = (stride // x.itemsize for stride in x.strides)
            else:
                flat[k : k + 1] = x.real, x.imag
        return flat


def _parts(param: Value, is_strided: bool) -> list[tuple[DType, int]]:
    if rank := len(param.shape):
        return [(param.dtype, rank), *[(INDEX, 0)] * (rank * is_strided)]
    return [(part_dtype(param.dtype), 0)] * part_count(param.dtype)


def lower(function: Function, strided: Collection[int] = (), vector_bytes: int = 0) -> Function:
    """Each parameter becomes its real scalars, or a buffer.

    The arrays at the positions in `strided` are followed by their strides, in elements. The others
    are in row-major order. `vector_bytes` is the size of a hardware vector, if there are lanes.
    """
    with ir.Builder().active() as builder:
        lowering = Lowering(function.body, vector_bytes=vector_bytes)
        for position, result in enumerate(lowering.function(function.body, strided)):
            _output(result, position)
    return remove_dead_code(Function(function.name, builder.root))


def _precedes(shape: Sequence[Dim], allocation: Op) -> bool:
    """Whether the sizes are known where a buffer is allocated, perhaps in another shape."""
    earlier = ir.current().root.ops[: ir.current().root.ops.index(allocation)]
    return all(isinstance(size, int) or size.op is None or size.op in earlier for size in shape)


def _output(array: Array, position: int) -> None:
    """Hand the array's own buffer to Python if it has one, and otherwise a copy."""
    allocation = array.buffer.op if isinstance(array, Stored) and array.fills_buffer else None
    shape = [*array.shape, 2] if array.dtype.kind == "c" else [*array.shape]
    if not allocation or "output" in allocation.attrs or not _precedes(shape, allocation):
        allocation = array.copy().buffer.op
        assert allocation
    allocation.operands = tuple(map(ops.as_value, shape))
    allocation.attrs["output"] = position
    allocation.effect = allocation.primitive.effect(allocation)


def _build_in(place: Stored, array: Array) -> bool:
    """If `array` fills a buffer allocated just now, let `place` be that buffer, and save a copy."""
    if not isinstance(array, Stored) or array.offset != 0 or array.berth or array.dtype.kind == "c":
        return False
    allocation = array.buffer.made_by(memory.allocate)
    if not allocation or "zeros" in allocation.attrs:
        return False
    if array.buffer.region is not ir.current().region or not array.is_dense():
        return False
    sizes = [*map(ops.as_dim, allocation.operands)]
    if [x for x in sizes if x != 1] != [x for x in place.shape if x != 1]:
        return False
    allocation.primitive, allocation.attrs = memory.within, {}
    allocation.operands = place.buffer, ops.as_value(place.offset)
    allocation.effect = memory.within.effect(allocation)
    return True


def _lower_callee(callee: Callee) -> Callee:
    def make() -> Callee:
        body = callee.function.body
        with ir.Builder().active() as builder, loops.running_on(Level.LANES):
            results = Lowering(body, in_callee=True).function(body)
            builder.root.results = [part for x in results for part in x.parts(())]
        return Callee(remove_dead_code(Function(callee.function.name, builder.root)))

    return callee.function.derive(lower, make)


def _size(callee: Callee) -> int:
    """The number of ops on the usual path, where calls in branches are taken to be rare."""
    body = callee.function.body
    calls = [op.attrs["callee"] for op in body.ops if op.primitive is ops.call]
    return sum(1 for _ in body.walk()) + sum(map(_size, calls))


def _count_calls(region: Region, copies: int, counts: Counter[Callee]) -> None:
    for op in region.walk():
        if op.primitive is ops.call:
            shape = op.results[0].shape
            unrolled = copies * ((ir.static_size(shape) or 1) if is_small(shape) else 1)
            counts[op.attrs["callee"]] += unrolled
            _count_calls(op.attrs["callee"].function.body, unrolled, counts)


class Lowering(Environment):
    def __init__(
        self,
        body: Region,
        calls: Counter[Callee] | None = None,
        *,
        in_callee: bool = False,
        vector_bytes: int = 0,
    ) -> None:
        super().__init__(body)
        self.in_callee = in_callee
        self.vector_bytes = vector_bytes
        self.calls = calls or Counter()
        if calls is None:
            _count_calls(body, 1, self.calls)

    def function(self, body: Region, strided: Collection[int] = ()) -> list[Array]:
        for position, param in enumerate(body.params):
            self.arrays[param] = self.parameter(param, position in strided)
        return self.region(body)

    def region(self, region: Region) -> list[Array]:
        builder = ir.current()
        for op in region.ops:
            builder.location = op.location or builder.location
            arrays = rules.RULES[op](self, op, [self.array(value) for value in op.operands])
            for value, array in zip(op.results, arrays or (), strict=True):
                self.arrays[value] = self.settle(value, array)
        return [self.array(value) for value in region.results]

    def call(self, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        callee: Callee = op.attrs["callee"]
        body, builder = callee.function.body, ir.current()
        key = (callee, *operands)
        if (earlier := builder.recall(key)) is not None:
            return earlier
        region = op.results[0].region
        rare = self.in_callee and region and region.parent
        budget = 0 if rare else INLINED_OPS
        is_trivial = sum(1 for _ in body.walk()) <= TRIVIAL_OPS
        if is_trivial or _size(callee) * self.calls[callee] <= budget:
            inner = Lowering(body, self.calls, in_callee=True)
            inner.arrays.update(zip(body.params, map(Scalars.of, operands), strict=True))
            results = [array.at(()) for array in inner.region(body)]
        else:
            parts = [part for operand in operands for part in split(operand)]
            returned = iter(ops.call(_lower_callee(callee), parts))
            results = [Scalars.from_parts(x.type, returned).at(()) for x in body.results]
        builder.remember(key, results)
        return results

    # Examples

    def pfor(self, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
        """The outermost `pfor` is launched. Those inside it are plain loops."""
        (body,), masked, count = op.regions, op.attrs["masked"], ops.as_dim(operands[0].at(()))
        launched = loops.is_outermost()
        in_lanes = launched and "threads" not in op.attrs
        vector_bytes = self.vector_bytes if in_lanes else 0
        stacks = [Stored.allocate(*self.type(result)) for result in op.results]
        for stack in stacks if masked else ():
            stack.write(Scalars.of(zero(stack.dtype)))

        def iterate(index: Value) -> None:
            self.arrays[body.params[0]] = Scalars.of(index)
            outer = {x: self.arrays[x] for x in rows.worth_staging(op)} if in_lanes else {}
            self.arrays |= {x: rows.staged(outer[x], index, vector_bytes) for x in outer}
            is_alone = launched and not in_lanes and not masked
            places = [is_alone and x.view(Window.row(x.shape, index)) for x in stacks]
            for stack, place, array in zip(stacks, places, self.region(body), strict=True):
                if not (place and place.shape and _build_in(place, array)):
                    rows.write(stack, index, array, vector_bytes)
            self.arrays |= outer

        if launched:
            loops.launch(count, iterate, examples=True, lanes=in_lanes, masked=masked)
        else:
            ops.repeat(count, iterate)
        return stacks

    def chunked(self, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
        total, size = (ops.as_dim(x.at(())) for x in operands)
        (body,), stacks = op.regions, [Stored.allocate(*self.type(x)) for x in op.results]

        def chunk(number: Dim) -> None:
            first = dims.multiply(number, size)
            count = dims.maximum(dims.minimum(dims.subtract(total, first), size), 1)
            for param, value in zip(body.params, (first, count), strict=True):
                self.arrays[param] = Scalars.of(ops.as_value(value))
            shapes = ((count, *stack.shape[1:]) for stack in stacks)
            windows = (Window.block((first, *[0] * len(x[1:])), x) for x in shapes)
            places = [stack.view(window) for stack, window in zip(stacks, windows, strict=True)]
            for place, array in zip(places, self.region(body), strict=True):
                if not _build_in(place, array):
                    place.write(array)

        loops.in_threads(dims.ceiling_divide(total, size), chunk)
        return stacks


rules.rule(ops.cond)(joins.cond)
rules.rule(ops.while_)(joins.while_)
rules.rule(ops.pfor)(Lowering.pfor)
rules.rule(ops.chunked)(Lowering.chunked)
