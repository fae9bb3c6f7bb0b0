import math
import warnings

import numpy as np
import pytest

import loopwise as lw
from loopwise import ops
from loopwise.driver import pipeline
from tests import oracle
from tests.frontend.cases import FLOATS
from tests.oracle import assert_refused, assert_same, assert_same_error


class RangeWarning(UserWarning):
    pass


def fitted(x, level=1):
    if x > 6:
        warnings.warn(f"{x:.1f} is too large", RangeWarning, stacklevel=level)
    elif x < -3:
        warnings.warn(DeprecationWarning("negative"), stacklevel=level)
    return x * x


def heavy(x):
    """Large enough to be traced once for all its calls."""
    for _ in range(int(abs(x))):
        x = math.sin(x) + math.cos(x) + x
    while x > 9:
        x = x / 2
    return fitted(x, 3)


def issued(run, action="always"):
    with warnings.catch_warnings(record=True, action=action) as caught:
        run()
    return [(str(x.message), x.category, x.filename, x.lineno) for x in caught]


def assert_same_warnings(function, action="always"):
    expected = issued(lambda: [function(x) for x in FLOATS], action)
    assert expected
    for options in oracle.OPTIONS:
        assert issued(lambda: lw.vmap(function, **options)(FLOATS), action) == expected


def sends(function):
    return "notify" in lw.explain(lw.vmap(function), FLOATS).ir


@pytest.mark.parametrize("action", ["always", "default"])
def test_warnings_are_those_of_the_plain_loop(action):
    assert_same_warnings(lambda x: fitted(x) + fitted(-x, 2), action)


def test_a_shared_function_blames_each_of_its_callers():
    def twice(x):
        first = heavy(x)
        with warnings.catch_warnings(action="ignore", category=RangeWarning):
            first += heavy(x)
        return first + heavy(-x)

    assert_same_warnings(twice)


def halvings(x, level):
    return 0 if x < 1 else fitted(x, level) + halvings(x / 2, level)


def test_inside_a_recursion():
    assert_same_warnings(lambda x: halvings(2 * x, 2))
    assert_refused(lambda x: halvings(x, 3), FLOATS, match="`stacklevel` reaches")


def test_beyond_the_function_is_the_line_that_called_it():
    def run():
        return lw.vmap(fitted, (0, None))(np.array([7.0]), 2)

    ((*_, file, line),) = issued(run)
    assert (file, line) == (__file__, run.__code__.co_firstlineno + 1)


def test_the_filters_of_each_call_apply():
    mapped = lw.vmap(fitted)
    assert issued(lambda: mapped(FLOATS), "ignore") == []
    assert len(issued(lambda: mapped(FLOATS))) == 4
    with warnings.catch_warnings(action="error"):
        assert_same_error(fitted, FLOATS)
        assert (lw.vmap(fitted, errors="mask")(FLOATS)[1] == (abs(FLOATS - 1.5) <= 4.5)).all()


def test_an_ignored_warning_leaves_no_code():
    with warnings.catch_warnings(action="always"):
        warnings.filterwarnings("ignore", "neg")
        assert sends(fitted)
        warnings.filterwarnings("ignore", category=UserWarning, module=__name__)
        assert not sends(fitted)


def test_a_filter_on_text_that_is_made_at_run_time():
    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", "9.0 is")
        assert_same_error(fitted, FLOATS)


def test_a_warning_that_is_an_error_can_be_caught():
    def careful(x):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", RangeWarning)
            try:
                return fitted(x)
            except RangeWarning:
                return -1.0

    assert_same(careful, FLOATS)
    assert not sends(careful)


@pytest.mark.parametrize("errors", ["raise", "mask"])
def test_the_code_that_runs_in_order_is_compiled_only_when_it_is_needed(monkeypatch, errors):
    def function(x):
        return math.sqrt(fitted(x))

    built, build = [], pipeline._build
    monkeypatch.setattr(pipeline, "_build", lambda *args: built.append(args[1]) or build(*args))
    mapped = lw.vmap(function, errors=errors)
    assert issued(lambda: mapped(np.ones(99))) == []
    assert [ops.notify in x.primitives for x in built] == [False]
    assert len(issued(lambda: mapped(FLOATS))) == 4 and len(built) == 2


def test_only_the_examples_below_a_failure_warn():
    def run():
        with pytest.raises(ValueError, match=r"domain|expected a") as raised:
            lw.vmap(lambda x: fitted(x) + math.sqrt(x))(np.array([1.0, 7, -1, 8]))
        assert raised.value.example == 2

    assert [text for text, *_ in issued(run)] == ["7.0 is too large"]


def test_a_gradient_warns_once():
    gradient = lw.grad(lambda xs: lw.vmap(fitted)(xs).sum())
    assert issued(lambda: gradient(FLOATS)) == issued(lambda: [*map(fitted, FLOATS)])


def test_a_category_that_is_no_warning():
    assert_same_error(lambda x: warnings.warn("no", int, stacklevel=1), FLOATS)


def test_filters_that_cannot_be_compiled():
    def lasting(x):
        warnings.simplefilter("ignore")

    def conditional(x):
        with warnings.catch_warnings():
            if x > 0:
                warnings.simplefilter("ignore")

    def strict(x):
        with warnings.catch_warnings(action="error"):
            return np.log(x)

    assert_refused(lasting, FLOATS, match="directly under")
    assert_refused(conditional, FLOATS, match="directly under")
    assert_refused(strict, FLOATS, match="floating-point")
