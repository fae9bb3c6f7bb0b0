"""Random programs that always terminate: `generate(seed)`."""

import dataclasses
import linecache
import random

import numpy as np

from tests.generated.dynamic import DynamicStatements
from tests.generated.expressions import FLOATS, INTEGERS, PYTHON, is_float
from tests.generated.statements import SmoothStatements, Statements


@dataclasses.dataclass(frozen=True)
class Program:
    seed: int
    source: str
    """A module that defines the function `program`."""
    parameters: list
    smooth: bool
    features: tuple = ()

    def load(self):
        """The function, with its source where `inspect` and tracebacks look for it."""
        file = f"<program {self.seed} {hash(self.source):x}>"
        linecache.cache[file] = len(self.source), None, self.source.splitlines(True), file
        module = {"__name__": __name__}
        exec(compile(self.source, file, "exec"), module)
        program = module["program"]

        def on_copies(*args):
            """A write to an argument that nothing reads would be refused."""
            return program(*[x.copy() if isinstance(x, np.ndarray) else x for x in args])

        return on_copies

    def arguments(self, count):
        """One array of `count` examples for each parameter."""
        rng = np.random.default_rng(self.seed)
        return [self._draw(rng, p.type[3:], (count, *p.shape)) for p in self.parameters]

    def _draw(self, rng, dtype, shape):
        if self.smooth:
            return rng.uniform(-1, 1, shape)
        if dtype == "bool":
            return rng.random(shape) < 0.5
        small = rng.integers(0 if "uint" in dtype else -9, 13, shape).astype(dtype)
        if is_float(dtype):
            return np.where(rng.random(shape) < 0.3, rng.normal(0, 4, shape), small / 4).astype(
                dtype
            )
        limits = np.iinfo(dtype)
        extreme = rng.choice(np.array([limits.min, limits.max, limits.max // 3], dtype), shape)
        return np.where(rng.random(shape) < 0.03, extreme, small)


def generate(seed, smooth=False, features=()):
    """A smooth program takes float64 values, returns one, and never fails.

    It is differentiable wherever none of its comparisons is a tie. With any of
    `dynamic.FEATURES`, the program is untyped; one with "edits" also defines `edit()`.
    """
    rng = random.Random(seed)
    if smooth:
        writer = SmoothStatements(rng, ["np.float64"], risk=0)
    elif features:
        writer = DynamicStatements(rng, features)
    else:
        types = [
            *PYTHON,
            "np.bool",
            "np.int64",
            *rng.sample(INTEGERS, 2),
            *rng.choices(FLOATS, k=2),
        ]
        writer = Statements(rng, types, risk=rng.choice([0, 0, 0, 0.03, 0.1]))
    parameters = writer.module()
    return Program(seed, "\n".join(writer.lines) + "\n", parameters, smooth, tuple(features))
