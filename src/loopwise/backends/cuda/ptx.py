"""Kernels as one module of PTX, which takes no GPU to make."""

import functools

from loopwise.backends.cuda.kernel import Kernel
from loopwise.backends.llvm.emitter import Unit
from loopwise.backends.llvm.target import Target
from loopwise.ir import Function
from loopwise.transforms.lower import Convention

TARGET = Target("nvptx64-nvidia-cuda", "sm_70", "+ptx70")
"""The driver compiles this for any later GPU. Earlier ones cannot leave one thread of a warp behind
in an endless loop."""


class Ptx:
    def __init__(self) -> None:
        self.unit = Unit("nounwind", is_hosted=False)
        self.kernels: list[Kernel] = []

    def add(self, lowered: Function, convention: Convention, *, masked: bool) -> Kernel:
        name = f"pfor{len(self.kernels)}"
        self.kernels.append(Kernel(self.unit, name, lowered, convention, masked=masked))
        return self.kernels[-1]

    @functools.cached_property
    def text(self) -> str:
        """Each add and multiply has its own rounding, which keeps `ptxas` from fusing them."""
        return TARGET.assembly(str(self.unit.module))
