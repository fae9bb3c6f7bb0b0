"""The run-time system, which `runtime.c` describes, loaded into this process.

`make runtime` generates `runtime.ll` and `layout.py` from the C.
"""

import ctypes
import functools
import importlib.resources
import re
import sys

import proclimits

from loopwise import system
from loopwise.backends.llvm.target import Cache, host
from loopwise.backends.native import linker
from loopwise.backends.native.runtime.layout import Setting, System
from loopwise.ops import capsules

MOST_KEPT = 2**30
"""Bytes of large blocks that are kept for later calls, if that is at most a 32nd of the memory."""


def llvm_ir() -> str:
    return importlib.resources.files(__package__).joinpath("runtime.ll").read_text()


@functools.cache
def allowance() -> int:
    """Half of the memory: the system would sooner kill the process than refuse it more."""
    budget = proclimits.get_memory_budget()
    memory = budget.limit if budget else proclimits.get_machine_memory_bytes() or sys.maxsize
    return memory // 2


class Runtime:
    def __init__(self, cache: Cache) -> None:
        text = llvm_ir()
        names = re.findall(r"^define .*@(loopwise_\w+)", text, re.MULTILINE)
        python = system.addresses(ctypes.pythonapi, *set(re.findall(r"@(Py\w+)", text)))
        self.library = linker.load(host().object_code(text, cache), names, python)
        self.symbols = {name: self.library[name] for name in names}
        kept = min(MOST_KEPT, allowance() // 16)
        services = System(**system.services())
        setting = Setting(capsules.numpy_interface(), object.__basicsize__, kept, services)
        objects = [ctypes.py_object] * 2
        start = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.POINTER(Setting), *objects)
        entries = start(self.symbols["loopwise_start"])(
            setting, self.library, ctypes.py_object(None)
        )
        self.run, self.run_shortcut = entries
        """See `entry.c`."""


load = functools.cache(Runtime)
