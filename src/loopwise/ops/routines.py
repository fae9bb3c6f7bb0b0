"""NumPy's and SciPy's own code for whole arrays: sorts, Fourier transforms, BLAS and LAPACK.

A GPU or a graph cannot call these. So library code tests `hosted`, and has a way of its own for
when that is false. `transforms/hosting.py` settles the test once the back end is known.
"""

import ctypes
import importlib
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from loopwise import ir
from loopwise.ir import BOOL, Computed, DType, Effect, Op, Private, Sweep, Type, Value
from loopwise.ops import capsules

_UFUNCS = {"linalg": "numpy.linalg._umath_linalg", "fft": "numpy.fft._pocketfft_umath"}
_GET_FUNCTIONS = 365
"""The place of `PyDataType_GetArrFuncs` in NumPy's C interface."""
_SORTS = {"sort": 33, "stable_sort": 35, "argsort": 36, "stable_argsort": 38}
"""Their places in `PyArray_ArrFuncs`. All are fixed for all of NumPy 2."""


class Routine(NamedTuple):
    """One way to call a C function, all of whose operands are arrays in row-major order."""

    family: str
    """One of "linalg" and "fft", for NumPy's generalized ufuncs, "sorts", "blas" and "lapack"."""
    name: str
    options: str
    """The letters that BLAS and LAPACK take before their other arguments."""
    ranks: tuple[int, ...]
    """Of its operands. For a ufunc, all may have one axis more than its signature says."""
    written: tuple[int, ...]
    """The positions of the operands that it overwrites. Their new values are the results."""

    @property
    def ufunc(self) -> Any:
        module = _UFUNCS.get(self.family)
        return module and getattr(importlib.import_module(module), self.name)

    @property
    def cores(self) -> list[list[str]]:
        """For a ufunc, the names of each operand's axes."""
        signature = self.ufunc.signature if self.ufunc else ""
        return [re.findall(r"\w+", core) for core in re.findall(r"\(.*?\)", signature)]

    @property
    def uses_blas(self) -> bool:
        return self.family in ("linalg", "blas", "lapack")

    def address(self, dtype: DType) -> int:
        """Unless it is a ufunc. `dtype` is that of the first operand."""
        if self.family == "sorts":
            read = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)
            functions = read(_entry(capsules.numpy_interface(), _GET_FUNCTIONS))(dtype)
            return _entry(functions, _SORTS[self.name])
        module = importlib.import_module(f"scipy.linalg.cython_{self.family}")
        capsule = module.__pyx_capi__[self.name]
        return capsules.address_in(capsule, capsules.name_of(capsule))

    def linear_form(self) -> "tuple[int, Routine] | None":
        """If its one result is linear in an operand: that position, and the adjoint."""
        if self.name in ("fft", "ifft"):
            return 0, self._replace(name="ifft" if self.name == "fft" else "fft")
        if self.name in ("dtrsm", "ztrsm"):
            side, triangle, form, diagonal = tuple(self.options)
            options = side + triangle + {"N": "C", "C": "N"}[form] + diagonal
            return self.written[0], self._replace(options=options)
        return None

    def run(self, *operands: Any) -> list[Any]:
        """From Python, for each index of any further leading axes that the operands all have."""
        arrays = [
            np.array(x, order="C") if k in self.written else x for k, x in enumerate(operands)
        ]
        if self.ufunc:
            with np.errstate(all="ignore"):
                self.ufunc(*arrays)
        else:
            for index in np.ndindex(np.shape(arrays[0])[: np.ndim(arrays[0]) - self.ranks[0]]):
                self._call([np.asarray(np.asarray(x)[(*index, ...)], order="C") for x in arrays])
        return [arrays[k][()] for k in self.written]

    def _call(self, arrays: Sequence[Any]) -> None:
        letters = [np.array(ord(letter), np.uint8) for letter in self.options]
        words = [x.ctypes.data for x in (*letters, *arrays)]
        is_sort = self.family == "sorts"
        words += [len(arrays[0]), None] if is_sort else []
        prototype = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * len(words))
        if prototype(self.address(arrays[0].dtype))(*words) and is_sort:
            raise MemoryError("there is not enough memory to sort")

    def __str__(self) -> str:
        return self.name


def _entry(table: int, position: int) -> int:
    return int(ctypes.cast(table, ctypes.POINTER(ctypes.c_void_p))[position])


class RunRoutine(Computed):
    """Once for each index of the leading axes that the operands have beyond the routine's ranks.

    Where a ufunc fails, its results are NaNs. Unless the routine is linear, derivatives come from
    rules in the library.
    """

    def __call__(self, routine: Routine, operands: Sequence[Value]) -> Sequence[Value]:
        return ir.current().emit(self, operands, routine=routine)

    def leading(self, op: Op) -> int:
        routine: Routine = op.attrs["routine"]
        return len(op.operands[0].shape) - routine.ranks[0]

    def infer(self, op: Op) -> Sequence[Type]:
        routine, count = op.attrs["routine"], self.leading(op)
        ranks = tuple(len(x.shape) - count for x in op.operands)
        self.require(ranks == routine.ranks, "operands with the same leading axes")
        return [op.operands[k].type for k in routine.written]

    def effect(self, op: Op) -> Effect:
        """LAPACK may never return from a matrix that the program would not have passed."""
        return Effect.GUARDED

    def cost(self, op: Op) -> float:
        return 2000

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        routine: Routine = op.attrs["routine"]
        return routine.run(*operands)

    def linear_in(self, op: Op) -> Sequence[int]:
        form = op.attrs["routine"].linear_form()
        return [form[0]] if form else []

    def transpose(self, op: Op, cotangent: Value, sweep: Sweep) -> None:
        if [k for k, x in enumerate(op.operands) if sweep.is_linear(x)] != self.linear_in(op):
            return super().transpose(op, cotangent, sweep)
        position, adjoint = op.attrs["routine"].linear_form()
        given = [cotangent if k == position else sweep.primal(x) for k, x in enumerate(op.operands)]
        sweep.add(op.operands[position], self(adjoint, given)[0])


class Hosted(Private):
    """Whether the code will run in a process that has NumPy."""

    def __call__(self) -> Value:
        return ir.current().emit(self, [])[0]

    def infer(self, op: Op) -> Sequence[Type]:
        return [Type(BOOL)]


run_routine = RunRoutine("routine")
hosted = Hosted("hosted")
