"""Parsing `tf.train.Example` messages, which is how many served models take their inputs."""

import math
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.graph.operations.registry import operation
from loopwise.library.intrinsics import Array

_LISTS = {"O": "bytes_list", "f": "float_list", "i": "int64_list"}
"""For each kind of dtype, the field of a feature that holds it."""


@operation(
    "ParseExampleV2",
    "string string string string string Tdense... -> sparse_indices:num_sparse*int64 "
    "sparse_values:sparse_types... sparse_shapes:num_sparse*int64 dense_values:Tdense... "
    "ragged_values:ragged_value_types... ragged_row_splits:ragged_split_types...",
)
def parse_examples(
    serialized: Array,
    names: Array,
    sparse_keys: Array,
    dense_keys: Array,
    ragged_keys: Array,
    defaults: list[Array],
    *,
    dense_shapes: Any,
) -> tuple[list[Array], ...]:
    """An empty default means that the feature is required."""
    from loopwise.graph.schema import Example  # It needs protobuf, which is optional.

    shapes = [shape.dims for shape in dense_shapes]
    if sparse_keys.size or ragged_keys.size or any(x is None or None in x for x in shapes):
        raise UnsupportedError("Only features of fixed shapes are parsed.")
    examples = [Example.FromString(x).features.feature for x in serialized.flat]
    dense = []
    for key, default, shape in zip(dense_keys, defaults, shapes, strict=True):
        rows = [_feature(x, key.decode(), default, math.prod(shape)) for x in examples]
        dense.append(np.array(rows, default.dtype).reshape(serialized.shape + shape))
    return [], [], [], dense, [], []


def _feature(example: Any, key: str, default: Array, size: int) -> Any:
    wanted, kind = _LISTS[default.dtype.kind], key in example and example[key].WhichOneof("kind")
    if not kind and default.size != size:
        raise ValueError(f"an example lacks the feature {key!r}, which has no default")
    values = getattr(example[key], kind).value[:] if kind else default.ravel()
    if (kind or wanted) != wanted or len(values) != size:
        raise ValueError(
            f"the feature {key!r} must be a {wanted} of {size}, not a {kind} of {len(values)}"
        )
    return values
