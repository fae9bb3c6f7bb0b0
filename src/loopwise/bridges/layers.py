"""What `to_torch` and `to_jax` return: it takes a call apart into an operation and its operands."""

import abc
import functools
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from loopwise import frontend, nests
from loopwise.bridges import stages
from loopwise.bridges.operations import Invocation, Operation
from loopwise.driver.compiled import Compiled, boundary
from loopwise.errors import UnsupportedError
from loopwise.interop import arrays
from loopwise.interop.pickling import Portable


class Layer(Portable, abc.ABC):
    def __init__(self, fn: Any, compiled: Compiled) -> None:
        if compiled._inplace:
            raise ValueError("a layer cannot change its arguments; leave out inplace")
        if compiled._options.errors == "collect":
            raise ValueError('a layer cannot return exceptions; use errors="mask"')
        functools.update_wrapper(self, fn, updated=())
        self._compiled = compiled

    @abc.abstractmethod
    def _is_operand(self, x: Any) -> bool:
        """Whether `x` is one of the framework's arrays."""

    @abc.abstractmethod
    def _apply(self, operation: Operation, operands: Sequence[Any]) -> Sequence[Any]: ...

    @boundary
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if frontend.tracing():
            return frontend.call(frontend.attribute(self, "_compiled"), *args, **kwargs)
        constants, operands = self._separate(args, kwargs)
        invocation = Invocation(constants, self._compiled._options)
        stage = functools.partial(stages.called, self._compiled)
        operation = Operation(invocation, stage, (stages.called, self._compiled._key))
        results = self._apply(operation, operands)
        return stages.filled(invocation.result, results)

    def _separate(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, list[Any]]:
        """The other arguments are converted as in a direct call, given the operands' ranks."""
        if not kwargs and all(type(x) in arrays.READY or self._is_operand(x) for x in args):
            holed = tuple(x if type(x) in arrays.READY else stages.Hole for x in args)
            return (holed, kwargs), [x for x in args if type(x) not in arrays.READY]
        operands: dict[int, Any] = {}

        def blank(x: Any) -> Any:
            if not self._is_operand(x):
                return x
            made = np.empty(x.shape, dtype=[])  # It takes no memory.
            operands[id(made)] = x
            return made

        blanked = nests.map_leaves(blank, (args, kwargs))
        call = self._compiled._arguments(*blanked)
        if arrays.has_dask(call) or arrays.has_symbols(call):
            raise UnsupportedError(
                "A layer runs at once, so it cannot take Dask arrays or the outputs of a graph.",
                "Compute them first.",
            )
        constants = nests.map_leaves(lambda x: stages.Hole if id(x) in operands else x, call)
        return constants, [operands[id(x)] for x in nests.leaves(call) if id(x) in operands]

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<loopwise {type(self).__name__}({self._compiled._expression()})>"
