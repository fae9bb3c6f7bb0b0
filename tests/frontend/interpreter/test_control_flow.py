"""Loops, jumps, short circuits and the binding of names."""

import numpy as np

from tests.frontend.cases import FLOATS, INTS, VECTORS, agrees, fails_alike


@agrees(INTS)
def test_for_else(n):
    for d in range(2, n):
        if n % d == 0:
            break
    else:
        d = -1
    return d


@agrees(INTS)
def test_jumps_in_an_else_belong_to_the_outer_loop(n):
    total = 0
    for i in range(n):
        j = i
        while j > 1:
            j -= 2
            if j == 5:
                break
        else:
            if i == 6 and n < 9:
                break
            if j:
                continue
            total += 100
        total += i
    else:
        total = -total
    return total


@agrees(INTS)
def test_return_from_nested_endless_loops(n):
    i = 0
    while True:
        j = 0
        while 1:
            if i * j > n:
                return i, j
            if j >= i:
                break
            j += 1
        i += 1


@agrees(INTS)
def test_loop_variable_outlives_the_loop_and_may_be_assigned(n):
    i, total = -5, 0
    for i in range(n):
        n -= 1
        i *= 2
        total += i
    return i, n, total


@agrees(INTS, INTS[::-1])
def test_range_with_a_computed_step(a, b):
    steps = range(a, b, (a - 5) or 1)
    return sum(k * k for k in steps), len(steps), sum(i * k for i, k in enumerate(reversed(steps)))


@agrees(INTS)
def test_range_that_ends_near_the_largest_integer(n):
    count = 0
    for _ in range(2**63 - 20 + int(n), 2**63 - 1, 7):
        count += 1
    return count


@fails_alike(INTS)
def test_range_with_zero_step(n):
    return sum(range(0, 9, n))


@fails_alike(FLOATS)
def test_range_of_a_float(x):
    return sum(range(x))


@agrees(INTS, VECTORS)
def test_short_circuits_guard_failures(n, v):
    return 0 <= n < 6 and v[n] > 0, n == 0 or 12 // int(n) > 2, v[n] if abs(n) < 6 else -v[0]


@agrees(INTS, INTS[::-1])
def test_and_and_or_return_an_operand(a, b):
    return a and b, a or b, (a and b) or -a, not a


@agrees(INTS)
def test_chained_comparison_evaluates_each_operand_at_most_once(n):
    calls = 0

    def counted(value):
        nonlocal calls
        calls = calls * 10 + 1
        return value

    return 0 < counted(n) <= counted(7) != counted(n + 2), calls


@agrees([0.0, -0.0, np.nan, np.inf, 5e-324])
def test_truth_of_floats(x):
    return 1 if x else 2, not x, bool(x * 1j), not x < 1


@agrees(INTS)
def test_walrus(n):
    steps, last = 0, -1
    while (n := n // 2) > 0 and (last := n % 3) != 2:
        steps += 1
    return n, steps, last


@agrees(INTS)
def test_operands_are_evaluated_left_to_right(n):
    a = n + (n := n * 2) + n
    n += (n := 1) if a > 5 else 2
    return a, n


@agrees(INTS, VECTORS)
def test_targets_are_assigned_left_to_right(n, v):
    i = n % 5
    i, v[i] = i + 1, 99
    v[i], i = -99, 0
    first, *middle, (a, b) = *v, (i, n)
    return v, first, middle, a, b


@agrees(INTS)
def test_name_bound_on_the_paths_that_read_it(n):
    if n > 2:
        y = n * 2
    for k in range(n):
        if k > 0:
            n += previous  # noqa: F821
        previous = k  # noqa: F841
    return y if n > 2 else n


@fails_alike(INTS)
def test_name_unbound_after_a_branch(n):
    if n > 0:
        y = n
    return y


@fails_alike(INTS)
def test_name_unbound_after_an_empty_loop(n):
    for k in range(n):
        pass
    return k


@fails_alike(INTS)
def test_name_deleted_in_a_loop(n):
    y = 1
    for k in range(n):
        n += y
        if k == 4:
            del y
    return n


@agrees(VECTORS)
def test_none_or_value(v):
    best = None
    for k, x in enumerate(v):
        if x > 1 and (best is None or x < best[1]):
            best = k, x
    return best[0] if best else -1


@agrees(VECTORS)
def test_helper_that_may_fall_off_its_end(v):
    def find(limit):
        for x in v:
            if x > limit:
                return x

    return find(3) or v[0], find(2) is None, find(1) == None  # noqa: E711


@fails_alike(INTS)
def test_arithmetic_on_none(n):
    y = n if n < 9 else None
    return y + 1


@agrees(FLOATS)
def test_string_as_state(x):
    mode, flips = "up", 0
    while flips < 3:
        x += {"up": 1.5, "down": -2}[mode]
        if mode == "up" and x > 4:
            mode, flips = "down", flips + 1
        elif mode != "up" and x < 0:
            mode = "up"
    return x, len(mode)


@agrees(INTS)
def test_match(n):
    match int(n):
        case 0 | 1:
            return 10
        case k if k < 0:
            return -k
        case _:
            return 3


@agrees(np.maximum(INTS, 1), FLOATS)
def test_integer_accumulator_becomes_a_float(n, x):
    a = b = c = 0
    for _ in range(n + 2):
        a, b, c = b, c, c + x
    return a, b, c


@agrees(INTS)
def test_type_tests(n):
    return isinstance(n, int), isinstance(int(n), int), isinstance(n / 2, float), np.isscalar(n)


@agrees(INTS)
def test_identity_of_booleans(n):
    return (n > 2) is True, (int(n) > 2) is True, bool(n) is not False


@fails_alike(VECTORS)
def test_truth_of_an_array(v):
    return 1 if v > 0 else 0
