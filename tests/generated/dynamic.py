"""A grammar of untyped programs: a variable holds whatever number its path gave it.

Each of `FEATURES` is optional. Without "joins", all numbers have one type. Python ints stay far
below 64 bits, and only exactly reproducible arithmetic is used.
"""

from tests.generated.expressions import COMPARISONS, FLOATS, INTEGERS, PYTHON, Variable, is_float
from tests.generated.statements import Statements

FEATURES = ("joins", "classes", "enums", "generators", "edits")
CLASSES = ["int", "float", "bool", "(int, float)", "np.integer", "np.floating", "np.generic"]
EXTREMES = {
    "int": ["50", "200", "300", "(-60)", "70000", "(2**53 + 1)"],
    "float": ["1e-300", "1e300", "math.inf", "(-math.inf)", "(-0.0)", "16777217.0"],
}

PRELUDE = """\
import dataclasses
import enum
import math
import types
import numpy as np
TABLE = np.arange(5, dtype={0})"""
DEFINITIONS = {
    "classes": """\
@dataclasses.dataclass
class Pair:
    low: object
    high: object = dataclasses.field(compare={flag})
    @property
    def span(self):
        return self.high - self.low
    def __add__(self, other):
        return Pair(self.low + other.low, max(self.high, other.high))
    def __rsub__(self, other):
        return other - self.low
    def widen(self, x):
        self.low, self.high = min(self.low, x), max(self.high, x)
class Clamped(Pair):
    def widen(self, x):
        if x > {0}:
            super().widen(x)""",
    "enums": """\
class Phase(enum.{base}):
    COLD = 0
    WARM = 1
    HOT = 4""",
    "generators": """\
def running(x, count):
    for _ in range(count):
        yield x
        x = x + {0} if x < {1} else {2}
def above(items, limit):
    for item in items:
        if item == {0}:
            return
        if item > limit:
            yield item""",
    "edits": """\
class Defaults:
    gain = {0}
SCALE = {1}
OPTIONS = Defaults()
SPACE = types.SimpleNamespace()
LIMITS = {{"low": {2}}}
STEPS = [{0}, {1}]
def adjust(x, by={2}):
    return x + by""",
}
READS = [
    *("SCALE", "OPTIONS.gain", "getattr(SPACE, 'gain', SCALE)", "LIMITS['low']", "STEPS[-1]"),
    *("LIMITS.get('high', SCALE)", "max(STEPS)", "adjust(SCALE)"),
]
EDITS = [
    *("SCALE = {}", "Defaults.gain = {}", "OPTIONS.gain = {}", "SPACE.gain = {}", "TABLE[1] += 1"),
    *("LIMITS['low'] = {}", "LIMITS['high'] = {}", "STEPS.append({})", "STEPS[-1] = {}"),
    "adjust.__defaults__ = ({},)",
]


class DynamicStatements(Statements):
    """A variable's type is only "number", "Pair" or "Phase". Control flow is inherited."""

    def __init__(self, random, features):
        types = [random.choice(["np.int64", "np.float64"])]
        if "joins" in features:
            types = ["int", "float", *random.sample(INTEGERS, 2), random.choice(FLOATS)]
            types += ["bool"] * (random.random() < 0.3)
        super().__init__(random, types, risk=random.choice([0, 0, 0.03]))
        self.features = features

    def weight(self, feature, weight):
        return weight * (feature in self.features)

    def module(self):
        self.write(PRELUDE.format(self.array_types[0]))
        for feature in (x for x in self.features if x in DEFINITIONS):
            choices = {"flag": self.chance(0.5), "base": self.pick("Enum", "IntEnum")}
            self.write(DEFINITIONS[feature].format(*(self.constant() for _ in range(3)), **choices))
        if "edits" in self.features:
            with self.suite("def edit():"):
                self.write("global SCALE")
                for edit in self.random.sample(EDITS, self.pick(1, 2, 4)):
                    self.write(edit.format(self.constant()))
        types = [type for type in self.types if type not in PYTHON]
        parameters = [self.new_scalar(type) for type in (*types, self.pick(*types))]
        numbers = [p._replace(type="number") for p in parameters]
        header = f"def program(key, {', '.join(p.name for p in parameters)}):"
        with self.suite(header, *numbers):
            for type in ("number", "number", *["Pair"] * ("classes" in self.features)):
                self.define(self.new_scalar(type))
            if "enums" in self.features:
                self.define(self.new_scalar("Phase"))
            observed = "".join(f"{self.observation(v)}, " for v in self.variables[len(numbers) :])
            self.result = lambda: observed
            self.block(self.random.randint(1, 7))
            self.write(f"return {observed}")
        return [Variable("key", "np.int64"), *parameters]

    def observation(self, variable):
        forms = {
            "number": ["{0}", "{0}", f"{{0}}, isinstance({{0}}, {self.pick(*CLASSES)})"],
            "Pair": ["{0}.low, {0}.high"],
            "Phase": ["{0}.value", "{0} is Phase.HOT"],
        }
        return self.pick(*forms[variable.type]).format(variable.name)

    # Expressions.

    def constant(self):
        type = self.pick(*self.types)
        extreme = type in EXTREMES and self.chance(0.3)
        return self.pick(*EXTREMES[type]) if extreme else self.literal(type)

    def below(self, limit, depth=1):
        return f"(int(key % 97) // {self.pick(1, 2, 3)} % {min(limit, 4)})"

    def scalar(self, type, depth=2):
        return self.number(depth)

    def number(self, depth=2):
        if depth <= 0:
            return self.expand(
                (6, lambda: self.named("number")),
                (3, self.constant),
                (self.weight("edits", 4), lambda: self.pick(*READS)),
                (
                    2,
                    lambda: (p := self.named("Pair")) and f"{p}.{self.pick('low', 'high', 'span')}",
                ),
            )
        x = lambda: self.number(depth - 1)
        return self.expand(
            (3, lambda: self.number(0)),
            (3, lambda: f"{self.pick('min', 'max')}({x()}, {x()})"),
            (3, lambda: f"({x()} if {self.condition(depth - 1)} else {x()})"),
            (0.7, lambda: f"({x()} {self.pick('and', 'or')} {x()})"),
            (4, lambda: f"({x()} {self.pick(*'+-')} {x()})"),
            (1, lambda: f"({x()} % 50 * ({x()} % 50))"),
            (2, lambda: f"({x()} {self.pick(*self.divisions())} {x()})"),
            (1, lambda: self.pick("(-{})", "abs({})").format(x())),
            (
                0.7,
                lambda: f"TABLE[{self.pick('int({} % 5)', 'int({} % 5)', '{} % 5').format(x())}]",
            ),
            (self.weight("joins", 1), lambda: self.use(x())),
            (
                self.weight("classes", 1),
                lambda: f"({self.for_python(x())} - {self.pair(depth - 1)})",
            ),
            (self.weight("generators", 3), lambda: self.folded(depth - 1)),
        )

    def for_python(self, number):
        """NumPy hands a reflected operator a Python number, and a uint64 may not fit in one."""
        return f"{number} % 100" if "np.uint64" in self.types else number

    def divisions(self):
        return ["//", "%"] + ["/", "/"] * any(map(is_float, self.types))

    def use(self, number):
        """What shows the type of a number."""
        forms = [
            "float({})",
            "int({} % 100)",
            "({} * 0.1)",
            "np.sqrt(abs({}) * 1.0)",
            "(TABLE + {})[1]",
        ]
        return self.pick(*forms).format(number)

    def items(self, depth):
        items = f"running({self.number(depth)}, {self.below(4)})"
        return self.expand(
            (2, lambda: items),
            (1, lambda: f"above({items}, {self.number(0)})"),
            (1, lambda: f"(v - {self.number(0)} for v in {items} if v != {self.number(0)})"),
        )

    def folded(self, depth):
        forms = ["max({}, default={})", "min({}, default={})", "next({}, {})"]
        return self.pick(*forms).format(self.items(depth), self.number(0))

    def pair(self, depth):
        made = lambda: f"{self.pick('Pair', 'Clamped')}({self.number(depth)}, {self.number(depth)})"
        return self.expand(
            (2, made),
            (2, lambda: self.named("Pair")),
            (1, lambda: (p := self.named("Pair")) and f"({p} + {made()})"),
        )

    def phase(self, depth):
        member = lambda: f"Phase.{self.pick('COLD', 'WARM', 'HOT')}"
        return self.expand(
            (2, member),
            (1, lambda: self.named("Phase")),
            (2 * (depth > 0), lambda: f"({member()} if {self.condition(0)} else {self.phase(0)})"),
        )

    def value(self, type, shape, depth=2):
        if type == "number":
            return self.number(depth)
        return self.pair(depth - 1) if type == "Pair" else self.phase(depth)

    def condition(self, depth=1):
        x = lambda: self.number(depth - 1)
        same = lambda: self.pick("is", "is not", "==", "!=")
        return self.expand(
            (5, lambda: f"({x()} {self.pick(*COMPARISONS)} {x()})"),
            (3, lambda: f"({self.below(self.pick(2, 3))} == 1)"),
            (1, lambda: f"isinstance({x()}, {self.pick(*CLASSES)})"),
            (0.5, lambda: f"(type({x()}) is {self.pick(*self.types)})"),
            (0.5, lambda: f"({self.named('number')} is {self.pick('True', 'False', 'None')})"),
            (3, lambda: (p := self.named("Phase")) and f"({p} {same()} {self.phase(0)})"),
            (1, lambda: (p := self.named("Phase")) and self.pick(p, f"({p} == 1)")),
            (1, lambda: (p := self.named("Pair")) and f"({p} {same()} {self.pair(0)})"),
            (0.5, lambda: (p := self.named("Pair")) and f"isinstance({p}, Clamped)"),
        )

    # Statements.

    def new_variable(self):
        return self.new_scalar("number")

    def simple(self):
        self.expand(
            (4, self.assign),
            (4, self.accumulate),
            (1, self.define),
            (2 if self.loops else 0.4, self.guarded_jump),
            (3, lambda: (p := self.named("Pair")) and self.write(f"{p}.widen({self.number(1)})")),
            (25 * self.risk, self.failure),
        )

    def accumulate(self):
        total = self.find(lambda v: v.assignable and v.type == "number").name
        forms = ["{0} += {1}", "{0} -= {1}", "{0} = min({0}, {1})", "{0} = max({1}, {0})"]
        return self.write(self.pick(*forms).format(total, self.number(1)))

    def for_loop(self, size):
        if "generators" in self.features and self.chance(0.6):
            item = Variable(self.name("item"), "number", assignable=False)
            return self.loop(f"for {item.name} in {self.items(0)}:", size, [item])
        return self.loop(f"for _ in range({self.pick(self.below(4), 3)}):", size, [])
