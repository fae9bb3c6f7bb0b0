"""Sums of shifted arrays, as the derivative of a stencil is.

The transpose of `x[1:] - x[:-1]` adds one array to zeros at two offsets. Done as written, that is
a pass to clear a buffer and one for each term. Here each element gathers its own terms instead, so
the sum needs no buffer. That takes a test for each term, which is cheap in lanes, since all of them
are at one index.
"""

from loopwise import ops
from loopwise.ir import Op, Shape, Value
from loopwise.ops import Window, dims
from loopwise.transforms.lower.arrays import Array, Lazy, element_of
from loopwise.transforms.lower.loops import in_lanes
from loopwise.transforms.sizes import is_small, most_elements


class Shifts(Lazy):
    """Such a sum, to which more terms can be added."""


def suits(update: Op, base: Array) -> bool:
    window = ops.update.window(update)
    is_sum = update.attrs["add"] and (base.is_zeros or isinstance(base, Shifts))
    if not (is_sum and in_lanes() and base.dtype.kind == "f") or is_small(base.shape):
        return False
    is_block = window.steps == Window.whole(base.shape).steps
    is_fixed = all(isinstance(start, int) for start in window.starts)
    return is_block and is_fixed and 2 * most_elements(window.shape) >= most_elements(base.shape)


def added(base: Array, window: Window, term: Array) -> Shifts:
    def element(index: Shape) -> Value:
        own = tuple(map(dims.subtract, index, window.starts))
        is_inside = ops.all_of(map(dims.is_inside, map(ops.as_value, own), window.shape))
        total = base.at(index)
        more = ops.branch(
            is_inside, lambda: [ops.add(total, element_of(term, own))], lambda: [total]
        )
        return more[0]

    return Shifts(base.dtype, base.shape, element, [base, term], in_step=False)
