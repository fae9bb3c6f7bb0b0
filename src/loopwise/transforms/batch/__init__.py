"""A `pfor` as ops on whole batches, so that a matrix-vector product becomes one matrix product.

Each varying value gains a leading axis, and uniform work is done once. A `while` drops the examples
that have finished, and a `cond` partitions them. Ops on arrays whose length differs by example stay
in a smaller `pfor`.

A batch cannot tell which of its examples would fail first. Any failure raises `BatchFailure`, and
the caller then runs the function as it was before this transform.
"""

from loopwise.transforms.batch.control import Batch, BatchFailure, Unbatchable
from loopwise.transforms.batch.program import batch
from loopwise.transforms.batch.rules import Varying

__all__ = ["Batch", "BatchFailure", "Unbatchable", "Varying", "batch"]
