"""From one call of a Python function to an IR function, and what it takes to use that again."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loopwise import ir, nests, ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.guards import structure
from loopwise.frontend.guards.captures import ARGUMENTS, Captures
from loopwise.frontend.guards.fetching import Fetcher, Fetching
from loopwise.frontend.guards.history import History
from loopwise.frontend.objects import composites, generators, memos, mixed, numbers, protocol
from loopwise.frontend.objects.numbers import Traced
from loopwise.frontend.staging import generator_lists
from loopwise.frontend.staging.loans import Commit, Loans
from loopwise.frontend.trace import containers, control, scratch, state
from loopwise.frontend.trace.demands import Demands, General, Readiness, Search
from loopwise.frontend.trace.model import Recipe, StandIn, recipe
from loopwise.frontend.trace.state import Trace, Unreachable
from loopwise.interop.generators import Undrawn
from loopwise.interop.symbolic import Symbolic
from loopwise.ir import EscapeError, Function, Op, Region, Value
from loopwise.transforms.simplify import simplify
from loopwise.transforms.sizes import is_small
from loopwise.transforms.tallies.fusing import fuse_sums

COPIED = 32
"""An array of up to so many elements is copied sooner than each use of it is forked."""


@dataclass
class Translation:
    function: Function
    strided: list[int]
    """The positions of the array parameters that are not in row-major order."""
    arguments: list[Any]
    """For the call that was translated."""
    guards: Fetching | None
    """How to tell whether it fits a call, and what to run on. None if there is no way."""
    recipe: Recipe
    """The call's result, from the function's."""
    commit: Commit | None
    """Takes the place of `assemble`, if the call changes its arguments or a captured object."""
    symbol: Symbolic | None
    """One of the symbolic arrays among the arguments, if there are any."""
    executor: Any
    """The executor that a transformation inside the function was given, if any."""
    demands: Demands
    tallied: list[int]
    """The positions of the array parameters whose new contents are the last results."""
    seeds: list[int]
    """The positions of the arguments that are still to be drawn from a random generator."""
    is_portable: bool
    """Whether it would be the same in another process, where its guards hold."""

    def __post_init__(self) -> None:
        self.fetching = self.guards if self.symbol is None else None
        """The guards, if they serve other calls. Nothing guards a symbol."""
        self.fetch = self.fetching and self.fetching.fetcher()

    @property
    def refetch(self) -> Fetcher | None:
        """As `fetch`, for the very call that was translated, which may have symbols."""
        return (self.fetch or self.guards.fetcher()) if self.guards else None

    def assemble(self, outputs: Sequence[Any]) -> Any:
        return self.recipe(iter(outputs))


def translate(
    function: object, args: tuple[object, ...], kwargs: dict[str, object], history: History
) -> Translation:
    """If the translation is refused, try again with what the refusal shows that it may need."""

    def start(demands: Demands) -> Trace:
        return Trace(Captures(Region(None), history, demands.constants, protocol.capture), demands)

    run, first = functools.partial(_translate, function, args, kwargs), None
    with _deep_recursion():
        for readiness in Readiness:
            search, went_general = Search(readiness), False
            while True:
                trace = start(search.demands)
                try:
                    return run(trace)
                except UnsupportedError as refusal:
                    if not (first or search.demands.may_answer(refusal)):
                        first = refusal, search.demands
                    went_general |= trace.went_general or bool(search.demands.granted)
                    if not search.advance(refusal, trace.suspects, trace.captures):
                        break
            if readiness is Readiness.EAGER and not went_general:
                break
        assert first
        if isinstance(first[0], limits.Obstacle):
            first[0].others = _other_obstacles(*first, start, run)
    raise first[0]


def _other_obstacles(
    first: UnsupportedError,
    demands: Demands,
    start: Callable[[Demands], Trace],
    run: Callable[[Trace], object],
) -> list[UnsupportedError]:
    """Go through the function once more, passing over each statement that has one."""
    found: dict[object, UnsupportedError] = {first.location and first.location[:2]: first}
    while True:
        trace = start(demands)
        trace.obstacles = found
        try:
            run(trace)
        except UnsupportedError as refusal:
            if answer := demands.answering(refusal):
                demands = answer
                continue
        return [*found.values()][1:]


@contextlib.contextmanager
def _deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + limits.PYTHON_FRAMES)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _translate(
    function: object, args: tuple[object, ...], kwargs: dict[str, object], trace: Trace
) -> Translation:
    results: list[Value] = []
    captures = trace.captures
    with trace.active(), _blaming(trace):
        function = captures.bring("function", "", function, "The function", varies=False)
        given, named = (
            captures.bring(name, "", x, ARGUMENTS, varies=True, private=True)
            for name, x in (("args", args), ("kwargs", kwargs))
        )
        assert isinstance(given, tuple) and isinstance(named, dict)
        make, commit, loans = recipe(None, results), None, Loans()
        store: Callable[[Iterator[Any]], None] | None = None
        advance: generator_lists.Store | None = None
        scratches: list[Value] = []
        tallies: dict[Value, Value] = {}
        with contextlib.suppress(Unreachable):
            memos.start()
            result = protocol.call(function, *given, **named)
            generators.leave_states()
            tallies = loans.tallies()
            loans.require_apart()
            store = scratch.commit(scratches) if scratch.count() else None
            advance = generator_lists.commit(scratches)
            if not (commit := loans.commit(result, _returned, results)):
                make = recipe(nests.map_leaves(_returned, result), results, bounded=False)
    body = trace.builder.root
    body.results = [*results, *scratches, *tallies.values()]
    params = [param for param in body.params if param not in captures.replaced]
    main = simplify(Function("main", body), captures.replaced)
    if trace.is_eager and trace.copying:
        copies = (op.location for op in _copies_in_loops(main))
        trace.wish(General.IDENTICAL, (line for x in copies for line in trace.copying[x]))
    main = structure.specialize(main, captures)
    return Translation(
        main if captures.symbols else fuse_sums(main),
        [k for k, param in enumerate(params) if param in captures.strided],
        captures.arguments(),
        captures.fetching() if captures.complete else None,
        make,
        _storing(store, advance, len(results), commit, make) if store or advance else commit,
        next(iter(captures.symbols), None),
        trace.executor,
        trace.demands,
        [*map(params.index, tallies)],
        [k for k, x in enumerate(captures.arguments()) if isinstance(x, Undrawn)],
        captures.is_portable,
    )


def is_verbatim(make: Recipe) -> bool:
    """Whether it only passes on one result of native code, or a tuple of several."""
    as_given = next, numbers.next_scalar
    if isinstance(make, functools.partial) and make.func is composites.build:
        layout, makers = make.args
        return layout.kind is tuple and len(makers) > 1 and all(x in as_given for x in makers)
    return make in as_given


def _copies_in_loops(function: Function) -> Iterator[Op]:
    """The branches that only choose between long arrays, in each trip of a loop."""
    loops = (op for op in function.body.reach() if ir.is_loop(op))
    for op in (x for loop in loops for x in loop.regions[1].walk() if x.primitive is ops.cond):
        is_long = not all(is_small(x.shape, COPIED) for x in op.results)
        if is_long and not any(region.ops for region in op.regions):
            yield op


def _storing(
    store: Callable[[Iterator[Any]], None] | None,
    advance: generator_lists.Store | None,
    count: int,
    commit: Commit | None,
    make: Recipe,
) -> Commit:
    """Also changes captured objects and generators, from the outputs after the first `count`."""

    def finish(outputs: Sequence[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        rest = iter(outputs[count:])
        if store:
            store(rest)
        if advance:
            advance(rest, args, kwargs)
        return commit(outputs[:count], args, kwargs) if commit else make(iter(outputs))

    return finish


def _returned(x: object) -> object:
    """Results are NumPy's scalars, as stacked results are NumPy's arrays."""
    merge = composites.in_one_dtype if state.current().captures.symbols else composites.merged
    x = containers.usable(merge(x), "The result")
    if state.current().captures.symbols and isinstance(x, StandIn) and not isinstance(x, Traced):
        raise UnsupportedError(
            "The kind or structure of the result depends on the data, which a graph's cannot.",
            "Return numbers and arrays, with the same structure and shapes on every path.",
            state.current().returned_at,
        )
    if numbers.is_number(x):
        return mixed.mix(
            (flag, numbers.number(numbers.as_value(y))) for flag, y in numbers.options_of(x)
        )
    return np.array(x) if isinstance(x, np.ndarray) else x


@contextlib.contextmanager
def _blaming(trace: Trace) -> Iterator[None]:
    """Point errors at the user's line."""
    try:
        yield
    except control.Undecided:
        raise control.undecided_refusal() from None
    except EscapeError:
        raise UnsupportedError(
            "A function or a string that was made under a condition or in a loop is used after it.",
            "Make it beforehand, and let the branch choose its arguments.",
            trace.builder.location,
        ) from None
    except UnsupportedError as refusal:
        refusal.location = refusal.location or trace.builder.location
        raise
    except Exception as error:
        if trace.builder.location:
            error.add_note(f"While compiling:\n{trace.builder.location}")
        raise
