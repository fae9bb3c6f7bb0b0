"""Control flow, calls, and the ops through which a program reaches Python."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from loopwise import ir
from loopwise.ir import (
    BOOL,
    INDEX,
    Bounds,
    Callee,
    Computed,
    Dim,
    Effect,
    Function,
    Message,
    Op,
    Primitive,
    Region,
    Structured,
    Type,
    Value,
)
from loopwise.ops import bounds, elementwise
from loopwise.ops.external import ufunc_loop
from loopwise.ops.shapes import as_dim, as_value, common_shape, undefined

SPECULATED_COST = 24
"""Running both branches beats testing which lanes take each, up to this many instructions."""


class _Matching(Structured):
    def require_match(self, first: Sequence[Value], second: Sequence[Value], what: str) -> None:
        self.require(len(first) == len(second), f"equally many {what}")
        for a, b in zip(first, second, strict=True):
            self.require(a.dtype == b.dtype and len(a.shape) == len(b.shape), f"like {what}")
            common_shape(self, [a, b])


class Cond(_Matching):
    """Runs one of two regions, and gives its results."""

    region_names = ("then", "else")

    def __call__(self, test: Value, then: Region, otherwise: Region) -> Sequence[Value]:
        """Emit the op, with only those results that a `select` outside it cannot give."""
        builder = ir.current()
        pairs = list(zip(then.results, otherwise.results, strict=True))
        if test.const is not None:
            return inline(then if test.const else otherwise)
        if _cheap(then, otherwise):
            pairs = list(zip(inline(then), inline(otherwise), strict=True))
            return [elementwise.select(test, a, b) for a, b in pairs]
        merged: dict[tuple[Value, Value], Value] = {}
        for a, b in pairs:
            a_outside, b_outside = a.region is not then, b.region is not otherwise
            if a_outside and (a is b or _may_stand_for(a, b, otherwise)):
                merged[a, b] = a
            elif b_outside and _may_stand_for(b, a, then):
                merged[a, b] = b
            elif a_outside and b_outside and not a.shape:
                merged[a, b] = elementwise.select(test, a, b)
        kept = [pair for pair in dict.fromkeys(pairs) if pair not in merged]
        then.results, otherwise.results = [a for a, _ in kept], [b for _, b in kept]
        merged.update(zip(kept, builder.emit(self, [test], [then, otherwise]), strict=True))
        return [merged[pair] for pair in pairs]

    def build(
        self, operands: Sequence[Value], regions: Sequence[Region], **attrs: Any
    ) -> Sequence[Value]:
        return self(operands[0], *regions)

    def certain_region(self, op: Op, operands: Sequence[Value]) -> Region | None:
        test = operands[0].const
        return None if test is None else op.regions[0 if test else 1]

    def infer(self, op: Op) -> Sequence[Type]:
        then, otherwise = op.regions
        self.require(op.operands[0].type == Type(BOOL), "a boolean scalar test")
        self.require_match(then.results, otherwise.results, "results in both branches")
        pairs = zip(then.results, otherwise.results, strict=True)
        return [Type(a.dtype, common_shape(self, [a, b])) for a, b in pairs]

    def result_bounds(self, op: Op) -> Sequence[Bounds | None]:
        pairs = zip(*(region.results for region in op.regions), strict=True)
        known = ((a.known_bounds, b.known_bounds) for a, b in pairs)
        return [bounds.union(a, b) if a and b else None for a, b in known]


def _may_stand_for(outer: Value, result: Value, branch: Region) -> bool:
    """Not an array that the branch uses: to outlive it, that would have to be copied first."""
    is_undefined = result.made_by(undefined) is not None
    return is_undefined and not (outer.shape and outer in branch.free_values())


def _cheap(*regions: Region) -> bool:
    """Whether the regions are short, safe and scalar, so that all may run."""
    ops = [op for region in regions for op in region.ops]
    return (
        all(op.effect == Effect.PURE and not any(x.shape for x in op.results) for op in ops)
        and not any(x.shape for region in regions for x in region.results)
        and sum(op.primitive.cost(op) for op in ops) <= SPECULATED_COST
    )


def inline(region: Region) -> Sequence[Value]:
    """Move the ops of a finished region without parameters into the present one, its parent."""
    parent = ir.current().region
    for op in region.ops:
        for result in op.results:
            result.region = parent
        for nested in op.regions:
            _reparent(nested, parent)
    parent.ops += region.ops
    for key, values in region.shared.items():
        parent.shared.setdefault(key, values)
    return region.results


def _reparent(region: Region, parent: Region) -> None:
    region.parent, region.depth = parent, parent.depth + 1
    for op in region.ops:
        for nested in op.regions:
            _reparent(nested, region)


class While(_Matching):
    """A loop over a state, which starts as the operands.

    `test` maps the state to a boolean and a new state. If the boolean is false, that state is the
    result; otherwise `body` maps it to the state for the next `test`. `max_trips` is a bound that
    is known to hold, not a limit. `library` marks a loop that the user did not write, `rare` one
    that few examples reach, and `brief` one that leaves polling to the code around it.

    A lowered loop with a count may be marked `any_order`: its trips can run in any order, if the
    state that each leaves is put together by `combine`. With a `width`, so many run at once.
    A `tile` is the width that its body was written for.
    """

    region_names = ("test", "body")
    carries = True

    def __call__(
        self,
        init: Sequence[Value],
        test: Region,
        body: Region,
        max_trips: int | None = None,
        *,
        library: bool = False,
        **marks: Any,
    ) -> Sequence[Value]:
        attrs = {} if max_trips is None else {"max_trips": max_trips}
        attrs |= {"library": True} if library else {}
        return ir.current().emit(self, init, [test, body], **attrs, **marks)

    def infer(self, op: Op) -> Sequence[Type]:
        test, body = op.regions
        self.require(test.results[0].type == Type(BOOL), "a boolean scalar test")
        for state in (op.operands, test.results[1:], body.params, body.results):
            self.require_match(test.params, state, "state values all round the loop")
        return [param.type for param in test.params]

    def describe(self, op: Op, operands: Sequence[str]) -> str:
        return super().describe(op, operands).removesuffix(", library=True")

    def result_bounds(self, op: Op) -> Sequence[Bounds | None]:
        return [x.known_bounds for x in op.regions[0].results[1:]]


def loop(
    init: Sequence[Value],
    test: Callable[..., Sequence[Value]],
    body: Callable[..., Sequence[Value]],
    max_trips: int | None = None,
    *,
    library: bool = True,
    **marks: Any,
) -> Sequence[Value]:
    """A `while` whose regions are made by two functions of the state."""
    regions = []
    for function in (test, body):
        with ir.current().nested([value.type for value in init], repeats=True) as region:
            region.results = list(function(*region.params))
        regions.append(region)
    return while_(init, regions[0], regions[1], max_trips, library=library, **marks)


def counted_loop(
    count: Dim,
    init: Sequence[Value],
    step: Callable[[Value, list[Value]], Sequence[Value]],
    **marks: Any,
) -> Sequence[Value]:
    """The state after `state = step(i, state)` for each `i` below `count`."""
    limit = as_value(count)

    def test(index: Value, *state: Value) -> Sequence[Value]:
        return elementwise.less(index, limit), index, *state

    def body(index: Value, *state: Value) -> Sequence[Value]:
        index.known_bounds = index_bounds(count)
        following = step(index, list(state))
        return elementwise.add(index, 1), *following

    return loop([as_value(0), *init], test, body, limit.bounds[1], **marks)[1:]


def repeat(count: Dim, action: Callable[[Value], object]) -> None:
    """A `counted_loop` with no state."""

    def step(index: Value, state: list[Value]) -> Sequence[Value]:
        action(index)
        return state

    counted_loop(count, [], step)


def branch(
    test: Value, then: Callable[[], Sequence[Value]], otherwise: Callable[[], Sequence[Value]]
) -> Sequence[Value]:
    """A `cond` whose regions are made by two functions."""
    if test.const is not None:
        return then() if test.const else otherwise()
    regions = []
    for function in (then, otherwise):
        with ir.current().nested() as region:
            region.results = list(function())
        regions.append(region)
    return cond(test, *regions)


def when(test: Value | bool, action: Callable[[], None]) -> None:
    def act() -> Sequence[Value]:
        action()
        return []

    branch(ir.constant(test) if isinstance(test, bool) else test, act, list)


def stack(count: Dim, function: Callable[[Value], Sequence[Value]]) -> Sequence[Value]:
    """A `pfor` whose region is made by a function of the index."""
    with ir.current().nested(repeats=True) as body:
        body.results = list(function(body.add_param(Type(INDEX), index_bounds(count))))
    return pfor(count, body)


def index_bounds(count: Dim) -> Bounds:
    return 0, max(as_value(count).bounds[1] - 1, 0)


class Pfor(Structured):
    """Stacks the results of a region for each index below a count. Iterations are independent.

    A failed `check` fails the whole op, with the lowest failing index. With `masked`, it only
    leaves that iteration's results zero. One that is marked `threads` has that strategy.
    """

    region_names = ("each",)
    stacks = True

    def __call__(self, count: Dim, body: Region, *, masked: bool = False) -> Sequence[Value]:
        return ir.current().emit(self, [as_value(count)], [body], masked=masked)

    def infer(self, op: Op) -> Sequence[Type]:
        (count,), (body,) = op.operands, op.regions
        self.require([x.type for x in (count, *body.params)] == [Type(INDEX)] * 2, "an int64 index")
        return [Type(x.dtype, (as_dim(count), *x.shape)) for x in body.results]


class Chunked(Structured):
    """Cuts a total into chunks of at most some size, and joins a region's results for them.

    The region takes a chunk's first index and its length, which its results have as their leading
    axis. Chunks are independent.
    """

    region_names = ("each",)
    stacks = True

    def __call__(
        self, total: Dim, size: Dim, function: Callable[[Value, Value], Sequence[Value]]
    ) -> Sequence[Value]:
        with ir.current().nested(repeats=True) as body:
            first = body.add_param(Type(INDEX), index_bounds(total))
            body.results = list(
                function(first, body.add_param(Type(INDEX), (1, as_value(size).bounds[1])))
            )
        return ir.current().emit(self, [as_value(total), as_value(size)], [body])

    def infer(self, op: Op) -> Sequence[Type]:
        return [
            Type(x.dtype, (as_dim(op.operands[0]), *x.shape[1:])) for x in op.regions[0].results
        ]


class Call(Computed):
    """Applies a `Callee` to each element."""

    def __call__(self, callee: Callee, operands: Sequence[Value]) -> Sequence[Value]:
        return ir.current().emit(self, operands, callee=callee)

    def infer(self, op: Op) -> Sequence[Type]:
        body = op.attrs["callee"].function.body
        given = [operand.dtype for operand in op.operands]
        self.require(given == [param.dtype for param in body.params], "the callee's dtypes")
        shape = common_shape(self, op.operands)
        return [Type(result.dtype, shape) for result in body.results]

    def effect(self, op: Op) -> Effect:
        function: Function = op.attrs["callee"].function
        inner = (x for x in function.body.walk() if x.primitive in (self, ufunc_loop))
        return function.derive(self, lambda: max((x.effect for x in inner), default=Effect.PURE))

    def cost(self, op: Op) -> float:
        callee: Callee = op.attrs["callee"]
        return callee.cost

    def can_evaluate(self, op: Op) -> bool:
        return op.attrs["callee"].reference is not None

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        return list(op.attrs["callee"].reference(*operands))


class Apply(Primitive):
    """Runs a function once. It may take arrays, loop and fail; its lengths are operands too."""

    def __call__(
        self, function: Function, operands: Sequence[Value], **attrs: Any
    ) -> Sequence[Value]:
        return ir.current().emit(self, operands, function=function, **attrs)

    def infer(self, op: Op) -> Sequence[Type]:
        body = op.attrs["function"].body
        kinds = [[(x.dtype, len(x.shape)) for x in row] for row in (op.operands, body.params)]
        self.require(kinds[0] == kinds[1], "operands of the function's types")
        lengths = dict(zip(body.params, op.operands, strict=True))
        return [
            Type(x.dtype, tuple(n if isinstance(n, int) else as_dim(lengths[n]) for n in x.shape))
            for x in body.results
        ]

    def effect(self, op: Op) -> Effect:
        function: Function = op.attrs["function"]
        acts = function.derive(
            Effect, lambda: any(x.effect == Effect.ACTS for x in function.body.ops)
        )
        return Effect.ACTS if acts else Effect.GUARDED

    def cost(self, op: Op) -> float:
        function: Function = op.attrs["function"]
        return function.derive(
            "cost", lambda: sum(x.primitive.cost(x) for x in function.body.walk())
        )

    def result_bounds(self, op: Op) -> Sequence[Bounds | None]:
        return [x.known_bounds for x in op.attrs["function"].body.results]

    def can_evaluate(self, op: Op) -> bool:
        function: Function = op.attrs["function"]
        working = (x for x in function.body.ops if x.results)
        return function.derive(self, lambda: all(x.primitive.can_evaluate(x) for x in working))

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        body = op.attrs["function"].body
        known = dict(zip(body.params, operands, strict=True))
        for x in (x for x in body.ops if x.results):
            found = x.primitive.evaluate(x, *(known.get(y, y.const) for y in x.operands))
            known.update(
                (y, np.asarray(z, y.dtype)[()]) for y, z in zip(x.results, found, strict=True)
            )
        return [known.get(x, x.const) for x in body.results]


class Persist(Primitive):
    """Does nothing, in the body of a loop that may never end, so that the loop is never dead.

    It does not act: equal calls of a function that has one may still be shared.
    """

    def __call__(self) -> None:
        ir.current().emit(self, [])

    def infer(self, op: Op) -> Sequence[Type]:
        return []

    def effect(self, op: Op) -> Effect:
        return Effect.GUARDED

    def cost(self, op: Op) -> float:
        return 0

    def simplify(self, op: Op) -> Sequence[Value] | None:
        return ir.current().recall(self)

    @contextlib.contextmanager
    def elsewhere(self, *, when: bool = True) -> Iterator[None]:
        """Emit code whose loops may die, since other code runs them too on the same inputs."""
        builder = ir.current()
        if starts := when and builder.recall(self) is None:
            builder.remember(self, ())
        try:
            yield
        finally:
            if starts:
                builder.region.shared.pop(self, None)


def must_run(op: Op) -> bool:
    """Whether an op without regions matters even if its results do not."""
    reached = op.callee.primitives if op.callee else (op.primitive,)
    return op.effect == Effect.ACTS or persist in reached


class Reporting(Primitive):
    """One that Python may hear from."""

    def infer(self, op: Op) -> Sequence[Type]:
        return []

    def effect(self, op: Op) -> Effect:
        return Effect.ACTS


class Check(Reporting):
    """Fails the example unless the first operand is true. The others go into the exception."""

    def __call__(self, holds: Value, message: Message, values: Sequence[Value] = ()) -> None:
        ir.current().emit(self, [holds, *values], message=message)

    def simplify(self, op: Op) -> Sequence[Value] | None:
        holds, builder = op.operands[0], ir.current()
        key = (self, holds)
        if holds.const or builder.recall(key) is not None:
            return []
        builder.remember(key, ())
        return None


class Notify(Reporting):
    """Sends values to Python, in the order of the plain loop."""

    def __call__(self, message: Message, values: Sequence[Value]) -> None:
        ir.current().emit(self, values, message=message)


class Foreign(Reporting):
    """Sends arrays to Python, which answers with arrays of the given types, of static shape.

    If it calls Python for the user, `again` is the message for a run that repeats an earlier one.
    """

    def __call__(
        self, message: Message, values: Sequence[Value], types: Sequence[Type], **again: Message
    ) -> Sequence[Value]:
        return ir.current().emit(self, values, (), message=message, types=tuple(types), **again)

    def repeat(self, op: Op, values: Sequence[Value]) -> Sequence[Value]:
        changes = {"message": op.attrs["again"], "is_again": True} if "again" in op.attrs else {}
        return ir.current().emit(self, values, **op.attrs | changes)

    def infer(self, op: Op) -> Sequence[Type]:
        return list(op.attrs["types"])

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        return list(op.attrs["message"].deliver(operands))


foreign = Foreign("foreign")
cond = Cond("cond")
while_ = While("while")
pfor = Pfor("pfor")
chunked = Chunked("chunked")
call = Call("call")
apply = Apply("apply")
persist = Persist("persist")
check = Check("check")
notify = Notify("notify")
