"""An inner loop starts from the forms that it found on the outer loop's last pass."""

import numpy as np
import pytest

from loopwise.frontend.trace import loops
from tests.frontend.cases import INTS, VECTORS, agrees
from tests.ir.building import translate
from tests.oracle import assert_same

TRIPS = INTS % 4


def nest(depth, folder):
    """So many `while` loops, around a sum that starts as an int and becomes a float."""
    lines = ["def nested(n):", " total = 0"]
    for level in range(1, depth + 1):
        indent, k = " " * level, f"k{level}"
        lines += [f"{indent}{k} = 0", f"{indent}while {k} < n:", f"{indent} {k} += 1"]
    lines += [f"{indent} total += 0.5", " return float(total)"]
    path, names = folder / f"nest_{depth}.py", {}
    path.write_text("\n".join(lines))
    exec(compile(path.read_text(), path, "exec"), names)
    return names["nested"]


@pytest.fixture
def searches(monkeypatch):
    calls, loop = [], loops.loop

    def counting(*args, **kwargs):
        calls.append(None)
        return loop(*args, **kwargs)

    monkeypatch.setattr(loops, "loop", counting)
    return calls


def test_nine_nested_loops(tmp_path):
    assert_same(nest(9, tmp_path), [0, 1, 2])


@pytest.mark.parametrize("depth", [3, 9])
def test_work_is_quadratic_in_the_depth(searches, tmp_path, depth):
    translate(nest(depth, tmp_path), np.int64(2))
    assert depth <= len(searches) <= 2 * depth**2


@agrees(TRIPS)
def test_an_entry_that_widens_later(n):
    start, last = 0, 0.0
    for _ in range(n):
        count = start
        for _ in range(n):
            count += 1
        start, last = start + 0.5, float(count)
    return last


@agrees(VECTORS.astype(np.float32), TRIPS + 1)
def test_a_python_float_that_meets_a_float32_later(v, n):
    total = 0.0
    for k in range(n):
        for _ in range(n):
            total = total / 2 + 1
        total += v[k]
    return float(total)


@agrees(VECTORS, TRIPS + 1)
def test_a_variable_that_starts_as_none(v, n):
    best = None
    for k in range(n):
        for x in v[k:]:
            if best is None or x > best:
                best = x
    return best


@agrees(VECTORS, TRIPS)
def test_a_length_that_was_constant_on_the_first_pass(v, n):
    length, total = 1, 0.0
    for _ in range(n):
        part = v[:length].copy()
        for _ in range(n):
            part = part / 2 + 1
        length, total = length + 1, total + part.sum()
    return total


@agrees(VECTORS, TRIPS)
def test_arrays_that_change_places(v, n):
    a, b = v.copy(), v + 1
    for k in range(n):
        for _ in range(n):
            a, b = b, a
            a[0] += 1
        b[1] += k
    return a, b


@agrees(TRIPS)
def test_unrolled_trips_do_not_inherit_forms(n):
    results, start = [], 0.5
    for _ in range(3):
        x = start
        for _ in range(n):
            x = x + x
        results.append(x)
        start = np.int8(100)
    return results


@agrees(TRIPS)
def test_a_call_that_only_a_later_pass_makes(n):
    def tripled(x, times):
        for _ in range(times):
            x = x * 3
        return x

    total, is_first = 0.0, True
    for _ in range(n):
        total += (0 if is_first else tripled(np.int64(2**53 + 1), n) % 2) + tripled(0.5, n)
        is_first = False
    return total


@agrees(TRIPS)
def test_an_item_that_only_a_later_pass_yields(n):
    def items():
        k = 0
        while k < n:
            if k:
                yield np.int8(100)
            yield 1.5
            k += 1

    total = 0.0
    for x in items():
        for _ in range(n):
            x = x + x
        total += float(x)
    return total
