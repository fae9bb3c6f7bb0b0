"""Interpreting `raise`, `assert`, `try` and `with`."""

import ast
import contextlib
import types
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from loopwise.errors import UnsupportedError
from loopwise.frontend.interpreter import expressions, statements, syntax
from loopwise.frontend.interpreter.frames import Frame
from loopwise.frontend.interpreter.resumption import Reentered
from loopwise.frontend.interpreter.statements import execute, handles
from loopwise.frontend.objects import errors, iterators, protocol
from loopwise.frontend.objects.instances import Instance
from loopwise.frontend.objects.protocol import Object
from loopwise.frontend.objects.table import native
from loopwise.frontend.trace import catching, control, failures, state
from loopwise.frontend.trace.catching import Catcher, Caught, Clause, Thrown
from loopwise.frontend.trace.forms import one_of
from loopwise.frontend.trace.model import StandIn, type_of
from loopwise.frontend.trace.state import UNBOUND, Slot
from loopwise.ir import Value

Action = Callable[[], None]

_EVERYTHING = (BaseException,)


# Raising


@handles(ast.Raise)
def _raise(frame: Frame, node: ast.Raise) -> None:
    if not node.exc:
        if not (handling := catching.handlers().handling):
            failures.fail(RuntimeError("No active exception to reraise"))
        failures.raise_again(handling[-1])
        return
    error = expressions.evaluate(frame, node.exc)
    causes = [expressions.evaluate(frame, node.cause)] if node.cause else []
    frame.at(node)
    _throw(frame.is_library, error, *causes)


@control.forks
def _throw(from_library: bool, error: object, *causes: object) -> None:
    error = _instance(error, "exceptions")
    if from_library and type_of(error) is UnsupportedError:
        raise protocol.specialize(error)
    for cause in causes:
        error = errors.caused(
            error, None if cause is None else _instance(cause, "exception causes")
        )
    failures.fail(error)


def _instance(x: object, what: str) -> object:
    if not issubclass(x if isinstance(x, type) else type_of(x), BaseException):
        failures.fail(TypeError(f"{what} must derive from BaseException"))
    return protocol.call(x) if isinstance(x, type) else x


@handles(ast.Assert)
def _assert(frame: Frame, node: ast.Assert) -> None:
    def fail() -> None:
        message = [expressions.evaluate(frame, node.msg)] if node.msg else []
        failures.fail(protocol.call(AssertionError, *message))

    if __debug__:
        control.branch(expressions.condition(frame, node.test), lambda: None, fail)


# try


@handles(ast.Try)
def _try(frame: Frame, node: ast.Try) -> None:
    attempt = partial(_except, frame, node) if node.handlers else partial(execute, frame, node.body)
    if not node.finalbody:
        return attempt()

    def clean_up_and_raise(caught: Caught) -> None:
        with _handling(caught):
            execute(frame, node.finalbody)
        control.branch(frame.skipping.test, lambda: None, partial(failures.raise_again, caught))

    catcher = _catcher(frame, node.finalbody[0], [Clause(_EVERYTHING)], cleans_up=True)
    clean_up = partial(_whatever_the_jump, frame, partial(execute, frame, node.finalbody))
    catching.catch(catcher, attempt, clean_up_and_raise, clean_up)


def _catcher(
    frame: Frame, target: ast.AST, clauses: Sequence[Clause], *, cleans_up: bool = False
) -> Catcher:
    def enter() -> None:
        frame.resume()
        frame.keep_only(frame.syntax.liveness.caught[target])

    return Catcher(clauses, enter, cleans_up)


def _whatever_the_jump(frame: Frame, action: Action) -> None:
    """Run `action`, and then go on with any jump that was under way, unless it makes its own."""
    pending = [(flag, flag.test) for flag in (frame.skipping, frame.broke, frame.returned)]

    def go_on() -> None:
        for flag, test in pending:
            flag.assign(test)

    frame.resume()
    action()
    control.branch(frame.skipping.test, lambda: None, go_on)


@contextlib.contextmanager
def _handling(caught: Caught) -> Iterator[None]:
    handling = catching.handlers().handling
    handling.append(caught)
    try:
        yield
    finally:
        handling.pop()


def _except(frame: Frame, node: ast.Try) -> None:
    depth = len(catching.handlers().catchers)

    def otherwise() -> None:
        live = frame.syntax.liveness.jumping[node]
        if node.orelse:
            statements.unless(frame, frame.skipping.test, live, node.orelse)

    def dispatch(handlers: Sequence[ast.ExceptHandler], caught: Caught) -> None:
        if not handlers:
            return failures.raise_again(caught)
        handler, *rest = handlers
        frame.at(handler)
        classes = _classes(expressions.evaluate(frame, handler.type) if handler.type else None)
        taken, left = list[tuple[Value, Thrown]](), list[tuple[Value, Thrown]]()
        for flag, thrown in caught:
            matches = issubclass(thrown.error_class, classes) and depth not in thrown.origin.passes
            (taken if matches else left).append((flag, thrown))
        test = not left or control.any_of(flag for flag, _ in taken)
        control.branch(test, partial(_handle, frame, handler, taken), partial(dispatch, rest, left))

    clauses = [_foreseen(frame, node, handler) for handler in node.handlers]
    catcher = _catcher(frame, node, clauses)
    catching.catch(
        catcher, partial(execute, frame, node.body), partial(dispatch, node.handlers), otherwise
    )


def _classes(given: object) -> tuple[type, ...]:
    if given is None:
        return _EVERYTHING
    found = protocol.specialize(given, "The class in an `except`")
    classes = found if isinstance(found, tuple) else (found,)
    if not all(isinstance(x, type) and issubclass(x, BaseException) for x in classes):
        cause = "catching classes that do not inherit from BaseException is not allowed"
        failures.fail(TypeError(cause))
    return classes


def _foreseen(frame: Frame, node: ast.Try, handler: ast.ExceptHandler) -> Clause:
    """Python evaluates a handler's classes only when it needs them, but plain names can be now."""
    looks = bool(handler.name) or syntax.may_raise_again(handler)
    if not handler.type:
        return Clause(_EVERYTHING, looks)
    if syntax.is_steady(handler.type, node.body, frame.syntax):
        with contextlib.suppress(UnsupportedError), state.new_path().open():
            return Clause(_classes(expressions.evaluate(frame, handler.type)), looks)
    return Clause(_EVERYTHING)


def _handle(frame: Frame, handler: ast.ExceptHandler, caught: Caught) -> None:
    if handler.name:
        frame.store(handler.name, _error(caught))
    with _handling(caught):
        execute(frame, handler.body)
    if handler.name:
        frame.store(handler.name, UNBOUND)
    frame.keep_only(frame.syntax.liveness.leaving(handler.body))


def _error(caught: Caught) -> object:
    return one_of([(flag, errors.adopt(thrown.error)) for flag, thrown in caught])


# with


@handles(ast.With, Reentered)
def _with(frame: Frame, node: ast.With, start: int = 0) -> None:
    if start == len(node.items):
        return execute(frame, node.body)
    item = node.items[start]

    def body(value: object) -> None:
        frame.at(node)
        if item.optional_vars:
            statements.assign(frame, item.optional_vars, value)
        _with(frame, node, start + 1)
        frame.at(node)

    _manage(frame, node, expressions.evaluate(frame, item.context_expr), body)


@control.forks
def _manage(frame: Frame, node: ast.With, manager: object, body: Callable[[object], None]) -> None:
    found = protocol.of(manager)
    if isinstance(node, Reentered) and found.kind is not np.errstate:
        raise UnsupportedError(
            "A generator that yields inside `with` cannot be advanced one item at a time.",
            "Loop over it, or move the `with` out of it.",
        )
    if isinstance(found, Manager):
        return found.around(body)
    if not isinstance(found, Instance):
        found.lack("`with`", "enter", "'{}' object does not support the context manager protocol")
    enter, leave = found.special("__enter__"), found.special("__exit__")
    if not (enter and leave):
        name = protocol.type_name(manager)
        failures.fail(TypeError(f"'{name}' object does not support the context manager protocol"))

    def on_error(caught: Caught) -> None:
        kinds = one_of([(flag, thrown.error_class) for flag, thrown in caught])
        with _handling(caught):
            swallowed = protocol.truth(protocol.call(leave, kinds, _error(caught), _Traceback()))
        control.branch(swallowed, lambda: None, partial(failures.raise_again, caught))

    def on_exit() -> None:
        protocol.call(leave, None, None, None)

    value = protocol.call(enter)
    catcher = _catcher(frame, node, [Clause(_EVERYTHING)], cleans_up=True)
    catching.catch(catcher, partial(body, value), on_error, on_exit)


class _Traceback(StandIn, Object):
    kind = types.TracebackType


class Manager(StandIn, Object):
    """A context manager that the front end has its own way to enter."""

    def __init__(self, kind: type, around: Callable[[Callable[[object], None]], None]) -> None:
        self._kind = kind
        self.around = around
        """Takes the body, as a function of the value for `as`."""

    @property
    def kind(self) -> type:
        return self._kind


@native("contextlib._GeneratorContextManager")
def _from_generator(function: object, args: tuple[object, ...], kwargs: object) -> Manager:
    """The body runs where the generator yields, under the generator's own handlers."""
    stream = protocol.call(function, *args, **protocol.call(dict, kwargs))
    if not isinstance(stream, iterators.Stream):
        protocol.of(stream).refuse("`contextmanager`")

    def around(body: Callable[[object], None]) -> None:
        entered = Slot(False)

        def consume(value: object) -> bool:
            is_first = control.negation(protocol.truth(entered.value))
            failures.require(is_first, lambda: RuntimeError("generator didn't stop"))
            entered.set(True)
            body(value)
            return True

        stream.push(consume, is_guarded=True)
        failures.require(
            protocol.truth(entered.value), lambda: RuntimeError("generator didn't yield")
        )

    return Manager(contextlib._GeneratorContextManager, around)


def _silence(kind: type, /, **settings: object) -> Manager:
    """Compiled code issues no floating-point warnings, so it has none to silence."""
    actions = protocol.specialize([*settings.values()], f"The setting of `{kind.__name__}`")
    if any(action in actions for action in ("raise", "call", "log")):
        raise UnsupportedError(
            f"`{kind.__name__}` can be compiled only to silence warnings.",
            "Test the result with np.isfinite instead.",
        )
    return Manager(kind, lambda body: body(None))


native("numpy.errstate")(partial(_silence, np.errstate))
