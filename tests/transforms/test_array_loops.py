"""Loops over arrays as lowering rearranges them: in lanes, merged, with swapped or padded buffers.

Random programs of such loops run in every way that emits different code, against plain Python.
Their arithmetic is exact in any order, so the results must be equal.
"""

import random
import textwrap

import numpy as np
import pytest

import loopwise as lw
from tests.generated.generator import Program
from tests.oracle import plain_loop

NAMES = "a", "b", "c"


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def element(self):
        return f"{self.pick(NAMES)}[{self.pick(['i', 'i', 'i - 1', 'i + 1', 'i - 9', 'k', '-i'])}]"

    def part(self):
        return self.pick(NAMES) + self.pick(["[1:-1]", "[2:]", "[:-2]", "[-2:0:-1]"])

    def expression(self, leaf):
        form = self.pick(
            ["{} + {}", "{} - 2 * {}", "np.maximum({}, {})", "np.where({} > 3, {}, 1)"]
        )
        return f"({form.format(leaf(), leaf())}) % 16"

    def cell(self):
        target, value = self.pick(NAMES), self.expression(self.element)
        return self.pick(
            [
                f"{target}[i] = {value}",
                f"{target}[i + 1] = {value}",
                f"total += {value}",
                f"if {self.element()} > 7:\n    {target}[i] = {value}",
            ]
        )

    def statement(self, depth):
        x, y, z = self.random.sample(NAMES, 3)
        test = self.pick([f"{x}[k] > 7", "k % 2", "total % 3 == 0"])
        end = self.pick(["len(a) - 1"] * 5 + ["k", "len(a) - 8 + k % 9"])
        cells = "\n".join(self.cell() for _ in range(self.pick([1, 1, 2])))
        choices = [
            f"for i in range({self.pick(['1', '9', 'k'])}, {end}):\n{indent(cells)}",
            f"{x}[1:-1] = {self.expression(self.part)}",
            f"{x} = {self.expression(lambda: self.pick(NAMES))}",
            f"t = {self.expression(self.part)}\ntotal += t.sum() + t.max()\n{x}[2:] = t",
            f"{x}, {y} = {y}, {x}",
            f"{x}, {y}, {z} = {y}, {z}, {x}",
            f"if {test}:\n    {x}, {y} = {y}, {x}",
            f"t = {x} if {test} else {y}\nt[k] = (t[k] + total) % 16",
            f"{x}[k] = {y}[k + 1]",
            f"{x} = np.zeros(len(a))\n{x}[k : k + 3] = 5",
        ]
        if depth < 2:
            count = self.pick(["3", "k % 4", "40" if depth == 0 else "2"])
            choices += [f"for _ in range({count}):\n{indent(self.block(depth + 1))}"] * 4
        return self.pick(choices)

    def block(self, depth):
        return "\n".join(self.statement(depth) for _ in range(self.pick([1, 2, 3])))

    def source(self):
        length = self.pick(["", "", "[: len(v) - k]"])
        start = f"a, b, c, total = v{length}.copy(), 15 - v{length}, np.zeros(len(v{length})), 0.0"
        end = "return total, a[:20].copy(), b[-20:].copy(), (c * np.arange(len(c))).sum()"
        body = indent("\n".join([start, self.block(0), self.block(0), end]))
        return f"import numpy as np\n\ndef program(v, k):\n{body}\n"


def indent(text):
    return textwrap.indent(text, "    ")


def outcome(run):
    try:
        return [np.asarray(x).tolist() for x in run()]
    except IndexError as error:
        return str(error), getattr(error, "example", None) or 0


def compare(seed):
    source, rng = Writer(seed).source(), np.random.default_rng(seed)
    example, length = Program(seed, source, (), False).load(), rng.choice([41, 100, 4200])
    args = rng.integers(0, 16, (11, length)).astype(float), rng.integers(0, 12, 11)
    for count, options in (
        (11, {"strategy": "lanes"}),
        (1, {"strategy": "lanes"}),
        (3, {"strategy": "threads"}),
    ):
        given = [x[:count] for x in args]
        expected = outcome(lambda: plain_loop(example, *given))
        assert outcome(lambda: lw.vmap(example, **options)(*given)) == expected, source
    expected = outcome(lambda: example(args[0][0], args[1][0]))
    assert outcome(lambda: lw.jit(example)(args[0][0], args[1][0])) == expected, source


@pytest.mark.parametrize("seed", range(8))
def test_random_programs(seed):
    compare(seed)


def test_a_product_with_no_rows():
    weights = np.ones((64, 64))

    def positive_rows(x):
        rows = x.reshape(4, 64)
        return rows[rows[:, 0] > 0] @ weights

    assert lw.jit(positive_rows)(-np.ones(256)).shape == (0, 64)


def test_an_accumulator_that_the_assumptions_fold():
    def lagged(x, w):
        wraps, y = False, np.zeros(len(x))
        for i in range(len(x)):
            wraps |= i - len(w) < 0
            y[i] = x[i] - x[i - len(w)]
        return y, wraps

    for lag in 3, 0:
        args = np.arange(100.0) ** 2, np.ones(lag)
        assert outcome(lambda: lw.jit(lagged)(*args)) == outcome(lambda: lagged(*args))


def test_examples_read_a_tangent_that_grew_outside():
    def first_row(x, count):
        rows = [x * k + x * x for k in range(count)]
        return lw.vmap(lambda s: (rows[0] * s).sum())(np.arange(3.0)).sum()

    slope = lw.jit(lambda x, count: lw.jvp(lambda x: first_row(x, count), (x,), (x,))[1])
    assert slope(np.ones(20), 3) == 120


def test_slices_that_shrink_from_a_length_that_varies():
    def tree(p, count):
        v = np.arange(count + 1) * p
        for _ in range(count):
            v = np.where(np.abs(v[1:]) > 0.3, p * v[1:], v[1:] ** 2) + (1 - p) * v[:-1]
        return v[0]

    args = np.linspace(0.1, 0.9, 5), np.arange(5) * 7
    np.testing.assert_array_equal(lw.vmap(tree)(*args), *plain_loop(tree, *args))


def test_lengths_that_start_equal_and_then_part():
    def shrink(v, count):
        a, b, c = v, 2 * v, v + 1
        for k in range(count):
            a, c = a[1:] + c[:-1], c[1:]
            b = b[: len(b) - k % 2]
        return len(a), len(b), (a * c).sum() + b.sum()

    args = np.arange(200.0).reshape(5, 40), np.arange(5) * 3
    assert outcome(lambda: lw.vmap(shrink)(*args)) == outcome(lambda: plain_loop(shrink, *args))
