"""Einstein summation. The subscripts are parsed at compile time and leave no trace in the code.

Operands are contracted in pairs from the left, and each label is summed as soon as nothing later
needs it. A pair with no batch label is a matrix product; any other is multiplied out and summed.
"""

from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.library.arrays.axes import ALL
from loopwise.library.arrays.operands import cast, deliver, require_cast
from loopwise.library.intrinsics import Array, DType, in_one_dtype, is_static, writable
from loopwise.library.registry import implements

LETTERS = tuple("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz")

ELLIPSIS_LABELS = "0123456789"
"""The axes under an ellipsis take the last of these, so that they align from the right."""


def _only(labels: str, wanted: str) -> str:
    return "".join([label for label in labels if label in wanted])


def _without(labels: str, unwanted: str) -> str:
    return "".join([label for label in labels if label not in unwanted])


def _parse(subscripts: str, ranks: list[int]) -> tuple[list[str], str]:
    """A label for each axis of each operand, and of the result."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(ranks):
        raise ValueError("the operands of einstein sum do not match the subscripts string")
    for label in tuple(_without((inputs + output).replace("...", ""), ",")):
        if label not in LETTERS:
            raise ValueError(f"invalid subscript '{label}' in einstein sum subscripts string")
    for k in tuple(range(len(terms))):
        unnamed = max(ranks[k] - len(terms[k].replace("...", "")), 0)
        terms[k] = terms[k].replace("...", ELLIPSIS_LABELS[len(ELLIPSIS_LABELS) - unnamed :])
        if len(terms[k]) != ranks[k]:
            raise ValueError(f"einstein sum subscripts do not match the dimensions of operand {k}")
    labels = "".join(terms)
    broadcast = _only(ELLIPSIS_LABELS, labels)
    if arrow == "":
        return terms, broadcast + "".join([c for c in LETTERS if labels.count(c) == 1])
    if broadcast != "" and "..." not in output:
        raise ValueError("output has more dimensions than subscripts given in einstein sum")
    output = output.replace("...", broadcast)
    for label in tuple(output):
        if output.count(label) > 1 or label not in labels:
            raise ValueError(f"einstein sum has a repeated or unknown output subscript '{label}'")
    return terms, output


def _reduce(a: Array, labels: str, needed: str) -> tuple[Array, str]:
    """Take the diagonal for each repeated label, and sum over those that are not `needed`."""
    for label in tuple(labels):
        if labels.count(label) > 1:
            i, j = labels.index(label), labels.rindex(label)
            if a.shape[i] != a.shape[j]:
                raise ValueError(f"dimensions for collapsing index '{label}' don't match")
            a = writable(np.diagonal(a, 0, i, j))
            labels = labels[:i] + labels[i + 1 : j] + labels[j + 1 :] + label
    summed = tuple([labels.index(label) for label in _without(labels, needed)])
    if len(summed) > 0:
        a = np.asarray(np.add.reduce(a, axis=summed, dtype=a.dtype))
    return a, _only(labels, needed)


def _arrange(a: Array, labels: str, wanted: str) -> Array:
    """A view of `a` with its axes in the `wanted` order, and of length 1 where it has none."""
    a = np.transpose(a, [labels.index(label) for label in _only(wanted, labels)])
    return a[(*[ALL if label in labels else None for label in wanted], ...)]


def _contract(a: Array, left: str, b: Array, right: str, needed: str) -> tuple[Array, str]:
    shared = _only(left, right)
    axes = [left.index(label) for label in shared], [right.index(label) for label in shared]
    is_matrix_product = shared != "" and _only(shared, needed) == ""
    for length in a.shape + b.shape:
        is_matrix_product = is_matrix_product and is_static(length) and length != 1
    if is_matrix_product:
        return np.tensordot(a, b, axes), _without(left + right, shared)
    labels = left + _without(right, left)
    product = np.asarray(_arrange(a, left, labels) * _arrange(b, right, labels))
    return _reduce(product, labels, needed)


def _common_dtype(arrays: list[Array], out: Array, dtype: DType) -> DType:
    """That of the sums. `out` is read as well as written, so it takes part in the promotion."""
    operands = arrays if out is None else [*arrays, out]
    dtype = np.result_type(*operands) if dtype is None else dtype
    for a in operands:
        require_cast(a, dtype)
    if out is not None:
        require_cast(np.empty(0, dtype), out.dtype)
    return dtype


@implements("numpy.einsum")
def einsum(
    subscripts: str, *operands: Array, out: Array = None, dtype: DType = None, optimize: Any = False
) -> Array:
    if not isinstance(subscripts, str):
        raise UnsupportedError(
            "`np.einsum` cannot be compiled with lists of axis numbers.",
            'Give the subscripts as a string: np.einsum("ij,j->i", a, b)',
        )
    arrays = [np.asarray(a) for a in in_one_dtype(operands)]
    terms, output = _parse(subscripts, [a.ndim for a in arrays])
    is_view = len(arrays) == 1 and out is None and _without(terms[0], output) == ""
    dtype = arrays[0].dtype if is_view else _common_dtype(arrays, out, dtype)
    result, labels = _reduce(cast(arrays[0], dtype), terms[0], "".join(terms[1:]) + output)
    for k in tuple(range(1, len(arrays))):
        needed = "".join(terms[k + 1 :]) + output
        factor, factor_labels = _reduce(cast(arrays[k], dtype), terms[k], labels + needed)
        result, labels = _contract(result, labels, factor, factor_labels, needed)
    return deliver(_arrange(result, labels, output)[()], out)
