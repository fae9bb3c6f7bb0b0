"""An operation, declared once: its signature, and its meaning as plain Python.

The token executor calls that Python on arrays. Raising compiles the same Python, as the front end
does a user's. It takes the node's inputs in order, and attributes as keyword-only arguments.
An input that an older form of the op lacks has a default, so that one function serves both.

A signature such as "N*T Tidx -> T" lists the inputs and the outputs. Each is the name of the
attribute that holds its dtype, or a dtype in lower case. "N*T" is as many as the attribute `N`
says, and "T..." is one for each dtype in the attribute `T`; the function sees either as one list.
Where there are several outputs each has a name, as in "values:T", by which function bodies know it.
"""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from loopwise.graph.values import ElementType, Opaque

Function = TypeVar("Function", bound=Callable[..., Any])


class Port(NamedTuple):
    """One entry of a signature."""

    dtype: str
    count_attribute: str | None
    mixed: bool
    name: str

    @staticmethod
    def parse(text: str) -> Port:
        name, _, kind = text.rpartition(":")
        count, _, dtype = kind.removesuffix("...").rpartition("*")
        return Port(dtype, count or None, kind.endswith("..."), name)

    @property
    def is_list(self) -> bool:
        return self.mixed or self.count_attribute is not None

    @property
    def fixed(self) -> ElementType | None:
        if self.dtype in Opaque.__members__:
            return Opaque(self.dtype)
        return np.dtype(self.dtype) if self.dtype in np.sctypeDict else None

    def dtypes(self, attrs: Mapping[str, Any]) -> list[ElementType]:
        dtype = attrs[self.dtype] if self.fixed is None else self.fixed
        if self.mixed:
            return list(dtype)  # type: ignore[arg-type]
        return [dtype] * (attrs[self.count_attribute] if self.count_attribute else 1)


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    function: Callable[..., Any] | None
    """None for the nodes that the engines handle themselves, such as `Switch`."""
    defaults: Mapping[str, Any]
    """For attributes that a file may leave out: those of the signature, and those for `**rest`."""
    stateful: bool
    """Whether it does more than compute its outputs from its inputs."""

    def output_dtypes(self, attrs: Mapping[str, Any]) -> list[ElementType]:
        attrs = {**self.defaults, **attrs}
        return [dtype for port in self.outputs for dtype in port.dtypes(attrs)]

    def grouped(self, inputs: Sequence[Any]) -> list[Any]:
        """A node's inputs, with those of a list port in a list."""
        spare, groups, rest = len(inputs) - len(self.inputs), list[Any](), iter(inputs)
        lists = sum(port.is_list for port in self.inputs)
        if spare < -lists or (spare % lists if lists else spare):
            raise ValueError(f"{self.name} cannot take {len(inputs)} inputs")
        for port in self.inputs:
            size = 1 + spare // max(lists, 1)
            groups.append([next(rest) for _ in range(size)] if port.is_list else next(rest))
        return groups

    def implied_attrs(self, dtypes: Sequence[ElementType]) -> dict[str, Any]:
        """The attributes that follow from the dtypes of the inputs."""
        attrs: dict[str, Any] = {}
        for port, given in zip(self.inputs, self.grouped(dtypes), strict=True):
            if port.count_attribute:
                attrs[port.count_attribute] = len(given)
            for dtype in given if port.count_attribute else [tuple(given) if port.mixed else given]:
                wanted = attrs.setdefault(port.dtype, dtype) if port.fixed is None else port.fixed
                if isinstance(dtype, Opaque) != isinstance(wanted, Opaque) or dtype != wanted:
                    raise TypeError(f"{self.name} needs an input of dtype {wanted}, not {dtype}")
        return attrs

    @functools.cached_property
    def _keywords(self) -> frozenset[str]:
        assert self.function
        is_numpy = str(getattr(self.function, "__module__", "")).partition(".")[0] == "numpy"
        if is_numpy or isinstance(self.function, np.ufunc | types.BuiltinFunctionType):
            return frozenset()  # Their keywords, such as `dtype`, are not attributes.
        parameters = inspect.signature(self.function).parameters.values()
        named = frozenset(x.name for x in parameters if x.kind is x.KEYWORD_ONLY)
        takes_rest = any(x.kind is x.VAR_KEYWORD for x in parameters)
        rest = self.defaults.keys() - {port.dtype for port in self.inputs}
        return named | frozenset(rest if takes_rest else ())

    @property
    def uses_state(self) -> bool:
        """Whether its function is to be given the `state` of the run."""
        return "state" in self._keywords

    def options(self, attrs: Mapping[str, Any]) -> dict[str, Any]:
        """The attributes that the function takes."""
        return {k: x for k, x in {**self.defaults, **attrs}.items() if k in self._keywords}

    def flattened(self, result: Any) -> list[Any]:
        """A node's outputs, from what the function returned: one thing for each output port."""
        results = [result] if len(self.outputs) == 1 else result or ()
        pairs = zip(self.outputs, results, strict=True)
        return [x for port, given in pairs for x in (given if port.is_list else [given])]


OPERATIONS: dict[str, Operation] = {}


def declare(
    names: str,
    signature: str,
    function: Callable[..., Any] | None = None,
    *,
    stateful: bool = False,
    **defaults: Any,
) -> None:
    """Add an operation under each of the space-separated `names`."""
    inputs, outputs = (tuple(map(Port.parse, side.split())) for side in signature.split("->"))
    for name in names.split():
        OPERATIONS[name] = Operation(name, inputs, outputs, function, defaults, stateful)


def declare_all(signature: str, **functions: Callable[..., Any]) -> None:
    """Add operations that share a signature, each under its keyword."""
    for name, function in functions.items():
        declare(name, signature, function)


def operation(names: str, signature: str, **options: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        declare(names, signature, function, **options)
        return function

    return register
