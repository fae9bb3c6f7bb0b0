import logging
import math

import numpy as np
import pytest

import loopwise as lw
from tests import oracle
from tests.frontend.cases import FLOATS
from tests.oracle import assert_refused

log = logging.getLogger("loopwise_tests.model")
adapter = logging.LoggerAdapter(log, {"unit": "m"})


def note(x):
    log.info("for the caller", stacklevel=2)


def talkative(x):
    log.debug("at %s, %r", x, np.array([x, 1]))
    if x > 6:
        log.warning("%(x).1f is large", {"x": x}, extra={"unit": x})
        logging.getLogger("loopwise_tests").log(45, f"{x:.2f}")
        note(x)
    elif x < -2 and log.isEnabledFor(logging.INFO):
        adapter.info("negative")
        logging.error("at the root")
    return 2 * x


def records(caplog, run):
    caplog.clear()
    run()
    return [
        (
            (x.name, x.levelno, x.getMessage(), x.pathname, x.lineno, x.funcName),
            (getattr(x, "unit", None), x.exc_info and repr(x.exc_info[:2])),
        )
        for x in caplog.records
    ]


def assert_same_records(caplog, function):
    expected = records(caplog, lambda: [function(x) for x in FLOATS])
    assert expected
    for options in oracle.OPTIONS:
        assert records(caplog, lambda: lw.vmap(function, **options)(FLOATS)) == expected


def test_records_are_those_of_the_plain_loop_at_each_level(caplog):
    for level in logging.WARNING, logging.DEBUG, logging.ERROR:
        caplog.set_level(level, "loopwise_tests")
        assert_same_records(caplog, talkative)


def test_a_disabled_logger_leaves_no_code(caplog):
    caplog.set_level(logging.CRITICAL, "loopwise_tests")
    assert "notify" not in lw.explain(lw.vmap(talkative), FLOATS).ir


def test_another_logger_under_the_same_name(caplog):
    for name in "first", "second":
        logger = logging.getLogger(f"loopwise_tests.{name}")
        assert_same_records(caplog, lambda x: logger.error("%s", x))


def test_the_exception_that_is_being_handled(caplog):
    def guarded(x):
        try:
            return math.sqrt(x) / float(x)
        except ValueError:
            log.exception("negative")
        except ZeroDivisionError:
            log.warning("zero", exc_info=True)
        return 0.0

    assert_same_records(caplog, guarded)


def test_the_first_call_of_a_module_function_configures_the_root(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    mapped = lw.vmap(lambda x: logging.debug("quiet") if x > 99 else None)
    mapped(FLOATS)
    assert not logging.root.handlers
    mapped(100 * FLOATS)
    assert len(logging.root.handlers) == 1


@pytest.mark.parametrize(
    ("function", "match"),
    [
        (lambda x: log.log(int(x), "varies"), "level of a record"),
        (lambda x: log.error("where", stack_info=True), "stack_info"),
        (lambda x: log.setLevel(10), "cannot be changed"),
    ],
)
def test_refusals(function, match):
    assert_refused(function, FLOATS, match=match)
