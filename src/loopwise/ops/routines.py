"""NumPy's own code for whole arrays: its sort, and the generalized ufuncs that call LAPACK.

A GPU or a graph cannot call these. So library code tests `hosted`, and has a way of its own for
when that is false. `transforms/hosting.py` settles the test once the back end is known.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import _umath_linalg

from loopwise import ir
from loopwise.ir import BOOL, Computed, Effect, Op, Private, Type, Value

SORT = "sort"


class Routine(NamedTuple):
    name: str
    """`SORT`, or that of a ufunc behind `np.linalg`."""
    axes: str
    """A letter for each of the last axes of each array, as in "mm,mn->mn"."""

    @property
    def inputs(self) -> list[str]:
        return self.axes.partition("->")[0].split(",")

    @property
    def outputs(self) -> list[str]:
        return self.axes.partition("->")[2].split(",")

    @property
    def ufunc(self) -> Any:
        return getattr(_umath_linalg, self.name)

    def __str__(self) -> str:
        return self.name


class RunRoutine(Computed):
    """On real arrays of one dtype, for each index of the leading axes that they all have.

    Where LAPACK fails, the results are NaNs. Derivatives come from rules in the library.
    """

    def __call__(self, routine: Routine, arrays: Sequence[Value]) -> Sequence[Value]:
        return ir.current().emit(self, arrays, routine=routine)

    def leading(self, op: Op) -> int:
        return len(op.operands[0].shape) - len(op.attrs["routine"].inputs[0])

    def infer(self, op: Op) -> Sequence[Type]:
        routine, (dtype, shape), count = op.attrs["routine"], op.operands[0].type, self.leading(op)
        self.require(dtype.kind != "c", "real arrays")
        self.require(all(x.dtype == dtype for x in op.operands), "arrays of one dtype")
        pairs = zip(routine.inputs, op.operands, strict=True)
        sizes = {k: n for axes, x in pairs for k, n in zip(axes, x.shape[count:], strict=True)}
        return [Type(dtype, (*shape[:count], *map(sizes.__getitem__, x))) for x in routine.outputs]

    def effect(self, op: Op) -> Effect:
        """LAPACK may never return from a matrix that the program would not have passed."""
        return Effect.GUARDED

    def cost(self, op: Op) -> float:
        return 2000

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        if (routine := op.attrs["routine"]).name == SORT:
            return [np.sort(*operands)]
        with np.errstate(all="ignore"):
            found = routine.ufunc(*operands)
        return found if isinstance(found, tuple) else [found]


class Hosted(Private):
    """Whether the code will run in a process that has NumPy."""

    def __call__(self) -> Value:
        return ir.current().emit(self, [])[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [Type(BOOL)]


run_routine = RunRoutine("routine")
hosted = Hosted("hosted")
