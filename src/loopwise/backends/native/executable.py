"""Compiling a function to machine code, and calling it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib.resources
import os
import pathlib
import re
import threading
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from loopwise.backends import progress
from loopwise.backends.llvm import target as targets
from loopwise.backends.llvm.sites import word_layout
from loopwise.backends.llvm.target import Target
from loopwise.backends.native import blas, linker
from loopwise.backends.native.kernel import ENTRY, Program
from loopwise.ir import DType, Function
from loopwise.transforms.lower import lower

NO_SITE, OUT_OF_MEMORY, TAPE_FULL = -1, -2, -3
WANTS_PROGRESS = 2
"""Otherwise a call wants signals handled, which is 1, if it is on the main thread."""


class Call(ctypes.Structure):
    """`%Call` in `runtime.ll`."""

    _fields_ = (
        ("host", ctypes.py_object),
        ("threads", ctypes.c_int64),
        ("wants", ctypes.c_int64),
        ("site", ctypes.c_int64),
        ("words", ctypes.POINTER(ctypes.c_uint64)),
        ("tape_allowance", ctypes.c_int64),
        ("interrupted_site", ctypes.c_int64),
        ("interrupted_example", ctypes.c_int64),
        ("private", ctypes.c_int64 * 3),
    )


class Runtime:
    """`runtime.ll`, loaded once."""

    def __init__(self) -> None:
        text = importlib.resources.files(__package__).joinpath("runtime.ll").read_text()
        names = re.findall(r"^define \w+ @(loopwise_\w+)", text, re.MULTILINE)
        python = {name: linker.python_function(name) for name in re.findall(r"@(Py\w+)", text)}
        self.library = linker.load(targets.host().object_code(text), names, python)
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
        self.lowered = lower(function, strided, vector_bytes=8 * self.target.lanes)
        self.program = Program(self.lowered.function, self.target)
        self.words = ctypes.c_uint64 * self.program.sites.most_words
        self.layout = word_layout(self.lowered.function.body.params)
        self.requests: dict[int, tuple[int, DType, Any]] = {}
        """For each site that asks for an output: its position, dtype, and its shape's C type."""
        for number, site in enumerate(self.program.sites):
            if site.output is not None:
                dtype, shape = self.lowered.outputs[site.output]
                self.requests[number] = site.output, dtype, ctypes.c_int64 * len(shape)

    @property
    def assembly(self) -> str:
        return self.target.assembly(self.program.text)

    def load(self, symbols: Mapping[str, int] = {}) -> Executable:
        routines = {f"loopwise_{name}": blas.address(name) for name in self.program.blas}
        code = self.target.object_code(self.program.text)
        self.library = linker.load(code, [ENTRY], {**runtime().symbols, **routines, **symbols})
        self.enter, self.entry = runtime().enter, self.library[ENTRY]
        return self

    def __call__(self, arguments: Sequence[Any], threads: int) -> list[Any]:
        """Run on scalars and aligned arrays of the parameters' types. The results are arrays."""
        outputs: list[Any] = [None] * len(self.lowered.outputs)
        listener, words = progress.listener.get(), self.words()
        wants = (
            WANTS_PROGRESS if listener else threading.get_ident() == threading.main_thread().ident
        )
        call = Call(
            functools.partial(self._serve, outputs),
            threads,
            wants,
            NO_SITE,
            words,
            tape_allowance(),
            NO_SITE,
        )
        context = self.layout.pack(*self.lowered.flatten(arguments, _address))
        try:
            if self.program.blas:
                with blas.single_threaded():
                    self.enter(call, self.entry, context)
            else:
                self.enter(call, self.entry, context)
        except KeyboardInterrupt as interruption:
            if call.interrupted_site != NO_SITE:
                site = self.program.sites[call.interrupted_site]
                site.explain(interruption, call.interrupted_example)
            raise
        if call.site != NO_SITE:
            raise self._failure(call.site, bytes(words))
        return outputs

    def _serve(self, outputs: list[Any], number: int, address: int) -> int:
        """Answer a site that has sent the words at `address`."""
        if number in self.requests:
            position, dtype, sizes = self.requests[number]
            outputs[position] = result = np.empty(sizes.from_address(address)[:], dtype)
            return _address(result) or 1
        if number != NO_SITE:
            site = self.program.sites[number]
            assert site.message
            site.message.deliver(site.decode(ctypes.string_at(address, 8 * len(site.dtypes))))
        elif listener := progress.listener.get():
            listener(*(ctypes.c_int64 * 2).from_address(address))
        return 1

    def _failure(self, site: int, words: bytes) -> BaseException:
        if site == OUT_OF_MEMORY:
            return MemoryError("there is not enough memory for the arrays of the compiled function")
        if site == TAPE_FULL:
            return MemoryError(
                "the tape of a reverse-mode derivative has outgrown the memory; pass "
                "checkpoints=1000 to grad or value_and_grad to recompute instead of storing"
            )
        return self.program.sites[site].failure(words)


_DATA_FIELD = object.__basicsize__
"""In NumPy's C interface, the pointer to an array's data follows the object's header."""

_word_at = ctypes.c_size_t.from_address


def _address(array: Any) -> int:
    return _word_at(id(array) + _DATA_FIELD).value
