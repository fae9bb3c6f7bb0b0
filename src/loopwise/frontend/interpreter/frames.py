"""One activation of a function: its variables, and the flags that stand for its jumps.

Regions have no jumps. `break`, `continue` and `return` set flags instead, and whatever they would
skip runs under the condition that no flag is set.
"""

from __future__ import annotations

import ast
import builtins
import copy
import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

from loopwise import ir, ops
from loopwise.errors import Location, UnsupportedError
from loopwise.frontend.interpreter import source
from loopwise.frontend.interpreter.syntax import Names, Syntax
from loopwise.frontend.objects import constants
from loopwise.frontend.objects.values import Choice, Scalar, number
from loopwise.frontend.trace import containers, control, failures, state
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.state import DEAD, UNBOUND, Slot


class Flag(Slot):
    def __init__(self) -> None:
        super().__init__(False)

    @property
    def test(self) -> Test:
        return control.decided(self.value.value if isinstance(self.value, Scalar) else self.value)

    def assign(self, test: Test) -> None:
        if test is not self.value:
            self.set(test if isinstance(test, bool) else number(test, weak=True))


class Frame:
    def __init__(self, syntax: Syntax, function: FunctionType, enclosing: Frame | None) -> None:
        """`function` is the real function whose source holds this one's."""
        trace = state.current()
        self.syntax = syntax
        self.function = function
        self.enclosing = enclosing
        self.caller = trace.frame
        self.depth: int = self.caller.depth + 1 if self.caller else 1
        self.is_library = source.is_ours(function)
        self.call_site = trace.builder.location
        self.name: str = syntax.name
        if syntax.is_comprehension and enclosing:
            self.name, self.call_site = enclosing.name, enclosing.call_site
        self.variables = {name: Slot(UNBOUND, f"`{name}`") for name in sorted(syntax.locals)}
        self.result = Slot(DEAD, "The result")
        self.skipping, self.broke, self.returned = Flag(), Flag(), Flag()
        """Whether any jump was made; whether it was a `break`; whether it was a `return`."""
        self.consumer: Callable[[Any], Test] | None = None
        """In a generator, what takes each item. It answers whether it wants more."""

    def at(self, node: ast.stmt | ast.expr) -> None:
        """Blame `node` for what follows. Library code leaves the blame with its caller."""
        file = self.function.__code__.co_filename
        here = (
            self.call_site
            if self.is_library
            else Location(file, node.lineno, self.name, self.call_site)
        )
        ir.current().location = here

    # Jumps

    def resume(self) -> None:
        """Note that no jump was made on the present path."""
        for flag in (self.skipping, self.broke, self.returned):
            flag.assign(False)

    def stays_in_loop(self) -> Test:
        broke, returned = self.broke.test, self.returned.test
        left = ops.bitwise_or(control.as_flag(broke), control.as_flag(returned))
        return control.decided(ops.invert(left))

    def jump(self, live: Names, flag: Flag | None = None) -> None:
        self.skipping.assign(True)
        if flag:
            flag.assign(True)
        self.keep_only(live)

    def keep_only(self, live: Names) -> None:
        for name in self.syntax.mortal:
            if name not in live and (slot := self.variables[name]).value is not DEAD:
                slot.set(DEAD)

    # Variables

    def _slot(self, name: str) -> Slot | None:
        frame: Frame | None = self
        while frame and name not in frame.variables and name not in frame.syntax.globals:
            frame = frame.enclosing
        return frame.variables.get(name) if frame else None

    def store(self, name: str, value: Any) -> None:
        if not (slot := self._slot(name)):
            raise UnsupportedError(
                f"`{name}` belongs to code outside the compiled function, and cannot be assigned.",
                "Return the new value instead.",
            )
        slot.set(value)

    def load(self, name: str) -> Any:
        if not (slot := self._slot(name)):
            return self._load_outside(name)
        value = slot.value
        if value is UNBOUND or value is DEAD:
            failures.fail(self._unbound(name))
        if isinstance(value, Choice):
            for flag, option in value.possible():
                if option is UNBOUND:
                    failures.require(
                        ops.invert(flag), functools.partial(copy.copy, self._unbound(name))
                    )
            if not (options := value.possible()):
                raise state.Unreachable
            value = (
                options[0][1]
                if len(options) == 1
                else Choice(options, value.name if self.is_library else slot.name)
            )
        return containers.usable(value, slot.name)

    def _unbound(self, name: str) -> NameError:
        where = "where it is not associated with a value"
        if name in self.variables:
            return UnboundLocalError(f"cannot access local variable '{name}' {where}")
        return NameError(f"cannot access free variable '{name}' {where} in enclosing scope")

    def _load_outside(self, name: str) -> Any:
        function, captures = self.function, state.current().captures
        free = function.__code__.co_freevars
        if name in free and function.__closure__ and name not in self.syntax.globals:
            access = f".__closure__[{free.index(name)}].cell_contents"
            try:
                value = function.__closure__[free.index(name)].cell_contents
            except ValueError:
                captures.complete = False
                failures.fail(self._unbound(name))
        elif name in function.__globals__:
            access, value = f".__globals__[{name!r}]", function.__globals__[name]
        else:
            if not self.is_library:
                captures.guard(f"{name!r} not in {captures.variable(function)}.__globals__")
            if not hasattr(builtins, name):
                failures.fail(NameError(f"name '{name}' is not defined"))
            return getattr(builtins, name)
        if self.is_library:
            return constants.shared(value)
        return captures.read(function, access, value, f"`{name}`", varies=name in free)
