"""Branches whose course is known only at run time."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ParamSpec, TypeAlias, TypeVar

from loopwise import ir, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.limits import LimitError
from loopwise.frontend.trace import containers, state
from loopwise.frontend.trace.forms import Choice, Option
from loopwise.frontend.trace.joins import Join
from loopwise.frontend.trace.state import DEAD, Path, Slot, Unreachable
from loopwise.ir import Op, Value
from loopwise.ops.control import inline
from loopwise.transforms.silencing import speaks

Test: TypeAlias = bool | Value
P = ParamSpec("P")
T = TypeVar("T")


class Undecided(BaseException):
    """An operation has to know `test`. It is traced again, on each side of a branch."""

    def __init__(self, test: Value) -> None:
        self.test = test


def undecided_refusal() -> UnsupportedError:
    return UnsupportedError(
        "The type of a number here depends on the path that an example takes.",
        "Give it one type, as in float(x).",
    )


def decided(test: Test) -> Test:
    """`test`, as a real bool if its value is known here."""
    if isinstance(test, bool):
        return test
    known = state.current().path.fact(test) if test.const is None else test.const
    if known is None and (op := test.made_by(ops.invert)):
        opposite = decided(op.operands[0])
        return not opposite if isinstance(opposite, bool) else test
    return test if known is None else bool(known)


def possible(options: Sequence[tuple[Value, T]]) -> list[tuple[Value, T]]:
    """Those whose flags may be true here. Where no example goes, several may seem sure."""
    tests = [decided(flag) for flag, _ in options]
    certain = [option for option, test in zip(options, tests, strict=True) if test is True]
    if found := certain[:1] or [x for x, test in zip(options, tests, strict=True) if test]:
        return found
    raise Unreachable


def as_flag(test: Test) -> Value:
    return ir.constant(test) if isinstance(test, bool) else test


def negation(test: Test) -> Test:
    return not test if isinstance(test, bool) else ops.invert(test)


def any_of(tests: Iterable[Test]) -> Test:
    return decided(ops.any_of(map(as_flag, tests)))


def both(first: Test, second: Callable[[], Test]) -> Test:
    """`first and second()`."""
    return decided(_joined_test(branch(first, lambda: as_flag(second()), lambda: as_flag(False))))


def either(first: Test, second: Callable[[], Test]) -> Test:
    """`first or second()`."""
    return decided(_joined_test(branch(first, lambda: as_flag(True), lambda: as_flag(second()))))


def _joined_test(joined: object) -> Value:
    assert isinstance(joined, Value)
    return joined


def branch(test: Test, then: Callable[[], object], otherwise: Callable[[], object]) -> object:
    """`then() if test else otherwise()`."""
    test = decided(test)
    if isinstance(test, bool):
        return then() if test else otherwise()
    trace = state.current()
    with trace.suspects.deciding(test):
        if trace.builder.region.depth > limits.BRANCH_DEPTH:
            raise LimitError(
                f"Branches are nested more than {limits.BRANCH_DEPTH} deep.",
                "Use a loop over a table of the cases.",
            )
        return _branch(test, then, otherwise)


def _branch(test: Value, then: Callable[[], object], otherwise: Callable[[], object]) -> object:
    trace = state.current()
    outcome, since, location = Slot(DEAD), state.now(), trace.builder.location
    outcome.promotes = trace.promotes

    def take(holds: bool, action: Callable[[], object]) -> Path:
        path = state.new_path()
        with path.open():
            path.assume(test, holds)
            outcome.set(action())
        trace.builder.location = location
        return path

    first = take(True, then)
    if not first.reaches_end:
        ops.cond(test, first.region, state.new_path().region)
        trace.path.assume(test, False)
        return otherwise()
    second = take(False, otherwise)
    if not second.reaches_end:
        ops.cond(test, state.new_path().region, second.region)
        inline(first.region)
        trace.path.adopt(first)
        return outcome.value
    join = Join([first, second], since)
    join.require_fixed_lengths("under a condition that depends on the data")
    if join.is_mixed:
        trace.suspects.mixing.append(test)
    for path in (first, second):
        path.region.results = join.parts(path)
    join.arrive(ops.cond(test, first.region, second.region))
    trace.path.sites.update(first.sites | second.sites)
    return containers.usable(outcome.value)


def fork(choice: Choice, action: Callable[[object], object]) -> object:
    """`action` of whichever option `choice` is."""

    def among(options: Sequence[Option]) -> object:
        (flag, option), *rest = options
        if not rest:
            return action(option)
        return branch(flag, lambda: action(option), lambda: among(rest))

    if not (options := choice.possible()):
        raise Unreachable
    if state.current().decides_outside and choice.is_of_dtypes():
        raise Undecided(options[0][0])
    region = state.current().builder.region
    try:
        return among(options)
    except Undecided as undecided:
        if region.sees(undecided.test.region) or len(options) == 1:
            raise
        raise Undecided(options[0][0]) from None  # Once the option is known, so may that be.


def decide(x: object) -> Any:
    """`x`, or if it is a choice, the option that it is here."""
    if type(x) is not Choice:
        return x
    (flag, option), *others = possible(x.options)
    if others:
        raise Undecided(flag)
    return option


def outside(
    action: Callable[[], object], flags: Sequence[Value], then: Callable[[], None] = lambda: None
) -> object:
    """`action()`, with each fork on a type around all of it, and of `then()`.

    If what is undecided cannot be seen from here, the first of `flags` that is open stands for it.
    """
    trace = state.current()
    region, was_outside, trace.decides_outside = trace.builder.region, trace.decides_outside, True
    mark, test = len(region.ops), None
    try:
        with trace.tentatively():
            result = action()
    except Undecided as undecided:
        calls = [op for op in region.ops[mark:] if op.callee]  # Each try would make these anew.
        tests = (x for x in (undecided.test, *flags) if region.sees(x.region) and x.op not in calls)
        test = next((x for x in tests if not isinstance(decided(x), bool)), None)
        if not test or any(map(speaks, _within(region.ops[mark:]))):
            raise undecided_refusal() from None
    finally:
        trace.decides_outside = was_outside
    if not test:
        then()
        return result
    again = functools.partial(outside, action, flags, then)
    return branch(test, again, again)


def _within(code: Sequence[Op]) -> Iterator[Op]:
    for op in code:
        yield op
        yield from (inner for region in op.regions for inner in region.reach())
        yield from op.callee.body.reach() if op.callee else ()


def forks(function: Callable[P, T]) -> Callable[P, T]:
    """Call `function` once for each option of an argument that is a `Choice`, and
    for each answer to what it finds `Undecided`.
    """

    @functools.wraps(function)
    def forking(*args: Any, **kwargs: Any) -> Any:
        for k, argument in enumerate(args):
            if type(argument) is Choice:
                before, after = args[:k], args[k + 1 :]
                return fork(argument, lambda x: forking(*before, x, *after, **kwargs))  # noqa: B023
        for name, argument in kwargs.items():
            if type(argument) is Choice:
                return fork(argument, lambda x: forking(*args, **kwargs | {name: x}))  # noqa: B023
        try:
            return function(*args, **kwargs)
        except Undecided as undecided:
            trace, test = state.current(), undecided.test
            if trace.decides_outside or not trace.builder.region.sees(test.region):
                raise
        again = functools.partial(forking, *args, **kwargs)
        return branch(test, again, again)

    return forking
