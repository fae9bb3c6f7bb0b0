"""Operations as one JAX primitive.

Outside `jax.jit` it runs at once, so exceptions arrive as they are. Inside, it is a callback on
XLA's own buffers, which goes through the guards at each run, and so sees outside values afresh.

Its parameter `types` holds those of the results. It is None for the user's own call, whose types
take a translation to find, and are wanted only under `jax.jit`.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from loopwise.bridges.layers import Layer
from loopwise.bridges.operations import Array, ArrayType, Operation
from loopwise.bridges.stages import Block

Types: TypeAlias = tuple[ArrayType, ...] | None

primitive = Primitive("loopwise")
primitive.multiple_results = True


class JaxLayer(Layer):
    def _is_operand(self, x: Any) -> bool:
        return isinstance(x, jax.Array)

    def _apply(self, operation: Operation, operands: Sequence[Any]) -> Sequence[Any]:
        return _bind(operation, operands, None)


def _bind(operation: Operation, operands: Sequence[Any], types: Types) -> Sequence[Any]:
    results: Sequence[Any] = primitive.bind(*operands, operation=operation, types=types)
    return results


def _types(arrays: Sequence[Any]) -> tuple[ArrayType, ...]:
    return tuple(ArrayType(x.shape, jax.dtypes.canonicalize_dtype(x.dtype)) for x in arrays)


def _narrowed(x: Array, dtype: Any) -> Array:
    """Unless `jax_enable_x64` is set, JAX has only 32 bits for a number."""
    with np.errstate(over="ignore"):
        narrow = x.astype(dtype, copy=False)
    if narrow is not x and x.dtype.kind in "iu" and not np.array_equal(narrow, x):
        raise OverflowError(f"a result does not fit in {dtype}; set jax_enable_x64")
    return narrow


def _run(*operands: Any, operation: Operation, types: Types) -> list[Any]:
    """An operand may also be a Python number or a NumPy array, which has the type that JAX sees."""
    given = [np.asarray(x).astype(jax.typeof(x).dtype, copy=False) for x in operands]
    results = operation.run(given)
    narrow = [_narrowed(x, jax.dtypes.canonicalize_dtype(x.dtype)) for x in results]
    return [*jax.device_put(narrow, may_alias=True)]


def _infer(*operands: Any, operation: Operation, types: Types) -> list[Any]:
    found = _types(operation.infer(_types(operands))) if types is None else types
    return [jax.core.ShapedArray(*x) for x in found]


def _lower(context: Any, *operands: Any, operation: Operation, types: Types) -> Any:
    expected = _types(context.avals_out)

    def run(_: Any, outputs: Sequence[Any], *inputs: Any) -> None:
        results = operation.run([*map(np.asarray, inputs)], is_staged=True)
        if [(x.shape, x.dtype.kind) for x in results] != [(s, t.kind) for s, t in expected]:
            raise TypeError(
                "the shapes or dtypes of the results have changed since jax.jit traced the "
                "function, with a value that it reads from outside; pass that as an argument"
            )
        for output, x in zip(map(np.asarray, outputs), results, strict=True):
            output[...] = _narrowed(x, output.dtype)

    call = buffer_callback(run, [jax.ShapeDtypeStruct(*x) for x in expected])
    return mlir.lower_fun(call, multiple_results=True)(context, *operands)


def _jvp(
    operands: Sequence[Any], tangents: Sequence[Any], *, operation: Operation, types: Types
) -> tuple[Sequence[Any], Sequence[Any]]:
    results = _bind(operation, operands, types)
    operation.invocation.watch()
    given = {
        k: x for k, x in enumerate(tangents) if type(x) is not ad.Zero and _has_slope(operands[k])
    }
    wanted = {k: x for k, x in enumerate(results) if _has_slope(x)}
    found = {}
    if given and wanted:
        block = Block((*given,), (*wanted,), len(operands), len(results))
        derivative, slope_types = operation.tangents(block), _types([*wanted.values()])
        slopes = _bind(derivative, [*operands, *given.values()], slope_types)
        found = dict(zip(wanted, slopes, strict=True))
    zeros = (ad.Zero(jax.typeof(x).to_tangent_aval()) for x in results)
    return results, [found.get(k, zero) for k, zero in enumerate(zeros)]


def _has_slope(x: Any) -> bool:
    return bool(jax.numpy.issubdtype(jax.typeof(x).dtype, np.inexact))


def _transpose(
    cotangents: Sequence[Any], *operands: Any, operation: Operation, types: Types
) -> list[Any]:
    """A linear function's transpose is its reverse derivative, at any point, such as zero.

    That of a forward derivative is had more cheaply, as the reverse derivative of the original.
    """
    linear = {k: x.aval for k, x in enumerate(operands) if ad.is_undefined_primal(x)}
    given = {k: x for k, x in enumerate(cotangents) if type(x) is not ad.Zero}
    if not given:
        return [None] * len(operands)
    block = Block((*linear,), (*given,), len(operands), len(cotangents))
    if operation.tangents_of and min(linear) >= operation.tangents_of[1].operand_count:
        operation, whole = operation.tangents_of
        block = whole._replace(
            operands=tuple(whole.operands[k - whole.operand_count] for k in linear),
            results=tuple(whole.results[k] for k in given),
        )
    point = (
        jax.numpy.zeros(linear[k].shape, linear[k].dtype) if k in linear else x
        for k, x in enumerate(operands[: block.operand_count])
    )
    found = _bind(
        operation.cotangents(block), [*point, *given.values()], _types([*linear.values()])
    )
    return [*map(dict(zip(linear, found, strict=True)).get, range(len(operands)))]


def _batch(
    operands: Sequence[Any], axes: Sequence[int | None], *, operation: Operation, types: Types
) -> tuple[Sequence[Any], Sequence[int]]:
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    stacked = types and tuple(ArrayType((size, *x.shape), x.dtype) for x in types)
    results = _bind(operation.mapped(axes), operands, stacked)
    return results, [0] * len(results)


primitive.def_impl(_run)
primitive.def_abstract_eval(_infer)
mlir.register_lowering(primitive, _lower, platform="cpu")
ad.primitive_jvps[primitive] = _jvp
ad.primitive_transposes[primitive] = _transpose
batching.primitive_batchers[primitive] = _batch
