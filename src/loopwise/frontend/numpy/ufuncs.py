"""NumPy's ufuncs: promotion and broadcasting by NumPy's own rules, then a primitive or a loop."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend.numpy import indexing, promotion, shapes
from loopwise.frontend.objects import arrays, constants, numbers, protocol, subroutines, table
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.objects.numbers import COMPLEX
from loopwise.frontend.objects.table import native
from loopwise.frontend.trace import failures
from loopwise.ir import BOOL, FLOAT, DType, Value
from loopwise.library import held, ufunc_methods
from loopwise.ops import Window

Rule = Callable[..., Value]


def _same(x: Value) -> Value:
    return x


def _logical(primitive: Rule) -> dict[str, Rule]:
    return {"biufc": lambda *operands: primitive(*(ops.cast(x, BOOL) for x in operands))}


_PRIMITIVES: dict[np.ufunc, dict[str, Rule]] = {
    np.add: {"iuf": ops.add, "b": ops.bitwise_or},
    np.subtract: {"iuf": ops.subtract},
    np.multiply: {"iuf": ops.multiply, "b": ops.bitwise_and},
    np.divide: {"f": ops.divide},
    np.floor_divide: {"iu": ops.floor_divide},
    np.remainder: {"iu": ops.remainder},
    np.negative: {"iuf": ops.negative},
    np.positive: {"iuf": _same},
    np.absolute: {"if": ops.absolute, "bu": _same},
    np.fabs: {"f": ops.absolute},
    np.square: {"iuf": lambda x: ops.multiply(x, x)},
    np.sqrt: {"f": ops.sqrt},
    np.floor: {"f": ops.floor, "biu": _same},
    np.ceil: {"f": ops.ceil, "biu": _same},
    np.trunc: {"f": ops.trunc, "biu": _same},
    np.rint: {"f": ops.rint},
    np.copysign: {"f": ops.copysign},
    np.minimum: {"iuf": ops.minimum, "b": ops.bitwise_and},
    np.maximum: {"iuf": ops.maximum, "b": ops.bitwise_or},
    np.equal: {"biuf": ops.equal},
    np.not_equal: {"biuf": lambda a, b: ops.invert(ops.equal(a, b))},
    np.less: {"biuf": ops.less},
    np.less_equal: {"biuf": ops.less_equal},
    np.greater: {"biuf": lambda a, b: ops.less(b, a)},
    np.greater_equal: {"biuf": lambda a, b: ops.less_equal(b, a)},
    np.logical_and: _logical(ops.bitwise_and),
    np.logical_or: _logical(ops.bitwise_or),
    np.logical_xor: _logical(ops.bitwise_xor),
    np.logical_not: _logical(ops.invert),
    np.bitwise_and: {"biu": ops.bitwise_and},
    np.bitwise_or: {"biu": ops.bitwise_or},
    np.bitwise_xor: {"biu": ops.bitwise_xor},
    np.invert: {"biu": ops.invert},
    np.left_shift: {"iu": ops.left_shift},
    np.right_shift: {"iu": ops.right_shift},
}
_BITWISE: dict[np.ufunc, np.ufunc] = {
    np.logical_and: np.bitwise_and,
    np.logical_or: np.bitwise_or,
    np.logical_xor: np.bitwise_xor,
}
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_CONSTANT_POWERS: dict[float, Rule] = {
    1: _same,
    2: lambda x: ops.multiply(x, x),
    3: lambda x: ops.multiply(ops.multiply(x, x), x),
    -1: lambda x: ops.divide(1, x),
    0.5: ops.sqrt,
}
"""Each is within the bound of the general power, and far cheaper."""


def _primitive(ufunc: np.ufunc, dtype: DType) -> Rule | None:
    return next(
        (rule for kinds, rule in _PRIMITIVES.get(ufunc, {}).items() if dtype.kind in kinds), None
    )


def _spec(x: object) -> object:
    """How `resolve_dtypes` takes an operand: a Python number by its class."""
    dtype = numbers.dtype_of(x)
    return numbers.WEAK_TYPES[dtype.kind] if numbers.promotes_weakly(x) and dtype != BOOL else dtype


@functools.lru_cache(maxsize=4096, typed=True)
def _resolve(ufunc: np.ufunc, dtype: DType | None, casting: Any, *specs: Any) -> tuple[DType, ...]:
    if dtype is None:
        return ufunc.resolve_dtypes(specs, casting=casting)
    signature = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    return ufunc.resolve_dtypes(specs, signature=signature, casting=casting)


@native("numpy.ufunc.__call__")
def call(
    ufunc: np.ufunc,
    /,
    *args: object,
    out: object = None,
    where: object = True,
    dtype: Any = None,
    casting: str = "same_kind",
) -> object:
    outs: Any = args[ufunc.nin :] or (out if isinstance(out, tuple) else (out,) * ufunc.nout)
    if len(args) < ufunc.nin or len(outs) != ufunc.nout:
        failures.fail(
            TypeError(f"{ufunc.__name__}() takes {ufunc.nin} inputs and {ufunc.nout} outputs")
        )
    if any(x is not None and not isinstance(x, Array) for x in outs):
        failures.fail(TypeError("return arrays must be of ArrayType"))
    if out is None and where is True and protocol.is_concrete(args):
        return constants.adopt(failures.attempt(ufunc, *args, dtype=dtype))
    inputs = [_operand(ufunc, x) for x in args[: ufunc.nin]]
    places = [None if x is None else x.dtype for x in outs]
    dtype = None if dtype is None else np.dtype(dtype)
    dtypes = _loop_dtypes(functools.partial(_resolve, ufunc, dtype, casting), inputs, places)

    if ufunc in _COMPARISONS and numbers.agreed(_are_integers, inputs):
        operands, compute = _exact_comparison(ufunc, inputs)
    else:
        operands = [numbers.as_value(x, kind) for x, kind in zip(inputs, dtypes, strict=False)]
        compute = functools.partial(_compute, ufunc)
    mask = [] if where is True else [numbers.as_value(promotion.as_operand(where), BOOL)]
    shape = shapes.broadcast([x.shape for x in (*operands, *mask)])
    if any(x is outs[0] for x in inputs) and len(outs[0].dims) == len(shape):
        shape = outs[0].dims  # As in `a += b`: only `b` may be stretched.
    computed = compute([shapes.stretch(x, shape) for x in operands])

    results = []
    for value, kind, place in zip(computed, dtypes[ufunc.nin :], outs, strict=True):
        value = ops.cast(value, numbers.supported(kind, f"The result of `{ufunc.__name__}`"))
        if place is None:
            value = value if value.shape else ops.fill(value, shape)
            results.append(arrays.computed_from(value, inputs) if shape else numbers.number(value))
            continue
        value = shapes.stretch(ops.cast(value, place.dtype), place.dims)
        if mask:
            value = ops.select(shapes.stretch(mask[0], place.dims), value, place.read())
        indexing.write(place, value)
        results.append(place)
    return results[0] if ufunc.nout == 1 else tuple(results)


def _loop_dtypes(
    resolve: Callable[..., tuple[DType, ...]], inputs: Sequence[object], outs: Sequence[object]
) -> tuple[DType, ...]:
    def attempt(*operands: object) -> tuple[DType, ...] | None:
        with contextlib.suppress(TypeError):
            return resolve(*map(_spec, operands), *outs)
        return None

    return numbers.agreed(attempt, inputs) or failures.attempt(resolve, *map(_spec, inputs), *outs)


def _are_integers(*inputs: object) -> bool:
    return all(numbers.dtype_of(x).kind in "iu" for x in inputs)


def _operand(ufunc: np.ufunc, x: object) -> object:
    if isinstance(x, held.Held) and not isinstance(x, held.Buffer):  # As in `array += series`.
        protocol.of(x).refuse(f"This use of `{ufunc.__name__}`")
    if x is None or isinstance(x, str):
        failures.fail(TypeError(f"ufunc '{ufunc.__name__}' does not support a {type(x).__name__}"))
    return promotion.as_operand(x)


def _exact_comparison(
    ufunc: np.ufunc, inputs: Sequence[object]
) -> tuple[list[Value], Callable[[Sequence[Value]], Sequence[Value]]]:
    """Integers compare by value, whatever their types and however large a Python int is."""
    for k, x in enumerate(inputs):
        if isinstance(x, int):
            other = numbers.as_value(inputs[1 - k])
            if numbers.fits(x, other.dtype):
                inputs = [other.dtype.type(x) if j == k else y for j, y in enumerate(inputs)]
                break
            answer = ufunc(*((1 if x > 0 else -1) if j == k else 0 for j in range(2)))
            return [other], functools.partial(_always, ir.constant(answer))
    operands = [numbers.as_value(x) for x in inputs]
    common = np.result_type(*(x.dtype for x in operands))

    def compute(operands: Sequence[Value]) -> Sequence[Value]:
        if common.kind in "iu":
            return _compute(ufunc, [ops.cast(x, common) for x in operands])
        (unsigned,) = _compute(ufunc, [ops.cast(x, np.dtype(np.uint64)) for x in operands])
        k = int(operands[1].dtype.kind == "i")
        return [ops.select(ops.less(operands[k], 0), bool(ufunc(k, 1 - k)), unsigned)]

    return operands, compute


def _always(answer: Value, operands: Sequence[Value]) -> Sequence[Value]:
    return [answer]


def _compute(ufunc: np.ufunc, operands: Sequence[Value]) -> Sequence[Value]:
    dtype = operands[0].dtype
    if rule := _primitive(ufunc, dtype):
        return [rule(*operands)]
    if ufunc is np.power and dtype.kind != "c":
        base, exponent = operands
        if dtype.kind == "i":
            holds = ops.all_true(ops.less_equal(0, exponent))
            failures.require(holds, failures.as_python(lambda: np.power(1, -1)))
        power = exponent.const if exponent.const is not None and not exponent.shape else 0
        if power in _CONSTANT_POWERS and (dtype.kind == "f" or power > 0):
            return [_CONSTANT_POWERS[power](base)]
    found = table.loop_of(ufunc, dtype)
    if not found and table.is_special_function(ufunc):
        dtypes = _resolve(ufunc, None, "no", *(x.dtype for x in operands), *[None] * ufunc.nout)
        return ops.call(subroutines.own_loop(ufunc, dtypes), operands)
    if not found:
        raise UnsupportedError(
            f"`{ufunc.__name__}` has no compiled form for {dtype}.",
            "Call it outside the compiled function, or write it in Python with loops and NumPy.",
        )
    loop, kind = found
    widest = {} if kind == "s" else {"f": FLOAT, "c": COMPLEX}
    return subroutines.apply(
        loop, ufunc, [ops.cast(x, widest.get(x.dtype.kind, x.dtype)) for x in operands]
    )


# Methods


@native("numpy.ufunc.reduce")
def reduce(
    ufunc: np.ufunc,
    array: object,
    axis: object = 0,
    dtype: object = None,
    out: Array | None = None,
    keepdims: object = False,
    initial: object = None,
    where: object = True,
) -> object:
    array = promotion.as_array(array)
    axis, keepdims = protocol.specialize((axis, keepdims), "The axis")
    has_initial = initial is not None
    options = {"where": np.array(True)} if where is not True and not has_initial else {}
    sample = np.ones((1,) * array.ndim, array.dtype)
    dtype = failures.attempt(ufunc.reduce, sample, axis, dtype, keepdims=True, **options).dtype
    x = numbers.as_value(array, dtype)
    shape = array.dims
    chosen = range(len(shape)) if axis is None or not shape else np.atleast_1d(np.array(axis, int))
    folded = sorted(int(k) % len(shape) for k in chosen)
    kept = [k for k in range(len(shape)) if k not in folded]
    if ufunc.identity is None and not has_initial:
        empty = failures.as_python(lambda: ufunc.reduce(np.ones(0)))
        failures.require(
            ops.less(0, ops.as_value(ops.dims.product(shape[k] for k in folded))), empty
        )

    neutral = _identity(ufunc, dtype)
    start = promotion.as_element(initial, dtype) if has_initial else neutral
    if where is not True:
        mask = numbers.as_value(promotion.as_operand(where), BOOL)
        if (filler := neutral or start) is None:
            raise UnsupportedError(f"`{ufunc.__name__}.reduce` cannot be compiled with `where`.")
        x = ops.select(shapes.stretch(mask, shape), x, filler)
    x = ops.view(x, Window.transposed(shape, kept + folded))
    combine = _primitive(_BITWISE.get(ufunc, ufunc), dtype)
    if start and isinstance(combine, ops.Elementwise) and neutral:
        value = ops.reduce(x, start, combine, len(folded))
    elif start and ufunc is np.add:
        parts = (
            ops.reduce(part(x), part(start), ops.add, len(folded)) for part in (ops.real, ops.imag)
        )
        value = ops.complex_(*parts)
    else:
        rows = ops.reshape(x, (*x.shape[: len(kept)], ops.dims.product(x.shape[len(kept) :])))
        first = (
            [numbers.number(start)] if start and (has_initial or ufunc.identity is not None) else []
        )
        value = numbers.as_value(
            protocol.call(ufunc_methods.fold, ufunc, Array.of(rows), *first), dtype
        )
    if keepdims:
        value = ops.reshape(
            value, tuple(1 if k in folded else size for k, size in enumerate(shape))
        )
    if out is None:
        return arrays.result(value)
    indexing.write(out, shapes.stretch(ops.cast(value, out.dtype), out.dims))
    return out


def _identity(ufunc: np.ufunc, dtype: DType) -> Value | None:
    if ufunc in (np.minimum, np.maximum) and dtype.kind != "c":
        return ops.reduce.identity(ops.minimum if ufunc is np.minimum else ops.maximum, dtype)
    return None if ufunc.identity is None else ir.constant(np.array(ufunc.identity).astype(dtype))


@native("numpy.ufunc.at")
def at(ufunc: np.ufunc, array: object, key: object, /, *others: object) -> None:
    if not isinstance(array, Array):
        failures.fail(TypeError("first operand must be array"))
    operands = [promotion.as_operand(x) for x in others]
    combine = _primitive(ufunc, array.dtype)
    exact = numbers.result_type([array, *operands]) == array.dtype
    if (
        isinstance(combine, ops.Elementwise)
        and exact
        and len(operands) == 1
        and ufunc not in _COMPARISONS
    ):
        indexing.set_(array, key, operands[0], combine)
        return
    size = ops.dims.product(array.dims)
    positions = indexing.get(Array.of(ops.reshape(ops.iota(size), array.dims)), key)
    protocol.call(ufunc_methods.apply_at, ufunc, array, positions, *operands)
