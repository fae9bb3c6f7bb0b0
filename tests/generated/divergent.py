"""Random programs whose loops have heavy-tailed trip counts, so that gangs stop and regroup.

Each is `program(x, v, h)`: a float, a row, and the seed of a generator that steers control flow.
The arithmetic is exact and stays bounded, and the first result is smooth in `x` and `v`.
"""

import contextlib
import itertools
import random

import numpy as np

from tests.generated.generator import Program

HELPERS = """
TABLE = np.linspace(-1, 1, 11)

def mix(h):
    return (h * 1103515245 + 12345) % 2147483647

def tail(h, most):
    return most // (h % most + 1) - h % 2

def digits(h):
    count = 0
    while h > 0:
        h //= 3
        count += 1
    return count
"""
MAX_LOOPS = 3


class DivergentProgram(Program):
    def arguments(self, count):
        rng = np.random.default_rng(self.seed)
        x, v = rng.uniform(-1, 1, count), rng.uniform(-1, 1, (count, *self.parameters))
        return [x, v, rng.integers(1, 2**31 - 1, count)]


def generate(seed, *, fails=False):
    writer = _Writer(random.Random(seed), fails)
    return DivergentProgram(seed, writer.module(), [writer.sizes["v"]], smooth=False)


class _Writer:
    def __init__(self, rng, fails):
        self.rng, self.fails = rng, fails
        self.lines, self.indent, self.counters, self.numbers = [], 1, [], itertools.count()
        self.sizes = {"v": self.pick(2, 3, 7, 13, 24), "w": self.pick(2, 5, 17, 40)}

    def pick(self, *options):
        return self.rng.choice(options)

    def write(self, *lines):
        self.lines += ("    " * self.indent + line for line in lines)

    @contextlib.contextmanager
    def suite(self, header):
        self.write(header)
        self.indent += 1
        yield
        self.indent -= 1

    def module(self):
        self.write("a, b, m, flag = x, 0.5 * v[1], 0, h % 2 == 0")
        self.write("single, byte = np.float32(0.5), np.uint8(3)")
        self.write(f"w = {self.pick('x * np.ones', 'np.zeros')}({self.sizes['w']})")
        self.block(0, 2)
        self.loop() if self.rng.random() < 0.7 else self.branch(self.loop)
        self.block(0, 2)
        extras = self.rng.sample(["h", "m", "flag", "single", "byte", "w", "v"], 3)
        self.write(f"return a + b + w[0] * w[-1], {', '.join(extras)}")
        return "\n".join(["import numpy as np", HELPERS, "def program(x, v, h):", *self.lines, ""])

    def integer(self):
        return self.pick("h", "m", f"h // {self.pick(7, 64, 1001)}", *self.counters)

    def element(self, name):
        size = self.sizes[name]
        return f"{name}[{self.pick(self.rng.randrange(size), f'{self.integer()} % {size}')}]"

    def real(self):
        table = f"TABLE[{self.integer()} % 11]"
        return self.pick("a", "b", "a", "b", "x", table, self.element("v"), self.element("w"))

    def expression(self):
        p, q, r = self.real(), self.real(), self.real()
        return self.pick(
            f"0.6 * {p} + 0.3 * {q}", f"({p} + {q}) / (2 + {r} * {r})", f"0.5 - {p} / 2"
        )

    def condition(self):
        rare = f"{self.integer()} % {self.pick(2, 3, 11)} == 1"
        return self.pick(rare, rare, "flag", "h % 5 > 0", f"{self.real()} > 0.1371")

    def block(self, least, most):
        for _ in range(self.rng.randint(least, most)):
            room = self.indent < 6 and len(self.lines) < 45
            rules = {self.assignment: 8, self.branch: 2 * room, self.failure: 1.5 * self.fails}
            rules[self.loop] = 2.5 * (room and len(self.counters) < MAX_LOOPS)
            rules[self.jump] = 1.5 * bool(self.counters)
            self.rng.choices(list(rules), list(rules.values()))[0]()

    def assignment(self):
        target = self.pick("a", "b", "a", "b", self.element("w"), self.element("v"))
        smooth = f"{target} = {self.expression()}"
        self.write(
            self.pick(
                *[smooth] * 8,
                "h = mix(h)",
                "a, b = b, a",
                f"m += {self.pick(1, 2, 'h % 3', *self.counters)}",
                f"flag = {self.condition()}",
                f"single = single * np.float32(0.5) + np.float32({self.integer()} % 9)",
                f"byte = byte // np.uint8(2) + np.uint8({self.integer()} % 100)",
                f"w = 0.5 * w[::-1] + 0.25 * {self.real()}",
            )
        )

    def branch(self, first=None):
        with self.suite(f"if {self.condition()}:"):
            first() if first else self.block(1, 3)
        if self.rng.random() < 0.5:
            with self.suite("else:"):
                self.block(1, 2)

    def jump(self):
        with self.suite(f"if h % {self.pick(3, 13, 41)} == 2:"):
            self.write(self.pick("break", "break", "continue"))

    def failure(self):
        rare = self.pick(1009, 20011)
        self.write(
            self.pick(
                f"assert h % {rare} != 5, m",
                f"m += 7 // int(h % {rare})",
                f"a = 0.5 * (a + TABLE[11 // (h % {rare} + 1)])",
                f"b = 0.5 * (b + TABLE[{self.pick('m', *self.counters)} // 18])",
            )
        )

    def loop(self):
        k = f"k{next(self.numbers)}"
        limit, inner = f"most_{k}", bool(self.counters)
        self.write("h = mix(h)", f"{limit} = tail(h, {self.pick(5, 24) if inner else 200})")
        header = self.pick(
            f"for {k} in range({limit}):",
            f"for {k} in range({limit}, 0, -1):",
            f"for {k} in range({self.pick(3, 20)}):",
            f"while {k} < {limit}:",
            f"while {k} < {limit} and ({self.condition()} or h % 7 > 0):",
            f"while {k} + digits(h % 30) < {limit}:",
            "while True:",
        )
        counts = header.startswith("while")
        self.write(*[f"{k} = 0"] * counts)
        with self.suite(header):
            self.counters.append(k)
            self.write(*[f"{k} += 1"] * counts, *["h = mix(h)"] * (self.rng.random() < 0.7))
            if header == "while True:":
                self.write(f"if {k} > {limit}:", "    break")
            self.write(f"a = 0.75 * a + 0.125 * ({self.expression()})")
            self.block(0, 3)
            self.counters.pop()
        self.write(*[f"m += {k}"] * (counts and self.rng.random() < 0.5))
