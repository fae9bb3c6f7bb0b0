"""The form that each value has while a function is lowered, and which buffers may be reused."""

from collections.abc import Sequence

from loopwise import ir, ops
from loopwise.ir import INDEX, Dim, Op, Region, Shape, Type, Value
from loopwise.ops import dims, memory
from loopwise.ops.parts import part_dtype
from loopwise.transforms.lower import tiles
from loopwise.transforms.lower.arrays import Array, Contents, Lazy, Scalars, Stored, Tape
from loopwise.transforms.lower.lifetimes import Lifetimes
from loopwise.transforms.sizes import is_small

FUSED_DEPTH = 48
"""The longest chain of ops that is fused into one loop."""


class Environment:
    def __init__(self, body: Region) -> None:
        self.lifetimes = Lifetimes(body)
        self.arrays: dict[Value, Array] = {}
        self.constants: dict[Value, Array] = {}

    def region(self, region: Region) -> list[Array]:
        """Lower its ops, and give its results."""
        raise NotImplementedError

    def array(self, value: Value) -> Array:
        if value.region:
            return self.arrays[value]
        if not value.shape:
            return Scalars.of(value)
        if value not in self.constants:
            stored = Stored.constant(value.const)
            self.constants[value] = stored.scalars() if self.in_registers(value) else stored
        return self.constants[value]

    def dim(self, size: Dim) -> Dim:
        return size if isinstance(size, int) else ops.as_dim(self.array(size).at(()))

    def type(self, value: Value) -> Type:
        return Type(value.dtype, tuple(map(self.dim, value.shape)))

    def in_registers(self, value: Value) -> bool:
        return not value.shape or (is_small(value.shape) and value not in self.lifetimes.addressed)

    def parameter(self, param: Value, strided: bool) -> Array:
        """Add the lowered form of `param` to the parameters of the present region."""
        region, (dtype, shape) = ir.current().region, self.type(param)
        if not shape:
            return self.scalar_parameters(param)
        buffer = region.add_param(memory.buffer_type(part_dtype(dtype)))
        if strided:
            return Stored(dtype, shape, buffer, tuple(region.add_param(Type(INDEX)) for _ in shape))
        return Stored(dtype, shape, buffer, dims.row_major_strides(shape))

    def scalar_parameters(self, param: Value) -> Scalars:
        region, type = ir.current().region, self.type(param)
        part = Type(part_dtype(type.dtype))
        return Scalars.from_parts(type, iter(lambda: region.add_param(part, param.known_bounds), 0))

    def settle(self, value: Value, array: Array) -> Array:
        """Give a new array the form that suits its uses."""
        if isinstance(array, Tape | Contents):
            return array
        if self.in_registers(value):
            return array if isinstance(array, Scalars) else array.scalars()
        if isinstance(array, Stored) and array.whole:
            return array
        recomputed = array.costly and not self.lifetimes.used_once(value)
        deep = isinstance(array, Lazy) and array.depth > FUSED_DEPTH
        victims = (self.arrays.get(other) for other in self.lifetimes.outlives[value] - {value})
        in_the_way = array.reads and any(x and x.reads & array.reads for x in victims)
        is_packed = value in self.lifetimes.repeated_factors and tiles.would_copy(array)
        needs_buffer = isinstance(array, Scalars) or recomputed or deep or in_the_way or is_packed
        return array.copy() if needs_buffer else array

    def owned(self, op: Op, array: Array) -> Stored | None:
        """`array`, if it is a whole buffer that nothing needs after `op`."""
        if not (isinstance(array, Stored) and array.whole):
            return None
        needed = any(array.identity in self.arrays[x].reads for x in self.lifetimes.live_after[op])
        return None if needed else array

    def overwritable(
        self, op: Op, array: Array, sources: Sequence[Array], written: Shape
    ) -> tuple[Scalars | Stored, Sequence[Array]]:
        """Where `op` can build its result, starting from `array`; and sources safe to read then."""
        if self.in_registers(op.results[0]) and is_small(written):
            return array.scalars(), sources
        place = self.owned(op, array) or array.copy()
        return place, [x.copy() if place.identity in x.reads else x for x in sources]
