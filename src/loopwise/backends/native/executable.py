"""Compiling a function to machine code, and calling it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib.resources
import os
import pathlib
import re
import struct
import threading
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from loopwise.backends.native import blas
from loopwise.backends.native import target as targets
from loopwise.backends.native.kernel import ENTRY, Program, Site
from loopwise.backends.native.target import Target
from loopwise.ir import Function
from loopwise.transforms.lower import lower

NO_FAILURE, OUT_OF_MEMORY, TAPE_FULL = -1, -2, -3

_CODES = {"b1": "?7x", "f4": "f4x", "f8": "d", "u8": "Q"}
"""How `struct` packs a scalar into a word. Any other integer fits an int64."""


class Call(ctypes.Structure):
    """`%Call` in `runtime.ll`."""

    _fields_ = (
        ("host", ctypes.py_object),
        ("threads", ctypes.c_int64),
        ("on_main_thread", ctypes.c_int64),
        ("site", ctypes.c_int64),
        ("words", ctypes.POINTER(ctypes.c_uint64)),
        ("tape_allowance", ctypes.c_int64),
        ("private", ctypes.c_int64 * 3),
    )


class Runtime:
    """`runtime.ll`, loaded once."""

    def __init__(self) -> None:
        text = importlib.resources.files(__package__).joinpath("runtime.ll").read_text()
        names = re.findall(r"^define \w+ @(loopwise_\w+)", text, re.MULTILINE)
        python = {name: targets.python_function(name) for name in re.findall(r"@(Py\w+)", text)}
        host = targets.host()
        self.library = targets.load(host.machine(0).emit_object(host.parse(text)), names, python)
        self.symbols = {name: self.library[name] for name in names}
        signature = ctypes.PYFUNCTYPE(None, ctypes.POINTER(Call), ctypes.c_void_p, ctypes.c_char_p)
        self.enter = signature(self.symbols["loopwise_enter"])


runtime = functools.cache(Runtime)


@functools.cache
def tape_allowance() -> int:
    """Half of the memory: the system would sooner kill the process than refuse it more."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            memory = min(memory, int(pathlib.Path("/sys/fs/cgroup", name).read_text()))
    return memory // 2


class Executable:
    """`function` as machine code. The arrays at the positions in `strided` may have any strides."""

    def __init__(
        self, function: Function, strided: Collection[int] = (), target: Target | None = None
    ) -> None:
        self.target = target or targets.host()
        self.strided = strided
        self.lowered = lower(function, strided)
        self.program = Program(self.lowered.function, self.target)
        self.word_count = max((len(site.dtypes) for site in self.program.sites), default=0)
        codes = (
            "Q" if param.shape else _CODES.get(param.dtype.str[1:], "q")
            for param in self.lowered.function.body.params
        )
        self.layout = struct.Struct("=" + "".join(codes))
        self.library: Any = None

    @property
    def assembly(self) -> str:
        return str(self.target.machine().emit_assembly(self.target.optimized(self.program.text)))

    def load(self) -> Executable:
        code = self.target.machine().emit_object(self.target.optimized(self.program.text))
        routines = {f"loopwise_{name}": blas.address(name) for name in self.program.blas}
        self.library = targets.load(code, [ENTRY], runtime().symbols | routines)
        return self

    def __call__(self, arguments: Sequence[Any], threads: int) -> list[Any]:
        """Run on scalars and aligned arrays of the parameters' types. The results are arrays."""
        outputs: list[Any] = [None] * len(self.lowered.outputs)

        def host(number: int, address: int) -> int:
            site = self.program.sites[number]
            values = _decode(site, ctypes.string_at(address, 8 * len(site.dtypes)))
            if site.output is None:
                assert site.message
                site.message.deliver(values)
                return 1
            dtype, shape = self.lowered.outputs[site.output]
            outputs[site.output] = result = np.empty(values[: len(shape)], dtype)
            return _address(result) or 1

        words = (ctypes.c_uint64 * self.word_count)()
        on_main_thread = threading.current_thread() is threading.main_thread()
        call = Call(host, threads, on_main_thread, NO_FAILURE, words, tape_allowance())
        with blas.single_threaded() if self.program.blas else contextlib.nullcontext():
            runtime().enter(call, self.library[ENTRY], self.layout.pack(*self._words(arguments)))
        if call.site != NO_FAILURE:
            raise self._failure(call, bytes(words))
        return outputs

    def _words(self, arguments: Sequence[Any]) -> list[Any]:
        words: list[Any] = []
        for position, argument in enumerate(arguments):
            if isinstance(argument, np.ndarray):
                words.append(_address(argument))
                if position in self.strided:
                    words += (stride // argument.itemsize for stride in argument.strides)
            elif isinstance(argument, complex | np.complexfloating):
                words += (argument.real, argument.imag)
            else:
                words.append(argument)
        return words

    def _failure(self, call: Call, words: bytes) -> BaseException:
        if call.site == OUT_OF_MEMORY:
            return MemoryError("there is not enough memory for the arrays of the compiled function")
        if call.site == TAPE_FULL:
            return MemoryError(
                "the tape of a reverse-mode derivative has outgrown the memory; pass "
                "checkpoints=1000 to grad or value_and_grad to recompute instead of storing"
            )
        site = self.program.sites[int(call.site)]
        assert site.message
        return site.message.exception(_decode(site, words))


def _address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def _decode(site: Site, words: bytes) -> list[Any]:
    return [np.frombuffer(words, dtype, 1, 8 * k)[0] for k, dtype in enumerate(site.dtypes)]
