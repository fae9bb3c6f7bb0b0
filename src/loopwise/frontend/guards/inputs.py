"""The parameters of compiled code, and the guards that make some of them constant.

Both are written out as one Python function, the *fetcher*. For a call, it gives the arguments for
the compiled code, or None if that code does not apply.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from loopwise import ir, ops
from loopwise.frontend.trace import state
from loopwise.interop.arrays import is_cupy
from loopwise.interop.symbolic import Length, Symbolic
from loopwise.ir import INDEX, Dim, Shape, Type, Value

Fetcher: TypeAlias = Callable[[Any, tuple[Any, ...], dict[str, Any]], list[Any] | None]

SHORT_AXIS = 32
"""An input this short, used whole inside a loop, is worth compiling for its exact length."""


class History:
    """The values that earlier compilations of one function assumed, only for speed."""

    def __init__(self) -> None:
        self._assumed: dict[str, int | None] = {}

    def is_steady(self, path: str, value: int) -> bool:
        """Whether `path` has always had this value. Once it has not, it is never assumed again."""
        if self._assumed.setdefault(path, value) != value:
            self._assumed[path] = None
        return self._assumed[path] is not None


class Inputs:
    def __init__(self, history: History, *, all_static: bool) -> None:
        """With `all_static`, every length, integer and bool from outside is a guarded constant."""
        self.history = history
        self.all_static = all_static
        self.lines: list[str] = []
        self.constants: dict[str, Any] = {"same_bits": _same_bits}
        self.paths: dict[str, str] = {}
        """The full access path of each variable of the fetcher."""
        self.inputs: dict[Value, tuple[str, Any]] = {}
        """For each parameter: the expression that gives it, and its value in this call."""
        self.fixed: dict[Value, Value] = {}
        """The parameters that guards have made constant, or equal to another."""
        self.inner_axes: set[Value] = set()
        """The lengths that become constant as soon as they are looked at."""
        self._sources: dict[Value, frozenset[Value] | None] = {}

    def constant(self, value: Any) -> str:
        name = f"k{len(self.constants)}"
        self.constants[name] = value
        return name

    def guard(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return None")

    def fetcher(self) -> Fetcher:
        given = (text for param, (text, _) in self.inputs.items() if param not in self.fixed)
        lines = *dict.fromkeys(self.lines), f"return [{', '.join(given)}]"
        body = "".join(f"        {line}\n" for line in lines)
        missing = (
            "    except (AttributeError, LookupError, TypeError, ValueError):\n        return None"
        )
        scope = dict(self.constants)
        exec(f"def fetch(function, args, kwargs):\n    try:\n{body}{missing}", scope)
        fetch: Fetcher = scope["fetch"]
        return fetch

    def arguments(self) -> list[Any]:
        """What the fetcher would give for the present call."""
        return [value for param, (_, value) in self.inputs.items() if param not in self.fixed]

    def parameter(self, type: Type, text: str, value: Any) -> Value:
        param = state.current().builder.root.add_param(type)
        self.inputs[param] = text, value
        return param

    def sources(self, value: Value) -> frozenset[Value] | None:
        """The parameters that `value` is a plain function of; None if it is not one."""
        if value.region is None:
            return frozenset()
        if value in self.inputs:
            return frozenset([value]) if self._is_present(value) else None
        if value not in self._sources:
            op, found = value.op, None
            if op and not op.regions and op.primitive is not ops.undefined:
                each = [self.sources(operand) for operand in op.operands]
                found = None if None in each else frozenset().union(*filter(None, each))
            self._sources[value] = found
        return self._sources[value]

    def _is_present(self, param: Value) -> bool:
        if param not in self.inputs:
            return False
        value = self.inputs[param][1]
        return not (isinstance(value, Symbolic | Length) or is_cupy(value))

    def present_value(self, value: Value, known: dict[Value, Any] | None = None) -> Any:
        """In this call, for a value that has `sources`."""
        known = {} if known is None else known
        if value.region is None:
            return value.const
        if value in self.inputs:
            return np.asarray(self.inputs[value][1], value.dtype)[()]
        if value not in known:
            op = value.op
            assert op
            with np.errstate(all="ignore"):
                results = op.primitive.evaluate(
                    op, *(self.present_value(x, known) for x in op.operands)
                )
            for result, computed in zip(op.results, results, strict=True):
                known[result] = np.asarray(computed, result.dtype)[()]
        return known[value]

    def fix(self, value: Value) -> Any:
        """The value in this call, guarded so that it holds in the others; or None."""
        if (sources := self.sources(value)) is None:
            return None
        try:
            present = self.present_value(value)
        except (IndexError, NotImplementedError, ValueError):
            return None
        self._fix_parameters(sources)
        return present

    def _fix_parameters(self, params: Iterable[Value]) -> None:
        for param in sorted(params, key=lambda param: self.inputs[param][0]):
            while param in self.fixed and self.fixed[param].region:
                param = self.fixed[param]
            if param not in self.fixed:
                text, present = self.inputs[param]
                if param.dtype.kind in "biu" and not param.shape:
                    self.guard(f"{text} == {int(present)}")
                else:
                    self.guard(f"same_bits({text}, {self.constant(np.array(present))})")
                self.fixed[param] = ir.constant(np.array(present), param.dtype)
                self._fix_parameters(size for size in param.shape if isinstance(size, Value))

    def settle(self, size: Dim) -> Dim:
        """An integer, as a Python int if guards or earlier checks have made it one."""
        if isinstance(size, int):
            return size
        while size in self.fixed:
            size = self.fixed[size]
        if size.const is not None:
            return int(size.const)
        if (fact := state.current().path.fact(size)) is not None:
            return fact
        sources = self.sources(size)
        if sources and all(self._is_settled(source) for source in sources):
            return size if (present := self.fix(size)) is None else int(present)
        return size

    def pin(self, size: Dim) -> Dim:
        """An integer as a constant, if it depends only on the call's lengths and shared values."""
        size = self.settle(size)
        return (
            size if isinstance(size, int) or (present := self.fix(size)) is None else int(present)
        )

    def _is_settled(self, param: Value) -> bool:
        while param in self.fixed:
            param = self.fixed[param]
        return param.region is None or param in self.inner_axes

    def fix_if_short(self, shape: Shape) -> None:
        for size in shape:
            if isinstance(size, Value) and state.current().in_loop():
                for source in self.sources(size) or ():
                    text, present = self.inputs[source]
                    variable, _, access = text.replace("[()]", "").partition(".")
                    short = source.type == Type(INDEX) and present <= SHORT_AXIS
                    if short and self.history.is_steady(self.paths[variable] + access, present):
                        self._fix_parameters([source])

    def has_free_integers(self) -> bool:
        free = (x for x in filter(self._is_present, self.inputs) if x not in self.fixed)
        return any(param.dtype.kind in "biu" and not param.shape for param in free)

    def equate(self, a: Value, b: Value) -> bool:
        """If two lengths are parameters and equal in this call, guard that they stay so."""
        if not all(map(self._is_present, (a, b))) or self.inputs[a][1] != self.inputs[b][1]:
            return False
        order = list(self.inputs)
        first, second = sorted((a, b), key=order.index)
        self.guard(f"{self.inputs[first][0]} == {self.inputs[second][0]}")
        self.fixed[second] = first
        return True


def _same_bits(x: Any, expected: Any) -> bool:
    x = np.asarray(x)
    return bool(x.shape == expected.shape and x.tobytes() == expected.tobytes())
