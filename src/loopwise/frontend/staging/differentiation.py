"""`grad` and its family, in a compilation: trace the function into a region, and transform it."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from loopwise import ir, nests, ops
from loopwise.frontend.numpy import promotion
from loopwise.frontend.objects import (
    arrays,
    composites,
    constants,
    holders,
    mixed,
    numbers,
    protocol,
)
from loopwise.frontend.objects.arrays import Array
from loopwise.frontend.staging import stacking, writes
from loopwise.frontend.trace import catching, control, failures, sizes, state
from loopwise.frontend.trace.forms import Choice
from loopwise.frontend.trace.joins import Join
from loopwise.frontend.trace.state import DEAD, Slot, Unreachable
from loopwise.ir import Dim, Shape, Value
from loopwise.library.held import Held
from loopwise.library.ragged import Ragged
from loopwise.ops import Window, dims
from loopwise.transforms.differentiate import Settings, prepared, pull_back, push_forward
from loopwise.transforms.differentiate.samples import with_samples
from loopwise.transforms.inlining import with_calls_inlined
from loopwise.transforms.rewrite import Rewriter
from loopwise.transforms.simplify import prune

FORWARD_INPUTS = 2
"""`grad` of a loop uses forward mode, which needs no tape, for up to this many numbers."""


def _map_data(function: Callable[[object], object], nest: object) -> object:
    """As `nests.map_leaves`, but passing over None and the offsets of a `Ragged`.

    A column keeps its labels, and a table or a row is its numbers.
    """
    nest = holders.as_variable(nest)
    if not (parts := nests.nest_contents(nest)):
        return None if nest is None else function(nest)
    count = 1 if isinstance(nest, Ragged | Held) else len(parts.items)
    mapped = (_map_data(function, x) for x in parts.items[:count])
    return parts.layout.build([*mapped, *parts.items[count:]])


def _data(nest: object) -> list[Any]:
    found: list[object] = []
    _map_data(found.append, nest)
    return found


def leaves_of(nest: object) -> list[object]:
    return [constants.shared(composites.in_one_dtype(x)) for x in _data(nest)]


def like(nest: object, parts: Iterator[object]) -> Any:
    """`nest`, with its leaves replaced."""
    return constants.adopt(_map_data(lambda x: next(parts), nest))


def _as_input(x: object) -> object:
    """An argument keeps its type. An example in which that has no derivative fails."""
    x = control.decide(x) if isinstance(x, Choice) and x.is_of_dtypes() else composites.by_value(x)
    if not isinstance(x, mixed.Mixed):
        return constants.shared(x)
    for flag, option in x.options():
        if numbers.dtype_of(option).kind not in "fc":
            failures.require(
                ops.invert(flag), functools.partial(_no_slope, protocol.a_type_name(option))
            )
    return mixed.mix(x.options(), x.whole)


def _no_slope(what: str, where: str = "") -> TypeError:
    return TypeError(
        f"derivatives are taken with respect to floats, not {what}{where}; "
        "convert it, or leave it out of argnums"
    )


def standing_for(x: object, value: Value) -> object:
    if isinstance(x, mixed.Mixed):
        return mixed.mix([(flag, standing_for(y, value)) for flag, y in x.options()], value)
    return Array.of(value) if isinstance(x, Array) else numbers.number(value, numbers.is_weak(x))


def value_of(x: object) -> Value:
    return x.read(as_is=True) if isinstance(x, Array) else numbers.as_value(x)


def _keys(nest: object) -> list[object]:
    parts = nests.nest_contents(nest)
    inner = (key for item in (parts.items if parts else ()) for key in _keys(item))
    return [*(nest if isinstance(nest, dict) else ()), *inner]


def leaves_like(given: object, model: object, what: str) -> list[Any]:
    """The leaves of `given`, in the order of those of `model`."""
    given = nests.in_order_of(model, given)
    if _keys(given) != _keys(model):
        raise ValueError(f"the {what}s have the keys {_keys(given)}, not {_keys(model)}")
    leaves, wanted = _data(given), _data(model)
    if len(leaves) != len(wanted):
        raise ValueError(
            f"expected {len(wanted)} {what}s, one for each value, but got {len(leaves)}"
        )
    return leaves


def misshapen(what: str, expected: Shape, got: Shape) -> ValueError:
    return ValueError(f"a {what} has shape {got}, but its value has shape {expected}")


def require_convertible(what: str, given: ir.DType, wanted: ir.DType) -> None:
    if given.kind not in "biufc":
        raise TypeError(f"a {what} must be made of numbers, but has dtype {given}")
    if given.kind == "c" and wanted.kind != "c":
        raise TypeError(f"a {what} is complex, but its value is real")


def matching(given: object, model: object, wanted: Sequence[Value], what: str) -> list[Value]:
    """The leaves of `given`, which is nested like `model`, as values of the types of `wanted`."""
    found = []
    for leaf, twin in zip(leaves_of(leaves_like(given, model, what)), wanted, strict=True):
        leaf = promotion.as_operand(leaf)
        require_convertible(what, numbers.dtype_of(leaf), twin.dtype)
        x = numbers.as_value(leaf, twin.dtype)
        shape = sizes.require_equal(twin.shape, x.shape, functools.partial(misshapen, what))
        found.append(ops.view(x, Window.whole(shape)))
    return found


class _Function:
    """A call of `function`, traced as a region of the arguments at `positions`."""

    def __init__(
        self,
        function: object,
        args: Sequence[object],
        kwargs: dict[str, object],
        positions: Sequence[int],
        has_aux: bool,
    ) -> None:
        trace = state.current()
        self.arguments = tuple(args[k] for k in positions)
        given = ((k, x) for k in positions for x in _data(args[k]))
        leaves = []
        for position, x in ((k, _as_input(x)) for k, x in given):
            if not numbers.is_numeric(x) or numbers.dtype_of(x).kind not in "fc":
                what = f"an array of {x.dtype}" if isinstance(x, Array) else protocol.a_type_name(x)
                raise _no_slope(what, f" (in argument {position})")
            leaves.append(x)
        self.inputs = [value_of(x) for x in leaves]
        self.aux, since, outer = Slot(DEAD), state.now(), trace.builder.region
        path, location = state.new_path(), trace.builder.location
        self.region = path.region
        self.outputs: list[Value] = []
        trace.levels.append(self)
        trace.differentiations += 1
        try:
            with path.open(), catching.out_of_reach():
                params = (self.region.add_param(x.type) for x in self.inputs)
                fresh = like(self.arguments, map(standing_for, leaves, params))
                args = [
                    dict(zip(positions, fresh, strict=True)).get(k, x) for k, x in enumerate(args)
                ]
                result = writes.call_on_copies(function, *args, **kwargs)
                if has_aux:
                    if not isinstance(result, tuple | list) or len(result) != 2:
                        raise TypeError("with has_aux=True, the function must return a pair")
                    result, aux = result
                    self.aux.set(aux)
                self.skeleton = stacking.flatten(result, outer, self.outputs)
        finally:
            trace.levels.pop()
            trace.differentiations -= 1
        trace.builder.location = location
        self.join = Join([path] if path.reaches_end else [], since)
        if not path.reaches_end:
            push_forward(self.region, self.inputs, [], self)
            raise Unreachable
        self.region.results = self.outputs + self.join.parts(path)
        prune(self.region)
        self.region = with_calls_inlined(self.region)
        order, example = trace.differentiations + 1, next(iter(trace.examples), None)
        self.region = with_samples(self.region, self, order)
        self.region = prepared(self.region, len(self.outputs), self, order, example)

    def finish(self, results: Sequence[Value]) -> object:
        """Take on the call's effects from the region's results, and give what it returned."""
        self.join.arrive(results[len(self.outputs) :])
        return self.like_result(map(arrays.result, results))

    def like_result(self, leaves: Iterator[object]) -> object:
        return like(self.skeleton, leaves)

    def require_real(self) -> None:
        for x in (*self.inputs, *self.outputs):
            if x.dtype.kind == "c":
                raise TypeError(
                    "only jvp takes complex arguments and results; use real and imaginary parts"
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
        sizes.specialize_if_short(x.shape)
        return tuple(map(sizes.known, x.shape))


def _positions(argnums: int | Sequence[int], count: int) -> list[int]:
    chosen = [argnums] if isinstance(argnums, int) else list(argnums)
    for k in chosen:
        if not -count <= k < count:
            raise TypeError(
                f"argnums names argument {k}, but the call has {count} positional arguments"
            )
    if len({k % count for k in chosen}) < len(chosen):
        raise ValueError(f"argnums names an argument twice: {argnums}")
    return [k % count for k in chosen]


def _unit(x: Value, shape: Shape, position: Dim) -> Value:
    """The array that is 1 at one position, in row-major order, and 0 elsewhere."""
    flat = ops.equal(ops.iota(dims.product(shape)), ops.as_value(position))
    return ops.reshape(ops.cast(flat, x.dtype), shape)


def value_and_grad(
    function: object,
    argnums: int | Sequence[int],
    has_aux: bool,
    checkpoints: int | None,
    with_value: bool,
    /,
    *args: object,
    **kwargs: object,
) -> object:
    argnums, checkpoints = protocol.specialize((argnums, checkpoints))
    traced = _Function(function, args, kwargs, _positions(argnums, len(args)), has_aux)
    if nests.nest_contents(traced.skeleton) or not traced.outputs or traced.outputs[0].shape:
        got = stacking.describe(traced.like_result(map(arrays.result, traced.outputs)))
        raise TypeError(
            f"grad needs a function with a scalar result, not {got}; sum it, or use jacobian"
        )
    traced.require_real()
    counts = [ir.static_size(traced.settled(x)) for x in traced.inputs]
    kinds = {op.primitive for op in traced.region.reach()}
    few = None not in counts and 0 not in counts and sum(filter(None, counts)) <= FORWARD_INPUTS
    if few and checkpoints is None and ops.while_ in kinds and ops.pfor not in kinds:
        results, gradients = _gradient_forward(traced)
    else:
        results, gradients = traced.reverse(
            [ir.constant(1, traced.outputs[0].dtype)], Settings(checkpoints)
        )
    value = traced.finish(results)
    gradient = like(traced.arguments, map(arrays.result, gradients))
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


def jvp(function: object, primals: object, tangents: object, has_aux: bool = False) -> Any:
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes the arguments and their tangents as two tuples")
    traced = _Function(function, primals, {}, range(len(primals)), has_aux)
    results, (found,) = traced.forward([matching(tangents, primals, traced.inputs, "tangent")])
    pair = traced.finish(results), traced.like_result(map(arrays.result, found))
    return (*pair, traced.aux.value) if has_aux else pair


def vjp(function: object, has_aux: bool, /, *primals: object) -> Any:
    traced = _Function(function, primals, {}, range(len(primals)), has_aux)
    traced.require_real()
    result = traced.finish(traced.forward([])[0])

    def pullback(cotangents: object) -> object:
        """Runs the function again, so that no tape has to outlive the call that made it."""
        _, found = traced.reverse(
            matching(constants.adopt(cotangents), traced.skeleton, traced.outputs, "cotangent"),
            Settings(quiet=True),
        )
        return like(traced.arguments, map(arrays.result, found))

    return (result, pullback, traced.aux.value) if has_aux else (result, pullback)


def pull_back_flat(
    function: object, has_aux: bool, primals: Sequence[object], flat: Sequence[Array]
) -> object:
    """The leaves of a pullback's result, from the cotangents' leaves in one dimension each."""
    traced = _Function(function, primals, {}, range(len(primals)), has_aux)
    pairs = zip(flat, traced.outputs, strict=True)
    seeds = [ops.reshape(x.read(as_is=True), output.shape) for x, output in pairs]
    return [Array.of(x) for x in traced.reverse(seeds, Settings(quiet=True))[1]]


def pull_back_alone(function: object, primals: Sequence[object], cotangents: object) -> object:
    """What `vjp`'s pullback gives, from one run that does not rely on an earlier one's checks.

    A complex number counts as a pair of reals, and its cotangent has those of both parts.
    """
    traced = _Function(function, primals, {}, range(len(primals)), has_aux=False)
    seeds = matching(cotangents, traced.skeleton, traced.outputs, "cotangent")
    results, found = traced.reverse(seeds, Settings())
    traced.finish(results)
    return like(traced.arguments, map(arrays.result, found))


def pull_back_stored(
    owner: object,
    function: ir.Function,
    positions: Sequence[int],
    cotangents: object,
    arguments: Sequence[object],
    result: object,
    primals: object,
) -> object:
    """Inline a `pull_back_flat` that was translated earlier, and that `owner` holds."""
    captures, inliner = state.current().captures, Rewriter()
    captures.guard(
        f"{captures.variable(owner)}._translation.function is {captures.constant(function)}"
    )
    operands = [value_of(x) for x in arguments]
    seeds = matching(cotangents, result, [value_of(x) for x in leaves_of(result)], "cotangent")
    for position, seed in zip(positions, seeds, strict=True):
        operands[position] = ops.reshape(seed, operands[position].shape)
    inliner.copies.update(zip(function.body.params, operands, strict=True))
    return like(primals, map(arrays.result, inliner.inline(function.body)))


def jacobian(
    function: object, argnums: int | Sequence[int], mode: str, /, *args: object, **kwargs: object
) -> object:
    """One `pfor` over the elements of each argument, or in reverse mode, of each result."""
    argnums = protocol.specialize(argnums)
    traced = _Function(function, args, kwargs, _positions(argnums, len(args)), has_aux=False)
    traced.require_real()
    is_forward = (
        _count(traced.inputs) <= _count(traced.outputs) if mode == "auto" else mode == "forward"
    )
    sources = traced.inputs if is_forward else traced.outputs
    once = len(sources) == 1 and not sources[0].shape
    if not once:
        with ops.persist.elsewhere(when=bool(sources)):
            traced.finish(traced.forward([])[0])

    def slopes(k: int, seed: Value, parallel: bool) -> Sequence[Value]:
        seeds = [seed if j == k else None for j in range(len(sources))]
        results: Sequence[Value]
        found: Sequence[Value]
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

    table = [[*map(arrays.result, blocks(k, x))] for k, x in enumerate(sources)]
    by_output = (
        [[row[k] for row in table] for k in range(len(traced.outputs))] if is_forward else table
    )
    rows = (like(traced.arguments, iter(row)) for row in by_output)
    return traced.like_result(nest[0] if isinstance(argnums, int) else nest for nest in rows)


def _count(given: Sequence[Value]) -> int:
    """How many numbers these hold, in the present call."""
    captures = state.current().captures

    def size(length: Dim) -> int:
        if isinstance(length, int):
            return length
        return int(captures.present_value(length)) if captures.sources(length) else length.bounds[1]

    return sum(int(np.prod([size(length) for length in x.shape], dtype=float)) for x in given)
