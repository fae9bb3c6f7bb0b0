"""`vjp` outside compiled code, and the function that it returns there."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from loopwise import frontend, nests
from loopwise.driver import dispatch, error_state
from loopwise.driver.compiled import Compiled, on_symbols
from loopwise.driver.options import Options
from loopwise.frontend.staging import callbacks, differentiation
from loopwise.interop.arrays import as_array, has_symbols
from loopwise.interop.generators import same_seeds
from loopwise.interop.held import bare


@same_seeds()
def vjp(fn: Any, has_aux: bool, primals: Sequence[Any], options: Options) -> Any:
    forward = Compiled(fn, functools.partial(_results, fn, has_aux), options)
    primals, _ = forward._arguments(tuple(primals), {})
    with callbacks.recording(answered := callbacks.Record()):
        result, *aux = forward(*primals)
    if has_symbols(result):
        traced = functools.partial(_pull_back, fn, has_aux)
        return result, functools.partial(Compiled(fn, traced, options), primals), *aux
    return result, Pullback(fn, has_aux, primals, result, options, answered), *aux


def _results(fn: Any, has_aux: bool, *primals: Any) -> Any:
    result, _, *aux = differentiation.vjp(fn, has_aux, *primals)
    return result, *aux


def _pull_back(fn: Any, has_aux: bool, primals: Sequence[Any], cotangents: Any) -> Any:
    return frontend.call(differentiation.vjp(fn, has_aux, *primals)[1], cotangents)


class Pullback:
    """From the cotangents of a function's results, a tuple of those of its arguments.

    It runs the function again, on copies of all that the function read when `vjp` was called.
    """

    def __init__(
        self,
        fn: Any,
        has_aux: bool,
        primals: Sequence[Any],
        result: Any,
        options: Options,
        answered: callbacks.Record,
    ) -> None:
        blanks = [np.zeros(np.size(x), x.dtype) for x in nests.leaves(result) if x is not None]
        traced = functools.partial(differentiation.pull_back_flat, fn, has_aux)
        self._translation, self._executable, arguments = dispatch.prepare(
            dispatch.identity(traced), traced, (tuple(primals), tuple(blanks)), {}, options
        )
        self._answered = answered
        self._positions = [[x is blank for x in arguments].index(True) for blank in blanks]
        self._arguments = tuple(x.copy("K") if isinstance(x, np.ndarray) else x for x in arguments)
        self._result = nests.map_leaves(_blank, result)
        self._primals = nests.map_leaves(_blank, bare(tuple(primals)))

    def __call__(self, cotangents: Any) -> Any:
        if frontend.tracing():
            parts = (frontend.attribute(self, x) for x in ("_arguments", "_result", "_primals"))
            function, positions = self._translation.function, self._positions
            return differentiation.pull_back_stored(self, function, positions, cotangents, *parts)
        if has_symbols(cotangents):
            return on_symbols(self)(cotangents)
        error_state.require_quiet()
        arguments = list(self._arguments)
        given = differentiation.leaves_like(cotangents, self._result, "cotangent")
        models = differentiation.leaves_like(self._result, self._result, "result")
        for position, x, model in zip(self._positions, given, models, strict=True):
            x = as_array(x, "A cotangent")
            differentiation.require_convertible("cotangent", x.dtype, model.dtype)
            if x.shape != model.shape:
                raise differentiation.misshapen("cotangent", model.shape, x.shape)
            arguments[position] = np.array(x, model.dtype).reshape(-1)
        with callbacks.recording(self._answered):
            found = iter(self._executable(arguments, Options()))
        return nests.map_leaves(lambda x: x if x is None else next(found)[()], self._primals)


def _blank(x: Any) -> Any:
    """An array of the same type that takes no memory."""
    return x if x is None else np.broadcast_to(np.zeros((), np.asarray(x).dtype), np.shape(x))
