"""Loading machine code into this process."""

import functools
import itertools
from collections.abc import Mapping
from typing import Any

import llvmlite.binding as llvm

from loopwise import system
from loopwise.backends.llvm.target import host

LIBRARIES_PER_LINKER = 16
"""A linker keeps a record of every library that it ever linked, and goes with the last of them."""

_libraries = itertools.count()


@functools.lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    return llvm.create_lljit_compiler(host().machine(), use_jit_link=system.HAS_JITLINK)


def load(code: bytes, exports: list[str], imports: Mapping[str, int]) -> Any:
    """Link an object file. The result maps each export to its address, and keeps it loaded."""
    library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in {**system.link_symbols(), **imports}.items():
        library.import_symbol(name, address)
    for name in exports:
        library.export_symbol(name)
    number = next(_libraries)
    return library.link(_linker(number // LIBRARIES_PER_LINKER), f"loopwise{number}")
