"""`to_torch` and `to_jax`. Each imports its framework when it is called."""

import functools

from loopwise.api.options import DEFAULTS, Function
from loopwise.driver.compiled import Compiled
from loopwise.frontend.staging import writes


def to_torch(fn: Function) -> Function:
    """`fn`, plain or compiled, as a function of tensors for `backward` and `torch.func`."""
    try:
        from loopwise.bridges.torch import TorchLayer
    except ModuleNotFoundError as error:
        raise ImportError("to_torch needs PyTorch: install loopwise[torch]") from error
    return TorchLayer(fn, _compiled(fn))


def to_jax(fn: Function) -> Function:
    """`fn`, plain or compiled, as a function that JAX can differentiate, map and compile."""
    try:
        from loopwise.bridges.jax import JaxLayer
    except ModuleNotFoundError as error:
        raise ImportError("to_jax needs JAX: install loopwise[jax]") from error
    return JaxLayer(fn, _compiled(fn))


def _compiled(fn: Function) -> Compiled:
    if isinstance(fn, Compiled):
        return fn
    return Compiled(fn, functools.partial(writes.call_on_copies, fn), DEFAULTS)
