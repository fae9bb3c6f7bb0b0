"""`logging`. A logger is interpreted like any instance, down to the methods that make a record.

Each call of the compiled function guards whether the logger is enabled for the level, so a record
that it would drop leaves no code.
"""

import functools
import itertools
import sys
from typing import Any

from loopwise.errors import UnsupportedError
from loopwise.frontend.modules.stacks import Here, Stack
from loopwise.frontend.objects import errors, protocol
from loopwise.frontend.objects.table import native
from loopwise.frontend.staging import handover
from loopwise.frontend.trace import catching, failures, state
from loopwise.frontend.trace.forms import one_of

_LEVELS = {"debug": 10, "info": 20, "warning": 30, "error": 40, "critical": 50}


def _logging() -> Any:
    """It is slow to import, and a program that calls it has done so."""
    return sys.modules["logging"]


def _guarded(logger: object, method: str, *args: object) -> Any:
    """The answer of one of the logger's methods, which each call checks again."""
    captures = state.current().captures
    answer = failures.attempt(getattr(logger, method), *args)
    call = f"{captures.variable(logger)}.{method}(*{captures.constant(args)})"
    captures.guard(f"{call} == {captures.constant(answer)}")
    return answer


@native("logging.Logger.isEnabledFor")
def is_enabled_for(logger: object, level: object) -> object:
    return _guarded(logger, "isEnabledFor", protocol.specialize(level, "The level of a record"))


native("logging.Logger.getEffectiveLevel")(lambda logger: _guarded(logger, "getEffectiveLevel"))


@native("logging.getLogger")
def get_logger(name: object = None) -> object:
    name = protocol.specialize(name, "The name of a logger")
    logger = failures.attempt(_logging().getLogger, name)
    state.current().captures.variable(logger)  # It is from outside, and the same for ever.
    return logger


@native("logging.Logger.log")
def log(logger: object, level: object, msg: object, *args: object, **options: object) -> None:
    level = protocol.specialize(level, "The level of a record")
    if not isinstance(level, int):
        failures.fail(TypeError("level must be an integer"))
    if is_enabled_for(logger, level):
        _record(logger, level, msg, args, **options)


@native("logging.log")
def log_to_root(level: object, msg: object, *args: object, **options: object) -> None:
    """The first such call gives the root logger a handler, whatever its level."""
    captures = state.current().captures
    is_configured = bool(_logging().root.handlers)
    captures.guard(f"bool({captures.variable(_logging().root)}.handlers) is {is_configured}")
    if not is_configured:
        failures.notify(_logging().basicConfig)
    log(_logging().root, level, msg, *args, **options)


def _at(level: int, logger: object, /, *args: object, **options: object) -> None:
    log(logger, level, *args, **options)


for _name, _level in _LEVELS.items():
    native(f"logging.Logger.{_name}")(functools.partial(_at, _level))
    native(f"logging.{_name}")(functools.partial(log_to_root, _level))
native("logging.Logger.exception")(functools.partial(_at, _LEVELS["error"], exc_info=True))
native("logging.exception")(functools.partial(log_to_root, _LEVELS["error"], exc_info=True))


def _record(
    logger: object,
    level: int,
    msg: object,
    args: tuple[object, ...],
    *,
    exc_info: object = None,
    extra: object = None,
    stack_info: object = False,
    stacklevel: Any = 1,
) -> None:
    if getattr(type(logger), "_log", None) is not _logging().Logger._log:
        protocol.of(logger).refuse("A `_log` of its own")
    if protocol.specialize(stack_info):
        raise UnsupportedError("`stack_info` cannot be compiled.", "Leave it out.")
    if exc_info is True and (handling := catching.handlers().handling):
        exc_info = _being_handled(handling[-1])
    here, stacklevel = Here(), protocol.specialize(stacklevel, "The stack level of a record")
    here.require(stacklevel)
    handover.tell(_log, logger, level, msg, args, exc_info, extra, stacklevel, here)


def _being_handled(caught: catching.Caught) -> object:
    if any(isinstance(thrown.error, type) for _, thrown in caught):
        raise UnsupportedError(
            "An exception cannot be logged from a function that its handler calls.",
            "Name the exception in the handler, with `except ... as error`.",
        )
    return one_of([(flag, errors.adopt(thrown.error)) for flag, thrown in caught])


def _log(
    logger: Any,
    level: int,
    msg: object,
    args: tuple[object, ...],
    exc_info: Any,
    extra: Any,
    stacklevel: int,
    stack: Stack,
) -> None:
    if isinstance(exc_info, BaseException):
        exc_info = type(exc_info), exc_info, exc_info.__traceback__
    elif exc_info and not isinstance(exc_info, tuple):
        exc_info = sys.exc_info()
    callers = (x for x in stack.places() if x.file != _logging().__file__)
    *_, (file, line, function, _) = itertools.islice(callers, max(stacklevel, 1))
    parts = logger.name, level, file, line, msg, args, exc_info, function, extra
    logger.handle(logger.makeRecord(*parts))
