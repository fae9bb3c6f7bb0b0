"""Lowering a call of one of NumPy's routines, which takes any strides."""

from collections.abc import Sequence

from loopwise.ir import Dim, Op, Type
from loopwise.ops import dims, memory, routines
from loopwise.transforms.lower import loops
from loopwise.transforms.lower.arrays import Array, Stored


def lower_routine(op: Op, operands: Sequence[Array], results: Sequence[Type]) -> Sequence[Array]:
    routine, count = op.attrs["routine"], routines.run_routine.leading(op)
    inputs = [x if isinstance(x, Stored) else x.copy() for x in operands]
    outputs = [Stored.allocate(*x) for x in results]
    leading = outputs[0].shape[:count]

    def core(x: Stored, index: Sequence[Dim] = ()) -> memory.Strided:
        offset, rank = dims.dot(index, x.strides[: len(index)], x.offset), len(index)
        return memory.Strided(x.buffer, offset, x.shape[rank:], x.strides[rank:])

    def task(number: Dim) -> None:
        index = dims.unravel(number, leading) if leading else ()
        arrays = [core(x, index) for x in (*inputs, *outputs)]
        if routine.name == routines.SORT:  # A lane's row is sorted apart from the others'.
            length = inputs[0].shape[-1:] if loops.in_lanes() else (0,)
            arrays.append(core(Stored.allocate(inputs[0].dtype, length)))
        memory.call_routine(routine, arrays)

    loops.in_threads(dims.product(leading), task)
    return outputs
