"""`grad` and its family, inside a compilation: trace the function into a region, and transform it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from loopwise import ir, ops
from loopwise.frontend import (
    attributes,
    calls,
    constants,
    containers,
    mapping,
    promotion,
    shapes,
    state,
    values,
)
from loopwise.frontend.joins import Join
from loopwise.frontend.state import DEAD, Slot, Unreachable
from loopwise.frontend.table import native
from loopwise.frontend.values import Array, Choice
from loopwise.ir import Dim, Shape, Value
from loopwise.library import intrinsics
from loopwise.ops import Window, derivatives, dims
from loopwise.transforms.differentiate import Settings, pull_back, push_forward
from loopwise.transforms.simplify import prune

FORWARD_INPUTS = 2
"""`grad` of a loop uses forward mode, which needs no tape, for up to this many numbers."""


def _is_numeric(x: Any) -> bool:
    return isinstance(x, Array) or values.is_number(x)


def _leaves(nest: Any) -> list[Any]:
    return [constants.shared(x) for x in containers.leaves(nest) if x is not None]


def _like(nest: Any, parts: Iterator[Any]) -> Any:
    """`nest`, with its leaves replaced."""
    return constants.new(containers.map_leaves(lambda x: None if x is None else next(parts), nest))


def _standing_for(x: Any, value: Value) -> Any:
    return Array.of(value) if isinstance(x, Array) else values.number(value, values.is_weak(x))


def _value(x: Any) -> Value:
    return x.read(as_is=True) if isinstance(x, Array) else promotion.as_value(x)


def _matching(given: Any, wanted: Sequence[Value], what: str) -> list[Value]:
    """The leaves of `given`, as values of the types of `wanted`."""
    leaves = _leaves(given)
    if len(leaves) != len(wanted):
        raise ValueError(
            f"expected {len(wanted)} {what}s, one for each value, but got {len(leaves)}"
        )

    def error(expected: Shape, got: Shape) -> ValueError:
        return ValueError(f"a {what} has shape {got}, but its value has shape {expected}")

    found = [promotion.as_value(x, like.dtype) for x, like in zip(leaves, wanted, strict=True)]
    pairs = zip(found, wanted, strict=True)
    return [
        ops.view(x, Window.whole(shapes.require_equal(like.shape, x.shape, error)))
        for x, like in pairs
    ]


class _Function:
    """A call of `function`, traced as a region whose parameters are the arguments at `positions`."""

    def __init__(
        self,
        function: Any,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        positions: Sequence[int],
        has_aux: bool,
    ) -> None:
        trace = state.current()
        self.arguments = tuple(args[k] for k in positions)
        leaves = _leaves(self.arguments)
        for x in leaves:
            if not _is_numeric(x) or values.dtype_of(x).kind not in "fc":
                what = (
                    f"an array of {x.dtype}"
                    if isinstance(x, Array)
                    else f"a {attributes.type_name(x)}"
                )
                raise TypeError(
                    f"derivatives are taken with respect to floats, not {what}; convert it, or leave it out of argnums"
                )
        self.inputs = [_value(x) for x in leaves]
        self.aux, since, outer = Slot(DEAD), state.now(), trace.builder.region
        path, location = trace.new_path(), trace.builder.location
        self.region = path.region
        self.outputs: list[Value] = []
        trace.levels.append(self)
        try:
            with path.open():
                params = (self.region.add_param(x.type) for x in self.inputs)
                fresh = _like(self.arguments, map(_standing_for, leaves, params))
                args = [
                    dict(zip(positions, fresh, strict=True)).get(k, x) for k, x in enumerate(args)
                ]
                result = mapping.call_on_copies(function, *args, **kwargs)
                if has_aux:
                    if not isinstance(result, tuple | list) or len(result) != 2:
                        raise TypeError("with has_aux=True, the function must return a pair")
                    result, aux = result
                    self.aux.set(aux)
                self.skeleton = mapping.flatten(result, outer, self.outputs)
        finally:
            trace.levels.pop()
        trace.builder.location = location
        self.join = Join([path] if path.reaches_end else [], since)
        if not path.reaches_end:
            push_forward(self.region, self.inputs, [], self)
            raise Unreachable
        self.region.results = self.outputs + self.join.parts(path)
        prune(self.region)

    def finish(self, results: Sequence[Value]) -> Any:
        """Take on the call's effects, from the region's results. Gives what the function returned."""
        self.join.arrive(results[len(self.outputs) :])
        return self.like_result(map(values.result, results))

    def like_result(self, leaves: Iterator[Any]) -> Any:
        return _like(self.skeleton, leaves)

    def require_real(self) -> None:
        for x in (*self.inputs, *self.outputs):
            if x.dtype.kind == "c":
                raise TypeError(
                    "only jvp takes complex arguments and results; use their real and imaginary parts"
                )
            if x.dtype.kind != "f":
                raise TypeError(
                    f"the function must return floats to be differentiated, not {x.dtype}"
                )

    def forward(
        self, directions: Sequence[Sequence[Value | None]], quiet: bool = False
    ) -> tuple[list[Value], list[list[Value]]]:
        results, tangents = push_forward(self.region, self.inputs, directions, self, quiet)
        outputs = results[: len(self.outputs)]
        return results, [
            [t or ops.zeros(x.type) for t, x in zip(row, outputs, strict=False)] for row in tangents
        ]

    def reverse(
        self, seeds: Sequence[Value | None], settings: Settings
    ) -> tuple[Sequence[Value], Sequence[Value]]:
        seeds = [*seeds, *[None] * (len(self.region.results) - len(seeds))]
        parallel = settings.parallel and not state.current().examples
        return pull_back(
            self.region, self.inputs, seeds, self, dataclasses.replace(settings, parallel=parallel)
        )

    def settled(self, x: Value) -> Shape:
        captures = state.current().captures
        captures.fix_if_short(x.shape)
        return tuple(map(captures.settle, x.shape))


def _positions(argnums: Any, count: int) -> list[int]:
    chosen = [argnums] if isinstance(argnums, int) else list(argnums)
    for k in chosen:
        if not -count <= k < count:
            raise TypeError(
                f"argnums names argument {k}, but the call has {count} positional arguments"
            )
    if len({k % count for k in chosen}) < len(chosen):
        raise ValueError(f"argnums names an argument twice: {argnums}")
    return [k % count for k in chosen]


def _unit(like: Value, shape: Shape, position: Dim) -> Value:
    """The array that is 1 at one position, in row-major order, and 0 elsewhere."""
    flat = ops.equal(ops.iota(dims.product(shape)), ops.as_value(position))
    return ops.reshape(ops.cast(flat, like.dtype), shape)


def value_and_grad(
    function: Any,
    argnums: Any,
    has_aux: bool,
    checkpoints: int | None,
    with_value: bool,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    argnums, checkpoints = shapes.static((argnums, checkpoints))
    traced = _Function(function, args, kwargs, _positions(argnums, len(args)), has_aux)
    if containers.nest_contents(traced.skeleton) or not traced.outputs or traced.outputs[0].shape:
        got = mapping.describe(traced.like_result(map(values.result, traced.outputs)))
        raise TypeError(
            f"grad needs a function with a scalar result, not {got}; sum it, or use jacobian"
        )
    traced.require_real()
    sizes = [ir.static_size(traced.settled(x)) for x in traced.inputs]
    kinds = {op.primitive for op in traced.region.walk()}
    few = None not in sizes and 0 not in sizes and sum(filter(None, sizes)) <= FORWARD_INPUTS
    if few and checkpoints is None and ops.while_ in kinds and ops.pfor not in kinds:
        results, gradients = _gradient_forward(traced)
    else:
        results, gradients = traced.reverse(
            [ir.constant(1, traced.outputs[0].dtype)], Settings(checkpoints)
        )
    value = traced.finish(results)
    gradient = _like(traced.arguments, map(values.result, gradients))
    gradient = gradient[0] if isinstance(argnums, int) else gradient
    if with_value:
        return (value, traced.aux.value) if has_aux else value, gradient
    return (gradient, traced.aux.value) if has_aux else gradient


def _gradient_forward(traced: _Function) -> tuple[Sequence[Value], Sequence[Value]]:
    all_shapes: list[Any] = [traced.settled(x) for x in traced.inputs]
    places = [(k, index) for k, shape in enumerate(all_shapes) for index in np.ndindex(shape)]
    gradients = [
        ops.zeros(ir.Type(x.dtype, shape))
        for x, shape in zip(traced.inputs, all_shapes, strict=True)
    ]

    def place(k: int, index: Shape, element: Value) -> Value:
        return ops.update(
            gradients[k], Window(index, (), ()), ops.cast(element, gradients[k].dtype)
        )

    one = ir.constant(1.0)
    directions = [
        [place(k, index, one) if j == k else None for j in range(len(gradients))]
        for k, index in places
    ]
    results, slopes = traced.forward(directions)
    for (k, index), (slope,) in zip(places, slopes, strict=True):
        gradients[k] = place(k, index, slope)
    return results, gradients


def jvp(function: Any, primals: Any, tangents: Any, has_aux: bool = False) -> Any:
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes the arguments and their tangents as two tuples")
    traced = _Function(function, primals, {}, range(len(primals)), has_aux)
    tangents = mapping.in_order_of(tuple(primals), tuple(tangents))
    results, (found,) = traced.forward([_matching(tangents, traced.inputs, "tangent")])
    pair = traced.finish(results), traced.like_result(map(values.result, found))
    return (*pair, traced.aux.value) if has_aux else pair


def vjp(function: Any, has_aux: bool, /, *primals: Any) -> Any:
    traced = _Function(function, primals, {}, range(len(primals)), has_aux)
    traced.require_real()
    result = traced.finish(traced.forward([])[0])

    def pullback(cotangents: Any) -> Any:
        """Runs the function again, so that no tape has to outlive the call that made it."""
        cotangents = mapping.in_order_of(traced.skeleton, constants.new(cotangents))
        _, found = traced.reverse(
            _matching(cotangents, traced.outputs, "cotangent"), Settings(quiet=True)
        )
        return _like(traced.arguments, map(values.result, found))

    return (result, pullback, traced.aux.value) if has_aux else (result, pullback)


def jacobian(function: Any, argnums: Any, mode: str, /, *args: Any, **kwargs: Any) -> Any:
    """One `pfor` over the elements of each argument, or in reverse mode, of each result."""
    argnums = shapes.static(argnums)
    traced = _Function(function, args, kwargs, _positions(argnums, len(args)), has_aux=False)
    traced.require_real()
    is_forward = (
        _count(traced.inputs) <= _count(traced.outputs) if mode == "auto" else mode == "forward"
    )
    sources = traced.inputs if is_forward else traced.outputs
    once = len(sources) == 1 and not sources[0].shape
    if not once:
        traced.finish(traced.forward([])[0])

    def slopes(k: int, seed: Value, parallel: bool) -> Sequence[Value]:
        seeds = [seed if j == k else None for j in range(len(sources))]
        if is_forward:
            results, (found,) = traced.forward([seeds], quiet=not once)
        else:
            results, found = traced.reverse(seeds, Settings(None, parallel, quiet=not once))
        if once:
            traced.finish(results)
        return found

    def blocks(k: int, x: Value) -> Iterator[Value]:
        if not (shape := traced.settled(x)):
            yield from slopes(k, ir.constant(1, x.dtype), parallel=True)
            return
        for stack in ops.stack(dims.product(shape), lambda j: slopes(k, _unit(x, shape, j), False)):
            block = ops.reshape(stack, shape + stack.shape[1:])
            axes = [*range(len(block.shape))]
            order = axes[len(shape) :] + axes[: len(shape)] if is_forward else axes
            yield ops.view(block, Window.transposed(block.shape, order))

    table = [[*map(values.result, blocks(k, x))] for k, x in enumerate(sources)]
    by_output = (
        [[row[k] for row in table] for k in range(len(traced.outputs))] if is_forward else table
    )
    nests = (_like(traced.arguments, iter(row)) for row in by_output)
    return traced.like_result(nest[0] if isinstance(argnums, int) else nest for nest in nests)


def _count(arrays: Sequence[Value]) -> int:
    """How many numbers these hold, in the present call."""
    captures = state.current().captures

    def size(length: Dim) -> int:
        if isinstance(length, int):
            return length
        return int(captures.present_value(length)) if captures.sources(length) else length.bounds[1]

    return sum(int(np.prod([size(length) for length in x.shape], dtype=float)) for x in arrays)


def stop_gradient(nest: Any) -> Any:
    def stop(x: Any) -> Any:
        if isinstance(x, Choice):
            return Choice([(flag, stop_gradient(option)) for flag, option in x.possible()])
        return _standing_for(x, derivatives.stop_gradient(_value(x))) if _is_numeric(x) else x

    return constants.new(containers.map_leaves(stop, nest))


@native(f"{intrinsics.__name__}.with_rule")
def with_rule(function: Any, rule: Callable[..., Any] | None, /, *args: Any) -> Any:
    """`function(*args)`, differentiated by `rule(args, tangents)`, which gives result and tangent.

    The rule runs here and now, on tangents that are zeros until the innermost differentiation comes
    to them. While it runs, that one is set aside, so a call of `function` in it serves the next.
    """
    levels = state.current().levels
    if not levels:
        return calls.call(function, *args)
    if rule is None:
        raise TypeError("a custom_jvp function is differentiated before defjvp has given it a rule")
    leaves = _leaves(args)
    floats = [_is_numeric(x) and values.dtype_of(x).kind in "fc" for x in leaves]
    level = levels.pop()
    try:
        detached = derivatives.detach(
            [_value(x) for x, ok in zip(leaves, floats, strict=True) if ok], level
        )
        parts = iter(detached)
        pairs = list(zip(leaves, floats, strict=True))
        primals = _like(args, (_standing_for(x, next(parts)) if ok else x for x, ok in pairs))
        tangents = _like(
            args, (values.result(next(parts)) if ok else _no_tangent(x) for x, ok in pairs)
        )
        returned = calls.call(rule, primals, tangents)
    finally:
        levels.append(level)
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise TypeError("the rule of a custom_jvp function must return its result and the tangent")
    results = _leaves(returned[0])
    outputs = [_value(x) for x in results]
    slopes = _matching(mapping.in_order_of(*returned), outputs, "tangent")
    attached = derivatives.attach([*outputs, *slopes], level)
    return _like(returned[0], map(_standing_for, results, attached))


def _no_tangent(x: Any) -> Any:
    return (
        values.result(ops.zeros(ir.Type(np.dtype(float), shapes.of(x)))) if _is_numeric(x) else None
    )
