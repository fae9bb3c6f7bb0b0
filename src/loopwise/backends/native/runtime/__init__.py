"""The run-time system, which `runtime.c` describes, loaded into this process.

`make runtime` generates `runtime.ll` and `layout.py` from the C.
"""

import ctypes
import functools
import importlib.resources
import re
from collections.abc import Callable
from typing import Any

from loopwise.backends.llvm.target import Cache, host
from loopwise.backends.native import linker
from loopwise.backends.native.runtime.layout import Call


def llvm_ir() -> str:
    return importlib.resources.files(__package__).joinpath("runtime.ll").read_text()


class Runtime:
    def __init__(self, cache: Cache) -> None:
        text = llvm_ir()
        names = re.findall(r"^define .*@(loopwise_\w+)", text, re.MULTILINE)
        python = {name: linker.python_function(name) for name in re.findall(r"@(Py\w+)", text)}
        self.library = linker.load(host().object_code(text, cache), names, python)
        self.symbols = {name: self.library[name] for name in names}
        enter = ctypes.PYFUNCTYPE(None, ctypes.POINTER(Call), ctypes.c_void_p, ctypes.c_char_p)
        self.enter = enter(self.symbols["loopwise_enter"])
        factory = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)
        address_function = factory(self.symbols["loopwise_address_function"])
        self.address_of: Callable[[Any], int] = address_function(self.library)
        """Of an array's first element."""


load = functools.cache(Runtime)
