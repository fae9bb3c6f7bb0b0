"""The expressions of smooth programs: float64 only, with no kinks, poles or failures.

Integers come from loop counters and comparisons alone. Floats are compared only with constants that
no expression is likely to equal, and products are damped, so finite differences stay meaningful.
"""

from tests.generated.expressions import Expressions

FLOAT = "np.float64"


class SmoothExpressions(Expressions):
    def threshold(self):
        return f"{self.pick('<', '>')} {self.pick(-0.4137, -0.1093, 0.0719, 0.3371, 0.6113)}"

    def condition(self, depth=2):
        operand = lambda: self.condition(depth - 1)
        return self.expand(
            (4, lambda: f"({self.scalar(FLOAT, depth - 1)} {self.threshold()})"),
            (depth > 0, lambda: f"({self.below(3, 0)} == 1)"),
            (depth > 0, lambda: f"({operand()} {self.pick('and', 'or', 'and not')} {operand()})"),
        )

    def mask(self, shape, depth):
        return f"({self.array(FLOAT, shape, depth)} {self.threshold()})"

    def integer(self):
        step = f"{self.pick(1, 2, 3)} * int({self.condition(0)})"
        return f"({self.named('int') or self.pick(1, 2)} + {step})"

    def scalar(self, type, depth=2):
        if type != FLOAT:
            return self.integer()
        if depth <= 0:
            return self.expand((9, lambda: self.named(type)), (1, lambda: self.literal(type)))
        operand = lambda: self.scalar(type, depth - 1)
        return self.expand(
            (2, lambda: self.scalar(type, 0)),
            (6, lambda: self.operation(type, operand(), operand(), operand)),
            (4, lambda: (a := self.any_array(tables=True)) and self.element(a, depth - 1)),
            (2, lambda: self.reduction(type, depth - 1)),
            (2, lambda: self.call(type, (), depth - 1)),
            (1, lambda: f"({operand()} if {self.condition(depth - 1)} else {operand()})"),
        )

    def literal(self, type):
        return f"{type}({self.pick(0.1, 0.5, -0.75, 1.25)})"

    def operation(self, type, left, right, operand):
        return self.pick(
            f"(0.5 * ({left} + {right}))",
            f"(0.5 * {left} - 0.25 * {right})",
            f"({left} * np.tanh({right}))",
            f"({left} / (1.5 + {right} ** 2))",
            f"np.sin({left} + {right})",
            f"(np.exp(-{left} ** 2) * {right})",
            f"(np.sqrt(1 + {left} ** 2) * np.cos({right}))",
            f"(np.log(2 + np.sin({left})) * {right})",
        )

    def reduction(self, type, depth):
        if not (array := self.any_array()):
            return None
        if self.chance(0.3):
            left, right = (self.array(type, array.shape[-1:], depth) for _ in range(2))
            return f"np.tanh(0.1 * ({left} @ {right}))"
        return f"np.sin(0.2 * np.sum({self.selection(array, depth)}))"

    def summable(self, text, type):
        return f"(0.1 * np.sin({text}))"

    def ordered(self, operand, axis):
        return None
