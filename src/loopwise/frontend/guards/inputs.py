"""The parameters of compiled code, and the guards that specialize it on some of them.

Both are written out as one Python function, the *fetcher*. For a call, it gives the arguments for
the compiled code, or None if that code does not apply.
"""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from loopwise import ir, ops
from loopwise.frontend.guards.fetching import Fetching, Role
from loopwise.frontend.guards.history import History
from loopwise.interop.arrays import is_cupy
from loopwise.interop.generators import Undrawn
from loopwise.interop.symbolic import Length, Symbolic
from loopwise.ir import INDEX, Dim, Region, Type, Value

SHORT_AXIS = 32
"""An input this short, used whole inside a loop, is worth compiling for its exact length."""


class Input(NamedTuple):
    expression: str
    """In the fetcher."""
    path: str
    """From the call, and so the same in every translation."""
    name: str
    """For people."""
    value: Any
    """In the call that is being translated."""

    @property
    def is_at_hand(self) -> bool:
        return not (isinstance(self.value, Symbolic | Length | Undrawn) or is_cupy(self.value))


class Inputs:
    def __init__(self, root: Region, history: History, required: Collection[str]) -> None:
        """`required` are the paths of the integers and lengths that have to be constants."""
        self.root = root
        self.history = history
        self.required = required
        self.lines: dict[str, Role] = {}
        self.layouts: dict[str, str] = {}
        """For each guard on the layout of an array, its variable."""
        self.constants: dict[str, object] = {}
        self.inputs: dict[Value, Input] = {}
        self.replaced: dict[Value, Value] = {}
        """The parameters that guards have made constant, or equal to another."""
        self.eager: set[Value] = set()
        """The lengths that are specialized as soon as they are looked at."""
        self._sources: dict[Value, frozenset[Value] | None] = {}

    def constant(self, value: object) -> str:
        """A name for `value` in the fetcher."""
        name = f"k{len(self.constants)}"
        self.constants[name] = value
        return name

    def guard(self, condition: str, role: Role = Role.EACH_CALL) -> str:
        self.lines.setdefault(line := f"if not ({condition}): raise LookupError", role)
        return line

    def fetching(self) -> Fetching:
        given = [x.expression for x in self.remaining()]
        layouts = {line: Role.LAYOUT for line, x in self.layouts.items() if x in given}
        return Fetching(self.lines | layouts, given, self.constants)

    def arguments(self) -> list[Any]:
        """What the fetcher would give for the present call."""
        return [x.value for x in self.remaining()]

    def remaining(self) -> list[Input]:
        return [x for param, x in self.inputs.items() if param not in self.replaced]

    def parameter(self, type: Type, input: Input) -> Value:
        param = self.root.add_param(type)
        self.inputs[param] = input
        return param

    def sources(self, value: Value) -> frozenset[Value] | None:
        """The parameters that `value` is a plain function of; None if it is not one."""
        if value.region is None:
            return frozenset()
        if value in self.inputs:
            return frozenset([value]) if self.inputs[value].is_at_hand else None
        if value not in self._sources:
            op, found = value.op, None
            if op and op.primitive.can_evaluate(op):
                each = [self.sources(operand) for operand in op.operands]
                found = None if None in each else frozenset().union(*filter(None, each))
            self._sources[value] = found
        return self._sources[value]

    def present_value(self, value: Value, known: dict[Value, Any] | None = None) -> Any:
        """In this call, for a value that has `sources`."""
        known = {} if known is None else known
        if value.region is None:
            return value.const
        if value in self.inputs:
            return np.asarray(self.inputs[value].value, value.dtype)[()]
        if value not in known:
            op = value.op
            assert op
            operands = [self.present_value(x, known) for x in op.operands]
            with np.errstate(all="ignore"):
                results = op.primitive.evaluate(op, *operands)
            for result, computed in zip(op.results, results, strict=True):
                known[result] = np.asarray(computed, result.dtype)[()]
        return known[value]

    def specialize(self, value: Value) -> Any:
        """The value in this call, guarded so that it holds in the others; or None."""
        if (sources := self.sources(value)) is None:
            return None
        try:
            present = self.present_value(value)
        except (IndexError, ValueError):  # A check keeps this call from getting here.
            return None
        self._specialize_on(sources)
        return present

    def _specialize_on(self, params: Iterable[Value]) -> None:
        for param in sorted(params, key=lambda param: self.inputs[param].expression):
            if (param := self.replacement(param)).region:
                expression, _, _, present = self.inputs[param]
                if param.dtype.kind in "biu" and not param.shape:
                    self.guard(f"{expression} == {int(present)}")
                else:
                    names = map(self.constant, (_same_bits, np.array(present)))
                    self.guard(f"{next(names)}({expression}, {next(names)})")
                self.replaced[param] = ir.constant(np.array(present), param.dtype)
                self._specialize_on(size for size in param.shape if isinstance(size, Value))

    def replacement(self, value: Value) -> Value:
        while value in self.replaced:
            value = self.replaced[value]
        return value

    def known(self, size: Value) -> Dim:
        """An integer, as a Python int if that needs guards on eager lengths at most."""
        if (sources := self.sources(size := self.replacement(size))) is not None:
            rest = (x for x in map(self.replacement, sources) if x.region)
            if self.eager.issuperset(rest) and (present := self.specialize(size)) is not None:
                return int(present)
        return ops.as_dim(size)

    def specialize_if_short(self, size: Value) -> None:
        for source in self.sources(size) or ():
            _, path, _, present = self.inputs[source]
            short = source.type == Type(INDEX) and present <= SHORT_AXIS
            if short and self.history.is_steady(path, present):
                self._specialize_on([source])

    def equate(self, a: Value, b: Value) -> bool:
        """If two lengths are parameters and equal in this call, guard that they stay so."""
        x, y = self.inputs.get(a), self.inputs.get(b)
        if not (x and y and x.is_at_hand and y.is_at_hand and x.value == y.value):
            return False
        first, second = sorted((a, b), key=self.root.params.index)
        self.guard(f"{x.expression} == {y.expression}")
        self.replaced[second] = first
        return True


def _same_bits(x: object, expected: Any) -> bool:
    array = np.asarray(x)
    return bool(array.shape == expected.shape and array.tobytes() == expected.tobytes())
