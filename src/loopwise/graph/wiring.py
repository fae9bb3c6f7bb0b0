"""Adding one node: its place among loops and branches, and the edges that this takes.

Each node's outputs live in a *context*. A `FrameContext` is the inside of a loop. A `Gate` is the
test or the body of a loop, or a branch, while it is being built: what is in it may run only when
its *pivot* is live. A new node goes in the deepest of its inputs' contexts and the open one. Inputs
from further out are brought in, by a constant `Enter` or a `Switch`, and a node with no input from
the gate itself waits for the pivot.

Nodes that were loaded or copied get their context from their edges, when it is first needed.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.graph import limits, values
from loopwise.graph.naming import Namespace
from loopwise.graph.nodes import Node, Output, TensorShape
from loopwise.graph.operations.registry import OPERATIONS, Operation
from loopwise.graph.plan import PARALLEL_ITERATIONS
from loopwise.graph.values import ElementType, PartialShape


class Context:
    def __init__(self, parent: Context | None, *, is_deeper: bool = False) -> None:
        self.path: tuple[Context, ...] = (*parent.path, self) if parent else (self,)
        """From the top level down to this one."""
        self.depth: int = parent.depth + is_deeper if parent else 0
        """How many loops and branches it is in."""
        if self.depth > limits.NESTING:
            raise ValueError(f"loops and branches are nested more than {limits.NESTING} deep")

    @property
    def parent(self) -> Context:
        return self.path[-2]

    def encloses(self, other: Context) -> bool:
        return len(self.path) <= len(other.path) and other.path[len(self.path) - 1] is self

    @property
    def frame(self) -> FrameContext | None:
        return next((x for x in reversed(self.path) if isinstance(x, FrameContext)), None)


class FrameContext(Context):
    def __init__(self, parent: Context, name: str, parallel_iterations: int) -> None:
        super().__init__(parent, is_deeper=True)
        self.attrs = {"frame_name": name, "parallel_iterations": parallel_iterations}


class Gate(Context):
    def __init__(self, parent: Context, pivot: Node, side: tuple[Output, int] | None) -> None:
        super().__init__(parent, is_deeper=side is not None)
        self.pivot = pivot
        self.side = side
        """For a branch: the predicate, and which output of a `Switch` leads here."""
        self.is_open = True


class Wiring(Namespace):
    def __init__(self) -> None:
        super().__init__()
        self._top = self._open = Context(None)
        self._dependencies: tuple[Output | Node, ...] = ()
        self._contexts: dict[Node, Context] = {}
        self._frames: dict[tuple[Context, str], FrameContext] = {}
        self._brought: dict[tuple[Context, Output], Output] = {}
        self._tables += self._contexts, self._frames, self._brought

    # Contexts

    def _context(self, node: Node) -> Context:
        """Where the outputs of `node` live. A gate that has been finished no longer counts."""
        if (context := self._contexts.get(node)) is None:
            chain: dict[Node, None] = {}
            source: Node | None = node
            while source and source not in self._contexts and source not in chain:
                chain[source] = None
                sources = [
                    *(x.node for x in source.inputs if x is not None),
                    *source.control_inputs,
                ]
                source = next((x for x in sources if x.op != "NextIteration"), None)
            context = self._context(source) if source in self._contexts else self._top
            for link in reversed(chain):
                context = self._contexts[link] = self._context_after(link, context)
        while isinstance(context, Gate) and not context.is_open:
            context = context.parent
        return context

    def _context_after(self, node: Node, here: Context) -> Context:
        if node.op == "Exit" and (frame := here.frame):
            return frame.parent
        if node.op != "Enter":
            return here
        key = here, node.attrs.get("frame_name", "")
        if key not in self._frames:
            parallel_iterations = node.attrs.get("parallel_iterations", PARALLEL_ITERATIONS)
            self._frames[key] = FrameContext(*key, parallel_iterations)
        return self._frames[key]

    def _loops_around(self, node: Node) -> tuple[str, ...]:
        """The names of the frames that a node is in, outermost first. Those of its own loop
        include an `Enter` or `Exit`.
        """
        source = next(iter(node.inputs), None) if node.op == "Exit" else None
        path = self._context(node if source is None else source.node).path
        return tuple(str(x.attrs["frame_name"]) for x in path if isinstance(x, FrameContext))

    def _shapes_for_node(self, operands: Sequence[Any]) -> list[PartialShape] | None:
        """The shapes of a new node's operands, or None if they would have to be inferred and that
        can be put off, as it can outside loops and branches.
        """
        is_costly = any(isinstance(x, Output) and x.node.shapes is None for x in operands)
        if is_costly and self._deepest(operands) is self._top:
            return None
        return [x.shape for x in operands]

    def _deepest(self, operands: Iterable[Any]) -> Context:
        """Where a node with these inputs and control inputs goes."""
        here, witness = self._open, "the loop or branch being built"
        for x in operands:
            if isinstance(x, Output | Node):
                context = self._context(x.node if isinstance(x, Output) else x)
                if context is here or context.encloses(here):
                    continue
                if not here.encloses(context):
                    raise ValueError(f"{x.name!r} is inside another loop than {witness}")
                here, witness = context, repr(x.name)
        return here

    @contextlib.contextmanager
    def _gate(
        self, parent: Context, pivot: Node, side: tuple[Output, int] | None = None
    ) -> Iterator[Gate]:
        """Open a gate. The pivot has waited for the control dependencies, so they end here."""
        outer, gate = (self._open, self._dependencies), Gate(parent, pivot, side)
        self._open, self._dependencies = gate, ()
        try:
            yield gate
        finally:
            self._open, self._dependencies = outer
            gate.is_open = False

    @contextlib.contextmanager
    def _beside(self, operands: Sequence[Any]) -> Iterator[None]:
        """Put even nodes without inputs where `operands` are, if that is a hand-wired loop."""
        here = self._deepest(operands)
        if here is self._open:
            yield
            return
        nodes = [x for x in operands if isinstance(x, Output | Node)]
        with self._gate(here, self._place("NoOp", [], {}, None, None, nodes, here)):
            yield

    @contextlib.contextmanager
    def control_dependencies(self, nodes: Iterable[Output | Node | str]) -> Iterator[None]:
        """Make new nodes wait for `nodes`, and be dead if one of those is."""
        outer = self._dependencies
        self._dependencies = (*outer, *map(self._awaited, as_list(nodes)))
        try:
            yield
        finally:
            self._dependencies = outer

    def _awaited(self, x: Output | Node | str) -> Output | Node:
        is_output = isinstance(x, Output) or (isinstance(x, str) and ":" in x)
        return self.output(x) if is_output else self.node(x)

    def _bring(self, x: Output, here: Context) -> Output:
        """`x`, for use in a context that its own encloses."""
        for context in here.path[len(self._context(x.node).path) :]:
            if (context, x) not in self._brought:
                if isinstance(context, FrameContext):
                    attrs = {**context.attrs, "is_constant": True}
                    node = self._route("Enter", [x], attrs, context.parent)
                    self._brought[context, x] = Output(node)
                elif isinstance(context, Gate) and context.side:
                    node = self._route("Switch", [x, context.side[0]], {}, context.parent)
                    self._contexts[node] = context
                    self._brought[context, x] = Output(node, context.side[1])
            x = self._brought.get((context, x), x)
        return x

    def _route(self, op: str, inputs: list[Output], attrs: dict[str, Any], here: Context) -> Node:
        """A node that passes on its first input, which is already in `here`."""
        shapes = [inputs[0].shape] * (2 if op == "Switch" else 1)
        return self._link(op, inputs, {"T": inputs[0].dtype, **attrs}, None, shapes, [], here)

    def _is_gated(self, x: Output, here: Context) -> bool:
        """Whether `x`, which is in `here`, is dead whenever the pivot is."""
        return not isinstance(here, Gate) or self._context(x.node) is here

    def _gated(self, x: Output, here: Context) -> Output:
        x = self._bring(x, here)
        return x if self._is_gated(x, here) else Output(self._route("Identity", [x], {}, here))

    def _past_switch(self, x: Output) -> Output:
        """`x`, from a node that is live just when `x` is. A `Switch` is live on either side."""
        if x.node.op != "Switch":
            return x
        return Output(self._route("Identity", [x], {}, self._context(x.node)))

    def _signal(self, x: Output | Node, here: Context) -> Node:
        """A node in the frame of `here` that follows `x`: control edges cannot cross frames."""
        node = self._past_switch(x).node if isinstance(x, Output) else x
        if self._context(node).frame is here.frame:
            return node
        return self._route("Identity", [self._bring(self._token(node), here)], {}, here)

    def _token(self, node: Node) -> Output:
        """A constant that follows `node`, and is dead if that is."""
        attrs = _literal(np.array(True))
        return Output(self._link("Const", [], attrs, None, [()], [node], self._context(node)))

    # Nodes

    def add(
        self,
        op: str,
        inputs: Sequence[Any] = (),
        attrs: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        shapes: Sequence[PartialShape] | None = None,
        control_inputs: Iterable[Output | Node | str] = (),
    ) -> Node:
        """Add a node of a TensorFlow op. Inputs that are not outputs become constants, and the
        attributes that follow from the inputs may be left out. `shapes` are those of its outputs.
        """
        if op not in OPERATIONS:
            raise UnsupportedError(f"The op {op} is not supported.")
        operation, attrs = OPERATIONS[op], dict(attrs or {})
        inputs = [self._adopt(x) if isinstance(x, Output) else x for x in inputs]
        after = [self._awaited(x) for x in control_inputs]
        here = self._deepest([*inputs, *after, *self._dependencies])
        if not all(isinstance(x, Output) for x in inputs):
            inputs = _with_arrays(operation, inputs, attrs)
        dtypes = [x.dtype if isinstance(x, Output) else values.dtype_of(x) for x in inputs]
        attrs = {**operation.defaults, **attrs, **operation.implied_attrs(dtypes)}
        try:
            operation.output_dtypes(attrs)
        except KeyError as missing:
            raise ValueError(f"{op} needs the attribute {missing}") from None
        if name is None:
            return self._place(op, inputs, attrs, name, shapes, after, here)
        with self._atomically():
            return self._place(op, inputs, attrs, name, shapes, after, here)

    def _place(
        self,
        op: str,
        inputs: Sequence[Any],
        attrs: dict[str, Any],
        name: str | None,
        shapes: Sequence[PartialShape] | None,
        after: Sequence[Output | Node],
        here: Context,
    ) -> Node:
        """Bring the inputs, which are outputs or arrays, to `here`, and link a node to them."""
        bring = self._gated if op == "Merge" else self._bring
        edges = [
            bring(x if isinstance(x, Output) else self._constant(x, None, here), here)
            for x in inputs
        ]
        if len(edges) > 1 and len(set(edges)) == 1:
            # TensorFlow's optimizer turns `x + x` into a product that waits for the node of `x`.
            edges = [self._past_switch(edges[0])] * len(edges)
        controls = [self._signal(x, here) for x in (*after, *self._dependencies)]
        return self._link(op, edges, attrs, name, shapes, controls, here)

    def _link(
        self,
        op: str,
        inputs: list[Output],
        attrs: dict[str, Any],
        name: str | None,
        shapes: Sequence[PartialShape] | None,
        controls: list[Node],
        here: Context,
    ) -> Node:
        node = self._insert(
            self._unique(op if name is None else name), op, attrs, self._devices[-1]
        )
        if isinstance(here, Gate) and not any(self._is_gated(x, here) for x in inputs):
            controls = [here.pivot, *controls]
        node.inputs, node.control_inputs = [*inputs], list(dict.fromkeys(controls))
        node.shapes = shapes
        self._contexts[node] = self._context_after(node, here)
        return node

    def _constant(self, array: Any, name: str | None, here: Context) -> Output:
        """In `here`; or, as a frame has no pivot to wait for, outside it."""
        while isinstance(here, FrameContext):
            here = here.parent
        return Output(self._link("Const", [], _literal(array), name, [array.shape], [], here))

    def constant(self, value: Any, dtype: Any = None, name: str | None = None) -> Output:
        """A node that holds a copy of `value`."""
        array = values.as_array(value, None, "a constant")
        if dtype is not None:
            dtype = values.as_dtype(dtype)
            _check_size(array.size * getattr(dtype, "itemsize", 0))  # Before it is converted.
            array = values.as_array(array, dtype, "a constant")
        return Output(self.add("Const", (), _literal(array), name=name, shapes=[array.shape]))

    def placeholder(self, dtype: Any, shape: Any = (), name: str | None = None) -> Output:
        """An input of the graph. None is an unknown length, or as `shape` an unknown rank."""
        shape = values.as_shape(shape)
        attrs = {"dtype": values.as_dtype(dtype), "shape": TensorShape(shape)}
        return Output(self._link("Placeholder", [], attrs, name, [shape], [], self._top))


def as_list(x: Any) -> list[Any]:
    """Several things from a collection of them, or from just one."""
    if isinstance(x, Mapping):
        raise TypeError(f"expected a list or a tuple, not a {type(x).__name__}")
    one = isinstance(x, Output | str | bytes | np.ndarray) or not isinstance(x, Iterable)
    return [x] if one else list(x)


def _check_size(size: int) -> None:
    if size > limits.CONSTANT_BYTES:
        raise ValueError(f"a constant has at most {limits.CONSTANT_BYTES:,} bytes: feed this one")


def _literal(array: Any) -> dict[str, Any]:
    _check_size(array.nbytes)
    value = np.array(array, order="C")
    value.flags.writeable = False
    return {"dtype": values.dtype_of(value), "value": value}


def _with_arrays(operation: Operation, inputs: list[Any], attrs: Mapping[str, Any]) -> list[Any]:
    """Inputs with arrays for the constants. Python's numbers take the dtype of their fellows."""
    groups = zip(operation.inputs, operation.grouped(inputs), strict=True)
    ported = [(port, x) for port, group in groups for x in (group if port.is_list else [group])]
    bound = {**attrs, **{port.dtype: x.dtype for port, x in ported if isinstance(x, Output)}}
    converted = []
    for position, (port, x) in enumerate(ported):
        dtype: ElementType | None = None
        if values.is_literal(x) and not port.mixed:
            dtype = bound.get(port.dtype) if port.fixed is None else port.fixed
        what = f"input {position} of {operation.name}"
        converted.append(x if isinstance(x, Output) else values.as_array(x, dtype, what))
    return converted
