"""Operations as one JAX primitive.

Outside `jax.jit` it runs at once, so exceptions arrive as they are. Inside, it is a callback on
XLA's own buffers, which reads its operands and builds its results where XLA has them.

Its parameter `types` holds those of the results. It is None for the user's own call, whose types
take a translation to find, and are wanted only under `jax.jit`.
"""

import traceback
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from loopwise.bridges.layers import Layer
from loopwise.bridges.operations import Array, ArrayType, Operation
from loopwise.bridges.stages import Block, spread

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
    return tuple(ArrayType(x.shape, x.dtype) for x in arrays)


def _converted(x: Array, dtype: Any) -> Array:
    """A copy. Unless `jax_enable_x64` is set, JAX has only 32 bits for a number."""
    with np.errstate(over="ignore"):
        narrow = x.astype(dtype)
    if x.dtype.kind in "iu" and not np.array_equal(narrow, x):
        raise OverflowError(f"a result does not fit in {dtype}; set jax_enable_x64")
    return narrow


def _to_numpy(x: Any) -> Array:
    """An operand may also be a Python number or a NumPy array, which has the type that JAX sees."""
    return np.asarray(x, None if isinstance(x, jax.Array) else jax.typeof(x).dtype)


def _to_jax(x: Array) -> Any:
    dtype = jax.dtypes.canonicalize_dtype(x.dtype)
    return jax.device_put(x if x.dtype == dtype else _converted(x, dtype), may_alias=True)


def _run(*operands: Any, operation: Operation, types: Types) -> list[Any]:
    return [*map(_to_jax, operation.run([*map(_to_numpy, operands)]))]


def _infer(*operands: Any, operation: Operation, types: Types) -> list[Any]:
    found = operation.infer(_types(operands)) if types is None else types
    return [jax.core.ShapedArray(x.shape, jax.dtypes.canonicalize_dtype(x.dtype)) for x in found]


def _run_in_place(operation: Operation, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
    pairs = zip(outputs, operation.run(inputs, outputs), strict=True)
    # All the others are read before any is written, in case one was built in another's place.
    others = [(output, _converted(x, output.dtype)) for output, x in pairs if x is not output]
    for output, x in others:
        output[...] = x


def _lower(context: Any, *operands: Any, operation: Operation, types: Types) -> Any:
    def run(_: Any, outputs: Sequence[Any], *inputs: Any) -> None:
        try:
            _run_in_place(operation, [*map(np.asarray, inputs)], [*map(np.asarray, outputs)])
        except Exception as error:  # XLA keeps only a message, without the notes that say where.
            text = "".join(traceback.format_exception_only(error))
            raise RuntimeError(f"a loopwise layer raised\n{text}") from None

    call = buffer_callback(run, [*context.avals_out])
    return mlir.lower_fun(call, multiple_results=True)(context, *operands)


def _jvp(
    operands: Sequence[Any], tangents: Sequence[Any], *, operation: Operation, types: Types
) -> tuple[Sequence[Any], Sequence[Any]]:
    results = _bind(operation, operands, types)
    operation.invocation.watch()
    given = {k: x for k, x in enumerate(tangents) if type(x) is not ad.Zero and _has_slope(x)}
    wanted = {k: x for k, x in enumerate(results) if _has_slope(x)}
    found = {}
    if given and wanted:
        block = Block((*given,), (*wanted,), len(operands), len(results))
        derivative, slope_types = operation.tangents(block), _types([*wanted.values()])
        slopes = _bind(derivative, [*operands, *given.values()], slope_types)
        found = dict(zip(wanted, slopes, strict=True))
    return results, [found[k] if k in found else _zero_slope(x) for k, x in enumerate(results)]


def _has_slope(x: Any) -> bool:
    return jax.typeof(x).dtype.kind in "fc"


def _zero_slope(x: Any) -> Any:
    return ad.Zero(jax.typeof(x).to_tangent_aval())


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
    seeds = map(_conjugate, given.values())
    found = _bind(operation.cotangents(block), [*point, *seeds], _types([*linear.values()]))
    return [*spread([*map(_conjugate, found)], [*linear], len(operands))]


def _conjugate(x: Any) -> Any:
    """JAX's complex cotangents are the conjugates of loopwise's and PyTorch's."""
    return jax.lax.conj(x) if np.iscomplexobj(x) else x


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
