"""Interpreting statements."""

import ast
import builtins
import importlib
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from loopwise import ops
from loopwise.errors import UnsupportedError
from loopwise.frontend import limits
from loopwise.frontend.interpreter import expressions, loops, syntax
from loopwise.frontend.interpreter.frames import Frame
from loopwise.frontend.interpreter.handlers import Handlers, unsupported_syntax
from loopwise.frontend.interpreter.syntax import NOTHING, Names
from loopwise.frontend.objects import iterators, numbers, protocol, sites
from loopwise.frontend.trace import control, failures, state
from loopwise.frontend.trace.control import Test
from loopwise.frontend.trace.state import UNBOUND, Unreachable

LONG_BLOCK = 1000
"""After so many statements, the rest of a block is taken to be like them."""

_UNKNOWN = state.Poison("comes from a statement that cannot be compiled.", "")

_handlers = Handlers()
handles = _handlers.register


def execute(frame: Frame, block: Sequence[ast.stmt]) -> None:
    trace = state.current()
    start = trace.size
    for k, statement in enumerate(block):
        trace.statements += 1
        if trace.size > 1:
            raise limits.TooLarge
        if k >= LONG_BLOCK:
            trace.foresee(start, k, len(block))
        trace.context.statement = statement
        frame.at(statement)
        if trace.demands.identities and _forks_for_good(frame, statement):
            run = partial(_handlers.of(statement), frame, statement)
            control.outside(run, (), partial(_rest, frame, block, k))
            return
        if trace.obstacles is None or frame.is_library:
            _handlers.of(statement)(frame, statement)
        else:
            _pass_over_obstacles(frame, statement, trace.obstacles)
        if frame.skipping.value is not False:
            if rest := block[k + 1 :]:
                unless(frame, frame.skipping.test, frame.syntax.liveness.jumping[statement], rest)
            return


def _pass_over_obstacles(
    frame: Frame, statement: ast.stmt, found: dict[object, UnsupportedError]
) -> None:
    """What a refused statement would give is unknown, and so is all that is made from it."""
    trace = state.current()
    try:
        with trace.tentatively():
            _handlers.of(statement)(frame, statement)
    except UnsupportedError as refusal:
        if isinstance(refusal, limits.Obstacle):
            where = refusal.location = refusal.location or trace.builder.location
            found.setdefault(where and where[:2], refusal)
        elif not refusal.cause.endswith(_UNKNOWN.cause):
            raise
        for slot in filter(None, map(frame.slot, syntax.bound_by(statement))):
            slot.set(_UNKNOWN)
        if isinstance(statement, ast.Return):
            _leave(frame, statement, _UNKNOWN)


def _forks_for_good(frame: Frame, statement: ast.stmt) -> bool:
    """Whether a fork on a type here made an array that cannot leave it, and so must not end."""
    if frame.is_library or not isinstance(statement, ast.Assign | ast.AugAssign | ast.Return):
        return False
    file, last = frame.function.__code__.co_filename, statement.end_lineno or statement.lineno
    lines = filter(None, state.current().demands.identities)
    return any(x.file == file and statement.lineno <= x.line <= last for x in lines)


def _rest(frame: Frame, block: Sequence[ast.stmt], k: int) -> None:
    if frame.skipping.value is False:
        execute(frame, block[k + 1 :])
    frame.keep_only(frame.syntax.liveness.leaving(block))


def unless(frame: Frame, jumped: Test, live: Names, block: Sequence[ast.stmt]) -> None:
    """Run `block` on the paths that have not jumped. `live` is what the others still need."""

    def run() -> None:
        frame.resume()
        _branch_body(frame, block, NOTHING)

    def skip() -> None:
        frame.keep_only(live)

    control.branch(jumped, skip, run)


def _branch_body(frame: Frame, block: Sequence[ast.stmt], live_if_empty: Names) -> None:
    execute(frame, block)
    frame.keep_only(frame.syntax.liveness.leaving(block) if block else live_if_empty)


# Assignment


def assign(frame: Frame, target: ast.expr, value: object) -> None:
    if isinstance(target, ast.Name):
        frame.store(target.id, value)
    elif isinstance(target, ast.Tuple | ast.List):
        stars = [k for k, part in enumerate(target.elts) if isinstance(part, ast.Starred)]
        items = iterators.unpack(value, len(target.elts), stars[0] if stars else None)
        for part, item in zip(target.elts, items, strict=True):
            assign(frame, part.value if isinstance(part, ast.Starred) else part, item)
    else:
        _place(frame, target)[1](value)


def _place(frame: Frame, target: ast.expr) -> tuple[Callable[[], Any], Callable[[Any], None]]:
    """How to read and write a target, whose parts are evaluated once."""
    if isinstance(target, ast.Name):
        return partial(frame.load, target.id), partial(frame.store, target.id)
    assert isinstance(target, ast.Subscript | ast.Attribute)
    owner = expressions.evaluate(frame, target.value)
    if isinstance(target, ast.Attribute):
        name = target.attr
        return partial(protocol.attribute, owner, name), partial(
            protocol.set_attribute, owner, name
        )
    key = expressions.evaluate(frame, target.slice)
    return partial(protocol.item, owner, key), partial(protocol.set_item, owner, key)


@handles(ast.Assign, ast.AnnAssign)
def _assign(frame: Frame, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value:
        value = expressions.evaluate(frame, node.value)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            assign(frame, target, value)


@handles(ast.AugAssign)
def _augment(frame: Frame, node: ast.AugAssign) -> None:
    read, write = _place(frame, node.target)
    name = expressions.OPERATORS[type(node.op)]
    since = state.now()
    result = protocol.in_place(name, read(), expressions.evaluate(frame, node.value))
    write(sites.settle(result, node, since))


@handles(ast.Delete)
def _delete(frame: Frame, node: ast.Delete) -> None:
    for target in node.targets:
        if isinstance(target, ast.Name):
            frame.load(target.id)
            frame.store(target.id, UNBOUND)
        elif isinstance(target, ast.Subscript):
            owner, key = (
                expressions.evaluate(frame, part) for part in (target.value, target.slice)
            )
            protocol.delete_item(owner, key)
        else:
            raise unsupported_syntax(node)


@handles(ast.Expr)
def _expression(frame: Frame, node: ast.Expr) -> None:
    if not isinstance(node.value, ast.Yield | ast.YieldFrom):
        expressions.evaluate(frame, node.value)
        return
    consumer, wanted = frame.consumer, state.Slot(True)
    assert consumer
    value = expressions.evaluate(frame, node.value.value) if node.value.value else None

    def give(item: object) -> None:
        wanted.set(numbers.boolean(consumer(item)))
        frame.at(node)

    if isinstance(node.value, ast.Yield):
        give(value)
    else:
        loops.for_each(value, give, loops.Loop(frame, node, lambda: protocol.truth(wanted.value)))
    control.branch(protocol.truth(wanted.value), lambda: None, lambda: _leave(frame, node, None))


@handles(ast.FunctionDef)
def _define(frame: Frame, node: ast.FunctionDef) -> None:
    decorators = [expressions.evaluate(frame, decorator) for decorator in node.decorator_list]
    function = expressions.closure(frame, node)
    for decorator in reversed(decorators):
        function = protocol.call(decorator, function)
    frame.store(node.name, function)


@handles(ast.Pass, ast.Global, ast.Nonlocal)
def _nothing(frame: Frame, node: ast.stmt) -> None:
    pass


@handles(ast.Import, ast.ImportFrom)
def _import(frame: Frame, node: ast.Import | ast.ImportFrom) -> None:
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            arguments = (
                node.module or "",
                frame.function.__globals__,
                None,
                [alias.name],
                node.level,
            )
            module = _imported(builtins.__import__, *arguments)
            frame.store(alias.asname or alias.name, protocol.attribute(module, alias.name))
        else:
            module = _imported(importlib.import_module, alias.name)
            top = alias.name.partition(".")[0]
            frame.store(
                alias.asname or top, module if alias.asname else importlib.import_module(top)
            )


def _imported(load: Callable[..., object], *arguments: object) -> object:
    """An import that fails now may have worked by the next call, or work in another process."""
    captures = state.current().captures
    try:
        return load(*arguments)
    except Exception:
        captures.is_portable = False
        captures.guard(f"{arguments[0]!r} not in {captures.constant(sys)}.modules")
    return failures.attempt(load, *arguments)


# Branches and jumps


@handles(ast.If)
def _if(frame: Frame, node: ast.If) -> None:
    test = control.decided(expressions.condition(frame, node.test))
    if isinstance(test, bool):
        execute(frame, node.body if test else node.orelse)
        return
    live = frame.syntax.liveness.after[node]
    control.branch(
        test,
        lambda: _branch_body(frame, node.body, live),
        lambda: _branch_body(frame, node.orelse, live),
    )


@handles(ast.Match)
def _match(frame: Frame, node: ast.Match) -> None:
    subject, live = expressions.evaluate(frame, node.subject), frame.syntax.liveness.after[node]

    def matches(pattern: ast.pattern) -> Test:
        if isinstance(pattern, ast.MatchValue):
            return protocol.truth(
                protocol.binary("eq", subject, expressions.evaluate(frame, pattern.value))
            )
        if isinstance(pattern, ast.MatchSingleton):
            return protocol.identical(subject, pattern.value)
        if isinstance(pattern, ast.MatchOr):
            return control.any_of(map(matches, pattern.patterns))
        if isinstance(pattern, ast.MatchAs) and not pattern.pattern:
            if pattern.name:
                frame.store(pattern.name, subject)
            return True
        raise UnsupportedError(
            "Only values, `|`, names and `_` can be compiled as patterns.", "Use `if` and `elif`."
        )

    def try_cases(cases: Sequence[ast.match_case]) -> None:
        if not cases:
            frame.keep_only(live)
            return
        test, guard = matches(cases[0].pattern), cases[0].guard
        if guard:
            test = control.both(test, lambda: expressions.condition(frame, guard))
        control.branch(
            test, lambda: _branch_body(frame, cases[0].body, live), lambda: try_cases(cases[1:])
        )

    try_cases(node.cases)


@handles(ast.Return)
def _return(frame: Frame, node: ast.Return) -> None:
    _leave(frame, node, expressions.evaluate(frame, node.value) if node.value else None)


def _leave(frame: Frame, node: ast.stmt, result: object) -> None:
    if not frame.is_library:
        state.current().returned_at = state.current().builder.location
    frame.result.set(result)
    frame.returned.assign(True)
    frame.skipping.assign(True)
    if state.current().path.birth > frame.result.birth:  # Otherwise there is no join ahead.
        frame.keep_only(frame.syntax.liveness.jumping[node])


@handles(ast.Break, ast.Continue)
def _jump(frame: Frame, node: ast.Break | ast.Continue) -> None:
    flag = frame.broke if isinstance(node, ast.Break) else None
    frame.jump(frame.syntax.liveness.jumping[node], flag)


@handles(ast.For, ast.While)
def _loop(frame: Frame, node: ast.For | ast.While) -> None:
    liveness = frame.syntax.liveness
    after, endless = liveness.after[node], isinstance(node, ast.While)

    def trip(item: object = None) -> None:
        frame.resume()
        if isinstance(node, ast.For):
            frame.at(node)
            assign(frame, node.target, item)
        _branch_body(frame, node.body, NOTHING)
        frame.skipping.assign(False)
        frame.at(node)

    def while_test(test: ast.expr) -> Test:
        nonlocal endless
        holds = expressions.condition(frame, test)
        endless &= holds is True
        return holds

    if isinstance(node, ast.For):
        iterable = expressions.evaluate(frame, node.iter)
        frame.keep_only(liveness.head[node])
        loop = loops.Loop(frame, node, frame.stays_in_loop, lambda: frame.keep_only(after))
        loops.for_each(iterable, trip, loop)
    else:
        frame.keep_only(liveness.head[node])
        loop = loops.Loop(
            frame, node, lambda: control.both(frame.stays_in_loop(), lambda: while_test(node.test))
        )
        loop.run(None, trip)

    finished = False if endless else frame.stays_in_loop()
    if endless and frame.broke.test is False:
        if frame.returned.test is False:
            raise Unreachable
        frame.returned.assign(True)
    frame.broke.assign(False)
    frame.skipping.assign(frame.returned.test)
    if node.orelse:
        unless(frame, ops.invert(control.as_flag(finished)), after, node.orelse)
