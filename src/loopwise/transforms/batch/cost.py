"""Whether a `pfor` runs faster as a batch than in lanes. The number of examples plays no part."""

from collections.abc import Sequence

from loopwise import ir, ops
from loopwise.ir import Dim, Op, Value
from loopwise.ops.routines import run_routine
from loopwise.ops.unbounded import Unbounded
from loopwise.transforms.variance import Variance

SHARED_MATRIX = 512
"""Products with a shared matrix of this many elements belong in BLAS."""
LARGE_ARRAY = 4096
"""A gang of arrays this large falls out of cache, and each is long enough to fill lanes alone."""
STREAMED_ARRAY = 128
"""With no loop to repay it, moving arrays this large into lanes costs more than the work."""
MODEST_LENGTH = 256


def likely_size(shape: Sequence[Dim]) -> int:
    """The number of elements, taking a run-time length to be modest."""
    sizes = (min(x.bounds[1], MODEST_LENGTH) if isinstance(x, Value) else x for x in shape)
    return ir.static_size(tuple(sizes)) or 1


def batch_preference(pfor: Op) -> str | None:
    """Why a batch is faster, if it is: an example does whole-array work on large arrays."""
    (body,) = pfor.regions
    large = LARGE_ARRAY if any(map(ir.is_loop, body.reach())) else STREAMED_ARRAY
    for op, variance in Variance(body, {body.params[0]: None}).reach():
        primitive = op.primitive
        if isinstance(primitive, Unbounded) or any(map(variance.is_ragged, op.results)):
            return None
        shared = [likely_size(x.shape) for x in op.operands if x not in variance]
        if primitive is ops.matmul and len(shared) == 1 and shared[0] >= SHARED_MATRIX:
            return "its products with a shared matrix become one product for the batch"
        computes = isinstance(primitive, ops.Elementwise) or primitive in (ops.call, ops.matmul)
        is_routine = primitive is run_routine
        arrays = op.operands if is_routine else op.results[:1] if computes else ()
        if any(x in variance and likely_size(x.shape) >= large for x in arrays):
            return "an example works on arrays that are large enough to fill the lanes alone"
    return None
