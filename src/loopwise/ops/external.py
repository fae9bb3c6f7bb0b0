"""The primitive for SciPy's special functions that have no vector form: their own loops, in C."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from loopwise import ir
from loopwise.errors import UnsupportedError
from loopwise.ir import Computed, DType, Effect, Op, Type, Value
from loopwise.ops.parts import part_count, part_dtype
from loopwise.ops.shapes import common_shape


class UfuncLoop(Computed):
    """One loop of a ufunc, on each element. Complex numbers come and go as their two parts.

    It stands only in the body of a `Callee`, which has the derivatives.
    """

    def __call__(
        self, ufunc: np.ufunc, dtypes: Sequence[DType], parts: Sequence[Value]
    ) -> Sequence[Value]:
        """`dtypes` are those of the loop's inputs and then of its outputs."""
        return ir.current().emit(self, parts, ufunc=ufunc, dtypes=tuple(dtypes))

    def dtypes(self, op: Op) -> tuple[list[DType], list[DType]]:
        """Of the inputs, and of the outputs."""
        dtypes, count = [*op.attrs["dtypes"]], op.attrs["ufunc"].nin
        return dtypes[:count], dtypes[count:]

    def codes(self, op: Op) -> str:
        """The letters by which this process knows the loop.

        The op cannot hold them, since it may be sent to a system where `l` has another size.
        """
        ufunc, dtypes = op.attrs["ufunc"], op.attrs["dtypes"]
        for codes in (loop.replace("->", "") for loop in ufunc.types):
            if tuple(map(np.dtype, codes)) == dtypes:
                return str(codes)
        raise UnsupportedError(
            f"On this system, SciPy's `{ufunc.__name__}` has no loop for "
            f"{', '.join(map(str, dtypes[: ufunc.nin]))}.",
            "Convert its arguments to floats.",
        )

    def infer(self, op: Op) -> Sequence[Type]:
        taken, given = ([y for x in side for y in _parts(x)] for side in self.dtypes(op))
        self.require([x.dtype for x in op.operands] == taken, "the loop's dtypes")
        return [Type(dtype, common_shape(self, op.operands)) for dtype in given]

    def effect(self, op: Op) -> Effect:
        """Some loops take hours on arguments that the program would never have passed."""
        return Effect.GUARDED

    def cost(self, op: Op) -> float:
        return 2000  # It takes the lanes one at a time.

    def describe(self, op: Op, operands: Sequence[str]) -> str:
        return f"{op.attrs['ufunc'].__name__}({', '.join(operands)})"

    def evaluate(self, op: Op, *operands: Any) -> Sequence[Any]:
        parts, inputs = iter(np.broadcast_arrays(*operands)), []
        for dtype in self.dtypes(op)[0]:
            inputs.append(whole := np.array(next(parts), dtype))
            if dtype.kind == "c":
                whole.imag = next(parts)
        found = op.attrs["ufunc"](*inputs, signature=tuple(self.codes(op)))
        outputs = found if isinstance(found, tuple) else [found]
        return [y for x in outputs for y in ((x.real, x.imag) if x.dtype.kind == "c" else [x])]


def _parts(dtype: DType) -> list[DType]:
    return [part_dtype(dtype)] * part_count(dtype)


ufunc_loop = UfuncLoop("ufunc_loop")
