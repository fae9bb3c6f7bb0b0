"""A processor, and LLVM's way from IR text to machine code for it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import llvmlite
import llvmlite.binding as llvm

from loopwise import system
from loopwise.transforms.width import Vectors
from loopwise.version import __version__

Cache: TypeAlias = Callable[[str, Callable[[], bytes]], bytes]
"""Gives the code that it holds for a key, or else what the function makes."""

_PASSES = ("sroa", "simplify_cfg", "instruction_combine", "aggressive_dce", "simplify_cfg")
"""The IR arrives folded, shared, hoisted and vectorized, so LLVM's full pipeline adds only time."""


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str

    @property
    def lanes(self) -> int:
        """The number of float64 values in a vector register."""
        features = self.features.split(",")
        return 8 if "+avx512dq" in features else 4 if "+avx2" in features else 2

    @property
    def vectors(self) -> Vectors:
        return Vectors(self.lanes, 4 if self.lanes == 8 else 5)

    @property
    def attributes(self) -> str:
        """Left to itself, LLVM may spill vectors across cache lines."""
        widths = (f'"{name}-vector-width"="{64 * self.lanes}"' for name in ("prefer", "min-legal"))
        return f"nounwind alignstack({8 * self.lanes}) {' '.join(widths)}"

    @property
    def addressing(self) -> dict[str, str]:
        """Code for Windows has no table of addresses, and what it refers to may be anywhere."""
        if "windows" in self.triple:
            return {"reloc": "static", "codemodel": "large"}
        return {"reloc": "pic", "codemodel": "small"}

    def machine(self) -> Any:
        return _machine(self)

    def object_code(self, text: str, cache: Cache) -> bytes:
        def make() -> bytes:
            return bytes(self.machine().emit_object(self.optimized(text)))

        versions = __version__, llvmlite.__version__, llvm.llvm_version_info
        return cache(f"{self} {versions} {_PASSES}\n{text}", make)

    def assembly(self, text: str) -> str:
        return str(self.machine().emit_assembly(self.optimized(text)))

    def optimized(self, text: str) -> Any:
        module = self.parse(text)
        passes = llvm.create_new_module_pass_manager()
        for name in _PASSES:
            getattr(passes, f"add_{name}_pass")()
        options = llvm.create_pipeline_tuning_options(speed_level=1)
        passes.run(module, llvm.create_pass_builder(self.machine(), options))
        llvm.newpassmanagers.NewPassManager._dispose(passes)  # `close` would leak it.
        passes.detach()
        return module

    def parse(self, text: str) -> Any:
        layout = f'target datalayout = "{self.machine().target_data}"'
        header = f'{layout}\ntarget triple = "{self.triple}"\n'
        module = llvm.parse_assembly(header + text, llvm.create_context())
        module.verify()
        return module


@functools.cache
def host() -> Target:
    features = llvm.get_host_cpu_features().flatten()
    triple = llvm.get_process_triple() + system.TRIPLE_SUFFIX
    return Target(triple, llvm.get_host_cpu_name(), features)


@functools.cache
def _machine(target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=2, **target.addressing
    )
