"""Operations as one `torch.autograd.Function`. Tensors and arrays share their memory."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch

from loopwise.bridges.layers import Layer
from loopwise.bridges.operations import Array, Operation
from loopwise.bridges.stages import Block, spread
from loopwise.errors import Location, UnsupportedError


class TorchLayer(Layer):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():  # It would go on to trace our compiler.
            return torch.compiler.disable(Layer.__call__)(self, *args, **kwargs)
        return super().__call__(*args, **kwargs)

    def _is_operand(self, x: Any) -> bool:
        return isinstance(x, torch.Tensor)

    def _apply(self, operation: Operation, operands: Sequence[Any]) -> Sequence[Any]:
        try:
            results: Sequence[Any] = Loopwise.apply(operation, *operands)
        except UnsupportedError as refusal:
            if not _is_in_module(refusal.location):
                raise
            raise _module_refusal(refusal.location) from None
        return results


class Loopwise(torch.autograd.Function):  # type: ignore[misc]
    """Its first input is the operation. Users see its name in `grad_fn`."""

    @staticmethod
    def forward(*inputs: Any) -> tuple[Any, ...]:
        operation, *operands = inputs
        return tuple(map(torch.from_numpy, operation.run([*map(_as_array, operands)])))

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Sequence[Any]) -> None:
        ctx.operation, *operands = inputs
        ctx.has_slope = [x.is_floating_point() or x.is_complex() for x in output]
        ctx.mark_non_differentiable(*(x for k, x in enumerate(output) if not ctx.has_slope[k]))
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*operands)
        ctx.save_for_forward(*operands)
        if any(ctx.needs_input_grad):
            ctx.operation.invocation.watch()

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        operands = ctx.saved_tensors
        given = {k: x for k, x in enumerate(cotangents) if x is not None and ctx.has_slope[k]}
        block = Block(_where(ctx.needs_input_grad[1:]), (*given,), len(operands), len(cotangents))
        if not given:
            return (None,) * (1 + len(operands))
        found = Loopwise.apply(ctx.operation.cotangents(block), *operands, *given.values())
        return None, *spread(found, block.operands, len(operands))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        given = {k: x for k, x in enumerate(tangents) if x is not None}
        block = Block((*given,), _where(ctx.has_slope), len(tangents), len(ctx.has_slope))
        found = Loopwise.apply(ctx.operation.tangents(block), *ctx.saved_tensors, *given.values())
        return spread(found, block.results, block.result_count)

    @staticmethod
    def vmap(
        _: Any, axes: Sequence[int | None], operation: Operation, *operands: Any
    ) -> tuple[Any, int]:
        return Loopwise.apply(operation.mapped(axes[1:]), *operands), 0


# `apply` asks for this at each call, and it is slow to work out.
vars(Loopwise.forward)["__signature__"] = inspect.signature(Loopwise.forward)


def _as_array(x: Any) -> Array:
    if not x.is_cpu:
        raise TypeError(f"a layer takes tensors in main memory, not on {x.device}; use .cpu()")
    if x.is_floating_point() and x.itemsize < 4:
        raise UnsupportedError(
            f"An argument has dtype {x.dtype}, which cannot be compiled.",
            "Pass its .float(), through which the gradient flows back.",
        )
    try:
        array: Array = x.numpy(force=True)
    except RuntimeError as error:
        raise UnsupportedError(
            "A tensor has no memory of its own to read, as in the batches that torch.autograd "
            f"makes for `vectorize=True` and `is_grads_batched=True`: {error}",
            "Pass plain tensors, and batch with torch.func.jacrev, jacfwd or vmap.",
        ) from None
    return array


def _is_in_module(location: Location | None) -> bool:
    """Whether it is in the code by which an `nn.Module` is called, or finds its parameters."""
    return location is not None and location.file == inspect.getfile(torch.nn.Module)


def _module_refusal(location: Location | None) -> UnsupportedError:
    while location and _is_in_module(location):
        location = location.caller
    return UnsupportedError(
        "The function calls a torch.nn.Module or reads its tensors, but a layer is NumPy code, and "
        "takes tensors only as arguments.",
        "Call the module outside the layer, or pass what is needed of it, such as module.weight or "
        "dict(module.named_parameters()).",
        location,
    )


def _where(flags: Sequence[bool]) -> tuple[int, ...]:
    return tuple(k for k, flag in enumerate(flags) if flag)
