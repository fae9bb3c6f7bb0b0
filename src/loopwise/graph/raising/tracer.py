"""One pass over a graph's structure, which emits its IR through the front end."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from loopwise import frontend, ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import DEAD, Poison, Slot
from loopwise.graph import origins, state
from loopwise.graph.nodes import Node
from loopwise.graph.operations.registry import OPERATIONS
from loopwise.graph.plan import describe, failure
from loopwise.graph.raising import actions, control, variants
from loopwise.graph.raising.actions import Action, Condition, Variable, refusal
from loopwise.graph.raising.capacity import Capacities
from loopwise.graph.raising.elastic import Elasticity
from loopwise.graph.raising.state import TracedState
from loopwise.graph.raising.templates import Templates
from loopwise.graph.values import Opaque
from loopwise.ir import BOOL, EscapeError, Type, Value

FOLDED_SIZE = 256
"""A node whose inputs are constants is simply run, unless it has a larger input or result."""


@contextlib.contextmanager
def blaming(node: Node) -> Iterator[None]:
    """Name `node` in a refusal, and in the errors of the checks that are emitted."""
    try:
        with frontend.rewording(functools.partial(_named, describe(node))):
            yield
    except EscapeError:
        raise refusal(node, "It uses a shape or a container from another branch or trip.") from None
    except UnsupportedError as error:
        named = refusal(node, error.cause)
        error.cause, error.rewrite, error.args = named.cause, named.rewrite, named.args
        raise


def _named(name: str, error: BaseException) -> BaseException:
    if isinstance(error, UnsupportedError):
        error.cause = f"{name}: {error.cause}"
        return error
    return failure(name, error)


class Tracer:
    def __init__(
        self,
        given: Mapping[Variable, Value],
        constant: Callable[[Node], Any],
        capacities: Capacities,
        state: TracedState,
    ) -> None:
        self.state = state
        self.constant = constant
        self.capacities = capacities
        self.elasticity, self.templates = Elasticity(), Templates()
        self.birth = self.trip_birth = frontend.now()
        """When this pass began, and when the innermost test or body of a loop did."""
        self.slots: dict[Variable, Slot] = {}
        self.variables: set[Slot] = set()
        self.loops: dict[int, control.LoopTracer] = {}
        for variable, value in given.items():
            self.slot(variable).set(value)

    def slot(self, variable: Variable) -> Slot:
        if variable not in self.slots:
            self.slots[variable] = Slot(DEAD, f"The {describe(variable[0])}", self.birth)
            self.variables.add(self.slots[variable])
        return self.slots[variable]

    def get(self, variable: Variable) -> Any:
        x = self.slot(variable).value
        if isinstance(x, Poison):
            raise refusal(variable[0], x.cause)
        return x

    def get_all(self, variables: Sequence[Variable]) -> list[Any]:
        """Their values. If one was never set, then constant predicates keep every run from here."""
        found = [*map(self.get, variables)]
        if any(x is DEAD for x in found):
            raise frontend.Unreachable
        return [
            self.elasticity.read(x, node) for x, (node, _) in zip(found, variables, strict=True)
        ]

    def run(self, block: Sequence[Action]) -> None:
        for action in block:
            match action:
                case actions.Compute(node, inputs):
                    self.compute(node, self.get_all(inputs))
                case actions.Forward(target, source, position_target, position):
                    self.slot(target).set(self.get(source))
                    if position_target:
                        self.slot(position_target).set(ir.constant(np.int32(position)))
                case actions.AnyOf(target, cases):
                    self.slot(target).set(ops.any_of(map(self.holds, cases)))
                case actions.Require(condition, error):
                    frontend.require(self.holds(condition), error)
                case actions.Branch(predicate, then, otherwise):
                    if (test := self.predicate(predicate)) is not None:
                        sides = [functools.partial(self.run, side) for side in (then, otherwise)]
                        control.branch(test, sides, self.elasticity)
                case actions.Loop():
                    self.loop(action)

    def predicate(self, variable: Variable) -> Value | None:
        """None if it is dead, as then both sides of its `Switch` are."""
        if (x := self.get(variable)) is DEAD:
            return None
        if not isinstance(x, Value) or x.type != Type(BOOL):
            problem = f"a Switch needs one boolean as its predicate, but {describe(variable[0])}"
            frontend.fail(ValueError(f"{problem} gives something else"))
        return x

    def holds(self, condition: Condition) -> Value:
        result = ir.constant(condition is not None)
        for literal in sorted(condition or ()):
            if (test := self.predicate(literal.predicate)) is None:
                return ir.constant(False)
            result = ops.bitwise_and(result, test if literal.holds else ops.invert(test))
        return result

    def loop(self, loop: actions.Loop) -> None:
        for variable, first, _ in loop.carried:
            self.slot(variable).set(self.get(first))
        outer_birth = self.trip_birth

        def test() -> Value:
            self.trip_birth = frontend.now()
            self.run(loop.test)
            return self.holds(loop.proceeds)

        def body() -> None:
            self.trip_birth = frontend.now()
            self.run(loop.body)

        if id(loop) not in self.loops:
            passed = {self.slot(x.variable): self.slot(x.following) for x in loop.carried}
            self.loops[id(loop)] = control.LoopTracer(
                self.variables, passed, {*map(self.slot, loop.kept)}, self.elasticity
            )
        try:
            self.loops[id(loop)].trace(test, body)
        finally:
            self.trip_birth = outer_birth

    def compute(self, node: Node, inputs: Sequence[Any]) -> None:
        def trace(inputs: Sequence[Any]) -> list[Any]:
            given = [self.constant(node)] if node.op == "Const" else self.call(node, inputs)
            return [_held(x, dtype) for x, dtype in zip(given, node.dtypes, strict=True)]

        statements = frontend.current().statements
        with blaming(node), origins.marking(node):
            results = self.templates.outputs(node, inputs, trace)
            for k, result in enumerate(_folded(node, inputs, results)):
                self.slot((node, k)).set(result)
        frontend.current().statements = statements  # Only its ops count towards the limit on size.

    def call(self, node: Node, inputs: Sequence[Any]) -> list[Any]:
        operation = OPERATIONS[node.op]
        create = functools.partial(variants.create, self.capacities, node, self.trip_birth)
        given = {"storage": create, "state": self.state}
        options = operation.options({**node.attrs, **state.options(node), **given})
        groups = operation.grouped([variants.stand_in(x, self.capacities) for x in inputs])
        arguments = (frontend.track(x) if isinstance(x, list) else x for x in groups)
        return operation.flattened(frontend.call(operation.function, *arguments, **options))


def _held(x: Any, dtype: Any) -> Any:
    """An operation's result, as a variable holds it."""
    return x if dtype is Opaque.resource or dtype is Opaque.string else variants.held(x)


def _folded(node: Node, inputs: Sequence[Any], results: Sequence[Any]) -> Sequence[Any]:
    """The results as constants, if they can be. Axes and shapes are often computed by nodes."""
    operation = OPERATIONS[node.op]
    if operation.stateful or not all(map(_is_small, (*inputs, *results))):
        return results
    if any(x.const is None for x in inputs) or all(x.const is not None for x in results):
        return results
    assert operation.function
    arguments = operation.grouped([x.const for x in inputs])
    found = frontend.attempt(operation.function, *arguments, **operation.options(node.attrs))
    return [ir.constant(np.array(x)) for x in operation.flattened(found)]


def _is_small(x: Any) -> bool:
    if not isinstance(x, Value):
        return False
    return math.prod(ops.as_value(size).bounds[1] for size in x.shape) <= FOLDED_SIZE
