"""Matrix products, and the factorizations that go to LAPACK.

Outside examples and derivatives, those of large matrices are whole calls of NumPy's functions, in
any dtype. The rest are the library's, which calls LAPACK itself for large real matrices.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loopwise import nests, ops
from loopwise.frontend.numpy import indexing, promotion, shapes
from loopwise.frontend.objects import arrays, constants, foreign, numbers, protocol
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.table import native
from loopwise.frontend.trace import catching, failures, sizes, state
from loopwise.ir import BOOL, INDEX, Message, Shape, Type, Value
from loopwise.ops import Window

LARGE_MATRIX = 24
"""The rows and columns from which LAPACK repays a call through Python."""


def _mismatch(columns: int, rows: int) -> ValueError:
    return ValueError(
        "matmul: Input operand 1 has a mismatch in its core dimension 0, with gufunc signature "
        f"(n?,k),(k,m?)->(n?,m?) (size {rows} is different from {columns})"
    )


@native("numpy.matmul")
def matmul(a: object, b: object, /, out: object = None) -> object:
    a, b = promotion.as_array(a), promotion.as_array(b)
    product, out = _matmul(a, b), out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if out is None:
        stacks = [x for x in (a, b) if x.ndim > 3]
        return arrays.computed_from(product, stacks) if product.shape else numbers.number(product)
    if not isinstance(out, Array):
        failures.fail(TypeError("return arrays must be of ArrayType"))
    failures.attempt(np.matmul, *(np.ones((1,) * x.ndim, x.dtype) for x in (a, b, out)))
    core = (a.ndim > 1) + (b.ndim > 1)
    failures.require(out.ndim >= core, _wrong_output, core, out.ndim)
    for k in range(-core, 0):
        sizes.agree(product.shape[k], out.dims[k], _wrong_output)
    indexing.write(out, shapes.stretch(ops.cast(product, out.dtype), out.dims))
    return out


native("numpy.linalg.matmul")(lambda a, b, /: matmul(a, b))


def _wrong_output(wanted: int, given: int) -> ValueError:
    return ValueError(
        "matmul: Output operand 0 has a mismatch in its core dimension "
        f"(size {given} is different from {wanted})"
    )


def _matmul(a: Array, b: Array) -> Value:
    dtype = failures.attempt(np.matmul, *(np.ones((1,) * x.ndim, x.dtype) for x in (a, b))).dtype
    left, right = (numbers.as_value(x, INDEX if dtype == BOOL else dtype) for x in (a, b))
    if a.ndim == 1:
        left = ops.view(left, Window((0,), (1, *left.shape), ((0,), (1,))))
    if b.ndim == 1:
        right = ops.view(right, Window((0,), (*right.shape, 1), ((1,), (0,))))
    inner = sizes.agree(left.shape[-1], right.shape[-2], _mismatch)
    batch = shapes.broadcast([left.shape[:-2], right.shape[:-2]])
    shapes.require_countable((*batch, left.shape[-2], right.shape[-1]), [a.dims, b.dims])
    left = _stacked(left, (*batch, left.shape[-2], inner))
    product = _product(left, _stacked(right, (*batch, inner, right.shape[-1])))
    if a.ndim == 1:
        product = ops.row(product, 0, len(product.shape) - 2)
    if b.ndim == 1:
        product = ops.row(product, 0, len(product.shape) - 1)
    return ops.cast(product, dtype)


def _stacked(x: Value, shape: Shape) -> Value:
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


def _suits_lapack(args: Sequence[object], kwargs: dict[str, object]) -> bool:
    trace = state.current()
    if trace.examples or trace.differentiations or not args:
        return False
    if trace.captures.symbols:  # They are computed where Python cannot be called.
        return False
    if catching.handlers().may_want(np.linalg.LinAlgError):
        return False
    given = [x for x in args if isinstance(x, Array)]
    options = [x for x in args if not isinstance(x, Array)]
    if (
        not isinstance(args[0], Array)
        or args[0].ndim < 2
        or not protocol.is_concrete((options, kwargs))
    ):
        return False
    sides = [sizes.specialized(size) for size in args[0].dims[-2:]]
    if not all(isinstance(size, int) and size >= LARGE_MATRIX for size in sides):
        return False
    return all(isinstance(sizes.specialized(size), int) for x in given for size in x.dims)


def _by_lapack(
    function: Callable[..., object], args: Sequence[object], kwargs: dict[str, object]
) -> object:
    """Call NumPy's own function at run time. A call on identity matrices gives its result types."""
    operands = [x.read() for x in args if isinstance(x, Array)]
    fixed = [None if isinstance(x, Array) else (x,) for x in args]

    def run(given: Sequence[object]) -> object:
        rest = iter(given)
        with np.errstate(all="ignore"):
            return function(*(x[0] if x else next(rest) for x in fixed), **kwargs)

    all_shapes: list[Any] = [x.shape for x in operands]
    samples = [np.zeros(shape, x.dtype) for x, shape in zip(operands, all_shapes, strict=True)]
    samples[0][...] = np.eye(*all_shapes[0][-2:])
    sample = failures.attempt(run, samples)
    types = [Type(x.dtype, x.shape) for x in nests.leaves(sample)]
    location = state.current().builder.location
    routine = Message(function.__name__, lambda given: [*nests.leaves(run(given))], location)
    failures.refuse_if_caught(np.linalg.LinAlgError)
    results = iter(ops.foreign(routine, operands, types))
    return constants.adopt(nests.map_leaves(lambda _: arrays.result(next(results)), sample))


def _factorize(name: str, /, *args: object, **kwargs: object) -> object:
    function = getattr(np.linalg, name)
    if _suits_lapack(args, kwargs):
        return _by_lapack(function, args, kwargs)
    return foreign.call_replaced(function, f"numpy.linalg.{name}", args, kwargs)


for _name in "cholesky det eigh eigvalsh inv pinv qr slogdet solve svd svdvals".split():  # noqa: SIM905
    native(f"numpy.linalg.{_name}")(functools.partial(_factorize, _name))
