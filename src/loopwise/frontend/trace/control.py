"""Branches and loops whose course is known only at run time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeAlias, TypeVar

from loopwise import ir, nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.objects.values import Choice
from loopwise.frontend.trace import containers, state
from loopwise.frontend.trace.containers import Container
from loopwise.frontend.trace.forms import Either
from loopwise.frontend.trace.joins import Join
from loopwise.frontend.trace.state import DEAD, LimitError, Path, Slot, Unreachable
from loopwise.ir import INDEX, Dim, Type, Value
from loopwise.ops.control import inline

Test: TypeAlias = bool | Value
P = ParamSpec("P")
T = TypeVar("T")

MAX_OPTIONS = 8
"""A variable that can be more unlike things than this in a loop is taken to grow without end."""


def decided(test: Test) -> Test:
    """`test`, as a real bool if its value is known here."""
    if isinstance(test, bool):
        return test
    known = state.current().path.fact(test) if test.const is None else test.const
    if known is None and (op := test.made_by(ops.invert)):
        opposite = decided(op.operands[0])
        return not opposite if isinstance(opposite, bool) else test
    return test if known is None else bool(known)


def as_flag(test: Test) -> Value:
    return ir.constant(test) if isinstance(test, bool) else test


def branch(test: Test, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """`then() if test else otherwise()`."""
    test = decided(test)
    if isinstance(test, bool):
        return then() if test else otherwise()
    trace = state.current()
    if trace.builder.region.depth > limits.BRANCH_DEPTH:
        raise LimitError(
            f"Branches are nested more than {limits.BRANCH_DEPTH} deep.",
            "Use a loop over a table of the cases.",
        )
    outcome, since, location = Slot(DEAD), state.now(), trace.builder.location

    def take(holds: bool, action: Callable[[], Any]) -> Path:
        path = trace.new_path()
        with path.open():
            path.assume(test, holds)
            outcome.set(action())
        trace.builder.location = location
        return path

    first = take(True, then)
    if not first.reaches_end:
        ops.cond(test, first.region, trace.new_path().region)
        trace.path.assume(test, False)
        return otherwise()
    second = take(False, otherwise)
    if not second.reaches_end:
        ops.cond(test, trace.new_path().region, second.region)
        inline(first.region)
        trace.path.adopt(first)
        return outcome.value
    join = _join([first, second], since, "under a condition that depends on the data")
    for path in (first, second):
        path.region.results = join.parts(path)
    join.arrive(ops.cond(test, first.region, second.region))
    trace.path.sites.update(first.sites | second.sites)
    return containers.usable(outcome.value)


def fork(choice: Choice, action: Callable[[Any], Any]) -> Any:
    """`action` of whichever option `choice` is."""

    def among(options: Sequence[tuple[Value, Any]]) -> Any:
        (flag, option), *rest = options
        if not rest:
            return action(option)
        return branch(flag, lambda: action(option), lambda: among(rest))

    if not (options := choice.possible()):
        raise Unreachable
    return among(options)


def by_value(x: Any) -> Any:
    """For reading only: if `x` is a choice among like arrays or containers, one copy instead."""
    if not isinstance(x, Choice):
        return x
    return fork(x, lambda y: containers.copied(nests.in_order_of(x.options[0][1], y)))


def forks(function: Callable[P, T]) -> Callable[P, T]:
    """Call `function` once for each option of a positional argument that is a `Choice`."""

    @functools.wraps(function)
    def forking(*args: Any, **kwargs: Any) -> Any:
        for k, argument in enumerate(args):
            if type(argument) is Choice:
                before, after = args[:k], args[k + 1 :]
                return fork(argument, lambda x: forking(*before, x, *after, **kwargs))  # noqa: B023
        return function(*args, **kwargs)

    return forking


class ChangesKind(Exception):
    """A variable enters a loop as one kind of thing and leaves a trip as another."""


def loop(
    test: Callable[[], Test],
    body: Callable[[Value], None],
    count: Dim | None = None,
    *,
    allow_choices: bool = True,
) -> None:
    """`while test(): body(k)`, for at most `count` trips, numbered `k`.

    The state starts as nothing, with every slot assumed to keep its value. Each pass over the test
    and the body shows what changes, until a pass shows nothing new.
    """
    trace = state.current()
    if trace.loop_depth >= limits.LOOP_DEPTH:
        raise LimitError(
            f"Loops are nested more than {limits.LOOP_DEPTH} deep.",
            "Merge loops, or keep their counters in an array.",
        )
    since, location = state.now(), trace.builder.location
    long = isinstance(count, int) and count > limits.UNROLLED_TRIPS
    where = "inside a loop whose trip count " + ("is too large" if long else "depends on the data")
    entry = Path(trace.builder.region, trace.path)
    ends, join = [entry], Join([], since)

    def run(step: Callable[[Value], list[Value]]) -> Path | None:
        """Trace one of the two regions. None if the state had to be widened."""
        nonlocal join
        path, own = trace.new_path(repeats=True), list[Value]()
        with path.open():
            index = path.region.add_param(Type(INDEX))
            join.arrive([path.region.add_param(type) for type in join.types()])
            own = step(index)
        trace.builder.location = location
        if not path.reaches_end:
            stop = [ir.constant(False)] if step is run_test else []
            path.region.results = [*stop, *path.region.params]
            return path
        ends.append(path)
        wider = _join(ends, since, where)
        if wider != join:
            join = wider
            _check_growth(join, allow_choices)
            return None
        path.region.results = own + wider.parts(path, like=join)
        return path

    def run_test(index: Value) -> list[Value]:
        proceed = as_flag(test())
        if count is not None:
            proceed = ops.bitwise_and(ops.less(index, ops.as_value(count)), proceed)
        return [proceed, index]

    def run_body(index: Value) -> list[Value]:
        index.known_bounds = ops.index_bounds(2**62 if count is None else count)
        body(index)
        return [ops.add(index, 1)]

    trace.loop_depth += 1
    try:
        while not ((before := run(run_test)) and (after := run(run_body))):
            pass
    finally:
        trace.loop_depth -= 1
    init = [ops.as_value(0), *(join.parts(entry) if join.forms else ())]
    trips = None if count is None else ops.as_value(count).bounds[1]
    module = trace.frame.function.__module__ if trace.frame else None
    library = str(module).startswith("loopwise.library")  # A combinator's loop is the user's.
    join.arrive(ops.while_(init, before.region, after.region, trips, library=library)[1:])
    trace.path.sites.update(after.sites)
    if not before.reaches_end:
        raise Unreachable


def _join(paths: Sequence[Path], since: int, where: str) -> Join:
    join = Join(paths, since)
    for slot, form in join.forms.items():
        if isinstance(slot, Container) and isinstance(form, Either):
            site = next(path.sites[slot] for path in reversed(paths) if slot in path.sites)
            grows = "grows" if isinstance(slot.target, list) else "gains or loses entries"
            name = _name_of(slot.target)
            raise UnsupportedError(
                f"{f'`{name}`' if name else f'A {type(slot.target).__name__}'} {grows} {where}.",
                "Allocate the largest size first and keep a count: "
                f"{name or 'items'} = np.zeros(size); {name or 'items'}[count] = ..."
                if isinstance(slot.target, list)
                else "Give it all its entries beforehand.",
                site,
            )
    return join


def _name_of(target: object) -> str | None:
    frame = state.current().frame
    while frame:
        for name, slot in frame.variables.items():
            if slot.value is target and not frame.is_library:
                return name
        frame = frame.caller
    return None


def _check_growth(join: Join, allow_choices: bool) -> None:
    for slot, form in join.forms.items():
        sizes = form.array_sizes() if isinstance(form, Either) else []
        if form.breadth() > MAX_OPTIONS or any(size > sizes[0] for size in sizes):
            what = "shape" if sizes else "length or kind"
            raise UnsupportedError(
                f"{slot.name} changes its {what} inside a loop whose trip count "
                "depends on the data.",
                "Allocate the largest size first and keep a count of the part in use.",
            )
    if not allow_choices and join.has_choices():
        raise ChangesKind
