"""Gradient nodes: raise a part of the graph, differentiate it like any function, and lower that.

The part is cut off at each `x` where it can be, so the new nodes read `x` itself. Where another `x`
lies behind it, or it may be dead, a zero is added to it instead, and the gradient is that of the
zero. The new nodes run again whatever lies between the `xs` and the `ys`.

That must not write a variable twice, nor draw other numbers. So the part is cut off at random nodes
where it can be, and otherwise works on a copy of the state, as that was when the run began.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from loopwise import ir
from loopwise.api.derivatives import grad
from loopwise.errors import UnsupportedError
from loopwise.graph import state, values
from loopwise.graph.nodes import Node, Output, TensorShape
from loopwise.graph.operations.random import DRAWS
from loopwise.graph.operations.registry import OPERATIONS
from loopwise.graph.operations.variables import WRITES
from loopwise.graph.raising.actions import ALWAYS
from loopwise.graph.raising.elastic import proving_shapes
from loopwise.graph.raising.excerpts import Excerpt
from loopwise.graph.raising.function import INPUTS, examine, is_large
from loopwise.graph.values import PartialShape
from loopwise.graph.wiring import Wiring
from loopwise.ir import Value
from loopwise.library.arrays.axes import conjugated
from loopwise.library.intrinsics import make_complex
from loopwise.transforms.differentiate.activity import active_values

Shapes = Mapping[Output, PartialShape]


@proving_shapes()  # New nodes could not refuse later: they could only fail an `Assert`.
def gradients(
    graph: Wiring,
    ys: Sequence[Output],
    xs: Sequence[Output],
    grad_ys: Sequence[Any] | None,
    shapes: Shapes,
) -> list[Output | None]:
    """For each of `xs`: None if it holds no floats, or if no `y` changes with it."""
    if grad_ys is not None and len(grad_ys) != len(ys):
        raise ValueError(f"there are {len(ys)} ys, but {len(grad_ys)} grad_ys")
    seeds = [None] * len(ys) if grad_ys is None else grad_ys
    terms = [(y, seed) for y, seed in zip(ys, seeds, strict=True) if _is_inexact(y)]
    xs = [Output(handle) if (handle := state.variable_of(x)) else x for x in xs]
    ys = [y for y, _ in terms]
    variables = [x for x in dict.fromkeys(xs) if _is_inexact(_value(x))]
    is_outside = _boundary(graph, [*ys, *(x for x in variables if x.node.op != state.HANDLE)])
    whole = Excerpt(ys, is_outside)
    if not (variables := [x for x in variables if x in whole]):
        return [None] * len(xs)

    handles = [x for x in variables if x.node.op == state.HANDLE]
    edges = [x for x in variables if x.node.op != state.HANDLE]
    cut = {x for x in edges if _can_cut(x, variables, is_outside, shapes)}
    cut |= {x for x in _draws(graph, whole, ys[0]) if _can_cut(x, (), is_outside, shapes)}
    part = Excerpt(ys, lambda x: x in cut or is_outside(x))
    if any(node.op == state.HANDLE for node in part.copies):  # It may read what those wrote.
        cut = {x for x in cut if is_outside(x) or not _writes(Excerpt([x], is_outside))}
        part = Excerpt(ys, lambda x: x in cut or is_outside(x))
    part.require_numbers()
    _require_every_write(graph, part, ys[0])
    shifted = [x for x in edges if x not in cut]
    arguments = [*_with_shapes(graph, part.inputs, shapes), *_zeros(shifted, is_outside, shapes)]
    part.shift(shifted)
    raised, varied = part.raised(), set(variables)
    positions = {x: k for k, x in enumerate(part.inputs) if x in varied}
    positions |= {x: len(arguments) + [*raised.holders].index(_value(x).node.name) for x in handles}
    held = {name: _start(graph, part, name, ys, is_outside) for name in raised.holders}
    arguments += _with_shapes(graph, [*held.values()], {})

    def connected(given: Sequence[Value], results: Sequence[Value]) -> list[Output]:
        reach = functools.partial(active_values, ir.current().root)
        return [x for x, k in positions.items() if not reach([given[k]]).isdisjoint(results)]

    if (wanted := examine(raised, arguments, connected)) is None:
        raise ValueError("the ys cannot be differentiated, since computing them always fails")
    if not wanted:
        return [None] * len(xs)
    weights = [_weight(y, seed) for y, seed in terms]
    total = functools.partial(_weighted_sum, raised.as_callable())
    for k in (k for k in map(positions.__getitem__, wanted) if arguments[k].dtype.kind == "c"):
        arguments[k] = arguments[k].real, arguments[k].imag
    with graph.control_dependencies(ys if held else ()):  # So an update comes after their reads.
        found = grad(total, [1 + positions[x] for x in wanted])(weights, *arguments)
    outputs = (_as_output(graph, x, slope) for x, slope in zip(wanted, found, strict=True))
    return list(map(dict(zip(wanted, outputs, strict=True)).get, xs))


def _weighted_sum(function: Callable[..., Any], weights: Sequence[Any], *arguments: Any) -> Any:
    """A complex number counts as its two parts, and an argument may be given as those."""
    total, given = 0.0, [make_complex(*x) if isinstance(x, tuple) else x for x in arguments]
    for y, weight in zip(function(*given), weights, strict=True):
        total = total + np.sum(y * conjugated(np.broadcast_to(weight, np.shape(y)))).real
    return total


def _value(x: Output) -> Output:
    """What has the dtype and shape of `x` or, if that is a handle, of its variable."""
    return state.stand_in(x.node) if x.node.op == state.HANDLE else x


def _writes(part: Excerpt) -> bool:
    return any(node.op in WRITES for node in part.copies)


def _require_every_write(graph: Wiring, part: Excerpt, y: Output) -> None:
    """A loop that is repeated without one of its writes would read other values in later trips."""
    depth = len(_loops_around(graph, y))

    def access(node: Node) -> tuple[str, str] | None:
        """The variable that the node uses, and the outermost repeated loop that it is in."""
        is_stateful = node.op in OPERATIONS and OPERATIONS[node.op].stateful
        handle = state.handle_behind(next(iter(node.inputs), None)) if is_stateful else None
        if handle and (loops := graph._loops_around(node)[depth:]):
            return state.name_of(handle), loops[0]
        return None

    repeated = {*map(access, part.copies)}
    for node in (x for x in graph._by_name.values() if x.op in WRITES and x not in part.copies):
        if (found := access(node)) and found in repeated:
            raise UnsupportedError(
                f"The ys depend on the variable {found[0]!r} in the loop {found[1]!r}, but not on "
                f"its write {node.name!r} there. So their values depend on what else is fetched.",
                "Make the loop's counter wait for the write, with control_dependencies.",
            )


def _draws(graph: Wiring, part: Excerpt, y: Output) -> list[Output]:
    """The random numbers that are drawn once for each `y`. A shuffle passes gradients on."""
    drawn = (Output(x) for x in part.copies if x.op in DRAWS and x.op != "RandomShuffle")
    return [x for x in drawn if _loops_around(graph, x) == _loops_around(graph, y)]


def _start(
    graph: Wiring,
    part: Excerpt,
    name: str,
    ys: Sequence[Output],
    is_outside: Callable[[Output], bool],
) -> Output:
    """The value that a variable or a stream has where `part` begins."""
    holder = state.holders(part.copies)[name]
    like, home = state.stand_in(holder), _loops_around(graph, ys[0])
    attrs, shapes = {"dtype": like.dtype}, [like.shape]
    if not home:
        if holder.op != state.HANDLE or holder.control_inputs:
            stated = {**attrs, "shape": TensorShape(like.shape), "shared_name": name}
            holder = graph._link(state.HANDLE, [], stated, None, [()], [], graph._top)
        first = graph._link("ReadVariableOp", [Output(holder)], attrs, None, shapes, [], graph._top)
        return Output(first)
    if holder.op != state.HANDLE or _writes(part):
        raise UnsupportedError(
            f"Inside the loop {home[-1]!r}, the ys depend on a write to a variable, or on random "
            "numbers from an inner loop or branch, and gradients cannot repeat those.",
            "Take the gradients outside the loop, or draw the numbers at the top of its body.",
        )

    def is_read_in_each_trip(node: Node) -> bool:
        if node.op != "ReadVariableOp" or state.handle_behind(node.inputs[0]) is not holder:
            return False
        x = Output(node)
        return _loops_around(graph, x) == home and _can_cut(x, (), is_outside, {})

    read = next(filter(is_read_in_each_trip, part.copies), None)
    return Output(
        read
        or graph.add("ReadVariableOp", [Output(holder)], attrs, shapes=shapes, control_inputs=ys)
    )


def _as_output(graph: Wiring, x: Output, slope: Any) -> Output:
    if isinstance(slope, tuple):
        return Output(graph.add("Complex", slope, {"Tout": _value(x).dtype}))
    return slope if isinstance(slope, Output) else graph.constant(slope)


def _is_inexact(x: Output) -> bool:
    return isinstance(x.dtype, np.dtype) and x.dtype.kind in "fc"


def _has_shape(x: Output, shapes: Shapes) -> bool:
    """`x.shape` may have to be inferred, so it is asked for only if it is needed."""
    return values.is_known(shapes[x]) if x in shapes else values.is_known(x.shape)


def _loops_around(graph: Wiring, x: Output) -> tuple[str, ...]:
    return graph._loops_around(x.node)[: -1 if x.node.op == "Exit" else None]


def _boundary(graph: Wiring, outputs: Sequence[Output]) -> Callable[[Output], bool]:
    """A test for what is read and not computed again: large constants, which are not to be copied,
    and if the outputs are inside a loop, the values that a trip starts from.
    """
    loops_around = functools.partial(_loops_around, graph)
    home = loops_around(outputs[0]) if outputs else ()
    for x in (x for x in outputs if loops_around(x) != home):
        raise ValueError(f"{outputs[0].name!r} and {x.name!r} are not inside the same loops")

    def is_outside(x: Output) -> bool:
        node = x.node
        if is_large(node) and not node.control_inputs:
            return True
        if not home or loops_around(x) != home:
            return False
        feeding = {"NextIteration" if y is None else y.node.op for y in node.inputs}
        return node.op == "Enter" or not feeding.isdisjoint({"NextIteration", "LoopCond"})

    return is_outside


def _can_cut(
    x: Output, variables: Sequence[Output], is_outside: Callable[[Output], bool], shapes: Shapes
) -> bool:
    if x.node.op in INPUTS or is_outside(x):
        return True
    behind = Excerpt([x], is_outside)
    if any(other is not x and other in behind for other in variables):
        return False
    switched = any(node.op == "Switch" for node in behind.copies)
    if switched and behind.raised().structure.conditions != [ALWAYS]:
        return False
    return _has_shape(x, shapes)


def _with_shapes(graph: Wiring, inputs: Sequence[Output], shapes: Shapes) -> list[Output]:
    """`inputs`, each checked at run time against the shape that it is given, if any."""
    for x, shape in shapes.items():
        if not values.may_equal(shape, x.shape):
            raise ValueError(f"{x.name!r} has shape {x.shape}, and cannot be given {shape}")
    unknown = [x.name for x in inputs if not _has_shape(x, shapes)]
    if unknown:
        raise ValueError(
            f"gradients need the shape of {', '.join(map(repr, unknown))}: "
            f"give it with shapes={{{unknown[0]!r}: ...}}"
        )

    def checked(x: Output) -> Output:
        attrs = {"shape": TensorShape(shapes[x])}
        return Output(graph.add("EnsureShape", [x], attrs, shapes=[shapes[x]]))

    return [checked(x) if x in shapes else x for x in inputs]


def _zeros(
    shifted: Sequence[Output], is_outside: Callable[[Output], bool], shapes: Shapes
) -> list[Any]:
    """Negative ones, since adding those changes nothing, not even the sign of a zero."""
    zeros = []
    for x in shifted:
        (shape,) = Excerpt([x], lambda y: y is not x and is_outside(y)).shapes(shapes)  # noqa: B023
        if shape is None or None in shape:
            raise ValueError(f"the shape of {x.name!r} depends on the data")
        zeros.append(np.full([size or 0 for size in shape], -0.0, x.dtype)[()])
    return zeros


def _weight(y: Output, seed: Any) -> Any:
    what = f"the value in grad_ys for {y.name!r}"
    if not isinstance(seed, Output):
        seed = values.as_array(1 if seed is None else seed, y.dtype, what)[()]
    elif seed.node.graph is not y.node.graph:
        raise ValueError(f"{what} belongs to another graph")
    elif not values.same_dtype(seed.dtype, y.dtype):
        raise TypeError(f"{what} must have dtype {y.dtype}, not {seed.dtype}")
    if seed.shape != () and not values.may_equal(seed.shape, y.shape):
        raise ValueError(f"{what} must have shape {y.shape}, not {seed.shape}")
    return seed
