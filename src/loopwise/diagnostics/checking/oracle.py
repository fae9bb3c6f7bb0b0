"""Running a function in plain Python, with every transformation in it replaced by its meaning.

A derivative has no plain form. It is computed for one example at a time, and is trusted once it
agrees with finite differences of the function below it, which is run in the same way.
"""

import contextlib
import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loopwise import nests
from loopwise.diagnostics.checking import plain, slopes
from loopwise.diagnostics.checking.report import Difference, Report
from loopwise.diagnostics.checking.slopes import Claim, Leaves, is_float
from loopwise.diagnostics.subject import prepared
from loopwise.driver import dispatch
from loopwise.driver.compiled import Call, Compiled
from loopwise.driver.options import Options
from loopwise.driver.shortcuts import substitute
from loopwise.errors import UnsupportedError
from loopwise.frontend.staging import batches, differentiation, parameters, writes
from loopwise.interop import arrays, held
from loopwise.library.held import Held

DERIVATIVES = ("grad", "value_and_grad", "jacobian")


class _Found(BaseException):
    """Carries a `Difference` through the user's code, where an exception would be a result."""


def outcome(fn: Any, call: Call, report: Report | None = None, inplace: Sequence[str] = ()) -> Any:
    """The result or the exception. With a `report`, derivatives are verified and counted in it."""
    token = substitute.set(functools.partial(_meaning, report))
    try:
        with np.errstate(all="ignore"):
            return plain.on_copies(fn, call, inplace)
    except _Found as found:
        raise found.args[0] from None
    except Exception as error:
        return error
    finally:
        substitute.reset(token)


def _meaning(report: Report | None, compiled: Compiled, *given: Any) -> Any:
    call = compiled._arguments(*given, only_mapped=True)
    fn, kind, inplace = compiled.__wrapped__, compiled._kind, compiled._inplace
    if kind in DERIVATIVES:
        return _Derivative(compiled, call).result(report)
    if kind == "jit":
        return nests.map_leaves(_as_numpy, plain.on_copies(fn, call, inplace))
    with contextlib.suppress(plain.NoResults):
        if kind == "vmap":
            axes = compiled._axes(*call)
            axis, x = batches.mapped_leaves(axes, call)[0]
            return plain.loop(
                functools.partial(plain.run_example, fn, axes, call, inplace),
                plain.count_of(axis, x) or 0,
                compiled._options.handling,
                compiled._settings["out_axes"],
            )
        if kind == "vectorize":
            signature = compiled._settings["signature"]
            return plain.vectorized(fn, signature, call, compiled._options.handling)
        if kind in ("pfor", "for_loop"):
            stacked = plain.loop(fn, operator.index(*call[0]), compiled._options.handling)
            return plain.packed(compiled._settings.get("loop_fn_dtypes"), stacked)
    return _run(compiled, call)


def _as_numpy(x: Any) -> Any:
    """As compiled code returns it."""
    return np.asarray(x)[()] if isinstance(x, int | float | complex) else _as_array(x)


def _as_array(x: Any) -> Any:
    return arrays.convert("native", x)


def _run(compiled: Compiled, call: Call) -> Any:
    """One of many small calls, so neither on a cluster nor with a progress bar."""
    options = dataclasses.replace(compiled._options, executor=None, progress=False)
    return dispatch.run(compiled._key, compiled._traced, *prepared(compiled, call), options)


def _floats(nest: Any) -> list[Any]:
    return list(filter(is_float, map(_as_array, nests.leaves(nest))))


def _with_floats(nest: Any, floats: Leaves) -> Any:
    def replaced(x: Any) -> Any:
        return held.like(x, next(remaining)) if is_float(_as_array(x)) else x

    remaining = iter(floats)
    return nests.map_leaves(replaced, nest)


def _result(fn: Any, call: Call) -> Any:
    if isinstance(found := outcome(fn, call), Exception):
        raise found
    return found


class _Derivative:
    """A call of `grad`, `value_and_grad` or `jacobian`."""

    def __init__(self, compiled: Compiled, call: Call) -> None:
        self.compiled, self.call, self.name = compiled, call, compiled._kind
        self.has_aux = compiled._settings.get("has_aux", False)
        args, kwargs = call
        names = parameters.names_of(compiled.__wrapped__)
        argnums: Any = parameters.argnums_of(
            compiled.__wrapped__, compiled._settings["argnums"], args
        )
        positions = [argnums] if isinstance(argnums, int) else argnums
        self.keys = [k if k < len(args) else names[k] for k in positions]
        self.chosen = [args[k] if isinstance(k, int) else kwargs[k] for k in self.keys]

    def result(self, report: Report | None) -> Any:
        """With the plain function's own value and auxiliary data."""
        returned = plain.on_copies(self.compiled.__wrapped__, self.call)
        derivative = self._derivative(self.call)
        if report:
            claim = Claim(_floats(self.chosen), self._values, self._slopes)
            try:
                claim.verify(report, self._differentiated(returned))
            except Difference as difference:
                raise _Found(difference) from None
        returned = nests.map_leaves(_as_numpy, returned)
        if self.name == "value_and_grad":
            return tuple(returned) if self.has_aux else returned, derivative
        return (derivative, returned[1]) if self.has_aux else derivative

    def _derivative(self, call: Call) -> Any:
        found = _run(self.compiled, call)
        return found[1] if self.name == "value_and_grad" else found[0] if self.has_aux else found

    def _at(self, point: Leaves) -> Call:
        args, kwargs = list(self.call[0]), dict(self.call[1])
        for key, x in zip(self.keys, _with_floats(self.chosen, point), strict=True):
            holder: Any = args if isinstance(key, int) else kwargs
            holder[key] = x
        return tuple(args), kwargs

    def _values(self, point: Leaves) -> Leaves:
        return self._differentiated(_result(self.compiled.__wrapped__, self._at(point)))

    def _differentiated(self, returned: Any) -> Leaves:
        """A path may give an integer, such as 0, where the compiled function has a float."""
        leaves = nests.leaves(returned[0] if self.has_aux else returned)
        return [y if is_float(y) else np.asarray(y, float) for y in leaves if y is not None]

    def _slopes(self, point: Leaves, direction: Leaves) -> Leaves:
        blocks = _floats(self._derivative(self._at(point)))
        rows = (blocks[k : k + len(point)] for k in range(0, len(blocks), len(point)))
        return [
            sum(
                np.where(v != 0, block * v, 0).sum(tuple(range(-v.ndim, 0)))
                for block, v in zip(row, direction, strict=True)
            )
            for row in rows
        ]


def verify_slopes(fn: Any, call: Call, result: Any, options: Options, report: Report) -> None:
    """Compare the derivatives that `fn` would have, of its float results by its float inputs."""
    compiled = Compiled(fn, functools.partial(_push_forward, fn), options)

    def claimed(point: Leaves, direction: Leaves) -> Leaves:
        steps = map(slopes.like, point, direction)
        tangents = [next(steps) if is_float(_as_array(x)) else None for x in nests.leaves(call)]
        found = _run(compiled, ((_with_floats(call, point), tangents), {}))
        pairs = zip(nests.leaves(result), nests.leaves(found), strict=True)
        return [slope for y, slope in pairs if is_float(_as_array(y))]

    def values(point: Leaves) -> Leaves:
        return _floats(_result(fn, _with_floats(call, point)))

    try:
        with np.errstate(all="ignore"):
            Claim(_floats(call), values, claimed).verify(report, _floats(result))
    except (UnsupportedError, TypeError) as refusal:
        report.underived = str(refusal)


def _map_arguments(function: Callable[[Any], Any], nest: Any) -> Any:
    """As `nests.map_leaves`, with one leaf for what plain Python has as one object."""
    if isinstance(nest, Held) or not (parts := nests.nest_contents(nest)):
        return function(nest)
    return parts.layout.build([_map_arguments(function, x) for x in parts.items])


def _push_forward(fn: Callable[..., Any], call: Call, tangents: Sequence[Any]) -> Any:
    leaves: list[Any] = []
    _map_arguments(leaves.append, call)

    def of_floats(*floats: Any) -> Any:
        pairs = zip(leaves, floats, strict=True)
        merged = (x if y is None else differentiation.like(x, iter([y])) for x, y in pairs)
        args, kwargs = _map_arguments(lambda _: next(merged), call)
        return writes.call_on_copies(fn, *args, **kwargs)

    pairs = zip(leaves, tangents, strict=True)
    primals = [None if t is None else differentiation.leaves_of(x)[0] for x, t in pairs]
    pair: Any = differentiation.jvp(of_floats, primals, tangents)
    return pair[1]
