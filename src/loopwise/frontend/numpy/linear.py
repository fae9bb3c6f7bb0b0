"""`@`."""

from __future__ import annotations

from typing import Any

import numpy as np

from loopwise import ops
from loopwise.frontend.numpy import promotion, shapes
from loopwise.frontend.objects import values
from loopwise.frontend.objects.table import native
from loopwise.frontend.trace import failures
from loopwise.ir import BOOL, INDEX, Value
from loopwise.ops import Window


def _mismatch(columns: int, rows: int) -> ValueError:
    return ValueError(
        "matmul: Input operand 1 has a mismatch in its core dimension 0, with gufunc signature "
        f"(n?,k),(k,m?)->(n?,m?) (size {rows} is different from {columns})"
    )


@native("numpy.matmul", "numpy.linalg.matmul")
def matmul(a: Any, b: Any, /) -> Any:
    a, b = promotion.as_array(a), promotion.as_array(b)
    dtype = failures.attempt(np.matmul, *(np.ones((1,) * x.ndim, x.dtype) for x in (a, b))).dtype
    left, right = (promotion.as_value(x, INDEX if dtype == BOOL else dtype) for x in (a, b))
    if a.ndim == 1:
        left = ops.view(left, Window((0,), (1, *left.shape), ((0,), (1,))))
    if b.ndim == 1:
        right = ops.view(right, Window((0,), (*right.shape, 1), ((1,), (0,))))
    inner = shapes.agree(left.shape[-1], right.shape[-2], _mismatch)
    batch = shapes.broadcast([left.shape[:-2], right.shape[:-2]])
    left = _stacked(left, (*batch, left.shape[-2], inner))
    product = _product(left, _stacked(right, (*batch, inner, right.shape[-1])))
    if a.ndim == 1:
        product = ops.view(product, Window.row(product.shape, 0, len(product.shape) - 2))
    if b.ndim == 1:
        product = ops.view(product, Window.row(product.shape, 0, len(product.shape) - 1))
    return values.result(ops.cast(product, dtype))


def _stacked(x: Value, shape: Any) -> Value:
    x = ops.view(x, Window.whole((*x.shape[:-2], *shape[-2:])))
    return shapes.stretch(x, shape)


def _product(a: Value, b: Value) -> Value:
    if a.dtype.kind != "c":
        return ops.matmul(a, b)
    (p, q), (r, s) = ((ops.real(x), ops.imag(x)) for x in (a, b))
    return ops.complex_(
        ops.subtract(ops.matmul(p, r), ops.matmul(q, s)),
        ops.add(ops.matmul(p, s), ops.matmul(q, r)),
    )
