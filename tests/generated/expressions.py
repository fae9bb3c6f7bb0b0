"""A grammar of typed expressions whose values are exactly reproducible.

Each rule is given the type that it must produce, so a variable keeps its type where paths join.
Python ints stay far below 64 bits, floats are summed only after rounding to quarters, and the sign
of a zero is dropped wherever NumPy's own choice depends on the processor.
"""

import math
from typing import NamedTuple

import numpy as np

PYTHON = ["bool", "int", "float"]
INTEGERS = ["np.int8", "np.uint8", "np.int16", "np.int32", "np.uint32", "np.int64", "np.uint64"]
FLOATS = ["np.float32", "np.float64"]
TRUTHS = ["bool", "np.bool"]
COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]


class Variable(NamedTuple):
    name: str
    type: str
    shape: tuple = ()
    assignable: bool = True


class Function(NamedTuple):
    name: str
    parameters: list
    result: Variable


def is_float(type):
    return "float" in type


def promoted(*types):
    weak = {"bool": True, "int": 1, "float": 1.0}
    if all(type in weak for type in types):
        return "float" if "float" in types else "int"
    return f"np.{np.result_type(*(weak.get(type, type[3:]) for type in types))}"


class Expressions:
    def __init__(self, random, types, risk):
        self.random = random
        self.types = types
        self.risk = risk
        """The chance that an operation which can fail is left unguarded."""
        self.variables = []
        self.functions = []
        self.tables = []
        """Global arrays, which may only be read."""

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def expand(self, *rules):
        """Apply one of the `(weight, rule)` pairs. A rule that does not fit here returns None."""
        weights, rules = zip(*rules, strict=True)
        while (text := self.random.choices(rules, weights)[0]()) is None:
            pass
        return text

    def find(self, accept, among=None):
        found = [item for item in (self.variables if among is None else among) if accept(item)]
        return self.random.choice(found) if found else None

    def named(self, type, shape=()):
        variable = self.find(lambda v: (v.type, v.shape) == (type, shape))
        return variable and variable.name

    def any_array(self, type=None, tables=False):
        among = self.variables + self.tables * tables
        return self.find(lambda v: v.shape and type in (None, v.type), among)

    def numeric_type(self):
        return self.find(lambda type: type not in TRUTHS, self.types)

    def operand_types(self, type):
        """Two types that promote to `type`."""
        other = self.pick(type, *self.types)
        pairs = [(a, other) for a in (type, *self.types) if not {a, other} <= set(TRUTHS)]
        pair = self.find(lambda pair: promoted(*pair) == type, pairs) or (type, type)
        return self.pick(pair, pair[::-1])

    # Integers that steer: indices, offsets and trip counts.

    def below(self, limit, depth=1):
        """An integer in `range(limit)`, which most often depends on the data."""
        if self.chance(0.2):
            return str(self.random.randrange(limit))
        type = self.pick("int", "int", "np.int64")
        return f"({self.scalar(type, depth)} % {limit})"

    def index(self, length, depth=1):
        if self.chance(self.risk):
            return f"({self.below(2 * length + 2, depth)} - {length + 1})"
        return self.below(length, depth) + self.pick("", "", f" - {length}")

    def element(self, array, depth=1):
        indices = [self.index(length, depth) for length in array.shape]
        return f"{array.name}[{self.pick(', ', ', ', '][').join(indices)}]"

    def condition(self, depth=2):
        if depth <= 0:
            return self.comparison(*self.random.choices(self.types, k=2), 0)
        operand = lambda: self.condition(depth - 1)
        return self.expand(
            (4, lambda: self.comparison(*self.random.choices(self.types, k=2), depth - 1)),
            (3, lambda: f"({self.below(self.pick(2, 3, 5))} == 1)"),
            (2, lambda: f"({operand()} {self.pick('and', 'or')} {operand()})"),
            (1, lambda: f"(not {operand()})"),
            (1, lambda: self.scalar(self.pick(*self.types), depth - 1)),
            (1, lambda: f"(-2 < {self.scalar(self.numeric_type(), depth - 1)} <= {self.below(9)})"),
        )

    def comparison(self, left, right, depth):
        return f"({self.scalar(left, depth)} {self.pick(*COMPARISONS)} {self.scalar(right, depth)})"

    # Scalars.

    def literal(self, type):
        if type in TRUTHS:
            number = self.chance(0.5)
        elif is_float(type):
            number = self.pick(0.0, 0.1, 0.5, 1.0, -1.5, 2.25, 3.0, -7.3)
        else:
            number = self.random.randint(0 if "uint" in type else -4, 9)
        return f"({number})" if type in PYTHON else f"{type}({number})"

    def scalar(self, type, depth=2):
        if depth <= 0:
            return self.expand(
                (8, lambda: self.named(type)),
                (1, lambda: self.literal(type)),
                (1, lambda: (v := self.find(lambda v: not v.shape)) and self.cast(v, type)),
            )
        operand = lambda: self.scalar(type, depth - 1)
        operation = self.logic if type in TRUTHS else self.arithmetic
        return self.expand(
            (4, lambda: self.scalar(type, 0)),
            (6, lambda: operation(type, depth - 1)),
            (4, lambda: (a := self.any_array(type, tables=True)) and self.element(a, depth - 1)),
            (2, lambda: self.conversion(type, depth - 1)),
            (2, lambda: self.reduction(type, depth - 1)),
            (2, lambda: self.call(type, (), depth - 1)),
            (1, lambda: f"({operand()} if {self.condition(depth - 1)} else {operand()})"),
            (0.5, lambda: f"({operand()} {self.pick('and', 'or')} {operand()})"),
            (0.5, lambda: f"{self.pick('min', 'max')}({operand()}, {operand()})"),
        )

    def conversion(self, type, depth):
        source = self.pick(*self.types)
        return self.cast(Variable(self.scalar(source, depth), source), type)

    def cast(self, value, type):
        text = value.name
        if "int" in type and is_float(value.type):
            finite = text if self.chance(self.risk) else f"np.fmin(np.fmax({text}, -1e4), 1e4)"
            text = f"int({finite} * 4 % 100)"
        elif "int" in type and "int" in value.type and "int" in (type, value.type):
            text = f"({text} % 100)"
        return f"{type}({text})"

    def logic(self, type, depth):
        if self.chance(0.3):
            return f"({self.scalar(type, depth)} {self.pick(*'&|^')} {self.scalar(type, depth)})"
        if type == "bool":
            return f"(not {self.condition(depth)})"
        left = self.find(lambda type: type not in PYTHON, self.types)
        return self.comparison(left, self.pick(*self.types), depth)

    def arithmetic(self, type, depth):
        types = self.operand_types(type)
        left, right = (self.operand(own, type, depth) for own in types)
        return self.operation(type, left, right, lambda: self.scalar(type, depth))

    def operand(self, own, result, depth):
        """A scalar of type `own` that fits in `result`."""
        text = self.scalar(own, depth)
        narrowed = own == "int" and result in INTEGERS and not self.chance(self.risk)
        return f"({text} % 100)" if narrowed else text

    def operator(self, type):
        others = ["/", "/", "*"] if is_float(type) else ["&", "|", "^"]
        return self.pick("+", "+", "+", "-", "-", "*", "//", "%", *others)

    def operation(self, type, left, right, operand):
        if self.chance(0.15):
            forms = ["(-{})", "abs({})"]
            if type in FLOATS:
                forms += ["np.sqrt(abs({}))", "np.floor({})", "np.rint({})"]
            elif not is_float(type):
                forms += ["(~{})", "({} >> 1)", "({} << 2)", "({} ** 2)"][: 4 - (type == "int")]
            return self.pick(*forms).format(operand())
        operator = self.operator(type)
        if type in PYTHON and operator in ("/", "//", "%") and not self.chance(self.risk):
            right = f"({right} or 3)" if type == "int" else f"(float({right}) or 3.0)"
        if type == "int" and operator == "*":
            right = f"({right} % 7)"
        return f"({left} {operator} {right})"

    def reduction(self, type, depth):
        if type in PYTHON or not (array := self.any_array()):
            return None
        if type == "np.bool":
            return f"{self.mask(array.shape, depth)}.{self.pick('any', 'all')}()"
        if type == "np.int64" and self.chance(0.4):
            mask = self.mask(array.shape, depth)
            return self.pick(f"{mask}.sum()", f"np.argmax({mask})", f"{array.name}.argmin()")
        if not (array := self.any_array(type)):
            return None
        if self.chance(0.3):
            whole = self.array(type, array.shape, depth)
            return f"({whole}.{self.pick('min', 'max')}() + 0)"
        terms = self.summable(self.selection(array, depth), type)
        return f"{type}({self.pick(f'{terms}.sum()', f'np.sum({terms})')})"

    def summable(self, text, type):
        return f"(np.floor({text} % 8 * 4) / 4)" if is_float(type) else text

    def call(self, type, shape, depth):
        fits = lambda f: (f.result.type, f.result.shape) == (type, shape)
        function = self.find(fits, self.functions)
        return function and self.call_of(function, depth)

    def call_of(self, function, depth):
        arguments = [self.value(p.type, p.shape, depth) for p in function.parameters]
        return f"{function.name}({', '.join(arguments)})"

    def value(self, type, shape, depth=2):
        """What a variable may be bound to: a bounded number, or an array that can be written."""
        if shape:
            return (self.chance(0.6) and self.view(type, shape)) or self.fresh(type, shape, depth)
        text = self.scalar(type, depth)
        return f"{text} % 211 - 50" if type == "int" and not text.isidentifier() else text

    # Arrays.

    def span(self, length, size):
        """A slice that takes `size` of `length` elements."""
        step = self.pick(1, 1, 1, 2, 3)
        step = step if (size - 1) * step < length else 1
        reach = (size - 1) * step + 1
        suffix = "" if step == 1 else f":{step}"
        if reach == length:
            return self.pick(f":{suffix}", f"::-{step}")
        offset = self.find(lambda v: v.type in ("int", "np.int64") and not v.shape)
        if offset and self.chance(0.5):
            start = f"{offset.name} % {length - reach + 1}"
            return f"{start}:{start} + {reach}{suffix}"
        start = self.random.randint(0, length - reach)
        backwards = f"{start + reach - 1}:{start - 1 if start else ''}:-{step}"
        return self.pick(f"{start}:{start + reach}{suffix}", f"-{reach}:{suffix}", backwards)

    def view(self, type, shape, depth=0):
        """An array that shares memory with a variable, if there is one that is large enough."""
        if self.chance(0.4) and (name := self.named(type, shape)):
            return name
        views = (self.view_of(self.any_array(type), shape, depth) for _ in range(4))
        return next(filter(None, views), None)

    def view_of(self, array, shape, depth):
        if not array:
            return None
        name, lengths = array.name, array.shape
        if len(lengths) == 2 and self.chance(0.3):
            name, lengths = f"{name}.T", lengths[::-1]
        if len(lengths) < len(shape):
            size = math.prod(shape)
            fits = size <= lengths[0]
            return f"{name}[{self.span(lengths[0], size)}].reshape{shape}" if fits else None
        if len(lengths) > len(shape):
            shape = self.pick((0, *shape), (*shape, 0))
        if any(size > length for size, length in zip(shape, lengths, strict=True)):
            return None
        parts = [
            self.span(length, size) if size else self.index(length, depth)
            for size, length in zip(shape, lengths, strict=True)
        ]
        return f"{name}[{', '.join(parts)}]"

    def array(self, type, shape, depth=1):
        return self.expand(
            (4, lambda: self.view(type, shape, depth)),
            (1, lambda: self.view_of(self.find(lambda v: v.type == type, self.tables), shape, 0)),
            (1, lambda: self.call(type, shape, depth - 1) if depth > 0 else None),
            (4 if depth > 0 else 0.1, lambda: self.fresh(type, shape, depth)),
        )

    def fresh(self, type, shape, depth):
        """An array that shares memory with no other."""
        ramp = lambda: f"np.arange({math.prod(shape)}, dtype={type}).reshape({shape})"
        if depth <= 0:
            return self.expand(
                (4, lambda: (view := self.view(type, shape)) and f"{view}.copy()"),
                (1, lambda: f"np.zeros({shape}, {type})"),
                (1, lambda: f"np.full({shape}, {self.scalar(type, 0)})"),
                (1, lambda: f"({ramp()} * {self.scalar(type, 0)})"),
            )
        operand = lambda: self.array(type, shape, depth - 1)
        axis = self.random.randrange(len(shape))
        return self.expand(
            (2, lambda: self.fresh(type, shape, 0)),
            (6, lambda: self.elementwise(type, shape, depth - 1)),
            (2, lambda: f"np.where({self.mask(shape, depth - 1)}, {operand()}, {operand()})"),
            (2, lambda: self.gather(type, shape, depth - 1)),
            (1, lambda: self.converted(type, shape, depth - 1)),
            (1, lambda: f"np.roll({operand()}, {self.below(5, 0)} - 2, {axis})"),
            (1, lambda: f"np.cumsum({self.summable(operand(), type)}, {axis}, {type})"),
            (1, lambda: self.ordered(operand, axis)),
            (1, lambda: self.assembled(type, shape, depth - 1)),
        )

    def ordered(self, operand, axis):
        if self.chance(0.3):
            return f"np.sort({operand()} + 0, {axis})"
        return f"(np.{self.pick('minimum', 'maximum')}({operand()}, {operand()}) + 0)"

    def elementwise(self, type, shape, depth):
        own, other = self.operand_types(type)
        if own in PYTHON + TRUTHS:
            own, other = type, own if promoted(type, own) == type else type
        left = self.array(own, shape, depth)
        if other in PYTHON + TRUTHS or self.chance(0.3):
            right = self.operand(other, type, depth)
        else:
            right = self.array(other, self.pick(shape, shape[-1:]), depth)
        operands = self.pick((left, right), (right, left))
        return self.operation(type, *operands, lambda: self.array(type, shape, depth))

    def converted(self, type, shape, depth):
        source = self.any_array()
        if not source or (is_float(source.type) and not is_float(type)):
            return f"{self.mask(shape, depth)}.astype({type})"
        return f"{self.array(source.type, shape, depth)}.astype({type})"

    def assembled(self, type, shape, depth):
        first, *rest = shape
        if not rest and first <= 4:
            return f"np.array([{', '.join(self.scalar(type, depth) for _ in range(first))}])"
        if not rest and self.chance(0.4):
            return f"{self.summable(self.array(type, (3, first), depth), type)}.sum(0, {type})"
        if first == 1:
            return None
        cut = self.random.randrange(1, first)
        parts = [self.array(type, (size, *rest), depth) for size in (cut, first - cut)]
        return f"np.concatenate([{', '.join(parts)}])"

    def indices(self, length, count, depth):
        """An array of `count` indices, which may repeat."""
        limit = length + self.chance(self.risk)
        if count <= 4 and self.chance(0.4):
            return f"[{', '.join(self.index(length, 0) for _ in range(count))}]"
        if (source := self.any_array()) and source.type in INTEGERS and self.chance(0.6):
            return f"{self.array(source.type, (count,), depth)} % {limit}"
        return f"(np.arange({count}) * {self.below(4, 0)} + {self.below(length, 0)}) % {limit}"

    def gather(self, type, shape, depth):
        array = self.any_array(type, tables=True)
        if not array or (len(shape) == 2 and array.shape[1:] != shape[1:]):
            return None
        indexed = array.shape[: len(array.shape) - len(shape) + 1]
        return f"{array.name}[{', '.join(self.indices(n, shape[0], depth) for n in indexed)}]"

    def mask(self, shape, depth):
        type = (self.any_array() or Variable("", "np.float64")).type
        right = self.pick(self.scalar(type, 0), "1", "3")
        text = f"({self.array(type, shape, depth)} {self.pick(*COMPARISONS)} {right})"
        if self.chance(0.2):
            return f"({text} {self.pick('&', '|', '& ~')} {self.mask(shape, 0)})"
        return text

    def ragged(self, length, depth):
        """A slice whose length depends on the example. Its ends may lie outside the array."""
        end = lambda: self.below(length + 3, depth) + self.pick("", "", " - 2")
        return self.expand(
            (3, lambda: f":{end()}"),
            (2, lambda: f"{end()}:"),
            (2, lambda: f"{end()}:{end()}{self.pick('', '', ':2', ':-1')}"),
        )

    def selection(self, array, depth):
        """Part of `array`, most often of a size that depends on the example."""
        return self.expand(
            (1, lambda: array.name),
            (2, lambda: f"{array.name}[{self.ragged(array.shape[0], depth)}]"),
            (2, lambda: f"{array.name}[{self.mask(array.shape, depth)}]"),
        )
