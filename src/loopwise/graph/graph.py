"""The public face of a graph, which ties building to running, gradients, files and pictures."""

from __future__ import annotations

import functools
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from loopwise import frontend, nests
from loopwise.api.transformations import jit
from loopwise.graph import (
    drawing,
    expressions,
    lowering,
    raising,
    signatures,
    state,
    stateful,
    values,
)
from loopwise.graph.gradients import gradients
from loopwise.graph.importing import Subgraph
from loopwise.graph.nodes import Node, Output
from loopwise.graph.pending import PendingLoop, refuse_slopes_through_outside
from loopwise.graph.plan import PARALLEL_ITERATIONS
from loopwise.graph.raising.deferred import Deferred
from loopwise.graph.raising.natives import native
from loopwise.graph.running import ENGINES, Run, check_executor
from loopwise.graph.stateful import Variable
from loopwise.graph.values import PartialShape
from loopwise.graph.wiring import as_list
from loopwise.graph.workers.partitioning import partition
from loopwise.interop.arrays import convert
from loopwise.interop.symbolic import Length
from loopwise.ir import Function
from loopwise.signatures import signature as signature_of

if TYPE_CHECKING:
    import graphviz

RUNS = 32
"""For how many sets of fetches and feeds a graph keeps its plans and compiled code."""


class Graph(Subgraph):
    """A dataflow graph. NumPy's functions and operators on its outputs add nodes to it."""

    def __init__(self) -> None:
        super().__init__()
        self.inputs: list[str] = []
        """For a graph from `from_function` or `load`: the names of its arguments."""
        self.outputs: list[str] = []
        """For a graph from `from_function` or `load`: the names of its results."""
        self.signatures: dict[str, signatures.Signature] = {}
        """For a loaded model: the ways to call it, by name."""
        self._inferred: dict[Output, PartialShape] = {}
        self._tables.append(self._inferred)
        self._run = functools.lru_cache(RUNS)(functools.partial(Run, self, self._store))

    @property
    def nodes(self) -> list[Node]:
        """In the order that they were added."""
        return list(self._by_name.values())

    def __repr__(self) -> str:
        return f"<Graph of {len(self._by_name):,} nodes>"

    def __getstate__(self) -> tuple[Any, ...]:
        """With names for the edges, as pickling would otherwise recurse along every path."""
        records = [
            (
                (node.name, node.op, dict(node.attrs), node.device),
                node.shapes,
                [None if x is None else (x.node.name, x.index) for x in node.inputs],
                [x.name for x in node.control_inputs],
            )
            for node in self.nodes
        ]
        return records, [*self.inputs], [*self.outputs], self._store.values, self.signatures

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        Graph.__init__(self)
        records, self.inputs, self.outputs, *rest = state
        self._store.values, self.signatures = map(dict, rest or ({}, {}))  # 0.1 had neither.
        nodes = [self._insert(*record[0]) for record in records]
        for node, (_, shapes, inputs, controls) in zip(nodes, records, strict=True):
            node.shapes, node.control_inputs = shapes, [*map(self.node, controls)]
            node.inputs = [None if x is None else Output(self.node(x[0]), x[1]) for x in inputs]

    @property
    def variables(self) -> dict[str, Variable]:
        """By name."""
        handles = (node for node in self._by_name.values() if node.op == state.HANDLE)
        named = state.holders(handles).items()
        return {k: Variable(node) for k, node in named if not self._store.random_node(k)}

    def variable(self, initial: Any, name: str | None = None) -> Variable:
        """A value that lasts between runs. If `initial` is an output, it is computed now."""
        if self._outer:
            raise ValueError("make the variable in the graph around the loop, and use it in this")
        value = self.run(initial)[0] if isinstance(initial, Output) else initial
        return stateful.new_variable(self, value, "Variable" if name is None else name)

    @native
    def random_uniform(self, shape: Any, dtype: Any = np.float64, name: str | None = None) -> Any:
        """Numbers in [0, 1), drawn afresh in each run, trip and iteration of a `pfor`."""
        return stateful.draw(self, "RandomUniform", shape, dtype, name)

    @native
    def random_normal(self, shape: Any, dtype: Any = np.float64, name: str | None = None) -> Any:
        """Standard normal numbers, drawn afresh in each run, trip and iteration of a `pfor`."""
        return stateful.draw(self, "RandomStandardNormal", shape, dtype, name)

    def output(self, x: Output | Node | Variable | str) -> Output:
        """The output named "node:index". A node stands for its first, a variable for its handle."""
        return super().output(x.handle if isinstance(x, Variable) else x)

    def new_while(
        self, inputs: Any, name: str | None = None, parallel_iterations: int = PARALLEL_ITERATIONS
    ) -> PendingLoop:
        """Start a loop whose test and body are built in graphs of their own."""
        return PendingLoop(self, inputs, name, parallel_iterations)

    def run(
        self,
        fetches: Any,
        feeds: Mapping[Any, Any] | None = None,
        engine: str = "auto",
        *,
        executor: Any = None,
    ) -> list[Any]:
        """The values of `fetches`, given those of `feeds`. Both are outputs or their names.

        "dataflow" passes tokens from node to node, and runs any graph. "native" compiles it.
        "auto" compiles a graph with loops if it can. A node without outputs is run, and gives None.
        With a Dask client as `executor`, each device's nodes run on a worker of its cluster.
        """
        if engine not in ENGINES:
            raise ValueError(f"engine must be one of {', '.join(ENGINES)}, not {engine!r}")
        if not isinstance(feeds := {} if feeds is None else feeds, Mapping):
            raise TypeError(f"feeds must map outputs to values, not be a {type(feeds).__name__}")
        if executor is not None:
            check_executor(executor, engine)
        run = self._run(tuple(map(self._target, as_list(fetches))), self._fed(feeds))
        return run(list(feeds.values()), engine, executor)

    def partition(self, fetches: Any = None) -> dict[str, Graph]:
        """A graph for each device, by name, joined to the others by `_Send` and `_Recv` nodes.

        Together they have all the nodes, or if `fetches` are given, those that these need.
        """
        nodes = self.nodes if fetches is None else [self._target(x) for x in as_list(fetches)]
        parts = partition(self, [self.node(x) for x in nodes])
        for part in parts.values():
            part._store.commit(self._store.current(state.holders(part.nodes)))
            part.inputs, part.outputs = (
                [x for x in names if self.node(self.output(x)).name in part._by_name]
                for names in (self.inputs, self.outputs)
            )
        return parts

    def as_function(self, feeds: Any, fetches: Any) -> Callable[..., tuple[Any, ...]]:
        """The function from `feeds` to a tuple of `fetches`, for `vmap`, `grad` and the like."""
        outputs = tuple(map(self.output, as_list(fetches)))
        for x in (x for x in outputs if x.node.op == state.HANDLE):
            raise TypeError(f"{x.name!r} is a variable: give the function one of its reads")
        return self._run(outputs, self._fed(as_list(feeds))).function

    def _fed(self, feeds: Iterable[Any]) -> tuple[Output, ...]:
        fed = tuple(map(self.output, feeds))
        if len(set(fed)) < len(fed):
            raise ValueError(f"{Counter(fed).most_common(1)[0][0].name!r} is fed twice")
        return fed

    def gradients(
        self, ys: Any, xs: Any, grad_ys: Any = None, shapes: Mapping[Any, Any] | None = None
    ) -> list[Output | None]:
        """Add the gradients of the sum of `ys`, weighted by `grad_ys`, for each of `xs`.

        One is None if no `y` changes with that `x`. `shapes` gives the shapes of placeholders
        that do not have one.
        """
        with self._atomically(), self.name_scope("gradients"):
            ys, xs = ([*map(self.output, as_list(side))] for side in (ys, xs))
            refuse_slopes_through_outside(self, ys, xs)
            return gradients(
                self,
                ys,
                xs,
                None if grad_ys is None else as_list(grad_ys),
                {self.output(x): values.as_shape(shape) for x, shape in (shapes or {}).items()},
            )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a TensorFlow GraphDef: as text if `path` ends in .pbtxt, and otherwise binary."""
        from loopwise.graph import graphdef  # It needs protobuf, which is optional.

        graphdef.write(self, path)

    def draw(self) -> graphviz.Digraph:
        """A picture, which a notebook shows, and whose `render` method writes a file."""
        return drawing.draw({node: self._loops_around(node) for node in self._by_name.values()})

    def _repr_svg_(self) -> str | None:
        """For notebooks, which show the plain `repr` if there can be no picture."""
        try:
            return self.draw().pipe(format="svg", encoding="utf-8")  # type: ignore[no-any-return]
        except (ImportError, RuntimeError, ValueError):
            return None

    # What outputs ask of their graph

    def _infer_shape(self, output: Output) -> PartialShape:
        if output not in self._inferred:
            self._inferred[output] = raising.infer_shape(output)
        return self._inferred[output]

    def _compute(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return expressions.compute(self._innermost(args), expressions.Call(function, args, kwargs))

    def _add_function(self, function: Function, arguments: Sequence[Any]) -> list[Any]:
        expressions.raise_certain_failure(function)
        graph = self._innermost(arguments)

        def adopt(x: Any) -> Any:
            if isinstance(x, Length):
                return x._replace(array=adopt(x.array))
            if isinstance(x, Deferred):
                return x.output(graph.add)
            return graph._adopt(x) if isinstance(x, Output) else x

        with graph._atomically():
            outputs = [adopt(x) for x in arguments if isinstance(x, Output)]
            with graph._beside([*outputs, *graph._dependencies]):
                return lowering.add_function(graph, function, [*map(adopt, arguments)])


def load(path: str | os.PathLike[str], signature: str | None = None) -> Graph:
    """Read a TensorFlow GraphDef, SavedModel folder or `.meta` file. No code in it is run.

    `signature` chooses the `inputs` and `outputs`. By default it is "serving_default".
    """
    from loopwise.graph import graphdef

    graph = Graph()
    try:
        graph.signatures = graphdef.read(path, graph)
        chosen = signatures.choose(graph, graph.signatures, signature)
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)!r}: {error}") from None
    graph.inputs, graph.outputs = ([*side.values()] for side in chosen)
    return graph


def from_function(fn: Callable[..., Any], *example_args: Any) -> Graph:
    """The graph of `fn`, for arguments with the dtypes and shapes of the examples.

    Its `inputs` and `outputs` name the leaves of the arguments and of the result, in order.
    """
    graph, compiled = Graph(), jit(fn)

    def placeholder(name: str, example: Any) -> Any:
        example = convert("native", example)
        if not isinstance(example, np.ndarray | np.generic | int | float | complex):
            return example
        array = np.asarray(example)
        x = graph.placeholder(array.dtype, array.shape, name)
        graph.inputs.append(x.name)
        return x

    pairs = zip(_parameter_names(fn, len(example_args)), example_args, strict=True)
    args = [nests.map_leaves(functools.partial(placeholder, name), x) for name, x in pairs]
    kinds = [type(x) for x in nests.leaves(example_args)]
    returned = jit(_call_with_kinds)(compiled, args, kinds)
    results = [x for x in nests.leaves(returned) if x is not None]
    graph.outputs = [graph.identity(x, "output").name for x in results]
    return graph


@native
def _call_with_kinds(fn: Any, args: Sequence[Any], kinds: Sequence[type]) -> Any:
    """An argument whose example is one of Python's own numbers must promote like one."""
    rest = iter(kinds)

    def restore(x: Any) -> Any:
        return frontend.call(kind, x) if (kind := next(rest)) in (bool, int, float, complex) else x

    def computed(x: Any) -> Any:
        """A constant result too must wait for the function's checks and loops."""
        return (
            frontend.adopt(np.array(x)) if isinstance(x, np.generic | int | float | complex) else x
        )

    result = frontend.call(fn, *frontend.adopt(nests.map_leaves(restore, args)))
    return frontend.adopt(nests.map_leaves(computed, result))


def _parameter_names(fn: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = signature_of(fn).parameters.values()
    except ValueError:
        return ["input"] * count
    named = [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]
    valid = [name if name.isascii() and name[0].isalpha() else "input" for name in named]
    return [*valid, *["input"] * count][:count]
