"""Kernels as one module of PTX, which takes no GPU to make."""

from __future__ import annotations

import functools

from loopwise.backends.cuda.kernel import Kernel
from loopwise.backends.llvm.emitter import Unit
from loopwise.backends.llvm.target import Target
from loopwise.ir import Function

TARGET = Target("nvptx64-nvidia-cuda", "sm_70", "+ptx70")
"""The driver compiles this for any later GPU. Earlier ones cannot leave one thread of a warp behind
in an endless loop."""


class Program:
    def __init__(self) -> None:
        self.unit = Unit("nounwind")
        self.kernels: list[Kernel] = []

    def add(self, function: Function, *, masked: bool) -> Kernel:
        self.kernels.append(Kernel(self.unit, f"pfor{len(self.kernels)}", function, masked=masked))
        return self.kernels[-1]

    @functools.cached_property
    def ptx(self) -> str:
        """Each add and multiply has its own rounding, which keeps `ptxas` from fusing them."""
        return TARGET.assembly(str(self.unit.module))
