"""Nodes, their outputs, and the collection that keeps their names unique.

An attribute is an `int`, `float`, `bool`, `str`, `ElementType`, `TensorShape` or array, or a tuple
of one of these. An array of strings holds `bytes` objects.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from loopwise.errors import UnsupportedError
from loopwise.graph.foreign import Foreign
from loopwise.graph.operations.registry import OPERATIONS
from loopwise.graph.values import ElementType, Opaque, PartialShape
from loopwise.interop.symbolic import Symbolic
from loopwise.ir import Function


@dataclass(frozen=True)
class TensorShape:
    """A shape as an attribute, which files keep apart from a list of integers."""

    dims: PartialShape


class Node:
    __slots__ = (
        "_outputs",
        "attrs",
        "control_inputs",
        "device",
        "graph",
        "inputs",
        "name",
        "op",
        "shapes",
    )

    def __init__(self, graph: Network, name: str, op: str, attrs: dict[str, Any]) -> None:
        self.graph = graph
        self.name = name
        self.op = op
        self.attrs = attrs
        self.device = ""
        """Where it is placed, if anywhere."""
        self.inputs: list[Output | None] = []
        """None is the slot of a `Merge` whose back edge is still to come."""
        self.control_inputs: list[Node] = []
        self.shapes: Sequence[PartialShape] | None = None
        """Of the outputs, if whoever made the node knew them."""
        self._outputs: dict[int, Output] = {}

    @property
    def dtypes(self) -> list[ElementType]:
        """Of the outputs."""
        if self.op not in OPERATIONS:
            raise UnsupportedError(f"The op {self.op} of node {self.name!r} is not supported.")
        try:
            return OPERATIONS[self.op].output_dtypes(self.attrs)
        except KeyError as missing:
            raise ValueError(
                f"{self.op} node {self.name!r} lacks the attribute {missing}"
            ) from None

    @property
    def outputs(self) -> list[Output]:
        return [Output(self, k) for k in range(len(self.dtypes))]

    def __repr__(self) -> str:
        return f"<{self.op} node {self.name!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _node_named, (self.graph, self.name)


def _node_named(graph: Network, name: str) -> Node:
    return graph._by_name[name]


class Output(Symbolic, NDArrayOperatorsMixin):
    """One result of a node. It acts as an immutable array, on which NumPy's functions add nodes.

    There is one object for each result. As `==` adds a node too, compare outputs with `is`.
    """

    __slots__ = ("index", "node")
    node: Node
    index: int

    def __new__(cls, node: Node, index: int = 0) -> Output:
        output = node._outputs.get(index)
        if output is None:
            output = node._outputs[index] = object.__new__(cls)
            output.node, output.index = node, index
        return output

    @property
    def key(self) -> tuple[Node, int]:
        return self.node, self.index

    @property
    def name(self) -> str:
        return f"{self.node.name}:{self.index}"

    @property
    def dtype(self) -> Any:
        dtype: object = self.node.dtypes[self.index]
        if isinstance(dtype, Foreign):
            raise UnsupportedError(f"{self.name!r} has {dtype}, which is not supported.")
        return dtype

    @property
    def shape(self) -> PartialShape:
        shapes = self.node.shapes
        return self.node.graph._infer_shape(self) if shapes is None else shapes[self.index]

    @property
    def ndim(self) -> int | None:
        return None if (shape := self.shape) is None else len(shape)

    def apply(self, function: Function, arguments: Sequence[Any]) -> list[Any]:
        return self.node.graph._add_function(function, arguments)

    def __repr__(self) -> str:
        return f"<output {self.name!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Output, self.key

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "at":
            raise TypeError(f"{ufunc.__name__}.at works in place, but graph outputs are immutable")
        callee = (ufunc,) if method == "__call__" else (_call_method, ufunc, method)
        return self.node.graph._compute(*callee, *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.shape or function is np.ndim:
            return getattr(self, function.__name__)
        return self.node.graph._compute(function, *args, **kwargs)

    def __getitem__(self, index: Any) -> Any:
        return self.node.graph._compute(operator.getitem, self, index)

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return functools.partial(self.node.graph._compute, _call_method, self, name)
        if name in _PROPERTIES:
            return self.node.graph._compute(getattr, self, name)
        raise AttributeError(f"a graph output has no attribute {name!r}")

    def astype(self, dtype: Any) -> Any:
        return self.node.graph._compute(np.astype, self, np.dtype(dtype))

    def __round__(self, ndigits: int | None = None) -> Any:
        return self.node.graph._compute(round, self, ndigits)

    def __len__(self) -> int:
        shape = self.shape
        if not shape or shape[0] is None:
            raise TypeError(f"{self!r} has no fixed length: its shape is {shape}")
        return shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __eq__(self, other: Any) -> Any:
        return np.equal(self, other) if self._is_comparable(other) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        return np.not_equal(self, other) if self._is_comparable(other) else NotImplemented

    def _is_comparable(self, other: object) -> bool:
        if isinstance(other, str | bytes):
            return self.dtype is Opaque.string
        return isinstance(other, _OPERANDS)

    __hash__ = object.__hash__

    def _rebind(self, other: Any) -> Any:
        """Python then takes `x += y` as `x = x + y`."""
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __imatmul__ = __itruediv__ = __ifloordiv__ = _rebind
    __imod__ = __ipow__ = __ilshift__ = __irshift__ = __iand__ = __ixor__ = __ior__ = _rebind

    def __bool__(self) -> bool:
        raise TypeError(
            f"{self!r} is neither true nor false until its graph runs. Use the graph's cond or "
            "while_loop, or put the `if` or `while` in a function under lw.jit."
        )

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            f"{self!r} has no elements until its graph runs. Join outputs with np.stack, and make "
            "an array a constant of the graph to index it by one."
        )


_OPERANDS = (Output, int, float, complex, np.number, np.bool_, np.ndarray, list, tuple)
_PROPERTIES = frozenset(["T", "imag", "mT", "real", "size"])
_METHODS = frozenset(
    {"all", "any", "argmax", "argmin", "argsort", "clip", "conj", "conjugate", "copy", "cumprod"}
    | {"cumsum", "diagonal", "dot", "flatten", "max", "mean", "min", "nonzero", "prod", "ravel"}
    | {"repeat", "reshape", "round", "searchsorted", "squeeze", "std", "sum", "swapaxes", "take"}
    | {"trace", "transpose", "var"}
)


def _call_method(x: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(x, name)(*args, **kwargs)


class Network:
    """The nodes of a graph, in the order that they were added.

    `Graph` is built on this in layers. A member whose name starts with an underscore is for this
    package; any other is part of the public interface.
    """

    def __init__(self) -> None:
        self._by_name: dict[str, Node] = {}

    def _insert(self, name: str, op: str, attrs: dict[str, Any], device: str = "") -> Node:
        """A node of exactly this name, without edges."""
        if name in self._by_name:
            raise ValueError(f"there are two nodes named {name!r}")
        self._by_name[name] = node = Node(self, name, op, attrs)
        node.device = device
        return node

    def _infer_shape(self, output: Output) -> PartialShape:
        return None

    def _add_function(self, function: Function, arguments: Sequence[Any]) -> list[Any]:
        raise NotImplementedError

    def _compute(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Add the nodes for a call of a NumPy function on outputs."""
        raise NotImplementedError
