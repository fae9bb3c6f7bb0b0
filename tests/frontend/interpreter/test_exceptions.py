import contextlib
import math

import numpy as np
import pytest

import loopwise as lw
from tests.oracle import assert_refused, assert_same, assert_same_error

XS = np.array([-2.5, -1.0, 0.0, 0.5, 1.0, 3.0, 800.0])
TABLE = [1.5, 2.5, 3.5]


class StuckError(RuntimeError):
    def __init__(self, last, trips=0):
        super().__init__(f"stuck at {last}")
        self.last, self.trips = last, trips


class PlainError(ValueError):
    pass


def all_four_parts(x):
    try:
        y = math.log(x)
    except ValueError:
        y = -50.0
    else:
        y *= 2
    finally:
        x += 1
    return x * y


def by_class(x):
    try:
        return math.exp(x) / float(x) + TABLE[int(x) * 2]
    except (OverflowError, ZeroDivisionError):
        return math.inf
    except LookupError:
        return -1.0


def sees_writes_before_the_throw(x):
    step, a = 0, np.zeros(3)
    try:
        step, a[0] = 1, x
        b = np.ones(2)
        math.sqrt(x)
        step, a[1], b[0] = 2, x, 5.0
        1 / float(x)
        step, a[2], b[1] = 3, x, 7.0
    except (ValueError, ZeroDivisionError):
        return step, a, b
    return -step, a, b


def out_of_nested_loops(x):
    total = 0.0
    try:
        for i in range(200):
            k = 0
            while k < i:
                total += math.sqrt(x + 40 - i - k / 7)
                k += 1
    except ValueError:
        return total, i, k
    return total, -1, -1


def iterate(x, gain):
    for trip in range(40):
        new = gain * math.cos(x)
        if abs(new - x) < 1e-9:
            return new
        x = new
    raise StuckError(x, trips=trip)


def retries(x):
    gain, spent = 1 + abs(x) % 2, 0
    while True:
        try:
            return iterate(x, gain), spent
        except StuckError as error:
            x, gain, spent = error.last, 0.8 * gain, spent + error.trips


def jumps_through_finally(x):
    count = total = 0
    for k in range(300):
        try:
            if k > x + 3:
                break
            if k % 2:
                continue
            if k == 100:
                return -count, total
            total += k
        finally:
            count += 1
    return count, total


def finally_swallows(x):
    try:
        return math.sqrt(x)
    finally:
        if x < -2:
            return 7.0


def swallowed_or_caught(x):
    try:
        return finally_swallows(x)
    except ValueError:
        return 9.0


def passes_an_inner_try(x):
    seen = 0
    try:
        try:
            y = math.sqrt(x) / float(x)
        except ZeroDivisionError:
            seen += 1
            raise
        finally:
            seen += 10
    except ArithmeticError:
        y = 1.0
    except ValueError:
        y = 2.0
    return y, seen


def reads_arguments(x):
    try:
        if x > 0.7:
            raise PlainError(x, 2 * x)
        if x < 0:
            raise KeyError(x, -x)
    except (ValueError, KeyError) as error:
        return error.args[1] + isinstance(error, PlainError)
    return x


def reads_the_cause(x):
    try:
        try:
            return math.sqrt(x)
        except ValueError as error:
            raise StuckError(x) from error
    except StuckError as error:
        return float(isinstance(error.__cause__, ValueError)) + error.last


def pythons_arithmetic(x):
    x, total = float(x), 0.0
    for power in (-1.0, 200.0):
        try:
            total += abs(x) ** power
        except ZeroDivisionError:
            total += 1
        except OverflowError:
            total += 2
    for y in (x * 1e306, x * math.inf):
        try:
            total += int(y * 0 + (y if math.isinf(y) else 3))
        except ValueError:
            total += 4
    return total


def numpys_errors(x):
    try:
        return np.linalg.inv(np.array([[1.0, x], [1.0, 1.0]]))[0, int(x) % 3]
    except np.linalg.LinAlgError:
        return 1.0
    except IndexError:
        return 2.0


def until_exhausted(x):
    items, total = iter(np.arange(5) * x), 0.0
    while True:
        try:
            total += next(items)
        except StopIteration:
            return total


def asserts(x):
    try:
        assert x > 0, f"{x} is too small"
    except AssertionError:
        return 0.0
    return x


def careful_roots(x):
    for k in range(3):
        try:
            yield math.sqrt(x + k)
        except ValueError:
            yield -1.0


def consumer_is_not_guarded(x):
    total = 0.0
    try:
        for root in careful_roots(x):
            total += math.log(root)
    except ValueError:
        total += 100
    return total


def suppresses(x):
    angle = 7.0
    with contextlib.suppress(ValueError):
        angle = math.acos(x)
    return angle


class Tally:
    def __init__(self):
        self.entries = self.errors = 0

    def __enter__(self):
        self.entries += 1
        return self.entries

    def __exit__(self, kind, error, traceback):
        self.errors += kind is not None
        return kind is ZeroDivisionError


def own_manager(x):
    tally, y = Tally(), 0.0
    try:
        with tally as first, tally as second:
            y = first + second
            y += math.sqrt(x) / float(x)
            if x > 2:
                return y, -1, tally.errors
    except ValueError:
        y = -y
    return y, tally.entries, tally.errors


@contextlib.contextmanager
def scaled(state, factor):
    state[0] *= factor
    try:
        yield factor + 1
    except ValueError:
        state[1] += 1
    finally:
        state[0] /= factor


def generator_manager(x):
    state, y = [1.0, 0], 0.0
    with scaled(state, 4.0) as extra:
        y = state[0] * extra
        y += math.sqrt(x)
    return y, state


def long_helper(x):
    for _ in range(3):
        while x > 2:
            x = math.log(x) + math.sin(x) ** 2 / 4 + math.cos(x) / 9
    return math.sqrt(x) + math.exp(-x) * math.tanh(x) + math.atan(x)


def shared_function_inside_and_out(x):
    y = long_helper(abs(x)) + long_helper(abs(x) + 1) + long_helper(x * x)
    try:
        return y + long_helper(x)
    except ValueError:
        return y


def remembers_an_error(x):
    failure = None
    for k in range(200):
        try:
            if k == int(x):
                raise StuckError(x + k)
        except StuckError as error:
            failure = error
    return -1.0 if failure is None else failure.last


@pytest.mark.parametrize(
    "fn",
    [
        *(all_four_parts, by_class, sees_writes_before_the_throw, out_of_nested_loops, retries),
        *(jumps_through_finally, swallowed_or_caught, passes_an_inner_try, reads_arguments),
        *(reads_the_cause, pythons_arithmetic, numpys_errors, until_exhausted, asserts),
        *(consumer_is_not_guarded, suppresses, own_manager, generator_manager),
        *(shared_function_inside_and_out, remembers_an_error),
    ],
)
def test_gives_the_plain_result(fn):
    assert_same(fn, XS, rtol=1e-12)


def wrong_handler(x):
    try:
        return math.sqrt(x)
    except KeyError:
        return 0.0


def raises_again(x):
    try:
        return math.sqrt(x)
    except ValueError:
        if x < -2:
            return 0.0
        raise


def raises_in_finally(x):
    try:
        return math.sqrt(x)
    finally:
        math.log(x + 2)
        raise KeyError(x)


def translates(x):
    try:
        return math.sqrt(x)
    except ValueError as error:
        raise StuckError(x) from error


def quotes(x):
    try:
        return TABLE[int(x)]
    except IndexError as error:
        raise PlainError(f"{x}: {error}") from None


def name_is_unbound_afterwards(x):
    try:
        raise KeyError(x)
    except KeyError as error:  # noqa: F841
        pass
    return error  # noqa: F821


@pytest.mark.parametrize(
    "fn",
    [
        wrong_handler,
        raises_again,
        raises_in_finally,
        translates,
        quotes,
        name_is_unbound_afterwards,
    ],
)
def test_raises_the_plain_error(fn):
    assert_same_error(fn, XS)


def test_an_error_keeps_its_cause_and_attributes():
    with pytest.raises(StuckError) as raised:
        lw.vmap(translates)(XS)
    assert raised.value.last == XS[0]
    assert isinstance(raised.value.__cause__, ValueError)


def test_an_error_that_is_raised_again_blames_its_first_line():
    with pytest.raises(ValueError, match=r"domain|nonnegative") as raised:
        lw.vmap(raises_again)(XS)
    assert "math.sqrt(x)" in raised.value.__notes__[-1]


def test_finally_prints_before_the_error_leaves(capsys):
    def noisy(x):
        try:
            return math.sqrt(x)
        finally:
            print("done", x)

    with pytest.raises(ValueError, match=r"domain|nonnegative"):
        lw.vmap(noisy)(np.array([1.0, -1.0, 4.0]))
    assert capsys.readouterr().out == "done 1.0\ndone -1.0\n"


def test_a_handler_that_nothing_reaches_costs_nothing():
    def bare(x):
        return math.sqrt(x)

    assert len(lw.explain(lw.vmap(wrong_handler), XS).ir.splitlines()) == len(
        lw.explain(lw.vmap(bare), XS).ir.splitlines()
    )


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_derivatives_follow_the_path_taken(mode):
    xs = np.array([-2.5, 0.3, 3.1])
    for fn in all_four_parts, lambda x: out_of_nested_loops(x)[0]:
        expected = [(fn(x + 1e-6) - fn(x - 1e-6)) / 2e-6 for x in xs + 0.01]
        slopes = lw.vmap(lw.jacobian(fn, mode=mode))(xs + 0.01)
        np.testing.assert_allclose(slopes, expected, rtol=1e-5)


def test_a_handler_around_a_derivative_refuses_when_it_is_needed():
    def guarded(x):
        try:
            return lw.grad(math.sqrt)(x)
        except ValueError:
            return 0.0

    assert lw.vmap(guarded)(np.array([4.0]))[0] == 0.25
    assert_refused(guarded, XS, match="cannot see its ValueError")
