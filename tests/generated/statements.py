"""A grammar of typed statements. Every loop ends."""

import contextlib
import itertools

import numpy as np

from tests.generated.expressions import PYTHON, TRUTHS, Expressions, Function, Variable
from tests.generated.smooth import SmoothExpressions

# Up to 16 elements are kept in registers, and more in memory.
SHAPES = [(3,), (4,), (6,), (16,), (17,), (24,), (40,), (3, 4), (4, 4), (5, 6), (6, 6)]
MAX_NESTING = 4
MAX_LOOPS = 3


class Statements(Expressions):
    """The rules write lines, and return None, having written nothing, if they do not fit."""

    def __init__(self, random, types, risk):
        super().__init__(random, types, risk)
        self.lines = []
        self.numbers = itertools.count()
        self.indent = 0
        self.loops = 0
        self.result = None
        """Makes the text of what the current function returns."""
        elements = [type for type in types if type not in PYTHON + TRUTHS]
        self.array_types = random.choices(elements, k=random.choice([1, 1, 2]))
        self.shapes = random.sample(SHAPES, random.choice([1, 2, 3]))

    def write(self, line):
        self.lines.append("    " * self.indent + line)
        return line

    @contextlib.contextmanager
    def suite(self, header, *variables, **settings):
        """An indented block. The names that it defines are forgotten at its end."""
        self.write(header)
        settings |= {
            "variables": [*self.variables, *variables],
            "functions": [*self.functions],
            "indent": self.indent + 1,
        }
        saved = {name: getattr(self, name) for name in settings}
        vars(self).update(settings)
        yield
        vars(self).update(saved)

    def name(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    def new_scalar(self, type=None):
        return Variable(self.name("x"), type or self.pick(*self.types))

    def new_array(self):
        return Variable(self.name("a"), self.pick(*self.array_types), self.pick(*self.shapes))

    def new_variable(self):
        return self.new_array() if self.chance(0.4) else self.new_scalar()

    # Functions.

    def module(self):
        self.write("import numpy as np")
        for _ in range(self.pick(0, 1)):
            table = self.new_array()._replace(name=self.name("TABLE"))
            ramp = f"np.arange({np.prod(table.shape)}).reshape({table.shape})"
            self.write(f"{table.name} = ({ramp} * 7 % 11 / 4).astype({table.type})")
            self.tables.append(table)
        for _ in range(self.pick(0, 0, 1, 2)):
            self.function()
        parameters = [self.new_scalar(type) for type in self.parameter_types()]
        parameters += [self.new_array() for _ in range(self.pick(1, 2, 2, 3))]
        with self.suite(f"def program({', '.join(p.name for p in parameters)}):", *parameters):
            self.prologue()
            # Some go unobserved, so that there is dead code and there are arrays that die early.
            observed = [v for v in self.variables if v is parameters[-1] or self.chance(0.85)]
            self.result = lambda: self.summary(observed)
            self.block(self.random.randint(3, 14))
            self.write(f"return {self.result()}")
        return parameters

    def parameter_types(self):
        types = [type for type in self.types if type not in PYTHON]
        return ["np.int64", *self.random.sample(types, 2)]

    def prologue(self):
        self.define(self.new_scalar("int"))
        for _ in range(self.pick(1, 2, 3)):
            self.define()

    def summary(self, variables):
        return "".join(f"{v.name}, " for v in variables)

    def function(self):
        """A helper, or inside another function a closure."""
        if self.indent > 2:
            return None
        parameters = [self.new_variable() for _ in range(self.pick(1, 2, 3))]
        result = self.new_variable()
        function = Function(self.name("f"), parameters, result)
        shared = [v for v in self.variables if v.assignable and self.chance(0.3)]
        visible = [v._replace(assignable=v in shared) for v in self.variables]
        header = f"def {function.name}({', '.join(p.name for p in parameters)}):"
        returned = lambda: self.value(result.type, result.shape, 1)
        with self.suite(header, loops=0, result=returned):
            self.variables = visible + parameters
            if shared:
                self.write(f"nonlocal {', '.join(v.name for v in shared)}")
            self.block(self.pick(1, 2, 3))
            self.write(f"return {returned()}")
        self.functions.append(function)
        return header

    def invoke(self):
        if not self.functions:
            return None
        function = self.pick(*self.functions)
        fits = lambda v: v.assignable and v[1:3] == function.result[1:3]
        target = self.find(fits)
        return self.write((f"{target.name} = " if target else "") + self.call_of(function, 1))

    # Control flow.

    def block(self, size):
        """Statements, `size` of them with those nested inside."""
        while size > 0:
            inner = self.random.randrange(size) if self.indent <= MAX_NESTING else 0
            if inner and self.chance(0.75):
                self.compound(inner)
                size -= inner
            else:
                self.simple()
            size -= 1

    def compound(self, size):
        loops = self.loops < MAX_LOOPS
        rules = [self.branch, self.for_loop, self.while_loop]
        self.random.choices(rules, [4, 3 * loops, 2 * loops])[0](size)

    def simple(self):
        self.expand(
            (5, self.assign),
            (3, self.augment),
            (2, self.define),
            (2, self.define_view),
            (3, self.rebind),
            (2, self.swap),
            (5, self.store_element),
            (4, self.store_view),
            (3, self.store_selection),
            (1, self.store_shifted),
            (1.5, self.scatter),
            (4 if self.loops else 0.7, self.guarded_jump),
            (3, self.invoke),
            (0.7, self.function),
            (25 * self.risk, self.failure),
        )

    def branch(self, size):
        headers = [f"if {self.condition()}:"]
        if size > 2 and self.chance(0.3):
            headers.append(f"elif {self.condition()}:")
        if size > 1 and self.chance(0.6):
            headers.append("else:")
        for header in headers:
            with self.suite(header):
                self.block(size // len(headers))
                if self.chance(0.15):
                    self.jump()

    def for_loop(self, size):
        counter = Variable(self.name("i"), "int", assignable=False)
        array = self.any_array()
        if array and array.shape[0] <= 17 and self.chance(0.25):
            item = Variable(self.name("item"), array.type, array.shape[1:], assignable=False)
            items = self.pick(array.name, f"{array.name}[{self.ragged(array.shape[0], 0)}]")
            header = f"for {counter.name}, {item.name} in enumerate({items}):"
            return self.loop(header, size, [counter, item])
        bounds = self.expand(
            (4, lambda: self.below(6)),
            (2, lambda: str(self.pick(1, 2, 3, 9))),
            (1, lambda: f"{self.below(3)}, {self.below(8)}, {self.pick(1, 2)}"),
            (1, lambda: f"{self.below(6)}, -1, {self.pick(-1, -2)}"),
        )
        return self.loop(f"for {counter.name} in range({bounds}):", size, [counter])

    def while_loop(self, size):
        counter = Variable(self.name("trips"), "int", assignable=False)
        self.write(f"{counter.name} = 0")
        self.variables.append(counter)
        bounded = f"{counter.name} < {self.below(6)}"
        first = [f"{counter.name} += 1"]
        if self.chance(0.25):
            first.append(f"if not {bounded}: break")
            return self.loop("while True:", size, [], first)
        tests = [bounded, f"{counter.name} < 5 and {self.condition()}"]
        return self.loop(f"while {self.pick(*tests)}:", size, [], first)

    def loop(self, header, size, variables, first=()):
        with self.suite(header, *variables, loops=self.loops + 1):
            for line in first:
                self.write(line)
            self.block(size)
        if self.chance(0.25):
            with self.suite("else:"):
                self.simple()
                if self.chance(0.2):
                    self.jump()

    def jump(self):
        if self.loops and self.chance(0.8):
            return self.write(self.pick("break", "continue"))
        return self.write(f"return {self.result()}")

    def guarded_jump(self):
        with self.suite(f"if {self.condition()}:"):
            return self.jump()

    def failure(self):
        holds = f"{self.below(7)} != 3 or {self.condition(1)}"
        message = f'f"{self.name("check")}: {{{self.scalar(self.pick(*self.types), 0)}}}"'
        if self.chance(0.5):
            return self.write(f"assert {holds}" + self.pick("", f", {message}"))
        return self.write(
            f"if not ({holds}): raise {self.pick('ValueError', 'KeyError')}({message})"
        )

    # Names.

    def bind(self, variable):
        return self.write(f"{variable.name} = {self.value(variable.type, variable.shape)}")

    def define(self, variable=None):
        variable = variable or self.new_variable()
        line = self.bind(variable)
        self.variables.append(variable)
        return line

    def define_view(self):
        if not (array := self.any_array()):
            return None
        return self.define(Variable(self.name("a"), array.type, self.shape_within(array)))

    def shape_within(self, array):
        sizes = [self.pick(n, n - 1 or 1, self.random.randint(1, n)) for n in array.shape]
        return tuple(self.pick(sizes, sizes[-1:]))

    def assign(self):
        variable = self.find(lambda v: v.assignable and not v.shape)
        return variable and self.bind(variable)

    def rebind(self):
        variable = self.find(lambda v: v.assignable and v.shape)
        if variable and self.chance(0.2):
            first, second = (self.value(variable.type, variable.shape, 1) for _ in range(2))
            return self.write(f"{variable.name} = {first} if {self.condition(1)} else {second}")
        return variable and self.bind(variable)

    def swap(self):
        first = self.find(lambda v: v.assignable and (v.shape or self.chance(0.3)))
        second = first and self.find(lambda v: v != first and v[1:] == first[1:])
        return second and self.write(f"{first.name}, {second.name} = {second.name}, {first.name}")

    def augment(self):
        variable = self.find(lambda v: v.assignable and v.type not in TRUTHS)
        if variable and variable.type == "int":
            return self.write(f"{variable.name} {self.pick(*'+-^')}= {self.below(9)}")
        if variable and variable.type == "float":
            return self.write(f"{variable.name} {self.pick(*'+-*')}= {self.scalar('float')}")
        return variable and self.store(variable.name, variable.type, variable.shape, augment=1)

    # Writes to arrays.

    def store(self, target, type, shape=(), augment=0.4):
        source = self.array(type, shape) if shape and self.chance(0.8) else self.scalar(type)
        operator = self.operator(type) if self.chance(augment) else ""
        return self.write(f"{target} {operator}= {source}")

    def store_element(self):
        array = self.any_array()
        if array and self.chance(0.15):
            first, second = self.element(array, 0), self.element(array, 0)
            return self.write(f"{first}, {second} = {second}, {first}")
        return array and self.store(self.element(array), array.type)

    def store_view(self):
        array = self.any_array()
        shape = array and self.shape_within(array)
        target = self.view_of(array, shape, 1)
        if target and not target.endswith("]"):
            target += "[...]"
        return target and self.store(target, array.type, shape)

    def store_selection(self):
        if not (array := self.any_array()):
            return None
        if self.chance(0.5):
            key = self.name("keep")
            self.write(f"{key} = {self.mask(array.shape, 1)}")
        else:
            key = self.ragged(array.shape[0], 0)
        target = f"{array.name}[{key}]"
        if self.chance(0.5):
            return self.store(target, array.type)
        return self.write(f"{target} = {self.array(array.type, array.shape)}[{key}]")

    def store_shifted(self):
        """An overlapping copy whose length depends on the example."""
        if not (array := self.any_array()):
            return None
        count = self.name("count")
        self.write(f"{count} = {self.below(array.shape[0])}")
        sides = [f"{array.name}[1:{count} + 1]", f"{array.name}[:{count}]"]
        return self.write(" = ".join(self.random.sample(sides, 2)))

    def scatter(self):
        if not (array := self.any_array()):
            return None
        shape = (self.pick(2, 3, 5, 18), *array.shape[1:])
        indices = self.indices(array.shape[0], shape[0], 1)
        if self.chance(0.3):
            return self.write(
                f"np.add.at({array.name}, {indices}, {self.array(array.type, shape)})"
            )
        return self.store(f"{array.name}[{indices}]", array.type, shape)


class SmoothStatements(SmoothExpressions, Statements):
    def parameter_types(self):
        return ["np.float64"] * self.pick(1, 2, 3)

    def summary(self, variables):
        terms = [
            f"np.sum(np.sin({v.name} + np.arange({v.shape[-1]})))" if v.shape else v.name
            for v in variables
            if v.type != "int"
        ]
        return " + ".join(f"{0.5 + k / 8} * {term}" for k, term in enumerate(terms))

    def store(self, target, type, shape=(), augment=0.4):
        """What is added is bounded, so that values grow no faster than the count of trips."""
        source = self.array(type, shape) if shape and self.chance(0.8) else self.scalar(type)
        if self.chance(augment):
            return self.write(f"{target} {self.pick(*'+-*')}= 0.5 * np.sin({source})")
        return self.write(f"{target} = {source}")
