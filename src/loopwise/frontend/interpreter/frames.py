"""One activation of a function: its variables, and the flags that stand for its jumps.

Regions have no jumps. `break`, `continue` and `return` set flags instead, and whatever they would
skip runs under the condition that no flag is set.
"""

import ast
import builtins
import copy
import functools
from collections.abc import Mapping
from types import FunctionType

from loopwise import ir, ops
from loopwise.errors import Location
from loopwise.frontend.interpreter import source
from loopwise.frontend.interpreter.syntax import Names, Syntax
from loopwise.frontend.limits import Obstacle
from loopwise.frontend.objects import constants, numbers, protocol
from loopwise.frontend.objects.iterators import Consumer, Stream
from loopwise.frontend.trace import containers, control, failures, state
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.forms import Choice
from loopwise.frontend.trace.state import DEAD, UNBOUND, Scope, Slot
from loopwise.library import registry
from loopwise.provenance import Provenance, provenance

_PYTHONS_OWN = (
    "loopwise.library.held",
    "loopwise.library.tables",
    "loopwise.library.times",
    "loopwise.library.random.standard",
    "loopwise.library.python",
    "loopwise.library.collections",
)

_BUILT_IN = "builtins", "io", "_io"
"""The modules of Python's own built-in functions and classes, which are taken never to change."""


class Flag(Slot):
    def __init__(self) -> None:
        super().__init__(False)

    @property
    def test(self) -> Test:
        return protocol.truth(self.value)

    def assign(self, test: Test) -> None:
        if test is not self.value:
            self.set(numbers.boolean(test))


def promotes(function: FunctionType) -> bool:
    """The library's versions of Python's own functions do so only when the others call them."""
    if provenance(function) is not Provenance.LIBRARY:
        return False
    is_pythons = function.__globals__["__name__"].startswith(_PYTHONS_OWN)
    return not (is_pythons or function in registry.TYPE_KEEPERS) or state.current().promotes


class Frame(Scope):
    def __init__(self, syntax: Syntax, function: FunctionType, cells: Mapping[str, Slot]) -> None:
        """`function` is the real function whose source holds this one's, and `cells` are the
        variables that this one shares with the compiled functions around it.
        """
        self.syntax = syntax
        self.function = function
        self.cells = cells
        self.typed_lines = source.typed_lines(function)
        self.call_site = ir.current().location
        self.name: str = syntax.name
        self.variables = {name: Slot(UNBOUND, f"`{name}`") for name in sorted(syntax.locals)}
        self.result = Slot(DEAD, "The result")
        self.skipping, self.broke, self.returned = Flag(), Flag(), Flag()
        """Whether any jump was made; whether it was a `break`; whether it was a `return`."""
        self.consumer: Consumer | None = None
        """In a generator, what takes each item."""
        self.start, self.loop_depth = state.current().size, state.current().loop_depth
        self.measures: list[object] = []
        """What is known of its arguments by which a recursion might come to an end."""
        self.recursions: list[float] = []
        """The size of each call that it has made of its own function."""
        own = {f".{name}": vars(self)[name] for name in ("result", "skipping", "broke", "returned")}
        super().__init__(self.variables | own, provenance(function).is_ours, promotes(function))
        for slot in self.slots.values() if self.promotes else ():
            slot.promotes = True
        if syntax.is_comprehension and self.call_site and not self.is_library:
            self.name, self.call_site = self.call_site.function, self.call_site.caller

    def at(self, node: ast.stmt | ast.expr | ast.ExceptHandler) -> None:
        """Blame `node` for what follows. Library code leaves the blame with its caller."""
        here = self.call_site
        if not self.is_library:
            typed = "".join(self.typed_lines[node.lineno - 1 : node.lineno])
            here = Location(self.function.__code__.co_filename, node.lineno, self.name, here, typed)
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

    def slot(self, name: str) -> Slot | None:
        return self.variables.get(name) or self.cells.get(name)

    def store(self, name: str, value: object) -> None:
        if not (slot := self.slot(name)):
            raise Obstacle(
                f"`{name}` belongs to code outside the compiled function, and cannot be assigned.",
                "Return the new value instead.",
            )
        if isinstance(value, Stream) and not self.is_library:
            value.is_named = True
        slot.set(value)

    def load(self, name: str) -> object:
        if not (slot := self.slot(name)):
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

    def _load_outside(self, name: str) -> object:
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
                captures.guard(f"not hasattr({captures.constant(builtins)}, {name!r})")
                failures.fail(NameError(f"name '{name}' is not defined"))
            if getattr(value := getattr(builtins, name), "__module__", None) in _BUILT_IN:
                return value
            return captures.read(builtins, f".__dict__[{name!r}]", value, f"`{name}`")
        if self.is_library:
            return constants.shared(value)
        return captures.read(function, access, value, f"`{name}`", varies=name in free)
